"""Grids and data for operators that map each element by itself, on both routes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import CHANNELS, RANKS, Grid
from op_tests._support.pairs import zero_point_for

Range = tuple[float, float]

SPECIALS = ("nan", "infinity", "limits")
# The minimum or maximum of NaN is the implementation's choice.
ORDERED_SPECIALS = ("infinity", "limits")
EVERY_SHAPE = [*RANKS, *([size] for size in CHANNELS), [1, 1031]]
FEW_SHAPES = [[37], [2, 3, 4, 5], [2, 1, 3, 2, 4]]
# The converter folds away whatever it knows to be empty.
RESIZED = {("shape", "dynamic"): [([3, 17], True), ([2, 3, 4, 5], [0]), ([2, 0, 1, 3], [1])]}
# The scales and zero points that the specification fixes.
PROBABILITY = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}
SIGNED_UNIT = {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)}
# Halves either side of odd and even numbers, their neighbours, and the sizes at which fractions run out.
_TIES = [0.25, 0.49999997, 0.5, 0.50000006, 0.99999994, 1, 1.5, 2.5, 3.5, 6, 126.5, 8388607.5, 8388609, 2**31, 1e19]


def special(*kinds: str) -> Grid:
    """One case for each kind, so that a kernel that loses NaN is still tried on the infinities."""
    return {"values": ["special"], "kind": kinds}


def listed_values(p: z.Parameters, dtype: Any) -> z.Array:
    """The data that a point's `values` names. There are enough for a vector loop and its tail to meet them."""
    name = z.type_name(dtype)
    if p["values"] == "ties":
        ties = np.array([tie for tie in _TIES if tie <= float(ml_dtypes.finfo(z.DTYPES[name]).max)])
        return np.concatenate([ties, -ties])
    if "int" in name:
        return np.resize(z.special_values(name)[1:], 19)  # negating the lowest overflows
    limits = ml_dtypes.finfo(z.DTYPES[name])
    largest, tiny = float(limits.max), float(limits.tiny)
    kinds = {
        "nan": [np.nan, 2],
        "infinity": [np.inf, -np.inf, 2],
        "limits": [0.0, -0.0, largest, -largest, tiny, -tiny, 1, -1],
    }
    return np.resize(kinds[p["kind"]], 19)


def spread(shape: Sequence[int], low: float, high: float, reach_ends: bool) -> z.Array:
    """One value from each equal part of the range, shuffled, so that even a few fall on both sides of a corner."""
    size = math.prod(shape)
    shares = (np.arange(size) + np.random.uniform(size=size)) / size
    if reach_ends:
        shares[[0, -1]] = 0, 1
    return np.random.permutation(low + shares * (high - low)).reshape(shape)


def input_tensor(p: z.Parameters, domain: Range = (-4, 4)) -> tf.Tensor:
    """From the point's `values`, or its `shape` and its optional `dtype`, `range` and `dynamic`."""
    dtype = p.get("dtype", tf.float32)
    if "values" in p:
        return z.given_tensor("x", dtype, listed_values(p, dtype))
    shape, dynamic = p["shape"], p.get("dynamic", False)
    if not dtype.is_floating:
        return z.random_tensor("x", dtype, shape, dynamic=dynamic)
    low, high = p.get("range", domain)
    # Calibration then finds this very range whatever the seed, which keeps a 16-bit table from saturating.
    reach_ends = "fully_quantize" in p
    return z.drawn_tensor("x", dtype, lambda: spread(shape, low, high, reach_ends), dynamic=dynamic)


def applying(function: Callable[..., tf.Tensor], *keys: str) -> Callable[[z.Parameters], z.Graph]:
    """Builds `function(x)` of `input_tensor`, with those of the parameters `keys` that the point has as keywords."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x = input_tensor(p)
        return [x], [function(x, **{key: p[key] for key in keys if key in p})]

    return build_graph


def pointwise_grids(
    *,
    ranges: Sequence[Range] = ((-0.001, 0.001), (-80, 80)),
    specials: Sequence[str] = SPECIALS,
    dtypes: Sequence[tf.DType] = (),
    modes: Sequence[str] = (),
    quantized_ranges: Sequence[Range] = ((-1.5, 7),),
    ties: bool = False,
) -> list[Grid]:
    """Float32 at each shape and in each range, then the further `dtypes` and quantization `modes`."""
    grids: list[Grid] = [{"shape": EVERY_SHAPE}, RESIZED, {"shape": [[5, 41]], "range": ranges}]
    grids += [special(*specials)] if specials else []
    grids += [{"values": ["ties"]}] if ties else []
    for dtype in dtypes:
        edges = special(*specials) if dtype.is_floating else {"values": ["special"]}
        grids += [{"dtype": [dtype], "shape": [[], *FEW_SHAPES]}, {"dtype": [dtype], **edges}]
    if modes:
        grids.append({**z.quantized(*modes), "shape": FEW_SHAPES})
        grids.append({**z.quantized(*modes), "shape": [[5, 41]], "range": quantized_ranges})
    return grids


def converted_set(
    options: z.Options,
    operator: str,
    function: Callable[[tf.Tensor], tf.Tensor],
    domain: Range = (-4, 4),
    tolerance: Callable[[z.Parameters], z.Tolerance | None] | None = None,
    **aspects: Any,
) -> None:
    """A set for a TensorFlow function that becomes these operators, separated by spaces."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x = input_tensor(p, domain)
        return [x], [function(x)]

    z.make_zip_of_tests(
        options, pointwise_grids(**aspects), build_graph, expected_ops=operator.split(), tolerance=tolerance
    )


def every_step(dtype: str, low: int | None = None) -> z.Array:
    """Each 8-bit value from `low` up, shuffled. For int16, the ends, those around zero, and a sample."""
    lowest, highest = z.integer_limits(dtype)
    low = lowest if low is None else low
    if dtype != "int16":
        return np.random.permutation(np.arange(low, highest + 1))
    return np.concatenate([[low, highest], np.arange(-3, 4).clip(low), np.random.randint(low, highest, 250)])


def fitted(*dtypes: str) -> Grid:
    """8-bit inputs around zero and to either side of it, and outputs that just hold the result or saturate."""
    return {"dtype": dtypes, ("span", "zero_point"): [(8, 0), (11.3, 37), (5, -128), (6.1, 127)], "share": [1, 0.6]}


def rescaled(*dtypes: str) -> list[Grid]:
    """Output scales that are the same, double (every other value is a tie), finer (they saturate) and coarser."""
    spans = [(16, 16), (16, 32), (14.3, 3.1), (3.3, 4.7)]
    zero_points = [(0, 0), (-9, 20), (37, -128), (-100, -100)]
    eight_bits = {
        "dtype": [dtype for dtype in dtypes if dtype != "int16"],
        ("span", "output_span", "zero_point", "output_zero_point"): [
            *((*pair, *points) for pair, points in zip(spans, zero_points, strict=True)),
            (9, 7, -128, -128),
            (20, 20, 90, 90),
        ],
    }
    return [eight_bits, *([{"dtype": ["int16"], ("span", "output_span"): spans}] if "int16" in dtypes else [])]


def quantized_set(
    options: z.Options,
    operator: str,
    grids: Sequence[Grid],
    *,
    fields: Sequence[str] = (),
    positive: bool = False,
    fixed_output: Mapping[str, tuple[float, int]] | None = None,
) -> None:
    """Integers in and out, over every input step.

    A point gives `dtype`, the real `span` of the input type and its `zero_point` as for int8. The output is fitted to a
    `share` of the result, or has `output_span` and `output_zero_point`, or is fixed by the specification.
    `fields` are passed from the point to the operator's options.
    """

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, values = p["dtype"], {name: p[name] for name in fields}
        steps = 2 ** (8 * z.DTYPES[dtype].itemsize)
        zero_point = zero_point_for(dtype, p.get("zero_point", 0))
        low = p.get("lowest", zero_point + 1) if positive else None
        x = z.drawn_operand("x", dtype, lambda: every_step(dtype, low), scale=p["span"] / steps, zero_point=zero_point)
        if fixed_output:
            y = z.result("y", dtype, scale=fixed_output[dtype][0], zero_point=fixed_output[dtype][1])
        elif "share" in p:
            y = z.result("y", dtype, scale=z.Fit(p["share"]))
        else:
            shift = zero_point_for(dtype, p.get("output_zero_point", 0))
            y = z.result("y", dtype, scale=p["output_span"] / steps, zero_point=shift)
        return z.single_operator(operator, [x], [y], options=z.builtin_options(**values) if values else None)

    z.make_zip_of_models(options, grids, build_model)


def half_tolerance(p: z.Parameters) -> z.Tolerance | None:
    """A few roundings. The derived allowance is for float32 polynomials, and would be 12% of a bfloat16."""
    if "float16" not in p["dtype"]:
        return None
    return z.Tolerance(ulps=4, absolute=float(ml_dtypes.finfo(z.DTYPES[p["dtype"]]).eps) / 2)


def plain_set(
    options: z.Options, operator: str, dtypes: Sequence[str], *, exact: bool = False, specials: Sequence[str] = SPECIALS
) -> None:
    """Unquantized types that the converter does not give the operator."""
    grids: list[Grid] = [{"dtype": dtypes, "shape": [[67], [2, 3, 4, 5]]}]
    for dtype in dtypes:
        grids.append({"dtype": [dtype], **({"values": ["special"]} if "int" in dtype else special(*specials))})
        grids += [{"dtype": [dtype], "values": ["ties"]}] if exact and "float" in dtype else []

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        if "values" in p:
            x = z.given_operand("x", dtype, listed_values(p, dtype))
        else:
            x = z.random_operand("x", dtype, p["shape"])
        return z.single_operator(operator, [x], [z.result("y", dtype)])

    z.make_zip_of_models(options, grids, build_model, tolerance=None if exact else half_tolerance)
