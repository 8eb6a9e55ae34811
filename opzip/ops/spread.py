"""How far an operator's result can move when its operands are known only to lie in ranges."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.fused import activate
from opzip.tensors import Array

_SAMPLES, _SAMPLED_MARGIN = 8, 4


class Unbounded(Exception):
    """Right runtimes may differ in something that no range describes, such as a shape or the branch taken."""


@dataclass(frozen=True, slots=True)
class Doubt:
    """An operator's work on real values. A certain operand is the same object in all three lists."""

    op: Call
    operands: Sequence[Any]
    lows: Sequence[Any]
    highs: Sequence[Any]
    results: Sequence[Array]
    run: Callable[[Call, Sequence[Any]], list[Array]]  # the reference

    @property
    def uncertain(self) -> list[int]:
        return [position for position, low in enumerate(self.lows) if low is not self.highs[position]]

    def hull(self, trials: Iterable[Sequence[Any]]) -> list["Ends"]:
        """Around the results for these operands. One that leaves the operator's domain counts for nothing."""
        ends = [(result, result) for result in self.results]
        for operands in trials:
            results = self.run(self.op, operands)
            if [result.shape for result in results] != [result.shape for result in self.results]:
                raise Unbounded(f"the shape of {self.op.operator.name}'s result rests on a rounding")
            ends = [(lower(low, new), higher(high, new)) for (low, high), new in zip(ends, results, strict=True)]
        return ends


Ends = tuple[Array, Array]
Spread = Callable[[Doubt], Sequence[Ends]]


def lower(a: Array, b: Array) -> Array:
    return np.fmin(a.real, b.real) + 1j * np.fmin(a.imag, b.imag) if a.dtype.kind == "c" else np.fmin(a, b)


def higher(a: Array, b: Array) -> Array:
    return -lower(-a, -b) if a.dtype.kind == "c" else np.fmax(a, b)


def passed_on(_: Doubt) -> Sequence[Ends]:
    """Marks an operator that hands whole tensors to or from a subgraph or a variable. They keep their ranges."""
    raise AssertionError


def unbounded(doubt: Doubt) -> Sequence[Ends]:
    raise Unbounded(f"{doubt.op.operator.name} turns a rounding of its operand into any result")


def rising(doubt: Doubt) -> Sequence[Ends]:
    """No result falls where an operand rises."""
    return doubt.hull([doubt.lows, doubt.highs])


def at_corners(*turns: float) -> Spread:
    """For a result that moves one way with each operand, but may turn at 0, at `turns`, or where two operands meet."""

    def spread(doubt: Doubt) -> Sequence[Ends]:
        if any(doubt.lows[position].dtype.kind == "c" for position in doubt.uncertain):
            return sampled(doubt)
        choices = [[operand] for operand in doubt.operands]
        for position in doubt.uncertain:
            low, high = doubt.lows[position], doubt.highs[position]
            inside = [turn for turn in (0, *turns) if ((low < turn) & (turn < high)).any()]
            choices[position] = [low, high, *(np.clip(turn, low, high) for turn in inside)]
        return doubt.hull(itertools.product(*choices))

    return spread


def with_jumps(jumps: Callable[[Doubt], tuple[Array, Any, Any]]) -> Spread:
    """As `at_corners`, but `jumps` says where the ranges hold a pole or a cut, and between what results lie there."""

    def spread(doubt: Doubt) -> Sequence[Ends]:
        ((low, high),) = at_corners()(doubt)
        if low.dtype.kind == "c":
            return [(low, high)]
        is_across, least, greatest = jumps(doubt)
        if not is_across.any():
            return [(low, high)]
        if low.dtype.kind != "f":
            return unbounded(doubt)
        return [(np.where(is_across, least, low), np.where(is_across, greatest, high))]

    return spread


def where_they_meet(doubt: Doubt) -> Sequence[Ends]:
    """For a function of the distance between two operands."""
    (low_a, low_b), (high_a, high_b) = doubt.lows, doubt.highs
    nearest = np.clip(low_b, low_a, high_a)
    return doubt.hull([(low_a, high_b), (high_a, low_b), (nearest, np.clip(nearest, low_b, high_b))])


def no_steeper_than_one(doubt: Doubt) -> Sequence[Ends]:
    reach = np.maximum(doubt.highs[0] - doubt.operands[0], doubt.operands[0] - doubt.lows[0])
    return [(doubt.results[0] - reach, doubt.results[0] + reach)]


def bilinear(data: int, weights: int, bias: int | None) -> Spread:
    """Sums of products of two operands, then a bias and an activation."""

    def spread(doubt: Doubt) -> Sequence[Ends]:
        op, uncertain = doubt.op, doubt.uncertain
        is_fused = bool(op.operator.option("fusedActivationFunction"))
        linear = op.with_options(fusedActivationFunction=0) if is_fused else op
        middles = list(doubt.operands)
        radii = {position: (doubt.highs[position] - doubt.lows[position]) / 2 for position in uncertain}
        for position, radius in radii.items():
            middles[position] = doubt.lows[position] + radius

        def product(x: Array, w: Array) -> Array:
            given = {data: x, weights: w, bias: None}
            return doubt.run(linear, [given.get(position, item) for position, item in enumerate(middles)])[0]

        reach: Any = radii.get(bias, 0) if bias else 0
        if data in radii:
            reach = reach + product(radii[data], abs(middles[weights]) + radii.get(weights, 0))
        if weights in radii:
            reach = reach + product(abs(middles[data]), radii[weights])
        middle = doubt.run(linear, middles)[0]
        low, high = (activate(op, end) if is_fused else end for end in (middle - reach, middle + reach))
        return [(low, high), *((result, result) for result in doubt.results[1:])]

    return spread


def sampled(doubt: Doubt) -> Sequence[Ends]:
    """An estimate, for operators with no simple rule: several times the furthest that random corners lead."""
    generator = np.random.default_rng(0)

    def corner(low: Any, high: Any) -> Any:
        return low if low is high else np.where(generator.random(low.shape) < 0.5, low, high)

    corners = ([*map(corner, doubt.lows, doubt.highs)] for _ in range(_SAMPLES))
    widened = []
    for result, (low, high) in zip(doubt.results, doubt.hull([doubt.lows, doubt.highs, *corners]), strict=True):
        if result.dtype.kind in "fc":
            reach = _SAMPLED_MARGIN * higher(high - result, result - low)
            low, high = result - reach, result + reach
        widened.append((low, high))
    return widened
