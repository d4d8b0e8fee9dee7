! What MPI 4.0 added to mpi_f08: large counts under the generic names, and converting statuses. Open MPI 5 has neither.
module operations
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine add(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer(MPI_COUNT_KIND) :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: from(:), into(:)
    call c_f_pointer(invec, from, [len])
    call c_f_pointer(inoutvec, into, [len])
    if (datatype == MPI_INTEGER) into = into + from
  end subroutine
end module

program main
  use operations
  implicit none
  integer(MPI_COUNT_KIND), parameter :: two = 2, many = 2_MPI_COUNT_KIND**33
  integer(MPI_COUNT_KIND) :: count, integers, addresses, counts, datatypes
  integer :: rank, ranks, small, combiner, sums(2), old(MPI_STATUS_SIZE)
  integer, asynchronous :: got(2)
  type(MPI_Datatype) :: long
  type(MPI_Request) :: request
  type(MPI_Status) :: status
  type(MPI_Op) :: op

  call MPI_Init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  call MPI_Type_contiguous(many, MPI_INTEGER, long)
  call MPI_Type_size(long, count)
  call MPI_Type_size(long, small)
  if (count /= 4*many .or. small /= MPI_UNDEFINED) error stop 'a large size'
  call MPI_Type_get_envelope(long, integers, addresses, counts, datatypes, combiner)
  if (counts /= 1 .or. combiner /= MPI_COMBINER_CONTIGUOUS) error stop 'a large envelope'
  call MPI_Type_free(long)

  call MPI_Irecv(got, two, MPI_INTEGER, rank, 4, MPI_COMM_WORLD, request)
  call MPI_Send([3, 4], two, MPI_INTEGER, rank, 4, MPI_COMM_WORLD)
  call MPI_Wait(request, status)
  call MPI_Get_count(status, MPI_INTEGER, count)
  if (count /= 2 .or. any(got /= [3, 4])) error stop 'a message'
  call MPI_Status_f082f(status, old)
  if (old(MPI_SOURCE) /= rank .or. old(MPI_TAG) /= 4) error stop 'a converted status'

  call MPI_Op_create_c(add, .true., op)
  call MPI_Allreduce(got, sums, two, MPI_INTEGER, op, MPI_COMM_WORLD)
  call MPI_Op_free(op)
  if (any(sums /= ranks*got)) error stop 'an operation'

  call MPI_Finalize
  if (rank == 0) print '(a)', 'No errors'
end program
