"""The activation operators in integers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.elementwise import PROBABILITY, SIGNED_UNIT, erfc
from opzip.ops.fixed_point import Rounding, multiplier_and_shift, shift_right
from opzip.ops.fused import stored_limits
from opzip.ops.integers.fractions import ONE, exp_of_negative, one_over_one_plus, two_over_one_plus
from opzip.ops.integers.pointwise import (
    ALL,
    BYTES,
    SIGNED,
    by_table,
    high_product_16,
    kernel,
    power_of_two,
    require,
    require_symmetric_int16,
    rescale,
    scale,
    steps,
    store,
    zero_point,
)
from opzip.ops.integers.tables import Library, logistic_table, tabulated
from opzip.tensors import Array


def _by_steps(op: Call, function: Callable[[Array], Array], x: Array, limits: tuple[int, int] | None = None) -> Array:
    """Applies a function from the input's steps to the output's, both counted from the zero point."""
    require_symmetric_int16(op)
    return by_table(lambda x: store(op, function(steps(op.inputs[0], x)), limits), x)


def _clamp(op: Call, rounding: Rounding, x: Array, low: float, high: float | None) -> Array:
    ratio = scale(op.inputs[0]) / scale(op.outputs[0])
    require((high or 0) / scale(op.outputs[0]) < 2**31 - 2**16)  # a limit is converted to int32
    return _by_steps(op, lambda x: rescale(rounding, x, ratio), x, stored_limits(op, (low, high)))


@kernel(litert=ALL, micro=SIGNED)
def relu(op: Call, rounding: Rounding, x: Array) -> Array:
    return _clamp(op, rounding, x, 0, None)


@kernel(litert=ALL, micro=SIGNED)
def relu6(op: Call, rounding: Rounding, x: Array) -> Array:
    require(rounding == "litert" or op.inputs[0].quantization == op.outputs[0].quantization)  # Micro does not rescale
    return _clamp(op, rounding, x, 0, 6)


@kernel(litert=BYTES, micro=())
def relu_n1_to_1(op: Call, rounding: Rounding, x: Array) -> Array:
    return _clamp(op, rounding, x, -1, 1)


@kernel(litert=BYTES, micro=())
def relu_0_to_1(op: Call, rounding: Rounding, x: Array) -> Array:
    return _clamp(op, rounding, x, 0, 1)


@kernel(litert=ALL, micro=SIGNED)
def leaky_relu(op: Call, rounding: Rounding, x: Array) -> Array:
    source, target, alpha = scale(op.inputs[0]), scale(op.outputs[0]), float(np.float32(op.options.alpha))

    def leak(x: Array) -> Array:
        below = rescale(rounding, np.minimum(x, 0), source * abs(alpha) / target)
        return rescale(rounding, np.maximum(x, 0), source / target) + (-below if alpha < 0 else below)

    return _by_steps(op, leak, x)


@kernel(litert=(*BYTES, ("int16", "int8", "int16")), micro=("int8", ("int16", "int8", "int16")))
def prelu(op: Call, rounding: Rounding, x: Array, alpha: Array) -> Array:
    source, slope, target = map(scale, [*op.inputs, *op.outputs])
    x, alpha = map(steps, op.inputs, (x, alpha))
    below = rescale(rounding, np.minimum(x, 0) * alpha, source * slope / target)
    return store(op, rescale(rounding, np.maximum(x, 0), source / target) + below)


def _multiplier_16(real: Any) -> tuple[int, int]:
    multiplier, shift = map(int, multiplier_and_shift(real))
    require(-16 < shift < 31)
    return min((multiplier + 2**15) >> 16, 2**15 - 1), shift


@kernel(litert=BYTES, micro=("int8",))
def hard_swish(op: Call, rounding: Rounding, x: Array) -> Array:
    """In 16 bits: x on the output's scale, times a gate that rises from 0 at -3 to 1 at 3."""
    fine = (np.float32 if rounding == "litert" else float)(scale(op.inputs[0])) / 128  # so the ratios have that type
    to_output, output_shift = _multiplier_16(fine / scale(op.outputs[0]))
    to_gate, gate_shift = _multiplier_16(fine / (3 / 32768))
    require(output_shift <= 0)

    def swish(x: Array) -> Array:
        x = x << 7
        if gate_shift > 0:  # the last bit of the shift comes after the product, so that only results saturate
            thirds = 2 * high_product_16(np.clip(x << (gate_shift - 1), -32768, 32767), to_gate)
        else:
            thirds = shift_right(high_product_16(x, to_gate), -gate_shift)
        product = ((np.clip(thirds, -32768, 32767) + 32768) >> 1) * high_product_16(x, to_output)
        result = shift_right(np.sign(product) * (abs(product) >> 15), -output_shift)
        require((result + zero_point(op.outputs[0]) < 2**15).all())
        return result

    return _by_steps(op, swish, x)


def _require_output(op: Call, fixed: dict[str, tuple[float, int]]) -> None:
    output = op.outputs[0]
    require((scale(output), zero_point(output)) == fixed[output.dtype])


def _exp_of_magnitude(op: Call, rounding: Rounding, x: Array, factor: int) -> Array:
    """exp(-factor * |x|) as a fraction. It is 0 for an x that may not fit four bits before the point."""
    to_fixed = scale(op.inputs[0]) * 2**27
    require(1 <= to_fixed < 2**30)
    reach = 15 << 27 >> int(multiplier_and_shift(to_fixed)[1])
    fixed = rescale(rounding, np.clip(x, -reach, reach), to_fixed)
    return exp_of_negative(-abs(fixed), 28 - factor) * (abs(x) < reach)


def _table_place(op: Call, x: Array, exact_exponents: tuple[int, ...]) -> Array:
    """An int16 input in units of 1 / (3 * 2^12)."""
    source = scale(op.inputs[0])
    if (exponent := power_of_two(source)) in exact_exponents:
        return x * 3 << (exponent + 12)
    real, shift = source * 3 * 2**12, 0
    while real * 2**shift <= 32767 / 2:
        shift += 1
    require(real < 2**15 and shift < 31)
    return (x * int(real * 2**shift) + (1 << shift >> 1)) >> shift


def _logistic_by_table(place: Array, bits: int, beyond: int) -> Array:
    """Of the magnitude, with 16 + `bits` bits after the point. The place has `bits` bits between entries."""
    table, (entry, offset) = logistic_table(), np.divmod(np.abs(place), 1 << bits)
    start, end = table.take(entry, mode="clip"), table.take(entry + 1, mode="clip")
    return np.where(entry < 255, (start << bits) + offset * (end - start), beyond)


@kernel(litert=ALL, micro=SIGNED)
def logistic(op: Call, rounding: Rounding, x: Array) -> Array:
    def of_int16(x: Array) -> Array:
        place = _table_place(op, x, (-12,))
        upper = (_logistic_by_table(place, 9, 32767 << 10) + 2**9) >> 10
        return np.where(place < 0, 2**15 - upper, upper)

    def of_int8(x: Array) -> Array:
        upper = one_over_one_plus(_exp_of_magnitude(op, rounding, x, 1))
        return shift_right(np.where(x < 0, ONE - upper, upper), 23)

    _require_output(op, PROBABILITY)
    if rounding == "litert" and op.dtype() in BYTES:
        return tabulated(op, lambda library, x: 1 / (1 + library(np.exp, -x)), x)
    return _by_steps(op, of_int16 if op.dtype() == "int16" else of_int8, x)


@kernel(litert=ALL, micro=SIGNED)
def tanh(op: Call, rounding: Rounding, x: Array) -> Array:
    def of_int16(x: Array) -> Array:
        place = _table_place(op, x, (-12, -11))
        return np.sign(place) * shift_right(_logistic_by_table(place, 8, 65535 << 8) - 2**23, 8)

    def of_int8(x: Array) -> Array:
        return np.sign(x) * shift_right(two_over_one_plus(_exp_of_magnitude(op, rounding, x, 2)) - 2**29, 22)

    if rounding == "litert" and op.dtype() in BYTES:
        return tabulated(op, lambda library, x: library(np.tanh, x), x)
    _require_output(op, SIGNED_UNIT)
    return _by_steps(op, of_int16 if op.dtype() == "int16" else of_int8, x)


@kernel(litert=("int8",), micro=("int8",))
def elu(op: Call, rounding: Rounding, x: Array) -> Array:
    def function(library: Library, x: Array) -> Array:
        return np.where(x < 0, library(np.expm1, x) if rounding == "litert" else library(np.exp, x) - 1, x)

    return tabulated(op, function, x)


@kernel(litert=ALL, micro=())
def gelu(op: Call, _: Rounding, x: Array) -> Array:
    def function(library: Library, x: Array) -> Array:
        if op.options.approximate:
            return 0.5 * x * (1 + library(np.tanh, math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * library(erfc, x * -math.sqrt(0.5))

    return tabulated(op, function, x)
