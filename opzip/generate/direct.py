"""The direct route: a model built from its description, with expected values from NumPy."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opzip.archive.index import Invocation
from opzip.cases.direct import Body, DirectModel, Fit, Invoke, Operand
from opzip.errors import UsageError, did_you_mean
from opzip.generate.assemble import bodies_of, build_model, free_axes, give_shape
from opzip.generate.confirm import outputs_of
from opzip.graphs.builder import Graph
from opzip.graphs.feeds import fresh_invocation
from opzip.model.entries import entry_of
from opzip.model.graph import SIGNATURE_KEY, Model, Tensor
from opzip.ops.call import Raw
from opzip.ops.table import NoRecord
from opzip.ops.versions import write_versioned
from opzip.reference.interpreter import Interpreter, Step, stored_form
from opzip.tensors import DTYPES, INEXACT, INTEGERS, PACKED, Array, Quantization, as_array, to_raw
from opzip.tolerance.compare import widen


@dataclass(frozen=True)
class DirectCase:
    content: bytes
    model: Model
    samples: list[Invocation]  # with the results rounded to the outputs' types
    has_definition: bool
    signatures: Sequence[str]  # the one that each sample calls, if the set lists its invocations


_Feed = tuple[str, list[Array]]  # a signature and its inputs
_Shapes = defaultdict[int, list[tuple[int, ...]]]  # by a tensor's identity, each shape that it takes


def build_direct(direct: DirectModel | Graph, samples: int) -> DirectCase:
    if isinstance(direct, Graph):
        return DirectCase(direct.content, direct.model, [fresh_invocation(direct) for _ in range(samples)], False, ())
    if not isinstance(direct, DirectModel):
        raise UsageError("The function that builds the model must return a DirectModel, as single_operator does.")
    bodies = bodies_of(direct)
    is_listed = isinstance(direct.invocations, Sequence)
    calls = direct.invocations if isinstance(direct.invocations, Sequence) else [Invoke()] * direct.invocations
    _check_calls(direct, bodies, calls)
    constants = {operand: _draw(operand) for operand in dict.fromkeys(direct.operands) if operand and operand.const}
    fed: list[_Feed] = []
    for call in [*calls] * samples:
        drawn = [_draw(operand, call.inputs.get(operand)) for operand in bodies[call.signature].inputs]
        if len(calls) == 1 and fed and list(map(to_raw, drawn)) == list(map(to_raw, fed[0][1])):
            break  # given values, which a second sample would only repeat
        fed.append((call.signature, drawn))
    model, shapeless = build_model(bodies, constants, dict(reversed(fed)))
    graphs = {key: entry_of(model, key).graph for key in bodies}
    outputs = {key: [graph.tensors[index] for index in graph.outputs] for key, graph in graphs.items()}
    shapes: _Shapes = defaultdict(list)
    with np.errstate(all="ignore"):
        if direct.definition:
            results = _by_definition(direct, bodies[SIGNATURE_KEY].inputs, constants, fed)
        else:
            results = _by_records(bodies, outputs, model, fed, shapes)
    for key, body in bodies.items():
        own = [result for call, result in zip(calls, results, strict=False) if call.signature == key]
        for operand, tensor, *first in zip(body.outputs, outputs[key], *own, strict=True):
            if isinstance(operand.quantization, Fit):
                real = np.concatenate(first, axis=None)
                tensor.dtype, tensor.quantization = operand.dtype, _fit(operand, real, operand.quantization)
    invocations = []
    for (key, drawn), result in zip(fed, results, strict=True):
        invocations.append(Invocation(drawn, rounded := list(map(_rounded, outputs[key], result))))
        for index, array in zip(graphs[key].inputs + graphs[key].outputs, drawn + rounded, strict=True):
            shapes[id(graphs[key].tensors[index])].append(array.shape)
    _give_shapes(model, shapeless, shapes, is_listed)
    signatures = [key for key, _ in fed] if is_listed else ()
    return DirectCase(write_versioned(model), model, invocations, bool(direct.definition), signatures)


def _check_calls(direct: DirectModel, bodies: Mapping[str, Body], calls: Sequence[Invoke]) -> None:
    for call in calls:
        if not isinstance(call, Invoke):
            raise UsageError(f"invocations holds {call!r}. Give a number, or a list of Invoke(inputs, signature).")
        if call.signature not in bodies:
            raise UsageError(f"The model has no signature {call.signature}.{did_you_mean(call.signature, bodies)}")
        for operand, draw in call.inputs.items():
            if operand not in bodies[call.signature].inputs or not callable(draw):
                name = getattr(operand, "name", repr(operand))
                raise UsageError(f"Invoke maps operands that {call.signature} is fed to functions. Mend its {name}.")
    if unused := bodies.keys() - {call.signature for call in calls}:
        raise UsageError(f"No invocation calls {min(unused)}. List them, as in invocations=[Invoke(signature=...)].")
    if calls[0].signature != SIGNATURE_KEY:
        raise UsageError(f"The first invocation must call {SIGNATURE_KEY}. Make {calls[0].signature} the model's own.")
    if direct.definition and direct.signatures:
        raise UsageError("A definition describes one signature. Leave it out, and the records give the results.")


def _give_shapes(model: Model, shapeless: Sequence[tuple[Operand, Tensor]], shapes: _Shapes, may_vary: bool) -> None:
    for operand, tensor in shapeless:
        if id(tensor) not in shapes:
            raise UsageError(f"The operand {operand.name} needs a shape.")
        give_shape(tensor, operand, shapes[id(tensor)][0])
    for graph in model.subgraphs if may_vary else ():
        for tensor in graph.tensors:
            if len(set(shapes[id(tensor)])) > 1:
                if any(other.is_variable for other in graph.tensors):
                    raise UsageError(
                        f"{tensor.name} changes shape, at which a runtime may reset variable tensors. Keep the shapes."
                    )
                free_axes(tensor, shapes[id(tensor)])


def _by_definition(
    direct: DirectModel, inputs: Sequence[Operand], constants: dict[Operand, Array], fed: list[_Feed]
) -> list[list[Any]]:
    assert direct.definition
    lasting = {operand: _real(operand, values) for operand, values in constants.items()}
    lasting |= {item: np.zeros(item.shape or ()) for item in direct.operands if item and item.is_variable}
    results = []
    for _, drawn in fed:
        known = lasting | {operand: _real(operand, values) for operand, values in zip(inputs, drawn, strict=True)}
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
    bodies: Mapping[str, Body], outputs: Mapping[str, list[Tensor]], model: Model, fed: list[_Feed], shapes: _Shapes
) -> list[list[Any]]:
    """Also notes the shapes of each tensor that is written."""
    for key, body in bodies.items():
        for operand, tensor in zip(body.outputs, outputs[key], strict=True):
            if isinstance(operand.quantization, Fit):
                tensor.dtype = "float64"  # until its values are known
    unrounded: dict[int, Any] = {}

    def watch(step: Step) -> None:
        for tensor, result, stored in zip(step.op.outputs, step.results, step.stored, strict=True):
            shapes[id(tensor)].append(stored.shape if tensor.dtype in DTYPES else ())
            if tensor.quantization and not isinstance(result, Raw):
                unrounded[id(tensor)] = np.array(result)

    def result_of(operand: Operand, tensor: Tensor, stored: Array) -> Any:
        return stored if isinstance(operand.quantization, Fit) else unrounded.get(id(tensor), Raw(stored))

    interpreter = Interpreter(model, watch=watch)
    try:
        return [
            list(
                map(
                    result_of, bodies[key].outputs, outputs[key], interpreter.invoke(drawn, entry_of(model, key).number)
                )
            )
            for key, drawn in fed
        ]
    except NoRecord as error:
        raise UsageError(f"{error} Give the model a definition.") from None


def _draw(operand: Operand, draw: Callable[[], Any] | None = None) -> Array:
    draw = draw or operand.draw
    assert draw is not None
    return as_array(draw(), operand.dtype)


def _real(operand: Operand, values: Array) -> Array:
    if isinstance(operand.quantization, Quantization):
        return operand.quantization.dequantize(values)
    if operand.blocks:
        scales, size = operand.blocks
        return values.astype(np.float64) * _draw(scales).repeat(size).reshape(values.shape)
    if operand.dtype in PACKED:
        return values.astype(np.int8)
    return np.array(widen(values) if operand.dtype in INEXACT else values)  # a copy, which the definition may change


def _rounded(tensor: Tensor, result: Any) -> Array:
    if not isinstance(result, Raw) and tensor.quantization and tensor.dtype in INTEGERS and np.isnan(result).any():
        raise UsageError(f"The quantized output {tensor.name} would be NaN.")
    with np.errstate(over="ignore"):
        return stored_form(tensor, result)


def _fit(operand: Operand, real: Array, fit: Fit) -> Quantization:
    finite = real[np.isfinite(real)]
    low, high = (float(end) * fit.share for end in (finite.min(initial=0), finite.max(initial=0)))
    return Quantization.fitted(low, high, operand.dtype)
