"""Operators that join tensors, and those that take one apart."""

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import movers as m
from op_tests._support.common import INT8_MODES, Grid

# `shape` is that of the whole, and `sizes` are the sides of its parts along `axis`.
_PARTS = m.Geometry(
    ("shape", "axis", "sizes"),
    [([2, 3, 4, 6], 3, [1, 3, 2]), ([3, 7, 4], -2, [5, 2])],
    [
        ([37], 0, [17, 20]),
        ([5, 6], 0, [2, 3]),
        ([5, 6], -2, [4, 1]),
        ([3, 33], -1, [8, 9, 16]),
        *(([5, 5, 5, 5], axis, [2, 3]) for axis in (0, 1, 2, -1, -3, -4)),
        # XNNPACK has a kernel for each count up to 5, and TFLite Micro stops at 10.
        *(([2, count + 2, 3], 1, [2, *[1] * (count - 2), 2]) for count in (4, 5, 6, 11)),
        ([2, 2, 5, 3, 2], 2, [3, 2]),
        ([2, 2, 1, 2, 3, 2], -2, [1, 2]),
    ],
    [([3, 2], 0, [1, 0, 2]), ([3, 4], 1, [0, 1, 3]), ([3, 4], 1, [1, 3, 0]), ([0, 5], 1, [2, 3])],
)
_STACKS = m.Geometry(
    ("shape", "axis"),
    [([4, 3, 5], 1), ([3, 4, 5, 2], -1)],
    [
        ([5], 0),
        ([2, 17], 0),
        ([17, 2], 1),
        ([3, 3], -1),
        ([2, 11, 3], 1),
        *(([3, 2, 4, 5], axis) for axis in range(-4, 4)),
        ([2, 3, 2, 4, 2], 3),
        ([2, 1, 3, 2, 2, 2], -4),
    ],
)
_SPLITS = m.Geometry(
    ("shape", "axis", "count"),
    [([2, 3, 4, 6], 3, 3), ([3, 8, 4], -2, 2)],
    [
        ([34], 0, 2),
        ([5], -1, 5),
        ([3, 36], 1, 4),
        ([2, 11, 3], 1, 11),
        *(([4, 2, 6, 4], axis, 2) for axis in range(-4, 4)),
        ([2, 2, 6, 3, 2], 2, 3),
        ([2, 2, 1, 2, 4, 2], -2, 2),
    ],
    [([3, 4], 1, 1), ([0, 4], 1, 2), ([3, 0], 1, 2)],
)
_UNEVEN_SPLITS = _PARTS.plus(
    rows=[([3, 9], 1, [-1, 2, 3]), ([9, 3], 0, [2, -1, 3]), ([2, 9, 2], -2, [2, -1])],
    edges=[([3, 4], 1, [4, -1]), ([3, 4], 0, [3])],
)
_TILES = m.Geometry(
    ("shape", "multiples"),
    [([2, 3, 2], [2, 1, 3]), ([3, 4], [3, 2])],
    [
        ([7], [5]),
        ([2, 17], [3, 1]),
        ([5, 3], [1, 6]),
        ([4, 1], [2, 9]),
        ([1, 2, 3, 2], [1, 3, 2, 1]),
        ([2, 2, 3, 2], [2, 3, 2, 2]),
        ([2, 1, 2, 3, 2], [1, 3, 2, 1, 2]),
        ([2, 1, 2, 1, 3, 2], [2, 1, 1, 3, 1, 2]),
    ],
    [([3, 4], [1, 1]), ([3, 4], [2, 0]), ([0, 4], [2, 3])],
)


def _part_shapes(p: z.Parameters) -> list[list[int]]:
    axis = p["axis"] % len(p["shape"])
    return [[*p["shape"][:axis], size, *p["shape"][axis + 1 :]] for size in p["sizes"]]


def _layer_shapes(p: z.Parameters) -> list[list[int]]:
    return [np.delete(p["shape"], p["axis"]).tolist()] * p["shape"][p["axis"]]


def _parts(p: z.Parameters, shapes: list[list[int]]) -> list[tf.Tensor]:
    """Each has its own range, so that a quantized model must bring them to one scale."""
    is_float = p["dtype"].is_floating
    return [
        m.data(p, shape, f"x{number}", 1 + number * is_float, const=p.get("const_part") == number)
        for number, shape in enumerate(shapes)
    ]


def _part_operands(p: z.Parameters, shapes: list[list[int]]) -> list[z.Operand]:
    return [m.data_operand(p, shape, f"x{number}") for number, shape in enumerate(shapes)]


def _with_constant_parts(geometry: m.Geometry) -> Grid:
    return {"dtype": [tf.float32], "const_part": [0, 1]} | geometry.axis() | z.quantized("float", "int8_io")


@z.register_make_test_function()
def make_concat_tests(options: z.Options) -> None:
    """CONCATENATION of 2 to 11 unequal parts along each axis, some of them empty or constant."""

    def build(p: z.Parameters) -> z.Graph:
        parts = _parts(p, _part_shapes(p))
        return parts, [tf.concat(parts, p["axis"])]

    grids = [*m.graph_grids(_PARTS, f"{m.BYTES} int16 uint32 bool", ""), _with_constant_parts(_PARTS)]
    z.make_zip_of_tests(options, grids, build, expected_ops=["CONCATENATION"])


@z.register_make_test_function()
def make_concatenation_direct_tests(options: z.Options) -> None:
    """CONCATENATION in every type. In uint8 alone it rescales its inputs, which rounds and saturates."""

    def build(p: z.Parameters) -> z.DirectModel:
        return m.moved(p, "CONCATENATION", _part_operands(p, _part_shapes(p)), axis=p["axis"])

    def build_rescaling(p: z.Parameters) -> z.DirectModel:
        scales = enumerate(zip(_part_shapes(p), p["scales"], p["zero_points"], strict=True))
        parts = [z.random_operand(f"x{n}", "uint8", shape, scale=s, zero_point=at) for n, (shape, s, at) in scales]
        return m.moved(p, "CONCATENATION", parts, axis=p["axis"])

    geometry = _PARTS.plus(edges=[([3, 4], 1, [4]), ([3, 4], 0, [0, 3])])
    grids = m.model_grids(geometry, f"{m.BYTES} int16 uint32 bool float16 bfloat16 int4", "")
    # The converter puts a QUANTIZE before most int8 parts, and libraries have a kernel for each of four axes.
    grids.append(
        {"dtype": ["int8"], "zero_point": [-7]}
        | _PARTS.axis(*(([4, 5, 6, 7], axis, [1, axis + 3]) for axis in range(3)))
    )
    z.make_zip_of_models(options, grids, build)
    # The output's scale is 0.05, so half of it makes ties and twice it saturates.
    rescalings = [
        ([0.05, 0.05, 0.05], [0, 128, 255]),
        ([0.025, 0.1, 0.05], [128, 128, 128]),
        ([0.013, 0.07, 0.04], [9, 200, 77]),
    ]
    rescaling: Grid = {"dtype": ["uint8"], "zero_point": [0, 128, 255], ("scales", "zero_points"): rescalings}
    z.make_zip_of_models(options, [rescaling | _PARTS.axis(_PARTS.baseline[0])], build_rescaling)


@z.register_make_test_function()
def make_pack_tests(options: z.Options) -> None:
    """PACK of 2 to 11 tensors along each axis of the result, whose shape is `shape`."""

    def build(p: z.Parameters) -> z.Graph:
        layers = _parts(p, _layer_shapes(p))
        return layers, [tf.stack(layers, p["axis"])]

    geometry = _STACKS.plus(edges=[([2, 0, 3], 0), ([0, 2], 1)])
    grids = [*m.graph_grids(geometry, f"{m.BYTES} int16 uint32", ""), _with_constant_parts(_STACKS)]
    z.make_zip_of_tests(options, grids, build, expected_ops=["PACK"])


@z.register_make_test_function()
def make_pack_direct_tests(options: z.Options) -> None:
    """PACK in every type, and of one tensor."""

    def build(p: z.Parameters) -> z.DirectModel:
        layers = _part_operands(p, _layer_shapes(p))
        return m.moved(p, "PACK", layers, valuesCount=len(layers), axis=p["axis"])

    geometry = _STACKS.plus(edges=[([3, 1, 4], 1), ([1], 0)])
    z.make_zip_of_models(options, m.model_grids(geometry, f"{m.BYTES} uint32", ""), build)


@z.register_make_test_function()
def make_unpack_tests(options: z.Options) -> None:
    """UNPACK into 2 to 11 tensors along each axis."""
    grids = m.graph_grids(_STACKS, "float32 int32 int8 uint8 int16 bool", "")
    build = m.graph(lambda x, shape, axis: tf.unstack(x, shape[axis], axis), shape="shape", axis="axis")
    z.make_zip_of_tests(options, grids, build, expected_ops=["UNPACK"])


@z.register_make_test_function()
def make_unpack_direct_tests(options: z.Options) -> None:
    """UNPACK in every type, and into one tensor."""

    def build(p: z.Parameters) -> z.DirectModel:
        count = p["shape"][p["axis"]]
        return m.moved(p, "UNPACK", [m.data_operand(p)], count, num=count, axis=p["axis"])

    geometry = _STACKS.plus(edges=[([3, 1, 4], 1), ([1], 0)])
    z.make_zip_of_models(options, m.model_grids(geometry, "float32 int32 bool float16 bfloat16", ""), build)


@z.register_make_test_function()
def make_split_tests(options: z.Options) -> None:
    """SPLIT into 1 to 11 equal parts along each axis."""
    grids = m.graph_grids(_SPLITS, "float32 int32 int8 uint8 int16")
    build = m.graph(lambda x, axis, count: tf.split(x, count, axis), "axis", count="count")
    z.make_zip_of_tests(options, grids, build, expected_ops=["SPLIT"])


@z.register_make_test_function()
def make_split_direct_tests(options: z.Options) -> None:
    """SPLIT in every type."""

    def build(p: z.Parameters) -> z.DirectModel:
        return m.moved(p, "SPLIT", [m.index_operand(p, "axis"), m.data_operand(p)], p["count"], numSplits=p["count"])

    z.make_zip_of_models(options, m.model_grids(_SPLITS, m.BYTES), build)


@z.register_make_test_function()
def make_splitv_tests(options: z.Options) -> None:
    """SPLIT_V into unequal parts, with sizes of 0 and a size of -1 in each place."""
    grids = m.graph_grids(_UNEVEN_SPLITS, f"{m.BYTES} int16")
    z.make_zip_of_tests(options, grids, m.graph(tf.split, "sizes", "axis"), expected_ops=["SPLIT_V"])


@z.register_make_test_function()
def make_split_v_direct_tests(options: z.Options) -> None:
    """SPLIT_V in every type, and with int64 sizes."""

    def build(p: z.Parameters) -> z.DirectModel:
        axis, count = z.given_operand("axis", "int32", p["axis"], const=True), len(p["sizes"])
        return m.moved(p, "SPLIT_V", [m.data_operand(p), m.index_operand(p, "sizes"), axis], count, numSplits=count)

    z.make_zip_of_models(options, m.model_grids(_UNEVEN_SPLITS, m.BYTES, "int32 int64"), build)


@z.register_make_test_function()
def make_tile_tests(options: z.Options) -> None:
    """TILE along one axis and several, with multiples of 0 and 1."""
    grids = m.graph_grids(_TILES, f"{m.PLAIN} uint8 bool string", "int32 int64", INT8_MODES)
    z.make_zip_of_tests(options, grids, m.graph(tf.tile, "multiples"), expected_ops=["TILE"])


@z.register_make_test_function()
def make_tile_direct_tests(options: z.Options) -> None:
    """TILE in every type."""
    grids = m.model_grids(_TILES, f"{m.ANY_WIDTH} string", "int32 int64")
    z.make_zip_of_models(options, grids, m.model("TILE", "multiples"))
