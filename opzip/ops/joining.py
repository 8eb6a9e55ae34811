"""Operators that join tensors, and those that take one apart."""

import itertools

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType

from opzip.ops.accuracy import EXACT
from opzip.ops.call import Call
from opzip.ops.draws import movers
from opzip.ops.moving import axis_of, define_mover, require
from opzip.ops.record import SHAPE, STORED, Unread, Version, by_type
from opzip.tensors import Array


def _concatenation(op: Call, *parts: Array) -> Array:
    if op.options.fusedActivationFunction != ActivationFunctionType.NONE:
        raise NotImplementedError("CONCATENATION with a fused activation, which LiteRT refuses")
    return np.concatenate(parts, op.options.axis)


def _pack(op: Call, *layers: Array) -> Array:
    require(len(layers) == op.options.valuesCount, "values_count is not the number of operands")
    return np.stack(layers, op.options.axis)


def _unpack(op: Call, x: Array) -> list[Array]:
    axis = axis_of(op.options.axis, x.ndim)
    require(x.shape[axis] == op.options.num, "num is not the side")
    return [x.take([at], axis).squeeze(axis) for at in range(op.options.num)]


def _parts(op: Call, x: Array, axis: int, sizes: list[int]) -> list[Array]:
    require(len(sizes) == op.options.numSplits, "num_splits is not the number of sizes")
    require(min(sizes) >= 0 and sum(sizes) == x.shape[axis], "the parts do not make up the side")
    ends = itertools.accumulate(sizes, initial=0)
    return [x[*[slice(None)] * axis, start:stop] for start, stop in itertools.pairwise(ends)]


def _split(op: Call, axis: Array, x: Array) -> list[Array]:
    along, count = axis_of(axis, x.ndim), op.options.numSplits
    return _parts(op, x, along, [x.shape[along] // count for _ in range(count)])


def _split_v(op: Call, x: Array, sizes: Array, axis: Array) -> list[Array]:
    along, sides = axis_of(axis, x.ndim), sizes.tolist()
    if -1 in sides:  # stands for the rest
        sides[sides.index(-1)] = x.shape[along] - sum(sides) - 1
    return _parts(op, x, along, sides)


def _tile(_: Call, x: Array, multiples: Array) -> Array:
    require(multiples.shape == (x.ndim,), "there must be a multiple for each axis")
    return np.tile(x, multiples.tolist())


def _if_int16_out(rule: Version) -> Version:
    """The converter counts int16 only where the result has it too."""
    return lambda op: 1 if op.dtype() == "int16" != op.outputs[0].dtype else rule(op)


define_mover(
    "CONCATENATION",
    _concatenation,
    "ConcatenationOptions",
    (STORED,),
    EXACT,
    version=by_type(int8=2, int16=3, uint32=4, int4=5, float16=6, float8=7),
    unread=[
        Unread(
            "zeroPoint|channelScales", "the operator only moves stored values; uint8 alone is rescaled", "(?!uint8).*"
        )
    ],
    micro="AddConcatenation",
    draw=movers.concatenation,
)
define_mover(
    "PACK",
    _pack,
    "PackOptions",
    (STORED,),
    version=_if_int16_out(by_type(int8=2, int16=3, uint32=4, float8=5)),
    micro="AddPack",
    draw=movers.pack,
)
define_mover(
    "UNPACK",
    _unpack,
    "UnpackOptions",
    version=_if_int16_out(by_type(int8=2, uint8=2, bool=3, int16=4, float16=5, bfloat16=5, float8=6)),
    micro="AddUnpack",
    draw=movers.unpack,
)
define_mover(
    "SPLIT",
    _split,
    "SplitOptions",
    (SHAPE, STORED),
    version=by_type(1, int8=2, int32=3, int16=4, float8=5),
    micro="AddSplit",
    draw=movers.split,
)
define_mover(
    "SPLIT_V", _split_v, "SplitVOptions", version=by_type(int8=2, float8=3), micro="AddSplitV", draw=movers.split_v
)
define_mover("TILE", _tile, "TileOptions", version=by_type(string=2, int8=3), draw=movers.tile)
