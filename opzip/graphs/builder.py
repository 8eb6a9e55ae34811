"""Adds nodes to a graph one by one, running each on the reference and keeping only those worth judging."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opzip.archive.index import Invocation
from opzip.graphs.operands import QUANTIZED, Operands
from opzip.graphs.worth import Rejected, check_dependence, check_range, check_values, follow, span_of
from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.write import write_model
from opzip.ops.draws.site import REAL, Node, Span, Value
from opzip.ops.record import DATA, STORED, Record
from opzip.ops.table import RECORDS
from opzip.profiles.profile import Profile
from opzip.profiles.traits import Placed
from opzip.reference.bounds import Assessment, Watch
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.tensors import Array, Quantization

_MOST_ELEMENTS = 512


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
    activations: str  # their type

    @property
    def invocations(self) -> list[Invocation]:
        return list(map(Invocation, self.feeds, self.assessment.outputs, self.assessment.limits))


class Builder:
    """Call it where NumPy's floating-point warnings are off."""

    def __init__(
        self,
        seed: int | str,
        precision: str,
        avoid: Avoid | None = None,
        most_elements: int = _MOST_ELEMENTS,
        profile: Profile | None = None,
    ) -> None:
        self.site = Operands(seed, precision, lambda node: self._add(RECORDS["DEQUANTIZE", False], node)[0])
        self._avoid, self._most_elements, self._profile = avoid, most_elements, profile
        self._model = Model([self.site.graph])
        self._operators: list[Operator] = []  # kept apart, so that no bound takes the first for a whole model
        self._interpreter, self._watch = Interpreter(self._model), Watch()

    def draw(self, record: Record, x: Value) -> list[Value]:
        """Adds a node that the record's draw makes on x. Raises Rejected, and then leaves the graph as it was."""
        site, draw = self.site, record.draw
        assert draw
        if not (x.is_spare and x.dtype in draw.types and len(x.shape) in draw.ranks):
            raise Rejected("it does not take this type or rank")
        if x.span[0] < draw.domain[0] or x.span[1] > draw.domain[1]:
            raise Rejected("its operand is outside its domain")
        tensors, operators = len(site.values), len(self._operators)
        try:
            node = draw.make(site, x)
            if node is None:
                raise Rejected("it does not take this operand")
            if self._avoid and site.chance(self._avoid(_candidate(record, node))):
                raise Rejected("it is avoided")
            return self._add(record, node)
        except Rejected:
            site.forget_from(tensors)
            del self._operators[operators:]
            raise

    def add(
        self,
        name: str,
        *inputs: Value | None,
        results: Sequence[str | None] = (None,),
        like: Value | None = None,
        **options: Any,
    ) -> Any:
        """The result of a node that is given in full, or a list of several. After Rejected the graph is of no use.

        The results get the quantization of `like`, if that is given.
        """
        values = self._add(RECORDS[name, False], Node(inputs, options, results), like)
        return values[0] if len(values) == 1 else values

    def finish(self, also: Sequence[Value] = ()) -> Graph:
        """The outputs are the results that nothing reads, and `also` these."""
        site, model = self.site, self._model
        outputs = [value for value in site.values if value.producer and (not value.readers or value in also)]
        site.graph.inputs, site.graph.outputs = (tuple([v.index for v in side]) for side in (site.inputs, outputs))
        model.input_keys, model.output_keys = (
            {v.tensor.name: v.index for v in side} for side in (site.inputs, outputs)
        )
        site.graph.operators = self._operators
        model.share_versions()
        bounds = [self._watch.bound(value.tensor, value.stored) for value in outputs]
        assessment = Assessment(
            [[value.stored for value in outputs]], [[b.limits for b in bounds]], [[b.tolerance for b in bounds]]
        )
        return Graph(model, write_model(model), [[value.stored for value in site.inputs]], assessment, site.dtype)

    def _add(self, record: Record, node: Node, like: Value | None = None) -> list[Value]:
        site = self.site
        first = len(site.values)
        data = next(value for at, value in enumerate(node.inputs) if value and record.role(at) in (DATA, STORED))
        dtypes = [dtype or data.dtype for dtype in node.results]
        outputs = [self._result_tensor(record, dtype, data if record.same_quantization else like) for dtype in dtypes]
        operator = Operator(
            record.name,
            tuple([value.index if value else ABSENT for value in node.inputs]),
            tuple(range(first, first + len(outputs))),
            _options(record.options, tuple(node.options.items())) if record.options else None,
        )
        self._operators.append(operator)
        step = self._interpreter.step(operator, site.graph, [value and value.stored for value in node.inputs])
        is_live = any(value and value.is_live for value in node.inputs)
        spans = [self._settle(step, at, dtype, is_live) for at, dtype in enumerate(dtypes)]
        if self._profile and (key := self._profile.breach(_placed(site.graph, operator, record, node))):
            raise Rejected(f"it is outside the profile's {key}")
        follow(self._watch, step)
        ranges, others = self._watch.ranges, self._other_results(operator, node) if is_live else step.stored
        # Hardware that promises only whole steps could give another index or truth, which no range would follow.
        is_behind_steps = any((found := ranges.of(stored)) and found.roundings for stored in step.inputs)
        for tensor, stored, other, span in zip(outputs, step.stored, others, spans, strict=True):
            value = Value(len(site.values), tensor, stored, other, tensor.dtype, tensor.shape, span, is_live)
            value.producer, value.is_spare = record.name, tensor.dtype in REAL or not is_behind_steps
            if is_live:
                check_range(ranges.of(stored), tensor, stored, span, site.dtype)
                check_dependence(value)
            site.values.append(value)
        operator.version = record.version(step.op)
        for value in filter(None, node.inputs):
            value.readers += 1
        return site.values[first:]

    def _other_results(self, operator: Operator, node: Node) -> list[Array]:
        try:
            return self._interpreter.step(operator, self.site.graph, [x and x.other for x in node.inputs]).stored
        except INVALID_OPERANDS:
            raise Rejected("other inputs leave its domain") from None

    def _result_tensor(self, record: Record, dtype: str, like: Value | None) -> Tensor:
        """One whose scale is to be fitted is float64 until its values are known."""
        if dtype not in QUANTIZED:
            return self.site.new_tensor(dtype)
        if fixed := record.fixed_output.get(dtype):
            return self.site.new_tensor(dtype, quantization=Quantization(fixed[:1], fixed[1:]))
        if like:
            return self.site.new_tensor(dtype, quantization=like.tensor.quantization)
        return self.site.new_tensor("float64")

    def _settle(self, step: Step, position: int, dtype: str, is_live: bool) -> Span:
        """Gives a result's tensor its shape and quantization, and gives the span of its values."""
        tensor, stored = step.op.outputs[position], step.stored[position]
        tensor.shape = stored.shape
        if is_live and not 0 < stored.size <= self._most_elements:
            raise Rejected("its result is empty or large")
        low, high = span = span_of(tensor, stored)
        if is_live:
            check_values(span, stored.size)
        if tensor.dtype != dtype:
            room = 1.02 + self.site.random.random() / 8  # so that no value saturates, and scales are unrelated
            tensor.dtype, tensor.quantization = dtype, Quantization.fitted(low * room, high * room, dtype)
            step.stored[position] = tensor.quantization.quantize(stored, dtype)
        return span


@functools.lru_cache(maxsize=4096)
def _options(table: str, values: tuple[tuple[str, Any], ...]) -> OptionsTable:
    return OptionsTable.of(table, **dict(values))


def _placed(graph: Subgraph, operator: Operator, record: Record, node: Node) -> Placed:
    return Placed(graph, operator, {value.index for value in node.inputs if value and value.is_live}, record, {})


def _candidate(record: Record, node: Node) -> Candidate:
    return Candidate(
        record.name,
        tuple([value.dtype if value else None for value in node.inputs]),
        tuple([value.producer if value else None for value in node.inputs]),
    )
