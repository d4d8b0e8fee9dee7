"""The arguments of `numpy.einsum`, as arrays with a label for each axis."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Equation:
    arrays: list[NDArray[Any]]
    inputs: list[list[Hashable]]
    output: list[Hashable]
    sizes: dict[Hashable, int]


def parse(operands: Sequence[Any]) -> Equation:
    """Takes an equation and then arrays, or each array followed by a list of its labels, and perhaps the output's."""
    if len(operands) < 2:
        raise ValueError("einsum needs an equation and at least one array")
    if isinstance(operands[0], str):
        left, arrow, right = "".join(operands[0].split()).partition("->")
        values, terms = operands[1:], [_letters(term) for term in left.split(",")]
        output = _letters(right) if arrow else None
    else:
        pairs = len(operands) // 2
        values, terms = operands[: 2 * pairs : 2], [_numbers(term) for term in operands[1::2]]
        output = _numbers(operands[-1]) if len(operands) % 2 else None
    if len(terms) != len(values):
        raise ValueError(f"the equation has {len(terms)} input(s), but there are {len(values)} array(s)")

    arrays = [np.asarray(value) for value in values]
    inputs = [_expanded(term, array.ndim, f"array {n}") for n, (term, array) in enumerate(zip(terms, arrays))]
    sizes = _sizes(inputs, arrays)
    if output is None:
        uses = Counter(label for term in terms for label in term if label is not ...)
        output = [..., *sorted(label for label, count in uses.items() if count == 1)]
    for label, count in Counter(output).items():
        if count > 1 or (label is not ... and label not in sizes):
            raise ValueError(f"the output's label {label!r} is {'repeated' if count > 1 else 'on no input'}")
    unnamed = sum(isinstance(label, tuple) for label in sizes)
    if unnamed and ... not in output:
        raise ValueError("the inputs have axes under '...', so the output needs '...' too")
    axes = sum(label is not ... for label in output) + unnamed
    return Equation(arrays, inputs, _expanded(output, axes, "the output"), sizes)


def _letters(term: str) -> list[Any]:
    before, dots, after = term.partition("...")
    for symbol in before + after:
        # Beyond ASCII any symbol will do, as opt_einsum writes them.
        if symbol.isascii() and not symbol.isalpha():
            raise ValueError(f"{symbol!r} in {term!r} is not a letter, nor part of one '...' or '->'")
    return [*before, ..., *after] if dots else [*before]


def _numbers(term: Sequence[Any]) -> list[Any]:
    return [label if label is ... else operator.index(label) for label in term]


def _expanded(term: list[Any], axes: int, owner: str) -> list[Hashable]:
    """Gives labels to the axes under `...`. They count from the right, as in broadcasting."""
    named = len(term) - term.count(...)
    if term.count(...) > 1:
        raise ValueError(f"{owner} has more than one '...'")
    if named > axes or (named < axes and ... not in term):
        raise ValueError(f"{owner} has {axes} axes, but {named} label(s)")
    unnamed = [("...", place) for place in range(named - axes, 0)]
    return [each for label in term for each in (unnamed if label is ... else [label])]


def _sizes(inputs: list[list[Hashable]], arrays: list[NDArray[Any]]) -> dict[Hashable, int]:
    """A size of 1 is broadcast between arrays, but not between the axes of one."""
    sizes: dict[Hashable, int] = {}
    for number, (labels, array) in enumerate(zip(inputs, arrays)):
        own: dict[Hashable, int] = {}
        for label, size in zip(labels, array.shape):
            if sizes.get(label, 1) == 1 and label not in own:
                sizes[label] = size
            if own.setdefault(label, size) != size or size not in (1, sizes[label]):
                raise ValueError(f"label {label!r} has size {size} in array {number}, but size {sizes[label]} before")
    return sizes
