"""Arithmetic with stated scales, and in the types and with the fused activations that the converter never writes."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from op_tests._support.common import BROADCASTS
from op_tests._support.definitions import ACTIVATIONS, activate
from op_tests._support.pairs import (
    EMPTY_PAIRS,
    FEW_PAIRS,
    QUANTIZED,
    SHAPES,
    Grid,
    direct_pair,
    every_pair,
    quantization,
    shuffled,
    signed,
    whole_range,
)
from zip_test_utils import (
    Array,
    DirectModel,
    Options,
    Parameters,
    builtin_options,
    integer_limits,
    make_zip_of_models,
    random_values,
    register_make_test_function,
    result,
    single_operator,
    special_values,
)

Function = Callable[[Array, Array], Array]

KINDS = [*FEW_PAIRS, BROADCASTS[1], BROADCASTS[3], *BROADCASTS[-2:], EMPTY_PAIRS[1]]
# The scale and zero point of a, b and the result, as in int8. See `quantization` for the other types.
SUM_SCALES = {
    "usual": [(0.05, 7), (0.07, -11), (0.09, -20)],
    "same": [(0.0625, 0)] * 3,
    "ties": [(0.0625, 1), (0.0625, -2), (0.125, 3)],  # every other sum is half a step
    "saturating": [(0.05, 7), (0.07, -11), (0.02, 5)],
    "extreme_zero_points": [(0.03, -128), (0.04, 127), (0.14, -5)],
    "lowest_output": [(0.03, -128), (0.04, 0), (0.05, -128)],
    "highest_output": [(0.03, 127), (0.04, 0), (0.05, 127)],
    "far_apart": [(0.2, 3), (0.004, -9), (0.21, 0)],
}
PRODUCT_SCALES = {
    **SUM_SCALES,
    "usual": [(0.03, 7), (0.04, -11), (0.09, -20)],
    "ties": [(0.5, 1), (0.25, -2), (0.25, 3)],
    "extreme_zero_points": [(0.03, -128), (0.04, 127), (0.32, 120)],  # a product of two 9-bit differences
    "far_apart": [(0.2, 3), (0.004, -9), (0.1, 0)],
}
QUOTIENT_SCALES = {**SUM_SCALES, "ties": [(0.5, 1), (0.25, -2), (1, 3)], "far_apart": [(0.2, 3), (0.004, -9), (2, 0)]}
SQUARE_SCALES = {
    "usual": [(0.03, 7), (0.04, -11), (0.3, -128)],
    "ties": [(0.5, 1), (0.5, -2), (0.5, -100)],
    "saturating": [(0.03, 7), (0.04, -11), (0.05, 5)],
    "extreme_zero_points": [(0.03, -128), (0.03, 127), (0.9, -128)],
    "far_apart": [(0.2, 3), (0.004, -9), (2.7, -128)],
}


def _quantized_model(
    p: Parameters, operator: str, function: Function, scales: dict[str, Any], options: Any
) -> DirectModel:
    dtype = p["dtype"]
    a, b, y = (quantization(dtype, *pair) for pair in scales[p["scales"]])
    low, high = integer_limits(dtype)

    def draw(shape: list[int], zero_point: int, least: int) -> Array:
        """Values are at least `least` steps from zero."""
        raw = whole_range(dtype, shape).astype(int)
        if p["scales"] == "ties" and operator not in ("ADD", "SUB"):  # small enough not to saturate
            return zero_point + signed("int32", shape, 2, 8) * (16 if dtype == "int16" else 1)
        if raw.size == 1:  # a lone value at a limit would saturate every result
            raw = zero_point + signed("int32", shape, (high - low) // 16, (high - low) // 8)
        elif raw.size > 8:
            raw.flat[:2] = low, high
        return np.where(
            abs(raw - zero_point) < least, raw + (2 * least if zero_point < high - 3 * least else -2 * least), raw
        )

    # Quotients under a step have cases of their own.
    least = (32, 1) if operator == "DIV" else (0, 0)
    operands = direct_pair(
        p, lambda p: list(map(draw, (p["shape_a"], p["shape_b"]), (a["zero_point"], b["zero_point"]), least)), [a, b]
    )
    return single_operator(operator, operands, [result("y", dtype, **y)], function, options)


def _make_fusing(
    options: Options,
    operator: str,
    function: Function,
    scales: dict[str, Any],
    plain_types: Sequence[str],
    **claims: Any,
) -> None:
    usual = {"dtype": QUANTIZED, "scales": ["usual"]}
    both_loops = {SHAPES: [BROADCASTS[0], BROADCASTS[5]]}
    grids: list[Grid] = [
        {**usual, SHAPES: KINDS},
        {**usual, SHAPES: [BROADCASTS[3]], "const": ["a", "b"]},
        {**usual, **both_loops, "activation": ACTIVATIONS[1:]},
        {"dtype": QUANTIZED, "scales": list(scales)[1:], SHAPES: [BROADCASTS[0], BROADCASTS[3]]},
        {
            ("dtype", "activation"): [pair for pair in product(plain_types, ACTIVATIONS) if pair != ("uint32", "RELU")],
            **both_loops,
        },
        {"dtype": plain_types, SHAPES: [BROADCASTS[-1]]},
    ]

    def draw_plain(p: Parameters) -> list[Array]:
        """Results on both sides of each activation's limits."""
        a, b = ([9, 0, 1, -8, 2, -1, 14, 4], [1, -2, 3, -1, 2]) if p["dtype"] != "uint32" else ([9, 0, 1, 2], [1, 3, 2])
        return [
            shuffled(pool, p[shape]) * (random_values("float32", p[shape], 0.3, 1) if "float" in p["dtype"] else 1)
            for pool, shape in zip((a, b), SHAPES, strict=True)
        ]

    def build_model(p: Parameters) -> DirectModel:
        activation = p.get("activation", "NONE")
        fields = {"potScaleInt16": False} if operator in ("ADD", "SUB") else {}
        fused = builtin_options(f"{operator.title()}Options", fusedActivationFunction=activation, **fields)

        def definition(a: Array, b: Array) -> Array:
            values = function(a, b)
            return activate(values if a.dtype.kind == "f" else np.trunc(values), activation)

        if "scales" in p:
            return _quantized_model(p, operator, definition, scales, fused)
        return single_operator(operator, direct_pair(p, draw_plain), [result("y", p["dtype"])], definition, fused)

    make_zip_of_models(options, grids, build_model, **claims)


def _make_power_of_two(options: Options, operator: str, function: Function) -> None:
    """The int16 kernel that only shifts, for scales that are powers of two. One operand has the result's scale."""

    def build_model(p: Parameters) -> DirectModel:
        scales = [{"scale": 2.0 ** -(12 + shift)} for shift in p["shifts"]]
        operands = direct_pair(p, lambda p: [whole_range("int16", p[shape]) for shape in SHAPES], scales)
        fused = builtin_options(
            f"{operator.title()}Options", fusedActivationFunction=p["activation"], potScaleInt16=True
        )
        y = result("y", "int16", scale=2.0**-12)
        return single_operator(operator, operands, [y], lambda a, b: activate(function(a, b), p["activation"]), fused)

    shifted = {"dtype": ["int16"], "shifts": [[0, 0], [0, 3], [2, 0]]}
    grids: list[Grid] = [
        {**shifted, SHAPES: BROADCASTS[:1], "activation": ["NONE", "RELU6"]},
        {**shifted, "shifts": [[0, 3]], SHAPES: [BROADCASTS[3]], "activation": ["NONE"]},
    ]

    def aborts(p: Parameters) -> bool:
        return operator == "ADD" and p["shape_a"] != p["shape_b"]

    make_zip_of_models(
        options,
        grids,
        build_model,
        litert_wrong=lambda p: aborts(p) and "Its kernel for scales that are powers of two aborts on a broadcast.",
        litert_crashes=lambda p: aborts(p) and ["reference", "optimized"],
    )


@register_make_test_function()
def make_add_direct_tests(options: Options) -> None:
    """Quantized sums with ties and saturation, and fused activations in every type."""
    _make_fusing(options, "ADD", np.add, SUM_SCALES, ["float32", "float16", "int16", "int32", "int64"])
    _make_power_of_two(options, "ADD", np.add)


@register_make_test_function()
def make_sub_direct_tests(options: Options) -> None:
    """Quantized differences with ties and saturation, and fused activations in every type."""
    _make_fusing(options, "SUB", np.subtract, SUM_SCALES, ["float32", "int32", "int64"])
    _make_power_of_two(options, "SUB", np.subtract)


@register_make_test_function()
def make_mul_direct_tests(options: Options) -> None:
    """Quantized products, also of int16 into 8 bits, and fused activations in every type."""
    _make_fusing(
        options,
        "MUL",
        np.multiply,
        PRODUCT_SCALES,
        ["float32", "float16", "int16", "int32", "int64", "uint32"],
        litert_wrong=lambda p: (
            (p["dtype"], p.get("activation")) == ("uint32", "RELU_N1_TO_1")
            and "Its lower limit, -1, wraps to the largest uint32."
        ),
    )

    def build_narrowing(p: Parameters) -> DirectModel:
        """As in an LSTM cell: the kernel is written for these scales alone."""
        operands = direct_pair(p, lambda p: [whole_range("int16", [5, 13]) for _ in SHAPES], [{"scale": 2.0**-15}] * 2)
        y = result("y", p["output_dtype"], **quantization(p["output_dtype"], 2.0**-7, 0))
        fused = builtin_options("MulOptions", fusedActivationFunction=p["activation"])
        return single_operator("MUL", operands, [y], lambda a, b: activate(a * b, p["activation"]), fused)

    grid = {"dtype": ["int16"], "output_dtype": ["int8", "uint8"], "activation": ["NONE", "RELU"]}
    make_zip_of_models(options, [grid], build_narrowing)

    def build_positive(p: Parameters) -> DirectModel:
        """No product is 0, so a kernel whose lower limit wraps passes, and one that does not clamp fails."""
        operands = direct_pair(p, lambda p: [shuffled([p["least"], 2, 9], [5, 13]) for _ in SHAPES])
        fused = builtin_options("MulOptions", fusedActivationFunction=p["activation"])
        y = result("y", p["dtype"])
        return single_operator("MUL", operands, [y], lambda a, b: activate(a * b, p["activation"]), fused)

    positive: Grid = {"dtype": ["uint32"], "activation": ["RELU_N1_TO_1"], "least": [1]}
    make_zip_of_models(options, [positive], build_positive, constant_output="Every product is clamped to 1.")


@register_make_test_function()
def make_div_direct_tests(options: Options) -> None:
    """Quantized quotients, and fused activations in every type."""
    _make_fusing(options, "DIV", np.divide, QUOTIENT_SCALES, ["float32", "int32"])

    def build_small(p: Parameters) -> DirectModel:
        unit = quantization(p["dtype"], 1, 0)
        values = [np.add(steps, unit["zero_point"]) for steps in ([1, -1, 2, 100], [p["divisor"]] * 3 + [4])]
        operands = direct_pair(p, lambda _: values, [unit] * 2)
        return single_operator(
            "DIV", operands, [result("y", p["dtype"], **unit)], np.divide, builtin_options("DivOptions")
        )

    # A quotient far under one step needs a shift by more than 31 bits.
    make_zip_of_models(options, [{"dtype": QUANTIZED[:2], "divisor": [100]}], build_small)


@register_make_test_function()
def make_squared_difference_direct_tests(options: Options) -> None:
    """int8 squared differences, up to that of two values 510 steps apart."""
    grids: list[Grid] = [
        {"dtype": ["int8"], "scales": ["usual"], SHAPES: KINDS},
        {"dtype": ["int8"], "scales": list(SQUARE_SCALES)[1:], SHAPES: [BROADCASTS[0], BROADCASTS[3]]},
    ]
    make_zip_of_models(
        options,
        grids,
        lambda p: _quantized_model(p, "SQUARED_DIFFERENCE", lambda a, b: (a - b) ** 2, SQUARE_SCALES, None),
    )


def _make_extreme(options: Options, operator: str, function: Function) -> None:
    grids: list[Grid] = [
        {"dtype": QUANTIZED, "zero_point": [-9], SHAPES: KINDS},
        {"dtype": QUANTIZED[:2], "zero_point": [-128, 127], SHAPES: BROADCASTS[:1]},
        {"dtype": ["float16", "bfloat16", *QUANTIZED], SHAPES: [BROADCASTS[0], BROADCASTS[5]]},
        {"dtype": ["float32"], SHAPES: BROADCASTS[-1:]},
    ]

    def draw(p: Parameters) -> list[Array]:
        """A lone value is near the middle, where it neither always wins nor always loses."""
        middle = 131 if p["dtype"] == "uint8" else 3
        return [whole_range(p["dtype"], p[shape]) if p[shape] else np.array(middle) for shape in SHAPES]

    def build_model(p: Parameters) -> DirectModel:
        shared = quantization(p["dtype"], 0.05, p["zero_point"]) if "zero_point" in p else {}
        return single_operator(
            operator, direct_pair(p, draw, [shared] * 2), [result("y", p["dtype"], **shared)], function
        )

    make_zip_of_models(options, grids, build_model)


@register_make_test_function()
def make_maximum_direct_tests(options: Options) -> None:
    """The larger of two, in 16-bit floats and in narrow integers, quantized and plain."""
    _make_extreme(options, "MAXIMUM", np.maximum)


@register_make_test_function()
def make_minimum_direct_tests(options: Options) -> None:
    """The smaller of two, in 16-bit floats and in narrow integers, quantized and plain."""
    _make_extreme(options, "MINIMUM", np.minimum)


@register_make_test_function()
def make_atan2_direct_tests(options: Options) -> None:
    """Angles in 16-bit floats."""

    def draw(p: Parameters) -> Sequence[Array]:
        if p["values"] == "special":
            return every_pair(*[special_values(p["dtype"])] * 2)
        return [random_values(p["dtype"], [5, 13]) for _ in SHAPES]

    make_zip_of_models(
        options,
        [{"dtype": ["float16", "bfloat16"], "values": ["random", "special"]}],
        lambda p: single_operator("ATAN2", direct_pair(p, draw), [result("y", p["dtype"])], np.arctan2),
    )
