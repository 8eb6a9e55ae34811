"""Reductions and searches on quantized values with stated scales, and reductions of nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from op_tests._support.pairs import (
    ALONG,
    KEEP,
    QUANTIZED,
    USUAL_AXES,
    Grid,
    quantization,
    shuffled,
    signed,
    whole_range,
)
from zip_test_utils import (
    Array,
    DirectModel,
    Fit,
    Operand,
    Options,
    Parameters,
    Tolerance,
    builtin_options,
    drawn_operand,
    given_operand,
    integer_limits,
    make_zip_of_models,
    random_operand,
    random_values,
    register_make_test_function,
    result,
    single_operator,
)

# A 4D mean over height and width that keeps its axes has a kernel of its own, which takes 16 channels at a time.
POOLING = ([2, 3, 4, 19], [1, 2])
AXES = [*USUAL_AXES[:2], POOLING, USUAL_AXES[3], ([2, 5, 3], [0, 1, 2]), ([2, 1, 3, 2, 4], [0, -1])]


def _reduction(p: Parameters, operator: str, function: Callable[..., Array], x: Operand, y: Operand) -> DirectModel:
    keep = p.get("keepdims", False)

    def definition(x: Array, axis: Array) -> Array:
        return function(x, tuple(set(np.ravel(axis) % x.ndim)), keepdims=keep)

    axis = given_operand("axis", "int32", p["axis"], const=p.get("const_axis", True))
    return single_operator(operator, [x, axis], [y], definition, builtin_options("ReducerOptions", keepDims=keep))


def _make_plain(options: Options, operator: str, function: Callable[..., Array], types: list[str]) -> None:
    """An axis that is named twice counts once, and an empty axis gives the operation's identity."""

    def build_model(p: Parameters) -> DirectModel:
        dtype = p["dtype"]
        low = 1 if dtype == "uint8" else -3
        x = random_operand("x", dtype, p["shape"], *((low, 3) if operator == "REDUCE_PROD" else ()))
        return _reduction(p, operator, function, x, result("y", dtype))

    grids: list[Grid] = [{"dtype": types, ALONG: [([17, 2], [1, -1]), ([2, 19, 2], [0, 2])], **KEEP}]
    if operator in ("SUM", "REDUCE_PROD"):
        grids.append({"dtype": ["float32", "int32"], ALONG: [([3, 0], [1])], **KEEP})
    make_zip_of_models(options, grids, build_model, constant_output=lambda p: 0 in p["shape"] and "It is the identity.")


def _make_accumulation(options: Options, operator: str, function: Callable[..., Array], scales: dict[str, Any]) -> None:
    """`scales` holds the input's scale and zero point and then the result's, as in int8."""
    grids: list[Grid] = [
        {"dtype": QUANTIZED, "scales": ["usual"], ALONG: AXES, **KEEP},
        {"dtype": QUANTIZED, "scales": ["usual"], ALONG: [POOLING], "const_axis": [False]},
        {"dtype": QUANTIZED, "scales": ["same", "saturating"], ALONG: [([19, 5], 1), POOLING], "keepdims": [True]},
        {"dtype": QUANTIZED[:2], "scales": ["lowest", "highest"], ALONG: [([19, 5], 1), POOLING], "keepdims": [True]},
        {"dtype": QUANTIZED, "scales": ["ties"], ALONG: [([33, 2], 1), ([2, 1, 2, 19], [1, 2])], "keepdims": [True]},
        {"dtype": QUANTIZED, "scales": ["deep"], ALONG: [([4, 900], 1), ([1, 30, 30, 4], [1, 2])], "keepdims": [True]},
    ]

    def build_model(p: Parameters) -> DirectModel:
        dtype, shape = p["dtype"], p["shape"]
        inner, outer = (quantization(dtype, *pair) for pair in scales[p["scales"]])

        def draw() -> Array:
            if p["scales"] != "deep":
                return whole_range(dtype, shape)
            # Each of the four results has a level of its own, and 900 such terms overflow 16 bits.
            low, high = integer_limits(dtype)
            levels = low + (high - low) * np.array([0.9, 0.05, 0.7, 0.3]).reshape([-1, 1] if len(shape) == 2 else [-1])
            return np.round(levels + (high - low) * random_values("float32", shape, -0.04, 0.04))

        x, y = drawn_operand("x", dtype, draw, **inner), result("y", dtype, **outer)
        return _reduction(p, operator, function, x, y)

    make_zip_of_models(options, grids, build_model)
    _make_plain(options, operator, function, ["float32"])


@register_make_test_function()
def make_mean_direct_tests(options: Options) -> None:
    """Quantized means that rescale, tie, saturate and need a wide sum."""
    scales = {
        "usual": [(0.05, 7), (0.03, -20)],
        "same": [(0.05, 7), (0.05, 7)],
        "saturating": [(0.05, 7), (0.008, 5)],
        "lowest": [(0.05, -128), (0.04, -128)],
        "highest": [(0.05, 127), (0.04, 127)],
        "ties": [(0.5, 0), (0.5, 0)],
        "deep": [(0.05, 7), (0.06, -3)],
    }
    _make_accumulation(options, "MEAN", np.mean, scales)


@register_make_test_function()
def make_sum_direct_tests(options: Options) -> None:
    """Quantized sums that rescale, tie, saturate and need a wide sum."""
    scales = {
        "usual": [(0.05, 7), (0.4, -20)],
        "same": [(0.05, 7), (0.05, 7)],
        "saturating": [(0.05, 7), (0.08, 5)],
        "lowest": [(0.05, -128), (0.45, -128)],
        "highest": [(0.05, 127), (0.45, 127)],
        "ties": [(0.5, 0), (1, 0)],
        "deep": [(0.05, 7), (50, -3)],
    }
    _make_accumulation(options, "SUM", np.sum, scales)

    def build_model(p: Parameters) -> DirectModel:
        """A sum of 256 saturates, where an 8-bit one would wrap to 0."""
        x = given_operand("x", "int8", [p["term"]] * 128, scale=1)
        return _reduction(p, "SUM", np.sum, x, result("y", "int8", scale=1))

    make_zip_of_models(options, [{"term": [2, -2], "axis": [0]}], build_model)


@register_make_test_function()
def make_reduce_prod_direct_tests(options: Options) -> None:
    """Quantized products, and plain ones of narrow integers."""

    def build_model(p: Parameters) -> DirectModel:
        dtype = p["dtype"]
        inner = quantization(dtype, p["scale"], -9)
        reach = integer_limits(dtype)[1] * 0.9
        x = drawn_operand(
            "x", dtype, lambda: inner["zero_point"] + signed(dtype, p["shape"], reach / 2, reach), **inner
        )
        return _reduction(p, "REDUCE_PROD", np.prod, x, result("y", dtype, scale=Fit(p.get("share", 1))))

    types = {"dtype": ["int8", "int16"], "scale": [0.01]}
    grids: list[Grid] = [
        {**types, ALONG: [([19, 2], 1), ([3, 17], 0), ([2, 9, 2], [0, 2])], **KEEP},
        {**types, ALONG: [([19, 2], 1)], "share": [0.6]},
        {**types, ALONG: [([19, 2], 1)], "const_axis": [False]},
    ]

    def tolerance(p: Parameters) -> Tolerance | None:
        factors = int(np.prod(np.take(p["shape"], p["axis"])))
        reason = "each factor is rescaled by a multiplier of 15 bits, which costs up to a step of an int16 result"
        return Tolerance(steps=factors + 1, reason=reason) if p["dtype"] == "int16" else None

    make_zip_of_models(options, grids, build_model, tolerance=tolerance)
    _make_plain(options, "REDUCE_PROD", np.prod, ["float32", *QUANTIZED])


def _make_extreme(options: Options, operator: str, function: Callable[..., Array]) -> None:
    def build_model(p: Parameters) -> DirectModel:
        shared = quantization(p["dtype"], 0.05, p["zero_point"])
        x = drawn_operand("x", p["dtype"], lambda: _spread(p), **shared)
        return _reduction(p, operator, function, x, result("y", p["dtype"], **shared))

    grids: list[Grid] = [
        {"dtype": QUANTIZED, "zero_point": [-9], ALONG: AXES, **KEEP},
        {"dtype": QUANTIZED[:2], "zero_point": [-128, 127], ALONG: [([33, 2], 1)]},
    ]
    make_zip_of_models(options, grids, build_model)
    _make_plain(options, operator, function, ["float32", *QUANTIZED])


def _spread(p: Parameters) -> Array:
    """Raw values over the whole type, with as few ties as it allows."""
    return shuffled(np.linspace(*integer_limits(p["dtype"]), min(np.prod(p["shape"]), 256)).round(), p["shape"])


@register_make_test_function()
def make_reduce_max_direct_tests(options: Options) -> None:
    """Maxima of narrow integers, quantized and plain."""
    _make_extreme(options, "REDUCE_MAX", np.max)


@register_make_test_function()
def make_reduce_min_direct_tests(options: Options) -> None:
    """Minima of narrow integers, quantized and plain."""
    _make_extreme(options, "REDUCE_MIN", np.min)


def _make_search(options: Options, operator: str, function: Callable[..., Array]) -> None:
    def build_model(p: Parameters) -> DirectModel:
        dtype = p["dtype"]
        if dtype in QUANTIZED:
            x = drawn_operand("x", dtype, lambda: _spread(p), **quantization(dtype, 0.05, -9))
        elif p.get("ties"):
            x = random_operand("x", dtype, p["shape"])
        else:
            x = drawn_operand("x", dtype, lambda: shuffled(np.arange(-60, 60), p["shape"]))
        axis = given_operand("axis", p["axis_type"], [p["axis"]], const=True)
        table = builtin_options(f"{operator.title().replace('_', '')}Options", outputType=p["output_type"])
        y = result("y", p["output_type"])
        return single_operator(operator, [x, axis], [y], lambda x, axis: function(x, axis[0]), table)

    indices = {"axis_type": ["int32", "int64"], "output_type": ["int32", "int64"]}
    grids: list[Grid] = [
        {"dtype": QUANTIZED[:2], ALONG: [([7, 35], -1), ([2, 5, 9], 1)], **indices},
        {"dtype": ["int32", "float32"], ALONG: [([40, 3], 1)], **indices},
        {"dtype": ["bool"], ALONG: [([40, 3], 1)], **indices, "ties": [True]},
    ]
    make_zip_of_models(options, grids, build_model)


@register_make_test_function()
def make_arg_max_direct_tests(options: Options) -> None:
    """Positions of maxima, for each type of value, axis and result."""
    _make_search(options, "ARG_MAX", np.argmax)


@register_make_test_function()
def make_arg_min_direct_tests(options: Options) -> None:
    """Positions of minima, for each type of value, axis and result."""
    _make_search(options, "ARG_MIN", np.argmin)


@register_make_test_function()
def make_topk_v2_direct_tests(options: Options) -> None:
    """The k largest of quantized values."""

    def definition(x: Array, k: Array) -> tuple[Array, Array]:
        order = np.argsort(-x, kind="stable")[..., : int(k)]
        return np.take_along_axis(x, order, -1), order

    def build_model(p: Parameters) -> DirectModel:
        shared = quantization(p["dtype"], 0.05, -9)
        x = drawn_operand("x", p["dtype"], lambda: _spread(p), **shared)
        outputs = [result("values", p["dtype"], **shared), result("indices", p["index_type"])]
        return single_operator("TOPK_V2", [x, given_operand("k", "int32", p["k"], const=True)], outputs, definition)

    grid = {"dtype": QUANTIZED, ("shape", "k"): [([3, 17], 5), ([256], 60)], "index_type": ["int16", "int32"]}
    make_zip_of_models(options, [grid], build_model)
