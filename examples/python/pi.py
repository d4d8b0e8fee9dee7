"""Computes π on all ranks: mpiexec -n 4 python pi.py [INTERVALS]"""

import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
intervals = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
midpoints = ((i + 0.5) / intervals for i in range(world.rank, intervals, world.size))
pi = world.reduce(sum(4 / (1 + x * x) for x in midpoints) / intervals)
if world.rank == 0:
    library = MPI.Get_library_version().split()[0]
    print(f"pi = {pi:.10f}; ranks: {world.size}; library: {library}")
