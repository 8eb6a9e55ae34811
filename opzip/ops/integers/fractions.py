"""The exponential and the reciprocal in 32-bit fixed point. A fraction has 31 bits after the point."""

import math

import numpy as np

from opzip.ops.fixed_point import high_product, shift_right
from opzip.tensors import Array

ONE = 2**31 - 1  # as near as a fraction gets


def _fixed(real: float, bits: int = 31) -> int:
    return round(real * 2**bits)


def exp_of_negative(x: Array, bits: int) -> Array:
    """exp(x) as a fraction, for x <= 0 with `bits` bits after the point."""
    quarter = 1 << (bits - 2)
    part = (x & (quarter - 1)) - quarter  # from -1/4 to 0
    # Taylor's series around -1/8, to the fourth power.
    d = (part << (31 - bits)) + _fixed(1 / 8)
    square = high_product(d, d)
    higher = high_product(shift_right(high_product(square, square), 2) + high_product(square, d), _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    result = centre + high_product(centre, d + shift_right(higher + square, 1))
    # Each bit of the whole quarters that are left brings a factor.
    for bit in range(bits - 2, 31):
        factor = _fixed(math.exp(-(2.0 ** (bit - bits))))
        result = np.where((part - x) >> bit & 1, high_product(result, factor), result)
    return np.where(x == 0, ONE, result)


def two_over_one_plus(fraction: Array) -> Array:
    """2 / (1 + x) with 29 bits after the point, by three steps of Newton's method from the best straight line."""
    half = (fraction + ONE + 1) >> 1
    estimate = _fixed(48 / 17, 29) + high_product(half, _fixed(-32 / 17, 29))
    for _ in range(3):
        estimate = estimate + 4 * high_product(estimate, 2**29 - high_product(half, estimate))
    return estimate


def one_over_one_plus(fraction: Array) -> Array:
    return np.minimum(2 * two_over_one_plus(fraction), ONE)
