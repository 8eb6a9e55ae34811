"""A tolerance as plain numbers, for a checker outside Python."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opzip.archive.index import Case
from opzip.tensors import DTYPES
from opzip.tolerance.compare import Tolerance
from opzip.tolerance.modes import tolerance_for


@dataclass(frozen=True, slots=True)
class Bound:
    """An element may be off by `absolute + relative * |expected|`, or by `small_absolute` if |expected| < `small`."""

    absolute: float
    relative: float = 0
    small: float = 0
    small_absolute: float = 0


def bounds_of(case: Case) -> list[Bound]:
    """One for each output, from the tolerance that `opzip run` applies by default."""
    outputs = zip(case.info.outputs, case.invocations[0].outputs, strict=True)
    return [_bound(tolerance_for("stored", case.info.label, output, array), output.dtype) for output, array in outputs]


def _bound(tolerance: Any, dtype: str) -> Bound:
    if dtype in ("bool", "string"):
        return Bound(0)
    if not isinstance(tolerance, Tolerance):  # upstream's
        return Bound(0, tolerance.relative, small=tolerance.relative, small_absolute=tolerance.absolute)
    zero, one = np.zeros((), DTYPES[dtype]), np.ones((), DTYPES[dtype])
    return Bound(float(tolerance.bound(zero)), float(replace(tolerance, absolute=0, steps=0).bound(one)))
