"""The tensors of a graph that is being built, and new inputs and constants in its precision."""

import math
import random
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from opzip.model.graph import Subgraph, Tensor
from opzip.ops.accuracy import Shape
from opzip.ops.draws.site import ANYWHERE, Node, Span, Value
from opzip.tensors import DTYPES, Array, Quantization, to_raw

# The type of the activations, in each precision. In "float16" only the constants are, each behind a DEQUANTIZE.
PRECISIONS = {"float32": "float32", "float16": "float32", "int8": "int8", "16x8": "int16"}
QUANTIZED = ("int8", "int16")
_MOST_INPUTS = 4


class Operands:
    """A `Site`. `widen` adds the node that turns a float16 constant into float32."""

    def __init__(self, seed: int | str, precision: str, widen: Callable[[Node], Value]) -> None:
        self.dtype, self._has_halves, self._widen = PRECISIONS[precision], precision == "float16", widen
        self.random = random.Random(seed)
        self._data = np.random.default_rng(self.random.getrandbits(64))
        self.graph = Subgraph([], (), (), [])
        self.values: list[Value] = []  # one for each tensor
        self.inputs: list[Value] = []
        self.weight_sharing = 0.5  # the chance that a layer takes the weights of an earlier one, where they fit
        self._shared: dict[Any, Value] = {}

    def pick(self, *choices: Any) -> Any:
        return choices[int(self.random.random() * len(choices))]

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def between(self, low: int, high: int) -> int:
        return low + int(self.random.random() * (high - low + 1))

    def shuffled(self, items: Collection[Any]) -> list[Any]:
        return sorted(items, key=lambda _: self.random.random())

    def new_tensor(self, dtype: str, shape: Shape = (), quantization: Quantization | None = None) -> Tensor:
        tensors = self.graph.tensors
        tensors.append(Tensor(f"t{len(tensors)}", dtype, shape, None, quantization))
        return tensors[-1]

    def forget_from(self, index: int) -> None:
        del self.graph.tensors[index:], self.values[index:]
        self.inputs = [value for value in self.inputs if value.index < index]
        self._shared = {key: value for key, value in self._shared.items() if value.index < index}

    def _given(
        self, stored: Array, dtype: str, span: Span, quantization: Quantization | None = None, is_fed: bool = False
    ) -> Value:
        if self._has_halves and dtype == "float32" and not is_fed:
            return self._widen(Node([self._given(stored.astype(np.float16), "float16", span)], results=["float32"]))
        tensor = self.new_tensor(dtype, stored.shape, quantization)
        value = Value(len(self.values), tensor, stored, stored, dtype, stored.shape, span, is_fed)
        self.values.append(value)
        if is_fed:
            self.inputs.append(value)
        else:
            tensor.data = to_raw(stored)
        return value

    def integers(self, values: Any) -> Value:
        key = repr(values)
        if key not in self._shared:
            self._shared[key] = self._given(np.array(values, np.int32), "int32", ANYWHERE)
        return self._shared[key]

    def indices(self, shape: Shape, side: int) -> Value:
        stored = self._uniform(shape, (0, side)).astype(np.int32)
        return self._given(stored, "int32", (0, side - 1), is_fed=self._feeds_another(0.3))

    def constant(self, dtype: str, shape: Shape, span: Span, like: Value | None = None, is_fed: bool = False) -> Value:
        quantization = like.tensor.quantization if like else _fitted(span, dtype)

        def drawn() -> Array:
            return _stored(self._uniform(shape, span), dtype, quantization)

        value = self._given(drawn(), dtype, span, quantization, is_fed)
        if is_fed:
            value.other = drawn()
        return value

    def table(self, dtype: str, values: Array) -> Value:
        """A constant with these real values."""
        span = float(values.min()), float(values.max())
        quantization = _fitted(span, dtype)
        return self._given(_stored(values, dtype, quantization), dtype, span, quantization)

    def operand(
        self,
        dtype: str,
        shape: Shape,
        span: Span,
        like: Value | None = None,
        fits: Callable[[Shape], bool] | None = None,
        domain: Span = ANYWHERE,
    ) -> Value:
        at_hand = [
            value
            for value in self.values
            if value.dtype == dtype
            and value.is_spare
            and domain[0] <= value.span[0] <= value.span[1] <= domain[1]
            and (fits(value.shape) if fits else value.shape == shape)
            and (not like or value.tensor.quantization == like.tensor.quantization)
        ]
        if at_hand and self.chance(0.7 if len(at_hand) > 1 else 0.15):  # a lone one is often the other operand
            first, second = self.pick(*at_hand), self.pick(*at_hand)
            return second if second.is_live and (not first.is_live or second.readers < first.readers) else first
        return self.constant(dtype, shape, span, like, self._feeds_another(0.35))

    def weights(self, x: Value, shape: Shape, depth: int, axis: int | None, dtype: str | None = None) -> Value:
        """They keep the size of x's values, and its sign if it has only one. `dtype` is int8 or int4."""
        is_positive, dtype = x.span[0] > 0, dtype or ("int8" if x.dtype in QUANTIZED else x.dtype)
        key = x.dtype, dtype, shape, axis, is_positive
        if key in self._shared and self.chance(self.weight_sharing):
            return self._shared[key]
        size = 2 / depth if is_positive else 2 / math.sqrt(depth)
        span = (0 if is_positive else -size, size)
        if dtype == "float32":
            self._shared[key] = self.constant(x.dtype, shape, span)
            return self._shared[key]
        top = 127 if dtype == "int8" else 7
        scales = self._uniform((1 if axis is None else shape[axis],), (size / top / 2, size / top)).astype(np.float32)
        stored = self._uniform(shape, (0 if is_positive else -top - 1, top + 1)).astype(np.int8).clip(-top, top)
        quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales), axis or 0)
        self._shared[key] = self._given(stored.astype(DTYPES[dtype], copy=False), dtype, span, quantization)
        self._shared[key].is_spare = False
        return self._shared[key]

    def bias(self, x: Value, weights: Value, count: int) -> Value:
        span = (0 if x.span[0] > 0 else -x.size / 2, x.size / 2)
        if not (x.tensor.quantization and weights.tensor.quantization):
            return self.constant(x.dtype, (count,), span)
        scales = np.multiply(weights.tensor.quantization.scale, x.tensor.quantization.scale[0], dtype=np.float32)
        dtype = "int32" if x.dtype == "int8" else "int64"
        stored = (self._uniform((count,), span) / scales).astype(DTYPES[dtype])
        bias = self._given(stored, dtype, span, Quantization(tuple(scales.tolist()), (0,) * len(scales)))
        bias.is_spare = False
        return bias

    def _uniform(self, shape: Shape, span: Span) -> Array:
        return self._data.uniform(*span, shape)

    def _feeds_another(self, share: float) -> bool:
        return len(self.inputs) < _MOST_INPUTS and self.chance(share)


def _fitted(span: Span, dtype: str) -> Quantization | None:
    return Quantization.fitted(*span, dtype) if dtype in QUANTIZED else None


def _stored(real: Array, dtype: str, quantization: Quantization | None) -> Array:
    if quantization:
        return quantization.quantize(real, dtype)
    return np.asarray(real > 0.5) if dtype == "bool" else real.astype(DTYPES[dtype])
