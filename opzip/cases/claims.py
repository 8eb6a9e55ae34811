"""What a set may say of a case, and the checks that each such claim can be used."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from opzip.errors import UsageError
from opzip.tolerance.compare import Tolerance


@dataclass(frozen=True)
class Claims:
    """What a set says of one case. It gives each as a value, or as a function of the parameters."""

    expected_ops: Sequence[str] | None = None  # must be in the model; an empty list says that none is left
    absent_ops: Sequence[str] = ()  # must have been fused or folded away
    tolerance: Tolerance | None = None  # in place of the one derived from the model
    constant_output: str | None = None  # why an output is all NaN or one repeated value
    disputed: str | None = None  # why LiteRT may disagree, with neither side shown to be wrong
    litert_wrong: str | None = None  # what LiteRT gets wrong, as the definition shows
    litert_crashes: Sequence[str] = ()  # "reference", "optimized": kernels that must not be tried
    unrunnable: str | None = None  # why LiteRT's wheel cannot run the model at all
    binary: bool = False  # its tensors are stored once, in binary, which upstream's reader cannot take


def checked_claim(name: str, value: Any) -> Any:
    """The value in its plain form, or None if it claims nothing, as in `condition and "reason"`."""
    if value is None or (not value and name != "tolerance" and not isinstance(value, Collection)) or value is False:
        return None
    if name == "binary":
        if value is not True:
            raise UsageError(f"binary is {value!r}. Give True or False.")
        return value
    if name == "tolerance":
        return _checked_tolerance(value)
    if name in ("expected_ops", "absent_ops", "litert_crashes"):
        return _checked_names(name, value)
    if value and not isinstance(value, str):
        raise UsageError(f"{name} is {value!r}, not text. Give the reason, or None.")
    return value or None


def _checked_names(name: str, value: Any) -> list[str]:
    if isinstance(value, str):
        raise UsageError(f"{name} is a string, not a list. Write [{value!r}].")
    if not isinstance(value, Collection) or not all(isinstance(item, str) for item in value):
        raise UsageError(f"{name} is {value!r}. Give a list of names, or None.")
    if name == "litert_crashes" and not set(value) <= {"reference", "optimized"}:
        raise UsageError(f"litert_crashes is {value!r}. It may hold 'reference' and 'optimized'.")
    return sorted(value) if isinstance(value, set | frozenset) else list(value)


def _checked_tolerance(value: Any) -> Tolerance:
    if not isinstance(value, Tolerance):
        amount = value if isinstance(value, Real) else "..."
        raise UsageError(f"tolerance is {value!r}, not a Tolerance. Write Tolerance(absolute={amount}), or EXACT.")
    amounts: dict[str, Any] = {}
    for name in ("ulps", "absolute", "steps", "step"):
        amount = getattr(value, name)
        if isinstance(amount, bool) or not isinstance(amount, Real) or not 0 <= float(amount) < math.inf:
            raise UsageError(f"The tolerance's {name} is {amount!r}. Give a finite number of 0 or more.")
        # The index cannot hold NumPy's numbers, nor an integer past 64 bits.
        amounts[name] = int(float(amount)) if float(amount).is_integer() and float(amount) < 2**53 else float(amount)
    if not isinstance(amounts["steps"], int):
        raise UsageError(f"The tolerance's steps is {value.steps!r}. Give a whole number of quantization steps.")
    if not isinstance(value.reason, str):
        raise UsageError(f"The tolerance's reason is {value.reason!r}, not text.")
    return Tolerance(**amounts, reason=value.reason)
