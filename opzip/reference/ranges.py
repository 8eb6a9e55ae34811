"""Carries through a model, for each element, the least and the greatest value that a right runtime may hold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from opzip.model.graph import Tensor
from opzip.ops.accuracy import READS_SHAPES, Bias, Exact, Sizes, Slack
from opzip.ops.call import Call, Raw
from opzip.ops.fused import LIMITS
from opzip.ops.record import DATA, STATE, STORED, WEIGHTS, Record
from opzip.ops.slack import whole_steps
from opzip.ops.spread import Doubt, Ends, Unbounded, higher, lower, passed_on, rising
from opzip.reference.interpreter import AS_STORED, Step, real_form
from opzip.tensors import COMPLEX, DTYPES, INEXACT, INTEGERS, Array, as_array, integer_limits
from opzip.tolerance.compare import EPSILON

_SMALLEST_NORMAL = {name: float(ml_dtypes.finfo(DTYPES[name]).tiny) for name in INEXACT}
# What a kernel that scales in float32 loses: of its result, in a few roundings; and of a step, beside its zero point.
_FLOAT_SHARE, _FLOAT_STEPS = 2.0**-21, 2.0**-14


@dataclass(slots=True)
class Range:
    """Real values. A quantized tensor's are not yet rounded to its steps."""

    low: Array
    high: Array
    relative: float = 0  # the float error of the operator that wrote it, which `ends` adds: a share of the value
    absolute: float = 0
    relative_so_far: float = 0  # the same share, summed along the longest path
    roundings: int = 0  # quantized operators along the longest path
    rounded_by: Step | None = None  # the quantized operator that wrote it from operands that are certain
    bias: tuple[Array, Bias] | None = None  # the real result, and how far the elements together may be off it
    reasons: tuple[str, ...] = ()

    def ends(self) -> Ends:
        if not self.relative and not self.absolute:
            return self.low, self.high
        reach = self.relative * np.maximum(abs(self.low), abs(self.high)) + self.absolute
        reach = np.where(reach < np.inf, reach, 0) * (1 + 1j if self.low.dtype.kind == "c" else 1)
        return self.low - reach, self.high + reach


class Ranges:
    """Watches an interpreter. With `whole_steps`, each quantized operator may be as far off as hardware promises.

    `further(step, tensor, result)` gives an error that a kind of device adds to each element, or None.
    """

    def __init__(self, whole_steps: bool = False, further: Callable[[Step, Tensor, Array], Any] | None = None) -> None:
        self._whole_steps, self._further = whole_steps, further
        # By the identity of the stored array, which follows it through subgraphs and variables.
        self._ranges: dict[int, tuple[Array, Range]] = {}
        self._is_rerunning = False

    def of(self, stored: Any) -> Range | None:
        """None if every right runtime holds these very values."""
        entry = self._ranges.get(id(stored))
        return entry and entry[1]

    def __call__(self, step: Step) -> None:
        record = step.record
        if self._is_rerunning or record.accuracy is READS_SHAPES:
            return
        known = [self.of(stored) for stored in step.inputs]
        inherited = [item for item in known if item]
        for position, item in enumerate(known if inherited else ()):
            if item and record.role(position) in AS_STORED and record.role(position) is not STORED:
                raise Unbounded(f"an index, shape or condition of {record.name} rests on a rounding")
        may_err = not keeps_steps(record, step.op) or (self._further and record.webgpu)
        if record.spread is passed_on or not (inherited or may_err):
            return
        results = list(map(_real_result, step.op.outputs, step.results))
        ends = self._spread(step, known, results) if inherited else [(result, result) for result in results]
        for tensor, stored, result, (low, high) in zip(step.op.outputs, step.stored, results, ends, strict=True):
            found = Range(low, high)
            for item in inherited:
                found.relative_so_far = max(found.relative_so_far, item.relative_so_far)
                found.roundings = max(found.roundings, item.roundings)
                found.reasons += tuple(reason for reason in item.reasons if reason not in found.reasons)
            if is_quantized(tensor):
                self._add_further(found, step, tensor, result)
                self._add_slack(found, step, tensor, result)
            elif tensor.dtype in INEXACT and not isinstance(record.accuracy, Exact):
                _add_error(found, step, tensor, result)
            elif low is not high and tensor.dtype != step.op.dtype():  # a cast, which rounds as it is told
                found.low, found.high = (
                    real_form(step.op.graph, tensor, as_array(end, tensor.dtype)) for end in (low, high)
                )
            if not is_quantized(tensor):
                self._add_further(found, step, tensor, result)
            is_certain = not found.absolute and (found.low is found.high or not (found.low != found.high).any())
            if not is_certain:
                self._ranges[id(stored)] = stored, found

    def _add_further(self, found: Range, step: Step, tensor: Tensor, result: Array) -> None:
        if self._further and (reach := self._further(step, tensor, result)) is not None:
            found.low, found.high = np.asarray(found.low - reach), np.asarray(found.high + reach)

    def _spread(self, step: Step, known: Sequence[Range | None], results: list[Array]) -> Sequence[Ends]:
        record, op = step.record, step.op
        operands = _real_operands(step)
        lows, highs = list(operands), list(operands)
        for position, item in enumerate(known):
            if item:
                lows[position], highs[position] = _as_read(item, op.inputs[position], record, op)

        def run(call: Call, reals: Sequence[Any]) -> list[Array]:
            given = record.reference(call, *map(argument, range(len(reals)), reals))
            return list(map(_real_result, op.outputs, given if isinstance(given, list | tuple) else [given]))

        def argument(position: int, real: Any) -> Any:
            if real is not None and record.role(position) is STORED and is_quantized(op.inputs[position]):
                return op.inputs[position].quantization.in_steps(real)
            return real.copy() if real is not None and record.role(position) is STATE else real

        self._is_rerunning = True
        try:
            return record.spreads(Doubt(op, operands, lows, highs, results, run))
        finally:
            self._is_rerunning = False

    def _add_slack(self, found: Range, step: Step, tensor: Tensor, result: Array) -> None:
        record, op = step.record, step.op
        if keeps_steps(record, op):
            return
        assert tensor.quantization
        scale = tensor.quantization.scales(result.ndim)
        steps = result / scale
        from_floats = not any(operand and is_quantized(operand) for operand in op.inputs)
        if from_floats:
            slack = Slack(0)
        elif not record.slack_of:
            raise Unbounded(f"no kernel is known that gives {record.name} a quantized result")
        else:
            slack = record.slack_of(op, steps, *step.operands)
            if slack.in_doubt is not None and found.low is not found.high:
                slack = Slack(slack.in_doubt)
            if self._whole_steps:
                slack = Slack(np.maximum(slack.steps, whole_steps(own_steps(record, op))))
        found.roundings += not from_floats
        if found.low is found.high:
            found.rounded_by, found.bias = step, (result, slack.bias) if slack.bias else None
        reach = (slack.steps + _FLOAT_STEPS + _FLOAT_SHARE * np.minimum(abs(steps), 2.0**32)) * scale
        found.low, found.high = found.low - reach, found.high + reach
        if STATE not in record.roles and (clamp := LIMITS.get(op.operator.option("fusedActivationFunction"))):
            floor, ceiling = clamp  # a recurrent layer's activation is not its last step
            found.low = np.maximum(found.low, floor * (1 + _FLOAT_SHARE) - _FLOAT_STEPS * scale)
            found.high = np.minimum(found.high, (ceiling or np.inf) * (1 + _FLOAT_SHARE) + _FLOAT_STEPS * scale)
        if from_floats:  # no runtime fuses this rounding away
            found.low, found.high = map(tensor.quantization.dequantize, rounded_ends(found.low, found.high, tensor))


def is_quantized(tensor: Tensor) -> bool:
    return bool(tensor.quantization) and tensor.dtype in INTEGERS


def keeps_steps(record: Record, op: Call) -> bool:
    """Whether the operator adds no error: it is exact, and any quantized result lies on its operands' steps."""
    if not isinstance(record.accuracy, Exact):
        is_whole = not any(tensor.dtype in INEXACT or tensor.quantization for tensor in op.outputs)
        return is_whole or record.accuracy.is_exact_for(op)
    output = op.outputs[0].quantization if op.outputs else None
    if not output:
        return True
    if not record.accuracy.on_steps or op.operator.option("fusedActivationFunction", 0) > 1:
        return False
    return all(not tensor or tensor.quantization in (None, output) for tensor in op.inputs)


def own_steps(record: Record, op: Call) -> int:
    """How many whole steps a quantized kernel may be off, if that is all that it promises."""
    return record.int16_steps if op.outputs[0].dtype == "int16" else 1


def rounded_ends(low: Array, high: Array, tensor: Tensor) -> Ends:
    """The integers, in float64, that values in this range round to. A tie goes either way."""
    assert tensor.quantization
    lowest, highest = integer_limits(tensor.dtype)
    first = np.ceil(tensor.quantization.in_steps(low) - 0.5)
    last = np.floor(tensor.quantization.in_steps(high) + 0.5)
    return np.minimum(np.maximum(first, lowest), highest), np.minimum(np.maximum(last, lowest), highest)


def magnitude(array: Any) -> float:
    """The largest finite one."""
    sizes = abs(array)
    largest = float(sizes.max(initial=0))
    return largest if math.isfinite(largest) else float(sizes[np.isfinite(sizes)].max(initial=0))


def _as_read(found: Range, tensor: Tensor, record: Record, op: Call) -> Ends:
    """A runtime that fuses two quantized operators may skip the rounding between them, but not ahead of products."""
    low, high = found.ends()
    if not is_quantized(tensor):
        return np.asarray(low), np.asarray(high)
    assert tensor.quantization
    first, last = map(tensor.quantization.dequantize, rounded_ends(low, high, tensor))
    if record.is_weighted or not op.outputs or not is_quantized(op.outputs[0]):
        return first, last
    limits = (np.array(end, ndmin=low.ndim) for end in integer_limits(tensor.dtype))
    lowest, highest = map(tensor.quantization.dequantize, limits)
    low, high = (np.minimum(np.maximum(end, lowest), highest) for end in (low, high))
    if record.spreads is rising and keeps_steps(record, op):  # it makes no difference when they round
        return low, high
    return lower(low, first), higher(high, last)


def _real_operands(step: Step) -> list[Any]:
    operands = list(step.operands)
    for position, tensor in enumerate(step.op.inputs):
        if tensor and step.record.role(position) in (STORED, STATE):  # a state has been updated since
            operands[position] = real_form(step.op.graph, tensor, step.inputs[position])
    return operands


def _real_result(tensor: Tensor, result: Any) -> Array:
    values = np.asarray(result.values if isinstance(result, Raw) else result)
    if isinstance(result, Raw) and tensor.quantization and tensor.dtype in INTEGERS:
        return tensor.quantization.dequantize(values)
    return values.astype(np.result_type(values, np.float64), copy=False) if tensor.dtype in INEXACT else values


def sizes_of(step: Step, result: Array) -> Sizes:
    record, op = step.record, step.op
    largest: dict[Any, float] = {}
    for position, (source, operand) in enumerate(zip(op.inputs, step.operands, strict=True)):
        if source and (source.dtype in INEXACT or source.quantization or source.blockwise):
            largest[record.role(position)] = max(largest.get(record.role(position), 0), magnitude(operand))
    operand = max(largest.values(), default=0)
    term = largest.get(DATA, 0) * largest.get(WEIGHTS, 0) if record.is_weighted else operand
    return Sizes(step.operands, result.shape, operand, term, magnitude(result))


def _add_error(found: Range, step: Step, tensor: Tensor, result: Array) -> None:
    record, op = step.record, step.op
    is_hybrid = record.is_weighted and any(source and (source.quantization or source.blockwise) for source in op.inputs)
    # An input that is itself in doubt may be off the grid.
    may_lose = is_hybrid and not (
        found.low is found.high and record.lossless and record.lossless(op, *_real_operands(step))
    )
    sizes = sizes_of(step, result)
    error = record.accuracy.error(op, sizes)
    epsilon = EPSILON[tensor.dtype]
    found.relative = error.ulps * epsilon
    found.relative_so_far += found.relative
    # Flushing subnormals to zero is the implementation's choice, wherever it computes.
    found.absolute = _SMALLEST_NORMAL[tensor.dtype] if error.ulps else 0
    if isinstance(error.epsilons, np.ndarray):
        reach = error.epsilons * epsilon * (1 + 1j if tensor.dtype in COMPLEX else 1)
        found.low, found.high = found.low - reach, found.high + reach
    else:
        found.absolute += error.epsilons * epsilon
    reason = error.reason(record.name)
    if may_lose:
        found.absolute += 1.25 * math.sqrt(error.depth) * sizes.term / 127
        reason = f"{record.name} may quantize its input to 8 bits as it runs"
    if reason and reason not in found.reasons:
        found.reasons += (reason,)
