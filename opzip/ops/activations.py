"""Activation functions as operators of their own."""

import math
from typing import Any

import numpy as np

from opzip.ops.accuracy import CLAMPS, EXACT, Accuracy, Pointwise
from opzip.ops.call import Call
from opzip.ops.elementwise import any_nan, beyond_a_table, of_values
from opzip.ops.record import Record, Unread, Unspecified, by_type, define
from opzip.tensors import Array

# The scales and zero points that the specification fixes for results from 0 to 1, and from -1 to 1.
PROBABILITY = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}
SIGNED_UNIT = {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)}

_OF_NAN = [Unspecified("a rectifier's result for NaN", any_nan)]


def _define_clamp(name: str, low: float, high: float | None, accuracy: Accuracy, **details: Any) -> None:
    define(Record(name, lambda _, x: np.clip(x, low, high), accuracy, unspecified=_OF_NAN, **details))


_define_clamp("RELU", 0, None, EXACT, version=by_type(int8=2, uint8=2, int16=3), micro="AddRelu")
_define_clamp("RELU6", 0, 6, CLAMPS, version=by_type(int8=2, int16=3), micro="AddRelu6")
_define_clamp("RELU_N1_TO_1", -1, 1, CLAMPS)
_define_clamp("RELU_0_TO_1", 0, 1, CLAMPS)


def _prelu(_: Call, x: Array, alpha: Array) -> Array:
    return np.where(x < 0, alpha * x, x)


define(Record("PRELU", _prelu, Pointwise(2), micro="AddPrelu"))
define(
    Record(
        "LEAKY_RELU",
        lambda op, x: _prelu(op, x, op.options.alpha),
        Pointwise(2),
        options="LeakyReluOptions",
        version=by_type(int16=2),
        micro="AddLeakyRelu",
    )
)
define(Record("ELU", lambda _, x: np.where(x < 0, np.expm1(x), x), Pointwise(16, floor=2), micro="AddElu"))

# At 16 bits both interpolate in one table of the logistic function, with entries 1/24 apart. TANH doubles its errors.
define(
    Record(
        "LOGISTIC",
        lambda _, x: 1 / (1 + np.exp(-x)),
        Pointwise(16, floor=2),
        version=by_type(int8=2, int16=3),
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
        unspecified=[_OF_HUGE],
        micro="AddHardSwish",
    )
)


def erfc(x: Array) -> Array:
    """NumPy has none. Mapping the C library's runs no Python, and is as fast as a polynomial of that accuracy."""
    return np.fromiter(map(math.erfc, x.ravel().data), np.float64, x.size).reshape(x.shape)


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
        version=by_type(int8=2, uint8=2, float16=3),
        int16_steps=4,  # 0.8 for a table's interpolation, 1.2 for the input's place and 2 for rounding, within 16 of 0
        unspecified=[_OF_HUGE, beyond_a_table(_gelu)],
        unread=[Unread("approximate", "the two forms differ by less than float16 resolves", "float16")],
    )
)
