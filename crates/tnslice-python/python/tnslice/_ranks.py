"""The processes that share a contraction. Their MPI is mpi4py's if the program uses that, and otherwise Rankwire."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

# A reduction takes scratch space in proportion to its buffer, so outputs are summed in pieces of 4 MiB.
_PIECE = 1 << 19
# Of the standard ABI.
_WORLD, _SUM, _DOUBLE, _BYTE, _IN_PLACE = map(ctypes.c_void_p, (0x101, 0x21, 0x214, 0x247, 1))
_THREAD_MULTIPLE = 4096


class Ranks:
    """This process alone."""

    rank = 0
    size = 1

    def all_gather(self, value: T) -> list[T]:
        return [value]

    def add_piece(self, piece: NDArray[np.float64]) -> None:
        pass

    def add(self, numbers: NDArray[np.float64]) -> None:
        """Replaces a vector with the sum of all ranks'."""
        for start in range(0, len(numbers), _PIECE):
            self.add_piece(numbers[start : start + _PIECE])

    def agree(self, work: Callable[[], T]) -> T:
        """Returns what `work` does, unless it fails on any rank. Then all ranks raise, and none is left waiting."""
        try:
            value = work()
        except Exception as error:
            self.all_gather(f"{type(error).__name__}: {error}")
            raise
        errors: list[str | None] = self.all_gather(None)
        for rank, message in enumerate(errors):
            if message is not None:
                raise RuntimeError(f"rank {rank} failed with {message}")
        return value


class _Communicator(Ranks):
    """One of mpi4py's."""

    def __init__(self, comm: Any) -> None:
        self.comm, self.rank, self.size = comm, comm.Get_rank(), comm.Get_size()

    def all_gather(self, value: T) -> list[T]:
        return list(self.comm.allgather(value))

    def add_piece(self, piece: NDArray[np.float64]) -> None:
        self.comm.Allreduce(sys.modules["mpi4py.MPI"].IN_PLACE, piece)


class _World(Ranks):
    """The job of Rankwire's mpiexec, which answers this library's name with the one that mpi4py would get too."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libmpi_abi.so.1")
        if not self.ask("Initialized"):
            self.ask("Init_thread", None, None, _THREAD_MULTIPLE)
            atexit.register(self.finalize, os.getpid())
        self.rank, self.size = self.ask("Comm_rank", _WORLD), self.ask("Comm_size", _WORLD)

    def call(self, name: str, *arguments: object) -> None:
        code = getattr(self.library, f"MPI_{name}")(*arguments)
        if code:
            raise RuntimeError(f"MPI_{name} failed with error code {code}")

    def ask(self, name: str, *arguments: object) -> int:
        answer = ctypes.c_int()
        self.call(name, *arguments, ctypes.byref(answer))
        return answer.value

    def finalize(self, process: int) -> None:
        # After an uncaught exception it would wait for the other ranks, where exiting ends the job.
        if os.getpid() == process and not hasattr(sys, "last_value") and not self.ask("Finalized"):
            self.call("Finalize")

    def all_gather(self, value: T) -> list[T]:
        own = pickle.dumps(value)
        longest = max(int.from_bytes(length, "little") for length in self.gather_bytes(len(own).to_bytes(8, "little")))
        return [pickle.loads(other) for other in self.gather_bytes(own.ljust(longest))]

    def gather_bytes(self, own: bytes) -> list[bytes]:
        length = len(own)
        buffer = ctypes.create_string_buffer(length * self.size)
        self.call("Allgather", own, length, _BYTE, buffer, length, _BYTE, _WORLD)
        gathered = buffer.raw
        return [gathered[start : start + length] for start in range(0, len(gathered), length)]

    def add_piece(self, piece: NDArray[np.float64]) -> None:
        self.call("Allreduce", _IN_PLACE, ctypes.c_void_p(piece.ctypes.data), len(piece), _DOUBLE, _SUM, _WORLD)


_world = functools.cache(_World)


def of(comm: Any) -> Ranks:
    """Those that the argument `comm` of `einsum` names."""
    if comm is False:
        return Ranks()
    if comm is not None:
        return _Communicator(comm)
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized():
        return Ranks() if mpi.Is_finalized() else _Communicator(mpi.COMM_WORLD)
    return _world() if int(os.environ.get("RANKWIRE_SIZE", "1")) > 1 else Ranks()
