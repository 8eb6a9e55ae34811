"""Cuts a part out of a model, in a form that depends on nothing else in that model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.state import ARGUMENT, State, effects_of


@dataclass(frozen=True, slots=True)
class _Part:
    subgraph: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Cutter:
    """Order, numbering and names are derived from the part's own outputs, so neighbours leave no trace."""

    def __init__(self, model: Model, *, keeps_order: bool = False) -> None:
        """With `keeps_order`, operators stay in the model's own order."""
        self._keeps_order = keeps_order
        self._graphs = model.subgraphs
        self._producers = [
            {
                output: position
                for position, operator in enumerate(subgraph.operators)
                for output in operator.outputs
                if output != ABSENT
            }
            for subgraph in model.subgraphs
        ]
        self._effects = effects_of(model)

    def extract(self, inputs: Mapping[str, int], outputs: Mapping[str, int], subgraph: int = 0) -> Model:
        """The model between these tensors of a subgraph, which get the keys as names and as signature.

        Whatever changes a variable or table that the part uses comes along, even from after the outputs, since state
        lasts into the next invocation. Raises ValueError if the part needs a value that `inputs` does not give.
        """
        names = {index: key for keys in (outputs, inputs) for key, index in reversed(list(keys.items()))}
        if strays := [index for index in names if not 0 <= index < len(self._graphs[subgraph].tensors)]:
            raise ValueError(f"the subgraph has no tensor {strays[0]}")
        top = _Part(subgraph, tuple(inputs.values()), tuple(outputs.values()))
        needed = self._needed(top)
        if self._keeps_order:
            needed = {part: sorted(positions) for part, positions in needed.items()}
        called: list[int] = []
        subgraphs = [self._copy(top, needed[top], names, 0, called)]
        for number, callee in enumerate(called, 1):  # which grows meanwhile
            part = self._whole(callee)
            subgraphs.append(self._copy(part, needed[part], {}, number, called))
        main = subgraphs[0]
        return Model(
            subgraphs, dict(zip(inputs, main.inputs, strict=True)), dict(zip(outputs, main.outputs, strict=True))
        )

    def _whole(self, number: int) -> _Part:
        return _Part(number, self._graphs[number].inputs, self._graphs[number].outputs)

    def _needed(self, top: _Part) -> dict[_Part, list[int]]:
        """The positions of the operators to keep, in order, for `top` and each subgraph that it leads to."""
        live = State({ARGUMENT})
        while True:
            needed: dict[_Part, list[int]] = {}
            waiting = [top]
            while waiting:
                if (part := waiting.pop()) not in needed:
                    needed[part] = self._depth_first(part, live)
                    operators = self._graphs[part.subgraph].operators
                    waiting += [self._whole(callee) for i in needed[part] for callee in operators[i].called()]
            if self._effects is None:
                return needed
            used = State().union(*(self._effects[part.subgraph][i].uses for part in needed for i in needed[part]))
            if used <= live:
                # Side effects are ordered by position alone.
                return {part: sorted(positions) for part, positions in needed.items()} if used else needed
            live |= used

    def _depth_first(self, part: _Part, live: State) -> list[int]:
        """The operators that the outputs depend on, and those that change the `live` state."""
        operators, producers = self._graphs[part.subgraph].operators, self._producers[part.subgraph]
        given = set(part.inputs)

        def visits(indices: Sequence[int]) -> list[tuple[int, bool]]:
            return [
                (producers[index], False) for index in reversed(indices) if index in producers and index not in given
            ]

        ordered, seen = [], set()
        stack = visits(part.outputs)
        if self._effects:
            stack += [(i, False) for i, effects in enumerate(self._effects[part.subgraph]) if effects.changes & live]
        while stack:
            position, operands_done = stack.pop()
            if operands_done:
                ordered.append(position)
            elif position not in seen:
                seen.add(position)
                stack.append((position, True))
                stack += visits(operators[position].inputs)
        return ordered

    def _copy(
        self, part: _Part, positions: list[int], names: dict[int, str], number: int, called: list[int]
    ) -> Subgraph:
        source = self._graphs[part.subgraph]
        numbers = {ABSENT: ABSENT}
        tensors: list[Tensor] = []

        def add(index: int, role: str) -> int:
            name = None if index in numbers else names.get(index)
            numbers.setdefault(index, len(tensors))
            tensors.append(source.tensors[index].renamed(name or f"{role}#{number}.{len(tensors)}"))
            tensors[-1].unused_quantization = None  # ranges of the owner's calibration data
            return len(tensors) - 1

        def constant(index: int) -> int:
            if not self._needs_no_producer(part.subgraph, index):
                name = source.tensors[index].name
                raise ValueError(f"the part needs tensor {index}, {name!r}, which is not among its inputs")
            return add(index, "const")

        def read(indices: Sequence[int]) -> tuple[int, ...]:
            return tuple([numbers[index] if index in numbers else constant(index) for index in indices])

        def written(indices: Sequence[int], role: str) -> tuple[int, ...]:
            # An operator that is kept for another of its outputs must not overwrite an input.
            return tuple([numbers[i] if i in numbers and i not in part.inputs else add(i, role) for i in indices])

        def renumber(callee: int) -> int:
            if callee not in called:
                called.append(callee)
            return called.index(callee) + 1

        inputs = tuple([numbers[index] if index in numbers else add(index, "input") for index in part.inputs])
        for tensor in tensors:
            tensor.data = tensor.sparsity = None  # a constant may be asked for as an input
        operators = [
            Operator(
                operator.name,
                read(operator.inputs),
                written(operator.outputs, operator.name.lower()),
                with_renumbered_subgraphs(operator, renumber),
                operator.version,
                operator.is_custom,
                operator.custom_options,
                written(operator.intermediates, "intermediate"),
                operator.mutating_inputs,
                origin=operator.origin,
            )
            for operator in [source.operators[position] for position in positions]
        ]
        outputs = read(part.outputs)
        for tensor in tensors:  # which grow meanwhile
            if tensor.blockwise:
                scales, zero_points = read([tensor.blockwise.scales, tensor.blockwise.zero_points])
                tensor.blockwise = replace(tensor.blockwise, scales=scales, zero_points=zero_points)
        return Subgraph(tensors, inputs, outputs, operators, f"subgraph_{number}" if number else "main")

    def _needs_no_producer(self, subgraph: int, index: int) -> bool:
        graph = self._graphs[subgraph]
        tensor = graph.tensors[index]
        if tensor.data or tensor.is_variable or tensor.sparsity is not None:
            return True
        # A constant with no elements has no data to show that it is one.
        return 0 in tensor.shape and index not in self._producers[subgraph] and index not in graph.inputs


def with_renumbered_subgraphs(operator: Operator, renumber: Callable[[int], int]) -> OptionsTable | None:
    """Its options."""
    if not operator.options or not (references := operator.options.subgraph_references()):
        return operator.options
    renumbered = {
        name: tuple(map(renumber, value)) if isinstance(value, tuple) else renumber(value)
        for name, value in references.items()
    }
    return operator.options.replace(**renumbered)
