"""The direct route: a model built from its description, with expected values from its definition and LiteRT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opzip.archive.index import Invocation
from opzip.cases.direct import DirectModel, Fit, Operand, Raw
from opzip.errors import UsageError
from opzip.generate.assemble import build_model, model_inputs, write_versioned
from opzip.generate.bounds import derive_tolerances
from opzip.generate.confirm import Bench, Trial, Verdict, judge, outputs_of
from opzip.generate.crosscheck import steps_mismatch
from opzip.model.graph import Model
from opzip.tensors import INEXACT, INTEGERS, PACKED, Array, Quantization, as_array, integer_limits, to_raw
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
    operands = [operand for operand in dict.fromkeys(direct.operands) if operand]
    constants = {operand: _draw(operand) for operand in operands if operand.const}
    lasting = {operand: _real(operand, values) for operand, values in constants.items()}
    lasting |= {operand: np.zeros(operand.shape or ()) for operand in operands if operand.is_variable}
    fed: list[list[Array]] = []
    results: list[list[Any]] = []
    for _ in range(direct.invocations * samples):
        drawn = [_draw(operand) for operand in inputs]
        if direct.invocations == 1 and fed and list(map(to_raw, drawn)) == list(map(to_raw, fed[0])):
            break  # given values, which a second sample would only repeat
        known = lasting | {operand: _real(operand, values) for operand, values in zip(inputs, drawn, strict=True)}
        with np.errstate(all="ignore"):
            defined = direct.definition(*[known.get(operand) if operand else None for operand in direct.operands])
        fed.append(drawn)
        # Copied, since a definition may return its state.
        results.append(
            [
                item if isinstance(item, Raw) else np.array(item, object if operand.dtype == "string" else None)
                for item, operand in zip(outputs_of(defined, len(direct.outputs)), direct.outputs, strict=True)
            ]
        )
    fitted = {
        operand: _fit(
            operand, np.stack([result[position] for result in results[: direct.invocations]]), operand.quantization
        )
        for position, operand in enumerate(direct.outputs)
        if isinstance(operand.quantization, Fit)
    }
    scales = [fitted.get(operand, operand.quantization) for operand in direct.outputs]
    rounded = [list(map(_rounded, direct.outputs, scales, result)) for result in results]
    first = dict(zip([*inputs, *direct.outputs], [*fed[0], *(raw for raw, _ in rounded[0])], strict=True))
    model = build_model(direct, constants | first, fitted)
    invocations = [
        Invocation(values, [raw for raw, _ in outputs]) for values, outputs in zip(fed, rounded, strict=True)
    ]
    return DirectCase(
        write_versioned(model), model, invocations, [[real for _, real in outputs] for outputs in rounded]
    )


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


def _rounded(operand: Operand, quantization: Any, result: Any) -> tuple[Array, Array]:
    """The raw values, and the real ones that they stand for."""
    if isinstance(result, Raw):
        raw = as_array(result.values, operand.dtype)
        return raw, quantization.dequantize(raw) if quantization else raw
    with np.errstate(over="ignore"):
        if quantization and operand.dtype in INTEGERS:
            if np.isnan(result).any():
                raise UsageError(f"The definition gives NaN for the quantized output {operand.name}.")
            return quantization.quantize(result, operand.dtype), result
        return as_array(result, operand.dtype), result


def _fit(operand: Operand, real: Array, fit: Fit) -> Quantization:
    lowest, highest = integer_limits(operand.dtype)
    finite = real[np.isfinite(real)]
    low, high = (float(end) * fit.share for end in (finite.min(initial=0), finite.max(initial=0)))
    if operand.dtype not in ("int8", "uint8"):  # wider types are symmetric
        return Quantization((float(np.float32(max(-low, high) / highest or 1)),), (0,))
    scale = float(np.float32((high - low) / (highest - lowest) or 1))
    return Quantization((scale,), (round(lowest - low / scale),))
