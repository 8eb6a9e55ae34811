"""What the integer kernels that work element by element share."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.model.graph import Tensor
from opzip.ops.call import Call
from opzip.ops.fixed_point import Rounding, multiplier_and_shift, rescale_once, rescale_twice
from opzip.tensors import Array, integer_limits

Kernel = Callable[..., Array]
BYTES = ("int8", "uint8")
SIGNED = ("int8", "int16")
ALL = (*BYTES, "int16")


class NoAnswer(Exception):
    """The kernel refuses these operands, has a defect on them, or leaves them to the C library's last bit."""


def require(condition: Any) -> None:
    if not condition:
        raise NoAnswer


def kernel(litert: tuple[Any, ...], micro: tuple[Any, ...]) -> Callable[[Kernel], Callable[..., Array | None]]:
    """Makes a record's `integers`, given each runtime's types: one for all tensors, or a tuple with the output last."""

    def decorate(compute: Kernel) -> Callable[..., Array | None]:
        @functools.wraps(compute)
        def integers(op: Call, rounding: Rounding, *stored: Array) -> Array | None:
            types = tuple(tensor.dtype for tensor in [*op.inputs, *op.outputs])
            known = litert if rounding == "litert" else micro
            if types not in known and (types[0] not in known or len(set(types)) > 1):
                return None
            try:
                return compute(op, rounding, *stored)
            except NoAnswer:
                return None

        return integers

    return decorate


def scale(tensor: Tensor) -> float:
    """As a file stores it."""
    if not tensor.quantization or len(tensor.quantization.scale) != 1 or not tensor.quantization.scale[0] > 0:
        raise NoAnswer
    return float(np.float32(tensor.quantization.scale[0]))


def zero_point(tensor: Tensor) -> int:
    return tensor.quantization.zero_point[0] if tensor.quantization and tensor.quantization.zero_point else 0


def require_symmetric_int16(op: Call) -> None:
    require(not any(tensor.dtype == "int16" and zero_point(tensor) for tensor in [*op.inputs, *op.outputs]))


def steps(tensor: Tensor, stored: Array) -> Array:
    """From the zero point."""
    return np.subtract(stored, zero_point(tensor), dtype=np.int64)


def store(op: Call, steps: Array, limits: tuple[int, int] | None = None) -> Array:
    output = op.outputs[0]
    low, high = limits or integer_limits(output.dtype)
    return np.clip(steps + zero_point(output), low, high).astype(output.dtype)


def rescale(rounding: Rounding, values: Array, real: Any) -> Array:
    """values * real. A kernel that rounds twice first shifts the values left, and they must still fit 32 bits."""
    require(real < 2**30)
    if real >= 0.5 and values.size:
        growth = real if rounding == "single" else 2.0 ** max(int(multiplier_and_shift(real)[1]), 0)
        require(max(-int(values.min()), int(values.max())) * float(growth) < 2**31 - 2**16)
    return (rescale_once if rounding == "single" else rescale_twice)(values, real)


def by_table(function: Callable[[Array], Array], stored: Array) -> Array:
    """Evaluates an elementwise function just once for each value between the extremes, where those are fewer."""
    if stored.size <= 256:
        return function(stored)
    low, high = int(stored.min()), int(stored.max())
    if stored.itemsize > 2 or high - low >= stored.size:
        return function(stored)
    values = np.arange(low, high + 1).astype(stored.dtype)
    results = function(values)
    table = np.empty(1 << 8 * stored.itemsize, results.dtype)
    table[values] = results
    return table.take(stored.view(f"u{stored.itemsize}"))


def nearest(values: Array) -> Array:
    """Whole numbers of the same float type, with ties rounded away from zero."""
    whole = np.trunc(values)
    return whole + np.trunc(2 * (values - whole))


def high_product_16(a: Any, b: Any) -> Array:
    """a * b / 2^15 in 16 bits, with ties rounded up."""
    return np.minimum((a * b + 2**14) >> 15, 2**15 - 1)


def power_of_two(scale: float) -> int | None:
    """The exponent, if kernels take the scale for a power of two, as they do within 0.07%."""
    exponent = math.log2(scale)
    distance = abs(exponent - round(exponent))
    require(abs(distance - 1e-3) > 1e-5)  # their logarithm is a float32
    return round(exponent) if distance < 1e-3 else None
