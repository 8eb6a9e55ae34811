"""Geometry and definitions that convolutions and pools share, on both routes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.definitions import windows

PADDINGS: dict[Any, Any] = {"padding": ["SAME", "VALID"]}
WINDOW = ("shape", "window", "strides")
# Nothing here equals its counterpart on the other axis, and SAME pads both axes unevenly.
BASELINE = ([2, 8, 6, 3], [3, 2], [2, 1])
GEOMETRY = [
    BASELINE,
    ([1, 5, 6, 3], [3, 3], [1, 1]),
    ([1, 8, 8, 2], [3, 3], [2, 2]),  # SAME pads the bottom and right only
    ([1, 7, 9, 2], [3, 3], [2, 2]),
    ([1, 6, 8, 4], [2, 2], [2, 2]),
    ([2, 5, 7, 3], [1, 1], [2, 3]),
    ([1, 7, 11, 2], [2, 5], [3, 2]),
    ([1, 17, 18, 1], [3, 3], [10, 10]),  # strides past the window, so that SAME's formula goes negative
    ([1, 17, 18, 1], [3, 3], [3, 4]),
    ([3, 1, 13, 2], [1, 4], [1, 2]),
    ([1, 12, 1, 3], [5, 1], [1, 1]),
    ([2, 4, 5, 6], [4, 5], [1, 1]),  # the whole image
    ([1, 14, 13, 2], [11, 9], [2, 2]),
]
OVERHANGING = [([1, 3, 4, 3], [5, 7], [1, 1]), ([2, 1, 1, 5], [3, 3], [2, 2])]  # larger than the image: SAME only
GEOMETRY_3D = [
    ([2, 5, 6, 4, 2], [2, 3, 1], [1, 1, 1]),
    ([1, 6, 5, 7, 3], [3, 2, 4], [2, 1, 3]),
    ([1, 4, 8, 5, 2], [1, 3, 2], [3, 2, 1]),
    ([1, 4, 6, 6, 1], [3, 3, 3], [2, 2, 2]),
    ([1, 7, 7, 3, 2], [2, 1, 2], [4, 3, 2]),
    ([3, 1, 1, 9, 4], [1, 1, 3], [1, 1, 2]),
    ([2, 3, 2, 4, 5], [3, 2, 4], [1, 1, 1]),
]
UPSAMPLING = [
    ([2, 4, 3, 2], [3, 2], [2, 1]),
    ([1, 4, 5, 3], [3, 3], [1, 1]),
    ([1, 3, 4, 2], [3, 3], [2, 2]),
    ([1, 3, 4, 4], [2, 2], [2, 2]),  # copies that tile exactly
    ([1, 3, 3, 2], [4, 4], [2, 2]),
    ([1, 3, 2, 3], [2, 1], [3, 4]),  # and that leave gaps
    ([1, 2, 4, 1], [2, 5], [1, 3]),
    ([3, 1, 1, 3], [2, 4], [1, 2]),
    ([1, 2, 2, 1], [9, 7], [4, 3]),
]
DILATIONS = [[2, 1], [1, 3], [3, 2]]  # each fits BASELINE
AT_BASELINE = {WINDOW: [BASELINE], "padding": ["SAME"]}
RESIZED = {WINDOW: [BASELINE], **PADDINGS, "dynamic": [[0], [0, 1, 2]]}
# The converter would fold away a batch that it knew to be empty.
EMPTY_BATCH = {WINDOW: [([0, 4, 5, 3], [3, 2], [2, 1])], "padding": ["SAME"], "dynamic": [[0]]}

ALL_STATIC = z.quantized("float", "int8", "int8_io", "16x8", "16x8_io")
INTEGER_ENDS = z.quantized("float", "int8_io", "16x8_io")
TF_ACTIVATIONS = {
    "NONE": lambda y: y,
    "RELU": tf.nn.relu,
    "RELU6": tf.nn.relu6,
    "RELU_N1_TO_1": lambda y: tf.minimum(tf.maximum(y, -1.0), 1.0),
}


def geometries(**more: Any) -> list[dict[Any, Any]]:
    return [{WINDOW: GEOMETRY, **PADDINGS, **more}, {WINDOW: OVERHANGING, "padding": ["SAME"], **more}]


def each_with(grids: Sequence[dict[Any, Any]], axes: dict[Any, Any]) -> list[dict[Any, Any]]:
    return [grid | axes for grid in grids]


def over_channels(counts: Sequence[int], window: Sequence[int] = (3, 3)) -> dict[Any, Any]:
    return {WINDOW: [([1, 3, 4, count], list(window), [1, 1]) for count in counts], "padding": ["SAME"]}


# One case for each, so that a runtime that mishandles one is still held to the other.
SPECIAL: dict[Any, Any] = {"values": ["special"], "holds": ["nan", "inf"]}


def with_special(p: z.Parameters, shape: Sequence[int]) -> z.Array:
    """Random values with NaN, or an infinity of each sign, at the two ends, so that most sums stay finite."""
    values = z.random_values("float32", shape)
    values.flat[[0, -1]] = float(p["holds"]), -float(p["holds"])
    return values


def clamps_infinity(p: z.Parameters) -> str | None:
    return "with no activation it still clamps to the largest finite float" if p.get("holds") == "inf" else None


def ramp(shape: Sequence[int]) -> z.Array:
    """Noise on a slope, from -1 to 1: however large a window is, its neighbours' results differ."""
    return np.random.uniform(-0.3, 0.3, shape) + np.linspace(-0.7, 0.7, math.prod(shape)).reshape(shape)


def dilations_of(p: z.Parameters) -> list[int]:
    return p.get("dilations", [1] * len(p["window"]))


def transposed_sides(p: z.Parameters) -> list[int]:
    """The smallest image that a convolution takes to `shape`, plus the `spare` rows that its stride would skip."""
    spans = [(side - 1) * dilation + 1 for side, dilation in zip(p["window"], dilations_of(p), strict=True)]
    return [
        (side - 1) * stride + (span if p["padding"] == "VALID" else 1) + min(p.get("spare", 0), stride - 1)
        for side, stride, span in zip(p["shape"][1:-1], p["strides"], spans, strict=True)
    ]


def convolve(x: z.Array, weights: z.Array, p: z.Parameters) -> z.Array:
    """`weights` are [output channel, *window, input channel of its group]."""
    patches = windows(x, p["window"], p["strides"], p["padding"], 0, dilations_of(p))
    groups = x.shape[-1] // weights.shape[-1]
    pairs = zip(np.split(patches, groups, x.ndim - 1), np.split(weights.swapaxes(0, -1), groups, -1), strict=True)
    return np.concatenate([np.tensordot(part, own, x.ndim - 1) for part, own in pairs], -1)


def convolve_transposed(x: z.Array, weights: z.Array, p: z.Parameters) -> z.Array:
    """Each input pixel adds its own copy of the window. `weights` are [output channel, *window, input channel]."""
    sides, strides, dilations = np.array(transposed_sides(p)), np.array(p["strides"]), np.array(dilations_of(p))
    reach = (np.array(x.shape[1:-1]) - 1) * strides + 1
    full = np.maximum(reach + (np.array(p["window"]) - 1) * dilations, sides)
    total = np.zeros([len(x), *full, len(weights)])
    for tap in np.ndindex(*p["window"]):
        start = tap * dilations
        total[(slice(None), *map(slice, start, start + reach, strides))] += x @ weights[(slice(None), *tap)].T
    margin = (full - sides) // 2
    return total[(slice(None), *map(slice, margin, margin + sides))]


def pool(x: z.Array, kind: str, window: Sequence[int], strides: Sequence[int], padding: str) -> z.Array:
    """The "max", "average" or "l2" of each window. Padding takes no part, and does not count towards a mean."""
    if kind == "l2":
        return np.sqrt(pool(x * x, "average", window, strides, padding))
    axes = tuple(range(-len(window), 0))
    if kind == "max":
        return windows(x, window, strides, padding, -np.inf).max(axes)
    total, count = (windows(terms, window, strides, padding, 0).sum(axes) for terms in (x, np.ones(x.shape)))
    return total / count
