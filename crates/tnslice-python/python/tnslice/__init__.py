"""Plans and contracts tensor networks, in one process or on the ranks of an MPI job."""

from ._einsum import einsum
from ._optimizer import Optimizer

__all__ = ["Optimizer", "einsum"]
