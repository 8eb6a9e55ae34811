"""Refuses a derived tolerance under which a runtime that computes nothing would pass."""

from collections.abc import Sequence

import numpy as np

from opzip.archive.index import Invocation
from opzip.model.graph import Subgraph, Tensor
from opzip.reference.ranges import magnitude
from opzip.tensors import DTYPES, INEXACT, Array, type_name
from opzip.tolerance.compare import EPSILON, Tolerance, widen

_FEW = 8  # fewer values may all be near zero, or near each other, by chance
# Up to these widths a bound is mere rounding, and it is the data that say little. For few values, then for more:
_SHARE_OF_RANGE = 1 / 8, 1 / 64
_EPSILONS = 256, 32


def why_vacuous(main: Subgraph, invocations: Sequence[Invocation], tolerances: Sequence[Tolerance]) -> str | None:
    for position, tolerance in enumerate(tolerances):
        if not (tolerance.steps or tolerance.absolute):
            continue
        columns = zip(*(_ends(invocation, position, tolerance) for invocation in invocations), strict=True)
        values, low, high = map(np.concatenate, columns)
        if not values.size:
            continue
        tensor, reach = main.tensors[main.outputs[position]], float(abs(high - low).mean()) / 2
        if tolerance.step or tensor.quantization:
            steps = reach / (tolerance.step or 1)
            share, width = steps / _levels(main, main.outputs[position]), f"{steps:,.0f} steps"
            is_wide = share > _SHARE_OF_RANGE[values.size >= _FEW]
        else:
            share, width = 0, f"{reach:.3g}"
            is_wide = tensor.dtype not in INEXACT or reach > _mere_rounding(values, tensor.dtype, invocations[0].inputs)
        if is_wide and (passing := "nearly any value" if share >= 1 / 8 else _what_passes(tensor, values, low, high)):
            return (
                f"The tolerance derived for output {position} is {width}, so {passing} would pass. Split the model, "
                "change its data, or declare tolerance=Tolerance(...) with a bound that right kernels meet."
            )
    return None


def _ends(invocation: Invocation, position: int, tolerance: Tolerance) -> list[Array]:
    """The finite expected values, and the least and the greatest that pass for each."""
    expected, limits = invocation.outputs[position], invocation.limits_of(position)
    values = widen(expected)
    with np.errstate(all="ignore"):
        bound = 0 if limits else tolerance.bound(expected)
        low, high = (widen(limits.low), widen(limits.high)) if limits else (values - bound, values + bound)
    finite = ... if (is_finite := np.isfinite(values)).all() else is_finite
    return [np.asarray(array)[finite].ravel() for array in (values, low, high)]


def _what_passes(tensor: Tensor, values: Array, low: Array, high: Array) -> str | None:
    def passes(wrong: Array | int) -> bool:
        return bool((values != wrong).any() and (abs(low + high - 2 * wrong) <= abs(high - low)).all())

    zero = tensor.quantization.zero_point[0] if tensor.quantization else 0
    if passes(0) or passes(zero):
        return "zeros"
    if values.dtype.kind == "f" and np.ptp(values) and low.max() <= high.min():
        return "one repeated value"
    return "an error of a tenth" if passes(zero + (values - zero) * 0.9) else None


def _mere_rounding(values: Array, dtype: str, inputs: list[Array]) -> float:
    size = magnitude(values)
    if values.size < _FEW:
        size = max(size, 1, *(magnitude(array) for array in inputs if type_name(array.dtype) in INEXACT))
    return _EPSILONS[values.size >= _FEW] * EPSILON[dtype] * size


def _levels(main: Subgraph, index: int) -> float:
    """How many values the quantized output, or the tensor that it is dequantized from, can take."""
    if not main.tensors[index].quantization:
        index = next((operator.inputs[0] for operator in main.operators if index in operator.outputs), index)
    return float(2 ** (8 * DTYPES[main.tensors[index].dtype].itemsize))
