"""How far right quantized kernels are from the real result before their last rounding, from the arithmetic they use.

These are the derivations that several records share. All count in steps of the output. What a few roundings of
float32 cost, of the result, is allowed to every operator and is not counted here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.model.graph import Tensor
from opzip.ops.accuracy import Bias, Slack
from opzip.ops.call import Call
from opzip.tensors import Array

FLOAT32 = 2.0**-22  # four roundings, as a share of what is rounded
SHORT_MULTIPLIER = 2.0**-15  # the share by which a multiplier changes when it is rounded to an int16
# The logistic function in 16-bit fixed point is half of 2 / (1 + e), for e = exp(-|x|). Newton's last step toward that
# rounds to 11, 13 and 15 bits after the point, the last two before factors of 2 and 4, and e is within 3 of 2^15 parts.
LOGISTIC_IN_16_BITS = (2.0**-12 + 2.0**-13 + 2.0**-14 + 2 * 3 * 2.0**-15) / 2
_SEGMENT = 128  # input steps between two entries of a 16-bit table


def scale_of(tensor: Tensor) -> float:
    """The coarsest, if each channel has its own."""
    return max(tensor.quantization.scale) if tensor.quantization else 1


def ratio_of(op: Call, position: int = 0) -> float:
    """The output's steps in one step of an operand."""
    return scale_of(op.inputs[position]) / scale_of(op.outputs[0])


def is_16_bit(op: Call) -> bool:
    return op.outputs[0].dtype == "int16"


def second_rounding(multiplier: Any) -> Any:
    """A kernel may round its product, and then shift it right by n bits: the first rounding is 2^-n of half a step.

    A multiplier from 1/2 up needs no such shift. One next to a power of two may be taken for either side of it.
    """
    size = np.abs(multiplier)
    half_unit = np.ldexp(0.5, np.frexp(size * (1 + FLOAT32))[1])
    return np.where((size > 0) & (size < 0.5 + FLOAT32), np.minimum(half_unit, 0.25), 0)


def in_256ths(op: Call, multiplier: float, x: Array) -> Any:
    """Between 8-bit tensors of one type, XNNPACK rounds a multiplier to 8 bits after the point."""
    if op.dtype() != op.outputs[0].dtype or is_16_bit(op):
        return 0
    return abs(multiplier - round(multiplier * 256) / 256) * abs(x) / scale_of(op.inputs[0])


def zero_point_apart(op: Call, position: int = 0) -> float:
    """A float32 kernel may scale a stored value and its zero point apart, and round each at its own size."""
    quantization = op.inputs[position].quantization
    return 2 * FLOAT32 * max(map(abs, quantization.zero_point), default=0) * ratio_of(op, position)


def of_roundings(count: int) -> float:
    """The standard deviation of so many roundings to a step. The kernel's last one and the reference's count too."""
    return math.sqrt(count / 12)


def whole_steps(count: int) -> float:
    """The slack of a kernel whose rounded result is within about `count` steps of the real one."""
    return count - 0.48


def rescaled(op: Call, *_: Any) -> Slack:
    """Each result is one operand's value, brought to the output's scale."""
    quantized = [position for position, tensor in enumerate(op.inputs) if tensor and tensor.quantization]
    return Slack(max(second_rounding(ratio_of(op, at)) + zero_point_apart(op, at) for at in quantized))


def in_float32(op: Call, steps: Array, *_: Any) -> Slack:
    """A function in float32 or in 32-bit fixed point: 32 ULPs, and 8 epsilons where its terms cancel."""
    return Slack(2.0**-18 * abs(steps) + 2.0**-20 / scale_of(op.outputs[0]))


def of_terms(op: Call, _: Array, *terms: Array) -> Slack:
    """A sum of operands that each have a scale.

    Kernels bring each to 2^-19 of the coarsest step (2^-14 at 16 bits), within one such unit, and the sum's second
    rounding is one more. Or they round the multipliers to 20 bits of the largest, or work in float32.
    """
    coarsest = max(ratio_of(op, position) for position in range(len(terms)))
    if is_16_bit(op):
        size = sum(map(abs, terms)) / scale_of(op.outputs[0])
        return Slack((len(terms) + 1) * 2.0**-14 * coarsest + FLOAT32 * size)
    return Slack(((len(terms) + 1) * 2.0**-19 + len(terms) * 255 * 2.0**-21) * coarsest)


def of_products(op: Call, steps: Array, *operands: Any, data: int = 0) -> Slack:
    """An exact sum of products and a bias, which is scaled once. The bias follows the data and the weights."""
    weights, output = op.inputs[1].quantization, scale_of(op.outputs[0])
    is_along_last = weights and len(weights.scale) in steps.shape[-1:]
    unit = scale_of(op.inputs[data]) * (np.array(weights.scale) if is_along_last else scale_of(op.inputs[1]))
    slack = second_rounding(unit / output)
    at = max(data, 1) + 1
    if op.dtype(at) and (stated := op.inputs[at].quantization):
        # Kernels count the bias in the products' unit, of which its own scale is only a float32.
        slack = slack + abs(operands[at].ravel()) * (abs(unit / np.array(stated.scale) - 1) + FLOAT32) / output
    # A 64-bit sum leaves room for only 16 bits of the multiplier.
    return Slack(slack + SHORT_MULTIPLIER * abs(steps) if op.dtype(data) == "int16" else slack)


def tabulated(function: Callable[[Call, Array], Array]) -> Callable[..., Slack]:
    """At 8 bits a table holds every result. At 16, kernels interpolate between 513 entries across the input's type."""

    def slack(op: Call, steps: Array, x: Array) -> Slack:
        if op.dtype() != "int16":
            return in_float32(op, steps)
        quantization, output = op.inputs[0].quantization, scale_of(op.outputs[0])
        stored = np.rint(quantization.in_steps(x))

        def at(place: Array) -> Array:
            return function(op, quantization.dequantize(place)) / output

        def sag(start: Array) -> Array:
            return abs((at(start) + at(start + _SEGMENT)) / 2 - at(start + _SEGMENT / 2))

        # A chord misses the curve, and an entry may be moved to make up for its own segment's.
        start = stored // _SEGMENT * _SEGMENT
        lean = np.maximum(sag(start), sag(start + _SEGMENT))
        # An entry beyond the type is cut off, which bends its segment although the result itself fits.
        share = (stored - start) / _SEGMENT
        for entry, weight in (start, 1 - share), (start + _SEGMENT, share):
            lean += weight * np.clip(abs(at(entry)) - (2**15 - 1), 0, 2**16)
        # A table that spans 65,535 steps is read as if it spanned 65,536, at both its input and its output.
        lean += abs(steps - at(stored - (stored + 2**15) / 2**16)) + 2.0**-16 * abs(steps)
        lean = np.nan_to_num(lean + in_float32(op, steps).steps, nan=2**16, posinf=2**16)
        # An entry is rounded, and so are the two values from which its move is worked out, and the move.
        return Slack(lean + 1.5, Bias(lean, of_roundings(5), start))

    return slack
