"""Mathematical functions of one operand."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.ops import webgpu
from opzip.ops.accuracy import EXACT, Accuracy, Exponential, Pointwise, Slack
from opzip.ops.call import Call
from opzip.ops.draws import pointwise
from opzip.ops.elementwise import beyond_a_table, of_values, signed_overflow
from opzip.ops.record import Record, Unspecified, by_type, define
from opzip.ops.slack import in_float32, tabulated
from opzip.ops.spread import no_steeper_than_one
from opzip.tensors import Array


def _define(name: str, function: Callable[[Array], Any], accuracy: Accuracy, **details: Any) -> None:
    define(Record(name, of_values(function), accuracy, **details))


_define(
    "ABS",
    np.abs,
    EXACT,
    options="AbsOptions",
    version=by_type(int8=2, uint8=2, int16=3, int32=5),
    unspecified=[signed_overflow(np.abs)],
    micro="AddAbs",
    draw=pointwise.of_any,
)
_define(
    "NEG",
    np.negative,
    EXACT,
    options="NegOptions",
    unspecified=[signed_overflow(np.negative)],
    micro="AddNeg",
    draw=pointwise.of_floats,
)
_define(
    "SIGN",
    np.sign,
    EXACT,
    options="SignOptions",
    version=by_type(int32=2),
    draw=pointwise.of_floats,
)
_define("CEIL", np.ceil, EXACT, micro="AddCeil", draw=pointwise.of_floats)
_define("FLOOR", np.floor, EXACT, micro="AddFloor", draw=pointwise.of_floats)
_define("ROUND", np.rint, EXACT, micro="AddRound", draw=pointwise.of_floats)  # ties go to the even number
_define(
    "LOGICAL_NOT", np.logical_not, EXACT, options="LogicalNotOptions", micro="AddLogicalNot", draw=pointwise.of_truths
)
_define("REAL", np.real, EXACT)
_define("IMAG", np.imag, EXACT)
_define("COMPLEX_ABS", np.abs, Pointwise(4))
_define(
    "SIN",
    np.sin,
    Pointwise(8, floor=2),
    webgpu=webgpu.sine,
    version=by_type(float16=2),
    spread=no_steeper_than_one,
    slack=in_float32,
    micro="AddSin",
    draw=pointwise.of_floats,
)
_define(
    "COS",
    np.cos,
    Pointwise(8, floor=2),
    webgpu=webgpu.sine,
    options="CosOptions",
    version=by_type(float16=2),
    spread=no_steeper_than_one,
    slack=in_float32,
    micro="AddCos",
    draw=pointwise.of_floats,
)
_define(
    "SQRT",
    np.sqrt,
    Pointwise(2),
    webgpu=webgpu.root,
    version=by_type(int8=2, int16=2),
    slack=in_float32,
    micro="AddSqrt",
    draw=pointwise.of_positive,
)
_define(
    "SQUARE",
    np.square,
    Pointwise(2),
    options="SquareOptions",
    unspecified=[signed_overflow(np.square)],
    slack=in_float32,
    micro="AddSquare",
    draw=pointwise.of_floats,
)


def _rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def _rsqrt_slack(op: Call, steps: Array, x: Array) -> Slack:
    """An 8-bit kernel rounds the root of the input's steps to 20 bits after the point, which leaves 16 or more."""
    return tabulated(of_values(_rsqrt))(op, steps, x) if op.dtype() == "int16" else Slack(2.0**-16 * abs(steps))


def _near_zero(op: Call, x: Array) -> bool:
    quantization = op.inputs[0].quantization
    return bool(op.dtype() == "int16" and quantization and (quantization.in_steps(x) < 2047.5).any())


_NEAR_ZERO = Unspecified(
    "a 16-bit input in the lowest 1/16 of the positive range, which no table can follow", _near_zero
)

# At 16 bits these interpolate in a table of 512 segments across the input's type. `int16_steps` adds the
# interpolation's error (h^2 / 8 times the curvature, for entries h apart), the effect of misplacing the input by one
# step, and two steps of rounding.
_define(
    "EXP",
    np.exp,
    Exponential(),
    webgpu=webgpu.exp,
    options="ExpOptions",
    version=by_type(int8=2, int16=2),
    int16_steps=4 + 8 + 2,  # for inputs within 8 of zero
    unspecified=[beyond_a_table(of_values(np.exp))],
    slack=tabulated(of_values(np.exp)),
    micro="AddExp",
    draw=pointwise.exp,
)
_define(
    "LOG",
    np.log,
    Pointwise(8, floor=1),
    webgpu=webgpu.log,
    version=by_type(int8=2, int16=2),
    int16_steps=12 + 12 + 2,
    unspecified=[_NEAR_ZERO, beyond_a_table(of_values(np.log))],
    slack=tabulated(of_values(np.log)),
    micro="AddLog",
    draw=pointwise.of_positive,
)
_define(
    "RSQRT",
    _rsqrt,
    Pointwise(4),
    webgpu=webgpu.root,
    version=by_type(int8=2, int16=3),
    int16_steps=12 + 8 + 2,
    unspecified=[_NEAR_ZERO, beyond_a_table(of_values(_rsqrt))],
    slack=_rsqrt_slack,
    micro="AddRsqrt",
    draw=pointwise.of_positive,
)
