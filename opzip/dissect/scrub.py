"""A failing case with drawn weights, inputs, scales and names, which can be sent to someone who may not see the model.

What stays is its form: operators, options, shapes, axes and paddings, and each tensor's magnitude to a power of two.
"""

import contextlib
import copy
import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opzip.dissect.values import draw
from opzip.model.cut import Cutter
from opzip.model.graph import ABSENT, Model, Subgraph, Tensor
from opzip.model.sparse import levels_of
from opzip.ops.record import BIAS, DATA, SHAPE, WEIGHTS
from opzip.ops.table import look_up
from opzip.reference.ranges import is_quantized, magnitude
from opzip.search.expected import Bounding, Unfit
from opzip.search.probe import Probe
from opzip.search.shrink import Failure, symptom
from opzip.tensors import FLOATS, INTEGERS, Array, Quantization, as_array, integer_limits, to_raw
from opzip.tolerance.compare import widen

_DRAWS = 4  # for each form of the failure
_NAMES = "container", "sharedName"  # options that hold a variable's


def scrubbed(failures: list[Failure], bounding: Bounding, probe: Probe, control: Probe, seed: int) -> Failure | None:
    """One of these forms of a fault, if it fails in the same way with drawn values and is still a valid model."""
    for attempt, failure in itertools.product(range(_DRAWS), failures):
        with contextlib.suppress(Unfit):
            scrubber = _Scrubber(np.random.default_rng([seed, attempt]))
            expected = bounding(*scrubber.case(failure.expected.model, failure.expected.invocation.inputs))
            is_valid = control(expected).status in ("pass", control(failure.expected).status)
            if is_valid and symptom(result := probe(expected)) == symptom(failure.result):
                return Failure(expected, result)
    return None


class _Scrubber:
    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self._scales: dict[Quantization, Quantization] = {}  # so that equal ones stay equal
        self._names: dict[bytes, bytes] = {}

    def case(self, model: Model, inputs: list[Array]) -> tuple[Model, list[Array]]:
        sides = (model.main.inputs, "x"), (model.main.outputs, "y")
        input_keys, output_keys = ({f"{letter}{n}": index for n, index in enumerate(side)} for side, letter in sides)
        model = Cutter(model, keeps_order=True).extract(input_keys, output_keys)  # a copy with no names or metadata
        fed = dict(zip(model.main.inputs, inputs, strict=True))
        for graph in model.subgraphs:
            self._graph(graph, fed if graph is model.main else {})
        return model, [fed[index] for index in model.main.inputs]

    def _graph(self, graph: Subgraph, fed: dict[int, Array]) -> None:
        old, shapes = list(map(copy.copy, graph.tensors)), set()
        for tensor in graph.tensors:
            tensor.custom_quantization = None
            tensor.quantization = tensor.quantization and self._quantization(tensor.quantization, tensor.dtype)
        for operator in graph.operators:
            record, op = look_up(operator, graph)
            roles = {record.role(position): tensor for position, tensor in enumerate(op.inputs) if tensor}
            shapes |= {index for position, index in enumerate(operator.inputs) if record.role(position) is SHAPE}
            if record.is_weighted and all(role in roles and roles[role].quantization for role in (DATA, WEIGHTS, BIAS)):
                _fit_bias(roles[BIAS], roles[DATA].quantization, roles[WEIGHTS].quantization)
            if operator.options and operator.options.table == "VarHandleOptions":
                operator.options = operator.options.replace(**{key: self._name(operator.option(key)) for key in _NAMES})
            operator.origin = ABSENT
        for index, (before, tensor) in enumerate(zip(old, graph.tensors, strict=True)):
            if index in shapes or (values := fed.get(index, before.constant())) is None:
                continue
            if index in fed:
                fed[index] = self._values(before, tensor, values)
            elif tensor.sparsity:
                tensor.sparsity, count = self._sparsity(tensor)
                kept = values[values != 0]
                bare = replace(tensor, quantization=None)
                tensor.data = to_raw(self._values(bare, bare, np.resize(kept, count)))
            else:
                tensor.data = to_raw(self._values(before, tensor, values))

    def _name(self, name: bytes | None) -> bytes | None:
        return name and self._names.setdefault(name, b"name%d" % len(self._names))

    def _quantization(self, old: Quantization, dtype: str) -> Quantization:
        """A power of two is a kernel's demand, as is a zero point of 0 or at the end of the range."""
        if old not in self._scales:
            scales = _coarse(float(np.median(old.scale))) * self._generator.uniform(0.7, 1.4, len(old.scale))
            is_demanded = all(scale == _coarse(scale) for scale in old.scale)
            low, high = integer_limits(dtype) if dtype in INTEGERS else (0, 0)
            near = [
                z if z in (0, low, high) else z + self._generator.choice([-1, 1]) * self._generator.integers(1, 16)
                for z in old.zero_point
            ]
            zero_points = tuple(int(np.clip(z, low, high)) for z in near)
            drawn = Quantization(tuple(scales.astype(np.float32).tolist()), zero_points, old.axis)
            self._scales[old] = old if is_demanded else drawn
        return self._scales[old]

    def _values(self, before: Tensor, tensor: Tensor, old: Array) -> Array:
        """Of about the same size, and with one sign if the old ones have."""
        if not old.size or not (tensor.dtype in FLOATS or tensor.dtype in INTEGERS):
            return draw(self._generator, tensor, old.shape)
        if tensor.dtype in INTEGERS and not is_quantized(tensor):  # never beyond the old ones, which may be indices
            low, high = int(old.min()), int(old.max())
            reach = 1 << max(high, 1).bit_length() - 1
            span = -min(reach, -low) if low < 0 else min(low, 1), min(reach, max(high, 0))
            return draw(self._generator, tensor, old.shape, span)
        real = before.quantization.centred(old) if before.quantization and is_quantized(before) else widen(old)
        real = real[np.isfinite(real)] if np.isfinite(real).any() else np.ones(1)
        largest = magnitude(real) or 1
        size = _coarse(largest * math.sqrt(np.mean(np.square(real / largest))) or 1)
        new = np.asarray(self._generator.normal(0, size, old.shape))
        if real.min() >= 0 or real.max() <= 0:
            new = np.copysign(abs(new) + size / 16, real.sum())
        if tensor.dtype in FLOATS:
            return as_array(new, tensor.dtype)
        assert tensor.quantization
        low, high = integer_limits(tensor.dtype)
        stored = tensor.quantization.in_steps(new * tensor.quantization.scales(new.ndim))
        return as_array(np.clip(np.rint(stored), low + (low < 0), high).astype(np.int64), tensor.dtype)

    def _sparsity(self, tensor: Tensor) -> tuple[Any, int]:
        """Another pattern in the same format, and the number of values that it stores."""
        sparsity, count = copy.deepcopy(tensor.sparsity), 1
        for level, (side, _) in zip(sparsity.dimMetadata, levels_of(sparsity, tensor.shape), strict=True):
            if level.format == schema.DimensionType.DENSE:
                count *= side
                continue
            is_stored = self._generator.random((count, side)) < 0.3
            is_stored[:, self._generator.integers(side)] |= ~is_stored.any(1)
            vectors = {"arraySegments": np.cumsum([0, *is_stored.sum(1)]), "arrayIndices": is_stored.nonzero()[1]}
            for name, values in vectors.items():
                vector = schema.Int32VectorT()
                vector.values = values.tolist()
                vars(level).update({name: vector, f"{name}Type": schema.SparseIndexVector.Int32Vector})
            count = int(is_stored.sum())
        return sparsity, count


def _fit_bias(bias: Tensor, data: Quantization, weights: Quantization) -> None:
    assert bias.quantization
    scales = np.resize(np.float32(data.scale[0]) * np.array(weights.scale, np.float32), len(bias.quantization.scale))
    bias.quantization = replace(bias.quantization, scale=tuple(scales.tolist()))


def _coarse(size: float) -> float:
    return float(2.0 ** round(math.log2(size))) if 0 < size < math.inf else 1.0
