"""Padding with zero, with a value and with a mirror image, around a tensor and between its elements."""

import numpy as np
from ai_edge_litert.schema_py_generated import MirrorPadMode

from opzip.ops.accuracy import EXACT
from opzip.ops.call import Call
from opzip.ops.draws import movers
from opzip.ops.moving import define_mover, filled, rank_of, require
from opzip.ops.record import SHAPE, STORED, by_type
from opzip.tensors import Array


def _margins(x: Array, paddings: Array) -> list[tuple[int, int, int]]:
    """For each axis: what comes before, the side, and what comes after."""
    margins = [(before, side, after) for side, (before, after) in zip(x.shape, paddings.tolist(), strict=True)]
    require(all(min(margin) >= 0 for margin in margins), "a padding is negative")
    return margins


def pad(op: Call, x: Array, paddings: Array, value: Array | None = None) -> Array:
    margins = _margins(x, paddings)
    padded = filled(op, list(map(sum, margins)), x, value)
    padded[tuple(slice(before, before + side) for before, side, _ in margins)] = x
    return padded


def _pad_version(op: Call) -> int:
    return max(by_type(int8=2, int16=3, bool=5, float8=6)(op), 4 if rank_of(op) > 4 else 1)


def _mirror_pad(op: Call, x: Array, paddings: Array) -> Array:
    skip = int(op.options.mode == MirrorPadMode.REFLECT)  # which does not repeat the edge
    for axis, (before, side, after) in enumerate(_margins(x, paddings)):
        if before or after:
            require(max(before, after) <= side - skip, "a padding is wider than what it mirrors")
            places = np.arange(side)
            x = x.take(np.concatenate([places[skip:][:before][::-1], places, places[::-1][skip:][:after]]), axis)
    return x


def _dilate(op: Call, x: Array, dilations: Array, value: Array) -> Array:
    steps = dilations.tolist()
    require(min(steps, default=1) >= 1, "a dilation is under 1")
    dilated = filled(op, [max(0, (side - 1) * step + 1) for side, step in zip(x.shape, steps, strict=True)], x, value)
    dilated[tuple(slice(None, None, step) for step in steps)] = x
    return dilated


# PAD does more than move values: it writes the zero point.
define_mover(
    "PAD", pad, "PadOptions", (STORED, SHAPE, STORED), EXACT, version=_pad_version, micro="AddPad", draw=movers.pad
)
define_mover(
    "PADV2", pad, "PadV2Options", (STORED, SHAPE, STORED), version=_pad_version, micro="AddPadV2", draw=movers.pad_v2
)
define_mover(
    "MIRROR_PAD",
    _mirror_pad,
    "MirrorPadOptions",
    version=by_type(int8=2, int16=3),
    micro="AddMirrorPad",
    draw=movers.mirror_pad,
)
define_mover("DILATE", _dilate, "DilateOptions", (STORED, SHAPE, STORED), draw=movers.dilate)
