"""What a kernel library is told of a node besides its tensors: the work of an interpreter's Prepare."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.fixed_point import multiplier_and_shift
from opzip.ops.windows import Window
from opzip.tensors import Array

Fields = dict[str, Any]  # some of Params


_NO_INT16, _NO_INT32 = (functools.partial(np.zeros, 0, dtype) for dtype in (np.int16, np.int32))


@dataclass(frozen=True, slots=True)
class Params:
    """The C export's `opzip_params` is made from these fields. Those that an operator has no use for are 0 or empty."""

    # Minus the zero points of the first two operands that hold data or weights, and the result's own.
    input_offset: int = 0
    input2_offset: int = 0
    output_offset: int = 0
    # The fused activation, or else the range of the result's type.
    activation_min: int = 0
    activation_max: int = 0
    float_min: float = -np.inf
    float_max: float = np.inf
    # A real factor is multiplier * 2^(shift - 31). Weighted layers have one for each channel, even if all are the same.
    multiplier: Array = field(default_factory=_NO_INT32)
    shift: Array = field(default_factory=_NO_INT32)
    # Convolutions and pools.
    filter_height: int = 0
    filter_width: int = 0
    stride_height: int = 0
    stride_width: int = 0
    dilation_height: int = 0
    dilation_width: int = 0
    pad_top: int = 0
    pad_bottom: int = 0
    pad_left: int = 0
    pad_right: int = 0
    depth_multiplier: int = 0
    # A product is [rows, depth] by [depth, columns]. SOFTMAX has rows and a depth.
    rows: int = 0
    depth: int = 0
    columns: int = 0
    # ADD and SUB shift both operands left, and then rescale each.
    left_shift: int = 0
    input_multiplier: Array = field(default_factory=_NO_INT32)
    input_shift: Array = field(default_factory=_NO_INT32)
    # SOFTMAX of 8 bits, and of 16.
    diff_min: int = 0
    exp_table: Array = field(default_factory=_NO_INT16)
    reciprocal_table: Array = field(default_factory=_NO_INT16)


def scaling(real: Any, prefix: str = "") -> Fields:
    multiplier, shift = multiplier_and_shift(np.atleast_1d(real))
    return {f"{prefix}multiplier": multiplier.astype(np.int32), f"{prefix}shift": shift.astype(np.int32)}


def geometry(window: Window, image: Sequence[int]) -> Fields:
    """Of a window that slides over a tensor of this shape."""
    fields = {}
    sides = [("height", "top", "bottom"), ("width", "left", "right")]
    for axis, ((side, start, end), (_, before, after)) in enumerate(zip(sides, window.place(image[1:3]), strict=True)):
        fields[f"filter_{side}"], fields[f"stride_{side}"] = window.size[axis], window.strides[axis]
        fields |= {f"dilation_{side}": window.dilations[axis], f"pad_{start}": before, f"pad_{end}": after}
    return fields


def is_quantized(op: Call) -> bool:
    """Whether the kernel gives integers on a scale, unlike a float or a hybrid one."""
    return bool(op.outputs[0].quantization) and "int" in op.outputs[0].dtype
