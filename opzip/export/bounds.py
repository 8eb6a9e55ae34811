"""Tolerances and limits as plain numbers, for a checker outside Python."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from opzip.archive.targets import Target
from opzip.tensors import FLOATS, Array, type_name
from opzip.tolerance.compare import Limits, Tolerance, distance


@dataclass(frozen=True, slots=True)
class Bound:
    """An element may be off by `absolute + relative * |expected|`, or by `small_absolute` if |expected| < `small`."""

    absolute: float
    relative: float = 0
    small: float = 0
    small_absolute: float = 0


@dataclass(frozen=True, slots=True)
class PackedLimits:
    """Each element chooses two of a few distances: how far it may be below the expected one, and how far above."""

    distances: Array  # float64
    bits: int  # of a choice
    choices: Array  # bytes, filled from their low bits up
    drift: tuple[float, float] | None


def bound_of(target: Target) -> Bound:
    tolerance, dtype = target.tolerance, target.expected.dtype
    if type_name(dtype) in ("bool", "string"):
        return Bound(0)
    if not isinstance(tolerance, Tolerance):  # upstream's
        return Bound(0, tolerance.relative, small=tolerance.relative, small_absolute=tolerance.absolute)
    zero, one = np.zeros((), dtype), np.ones((), dtype)
    return Bound(float(tolerance.bound(zero)), float(replace(tolerance, absolute=0, steps=0).bound(one)))


def packed_limits(expected: Array, limits: Limits) -> PackedLimits:
    """Lets exactly the same values pass, in about two bits for a quantized element."""
    centres, ends = expected.repeat(2), np.stack([limits.low, limits.high], axis=-1).ravel()
    with np.errstate(all="ignore"):
        reached = refused = np.minimum(distance(centres, ends), np.finfo(np.float64).max)
        if type_name(expected.dtype) in FLOATS:
            outwards = (np.tile([-1, 1], expected.size) * float(ml_dtypes.finfo(ends.dtype).max)).astype(ends.dtype)
            refused = distance(centres, np.nextafter(ends, outwards))
    distances = _fewest_distances(reached, refused)
    bits = max(len(distances) - 1, 0).bit_length()
    choices = np.searchsorted(distances, reached).astype("<u4").view(np.uint8).reshape(-1, 4)
    digits = np.unpackbits(choices, axis=1, count=bits, bitorder="little")
    return PackedLimits(distances, bits, np.packbits(digits, bitorder="little"), limits.drift)


def _fewest_distances(reached: Array, refused: Array) -> Array:
    """Any distance serves a limit if it reaches that and stops short of the next float, so many limits share one."""
    order = np.lexsort([refused, -reached])
    chosen: list[float] = []
    for needed, too_far in zip(reached[order].tolist(), refused[order].tolist(), strict=True):
        if not chosen or (chosen[-1] > needed and chosen[-1] >= too_far):
            chosen.append(needed)
    return np.array(chosen[::-1], np.float64)
