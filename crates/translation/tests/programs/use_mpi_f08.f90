! The module mpi_f08: typed handles, statuses, callbacks, files, and no ierror.
module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: handled = MPI_SUCCESS
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine keep_first(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: from(:), into(:)
    call expect(datatype == MPI_INTEGER, 'the datatype of an operation')
    call c_f_pointer(invec, from, [len])
    call c_f_pointer(inoutvec, into, [len])
    into = from
  end subroutine

  subroutine add_state(oldcomm, comm_keyval, extra_state, attribute_val_in, attribute_val_out, flag, ierror)
    type(MPI_Comm) :: oldcomm
    integer :: comm_keyval, ierror
    integer(MPI_ADDRESS_KIND) :: extra_state, attribute_val_in, attribute_val_out
    logical :: flag
    attribute_val_out = attribute_val_in + extra_state
    flag = comm_keyval /= MPI_KEYVAL_INVALID .and. oldcomm == MPI_COMM_WORLD
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, comm_keyval, attribute_val, extra_state, ierror)
    type(MPI_Comm) :: comm
    integer :: comm_keyval, ierror
    integer(MPI_ADDRESS_KIND) :: attribute_val, extra_state
    deleted = attribute_val
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, error_code)
    type(MPI_Comm) :: comm
    integer :: error_code
    if (comm == MPI_COMM_WORLD) call MPI_Error_class(error_code, handled)
  end subroutine
end module

program main
  use callbacks
  implicit none
  integer :: rank, ranks, left, right, provided

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call expect(provided >= MPI_THREAD_FUNNELED, 'the thread level')
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(size=ranks, comm=MPI_COMM_WORLD)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call messages
  call collectives
  call attributes
  call files
  call errors
  call MPI_Finalize
  if (rank == 0) print '(a)', 'No errors'

contains

  subroutine messages
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    type(c_ptr) :: detached
    complex, asynchronous :: sent(2), got(3)
    character, asynchronous :: room(1000 + MPI_BSEND_OVERHEAD)
    integer :: count, bytes
    sent = cmplx(rank, 1)
    call MPI_Buffer_attach(room, size(room))
    call MPI_Irecv(got, 3, MPI_COMPLEX, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(1))
    call MPI_Ibsend(sent, 2, MPI_COMPLEX, right, 9, MPI_COMM_WORLD, requests(2))
    call expect(all(requests /= MPI_REQUEST_NULL), 'pending requests')
    call MPI_Waitall(2, requests, statuses)
    call MPI_Get_count(statuses(1), MPI_COMPLEX, count)
    call expect(count == 2 .and. got(2) == cmplx(left, 1) .and. all(requests == MPI_REQUEST_NULL), 'a message')
    call expect(statuses(1)%MPI_SOURCE == left .and. statuses(1)%MPI_TAG == 9, 'a status')
    call MPI_Buffer_detach(detached, bytes)
    call expect(bytes == size(room), 'the attached buffer')
    call MPI_Sizeof(got, bytes)
    call expect(bytes == 8, 'MPI_Sizeof')
  end subroutine

  subroutine collectives
    type(MPI_Op) :: op
    integer :: first, each(ranks), got(ranks), i
    call MPI_Op_create(keep_first, .false., op)
    call MPI_Allreduce(rank + 5, first, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    call MPI_Op_free(op)
    call expect(first == 5 .and. op == MPI_OP_NULL, 'an operation that does not commute')
    each(rank + 1) = rank
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, each, 1, MPI_INTEGER, MPI_COMM_WORLD)
    call expect(all(each == [(i, i=0, ranks - 1)]), 'MPI_IN_PLACE')
    call MPI_Alltoallw(each, [(1, i=1, ranks)], 4*each, [(MPI_INTEGER, i=1, ranks)], &
                       got, [(1, i=1, ranks)], 4*each, [(MPI_INTEGER, i=1, ranks)], MPI_COMM_WORLD)
    call expect(all(got == rank), 'arrays of datatypes')
  end subroutine

  subroutine attributes
    integer(MPI_ADDRESS_KIND), parameter :: large = 2_MPI_ADDRESS_KIND**40
    integer(MPI_ADDRESS_KIND) :: value
    type(MPI_Comm) :: copy
    integer :: own, predefined
    logical :: flag
    call MPI_Comm_create_keyval(add_state, note_deletion, own, large)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, predefined, large)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, own, large + 1)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, predefined, large)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy)
    call MPI_Comm_get_attr(copy, predefined, value, flag)
    call expect(.not. flag, 'MPI_COMM_NULL_COPY_FN')
    call MPI_Comm_free(copy)
    call expect(deleted == 2*large + 1, 'callbacks of an attribute')
  end subroutine

  subroutine files
    type(MPI_File) :: file
    integer(MPI_OFFSET_KIND) :: bytes
    integer :: got
    call MPI_File_open(MPI_COMM_WORLD, 'use_mpi_f08.data  ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native', MPI_INFO_NULL)
    call MPI_File_write_at_all(file, int(rank, MPI_OFFSET_KIND), rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_sync(file)
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_File_sync(file)
    call MPI_File_read_at_all(file, int(left, MPI_OFFSET_KIND), got, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_get_size(file, bytes)
    call MPI_File_close(file)
    call expect(got == left .and. bytes == 4*ranks, 'a file')
  end subroutine

  subroutine errors
    type(MPI_Errhandler) :: handler
    call MPI_Comm_create_errhandler(note_error, handler)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler)
    call MPI_Errhandler_free(handler)
    call MPI_Send(rank, 1, MPI_INTEGER, right, -5, MPI_COMM_WORLD)
    call expect(handled == MPI_ERR_TAG, 'an error handler')
  end subroutine
end program
