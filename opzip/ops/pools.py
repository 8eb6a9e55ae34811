"""Pools, both builtin and those that the converter writes as custom ops. Padding takes no part in any of them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from opzip.ops import paths, webgpu
from opzip.ops.accuracy import EXACT, Relative, Sum
from opzip.ops.call import Call
from opzip.ops.draws import layers
from opzip.ops.fused import activate
from opzip.ops.integers import means
from opzip.ops.prepared import Fields, geometry
from opzip.ops.record import Record, Unspecified, define
from opzip.ops.slack import rescaled
from opzip.ops.spread import rising
from opzip.ops.windows import Window
from opzip.tensors import Array, round_away


def _window(op: Call) -> Window:
    options = op.options
    if not op.operator.is_custom:
        return Window.of(op, (options.filterHeight, options.filterWidth))
    if {*options.ksize[:: len(options.ksize) - 1], *options.strides[:: len(options.strides) - 1]} != {1}:
        raise NotImplementedError("a pool across the batch or the channels, or with its channels first")
    size = options.ksize[1:-1]
    return Window(size, options.strides[1:-1], [1] * len(size), {"SAME": True, "VALID": False}[options.padding])


def _taps(x: Array) -> tuple[int, ...]:
    """The axes of its gathered windows that lie within one window."""
    return tuple(range(1 - x.ndim, -1))


def _sums_and_counts(op: Call, x: Array) -> tuple[Array, Array]:
    window = _window(op)
    sums, counts = (window.gather(terms).sum(_taps(x)) for terms in (x, np.ones([1, *x.shape[1:-1], 1], x.dtype)))
    return sums, counts


def _average(op: Call, x: Array) -> Array:
    return np.asarray(np.divide(*_sums_and_counts(op, x.astype(np.float64, copy=False))))


def _maximum(op: Call, x: Array) -> Array:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return np.asarray(_window(op).gather(x, lowest).max(_taps(x)))


def _average_pool(op: Call, x: Array) -> Array:
    mean = activate(op, _average(op, x))
    return mean if x.dtype.kind == "f" else round_away(mean)


def _maximum_and_place(op: Call, x: Array) -> list[Array]:
    """The first place of each maximum, counted through its image or through the whole batch."""
    window, largest = _window(op), _maximum(op, x)
    places = np.arange(x.size).reshape(x.shape)
    if not getattr(op.options, "include_batch_in_index", False):
        places %= max(1, math.prod(x.shape[1:]))
    is_less = window.gather(x) < np.expand_dims(largest, _taps(x))
    return [largest, np.where(is_less, x.size, window.gather(places, x.size)).min(_taps(x))]


def _channels_last(pool: Callable[[Call, Array], Array]) -> Callable[[Call, Array], Array]:
    def reference(op: Call, x: Array) -> Array:
        if (layout := getattr(op.options, "data_format", None)) != "NDHWC":
            raise ValueError(f"The custom option data_format is {layout}, and not NDHWC.")
        return pool(op, x)

    return reference


def _area(op: Call, *_: object) -> int:
    return math.prod(_window(op).size)


def _prepare(op: Call) -> Fields:
    return geometry(_window(op), op.inputs[0].shape)


def _version(op: Call) -> int:
    return 3 if op.dtype() == op.outputs[0].dtype == "int16" else 2 if op.dtype() == "int8" else 1


_NAN = [Unspecified("the maximum of NaN and a number", lambda _, x: np.isnan(x).any())]

define(
    Record(
        "AVERAGE_POOL_2D",
        _average_pool,
        Sum(_area, is_mean=True),
        options="Pool2DOptions",
        version=_version,
        integers=partial(means.pool, _average),
        slack=rescaled,  # the sum is exact, and so is the rounding of its quotient
        same_quantization=True,
        prepare=_prepare,
        micro="AddAveragePool2D",
        paths=paths.POOL,
        draw=layers.pool,
    )
)
define(
    Record(
        "MAX_POOL_2D",
        lambda op, x: activate(op, _maximum(op, x)),
        EXACT,
        options="Pool2DOptions",
        version=_version,
        integers=partial(means.pool, _maximum),
        same_quantization=True,
        spread=rising,
        unspecified=_NAN,
        prepare=_prepare,
        micro="AddMaxPool2D",
        paths=paths.POOL,
        draw=layers.pool,
    )
)
define(
    Record(
        "L2_POOL_2D",
        lambda op, x: activate(op, np.sqrt(_average(op, x * x))),
        Relative(8, _area),
        webgpu=webgpu.root,
        options="Pool2DOptions",
        prepare=_prepare,
        micro="AddL2Pool2D",
        draw=layers.l2_pool,
    )
)
define(Record("AvgPool3D", _channels_last(_average), Sum(_area, is_mean=True), custom=True))
define(Record("MaxPool3D", _channels_last(_maximum), EXACT, unspecified=_NAN, custom=True))
define(Record("MaxPoolWithArgmax", _maximum_and_place, EXACT, unspecified=_NAN, custom=True))
