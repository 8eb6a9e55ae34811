"""Operators that reorder a tensor: transposes, reversals, and moves between space, depth and batch."""

import numpy as np

from opzip.ops.accuracy import EXACT
from opzip.ops.call import Call
from opzip.ops.draws import movers
from opzip.ops.moving import axis_of, checked, define_mover, rank_of, require
from opzip.ops.padding import pad
from opzip.ops.record import by_type
from opzip.tensors import Array


def _transpose_version(op: Call) -> int:
    by_rank = 8 if rank_of(op) > 6 else {5: 4, 6: 6}.get(rank_of(op), 1)
    return max(by_rank, by_type(int8=2, bool=3, int16=5, int4=7, bfloat16=8, float16=9)(op))


def _reverse_sequence(op: Call, x: Array, lengths: Array) -> Array:
    axes = axis_of(op.options.batchDim, x.ndim), axis_of(op.options.seqDim, x.ndim)
    reversed_ = x.copy()
    sources, targets = (np.moveaxis(array, axes, (0, 1)) for array in (x, reversed_))
    for source, target, length in zip(sources, targets, checked(lengths, x.shape[axes[1]] + 1), strict=True):
        target[:length] = source[:length][::-1]
    return reversed_


define_mover(
    "TRANSPOSE",
    lambda _, x, permutation: x.transpose(permutation.tolist()),
    "TransposeOptions",
    version=_transpose_version,
    micro="AddTranspose",
    draw=movers.transpose,
)
define_mover(
    "REVERSE_V2",
    lambda _, x, axes: np.flip(x, axes.tolist()),
    "ReverseV2Options",
    version=by_type(bool=2, int8=3, float8=4),
    micro="AddReverseV2",
    draw=movers.reverse,
)
define_mover("REVERSE_SEQUENCE", _reverse_sequence, "ReverseSequenceOptions", draw=movers.reverse_sequence)


def _depth_to_space(op: Call, x: Array) -> Array:
    (batch, height, width, depth), block = x.shape, op.options.blockSize
    blocks = x.reshape(batch, height, width, block, block, depth // block**2)
    return blocks.swapaxes(2, 3).reshape(batch, height * block, width * block, depth // block**2)


def _space_to_depth(op: Call, x: Array) -> Array:
    (batch, height, width, depth), block = x.shape, op.options.blockSize
    blocks = x.reshape(batch, height // block, block, width // block, block, depth)
    return blocks.swapaxes(2, 3).reshape(batch, height // block, width // block, depth * block**2)


def _phases(block: list[int]) -> list[tuple[slice, ...]]:
    """For each place in a block, the elements of the space that are there. Each becomes a run of batches."""
    require(min(block, default=1) >= 1, "a block's side is under 1")
    return [(slice(None), *map(slice, place, [None] * len(block), block)) for place in np.ndindex(*block)]


def _space_to_batch(op: Call, x: Array, block: Array, paddings: Array) -> Array:
    margins = np.zeros((x.ndim, 2), int)
    margins[1 : 1 + len(block)] = paddings
    space = pad(op, x, margins)
    return np.concatenate([space[phase] for phase in _phases(block.tolist())])


def _batch_to_space(_: Call, x: Array, block: Array, crops: Array) -> Array:
    phases, sides = _phases(block.tolist()), (x.shape[1 : 1 + len(block)] * block).tolist()
    runs = x.reshape(len(phases), len(x) // len(phases), *x.shape[1:])
    space = np.empty((runs.shape[1], *sides, *x.shape[1 + len(block) :]), x.dtype)
    for phase, run in zip(phases, runs, strict=True):
        space[phase] = run
    require((crops >= 0).all() and (crops.sum(1) <= sides).all(), "a crop is outside the space")
    return space[:, *(slice(before, side - after) for side, (before, after) in zip(sides, crops.tolist(), strict=True))]


def _batch_version(op: Call) -> int:
    return 4 if op.dtype() == "int16" else 3 if rank_of(op) != 4 else by_type(int8=2)(op)


define_mover(
    "DEPTH_TO_SPACE",
    _depth_to_space,
    "DepthToSpaceOptions",
    version=by_type(int8=2),
    micro="AddDepthToSpace",
    draw=movers.depth_to_space,
)
define_mover(
    "SPACE_TO_DEPTH",
    _space_to_depth,
    "SpaceToDepthOptions",
    version=by_type(int8=2),
    micro="AddSpaceToDepth",
    draw=movers.space_to_depth,
)
define_mover(
    "BATCH_TO_SPACE_ND",
    _batch_to_space,
    "BatchToSpaceNDOptions",
    version=_batch_version,
    micro="AddBatchToSpaceNd",
    draw=movers.batch_to_space,
)
define_mover(
    "SPACE_TO_BATCH_ND",
    _space_to_batch,
    "SpaceToBatchNDOptions",
    accuracy=EXACT,  # it writes the zero point
    version=_batch_version,
    micro="AddSpaceToBatchNd",
    draw=movers.space_to_batch,
)
