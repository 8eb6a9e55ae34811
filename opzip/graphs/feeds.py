"""Other inputs for a graph that has been drawn."""

import numpy as np

from opzip.archive.index import Invocation
from opzip.graphs import worth
from opzip.graphs.builder import Graph
from opzip.reference.bounds import Watch
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.tensors import Array

_SHARES = 1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16


def fresh_invocation(graph: Graph) -> Invocation:
    """From NumPy's global stream. Where new values spoil a node, ever more of the graph's own are kept."""
    for share in _SHARES:
        inputs = [_redrawn(array, share) for array in graph.feeds[0]]
        try:
            return Invocation(inputs, _checked_outputs(graph, inputs))
        except (worth.Rejected, *INVALID_OPERANDS):
            continue
    return Invocation(graph.feeds[0], graph.assessment.outputs[0])


def _redrawn(array: Array, share: float) -> Array:
    low, high = float(array.min()), float(array.max())
    if array.dtype.kind == "f":
        drawn = np.random.uniform(low, high, array.shape)
    else:
        drawn = np.floor(np.random.uniform(low, high + 1, array.shape))
    return np.where(np.random.random(array.shape) < share, drawn, array).astype(array.dtype)


def _checked_outputs(graph: Graph, inputs: list[Array]) -> list[Array]:
    watch = Watch()

    def check(step: Step) -> None:
        worth.follow(watch, step)
        if all(not tensor or tensor.data for tensor in step.op.inputs):
            return
        for tensor, result, stored in zip(step.op.outputs, step.results, step.stored, strict=True):
            if tensor.quantization and isinstance(result, np.ndarray) and not np.isfinite(result).all():
                raise worth.Rejected("its result is not a number")
            span = worth.span_of(tensor, stored)
            worth.check_values(span, stored.size)
            worth.check_range(watch.ranges.of(stored), tensor, stored, span, graph.activations)

    return Interpreter(graph.model, watch=check).invoke(inputs)
