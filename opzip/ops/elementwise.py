"""What the families that work element by element share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.record import Unspecified
from opzip.tensors import Array, integer_limits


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


def any_nan(_: Call, *operands: Array) -> bool:
    return any(operand.dtype.kind == "f" and np.isnan(operand).any() for operand in operands)
