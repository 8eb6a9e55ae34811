"""An operator at its place in a model, as the functions of its record see it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Protocol

from flatbuffers import flexbuffers

from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable


@dataclass(frozen=True)
class Raw:
    """A result that is already as its tensor stores it: for a quantized one, the exact integers."""

    values: Any


class Machine(Protocol):
    """What an operator with subgraphs or side effects needs of the interpreter."""

    model: Model
    memory: dict[Any, Any]  # lasts across invocations: variables, tables and generators, under keys of their choice

    def run(self, subgraph: int, inputs: Sequence[Any]) -> list[Any]:
        """Stored values in, stored values out."""


class Call:
    __slots__ = ("_machine", "_table", "graph", "inputs", "operator", "outputs")

    def __init__(self, operator: Operator, graph: Subgraph, table: str | None, machine: Machine | None = None) -> None:
        self.operator, self.graph, self._table, self._machine = operator, graph, table, machine
        # None stands for an absent operand.
        self.inputs: list[Any] = [None if index == ABSENT else graph.tensors[index] for index in operator.inputs]
        self.outputs: list[Tensor] = [graph.tensors[index] for index in operator.outputs]

    @property
    def options(self) -> Any:
        """By attribute: the fields of the table, at their defaults if it is left out, or of a FlexBuffer."""
        operator = self.operator
        return (
            _custom_options(operator.custom_options) if operator.is_custom else _fields(operator.options, self._table)
        )

    @property
    def machine(self) -> Machine:
        assert self._machine, "only a reference runs on a machine"
        return self._machine

    def with_options(self, **values: Any) -> "Call":
        assert self.operator.options
        changed = replace(self.operator, options=self.operator.options.replace(**values))
        return Call(changed, self.graph, self._table, self._machine)

    def dtype(self, position: int = 0) -> str | None:
        """An operand's type, or None if it is absent."""
        tensor = self.inputs[position] if position < len(self.inputs) else None
        return tensor and tensor.dtype


@functools.lru_cache(maxsize=4096)
def _fields(options: OptionsTable | None, table: str | None) -> SimpleNamespace:
    options = options or (OptionsTable.of(table) if table else None)
    return SimpleNamespace(**dict(options.fields if options else ()))


@functools.lru_cache(maxsize=256)
def _custom_options(encoded: bytes | None) -> SimpleNamespace:
    return SimpleNamespace(**(flexbuffers.Loads(encoded) if encoded else {}))
