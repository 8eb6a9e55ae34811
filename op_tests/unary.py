"""Mathematical functions of one tensor."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import pointwise
from op_tests._support.common import MODES, RANKS, Grid
from op_tests._support.pointwise import (
    FEW_SHAPES,
    RESIZED,
    converted_set,
    fitted,
    input_tensor,
    plain_set,
    quantized_set,
    rescaled,
)

# The 16-bit tables are accurate only from a sixteenth of their range up.
_POSITIVE = (0.5, 8)
_POSITIVE_RANGES = [(1e-30, 1e-28), (1e-4, 0.01), (0.99, 1.01), (1e3, 1e6), (1e30, 1e36), (-1, 3)]
_LARGE = [(20, 320)]
_HALVES = ["float16", "bfloat16"]
_ANGLES = [(-0.001, 0.001), (3.1, 3.2), (-100, 100), (-1e4, 1e4)]
_ROUNDED_RANGES = [(-1.2, 1.2), (-1e5, 1e5), (-1e10, 1e10)]


@z.register_make_test_function()
def make_abs_tests(options: z.Options) -> None:
    """Magnitudes of floats, of plain integers and of quantized values."""
    converted_set(options, "ABS", tf.abs, dtypes=[tf.int16, tf.int32], modes=MODES, quantized_ranges=[(-7, 1.5)])


@z.register_make_test_function()
def make_abs_direct_tests(options: z.Options) -> None:
    """Quantized magnitudes, rescaled and not. That of the lowest value saturates."""
    quantized_set(options, "ABS", rescaled("int8", "int16"))


@z.register_make_test_function()
def make_neg_tests(options: z.Options) -> None:
    """Negation, up to the integer types' limits."""
    converted_set(options, "NEG", tf.negative, dtypes=[tf.int32, tf.int64])


@z.register_make_test_function()
def make_neg_direct_tests(options: z.Options) -> None:
    """Negation of narrow integers and floats."""
    plain_set(options, "NEG", ["int8", "int16", *_HALVES], exact=True)


@z.register_make_test_function()
def make_sign_tests(options: z.Options) -> None:
    """Signs, and NaN for NaN."""
    converted_set(options, "SIGN", tf.sign, dtypes=[tf.float64, tf.int32])


@z.register_make_test_function()
def make_ceil_tests(options: z.Options) -> None:
    """Rounding up, also past the range of an int32."""
    converted_set(options, "CEIL", tf.math.ceil, ranges=_ROUNDED_RANGES, ties=True)


@z.register_make_test_function()
def make_floor_tests(options: z.Options) -> None:
    """Rounding down, also past the range of an int32."""
    converted_set(options, "FLOOR", tf.floor, ranges=_ROUNDED_RANGES, ties=True)


@z.register_make_test_function()
def make_floor_direct_tests(options: z.Options) -> None:
    """Rounding down in 16-bit floats."""
    plain_set(options, "FLOOR", _HALVES, exact=True)


@z.register_make_test_function()
def make_round_tests(options: z.Options) -> None:
    """Rounding to the nearest integer, with ties going to the even one."""
    converted_set(options, "ROUND", tf.round, (-100, 100), ranges=_ROUNDED_RANGES, ties=True)


@z.register_make_test_function()
def make_round_direct_tests(options: z.Options) -> None:
    """Rounding to even in 16-bit floats."""
    plain_set(options, "ROUND", _HALVES, exact=True)


@z.register_make_test_function()
def make_sin_tests(options: z.Options) -> None:
    """Sines, of angles up to many turns."""
    converted_set(options, "SIN", tf.sin, ranges=_ANGLES)


@z.register_make_test_function()
def make_sin_direct_tests(options: z.Options) -> None:
    """Sines in float16."""
    plain_set(options, "SIN", ["float16"])


@z.register_make_test_function()
def make_cos_tests(options: z.Options) -> None:
    """Cosines, of angles up to many turns."""
    converted_set(options, "COS", tf.cos, ranges=_ANGLES)


@z.register_make_test_function()
def make_cos_direct_tests(options: z.Options) -> None:
    """Cosines in float16."""
    plain_set(options, "COS", ["float16"])


@z.register_make_test_function()
def make_exp_tests(options: z.Options) -> None:
    """Exponentials, up to where they overflow."""
    ranges = [(-0.001, 0.001), (-80, 80), (87, 88.7), (80, 120)]
    converted_set(options, "EXP", tf.exp, ranges=ranges, modes=MODES)


@z.register_make_test_function()
def make_exp_direct_tests(options: z.Options) -> None:
    """Quantized exponentials. A 16-bit table cannot follow the corner where it saturates, so those have room."""
    grids = [fitted("int8"), {"dtype": ["int16"], "span": [1, 7.3, 16], "share": [1.1]}]
    quantized_set(options, "EXP", grids)


@z.register_make_test_function()
def make_expm1_tests(options: z.Options) -> None:
    """exp(x) - 1, which the converter writes as just that."""
    converted_set(options, "EXP SUB", tf.math.expm1, (-2, 2), ranges=[(-12, 0), (3, 5)], specials=["nan"])


def _of_positive(options: z.Options, operator: str, lowest: int) -> None:
    """`lowest` is the least int16 input."""
    grids: list[Grid] = [
        {"dtype": ["int8"], ("span", "zero_point"): [(1, -128), (9.7, -128), (300, -77), (16, 0)], "share": [1, 0.6]},
        {"dtype": ["int16"], "span": [16, 23.7, 900], "lowest": [lowest], "share": [1.1]},
    ]
    quantized_set(options, operator, grids, positive=True)


@z.register_make_test_function()
def make_log_tests(options: z.Options) -> None:
    """Logarithms across the exponents, around 1, and of negative numbers."""
    converted_set(options, "LOG", tf.math.log, _POSITIVE, ranges=_POSITIVE_RANGES, modes=MODES, quantized_ranges=_LARGE)


@z.register_make_test_function()
def make_log_direct_tests(options: z.Options) -> None:
    """Quantized logarithms; at 16 bits, where the table is accurate."""
    _of_positive(options, "LOG", 2048)


@z.register_make_test_function()
def make_sqrt_tests(options: z.Options) -> None:
    """Square roots across the exponents, and of negative numbers."""
    converted_set(options, "SQRT", tf.sqrt, _POSITIVE, ranges=_POSITIVE_RANGES)


@z.register_make_test_function()
def make_sqrt_direct_tests(options: z.Options) -> None:
    """Quantized square roots."""
    _of_positive(options, "SQRT", 0)


@z.register_make_test_function()
def make_rsqrt_tests(options: z.Options) -> None:
    """Reciprocal square roots across the exponents, and of negative numbers."""
    converted_set(
        options, "RSQRT", tf.math.rsqrt, _POSITIVE, ranges=_POSITIVE_RANGES, modes=MODES, quantized_ranges=_LARGE
    )


@z.register_make_test_function()
def make_rsqrt_direct_tests(options: z.Options) -> None:
    """Quantized reciprocal square roots; at 16 bits, where the table is accurate."""
    _of_positive(options, "RSQRT", 2048)


@z.register_make_test_function()
def make_square_tests(options: z.Options) -> None:
    """Squares, up to where they overflow."""
    converted_set(options, "SQUARE", tf.square, ranges=[(-0.001, 0.001), (-3e19, 3e19)])


@z.register_make_test_function()
def make_reciprocal_tests(options: z.Options) -> None:
    """1 / x, as a division with a constant numerator."""
    ranges = [(-8, -0.5), (1e-30, 1e-28), (1e28, 1e30)]
    converted_set(options, "DIV", tf.math.reciprocal, _POSITIVE, ranges=ranges, specials=["nan"])


@z.register_make_test_function()
def make_is_finite_tests(options: z.Options) -> None:
    """x - x == 0, which a runtime must not simplify to true."""

    def build_graph(p: z.Parameters) -> z.Graph:
        values = np.resize(pointwise.listed_values(p, tf.float32), p["shape"])
        x = z.given_tensor("x", tf.float32, values)
        return [x], [tf.math.is_finite(x)]

    z.make_zip_of_tests(
        options,
        [{**pointwise.special(*pointwise.SPECIALS), "shape": RANKS[1:]}],
        build_graph,
        expected_ops=["SUB", "EQUAL"],
        tolerance=z.EXACT,  # a derived bound does not know that the two terms are one tensor
        constant_output=lambda p: "the limits are all finite" if p["kind"] == "limits" else None,
    )


def _complex_part(options: z.Options, operator: str, function: Callable[[tf.Tensor], tf.Tensor]) -> None:
    dtype: Grid = {"dtype": [tf.complex64, tf.complex128]}
    grids = [{**dtype, "shape": [*RANKS, [1]]}, {**dtype, **RESIZED}, {**dtype, "values": ["special"]}]

    def build_graph(p: z.Parameters) -> z.Graph:
        if p.get("values"):
            # The squares of these parts overflow and underflow, though the magnitudes do not.
            large = float(np.finfo(p["dtype"].as_numpy_dtype).max) / 8
            small = large**-0.75
            parts = [(3 * large, -4 * large), (-3 * small, 4 * small), (0, 0), (0, -2), (np.inf, 1), (1, -np.inf)]
            x = z.given_tensor("x", p["dtype"], [complex(*pair) for pair in [*parts, (np.nan, 1), (1, np.nan)]])
        else:
            x = input_tensor(p)
        return [x], [function(x)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=[operator])


@z.register_make_test_function()
def make_real_tests(options: z.Options) -> None:
    """Real parts."""
    _complex_part(options, "REAL", tf.math.real)


@z.register_make_test_function()
def make_imag_tests(options: z.Options) -> None:
    """Imaginary parts."""
    _complex_part(options, "IMAG", tf.math.imag)


@z.register_make_test_function()
def make_complex_abs_tests(options: z.Options) -> None:
    """Magnitudes of complex numbers."""
    _complex_part(options, "COMPLEX_ABS", tf.abs)


@z.register_make_test_function()
def make_zeros_like_tests(options: z.Options) -> None:
    """Zeros in a shape that is known only at run time, whatever the input holds."""
    grids = [
        {"dtype": [tf.float32, tf.int32, tf.int64], "shape": [*RANKS[1:], [2, 0, 3]]},
        {"dtype": [tf.float32], "values": ["special"]},  # multiplying by zero would give NaN
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        values = z.special_values(p["dtype"]) if p.get("values") else z.random_values(p["dtype"], p["shape"])
        x = z.given_tensor("x", p["dtype"], values, dynamic=True)
        return [x], [tf.raw_ops.ZerosLike(x=x)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["ZEROS_LIKE"], constant_output="it is all zeros")


@z.register_make_test_function()
def make_identity_tests(options: z.Options) -> None:
    """Operations that the converter drops, which leaves a model's input as its output, or one NEG."""
    functions = {
        "identity": tf.identity,
        "identity_n": lambda x: tf.identity_n([x, x])[1],
        "snapshot": lambda x: tf.raw_ops.Snapshot(input=x),
        "stop_gradient": tf.stop_gradient,
    }
    grids = [
        {"function": list(functions), "negated": [False, True], "shape": FEW_SHAPES},
        {
            "function": ["identity"],
            "negated": [False],
            "dtype": [tf.int8, tf.int32, tf.int64, tf.bool, tf.string],
            "shape": [[3, 17]],
        },
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x, function = input_tensor(p), functions[p["function"]]
        return [x], [function(-function(x) if p["negated"] else x)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=lambda p: ["NEG"] if p["negated"] else [])
