"""How far a right kernel's float result may be from the real one. Each kind of arithmetic has a class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opzip.ops.call import Call

Shape = tuple[int, ...]
# About how many terms meet in one element of the result, given the operands' shapes (() if absent) and the result's.
Depth = Callable[[Call, Sequence[Shape], Shape], int]


def longest_side(_: Call, operands: Sequence[Shape], output: Shape) -> int:
    return max([*operands[0], *output], default=1)


def last_side(_: Call, operands: Sequence[Shape], __: Shape) -> int:
    return operands[0][-1] if operands[0] else 1


@dataclass(frozen=True)
class Accuracy:
    pass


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


@dataclass(frozen=True)
class Addition(Accuracy):
    """One sum of two terms."""


@dataclass(frozen=True)
class Relative(Accuracy):
    """An accumulation that cannot cancel."""

    ulps: float  # before the depth is added
    depth: Depth
    is_product: bool = False  # whose roundings all count, where a sum's add like a random walk


@dataclass(frozen=True)
class Sum(Accuracy):
    """An accumulation that can cancel: of the data, or of its products with the weights."""

    depth: Depth
    is_mean: bool = False
    ulps: float = 2  # 16 where a transcendental function follows


@dataclass(frozen=True)
class Softmax(Accuracy):
    is_logarithm: bool = False
