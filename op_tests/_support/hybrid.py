"""Inputs that a hybrid kernel quantizes with no loss, so that it is held to float32's rounding rather than to 1%."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z

OFF_GRID = {"values": ["off_grid"]}  # ordinary data, which a kernel has to round


def two_levels(shape: Sequence[int], axis: int | None = None, reach: float = 4) -> z.Array:
    """Zeros and one other value in each row along `axis`, or in each image. Neighbours differ in its sign and size."""
    sides = np.ones(len(shape), int) if axis is None else np.array(shape)
    sides[axis or 0] = 1 if axis is not None or len(shape) == 1 else shape[0]
    signs = np.resize(np.random.permutation([-1, 1]), sides)
    return signs * np.random.uniform(reach / 2, reach, sides) * (np.random.random(shape) < 0.6)


def all_levels(shape: Sequence[int]) -> z.Array:
    """Rows that 8 bits hold exactly, but only with a zero point. Each has a scale and a zero point of its own."""
    steps, each_row = z.random_values("int32", shape, 0, 255), [*shape[:-1], 1]
    steps[..., :2] = 0, 255
    return (steps - np.random.randint(16, 240, each_row)) * np.random.randint(4, 9, each_row) / 256


def layer_input(p: z.Parameters, name: str, shape: Sequence[int], axis: int | None = None, **how: Any) -> tf.Tensor:
    """Random floats for a layer with weights, which quantize exactly if the point makes it hybrid."""
    how["dynamic"] = p.get("dynamic", False)
    if p.get("dynamic_range_quantize") and p.get("values") != "off_grid":
        return z.drawn_tensor(name, tf.float32, lambda: two_levels(shape, axis), **how)
    return z.random_tensor(name, tf.float32, shape, **how)
