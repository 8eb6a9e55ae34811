"""The types of language models: blockwise weights, integers of two and four bits, and floats of eight."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

import zip_test_utils as z
from op_tests._support.common import ACTIVATIONS
from op_tests._support.hybrid import OFF_GRID
from op_tests._support.weighted import TYPES, ZERO_POINTS, layer

PACKED, FLOAT8 = ["int2", "int4", "uint4"], ["float8_e4m3fn", "float8_e5m2"]
SIZES = ("batch", "depth", "units")
BLOCK_SIZES = [32, 64, 96, 128, 256]
# Each count of values that a last byte can hold, rows that start inside a byte, and enough for vector loops.
SHAPES = [[1], [6], [3, 5], [17], [2, 3, 4, 5], [261]]


def _every_value(dtype: str, shape: Sequence[int]) -> z.Array:
    """All the type's bit patterns but NaN, in turn and then shuffled, or as many as fit."""
    values = np.arange(2 ** ml_dtypes.iinfo(dtype).bits if dtype in PACKED else 256, dtype=np.uint8).view(dtype)
    values = np.random.permutation(values[~np.isnan(values.astype(float))])
    return np.random.permutation(np.resize(values, math.prod(shape))).reshape(shape)


def _operand(name: str, dtype: str, shape: Sequence[int], **how: Any) -> z.Operand:
    return z.drawn_operand(name, dtype, lambda: _every_value(dtype, shape), **how)


def _block_scales(shape: Sequence[int], block_size: int, kind: str | None) -> z.Array:
    """They have 8 significant bits, which a kernel that keeps them in bfloat16 holds, unless they are "float16"."""
    sides = [shape[0], shape[1] // block_size]
    digits = np.random.randint(1024, 2048, sides) / 8 if kind == "float16" else np.random.randint(128, 256, sides)
    exponents = {"tiny": (-21, -18), "huge": (6, 9)}.get(kind or "", (-14, -11))
    return digits * 2.0 ** np.random.randint(*exponents, sides)


def _fully_connected(
    batch: list[int],
    depth: int,
    units: int,
    activation: str = "NONE",
    asymmetric: bool = False,
    holds: str | None = None,
    block_size: int = 0,
    scales: str | None = None,
    **numbers: Any,
) -> z.DirectModel:
    """The weights take every value of their type, unless each row `holds` just one of its "limits"."""
    shape, dtype = [units, depth], numbers["weights"]
    it = layer([*batch, depth], shape, row_axis=-1, **numbers)
    raw = _every_value(dtype, shape)
    if holds == "limits":
        raw = np.resize(z.integer_limits(dtype), [units, 1]).repeat(depth, 1)
    if block_size:
        how: dict[str, Any] = {"scale": _block_scales(shape, block_size, scales), "block_size": block_size}
        weights = z.given_operand("w", dtype, raw, const=True, **how)
    else:
        weights = replace(it.weights, draw=lambda: raw)
    table = z.builtin_options(
        fusedActivationFunction=activation,
        keepNumDims=len(batch) > 1,
        asymmetricQuantizeInputs=asymmetric,
        **it.bias_option(),
    )
    y = replace(it.y, quantization=z.Fit()) if holds and it.y.quantization else it.y
    return z.single_operator("FULLY_CONNECTED", [it.x, weights, it.bias], [y], options=table)


@z.register_make_test_function()
def make_fully_connected_blockwise_tests(options: z.Options) -> None:
    """Floats times int4 weights that have a scale for each block, from one token to a short prompt."""
    biased, bare = ({TYPES: [("float32", "int4", bias)]} for bias in ("float32", None))
    blocks = {("depth", "block_size"): [(count * size, size) for size in BLOCK_SIZES for count in (1, 3)]}
    baseline = {SIZES: [([3], 128, 9)], "block_size": [32]}
    grids: list[dict[Any, Any]] = [
        {**biased, **blocks, ("batch", "units"): [([1], 16), ([5], 7)]},
        {**bare, **blocks, "batch": [[1, 2]], "units": [33]},
        {**biased, "batch": [[1], [2], [4], [17], [2, 3]], "depth": [64], "units": [1, 4, 17], "block_size": [32]},
        {**bare, SIZES: [([1], 2048, 8)], "block_size": [32, 256]},
        {**biased, **baseline, "activation": ACTIVATIONS[1:]},
        {**biased, **baseline, "asymmetric": [True]},
        {**biased, **baseline, "block_size": [32, 128], **OFF_GRID},
        {**bare, **baseline, "scales": ["float16", "tiny", "huge"]},
        {**bare, SIZES: [([2], 512, 4)], "block_size": [32, 256], "holds": ["limits"]},
    ]
    z.make_zip_of_models(options, grids, lambda p: _fully_connected(**p))


@z.register_make_test_function()
def make_fully_connected_low_bit_tests(options: z.Options) -> None:
    """Weights of two and four bits under float, int8 and int16 inputs, with rows that start anywhere in a byte."""
    inputs = [("float32", "float32"), ("int8", "int32"), ("int16", "int64"), ("int16", "int32")]
    int2, int4 = ([(dtype, weights, bias) for dtype, bias in inputs] for weights in ("int2", "int4"))
    baseline = {SIZES: [([3], 36, 5)]}
    grids: list[dict[Any, Any]] = [
        {TYPES: int2, SIZES: [([1], 64, 16), ([4], 128, 17), ([2, 3], 20, 4)], "per_channel": [False, True]},
        {TYPES: int2 + int4, SIZES: [([2], 33, 7), ([2], 34, 5), ([1], 35, 3), ([5], 3, 5)]},
        # LiteRT packs 4-bit weights in tiles of 4 units by 32, and takes up to 4 rows of floats at once.
        {TYPES: int4[:1], "batch": [[1], [3], [9]], ("depth", "units"): [(32, 4), (66, 7), (160, 17)]},
        {TYPES: int2[:3], **baseline, "activation": ACTIVATIONS[1:]},
        {TYPES: [(dtype, "int2", None) for dtype, _ in inputs[:3]], **baseline},
        {TYPES: int2[:2] + int4[:2], **baseline, "fed": ["weights"]},
        {TYPES: int2[1:2], **baseline, ZERO_POINTS: [(-128, 127), (127, -128), (0, 0)]},
        {TYPES: int2[:1], **baseline, "asymmetric": [True], "values": [z.OMITTED, "on_grid", "off_grid"]},
        {TYPES: int2[:3] + int4[:3], SIZES: [([2], 1024, 4)], "holds": ["limits"]},
    ]
    z.make_zip_of_models(options, grids, lambda p: _fully_connected(**p))


@z.register_make_test_function()
def make_embedding_lookup_low_bit_tests(options: z.Options) -> None:
    """Rows of a blockwise or int2 table as floats, and rows of each narrow type as they are stored."""
    floats = {"output": ["float32", "float16"]}
    blocks = {("width", "block_size"): [(count * size, size) for size in BLOCK_SIZES for count in (1, 3)]}
    grids: list[dict[Any, Any]] = [
        {"dtype": ["int2", "int4"], **floats, **blocks},
        {
            "dtype": ["int2", "int4"],
            "output": ["float32"],
            "width": [64],
            "block_size": [32],
            "scales": ["tiny", "huge"],
        },
        {"dtype": ["int2"], **floats, "width": [4, 6, 33, 68], "scales": ["table", "rows"]},
        {"dtype": ["int2", "uint4", *FLOAT8], "width": [4, 68]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, shape, size = p["dtype"], [7, p["width"]], p.get("block_size", 0)
        scale: Any = 0.037 if dtype in PACKED else None
        if size:
            scale = _block_scales(shape, size, p.get("scales", "float16"))
        elif p.get("scales") == "rows":
            scale = np.random.uniform(0.01, 0.5, 7)
        table = _operand("table", dtype, shape, scale=scale, block_size=size, const=True)
        rows = z.result("rows", p["output"]) if "output" in p else z.result("rows", dtype, scale=scale)
        ids = z.drawn_operand("ids", "int32", lambda: np.random.permutation(9) % 7)
        return z.single_operator("EMBEDDING_LOOKUP", [ids, table], [rows])

    z.make_zip_of_models(options, grids, build_model)


def _around_float8(dtype: str) -> z.Array:
    """Each finite value, each tie between two of them, and what is just to either side of a tie."""
    held = np.unique(_every_value(dtype, [256]).astype(np.float32))
    held = held[np.isfinite(held)]
    ties = (held[1:] + held[:-1]) / 2
    return np.concatenate([held, ties, np.nextafter(ties, held[1:]), np.nextafter(ties, held[:-1])])


@z.register_make_test_function()
def make_cast_low_bit_tests(options: z.Options) -> None:
    """Every value of each narrow type to wider ones, and floats back to it: cut to an integer, or rounded to even."""
    wide = ["float32", "float16", "bfloat16", "float64"]
    grids: list[dict[Any, Any]] = [
        {"source": PACKED, "target": ["float32"], "shape": SHAPES, "const": [False]},
        {"source": PACKED, "target": ["float32"], "shape": [[3, 11]], "const": [True]},
        {"source": ["float32"], "target": PACKED, "shape": SHAPES},
        {"source": FLOAT8, "target": [*wide, "bool"], "shape": [[261]], "const": [False]},
        {"source": PACKED, "target": FLOAT8, "shape": [[33]], "const": [False]},
        {"source": wide[:3], "target": FLOAT8},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        source, target = p["source"], p["target"]
        if source not in wide:
            x = _operand("x", source, p["shape"], const=p["const"])
        elif target in FLOAT8:
            x = z.given_operand("x", source, _around_float8(target))
        else:
            whole = _every_value(target, p["shape"]).astype(float)
            x = z.given_operand("x", source, whole + np.copysign(np.random.uniform(0, 0.99, whole.shape), whole))
        return z.single_operator("CAST", [x], [z.result("y", target)])

    z.make_zip_of_models(options, grids, build_model)


def _scaling(p: z.Parameters) -> dict[str, Any]:
    """A zero point is given as a count of steps above the type's lowest value."""
    if p["dtype"] in FLOAT8:
        return {}
    low, high = z.integer_limits(p["dtype"])
    if "axis" not in p:
        return {"scale": 0.37, "zero_point": min(low + p["zero_step"], high)}
    slices = np.arange(p["shape"][p["axis"]])
    return {"scale": 0.02 * 1.7**slices, "zero_point": low + 3 * slices % (high - low + 1), "axis": p["axis"]}


_SCALINGS = [{"shape": SHAPES, "zero_step": [2]}, {"shape": [[3, 11]], "zero_step": [0, 8, 15]}]


@z.register_make_test_function()
def make_dequantize_low_bit_tests(options: z.Options) -> None:
    """Every value of each narrow type, at the extreme zero points and with a scale for each slice."""
    grids: list[dict[Any, Any]] = [
        {"dtype": PACKED, **_SCALINGS[0]},
        {"dtype": PACKED, "shape": [[3, 11]], "zero_step": [0, 15], "const": [False, True]},
        {"dtype": PACKED, "shape": [[3, 5, 7]], "axis": [0, 1, 2]},
        {"dtype": FLOAT8, "shape": [[261]], "const": [False, True]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        x = _operand("x", p["dtype"], p["shape"], const=p.get("const", False), **_scaling(p))
        return z.single_operator("DEQUANTIZE", [x], [z.result("y", "float32")])

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_quantize_low_bit_tests(options: z.Options) -> None:
    """Floats to every 4-bit value and past both ends, into bytes of which the last may be half used."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, shape, how = p["dtype"], p["shape"], _scaling(p)
        steps = _every_value(dtype, shape).astype(float) + np.random.uniform(-0.45, 0.45, shape)
        steps.flat[4::9] += np.resize([20, -20], steps.flat[4::9].shape)
        x = z.given_operand("x", "float32", (steps - how["zero_point"]) * how["scale"])
        return z.single_operator("QUANTIZE", [x], [z.result("y", dtype, **how)])

    z.make_zip_of_models(options, [{"dtype": ["int4", "uint4"], **grid} for grid in _SCALINGS], build_model)


# Operands, by the shape of data or by a tuple of indices, and options. Later forms have runs of odd lengths.
_ALONG = [{"axis": axis} for axis in range(3)]
_MOVES: dict[str, list[tuple[list[Any], dict[str, Any]]]] = {
    "RESHAPE": [([[4, 8], (2, 16)], {}), ([[3, 7], (7, 3)], {})],
    "SQUEEZE": [([[4, 1, 8, 1]], {"squeezeDims": [1]}), ([[1, 3, 1, 7]], {"squeezeDims": [0]})],
    "EXPAND_DIMS": [([[4, 8], (1,)], {}), ([[3, 7], (-1,)], {})],
    "TRANSPOSE": [([[4, 8], (1, 0)], {}), ([[3, 7], (1, 0)], {}), ([[2, 3, 5, 3], (2, 0, 3, 1)], {})],
    "SLICE": [([[4, 8], (1, 2), (2, 4)], {}), ([[5, 7], (1, 3), (3, 3)], {}), ([[3, 4, 6], (1, 0, 1), (2, 3, 4)], {})],
    "GATHER": [
        ([[5, 8], (4, 0, 3)], _ALONG[0]),
        ([[5, 7], (3, 0, 1)], _ALONG[0]),
        ([[4, 6], (5, 0, 3)], _ALONG[1]),
        ([[3, 4, 6], (3, 0)], _ALONG[1]),
    ],
    "CONCATENATION": [
        ([[2, 8], [3, 8]], _ALONG[0]),
        ([[3, 3], [3, 5], [3, 1]], _ALONG[1]),
        ([[1, 7], [2, 7]], _ALONG[0]),
        ([[2, 3, 4], [2, 3, 6]], _ALONG[2]),
    ],
    "DYNAMIC_UPDATE_SLICE": [([[4, 8], [2, 4], (1, 2)], {}), ([[5, 7], [3, 3], (1, 3)], {})],
    "BROADCAST_TO": [([[3, 1, 5], (3, 2, 5)], {})],
    "STRIDED_SLICE": [([[5, 7], (4, 1), (0, 7), (-1, 2)], {})],
    "TILE": [([[3, 5], (2, 3)], {})],
    "GATHER_ND": [([[5, 7], ([3], [0], [4])], {})],
    "PAD": [([[3, 5], ([1, 0], [2, 1])], {})],
    "PADV2": [([[3, 5], ([1, 0], [2, 1]), []], {})],
    "REVERSE_V2": [([[3, 5], (1,)], {})],
    "PACK": [([[3, 5], [3, 5]], {"valuesCount": 2, "axis": 1})],
    "UNPACK": [([[3, 2, 5]], {"num": 2, "axis": 1})],
    "SPLIT": [([(1,), [3, 6]], {"numSplits": 2})],
    "SPLIT_V": [([[3, 7], (2, 5), (1,)], {"numSplits": 2})],
    "FILL": [([(3, 5), []], {})],
}
_VIEWS = ["RESHAPE", "SQUEEZE", "EXPAND_DIMS"]
_MOVED_BY = {
    "int2": _VIEWS,
    "uint4": [*_VIEWS, "TRANSPOSE"],
    "int4": [*_VIEWS, "TRANSPOSE", "SLICE", "GATHER", "CONCATENATION", "DYNAMIC_UPDATE_SLICE"],
    **{dtype: list(_MOVES) for dtype in FLOAT8},
}


@z.register_make_test_function()
def make_move_low_bit_tests(options: z.Options) -> None:
    """Each operator that moves a narrow type, on whole bytes and on runs that start and end inside one."""
    rows = [
        (dtype, name, form) for dtype in _MOVED_BY for name in _MOVED_BY[dtype] for form in range(len(_MOVES[name]))
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, name = p["dtype"], p["operator"]
        (operands, fields), scale = _MOVES[name][p["form"]], 0.05 if dtype in PACKED else None
        inputs = [
            z.given_operand(f"i{at}", "int32", item, const=name != "FILL")
            if isinstance(item, tuple)
            else _operand(f"x{at}", dtype, item, scale=scale, const=not item)
            for at, item in enumerate(operands)
        ]
        outputs = [
            z.result(f"y{at}", dtype, scale=scale) for at in range(fields.get("num", fields.get("numSplits", 1)))
        ]
        return z.single_operator(name, inputs, outputs, options=z.builtin_options(**fields) if fields else None)

    z.make_zip_of_models(
        options,
        [{("dtype", "operator", "form"): rows}],
        build_model,
        constant_output=lambda p: p["operator"] == "FILL" and "that is what it makes",
    )
