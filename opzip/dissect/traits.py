"""What a node asks of a runtime, in terms that a user's model and an archive's cases can be matched by."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from opzip.dissect.subject import UNPACKERS
from opzip.model.graph import ABSENT, Model, Operator, Subgraph
from opzip.model.options import Options
from opzip.ops.record import BIAS, SHAPE, WEIGHTS, Record
from opzip.ops.table import find_record, look_up
from opzip.reference.interpreter import INVALID_OPERANDS
from opzip.run.judge import working_type
from opzip.search.listing import option_text

# From the most general. Each of the first three implies those before it.
OPERATOR, WORKING_TYPE, TYPES, RARITY, OPTION, PATH, PAIR = range(7)
_USUAL_RANK = 4


class Trait(NamedTuple):
    kind: int
    operator: str  # for a pair, the one that reads
    types: str = ""
    detail: str = ""  # for a pair, the operator that writes

    def __str__(self) -> str:
        if self.kind == PAIR:
            return f"{self.detail} into {self.operator}, in {self.types}"
        return self.operator + (self.types and f" ({self.types})") + (self.detail and f" with {self.detail}")


class Node(NamedTuple):
    subgraph: int
    position: int
    traits: list[Trait]  # the most general first
    layout: int  # a hash of its tensors' shapes and scales

    @property
    def operator(self) -> str:
        return self.traits[0].operator

    @property
    def place(self) -> str:
        return f"{self.position} of subgraph {self.subgraph}" if self.subgraph else str(self.position)


def nodes_of(model: Model) -> Iterator[Node]:
    for number, graph in enumerate(model.subgraphs):
        writers = {index: op.name for op in graph.operators for index in op.outputs if index != ABSENT}
        varying = set(graph.inputs)
        for position, op in enumerate(graph.operators):
            if op.name not in UNPACKERS or varying.intersection(op.inputs):
                varying.update(op.outputs)
            pairs = [Trait(PAIR, op.name, graph.tensors[i].dtype, writers[i]) for i in op.inputs if i in writers]
            tensors = [graph.tensors[index] for index in op.inputs + op.outputs if index != ABSENT]
            layout = hash(tuple((tensor.shape, tensor.quantization) for tensor in tensors))
            yield Node(number, position, list(dict.fromkeys([*_own_traits(graph, op, varying), *pairs])), layout)


def general_traits(operator: str, dtype: str) -> list[Trait]:
    return [Trait(OPERATOR, operator), Trait(WORKING_TYPE, operator, dtype)]


def _own_traits(graph: Subgraph, operator: Operator, varying: set[int]) -> Iterator[Trait]:
    name, dtype = operator.name, working_type(graph, operator)
    inputs, outputs = (
        "+".join(sorted({graph.tensors[index].dtype for index in side if index != ABSENT})) or "none"
        for side in (operator.inputs, operator.outputs)
    )
    types = f"{inputs} -> {outputs}"
    yield from general_traits(name, dtype)
    yield Trait(TYPES, name, types)
    record = find_record(name, operator.is_custom)
    yield from (Trait(RARITY, name, types, text) for text in _rarities(graph, operator, record, varying))
    unread = [rule.subject for rule in record.unread if re.fullmatch(rule.dtypes, dtype)] if record else []
    options = operator.options or (Options.of(record.options) if record and record.options else None)
    for field, value in options.fields if options else ():
        # Lists are shapes and axes, which say no more than the tensors do.
        is_setting = isinstance(value, int | float) and "subgraph" not in field.lower()
        if is_setting and not any(re.fullmatch(subject, field) for subject in unread):
            yield Trait(OPTION, name, types, option_text(field, value))
    with contextlib.suppress(AttributeError, *INVALID_OPERANDS):  # a node with shapes unknown is in no class
        for path in record.paths(look_up(operator, graph)[1]) if record else ():
            yield Trait(PATH, name, types, f"the shape class {path!r}")


def _rarities(graph: Subgraph, operator: Operator, record: Record | None, varying: set[int]) -> Iterator[str]:
    """What runtimes often refuse in an operator that they otherwise take."""
    for position, index in enumerate(operator.inputs):
        if record and index in varying and (role := record.role(position)) in (WEIGHTS, BIAS, SHAPE):
            yield f"its {role.name.lower()} not constant"
    for tensor in (graph.tensors[index] for index in operator.inputs + operator.outputs if index != ABSENT):
        rare = {
            "an empty tensor": 0 in tensor.shape,
            "dynamic shapes": -1 in (tensor.shape_signature or ()),
            f"over {_USUAL_RANK} axes": len(tensor.shape) > _USUAL_RANK,
            "a sparse tensor": tensor.sparsity is not None,
            "blockwise scales": tensor.blockwise is not None,
            "unscaled integers": tensor.dtype in ("int8", "uint8", "int16") and not tensor.quantization,
        }
        yield from (text for text, applies in rare.items() if applies)
