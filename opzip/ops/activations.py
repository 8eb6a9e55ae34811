"""Activation functions as operators of their own."""

import math
from functools import partial
from typing import Any

import numpy as np

from opzip.ops import webgpu
from opzip.ops.accuracy import CLAMPS, EXACT, Accuracy, Bias, Pointwise, Slack
from opzip.ops.call import Call
from opzip.ops.draws import pointwise
from opzip.ops.elementwise import PROBABILITY, SIGNED_UNIT, any_nan, beyond_a_table, erfc, of_values
from opzip.ops.integers import activations as integers
from opzip.ops.record import Record, Unread, Unspecified, by_type, define
from opzip.ops.slack import (
    LOGISTIC_IN_16_BITS,
    SHORT_MULTIPLIER,
    in_256ths,
    in_float32,
    of_roundings,
    ratio_of,
    scale_of,
    second_rounding,
    tabulated,
)
from opzip.ops.spread import at_corners
from opzip.tensors import Array

_OF_NAN = [Unspecified("a rectifier's result for NaN", any_nan)]


def _define_clamp(name: str, low: float, high: float | None, accuracy: Accuracy, **details: Any) -> None:
    define(Record(name, lambda _, x: np.clip(x, low, high), accuracy, unspecified=_OF_NAN, **details))


_define_clamp(
    "RELU",
    0,
    None,
    EXACT,
    version=by_type(int8=2, uint8=2, int16=3),
    integers=integers.relu,
    micro="AddRelu",
    draw=pointwise.common,
)
_define_clamp(
    "RELU6",
    0,
    6,
    CLAMPS,
    version=by_type(int8=2, int16=3),
    integers=integers.relu6,
    micro="AddRelu6",
    draw=pointwise.of_any,
)
_define_clamp("RELU_N1_TO_1", -1, 1, CLAMPS, integers=integers.relu_n1_to_1, draw=pointwise.of_8_bits)
_define_clamp("RELU_0_TO_1", 0, 1, CLAMPS, integers=integers.relu_0_to_1, draw=pointwise.of_8_bits)


def _prelu(_: Call, x: Array, alpha: Array) -> Array:
    return np.where(x < 0, alpha * x, x)


def _by_side(x: Array, below: Any, above: Any) -> Slack:
    """Each side of zero has its multiplier."""
    return Slack(np.where(x < 0, below, above), in_doubt=np.maximum(below, above))


def _prelu_slack(op: Call, _: Array, x: Array, __: Array) -> Slack:
    return _by_side(x, *second_rounding(ratio_of(op) * np.array([scale_of(op.inputs[1]), 1])))


def _leaky_relu_slack(op: Call, _: Array, x: Array) -> Slack:
    below, above = (
        second_rounding(side) + in_256ths(op, side, x) for side in ratio_of(op) * np.array([op.options.alpha, 1])
    )
    return _by_side(x, below, above)


define(
    Record(
        "PRELU",
        _prelu,
        Pointwise(2),
        integers=integers.prelu,
        slack=_prelu_slack,
        micro="AddPrelu",
        draw=pointwise.prelu,
    )
)
define(
    Record(
        "LEAKY_RELU",
        lambda op, x: _prelu(op, x, op.options.alpha),
        Pointwise(2),
        options="LeakyReluOptions",
        version=by_type(int16=2),
        integers=integers.leaky_relu,
        slack=_leaky_relu_slack,
        micro="AddLeakyRelu",
        draw=pointwise.leaky_relu,
    )
)


def _elu(_: Call, x: Array) -> Array:
    return np.where(x < 0, np.expm1(x), x)


define(
    Record(
        "ELU",
        _elu,
        Pointwise(16, floor=2),
        webgpu=webgpu.elu,
        integers=integers.elu,
        slack=tabulated(_elu),
        micro="AddElu",
        draw=pointwise.of_8_bits,
    )
)


def _logistic_slack(factor: int, op: Call, steps: Array, x: Array) -> Slack:
    """At 16 bits, kernels interpolate in a table of the logistic function, with 256 entries 1/24 apart.

    TANH is twice that function of twice the input, less 1.
    """
    if op.dtype() != "int16":
        return in_float32(op, steps, x)
    size, place = factor / scale_of(op.outputs[0]), factor * abs(x)
    if any(math.isclose(scale_of(op.inputs[0]), unit * 2**-12, rel_tol=2**-14) for unit in (1, factor)):
        return Slack(size * LOGISTIC_IN_16_BITS)  # at these scales kernels may do without the table
    segment = np.minimum(np.floor(24 * place), 255)
    tail = 1 / (1 + np.exp(segment / 24))  # the function's distance from 1 bounds its slope and its curvature
    # A chord misses the curve. The input's multiplier is cut to 15 bits, and its product is rounded to 1/12,288.
    lean = np.minimum(tail, 0.1) / (8 * 24**2) + tail * (1 - tail) * 2.0**-14 * np.minimum(place, 11)
    lean = size * np.where(segment < 255, lean, 2.0**-15)  # beyond the table, a result is within that of its limit
    rounding = size * (2.0**-17 + tail * (1 - tail) * factor / 24576)  # an entry is rounded to 16 bits
    return Slack(lean + rounding, Bias(lean, of_roundings(4), np.copysign(segment, x)))


define(
    Record(
        "LOGISTIC",
        lambda _, x: 1 / (1 + np.exp(-x)),
        Pointwise(16, floor=2),
        webgpu=webgpu.logistic,
        version=by_type(int8=2, int16=3),
        integers=integers.logistic,
        slack=partial(_logistic_slack, 1),
        int16_steps=3,
        fixed_output=PROBABILITY,
        micro="AddLogistic",
        draw=pointwise.common,
    )
)
define(
    Record(
        "TANH",
        of_values(np.tanh),
        Pointwise(16, floor=2),
        webgpu=webgpu.tanh,
        version=by_type(int8=2, int16=3),
        integers=integers.tanh,
        slack=partial(_logistic_slack, 2),
        int16_steps=5,
        fixed_output=SIGNED_UNIT,
        micro="AddTanh",
        draw=pointwise.common,
    )
)


def _is_huge(op: Call, x: Array) -> bool:
    largest = np.finfo(np.float16 if op.dtype() == "float16" else np.float32).max
    return bool((abs(x) > largest / 6).any())


def _hard_swish_slack(op: Call, _: Array, x: Array) -> Slack:
    """In 16 bits: x, with 7 more bits, is rounded to the output's scale, times a gate, and the product is cut.

    The multiplier is an int16, and the gate is within 2 of its 32,768 parts.
    """
    unit = np.ldexp(1.0, np.frexp(ratio_of(op) / 128)[1])
    return Slack(1.5 * unit + 3 * SHORT_MULTIPLIER * abs(x) / scale_of(op.outputs[0]))


_OF_HUGE = Unspecified("an infinity or one of the largest floats, which may overflow on the way", _is_huge)

define(
    Record(
        "HARD_SWISH",
        lambda _, x: x * np.clip(x + 3, 0, 6) / 6,
        Pointwise(4, floor=4),
        options="HardSwishOptions",
        integers=integers.hard_swish,
        slack=_hard_swish_slack,
        spread=at_corners(-1.5),
        unspecified=[_OF_HUGE],
        micro="AddHardSwish",
        draw=pointwise.of_8_bits,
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
        webgpu=webgpu.gelu,
        options="GeluOptions",
        spread=at_corners(-0.752),
        version=by_type(int8=2, uint8=2, float16=3),
        integers=integers.gelu,
        slack=tabulated(_gelu),
        int16_steps=4,  # 0.8 for a table's interpolation, 1.2 for the input's place and 2 for rounding, within 16 of 0
        unspecified=[_OF_HUGE, beyond_a_table(_gelu)],
        unread=[Unread("approximate", "the two forms differ by less than float16 resolves", "float16")],
        draw=pointwise.gelu,
    )
)
