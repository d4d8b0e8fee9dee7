from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal

from numpy.typing import ArrayLike

__all__ = ["Optimizer", "einsum"]

def einsum(
    *operands: str | ArrayLike | Sequence[int | EllipsisType],
    target_size: int | None = ...,
    plan_time: float | None = None,
    seed: int = 0,
    device: Literal["cpu", "cuda"] = "cpu",
    comm: Any = None,
) -> Any: ...

class Optimizer:
    target_size: int | None
    min_slices: int
    plan_time: float | None
    seed: int
    def __init__(
        self,
        *,
        target_size: int | None = None,
        min_slices: int = 0,
        plan_time: float | None = None,
        seed: int = 0,
    ) -> None: ...
    def __call__(
        self,
        inputs: Iterable[Iterable[Hashable]],
        output: Iterable[Hashable],
        size_dict: Mapping[Any, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]: ...
    def search(
        self,
        inputs: Iterable[Iterable[Hashable]],
        output: Iterable[Hashable],
        size_dict: Mapping[Any, int],
    ) -> Any: ...
