"""Resizing images. Coordinates are exact fractions, so that no result rests on how a float rounds one."""

import numpy as np

from opzip.ops.accuracy import MOVES, Sum
from opzip.ops.call import Call, Raw
from opzip.ops.draws import layers
from opzip.ops.record import DATA, SHAPE, STORED, Record, Unread, Unspecified, define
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


def _bilinear(op: Call, x: Array, size: Array) -> Array:
    if op.options.alignCorners and op.options.halfPixelCenters:
        raise ValueError("RESIZE_BILINEAR cannot both align corners and centre pixels")
    y = x
    for axis, old, new in _sides(x, size):
        places, unit = _coordinates(op, old, new, -op.options.halfPixelCenters)
        before, rest = np.divmod(np.maximum(places, 0), unit)
        share = (rest / unit).reshape(-1, *[1] * (3 - axis))
        y = y.take(before, axis) * (1 - share) + y.take(before + (rest > 0), axis, mode="clip") * share
    return y if x.dtype.kind == "f" else round_away(y)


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
