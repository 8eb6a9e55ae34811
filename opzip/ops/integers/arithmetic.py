"""ADD, SUB, MUL and QUANTIZE in integers."""

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation

from opzip.ops.call import Call
from opzip.ops.fixed_point import Rounding, shift_right
from opzip.ops.fused import LIMITS, stored_limits
from opzip.ops.integers.pointwise import (
    ALL,
    BYTES,
    SIGNED,
    by_table,
    high_product_16,
    kernel,
    nearest,
    power_of_two,
    require,
    require_symmetric_int16,
    rescale,
    scale,
    steps,
    store,
)
from opzip.ops.prepared import Fields, is_quantized, scaling
from opzip.tensors import Array, integer_limits


def _activate_and_store(op: Call, result: Array) -> Array:
    require(op.options.fusedActivationFunction in (Activation.NONE, *LIMITS))  # the kernels ignore the others
    return store(op, result, stored_limits(op))


def _shifts(op: Call, rounding: Rounding) -> list[int] | None:
    """For LiteRT's int16 kernel that only shifts, if the options and the scales choose it."""
    if rounding != "litert" or op.dtype() != "int16" or not op.operator.option("potScaleInt16"):
        return None
    a, b, y = (power_of_two(scale(tensor)) for tensor in [*op.inputs, *op.outputs])
    if a is None or b is None or y is None:
        return None
    require(max(a, b) == y and min(a, b) > y - 16)
    return [y - a, y - b]


def _common_scale(op: Call) -> tuple[int, list[float], float]:
    """Both terms go to a scale so fine that their roundings hardly count, with a bit to spare for the carry."""
    scales = [scale(tensor) for tensor in op.inputs]
    common, bits = 2 * max(scales), 15 if op.dtype() == "int16" else 20
    return bits, [own / common for own in scales], common / (2**bits * scale(op.outputs[0]))


def _product_ratio(op: Call) -> float:
    return scale(op.inputs[0]) * scale(op.inputs[1]) / scale(op.outputs[0])


def prepare_sum(op: Call) -> Fields:
    if not is_quantized(op):
        return {}
    bits, shares, to_output = _common_scale(op)
    return {"left_shift": bits} | scaling(shares, "input_") | scaling(to_output)


def prepare_product(op: Call) -> Fields:
    return scaling(_product_ratio(op)) if is_quantized(op) else {}


def _sum(op: Call, rounding: Rounding, combine: np.ufunc, a: Array, b: Array) -> Array:
    require_symmetric_int16(op)
    if shifts := _shifts(op, rounding):
        require(combine is np.subtract or a.shape == b.shape)  # ADD aborts on a broadcast
        terms = [shift_right(stored.astype(np.int64), bits) for stored, bits in zip((a, b), shifts, strict=True)]
        return _activate_and_store(op, combine(*terms))

    bits, shares, to_output = _common_scale(op)
    require(to_output < 1 or (to_output > 1 and rounding == "litert" and combine is np.subtract))

    def term(position: int, stored: Array) -> Array:
        tensor, share = op.inputs[position], shares[position]
        return by_table(lambda x: rescale(rounding, steps(tensor, x) << bits, share), stored)

    return _activate_and_store(op, rescale(rounding, combine(term(0, a), term(1, b)), to_output))


@kernel(litert=ALL, micro=SIGNED)
def add(op: Call, rounding: Rounding, a: Array, b: Array) -> Array:
    return _sum(op, rounding, np.add, a, b)


@kernel(litert=ALL, micro=SIGNED)
def sub(op: Call, rounding: Rounding, a: Array, b: Array) -> Array:
    return _sum(op, rounding, np.subtract, a, b)


@kernel(litert=(*ALL, *(("int16", "int16", dtype) for dtype in BYTES)), micro=SIGNED)
def mul(op: Call, rounding: Rounding, a: Array, b: Array) -> Array:
    require_symmetric_int16(op)
    ratio = _product_ratio(op)
    a, b = map(steps, op.inputs, (a, b))
    if op.dtype() == op.outputs[0].dtype:
        return _activate_and_store(op, rescale(rounding, a * b, ratio))
    require(ratio == 2**-23 and a.shape == b.shape)  # the narrowing kernel, of an LSTM cell, reads no scales
    return _activate_and_store(op, shift_right(high_product_16(a, b), 8))


_BOTH_CONVERT = (
    *SIGNED,
    *((source, target) for source in ("float32", "int32") for target in SIGNED),
    ("int8", "uint8"),
    ("int8", "int16"),
    ("uint8", "int8"),
    ("int16", "int8"),
    ("int16", "int32"),
)


@kernel(
    litert=(*_BOTH_CONVERT, "uint8", ("uint8", "int16"), ("float32", "uint8"), ("float32", "int4")),
    micro=(*_BOTH_CONVERT, ("int8", "int32")),
)
def quantize(op: Call, rounding: Rounding, x: Array) -> Array:
    source, target = op.inputs[0], op.outputs[0]
    if source.dtype != "float32":
        ratio = scale(source) / scale(target)
        return by_table(lambda x: store(op, rescale(rounding, steps(source, x), ratio)), x)
    how = target.quantization
    assert how
    require(len(how.scale) == 1 or (rounding == "litert" and target.dtype in ALL))
    along = [-1 if axis == how.axis else 1 for axis in range(x.ndim)] if len(how.scale) > 1 else []
    rounded = nearest(x / np.array(how.scale, np.float32).reshape(along))
    require((abs(rounded) < 2**31 - 2**16).all())  # the kernels convert to int32 before they clamp
    return np.clip(rounded.astype(np.int32) + np.reshape(how.zero_point or 0, along), *integer_limits(target.dtype))
