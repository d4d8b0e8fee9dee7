! The module mpi: keywords, strings, logicals, indices, addresses and both kinds of pointer.
program main
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  integer :: rank, ranks, left, right, ierr

  call MPI_Init(ierr)
  call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=rank, ierror=ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call requests
  call absolute_addresses
  call topologies
  call strings
  call windows
  call errors
  call MPI_Finalize(ierr)
  if (rank == 0) print '(a)', 'No errors'

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine requests
    integer :: pending(3), which, count, indices(3), status(MPI_STATUS_SIZE)
    integer, asynchronous :: got
    pending = MPI_REQUEST_NULL
    call MPI_Irecv(buf=got, count=1, datatype=MPI_INTEGER, source=left, tag=3, comm=MPI_COMM_WORLD, &
                   request=pending(2), ierror=ierr)
    call MPI_Send(rank, 1, MPI_INTEGER, right, 3, MPI_COMM_WORLD, ierr)
    call MPI_Waitany(3, pending, which, status, ierr)
    call expect(which == 2 .and. got == left .and. status(MPI_TAG) == 3, 'an index counts from 1')
    call MPI_Waitany(3, pending, which, status, ierr)
    call expect(which == MPI_UNDEFINED, 'no index')
    call MPI_Ibarrier(MPI_COMM_WORLD, pending(3), ierr)
    call MPI_Waitsome(3, pending, count, indices, MPI_STATUSES_IGNORE, ierr)
    call expect(count == 1 .and. indices(1) == 3, 'indices count from 1')
  end subroutine

  subroutine absolute_addresses
    integer, volatile :: number
    double precision, volatile :: weights(2)
    integer(MPI_ADDRESS_KIND) :: addresses(2), second
    integer :: both, bytes
    number = rank
    weights = rank + 0.25d0
    call MPI_Get_address(number, addresses(1), ierr)
    call MPI_Get_address(weights, addresses(2), ierr)
    call MPI_Get_address(weights(2), second, ierr)
    call MPI_Sizeof(weights, bytes, ierr)
    call expect(bytes == 8 .and. MPI_Aint_diff(second, addresses(2)) == bytes, 'addresses and sizes')
    call MPI_Type_create_struct(2, [1, 2], addresses, [MPI_INTEGER, MPI_DOUBLE_PRECISION], both, ierr)
    call MPI_Type_commit(both, ierr)
    call MPI_Bcast(MPI_BOTTOM, 1, both, 0, MPI_COMM_WORLD, ierr)
    call expect(number == 0 .and. all(weights == 0.25d0), 'MPI_BOTTOM')
    call MPI_Type_free(both, ierr)
  end subroutine

  subroutine topologies
    integer :: grid, graph, dims(2), coords(2), from, to, sources, destinations
    logical :: periods(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .false.], .false., grid, ierr)
    call MPI_Cart_get(grid, 2, dims, periods, coords, ierr)
    call expect(periods(1) .and. .not. periods(2) .and. coords(1) == rank, 'periods')
    call MPI_Cart_shift(grid, 1, 1, from, to, ierr)
    call expect(from == MPI_PROC_NULL .and. to == MPI_PROC_NULL, 'MPI_PROC_NULL')
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, ierr)
    call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, ierr)
    call expect(sources == 1 .and. .not. weighted, 'MPI_UNWEIGHTED')
    call MPI_Comm_free(grid, ierr)
    call MPI_Comm_free(graph, ierr)
  end subroutine

  subroutine strings
    character(MPI_MAX_INFO_KEY) :: key
    character(12) :: value
    integer :: info, length
    logical :: flag
    call MPI_Info_create(info, ierr)
    call MPI_Info_set(info, '  colour ', ' dark red  ', ierr)
    call MPI_Info_get_nthkey(info, 0, key, ierr)
    call MPI_Info_get_valuelen(info, 'colour', length, flag, ierr)
    value = repeat('x', len(value))
    call MPI_Info_get(info, 'colour', len(value), value, flag, ierr)
    call expect(flag .and. key == 'colour' .and. value == 'dark red' .and. length == 8, 'blanks')
    call MPI_Info_get(info, 'shape', len(value), value, flag, ierr)
    call expect(.not. flag, 'a missing key')
    key = repeat('k', len(key))
    call MPI_Info_set(info, key, 'long', ierr)
    call MPI_Info_get(info, key, len(value), value, flag, ierr)
    call expect(flag .and. value == 'long', 'the longest key')
    call MPI_Info_free(info, ierr)
  end subroutine

  subroutine windows
    integer(MPI_ADDRESS_KIND), parameter :: bytes = 8
    integer(MPI_ADDRESS_KIND) :: address, value
    type(c_ptr) :: memory
    integer, pointer, volatile :: cells(:)
    integer :: win
    logical :: flag
    call MPI_Win_allocate(bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, memory, win, ierr)
    call c_f_pointer(memory, cells, [2])
    call MPI_Win_fence(0, win, ierr)
    call MPI_Put(rank, 1, MPI_INTEGER, right, 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    call expect(cells(2) == left, 'put')
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, flag, ierr)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, address, flag, ierr)
    call expect(value == bytes .and. address == transfer(memory, address), 'attributes of a window')
    call MPI_Win_free(win, ierr)
    call MPI_Alloc_mem(bytes, MPI_INFO_NULL, address, ierr)
    call c_f_pointer(transfer(address, memory), cells, [2])
    call MPI_Free_mem(cells, ierr)
    call expect(ierr == MPI_SUCCESS, 'memory')
  end subroutine

  subroutine errors
    character(MPI_MAX_ERROR_STRING) :: text
    integer :: code, class, length
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierr)
    call MPI_Send(rank, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, code)
    call MPI_Error_class(code, class, ierr)
    call MPI_Error_string(code, text, length, ierr)
    call expect(class == MPI_ERR_RANK .and. length > 0 .and. len_trim(text) <= length, 'a returned error')
  end subroutine
end program
