"""A model's outputs under a rounding convention, where the convention settles them."""

from collections.abc import Sequence
from dataclasses import dataclass

from opzip.model.graph import Model, Tensor
from opzip.ops.accuracy import READS_SHAPES
from opzip.ops.fixed_point import Rounding
from opzip.ops.record import STATE
from opzip.ops.spread import passed_on
from opzip.ops.table import NoRecord
from opzip.reference.bounds import dequantizing_error
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.reference.ranges import is_quantized, keeps_steps
from opzip.tensors import INEXACT, Array
from opzip.tolerance.compare import EXACT, Tolerance

Feed = tuple[Sequence[Array], int]  # an invocation's inputs, and the subgraph that takes them


@dataclass(frozen=True, slots=True)
class Settled:
    values: Array
    tolerance: Tolerance  # exact, or the float rounding of a final DEQUANTIZE


def settled_outputs(model: Model, feeds: Sequence[Feed], rounding: Rounding) -> list[dict[int, Settled]]:
    """For each invocation and by position, the outputs that come of quantized values and leave a kernel no choice."""
    if not any(is_quantized(tensor) for graph in model.subgraphs for tensor in graph.tensors):
        return [{} for _ in feeds]
    trace = _Trace()
    interpreter = Interpreter(model, rounding, trace)
    try:
        results = [interpreter.invoke(*feed) for feed in feeds]
    except (NoRecord, NotImplementedError, *INVALID_OPERANDS):
        return [{} for _ in feeds]
    settled = []
    for (_, number), outputs in zip(feeds, results, strict=True):
        graph = model.subgraphs[number]
        tolerances = enumerate(trace.tolerance(graph.tensors[index]) for index in graph.outputs)
        settled.append({position: Settled(outputs[position], found) for position, found in tolerances if found})
    return settled


class _Trace:
    """Watches an interpreter. Tensors go by their identity, and one that is open once stays so."""

    def __init__(self) -> None:
        self._open: set[int] = set()  # kernels that follow the convention may still differ on these
        self._from_quantized: set[int] = set()
        self._sources: dict[int, Tensor] = {}  # what each DEQUANTIZE read, if an operator wrote that
        self._written: set[int] = set()

    def __call__(self, step: Step) -> None:
        record, op = step.record, step.op
        results = set(map(id, op.outputs))
        self._written |= results
        if record.accuracy is READS_SHAPES:
            return
        operands = [tensor for tensor in op.inputs if tensor]
        if any(is_quantized(tensor) or id(tensor) in self._from_quantized for tensor in operands):
            self._from_quantized |= results
        if record.name == "DEQUANTIZE" and id(op.inputs[0]) in self._written:
            self._sources[id(op.outputs[0])] = op.inputs[0]
        # What comes out of a subgraph or a variable may be anything that was computed so far.
        is_indirect = record.spread is passed_on or bool(op.operator.called())
        inherits = bool(self._open) if is_indirect else not self._open.isdisjoint(map(id, operands))
        if inherits or not _leaves_no_choice(step):
            self._open |= results

    def tolerance(self, output: Tensor) -> Tolerance | None:
        source = self._sources.get(id(output))
        if source and source.quantization and len(source.quantization.scale) == 1 and self.tolerance(source):
            step, error = source.quantization.scale[0], dequantizing_error(source, output)
            return Tolerance(absolute=error, step=step) if 4 * error < step else None
        is_integers = is_quantized(output) or (id(output) in self._from_quantized and output.dtype not in INEXACT)
        return EXACT if is_integers and id(output) not in self._open else None


def _leaves_no_choice(step: Step) -> bool:
    record, op = step.record, step.op
    if step.follows_convention:
        return True
    if STATE in record.roles or not keeps_steps(record, op):
        return False
    return not any(rule.applies and rule.applies(op, *step.operands) for rule in record.unspecified)
