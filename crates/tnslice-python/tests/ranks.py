"""`tnslice.einsum` under mpiexec. The argument says when mpi4py is imported: first, later or never."""

import os
import sys
import unittest

import numpy as np
import tnslice

if sys.argv[1] == "first":
    from mpi4py import MPI

rank, check = int(os.environ["RANKWIRE_RANK"]), unittest.TestCase()
random = np.random.default_rng(1)
arrays = [(random.normal(size=(6, 6)) + 1j).astype("c8") for _ in range(4)]
equation = "ij,jk,kl,lm->im"
expected = np.einsum(equation, *arrays)

# What a rank has before the sum shows that it did only a part.
own = []
kind = type(sys.modules["tnslice._ranks"].of(None))
add = kind.add
kind.add = lambda self, numbers: (own.append(numbers.copy()), add(self, numbers))  # type: ignore[func-returns-value]
found = tnslice.einsum(equation, *arrays)
np.testing.assert_allclose(found, expected, atol=1e-3)
assert found.dtype == np.complex64 and not np.allclose(own[0].view("c16"), expected.ravel(), atol=1e-3)

assert tnslice.einsum("i,i", [2.0], [3.0]) == 6
assert tnslice.einsum("i->", [rank, 1], comm=False) == rank + 1
check.assertRaisesRegex(ValueError, "different arguments", tnslice.einsum, "i", [rank])
check.assertRaisesRegex(Exception, "1 axes, but 2", tnslice.einsum, "ij" if rank == 1 else "i", [1])

if sys.argv[1] == "never":
    assert "mpi4py" not in sys.modules
else:
    from mpi4py import MPI

    assert MPI.COMM_WORLD.allreduce(1) == int(os.environ["RANKWIRE_SIZE"])
    np.testing.assert_allclose(tnslice.einsum(equation, *arrays), expected, atol=1e-3)
    assert tnslice.einsum("i->", [rank % 2] * 9, comm=MPI.COMM_WORLD.Split(rank % 2)) == 9 * (rank % 2)
