"""Casts, and conversions to, from and between quantized types."""

import itertools
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import pointwise
from op_tests._support.common import SIGNED, UNSIGNED, Grid
from op_tests._support.pairs import BYTES, QUANTIZED, zero_point_for
from op_tests._support.pointwise import RESIZED

CAST_TYPES = [tf.bool, *SIGNED, *UNSIGNED, tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.complex64]
# Ties and their neighbours for each float type, the limits of each integer type, and what float64 cannot hold.
_WHOLE = [0, 1, 2, 7, 8, 127, 128, 255, 256, 257, 259, 2049, 2051, 32767, 32768, 65504, 65535, 65536, 2**24 + 1]
_WHOLE += [2**24 + 3, 2**31 - 128, 2**31 - 1, 2**31, 2**32 - 256, 2**32 - 1, 2**32, 2**53 + 1, 2**62, 2**63 - 1]
_FRACTIONS = [0.001, 0.5, 0.999, 1.5, 2.5, 126.9, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 3 * 2**-24]
_SHAPE = [3, 4, 5]


def castable(source: str, target: str, shape: list[int]) -> z.Array:
    """Values that both types can hold once fractions are cut, with zeros among them."""
    low = 0 if "uint" in source or "uint" in target else -100
    values = z.random_values(source, shape, low, 100)
    values.flat[1::3] = 0
    if values.size > 1:
        values.flat[0] = 1
    return values


@z.register_make_test_function()
def make_cast_tests(options: z.Options) -> None:
    """Every pair of types, with fractions of either sign, and the conversions of NaN that are defined."""
    common: Grid = {("source", "target"): [(tf.float32, tf.int32), (tf.uint8, tf.float32), (tf.int64, tf.int32)]}
    floats = [tf.float16, tf.bfloat16, tf.float64, tf.bool]
    grids = [
        {("source", "target"): list(itertools.permutations(CAST_TYPES, 2)), "shape": [[5, 7]]},
        {**common, "shape": pointwise.EVERY_SHAPE},
        {**common, **RESIZED},
        {"source": [tf.float32], "target": floats, **pointwise.special(*pointwise.SPECIALS[:2])},
        {"source": floats[:3], "target": [tf.float32], **pointwise.special(*pointwise.SPECIALS[:2])},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        source, target = p["source"], p["target"]
        if "values" in p:
            x = z.given_tensor("x", source, np.append(pointwise.listed_values(p, source), 0))
        else:
            x = z.drawn_tensor(
                "x", source, lambda: castable(source.name, target.name, p["shape"]), dynamic=p.get("dynamic", False)
            )
        return [x], [tf.raw_ops.Cast(x=x, DstT=target)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["CAST"])


@z.register_make_test_function()
def make_bitcast_tests(options: z.Options) -> None:
    """Between types of one width, and to narrower and wider ones, which adds and removes the last axis."""
    types = [
        (tf.int32, tf.uint32), (tf.float32, tf.int32), (tf.int8, tf.uint8),
        (tf.float32, tf.int16), (tf.int32, tf.int16), (tf.uint32, tf.int16), (tf.uint32, tf.uint16),
        (tf.float32, tf.uint8), (tf.int64, tf.int32), (tf.float64, tf.int8),
    ]  # fmt: skip
    both_ways: Grid = {("source", "target"): [*types, *(pair[::-1] for pair in types)]}
    grids = [{**both_ways, "shape": [[], [3, 7], [2, 3, 1, 4]]}, {**both_ways, "shape": [[5]], "dynamic": [[0]]}]

    def build_graph(p: z.Parameters) -> z.Graph:
        source, target = p["source"], p["target"]
        wide = max(source, target, key=lambda dtype: (dtype.size, dtype.is_floating))
        last = [wide.size // source.size] if wide.size > source.size else []

        def draw() -> z.Array:
            """Drawn as the float, if there is one, so that no bits spell a NaN or a subnormal."""
            values = z.random_values(wide, p["shape"], *(() if wide.is_floating else z.integer_limits(wide.name)))
            return values.ravel().view(source.as_numpy_dtype).reshape(p["shape"] + last)

        x = z.drawn_tensor("x", source, draw, dynamic=p.get("dynamic", False))
        return [x], [tf.bitcast(x, target)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["BITCAST"])


def _holds(dtype: str, value: float) -> bool:
    if dtype == "bool":
        return True
    if "int" in dtype:
        low, high = z.integer_limits(dtype)
        return low <= value <= high
    return abs(value) <= float(ml_dtypes.finfo(z.DTYPES[dtype]).max)


def _edges(source: str, target: str) -> z.Array:
    """What the source holds and the target has room for. Out of range, the result is the implementation's choice."""
    sizes = _WHOLE if "int" in source or source == "bool" else [*_WHOLE, *_FRACTIONS]
    held = [value for size in sizes for value in (size, -size) if _holds(source, value)]
    values = np.array(held).astype(z.DTYPES[source])
    exact = values.astype(np.int64) if "int" in source else np.real(values.astype(np.complex128))
    values = values[[_holds(target, value) for value in exact.tolist()]]
    # A bool is left out, since runtimes differ on whether an imaginary part alone is true.
    return values + np.complex64(2j) if source == "complex64" and target != "bool" else values


@z.register_make_test_function()
def make_cast_direct_tests(options: z.Options) -> None:
    """Every pair of types, at the limits that both hold and on ties between two floats."""
    types = [*itertools.permutations([dtype.name for dtype in CAST_TYPES], 2), ("int4", "float32"), ("float32", "int4")]
    types += [("float32", "float32"), ("int32", "int32")]

    def build_model(p: z.Parameters) -> z.DirectModel:
        source, target = p["source"], p["target"]
        x = z.given_operand("x", source, _edges(source, target))
        return z.single_operator("CAST", [x], [z.result("y", target)])

    z.make_zip_of_models(options, [{("source", "target"): types}], build_model)


def _quantization(p: z.Parameters, dtype: str) -> dict[str, Any]:
    """Per tensor, or with a scale and a zero point for each slice along the point's `axis`."""
    if "axis" not in p:
        shift = p.get("zero_point", 0)
        return {"scale": p["scale"], "zero_point": shift if dtype == "int4" else zero_point_for(dtype, shift)}
    slices = np.arange(_SHAPE[p["axis"]])
    zero_points = [zero_point_for(dtype, 29 * int(index) - 50) for index in slices] if dtype != "int4" else slices - 2
    return {"scale": 0.02 * 1.7**slices, "zero_point": zero_points, "axis": p["axis"]}


_PER_TENSOR = [
    {"dtype": BYTES, ("scale", "zero_point"): [(0.25, 0), (0.037, 19), (3.3, -128), (1e-6, 127)]},
    {"dtype": ["int16"], "scale": [0.25, 0.00037, 3.3]},
    {"dtype": ["int4"], ("scale", "zero_point"): [(0.25, 0), (0.37, -3)]},
]


@z.register_make_test_function()
def make_quantize_direct_tests(options: z.Options) -> None:
    """From floats, per tensor and per channel, and between every pair of integer types."""

    def from_float(p: z.Parameters) -> z.DirectModel:
        dtype, how = p["dtype"], _quantization(p, p["dtype"])
        low, high = z.integer_limits(dtype)
        shape = _SHAPE if "axis" in p else [67]
        along = [-1 if axis == p.get("axis", 0) else 1 for axis in range(len(shape))]
        scale, zero_point = (np.reshape(how[key], along) for key in ("scale", "zero_point"))

        def draw() -> z.Array:
            """A quarter saturate. Only `ties` come near half a step."""
            if p.get("values") == "special":
                return np.resize([np.inf, -np.inf, 0, 1] if p["kind"] == "infinity" else [1e12, -1e12, 0, 1], shape)
            margin = (high - low) // 6
            steps = np.random.randint(low - margin, high + margin + 1, shape) - zero_point
            return scale * (steps + (0.5 if p.get("values") else np.random.uniform(-0.45, 0.45, shape)))

        return z.single_operator("QUANTIZE", [z.drawn_operand("x", "float32", draw)], [z.result("y", dtype, **how)])

    wide = {"dtype": QUANTIZED}
    grids = [
        *_PER_TENSOR,
        {**wide, "axis": [0, 1, 2]},
        {**wide, "scale": [0.25], "values": ["ties"]},
        {**wide, "scale": [0.25], "values": ["special"], "kind": ["large", "infinity"]},
    ]
    z.make_zip_of_models(options, grids, from_float)

    def requantize(p: z.Parameters) -> z.DirectModel:
        source, target, (zero_point, output_zero_point) = p["source"], p["target"], p["zero_points"]
        # A ratio of 1 maps one type's range onto the other's. An int32 is used up to 2^23, as an accumulator is.
        bits = [min(8 * z.DTYPES[dtype].itemsize, 24) for dtype in (source, target)]

        def draw() -> z.Array:
            return (
                z.random_values(source, [259], -(2**23), 2**23) if source == "int32" else pointwise.every_step(source)
            )

        x = z.drawn_operand("x", source, draw, scale=3 / 2 ** bits[0], zero_point=zero_point_for(source, zero_point))
        y = z.result(
            "y", target, scale=p["ratio"] * 3 / 2 ** bits[1], zero_point=zero_point_for(target, output_zero_point)
        )
        return z.single_operator("QUANTIZE", [x], [y])

    with_bytes = [*itertools.product(BYTES, QUANTIZED), ("int16", "int8"), ("int32", "int8")]
    changes = [(1, (0, 0)), (1, (-128, -100)), (2, (5, -3)), (0.37, (-20, 31)), (1.9, (127, 127)), (23.1, (-128, 9))]
    grids = [
        {("source", "target"): with_bytes, ("ratio", "zero_points"): changes},
        {
            ("source", "target"): [("int16", "int16"), ("int16", "int32"), ("int32", "int16")],
            "ratio": [1, 2, 0.37, 23.1],
            "zero_points": [(0, 0)],
        },
    ]
    z.make_zip_of_models(options, grids, requantize)


@z.register_make_test_function()
def make_dequantize_direct_tests(options: z.Options) -> None:
    """Every step of each type, per tensor and per channel, fed and as constant weights."""
    grids = [
        *_PER_TENSOR,
        {"dtype": ["int8", "uint8", "int4"], "axis": [0, 1, 2]},
        {"dtype": ["int8", "int4"], "axis": [0, 2], "const": [True]},
        {"dtype": ["int8", "uint8", "int16", "int4"], "scale": [0.037], "zero_point": [3], "const": [True]},
        {"dtype": ["float16"], "const": [False, True]},
        {"dtype": ["float16"], "values": ["special"]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, const = p["dtype"], p.get("const", False)
        how = {} if dtype == "float16" else _quantization(p, dtype)
        if p.get("values"):
            x = z.given_operand("x", dtype, z.special_values(dtype))
        elif const or "axis" in p or not how:
            x = z.random_operand("x", dtype, _SHAPE, const=const, **how)
        else:
            x = z.drawn_operand("x", dtype, lambda: pointwise.every_step(dtype), **how)
        if not const:
            return z.single_operator("DEQUANTIZE", [x], [z.result("y", "float32")])
        # Kernels convert a constant once, so it is used twice.
        weights, y = z.result("weights", "float32"), z.result("y", "float32")
        factor = z.random_operand("factor", "float32", _SHAPE)
        nodes = [z.Node("DEQUANTIZE", [x], [weights]), z.Node("MUL", [factor, weights], [y], z.builtin_options())]
        return z.DirectModel([x, factor], [y], nodes, invocations=2)

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_fake_quant_direct_tests(options: z.Options) -> None:
    """Rounding to a grid of each width, whose range is moved so that zero lies on it."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        (low, high), top = p["range"], 2 ** p["num_bits"] - 1
        scale = (high - low) / top
        zero_point = np.clip(round(-low / scale), 0, top)

        def draw() -> z.Array:
            """Clear of ties, and past both ends."""
            steps = np.random.randint(-1 - top // 5, top + 2 + top // 5, [3, 23])
            return (steps + np.random.uniform(-0.4, 0.4, steps.shape) - zero_point) * scale

        chosen = z.builtin_options(min=low, max=high, numBits=p["num_bits"])
        x, y = z.drawn_operand("x", "float32", draw), z.result("y", "float32")
        return z.single_operator("FAKE_QUANT", [x], [y], options=chosen)

    grid = {"range": [(-1.0, 2.7), (0.0, 6.0), (-5.0, 0.0), (0.5, 3.0), (-0.11, 0.1)], "num_bits": [2, 4, 8, 16]}
    z.make_zip_of_models(options, [grid], build_model)
