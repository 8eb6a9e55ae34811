"""The grids that convolutions, pools and matrix products share."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import zip_test_utils as z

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


def with_special(shape: Sequence[int], holds: str) -> z.Array:
    """Random values with NaN, or an infinity of each sign, at the two ends, so that most sums stay finite."""
    values = z.random_values("float32", shape)
    values.flat[[0, -1]] = float(holds), -float(holds)
    return values
