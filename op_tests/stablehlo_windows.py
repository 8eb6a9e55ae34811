"""Padding between and around elements, and reductions over windows of any rank."""

from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.plain_operands import COPIED, INTEGERS, scalar_body, wide_operand


def _filled(operator: str, p: z.Parameters, between: list[z.Operand], settings: Any = None) -> Any:
    dtype, dynamic = p["dtype"], p.get("dynamic", False)
    x = wide_operand("x", dtype, p["shape"], dynamic=dynamic)
    inputs = [x, *between, wide_operand("fill", dtype, [], const=p.get("const", False))]
    return z.single_operator(operator, inputs, [z.result("y", dtype)], options=settings)


@z.register_make_test_function()
def make_dilate_tests(options: z.Options) -> None:
    """A value between the elements along each axis, with factors of 1 first, last and throughout."""
    geometries = [
        ([17], [3]),
        ([17], [1]),
        ([3, 5], [1, 1]),
        ([3, 5], [1, 4]),
        ([3, 5], [4, 1]),
        ([1, 6], [5, 2]),
        ([6, 1], [2, 5]),
        ([3, 2, 4], [1, 3, 1]),
        ([2, 3, 4, 3], [1, 2, 3, 1]),
        ([2, 2, 3, 2, 2], [2, 1, 2, 1, 3]),
        ([2, 1, 2, 2, 3, 2], [1, 2, 2, 1, 2, 1]),
    ]
    grids = [
        {"dtype": COPIED, ("shape", "dilations"): [([3, 4, 5], [2, 1, 3])], "const": [False, True]},
        {"dtype": ["float32"], ("shape", "dilations"): geometries, "const": [False, True]},
        {"dtype": ["float32"], ("shape", "dilations"): [([4, 3], [3, 2])], "dynamic": [True]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dilations = z.given_operand("dilations", "int32", p["dilations"], const=p.get("const", False))
        return _filled("DILATE", p, [dilations])

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_stablehlo_pad_tests(options: z.Options) -> None:
    """Edges that add or cut, alone and with interior padding, where a cut may end on an element or between two."""
    geometry = "shape", "low", "high", "interior"
    geometries = [
        *(([7], [low], [high], [2]) for low, high in [(0, 0), (2, 3), (-1, 0), (-3, 1), (-4, -2), (1, -3), (0, -7)]),
        ([4, 5], [0, 0], [0, 0], [0, 0]),
        ([4, 5], [1, 3], [2, 0], [0, 0]),
        ([4, 5], [-1, -2], [-1, 0], [0, 0]),
        ([4, 5], [2, -1], [-1, 3], [0, 0]),
        ([1, 5], [1, 0], [1, 0], [4, 1]),
        ([4, 5], [-4, 0], [0, 1], [0, 0]),
        ([2, 3, 4, 3], [0, 1, 2, 0], [0, 2, 1, 0], [0, 1, 1, 0]),
        ([2, 2, 3, 2, 2], [0, 1, -1, 0, 1], [1, 0, 0, 0, -1], [0, 0, 1, 0, 2]),
        ([2, 1, 2, 2, 3, 2], [0, 1, 0, 0, -2, 0], [0, 0, 1, 0, 0, 1], [1, 0, 0, 0, 1, 0]),
    ]
    only_fill = [([0, 3], [1, 0], [1, 2], [2, 1]), ([3], [-4], [6], [0])]
    grids = [
        {"dtype": COPIED, geometry: [([3, 4, 5], [1, -1, 2], [0, 2, -3], [1, 0, 2])], "const": [False, True]},
        {"dtype": ["float32"], geometry: geometries + only_fill},
        {"dtype": ["float32"], geometry: [([4, 3], [1, -1], [2, 1], [1, 2])], "dynamic": [True]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        edges = z.builtin_options(edgePaddingLow=p["low"], edgePaddingHigh=p["high"], interiorPadding=p["interior"])
        return _filled("STABLEHLO_PAD", p, [], edges)

    z.make_zip_of_models(
        options,
        grids,
        build_model,
        constant_output=lambda p: "no element is left" if tuple(p[key] for key in geometry) in only_fill else None,
    )


_REDUCED = ["float32", "float64", "int8", "uint8", "int16", "int32", "int64"]
_WINDOW = "shape", "window", "strides", "dilations"
_BASELINE = [([9, 11], [2, 2], [2, 3], [3, 2])]
_WINDOWS = [
    ([19], [4], [1], [1]),
    ([19], [2], [5], [1]),
    ([19], [3], [2], [4]),
    ([4, 5], [1, 1], [1, 1], [1, 1]),
    ([4, 5], [4, 5], [1, 1], [1, 1]),
    ([4, 5], [2, 6], [1, 1], [1, 1]),
    ([3, 70], [1, 64], [1, 3], [1, 1]),
    ([4, 5, 6], [2, 1, 3], [1, 2, 2], [2, 1, 1]),
    ([2, 7, 8, 3], [1, 3, 2, 1], [1, 2, 3, 1], [1, 1, 1, 1]),
    ([2, 3, 4, 3, 3], [2, 1, 2, 2, 1], [1, 2, 1, 1, 1], [1, 1, 2, 1, 1]),
    ([2, 2, 3, 2, 3, 4], [1, 2, 2, 1, 1, 2], [1, 1, 1, 1, 2, 2], [1, 1, 1, 1, 1, 1]),
]


def _reduction_operands(p: z.Parameters) -> list[z.Operand]:
    """A reduction may use its initial value any number of times, so a sum and a product get their identity."""
    dtype, function, shape, terms = p["dtype"], p["function"], p["shape"], int(np.prod(p["window"]))
    if dtype == "bool":
        identity: Any = function in ("AND", "MINIMUM")
        # Mostly the identity, or nearly every window would give its opposite.
        x = z.drawn_operand(
            "x", dtype, lambda: (np.random.permutation(np.prod(shape)).reshape(shape) % 6 > 0) == identity
        )
    else:
        low, high = z.integer_limits(dtype) if dtype in INTEGERS else (-np.inf, np.inf)
        identity = {"ADD": 0, "MULTIPLY": 1, "MAXIMUM": low, "MINIMUM": high, "AND": -1}[function]
        x = wide_operand("x", dtype, shape, function, terms, dynamic=p.get("dynamic", False))
    return [x, z.given_operand("init", dtype, p.get("init", identity), const=p.get("const", False))]


def _reduce_windows(options: z.Options, operator: str, grids: list[Any], build_model: Any) -> None:
    shared = [
        {"dtype": ["float32"], "function": ["ADD", "MAXIMUM"], _WINDOW: _WINDOWS, "const": [True]},
        {"dtype": ["float32"], ("function", "init"): [("MAXIMUM", 2), ("MINIMUM", -2)], _WINDOW: _BASELINE},
        {"dtype": ["float32"], "function": ["ADD"], _WINDOW: _BASELINE, "dynamic": [True]},
    ]
    tolerances = {"ADD": None, "MULTIPLY": z.Tolerance(ulps=4)}
    z.make_zip_of_models(
        options,
        grids + shared,
        build_model,
        expected_ops=[operator],
        tolerance=lambda p: tolerances.get(p["function"], z.EXACT),
    )


_ARITHMETIC = ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"]
_TYPED = [
    {"dtype": _REDUCED, "function": _ARITHMETIC, _WINDOW: _BASELINE},
    {"dtype": ["bool"], "function": ["AND", "OR", "MAXIMUM", "MINIMUM"], _WINDOW: _BASELINE},
]


@z.register_make_test_function()
def make_reduce_window_tests(options: z.Options) -> None:
    """Each function and type, over strided and dilated windows of ranks 1 to 6, and one that does not fit."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        function = {"MULTIPLY": "MUL", "AND": "ALL", "OR": "ANY"}.get(p["function"], p["function"])
        inputs = [*_reduction_operands(p), *(z.given_operand(key, "int64", p[key], const=True) for key in _WINDOW[1:])]
        settings = z.builtin_options(reduceFunction=function)
        return z.single_operator("REDUCE_WINDOW", inputs, [z.result("y", p["dtype"])], options=settings)

    _reduce_windows(options, "REDUCE_WINDOW", _TYPED, build_model)


@z.register_make_test_function()
def make_stablehlo_reduce_window_tests(options: z.Options) -> None:
    """As reduce_window, with a region for the function, and an input that is first dilated, padded and cut."""
    spreading = "base_dilations", "padding"
    both = ([2, 3], [1, 2, -1, 3])
    alone = [([1, 1], [1, 2, 3, 0]), ([1, 1], [-1, 0, -2, -1]), ([2, 1], [0, 0, 0, 0]), ([1, 3], [0, 0, 0, 0])]
    grids = [
        *_TYPED,
        {"dtype": [*_REDUCED, "bool"], "function": ["MAXIMUM"], _WINDOW: _BASELINE, spreading: [both]},
        {"dtype": ["float32"], "function": ["ADD", "MINIMUM"], _WINDOW: _BASELINE, spreading: alone},
        {"dtype": ["float32"], "function": _ARITHMETIC, _WINDOW: _BASELINE, "region": ["builtin"]},
        {"dtype": ["int32"], "function": ["AND"], _WINDOW: _BASELINE},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        rank, function = len(p["shape"]), p["function"]
        steps, padding = p.get("base_dilations", [1] * rank), p.get("padding", [0, 0] * rank)
        builtin = {"MULTIPLY": "MUL", "OR": "LOGICAL_OR"}.get(function, function)
        operator = builtin if p.get("region") or function == "OR" else f"STABLEHLO_{function}"
        settings = z.builtin_options(
            windowDimensions=p["window"],
            windowStrides=p["strides"],
            windowDilations=p["dilations"],
            baseDilations=steps,
            padding=padding,
            bodySubgraphIndex=scalar_body(operator, p["dtype"]),
        )
        y = z.result("y", p["dtype"])
        return z.single_operator("STABLEHLO_REDUCE_WINDOW", _reduction_operands(p), [y], options=settings)

    _reduce_windows(options, "STABLEHLO_REDUCE_WINDOW", grids, build_model)
