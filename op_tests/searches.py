"""The places of the largest and smallest values."""

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.axes import ALONG, EMPTY, EVERY_AXIS, FEW_AXES, HIGH_AXES, distinct, spread
from op_tests._support.common import CHANNELS, NUMBERS, RANKS, SIGNED, Grid
from op_tests._support.pairs import QUANTIZED, ordered_specials, quantization, shuffled, whole_range


def _special_rows(p: z.Parameters, axis: int) -> z.Array:
    """A matrix of the type's edges, with no two equal along the axis unless the point asks for ties."""
    specials = ordered_specials(p["dtype"])
    if p.get("ties"):
        return shuffled(specials, p["shape"])
    rows = [np.random.permutation(np.unique(specials))[: p["shape"][axis]] for _ in range(p["shape"][1 - axis])]
    return np.moveaxis(np.array(rows), 1, axis)


@z.register_make_test_function()
def make_arg_min_max_tests(options: z.Options) -> None:
    """Positions of extremes along every axis. The first of several equal ones counts."""
    both: Grid = {"is_arg_max": [True, False]}
    floats: Grid = {**both, "dtype": [tf.float32]}
    indices = {"output_type": [tf.int32, tf.int64]}
    grids: list[Grid] = [
        {**floats, ALONG: [*EVERY_AXIS, *HIGH_AXES, ([3, 700], 1)]},
        {**floats, ALONG: [([6, n], 1) for n in CHANNELS[1:]]},
        {**both, "dtype": [tf.float32, tf.int32, tf.int8, tf.uint8], ALONG: FEW_AXES, **indices, "ties": [False, True]},
        {"is_arg_max": [True], "dtype": [tf.bool], ALONG: FEW_AXES, **indices, "ties": [True]},
        {**floats, ALONG: FEW_AXES, "axis_type": [tf.int32, tf.int64], "const_axis": [False]},
        {**floats, ALONG: [*FEW_AXES, EMPTY], "dynamic": [True]},
        {**floats, "is_arg_max": [True], **z.quantized("int8", "int8_io"), ALONG: FEW_AXES},
        {**floats, ALONG: [([12, 3], 1), ([3, 12], 0)], "values": ["special"]},
        {**floats, ALONG: [([12, 9], 1), ([9, 12], 0)], "values": ["special"], "ties": [True]},
    ]

    def draw(p: z.Parameters) -> z.Array:
        dtype, axis = p["dtype"], p["axis"]
        if p.get("values"):
            return _special_rows(p, axis)
        return (
            shuffled([0, 1, 0, 0] if dtype.is_bool else [1, 5, 9], p["shape"])
            if p.get("ties")
            else distinct(p["dtype"], p["shape"])
        )

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.drawn_tensor("x", p["dtype"], lambda: draw(p), dynamic=p.get("dynamic"))
        axis = z.given_tensor("axis", p.get("axis_type", tf.int32), p["axis"], const=p.get("const_axis", True))
        return [x, axis], [(tf.argmax if p["is_arg_max"] else tf.argmin)(x, axis, p.get("output_type", tf.int32))]

    z.make_zip_of_tests(
        options, grids, build_graph, expected_ops=lambda p: ["ARG_MAX" if p["is_arg_max"] else "ARG_MIN"]
    )


@z.register_make_test_function()
def make_topk_tests(options: z.Options) -> None:
    """The k largest of each row, in order, for k from none to all. Of equal values the earlier comes first."""
    floats: Grid = {"dtype": [tf.float32]}
    rows: Grid = {("shape", "k"): [([3, 17], 5)]}
    widths = [tf.int16, tf.int32]
    sizes = [([4, 9], k) for k in (1, 2, 8, 9)] + [([2, 700], 40)] + [(shape, 2) for shape in RANKS[1:]]
    grids: list[Grid] = [
        {**floats, ("shape", "k"): sizes, "const_k": [True, False]},
        {
            "dtype": [tf.float32, tf.uint8, *SIGNED],
            **rows,
            "k_type": widths,
            "index_type": widths,
            "ties": [False, True],
        },
        {**floats, **rows, "const_k": [True, False], "dynamic": [True]},
        {**floats, ("shape", "k"): [([4, 9], 0), ([0, 5], 2)], "const_k": [False]},
        {"dtype": NUMBERS, ("shape", "k"): [([2, 7], 7)], "values": ["special"]},
        {"dtype": NUMBERS, ("shape", "k"): [([2, 9], 9)], "values": ["special"], "ties": [True]},
    ]

    def draw(p: z.Parameters) -> z.Array:
        if p.get("values"):
            return _special_rows(p, 1)
        return (
            shuffled(whole_range(p["dtype"], [12]), p["shape"]) if p.get("ties") else distinct(p["dtype"], p["shape"])
        )

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.drawn_tensor("x", p["dtype"], lambda: draw(p), dynamic=p.get("dynamic"))
        k = z.given_tensor("k", p.get("k_type", tf.int32), p["k"], const=p.get("const_k", True))
        return [x, k], list(tf.math.top_k(x, k, index_type=p.get("index_type", tf.int32)))

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["TOPK_V2"])


def _make_search(options: z.Options, operator: str) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        if dtype in QUANTIZED:
            x = z.drawn_operand("x", dtype, lambda: spread(p["dtype"], p["shape"]), **quantization(dtype, 0.05, -9))
        elif p.get("ties"):
            x = z.random_operand("x", dtype, p["shape"])
        else:
            x = z.drawn_operand("x", dtype, lambda: shuffled(np.arange(-60, 60), p["shape"]))
        axis = z.given_operand("axis", p["axis_type"], [p["axis"]], const=True)
        table = z.builtin_options(outputType=p["output_type"])
        return z.single_operator(operator, [x, axis], [z.result("y", p["output_type"])], options=table)

    indices = {"axis_type": ["int32", "int64"], "output_type": ["int32", "int64"]}
    grids: list[Grid] = [
        {"dtype": QUANTIZED[:2], ALONG: [([7, 35], -1), ([2, 5, 9], 1)], **indices},
        {"dtype": ["int32", "float32"], ALONG: [([40, 3], 1)], **indices},
        {"dtype": ["bool"], ALONG: [([40, 3], 1)], **indices, "ties": [True]},
    ]
    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_arg_max_direct_tests(options: z.Options) -> None:
    """Positions of maxima, for each type of value, axis and result."""
    _make_search(options, "ARG_MAX")


@z.register_make_test_function()
def make_arg_min_direct_tests(options: z.Options) -> None:
    """Positions of minima, for each type of value, axis and result."""
    _make_search(options, "ARG_MIN")


@z.register_make_test_function()
def make_topk_v2_direct_tests(options: z.Options) -> None:
    """The k largest of quantized values."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        shared = quantization(p["dtype"], 0.05, -9)
        x = z.drawn_operand("x", p["dtype"], lambda: spread(p["dtype"], p["shape"]), **shared)
        outputs = [z.result("values", p["dtype"], **shared), z.result("indices", p["index_type"])]
        return z.single_operator("TOPK_V2", [x, z.given_operand("k", "int32", p["k"], const=True)], outputs)

    grid = {"dtype": QUANTIZED, ("shape", "k"): [([3, 17], 5), ([256], 60)], "index_type": ["int16", "int32"]}
    z.make_zip_of_models(options, [grid], build_model)
