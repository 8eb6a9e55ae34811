"""The activation function that many operators apply to their result."""

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation

from opzip.ops.call import Call
from opzip.tensors import Array, integer_limits

LIMITS = {Activation.RELU: (0, None), Activation.RELU_N1_TO_1: (-1, 1), Activation.RELU6: (0, 6)}


def activate(op: Call, values: Array) -> Array:
    activation = op.options.fusedActivationFunction
    if activation == Activation.NONE:
        return values
    if activation == Activation.TANH:
        return np.tanh(values)
    if activation == Activation.SIGN_BIT:
        return np.signbit(values).astype(values.dtype)
    return np.clip(values, *LIMITS[activation])


def stored_limits(op: Call, limits: tuple[float | None, float | None] | None = None) -> tuple[int, int]:
    """The integers between which a quantized kernel clamps its result: by default, for its fused activation."""
    output = op.outputs[0]
    assert output.quantization
    scale, zero_point = np.float32(output.quantization.scale[0]), output.quantization.zero_point[0]
    lowest, highest = integer_limits(output.dtype)

    def stored(limit: float) -> int:
        steps = float(np.float32(limit) / scale)
        return zero_point + int(steps + np.copysign(0.5, steps))

    low, high = limits or LIMITS.get(op.options.fusedActivationFunction, (None, None))
    return lowest if low is None else max(lowest, stored(low)), highest if high is None else min(highest, stored(high))
