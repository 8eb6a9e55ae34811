"""Comparisons, logic, and the operators that act on a condition."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from op_tests._support import pairs
from op_tests._support.common import RANKS, SIGNED
from op_tests._support.pairs import MODES, PAIRS, SHAPES, Grid, close_values, every_pair, operand_pair, shuffled
from zip_test_utils import (
    Graph,
    Options,
    Parameters,
    drawn_tensor,
    make_zip_of_tests,
    quantized,
    register_make_test_function,
    special_values,
)

ORDERED = [tf.float32, tf.int32, tf.int64]


def _make(
    options: Options,
    operators: Sequence[str],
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
        grids.append({**first, **quantized(*modes), SHAPES: [PAIRS[0], PAIRS[3], PAIRS[5]]})

    def draw(p: Parameters) -> Sequence[Any]:
        if p.get("values") == "special":
            return every_pair(*[special_values(p["dtype"])] * 2)
        if p.get("fully_quantize"):  # far enough apart to stay distinct in 8 bits
            return [shuffled([0.5, -3, 4, 0.625, 0.375], p[shape]) for shape in SHAPES]
        pool = close_values(p["dtype"])
        if p["dtype"].is_bool and operators[0] == "LOGICAL_OR":
            pool = pool[::-1]  # a lone True would decide every result
        return [shuffled(pool, p[shape]) for shape in SHAPES]

    def build_graph(p: Parameters) -> Graph:
        operands = operand_pair(p, draw)
        return operands, [function(*operands)]

    make_zip_of_tests(options, grids, build_graph, expected_ops=operators)


@register_make_test_function()
def make_equal_tests(options: Options) -> None:
    """Equality of values that differ in their last bit or byte."""
    _make(options, ["EQUAL"], tf.equal, [*ORDERED, tf.int16, tf.bool, tf.string], MODES[:2])


@register_make_test_function()
def make_not_equal_tests(options: Options) -> None:
    """Inequality of values that differ in their last bit or byte. NaN differs from itself."""
    _make(options, ["NOT_EQUAL"], tf.not_equal, [*ORDERED, tf.bool, tf.string], MODES[:2])


@register_make_test_function()
def make_greater_tests(options: Options) -> None:
    """a > b, on neighbouring and equal values."""
    _make(options, ["GREATER"], tf.greater, ORDERED, MODES[:2])


@register_make_test_function()
def make_greater_equal_tests(options: Options) -> None:
    """a >= b, which for NaN is not the opposite of a < b."""
    _make(options, ["GREATER_EQUAL"], tf.greater_equal, [*ORDERED, tf.int16], MODES[:2])


@register_make_test_function()
def make_less_tests(options: Options) -> None:
    """a < b, on neighbouring and equal values."""
    _make(options, ["LESS"], tf.less, [*ORDERED, tf.int16], MODES[:2])


@register_make_test_function()
def make_less_equal_tests(options: Options) -> None:
    """a <= b, which for NaN is not the opposite of a > b."""
    _make(options, ["LESS_EQUAL"], tf.less_equal, ORDERED, MODES[:2])


@register_make_test_function()
def make_logical_and_tests(options: Options) -> None:
    """Conjunction, with broadcasting."""
    _make(options, ["LOGICAL_AND"], tf.logical_and, [tf.bool])


@register_make_test_function()
def make_logical_or_tests(options: Options) -> None:
    """Disjunction, with broadcasting."""
    _make(options, ["LOGICAL_OR"], tf.logical_or, [tf.bool])


@register_make_test_function()
def make_logical_xor_tests(options: Options) -> None:
    """Exclusive or, which is written with the other three logical operators."""
    _make(options, ["LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"], tf.math.logical_xor, [tf.bool])


CHOICE = ("shape_condition", *SHAPES)


def _make_select(options: Options, operator: str, function: Callable[..., tf.Tensor], shapes: list[Any]) -> None:
    floats = {"dtype": [tf.float32]}
    alike = ([5, 13],) * 3
    grids: list[Grid] = [
        {**floats, CHOICE: shapes},
        {"dtype": [tf.bool, *SIGNED, tf.uint32], CHOICE: [alike, *shapes[-2:]]},
        {**floats, **quantized(*MODES), CHOICE: [alike, shapes[-1]] if operator == "SELECT" else [alike]},
        {**floats, CHOICE: shapes[-2:], "const": ["condition", "a", "b"]},
        {**floats, CHOICE: [alike, ([0, 3],) * 3, *shapes[-2:]], "dynamic": [True]},
        # A blend such as c * a + (1 - c) * b lets the NaN that was not chosen through.
        {**floats, "shape_condition": [[100]], "values": ["special"]},
    ]

    def draw(p: Parameters) -> Sequence[Any]:
        if p.get("values") == "special":
            return every_pair(*[special_values(p["dtype"])] * 2)
        if p.get("fully_quantize"):  # the converter lets the operands' scales differ, but the operator cannot rescale
            return [shuffled(np.linspace(-3, 4, math.prod(p[shape])), p[shape]) for shape in SHAPES]
        return [pairs.whole_range(p["dtype"], p[shape]) for shape in SHAPES]

    def build_graph(p: Parameters) -> Graph:
        how = {"const": p.get("const") == "condition", "dynamic": p.get("dynamic")}
        condition = drawn_tensor("condition", tf.bool, lambda: shuffled([False, True], p["shape_condition"]), **how)
        operands = [condition, *operand_pair(p, draw)]
        return operands, [function(*operands)]

    def expected_ops(p: Parameters) -> list[str]:
        """The converter needs no SELECT_V2 where nothing is broadcast."""
        same = all(p.get(shape, [100]) == p["shape_condition"] for shape in SHAPES)
        return ["SELECT" if same and not p.get("dynamic") else operator]

    make_zip_of_tests(options, grids, build_graph, expected_ops=expected_ops)


@register_make_test_function()
def make_where_tests(options: Options) -> None:
    """SELECT, whose condition has the operands' shape, is a scalar, or chooses whole rows."""
    # A square shows a condition that is laid along the last axis.
    by_row = [([], [3, 17]), ([2], RANKS[5]), ([6], [6, 6]), ([3], [3, 2, 7])]
    shapes = [(condition, shape, shape) for condition, shape in pairs.SAME_SHAPES + by_row]
    _make_select(options, "SELECT", tf.compat.v1.where, shapes)


@register_make_test_function()
def make_where_v2_tests(options: Options) -> None:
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

    def build_graph(p: Parameters) -> Graph:
        dtype = p["condition_dtype"]
        # Truth that a cast to a narrower integer would lose.
        truth = 0.25 if dtype.is_floating else 1 if dtype.is_bool else 1 << (8 * dtype.size - 2)
        pools = {"some": [0, truth, 0, 1, 0], "none": [0], "all": [truth]}
        pool = special_values(dtype) if p.get("values") else pools[p["true"]]
        condition = drawn_tensor("condition", dtype, lambda: shuffled(pool, p["shape"]), dynamic=p.get("dynamic"))
        return [condition], [tf.where(condition)]

    make_zip_of_tests(options, grids, build_graph, expected_ops=["WHERE"])
