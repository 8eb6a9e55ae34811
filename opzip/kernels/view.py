"""Works out a model's layers, for the Python plug-in and the C export alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation

from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.ops.call import Call
from opzip.ops.fused import LIMITS, stored_limits
from opzip.ops.integers.pointwise import NoAnswer, nearest, zero_point
from opzip.ops.prepared import Fields, Params, is_quantized
from opzip.ops.record import DATA, STORED, WEIGHTS, Record
from opzip.ops.table import NoRecord, look_up
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.tensors import DTYPES, Array, integer_limits, type_name

LEAST_INPUTS = 4  # shorter lists are filled with absent operands, so that a missing bias reads as one that is left out


@dataclass(frozen=True, slots=True, eq=False)
class Operand:
    dtype: str | None = None  # None if it is absent
    shape: tuple[int, ...] = ()
    data: Array | None = None
    scale: tuple[float, ...] = ()
    zero_point: tuple[int, ...] = ()
    axis: int = 0  # along which there is a scale for each slice, if there are several
    is_constant: bool = False


@dataclass(frozen=True, slots=True)
class Layer:
    name: str
    dtype: str | None  # that of its data, weights and results, or None if they differ
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    params: Params
    options: dict[str, Any]


@dataclass(frozen=True, slots=True)
class View:
    """Only constants and states have data, a state that from before the first invocation."""

    operands: list[Operand]
    layers: list[Layer]
    inputs: list[Operand]  # where the model's go
    outputs: list[Operand]  # where the model's come from. Those of a float end are still to be dequantized

    def stored(self, inputs: Sequence[Array]) -> list[Array]:
        """The model's inputs as their operands hold them."""
        pairs = zip(self.inputs, inputs, strict=True)
        return [values if type_name(values.dtype) == item.dtype else _quantized(item, values) for item, values in pairs]


def _quantized(operand: Operand, real: Array) -> Array:
    """In float32, as the kernels do it."""
    limit = np.float32(2**17)  # beyond any type's range, and finite
    with np.errstate(all="ignore"):
        steps = nearest(np.clip(real / np.float32(operand.scale[0]), -limit, limit)) + operand.zero_point[0]
        return np.asarray(np.clip(steps, *integer_limits(str(operand.dtype))), operand.dtype)


def check_model(model: Model) -> None:
    """Raises NotImplementedError, which says why, if the model is more than a sequence of layers."""
    main = model.main
    if not main.operators:
        raise NotImplementedError("a model with no operator needs no kernel")
    if any(operator.called() for operator in main.operators):
        raise NotImplementedError("control flow needs an interpreter")
    if any(tensor.dtype not in DTYPES or tensor.dtype == "string" for tensor in main.tensors):
        raise NotImplementedError("strings and resources need an interpreter")
    if any(tensor.sparsity or tensor.blockwise for tensor in main.tensors):
        raise NotImplementedError("sparse and blockwise tensors have no plain form")


def view_of(model: Model, feeds: Sequence[Sequence[Array]], under_test: Collection[str] = ()) -> View:
    """For these invocations' inputs, which settle the shapes. Raises NotImplementedError."""
    check_model(model)
    interpreter = Interpreter(model)
    graph = _with_shapes(model, feeds)
    operators, inputs, outputs = _without_float_ends(graph, under_test)
    used = sorted({*inputs, *outputs, *(index for op in operators for index in op.inputs + op.outputs)} - {ABSENT})
    computed = {*inputs, *(index for operator in operators for index in operator.outputs)}
    operands = {
        index: _operand(graph.tensors[index], None if index in computed else interpreter.value(graph, index, {}))
        for index in used
    }
    layers = [_layer(operator, graph, operands) for operator in operators]
    return View([*operands.values()], layers, *([operands[index] for index in side] for side in (inputs, outputs)))


def _with_shapes(model: Model, feeds: Sequence[Sequence[Array]]) -> Subgraph:
    """The reference finds the shapes that a model leaves to run time. Its values are dropped."""
    main, shapes = model.main, dict[int, tuple[int, ...]]()

    def note(indices: Sequence[int], arrays: Sequence[Array]) -> None:
        for index, array in zip(indices, arrays, strict=True):
            if shapes.setdefault(index, array.shape) != array.shape:
                raise NotImplementedError("its shapes differ between invocations")

    def watch(step: Step) -> None:
        note(step.op.operator.outputs, step.stored)

    interpreter = Interpreter(model, watch=watch)
    try:
        for inputs in feeds:
            note(main.inputs, inputs)
            interpreter.invoke(inputs)
    except (NoRecord, *INVALID_OPERANDS):
        raise NotImplementedError("opzip cannot work out its shapes") from None
    return replace(
        main, tensors=[replace(item, shape=shapes.get(i, item.shape)) for i, item in enumerate(main.tensors)]
    )


def _without_float_ends(graph: Subgraph, under_test: Collection[str]) -> tuple[list[Operator], list[int], list[int]]:
    """The conversions around a quantized model are not asked of the library, unless the case is about them."""
    operators, inputs, outputs = list(graph.operators), list(graph.inputs), list(graph.outputs)
    if all(operator.name in ("QUANTIZE", "DEQUANTIZE") for operator in operators):
        return operators, inputs, outputs
    readers = [index for operator in operators for index in operator.inputs]
    for operator in (operator for operator in graph.operators if operator.name not in under_test):
        if operator.name == "QUANTIZE":
            ends, end, inner = inputs, operator.inputs[0], operator.outputs[0]
            is_alone = readers.count(end) == 1 and end not in graph.outputs
        elif operator.name == "DEQUANTIZE":
            ends, end, inner = outputs, operator.outputs[0], operator.inputs[0]
            is_alone = end not in readers and graph.tensors[inner].data is None
        else:
            continue
        if is_alone and end in ends and graph.tensors[end].dtype == "float32" and _has_one_scale(graph.tensors[inner]):
            ends[:] = [inner if index == end else index for index in ends]
            operators = [other for other in operators if other is not operator]
    return operators, inputs, outputs


def _has_one_scale(tensor: Tensor) -> bool:
    how = tensor.quantization
    return tensor.dtype in ("int8", "uint8", "int16") and how is not None and len(how.scale) == 1


def _operand(tensor: Tensor, data: Array | None) -> Operand:
    operand = Operand(tensor.dtype, tensor.shape, data, is_constant=data is not None and not tensor.is_variable)
    if not (how := tensor.quantization):
        return operand
    zero_points = np.broadcast_to(how.zero_point or 0, len(how.scale)).tolist()
    return replace(operand, scale=how.scale, zero_point=tuple(zero_points), axis=how.axis)


def _layer(operator: Operator, graph: Subgraph, operands: dict[int, Operand]) -> Layer:
    record, op = look_up(operator, graph)
    data = [item for i, item in enumerate(op.inputs) if item and record.role(i) in (DATA, STORED)]
    data += [item for i, item in enumerate(op.inputs) if item and record.role(i) is WEIGHTS]
    dtype, *others = {tensor.dtype for tensor in data + op.outputs}
    offsets: Fields = dict(
        zip(("input_offset", "input2_offset"), (-zero_point(tensor) for tensor in data), strict=False)
    )
    try:
        fields = offsets | _of_result(record, op) | (record.prepare(op) if record.prepare else {})
    except (NoAnswer, AttributeError, *INVALID_OPERANDS):  # such as a scale that is missing
        raise NotImplementedError(f"a form of {operator.name} that TFLite Micro does not prepare") from None
    inputs = [*operator.inputs, *[ABSENT] * (LEAST_INPUTS - len(operator.inputs))]
    given, results = (tuple(operands.get(index, Operand()) for index in side) for side in (inputs, operator.outputs))
    return Layer(operator.name, None if others else dtype, given, results, Params(**fields), dict(vars(op.options)))


def _of_result(record: Record, op: Call) -> Fields:
    output, activation = op.outputs[0], getattr(op.options, "fusedActivationFunction", Activation.NONE)
    if record.prepare and activation not in (Activation.NONE, *LIMITS):
        raise NotImplementedError("a fused activation that is not a clamp")
    low, high = LIMITS.get(activation, (None, None))
    fields: Fields = {"float_min": -np.inf if low is None else low, "float_max": np.inf if high is None else high}
    if is_quantized(op):
        least, greatest = stored_limits(op, (low, high)) if activation in LIMITS else integer_limits(output.dtype)
    elif "int" in output.dtype:
        lowest, highest = integer_limits(output.dtype)
        least, greatest = max(lowest, fields["float_min"]), min(highest, fields["float_max"])
    else:
        return fields
    limits = {"activation_min": max(least, -(2**31)), "activation_max": min(greatest, 2**31 - 1)}
    return fields | limits | {"output_offset": zero_point(output)}
