"""The planner, in the forms that opt_einsum and cotengra take."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from . import _library

# opt_einsum takes only a subclass of its own class.
if not TYPE_CHECKING and find_spec("opt_einsum"):
    from opt_einsum.paths import PathOptimizer
else:
    PathOptimizer = object


class Optimizer(PathOptimizer):
    """An `optimize=` for opt_einsum, cotengra and quimb. It plans in this process alone, and they contract.

    target_size: the most elements that an intermediate tensor may have, or None for no limit.
    min_slices: the fewest slices wanted.
    plan_time: the seconds to refine a plan for. By default, for as long as that pays.
    seed: for the search.
    """

    def __init__(
        self, *, target_size: int | None = None, min_slices: int = 0, plan_time: float | None = None, seed: int = 0
    ) -> None:
        self.target_size, self.min_slices, self.plan_time, self.seed = target_size, min_slices, plan_time, seed

    def __call__(
        self,
        inputs: Iterable[Iterable[Hashable]],
        output: Iterable[Hashable],
        size_dict: Mapping[Any, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        """A path in opt_einsum's convention. A path has no slices, so it is not held to any limit."""
        plan = self._plan(_library.numbered(inputs, output, size_dict)[0], None, 0)
        return [tuple(step) for step in plan["path"]] or [(0,)]

    def search(
        self, inputs: Iterable[Iterable[Hashable]], output: Iterable[Hashable], size_dict: Mapping[Any, int]
    ) -> Any:
        """A `cotengra.ContractionTree`, with its sliced indices."""
        from cotengra import ContractionTree

        inputs, output = [tuple(labels) for labels in inputs], tuple(output)
        network, labels = _library.numbered(inputs, output, size_dict)
        plan = self._plan(network, self.target_size, self.min_slices)
        tree = ContractionTree.from_path(inputs, output, size_dict, path=plan["path"])
        for leg in plan["sliced"]:
            tree.remove_ind_(labels[leg])
        return tree

    def _plan(self, network: _library.Network, target_size: int | None, min_slices: int) -> Any:
        settings = _library.Settings(target_size, min_slices, self.plan_time, self.seed, len(os.sched_getaffinity(0)))
        return _library.find_plan(network, settings)["plan"]
