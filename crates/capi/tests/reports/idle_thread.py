"""Both ranks wait for a message, while a thread wakes now and then, as the one that a finished tqdm bar leaves does."""

import ctypes
import sys
import threading

# The values of the standard ABI.
THREAD_MULTIPLE = 4096
COMM_WORLD = ctypes.c_void_p(0x101)
ANY_SOURCE = -1

mpi = ctypes.CDLL(sys.argv[1])


def watch() -> None:
    while not threading.Event().wait(3):
        pass


def await_message() -> None:
    mpi.MPI_Probe(ANY_SOURCE, 0, COMM_WORLD, None)  # PROBES


mpi.MPI_Init_thread(None, None, THREAD_MULTIPLE, ctypes.byref(ctypes.c_int()))
threading.Thread(target=watch, daemon=True).start()
await_message()  # CALLS
