"""Comparisons of quantized values with stated scales, and choices in the types that the converter never writes."""

from typing import Any

import numpy as np

from op_tests._support.common import BROADCASTS
from op_tests._support.pairs import (
    FEW_PAIRS,
    QUANTIZED,
    SHAPES,
    Grid,
    close_values,
    direct_pair,
    every_pair,
    quantization,
    shuffled,
    whole_range,
)
from zip_test_utils import (
    DirectModel,
    Options,
    Parameters,
    drawn_operand,
    make_zip_of_models,
    register_make_test_function,
    result,
    single_operator,
    special_values,
)

# Each operand's scale and zero point, as in int8. Powers of two make equal real values exactly equal.
SCALES: dict[str, list[tuple[float, int]]] = {
    "same": [(0.25, 5), (0.25, 5)],
    "different": [(0.25, -7), (0.5, 20)],
    "extreme_zero_points": [(0.25, -128), (0.25, 127)],
    "fine": [(2**-11, 5), (2**-11, 5)],  # a range of 0.125, as small activations have
    "coarse": [(1, -80), (1, -80)],  # a range of 255, as pixels have
}


def _make_comparison(options: Options, operator: str, plain_types: list[str]) -> None:
    floats = [dtype for dtype in plain_types if "float" in dtype]
    grids: list[Grid] = [
        {"dtype": QUANTIZED, "scales": ["same", "different"], SHAPES: FEW_PAIRS},
        {"dtype": QUANTIZED[:2], "scales": ["extreme_zero_points"]},
        {"dtype": QUANTIZED, "scales": ["fine"]},
        {"dtype": ["int8"], "scales": ["coarse"]},
        {"dtype": plain_types, SHAPES: [BROADCASTS[0], BROADCASTS[5]]},
        {"dtype": floats, "values": ["special"]},
    ]

    def build_model(p: Parameters) -> DirectModel:
        dtype = p["dtype"]
        widen = 256 if dtype == "int16" else 1  # keeps the scales as they are stated
        scales = (
            [quantization(dtype, scale * widen, zero) for scale, zero in SCALES[p["scales"]]]
            if "scales" in p
            else [{}, {}]
        )

        def draw(p: Parameters) -> list[Any]:
            if p.get("values") == "special":
                return every_pair(*[special_values(dtype)] * 2)
            if "scales" not in p:
                return [shuffled(close_values(dtype), p[shape]) for shape in SHAPES]
            steps = [[4, 5, 3, -40, 100, 0], [2, 3, 1, -20, 50, 0]]  # from the zero point
            if p["scales"] == "extreme_zero_points":  # the ranges meet only at zero, and raw order says otherwise
                steps = [[0, 1, 255], [0, -1, -255]]
            elif p["scales"] != "different":
                steps[1] = steps[0]
            pools = [np.add(pool, scale["zero_point"]) for pool, scale in zip(steps, scales, strict=True)]
            if "shape_a" not in p:
                return every_pair(*pools)
            return [shuffled(pool, p[shape]) for pool, shape in zip(pools, SHAPES, strict=True)]

        compare = getattr(np, operator.lower())
        return single_operator(operator, direct_pair(p, draw, scales), [result("y", "bool")], compare)

    def defect(p: Parameters) -> str | None:
        if p["dtype"] == "int16":
            return None
        defects = {
            "fine": "It rounds both sides to multiples of 1/256.",
            "coarse": "It aborts on a scale of 1 or more.",
        }
        return defects.get(p.get("scales"))

    make_zip_of_models(
        options,
        grids,
        build_model,
        litert_wrong=defect,
        litert_crashes=lambda p: ["reference", "optimized"] if p.get("scales") == "coarse" else None,
        constant_output=lambda p: (
            p.get("scales") == "extreme_zero_points"
            and operator in ("GREATER_EQUAL", "LESS")
            and "No a is below any b."
        ),
    )


@register_make_test_function()
def make_equal_direct_tests(options: Options) -> None:
    """Equal real values with different raw ones, and the reverse."""
    _make_comparison(options, "EQUAL", ["float16"])


@register_make_test_function()
def make_not_equal_direct_tests(options: Options) -> None:
    """Different real values with equal raw ones, and the reverse."""
    _make_comparison(options, "NOT_EQUAL", ["float16"])


@register_make_test_function()
def make_greater_direct_tests(options: Options) -> None:
    """a > b across scales, and in 16-bit types."""
    _make_comparison(options, "GREATER", ["float16", "bfloat16", "int16"])


@register_make_test_function()
def make_greater_equal_direct_tests(options: Options) -> None:
    """a >= b across scales, and in float16."""
    _make_comparison(options, "GREATER_EQUAL", ["float16"])


@register_make_test_function()
def make_less_direct_tests(options: Options) -> None:
    """a < b across scales, and in 16-bit floats."""
    _make_comparison(options, "LESS", ["float16", "bfloat16"])


@register_make_test_function()
def make_less_equal_direct_tests(options: Options) -> None:
    """a <= b across scales, and in 16-bit types."""
    _make_comparison(options, "LESS_EQUAL", ["float16", "int16"])


def _make_select(options: Options, operator: str, uneven: list[tuple[list[int], ...]]) -> None:
    shapes = {("shape_condition", *SHAPES): [([5, 13],) * 3, *uneven]}
    types = ["float16", "bfloat16", "float64", "complex64", "uint8", "uint16", "uint64"]
    grids: list[Grid] = [{"dtype": types, **shapes}, {"dtype": QUANTIZED, "zero_point": [-9], **shapes}]

    def build_model(p: Parameters) -> DirectModel:
        dtype = p["dtype"]
        shared = quantization(dtype, 0.05, p["zero_point"]) if "zero_point" in p else {}
        condition = drawn_operand("condition", "bool", lambda: shuffled([False, True], p["shape_condition"]))
        operands = direct_pair(p, lambda p: [whole_range(dtype, p[shape]) for shape in SHAPES], [shared] * 2)

        def definition(condition: Any, a: Any, b: Any) -> Any:
            by_row = operator == "SELECT" and condition.ndim == 1
            return np.where(condition, a.T, b.T).T if by_row else np.where(condition, a, b)

        return single_operator(operator, [condition, *operands], [result("y", dtype, **shared)], definition)

    make_zip_of_models(options, grids, build_model)


@register_make_test_function()
def make_select_direct_tests(options: Options) -> None:
    """Choices by element and by row, in each further type."""
    _make_select(options, "SELECT", [([6], [6, 6], [6, 6])])


@register_make_test_function()
def make_select_v2_direct_tests(options: Options) -> None:
    """Choices that broadcast up to rank 6, in each further type."""
    _make_select(options, "SELECT_V2", [([4, 1, 1], [3, 1], [5]), ([3, 1], *BROADCASTS[-1])])
