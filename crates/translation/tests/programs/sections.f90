! Array sections with gaps, in every kind of call. It needs Rankwire's own mpi_f08.
!
! Each call is made twice: on sections, and on contiguous copies of them. The results must agree, and the elements
! between those of a section must not change.
module pairs
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: counted = 0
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
    call c_f_pointer(invec, from, [len])
    call c_f_pointer(inoutvec, into, [len])
    into = from
  end subroutine

  subroutine convert_nothing(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine extent_in_file(datatype, extent, extra_state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, extra_state
    integer :: ierror
    extent = extra_state
    ierror = MPI_SUCCESS
  end subroutine
end module

! A profiling tool sees a nonblocking call, and passes its section on.
subroutine MPI_Issend_f08ts(buf, count, datatype, dest, tag, comm, request, ierror)
  use pairs, only: counted, MPI_Datatype, MPI_Comm, MPI_Request, PMPI_Issend
  implicit none
  type(*), intent(in), asynchronous :: buf(..)
  integer, intent(in) :: count, dest, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request), intent(out) :: request
  integer, optional, intent(out) :: ierror
  counted = counted + size(buf)
  call PMPI_Issend(buf, count, datatype, dest, tag, comm, request, ierror)
end subroutine

program main
  use pairs, ignored => MPI_Issend_f08ts
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer, parameter :: calls = 33
  integer :: rank, ranks, left, right, i
  integer, allocatable, asynchronous :: counts(:), places(:)
  type(MPI_Datatype), allocatable, asynchronous :: types(:)
  type(MPI_Datatype) :: spaced
  type(MPI_Comm) :: ring
  type(MPI_Op) :: first

  call MPI_Init
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  call expect(MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING, 'support')
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  counts = [(1 + mod(i, 3), i=1, ranks)]
  places = [(5*(ranks - i) + 1, i=1, ranks)]
  types = [(MPI_INTEGER, i=1, ranks)]
  call MPI_Type_vector(3, 2, 5, MPI_INTEGER, spaced)
  call MPI_Type_commit(spaced)
  call MPI_Cart_create(world, 1, [ranks], [.true.], .false., ring)
  call MPI_Op_create(keep_first, .false., first)

  do i = 1, calls
    call compare(i, 6)
  end do
  ! Long enough to travel in pieces.
  do i = 1, 7
    call compare(i, 9000)
  end do
  call components
  call refusals

  call MPI_Op_free(first)
  call MPI_Comm_free(ring)
  call MPI_Type_free(spaced)
  call MPI_Finalize
  if (rank == 0) print '(a)', 'No errors'

contains

  subroutine compare(which, planes)
    integer, intent(in) :: which, planes
    integer, allocatable, asynchronous :: a(:, :, :), b(:, :, :), from(:, :, :), into(:, :, :), expected(:, :, :)
    character(40) :: what
    integer :: k
    a = reshape([(1000*rank + k, k=1, 30*planes*ranks)], [5, 6, planes*ranks])
    b = -a
    from = a(5:1:-2, 2:5, :)
    into = b(2:4, 6:1:-2, ubound(b, 3):1:-1)
    call communicate(which, from, into)
    expected = b
    expected(2:4, 6:1:-2, ubound(b, 3):1:-1) = into
    call communicate(which, a(5:1:-2, 2:5, :), b(2:4, 6:1:-2, ubound(b, 3):1:-1))
    write (what, '(a, i0, a, i0)') 'call ', which, ' with planes ', planes
    call expect(all(b == expected), what)
    call expect(any(b /= -a), what // 'moved nothing')
  end subroutine

  subroutine communicate(which, from, into)
    integer, intent(in) :: which
    integer, asynchronous :: from(:, :, :), into(:, :, :)
    integer(MPI_ADDRESS_KIND), parameter :: zero = 0
    integer(MPI_ADDRESS_KIND) :: long_position
    integer, asynchronous :: exposed(40)
    type(MPI_Request) :: requests(2)
    type(MPI_Message) :: message
    type(MPI_Status) :: status
    type(MPI_File) :: file
    type(MPI_Win) :: win
    integer :: n, k, position
    ! It ends in the middle of a row.
    n = size(into) - 4
    requests = MPI_REQUEST_NULL
    select case (which)
    case (1)
      call MPI_Sendrecv(from, n, MPI_INTEGER, right, 0, into, size(into), MPI_INTEGER, left, 0, world, status)
      call MPI_Get_count(status, MPI_INTEGER, k)
      call expect(k == n, 'the count of a message')
    case (2)
      call MPI_Irecv(into, n, MPI_INTEGER, left, 0, world, requests(1))
      call MPI_Isend(from, int(n, MPI_COUNT_KIND), MPI_INTEGER, right, 0, world, requests(2))
    case (3)
      call MPI_Iallreduce(from, into, n, MPI_INTEGER, MPI_SUM, world, requests(1))
    case (4)
      call MPI_Allreduce(from, into, n, MPI_INTEGER, first, world)
    case (5)
      call MPI_Ialltoall(from, n/ranks, MPI_INTEGER, into, n/ranks, MPI_INTEGER, world, requests(1))
    case (6)
      call MPI_Irecv(into, n/12, spaced, left, 0, world, requests(1))
      call MPI_Send(from, n/12, spaced, right, 0, world)
    case (7)
      call MPI_Ireduce_scatter_block(from, into, n/ranks, MPI_INTEGER, MPI_MAX, world, requests(1))
    case (8)
      ! An element of the datatype is two of the section, with a gap between them.
      call MPI_Iallreduce(from, into, 7, MPI_2INTEGER, MPI_MAXLOC, world, requests(1))
    case (9, 10)
      if (which == 9) call MPI_Recv_init(into, n, MPI_INTEGER, left, 0, world, requests(1))
      if (which == 9) call MPI_Send_init(from, n, MPI_INTEGER, right, 0, world, requests(2))
      if (which == 10) call MPI_Allreduce_init(from, into, n, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, requests(1))
      if (which == 10) call MPI_Barrier_init(world, MPI_INFO_NULL, requests(2))
      do k = 1, -1, -2
        from = from + k
        call MPI_Startall(2, requests)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      end do
      call MPI_Request_free(requests(1))
      call MPI_Request_free(requests(2))
    case (11)
      call MPI_Precv_init(into, 4, 5_MPI_COUNT_KIND, MPI_INTEGER, left, 0, world, MPI_INFO_NULL, requests(1))
      call MPI_Psend_init(from, 4, 5_MPI_COUNT_KIND, MPI_INTEGER, right, 0, world, MPI_INFO_NULL, requests(2))
      call MPI_Startall(2, requests)
      call MPI_Pready_list(4, [3, 1, 0, 2], requests(2))
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      call MPI_Request_free(requests(1))
      call MPI_Request_free(requests(2))
    case (12)
      call MPI_Isend(from, 2, spaced, right, 0, world, requests(2))
      call MPI_Request_free(requests(2))
      call MPI_Mprobe(left, 0, world, message, status)
      call MPI_Imrecv(into, 12, MPI_INTEGER, message, requests(1))
      call MPI_Wait(requests(1), status)
      call MPI_Barrier(world)
    case (13)
      into(1, 1, 1) = rank
      call MPI_Sendrecv_replace(into, n, MPI_INTEGER, right, 0, left, 0, world, status)
    case (14)
      into(1, 1, 1) = rank
      call MPI_Ibcast(into, 2, spaced, ranks - 1, world, requests(1))
    case (15)
      call MPI_Iallgatherv(from, counts(rank + 1), MPI_INTEGER, into, counts, places, MPI_INTEGER, world, requests(1))
    case (16)
      into(1, 1, 1) = rank
      call MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, into, 4, MPI_INTEGER, world, requests(1))
    case (17)
      do k = 0, ranks - 1
        call MPI_Gatherv(from, counts(rank + 1), MPI_INTEGER, into, counts, places, MPI_INTEGER, k, world)
      end do
    case (18)
      call MPI_Iscatterv(from, counts, places, MPI_INTEGER, into, counts(rank + 1), MPI_INTEGER, 0, world, requests(1))
    case (19)
      call MPI_Alltoallw(from, counts, 4*places, types, into, [(counts(rank + 1), k=1, ranks)], 4*places, types, world)
    case (20)
      call MPI_Ineighbor_allgather(from, 7, MPI_INTEGER, into, 7, MPI_INTEGER, ring, requests(1))
    case (21)
      into(1, 1, 1) = rank
      call MPI_Iscan(MPI_IN_PLACE, into, n, MPI_INTEGER, MPI_SUM, world, requests(1))
    case (22)
      call MPI_Ireduce_scatter(from, into, counts, MPI_INTEGER, MPI_SUM, world, requests(1))
    case (23)
      call MPI_Reduce_local(from, into, n, MPI_INTEGER, MPI_SUM)
    case (24)
      position = 6
      call MPI_Pack(from, 2, spaced, into, 4*n, position, world)
    case (25)
      position = 8
      call MPI_Unpack(from, 4*n, position, into, 2, spaced, world)
    case (26)
      long_position = 4
      call MPI_Pack_external('external32', from, 2, spaced, into, zero + 4*n, long_position)
    case (27)
      long_position = 4
      call MPI_Unpack_external('external32', from, zero + 4*n, long_position, into, 2, spaced)
    case (28:30)
      exposed = 3
      call MPI_Win_create(exposed, zero + 4*size(exposed), 4, MPI_INFO_NULL, world, win)
      call MPI_Win_fence(0, win)
      if (which == 28) call MPI_Put(from, 2, spaced, right, zero + 1, 12, MPI_INTEGER, win)
      if (which == 29) call MPI_Accumulate(from, 20, MPI_INTEGER, right, zero, 20, MPI_INTEGER, MPI_SUM, win)
      if (which == 30) call MPI_Compare_and_swap(from, exposed(40), into(:, :, 5:), MPI_INTEGER, right, zero, win)
      call MPI_Win_fence(0, win)
      if (which < 30) call MPI_Get(into, 22, MPI_INTEGER, left, zero, 22, MPI_INTEGER, win)
      if (which == 30) call MPI_Get_accumulate(from, 20, MPI_INTEGER, into, 20, MPI_INTEGER, left, zero, 20, &
                                               MPI_INTEGER, MPI_SUM, win)
      call MPI_Win_fence(0, win)
      call MPI_Win_free(win)
    case (31:33)
      call MPI_File_open(world, 'sections.data', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                         MPI_INFO_NULL, file)
      call MPI_File_set_view(file, zero + 4*n*rank, MPI_INTEGER, MPI_INTEGER, &
                             merge('external32', 'native    ', which == 33), MPI_INFO_NULL)
      call MPI_File_iwrite_at(file, zero, from, n, MPI_INTEGER, requests(1))
      call MPI_Wait(requests(1), status)
      if (which == 31) then
        call MPI_File_read_all_begin(file, into, 2, spaced)
        call MPI_File_read_all_end(file, into, status)
      else
        call MPI_File_read(file, into, n, MPI_INTEGER, status)
      end if
      call MPI_File_close(file)
    end select
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  end subroutine

  ! Their steps are no multiple of their elements, and gfortran likes to pass copies of them.
  subroutine components
    type particle
      integer :: id
      complex(8) :: charge
      character(3) :: name
    end type
    type(particle), asynchronous :: p(4, 2), q(4, 2)
    type(MPI_Request) :: requests(4)
    integer(MPI_ADDRESS_KIND) :: of_section, of_element
    integer :: k
    p = reshape([(particle(k, cmplx(rank, k, 8), 'ab' // achar(48 + k)), k=1, 8)], [4, 2])
    q = particle(0, 0, '...')
    call MPI_Irecv(q(4:1:-1, :)%charge, 8, MPI_DOUBLE_COMPLEX, left, 1, world, requests(1))
    call MPI_Irecv(q(:, 1)%name(1:2), 8, MPI_CHARACTER, left, 2, world, requests(2))
    call MPI_Barrier(world)
    call MPI_Issend(p%charge, 8, MPI_DOUBLE_COMPLEX, right, 1, world, requests(3))
    call MPI_Issend(p(:, 2)%name(2:3), 8, MPI_CHARACTER, right, 2, world, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    call MPI_F_sync_reg(q)
    call expect(all(q(4:1:-1, :)%charge == reshape([(cmplx(left, k, 8), k=1, 8)], [4, 2])), 'a component')
    call expect(all(q(:, 1)%name == ['b5.', 'b6.', 'b7.', 'b8.']) .and. all(q%id == 0), 'substrings')
    call expect(counted == 12, 'the profiling routine')
    call MPI_Allreduce(p%id, q%id, 8, MPI_INTEGER, MPI_SUM, world)
    call expect(all(q%id == ranks*p%id), 'components in a blocking call')
    call MPI_Get_address(p(2:, 2)%charge, of_section)
    call MPI_Get_address(p(2, 2)%charge, of_element)
    call expect(of_section == of_element, 'the address of a section')
  end subroutine

  subroutine refusals
    integer, asynchronous :: a(20)
    type(MPI_Request) :: request
    type(MPI_File) :: file
    type(MPI_Win) :: win
    integer :: code
    a = 0
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Irecv(a(1:9:2), 6, MPI_INTEGER, left, 0, world, request, code)
    call expect(code == MPI_ERR_COUNT, 'a count that overruns')
    call MPI_Send(a(1:20:2), 1, spaced, right, 0, world, code)
    call expect(code == MPI_ERR_COUNT, 'a datatype that overruns')
    call MPI_Allgatherv(rank, 1, MPI_INTEGER, a(10:20:2), [(1, i=1, ranks)], [(i - 2, i=1, ranks)], MPI_INTEGER, world, code)
    call expect(code == MPI_ERR_COUNT, 'a displacement before the section')
    call MPI_Win_create(a(1:20:2), 40_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win, code)
    call expect(code == MPI_ERR_BUFFER .and. all(a == 0), 'a window with gaps')
    call MPI_Win_create_dynamic(MPI_INFO_NULL, world, win)
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Win_attach(win, a(1:20:2), 40_MPI_ADDRESS_KIND, code)
    call MPI_Win_free(win)
    call expect(code == MPI_ERR_BUFFER, 'attached memory with gaps')
    call MPI_Register_datarep('own', MPI_CONVERSION_FN_NULL, convert_nothing, extent_in_file, 4_MPI_ADDRESS_KIND)
    call MPI_File_open(world, 'sections.data', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'own', MPI_INFO_NULL)
    call MPI_File_write(file, a(1:20:2), 10, MPI_INTEGER, MPI_STATUS_IGNORE, code)
    call MPI_File_close(file)
    call expect(code == MPI_ERR_BUFFER, 'a conversion function')
  end subroutine
end program
