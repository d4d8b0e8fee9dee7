! Computes pi by the midpoint rule, with the intervals dealt to the ranks in turn.
program pi
  use mpi_f08
  implicit none
  integer, parameter :: intervals = 100000
  integer :: rank, ranks, i
  double precision :: part, total

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  part = 0
  do i = rank + 1, intervals, ranks
    part = part + 4/(1 + ((i - 0.5d0)/intervals)**2)/intervals
  end do
  call MPI_Reduce(part, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, MPI_COMM_WORLD)
  if (rank == 0) print '(a, f12.10, a, i0, a)', 'pi = ', total, ' on ', ranks, ' ranks'
  call MPI_Finalize()
end program
