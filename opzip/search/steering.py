"""Keeps the drawing of graphs away from what a runtime refuses, and from what it is already known to fail."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from opzip.graphs.builder import Candidate
from opzip.model.graph import ABSENT, Model

Kind = tuple[str, tuple[str | None, ...]]  # an operator, and its operands' types

# Neither is 1: other options or shapes may be taken, or show another defect.
_AVOIDS_REFUSED, _AVOIDS_FOUND = 0.98, 0.9
_TRIES_ALONE = 3


@dataclass
class Steering:
    alone: dict[Kind, tuple[int, int]] = field(default_factory=dict)  # how often it was refused, and tried
    found: set[tuple[Kind, str | None]] = field(default_factory=set)  # with the producer that it takes, if any

    def __call__(self, candidate: Candidate) -> float:
        """The chance that the node is turned down."""
        kind = candidate.operator, candidate.dtypes
        if self.found and any((kind, producer) in self.found for producer in (None, *candidate.producers)):
            return _AVOIDS_FOUND
        refused, tried = self.alone.get(kind, (0, 1))
        return _AVOIDS_REFUSED * refused / tried

    def is_in_doubt(self, kind: Kind) -> bool:
        return self.alone.get(kind, (0, 0))[1] < _TRIES_ALONE

    def note_alone(self, kind: Kind, is_refused: bool) -> None:
        refused, tried = self.alone.get(kind, (0, 0))
        self.alone[kind] = refused + is_refused, tried + 1

    def note_finding(self, model: Model) -> None:
        """Its one operator, or the last edge between two of its operators, or failing that its last operator."""
        operators = model.main.operators
        producers = {index: operator.name for operator in operators for index in operator.outputs}
        edges: list[tuple[Kind, str | None]] = [
            (kind, producers[index])
            for operator, kind in zip(operators, kinds_of(model), strict=True)
            for index in operator.inputs
            if index in producers
        ]
        self.found.add(edges[-1] if edges else (list(kinds_of(model))[-1], None))


def kinds_of(model: Model) -> Iterator[Kind]:
    tensors = model.main.tensors
    for operator in model.main.operators:
        yield operator.name, tuple([None if index == ABSENT else tensors[index].dtype for index in operator.inputs])
