"""The integer arithmetic that quantized kernels share. Values are int64 arrays that hold 32-bit numbers."""

from typing import Any, Literal, get_args

import numpy as np

from opzip.tensors import Array

# LiteRT's reference kernels; TFLite Micro's; and TFLite Micro's when they are built to round once.
Rounding = Literal["litert", "tflm", "single"]
ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)


def multiplier_and_shift(real: Any) -> tuple[Array, Array]:
    """`real` as multiplier * 2^(shift - 31), with the multiplier's top bit set. It is 0 if the shift would pass -31."""
    fraction, shift = np.frexp(np.asarray(real, np.float64))
    multiplier = np.trunc(fraction * 2**31 + np.copysign(0.5, fraction)).astype(np.int64)
    carried = multiplier == 2**31
    multiplier, shift = np.where(carried, 2**30, multiplier), shift.astype(np.int64) + carried
    return np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift)


def high_product(a: Any, b: Any) -> Array:
    """a * b / 2^31, with ties rounded up."""
    return np.minimum((a * b + 2**30) >> 31, 2**31 - 1)


def shift_right(values: Any, bits: Any) -> Array:
    """values / 2^bits, with ties rounded away from zero."""
    return (values + ((1 << bits) >> 1) - ((values < 0) & (bits > 0))) >> bits


def rescale_twice(values: Array, real: Any) -> Array:
    """values * real, rounded after the multiplication and again after the shift."""
    return scale_twice(values, *multiplier_and_shift(real))


def scale_twice(values: Array, multiplier: Any, shift: Any) -> Array:
    return shift_right(high_product(values, multiplier << np.maximum(shift, 0)), np.maximum(-shift, 0))


def rescale_once(values: Array, real: Any) -> Array:
    """values * real, with ties rounded up."""
    return scale_once(values, *multiplier_and_shift(real))


def scale_once(values: Array, multiplier: Any, shift: Any) -> Array:
    return (values * multiplier + (1 << (30 - shift))) >> (31 - shift)
