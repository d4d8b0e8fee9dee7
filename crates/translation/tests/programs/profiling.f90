! A program's own routines replace MPI's, and reach them by their PMPI_ names.
module tally
  integer :: barriers = 0, broadcast = 0
end module

subroutine MPI_Bcast(buffer, count, datatype, root, comm, ierror)
  use tally
  implicit none
  integer :: buffer(*), count, datatype, root, comm, ierror
  broadcast = broadcast + count
  call PMPI_Bcast(buffer, count, datatype, root, comm, ierror)
end subroutine

subroutine MPI_Barrier_f08(comm, ierror)
  use tally
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  implicit none
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  barriers = barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine with_mpif_h(numbers)
  implicit none
  include 'mpif.h'
  integer :: numbers(3), ierror
  call MPI_Bcast(numbers, 3, MPI_INTEGER, 0, MPI_COMM_WORLD, ierror)
end subroutine

program main
  use tally
  use mpi_f08, only: MPI_Init, MPI_Finalize, MPI_Comm_rank, MPI_Barrier, PMPI_Barrier, MPI_COMM_WORLD
  implicit none
  integer :: rank, numbers(3)
  call MPI_Init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  numbers = rank
  call with_mpif_h(numbers)
  call MPI_Barrier(MPI_COMM_WORLD)
  call PMPI_Barrier(MPI_COMM_WORLD)
  if (barriers /= 1 .or. broadcast /= 3 .or. any(numbers /= 0)) error stop 'the calls were not counted once each'
  call MPI_Finalize
  if (rank == 0) print '(a)', 'No errors'
end program
