"""Shapes, axes and data for the operators that work along axes."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import IMAGE, RANKS
from op_tests._support.pairs import shuffled

ALONG = ("shape", "axis")
KEEP: dict[Any, Any] = {"keepdims": [False, True]}
# The innermost axis, the outermost, an image's height and width, axes with a gap between them, and all.
USUAL_AXES = [([5, 19], -1), ([7, 9], 0), (IMAGE, [1, 2]), (IMAGE, [-1, 1]), ([2, 5, 3], None)]
EVERY_AXIS = [(shape, axis) for shape in RANKS[1:5] for axis in range(-len(shape), len(shape))]
HIGH_AXES = [(RANKS[5], 2), (RANKS[5], -1), (RANKS[6], 1), (RANKS[6], -2)]
EMPTY = ([0, 3], 1)  # folded away, unless the shape is only known at run time
FEW_AXES = [([5, 37], -1), ([7, 19], 0), (IMAGE, 2)]


def distinct(dtype: tf.DType, shape: list[int]) -> z.Array:
    """No ties, where the type has values enough."""
    if dtype.is_integer:
        step = max((dtype.max - dtype.min) // max(math.prod(shape), 1), 1)
        return shuffled(np.array(range(dtype.min, dtype.max, step), dtype.as_numpy_dtype), shape)
    return shuffled(np.linspace(-4, 3, math.prod(shape)), shape)


def spread(dtype: str, shape: list[int]) -> z.Array:
    """Raw values from one end of the type to the other, with as few ties as 8 bits allow."""
    return shuffled(np.linspace(*z.integer_limits(dtype), min(math.prod(shape), 256)).round(), shape)
