"""Operators that read or write where a tensor of indices says, or along a diagonal."""

import math

import numpy as np

from opzip.ops.accuracy import EXACT, Sum, longest_side
from opzip.ops.call import Call
from opzip.ops.draws import movers
from opzip.ops.moving import axis_of, checked, define_mover, filled, require
from opzip.ops.record import DATA, INDICES, SHAPE, STORED, Record, Unread, Unspecified, by_type, define
from opzip.ops.slack import rescaled
from opzip.tensors import Array


def _gather(op: Call, x: Array, indices: Array) -> Array:
    axis, shared = axis_of(op.options.axis, x.ndim), op.options.batchDims
    shared += indices.ndim if shared < 0 else 0
    require(0 <= shared <= axis and x.shape[:shared] == indices.shape[:shared], "the batch dimensions do not fit")
    checked(indices, x.shape[axis])
    gathered = np.empty(x.shape[:axis] + indices.shape[shared:] + x.shape[axis + 1 :], x.dtype)
    for batch in np.ndindex(x.shape[:shared]) if shared else [()]:
        gathered[batch] = x[batch].take(indices[batch], axis - shared)
    return gathered


def _gather_version(op: Call) -> int:
    by_form = 6 if op.dtype(1) == "int16" else 5 if op.options.batchDims else 1
    return max(by_form, by_type(int8=2, bool=3, int16=4, int4=7, float8=8)(op))


def places_in(shape: tuple[int, ...], indices: Array) -> tuple[Array, tuple[int, ...]]:
    """The number of the place that each row names in the leading axes, and the shape with those axes as one."""
    depth = indices.shape[-1]
    leading = shape[:depth]
    strides = np.array([math.prod(leading[axis + 1 :]) for axis in range(len(leading))], np.int64)
    return checked(indices, leading) @ strides, (math.prod(leading), *shape[depth:])


def _gather_nd(_: Call, x: Array, indices: Array) -> Array:
    places, rows = places_in(x.shape, indices)
    return x.reshape(rows).take(places, 0)


define_mover(
    "GATHER",
    _gather,
    "GatherOptions",
    (STORED, INDICES),
    version=_gather_version,
    micro="AddGather",
    draw=movers.gather,
)
define_mover(
    "GATHER_ND",
    _gather_nd,
    "GatherNdOptions",
    (STORED, INDICES),
    version=lambda op: max(by_type(string=2, int16=3, bool=5, float8=6)(op), by_type(1, int16=4)(op)),
    micro="AddGatherNd",
    draw=movers.gather_nd,
)


def _scatter_nd(_: Call, indices: Array, updates: Array, shape: Array) -> Array:
    places, rows = places_in(tuple(shape.tolist()), indices)
    require(updates.shape == places.shape + rows[1:], "the updates do not fit the indices")
    total = np.zeros(rows, updates.dtype)
    np.add.at(total, places, updates)
    return total.reshape(shape.tolist())


def _scatter_overflows(op: Call, indices: Array, updates: Array, shape: Array) -> bool:
    if updates.dtype.kind != "i":
        return False
    return bool(
        (_scatter_nd(op, indices, updates.astype(object), shape) != _scatter_nd(op, indices, updates, shape)).any()
    )


define(
    Record(
        "SCATTER_ND",
        _scatter_nd,
        Sum(longest_side),
        (INDICES, DATA, SHAPE),
        "ScatterNdOptions",
        slack=rescaled,
        same_quantization=True,
        unspecified=[Unspecified("signed overflow", _scatter_overflows)],
        draw=movers.scatter_nd,
    )
)


def _sparse_places(indices: Array, shape: Array) -> Array:
    require(indices.shape[1:] == shape.shape or shape.size == 1, "the indices do not fit the shape")
    return places_in(tuple(shape.tolist()), indices.reshape(-1, len(shape)))[0]


def _sparse_to_dense(op: Call, indices: Array, shape: Array, values: Array, default: Array) -> Array:
    dense = filled(op, shape.tolist(), values, default)
    dense.reshape(-1)[_sparse_places(indices, shape)] = values
    return dense


def _repeats_a_place(_: Call, indices: Array, shape: Array, *__: Array) -> bool:
    places = _sparse_places(indices, shape).tolist()
    return len(set(places)) < len(places)


define_mover(
    "SPARSE_TO_DENSE",
    _sparse_to_dense,
    "SparseToDenseOptions",
    (INDICES, SHAPE, STORED),
    version=by_type(2, int64=2, int8=3, uint8=3),
    unspecified=[Unspecified("two values for one place", _repeats_a_place)],
    unread=[Unread("validateIndices", "no kernel reads it")],
)


def _one_hot(op: Call, indices: Array, depth: Array, on: Array, off: Array) -> Array:
    """An index that is out of range turns nothing on."""
    require(depth.item() >= 0, "the depth is negative")
    is_on = indices[..., None] == np.arange(depth.item())
    return np.where(np.moveaxis(is_on, -1, op.options.axis), on.reshape(()), off.reshape(()))


define_mover("ONE_HOT", _one_hot, "OneHotOptions", (INDICES, SHAPE, STORED), EXACT, draw=movers.one_hot)


def _matrix_set_diag(_: Call, matrices: Array, diagonal: Array) -> Array:
    require(diagonal.shape == (*matrices.shape[:-2], min(matrices.shape[-2:])), "the diagonal does not fit")
    along, changed = np.arange(diagonal.shape[-1]), matrices.copy()
    changed[..., along, along] = diagonal
    return changed


def _matrix_diag(op: Call, diagonal: Array) -> Array:
    return _matrix_set_diag(op, filled(op, (*diagonal.shape, diagonal.shape[-1]), diagonal), diagonal)


define_mover("MATRIX_SET_DIAG", _matrix_set_diag, "MatrixSetDiagOptions", (STORED,), draw=movers.matrix_set_diag)
define_mover(
    "MATRIX_DIAG", _matrix_diag, "MatrixDiagOptions", accuracy=EXACT, draw=movers.matrix_diag
)  # it writes the zero point
