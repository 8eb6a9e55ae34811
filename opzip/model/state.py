"""Which variables and tables each operator uses and changes: the dependencies that no tensor's producer shows."""

from collections.abc import Hashable
from dataclasses import dataclass

from opzip.model.graph import ABSENT, Model, Operator

State = frozenset[Hashable]

# Stands for any resource that a subgraph is handed. The operator that hands it over counts as changing it.
ARGUMENT = "argument"
_HANDLES = {"VAR_HANDLE": ("container", "sharedName"), "HASHTABLE": ("tableId",)}
_ONLY_READ = frozenset({"READ_VARIABLE", "HASHTABLE_FIND", "HASHTABLE_SIZE"})
_VARIABLE_OPERATORS = frozenset({"READ_VARIABLE", "ASSIGN_VARIABLE"})


@dataclass(frozen=True, slots=True)
class Effects:
    uses: State  # through its own operands
    changes: State  # itself, or in the subgraphs that it calls


def effects_of(model: Model) -> list[list[Effects]] | None:
    """For each operator of each subgraph, or None if the model has no state."""
    if not any(
        tensor.dtype == "resource" or tensor.is_variable for graph in model.subgraphs for tensor in graph.tensors
    ) and not any(operator.name in _VARIABLE_OPERATORS for operator in model.operators()):
        return None
    uses = [_uses(model, number) for number in range(len(model.subgraphs))]
    own = [
        [State() if op.name in _ONLY_READ else used for op, used in zip(graph.operators, uses[number], strict=True)]
        for number, graph in enumerate(model.subgraphs)
    ]
    within = [State().union(*changes) - {ARGUMENT} for changes in own]
    return [
        [
            Effects(used, changed.union(*(within[callee] for callee in _reached(model, operator))))
            for operator, used, changed in zip(graph.operators, uses[number], own[number], strict=True)
        ]
        for number, graph in enumerate(model.subgraphs)
    ]


def _uses(model: Model, number: int) -> list[State]:
    graph = model.subgraphs[number]
    held = {index: State({(number, index)}) for index, tensor in enumerate(graph.tensors) if tensor.is_variable}
    held |= {index: State({ARGUMENT}) for index in graph.inputs if graph.tensors[index].dtype == "resource"}
    uses = []
    for operator in graph.operators:
        if operator.name in _VARIABLE_OPERATORS and operator.inputs:
            # Before VAR_HANDLE, a constant numbered the variable.
            held.setdefault(operator.inputs[0], State({graph.tensors[operator.inputs[0]].data}))
        used = State().union(*(held.get(index, ()) for index in operator.inputs + operator.outputs))
        uses.append(used)
        for index in operator.outputs:
            if index != ABSENT and graph.tensors[index].dtype == "resource":
                inner = (op for callee in _reached(model, operator) for op in model.subgraphs[callee].operators)
                held[index] = used.union(_handle(op) for op in (operator, *inner) if op.name in _HANDLES)
    return uses


def _handle(operator: Operator) -> Hashable:
    return operator.name, *(operator.option(name) or None for name in _HANDLES[operator.name])


def _reached(model: Model, operator: Operator) -> set[int]:
    """The subgraphs that it calls, and those that they call."""
    reached, waiting = set(), list(operator.called())
    while waiting:
        if (number := waiting.pop()) not in reached:
            reached.add(number)
            waiting += [callee for inner in model.subgraphs[number].operators for callee in inner.called()]
    return reached
