"""Operators that read or replace a box of a tensor."""

from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.draws import movers
from opzip.ops.moving import define_mover, rank_of, require
from opzip.ops.record import SHAPE, STORED, Unspecified, by_type
from opzip.tensors import Array

_UNCLEAR_OFFSETS = "ends as offsets beside a masked bound, a new or an implied axis, or outside the tensor"


def _slice(_: Call, x: Array, begin: Array, size: Array) -> Array:
    box: list[Any] = []
    for side, start, count in zip(x.shape, begin.tolist(), size.tolist(), strict=True):
        stop = side if count == -1 else start + count
        require(0 <= start <= stop <= side, "the slice is outside the tensor")
        box.append(slice(start, stop))
    return x[*box, ...]


def _slice_version(op: Call) -> int:
    return max(by_type(int8=2, string=3, int16=4, uint32=6, int4=7, float16=8)(op), 5 if rank_of(op) > 4 else 1)


def _strided_slice(op: Call, x: Array, begin: Array, end: Array, strides: Array) -> Array:
    """Python's subscripts, in which bit n of each mask is about the nth item."""
    masks = op.options
    if masks.offset:
        if _offsets_are_unclear(op, x, begin, end, strides):
            raise NotImplementedError(f"STRIDED_SLICE with {_UNCLEAR_OFFSETS}")
        sides = _sides(op, x, len(begin))
        begin = begin % sides
        end = np.where(begin + end < 0, ~np.array(sides), begin + end)  # -1 would count from the end
    items: list[Any] = []
    for n, (start, stop, stride) in enumerate(zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)):
        if masks.ellipsisMask >> n & 1:
            items.append(...)
        elif masks.newAxisMask >> n & 1:
            items.append(None)
        elif masks.shrinkAxisMask >> n & 1:
            items.append(start)
        else:
            items.append(
                slice(None if masks.beginMask >> n & 1 else start, None if masks.endMask >> n & 1 else stop, stride)
            )
    return x[tuple(items if ... in items else [*items, ...])]


def _sides(op: Call, x: Array, items: int) -> tuple[int, ...]:
    """The side that each item cuts. That of an ellipsis is 1."""
    at = op.options.ellipsisMask.bit_length()
    return (*x.shape[: at - 1], 1, *x.shape[x.ndim - items + at :]) if at else x.shape


def _offsets_are_unclear(op: Call, x: Array, begin: Array, end: Array, _: Array) -> bool:
    masks = op.options
    if not masks.offset:
        return False
    sides = _sides(op, x, len(begin))
    if masks.beginMask | masks.endMask | masks.newAxisMask or len(begin) != len(sides):
        return True
    bounds = zip(sides, begin.tolist(), end.tolist(), strict=True)
    return not all(-side <= start < side and -1 <= start % side + offset <= side for side, start, offset in bounds)


def _strided_slice_version(op: Call) -> int:
    masks = op.options
    if masks.offset:
        return 8
    by_form = 6 if masks.ellipsisMask or masks.newAxisMask else 4 if rank_of(op) > 4 else 1
    return max(by_form, by_type(int8=2, bool=3, string=5, uint32=7)(op))


def _shrinks_a_masked_begin(op: Call, _: Array, begin: Array, *__: Array) -> bool:
    both = op.options.shrinkAxisMask & op.options.beginMask
    return any(both >> n & 1 and start for n, start in enumerate(begin.tolist()))


def _dynamic_update_slice(_: Call, x: Array, update: Array, start: Array) -> Array:
    box: list[Any] = []
    for side, size, at in zip(x.shape, update.shape, start.tolist(), strict=True):
        require(size <= side, "the update is larger than the tensor")
        corner = min(max(at, 0), side - size)  # so that the update fits
        box.append(slice(corner, corner + size))
    updated = x.copy()
    updated[*box, ...] = update
    return updated


define_mover("SLICE", _slice, "SliceOptions", version=_slice_version, micro="AddSlice", draw=movers.slice_)
define_mover(
    "STRIDED_SLICE",
    _strided_slice,
    "StridedSliceOptions",
    version=_strided_slice_version,
    unspecified=[
        Unspecified("a single index other than 0 under begin_mask", _shrinks_a_masked_begin),
        Unspecified(_UNCLEAR_OFFSETS, _offsets_are_unclear),
    ],
    micro="AddStridedSlice",
    draw=movers.strided_slice,
)
define_mover(
    "DYNAMIC_UPDATE_SLICE",
    _dynamic_update_slice,
    "DynamicUpdateSliceOptions",
    (STORED, STORED, SHAPE),
    version=lambda op: max(by_type(float16=3, int16=4, int4=5, bfloat16=6)(op), by_type(2, int64=2)(op)),
    micro="AddDynamicUpdateSlice",
    draw=movers.dynamic_update_slice,
)
