"""Operators that read or change a shape, and those that make a tensor of a given shape."""

import math

import numpy as np

from opzip.ops.accuracy import EXACT, READS_SHAPES, Sum, longest_side
from opzip.ops.call import Call
from opzip.ops.draws import movers
from opzip.ops.moving import axis_of, define_mover, filled, require
from opzip.ops.record import SHAPE, STORED, Record, Unspecified, by_type, define
from opzip.tensors import Array


def _reshape(op: Call, x: Array, shape: Array | None = None) -> Array:
    if shape is not None and shape.ndim == 1:
        sides = shape.tolist()
    else:  # older models have an option, in which [0] stands for a scalar
        sides = [] if op.options.newShape == (0,) and x.size else list(op.options.newShape or ())
    require(min(sides, default=0) >= -1, "a side is under -1")
    if -1 in sides and 0 in sides:  # as in TensorFlow, the other sides decide
        sides[sides.index(-1)] = math.prod(filter(None, x.shape)) // -math.prod(filter(None, sides))
    return x.reshape(sides)


def _squeeze(op: Call, x: Array) -> Array:
    return x.squeeze(tuple({axis_of(axis, x.ndim) for axis in op.options.squeezeDims or ()}) or None)


def _expand_dims(_: Call, x: Array, axis: Array) -> Array:
    at = axis_of(axis, x.ndim + 1)
    return x.reshape(*x.shape[:at], 1, *x.shape[at:])


define_mover("RESHAPE", _reshape, "ReshapeOptions", micro="AddReshape", draw=movers.reshape)
define_mover("SQUEEZE", _squeeze, "SqueezeOptions", version=by_type(string=2), micro="AddSqueeze", draw=movers.squeeze)
define_mover("EXPAND_DIMS", _expand_dims, "ExpandDimsOptions", micro="AddExpandDims", draw=movers.expand_dims)
define_mover(
    "BROADCAST_TO",
    lambda _, x, shape: np.broadcast_to(x, shape.tolist()).copy(),
    "BroadcastToOptions",
    version=by_type(otherwise=2, int8=3, int16=3, float8=4),
    micro="AddBroadcastTo",
    draw=movers.broadcast_to,
)
define_mover(
    "FILL",
    lambda op, shape, value: filled(op, shape.tolist(), value, value),
    "FillOptions",
    (SHAPE, STORED),
    version=by_type(1, bool=2, string=2, int8=3, int16=3, float16=4, float8=5),
    micro="AddFill",
)
define_mover("DENSIFY", lambda _, x: x, "DensifyOptions")  # a sparse constant is read as its dense array
define(Record("ZEROS_LIKE", lambda _, x: np.zeros_like(x), EXACT, options="ZerosLikeOptions", micro="AddZerosLike"))
define(Record("SHAPE", lambda _, x: np.array(x.shape, int), READS_SHAPES, (STORED,), "ShapeOptions", micro="AddShape"))
define(Record("RANK", lambda _, x: np.array(x.ndim), READS_SHAPES, (STORED,), "RankOptions"))


def aligned_shapes(*shapes: Array) -> Array:
    """A row for each, with 1s before the shorter. They must broadcast."""
    rank = max(map(len, shapes))
    a, b = rows = np.array([[1] * (rank - len(shape)) + shape.tolist() for shape in shapes], int)
    require((rows >= 0).all() and ((a == b) | (a == 1) | (b == 1)).all(), "the shapes do not broadcast")
    return rows


def _broadcast_args(_: Call, *shapes: Array) -> Array:
    a, b = aligned_shapes(*shapes)
    return np.where(a == 1, b, a)


define(Record("BROADCAST_ARGS", _broadcast_args, EXACT, (SHAPE,), micro="AddBroadcastArgs"))


def _range(_: Call, *bounds: Array) -> Array:
    start, limit, delta = (bound.item() for bound in bounds)
    require(delta and (limit - start) * delta >= 0, "the steps do not lead to the limit")
    return np.asarray(start + delta * np.arange(-int((start - limit) // delta)))


def _limit_is_near_a_step(_: Call, start: Array, limit: Array, delta: Array) -> bool:
    steps = (limit.item() - start.item()) / delta.item()
    return start.dtype.kind == "f" and 0 < abs(steps - round(steps)) < steps * 2**-22


define(
    Record(
        "RANGE",
        _range,
        Sum(longest_side),
        options="RangeOptions",
        version=by_type(int64=2),
        unspecified=[Unspecified("a float limit that is within a rounding error of a step", _limit_is_near_a_step)],
    )
)
