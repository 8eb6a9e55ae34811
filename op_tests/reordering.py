"""Operators that reorder a tensor: transposes, reversals, and moves between space, depth and batch."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import movers as m
from zip_test_utils import Array, Graph, Options, Parameters, register_make_test_function

_TRANSPOSES = m.Geometry(
    ("shape", "perm"),
    [([2, 3, 4, 5], [0, 3, 1, 2]), ([5, 7], [1, 0])],
    [
        # Kernels transpose matrices in tiles of 4 and more. Only the values show a mistake in a square or a cube.
        *(([rows, columns], [1, 0]) for rows, columns in [(4, 4), (8, 16), (17, 9), (2, 33), (35, 37)]),
        *(([2, 3, 5], list(perm)) for perm in list(itertools.permutations(range(3)))[1:]),
        ([3, 3, 3], [1, 2, 0]),
        *(([2, 3, 4, 5], perm) for perm in ([0, 2, 3, 1], [0, 2, 1, 3], [0, 1, 3, 2], [3, 2, 1, 0], [2, 3, 0, 1])),
        ([1, 4, 1, 5], [3, 2, 0, 1]),
        ([2, 3, 2, 4, 3], [4, 2, 0, 3, 1]),
        ([2, 3, 2, 2, 3, 2], [0, 1, 3, 2, 4, 5]),
        ([2, 3, 2, 2, 3, 2], [5, 3, 1, 4, 0, 2]),
    ],
    [([7], [0]), ([2, 3, 4], [0, 1, 2]), ([1, 5, 1], [2, 0, 1]), ([2, 0, 3], [2, 0, 1])],
)
_REVERSALS = m.Geometry(
    ("shape", "axes"),
    [([3, 4, 5], [1]), ([3, 17], [-1])],
    [
        ([37], [0]),
        *((shape, [axis]) for shape in ([3, 4], [3, 4, 3], [5, 6, 7, 8]) for axis in range(-len(shape), len(shape))),
        ([2, 3, 2, 4, 3], [3]),
        ([2, 3, 1, 2, 3, 2], [-2]),
    ],
    [([3, 1, 4], [1]), ([3, 0, 2], [1])],
)
_SEQUENCES = m.Geometry(
    ("shape", "batch_axis", "seq_axis", "lengths"),
    [([2, 4, 5, 3], 1, 2, [5, 2, 3, 4]), ([6, 2, 3], 2, 0, [4, 6, 3])],
    [
        ([4, 7], 0, 1, [7, 0, 1, 4]),
        ([7, 4], 1, 0, [2, 7, 0, 5]),
        ([1, 9, 17], 0, 1, [6]),
        ([3, 3, 3], 0, 2, [3, 2, 1]),
        ([3, 3, 3], 2, 1, [1, 3, 2]),
        ([3, 2, 2, 5], 0, 3, [5, 4, 2]),
        ([2, 5, 2, 3], 3, 1, [3, 5, 2]),
        ([2, 3, 2, 4, 2], 1, 3, [4, 2, 3]),
    ],
    [([2, 5], 0, 1, [0, 1]), ([2, 3, 0], 0, 1, [3, 2])],
)
# These two tables give the shape on the side that has depth, or batch. The other follows from it.
_DEPTHS = m.Geometry(
    ("shape", "block_size"),
    [([2, 3, 2, 12], 2), ([1, 2, 3, 18], 3)],
    [
        *(([1, 2, 3, 4 * channels], 2) for channels in (1, 2, 4, 7, 8, 17)),
        ([1, 1, 1, 32], 4),
        ([3, 1, 4, 9], 3),
        ([1, 3, 1, 25], 5),
        ([1, 2, 1, 64], 8),
    ],
    [([0, 2, 3, 8], 2)],
)
_BATCHES = m.Geometry(
    ("shape", "block", "margins"),
    [([12, 3, 2, 2], [2, 3], [[1, 0], [0, 2]]), ([6, 4, 3], [3], [[2, 1]])],
    [
        *(([4, 2, 3, channels], [2, 2], [[0, 0], [0, 0]]) for channels in (1, 3, 8, 17)),
        ([6, 2, 3, 1], [3, 2], [[0, 1], [1, 0]]),
        ([4, 3, 2, 2], [1, 4], [[0, 0], [3, 2]]),
        ([6, 2, 3, 2], [3, 1], [[1, 1], [0, 0]]),
        ([4, 5, 4, 2], [2, 2], [[5, 2], [0, 5]]),  # margins wider than a block
        ([16, 1, 1, 3], [4, 4], [[1, 0], [0, 2]]),
        ([2, 4, 5, 3], [1, 1], [[1, 0], [2, 1]]),
        ([2, 5, 1], [2], [[0, 0]]),
        ([4, 3, 9], [4], [[0, 5]]),
    ],
    [([2, 3, 4, 2], [1, 1], [[0, 0], [0, 0]]), ([0, 2, 3, 2], [2, 2], [[0, 0], [0, 0]])],
)


def _depth_to_space(x: Array, block: int) -> Array:
    batch, height, width, depth = x.shape
    blocks = x.reshape(batch, height, width, block, block, depth // block**2).swapaxes(2, 3)
    return blocks.reshape(batch, height * block, width * block, depth // block**2)


def _batch_to_space(x: Array, block: Any, crops: Any) -> Array:
    batch = len(x) // np.prod(block)
    space = np.empty((batch, *np.multiply(x.shape[1:-1], block), x.shape[-1]), x.dtype)
    for number, offsets in enumerate(np.ndindex(*block)):
        phase = (slice(offset, None, step) for offset, step in zip(offsets, block, strict=True))
        space[:, *phase] = x[number * batch : (number + 1) * batch]
    return space[:, *(slice(before, -after or None) for before, after in crops)]


def _inverse(geometry: m.Geometry, forward: Callable[..., Array]) -> m.Geometry:
    """The geometry whose inputs have the shapes of `forward`'s outputs."""
    tables = geometry.baseline, geometry.rows, geometry.edges
    rows = ([(list(forward(np.zeros(shape), *rest).shape), *rest) for shape, *rest in table] for table in tables)
    return m.Geometry(geometry.keys, *rows)


def _space_to_depth(x: Array, block: int) -> Array:
    return np.concatenate([x[:, row::block, column::block] for row, column in np.ndindex(block, block)], axis=-1)


def _space_to_batch(x: Array, block: Array, paddings: Array) -> Array:
    padded = np.pad(x, [(0, 0), *paddings, (0, 0)])
    phases = ([slice(at, None, step) for at, step in zip(place, block, strict=True)] for place in np.ndindex(*block))
    return np.concatenate([padded[:, *phase] for phase in phases])


@register_make_test_function()
def make_transpose_tests(options: Options) -> None:
    """TRANSPOSE at ranks 1 to 6."""
    grids = m.graph_grids(_TRANSPOSES, f"{m.BYTES} bool")
    z.make_zip_of_tests(options, grids, m.simple_graph(tf.transpose, "perm"), expected_ops=["TRANSPOSE"])


@register_make_test_function()
def make_transpose_direct_tests(options: Options) -> None:
    """TRANSPOSE in every type, and with negative axes."""
    geometry = _TRANSPOSES.plus(edges=[([2, 3, 5], [-1, 0, -2]), ([2, 3, 4, 5], [-4, -2, -1, -3])])
    grids = m.model_grids(geometry, f"{m.ANY_WIDTH} int4")
    z.make_zip_of_models(options, grids, m.simple_model("TRANSPOSE", np.transpose, "perm"))


# LiteRT reverses several axes only if they are neighbours.
_SEVERAL_AXES = [([4, 5], [0, 1]), ([2, 3, 4, 5], [1, 2]), ([2, 3, 4, 5], [3, 2]), ([3, 4, 5], [-1, 0, -2])]


@register_make_test_function()
def make_reverse_v2_tests(options: Options) -> None:
    """REVERSE_V2 along each axis, counted from either end, and along several."""
    grids = m.graph_grids(_REVERSALS.plus(rows=_SEVERAL_AXES), f"{m.PLAIN} uint8 int16 bool")
    grids.append(grids[0] | {"dtype": [tf.bool], "const": [True]} | _REVERSALS.axis(*_REVERSALS.rows))
    z.make_zip_of_tests(options, grids, m.simple_graph(tf.reverse, "axes"), expected_ops=["REVERSE_V2"])


@register_make_test_function()
def make_reverse_v2_direct_tests(options: Options) -> None:
    """REVERSE_V2 in every type."""
    geometry = m.Geometry(_REVERSALS.keys, _REVERSALS.baseline, _SEVERAL_AXES, _REVERSALS.edges)
    grids = m.model_grids(geometry, f"{m.BYTES} int16 bool float16 bfloat16")
    build = m.simple_model("REVERSE_V2", np.flip, "axes")
    z.make_zip_of_models(options, grids, build)
    z.make_zip_of_models(
        options,
        [grids[-1] | geometry.axis(([3, 0, 2], [0]))],
        build,
        litert_wrong="it takes an inner side of 0 for a side of 1, and copies from a null pointer",
        litert_crashes=["reference", "optimized"],
    )


@register_make_test_function()
def make_reverse_sequence_tests(options: Options) -> None:
    """REVERSE_SEQUENCE with the batch before and after the sequence, and lengths from 0 to all of it."""

    def build(p: Parameters) -> Graph:
        x, lengths = m.data(p), m.index(p, "lengths")
        return [x, lengths], [tf.reverse_sequence(x, lengths, p["seq_axis"], p["batch_axis"])]

    grids = m.graph_grids(_SEQUENCES, m.PLAIN, "int32 int64", modes=())
    z.make_zip_of_tests(options, grids, build, expected_ops=["REVERSE_SEQUENCE"])


@register_make_test_function()
def make_reverse_sequence_direct_tests(options: Options) -> None:
    """REVERSE_SEQUENCE in every type."""

    def build(p: Parameters) -> z.DirectModel:
        def define(x: Array, lengths: Array) -> Array:
            sequences = np.moveaxis(x, [p["batch_axis"], p["seq_axis"]], [0, 1])
            for sequence, length in zip(sequences, lengths, strict=True):
                sequence[:length] = sequence[:length][::-1].copy()
            return x

        axes = z.builtin_options("ReverseSequenceOptions", seqDim=p["seq_axis"], batchDim=p["batch_axis"])
        return m.moved(p, "REVERSE_SEQUENCE", [m.data_operand(p), m.index_operand(p, "lengths")], define, axes)

    z.make_zip_of_models(options, m.model_grids(_SEQUENCES, m.PLAIN, "int32 int64", "int16 uint8"), build)


def _depth_graphs(
    options: Options, operator: str, geometry: m.Geometry, function: Callable[..., Any], types: str
) -> None:
    def build(p: Parameters) -> Graph:
        x = m.data(p)
        return [x], [function(x, p["block_size"])]

    z.make_zip_of_tests(options, m.graph_grids(geometry, types, "", m.ONLY_INT8), build, expected_ops=[operator])


def _depth_models(options: Options, operator: str, geometry: m.Geometry, define: Callable[..., Array]) -> None:
    def build(p: Parameters) -> z.DirectModel:
        block = z.builtin_options(f"{operator.title().replace('_', '')}Options", blockSize=p["block_size"])
        return m.moved(p, operator, [m.data_operand(p)], lambda x: define(x, p["block_size"]), block)

    geometry = geometry.plus(edges=[([2, 3, 4, 5], 1)])  # TensorFlow refuses a block of 1
    z.make_zip_of_models(options, m.model_grids(geometry, m.BYTES, "", "int8 uint8"), build)


@register_make_test_function()
def make_depth_to_space_tests(options: Options) -> None:
    """DEPTH_TO_SPACE with blocks of 2 to 8."""
    _depth_graphs(options, "DEPTH_TO_SPACE", _DEPTHS, tf.nn.depth_to_space, f"{m.PLAIN} uint8")


@register_make_test_function()
def make_depth_to_space_direct_tests(options: Options) -> None:
    """DEPTH_TO_SPACE in every type."""
    _depth_models(options, "DEPTH_TO_SPACE", _DEPTHS, _depth_to_space)


@register_make_test_function()
def make_space_to_depth_tests(options: Options) -> None:
    """SPACE_TO_DEPTH with blocks of 2 to 8."""
    _depth_graphs(options, "SPACE_TO_DEPTH", _inverse(_DEPTHS, _depth_to_space), tf.nn.space_to_depth, m.PLAIN)


@register_make_test_function()
def make_space_to_depth_direct_tests(options: Options) -> None:
    """SPACE_TO_DEPTH in every type."""
    _depth_models(options, "SPACE_TO_DEPTH", _inverse(_DEPTHS, _depth_to_space), _space_to_depth)


@register_make_test_function()
def make_batch_to_space_nd_tests(options: Options) -> None:
    """BATCH_TO_SPACE_ND over one and two axes, with unequal blocks and uneven crops."""
    build = m.simple_graph(tf.batch_to_space, "block", "margins")
    z.make_zip_of_tests(options, m.graph_grids(_BATCHES, f"{m.PLAIN} uint8"), build, expected_ops=["BATCH_TO_SPACE_ND"])


@register_make_test_function()
def make_batch_to_space_nd_direct_tests(options: Options) -> None:
    """BATCH_TO_SPACE_ND in every type."""
    build = m.simple_model("BATCH_TO_SPACE_ND", _batch_to_space, "block", "margins")
    z.make_zip_of_models(options, m.model_grids(_BATCHES, m.ANY_WIDTH), build)


@register_make_test_function()
def make_space_to_batch_nd_tests(options: Options) -> None:
    """SPACE_TO_BATCH_ND over one and two axes, with unequal blocks and uneven padding."""
    grids = m.graph_grids(_inverse(_BATCHES, _batch_to_space), m.PLAIN)
    build = m.simple_graph(tf.space_to_batch, "block", "margins")
    z.make_zip_of_tests(options, grids, build, expected_ops=["SPACE_TO_BATCH_ND"])


@register_make_test_function()
def make_space_to_batch_nd_direct_tests(options: Options) -> None:
    """SPACE_TO_BATCH_ND in every type. It pads with the zero point."""
    geometry = _inverse(_BATCHES, _batch_to_space)
    grids = m.model_grids(geometry, m.ANY_WIDTH)
    grids.append(grids[0] | m.EXTREME_ZERO_POINTS)
    z.make_zip_of_models(options, grids, m.simple_model("SPACE_TO_BATCH_ND", _space_to_batch, "block", "margins"))
