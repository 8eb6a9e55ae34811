"""What an operator's draw is, and what it may ask of the graph that is being built."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from opzip.model.graph import Tensor
from opzip.ops.accuracy import Shape
from opzip.tensors import Array

Span = tuple[float, float]  # the least and the greatest real value

FLOAT, BOOL = ("float32",), ("bool",)
FLOAT_INT8 = (*FLOAT, "int8")
REAL = (*FLOAT_INT8, "int16")  # both integer types are quantized
ANY_RANK, NOT_SCALAR, MATRICES, IMAGE = range(6), range(1, 6), range(2, 6), (4,)
ANYWHERE, POSITIVE = (-math.inf, math.inf), (0.05, math.inf)


@dataclass(slots=True, eq=False)
class Value:
    """A tensor at hand, with what it holds."""

    index: int
    tensor: Tensor
    stored: Array
    other: Array  # what it would hold for other inputs
    dtype: str
    shape: Shape
    span: Span
    is_live: bool  # it depends on the graph's inputs
    producer: str | None = None
    readers: int = 0
    is_spare: bool = True  # any node may take it for data

    @property
    def size(self) -> float:
        """The greatest magnitude."""
        return max(-self.span[0], self.span[1])


@dataclass(slots=True)
class Node:
    inputs: Sequence[Value | None]
    options: Mapping[str, Any] = field(default_factory=dict)
    results: Sequence[str | None] = (None,)  # their types, where None is that of the first operand that holds data


class Site(Protocol):
    """The place of the next node. What is made for a node that is then rejected goes with it."""

    dtype: str  # of the graph's activations

    def pick(self, *choices: Any) -> Any: ...

    def chance(self, share: float) -> bool: ...

    def between(self, low: int, high: int) -> int:
        """Both ends may come."""

    def shuffled(self, items: Collection[Any]) -> list[Any]: ...

    def integers(self, values: Any) -> Value:
        """An int32 constant."""

    def indices(self, shape: Shape, side: int) -> Value:
        """Random positions under `side`, constant or fed."""

    def constant(self, dtype: str, shape: Shape, span: Span, like: Value | None = None) -> Value:
        """Random values, with the quantization of `like` if that is given."""

    def operand(
        self,
        dtype: str,
        shape: Shape,
        span: Span,
        like: Value | None = None,
        fits: Callable[[Shape], bool] | None = None,
        domain: Span = ANYWHERE,
    ) -> Value:
        """A tensor at hand that `fits` or has this shape, or else a new constant or input as `constant` makes it."""

    def weights(self, x: Value, shape: Shape, depth: int, axis: int | None) -> Value:
        """For sums of `depth` products with x. Quantized ones may have a scale for each slice along `axis`."""

    def bias(self, x: Value, weights: Value, count: int) -> Value: ...


Make = Callable[[Site, Value], Node | None]


@dataclass(frozen=True)
class Draw:
    """`make` gets the main operand, which has one of these types and ranks. It gives None if that cannot serve."""

    make: Make
    types: Collection[str] = REAL  # those that LiteRT has a kernel for
    ranks: Collection[int] = ANY_RANK
    domain: Span = ANYWHERE
    weight: float = 1  # how often it is chosen
    aliases: bool = False  # runtimes make its result a view of its operand, or write it over that

    def but(self, **changes: Any) -> "Draw":
        return replace(self, **changes)


def draw(types: Collection[str] = REAL, ranks: Collection[int] = ANY_RANK, **more: Any) -> Callable[[Make], Draw]:
    return lambda make: Draw(make, types, ranks, **more)


def fused(site: Site) -> dict[str, int]:
    """None, or one of the three rectifiers."""
    return {"fusedActivationFunction": site.pick(0, 0, 0, 0, 0, 1, 1, 2, 3)}


def any_axis(site: Site, rank: int) -> int:
    """Now and then counted from the end."""
    return site.between(0, rank - 1) - rank * site.chance(0.25)


def with_side(shape: Shape, axis: int, side: int) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], side, *shape[axis + 1 :])
