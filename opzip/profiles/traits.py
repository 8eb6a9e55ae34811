"""What a node asks of a runtime, in terms that a user's model and an archive's cases can be matched by."""

import contextlib
import itertools
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable, option_text
from opzip.ops.record import BIAS, DATA, SHAPE, STORED, WEIGHTS, Record, Role
from opzip.ops.table import find_record, look_up
from opzip.reference.interpreter import INVALID_OPERANDS
from opzip.tensors import DTYPES

# From the most general. Each of the first three implies those before it.
OPERATOR, WORKING_TYPE, TYPES, RARITY, OPTION, PATH, PAIR = range(7)
UNPACKERS = ("DEQUANTIZE", "DENSIFY")
EMPTY, DYNAMIC, SPARSE = "an empty tensor", "dynamic shapes", "a sparse tensor"
BLOCKWISE, UNSCALED = "blockwise scales", "unscaled integers"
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


class Placed(NamedTuple):
    """An operator in its graph."""

    graph: Subgraph
    operator: Operator
    varying: Container[int]  # the tensors that are not constant
    record: Record | None
    writers: Mapping[int, str]  # by tensor, the operator
    subgraph: int = 0
    position: int = 0

    def tensors(self) -> list[Tensor]:
        return [self.graph.tensors[index] for index in self.operator.inputs + self.operator.outputs if index != ABSENT]

    def results(self) -> list[Tensor]:
        return [self.graph.tensors[index] for index in self.operator.outputs if index != ABSENT]

    def operands(self, *roles: Role) -> list[Tensor]:
        """With no record, every operand is data."""
        return [
            self.graph.tensors[index]
            for position, index in enumerate(self.operator.inputs)
            if index != ABSENT and (self.record.role(position) if self.record else DATA) in roles
        ]

    def data(self) -> list[Tensor]:
        return self.operands(DATA, STORED)

    def rank(self) -> int:
        """The highest among its data and its results."""
        return max((len(tensor.shape) for tensor in self.data() + self.results()), default=0)

    def working_type(self) -> str:
        return working_type(self.graph, self.operator)

    def options(self) -> list[tuple[str, Any]]:
        """Lists are left out. They are shapes and axes, which say no more than the tensors do."""
        table = self.record.options if self.record else None
        options = self.operator.options or (OptionsTable.of(table) if table else None)
        return [item for item in (options.fields if options else ()) if isinstance(item[1], int | float)]

    def rarities(self) -> Iterator[str]:
        """What runtimes often refuse in an operator that they otherwise take."""
        for position, index in enumerate(self.operator.inputs):
            if self.record and index in self.varying and (role := self.record.role(position)) in (WEIGHTS, BIAS, SHAPE):
                yield not_constant(role)
        for tensor in self.tensors():
            rare = {
                EMPTY: 0 in tensor.shape,
                DYNAMIC: -1 in (tensor.shape_signature or ()),
                f"over {_USUAL_RANK} axes": len(tensor.shape) > _USUAL_RANK,
                SPARSE: tensor.sparsity is not None,
                BLOCKWISE: tensor.blockwise is not None,
                UNSCALED: tensor.dtype in ("int8", "uint8", "int16") and not tensor.quantization,
            }
            yield from itertools.compress(rare, rare.values())

    def pairs(self) -> list[Trait]:
        name, tensors = self.operator.name, self.graph.tensors
        return [Trait(PAIR, name, tensors[i].dtype, self.writers[i]) for i in self.operator.inputs if i in self.writers]

    def traits(self) -> Iterator[Trait]:
        """Its own, which leaves out pairs."""
        graph, operator, record = self.graph, self.operator, self.record
        name, dtype = operator.name, self.working_type()
        inputs, outputs = (
            "+".join(sorted({graph.tensors[index].dtype for index in side if index != ABSENT})) or "none"
            for side in (operator.inputs, operator.outputs)
        )
        types = f"{inputs} -> {outputs}"
        yield from general_traits(name, dtype)
        yield Trait(TYPES, name, types)
        yield from (Trait(RARITY, name, types, text) for text in self.rarities())
        unread = [rule.subject for rule in record.unread if re.fullmatch(rule.dtypes, dtype)] if record else []
        for field, value in self.options():
            if "subgraph" not in field.lower() and not any(re.fullmatch(subject, field) for subject in unread):
                yield Trait(OPTION, name, types, option_text(field, value))
        with contextlib.suppress(AttributeError, *INVALID_OPERANDS):  # a node with shapes unknown is in no class
            for path in record.paths(look_up(operator, graph)[1]) if record and record.paths.form else ():
                yield Trait(PATH, name, types, f"the shape class {path!r}")


def placed_nodes(model: Model) -> Iterator[Placed]:
    for number, graph in enumerate(model.subgraphs):
        writers = {index: op.name for op in graph.operators for index in op.outputs if index != ABSENT}
        varying = set(graph.inputs)
        for position, op in enumerate(graph.operators):
            if op.name not in UNPACKERS or varying.intersection(op.inputs):
                varying.update(op.outputs)
            yield Placed(graph, op, varying, find_record(op.name, op.is_custom), writers, number, position)


def nodes_of(model: Model) -> Iterator[Node]:
    for node in placed_nodes(model):
        layout = hash(tuple((tensor.shape, tensor.quantization) for tensor in node.tensors()))
        yield Node(node.subgraph, node.position, list(dict.fromkeys([*node.traits(), *node.pairs()])), layout)


def general_traits(operator: str, dtype: str) -> list[Trait]:
    return [Trait(OPERATOR, operator), Trait(WORKING_TYPE, operator, dtype)]


def not_constant(role: Role) -> str:
    return f"its {role.name.lower()} not constant"


def working_type(graph: Subgraph, operator: Operator) -> str:
    """That of its data, or else of its result. Empty if it has only handles."""
    record = find_record(operator.name, operator.is_custom)
    data = () if operator.name == "QUANTIZE" else operator.inputs[record.data_operand if record else 0 :][:1]
    types = (graph.tensors[index].dtype for index in data + operator.outputs if index >= 0)
    return next((dtype for dtype in types if dtype in DTYPES), "")
