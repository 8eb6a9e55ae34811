"""Floored division, powers, extremes, angles and operations on bits."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import binary, pairs
from op_tests._support.binary import KINDS, SPECIAL
from op_tests._support.common import BROADCASTS, MODES, NUMBERS, SIGNED, UNSIGNED, Grid
from op_tests._support.pairs import BYTES, PAIRS, QUANTIZED, SHAPES, every_pair, signed, whole_range

BITS = [tf.int32, tf.int8, tf.int16, *UNSIGNED]
_BIT_GRIDS = [*binary.usual_grids(BITS), {"dtype": BITS, "values": ["special"]}]


def _floored_fractions(p: z.Parameters) -> list[z.Array]:
    """Floats are quarters, so that no quotient is within a rounding error of a whole number without being one."""
    if p.get("values") == "signs":
        return every_pair([-7, 7, -6, 6, -1, 1, 0], [2, -2, 1, -1, 7, -9])
    if p["dtype"].is_integer:
        return binary.fractions(p)
    return [signed(tf.int32, p["shape_a"], 41, 200) / 4, signed(tf.int32, p["shape_b"], 3, 20) / 4]


def _make_floored(options: z.Options, operator: str, function: Callable[..., tf.Tensor], types: list[tf.DType]) -> None:
    grids = [*binary.usual_grids(types), {"dtype": types, "values": ["signs"]}]
    binary.converted_set(options, operator, function, grids, _floored_fractions)


@z.register_make_test_function()
def make_floor_div_tests(options: z.Options) -> None:
    """Quotients that round down, for every combination of signs."""
    _make_floored(options, "FLOOR_DIV", tf.math.floordiv, [tf.float32, tf.int8, tf.int16, tf.int32])


@z.register_make_test_function()
def make_floor_mod_tests(options: z.Options) -> None:
    """Remainders, which take the divisor's sign."""
    _make_floored(options, "FLOOR_MOD", tf.math.floormod, [tf.float32, *SIGNED])


def _powers(p: z.Parameters) -> list[z.Array]:
    dtype, values = p["dtype"], p.get("values")
    if values == "special":
        edges = [np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2, 3]
        return every_pair(edges, edges)
    if values == "signs":  # exp(b * log(a)) fails on these. 7 ** 11 needs 31 bits
        return every_pair([-7, -2, -1, 0, 1, 3, 7], [0, 1, 2, 3, 6, 11])
    if dtype.is_integer:
        return [signed(dtype, p["shape_a"], 2, 9), z.random_values(dtype, p["shape_b"], 1, 9)]
    return [z.random_values(dtype, p["shape_a"], 0.1, 4), z.random_values(dtype, p["shape_b"], -3, 3)]


@z.register_make_test_function()
def make_pow_tests(options: z.Options) -> None:
    """Fractional powers of positive bases, and whole powers of any."""
    types = [tf.float32, tf.int32]
    binary.converted_set(
        options, "POW", tf.pow, [*binary.usual_grids(types), {"dtype": types, "values": ["signs"]}, SPECIAL], _powers
    )


def _rivals(p: z.Parameters) -> list[z.Array]:
    """A lone value is drawn near the middle, where it neither always wins nor always loses."""
    return [(values / 8).astype(values.dtype) if values.size == 1 else values for values in binary.any_values(p)]


def _make_extreme(options: z.Options, operator: str, function: Callable[..., tf.Tensor]) -> None:
    grids = [*binary.usual_grids(NUMBERS, MODES), {"dtype": NUMBERS, "values": ["special"]}]
    binary.converted_set(options, operator, function, grids, _rivals)


@z.register_make_test_function()
def make_maximum_tests(options: z.Options) -> None:
    """The larger of two, up to each type's limits."""
    _make_extreme(options, "MAXIMUM", tf.maximum)


@z.register_make_test_function()
def make_minimum_tests(options: z.Options) -> None:
    """The smaller of two, up to each type's limits."""
    _make_extreme(options, "MINIMUM", tf.minimum)


def _make_extreme_direct(options: z.Options, operator: str) -> None:
    grids: list[Grid] = [
        {"dtype": QUANTIZED, "zero_point": [-9], SHAPES: KINDS},
        {"dtype": BYTES, "zero_point": [-128, 127], SHAPES: BROADCASTS[:1]},
        {"dtype": ["float16", "bfloat16", *QUANTIZED], SHAPES: [BROADCASTS[0], BROADCASTS[5]]},
        {"dtype": ["float32"], SHAPES: BROADCASTS[-1:]},
    ]

    def draw(p: z.Parameters) -> list[z.Array]:
        """A lone value is near the middle, where it neither always wins nor always loses."""
        middle = 131 if p["dtype"] == "uint8" else 3
        return [whole_range(p["dtype"], p[shape]) if p[shape] else np.array(middle) for shape in SHAPES]

    z.make_zip_of_models(
        options, grids, lambda p: binary.direct_model(p, operator, draw, [pairs.shared_quantization(p)] * 3)
    )


@z.register_make_test_function()
def make_maximum_direct_tests(options: z.Options) -> None:
    """The larger of two, in 16-bit floats and in narrow integers, quantized and plain."""
    _make_extreme_direct(options, "MAXIMUM")


@z.register_make_test_function()
def make_minimum_direct_tests(options: z.Options) -> None:
    """The smaller of two, in 16-bit floats and in narrow integers, quantized and plain."""
    _make_extreme_direct(options, "MINIMUM")


@z.register_make_test_function()
def make_atan2_tests(options: z.Options) -> None:
    """Angles in every quadrant and on the axes. The operator does not broadcast."""
    types = {"dtype": [tf.float32, tf.float64]}
    grids: list[Grid] = [
        {**types, SHAPES: pairs.SAME_SHAPES},
        {**types, SHAPES: PAIRS[:1], ("const", "dynamic"): [("a", False), ("b", False), (None, True)]},
        {**types, SHAPES: pairs.EMPTY_PAIRS[:1], "dynamic": [True]},
        {**types, "values": ["special"]},
    ]
    binary.converted_set(options, "ATAN2", tf.atan2, grids, binary.terms)


@z.register_make_test_function()
def make_atan2_direct_tests(options: z.Options) -> None:
    """Angles in 16-bit floats."""

    def draw(p: z.Parameters) -> Sequence[z.Array]:
        if p["values"] == "special":
            return every_pair(*[z.special_values(p["dtype"])] * 2)
        return [z.random_values(p["dtype"], [5, 13]) for _ in SHAPES]

    grids = [{"dtype": ["float16", "bfloat16"], "values": ["random", "special"]}]
    z.make_zip_of_models(options, grids, lambda p: binary.direct_model(p, "ATAN2", draw))


@z.register_make_test_function()
def make_bitwise_xor_tests(options: z.Options) -> None:
    """Exclusive or over every bit of each type."""
    binary.converted_set(options, "BITWISE_XOR", tf.bitwise.bitwise_xor, _BIT_GRIDS, binary.any_values)


@z.register_make_test_function()
def make_right_shift_tests(options: z.Options) -> None:
    """Arithmetic shifts of signed types and logical ones of unsigned types, by less than the type's width."""

    def draw(p: z.Parameters) -> list[z.Array]:
        dtype, width = p["dtype"], 8 * p["dtype"].size
        if p.get("values") == "special":
            return every_pair(z.special_values(dtype), np.arange(width))
        return [whole_range(dtype, p["shape_a"]), z.random_values(dtype, p["shape_b"], 1, width // 2)]

    binary.converted_set(options, "RIGHT_SHIFT", tf.bitwise.right_shift, _BIT_GRIDS, draw)
