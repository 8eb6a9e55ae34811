"""Comparisons, logic on their results, and choices by them."""

import numpy as np

from opzip.ops.accuracy import EXACT, MOVES
from opzip.ops.call import Call
from opzip.ops.draws import pointwise
from opzip.ops.elementwise import of_values
from opzip.ops.record import DATA, INDICES, Record, by_type, define
from opzip.ops.spread import where_they_meet
from opzip.tensors import Array

for _name, _function, _version, _draw in [
    ("EQUAL", np.equal, by_type(int8=2, string=3, int16=5), pointwise.equality),
    ("NOT_EQUAL", np.not_equal, by_type(int8=2, string=3, int16=4), pointwise.equality),
    ("GREATER", np.greater, by_type(int8=2), pointwise.comparison),
    ("GREATER_EQUAL", np.greater_equal, by_type(int8=2, int16=3), pointwise.comparison),
    ("LESS", np.less, by_type(int8=2, int16=3), pointwise.comparison),
    ("LESS_EQUAL", np.less_equal, by_type(int8=2), pointwise.comparison),
    ("LOGICAL_AND", np.logical_and, by_type(), pointwise.logic),
    ("LOGICAL_OR", np.logical_or, by_type(), pointwise.logic),
]:
    _title = _name.title().replace("_", "")
    define(
        Record(
            _name,
            of_values(_function),
            EXACT,
            options=f"{_title}Options",
            version=_version,
            spread=where_they_meet if _function in (np.equal, np.not_equal) else None,
            micro=f"Add{_title}",
            draw=_draw,
        )
    )


def _select(_: Call, condition: Array, a: Array, b: Array) -> Array:
    """The condition has the operands' shape, or is a scalar, or chooses rows. Lone values may differ in rank."""
    if condition.size == a.size == b.size == 1:
        return np.where(condition, a, b).reshape(a.shape)
    if a.shape != b.shape or condition.shape not in (a.shape, a.shape[:1], ()):
        raise ValueError(f"SELECT cannot choose between {a.shape} and {b.shape} by {condition.shape}")
    return np.where(condition.T, a.T, b.T).T


define(
    Record(
        "SELECT",
        _select,
        MOVES,
        roles=(INDICES, DATA),
        options="SelectOptions",
        version=lambda op: 3 if any(len(tensor.shape) == 5 for tensor in op.inputs) else 1,
        same_quantization=True,
        draw=pointwise.select,
    )
)
define(
    Record(
        "SELECT_V2",
        of_values(np.where),
        MOVES,
        roles=(INDICES, DATA),
        options="SelectV2Options",
        same_quantization=True,
        micro="AddSelectV2",
        draw=pointwise.select_v2,
    )
)
