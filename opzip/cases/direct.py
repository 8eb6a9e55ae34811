"""How a set describes a model that is built with no converter: operands, nodes, subgraphs and a definition."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opzip.cases.data import random_values
from opzip.model.graph import SIGNATURE_KEY
from opzip.tensors import Array, Quantization, as_array, integer_limits, type_name

Scale = float | Sequence[float] | Array | None


@dataclass(frozen=True, eq=False)
class Fit:
    """A result's scale and zero point, fitted to its first values. A `share` under 1 makes it saturate."""

    share: float = 1.0


@dataclass(frozen=True, eq=False)
class Operand:
    name: str
    dtype: str
    draw: Callable[[], Any] | None = None  # gives raw values, once for a constant and else for each invocation
    shape: tuple[int, ...] | None = None  # where no values give it
    quantization: Quantization | Fit | None = None
    const: bool = False
    is_variable: bool = False
    dynamic: bool | Sequence[int] = False  # all axes, or these, are 1 in the model and resized at run time
    sparse: tuple[Any, Array] | None = None  # the schema's SparsityParametersT, and the values that are stored
    blocks: tuple["Operand", int] | None = None  # a scale for each run of so many values along the last axis


@dataclass(frozen=True)
class OptionValues:
    table: str | None  # by default the one in the operator's record
    values: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Node:
    """One operator. The options of a `custom` op are a dict, which is written as a FlexBuffer, or bytes."""

    name: str
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand]
    options: OptionValues | Mapping[str, Any] | bytes | None = None
    intermediates: Sequence[Operand] = ()
    version: int | None = None  # by default, what the converter would write
    custom: bool = False


@dataclass(frozen=True, eq=False)
class Body:
    """A subgraph, to be given as the value of an option such as `bodySubgraphIndex`, or as a further signature."""

    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    nodes: Sequence[Node]


@dataclass(frozen=True)
class Invoke:
    """One invocation. `inputs` has a function in place of an operand's own `draw`, whose values may have any shape."""

    inputs: Mapping[Operand, Callable[[], Any]] = field(default_factory=dict)
    signature: str = SIGNATURE_KEY


@dataclass(frozen=True)
class DirectModel:
    """The operators' records give the outputs' values, unless there is a `definition(*operands)`.

    That is called once for each invocation, in order. It gets floats and quantized operands as float64 real values,
    other types as they are, and None for an absent operand. A variable operand is the same array each time, to be
    updated in place.
    """

    operands: Sequence[Operand | None]  # those that are drawn and not constant become the model's inputs
    outputs: Sequence[Operand]
    nodes: Sequence[Node]
    definition: Callable[..., Any] | None = None
    invocations: int | Sequence[Invoke] = 1
    signatures: Mapping[str, Body] = field(default_factory=dict)  # besides the default one, which the above describe


def single_operator(
    name: str,
    inputs: Sequence[Operand | None],
    outputs: Sequence[Operand],
    definition: Callable[..., Any] | None = None,
    options: OptionValues | Mapping[str, Any] | bytes | None = None,
    *,
    invocations: int | Sequence[Invoke] = 1,
    **node: Any,
) -> DirectModel:
    return DirectModel(inputs, outputs, [Node(name, inputs, outputs, options, **node)], definition, invocations)


def builtin_options(table: str | None = None, /, **values: Any) -> OptionValues:
    """Fields as the schema's Python classes name them. An enum or a type may be given by name, a subgraph as a Body."""
    return OptionValues(table, values)


def drawn_operand(
    name: str,
    dtype: Any,
    draw: Callable[[], Any],
    *,
    scale: Scale = None,
    zero_point: Any = 0,
    axis: int = 0,
    block_size: int = 0,
    **more: Any,
) -> Operand:
    """`draw()` gives raw values. There is one scale, or one for each slice along `axis`, or for each block of a row."""
    if block_size:
        more["blocks"], scale = (given_operand(f"{name}_scales", "float16", scale, const=True), block_size), None
    return Operand(name, type_name(dtype), draw, quantization=_quantization(scale, zero_point, axis), **more)


def given_operand(name: str, dtype: Any, values: Any, **more: Any) -> Operand:
    array = as_array(values, type_name(dtype))
    return drawn_operand(name, dtype, lambda: array, **more)


def random_operand(
    name: str, dtype: Any, shape: Sequence[int], low: float | None = None, high: float | None = None, **more: Any
) -> Operand:
    """`low` and `high` bound the raw values. A quantized operand spans its whole type by default."""
    if more.get("scale") is not None:
        lowest, highest = integer_limits(type_name(dtype))
        low, high = lowest if low is None else low, highest if high is None else high
    return drawn_operand(name, dtype, lambda: random_values(dtype, shape, low, high), **more)


def result(
    name: str,
    dtype: Any,
    shape: Sequence[int] | None = None,
    *,
    scale: Scale | Fit = None,
    zero_point: Any = 0,
    axis: int = 0,
    **more: Any,
) -> Operand:
    """A tensor that a node writes or a Body receives. One that a node writes may leave out its shape."""
    quantization = scale if isinstance(scale, Fit) else _quantization(scale, zero_point, axis)
    known_shape = None if shape is None else tuple(shape)
    return Operand(name, type_name(dtype), shape=known_shape, quantization=quantization, **more)


def state_operand(name: str, dtype: Any, shape: Sequence[int], **more: Any) -> Operand:
    """A variable tensor, which starts at zero and keeps its values between invocations."""
    return result(name, dtype, shape, is_variable=True, **more)


def _quantization(scale: Scale, zero_point: Any, axis: int) -> Quantization | None:
    if scale is None:
        return None
    scales = np.atleast_1d(np.asarray(scale, np.float32))  # as the model will hold them
    return Quantization(tuple(scales.tolist()), tuple(np.broadcast_to(zero_point, scales.shape).tolist()), axis)
