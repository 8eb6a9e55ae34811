"""Mathematical functions at the types and scales that the converter does not choose."""

from collections.abc import Callable

import numpy as np

import zip_test_utils as z
from op_tests._support.pointwise import Grid, fitted, plain_pointwise, quantized_pointwise, rescaled

_HALVES = ["float16", "bfloat16"]


def _of_positive(options: z.Options, operator: str, definition: Callable[[z.Array], z.Array], lowest: int) -> None:
    """`lowest` is the least int16 input."""
    grids: list[Grid] = [
        {"dtype": ["int8"], ("span", "zero_point"): [(1, -128), (9.7, -128), (300, -77), (16, 0)], "share": [1, 0.6]},
        {"dtype": ["int16"], "span": [16, 23.7, 900], "lowest": [lowest], "share": [1.1]},
    ]
    quantized_pointwise(options, operator, definition, grids, positive=True)


@z.register_make_test_function()
def make_abs_direct_tests(options: z.Options) -> None:
    """Quantized magnitudes, rescaled and not. That of the lowest value saturates."""
    quantized_pointwise(options, "ABS", np.abs, rescaled("int8", "int16"))


@z.register_make_test_function()
def make_neg_direct_tests(options: z.Options) -> None:
    """Negation of narrow integers and floats."""
    plain_pointwise(options, "NEG", np.negative, ["int8", "int16", *_HALVES], exact=True)


@z.register_make_test_function()
def make_floor_direct_tests(options: z.Options) -> None:
    """Rounding down in 16-bit floats."""
    plain_pointwise(options, "FLOOR", np.floor, _HALVES, exact=True)


@z.register_make_test_function()
def make_round_direct_tests(options: z.Options) -> None:
    """Rounding to even in 16-bit floats."""
    plain_pointwise(options, "ROUND", np.rint, _HALVES, exact=True)


@z.register_make_test_function()
def make_sin_direct_tests(options: z.Options) -> None:
    """Sines in float16."""
    plain_pointwise(options, "SIN", np.sin, ["float16"])


@z.register_make_test_function()
def make_cos_direct_tests(options: z.Options) -> None:
    """Cosines in float16."""
    plain_pointwise(options, "COS", np.cos, ["float16"])


@z.register_make_test_function()
def make_exp_direct_tests(options: z.Options) -> None:
    """Quantized exponentials. A 16-bit table cannot follow the corner where it saturates, so those have room."""
    grids = [fitted("int8"), {"dtype": ["int16"], "span": [1, 7.3, 16], "share": [1.1]}]
    quantized_pointwise(options, "EXP", np.exp, grids)


@z.register_make_test_function()
def make_log_direct_tests(options: z.Options) -> None:
    """Quantized logarithms; at 16 bits, where the table is accurate."""
    _of_positive(options, "LOG", np.log, 2048)


@z.register_make_test_function()
def make_rsqrt_direct_tests(options: z.Options) -> None:
    """Quantized reciprocal square roots; at 16 bits, where the table is accurate."""
    _of_positive(options, "RSQRT", lambda x: x**-0.5, 2048)


@z.register_make_test_function()
def make_sqrt_direct_tests(options: z.Options) -> None:
    """Quantized square roots."""
    _of_positive(options, "SQRT", np.sqrt, 0)
