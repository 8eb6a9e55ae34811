"""Operators that search a tensor: for its largest, distinct or true elements, for buckets, and for the best boxes."""

from typing import Any

import numpy as np

from opzip.ops.accuracy import EXACT, ORDERS, Sum, longest_side
from opzip.ops.call import Call
from opzip.ops.draws import reductions
from opzip.ops.moving import require
from opzip.ops.record import DATA, PARAMETER, SHAPE, Record, Unspecified, by_type, define
from opzip.ops.spread import Doubt, Ends, rising, sampled, unbounded
from opzip.tensors import Array

_NAN_IN_ORDER = Unspecified("NaN's place in an order", lambda _, x, *__: (x != x).any())


def _top_k(_: Call, x: Array, k: Array) -> list[Array]:
    """Of equal values, the earlier comes first."""
    side = x.shape[-1]
    require(0 <= k.item() <= side, "k is outside the row")
    indices = side - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., : k.item()]
    return [np.take_along_axis(x, indices, -1), indices]


def _top_k_spread(doubt: Doubt) -> list[Ends]:
    """A place is certain if its value's range meets no other in the row."""
    low, high, places = doubt.lows[0], doubt.highs[0], doubt.results[1]
    least, greatest = (np.take_along_axis(end, places, -1)[..., None] for end in (low, high))
    is_open = ((least <= high[..., None, :]) & (greatest >= low[..., None, :])).sum(-1) > 1
    return [rising(doubt)[0], (np.where(is_open, 0, places), np.where(is_open, low.shape[-1] - 1, places))]


def _unique(_: Call, x: Array) -> list[Array]:
    """The distinct values in the order in which they first appear, and each value's place among them."""
    require(x.ndim == 1, "the operand must be a vector")
    places: dict[Any, int] = {}
    indices = [places.setdefault(value, len(places)) for value in x.tolist()]
    return [np.array(list(places), x.dtype), np.array(indices, int)]


def _bucketize(op: Call, x: Array) -> Array:
    boundaries = list(op.options.boundaries or ())
    require(boundaries == sorted(boundaries), "the boundaries must ascend")
    return np.asarray(np.searchsorted(boundaries, x, "right"))


def _rounds_onto_a_boundary(op: Call, x: Array) -> bool:
    return x.dtype.kind == "i" and bool((_bucketize(op, x) != _bucketize(op, x.astype(np.float32))).any())


define(
    Record(
        "TOPK_V2",
        _top_k,
        ORDERS,
        (DATA, SHAPE),
        "TopKV2Options",
        lambda op: 3 if "int16" in (op.dtype(0), op.dtype(1), op.outputs[1].dtype) else by_type(int8=2)(op),
        same_quantization=True,
        spread=_top_k_spread,
        unspecified=[_NAN_IN_ORDER],
        draw=reductions.top_k,
    )
)
define(
    Record(
        "UNIQUE",
        _unique,
        ORDERS,
        options="UniqueOptions",
        spread=unbounded,
        same_quantization=True,
        unspecified=[_NAN_IN_ORDER],
    )
)
define(
    Record("WHERE", lambda _, x: np.argwhere(x), EXACT, options="WhereOptions", version=by_type(otherwise=2, bool=1))
)
define(
    Record(
        "BUCKETIZE",
        _bucketize,
        EXACT,
        options="BucketizeOptions",
        unspecified=[
            _NAN_IN_ORDER,
            Unspecified("an integer that float32 rounds onto a boundary", _rounds_onto_a_boundary),
        ],
    )
)


def _suppress(
    _: Call, boxes: Array, scores: Array, limit: Array, max_overlap: Array, min_score: Array, sigma: Any = 0
) -> list[Array]:
    """The chosen boxes' indices and scores, with zeros after them up to the limit, and their count."""
    require(boxes.shape == (*scores.shape, 4) and sigma >= 0, "each score needs a box, and sigma must not be negative")
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)
    chosen, chosen_scores, count = np.zeros(limit.item(), int), np.zeros(limit.item()), 0
    left = np.where(scores > min_score, scores, -np.inf)
    while count < len(chosen) and left.max(initial=-np.inf) > min_score:
        best = left.argmax()
        chosen[count], chosen_scores[count], left[best] = best, left[best], -np.inf
        count += 1
        shared = np.maximum(np.minimum(high, high[best]) - np.maximum(low, low[best]), 0).prod(1)
        overlaps = np.where(shared > 0, shared / (areas + areas[best] - shared), 0)
        if sigma > 0:
            left = np.where(left > min_score, left * np.exp(-0.5 * overlaps**2 / sigma), -np.inf)
        else:
            left[overlaps > max_overlap] = -np.inf
    return [chosen, chosen_scores, np.array(count)]


def _has_equal_scores(_: Call, __: Array, scores: Array, *settings: Array) -> bool:
    passing = scores[scores > settings[2]].tolist()
    return len(set(passing)) < len(passing)


_EQUAL_SCORES = Unspecified("the order of equal scores", _has_equal_scores)
define(
    Record(
        "NON_MAX_SUPPRESSION_V4",
        lambda op, *operands: _suppress(op, *operands)[::2],
        EXACT,
        (DATA, DATA, SHAPE, PARAMETER),
        "NonMaxSuppressionV4Options",
        spread=sampled,
        unspecified=[_EQUAL_SCORES],
    )
)
define(
    Record(
        "NON_MAX_SUPPRESSION_V5",
        _suppress,
        Sum(longest_side, ulps=16),
        (DATA, DATA, SHAPE, PARAMETER),
        "NonMaxSuppressionV5Options",
        spread=sampled,
        unspecified=[
            _EQUAL_SCORES,
            Unspecified("an iou_threshold beside a sigma", lambda _, *operands: operands[5] > 0 and operands[3] < 1),
        ],
    )
)
