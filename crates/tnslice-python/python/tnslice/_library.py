"""Calls the Rust library. ctypes releases the GIL meanwhile."""

from __future__ import annotations

import ctypes
import functools
import json
import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

_LIBRARY = ctypes.CDLL(str(Path(__file__).with_name("libtnslice_python.so")))
_LIBRARY.tnslice_call.restype = ctypes.c_void_p
_EXCEPTIONS = {"memory": MemoryError, "value": ValueError, "runtime": RuntimeError}
# About 30 years, which any clock can add.
_MOST_SECONDS = 1e9


@dataclass(frozen=True)
class Network:
    """Legs are numbered in the order of their first use, so networks that differ only in names are equal."""

    inputs: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    sizes: tuple[int, ...]


def numbered(
    inputs: Iterable[Iterable[Hashable]], output: Iterable[Hashable], sizes: Mapping[Any, int]
) -> tuple[Network, list[Hashable]]:
    """The network, and the label of each of its legs."""
    numbers: dict[Hashable, int] = {}
    legs = tuple(tuple(numbers.setdefault(label, len(numbers)) for label in labels) for labels in inputs)
    network = Network(legs, tuple(numbers[label] for label in output), tuple(int(sizes[label]) for label in numbers))
    return network, list(numbers)


@dataclass(frozen=True)
class Settings:
    """With a network, the fields of the library's `Request`."""

    target_size: int | None
    min_slices: int
    plan_time: float | None
    seed: int
    cores: int
    dtype: str = "complex128"
    uses_gpu: bool = False
    rank: int = 0
    ranks: int = 1
    rank_on_host: int = 0

    def __post_init__(self) -> None:
        for name in ("target_size", "min_slices", "seed"):
            value = getattr(self, name)
            if value is not None and not (0 <= value < 2**64 and value == int(value)):
                raise ValueError(f"{name} must be a whole number from 0 to 2**64 - 1, not {value!r}")
            # People write sizes as 1e6.
            object.__setattr__(self, name, value if value is None else int(value))
        if self.plan_time is not None and not 0 <= self.plan_time <= _MOST_SECONDS:
            raise ValueError(f"plan_time must be from 0 to {_MOST_SECONDS:g} seconds, not {self.plan_time!r}")


@functools.lru_cache(maxsize=64)
def find_plan(network: Network, settings: Settings) -> dict[str, Any]:
    """A `plan` as in a plan file, and its `log10_cost`."""
    return _call(vars(network) | vars(settings), [])


def contract(network: Network, settings: Settings, plan: object, arrays: Sequence[NDArray[Any]]) -> int:
    """Writes this rank's mantissas to the last of the arrays, and returns their binary exponent."""
    return int(_call(vars(network) | vars(settings) | {"plan": plan}, arrays)["exponent"])


def _call(request: dict[str, Any], arrays: Sequence[NDArray[Any]]) -> dict[str, Any]:
    text = json.dumps(request, default=float).encode()
    cancelled = ctypes.c_bool()
    outcome: Future[bytes] = Future()

    # It holds the arrays itself, so they outlive the call even if the caller is interrupted.
    def work() -> None:
        addresses = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        answer = ctypes.c_void_p(_LIBRARY.tnslice_call(text, addresses, ctypes.byref(cancelled)))
        outcome.set_result(ctypes.string_at(answer))
        _LIBRARY.tnslice_free(answer)

    try:
        # Python handles Ctrl-C only in its main thread, and not while that is in a library.
        threading.Thread(target=work).start()
        reply: dict[str, Any] = json.loads(outcome.result())
    finally:
        cancelled.value = True
    if "error" in reply:
        raise _EXCEPTIONS[reply["kind"]](reply["error"])
    return reply
