"""When a kernel with a float input and integer weights loses nothing by quantizing that input to 8 bits.

It gives each row of the input a scale: 1/127 of the largest magnitude or, with a zero point, 1/255 of the range.
Only a row of zeros and one other value lies on both grids, and then so does any part of it.
"""

import math
from typing import Any

import numpy as np

from opzip.model.graph import Tensor
from opzip.ops.call import Call
from opzip.tensors import Array, as_array

_ROUNDING = 2.0**-15  # float32's, of a count of up to 255 steps


def on_grids(op: Call, *inputs: Array | None) -> bool:
    """Whether each row along the last axis is whole steps of every grid that a right kernel may choose for it."""
    # Without this option XNNPACK still takes a zero point. With it, LiteRT's 4-bit kernel still takes none.
    is_asymmetric = op.operator.option("asymmetricQuantizeInputs") and op.dtype(1) != "int4"
    for rows in (rows for rows in inputs if rows is not None):
        low, high = rows.min(-1, keepdims=True, initial=0), rows.max(-1, keepdims=True, initial=0)
        for step in [(high - low) / 255] + [np.maximum(high, -low) / 127] * (not is_asymmetric):
            counts = rows / np.where(step == 0, 1, step)
            if not (abs(counts - counts.round()) <= _ROUNDING).all():
                return False
    return True


def lossless_rows(op: Call, x: Array, weights: Array, *_: Any) -> bool:
    """LiteRT cuts rows as long as the weights' from the flattened input, and XNNPACK takes its last axis."""
    return on_grids(op, x, x.reshape(-1, weights.shape[-1])) and _keeps_scales(op, op.inputs[1])


def lossless_images(op: Call, x: Array, *_: Any) -> bool:
    """A convolution's sums span pixels, so each image has one scale."""
    return on_grids(op, x.reshape(len(x), math.prod(x.shape[1:])))


def _keeps_scales(op: Call, weights: Tensor) -> bool:
    """XNNPACK cuts the scales of blocks to bfloat16."""
    scales = op.graph.tensors[weights.blockwise.scales].constant() if weights.blockwise else None
    return scales is None or bool((as_array(scales, "bfloat16").astype(scales.dtype) == scales).all())
