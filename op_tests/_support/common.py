"""Types and shapes that several families share."""

from typing import Any

import tensorflow as tf

Grid = dict[Any, Any]

NUMBERS = [tf.float32, tf.int32, tf.int64]
SIGNED = [tf.int8, tf.int16, tf.int32, tf.int64]
UNSIGNED = [tf.uint8, tf.uint16, tf.uint32]
ACTIVATIONS = ["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]
INT8_MODES = ["int8", "int8_io"]
MODES = [*INT8_MODES, "16x8", "16x8_io"]
# Each quantized type, off centre where it may be.
SCALED_TYPES = [("int8", -7), ("uint8", 131), ("int16", 0)]
IMAGE = [2, 3, 4, 5]

# One shape for each rank from 0 to 6. No two neighbouring sides are equal, so that swapped axes show.
RANKS = [[], [37], [3, 17], [2, 5, 3], [2, 3, 4, 5], [2, 1, 3, 2, 4], [2, 3, 1, 2, 3, 2]]
# On and around the widths of vector registers, where kernels hand over to their tail loops.
CHANNELS = [1, 2, 3, 4, 7, 8, 9, 16, 17, 33]
# Both sides, across ranks, and up to rank 6.
BROADCASTS = [
    ([5, 13], [5, 13]),
    ([], [19]),
    ([3, 7], []),
    ([2, 3, 4, 5], [5]),
    ([3, 1], [2, 1, 6]),
    ([2, 1, 4, 1], [1, 3, 1, 5]),
    ([1, 1, 1, 9], [2, 3, 2, 9]),
    ([2, 1, 3, 2, 4], [3, 1, 2, 1]),
    ([2, 1, 2, 1, 3, 2], [1, 3, 1, 2, 1, 2]),
]
