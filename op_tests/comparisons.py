"""Comparisons, logic, and the operators that act on a condition."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import binary, pairs
from op_tests._support.common import BROADCASTS, INT8_MODES, MODES, NUMBERS, RANKS, SIGNED, Grid
from op_tests._support.pairs import BYTES, FEW_PAIRS, PAIRS, QUANTIZED, SHAPES, every_pair, shuffled


def _make(
    options: z.Options,
    operators: str,
    function: Callable[..., tf.Tensor],
    types: Sequence[tf.DType],
    modes: Sequence[str] = (),
) -> None:
    first = {"dtype": types[:1]}
    grids: list[Grid] = [
        {**first, SHAPES: PAIRS + pairs.EDGE_PAIRS + pairs.CHANNEL_PAIRS[2::2]},
        {**first, SHAPES: [PAIRS[0], PAIRS[3]], "const": ["a", "b"]},
        {**first, SHAPES: [PAIRS[0], PAIRS[5], PAIRS[7], *pairs.EMPTY_PAIRS], "dynamic": [True]},
    ]
    if types[1:]:
        grids.append({"dtype": types[1:], SHAPES: [PAIRS[0], PAIRS[5], ([3, 7], [1]), ([1], [19])]})
        grids.append({"dtype": [dtype for dtype in types if dtype.is_numeric], "values": ["special"]})
    if modes:
        grids.append({**first, **z.quantized(*modes), SHAPES: [PAIRS[0], PAIRS[3], PAIRS[5]]})

    def draw(p: z.Parameters) -> Sequence[Any]:
        if p.get("values") == "special":
            return every_pair(*[z.special_values(p["dtype"])] * 2)
        if p.get("fully_quantize"):  # far enough apart to stay distinct in 8 bits
            return [shuffled([0.5, -3, 4, 0.625, 0.375], p[shape]) for shape in SHAPES]
        pool = pairs.close_values(p["dtype"])
        if p["dtype"].is_bool and operators == "LOGICAL_OR":
            pool = pool[::-1]  # a lone True would decide every result
        return [shuffled(pool, p[shape]) for shape in SHAPES]

    binary.converted_set(options, operators, function, grids, draw)


@z.register_make_test_function()
def make_equal_tests(options: z.Options) -> None:
    """Equality of values that differ in their last bit or byte."""
    _make(options, "EQUAL", tf.equal, [*NUMBERS, tf.int16, tf.bool, tf.string], INT8_MODES)


@z.register_make_test_function()
def make_not_equal_tests(options: z.Options) -> None:
    """Inequality of values that differ in their last bit or byte. NaN differs from itself."""
    _make(options, "NOT_EQUAL", tf.not_equal, [*NUMBERS, tf.bool, tf.string], INT8_MODES)


@z.register_make_test_function()
def make_greater_tests(options: z.Options) -> None:
    """a > b, on neighbouring and equal values."""
    _make(options, "GREATER", tf.greater, NUMBERS, INT8_MODES)


@z.register_make_test_function()
def make_greater_equal_tests(options: z.Options) -> None:
    """a >= b, which for NaN is not the opposite of a < b."""
    _make(options, "GREATER_EQUAL", tf.greater_equal, [*NUMBERS, tf.int16], INT8_MODES)


@z.register_make_test_function()
def make_less_tests(options: z.Options) -> None:
    """a < b, on neighbouring and equal values."""
    _make(options, "LESS", tf.less, [*NUMBERS, tf.int16], INT8_MODES)


@z.register_make_test_function()
def make_less_equal_tests(options: z.Options) -> None:
    """a <= b, which for NaN is not the opposite of a > b."""
    _make(options, "LESS_EQUAL", tf.less_equal, NUMBERS, INT8_MODES)


@z.register_make_test_function()
def make_logical_and_tests(options: z.Options) -> None:
    """Conjunction, with broadcasting."""
    _make(options, "LOGICAL_AND", tf.logical_and, [tf.bool])


@z.register_make_test_function()
def make_logical_or_tests(options: z.Options) -> None:
    """Disjunction, with broadcasting."""
    _make(options, "LOGICAL_OR", tf.logical_or, [tf.bool])


@z.register_make_test_function()
def make_logical_xor_tests(options: z.Options) -> None:
    """Exclusive or, which is written with the other three logical operators."""
    _make(options, "LOGICAL_AND LOGICAL_OR LOGICAL_NOT", tf.math.logical_xor, [tf.bool])


CHOICE = ("shape_condition", *SHAPES)


def _make_select(options: z.Options, operator: str, function: Callable[..., tf.Tensor], shapes: list[Any]) -> None:
    floats = {"dtype": [tf.float32]}
    alike = ([5, 13],) * 3
    grids: list[Grid] = [
        {**floats, CHOICE: shapes},
        {"dtype": [tf.bool, *SIGNED, tf.uint32], CHOICE: [alike, *shapes[-2:]]},
        {**floats, **z.quantized(*MODES), CHOICE: [alike, shapes[-1]] if operator == "SELECT" else [alike]},
        {**floats, CHOICE: shapes[-2:], "const": ["condition", "a", "b"]},
        {**floats, CHOICE: [alike, ([0, 3],) * 3, *shapes[-2:]], "dynamic": [True]},
        # A blend such as c * a + (1 - c) * b lets the NaN that was not chosen through.
        {**floats, "shape_condition": [[100]], "values": ["special"]},
    ]

    def draw(p: z.Parameters) -> Sequence[Any]:
        if p.get("values") == "special":
            return every_pair(*[z.special_values(p["dtype"])] * 2)
        if p.get("fully_quantize"):  # the converter lets the operands' scales differ, but the operator cannot rescale
            return [shuffled(np.linspace(-3, 4, math.prod(p[shape])), p[shape]) for shape in SHAPES]
        return [pairs.whole_range(p["dtype"], p[shape]) for shape in SHAPES]

    def build_graph(p: z.Parameters) -> z.Graph:
        how = {"const": p.get("const") == "condition", "dynamic": p.get("dynamic")}
        condition = z.drawn_tensor("condition", tf.bool, lambda: shuffled([False, True], p["shape_condition"]), **how)
        operands = [condition, *pairs.operand_pair(p, draw)]
        return operands, [function(*operands)]

    def expected_ops(p: z.Parameters) -> list[str]:
        """The converter needs no SELECT_V2 where nothing is broadcast."""
        same = all(p.get(shape, [100]) == p["shape_condition"] for shape in SHAPES)
        return ["SELECT" if same and not p.get("dynamic") else operator]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=expected_ops)


@z.register_make_test_function()
def make_where_tests(options: z.Options) -> None:
    """SELECT, whose condition has the operands' shape, is a scalar, or chooses whole rows."""
    # A square shows a condition that is laid along the last axis.
    by_row = [([], [3, 17]), ([2], RANKS[5]), ([6], [6, 6]), ([3], [3, 2, 7])]
    shapes = [(condition, shape, shape) for condition, shape in pairs.SAME_SHAPES + by_row]
    _make_select(options, "SELECT", tf.compat.v1.where, shapes)


@z.register_make_test_function()
def make_where_v2_tests(options: z.Options) -> None:
    """SELECT_V2, which broadcasts all three operands, and WHERE, which lists the positions that are not zero."""
    shapes = [
        *(shapes for a, b in PAIRS[3:8] for shapes in [(a, b, b), (b, a, b), (b, b, a)]),
        ([], [3, 1], [3, 7]),
        ([19], [], [19]),
        ([3, 7], [], []),
        ([6], [6, 6], [6, 6]),
        ([4, 1, 1], [3, 1], [5]),
    ]
    _make_select(options, "SELECT_V2", tf.where, shapes)

    types = [tf.bool, tf.float32, tf.int8, tf.int32, tf.int64, tf.uint8, tf.uint32]
    grids: list[Grid] = [
        {"condition_dtype": types, "shape": RANKS[1:], "true": ["some"]},
        {"condition_dtype": types[:2], "shape": [[3, 5]], "true": ["none", "all"]},
        {"condition_dtype": types[:2], "shape": [[3, 5], [0, 3]], "true": ["some"], "dynamic": [True]},
        {"condition_dtype": types[1:], "shape": [[4, 9]], "values": ["special"]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        dtype = p["condition_dtype"]
        # Truth that a cast to a narrower integer would lose.
        truth = 0.25 if dtype.is_floating else 1 if dtype.is_bool else 1 << (8 * dtype.size - 2)
        pools = {"some": [0, truth, 0, 1, 0], "none": [0], "all": [truth]}
        pool = z.special_values(dtype) if p.get("values") else pools[p["true"]]
        condition = z.drawn_tensor("condition", dtype, lambda: shuffled(pool, p["shape"]), dynamic=p.get("dynamic"))
        return [condition], [tf.where(condition)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["WHERE"])


# Each operand's scale and zero point, as in int8. Powers of two make equal real values exactly equal.
SCALES: dict[str, list[tuple[float, int]]] = {
    "same": [(0.25, 5), (0.25, 5)],
    "different": [(0.25, -7), (0.5, 20)],
    "extreme_zero_points": [(0.25, -128), (0.25, 127)],
    "fine": [(2**-11, 5), (2**-11, 5)],  # a range of 0.125, as small activations have
    "coarse": [(1, -80), (1, -80)],  # a range of 255, as pixels have
}


def _make_comparison(options: z.Options, operator: str, plain_types: list[str]) -> None:
    floats = [dtype for dtype in plain_types if "float" in dtype]
    grids: list[Grid] = [
        {"dtype": QUANTIZED, "scales": ["same", "different"], SHAPES: FEW_PAIRS},
        {"dtype": BYTES, "scales": ["extreme_zero_points"]},
        {"dtype": QUANTIZED, "scales": ["fine"]},
        {"dtype": ["int8"], "scales": ["coarse"]},
        {"dtype": plain_types, SHAPES: [BROADCASTS[0], BROADCASTS[5]]},
        {"dtype": floats, "values": ["special"]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        widen = 256 if dtype == "int16" else 1  # keeps the scales as they are stated
        stated = SCALES.get(p.get("scales"), [])
        scales = [pairs.quantization(dtype, scale * widen, zero) for scale, zero in stated] or [{}, {}]

        def draw(p: z.Parameters) -> list[Any]:
            if p.get("values") == "special":
                return every_pair(*[z.special_values(dtype)] * 2)
            if "scales" not in p:
                return [shuffled(pairs.close_values(dtype), p[shape]) for shape in SHAPES]
            steps = [[4, 5, 3, -40, 100, 0], [2, 3, 1, -20, 50, 0]]  # from the zero point
            if p["scales"] == "extreme_zero_points":  # the ranges meet only at zero, and raw order says otherwise
                steps = [[0, 1, 255], [0, -1, -255]]
            elif p["scales"] != "different":
                steps[1] = steps[0]
            pools = [np.add(pool, scale["zero_point"]) for pool, scale in zip(steps, scales, strict=True)]
            if "shape_a" not in p:
                return every_pair(*pools)
            return [shuffled(pool, p[shape]) for pool, shape in zip(pools, SHAPES, strict=True)]

        return z.single_operator(operator, pairs.direct_pair(p, draw, scales), [z.result("y", "bool")])

    z.make_zip_of_models(
        options,
        grids,
        build_model,
        constant_output=lambda p: (
            p.get("scales") == "extreme_zero_points"
            and operator in ("GREATER_EQUAL", "LESS")
            and "No a is below any b."
        ),
    )


@z.register_make_test_function()
def make_equal_direct_tests(options: z.Options) -> None:
    """Equal real values with different raw ones, and the reverse."""
    _make_comparison(options, "EQUAL", ["float16"])


@z.register_make_test_function()
def make_not_equal_direct_tests(options: z.Options) -> None:
    """Different real values with equal raw ones, and the reverse."""
    _make_comparison(options, "NOT_EQUAL", ["float16"])


@z.register_make_test_function()
def make_greater_direct_tests(options: z.Options) -> None:
    """a > b across scales, and in 16-bit types."""
    _make_comparison(options, "GREATER", ["float16", "bfloat16", "int16"])


@z.register_make_test_function()
def make_greater_equal_direct_tests(options: z.Options) -> None:
    """a >= b across scales, and in float16."""
    _make_comparison(options, "GREATER_EQUAL", ["float16"])


@z.register_make_test_function()
def make_less_direct_tests(options: z.Options) -> None:
    """a < b across scales, and in 16-bit floats."""
    _make_comparison(options, "LESS", ["float16", "bfloat16"])


@z.register_make_test_function()
def make_less_equal_direct_tests(options: z.Options) -> None:
    """a <= b across scales, and in 16-bit types."""
    _make_comparison(options, "LESS_EQUAL", ["float16", "int16"])


def _make_select_direct(options: z.Options, operator: str, uneven: list[tuple[list[int], ...]]) -> None:
    shapes = {("shape_condition", *SHAPES): [([5, 13],) * 3, *uneven]}
    types = ["float16", "bfloat16", "float64", "complex64", "uint8", "uint16", "uint64"]
    grids: list[Grid] = [{"dtype": types, **shapes}, {"dtype": QUANTIZED, "zero_point": [-9], **shapes}]

    def build_model(p: z.Parameters) -> z.DirectModel:
        shared = pairs.shared_quantization(p)
        condition = z.drawn_operand("condition", "bool", lambda: shuffled([False, True], p["shape_condition"]))
        operands = pairs.direct_pair(p, binary.any_values, [shared] * 2)
        return z.single_operator(operator, [condition, *operands], [z.result("y", p["dtype"], **shared)])

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_select_direct_tests(options: z.Options) -> None:
    """Choices by element and by row, in each further type."""
    _make_select_direct(options, "SELECT", [([6], [6, 6], [6, 6])])


@z.register_make_test_function()
def make_select_v2_direct_tests(options: z.Options) -> None:
    """Choices that broadcast up to rank 6, in each further type."""
    _make_select_direct(options, "SELECT_V2", [([4, 1, 1], [3, 1], [5]), ([3, 1], *BROADCASTS[-1])])
