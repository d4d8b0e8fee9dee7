"""Python's lines must be told apart, though they all lead through the same frames of C."""

import ctypes
import sys

# The value of the standard ABI.
COMM_WORLD = ctypes.c_void_p(0x101)

mpi = ctypes.CDLL(sys.argv[1])
mpi.MPI_Init(None, None)
for _ in range(20):
    mpi.MPI_Barrier(COMM_WORLD)  # SELDOM
    for _ in range(2):
        mpi.MPI_Barrier(COMM_WORLD)  # OFTEN
mpi.MPI_Finalize()
