"""Cuts one case out of a model, in a form that depends on nothing else in that model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor


class Splitter:
    """Order, numbering and names are derived from the case's own outputs, so neighbours leave no trace."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._producers = [
            {output: position for position, operator in enumerate(subgraph.operators) for output in operator.outputs}
            for subgraph in model.subgraphs
        ]
        # Side effects are ordered by position alone.
        self._keeps_order = any(
            tensor.dtype == "resource" or tensor.is_variable for graph in model.subgraphs for tensor in graph.tensors
        )

    def extract(self, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> Model:
        """The model between these tensors of the main subgraph, which get the keys as names and as signature."""
        names = {index: key for keys in (outputs, inputs) for key, index in reversed(list(keys.items()))}
        called = [0]
        subgraphs = [self._cut(0, list(inputs.values()), list(outputs.values()), names, called)]
        while len(subgraphs) < len(called):
            source = self._model.subgraphs[called[len(subgraphs)]]
            subgraphs.append(self._cut(called[len(subgraphs)], source.inputs, source.outputs, {}, called))
            subgraphs[-1].name = f"subgraph_{len(subgraphs) - 1}"
        main = subgraphs[0]
        return Model(
            subgraphs, dict(zip(inputs, main.inputs, strict=True)), dict(zip(outputs, main.outputs, strict=True))
        )

    def _cut(
        self, number: int, inputs: Sequence[int], outputs: Sequence[int], names: dict[int, str], called: list[int]
    ) -> Subgraph:
        source = self._model.subgraphs[number]
        numbers = {ABSENT: ABSENT}
        tensors: list[Tensor] = []

        def renumber(indices: Sequence[int], role: str) -> tuple[int, ...]:
            for index in indices:
                if index not in numbers:
                    numbers[index] = len(tensors)
                    name = names.get(index) or f"{role}#{number and called.index(number)}.{len(tensors)}"
                    tensors.append(source.tensors[index].renamed(name))
            return tuple([numbers[index] for index in indices])

        new_inputs = renumber(inputs, "input")
        operators = [
            Operator(
                operator.name,
                renumber(operator.inputs, "const"),
                renumber(operator.outputs, operator.name.lower()),
                operator.options,
                operator.version,
                operator.is_custom,
                operator.custom_options,
                renumber(operator.intermediates, "intermediate"),
            )
            for operator in (source.operators if self._keeps_order else self._needed(number, outputs))
        ]
        if len(self._model.subgraphs) > 1:
            operators = [_with_renumbered_subgraphs(operator, called) for operator in operators]
        return Subgraph(tensors, new_inputs, renumber(outputs, "const"), operators)

    def _needed(self, number: int, outputs: Sequence[int]) -> list[Operator]:
        """The operators that the outputs depend on, depth first."""
        operators, producers = self._model.subgraphs[number].operators, self._producers[number]
        ordered, seen = [], set()
        stack = [(producers[index], False) for index in reversed(outputs) if index in producers]
        while stack:
            position, operands_done = stack.pop()
            if operands_done:
                ordered.append(operators[position])
            elif position not in seen:
                seen.add(position)
                stack.append((position, True))
                stack += [(producers[i], False) for i in reversed(operators[position].inputs) if i in producers]
        return ordered


def _with_renumbered_subgraphs(operator: Operator, called: list[int]) -> Operator:
    def renumber(index: int) -> int:
        if index not in called:
            called.append(index)
        return called.index(index)

    if not operator.options or not (references := operator.options.subgraph_references()):
        return operator
    renumbered = {
        name: tuple(map(renumber, value)) if isinstance(value, tuple) else renumber(value)
        for name, value in references.items()
    }
    return replace(operator, options=operator.options.replace(**renumbered))
