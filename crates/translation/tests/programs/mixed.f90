! All three bindings and C, in mixed.c, share handles, statuses, attributes, callbacks and requests.
subroutine with_mpif_h(comm, key, value, total)
  implicit none
  include 'mpif.h'
  integer :: comm, key, value, total, ierr
  logical :: flag
  call MPI_ATTR_GET(comm, key, value, flag, ierr)
  call MPI_ALLREDUCE(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, comm, ierr)
end subroutine

subroutine with_mpi(request, tag)
  use mpi
  implicit none
  integer :: request, tag, status(MPI_STATUS_SIZE), ierr
  interface
    integer function tag_in_c(status) bind(C)
      integer :: status(*)
    end function
  end interface
  call MPI_Wait(request, status, ierr)
  tag = tag_in_c(status)
  if (tag_in_c(MPI_STATUS_IGNORE) /= -1) error stop 'MPI_F_STATUS_IGNORE'
end subroutine

module callbacks
  use mpi_f08
  implicit none
  integer :: errors = 0
contains
  subroutine double_value(oldcomm, comm_keyval, extra_state, attribute_val_in, attribute_val_out, flag, ierror)
    type(MPI_Comm) :: oldcomm
    integer :: comm_keyval, ierror
    integer(MPI_ADDRESS_KIND) :: extra_state, attribute_val_in, attribute_val_out
    logical :: flag
    attribute_val_out = 2*attribute_val_in
    flag = .true.
    ierror = MPI_SUCCESS
  end subroutine

  subroutine count_error(comm, error_code)
    type(MPI_Comm) :: comm
    integer :: error_code
    if (comm == MPI_COMM_WORLD .and. error_code == MPI_ERR_OTHER) errors = errors + 1
  end subroutine
end module

program main
  use callbacks
  implicit none
  interface
    subroutine duplicate_in_c(comm, key, copy, value) bind(C)
      import
      type(MPI_Comm) :: comm, copy
      integer :: key
      integer(MPI_ADDRESS_KIND) :: value
    end subroutine
    subroutine set_in_c(comm, key, value) bind(C)
      import
      type(MPI_Comm) :: comm
      integer :: key
      integer(MPI_ADDRESS_KIND) :: value
    end subroutine
    subroutine operation_in_c(op) bind(C)
      import
      type(MPI_Op) :: op
    end subroutine
    subroutine receive_in_c(buffer, request) bind(C)
      import
      integer, asynchronous :: buffer
      type(MPI_Request) :: request
    end subroutine
    subroutine raise_in_c() bind(C)
    end subroutine
  end interface
  type(MPI_Comm) :: copy
  type(MPI_Errhandler) :: handler
  type(MPI_Op) :: op
  type(MPI_Request) :: request
  integer(MPI_ADDRESS_KIND) :: value, address
  integer :: rank, ranks, key, narrow, total, tag
  integer, asynchronous :: got
  logical :: flag

  call MPI_Init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  call MPI_Comm_create_keyval(double_value, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 21_MPI_ADDRESS_KIND)
  call duplicate_in_c(MPI_COMM_WORLD, key, copy, value)
  if (value /= 42) error stop "C reads what Fortran's callback made"
  total = 1
  call with_mpif_h(copy%MPI_VAL, key, narrow, total)
  if (narrow /= 42 .or. total /= ranks) error stop "mpif.h uses C's communicator"
  call set_in_c(copy, key, address)
  call MPI_Comm_get_attr(copy, key, value, flag)
  if (.not. flag .or. value /= address) error stop "Fortran reads C's pointer as an address"
  call MPI_Comm_free(copy)

  call operation_in_c(op)
  total = 2
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
  if (total /= 2**ranks) error stop "Fortran uses C's operation"
  call MPI_Op_free(op)

  call receive_in_c(got, request)
  call MPI_Send(77, 1, MPI_INTEGER, rank, 6, MPI_COMM_WORLD)
  call with_mpi(request%MPI_VAL, tag)
  if (got /= 77 .or. tag /= 6 .or. request /= MPI_REQUEST_NULL) error stop "Fortran completes C's request"

  call MPI_Comm_create_errhandler(count_error, handler)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler)
  call MPI_Errhandler_free(handler)
  call raise_in_c
  if (errors /= 1) error stop "C calls Fortran's error handler"

  call MPI_Finalize
  if (rank == 0) print '(a)', 'No errors'
end program
