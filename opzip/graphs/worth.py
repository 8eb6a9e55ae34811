"""Whether a node is worth judging: right runtimes agree on it, and one that is a tenth off fails."""

import numpy as np

from opzip.model.graph import Tensor
from opzip.ops.draws.site import Span, Value
from opzip.ops.spread import Unbounded
from opzip.reference.bounds import Watch, unspecified_in
from opzip.reference.interpreter import Step
from opzip.reference.ranges import Range
from opzip.tensors import Array

_SIZES = 0.02, 500  # between which a result's greatest magnitude lies, so that float16 holds it too
_LEAST_VARIETY = 1 / 16  # of that magnitude, between the least and the greatest value
_LEAST_CHANGE = 1 / 32  # of that magnitude, that other inputs make
# How wide a range may be, as a share of that magnitude.
_WIDEST = {"float32": 1e-4, "int16": 1 / 64, "int8": 1 / 12}


class Rejected(Exception):
    """The node would make a case that is invalid, that right runtimes differ on, or that cannot fail."""


def span_of(tensor: Tensor, stored: Array) -> Span:
    low, high = float(np.minimum.reduce(stored, None)), float(np.maximum.reduce(stored, None))
    if not tensor.quantization:
        return low, high
    (scale,), (zero_point,) = tensor.quantization.scale, tensor.quantization.zero_point
    return (low - zero_point) * scale, (high - zero_point) * scale


def check_values(span: Span, count: int) -> None:
    size = max(-span[0], span[1])
    if not _SIZES[0] <= size <= _SIZES[1]:
        raise Rejected("its result is tiny, huge or not a number")
    if count > 1 and span[1] - span[0] < _LEAST_VARIETY * size:
        raise Rejected("its result is nearly constant")


def check_dependence(value: Value) -> None:
    """A slice of a constant, a clamp, or (x + c) - x may leave nothing of the inputs."""
    change = np.maximum.reduce(abs(np.subtract(value.stored, value.other, dtype=np.float32)), None)
    if change * (value.tensor.quantization.scale[0] if value.tensor.quantization else 1) < _LEAST_CHANGE * value.size:
        raise Rejected("its result does not depend on the inputs")


def follow(watch: Watch, step: Step) -> None:
    if unspecified := unspecified_in(step):
        raise Rejected(f"right kernels differ on {unspecified[0]}")
    try:
        watch(step)
    except Unbounded as error:
        raise Rejected(str(error)) from None


def check_range(found: Range | None, tensor: Tensor, stored: Array, span: Span, activations: str) -> None:
    """`activations` is the graph's type, whose roundings a float behind them inherits."""
    size = max(-span[0], span[1])
    width = 2 * tensor.quantization.scale[0] if tensor.quantization else 0.0
    if found:
        if tensor.dtype not in _WIDEST:
            raise Rejected("an index or a truth rests on a rounding")
        width += 2 * (found.relative * size + found.absolute)
        width += 0 if found.low is found.high else np.maximum.reduce(found.high - found.low, None)
    is_rounded = tensor.quantization or (found and found.roundings)
    if not width <= size * _WIDEST[activations if is_rounded else "float32"]:
        raise Rejected("its range is wide")
    if found and not is_rounded and width > size * _WIDEST["float32"] / 16:
        low, high = found.ends()
        if _middle(high - low) > 1.5 * _WIDEST["float32"] * max(_middle(abs(stored[stored != 0])), _SIZES[0] / 2):
            raise Rejected("its range is wide for its typical values")


def _middle(values: Array) -> float:
    return float(np.partition(values, values.size // 2, None)[values.size // 2])
