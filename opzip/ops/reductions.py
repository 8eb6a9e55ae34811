"""Reductions along axes and over segments, running sums, and the places of extremes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from opzip.ops.accuracy import EXACT, ORDERS, Accuracy, Relative, Shape, Slack, Sum, longest_side
from opzip.ops.call import Call
from opzip.ops.draws import reductions as draws
from opzip.ops.integers import means
from opzip.ops.record import DATA, INDICES, SHAPE, Record, Unspecified, by_type, define
from opzip.ops.slack import SHORT_MULTIPLIER, ratio_of, scale_of, second_rounding, zero_point_apart
from opzip.ops.spread import Doubt, Ends
from opzip.tensors import DTYPES, Array, integer_limits

Reference = Callable[..., Any]


def _axes(x: Array, axes: Array) -> tuple[int, ...]:
    """One that is named twice counts once, and a scalar ignores them."""
    return tuple({normalize_axis_index(axis, x.ndim) for axis in axes.ravel().tolist()}) if x.ndim else ()


def _reduction(function: np.ufunc) -> Reference:
    return lambda op, x, axes: function.reduce(x, _axes(x, axes), keepdims=op.options.keepDims)


def _extreme(function: np.ufunc) -> Reference:
    def reference(op: Call, x: Array, axes: Array) -> Any:
        limits = (-np.inf, np.inf) if x.dtype.kind == "f" else integer_limits(op.inputs[0].dtype)
        return function.reduce(x, _axes(x, axes), keepdims=op.options.keepDims, initial=limits[function is np.minimum])

    return reference


_sum = _reduction(np.add)


def _count(x: Array, axes: Array) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, axes))


def _mean(op: Call, x: Array, axes: Array) -> Any:
    total, count = _sum(op, x, axes), _count(x, axes)
    return total / count if x.dtype.kind in "fc" else np.sign(total) * (abs(total) // count)


def _sum_slack(op: Call, _: Array, x: Array, axes: Array) -> Slack:
    return Slack(second_rounding(ratio_of(op)) + _count(x, axes) * zero_point_apart(op))


def _mean_slack(op: Call, _: Array, x: Array, axes: Array) -> Slack:
    """The count is folded into the multiplier, whose shift may take only the count's whole power of two."""
    count = max(1, _count(x, axes))
    multipliers = ratio_of(op) / np.array([count, 2 ** (count.bit_length() - 1)])
    slack = second_rounding(multipliers).max() + zero_point_apart(op)
    if op.dtype() != "int16" and op.options.keepDims and x.ndim == 4 and {*_axes(x, axes)} == {1, 2}:
        # LiteRT's kernel for images averages the stored values, and takes the zero point off in whole steps.
        offset = op.inputs[0].quantization.zero_point[0] * ratio_of(op)
        slack += abs(offset - round(offset))
    return Slack(slack)


def _product_slack(op: Call, steps: Array, x: Array, axes: Array) -> Slack:
    """Each factor takes an equal share of the output's scale, as an int16 multiplier.

    The running product is rounded at each factor after the first, and the later factors magnify that.
    """
    along, count = sorted(_axes(x, axes)), max(1, _count(x, axes))
    share = scale_of(op.outputs[0]) ** (-1 / count)
    factors = abs(np.moveaxis(x, along, range(-len(along), 0))).reshape(*steps.shape, _count(x, axes)) * share
    later = factors[..., :1:-1].cumprod(-1).sum(-1) + (count > 1)
    return Slack(0.5 * scale_of(op.inputs[0]) * share * later + count * SHORT_MULTIPLIER * abs(steps))


def _cumsum_slack(op: Call, *_: Array) -> Slack:
    """Each term is brought to 2^-19 of its step (2^-14 at 16 bits), which is exact, and the sum is rounded twice."""
    return Slack(second_rounding(ratio_of(op) * (2.0**-14 if op.dtype() == "int16" else 2.0**-19)))


def _cumsum(op: Call, x: Array, axis: Array) -> Array:
    order = slice(None, None, -1 if op.options.reverse else 1)
    rows = x.swapaxes(0, axis.item())[order]
    if op.options.exclusive:
        rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
    return rows.cumsum(0)[order].swapaxes(0, axis.item())


def _segments(function: np.ufunc) -> Reference:
    """A negative id drops its row. An extreme starts from the furthest finite value of the type."""

    def reference(op: Call, x: Array, ids: Array, count: Array) -> Array:
        if ids.shape != x.shape[: ids.ndim]:
            raise ValueError(f"ids of {list(ids.shape)} do not fit data of {list(x.shape)}")
        if ids.max(initial=-1) >= count.item():
            raise ValueError(f"there is no segment {ids.max(initial=-1)} among {count.item()}")
        start = function.identity
        if start is None:
            limits = (ml_dtypes.finfo if "float" in op.inputs[0].dtype else np.iinfo)(DTYPES[op.inputs[0].dtype])
            start = limits.min if function is np.maximum else limits.max
        results = np.full([count.item(), *x.shape[ids.ndim :]], start, x.dtype)
        function.at(results, ids[ids >= 0], x[ids >= 0])
        return results

    return reference


def _segment_sum(op: Call, x: Array, ids: Array) -> Any:
    if np.any(np.diff(ids, prepend=0) < 0):
        raise ValueError("SEGMENT_SUM takes ids that are sorted and not negative")
    return _segments(np.add)(op, x, ids, ids.max(initial=-1) + 1)


def _overflow(reference: Reference) -> Unspecified:
    def applies(op: Call, x: Array, *others: Array) -> bool:
        if x.dtype.kind != "i":
            return False
        real, (low, high) = reference(op, x.astype(np.float64), *others), integer_limits(op.inputs[0].dtype)
        return bool(np.any((real < low) | (real > high)))

    return Unspecified("a signed integer that overflows", applies)


def _terms(_: Call, operands: Sequence[Shape], output: Shape) -> int:
    return math.prod(operands[0]) // max(1, math.prod(output))


def _define_reduction(name: str, reference: Reference, accuracy: Accuracy, **more: Any) -> None:
    define(Record(name, reference, accuracy, (DATA, SHAPE), "ReducerOptions", **more))


def _contenders(sign: int) -> Callable[[Doubt], list[Ends]]:
    """The first and the last place that may hold the greatest of the values times `sign`."""

    def spread(doubt: Doubt) -> list[Ends]:
        axis = doubt.operands[1].item()
        low, high = (doubt.lows[0], doubt.highs[0]) if sign > 0 else (-doubt.highs[0], -doubt.lows[0])
        contends = high >= low.max(axis, keepdims=True)
        return [(contends.argmax(axis), contends.shape[axis] - 1 - np.flip(contends, axis).argmax(axis))]

    return spread


def _define_search(name: str, table: str, function: Reference, micro: str) -> None:
    """The first of equal extremes wins."""
    define(
        Record(
            name,
            lambda _, x, axis: function(x, axis.item()),
            ORDERS,
            (DATA, SHAPE),
            table,
            by_type(int8=2, bool=3),
            spread=_contenders(1 if function is np.argmax else -1),
            unspecified=[_NAN],
            micro=micro,
            draw=draws.search,
        )
    )


def _define_segments(kind: str, function: np.ufunc, accuracy: Accuracy) -> None:
    reference, table = _segments(function), f"UnsortedSegment{kind.title()}Options"
    avoided = [_NAN if accuracy is EXACT else _overflow(reference)]
    define(
        Record(
            f"UNSORTED_SEGMENT_{kind}",
            reference,
            accuracy,
            (DATA, INDICES, SHAPE),
            table,
            unspecified=avoided,
            draw=draws.segments,
        )
    )


_NAN = Unspecified("the order of NaN and a number", lambda _, x, *__: np.isnan(x).any())
_NOTHING = Unspecified("the minimum, maximum or mean of no values", lambda _, x, axes: not _count(x, axes))
_EXTREME: dict[str, Any] = {
    "version": by_type(int8=2, int16=3),
    "same_quantization": True,
    "unspecified": [_NAN, _NOTHING],
}
_product = _reduction(np.multiply)

_define_reduction(
    "SUM",
    _sum,
    Sum(_terms),
    version=by_type(int8=2),
    integers=partial(means.reduction, _sum, False),
    slack=_sum_slack,
    unspecified=[_overflow(_sum)],
    micro="AddSum",
    draw=draws.reduction,
)
_define_reduction(
    "MEAN",
    _mean,
    Sum(_terms, is_mean=True),
    version=by_type(int8=2, int16=3),
    integers=partial(means.reduction, _sum, True),
    slack=_mean_slack,
    unspecified=[_NOTHING],
    micro="AddMean",
    draw=draws.mean,
)
_define_reduction(
    "REDUCE_PROD",
    _product,
    Relative(1, _terms, is_product=True),
    slack=_product_slack,
    version=by_type(int8=2, int16=2),
    unspecified=[_overflow(_product)],
    draw=draws.product,
)
_define_reduction("REDUCE_MAX", _extreme(np.maximum), ORDERS, micro="AddReduceMax", **_EXTREME, draw=draws.reduction)
_define_reduction("REDUCE_MIN", _extreme(np.minimum), ORDERS, micro="AddReduceMin", **_EXTREME, draw=draws.reduction)
_define_reduction("REDUCE_ANY", _reduction(np.logical_or), EXACT, draw=draws.of_truths)
_define_reduction("REDUCE_ALL", _reduction(np.logical_and), EXACT, micro="AddReduceAll", draw=draws.of_truths)
_define_search("ARG_MAX", "ArgMaxOptions", np.argmax, "AddArgMax")
_define_search("ARG_MIN", "ArgMinOptions", np.argmin, "AddArgMin")
_define_segments("SUM", np.add, Sum(longest_side))
_define_segments("PROD", np.multiply, Relative(8, longest_side))
_define_segments("MAX", np.maximum, EXACT)
_define_segments("MIN", np.minimum, EXACT)
define(
    Record(
        "SEGMENT_SUM",
        _segment_sum,
        Sum(longest_side),
        (DATA, INDICES),
        "SegmentSumOptions",
        unspecified=[_overflow(_segment_sum)],
        draw=draws.sorted_segments,
    )
)
define(
    Record(
        "CUMSUM",
        _cumsum,
        Sum(longest_side),
        (DATA, SHAPE),
        "CumsumOptions",
        slack=_cumsum_slack,
        unspecified=[_overflow(_cumsum)],
        micro="AddCumSum",
        draw=draws.cumsum,
    )
)
