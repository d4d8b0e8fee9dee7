"""`einsum`: from NumPy's arguments to a plan, this rank's slices, and their sum."""

from __future__ import annotations

import os
import socket
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _equation, _library, _ranks
from ._library import Network, Settings

# 4 GiB of complex128. A slice holds a few tensors of this size at once.
_TARGET_SIZE = 2**28
_SLICES_PER_RANK = 4
_TYPES = {"f": "float32", "d": "float64", "F": "complex64", "D": "complex128"}


def einsum(
    *operands: Any,
    target_size: int | None = _TARGET_SIZE,
    plan_time: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    comm: Any = None,
) -> Any:
    """Contracts arrays as `numpy.einsum` does, by a plan that it searches for.

    target_size: the most elements that an intermediate tensor may have, or None for no limit.
    plan_time: the seconds to refine the plan for. By default, for as long as that pays.
    seed: for the search.
    device: "cpu" or "cuda".
    comm: the ranks that share the work, which must all make the same call: a communicator of mpi4py, or False for
        this process alone. By default, all ranks of the job.
    """
    ranks = _ranks.of(comm)

    def prepare() -> tuple[Network, list[NDArray[Any]], Settings]:
        if device not in ("cpu", "cuda"):
            raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}")
        network, arrays = _tensors(operands)
        min_slices = _SLICES_PER_RANK * ranks.size if ranks.size > 1 else 0
        dtype = arrays[0].dtype.name
        return network, arrays, Settings(target_size, min_slices, plan_time, seed, 1, dtype, device == "cuda")

    network, arrays, settings = ranks.agree(prepare)
    if ranks.size > 1:
        checksums = tuple(zlib.crc32(array.data) for array in arrays)
        if len(set(ranks.all_gather((network, settings, checksums)))) > 1:
            raise ValueError(
                "the ranks gave einsum different arguments or arrays; for a contraction on each rank, pass comm=False"
            )
    settings = _with_place(settings, ranks)
    result = ranks.agree(lambda: np.zeros([network.sizes[leg] for leg in network.output], settings.dtype))
    if 0 in network.sizes:
        return result if result.ndim else result[()]

    own = ranks.agree(lambda: _library.find_plan(network, settings))
    plan = min(ranks.all_gather(own), key=lambda found: found["log10_cost"])["plan"]
    exponent = ranks.agree(lambda: _library.contract(network, settings, plan, [*arrays, result]))
    parts = result.reshape(-1).view(result.real.dtype)
    if ranks.size > 1:
        total = np.ldexp(parts, exponent, dtype=np.float64)
        ranks.add(total)
        parts[:] = total
    elif exponent:
        np.ldexp(parts, exponent, out=parts)
    return result if result.ndim else result[()]


def _tensors(operands: Sequence[Any]) -> tuple[Network, list[NDArray[Any]]]:
    equation = _equation.parse(operands)
    common = np.result_type(*{array.dtype for array in equation.arrays})
    if common.kind not in "biu" and common.char not in _TYPES:
        raise TypeError(f"einsum takes integers, {', '.join(_TYPES.values())}, but not {common}")
    arrays: list[NDArray[Any]] = []
    inputs: list[list[Hashable]] = []
    for labels, array in zip(equation.inputs, equation.arrays):
        broadcast = tuple(axis for axis, label in enumerate(labels) if array.shape[axis] != equation.sizes[label])
        array, labels = array.squeeze(broadcast), [label for axis, label in enumerate(labels) if axis not in broadcast]
        # With its axes in the order of their strides, a transposed array needs no copy.
        axes = sorted(range(array.ndim), key=[-abs(stride) for stride in array.strides].__getitem__)
        arrays.append(np.require(array.transpose(axes), _TYPES.get(common.char, "float64"), ["C", "A"]))
        inputs.append([labels[axis] for axis in axes])
    return _library.numbered(inputs, equation.output, equation.sizes)[0], arrays


def _with_place(settings: Settings, ranks: _ranks.Ranks) -> Settings:
    """Adds this rank's number and its share of the host, whose cores are those that any of its ranks may use."""
    host, own = socket.gethostname(), os.sched_getaffinity(0)
    near = {rank: cores for rank, (name, cores) in enumerate(ranks.all_gather((host, own))) if name == host}
    share = max(1, len(set().union(*near.values())) // len(near))
    return replace(settings, rank=ranks.rank, ranks=ranks.size, rank_on_host=[*near].index(ranks.rank), cores=share)
