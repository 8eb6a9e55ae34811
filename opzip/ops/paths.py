"""The classes of shapes for which tuned libraries keep a kernel of their own, with its own offsets, clamps and tails.

They follow CMSIS-NN, esp-nn, XNNPACK and LiteRT's optimized kernels. Those cut the shapes up differently, so a node may
be in several classes. A record's `paths(op)` gives a node's classes, and its `paths.names` lists them all.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from opzip.ops.call import Call
from opzip.ops.windows import Window

Form = TypeVar("Form")

_GENERAL, _WHOLE, _TAIL = "general", "whole vectors", "tail"
_VECTOR = 8


@dataclass(frozen=True)
class Paths(Generic[Form]):
    """Each kernel makes two classes: one where the vectorized axis divides into whole vectors, and one with a tail."""

    form: Callable[[Call], Form] | None = None  # what dispatch looks at; its `lanes` is the length of that axis
    kernels: Mapping[str, Callable[[Form], bool]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [f"{kernel}, {end}" for kernel in [*self.kernels, _GENERAL] for end in (_WHOLE, _TAIL) if self.form]

    def __call__(self, op: Call) -> list[str]:
        if not self.form:
            return []
        form: Any = self.form(op)
        kernels = [name for name, takes in self.kernels.items() if takes(form)] or [_GENERAL]
        return [f"{kernel}, {_TAIL if form.lanes % _VECTOR else _WHOLE}" for kernel in kernels]


class _Sliding(NamedTuple):
    batch: int
    image: tuple[int, ...]
    lanes: int  # the input's channels
    window: tuple[int, ...]
    strides: tuple[int, ...]
    is_dilated: bool
    ratio: int  # a convolution's groups, or a depthwise one's multiplier

    def is_square(self, side: int, stride: int) -> bool:
        return (self.window, self.strides, self.is_dilated) == ((side, side), (stride, stride), False)

    @property
    def is_simple(self) -> bool:
        return self.batch == self.ratio == 1 and not self.is_dilated


def _sliding(op: Call, size: tuple[int, ...], ratio: int = 1, data: int = 0) -> _Sliding:
    (batch, *image, channels), window = op.inputs[data].shape, Window.of(op, size)
    return _Sliding(batch, tuple(image), channels, tuple(size), tuple(window.strides), max(window.dilations) > 1, ratio)


def _convolution(op: Call) -> _Sliding:
    x, weights = op.inputs[:2]
    return _sliding(op, weights.shape[1:3], x.shape[3] // max(1, weights.shape[3]))


def _depthwise(op: Call) -> _Sliding:
    x, weights = op.inputs[:2]
    return _sliding(op, weights.shape[1:3], weights.shape[3] // max(1, x.shape[3]))


CONVOLUTION = Paths(
    _convolution,
    {
        "1x1": lambda it: it.is_square(1, 1) and it.ratio == 1,
        "1x1 strided": lambda it: it.window == (1, 1) != it.strides and it.ratio == 1,
        "one row": lambda it: it.image[0] == it.window[0] == 1 < it.window[1] and not it.is_dilated,
        "3x3": lambda it: it.is_square(3, 1),
        "3x3 stride 2": lambda it: it.is_square(3, 2),
        "dilated": lambda it: it.is_dilated,
        "grouped": lambda it: it.ratio > 1,
    },
)
DEPTHWISE = Paths(
    _depthwise,
    {
        "3x3": lambda it: it.is_simple and it.is_square(3, 1),
        "3x3 stride 2": lambda it: it.is_simple and it.is_square(3, 2),
        "5x5": lambda it: it.is_simple and it.window == (5, 5),
        "multiplier of fours": lambda it: it.ratio % 4 == 0,
        "other multiplier": lambda it: it.ratio > 1 and it.ratio % 4 > 0,
        "batched": lambda it: it.batch > 1,
        "dilated": lambda it: it.is_dilated,
    },
)
TRANSPOSED = Paths(
    lambda op: _sliding(op, op.inputs[1].shape[1:3], data=2),
    {
        "stride 1": lambda it: it.strides == (1, 1),
        "tiling": lambda it: it.strides == it.window != (1, 1),
        "deep": lambda it: it.lanes > 16 and max(it.strides) <= 2,  # run as a convolution with a mirrored window
        "gaps": lambda it: any(stride > side for stride, side in zip(it.strides, it.window, strict=True)),
    },
)
POOL = Paths(
    lambda op: _sliding(op, (op.options.filterHeight, op.options.filterWidth)),
    {
        "2x2 stride 2": lambda it: it.is_square(2, 2),
        "3x3": lambda it: it.window == (3, 3),
        "whole image": lambda it: it.window == it.image,
        "several passes": lambda it: math.prod(it.window) > 9,
    },
)


class _Product(NamedTuple):
    rows: int
    lanes: int  # the terms in a sum
    is_special: bool  # a scale for each unit, or a right side that is transposed
    is_shared: bool = False  # one matrix meets several


def _dense(op: Call) -> _Product:
    x, weights = op.inputs[:2]
    has_channel_scales = bool(weights.quantization) and len(weights.quantization.scale) > 1
    return _Product(math.prod(x.shape) // max(1, weights.shape[-1]), weights.shape[-1], has_channel_scales)


def _batched(op: Call) -> _Product:
    a, b = (tensor.shape for tensor in op.inputs)
    rows, depth = a[-2:][:: -1 if op.options.adjX else 1]
    return _Product(rows, depth, op.options.adjY, a[:-2] != b[:-2])


DENSE = Paths(
    _dense,
    {
        "one row": lambda it: it.rows == 1 and not it.is_special,
        "one row, per channel": lambda it: it.rows == 1 and it.is_special,
        "per channel": lambda it: it.rows > 1 and it.is_special,
    },
)
BATCHED = Paths(
    _batched,
    {"one row": lambda it: it.rows == 1, "adjoint": lambda it: it.is_special, "broadcast": lambda it: it.is_shared},
)


class _Pair(NamedTuple):
    lanes: int  # the result's last side
    runs: tuple[str, ...]  # for each run of like axes, which operand is repeated along it: "a", "b" or ""


def _pair(op: Call) -> _Pair:
    rank = max(1, *(len(tensor.shape) for tensor in op.inputs))
    a, b = ((1,) * (rank - len(tensor.shape)) + tuple(tensor.shape) for tensor in op.inputs)
    axes = ["" if i == j else "a" if i == 1 else "b" for i, j in zip(a, b, strict=True) if (i, j) != (1, 1)]
    return _Pair(max(a[-1], b[-1]), tuple(run for run, _ in itertools.groupby(axes)))


BINARY = Paths(
    _pair,
    {
        "same shapes": lambda it: not any(it.runs),
        "scalar first": lambda it: it.runs == ("a",),
        "scalar second": lambda it: it.runs == ("b",),
        "channels first": lambda it: it.runs[-2:] == ("a", ""),
        "channels second": lambda it: it.runs[-2:] == ("b", ""),
        "one value a row": lambda it: len(it.runs) > 1 and it.runs[-2] == "" != it.runs[-1],
    },
)
