"""Assembles a direct model's description into a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from opzip.cases.direct import Body, DirectModel, Node, Operand, OptionValues
from opzip.errors import UsageError, did_you_mean
from opzip.model.graph import ABSENT, SIGNATURE_KEY, Blockwise, Model, Operator, Signature, Subgraph, Tensor
from opzip.model.options import BUILTIN_CODES, TYPE_CODES, OptionsTable, defaults, enum_names
from opzip.ops.table import record_of
from opzip.ops.versions import UNSET_VERSION
from opzip.tensors import Array, Quantization, as_array, to_raw

_ENUMS = (
    schema.Padding,
    schema.ActivationFunctionType,
    schema.MirrorPadMode,
    schema.LSHProjectionType,
    schema.CombinerType,
    schema.FullyConnectedOptionsWeightsFormat,
    schema.LSTMKernelType,
    schema.RngAlgorithm,
    schema.ReduceWindowFunction,
)
_ENUM_VALUES = {**TYPE_CODES, **{name: value for enum in _ENUMS for value, name in enum_names(enum).items()}}


def bodies_of(direct: DirectModel) -> dict[str, Body]:
    """By signature, the default one first. Their inputs are the operands that are fed."""
    if SIGNATURE_KEY in direct.signatures:
        raise UsageError(f"The model's own operands, outputs and nodes are {SIGNATURE_KEY}. Choose another key.")
    described = {SIGNATURE_KEY: Body(direct.operands, direct.outputs, direct.nodes), **direct.signatures}  # type: ignore[arg-type]
    bodies = {}
    for key, body in described.items():
        inputs = [operand for operand in dict.fromkeys(body.inputs) if operand and operand.draw and not operand.const]
        names = [operand.name for operand in dict.fromkeys([*inputs, *body.outputs])]
        if len(set(names)) < len(names):
            raise UsageError(f"The model's inputs and outputs need different names, but are called {', '.join(names)}.")
        bodies[key] = Body(inputs, body.outputs, body.nodes)
    return bodies


def build_model(
    bodies: Mapping[str, Body], constants: Mapping[Operand, Array], first: Mapping[str, Sequence[Array]]
) -> tuple[Model, list[tuple[Operand, Tensor]]]:
    """The model, and the tensors that are yet to get a shape. Operators that state no version get UNSET_VERSION.

    `first` has the inputs of each signature's first invocation.
    """
    builder, signatures = _Builder(dict(constants)), []
    for key, body in bodies.items():
        builder.values.update(zip(body.inputs, first[key], strict=True))
        graph = builder.subgraphs[number := builder.add(body)]
        inputs, outputs = (
            tuple(sorted({operand.name: index for operand, index in zip(*side, strict=True)}.items()))
            for side in ((body.inputs, graph.inputs), (body.outputs, graph.outputs))
        )
        signatures.append(Signature(key, inputs, outputs, number))
    several = tuple(signatures) if len(signatures) > 1 else None
    return Model(builder.subgraphs, dict(signatures[0].inputs), dict(signatures[0].outputs), several), builder.shapeless


def free_axes(tensor: Tensor, shapes: Sequence[tuple[int, ...]]) -> None:
    """Marks the axes along which these shapes differ as ones that may be resized."""
    if {len(shape) for shape in shapes} != {len(tensor.shape)}:
        raise UsageError(f"{tensor.name} changes its rank between invocations. Make a case of each rank.")
    sides = zip(tensor.shape_signature or tensor.shape, *shapes, strict=True)
    tensor.shape_signature = tuple(stated if len(set(found)) == 1 else -1 for stated, *found in sides)


def give_shape(tensor: Tensor, operand: Operand, shape: tuple[int, ...]) -> None:
    tensor.shape = shape
    if operand.dynamic and not operand.const:
        axes = range(len(shape)) if operand.dynamic is True else operand.dynamic
        tensor.shape_signature = tuple(-1 if axis in axes else side for axis, side in enumerate(shape)) or None
        tensor.shape = tuple(1 if axis in axes else side for axis, side in enumerate(shape))


class _Builder:
    def __init__(self, values: dict[Operand, Array]) -> None:
        self.values = values
        self.shapeless: list[tuple[Operand, Tensor]] = []
        self.subgraphs: list[Subgraph] = []

    def add(self, body: Body) -> int:
        number = len(self.subgraphs)
        subgraph = Subgraph([], (), (), [], f"subgraph_{number}" if number else "main")
        self.subgraphs.append(subgraph)
        positions: dict[Operand, int] = {}

        def indices(operands: Sequence[Operand | None]) -> tuple[int, ...]:
            for operand in operands:
                if operand and operand not in positions:
                    positions[operand] = len(subgraph.tensors)
                    subgraph.tensors.append(tensor := self._tensor(operand))
                    if operand.blocks:
                        tensor.blockwise = Blockwise(indices(operand.blocks[:1])[0], ABSENT, operand.blocks[1])
            return tuple(positions[operand] if operand else ABSENT for operand in operands)

        subgraph.inputs = indices(body.inputs)
        for node in body.nodes:
            operator = Operator(node.name, indices(node.inputs), indices(node.outputs))
            operator.intermediates = indices(node.intermediates)
            subgraph.operators.append(operator)
            self._configure(operator, node)
        subgraph.outputs = indices(body.outputs)
        return number

    def _tensor(self, operand: Operand) -> Tensor:
        values = self.values.get(operand)
        if values is None and operand.const and operand.draw:  # a constant that is not among the model's operands
            values = self.values[operand] = as_array(operand.draw(), operand.dtype)
        shape = operand.shape if operand.shape is not None or values is None else values.shape
        quantization = operand.quantization if isinstance(operand.quantization, Quantization) else None
        tensor = Tensor(operand.name, operand.dtype, (), None, quantization)
        tensor.is_variable = operand.is_variable
        if operand.sparse:
            tensor.sparsity, values = operand.sparse[0], as_array(operand.sparse[1], operand.dtype)
        if operand.const and values is not None:
            tensor.data = to_raw(values) or None
        if shape is not None:
            give_shape(tensor, operand, shape)
        elif operand.draw:
            raise UsageError(f"The operand {operand.name} needs a place among the model's operands.")
        else:
            self.shapeless.append((operand, tensor))
        return tensor

    def _configure(self, operator: Operator, node: Node) -> None:
        operator.is_custom = node.custom
        operator.version = node.version or (1 if node.custom else UNSET_VERSION)
        if node.custom:
            options = node.options
            operator.custom_options = bytes(flexbuffers.Dumps(options)) if isinstance(options, Mapping) else options  # type: ignore[assignment]
        elif node.name not in BUILTIN_CODES:
            nearest = did_you_mean(node.name, BUILTIN_CODES)
            raise UsageError(f"There is no builtin operator {node.name}.{nearest} For a custom op, pass custom=True.")
        elif isinstance(node.options, OptionValues):
            if not (table := node.options.table or record_of(operator).options):
                raise UsageError(f"{node.name} has no options.")
            values = {name: self._option(table, name, value) for name, value in node.options.values.items()}
            operator.options = OptionsTable.of(table, **values)
        elif node.options is not None:
            raise UsageError(f"The options of the builtin {node.name} must come from builtin_options().")

    def _option(self, table: str, name: str, value: Any) -> Any:
        if isinstance(value, Body):
            return self.add(value)
        if isinstance(value, list | tuple):
            return [self._option(table, name, item) for item in value]
        if isinstance(value, str) and defaults(table).get(name) is not None:  # text fields default to None
            if value not in _ENUM_VALUES:
                raise UsageError(f"{table}.{name} cannot be {value}.{did_you_mean(value, _ENUM_VALUES)}")
            return _ENUM_VALUES[value]
        return value
