"""The reference interpreter: each operator in float64 on real values, then rounded once to its tensor's type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.values import real_values
from opzip.ops.call import Call, Raw
from opzip.ops.fixed_point import Rounding
from opzip.ops.record import HANDLE, INDICES, SHAPE, STATE, STORED, Record
from opzip.ops.table import look_up
from opzip.tensors import DTYPES, INEXACT, INTEGERS, PACKED, as_array

AS_STORED = (INDICES, SHAPE, STORED, HANDLE)
# What a reference raises, or NumPy for it, for operands that its operator does not take.
INVALID_OPERANDS = (ValueError, IndexError, TypeError, ArithmeticError)


@dataclass(slots=True)
class Step:
    """One operator's work."""

    record: Record
    op: Call
    inputs: Sequence[Any]  # as their tensors store them
    operands: list[Any]  # as the reference got them
    results: list[Any]  # as it gave them, before rounding
    stored: list[Any]
    follows_convention: bool = False  # whether the results are the rounding's exact integers


class Interpreter:
    """With a `rounding`, an operator that has integers under that convention gives those. `watch` sees every step."""

    def __init__(
        self, model: Model, rounding: Rounding | None = None, watch: Callable[[Step], None] | None = None
    ) -> None:
        self.model = model
        self.memory: dict[Any, Any] = {}
        self._rounding, self.watch = rounding, watch
        self._variables: dict[int, Any] = {}  # by the tensor's identity

    def invoke(self, inputs: Sequence[Any], subgraph: int = 0) -> list[Any]:
        """Inputs may have any shapes that the operators take. State carries over to the next invocation."""
        with np.errstate(all="ignore"):
            return self.run(subgraph, inputs)

    def run(self, subgraph: int, inputs: Sequence[Any]) -> list[Any]:
        graph = self.model.subgraphs[subgraph]
        values = dict(zip(graph.inputs, inputs, strict=True))
        last_readers = {index: operator for operator in graph.operators for index in operator.inputs}
        for operator in graph.operators:
            step = self.step(operator, graph, [self.value(graph, index, values) for index in operator.inputs])
            values.update(zip(operator.outputs, step.stored, strict=True))
            for index in operator.inputs:  # so that memory follows the live tensors
                if last_readers[index] is operator and index not in graph.outputs:
                    values.pop(index, None)
        return [self.value(graph, index, values) for index in graph.outputs]

    def step(self, operator: Operator, graph: Subgraph, stored: Sequence[Any]) -> Step:
        """One operator, on operands as their tensors store them."""
        record, op = look_up(operator, graph, self)
        operands: list[Any] = list(stored)
        given = None
        if self._rounding and record.integers and op.outputs[0].quantization:
            integers = record.integers(op, self._rounding, *stored)
            given = None if integers is None else Raw(integers)
        follows_convention = given is not None
        if given is None:
            for position, tensor in enumerate(op.inputs):
                if tensor and (role := record.role(position)) not in AS_STORED:
                    real = real_form(graph, tensor, stored[position])
                    operands[position] = real.copy() if role is STATE or tensor.is_variable else real
            given = record.reference(op, *operands)
            for position, tensor in enumerate(op.inputs):
                if tensor and tensor.is_variable and record.role(position) not in AS_STORED:
                    self._variables[id(tensor)] = stored_form(tensor, operands[position])
        results = list(given) if isinstance(given, list | tuple) else [given]
        if len(results) != len(op.outputs):
            raise ValueError(f"{operator.name} gives {len(results)} results, and the model has {len(op.outputs)}")
        step = Step(
            record, op, stored, operands, results, list(map(stored_form, op.outputs, results)), follows_convention
        )
        if self.watch:
            self.watch(step)
        return step

    def value(self, graph: Subgraph, index: int, values: dict[int, Any]) -> Any:
        """A tensor as it is stored: one of `values`, a variable or a constant."""
        if index == ABSENT or index in values:
            return values.get(index)
        tensor = graph.tensors[index]
        if id(tensor) in self._variables:
            return self._variables[id(tensor)]
        if tensor.data is not None or tensor.sparsity:
            return tensor.constant()
        if tensor.is_variable or 0 in tensor.shape:
            return stored_form(tensor, np.zeros(tensor.shape))
        raise ValueError(f"the tensor {tensor.name} is read before anything writes it")


def real_form(graph: Subgraph, tensor: Tensor, stored: Any) -> Any:
    """Floats and quantized integers in 64 bits, packed integers in 8, and other values as they are."""
    if tensor.dtype in INEXACT or (tensor.dtype in INTEGERS and (tensor.quantization or tensor.blockwise)):
        return real_values(graph, tensor, stored)
    return stored.astype(np.int8) if tensor.dtype in PACKED else stored


def stored_form(tensor: Tensor, result: Any) -> Any:
    """Rounded to the tensor's type. A quantized one saturates."""
    values = result.values if isinstance(result, Raw) else result
    if tensor.dtype not in DTYPES:  # a handle, which is any object
        return values
    if tensor.quantization and tensor.dtype in INTEGERS and not isinstance(result, Raw):
        return tensor.quantization.quantize(np.asarray(values), tensor.dtype)
    return as_array(values, tensor.dtype)
