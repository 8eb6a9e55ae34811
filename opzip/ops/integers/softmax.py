"""SOFTMAX in integers."""

import functools
import math

import numpy as np

from opzip.ops.call import Call
from opzip.ops.fixed_point import Rounding, high_product, multiplier_and_shift, shift_right
from opzip.ops.integers.fractions import exp_of_negative, one_over_one_plus
from opzip.ops.integers.pointwise import (
    ALL,
    SIGNED,
    by_table,
    kernel,
    require,
    require_symmetric_int16,
    rescale,
    scale,
    store,
    zero_point,
)
from opzip.ops.integers.tables import int16_table, interpolate, library
from opzip.ops.prepared import Fields, is_quantized, scaling
from opzip.tensors import Array, integer_limits


@kernel(litert=(*ALL, ("int8", "int16"), ("uint8", "int16")), micro=(*SIGNED, ("int8", "int16")))
def softmax(op: Call, rounding: Rounding, x: Array) -> Array:
    require(x.ndim and x.size)
    output = op.outputs[0]
    low, high = (0, 32767) if op.dtype() == "int16" else integer_limits(output.dtype)
    # Kernels assume the output's quantization.
    require(zero_point(output) == low and math.isclose(scale(output), 1 / (high - low + 1), rel_tol=1e-3))
    # The difference of two signed values may wrap, and is right when it is read as unsigned.
    below_maximum = (x.max(-1, keepdims=True) - x).view(f"u{x.itemsize}")
    return store(op, (_of_int16 if op.dtype() == "int16" else _of_bytes)(op, rounding, below_maximum))


def prepare_softmax(op: Call) -> Fields:
    *rows, depth = op.inputs[0].shape
    fields: Fields = {"rows": math.prod(rows), "depth": depth}
    if not is_quantized(op):
        return fields
    if op.dtype() == "int16":
        exp, reciprocal = (table.astype(np.int16) for table in _int16_tables(np.float32))
        return fields | scaling(_to_exponent(op)) | {"exp_table": exp, "reciprocal_table": reciprocal}
    to_exponent = min(_to_exponent(op), 2**31 - 1)
    return fields | scaling(to_exponent) | {"diff_min": -_reach(to_exponent)}


def _to_exponent(op: Call) -> float:
    """From the input's steps to the exponent's: those of the table at 16 bits."""
    step = 10 / 65535 if op.dtype() == "int16" else 2**-26
    return float(np.float32(op.options.beta)) * scale(op.inputs[0]) / step


def _reach(to_exponent: float) -> int:
    """Terms further below the maximum count as 0."""
    return 31 << 26 >> max(int(multiplier_and_shift(to_exponent)[1]), 0)


def _highest_bit(sums: Array) -> Array:
    return np.frexp(sums)[1].astype(np.int64) - 1


def _of_bytes(op: Call, rounding: Rounding, below_maximum: Array) -> Array:
    """Exponents have 26 bits after the point, and sums 19."""
    to_exponent = _to_exponent(op)
    require(1 < to_exponent < 2**30 - 1)
    reach = _reach(to_exponent)

    def power(distance: Array) -> Array:
        exponent = rescale(rounding, -np.minimum(distance.astype(np.int64), reach), to_exponent)
        return exp_of_negative(exponent, 26) * (distance <= reach)

    powers = by_table(power, below_maximum)
    sums = ((powers + 2**11) >> 12).sum(-1, keepdims=True)
    top = _highest_bit(sums)
    shift = top - 19 + 31 - (16 if op.outputs[0].dtype == "int16" else 8)
    require(top.max() < 31 and shift.max() <= 31)  # from a sum of 512, an 8-bit kernel aborts
    return shift_right(high_product(one_over_one_plus((sums << (31 - top)) - 2**31), powers), shift)


@functools.cache
def _int16_tables(real: type) -> tuple[Array, Array]:
    """exp(x) from -10 to 0, and 1 / (1 + x) from 0 to 1."""
    exp = np.exp if real is float else functools.partial(library, np.exp)
    return (
        int16_table(exp, real(10) / 65535, 32767, real(2) / 65535),
        int16_table(lambda x: 1 / (1 + x), real(1) / 65535, -32768, real(2) / 65535),
    )


def _of_int16(op: Call, rounding: Rounding, below_maximum: Array) -> Array:
    require_symmetric_int16(op)
    to_table = _to_exponent(op)
    require(to_table >= 0)
    exp, reciprocal = _int16_tables(float if rounding == "litert" else np.float32)

    def power(distance: Array) -> Array:
        return interpolate(exp, np.maximum(rescale(rounding, -distance.astype(np.int64), to_table) + 32767, -32768))

    powers = by_table(power, below_maximum)
    sums = powers.sum(-1, keepdims=True)
    top = _highest_bit(sums)
    require(top.max() < 31)
    from_1_to_2 = ((sums << (30 - top)) + 2**13) >> 14  # with 16 bits after the point
    return shift_right(powers * interpolate(reciprocal, np.minimum(from_1_to_2 - 3 * 2**15, 32767)), top)
