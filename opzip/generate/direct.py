"""The direct route: a model built from its description, with expected values from NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opzip.archive.index import Invocation
from opzip.cases.direct import DirectModel, Fit, Operand
from opzip.errors import UsageError
from opzip.generate.assemble import build_model, give_shape, model_inputs
from opzip.generate.confirm import outputs_of
from opzip.model.graph import Model, Tensor
from opzip.ops.call import Raw
from opzip.ops.table import NoRecord
from opzip.ops.versions import write_versioned
from opzip.reference.interpreter import Interpreter, Step, stored_form
from opzip.tensors import DTYPES, INEXACT, INTEGERS, PACKED, Array, Quantization, as_array, integer_limits, to_raw
from opzip.tolerance.compare import widen


@dataclass(frozen=True)
class DirectCase:
    content: bytes
    model: Model
    samples: list[Invocation]  # with the results rounded to the outputs' types
    has_definition: bool


def build_direct(direct: DirectModel, samples: int) -> DirectCase:
    if not isinstance(direct, DirectModel):
        raise UsageError("The function that builds the model must return a DirectModel, as single_operator does.")
    inputs = model_inputs(direct)
    constants = {operand: _draw(operand) for operand in dict.fromkeys(direct.operands) if operand and operand.const}
    fed: list[list[Array]] = []
    for _ in range(direct.invocations * samples):
        drawn = [_draw(operand) for operand in inputs]
        if direct.invocations == 1 and fed and list(map(to_raw, drawn)) == list(map(to_raw, fed[0])):
            break  # given values, which a second sample would only repeat
        fed.append(drawn)
    model, shapeless = build_model(direct, constants | dict(zip(inputs, fed[0], strict=True)))
    outputs = [model.main.tensors[index] for index in model.main.outputs]
    shapes: dict[int, tuple[int, ...]] = {}  # by the tensor's identity
    with np.errstate(all="ignore"):
        results = (
            _by_definition(direct, constants, fed) if direct.definition else _by_records(direct, model, fed, shapes)
        )
    for position, (operand, tensor) in enumerate(zip(direct.outputs, outputs, strict=True)):
        if isinstance(operand.quantization, Fit):
            first = np.stack([result[position] for result in results[: direct.invocations]])
            tensor.dtype, tensor.quantization = operand.dtype, _fit(operand, first, operand.quantization)
    rounded = [list(map(_rounded, outputs, result)) for result in results]
    shapes |= {id(tensor): raw.shape for tensor, raw in zip(outputs, rounded[0], strict=True)}
    for operand, tensor in shapeless:
        if id(tensor) not in shapes:
            raise UsageError(f"The operand {operand.name} needs a shape.")
        give_shape(tensor, operand, shapes[id(tensor)])
    invocations = list(map(Invocation, fed, rounded))
    return DirectCase(write_versioned(model), model, invocations, bool(direct.definition))


def _by_definition(direct: DirectModel, constants: dict[Operand, Array], fed: list[list[Array]]) -> list[list[Any]]:
    assert direct.definition
    lasting = {operand: _real(operand, values) for operand, values in constants.items()}
    lasting |= {item: np.zeros(item.shape or ()) for item in direct.operands if item and item.is_variable}
    results = []
    for drawn in fed:
        pairs = zip(model_inputs(direct), drawn, strict=True)
        known = lasting | {operand: _real(operand, values) for operand, values in pairs}
        defined = direct.definition(*[known.get(operand) if operand else None for operand in direct.operands])
        # Copied, since a definition may return its state.
        results.append(
            [
                item if isinstance(item, Raw) else np.array(item, object if operand.dtype == "string" else None)
                for item, operand in zip(outputs_of(defined, len(direct.outputs)), direct.outputs, strict=True)
            ]
        )
    return results


def _by_records(
    direct: DirectModel, model: Model, fed: list[list[Array]], shapes: dict[int, tuple[int, ...]]
) -> list[list[Any]]:
    """Also notes the first shape of each tensor that is written."""
    outputs = [model.main.tensors[index] for index in model.main.outputs]
    for operand, tensor in zip(direct.outputs, outputs, strict=True):
        if isinstance(operand.quantization, Fit):
            tensor.dtype = "float64"  # until its values are known
    unrounded: dict[int, Any] = {}

    def watch(step: Step) -> None:
        for tensor, result, stored in zip(step.op.outputs, step.results, step.stored, strict=True):
            shapes.setdefault(id(tensor), stored.shape if tensor.dtype in DTYPES else ())
            if tensor.quantization and not isinstance(result, Raw):
                unrounded[id(tensor)] = np.array(result)

    def result_of(operand: Operand, tensor: Tensor, stored: Array) -> Any:
        return stored if isinstance(operand.quantization, Fit) else unrounded.get(id(tensor), Raw(stored))

    interpreter = Interpreter(model, watch=watch)
    try:
        return [list(map(result_of, direct.outputs, outputs, interpreter.invoke(drawn))) for drawn in fed]
    except NoRecord as error:
        raise UsageError(f"{error} Give the model a definition.") from None


def _draw(operand: Operand) -> Array:
    assert operand.draw is not None
    return as_array(operand.draw(), operand.dtype)


def _real(operand: Operand, values: Array) -> Array:
    if isinstance(operand.quantization, Quantization):
        return operand.quantization.dequantize(values)
    if operand.dtype in PACKED:
        return values.astype(np.int8)
    return np.array(widen(values) if operand.dtype in INEXACT else values)  # a copy, which the definition may change


def _rounded(tensor: Tensor, result: Any) -> Array:
    if not isinstance(result, Raw) and tensor.quantization and tensor.dtype in INTEGERS and np.isnan(result).any():
        raise UsageError(f"The quantized output {tensor.name} would be NaN.")
    with np.errstate(over="ignore"):
        return stored_form(tensor, result)


def _fit(operand: Operand, real: Array, fit: Fit) -> Quantization:
    lowest, highest = integer_limits(operand.dtype)
    finite = real[np.isfinite(real)]
    low, high = (float(end) * fit.share for end in (finite.min(initial=0), finite.max(initial=0)))
    if operand.dtype not in ("int8", "uint8"):  # wider types are symmetric
        return Quantization((float(np.float32(max(-low, high) / highest or 1)),), (0,))
    scale = float(np.float32((high - low) / (highest - lowest) or 1))
    return Quantization((scale,), (round(lowest - low / scale),))
