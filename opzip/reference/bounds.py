"""A model's outputs by the reference, with what a right runtime may give in their place."""

import decimal
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from opzip.model.graph import Model, Tensor
from opzip.reference.interpreter import Interpreter, Step
from opzip.reference.ranges import Range, Ranges, is_quantized, own_steps, rounded_ends
from opzip.tensors import COMPLEX, DTYPES, INEXACT, Array, as_array
from opzip.tolerance.compare import EPSILON, EXACT, Limits, Tolerance, widen

_THREE_DIGITS_UP = decimal.Context(prec=3, rounding=decimal.ROUND_CEILING)
_DRIFT_DEVIATIONS = 5  # chance takes a right kernel further in under one case of a million


@dataclass(frozen=True)
class Assessment:
    outputs: list[list[Array]]  # for each invocation, as are the limits
    # None where the tolerance says as much. A drift is relative to these outputs.
    limits: list[list[Limits | None]]
    # Around the limits, and around quantized operators' whole steps. The invocations of a subgraph share theirs.
    call_tolerances: list[list[Tolerance]]
    unspecified: list[str] = field(default_factory=list)  # what the case meets that right kernels differ on

    @property
    def tolerances(self) -> list[Tolerance]:
        """For each output of the first invocation."""
        return self.call_tolerances[0]


def assess(
    model: Model, feeds: Sequence[Sequence[Array]], declared: Tolerance | None = None, subgraphs: Sequence[int] = ()
) -> Assessment:
    """A declared tolerance replaces the derived one, except on outputs that are neither floats nor quantized.

    `subgraphs` has the one that each invocation calls, by default the main one.
    Raises Unbounded, NoRecord, NotImplementedError, or ValueError and its like for operands that are not valid.
    """
    subgraphs = subgraphs or [0] * len(feeds)
    fine = _Pass(model, feeds, subgraphs, declared)
    # Behind one quantized operator its own whole steps are known. Behind more they must be carried along too.
    needs_second = any(bound.is_chained for bounds in fine.bounds for bound in bounds)
    passes = [fine, _Pass(model, feeds, subgraphs, whole_steps=True)] if needs_second else [fine]
    tolerances = {}
    for number in set(subgraphs):
        rows = (
            bounds for one in passes for bounds, called in zip(one.bounds, subgraphs, strict=True) if called == number
        )
        tolerances[number] = [_widest([bound.tolerance for bound in column]) for column in zip(*rows, strict=True)]
    call_tolerances = [tolerances[number] for number in subgraphs]
    limits = [list(map(_limits, *call)) for call in zip(fine.bounds, fine.outputs, call_tolerances, strict=True)]
    return Assessment(fine.outputs, limits, call_tolerances, list(fine.unspecified))


def _limits(bound: "Bound", stored: Array, tolerance: Tolerance) -> Limits | None:
    """An index or a truth that is certain stays so, although whole steps might change it."""
    return Limits(stored, stored) if bound.tolerance == EXACT != tolerance else bound.limits


def rounded_up(bound: float) -> float:
    """Few digits keep the index short, and the same where the data differ in their last bits."""
    return float(_THREE_DIGITS_UP.create_decimal_from_float(float(bound)))


@dataclass(frozen=True, slots=True)
class Bound:
    tolerance: Tolerance
    limits: Limits | None = None
    is_chained: bool = False


class _Pass:
    def __init__(
        self,
        model: Model,
        feeds: Sequence[Sequence[Array]],
        subgraphs: Sequence[int],
        declared: Tolerance | None = None,
        whole_steps: bool = False,
    ) -> None:
        self.unspecified: dict[str, None] = {}
        watch = Watch(declared, Ranges(whole_steps))

        def follow(step: Step) -> None:
            watch(step)
            self.unspecified |= dict.fromkeys(() if whole_steps else unspecified_in(step))

        interpreter = Interpreter(model, watch=follow)
        self.outputs = list(map(interpreter.invoke, feeds, subgraphs))
        interpreter.watch = None  # steps refer back to it, and a cycle would keep their arrays alive
        graphs = [model.subgraphs[number] for number in subgraphs]
        with np.errstate(all="ignore"):
            self.bounds = [
                [
                    watch.bound(graph.tensors[index], stored)
                    for index, stored in zip(graph.outputs, outputs, strict=True)
                ]
                for graph, outputs in zip(graphs, self.outputs, strict=True)
            ]


def unspecified_in(step: Step) -> list[str]:
    """What it meets that right kernels differ on."""
    met = [rule for rule in step.record.unspecified if rule.applies and rule.applies(step.op, *step.operands)]
    return [f"{step.record.name}: {rule.what}" for rule in met]


class Watch:
    """Follows an interpreter's steps, and then bounds what they wrote."""

    def __init__(self, declared: Tolerance | None = None, ranges: Ranges | None = None) -> None:
        self._declared = declared
        self._writers: dict[int, Step] = {}  # by the identity of a stored result
        self.ranges = ranges or Ranges()

    def __call__(self, step: Step) -> None:
        if not self._declared:
            self.ranges(step)
        for stored in step.stored:
            self._writers.setdefault(id(stored), step)

    def bound(self, tensor: Tensor, stored: Array) -> Bound:
        found, writer = self.ranges.of(stored), self._writers.get(id(stored))
        if writer and writer.record.name == "DEQUANTIZE" and id(writer.inputs[0]) in self._writers:
            source = writer.op.inputs[0]
            if is_quantized(source) and len(source.quantization.scale) == 1:
                return _dequantized(self.bound(source, writer.inputs[0]), source, tensor)
        if self._declared and (tensor.dtype in INEXACT or tensor.quantization):
            return Bound(self._declared)
        if found is None:
            return Bound(EXACT)
        if tensor.dtype in INEXACT:
            return _float_bound(found, tensor, stored)
        low, high = rounded_ends(found.low, found.high, tensor) if is_quantized(tensor) else found.ends()
        limits = Limits(as_array(low, tensor.dtype), as_array(high, tensor.dtype), _drift(found, tensor, stored))
        steps = int(np.maximum(widen(high) - widen(stored), widen(stored) - widen(low)).max(initial=0))
        is_alone = found.roundings == 1 and writer is not None and found.rounded_by is writer
        if writer and is_alone:
            steps = max(steps, own_steps(writer.record, writer.op))
        return Bound(Tolerance(steps=steps), limits, found.roundings > 0 and not is_alone)


def _float_bound(found: Range, tensor: Tensor, stored: Array) -> Bound:
    epsilon, reason = EPSILON[tensor.dtype], "; ".join(found.reasons)
    reason = reason or ("it follows a quantized operator" if found.roundings else "")
    if found.low is found.high:
        return Bound(Tolerance(math.ceil(found.relative / epsilon), rounded_up(found.absolute), reason=reason))
    values, (low, high) = widen(stored), found.ends()
    ulps, is_finite = math.ceil(found.relative_so_far / epsilon), np.isfinite(values)
    excess = np.maximum(abs(high - values), abs(values - low)) - ulps * epsilon * abs(values)
    absolute = np.max(np.nan_to_num(excess, nan=np.inf, posinf=np.inf), initial=0, where=is_finite)
    tolerance = Tolerance(ulps, rounded_up(min(absolute, 1e300)), reason=reason)
    if tensor.dtype in COMPLEX:
        return Bound(tolerance, None, found.roundings > 0)
    low, high = (as_array(np.where(is_finite, end, values), tensor.dtype) for end in (low, high))
    return Bound(tolerance, Limits(low, high), found.roundings > 0)


def dequantizing_error(source: Tensor, result: Tensor) -> float:
    """A kernel may scale the integer and the zero point separately, and round each at the size of the range."""
    assert source.quantization
    return rounded_up(EPSILON[result.dtype] * source.quantization.scale[0] * 2 ** (8 * DTYPES[source.dtype].itemsize))


def _dequantized(inner: Bound, source: Tensor, tensor: Tensor) -> Bound:
    assert source.quantization
    step, rounding = source.quantization.scale[0], dequantizing_error(source, tensor)
    tolerance = replace(inner.tolerance, step=step, absolute=max(inner.tolerance.absolute, rounding))
    if inner.limits is None:
        return Bound(tolerance)
    low, high = map(source.quantization.dequantize, (inner.limits.low, inner.limits.high))
    drift = inner.limits.drift and (inner.limits.drift[0] * step - rounding, inner.limits.drift[1] * step + rounding)
    limits = Limits(as_array(low - 2 * rounding, tensor.dtype), as_array(high + 2 * rounding, tensor.dtype), drift)
    return Bound(tolerance, limits, inner.is_chained)


def _drift(found: Range, tensor: Tensor, stored: Array) -> tuple[float, float] | None:
    """As if every element leaned as far as all may, and chance took their sum further the same way."""
    if found.bias is None or not stored.size:
        return None
    assert tensor.quantization
    real, bias = found.bias
    lean = bias.lean * tensor.quantization.scales(real.ndim)
    low, high = rounded_ends(real - lean, real + lean, tensor)
    alike = np.ones(stored.size) if bias.shared is None else np.unique(bias.shared, return_counts=True)[1]
    chance = _DRIFT_DEVIATIONS * bias.deviation * math.sqrt(np.square(alike).sum())
    total = widen(stored).sum()
    return float(low.sum() - total - chance) / stored.size, float(high.sum() - total + chance) / stored.size


def _widest(tolerances: Sequence[Tolerance]) -> Tolerance:
    if len(tolerances) == 1:
        return tolerances[0]
    terms = {name: max(getattr(item, name) for item in tolerances) for name in ("ulps", "absolute", "steps", "step")}
    return Tolerance(**terms, reason=max((item.reason for item in tolerances), key=len))
