"""Convolutions and matrix products. Each takes its operator's own `multiply`: float64 sums integers exactly."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

from opzip.model.graph import Tensor
from opzip.ops.call import Call
from opzip.ops.fixed_point import Rounding, multiplier_and_shift, rescale_once, rescale_twice
from opzip.ops.fused import stored_limits
from opzip.ops.prepared import Fields, is_quantized, scaling
from opzip.ops.weighted import types
from opzip.tensors import Array, integer_limits, round_away

Multiply = Callable[[Call, Array, Array], Array]
Types = tuple[str, str, str]  # of the input, the weights and the result

UINT8: Types = ("uint8", "uint8", "uint8")
INT8: Types = ("int8", "int8", "int8")
INT8_INT4: Types = ("int8", "int4", "int8")
INT16_INT8: Types = ("int16", "int8", "int16")
INT16_INT4: Types = ("int16", "int4", "int16")
INT16: Types = ("int16", "int16", "int16")
_FULLY_CONNECTED = {UINT8, INT8, INT8_INT4, INT16_INT8, INT16_INT4, INT16, ("uint8", "uint8", "int16")}
_FULLY_CONNECTED |= {("int8", "int2", "int8"), ("int16", "int2", "int16")}


def conv_2d(multiply: Multiply, op: Call, rounding: Rounding, *stored: Any) -> Array | None:
    kernels = {INT8, INT8_INT4, INT16_INT8} | ({UINT8, INT16_INT4} if rounding == "litert" else set())
    return _convolution(multiply, op, rounding, kernels, _sums_in_64_bits(op, 2), *stored)


def depthwise_conv_2d(multiply: Multiply, op: Call, rounding: Rounding, *stored: Any) -> Array | None:
    # LiteRT accepts INT16_INT4, but does not unpack the weights.
    kernels = {INT8, INT8_INT4} | ({UINT8} if rounding == "litert" else set())
    kernels |= {INT16_INT8} if op.dtype(2) != "int32" else set()
    return _convolution(multiply, op, rounding, kernels, op.dtype() == "int16", *stored)


def transpose_conv(
    multiply: Callable[..., Array],
    op: Call,
    rounding: Rounding,
    shape: Array,
    weights: Array,
    x: Array,
    bias: Any = None,
) -> Array | None:
    def to_shape(op: Call, x: Array, weights: Array) -> Array:
        return multiply(op, shape, weights, x)

    kernels = {INT8} | ({UINT8} if rounding == "litert" else set())
    kernels |= {INT16_INT8} if rounding == "litert" or op.dtype(3) != "int32" else set()
    is_wide = _sums_in_64_bits(op, 3) if rounding == "litert" else op.dtype(2) == "int16"
    return _convolution(to_shape, op, rounding, kernels, is_wide, x, weights, bias, data=2)


def fully_connected(
    multiply: Multiply, op: Call, rounding: Rounding, x: Array, weights: Array, bias: Array | None = None
) -> Array | None:
    kernels = _FULLY_CONNECTED if rounding == "litert" else {INT8, INT8_INT4, INT16_INT8}
    if not _has_kernel(op, kernels) or op.options.weightsFormat or op.inputs[1].sparsity:
        return None
    if rounding != "litert" and types(op) == INT8_INT4 and len(op.inputs[1].quantization.scale) > 1:
        return None  # TFLite Micro refuses 4-bit weights with a scale for each channel
    sums, ratio = _sums(multiply, op, x, weights, bias), _ratio(op)
    if rounding == "litert" and types(op) != INT16:  # alone among these kernels, it multiplies by a double
        return _store(op, round_away(sums * ratio), stored_limits(op))
    is_wide = types(op) == INT16 or _sums_in_64_bits(op, 2)
    return _store(op, _rescale(sums, ratio, rounding, is_wide), stored_limits(op))


def batch_matmul(multiply: Multiply, op: Call, rounding: Rounding, a: Array, b: Array) -> Array | None:
    kernels = {INT8, INT16} | ({INT16_INT8} if rounding == "litert" else set())
    if not _has_kernel(op, kernels) or len(op.inputs[1].quantization.scale) > 1:
        return None
    steps = _rescale(_sums(multiply, op, a, b), _ratio(op), rounding, op.dtype() == "int16")
    return _store(op, steps, integer_limits(op.outputs[0].dtype))


def prepare(op: Call, channels: int, data: int = 0) -> Fields:
    return scaling(np.broadcast_to(_ratio(op, data), channels)) if is_quantized(op) else {}


def _convolution(
    multiply: Multiply,
    op: Call,
    rounding: Rounding,
    kernels: Collection[Types],
    is_wide: bool,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    data: int = 0,
) -> Array | None:
    if not _has_kernel(op, kernels, data) or (op.dtype(1) != "uint8" and any(op.inputs[1].quantization.zero_point)):
        return None
    steps = _rescale(_sums(multiply, op, x, weights, bias, data), _ratio(op, data), rounding, is_wide)
    return _store(op, steps, stored_limits(op))


def _has_kernel(op: Call, kernels: Collection[Types], data: int = 0) -> bool:
    return types(op, data) in kernels and bool(op.inputs[data].quantization and op.inputs[1].quantization)


def _sums_in_64_bits(op: Call, bias: int) -> bool:
    if op.dtype(bias):
        return op.dtype(bias) == "int64"
    return op.outputs[0].dtype == "int16" and op.options.quantizedBiasType != TensorType.INT32


def _sums(multiply: Multiply, op: Call, x: Array, weights: Array, bias: Array | None = None, data: int = 0) -> Array:
    sums = multiply(op, _centred(op.inputs[data], x), _centred(op.inputs[1], weights)).astype(np.int64)
    return sums if bias is None else sums + bias.reshape(sums.shape[-1])


def _centred(tensor: Tensor, stored: Array) -> Array:
    assert tensor.quantization
    return tensor.quantization.centred(stored)


def _ratio(op: Call, data: int = 0) -> Array:
    """The result's steps in one step of a sum, worked out in float64 from the float32 scales."""
    ends: list[Any] = [op.inputs[data], op.inputs[1], op.outputs[0]]
    x, weights, y = (np.array(tensor.quantization.scale, np.float32).astype(np.float64) for tensor in ends)
    return x * weights / y


def _rescale(sums: Array, ratio: Array, rounding: Rounding, is_wide: bool) -> Array:
    if is_wide:  # a 64-bit sum leaves room for only the top half of the multiplier, and is always rounded once
        multiplier, shift = multiplier_and_shift(ratio)
        return (sums * np.minimum((multiplier + 2**15) >> 16, 2**15 - 1) + (1 << (14 - shift))) >> (15 - shift)
    return (rescale_once if rounding == "single" else rescale_twice)(sums, ratio)


def _store(op: Call, steps: Array, limits: tuple[int, int]) -> Array:
    assert op.outputs[0].quantization
    return np.clip(steps + op.outputs[0].quantization.zero_point[0], *limits)
