"""Resizing images. Coordinates are exact fractions, so that no result rests on how a float rounds one."""

from collections.abc import Callable

import numpy as np

from opzip.ops.accuracy import MOVES, Slack, Sum
from opzip.ops.call import Call, Raw
from opzip.ops.draws import layers
from opzip.ops.record import DATA, SHAPE, STORED, Record, Unread, Unspecified, define
from opzip.ops.slack import FLOAT32, is_16_bit, scale_of
from opzip.tensors import Array, round_away


def _sides(x: Array, size: Array) -> list[tuple[int, int, int]]:
    """Each axis, with its old and new length."""
    (_, height, width, _), (new_height, new_width) = x.shape, size.tolist()
    if min(height, width, new_height, new_width) < 1:
        raise ValueError(f"an image of {height}x{width} cannot be resized to {new_height}x{new_width}")
    return [(1, height, new_height), (2, width, new_width)]


def _ratio(op: Call, old: int, new: int) -> tuple[int, int]:
    return (old - 1, new - 1) if op.options.alignCorners and new > 1 else (old, new)


def _coordinates(op: Call, old: int, new: int, halves: int) -> tuple[Array, int]:
    """Where each new pixel lies among the old ones, plus some `halves`: numerators, and their denominator."""
    above, below = _ratio(op, old, new)
    return (2 * np.arange(new) + op.options.halfPixelCenters) * above + halves * below, 2 * below


def _exact_places(op: Call, old: int, new: int) -> tuple[Array, int]:
    return _coordinates(op, old, new, -op.options.halfPixelCenters)


def _places_in_10_bits(op: Call, old: int, new: int) -> tuple[Array, int]:
    above, below = _ratio(op, old, new)
    ratio = (1024 * above + below // 2) // below
    return np.arange(new) * ratio + op.options.halfPixelCenters * (ratio // 2 - 512), 1024


def _interpolate(op: Call, x: Array, size: Array, place: Callable[[Call, int, int], tuple[Array, int]]) -> Array:
    for axis, old, new in _sides(x, size):
        places, unit = place(op, old, new)
        before, rest = np.divmod(np.maximum(places, 0), unit)
        share = (rest / unit).reshape(-1, *[1] * (3 - axis))
        x = x.take(before, axis, mode="clip") * (1 - share) + x.take(before + (rest > 0), axis, mode="clip") * share
    return x


def _bilinear(op: Call, x: Array, size: Array) -> Array:
    if op.options.alignCorners and op.options.halfPixelCenters:
        raise ValueError("RESIZE_BILINEAR cannot both align corners and centre pixels")
    y = _interpolate(op, x, size, _exact_places)
    return y if x.dtype.kind == "f" else round_away(y)


def _bilinear_slack(op: Call, steps: Array, x: Array, size: Array) -> Slack:
    """Coordinates may be float32, and at 8 bits each axis's weights may be rounded to 11 bits.

    Or the ratio of the sizes is rounded to 10 bits. That error grows along a row, and past a step it is a defect.
    """
    x = x / scale_of(op.outputs[0])
    contrast = np.ptp(x, (1, 2), keepdims=True)
    weights = FLOAT32 * sum(x.shape[1:3]) + (0 if is_16_bit(op) else 2 * 2.0**-12)
    drift = abs(_interpolate(op, x, size, _places_in_10_bits) - steps)
    return Slack(np.maximum(np.minimum(drift, 0.999), weights * contrast))


def _nearest(op: Call, x: Array, size: Array) -> Raw:
    for axis, old, new in _sides(x, size):
        places, unit = _coordinates(op, old, new, op.options.alignCorners)
        x = x.take(places // unit, axis, mode="clip")
    return Raw(x)


def _lies_on_a_border(op: Call, x: Array, size: Array) -> bool:
    """Whether a pixel's neighbour changes if the ratio of the sizes, and perhaps the coordinate, is a float32."""
    for _, old, new in _sides(x, size):
        places, unit = _coordinates(op, old, new, op.options.alignCorners)
        ratio = np.float32(np.divide(*_ratio(op, old, new)))
        rough = (np.arange(new) + op.options.halfPixelCenters / 2) * ratio
        if np.any(
            np.floor(np.array([rough, rough.astype(np.float32)]) + op.options.alignCorners / 2) != places // unit
        ):
            return True
    return False


def _version(op: Call, is_placed: bool) -> int:
    return 4 if op.dtype() == "int16" else 3 if is_placed else 2 if op.dtype() == "int8" else 1


define(
    Record(
        "RESIZE_BILINEAR",
        _bilinear,
        # The error of a coordinate grows with the image.
        Sum(lambda _, operands, __: max(operands[0][1:3], default=1) ** 2, is_mean=True),
        (DATA, SHAPE),
        "ResizeBilinearOptions",
        lambda op: _version(op, op.options.halfPixelCenters),
        same_quantization=True,
        unspecified=[Unspecified("interpolation beside NaN or an infinity", lambda _, x, __: not np.isfinite(x).all())],
        unread=[Unread("zeroPoint", "the weights sum to 1, so the shared zero point cancels")],
        slack=_bilinear_slack,
        micro="AddResizeBilinear",
        draw=layers.resize_bilinear,
    )
)
define(
    Record(
        "RESIZE_NEAREST_NEIGHBOR",
        _nearest,
        MOVES,
        (STORED, SHAPE),
        "ResizeNearestNeighborOptions",
        lambda op: _version(op, op.options.halfPixelCenters or op.options.alignCorners),
        same_quantization=True,
        unspecified=[Unspecified("a neighbour that a rounding error in its coordinate changes", _lies_on_a_border)],
        micro="AddResizeNearestNeighbor",
        draw=layers.resize,
    )
)
