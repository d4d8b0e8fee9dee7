! Arrays of strings, and the blanks that each module passes on. Open MPI's mpi_f08 drops the leading ones.
subroutine spawn_with_mpi(command, children)
  use mpi
  implicit none
  character(*), intent(in) :: command
  integer :: children, ierr
  character(6) :: arguments(2, 3)
  arguments = ' '
  arguments(1, 1:2) = [' a b', '3   ']
  arguments(2, 1:2) = ['c', '1']
  call MPI_Comm_spawn_multiple(2, [command, command], arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                               MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, ierr)
end subroutine

program main
  use mpi_f08
  implicit none
  type(MPI_Comm) :: parent, children
  character(1000) :: text
  integer :: rank, length, expected

  call MPI_Init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_get_parent(parent)
  if (parent == MPI_COMM_NULL) then
    call get_command_argument(0, text)
    call spawn_with_mpi(text, children%MPI_VAL)
    call MPI_Comm_disconnect(children)
    call MPI_Comm_spawn(text, [' a b ', '4    ', '     '], 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE)
    call MPI_Comm_disconnect(children)
    if (rank == 0) print '(a)', 'No errors'
  else
    ! The second argument is the length that the first should have.
    call get_command_argument(1, length=length)
    call get_command_argument(2, text)
    read (text, *) expected
    if (command_argument_count() /= 2 .or. length /= expected) error stop 'the arguments'
    call MPI_Comm_disconnect(parent)
  end if
  call MPI_Finalize
end program
