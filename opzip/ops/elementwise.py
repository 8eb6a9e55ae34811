"""What the families that work element by element share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.record import Unspecified
from opzip.tensors import Array, integer_limits

# The scales and zero points that the specification fixes for results from 0 to 1, and from -1 to 1.
PROBABILITY = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}
SIGNED_UNIT = {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)}


def of_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """The reference of an operator that has no options."""
    return lambda _, *operands: function(*operands)


def wraps(function: Callable[..., Any], *operands: Array) -> bool:
    if operands[0].dtype.kind != "i":
        return False
    # A result that wraps is a multiple of 2^bits from the true one, which dwarfs the rounding of float64.
    error = function(*(operand.astype(np.float64) for operand in operands)) - function(*operands)
    return bool((abs(error) > np.iinfo(operands[0].dtype).max).any())


def signed_overflow(function: Callable[..., Any]) -> Unspecified:
    return Unspecified("signed overflow", lambda _, *operands: wraps(function, *operands))


FAR_SHIFT = Unspecified(
    "a shift by a negative count, or by the type's width or more",
    lambda _, x, bits: ((bits < 0) | (bits >= 8 * x.itemsize)).any(),
)


def beyond_a_table(function: Callable[[Call, Array], Array]) -> Unspecified:
    def applies(op: Call, x: Array) -> bool:
        output = op.outputs[0]
        if output.dtype != "int16" or not output.quantization:
            return False
        low, high = integer_limits("int16")
        steps = output.quantization.in_steps(np.asarray(function(op, x)))
        return bool(((steps < low - 1) | (steps > high + 1)).any())

    return Unspecified("a 16-bit result that saturates, which no table can follow", applies)


def erfc(x: Array) -> Array:
    """NumPy has none. Mapping the C library's runs no Python, and is as fast as a polynomial of that accuracy."""
    return np.fromiter(map(math.erfc, x.ravel().data), np.float64, x.size).reshape(x.shape)


def any_nan(_: Call, *operands: Array) -> bool:
    return any(operand.dtype.kind == "f" and np.isnan(operand).any() for operand in operands)
