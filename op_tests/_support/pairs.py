"""Shapes and data for operators that combine or choose among values: arithmetic, comparisons and reductions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import BROADCASTS, CHANNELS, RANKS

Draw = Callable[[z.Parameters], Sequence[Any]]  # both operands' values

BYTES = ["int8", "uint8"]
QUANTIZED = [*BYTES, "int16"]
SHAPES = ("shape_a", "shape_b")
# TensorFlow cannot broadcast over six axes that do not merge, so only the direct sets have the last of BROADCASTS.
PAIRS = [*BROADCASTS[:-1], ([2, 3, 1, 2, 3, 2], [3, 2, 1, 1, 2])]
FEW_PAIRS = [PAIRS[0], PAIRS[2], PAIRS[5]]
SAME_SHAPES = [(shape, shape) for shape in RANKS]
EDGE_PAIRS = [*SAME_SHAPES, ([1, 1, 1], [23]), ([4, 9], [4, 1]), ([2, 3, 3, 5], [2, 1, 1, 5])]
# The converter folds an empty result away, unless its shape is only known at run time.
EMPTY_PAIRS = [([0, 3], [0, 3]), ([2, 0, 1], [5])]
CHANNEL_PAIRS = [([1, 3, 5, channels], [channels]) for channels in CHANNELS]


def operand_pair(p: z.Parameters, draw: Draw) -> list[tf.Tensor]:
    """The operands `a` and `b`. The parameter `const` names one that is constant."""
    return [
        z.drawn_tensor(name, p["dtype"], lambda i=i: draw(p)[i], const=p.get("const") == name, dynamic=p.get("dynamic"))  # type: ignore[misc]
        for i, name in enumerate("ab")
    ]


def every_pair(first: Any, second: Any) -> list[z.Array]:
    """Two vectors that hold each combination, with no broadcast."""
    return [np.repeat(first, len(second)), np.tile(second, len(first))]


def shuffled(pool: Any, shape: Sequence[int]) -> z.Array:
    """The pool's values, from its first and as evenly as they fit, in random order."""
    return np.random.permutation(np.resize(pool, math.prod(shape))).reshape(shape)


def whole_range(dtype: Any, shape: Sequence[int]) -> z.Array:
    """Integers that use every bit of their type, and other types' usual values."""
    return z.random_values(dtype, shape, *(z.integer_limits(z.type_name(dtype)) if "int" in z.type_name(dtype) else ()))


def signed(dtype: Any, shape: Sequence[int], low: float, high: float) -> z.Array:
    """Magnitudes from `low` to `high`, of either sign."""
    return z.random_values(dtype, shape, low, high) * shuffled([-1, 1], shape)


def ordered_specials(dtype: Any) -> z.Array:
    """Without NaN, whose place in an order is the implementation's choice."""
    values = z.special_values(dtype)
    return values[values == values]


def zero_point_for(dtype: str, signed: int) -> int:
    """The zero point that does for this type what `signed` does for int8. At 16 bits and more it must be 0."""
    return {"int8": signed, "uint8": signed + 128}.get(dtype, 0)


def quantization(dtype: str, scale: float, zero_point: int) -> dict[str, Any]:
    """An int8 tensor's parameters, carried over to the type so that it spans about the same real values."""
    return {"scale": scale / 256 if dtype == "int16" else scale, "zero_point": zero_point_for(dtype, zero_point)}


def shared_quantization(p: z.Parameters) -> dict[str, Any]:
    """For an operator whose operands and result have one scale. They are plain if the point has no zero point."""
    return quantization(p["dtype"], 0.05, p["zero_point"]) if "zero_point" in p else {}


def close_values(dtype: Any) -> Sequence[Any]:
    """A value, its neighbours on both sides, and far ones. A comparison in a narrower type confuses them."""
    name = z.type_name(dtype)
    if name == "bool":
        return [True, False]
    if name == "string":
        return ["tensor", "tensors", "tensoR", "", "ten"]
    if "float" in name:
        step = float(ml_dtypes.finfo(tf.as_dtype(name).as_numpy_dtype).eps)
        return [1.5, 1.5 + step, 1.5 - step, -1.5, -3, 1000]
    low, high = z.integer_limits(name)
    return [high - 2, high - 1, high - 3, low, high - 2 - (high + 1) // 2, 0]


def direct_pair(p: z.Parameters, draw: Draw, scales: Sequence[dict[str, Any]] = ({}, {})) -> list[z.Operand]:
    """As `operand_pair`, for a direct model. `draw` gives raw values."""
    return [
        z.drawn_operand(name, p["dtype"], lambda i=i: draw(p)[i], const=p.get("const") == name, **scales[i])  # type: ignore[misc]
        for i, name in enumerate("ab")
    ]
