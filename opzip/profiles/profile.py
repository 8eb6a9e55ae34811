"""A target's profile: the nodes that it says it takes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from opzip.model.graph import Model, Tensor
from opzip.model.options import option_text
from opzip.ops.record import BIAS, SHAPE, WEIGHTS
from opzip.profiles import traits
from opzip.profiles.traits import Placed

_CHANNEL_SCALES, _SUBGRAPHS = "scales per channel", "further subgraphs"
# By their names in a profile.
REFUSABLE = {
    "computed_weights": (traits.not_constant(WEIGHTS), traits.not_constant(BIAS)),
    "empty_tensors": (traits.EMPTY,),
    "sparse_tensors": (traits.SPARSE,),
    "blockwise_scales": (traits.BLOCKWISE,),
    "channel_scales": (_CHANNEL_SCALES,),
    "subgraphs": (_SUBGRAPHS,),
    "unscaled_integers": (traits.UNSCALED,),
}
_NOT_STATIC = (traits.DYNAMIC, traits.not_constant(SHAPE))
_INDICES_AND_TRUTHS = ("int32", "int64", "bool")


@dataclass(frozen=True)
class Choice:
    """The values that an option may have."""

    texts: frozenset[str] | None = None  # as `option_text` gives them
    least: float = -math.inf
    most: float = math.inf

    def takes(self, name: str, value: Any) -> bool:
        if self.texts is not None:
            return option_text(name, value) in self.texts
        return self.least <= float(f"{value:.7g}" if isinstance(value, float) else value) <= self.most  # float32


@dataclass(frozen=True)
class Bounds:
    """On one operator's nodes. The fields are the keys of a profile, and None is no bound."""

    types: frozenset[str] | None = None
    weight_types: frozenset[str] | None = None
    result_types: frozenset[str] | None = None
    ranks: frozenset[int] | None = None
    static_shapes: bool = False
    max_side: int | None = None
    max_elements: int | None = None
    max_batch: int | None = None
    max_window: int | None = None
    refuses: frozenset[str] = frozenset()
    options: Mapping[str, Choice] = field(default_factory=dict)

    def breaches(self, node: Placed) -> Iterator[str]:
        """The keys that the node is outside of."""
        data = node.data()
        if self.types is not None and any(tensor.dtype not in self.types for tensor in data):
            yield "types"
        if not all(self._takes_weights(tensor, node) for tensor in node.operands(WEIGHTS)):
            yield "weight_types"
        if not all(self._takes_result(tensor, node) for tensor in node.results()):
            yield "result_types"
        if self.ranks is not None and node.rank() not in self.ranks:
            yield "ranks"
        if self.max_side and any(side > self.max_side for tensor in node.tensors() for side in tensor.shape):
            yield "max_side"
        if self.max_elements and any(math.prod(tensor.shape) > self.max_elements for tensor in node.tensors()):
            yield "max_elements"
        if self.max_batch and any(len(tensor.shape) > 3 and tensor.shape[0] > self.max_batch for tensor in data):
            yield "max_batch"
        if self.max_window and max(_window(node), default=0) > self.max_window:
            yield "max_window"
        for name, value in node.options() if self.options else ():
            if name in self.options and not self.options[name].takes(name, value):
                yield f"options.{name}"
        if self.static_shapes or self.refuses:
            held = set(node.rarities())
            if any(tensor.quantization and len(tensor.quantization.scale) > 1 for tensor in node.tensors()):
                held.add(_CHANNEL_SCALES)
            if node.subgraph:
                held.add(_SUBGRAPHS)
            if self.static_shapes and held.intersection(_NOT_STATIC):
                yield "static_shapes"
            if any(held.intersection(REFUSABLE[name]) for name in self.refuses):
                yield "refuses"

    def _takes_weights(self, weights: Tensor, node: Placed) -> bool:
        if self.weight_types is not None:
            return weights.dtype in self.weight_types
        dtype = node.working_type()
        return self.types is None or weights.dtype == ("int8" if dtype == "int16" else dtype)

    def _takes_result(self, result: Tensor, node: Placed) -> bool:
        if self.result_types is not None:
            return result.dtype in self.result_types
        is_fixed = result.dtype in _INDICES_AND_TRUTHS and not result.quantization and node.operator.name != "CAST"
        return self.types is None or result.dtype in self.types or is_fixed


def _window(node: Placed) -> list[int]:
    sides = [side for weights in node.operands(WEIGHTS) if len(weights.shape) == 4 for side in weights.shape[1:3]]
    return sides + [value for name, value in node.options() if name in ("filterHeight", "filterWidth")]


@dataclass(frozen=True)
class Profile:
    name: str
    digest: str  # of its limits, however the file lays that out
    operators: frozenset[str] | None  # None is all
    common: Bounds
    own: Mapping[str, Bounds]  # by operator, with what it inherits

    def bounds(self, operator: str) -> Bounds:
        return self.own.get(operator, self.common)

    def breach(self, node: Placed) -> str | None:
        """The first key that keeps the node out."""
        if self.operators is not None and node.operator.name not in self.operators:
            return "operators"
        return next(self.bounds(node.operator.name).breaches(node), None)

    def first_breach(self, model: Model) -> str | None:
        main = model.main
        if self.operators is not None and not main.operators:
            return "operators"
        if key := next(filter(None, map(self.breach, traits.placed_nodes(model))), None):
            return key
        untouched = set(main.inputs + main.outputs).difference(*(op.inputs + op.outputs for op in main.operators))
        types = self.common.types
        return "types" if types and any(main.tensors[index].dtype not in types for index in untouched) else None

    def takes(self, model: Model) -> bool:
        return not self.first_breach(model)
