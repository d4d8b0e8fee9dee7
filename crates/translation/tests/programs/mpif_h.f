C     A program of the old kind: fixed form, mpif.h, one routine given
C     several types, and the names that MPI 3.0 removed.
      program main
      implicit none
      include 'mpif.h'
      integer rank, size, left, right, ierr, i, n, key, op, pair
      integer status(MPI_STATUS_SIZE), statuses(MPI_STATUS_SIZE, 2)
      integer requests(2), got, total, copy, value, addresses(2)
      integer record(3), lengths(2), types(2)
      double precision x(3), y(3), began
      character*5 word
      character*(MPI_MAX_OBJECT_NAME) name
      logical flag
      external add

      call MPI_INIT(ierr)
      began = MPI_WTIME()
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, ierr)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, size, ierr)
      left = mod(rank + size - 1, size)
      right = mod(rank + 1, size)

      x = (/ (rank + 0.5d0 * i, i = 1, 3) /)
      call MPI_SENDRECV(x, 3, MPI_DOUBLE_PRECISION, right, 7, y, 3,
     &     MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &     MPI_COMM_WORLD, status, ierr)
      call MPI_GET_COUNT(status, MPI_DOUBLE_PRECISION, n, ierr)
      call expect(n .eq. 3 .and. y(3) .eq. left + 1.5d0, 'doubles')
      call expect(status(MPI_SOURCE) .eq. left, 'MPI_SOURCE')
      call expect(status(MPI_TAG) .eq. 7, 'MPI_TAG')
      call MPI_SENDRECV('hello', 5, MPI_CHARACTER, right, 0, word, 5,
     &     MPI_CHARACTER, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE,
     &     ierr)
      call expect(word .eq. 'hello', 'characters')

      call MPI_ISEND(rank, 1, MPI_INTEGER, right, 1, MPI_COMM_WORLD,
     &     requests(1), ierr)
      call MPI_IRECV(got, 1, MPI_INTEGER, left, 1, MPI_COMM_WORLD,
     &     requests(2), ierr)
      call MPI_WAITALL(2, requests, statuses, ierr)
      call expect(got .eq. left, 'nonblocking')
      call expect(statuses(MPI_SOURCE, 2) .eq. left, 'statuses')
      call expect(requests(2) .eq. MPI_REQUEST_NULL, 'null request')

      call MPI_OP_CREATE(add, .true., op, ierr)
      total = rank + 1
      call MPI_ALLREDUCE(MPI_IN_PLACE, total, 1, MPI_INTEGER, op,
     &     MPI_COMM_WORLD, ierr)
      call expect(total .eq. size * (size + 1) / 2, 'own operation')
      call MPI_OP_FREE(op, ierr)

      call MPI_KEYVAL_CREATE(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &     ierr)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -42, ierr)
      call MPI_COMM_DUP(MPI_COMM_WORLD, copy, ierr)
      call MPI_ATTR_GET(copy, key, value, flag, ierr)
      call expect(flag .and. value .eq. -42, 'copied attribute')
      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, ierr)
      call expect(flag .and. value .ge. 32767, 'MPI_TAG_UB')
      call MPI_COMM_SET_NAME(copy, 'a copy   ', ierr)
      call MPI_COMM_GET_NAME(copy, name, n, ierr)
      call expect(n .eq. 6 .and. name .eq. 'a copy', 'name')
      call MPI_COMM_FREE(copy, ierr)
      call MPI_KEYVAL_FREE(key, ierr)

      lengths = 1
      types = MPI_INTEGER
      addresses = (/ 0, 8 /)
      call MPI_TYPE_STRUCT(2, lengths, addresses, types, pair, ierr)
      call MPI_TYPE_COMMIT(pair, ierr)
      call MPI_TYPE_EXTENT(pair, n, ierr)
      record = rank
      call MPI_BCAST(record, 1, pair, 0, MPI_COMM_WORLD, ierr)
      call expect(n .eq. 12, 'extent')
      call expect(all(record .eq. (/ 0, rank, 0 /)), 'structure')
      call MPI_TYPE_FREE(pair, ierr)

      call expect(MPI_WTIME() .ge. began, 'MPI_WTIME')
      call expect(MPI_WTICK() .gt. 0, 'MPI_WTICK')
      call MPI_FINALIZE(ierr)
      if (rank .eq. 0) print '(a)', 'No errors'
      end

      subroutine add(from, into, n, datatype)
      implicit none
      include 'mpif.h'
      integer n, from(n), into(n), datatype
      call expect(datatype .eq. MPI_INTEGER, 'datatype of operation')
      into = into + from
      end

      subroutine expect(holds, what)
      logical holds
      character*(*) what
      if (.not. holds) error stop what
      end
