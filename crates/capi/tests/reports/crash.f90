! A count runs far past the end of an array, in a program that has gfortran's own handler for crashes.
program crash
  use mpi_f08
  integer :: values(4), everything
  integer, allocatable :: room(:)
  everything = 100000000
  allocate(room(everything))
  call MPI_Init()
  call MPI_Allreduce(values, room, everything, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF) ! CRASHES
  call MPI_Finalize()
end program
