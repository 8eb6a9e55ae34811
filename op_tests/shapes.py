"""Operators that read or change a shape, and those that make a tensor of a given shape."""

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import movers as m
from op_tests._support.common import BROADCASTS, RANKS, Grid

_ANY_TYPE = f"{m.ANY_WIDTH} complex128 int4 string"
_RESHAPES = m.Geometry(
    ("shape", "new_shape"),
    [([2, 3, 4, 5], [6, 20]), ([4, 9], [3, -1, 2])],
    [
        ([], [1, 1]),
        ([1, 1], []),
        ([2, 5, 3], [-1]),
        ([1, 3, 4, 5], [1, -1]),
        ([60], [1, 5, 4, 3]),
        ([1, 3, 4, 5], [1, 5, 3, 4]),  # not a transpose, whichever layout the runtime keeps
        ([6, 4], [-1, 6]),
        ([2, 1, 3, 2, 4], [4, 12]),
        ([8, 9], [2, 3, 1, 2, -1, 2]),
    ],
    [([3, 4], [3, 4]), ([2, 0, 3], [0, 6]), ([0, 4], [2, -1, 2])],
)
_SQUEEZES = m.Geometry(
    ("shape", "axes"),
    [([1, 5, 1, 6], [2]), ([4, 1, 7, 1], [])],
    [
        ([1], [0]),
        ([1, 1, 1], []),
        ([1, 17], [-2]),
        ([3, 5, 1], [-1]),
        ([2, 1, 1, 9], [1, 2]),
        ([1, 3, 1, 4, 1], [4, 0]),
        ([1, 2, 1, 3, 1, 4], [-6, 2]),
    ],
)
_EXPANSIONS = m.Geometry(
    ("shape", "axis"),
    [([5, 6], 1), ([2, 3, 4], -1)],
    [([], 0), ([], -1), ([7], 0), ([7], [1]), *(([2, 3, 4], axis) for axis in range(-4, 4) if axis != -1)],
    [([2, 1, 3, 2, 4], 3), ([0, 3], 1)],
)
_BROADCASTS = m.Geometry(
    ("shape", "new_shape"),
    [([3, 1, 4], [2, 3, 5, 4]), ([6, 1], [6, 7])],
    [
        ([], [3, 5]),
        ([1], [17]),
        ([17], [3, 17]),
        ([1, 5], [4, 5]),
        ([2, 1, 1, 3], [2, 4, 5, 3]),
        ([1, 3, 1, 1], [2, 3, 4, 5]),
        ([2, 1, 3, 1, 2], [2, 3, 3, 2, 2]),
        ([3, 1, 2, 1], [2, 2, 3, 2, 2, 3]),
    ],
    [([3, 4], [3, 4]), ([3, 4], [1, 1, 3, 4]), ([1, 3], [0, 3]), ([0, 1], [2, 0, 4])],
)
_FILLED_SHAPES = [*RANKS, [1], [2, 0, 3]]
_SHAPE_PAIRS = [
    *BROADCASTS,
    *((shape, [6, 4, 3, 4]) for shape in ([1], [4], [3, 4], [1, 3, 4])),
    # A side of 0 wins over a side of 1, so the result is not the larger of the two.
    *(([1, 4, 0], shape) for shape in ([3, 1, 0], [3, 4, 1])),
    ([1, 5], [0, 1]),
    ([2**31 - 1, 1], [70000]),
]
_INTEGER_RANGES = [(0, 17, 1), (3, 20, 4), (3, 19, 4), (-9, 8, 5), (10, -7, -3), (-2, -10, -2), (5, 6, 100), (4, 4, 1)]
_FLOAT_RANGES = [(0.5, 4.1, 0.25), (1.5, -1.5, -0.375), (-1, 1.05, 0.3), (0.001, 0.0105, 0.001), (0, 29.95, 0.1)]
_RANGE_KEYS = ("start", "limit", "delta")
_RANGES: list[Grid] = [
    {"dtype": m.PLAIN.split(), _RANGE_KEYS: _INTEGER_RANGES},
    {"dtype": ["float32"], _RANGE_KEYS: _FLOAT_RANGES},
    # Neighbours that a float32, and then a float64, cannot tell apart.
    {"dtype": ["int32", "int64"], _RANGE_KEYS: [(2**30 + 1, 2**30 + 9, 1), (-(2**30), 2**29, 2**28 + 1)]},
    {"dtype": ["int64"], _RANGE_KEYS: [(2**60 + 1, 2**60 + 9, 3), (2**40, -(2**40), -(2**38) - 1)]},
]


def _one_value(p: z.Parameters) -> str | None:
    return "one value is spread over the output" if np.prod(p["shape"]) == 1 else None


@z.register_make_test_function()
def make_reshape_tests(options: z.Options) -> None:
    """RESHAPE between ranks 0 and 6, with a side of -1 in each place."""
    grids = m.graph_grids(_RESHAPES, f"{m.BYTES} int16 bool complex64 string")
    z.make_zip_of_tests(options, grids, m.graph(tf.reshape, "new_shape"), expected_ops=["RESHAPE"])


@z.register_make_test_function()
def make_reshape_direct_tests(options: z.Options) -> None:
    """RESHAPE in every type, with the new shape as an operand and, as older models have it, as an option."""
    z.make_zip_of_models(options, m.model_grids(_RESHAPES, _ANY_TYPE), m.model("RESHAPE", "new_shape"))
    as_option = m.Geometry(_RESHAPES.keys, _RESHAPES.baseline[1:], _RESHAPES.rows[2:6])
    z.make_zip_of_models(options, m.model_grids(as_option, _ANY_TYPE, ""), m.model("RESHAPE", newShape="new_shape"))


@z.register_make_test_function()
def make_squeeze_tests(options: z.Options) -> None:
    """Squeezing, which is a RESHAPE unless two sides are unknown."""

    def build(p: z.Parameters) -> z.Graph:
        x = m.data(p, dynamic=[axis for axis, side in enumerate(p["shape"]) if side > 1] if p.get("dynamic") else False)
        return [x], [tf.squeeze(x, p["axes"])]

    grids = m.graph_grids(_SQUEEZES, f"{m.PLAIN} bool string", "")
    resized = _SQUEEZES.axis() | {"dynamic": [True]}
    grids += [resized | {"dtype": [tf.int32, tf.string]}, resized | {"dtype": [tf.float32]} | z.quantized("int8_io")]
    z.make_zip_of_tests(options, grids, build, expected_ops=lambda p: ["SQUEEZE" if "dynamic" in p else "RESHAPE"])


@z.register_make_test_function()
def make_squeeze_direct_tests(options: z.Options) -> None:
    """SQUEEZE in every type."""
    geometry = _SQUEEZES.plus(edges=[([3, 4], []), ([], []), ([1, 0, 1], [0]), ([1, 0, 1], [])])
    z.make_zip_of_models(options, m.model_grids(geometry, _ANY_TYPE, ""), m.model("SQUEEZE", squeezeDims="axes"))


@z.register_make_test_function()
def make_squeeze_transpose_tests(options: z.Options) -> None:
    """A transpose whose axes are counted after a squeeze."""
    build = m.graph(lambda x, axes, perm: tf.transpose(tf.squeeze(x, axes), perm), axes="axes", perm="perm")
    geometry = m.Geometry(
        ("shape", "axes", "perm"),
        [([1, 4, 7, 1], [], [1, 0]), ([3, 1, 4, 5], [1], [2, 0, 1])],
        [([1, 3, 4, 1], [-1], [2, 0, 1]), ([1, 4, 1, 4], [0, 2], [1, 0]), ([2, 1, 3, 4, 5], [1], [0, 3, 1, 2])],
    )
    grids = [grid for grid in m.graph_grids(geometry, m.PLAIN, "") if "dynamic" not in grid]
    z.make_zip_of_tests(options, grids, build, expected_ops=["RESHAPE", "TRANSPOSE"])


@z.register_make_test_function()
def make_expand_dims_tests(options: z.Options) -> None:
    """A new axis in each place. With a constant axis and a known shape, it is a RESHAPE."""
    z.make_zip_of_tests(
        options,
        m.graph_grids(_EXPANSIONS, f"{m.PLAIN} bool string", "int32 int64"),
        m.graph(tf.expand_dims, "axis"),
        expected_ops=lambda p: ["RESHAPE" if p["const"] and "dynamic" not in p else "EXPAND_DIMS"],
    )


@z.register_make_test_function()
def make_expand_dims_direct_tests(options: z.Options) -> None:
    """EXPAND_DIMS in every type."""
    z.make_zip_of_models(options, m.model_grids(_EXPANSIONS, _ANY_TYPE, "int32 int64"), m.model("EXPAND_DIMS", "axis"))


@z.register_make_test_function()
def make_shape_tests(options: z.Options) -> None:
    """SHAPE of an input that is resized at run time."""

    def build(p: z.Parameters) -> z.Graph:
        x = m.data(p, dynamic=True)
        return [x], [tf.shape(x, p["out_type"])]

    both: Grid = {"out_type": [tf.int32, tf.int64]}
    grids = [
        both | {"dtype": [tf.float32], "shape": [*RANKS[1:], [2, 0, 3]]},
        both | {"dtype": [tf.int32, tf.int64, tf.uint8, tf.bool, tf.string], "shape": [[2, 5, 3]]},
        both | {"dtype": [tf.float32], "shape": [[2, 5, 3]]} | z.quantized("int8_io", "16x8_io"),
    ]
    z.make_zip_of_tests(options, grids, build, expected_ops=["SHAPE"])


_MEASURED: list[Grid] = [
    {"dtype": ["float32"], "shape": [*RANKS, [2, 0, 3]]},
    {("dtype", "zero_point"): [("int8", -7), ("int16", 0), ("float16", z.OMITTED)], "shape": [[2, 3, 4, 5]]},
]


@z.register_make_test_function()
def make_shape_direct_tests(options: z.Options) -> None:
    """SHAPE of a tensor whose shape is fixed, which the converter would fold."""

    def build(p: z.Parameters) -> z.DirectModel:
        out_type = z.builtin_options(outType=p["out_type"])
        return z.single_operator("SHAPE", [m.data_operand(p)], [z.result("y", p["out_type"])], options=out_type)

    z.make_zip_of_models(options, [grid | {"out_type": ["int32", "int64"]} for grid in _MEASURED], build)


@z.register_make_test_function()
def make_rank_tests(options: z.Options) -> None:
    """RANK of a tensor that is reshaped at run time, since the converter folds a rank that it knows."""

    def build(p: z.Parameters) -> z.Graph:
        x, shape = m.data(p, [int(np.prod(p["shape"]))]), z.given_tensor("shape", tf.int32, p["shape"], dynamic=True)
        return [x, shape], [tf.rank(tf.reshape(x, shape))]

    grids = [{"dtype": [tf.float32], "shape": RANKS[1:]}, {"dtype": [tf.int32, tf.bool], "shape": RANKS[2:4]}]
    z.make_zip_of_tests(options, grids, build, expected_ops=["RANK"])


@z.register_make_test_function()
def make_rank_direct_tests(options: z.Options) -> None:
    """RANK by itself, from 0 to 6."""
    z.make_zip_of_models(
        options, _MEASURED, lambda p: z.single_operator("RANK", [m.data_operand(p)], [z.result("y", "int32")])
    )


@z.register_make_test_function()
def make_broadcast_args_tests(options: z.Options) -> None:
    """The shape that two shapes broadcast to, in both orders."""

    def build(p: z.Parameters) -> z.Graph:
        a, b = (z.given_tensor(name, p["dtype"], p[name], const=p.get("const") == name) for name in "ab")
        return [a, b], [tf.raw_ops.BroadcastArgs(s0=a, s1=b)]

    pairs = [*_SHAPE_PAIRS, *((b, a) for a, b in _SHAPE_PAIRS if a != b)]
    types: Grid = {"dtype": [tf.int32, tf.int64]}
    grids = [types | {("a", "b"): pairs}, types | {("a", "b"): BROADCASTS[4:6], "const": ["a", "b"]}]
    z.make_zip_of_tests(options, grids, build, expected_ops=["BROADCAST_ARGS"])


@z.register_make_test_function()
def make_broadcast_to_tests(options: z.Options) -> None:
    """BROADCAST_TO along leading, inner and trailing axes, up to rank 6."""
    grids = m.graph_grids(_BROADCASTS, f"{m.BYTES} int16 uint32 bool complex64", "int32 int64")
    build = m.graph(tf.broadcast_to, "new_shape")
    z.make_zip_of_tests(options, grids, build, expected_ops=["BROADCAST_TO"], constant_output=_one_value)


@z.register_make_test_function()
def make_broadcast_to_direct_tests(options: z.Options) -> None:
    """BROADCAST_TO in every type, up to rank 8."""
    geometry = _BROADCASTS.plus(edges=[([2, 1, 2, 1, 1, 3, 1], [2, 2, 2, 2, 1, 2, 3, 2])])
    build = m.model("BROADCAST_TO", "new_shape")
    grids = m.model_grids(geometry, f"{m.ANY_WIDTH} complex128", "int32 int64")
    z.make_zip_of_models(options, grids, build, constant_output=_one_value)
    packed = geometry.axis(([2, 1], [2, 2])) | {"dtype": ["int4"], "index_dtype": ["int32"], "const": [True]}
    z.make_zip_of_models(options, [packed], build)


def _float_fills(dtype: tf.DType) -> list[Grid]:
    fed: Grid = {"dtype": [dtype], "index_dtype": ["int32"], "const": [False]}
    return [
        fed | {"dims": _FILLED_SHAPES, "index_dtype": ["int32", "int64"]},
        fed | {"dims": RANKS[1:5], "const": [True]},
        fed | {"dims": [[2, 9]], "values": ["special"], "value": [np.nan, -np.inf, float(dtype.max)]},
    ]


def _fill_graphs(options: z.Options, grids: list[Grid]) -> None:
    def build(p: z.Parameters) -> z.Graph:
        dims = m.index(p, "dims")
        value = z.given_tensor("value", p["dtype"], p["value"]) if p.get("values") else m.data(p, [])
        return [dims, value], [tf.fill(dims, value)]

    z.make_zip_of_tests(options, grids, build, expected_ops=["FILL"], constant_output="it fills with one value")


@z.register_make_test_function()
def make_fill_tests(options: z.Options) -> None:
    """FILL at ranks 0 to 6."""
    fed: Grid = {"dims": [[3, 17]], "index_dtype": ["int32", "int64"], "const": [False]}
    grids = [
        *_float_fills(tf.float32),
        fed | {"dtype": [tf.int32, tf.int64, tf.string], "const": [True, False]},
        fed | {"dtype": [tf.bool], "values": ["both"], "value": [True, False]},
        fed | {"dtype": [tf.float32]} | z.quantized("int8_io", "16x8_io"),
    ]
    _fill_graphs(options, grids)


@z.register_make_test_function()
def make_fill_16_tests(options: z.Options) -> None:
    """FILL in float16."""
    _fill_graphs(options, _float_fills(tf.float16))


@z.register_make_test_function()
def make_fill_direct_tests(options: z.Options) -> None:
    """FILL in every type."""

    def build(p: z.Parameters) -> z.DirectModel:
        return m.moved(p, "FILL", [m.index_operand(p, "dims"), m.data_operand(p)])

    geometry = m.Geometry(("shape", "dims"), [([], [3, 17])], [([], [37]), ([], [2, 3, 4, 5]), ([], [])])
    grids = [grid for grid in m.model_grids(geometry, f"{m.ANY_WIDTH} string", "int32 int64") if "values" not in grid]
    z.make_zip_of_models(options, grids, build, constant_output=_one_value)


@z.register_make_test_function()
def make_range_tests(options: z.Options) -> None:
    """RANGE upwards and downwards, with a limit on and between steps."""

    def build(p: z.Parameters) -> z.Graph:
        const = ("start", "delta") if p["only_limit_fed"] else ()
        inputs = [z.given_tensor(key, p["dtype"], p[key], const=key in const) for key in _RANGE_KEYS]
        return inputs, [tf.range(*inputs)]

    grids = [
        grid | {"dtype": list(map(tf.as_dtype, grid["dtype"])), "only_limit_fed": [False, True]} for grid in _RANGES
    ]
    # A runtime that narrows constants and inputs to 32 bits in different ways would count to a billion.
    grids[-1]["only_limit_fed"] = [False]
    z.make_zip_of_tests(options, grids, build, expected_ops=["RANGE"])


@z.register_make_test_function()
def make_range_direct_tests(options: z.Options) -> None:
    """RANGE of constants, which the converter would fold, and over a span that is wider than its type."""

    def build(p: z.Parameters) -> z.DirectModel:
        return m.moved(p, "RANGE", [z.given_operand(key, p["dtype"], p[key], const=p["const"]) for key in _RANGE_KEYS])

    wide: Grid = {"dtype": ["int32"], _RANGE_KEYS: [(-2_000_000_000, 2_000_000_000, 900_000_000)], "const": [False]}
    z.make_zip_of_models(options, [grid | {"const": [True]} for grid in _RANGES] + [wide], build)
