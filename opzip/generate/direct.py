"""The direct route: a model built from its description, with expected values from NumPy and LiteRT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opzip.archive.index import Invocation
from opzip.cases.direct import DirectModel, Fit, Operand
from opzip.errors import UsageError
from opzip.generate.assemble import build_model, give_shape, model_inputs, write_versioned
from opzip.generate.bounds import derive_tolerances
from opzip.generate.confirm import Bench, Trial, Verdict, judge, outputs_of
from opzip.generate.crosscheck import steps_mismatch
from opzip.model.graph import Model, Tensor
from opzip.ops.call import Raw
from opzip.ops.table import NoRecord
from opzip.reference.interpreter import Interpreter, Step, stored_form
from opzip.tensors import DTYPES, INEXACT, INTEGERS, PACKED, Array, Quantization, as_array, integer_limits, to_raw
from opzip.tolerance.compare import compare, widen


@dataclass(frozen=True)
class DirectCase:
    content: bytes
    model: Model
    samples: list[Invocation]  # with the definition's results, rounded to the outputs' types
    reals: list[list[Array]]  # the same, before rounding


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
    shapes |= {id(tensor): raw.shape for tensor, (raw, _) in zip(outputs, rounded[0], strict=True)}
    for operand, tensor in shapeless:
        if id(tensor) not in shapes:
            raise UsageError(f"The operand {operand.name} needs a shape.")
        give_shape(tensor, operand, shapes[id(tensor)])
    invocations = [Invocation(values, [raw for raw, _ in pairs]) for values, pairs in zip(fed, rounded, strict=True)]
    return DirectCase(write_versioned(model), model, invocations, [[real for _, real in pairs] for pairs in rounded])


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


def judge_direct(bench: Bench, samples: Sequence[Invocation], reals: Sequence[Sequence[Array]]) -> Verdict:
    """Quantized outputs are the reference kernels' exact integers, if those are close enough to the definition."""
    main = bench.model.main
    outputs = [main.tensors[index] for index in main.outputs]
    if not any(tensor.quantization for tensor in outputs):
        return judge(bench, samples, "definition", defined=True)
    tolerances = derive_tolerances(bench.model, samples, bench.claims.tolerance)
    trial = bench.run("reference", samples)
    for result, sample, unrounded in zip(trial.results or (), samples, reals, strict=False):
        for position, (tensor, actual) in enumerate(zip(outputs, result.outputs, strict=True)):
            if tensor.quantization and tolerances[position].steps:
                message = steps_mismatch(tensor, unrounded[position], actual, tolerances[position].steps)
            else:
                mismatch = compare(sample.outputs[position], actual, tolerances[position])
                message = mismatch.message if mismatch else None
            if message and not trial.failure:
                trial = replace(trial, failure=f"output {position}: {message}")
    if trial.failure or trial.results is None:
        return judge(bench, samples, "definition", defined=True, trials={"reference": trial})
    return judge(bench, trial.results, "litert-reference", defined=True, trials={"reference": Trial(trial.results)})


def _draw(operand: Operand) -> Array:
    assert operand.draw is not None
    return as_array(operand.draw(), operand.dtype)


def _real(operand: Operand, values: Array) -> Array:
    if isinstance(operand.quantization, Quantization):
        return operand.quantization.dequantize(values)
    if operand.dtype in PACKED:
        return values.astype(np.int8)
    return np.array(widen(values) if operand.dtype in INEXACT else values)  # a copy, which the definition may change


def _rounded(tensor: Tensor, result: Any) -> tuple[Array, Array]:
    """The raw values, and the real ones that they stand for."""
    if not isinstance(result, Raw) and tensor.quantization and tensor.dtype in INTEGERS and np.isnan(result).any():
        raise UsageError(f"The quantized output {tensor.name} would be NaN.")
    with np.errstate(over="ignore"):
        raw = stored_form(tensor, result)
    if isinstance(result, Raw):
        return raw, tensor.quantization.dequantize(raw) if tensor.quantization else raw
    return raw, result


def _fit(operand: Operand, real: Array, fit: Fit) -> Quantization:
    lowest, highest = integer_limits(operand.dtype)
    finite = real[np.isfinite(real)]
    low, high = (float(end) * fit.share for end in (finite.min(initial=0), finite.max(initial=0)))
    if operand.dtype not in ("int8", "uint8"):  # wider types are symmetric
        return Quantization((float(np.float32(max(-low, high) / highest or 1)),), (0,))
    scale = float(np.float32((high - low) / (highest - lowest) or 1))
    return Quantization((scale,), (round(lowest - low / scale),))
