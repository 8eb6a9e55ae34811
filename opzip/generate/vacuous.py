"""Refuses a derived tolerance under which a runtime that computes nothing would pass."""

import math
from collections.abc import Sequence

import numpy as np

from opzip.archive.index import Invocation
from opzip.model.graph import Subgraph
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
        expected = np.concatenate([invocation.outputs[position].ravel() for invocation in invocations])
        if passing := _what_passes(main, position, tolerance, expected, invocations[0].inputs):
            width = f"{tolerance.steps:,} steps" if tolerance.steps else f"{tolerance.absolute:.3g}"
            return (
                f"The tolerance derived for output {position} is {width}, so {passing} would pass. Split the model, "
                "change its data, or declare tolerance=Tolerance(...) with a bound that right kernels meet."
            )
    return None


def _what_passes(
    main: Subgraph, position: int, tolerance: Tolerance, expected: Array, inputs: list[Array]
) -> str | None:
    levels = _levels(main, main.outputs[position]) if tolerance.steps else math.inf
    if not math.isfinite(tolerance.absolute) or tolerance.steps >= levels / 2:
        return "nearly any value"
    expected = expected[np.isfinite(expected)]
    if not expected.size:
        return None
    values, bound, many = widen(expected), tolerance.bound(expected), expected.size >= _FEW
    quantization = main.tensors[main.outputs[position]].quantization
    zeros = {0, *(quantization.zero_point if quantization else ())}
    if any((values != zero).any() and (np.abs(values - zero) <= bound).all() for zero in zeros):
        passing = "zeros"
    elif values.dtype.kind == "f" and np.ptp(values) and np.max(values - bound) <= np.min(values + bound):
        passing = "one repeated value"
    else:
        return None
    if tolerance.steps:
        return passing if tolerance.steps > levels * _SHARE_OF_RANGE[many] else None
    dtype, size = type_name(expected.dtype), magnitude(expected)
    if not many:
        size = max(size, 1, *(magnitude(array) for array in inputs if type_name(array.dtype) in INEXACT))
    return passing if dtype in INEXACT and tolerance.absolute > _EPSILONS[many] * EPSILON[dtype] * size else None


def _levels(main: Subgraph, index: int) -> float:
    """How many values the quantized output, or the tensor that it is dequantized from, can take."""
    if not main.tensors[index].quantization:
        index = next(operator.inputs[0] for operator in main.operators if index in operator.outputs)
    return float(2 ** (8 * DTYPES[main.tensors[index].dtype].itemsize))
