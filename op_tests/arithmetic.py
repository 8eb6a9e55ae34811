"""Arithmetic on two operands, with broadcasting."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from op_tests._support import pairs
from op_tests._support.common import RANKS, SIGNED, UNSIGNED
from op_tests._support.pairs import (
    FEW_PAIRS,
    MODES,
    PAIRS,
    SHAPES,
    Draw,
    Grid,
    every_pair,
    operand_pair,
    signed,
    whole_range,
)
from zip_test_utils import (
    Array,
    Graph,
    Options,
    Parameters,
    make_zip_of_tests,
    quantized,
    random_tensor,
    random_values,
    register_make_test_function,
    special_values,
)

ACTIVATIONS = {"RELU": tf.nn.relu, "RELU6": tf.nn.relu6, "RELU_N1_TO_1": lambda x: tf.maximum(-1.0, tf.minimum(x, 1.0))}
FLOAT: Grid = {"dtype": [tf.float32]}
SPECIAL: Grid = {**FLOAT, "values": ["special"]}
# Products of these still fit, and those of int32 and int64 are past what a float of their width holds exactly.
REACH = {tf.int16: 180, tf.int32: 46_000, tf.uint32: 65_535, tf.int64: 3_000_000_000}


def _grids(types: Sequence[tf.DType], modes: Sequence[str] = ()) -> list[Grid]:
    """Every shape in float32, and the kinds of broadcast for each further type and each quantization mode."""
    grids = [
        {"dtype": types[:1], SHAPES: PAIRS + pairs.EDGE_PAIRS + pairs.CHANNEL_PAIRS},
        {"dtype": types[:1], SHAPES: [PAIRS[0], PAIRS[3], PAIRS[4]], "const": ["a", "b"]},
        {"dtype": types[:1], SHAPES: [PAIRS[0], PAIRS[3], PAIRS[5], PAIRS[7], *pairs.EMPTY_PAIRS], "dynamic": [True]},
    ]
    if types[1:]:
        grids.append({"dtype": types[1:], SHAPES: [*FEW_PAIRS, PAIRS[1], PAIRS[7]]})
    if modes:
        grids.append({**FLOAT, **quantized(*modes), SHAPES: [*FEW_PAIRS, PAIRS[3], PAIRS[4]]})
        grids.append({**FLOAT, **quantized(*modes), SHAPES: [PAIRS[3]], "const": ["b"]})
    return grids


def _terms(p: Parameters) -> list[Array]:
    dtype = p["dtype"]
    if p.get("values") == "special":
        return every_pair(special_values(dtype), special_values(dtype))
    reach = REACH.get(dtype, 5)
    return [random_values(dtype, p[shape], -reach, reach) for shape in SHAPES]


def _summands(p: Parameters) -> list[Array]:
    return [whole_range(p["dtype"], p[shape]) // 2 for shape in SHAPES] if p["dtype"].is_integer else _terms(p)


def _fractions(p: Parameters) -> list[Array]:
    """Divisors stay clear of zero."""
    dtype = p["dtype"]
    if p.get("values") == "special":
        values = special_values(dtype)
        return every_pair(values, values[values != 0])
    if dtype.is_integer:
        return [whole_range(dtype, p["shape_a"]), signed(dtype, p["shape_b"], 2, 11)]
    return [signed(dtype, p["shape_a"], 0.1, 8), signed(dtype, p["shape_b"], 0.5, 4)]


def _floored_fractions(p: Parameters) -> list[Array]:
    """Floats are quarters, so that no quotient is within a rounding error of a whole number without being one."""
    if p.get("values") == "signs":
        return every_pair([-7, 7, -6, 6, -1, 1, 0], [2, -2, 1, -1, 7, -9])
    if p["dtype"].is_integer:
        return _fractions(p)
    return [signed(tf.int32, p["shape_a"], 41, 200) / 4, signed(tf.int32, p["shape_b"], 3, 20) / 4]


def _powers(p: Parameters) -> list[Array]:
    dtype, values = p["dtype"], p.get("values")
    if values == "special":
        edges = [np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2, 3]
        return every_pair(edges, edges)
    if values == "signs":  # exp(b * log(a)) fails on these. 7 ** 11 needs 31 bits
        return every_pair([-7, -2, -1, 0, 1, 3, 7], [0, 1, 2, 3, 6, 11])
    if dtype.is_integer:
        return [signed(dtype, p["shape_a"], 2, 9), random_values(dtype, p["shape_b"], 1, 9)]
    return [random_values(dtype, p["shape_a"], 0.1, 4), random_values(dtype, p["shape_b"], -3, 3)]


def _any_values(p: Parameters) -> list[Array]:
    if p.get("values") == "special":
        return every_pair(*[pairs.ordered_specials(p["dtype"])] * 2)
    return [whole_range(p["dtype"], p[shape]) for shape in SHAPES]


def _rivals(p: Parameters) -> list[Array]:
    """A lone value is drawn near the middle, where it neither always wins nor always loses."""
    return [(values / 8).astype(values.dtype) if values.size == 1 else values for values in _any_values(p)]


def _make(
    options: Options, operator: Any, function: Callable[..., tf.Tensor], grids: list[Grid], draw: Draw, **claims: Any
) -> None:
    def build_graph(p: Parameters) -> Graph:
        operands = operand_pair(p, draw)
        return operands, [ACTIVATIONS.get(p.get("activation"), lambda x: x)(function(*operands))]

    make_zip_of_tests(
        options,
        grids,
        build_graph,
        expected_ops=operator if callable(operator) else [operator],
        absent_ops=lambda p: [p["activation"]] if "activation" in p else None,
        **claims,
    )


def _make_fusing(
    options: Options,
    operator: str,
    function: Callable[..., tf.Tensor],
    ufunc: np.ufunc,
    types: Sequence[tf.DType],
    draw: Draw,
    modes: Sequence[str] = MODES,
) -> None:
    """Special values come in two cases, since a kernel that clamps to the finite range fails only one."""
    grids = [
        *_grids([tf.float32, *types], modes),
        {**FLOAT, **quantized("float", *modes[1:2]), "activation": list(ACTIVATIONS), SHAPES: [PAIRS[0], PAIRS[5]]},
        {**SPECIAL, "infinite_result": [False, True]},
    ]

    def chosen(p: Parameters) -> Sequence[Array]:
        a, b = draw(p)
        if "values" not in p:
            return a, b
        keep = np.isinf(quietly(a, b)) == p["infinite_result"]
        return a[keep], b[keep]

    quietly = np.errstate(all="ignore")(ufunc)
    _make(
        options,
        lambda p: ["MUL" if operator == "DIV" and p.get("const") == "b" else operator],
        function,
        grids,
        chosen,
        definition=lambda p, inputs, _: quietly(*inputs) if "values" in p else None,
        litert_wrong=lambda p: p.get("infinite_result") and "It clamps an infinity to the largest finite float.",
    )


@register_make_test_function()
def make_add_tests(options: Options) -> None:
    """Sums, with each fused activation."""
    _make_fusing(options, "ADD", tf.add, np.add, [tf.float16, *SIGNED[1:]], _summands)


@register_make_test_function()
def make_sub_tests(options: Options) -> None:
    """Differences, where a broadcast that swaps its operands shows."""
    _make_fusing(options, "SUB", tf.subtract, np.subtract, [tf.int32, tf.int64], _summands)


@register_make_test_function()
def make_mul_tests(options: Options) -> None:
    """Products, of complex numbers too."""
    _make_fusing(options, "MUL", tf.multiply, np.multiply, [*REACH, tf.float16, tf.complex64], _terms)


@register_make_test_function()
def make_div_tests(options: Options) -> None:
    """Quotients. Integers truncate, and a constant divisor becomes a factor."""
    _make_fusing(options, "DIV", lambda a, b: tf.raw_ops.Div(x=a, y=b), np.divide, [tf.int32], _fractions, modes=())


def _make_floored(options: Options, operator: str, function: Callable[..., tf.Tensor], types: list[tf.DType]) -> None:
    _make(options, operator, function, [*_grids(types), {"dtype": types, "values": ["signs"]}], _floored_fractions)


@register_make_test_function()
def make_floor_div_tests(options: Options) -> None:
    """Quotients that round down, for every combination of signs."""
    _make_floored(options, "FLOOR_DIV", tf.math.floordiv, [tf.float32, tf.int8, tf.int16, tf.int32])


@register_make_test_function()
def make_floor_mod_tests(options: Options) -> None:
    """Remainders, which take the divisor's sign."""
    _make_floored(options, "FLOOR_MOD", tf.math.floormod, [tf.float32, *SIGNED])


@register_make_test_function()
def make_pow_tests(options: Options) -> None:
    """Fractional powers of positive bases, and whole powers of any."""
    types = [tf.float32, tf.int32]
    _make(options, "POW", tf.pow, [*_grids(types), {"dtype": types, "values": ["signs"]}, SPECIAL], _powers)


@register_make_test_function()
def make_squared_difference_tests(options: Options) -> None:
    """Squared differences. The converter spells out a broadcast above rank 4."""

    def draw(p: Parameters) -> list[Array]:
        return [values // 2 if p["dtype"].is_integer else values for values in _terms(p)]

    _make(
        options,
        lambda p: [
            "SUB"
            if len(p.get("shape_b", ())) > 3 and len(p["shape_a"]) > 4 and p["shape_a"] != p["shape_b"]
            else "SQUARED_DIFFERENCE"
        ],
        tf.math.squared_difference,
        [*_grids([tf.float32, tf.int32], ["int8", "int8_io"]), SPECIAL],
        draw,
    )


def _make_extreme(options: Options, operator: str, function: Callable[..., tf.Tensor]) -> None:
    types = [tf.float32, tf.int32, tf.int64]
    grids = [*_grids(types, MODES), {"dtype": types, "values": ["special"]}]
    _make(options, operator, function, grids, _rivals)


@register_make_test_function()
def make_maximum_tests(options: Options) -> None:
    """The larger of two, up to each type's limits."""
    _make_extreme(options, "MAXIMUM", tf.maximum)


@register_make_test_function()
def make_minimum_tests(options: Options) -> None:
    """The smaller of two, up to each type's limits."""
    _make_extreme(options, "MINIMUM", tf.minimum)


@register_make_test_function()
def make_atan2_tests(options: Options) -> None:
    """Angles in every quadrant and on the axes. The operator does not broadcast."""
    types = {"dtype": [tf.float32, tf.float64]}
    grids: list[Grid] = [
        {**types, SHAPES: pairs.SAME_SHAPES},
        {**types, SHAPES: PAIRS[:1], ("const", "dynamic"): [("a", False), ("b", False), (None, True)]},
        {**types, SHAPES: pairs.EMPTY_PAIRS[:1], "dynamic": [True]},
        {**types, "values": ["special"]},
    ]
    _make(options, "ATAN2", tf.atan2, grids, _terms)


BITS = [tf.int32, tf.int8, tf.int16, *UNSIGNED]


@register_make_test_function()
def make_bitwise_xor_tests(options: Options) -> None:
    """Exclusive or over every bit of each type."""
    grids = [*_grids(BITS), {"dtype": BITS, "values": ["special"]}]
    _make(options, "BITWISE_XOR", tf.bitwise.bitwise_xor, grids, _any_values)


@register_make_test_function()
def make_right_shift_tests(options: Options) -> None:
    """Arithmetic shifts of signed types and logical ones of unsigned types, by less than the type's width."""

    def draw(p: Parameters) -> list[Array]:
        dtype, width = p["dtype"], 8 * p["dtype"].size
        if p.get("values") == "special":
            return every_pair(special_values(dtype), np.arange(width))
        return [whole_range(dtype, p["shape_a"]), random_values(dtype, p["shape_b"], 1, width // 2)]

    _make(options, "RIGHT_SHIFT", tf.bitwise.right_shift, [*_grids(BITS), {"dtype": BITS, "values": ["special"]}], draw)


@register_make_test_function()
def make_add_n_tests(options: Options) -> None:
    """Sums of up to 17 operands, which kernels share out among threads."""
    types = {"dtype": [tf.float32, tf.int32]}
    grids = [
        {**types, "count": [3], "shape": [*RANKS, [3, 700]]},
        {**types, "count": [3], "shape": [[0, 3]], "operands": ["dynamic"]},
        {**types, "count": [2, 4, 5, 8, 17], "shape": [[5, 13]]},
        {**types, "count": [4], "shape": [[5, 13]], "operands": ["const", "dynamic", "repeated"]},
    ]

    def build_graph(p: Parameters) -> Graph:
        kind, reach = p.get("operands"), 10**8 if p["dtype"].is_integer else 4
        terms = [
            random_tensor(
                f"x{i}",
                p["dtype"],
                p["shape"],
                -reach,
                reach,
                const=kind == "const" and i == 1,
                dynamic=kind == "dynamic",
            )
            for i in range(p["count"])
        ]
        return terms, [tf.add_n(terms + terms[:1] * (kind == "repeated"))]

    make_zip_of_tests(options, grids, build_graph, expected_ops=["ADD_N"])
