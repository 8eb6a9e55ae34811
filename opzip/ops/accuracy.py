"""How far a right kernel's result may be from the real one. Each kind of float arithmetic has a class."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.tensors import Array

Shape = tuple[int, ...]
# About how many terms meet in one element of the result, given the operands' shapes (() if absent) and the result's.
Depth = Callable[[Call, Sequence[Shape], Shape], int]


def longest_side(_: Call, operands: Sequence[Shape], output: Shape) -> int:
    return max([*operands[0], *output], default=1)


def last_side(_: Call, operands: Sequence[Shape], __: Shape) -> int:
    return operands[0][-1] if operands[0] else 1


_DEEP_SUM = 64


@dataclass(frozen=True, slots=True)
class Sizes:
    """The shapes and the largest finite magnitudes of one operator's work."""

    operands: Sequence[Any]
    output_shape: Shape
    operand: float  # of any operand
    term: float  # of the data times that of the weights, or of any operand if there are no weights
    output: float

    @property
    def shapes(self) -> list[Shape]:
        return [getattr(operand, "shape", ()) for operand in self.operands]


@dataclass(frozen=True, slots=True)
class Error:
    """In epsilons of the result, and in epsilons of 1."""

    ulps: float = 0
    epsilons: float | Array = 0
    depth: int = 1

    def reason(self, operator: str) -> str:
        return f"{operator} accumulates {self.depth} terms" if self.depth > _DEEP_SUM else ""


@dataclass(frozen=True, slots=True)
class Bias:
    """What bounds the mean signed error, where single elements may be much further off. In steps of the output."""

    lean: float | Array  # how far all elements together may be off one way, before they are rounded
    deviation: float  # the standard deviation of the rest of an element's error, once it is rounded
    shared: Array | None = None  # equal for elements that err alike, as in one segment of a table


@dataclass(frozen=True, slots=True)
class Slack:
    """How far a quantized kernel may be from the real result before it rounds, in steps of its output."""

    steps: float | Array
    bias: Bias | None = None
    in_doubt: float | Array | None = None  # in place of `steps`, where they jump as an operand moves in its range


@dataclass(frozen=True)
class Accuracy:
    def error(self, op: Call, sizes: Sizes) -> Error:
        return Error()

    def leaning(self, error: Error) -> Error:
        """The same error where every rounding may go the same way, as WGSL allows."""
        return replace(error, ulps=error.ulps + error.depth - 1)

    def is_exact_for(self, op: Call) -> bool:
        """Whether this node is an exception, which rounds nothing."""
        return False


@dataclass(frozen=True)
class Exact(Accuracy):
    """The result is prescribed to the last bit."""

    kind: str
    on_steps: bool = True  # False if a result, such as a limit of 6, may fall between two steps of the operand's scale


MOVES = Exact("moves")  # copies stored values, which it never reads
ORDERS = Exact("orders")  # reads values only to order them or tell them apart
READS_SHAPES = Exact("reads shapes")
EXACT = Exact("computes")
CLAMPS = Exact("computes", on_steps=False)


@dataclass(frozen=True)
class Pointwise(Accuracy):
    ulps: float
    floor: float = 0  # in epsilons, for a result near zero
    floor_per_operand: float = 0  # in epsilons of the largest operand

    def error(self, op: Call, sizes: Sizes) -> Error:
        return Error(self.ulps, self.floor + self.floor_per_operand * sizes.operand)


@dataclass(frozen=True)
class Scaling(Pointwise):
    """Multiplies quantized values by their scale. Floats it only copies or widens."""

    def error(self, op: Call, sizes: Sizes) -> Error:
        return Error() if self.is_exact_for(op) else super().error(op, sizes)

    def is_exact_for(self, op: Call) -> bool:
        return not any(tensor.quantization or tensor.blockwise for tensor in op.inputs)


@dataclass(frozen=True)
class Exponential(Accuracy):
    def error(self, op: Call, sizes: Sizes) -> Error:
        """As 2^(x log2 e), rounding the product costs |x| / 2 ULPs and the constant |x| / 8. Past 89, none is left."""
        return Error(max(16, 4 + 0.625 * min(sizes.operand, 89)))


@dataclass(frozen=True)
class OnGrid(Accuracy):
    """Some steps, plus the lowest value of the range from `min` to `max`. Each rounds at that range's size."""

    def error(self, op: Call, sizes: Sizes) -> Error:
        return Error(4, op.options.max - op.options.min)


@dataclass(frozen=True)
class Addition(Accuracy):
    """One sum of two terms."""

    def error(self, op: Call, sizes: Sizes) -> Error:
        """Folding constants and regrouping a chain of sums both round at the size of the terms."""
        if len(op.graph.operators) != 1:
            terms = abs(sizes.operands[0]) + abs(sizes.operands[1])
            return Error(1, np.where(terms < np.inf, 2 * terms, 0))
        return Error(1, 2 * sizes.operand * any(tensor.data for tensor in op.inputs))


@dataclass(frozen=True)
class Relative(Accuracy):
    """An accumulation that cannot cancel."""

    ulps: float  # before the depth is added
    depth: Depth
    is_product: bool = False  # whose roundings all count, where a sum's add like a random walk

    def error(self, op: Call, sizes: Sizes) -> Error:
        depth = max(1, self.depth(op, sizes.shapes, sizes.output_shape))
        return Error(self.ulps + (depth if self.is_product else math.sqrt(depth)), 0, depth)


@dataclass(frozen=True)
class Sum(Accuracy):
    """An accumulation that can cancel: of the data, or of its products with the weights."""

    depth: Depth
    is_mean: bool = False
    ulps: float = 2  # 16 where a transcendental function follows

    def error(self, op: Call, sizes: Sizes) -> Error:
        """Roundings add like a random walk, each at the size of a partial sum, which cancellation does not shrink."""
        depth = max(1, self.depth(op, sizes.shapes, sizes.output_shape))
        root = math.sqrt(depth)
        return Error(self.ulps, 2 * root * (sizes.output + (1 if self.is_mean else root) * sizes.term), depth)

    def leaning(self, error: Error) -> Error:
        return replace(error, epsilons=error.epsilons * max(1, math.sqrt(error.depth) / 2))


@dataclass(frozen=True)
class Softmax(Accuracy):
    is_logarithm: bool = False

    def error(self, op: Call, sizes: Sizes) -> Error:
        depth = max(1, last_side(op, sizes.shapes, sizes.output_shape))
        root = math.sqrt(depth)
        exponent = 2 * sizes.operand * abs(op.operator.option("beta", 1))  # subtracting the maximum rounds at this size
        return Error(16 + root + min(exponent, 90), 4 + root + exponent if self.is_logarithm else 1, depth)
