"""What a GPU may give for a model's outputs, if it is as accurate as WebGPU demands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from opzip.model.graph import Model, Tensor
from opzip.ops import webgpu
from opzip.ops.accuracy import Exact
from opzip.ops.fused import Activation
from opzip.ops.spread import Unbounded
from opzip.ops.table import NoRecord
from opzip.reference.bounds import Watch, dequantizing_error
from opzip.reference.conventions import Feed
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.reference.ranges import Ranges, is_quantized, keeps_steps, sizes_of
from opzip.tensors import DTYPES, FLOATS, Array
from opzip.tolerance.compare import Limits

_NO_REFERENCE = (NoRecord, NotImplementedError, *INVALID_OPERANDS)
_FLOAT_TYPES = {DTYPES[name] for name in FLOATS}
_FLOAT32 = Tensor("", "float32", ())


@dataclass(frozen=True, slots=True)
class Leeway:
    """For one output."""

    ends: list[Array]  # each element may lie anywhere between its values in these
    unjudged: Array | None = None  # the elements that NaN or an infinity reaches


def leeway_of(model: Model, feeds: Sequence[Feed]) -> list[list[Leeway]] | None:
    """For each invocation, one for each output. None if the reference cannot run the model."""
    met: set[str] = set()

    def note(values: Array) -> Array:
        if not np.isfinite(values).all():
            met.add("not finite")
        if _is_subnormal(values).any():
            met.add("subnormal")
        return values

    if (plain := _outputs(model, feeds, note)) is None:
        return None
    flushed = _outputs(model, feeds, _flush) if "subnormal" in met else None
    # WGSL lets any value stand for NaN or an infinity. What these few do not move is taken not to depend on it.
    shares = (0, 1, -1) if "not finite" in met else ()
    others = [outputs for share in shares if (outputs := _outputs(model, feeds, _standing_in(share)))]
    limits = _limits(model, feeds)

    def leeway(number: int, position: int) -> Leeway:
        values, found = plain[number][position], limits and limits[number][position]
        ends = [found.low, found.high] if found else []
        if flushed and values.dtype.kind not in "Oc":
            ends.append(flushed[number][position])
        unjudged = np.zeros(values.shape, bool)
        for outputs in others:
            if outputs[number][position].shape == values.shape:
                unjudged |= outputs[number][position] != values
        return Leeway([end for end in ends if end.shape == values.shape], unjudged if unjudged.any() else None)

    return [[leeway(number, position) for position in range(len(row))] for number, row in enumerate(plain)]


def _limits(model: Model, feeds: Sequence[Feed]) -> list[list[Limits | None]] | None:
    watch = Watch(ranges=Ranges(further=_error))
    interpreter = Interpreter(model, watch=watch)
    try:
        results = [interpreter.invoke(*feed) for feed in feeds]
    except (Unbounded, *_NO_REFERENCE):
        return None
    graphs = [model.subgraphs[number] for _, number in feeds]
    return [
        [watch.bound(graph.tensors[index], stored).limits for index, stored in zip(graph.outputs, row, strict=True)]
        for graph, row in zip(graphs, results, strict=True)
    ]


def _error(step: Step, tensor: Tensor, result: Array) -> Any:
    """How much further than a CPU's kernel a GPU's may be from the real result, or None."""
    record, op = step.record, step.op
    is_exact = keeps_steps(record, op) or (isinstance(record.accuracy, Exact) and not is_quantized(tensor))
    if not (tensor.dtype in FLOATS or is_quantized(tensor)) or (is_exact and not record.webgpu):
        return None
    error = record.webgpu(op, result, *step.operands) if record.webgpu else 0
    if not is_exact:
        # The whole of the float error, since a quantized operator's slack holds none of it.
        own = record.accuracy.leaning(record.accuracy.error(op, sizes_of(step, result)))
        error = error + ((own.ulps + webgpu.DIVISION) * abs(result) + own.epsilons) * webgpu.epsilon_of(op)
        if op.operator.option("fusedActivationFunction") == Activation.TANH:
            error = error + webgpu.TANH
        if is_quantized(tensor):  # it is rounded to its steps from the low end of its range, by a division
            error = error + webgpu.DIVISION * dequantizing_error(tensor, _FLOAT32)
    return np.where(np.isfinite(error), error, 0)


def _outputs(model: Model, feeds: Sequence[Feed], change: Callable[[Array], Array]) -> list[list[Array]] | None:
    """With every float tensor that is fed or computed passed through `change`."""

    def changed(tensors: Sequence[Any]) -> list[Any]:
        return [change(item) if getattr(item, "dtype", None) in _FLOAT_TYPES else item for item in tensors]

    def watch(step: Step) -> None:
        step.stored = changed(step.stored)

    interpreter = Interpreter(model, watch=watch)
    try:
        return [interpreter.invoke(changed(inputs), subgraph) for inputs, subgraph in feeds]
    except _NO_REFERENCE:
        return None


def _is_subnormal(values: Array) -> Array:
    return np.asarray((values != 0) & (abs(values) < ml_dtypes.finfo(values.dtype).tiny))


def _flush(values: Array) -> Array:
    return np.where(_is_subnormal(values), np.zeros_like(values), values)


def _standing_in(share: int) -> Callable[[Array], Array]:
    def change(values: Array) -> Array:
        stand_in = np.array(share * float(ml_dtypes.finfo(values.dtype).max), values.dtype)
        return np.where(np.isfinite(values), values, stand_in)

    return change
