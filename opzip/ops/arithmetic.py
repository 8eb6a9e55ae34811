"""Arithmetic on operands that broadcast against each other."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.ops import paths, webgpu
from opzip.ops.accuracy import EXACT, ORDERS, Addition, Pointwise, Slack, Sum
from opzip.ops.call import Call
from opzip.ops.draws import pointwise
from opzip.ops.elementwise import FAR_SHIFT, any_nan, of_values, signed_overflow
from opzip.ops.fused import activate
from opzip.ops.integers import arithmetic as integers
from opzip.ops.record import Record, Unread, Unspecified, by_type, define
from opzip.ops.slack import in_float32, of_terms, ratio_of, scale_of, second_rounding
from opzip.ops.spread import Doubt, unbounded, where_they_meet, with_jumps
from opzip.tensors import Array


def _fusing(function: Callable[[Array, Array], Any]) -> Callable[[Call, Array, Array], Array]:
    return lambda op, a, b: activate(op, function(a, b))


def _broadcasts_past_rank_4(op: Call) -> bool:
    a, b = (tensor.shape for tensor in op.inputs)
    return a != b and max(len(a), len(b)) > 4


def _rescales_int16(op: Call) -> bool:
    """Options that are left out read as zeros, not as the schema's defaults."""
    return op.dtype() == op.outputs[0].dtype == "int16" and not op.operator.option("potScaleInt16")


def _add_version(op: Call) -> int:
    return 3 if _rescales_int16(op) else by_type(int8=2, int64=4, float16=6)(op)


def _sub_version(op: Call) -> int:
    if _rescales_int16(op):
        return 5
    return max(by_type(int8=2, int64=4)(op), 3 if _broadcasts_past_rank_4(op) else 1)


def _mul_version(op: Call) -> int:
    a, b, y = (np.float32(t.quantization.scale[0] if t.quantization else 0) for t in [*op.inputs, *op.outputs])
    enlarges = y and a * b / y >= 1
    return max(by_type(int8=2, int16=4, int64=5, complex64=6, uint32=7, float16=8)(op), 3 if enlarges else 1)


def _mul_slack(op: Call, *_: Array) -> Slack:
    """From 16 bits to 8, the product is first rounded to 16."""
    narrows = op.dtype() == "int16" != op.outputs[0].dtype
    return Slack(second_rounding(ratio_of(op) * scale_of(op.inputs[1]) * (2**15 if narrows else 1)))


_POWERS_OF_TWO = [
    Unread("potScaleInt16", "only the int16 kernel reads it", "(?!int16).*"),
    Unread("potScaleInt16", "it chooses between two ways to compute the same sum", "int16"),
]

define(
    Record(
        "ADD",
        _fusing(np.add),
        Addition(),
        options="AddOptions",
        version=_add_version,
        integers=integers.add,
        slack=of_terms,
        unspecified=[signed_overflow(np.add)],
        unread=_POWERS_OF_TWO,
        prepare=integers.prepare_sum,
        micro="AddAdd",
        paths=paths.BINARY,
        draw=pointwise.add,
    )
)
define(
    Record(
        "SUB",
        _fusing(np.subtract),
        Addition(),
        options="SubOptions",
        version=_sub_version,
        integers=integers.sub,
        slack=of_terms,
        unspecified=[signed_overflow(np.subtract)],
        unread=_POWERS_OF_TWO,
        prepare=integers.prepare_sum,
        micro="AddSub",
        paths=paths.BINARY,
        draw=pointwise.sub,
    )
)
define(
    Record(
        "MUL",
        _fusing(np.multiply),
        Pointwise(2),
        options="MulOptions",
        version=_mul_version,
        integers=integers.mul,
        slack=_mul_slack,
        unspecified=[signed_overflow(np.multiply)],
        unread=[
            Unread("fusedActivationFunction=1", "an unsigned product is never negative", "uint32"),
            Unread("scales", "only their product counts"),
        ],
        prepare=integers.prepare_product,
        micro="AddMul",
        paths=paths.BINARY,
        draw=pointwise.mul,
    )
)


def _add_all(*terms: Array) -> Array:
    if len({term.shape for term in terms}) > 1:
        raise ValueError("ADD_N's operands differ in shape")
    return functools.reduce(np.add, terms)


def _squared_difference(a: Array, b: Array) -> Array:
    return np.square(a - b)


def _squared_difference_slack(op: Call, _: Array, a: Array, b: Array) -> Slack:
    """The finer operand is rounded, twice, to 1/64 of the other's step. At 16 bits both are, to two such steps."""
    scales, output = [scale_of(tensor) for tensor in op.inputs], scale_of(op.outputs[0])
    unit = max(scales) * (2 if op.dtype() == "int16" else 2**-6)
    error = unit * (0.5 + 0.75 if op.dtype() == "int16" else 0.75)
    return Slack((2 * abs(a - b) + error) * error / output + second_rounding(unit * unit / output))


define(
    Record(
        "ADD_N",
        of_values(_add_all),
        Sum(lambda _, operands, __: len(operands)),
        options="AddNOptions",
        slack=of_terms,
        unspecified=[signed_overflow(_add_all)],
        micro="AddAddN",
        draw=pointwise.add_n,
    )
)
define(
    Record(
        "SQUARED_DIFFERENCE",
        of_values(_squared_difference),
        Pointwise(4),
        options="SquaredDifferenceOptions",
        slack=_squared_difference_slack,
        spread=where_they_meet,
        version=by_type(int8=2),
        unspecified=[signed_overflow(_squared_difference)],
        unread=[Unread("lowerClamp", "a square is never negative")],
        micro="AddSquaredDifference",
        paths=paths.BINARY,
        draw=pointwise.squared_difference,
    )
)


def _divide(a: Array, b: Array) -> Array:
    """Integers round toward zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _floor_divide(a: Array, b: Array) -> Array:
    return a // b if a.dtype.kind in "iu" else np.floor(a / b)


def _is_nearly_whole(op: Call, a: Array, b: Array) -> bool:
    """Whether rounding the quotient to the operands' type changes its floor."""
    return op.dtype() == "float32" and bool((np.floor(np.float32(a / b)) > np.float32(np.floor(a / b))).any())


@with_jumps
def _by_the_pole(doubt: Doubt) -> tuple[Array, float, float]:
    return (doubt.lows[1] < 0) & (doubt.highs[1] > 0), -np.inf, np.inf


@with_jumps
def _by_a_multiple(doubt: Doubt) -> tuple[Array, Array, Array]:
    """A remainder starts again wherever the quotient passes a whole number."""
    (low_a, low_b), (high_a, high_b) = doubt.lows, doubt.highs
    quotients = np.array([np.floor(a / b) for a in (low_a, high_a) for b in (low_b, high_b)])
    is_across = (quotients.min(0) < quotients.max(0)) | ((low_b < 0) & (high_b > 0))
    return is_across, np.minimum(low_b, 0), np.maximum(high_b, 0)


@with_jumps
def _by_the_cut(doubt: Doubt) -> tuple[Array, float, float]:
    """An angle jumps on the negative axis."""
    return (doubt.lows[0] < 0) & (doubt.highs[0] >= 0) & (doubt.lows[1] <= 0), -np.pi, np.pi


_BY_ZERO = Unspecified(
    "integer division by zero", lambda op, _, b: "int" in op.inputs[1].dtype and bool((b == 0).any())
)
_OF_QUOTIENTS = [_BY_ZERO, signed_overflow(np.floor_divide)]

define(
    Record(
        "DIV",
        _fusing(_divide),
        Pointwise(3),
        webgpu=webgpu.quotient,
        options="DivOptions",
        spread=_by_the_pole,
        slack=in_float32,
        version=lambda op: 2 if _broadcasts_past_rank_4(op) else 1,
        unspecified=_OF_QUOTIENTS,
        micro="AddDiv",
        draw=pointwise.div,
    )
)
define(
    Record(
        "FLOOR_DIV",
        of_values(_floor_divide),
        EXACT,
        webgpu=webgpu.floored_quotient,
        options="FloorDivOptions",
        spread=_by_the_pole,
        version=by_type(float32=2, int8=3, int16=3),
        unspecified=[
            *_OF_QUOTIENTS,
            Unspecified("a quotient within a rounding error of a whole number", _is_nearly_whole),
        ],
        micro="AddFloorDiv",
        draw=pointwise.by_positive,
    )
)
define(
    Record(
        "FLOOR_MOD",
        of_values(np.mod),
        Pointwise(1, floor_per_operand=1),
        webgpu=webgpu.remainder,
        options="FloorModOptions",
        spread=_by_a_multiple,
        slack=of_terms,
        version=by_type(int8=2, int16=2),
        unspecified=_OF_QUOTIENTS,
        micro="AddFloorMod",
        draw=pointwise.by_positive,
    )
)
define(
    Record(
        "POW",
        of_values(np.power),
        Pointwise(32),
        webgpu=webgpu.power,
        options="PowOptions",
        unspecified=[
            Unspecified("a negative integer power", lambda _, __, b: b.dtype.kind == "i" and bool((b < 0).any())),
            signed_overflow(lambda a, b: np.power(a, np.maximum(b, 0))),
        ],
        draw=pointwise.power,
    )
)
define(
    Record(
        "ATAN2",
        of_values(np.arctan2),
        Pointwise(16),
        options="ATan2Options",
        webgpu=webgpu.atan2,
        spread=_by_the_cut,
        draw=pointwise.atan2,
    )
)


def _extreme_version(op: Call) -> int:
    return max(by_type(int8=2, int16=4)(op), 3 if _broadcasts_past_rank_4(op) else 1)


for _name, _function in ("Maximum", np.maximum), ("Minimum", np.minimum):
    define(
        Record(
            _name.upper(),
            of_values(_function),
            ORDERS,
            options="MaximumMinimumOptions",
            version=_extreme_version,
            same_quantization=True,
            unspecified=[Unspecified(f"the {_name.lower()} of NaN and a number", any_nan)],
            micro=f"Add{_name}",
            draw=pointwise.extreme,
            paths=paths.BINARY,
        )
    )


define(Record("BITWISE_XOR", of_values(np.bitwise_xor), EXACT, options="BitwiseXorOptions", spread=unbounded))
define(
    Record(
        "RIGHT_SHIFT",
        lambda _, a, bits: a >> np.clip(bits, 0, 8 * a.itemsize - 1),
        EXACT,
        options="RightShiftOptions",
        unspecified=[FAR_SHIFT],
    )
)
