! Fortran's lines must be told apart, though they all lead through the same frames of its binding.
program profiled
  use mpi_f08
  integer :: step, again
  call MPI_Init()
  do step = 1, 20
    call MPI_Barrier(MPI_COMM_WORLD) ! SELDOM
    do again = 1, 2
      call MPI_Barrier(MPI_COMM_WORLD) ! OFTEN
    end do
  end do
  call MPI_Finalize()
end program
