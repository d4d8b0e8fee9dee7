"""CuPy's arrays and PyTorch's tensors through mpi4py, on two ranks. It needs an mpi4py that was built with our mpicc."""

import cupy
import torch
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, other = world.rank, 1 - world.rank
assert MPI.Get_library_version().startswith("Rankwire")

for library, options in (cupy, {}), (torch, {"device": "cuda"}):
    for count in 3, 100_000, 3_000_000:
        numbers = library.arange(count, dtype=library.float32, **options)
        own, received = numbers + rank, library.zeros_like(numbers)
        torch.cuda.synchronize()
        world.Sendrecv(own, other, recvbuf=received, source=other)
        assert (received == numbers + other).all()
        world.Allreduce(MPI.IN_PLACE, own)
        assert (own == 2 * numbers + 1).all()

        window = MPI.Win.Create(received, comm=world)
        window.Fence()
        window.Put(own, other)
        window.Fence()
        window.Free()
        assert (received == own).all()
