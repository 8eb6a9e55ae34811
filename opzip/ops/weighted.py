"""What the operators that sum products of an input and weights, and then add a bias, have in common."""

import numpy as np

from opzip.ops.call import Call
from opzip.ops.fused import activate
from opzip.ops.record import Unread, Unspecified
from opzip.tensors import Array

HYBRID_OPTION = (
    Unread("asymmetricQuantizeInputs", "only kernels with float inputs and integer weights read it", "(?!float32).*"),
    Unread("asymmetricQuantizeInputs", "it changes only the rounding of inputs, which the runtime chooses", "float32"),
)
BIAS_OPTION = (
    Unread("quantizedBiasType", "only the 16x8 kernels read it", "(?!int16).*"),
    Unread("quantizedBiasType", "it sets the accumulator's width, and a valid sum fits either", "int16"),
)
# A kernel with a 64-bit sum cuts its multiplier to 16 bits, which costs up to a step at full scale before it rounds.
INT16_STEPS = 2


def finish(op: Call, sums: Array, bias: Array | None, data: int = 0) -> Array:
    """Adds the bias, which counts in the sums' steps if it has no scale, and applies the activation."""
    if bias is None:
        return activate(op, sums)
    if bias.dtype.kind == "i":
        bias = bias * op.inputs[data].quantization.scale[0] * np.array(op.inputs[1].quantization.scale)
    return activate(op, sums + bias.reshape(sums.shape[-1]))


def types(op: Call, data: int = 0) -> tuple[str | None, ...]:
    """Of the input, the weights and the result."""
    return op.dtype(data), op.dtype(1), op.outputs[0].dtype


def has_channel_scales(op: Call, axis: int) -> bool:
    weights = op.inputs[1]
    return bool(weights.quantization) and len(weights.quantization.scale) == weights.shape[axis]


def _has_large_unsigned_weights(op: Call, *operands: Array) -> bool:
    if types(op)[1:] != ("uint8", "float32"):
        return False
    return bool(op.inputs[1].quantization.in_steps(operands[1]).max(initial=0) > 127.5)


UNSPECIFIED = (
    Unspecified("how a hybrid kernel quantizes its input"),
    Unspecified("uint8 weights over 127 with a float input, which LiteRT reads as signed", _has_large_unsigned_weights),
    Unspecified("a sum that overflows its accumulator"),
)
