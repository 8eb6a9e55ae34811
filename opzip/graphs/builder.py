"""Adds nodes to a graph one by one, running each on the reference and keeping only those worth judging."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opzip.archive.index import Invocation
from opzip.graphs.operands import QUANTIZED, Operands
from opzip.model.graph import ABSENT, Model, Operator, Tensor
from opzip.model.options import Options
from opzip.model.write import write_model
from opzip.ops.draws.site import Node, Span, Value
from opzip.ops.record import DATA, STORED, Record
from opzip.ops.spread import Unbounded
from opzip.ops.table import RECORDS
from opzip.reference.bounds import Assessment, Watch, unspecified_in
from opzip.reference.interpreter import Interpreter, Step
from opzip.reference.ranges import Range
from opzip.tensors import Array, Quantization

_MOST_ELEMENTS = 512
_SIZES = 0.02, 500  # between which a result's greatest magnitude lies, so that float16 holds it too
_LEAST_VARIETY = 1 / 16  # of that magnitude, between the least and the greatest value
# How wide a range may be, as a share of that magnitude, by the type of the graph's activations.
_WIDEST = {"float32": 1e-4, "int16": 1 / 64, "int8": 1 / 12}


class Rejected(Exception):
    """The node would make a case that is invalid, that right runtimes differ on, or that cannot fail."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A node that is about to be tried. An absent operand has no type, and an input or a constant no producer."""

    operator: str
    dtypes: tuple[str | None, ...]
    producers: tuple[str | None, ...]


Avoid = Callable[[Candidate], float]  # the chance that it is turned down, so that True is a veto


@dataclass(frozen=True)
class Graph:
    model: Model
    content: bytes
    feeds: list[list[Array]]  # the inputs of its one invocation
    # Its tolerances lie around the limits only. `assess` widens them by whole steps, for a case that is to be written.
    assessment: Assessment

    @property
    def invocations(self) -> list[Invocation]:
        return list(map(Invocation, self.feeds, self.assessment.outputs, self.assessment.limits))


class Builder:
    """Call it where NumPy's floating-point warnings are off."""

    def __init__(
        self, seed: int | str, precision: str, avoid: Avoid | None = None, most_elements: int = _MOST_ELEMENTS
    ) -> None:
        self.site = Operands(seed, precision, lambda node: self._add(RECORDS["DEQUANTIZE", False], node)[0])
        self._avoid, self._most_elements = avoid, most_elements
        self._model = Model([self.site.graph])
        self._interpreter, self._watch = Interpreter(self._model), Watch()

    def draw(self, record: Record, x: Value) -> list[Value]:
        """Adds a node that the record's draw makes on x. Raises Rejected, and then leaves the graph as it was."""
        site, draw = self.site, record.draw
        assert draw
        if not (x.dtype in draw.types and len(x.shape) in draw.ranks):
            raise Rejected("it does not take this type or rank")
        if x.span[0] < draw.domain[0] or x.span[1] > draw.domain[1]:
            raise Rejected("its operand is outside its domain")
        tensors, operators = len(site.values), len(site.graph.operators)
        try:
            node = draw.make(site, x)
            if node is None:
                raise Rejected("it does not take this operand")
            if self._avoid and site.chance(self._avoid(_candidate(record, node))):
                raise Rejected("it is avoided")
            return self._add(record, node)
        except Rejected:
            site.forget_from(tensors)
            del site.graph.operators[operators:]
            raise

    def add(self, name: str, *inputs: Value | None, results: Sequence[str | None] = (None,), **options: Any) -> Any:
        """The result of a node that is given in full, or a list of several. After Rejected the graph is of no use."""
        values = self._add(RECORDS[name, False], Node(inputs, options, results))
        return values[0] if len(values) == 1 else values

    def finish(self, also: Sequence[Value] = ()) -> Graph:
        """The outputs are the results that nothing reads, and `also` these."""
        site, model = self.site, self._model
        outputs = [value for value in site.values if value.producer and (not value.readers or value in also)]
        site.graph.inputs, site.graph.outputs = (tuple([v.index for v in side]) for side in (site.inputs, outputs))
        model.input_keys, model.output_keys = (
            {v.tensor.name: v.index for v in side} for side in (site.inputs, outputs)
        )
        model.share_versions()
        bounds = [self._watch.bound(value.tensor, value.stored) for value in outputs]
        assessment = Assessment(
            [[value.stored for value in outputs]], [[b.limits for b in bounds]], [[b.tolerance for b in bounds]]
        )
        return Graph(model, write_model(model), [[value.stored for value in site.inputs]], assessment)

    def _add(self, record: Record, node: Node) -> list[Value]:
        site = self.site
        first = len(site.values)
        data = next(value for at, value in enumerate(node.inputs) if value and record.role(at) in (DATA, STORED))
        dtypes = [dtype or data.dtype for dtype in node.results]
        outputs = [self._result_tensor(record, dtype, data) for dtype in dtypes]
        operator = Operator(
            record.name,
            tuple([value.index if value else ABSENT for value in node.inputs]),
            tuple(range(first, first + len(outputs))),
            _options(record.options, tuple(node.options.items())),
        )
        site.graph.operators.append(operator)
        step = self._interpreter.step(operator, site.graph, [value and value.stored for value in node.inputs])
        is_live = any(value and value.is_live for value in node.inputs)
        spans = [self._settle(step, at, dtype, is_live) for at, dtype in enumerate(dtypes)]
        if unspecified := unspecified_in(step):
            raise Rejected(f"right kernels differ on {unspecified[0]}")
        try:
            self._watch(step)
        except Unbounded as error:
            raise Rejected(str(error)) from None
        for tensor, stored, span in zip(outputs, step.stored, spans, strict=True):
            if is_live and self._is_wide(self._watch.ranges.of(stored), tensor, span):
                raise Rejected("its range is wide")
            site.values.append(
                Value(len(site.values), tensor, stored, tensor.dtype, tensor.shape, span, is_live, record.name)
            )
        operator.version = record.version(step.op)
        for value in filter(None, node.inputs):
            value.readers += 1
        return site.values[first:]

    def _result_tensor(self, record: Record, dtype: str, data: Value) -> Tensor:
        """One whose scale is to be fitted is float64 until its values are known."""
        if dtype not in QUANTIZED:
            return self.site.new_tensor(dtype)
        if fixed := record.fixed_output.get(dtype):
            return self.site.new_tensor(dtype, quantization=Quantization(fixed[:1], fixed[1:]))
        if record.same_quantization:
            return self.site.new_tensor(dtype, quantization=data.tensor.quantization)
        return self.site.new_tensor("float64")

    def _settle(self, step: Step, position: int, dtype: str, is_live: bool) -> Span:
        """Gives a result's tensor its shape and quantization, and gives the span of its values."""
        tensor, stored = step.op.outputs[position], step.stored[position]
        tensor.shape = stored.shape
        if not 0 < stored.size <= self._most_elements and is_live:
            raise Rejected("its result is empty or large")
        low, high = float(np.minimum.reduce(stored, None)), float(np.maximum.reduce(stored, None))
        if tensor.quantization:
            (scale,), (zero_point,) = tensor.quantization.scale, tensor.quantization.zero_point
            low, high = (low - zero_point) * scale, (high - zero_point) * scale
        size = max(-low, high)
        if is_live and not _SIZES[0] <= size <= _SIZES[1]:
            raise Rejected("its result is tiny, huge or not a number")
        if is_live and stored.size > 1 and high - low < _LEAST_VARIETY * size:
            raise Rejected("its result is nearly constant")
        if tensor.dtype != dtype:
            room = 1.02 + self.site.random.random() / 8  # so that no value saturates, and scales are unrelated
            tensor.dtype, tensor.quantization = dtype, Quantization.fitted(low * room, high * room, dtype)
            step.stored[position] = tensor.quantization.quantize(stored, dtype)
        return low, high

    def _is_wide(self, found: Range | None, tensor: Tensor, span: Span) -> bool:
        size = max(-span[0], span[1])
        width = 2 * tensor.quantization.scale[0] if tensor.quantization else 0.0
        if found and tensor.dtype != "float32" and not width:
            return True
        if found:
            width += 2 * (found.relative * size + found.absolute)
            width += 0 if found.low is found.high else np.maximum.reduce(found.high - found.low, None)
        return not width <= size * _WIDEST[self.site.dtype]


def _options(table: str | None, values: tuple[tuple[str, Any], ...]) -> Options | None:
    return (
        _cached_options(table, tuple([(k, tuple(v) if isinstance(v, list) else v) for k, v in values]))
        if table
        else None
    )


@functools.lru_cache(maxsize=4096)
def _cached_options(table: str, values: tuple[tuple[str, Any], ...]) -> Options:
    return Options.of(table, **dict(values))


def _candidate(record: Record, node: Node) -> Candidate:
    return Candidate(
        record.name,
        tuple([value.dtype if value else None for value in node.inputs]),
        tuple([value.producer if value and value.is_live else None for value in node.inputs]),
    )
