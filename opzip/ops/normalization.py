"""Operators that scale each row, along the last axis, by a sum over that row."""

import numpy as np

from opzip.ops import webgpu
from opzip.ops.accuracy import Relative, Slack, Softmax, last_side
from opzip.ops.call import Call
from opzip.ops.draws import layers
from opzip.ops.elementwise import PROBABILITY, SIGNED_UNIT
from opzip.ops.fused import activate
from opzip.ops.integers.softmax import prepare_softmax, softmax
from opzip.ops.record import Record, Unread, by_type, define
from opzip.ops.slack import in_float32, is_16_bit, scale_of, second_rounding
from opzip.ops.spread import Doubt, Ends
from opzip.tensors import Array

_SHIFT_CANCELS = [Unread("zeroPoint", "a shift of the input cancels, and the output's zero point is fixed")]


def _below_maximum(x: Array) -> Array:
    return x - x.max(-1, keepdims=True, initial=-np.inf)


def _softmax(op: Call, x: Array) -> Array:
    powers = np.exp(_below_maximum(op.options.beta * x))
    return powers / powers.sum(-1, keepdims=True)


def _log_softmax(_: Call, x: Array) -> Array:
    shifted = _below_maximum(x)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _log_softmax_ends(doubt: Doubt, beta: float) -> Ends:
    """An element is at one end where it is at its own, and the rest of its row at the other."""
    low, high = (beta * ends[0] for ends in ((doubt.lows, doubt.highs) if beta > 0 else (doubt.highs, doubt.lows)))
    top = high.max(-1, keepdims=True)

    def end(own: Array, others: Array) -> Array:
        powers = np.exp(others - top)
        rest = np.maximum(powers.sum(-1, keepdims=True) - powers, 0)
        return np.asarray(own - top - np.logaddexp(own - top, np.log(rest)))

    return end(low, high), end(high, low)


def _softmax_spread(doubt: Doubt) -> list[Ends]:
    low, high = _log_softmax_ends(doubt, doubt.op.options.beta)
    return [(np.exp(low), np.exp(high))]


def _log_softmax_spread(doubt: Doubt) -> list[Ends]:
    return [_log_softmax_ends(doubt, 1)]


def _share_error(shares: Array, errors: float | Array) -> Array:
    """How far each term's share of its row moves, if the terms are off by `errors` and the largest is 1."""
    errors = np.broadcast_to(errors, shares.shape)
    others = errors.sum(-1, keepdims=True) - errors
    return ((1 - shares) * errors + shares * others) * shares.max(-1, keepdims=True, initial=0)


def _softmax_slack(op: Call, steps: Array, x: Array) -> Slack:
    output = scale_of(op.outputs[0])
    shares = steps * output
    if op.dtype() != "int16":
        # Terms are summed with 19 bits after the point. For an 8-bit result they may come from a table of 16 bits.
        error = _share_error(shares, 2.0**-20 if is_16_bit(op) else 2.0**-17) + 2.0**-20 * shares + 2.0**-22
        return Slack(error / output)
    # A table of exp(x) has 512 segments from -10 to 0, and stops falling there. Its input, in 65,535ths of that, is
    # rounded twice and misplaced by up to one. An entry is up to 1.5 steps off, as in any 16-bit table.
    exponents = _below_maximum(op.options.beta * x)
    terms, place, sag = np.exp(exponents), 10 / 65535, (10 / 512) ** 2 / 8
    errors = terms * (1.75 * place + sag) + 2 * 2.0**-15 + np.maximum(np.exp(-10) - terms, 0)
    # The sum's reciprocal comes from such a table too, whose entries are 2^14 or more.
    return Slack((_share_error(shares, errors) + 2.5 * 2.0**-14 * shares) / output)


def _log_softmax_slack(op: Call, steps: Array, x: Array) -> Slack:
    """Terms are summed with 19 bits after the point, and the sum is at least 1."""
    return Slack(in_float32(op, steps).steps + x.shape[-1] * 2.0**-20 / scale_of(op.outputs[0]))


define(
    Record(
        "SOFTMAX",
        _softmax,
        Softmax(),
        webgpu=webgpu.softmax,
        options="SoftmaxOptions",
        spread=_softmax_spread,
        version=by_type(int8=2, int16=3, float16=4),
        integers=softmax,
        slack=_softmax_slack,
        int16_steps=45,  # a table of exp(x) stops falling at -10, so each of up to 16 terms may be 2.5 steps off
        fixed_output=PROBABILITY,  # but from 8 bits, an int16 result spans its whole type
        unread=_SHIFT_CANCELS,
        prepare=prepare_softmax,
        micro="AddSoftmax",
        draw=layers.softmax,
    )
)
define(
    Record(
        "LOG_SOFTMAX",
        _log_softmax,
        Softmax(is_logarithm=True),
        webgpu=webgpu.log_softmax,
        options="LogSoftmaxOptions",
        spread=_log_softmax_spread,
        slack=_log_softmax_slack,
        version=by_type(int8=2),
        fixed_output={"int8": (2**-4, 127), "uint8": (2**-4, 255)},
        unread=_SHIFT_CANCELS,
        micro="AddLogSoftmax",
        draw=layers.along_rows,
    )
)


def _l2_normalization(op: Call, x: Array) -> Array:
    norm = np.sqrt(np.square(x).sum(-1, keepdims=True))
    least = min(op.inputs[0].quantization.scale) if op.inputs[0].quantization else 1e-6  # so that zeros give zeros
    return activate(op, x / np.maximum(norm, least))


def _l2_normalization_slack(op: Call, steps: Array, x: Array) -> Slack:
    """Each row has its own multiplier, from an inverse square root in 32-bit fixed point.

    That leaves the multiplier 2.5 bits short of filling its 32, and the shift after it as much shorter.
    """
    norm = np.sqrt(np.square(x).sum(-1, keepdims=True)) / scale_of(op.inputs[0])
    multiplier = 2**2.5 / np.maximum(norm, 1)  # with the output's scale, unless the input has taken that
    rounding = np.maximum(second_rounding(multiplier), second_rounding(multiplier / scale_of(op.outputs[0])))
    return Slack(rounding + in_float32(op, steps).steps)


def _local_response_normalization(op: Call, x: Array) -> Array:
    options, squares = op.options, np.square(x)
    sums = squares.copy()  # of each window by itself: a running sum would keep the rounding of a large channel
    for distance in range(1, min(options.radius + 1, x.shape[-1])):
        sums[..., distance:] += squares[..., :-distance]
        sums[..., :-distance] += squares[..., distance:]
    return x * (options.bias + options.alpha * sums) ** -options.beta


define(
    Record(
        "L2_NORMALIZATION",
        _l2_normalization,
        Relative(8, last_side),
        webgpu=webgpu.root,
        options="L2NormOptions",
        slack=_l2_normalization_slack,
        version=lambda op: 2 if op.outputs[0].dtype == "int8" else 1,
        fixed_output={dtype: SIGNED_UNIT[dtype] for dtype in ("int8", "uint8")},
        micro="AddL2Normalization",
        draw=layers.along_rows,
    )
)
define(
    Record(
        "LOCAL_RESPONSE_NORMALIZATION",
        _local_response_normalization,
        Relative(32, last_side),
        webgpu=webgpu.local_response,
        options="LocalResponseNormalizationOptions",
        draw=layers.local_response_normalization,
    )
)
