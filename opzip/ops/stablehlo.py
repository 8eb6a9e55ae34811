"""StableHLO's elementwise, indexing and window operators, and REDUCE_WINDOW, which came before its namesake."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ReduceWindowFunction

from opzip.ops.accuracy import EXACT, MOVES, Accuracy, Pointwise, Sum, longest_side
from opzip.ops.call import Call, Raw
from opzip.ops.elementwise import FAR_SHIFT, any_nan, signed_overflow, wraps
from opzip.ops.record import DATA, INDICES, SHAPE, STORED, Record, Unread, Unspecified, define
from opzip.tensors import Array

_ACCUMULATES = Sum(longest_side, ulps=16)


def _elementwise(name: str, function: np.ufunc, accuracy: Accuracy, *unspecified: Unspecified, **more: Any) -> None:
    def reference(_: Call, a: Array, b: Array) -> Any:
        if a.shape != b.shape and a.ndim and b.ndim:  # a region's scalar constant meets whole arrays
            raise ValueError(f"{name} does not broadcast {list(a.shape)} and {list(b.shape)}")
        return function(a, b)

    define(Record(name, reference, accuracy, unspecified=unspecified, **more))


_NAN = Unspecified("the minimum or maximum of NaN and a number", any_nan)

# On booleans, NumPy's sum and product are OR and AND, as StableHLO's are.
_elementwise("STABLEHLO_ADD", np.add, Pointwise(1), signed_overflow(np.add))
_elementwise("STABLEHLO_MULTIPLY", np.multiply, Pointwise(2), signed_overflow(np.multiply))
_elementwise("STABLEHLO_MAXIMUM", np.maximum, EXACT, _NAN)
_elementwise("STABLEHLO_MINIMUM", np.minimum, EXACT, _NAN)
_elementwise("STABLEHLO_AND", np.bitwise_and, EXACT)
_elementwise("STABLEHLO_SHIFT_LEFT", np.left_shift, EXACT, FAR_SHIFT, options="StablehloShiftLeftOptions")


def _region(op: Call, subgraph: int) -> Callable[[Array, Array], Array]:
    """A function of two scalars, applied to whole arrays at once."""
    return lambda old, new: np.broadcast_to(op.machine.run(subgraph, [old, new])[0], np.shape(new))


def _starts(indices: Array, vector_axis: int, addressed: Sequence[int], rank: int) -> Array:
    """Each slice's corner in the operand: the batch of index vectors, and then one coordinate for each axis."""
    vectors = indices[..., None] if vector_axis == indices.ndim else np.moveaxis(indices, vector_axis, -1)
    if vectors.shape[-1] != len(addressed):
        raise ValueError(f"index vectors of length {vectors.shape[-1]} address {len(addressed)} axes")
    starts = np.zeros((*vectors.shape[:-1], rank), np.int64)
    starts[..., list(addressed)] = vectors.astype(float).clip(-(2**40), 2**40)  # so that no offset overflows
    return starts


def _places(starts: Array, sizes: Sequence[int], dropped: Sequence[int], within: Sequence[int]) -> list[Array]:
    """For each axis of the operand, the coordinates of the slices' elements. A slice runs along the axes `within`."""
    offsets = np.indices([size for axis, size in enumerate(sizes) if axis not in dropped], sparse=True)
    along = dict(zip((axis for axis in range(len(sizes)) if axis not in dropped), offsets, strict=True))
    corners = starts.reshape(*starts.shape[:-1], *[1] * len(within), len(sizes))
    places = np.broadcast_arrays(*(corners[..., axis] + along.get(axis, 0) for axis in range(len(sizes))))
    return [np.moveaxis(place, range(-len(within), 0), within) for place in places]


def _gather(op: Call, x: Array, indices: Array) -> Raw:
    options, sizes = op.options, op.options.sliceSizes or ()
    last = np.subtract(x.shape, sizes)
    if (last < 0).any():
        raise ValueError(f"a slice of {list(sizes)} does not fit in {list(x.shape)}")
    starts = _starts(indices, options.indexVectorDim, options.startIndexMap or (), x.ndim).clip(0, last)
    return Raw(x[tuple(_places(starts, sizes, options.collapsedSliceDims or (), options.offsetDims or ()))])


def _targets(op: Call, x: Array, indices: Array, updates: Array) -> tuple[Array, Array]:
    """Which updates fall inside the operand, and the flat positions of those."""
    options = op.options
    dropped, within = options.insertedWindowDims or (), options.updateWindowDims or ()
    sides = (updates.shape[axis] for axis in within)
    sizes = [1 if axis in dropped else next(sides) for axis in range(x.ndim)]
    starts = _starts(indices, options.indexVectorDim, options.scatterDimsToOperandDims or (), x.ndim)
    places = _places(starts, sizes, dropped, within)
    inside = np.all([(place >= 0) & (place < side) for place, side in zip(places, x.shape, strict=True)], 0)
    return inside, np.ravel_multi_index([place[inside] for place in places], x.shape)


def _scatter(op: Call, x: Array, indices: Array, updates: Array) -> Raw:
    inside, targets = _targets(op, x, indices, updates)
    combine, result = _region(op, op.options.updateComputationSubgraphIndex), x.flatten()
    order = targets.argsort(kind="stable")
    targets, values = targets[order], updates[inside][order]
    turns = np.arange(len(targets)) - targets.searchsorted(targets)  # an element takes one update at each turn
    for turn in range(turns.max(initial=-1) + 1):
        now = turns == turn
        result[targets[now]] = combine(result[targets[now]], values[now])
    return Raw(result.reshape(x.shape))


def _replaces_twice(op: Call, *operands: Array) -> bool:
    region = op.machine.model.subgraphs[op.options.updateComputationSubgraphIndex]
    targets = _targets(op, *operands)[1]
    return region.outputs == region.inputs[1:] and len(np.unique(targets)) < len(targets)


def _straddles(op: Call, *operands: Array) -> bool:
    inside, within = _targets(op, *operands)[0], op.options.updateWindowDims or ()
    return bool(np.any(inside.any(within) & ~inside.all(within)))


_HINTS = (Unread("indicesAreSorted|uniqueIndices", "a hint that no kernel reads"),)

define(Record("STABLEHLO_GATHER", _gather, MOVES, (STORED, INDICES), "StablehloGatherOptions", unread=_HINTS))
define(
    Record(
        "STABLEHLO_SCATTER",
        _scatter,
        _ACCUMULATES,
        (STORED, INDICES, STORED),
        "StablehloScatterOptions",
        unspecified=(
            Unspecified("which of two replacements of one element wins", _replaces_twice),
            Unspecified("a slice that lies partly outside", _straddles),
        ),
        unread=_HINTS,
    )
)


def _padded(x: Array, fill: Array, lows: Sequence[int], highs: Sequence[int], steps: Sequence[int]) -> Array:
    """Elements `steps` apart, and then edges added, or cut off where they are negative."""
    shape, sources, targets = [], [], []
    for side, low, high, step in zip(x.shape, lows, highs, steps, strict=True):
        if step < 1:
            raise ValueError("padding between elements cannot be negative")
        size = low + max(0, (side - 1) * step + 1) + high
        first, end = max(0, -(low // step)), min(side, -((low - size) // step))
        count = max(0, end - first)
        shape.append(size)
        sources.append(slice(first, first + count))
        targets.append(slice(low + first * step, low + (first + count) * step, step))
    result = np.full(shape, fill.reshape(()))
    result[tuple(targets)] = x[tuple(sources)]
    return result


def _pad(op: Call, x: Array, fill: Array) -> Raw:
    options = op.options
    steps = [gap + 1 for gap in options.interiorPadding or ()]
    return Raw(_padded(x, fill, options.edgePaddingLow or (), options.edgePaddingHigh or (), steps))


def _taps(x: Array, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Iterator[Array]:
    """For each position in a window, what every window holds there."""
    if min((*window, *strides, *dilations), default=1) < 1:
        raise ValueError("a window's sides, strides and dilations must be positive")
    along = list(zip(x.shape, window, strides, dilations, strict=True))
    spans = [max(0, (side - (taps - 1) * gap - 1) // stride + 1) * stride for side, taps, stride, gap in along]
    for position in np.ndindex(*window):
        starts = [tap * gap for tap, gap in zip(position, dilations, strict=True)]
        cuts = zip(starts, spans, strides, strict=True)
        yield np.asarray(x[tuple(slice(start, start + span, stride) for start, span, stride in cuts)])


def _stablehlo_reduce_window(op: Call, x: Array, initial: Array) -> Raw:
    options, ones = op.options, [1] * x.ndim
    padding = options.padding or [0, 0] * x.ndim
    padded = _padded(x, initial, padding[::2], padding[1::2], options.baseDilations or ones)
    taps = _taps(padded, options.windowDimensions or (), options.windowStrides or ones, options.windowDilations or ones)
    return Raw(functools.reduce(_region(op, options.bodySubgraphIndex), taps, initial.reshape(())))


_REDUCERS: dict[int, np.ufunc] = {
    ReduceWindowFunction.ADD: np.add,
    ReduceWindowFunction.MUL: np.multiply,
    ReduceWindowFunction.MINIMUM: np.minimum,
    ReduceWindowFunction.MAXIMUM: np.maximum,
    ReduceWindowFunction.ALL: np.logical_and,
    ReduceWindowFunction.ANY: np.logical_or,
}


def _reducer(op: Call) -> np.ufunc:
    if op.options.reduceFunction not in _REDUCERS:
        raise ValueError("REDUCE_WINDOW names no function")
    return _REDUCERS[op.options.reduceFunction]


def _reduce_window(op: Call, x: Array, initial: Array, *geometry: Array) -> Array:
    return functools.reduce(_reducer(op), _taps(x, *(part.tolist() for part in geometry)), initial.reshape(()))


def _orders_nan(op: Call, x: Array, initial: Array, *_: Array) -> bool:
    return _reducer(op) in (np.minimum, np.maximum) and any_nan(op, x, initial)


def _window_wraps(op: Call, x: Array, initial: Array, *geometry: Array) -> bool:
    return wraps(lambda *operands: _reduce_window(op, *operands, *geometry), x, initial)


def _counts_initial(combine: Callable[[Call], Callable[[Array, Array], Array]]) -> Unspecified:
    return Unspecified(
        "how often a window's reduction uses its initial value",
        lambda op, _, initial, *__: np.any(combine(op)(initial, initial) != initial),
    )


define(Record("STABLEHLO_PAD", _pad, MOVES, (STORED,), "StablehloPadOptions"))
define(
    Record(
        "STABLEHLO_REDUCE_WINDOW",
        _stablehlo_reduce_window,
        _ACCUMULATES,
        (STORED,),
        "StablehloReduceWindowOptions",
        unspecified=(_counts_initial(lambda op: _region(op, op.options.bodySubgraphIndex)),),
    )
)
define(
    Record(
        "REDUCE_WINDOW",
        _reduce_window,
        _ACCUMULATES,
        (DATA, DATA, SHAPE),
        "ReduceWindowOptions",
        unspecified=(
            _counts_initial(_reducer),
            Unspecified(_NAN.what, _orders_nan),
            Unspecified("signed overflow", _window_wraps),
        ),
    )
)
