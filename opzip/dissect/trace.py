"""Runs a user's model on the reference, and hands out each part's values as soon as they are known."""

import collections
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from opzip.dissect.subject import Part, Subject
from opzip.dissect.values import draw
from opzip.errors import UsageError
from opzip.model.graph import Operator
from opzip.ops.table import NoRecord
from opzip.reference.interpreter import Interpreter
from opzip.tensors import DTYPES, Array


class Refused(UsageError):
    """A node cannot take its operands."""

    node: int


class Trace:
    """A node that the reference cannot compute is skipped, and its outputs are drawn."""

    def __init__(self, subject: Subject, inputs: list[Array], seed: int) -> None:
        self.subject, self.inputs, self.seed = subject, inputs, seed
        self.skipped: dict[int, str] = {}  # by node, the reason
        self.shapes: dict[int, tuple[int, ...]] = {}  # by tensor
        self.has_nan = False
        for _ in self._walk({}):
            pass

    def elements(self, part: Part) -> int:
        """In its inputs and outputs."""
        return sum(math.prod(self.shapes.get(index, ())) for index in part.inputs + part.outputs)

    def feeds(self, parts: Iterable[Part]) -> Iterator[tuple[Part, list[Array]]]:
        """Each part with the values of its inputs, in the order of their last nodes."""
        ending = collections.defaultdict(list)
        for part in parts:
            ending[part.nodes[-1]].append(part)
        kept_until = {index: node for node in sorted(ending) for part in ending[node] for index in part.inputs}
        for node, values in self._walk(kept_until):
            for part in ending.pop(node, ()):
                yield part, [values[index] for index in part.inputs]
            if not ending:
                return

    def _walk(self, kept_until: dict[int, int]) -> Iterator[tuple[int, dict[int, Any]]]:
        """Each node before it runs, with the live tensors and those that are asked for until then."""
        subject, graph = self.subject, self.subject.graph
        interpreter = Interpreter(subject.model)
        values: dict[int, Any] = dict(zip(graph.inputs, self.inputs, strict=True))
        self.shapes |= {index: array.shape for index, array in values.items()}
        last_use = {index: node for node in subject.nodes for index in graph.operators[node].inputs}
        last_use |= {index: max(node, last_use.get(index, 0)) for index, node in kept_until.items()}
        invented: set[int] = set()  # the nodes that are skipped, or come after one

        def run(operator: Operator) -> list[Any]:
            operands = [
                run(subject.unpacked[index])[0]
                if index in subject.unpacked
                else interpreter.value(graph, index, values)
                for index in operator.inputs
            ]
            step = interpreter.step(operator, graph, operands)
            self.has_nan |= any(np.isnan(item).any() for item in step.results if _is_real(item))
            return step.stored

        for node in subject.nodes:
            yield node, values
            operator = subject.operator(node)
            if invented.intersection(subject.feeders(node)):
                invented.add(node)
            try:
                with np.errstate(all="ignore"):
                    results = run(operator)
            except Exception as error:  # a damaged model can trip a reference in any way
                if not isinstance(error, NoRecord | NotImplementedError) and node not in invented:
                    raise self._refusal(node, error) from None
                self.skipped[node] = "opzip has no reference for it" if isinstance(error, NoRecord) else _cause(error)
                invented.add(node)
                results = [self._drawn(index) for index in operator.outputs]
            for index, result in zip(operator.outputs, results, strict=True):
                values[index] = result
                if isinstance(result, np.ndarray) and index not in self.shapes:
                    subject.check_size(graph.tensors[index].name, result.shape)
                    self.shapes[index] = result.shape
            for index in [index for index in values if last_use.get(index, node) <= node]:
                del values[index]

    def _drawn(self, index: int) -> Array | None:
        tensor = self.subject.graph.tensors[index]
        generator = np.random.default_rng([self.seed, index])
        return draw(generator, tensor, [max(side, 0) for side in tensor.shape]) if tensor.dtype in DTYPES else None

    def _refusal(self, node: int, error: Exception) -> Refused:
        refusal = Refused(
            f"{self.subject.path}: node {node} ({self.subject.operator(node).name}) cannot take its operands: "
            f"{_cause(error)}. Give inputs that the model takes, with --inputs or --shape."
        )
        refusal.node = node
        return refusal


def _is_real(result: Any) -> bool:
    return isinstance(result, np.ndarray) and result.dtype.kind == "f"


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[:200] or type(error).__name__
