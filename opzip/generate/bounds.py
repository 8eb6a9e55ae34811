"""Derives each output's tolerance from the operators that lead to it and the size of their operands."""

import decimal
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from opzip.archive.index import Invocation
from opzip.generate import operator_classes as classes
from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.tensors import DTYPES, INEXACT, Array, type_name
from opzip.tolerance.compare import EPSILON, EXACT, Tolerance

_LOOP_ALLOWANCE = 8  # how many times a loop's roundings are counted
_DEEP_SUM = 64
_THREE_DIGITS_UP = decimal.Context(prec=3, rounding=decimal.ROUND_CEILING)
_SMALLEST_NORMAL = {name: float(ml_dtypes.finfo(DTYPES[name]).tiny) for name in INEXACT}


def derive_tolerances(
    model: Model, invocations: Sequence[Invocation], declared: Tolerance | None = None
) -> list[Tolerance]:
    """A declared tolerance replaces the derived one, except on outputs that are neither floats nor quantized."""
    main = model.main
    producers = {output: operator for operator in main.operators for output in operator.outputs}
    tolerances = []
    for position, index in enumerate(main.outputs):
        tensor, producer = main.tensors[index], producers.get(index)
        step = 0.0
        if producer and producer.name == "DEQUANTIZE" and producer.inputs[0] in producers:
            index = producer.inputs[0]
            step = _scale(main.tensors[index])
        if step or tensor.quantization:
            tolerance = declared or Tolerance(steps=_steps(main, producers, index))
            # A kernel may scale the integer and the zero point separately, and round each at the size of the range.
            rounding = (
                0.0 if not step else EPSILON["float32"] * step * 2 ** (8 * DTYPES[main.tensors[index].dtype].itemsize)
            )
            tolerances.append(replace(tolerance, step=step, absolute=max(tolerance.absolute, _rounded_up(rounding))))
        elif tensor.dtype in INEXACT:
            tolerances.append(declared or _float_tolerance(model, producers, position, invocations))
        else:
            tolerances.append(EXACT)
    return tolerances


def own_steps(operator: Operator, graph: Subgraph) -> int:
    """How far a right kernel's quantized result may be from the real one, given exact operands."""
    output = graph.tensors[operator.outputs[0]]
    if operator.name in classes.EXACT and operator.name not in classes.ROUNDS_IF_QUANTIZED:
        operands = [graph.tensors[index] for index in operator.inputs if index != ABSENT]
        if all(operand.quantization in (None, output.quantization) for operand in operands):
            return 0
    return classes.INT16_STEPS.get(operator.name, 1) if output.dtype == "int16" else 1


def is_hybrid(operator: Operator, graph: Subgraph) -> bool:
    """Whether it takes floats and quantized weights, and so quantizes its input as it runs."""
    if operator.name not in classes.WEIGHTED or graph.tensors[operator.outputs[0]].dtype != "float32":
        return False
    return any(graph.tensors[index].quantization for index in operator.inputs if index != ABSENT)


def magnitude(array: Array) -> float:
    """The largest finite one."""
    sizes = np.abs(array if array.dtype.kind in "fc" else array.astype(np.float32))
    largest = float(sizes.max(initial=0))
    return largest if math.isfinite(largest) else float(sizes[np.isfinite(sizes)].max(initial=0))


def _rounded_up(bound: float) -> float:
    """Few digits keep the index short, and the same where the data differ in their last bits."""
    return float(_THREE_DIGITS_UP.create_decimal_from_float(bound))


def _scale(tensor: Tensor) -> float:
    return max(tensor.quantization.scale) if tensor.quantization else 0.0


def _steps(main: Subgraph, producers: dict[int, Operator], index: int) -> int:
    operator = producers.get(index)
    if operator is None or not _scale(main.tensors[index]):
        return 0
    if (
        operator.name == "QUANTIZE"
        and index not in main.outputs
        and main.tensors[operator.inputs[0]].dtype == "float32"
    ):
        return 0  # the inputs are kept clear of its ties
    inherited = sum(_steps(main, producers, i) * _scale(main.tensors[i]) for i in set(operator.inputs) - {ABSENT})
    return own_steps(operator, main) + math.ceil(inherited / _scale(main.tensors[index]) - 1e-6)


@dataclass(frozen=True)
class _Error:
    """One operator's error: in epsilons of its result, in epsilons of 1, and as it stands."""

    ulps: float = 0
    epsilons: float = 0
    absolute: float = 0
    reason: str = ""


def _float_tolerance(
    model: Model, producers: dict[int, Operator], position: int, invocations: Sequence[Invocation]
) -> Tolerance:
    main = model.main
    rounding = [
        (operator, graph, count)
        for operator, graph, count in _contributors(model, producers, main.outputs[position])
        if _rounds(operator, graph)
    ]
    if not rounding:
        return EXACT
    sizes = _Sizes(main, invocations, position, chained=len(rounding) > 1)
    errors = [(_error(operator, graph, sizes), count) for operator, graph, count in rounding]
    ulps = sum(error.ulps * count for error, count in errors)
    epsilons = sum(error.epsilons * count for error, count in errors)
    if sizes.chained:  # a later operator may cancel what an earlier one rounded
        epsilons += ulps * max(sizes.inputs, sizes.output) / 2
    dtype = main.tensors[main.outputs[position]].dtype
    epsilon = max(EPSILON.get(graph.tensors[operator.outputs[0]].dtype, 0) for operator, graph, _ in rounding)
    epsilon = max(epsilon, EPSILON[dtype])
    # Flushing subnormals to zero is the implementation's choice.
    absolute = epsilon * epsilons + sum(error.absolute for error, _ in errors) + _SMALLEST_NORMAL[dtype]
    reason = "; ".join(dict.fromkeys(error.reason for error, _ in errors if error.reason))
    return Tolerance(math.ceil(ulps * epsilon / EPSILON[dtype]), _rounded_up(absolute), reason=reason)


def _contributors(model: Model, producers: dict[int, Operator], index: int) -> list[tuple[Operator, Subgraph, int]]:
    main = model.main
    if len(model.subgraphs) > 1 or any(tensor.dtype == "resource" for tensor in main.tensors):
        count = _LOOP_ALLOWANCE if any(operator.name == "WHILE" for operator in model.operators()) else 1
        return [(op, graph, 1 if graph is main else count) for graph in model.subgraphs for op in graph.operators]
    found, pending = {}, [index]
    while pending:
        if (operator := producers.get(pending.pop())) and id(operator) not in found:
            found[id(operator)] = operator, main, 1
            pending += operator.inputs
    return list(found.values())


def _rounds(operator: Operator, graph: Subgraph) -> bool:
    return operator.name not in classes.EXACT and any(graph.tensors[i].dtype in INEXACT for i in operator.outputs)


class _Sizes:
    """Operands' magnitudes, from the case's own data. Nothing that LiteRT computed may widen a tolerance."""

    def __init__(self, main: Subgraph, invocations: Sequence[Invocation], position: int, chained: bool) -> None:
        self.chained = chained
        self._main = main
        self._arrays = {index: [call.inputs[i] for call in invocations] for i, index in enumerate(main.inputs)}
        self._fed = {
            index: max(map(magnitude, arrays)) * (_scale(main.tensors[index]) or 1)
            for index, arrays in self._arrays.items()
            if type_name(arrays[0].dtype) in INEXACT or main.tensors[index].quantization
        }
        self._arrays[main.outputs[position]] = [call.outputs[position] for call in invocations]
        self.inputs = max(self._fed.values(), default=0)
        self.output = max(map(magnitude, self._arrays[main.outputs[position]]))

    def of(self, graph: Subgraph, index: int) -> float:
        tensor = graph.tensors[index]
        if tensor.dtype not in INEXACT and not tensor.quantization:
            return 0
        if (constant := tensor.constant()) is not None:
            return magnitude(tensor.quantization.dequantize(constant) if tensor.quantization else constant)
        if graph is self._main and index in self._fed:
            return self._fed[index]
        return max(self.inputs, self.output) if self.chained or not self.inputs else self.inputs

    def shape(self, graph: Subgraph, index: int) -> tuple[int, ...]:
        return (
            self._arrays[index][0].shape
            if graph is self._main and index in self._arrays
            else graph.tensors[index].shape
        )


def _error(operator: Operator, graph: Subgraph, sizes: _Sizes) -> _Error:
    name = operator.name
    operands = [index for index in operator.inputs if index != ABSENT]
    largest = max([sizes.of(graph, index) for index in operands], default=0)
    if name in ("ADD", "SUB"):
        # A constant may have been folded from several, which rounds it at the size of the terms.
        return _Error(1, 2 * largest * any(graph.tensors[index].data for index in operands))
    if name in classes.POINTWISE:
        ulps, floor, floor_per_operand = classes.POINTWISE[name]
        return _Error(ulps, floor + floor_per_operand * largest)
    shapes = [sizes.shape(graph, index) for index in operands]
    depth = max(1, classes.depth(operator, shapes, sizes.shape(graph, operator.outputs[0])))
    reason = f"{name} accumulates {depth} terms" if depth > _DEEP_SUM else ""
    root = math.sqrt(depth)
    if name in ("SOFTMAX", "LOG_SOFTMAX"):
        exponent = 2 * largest * abs(operator.option("beta", 1))  # subtracting the maximum rounds at this size
        return _Error(16 + root + min(exponent, 90), 1 if name == "SOFTMAX" else 4 + root + exponent, reason=reason)
    if name in classes.RELATIVE:
        return _Error(classes.RELATIVE[name] + (depth if name == "REDUCE_PROD" else root), reason=reason)
    term, hybrid = largest, 0.0
    if name in classes.WEIGHTED:
        data, weights = (sizes.of(graph, index) for index in classes.data_and_weights(operator))
        term = data * weights
        if is_hybrid(operator, graph):
            hybrid, reason = 1.25 * root * term / 127, f"{name} may quantize its input to 8 bits as it runs"
    # Rounding errors add like a random walk, each at the size of a partial sum, which cancellation does not shrink.
    return _Error(
        2 if name in classes.SUMS else 16,
        2 * root * (sizes.output + (1 if name in classes.MEANS else root) * term),
        hybrid,
        reason,
    )
