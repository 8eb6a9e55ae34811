"""Bounds for long stretches of a model, at whose end the worst case passes anything.

The reference runs again with each operator's result moved at random within that operator's own bound.
"""

import contextlib
from typing import Any

import numpy as np

from opzip.archive.index import Invocation, TensorInfo
from opzip.dissect.cases import is_wide
from opzip.dissect.subject import UNPACKERS
from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.ops.accuracy import READS_SHAPES
from opzip.ops.spread import passed_on
from opzip.ops.table import NoRecord, look_up
from opzip.reference.bounds import Watch, rounded_up, unspecified_in
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.reference.ranges import Ranges, is_quantized, magnitude
from opzip.search.expected import Expected, Unfit, expect
from opzip.tensors import FLOATS, INEXACT, INTEGERS, Array, as_array, integer_limits
from opzip.tolerance.compare import Tolerance, widen
from opzip.tolerance.modes import tolerance_for

MARGIN = 3  # times the furthest that any trial moves any element
REASON = "estimated from trials with each operator's result moved within its own bound"
_ANY = Tolerance(absolute=1e300, steps=2**62, reason="no bound is known, so this case shows only whether it runs")
_TRIALS = 2
_MOST_PROVEN = 3  # operators


def bounded(mode: str, model: Model, inputs: list[Array]) -> Expected:
    """By the worst case where that means something, and else by an estimate. `mode` is that of --tolerance."""
    if sum(operator.name not in UNPACKERS for operator in model.main.operators) <= _MOST_PROVEN:
        with contextlib.suppress(Unfit):
            if not is_wide(proven := expect(model, inputs)):
                return proven
    return estimated(mode, model, inputs)


def bounded_or_not(mode: str, model: Model, inputs: list[Array]) -> Expected:
    """For a crash, which needs no bound to be seen."""
    try:
        return bounded(mode, model, inputs)
    except Unfit:
        return unbounded(model, inputs)


def unbounded(model: Model, inputs: list[Array]) -> Expected:
    outputs = Interpreter(model).invoke(inputs)
    return Expected(model, Invocation(inputs, outputs), [_ANY] * len(outputs))


def estimated(mode: str, model: Model, inputs: list[Array]) -> Expected:
    """Raises Unfit."""
    jitter = _Jitter(mode)
    try:
        outputs = Interpreter(model, watch=_check).invoke(inputs)
        trials = [Interpreter(model, watch=jitter).invoke(inputs) for _ in range(_TRIALS)]
    except (NoRecord, NotImplementedError, *INVALID_OPERANDS) as error:
        raise Unfit(str(error)) from None
    tensors = [model.main.tensors[index] for index in model.main.outputs]
    with np.errstate(all="ignore"):
        return Expected(model, Invocation(inputs, outputs), list(map(_tolerance, tensors, outputs, *trials)))


def decides(operator: Operator, graph: Subgraph) -> bool:
    """Whether an operator may turn a rounding into an index or a condition, which no trial need show."""
    record, op = look_up(operator, graph)
    if record.accuracy is READS_SHAPES or record.spread is passed_on:
        return False
    return any(tensor and tensor.data is None and _is_rounded(tensor) for tensor in op.inputs) and any(
        tensor.dtype in ("bool", *INTEGERS) and not is_quantized(tensor) for tensor in op.outputs
    )


def _is_rounded(tensor: Tensor) -> bool:
    return tensor.dtype in INEXACT or is_quantized(tensor)


def _check(step: Step) -> None:
    if decides(step.op.operator, step.op.graph):
        raise Unfit(f"the result of {step.record.name} rests on roundings")
    if unspecified := unspecified_in(step):
        raise Unfit(f"right kernels differ on {unspecified[0].partition(': ')[2]}")


class _Jitter:
    """Watches an interpreter, and changes what each step stores."""

    def __init__(self, mode: str) -> None:
        self._mode, self._generator = mode, np.random.default_rng(0)

    def __call__(self, step: Step) -> None:
        is_constant = all(tensor is None or tensor.data or tensor.sparsity for tensor in step.op.inputs)
        if step.record.name in UNPACKERS and (is_constant or step.op.dtype() in FLOATS):
            return
        watch = Watch(ranges=Ranges(whole_steps=True))
        watch(step)
        for position, (tensor, stored) in enumerate(zip(step.op.outputs, step.stored, strict=True)):
            if watch.ranges.of(stored):
                info = TensorInfo("", tensor.dtype, (), tensor.quantization, watch.bound(tensor, stored).tolerance)
                reach = tolerance_for(self._mode, "", info, stored).bound(stored)
                step.stored[position] = self._moved(tensor, stored, reach)

    def _moved(self, tensor: Tensor, stored: Array, reach: Any) -> Array:
        moved = widen(stored) + np.nan_to_num(reach, posinf=0) * self._generator.uniform(-1, 1, stored.shape)
        if tensor.dtype in INEXACT:
            return as_array(moved, tensor.dtype)
        low, high = integer_limits(tensor.dtype)
        is_clamped = (stored == low) | (stored == high)  # most are far beyond, where no rounding brings them back
        return as_array(np.where(is_clamped, stored, np.clip(np.rint(moved), low, high)), tensor.dtype)


def _tolerance(tensor: Tensor, output: Array, *trials: Array) -> Tolerance:
    if not _is_rounded(tensor):
        return Tolerance()
    if any(trial.shape != output.shape or (np.isfinite(trial) != np.isfinite(output)).any() for trial in trials):
        raise Unfit("a rounding decides whether a result is finite")
    furthest = max(magnitude(np.asarray(widen(trial) - widen(output))) for trial in trials)
    if tensor.dtype in INEXACT:
        return Tolerance(ulps=16, absolute=rounded_up(MARGIN * furthest), reason=REASON)
    return Tolerance(steps=int(MARGIN * max(furthest, 1)), reason=REASON)
