"""Grids, data and operands for the operators that move values without changing them.

Each has one table of geometries, which its TensorFlow set and its direct set share. Besides a table's keys, the grids
here give a point those that say how its operands are made: `dtype`, `values`, `dynamic` and `zero_point` for the data,
and `index_dtype` and `const` for the operands that say where they go.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import MODES, SCALED_TYPES, Grid

Indices = str | Callable[[z.Parameters], Any]  # the parameter that holds an operand's indices, or what draws them

# Lists of types are words in a string. Every operator here takes these, and some take any type of up to 64 bits.
PLAIN = "float32 int32 int64"
BYTES = f"{PLAIN} int8 uint8"
ANY_WIDTH = f"{BYTES} int16 uint16 uint32 uint64 bool float16 bfloat16 float64 complex64"
_ZERO_POINTS = dict(SCALED_TYPES) | {"int4": 0}
# Padding is the zero point, so its extremes matter to the operators that pad.
EXTREME_ZERO_POINTS: Grid = {("dtype", "zero_point"): [("int8", -128), ("int8", 127), ("uint8", 0), ("uint8", 255)]}
_SPECIAL_STRINGS = ["", "a", " ", "a,b", "nul\0inside", "größe", '"', "long" * 70]


@dataclass(frozen=True)
class Geometry:
    """Rows of values for `keys`."""

    keys: tuple[str, ...]
    baseline: Sequence[Any]  # run in every type, so between them they use every option
    rows: Sequence[Any]
    edges: Sequence[Any] = ()  # in float32 alone, such as empty tensors and no-ops, which a converter may remove

    def axis(self, *rows: Any) -> Grid:
        """These rows, or the baseline."""
        return {self.keys: rows or self.baseline}

    def plus(self, baseline: Sequence[Any] = (), rows: Sequence[Any] = (), edges: Sequence[Any] = ()) -> "Geometry":
        return Geometry(self.keys, [*self.baseline, *baseline], [*self.rows, *rows], [*self.edges, *edges])


def _index_axes(indices: str, *const: bool) -> Grid:
    return {"index_dtype": ["int32"], "const": const} if indices else {}


def graph_grids(geometry: Geometry, types: str, indices: str = "int32", modes: Sequence[str] = MODES) -> list[Grid]:
    """For the TensorFlow route. `indices` are the types of the index operands, int32 first, or "" if there are none."""
    floats: Grid = {"dtype": [tf.float32]}
    others: Grid = {"dtype": [tf.as_dtype(name) for name in types.split() if name != "float32"]}
    every, first = geometry.axis(*geometry.baseline, *geometry.rows), geometry.axis(geometry.baseline[0])
    const, fed, both = (_index_axes(indices, *values) for values in ([True], [False], [True, False]))
    grids = [
        floats | every | both,
        others | geometry.axis() | const,
        floats | first | const | {"dynamic": [True]},
        # Fed, since the converter makes a constant infinity finite.
        first | fed | {"dtype": [tf.float32, *[tf.int64] * ("int64" in types)], "values": ["special"]},
    ]
    if geometry.edges:
        grids.append(floats | geometry.axis(*geometry.edges) | fed | {"dynamic": [True]})
    for mode in modes:
        grids.append(floats | (every if mode == "int8_io" else geometry.axis()) | const | z.quantized(mode))
    for name in indices.split()[1:]:
        typed: Grid = {"index_dtype": [name]}
        grids += [floats | geometry.axis() | both | typed, others | first | fed | typed]
        grids += [floats | first | fed | typed | z.quantized(mode) for mode in modes if mode.endswith("_io")]
    return grids


def model_grids(
    geometry: Geometry, types: str, indices: str = "int32", quantized: str = "int8 uint8 int16"
) -> list[Grid]:
    """For the direct route. An operand is quantized if the point has a zero point."""
    const, first = _index_axes(indices, True), geometry.axis(geometry.baseline[0])
    scaled = [(name, _ZERO_POINTS[name]) for name in quantized.split()]
    unscaled = [name for name in types.split() if name not in quantized.split()]
    # Every row runs in the last quantized type, since the TensorFlow route has them all in float32 and int8.
    last: Grid = {("dtype", "zero_point"): scaled[-1:]} if scaled else {"dtype": ["float32"]}
    special = [name for name in ("float16", "bfloat16", "int64", "string") if name in unscaled]
    grids: list[Grid] = [
        {("dtype", "zero_point"): [(name, z.OMITTED) for name in unscaled] + scaled} | geometry.axis() | const,
        last | geometry.axis(*geometry.rows) | const,
    ]
    if special:
        grids.append(first | const | {"dtype": special, "values": ["special"]})
    if geometry.edges:
        grids.append({"dtype": ["float32"]} | geometry.axis(*geometry.edges) | const)
    for name in indices.split()[1:]:
        typed: Grid = {"index_dtype": [name], "const": [True]}
        grids.append({("dtype", "zero_point"): [("float32", z.OMITTED), *scaled]} | first | typed)
    return grids


def payload(p: z.Parameters, shape: Sequence[int], share: float = 1) -> z.Array:
    """Values that differ from each other, so that a misplaced one shows, and that span an integer type.

    An int64 passes 32 bits only among the special values, so that a runtime which narrows it fails only those.
    `share` scales the range.
    """
    dtype, count = z.type_name(p["dtype"]), math.prod(shape)
    order = np.random.permutation(count).reshape(shape)
    if p.get("values") == "special":
        special = np.array(_SPECIAL_STRINGS, object) if dtype == "string" else z.special_values(dtype)
        return special[order % len(special)]
    if dtype == "bool":
        return order % 2 == 0
    if dtype in ("string", "complex64"):
        return z.random_values(dtype, shape)
    spread = (order + np.random.uniform(0.25, 0.75, shape)) / max(count, 1)
    if "int" not in dtype:
        return (8 * spread - 3) * share  # off centre, so that a calibrated zero point is not 0
    limits = z.integer_limits("int32" if dtype == "int64" else dtype)
    low, high = (limit if share == 1 else int(limit * share) for limit in limits)
    return z.random_values(dtype, shape, low, high) if high > 2**16 else np.floor(low + spread * (high - low + 1))


def data(
    p: z.Parameters, shape: Sequence[int] | None = None, name: str = "x", share: float = 1, **how: Any
) -> tf.Tensor:
    sides = p["shape"] if shape is None else shape
    how.setdefault("dynamic", p.get("dynamic", False))
    return z.drawn_tensor(name, p["dtype"], lambda: payload(p, sides, share), **how)


def _indices(p: z.Parameters, source: Indices) -> tuple[str, Any]:
    return (source, p[source]) if isinstance(source, str) else ("indices", source(p))


def index(p: z.Parameters, name: str, values: Any = None) -> tf.Tensor:
    """An operand that says where values go. It holds the parameter of its name by default."""
    return z.given_tensor(name, p["index_dtype"], p[name] if values is None else values, const=p["const"])


def graph(function: Callable[..., Any], *indices: Indices, **keys: str) -> Callable[[z.Parameters], z.Graph]:
    """Builds `function(x, *indices)`. Each keyword is a further argument, and names the parameter that holds it."""

    def build(p: z.Parameters) -> z.Graph:
        inputs = [data(p), *(index(p, *_indices(p, source)) for source in indices)]
        return inputs, tf.nest.flatten(function(*inputs, **{name: p[key] for name, key in keys.items()}))

    return build


def _quantization(p: z.Parameters) -> dict[str, Any]:
    return {"scale": 0.05, "zero_point": p["zero_point"]} if "zero_point" in p else {}


def data_operand(
    p: z.Parameters, shape: Sequence[int] | None = None, name: str = "x", share: float = 1, **how: Any
) -> z.Operand:
    sides = p["shape"] if shape is None else shape
    return z.drawn_operand(name, p["dtype"], lambda: payload(p, sides, share), **_quantization(p), **how)


def given_data_operand(p: z.Parameters, name: str, values: Any) -> z.Operand:
    return z.given_operand(name, p["dtype"], values, const=True, **_quantization(p))


def index_operand(p: z.Parameters, name: str, values: Any = None) -> z.Operand:
    return z.given_operand(name, p["index_dtype"], p[name] if values is None else values, const=p["const"])


def moved(p: z.Parameters, operator: str, inputs: Sequence[z.Operand], count: int = 1, **fields: Any) -> z.DirectModel:
    """A model whose `count` outputs have the type and quantization of its data. The keywords are its options."""
    outputs = [z.result(f"y{number}", p["dtype"], **_quantization(p)) for number in range(count)]
    return z.single_operator(operator, inputs, outputs, options=z.builtin_options(**fields) if fields else None)


def model(operator: str, *indices: Indices, **keys: str) -> Callable[[z.Parameters], z.DirectModel]:
    """Builds an operator of (x, *indices). Each keyword is an option, and names the parameter that holds it."""

    def build(p: z.Parameters) -> z.DirectModel:
        inputs = [data_operand(p), *(index_operand(p, *_indices(p, source)) for source in indices)]
        return moved(p, operator, inputs, **{field: p[key] for field, key in keys.items()})

    return build
