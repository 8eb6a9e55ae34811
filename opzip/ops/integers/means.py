"""Pools, means and sums of stored integers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.fixed_point import Rounding, multiplier_and_shift, scale_once, scale_twice
from opzip.ops.fused import stored_limits
from opzip.tensors import Array, integer_limits, round_away


def pool(reference: Callable[[Call, Array], Array], op: Call, rounding: Rounding, x: Array) -> Array | None:
    """The zero point is left in, so that a mean's ties go away from the stored 0, and not from the real one."""
    if not _has_kernel(op, rounding) or op.inputs[0].quantization != op.outputs[0].quantization:
        return None
    return np.clip(round_away(reference(op, x)), *stored_limits(op))


def reduction(
    add: Callable[..., Any], is_mean: bool, op: Call, rounding: Rounding, x: Array, axes: Array
) -> Array | None:
    if not _has_kernel(op, rounding) or not x.size:
        return None
    inner, outer = op.inputs[0].quantization, op.outputs[0].quantization
    assert outer
    sums = np.asarray(add(op, x.astype(np.int64) - inner.zero_point[0], axes))
    ratio = float(np.float32(inner.scale[0])) / float(np.float32(outer.scale[0]))
    multiplier, shift = map(int, multiplier_and_shift(ratio))
    if is_mean:  # the multiplier is divided by the count, and cut, with as many more bits as it has room for
        count = x.size // sums.size
        spare = min(count.bit_length() - 1, 31 + shift)
        multiplier, shift = (multiplier << spare) // count, shift - spare
    steps = (scale_once if rounding == "single" else scale_twice)(sums, multiplier, shift)
    return np.clip(steps + outer.zero_point[0], *integer_limits(op.outputs[0].dtype))


def _has_kernel(op: Call, rounding: Rounding) -> bool:
    kernels = ("int8", "int16", "uint8") if rounding == "litert" else ("int8", "int16")
    return op.dtype() in kernels and op.dtype() == op.outputs[0].dtype and bool(op.inputs[0].quantization)
