"""Checks a quantized model operator by operator, against the float operation on that operator's own operands.

No bound holds across several quantized operators, so each is judged on the very integers that it was given.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opzip.archive.index import Invocation
from opzip.generate.bounds import derive_tolerances, is_hybrid, own_steps
from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import DTYPES, Array, as_array, integer_limits, to_raw
from opzip.tolerance.compare import Tolerance, compare

_TIE_MARGIN = 0.02  # in steps


class CannotCheck(Exception):
    """The operator has no float counterpart to be checked against."""


@dataclass(frozen=True)
class _Steps:
    steps: float

    def bound(self, _: Array) -> float:
        return self.steps


def is_quantized(model: Model) -> bool:
    return any(tensor.quantization for subgraph in model.subgraphs for tensor in subgraph.tensors)


def fit_inputs(main: Subgraph, inputs: Sequence[Array]) -> list[Array]:
    """Quantizes values for integer inputs, and moves floats off ties, which right kernels round either way."""
    first_steps = {op.inputs[0]: main.tensors[op.outputs[0]] for op in main.operators if op.name == "QUANTIZE"}
    fitted = []
    for index, array in zip(main.inputs, inputs, strict=True):
        tensor = main.tensors[index]
        if array.dtype == np.float32 and tensor.dtype != "float32" and tensor.quantization:
            array = tensor.quantization.quantize(array, tensor.dtype)
        elif array.dtype == np.float32 and index in first_steps and (scales := first_steps[index].quantization):
            near_tie = np.abs(scales.in_steps(array) % 1 - 0.5) < _TIE_MARGIN
            array = np.where(near_tie, array + np.float32(scales.scale[0] / 4), array)
        fitted.append(array)
    return fitted


def steps_mismatch(tensor: Tensor, real: Array, actual: Array, steps: int) -> str | None:
    """How quantized integers are further than `steps` from real values, which are clamped to the type's range."""
    assert tensor.quantization is not None
    wanted = np.clip(tensor.quantization.in_steps(real), *integer_limits(tensor.dtype))
    # Half a step is rounding itself. The rest is what float32 loses of a 16-bit value.
    mismatch = compare(np.asarray(wanted), actual.astype(np.float64), _Steps(max(steps, 0.5) + 0.02))
    return f"in steps, {mismatch.message}" if mismatch else None


def first_mismatch(model: Model, read: Callable[[int], Array], declared: Tolerance | None) -> str | None:
    """The first operator whose result, as `read` gives it, is not its float operation's."""
    main = model.main
    for operator in main.operators:
        tensors = [main.tensors[index] for index in (*operator.inputs, *operator.outputs) if index != ABSENT]
        if not any(tensor.quantization for tensor in tensors):
            continue
        operands = [None if index == ABSENT else read(index) for index in operator.inputs]
        for position, real in enumerate(_in_float(operator, main, operands)):
            tensor, actual = main.tensors[operator.outputs[position]], read(operator.outputs[position])
            if tensor.quantization and tensor.dtype != "float32":
                steps = declared.steps if declared and declared.steps else own_steps(operator, main)
                message = steps_mismatch(tensor, real, actual, steps)
            else:
                expected = as_array(real, tensor.dtype)
                tolerance = Tolerance(ulps=2)
                if is_hybrid(operator, main):
                    tolerance = declared or _hybrid_tolerance(operator, main, operands, expected)
                mismatch = compare(expected, actual, tolerance)
                message = mismatch.message if mismatch else None
            if message:
                return f"{operator.name} differs from its float operation: {message}"
    return None


def by_definition(model: Model, inputs: Sequence[Array]) -> list[Array]:
    """The model's outputs with each operator's float result rounded once, and no quantized kernel involved."""
    main = model.main
    values: dict[int, Any] = {ABSENT: None} | {index: tensor.constant() for index, tensor in enumerate(main.tensors)}
    values.update(zip(main.inputs, inputs, strict=True))
    for operator in main.operators:
        operands = [values[index] for index in operator.inputs]
        for index, real in zip(operator.outputs, _in_float(operator, main, operands), strict=True):
            tensor = main.tensors[index]
            values[index] = (
                tensor.quantization.quantize(real, tensor.dtype)
                if tensor.quantization
                else as_array(real, tensor.dtype)
            )
    return [values[index] for index in main.outputs]


def _in_float(operator: Operator, main: Subgraph, operands: Sequence[Array | None]) -> list[Array]:
    if operator.is_custom or (operator.options and operator.options.subgraph_references()):
        raise CannotCheck(operator.name)
    reals = [
        scales.dequantize(array) if array is not None and (scales := main.tensors[index].quantization) else array
        for index, array in zip(operator.inputs, operands, strict=True)
    ]
    if operator.name in ("QUANTIZE", "DEQUANTIZE"):
        return [np.asarray(reals[0])]
    twin, fed = _alone(operator, main, reals, in_float=True)
    try:
        return LoadedModel(write_model(twin), twin.main, "reference").invoke(fed)
    except (RuntimeError, ValueError) as error:
        raise CannotCheck(operator.name) from error


def _alone(
    operator: Operator, main: Subgraph, operands: Sequence[Array | None], in_float: bool
) -> tuple[Model, list[Array]]:
    """A model of this one operator, and its inputs."""

    def copy(index: int) -> Tensor:
        tensor = main.tensors[index]
        if tensor.is_variable or tensor.dtype not in DTYPES:
            raise CannotCheck(operator.name)
        if in_float and tensor.quantization:
            return Tensor("", "float32", tensor.shape, shape_signature=tensor.shape_signature)
        return tensor.renamed("")

    tensors: list[Tensor] = []
    positions, inputs, fed = [], [], []
    for index, array in zip(operator.inputs, operands, strict=True):
        positions.append(ABSENT if array is None else len(tensors))
        if array is not None:
            tensor = copy(index)
            tensor.shape, array = array.shape, as_array(array, tensor.dtype)
            if main.tensors[index].data is None:
                inputs.append(len(tensors))
                fed.append(array)
            else:
                tensor.data = to_raw(array)
            tensors.append(tensor)
    outputs = tuple(range(len(tensors), len(tensors) + len(operator.outputs)))
    tensors += map(copy, operator.outputs)
    alone = replace(operator, inputs=tuple(positions), outputs=outputs, intermediates=())
    return Model([Subgraph(tensors, tuple(inputs), outputs, [alone])]), fed


def _hybrid_tolerance(
    operator: Operator, main: Subgraph, operands: Sequence[Array | None], expected: Array
) -> Tolerance:
    model, fed = _alone(operator, main, operands, in_float=False)
    return derive_tolerances(model, [Invocation(fed, [expected])])[0]
