"""Sparse constants. Each level of the traversal is an axis of the blocks' grid, or an axis within a block."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opzip.tensors import Array, from_raw

_MOST_ELEMENTS = 2**31 - 1
_MOST_LEVELS = 64


def densify(sparsity: Any, data: bytes, dtype: str, shape: Sequence[int]) -> Array:
    """What is not stored is 0, whatever the zero point, as in LiteRT. Raises ValueError if the parts do not fit."""
    stored = from_raw(data, dtype, [stored_count(sparsity, shape)])
    places = np.zeros(1, np.int64)  # in the flat result
    for level, (side, stride) in zip(sparsity.dimMetadata, levels_of(sparsity, shape), strict=True):
        if level.format == schema.DimensionType.DENSE:
            places = np.add.outer(places, np.arange(side if places.size else 0) * stride).ravel()
        else:
            places = np.repeat(places, np.diff(_indices(level.arraySegments))) + _indices(level.arrayIndices) * stride
    dense = np.zeros(math.prod(shape), stored.dtype)
    dense[places] = stored
    return dense.reshape(shape)


def stored_count(sparsity: Any, shape: Sequence[int]) -> int:
    """How many values the tensor stores. Raises ValueError if `sparsity` does not describe this shape."""
    count = 1
    for number, (side, _) in enumerate(levels_of(sparsity, shape)):
        level = sparsity.dimMetadata[number]
        if level.format == schema.DimensionType.DENSE and level.denseSize == side:
            count *= side
        elif level.format == schema.DimensionType.SPARSE_CSR:
            segments, indices = _indices(level.arraySegments), _indices(level.arrayIndices)
            falls = np.any(np.diff(segments) < 0)
            if len(segments) != count + 1 or segments[0] or segments[-1] != len(indices) or falls:
                raise ValueError(f"the segments of sparse level {number} do not divide its indices")
            if len(indices) > count * side or np.any((indices < 0) | (indices >= side)):
                raise ValueError(f"sparse level {number} has indices outside its {side} places")
            count = len(indices)
        else:
            raise ValueError(f"level {number} is neither sparse nor dense with {side} places")
    return count


def levels_of(sparsity: Any, shape: Sequence[int]) -> list[tuple[int, int]]:
    """Each level's number of places, and the distance between them in the flat dense array."""
    order, blocked = (_listed(field) for field in (sparsity.traversalOrder, sparsity.blockMap))
    levels, rank = sparsity.dimMetadata or [], len(shape)
    if not 0 < len(order) == len(levels) == rank + len(blocked) <= _MOST_LEVELS:
        raise ValueError("the sparsity does not have a level for each axis and each block axis")
    if sorted(order) != list(range(len(order))) or len(set(blocked) & set(range(rank))) < len(blocked):
        raise ValueError("the sparsity's traversal order or block map does not name each axis once")
    if min(shape) < 0 or math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        raise ValueError(f"a sparse tensor cannot have the shape {list(shape)}")
    axes = [(side, math.prod(shape[axis + 1 :])) for axis, side in enumerate(shape)]
    for inner, axis in enumerate(blocked, rank):
        (side, stride), block = axes[axis], levels[order.index(inner)].denseSize
        if block < 1 or side % block:
            raise ValueError(f"sparse blocks of {block} do not divide an axis of {side}")
        axes[axis] = side // block, stride * block
        axes.append((block, stride))
    return [axes[axis] for axis in order]


def _listed(vector: Any) -> list[int]:
    return [] if vector is None else list(map(int, vector))


def _indices(table: Any) -> Array:
    return np.asarray(() if table is None or table.values is None else table.values, np.int64)
