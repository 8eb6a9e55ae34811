"""Operators that reorder a tensor: transposes, reversals, and moves between space, depth and batch."""

import itertools
import math
from collections.abc import Callable

import tensorflow as tf

import zip_test_utils as z
from op_tests._support import movers as m
from op_tests._support.common import INT8_MODES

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
_DIRECT_DEPTHS = _DEPTHS.plus(edges=[([2, 3, 4, 5], 1)])  # TensorFlow refuses a block of 1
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


def _in_space(geometry: m.Geometry, space_shape: Callable[..., list[int]]) -> m.Geometry:
    tables = geometry.baseline, geometry.rows, geometry.edges
    return m.Geometry(geometry.keys, *([(space_shape(*row), *row[1:]) for row in table] for table in tables))


def _spread_depth(shape: list[int], block: int) -> list[int]:
    return [shape[0], shape[1] * block, shape[2] * block, shape[3] // block**2]


def _spread_batch(shape: list[int], block: list[int], margins: list[list[int]]) -> list[int]:
    sides = (side * step - sum(margin) for side, step, margin in zip(shape[1:-1], block, margins, strict=True))
    return [shape[0] // math.prod(block), *sides, shape[-1]]


@z.register_make_test_function()
def make_transpose_tests(options: z.Options) -> None:
    """TRANSPOSE at ranks 1 to 6."""
    grids = m.graph_grids(_TRANSPOSES, f"{m.BYTES} bool")
    z.make_zip_of_tests(options, grids, m.graph(tf.transpose, "perm"), expected_ops=["TRANSPOSE"])


@z.register_make_test_function()
def make_transpose_direct_tests(options: z.Options) -> None:
    """TRANSPOSE in every type, and with negative axes."""
    geometry = _TRANSPOSES.plus(edges=[([2, 3, 5], [-1, 0, -2]), ([2, 3, 4, 5], [-4, -2, -1, -3])])
    grids = m.model_grids(geometry, f"{m.ANY_WIDTH} int4")
    # A kernel may take every matrix for one to be transposed.
    grids.append(
        {"dtype": ["int8"], "zero_point": [-7], "index_dtype": ["int32"], "const": [True]}
        | geometry.axis(([4, 6], [0, 1]))
    )
    z.make_zip_of_models(options, grids, m.model("TRANSPOSE", "perm"))


# LiteRT reverses several axes only if they are neighbours.
_SEVERAL_AXES = [([4, 5], [0, 1]), ([2, 3, 4, 5], [1, 2]), ([2, 3, 4, 5], [3, 2]), ([3, 4, 5], [-1, 0, -2])]


@z.register_make_test_function()
def make_reverse_v2_tests(options: z.Options) -> None:
    """REVERSE_V2 along each axis, counted from either end, and along several."""
    grids = m.graph_grids(_REVERSALS.plus(rows=_SEVERAL_AXES), f"{m.PLAIN} uint8 int16 bool")
    grids.append(grids[0] | {"dtype": [tf.bool], "const": [True]} | _REVERSALS.axis(*_REVERSALS.rows))
    z.make_zip_of_tests(options, grids, m.graph(tf.reverse, "axes"), expected_ops=["REVERSE_V2"])


@z.register_make_test_function()
def make_reverse_v2_direct_tests(options: z.Options) -> None:
    """REVERSE_V2 in every type."""
    geometry = m.Geometry(_REVERSALS.keys, _REVERSALS.baseline, _SEVERAL_AXES, _REVERSALS.edges)
    grids = m.model_grids(geometry, f"{m.BYTES} int16 bool float16 bfloat16")
    grids.append(grids[-1] | geometry.axis(([3, 0, 2], [0])))
    z.make_zip_of_models(options, grids, m.model("REVERSE_V2", "axes"))


@z.register_make_test_function()
def make_reverse_sequence_tests(options: z.Options) -> None:
    """REVERSE_SEQUENCE with the batch before and after the sequence, and lengths from 0 to all of it."""
    grids = m.graph_grids(_SEQUENCES, m.PLAIN, "int32 int64", modes=())
    build = m.graph(tf.reverse_sequence, "lengths", seq_axis="seq_axis", batch_axis="batch_axis")
    z.make_zip_of_tests(options, grids, build, expected_ops=["REVERSE_SEQUENCE"])


@z.register_make_test_function()
def make_reverse_sequence_direct_tests(options: z.Options) -> None:
    """REVERSE_SEQUENCE in every type."""
    build = m.model("REVERSE_SEQUENCE", "lengths", seqDim="seq_axis", batchDim="batch_axis")
    z.make_zip_of_models(options, m.model_grids(_SEQUENCES, m.PLAIN, "int32 int64", "int16 uint8"), build)


@z.register_make_test_function()
def make_depth_to_space_tests(options: z.Options) -> None:
    """DEPTH_TO_SPACE with blocks of 2 to 8."""
    grids = m.graph_grids(_DEPTHS, f"{m.PLAIN} uint8", "", INT8_MODES)
    build = m.graph(tf.nn.depth_to_space, block_size="block_size")
    z.make_zip_of_tests(options, grids, build, expected_ops=["DEPTH_TO_SPACE"])


@z.register_make_test_function()
def make_depth_to_space_direct_tests(options: z.Options) -> None:
    """DEPTH_TO_SPACE in every type."""
    grids = m.model_grids(_DIRECT_DEPTHS, m.BYTES, "", "int8 uint8")
    z.make_zip_of_models(options, grids, m.model("DEPTH_TO_SPACE", blockSize="block_size"))


@z.register_make_test_function()
def make_space_to_depth_tests(options: z.Options) -> None:
    """SPACE_TO_DEPTH with blocks of 2 to 8."""
    grids = m.graph_grids(_in_space(_DEPTHS, _spread_depth), m.PLAIN, "", INT8_MODES)
    build = m.graph(tf.nn.space_to_depth, block_size="block_size")
    z.make_zip_of_tests(options, grids, build, expected_ops=["SPACE_TO_DEPTH"])


@z.register_make_test_function()
def make_space_to_depth_direct_tests(options: z.Options) -> None:
    """SPACE_TO_DEPTH in every type."""
    grids = m.model_grids(_in_space(_DIRECT_DEPTHS, _spread_depth), m.BYTES, "", "int8 uint8")
    z.make_zip_of_models(options, grids, m.model("SPACE_TO_DEPTH", blockSize="block_size"))


@z.register_make_test_function()
def make_batch_to_space_nd_tests(options: z.Options) -> None:
    """BATCH_TO_SPACE_ND over one and two axes, with unequal blocks and uneven crops."""
    build = m.graph(tf.batch_to_space, "block", "margins")
    z.make_zip_of_tests(options, m.graph_grids(_BATCHES, f"{m.PLAIN} uint8"), build, expected_ops=["BATCH_TO_SPACE_ND"])


@z.register_make_test_function()
def make_batch_to_space_nd_direct_tests(options: z.Options) -> None:
    """BATCH_TO_SPACE_ND in every type."""
    build = m.model("BATCH_TO_SPACE_ND", "block", "margins")
    z.make_zip_of_models(options, m.model_grids(_BATCHES, m.ANY_WIDTH), build)


@z.register_make_test_function()
def make_space_to_batch_nd_tests(options: z.Options) -> None:
    """SPACE_TO_BATCH_ND over one and two axes, with unequal blocks and uneven padding."""
    grids = m.graph_grids(_in_space(_BATCHES, _spread_batch), m.PLAIN)
    build = m.graph(tf.space_to_batch, "block", "margins")
    z.make_zip_of_tests(options, grids, build, expected_ops=["SPACE_TO_BATCH_ND"])


@z.register_make_test_function()
def make_space_to_batch_nd_direct_tests(options: z.Options) -> None:
    """SPACE_TO_BATCH_ND in every type. It pads with the zero point."""
    grids = m.model_grids(_in_space(_BATCHES, _spread_batch), m.ANY_WIDTH)
    grids.append(grids[0] | m.EXTREME_ZERO_POINTS)
    z.make_zip_of_models(options, grids, m.model("SPACE_TO_BATCH_ND", "block", "margins"))
