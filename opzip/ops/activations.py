"""Activation functions as operators of their own."""

import math
from typing import Any

import numpy as np

from opzip.ops.accuracy import CLAMPS, EXACT, Accuracy, Pointwise
from opzip.ops.call import Call
from opzip.ops.elementwise import PROBABILITY, SIGNED_UNIT, any_nan, beyond_a_table, erfc, of_values
from opzip.ops.integers import activations as integers
from opzip.ops.record import Record, Unread, Unspecified, by_type, define
from opzip.ops.spread import at_corners
from opzip.tensors import Array

_OF_NAN = [Unspecified("a rectifier's result for NaN", any_nan)]


def _define_clamp(name: str, low: float, high: float | None, accuracy: Accuracy, **details: Any) -> None:
    define(Record(name, lambda _, x: np.clip(x, low, high), accuracy, unspecified=_OF_NAN, **details))


_define_clamp(
    "RELU", 0, None, EXACT, version=by_type(int8=2, uint8=2, int16=3), integers=integers.relu, micro="AddRelu"
)
_define_clamp("RELU6", 0, 6, CLAMPS, version=by_type(int8=2, int16=3), integers=integers.relu6, micro="AddRelu6")
_define_clamp("RELU_N1_TO_1", -1, 1, CLAMPS, integers=integers.relu_n1_to_1)
_define_clamp("RELU_0_TO_1", 0, 1, CLAMPS, integers=integers.relu_0_to_1)


def _prelu(_: Call, x: Array, alpha: Array) -> Array:
    return np.where(x < 0, alpha * x, x)


define(Record("PRELU", _prelu, Pointwise(2), integers=integers.prelu, micro="AddPrelu"))
define(
    Record(
        "LEAKY_RELU",
        lambda op, x: _prelu(op, x, op.options.alpha),
        Pointwise(2),
        options="LeakyReluOptions",
        version=by_type(int16=2),
        integers=integers.leaky_relu,
        micro="AddLeakyRelu",
    )
)


def _elu(_: Call, x: Array) -> Array:
    return np.where(x < 0, np.expm1(x), x)


define(Record("ELU", _elu, Pointwise(16, floor=2), integers=integers.elu, micro="AddElu"))

# At 16 bits both interpolate in one table of the logistic function, with entries 1/24 apart. TANH doubles its errors.
define(
    Record(
        "LOGISTIC",
        lambda _, x: 1 / (1 + np.exp(-x)),
        Pointwise(16, floor=2),
        version=by_type(int8=2, int16=3),
        integers=integers.logistic,
        int16_steps=3,
        fixed_output=PROBABILITY,
        micro="AddLogistic",
    )
)
define(
    Record(
        "TANH",
        of_values(np.tanh),
        Pointwise(16, floor=2),
        version=by_type(int8=2, int16=3),
        integers=integers.tanh,
        int16_steps=5,
        fixed_output=SIGNED_UNIT,
        micro="AddTanh",
    )
)


def _is_huge(op: Call, x: Array) -> bool:
    largest = np.finfo(np.float16 if op.dtype() == "float16" else np.float32).max
    return bool((abs(x) > largest / 6).any())


_OF_HUGE = Unspecified("an infinity or one of the largest floats, which may overflow on the way", _is_huge)

define(
    Record(
        "HARD_SWISH",
        lambda _, x: x * np.clip(x + 3, 0, 6) / 6,
        Pointwise(4, floor=4),
        options="HardSwishOptions",
        integers=integers.hard_swish,
        spread=at_corners(-1.5),
        unspecified=[_OF_HUGE],
        micro="AddHardSwish",
    )
)


def _gelu(op: Call, x: Array) -> Array:
    if op.options.approximate:  # (1 + tanh(u)) / 2 is the logistic function of 2u, which does not cancel
        return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x * erfc(-x / math.sqrt(2)) / 2


define(
    Record(
        "GELU",
        _gelu,
        Pointwise(16, floor=8),
        options="GeluOptions",
        spread=at_corners(-0.752),
        version=by_type(int8=2, uint8=2, float16=3),
        integers=integers.gelu,
        int16_steps=4,  # 0.8 for a table's interpolation, 1.2 for the input's place and 2 for rounding, within 16 of 0
        unspecified=[_OF_HUGE, beyond_a_table(_gelu)],
        unread=[Unread("approximate", "the two forms differ by less than float16 resolves", "float16")],
    )
)
