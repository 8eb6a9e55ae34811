"""Sums, differences, products and quotients, with broadcasting and fused activations."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import binary, pairs
from op_tests._support.binary import FLOAT, FUSED, KINDS, REACH, SPECIAL
from op_tests._support.common import BROADCASTS, INT8_MODES, MODES, RANKS, SIGNED, Grid
from op_tests._support.pairs import BYTES, PAIRS, QUANTIZED, SHAPES, shuffled, signed, whole_range

# The scale and zero point of a, b and the result, as in int8. See `pairs.quantization` for the other types.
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


def _summands(p: z.Parameters) -> list[z.Array]:
    return [whole_range(p["dtype"], p[shape]) // 2 for shape in SHAPES] if p["dtype"].is_integer else binary.terms(p)


def _make_fusing(
    options: z.Options,
    operator: str,
    function: Callable[..., tf.Tensor],
    ufunc: np.ufunc,
    types: Sequence[tf.DType],
    draw: pairs.Draw,
    modes: Sequence[str] = MODES,
) -> None:
    """Special values come in two cases, since a kernel that clamps to the finite range fails only one."""
    grids = [
        *binary.usual_grids([tf.float32, *types], modes),
        {**FLOAT, **z.quantized("float", *modes[1:2]), "activation": sorted(FUSED), SHAPES: [PAIRS[0], PAIRS[5]]},
        {**SPECIAL, "infinite_result": [False, True]},
    ]

    def chosen(p: z.Parameters) -> Sequence[z.Array]:
        a, b = draw(p)
        if "values" not in p:
            return a, b
        with np.errstate(all="ignore"):
            keep = np.isinf(ufunc(a, b)) == p["infinite_result"]
        return a[keep], b[keep]

    binary.converted_set(
        options, lambda p: ["MUL" if operator == "DIV" and p.get("const") == "b" else operator], function, grids, chosen
    )


@z.register_make_test_function()
def make_add_tests(options: z.Options) -> None:
    """Sums, with each fused activation."""
    _make_fusing(options, "ADD", tf.add, np.add, [tf.float16, *SIGNED[1:]], _summands)


@z.register_make_test_function()
def make_sub_tests(options: z.Options) -> None:
    """Differences, where a broadcast that swaps its operands shows."""
    _make_fusing(options, "SUB", tf.subtract, np.subtract, [tf.int32, tf.int64], _summands)


@z.register_make_test_function()
def make_mul_tests(options: z.Options) -> None:
    """Products, of complex numbers too."""
    _make_fusing(options, "MUL", tf.multiply, np.multiply, [*REACH, tf.float16, tf.complex64], binary.terms)


@z.register_make_test_function()
def make_div_tests(options: z.Options) -> None:
    """Quotients. Integers truncate, and a constant divisor becomes a factor."""
    _make_fusing(
        options, "DIV", lambda a, b: tf.raw_ops.Div(x=a, y=b), np.divide, [tf.int32], binary.fractions, modes=()
    )


@z.register_make_test_function()
def make_squared_difference_tests(options: z.Options) -> None:
    """Squared differences. The converter spells out a broadcast above rank 4."""

    def draw(p: z.Parameters) -> list[z.Array]:
        return [values // 2 if p["dtype"].is_integer else values for values in binary.terms(p)]

    def operators(p: z.Parameters) -> list[str]:
        spelt_out = len(p.get("shape_b", ())) > 3 and len(p["shape_a"]) > 4 and p["shape_a"] != p["shape_b"]
        return ["SUB" if spelt_out else "SQUARED_DIFFERENCE"]

    grids = [*binary.usual_grids([tf.float32, tf.int32], INT8_MODES), SPECIAL]
    binary.converted_set(options, operators, tf.math.squared_difference, grids, draw)


@z.register_make_test_function()
def make_add_n_tests(options: z.Options) -> None:
    """Sums of up to 17 operands, which kernels share out among threads."""
    types = {"dtype": [tf.float32, tf.int32]}
    grids = [
        {**types, "count": [3], "shape": [*RANKS, [3, 700]]},
        {**types, "count": [3], "shape": [[0, 3]], "operands": ["dynamic"]},
        {**types, "count": [2, 4, 5, 8, 17], "shape": [[5, 13]]},
        {**types, "count": [4], "shape": [[5, 13]], "operands": ["const", "dynamic", "repeated"]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        kind, reach = p.get("operands"), 10**8 if p["dtype"].is_integer else 4
        how = [{"const": kind == "const" and i == 1, "dynamic": kind == "dynamic"} for i in range(p["count"])]
        terms = [z.random_tensor(f"x{i}", p["dtype"], p["shape"], -reach, reach, **more) for i, more in enumerate(how)]
        return terms, [tf.add_n(terms + terms[:1] * (kind == "repeated"))]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["ADD_N"])


def _quantized_model(p: z.Parameters, operator: str, scales: dict[str, Any], **fields: Any) -> z.DirectModel:
    dtype = p["dtype"]
    a, b, y = (pairs.quantization(dtype, *pair) for pair in scales[p["scales"]])
    low, high = z.integer_limits(dtype)

    def draw(shape: list[int], zero_point: int, least: int) -> z.Array:
        """Values are at least `least` steps from zero."""
        raw = whole_range(dtype, shape).astype(int)
        if p["scales"] == "ties" and operator not in ("ADD", "SUB"):  # small enough not to saturate
            return zero_point + signed("int32", shape, 2, 8) * (16 if dtype == "int16" else 1)
        if raw.size == 1:  # a lone value at a limit would saturate every result
            raw = zero_point + signed("int32", shape, (high - low) // 16, (high - low) // 8)
        elif raw.size > 8:
            raw.flat[:2] = low, high
        away = 2 * least if zero_point < high - 3 * least else -2 * least
        return np.where(abs(raw - zero_point) < least, raw + away, raw)

    # Quotients under a step have cases of their own.
    least = (32, 1) if operator == "DIV" else (0, 0)
    shapes, zero_points = [p[shape] for shape in SHAPES], (a["zero_point"], b["zero_point"])
    return binary.direct_model(p, operator, lambda _: list(map(draw, shapes, zero_points, least)), [a, b, y], **fields)


def _make_fusing_direct(options: z.Options, operator: str, scales: dict[str, Any], plain_types: Sequence[str]) -> None:
    fusions = [pair for pair in itertools.product(plain_types, ["NONE", *FUSED]) if pair != ("uint32", "RELU")]
    usual = {"dtype": QUANTIZED, "scales": ["usual"]}
    both_loops = {SHAPES: [BROADCASTS[0], BROADCASTS[5]]}
    grids: list[Grid] = [
        {**usual, SHAPES: KINDS},
        {**usual, SHAPES: [BROADCASTS[3]], "const": ["a", "b"]},
        {**usual, **both_loops, "activation": list(FUSED)},
        {"dtype": QUANTIZED, "scales": list(scales)[1:], SHAPES: [BROADCASTS[0], BROADCASTS[3]]},
        {("dtype", "activation"): fusions, **both_loops},
        {"dtype": plain_types, SHAPES: [BROADCASTS[-1]]},
    ]

    def draw_plain(p: z.Parameters) -> list[z.Array]:
        """Results on both sides of each activation's limits."""
        a, b = ([9, 0, 1, -8, 2, -1, 14, 4], [1, -2, 3, -1, 2]) if p["dtype"] != "uint32" else ([9, 0, 1, 2], [1, 3, 2])
        return [
            shuffled(pool, p[shape]) * (z.random_values("float32", p[shape], 0.3, 1) if "float" in p["dtype"] else 1)
            for pool, shape in zip((a, b), SHAPES, strict=True)
        ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        fields: Grid = {"potScaleInt16": False} if operator in ("ADD", "SUB") else {}
        fields["fusedActivationFunction"] = p.get("activation", "NONE")
        if "scales" in p:
            return _quantized_model(p, operator, scales, **fields)
        return binary.direct_model(p, operator, draw_plain, **fields)

    z.make_zip_of_models(options, grids, build_model)


def _make_power_of_two(options: z.Options, operator: str) -> None:
    """The int16 kernel that only shifts, for scales that are powers of two. One operand has the result's scale."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        scales = [{"scale": 2.0 ** -(12 + shift)} for shift in [*p["shifts"], 0]]
        return binary.direct_model(
            p, operator, binary.any_values, scales, fusedActivationFunction=p["activation"], potScaleInt16=True
        )

    shifted = {"dtype": ["int16"], "shifts": [[0, 0], [0, 3], [2, 0]]}
    grids: list[Grid] = [
        {**shifted, SHAPES: BROADCASTS[:1], "activation": ["NONE", "RELU6"]},
        {**shifted, "shifts": [[0, 3]], SHAPES: [BROADCASTS[3]], "activation": ["NONE"]},
    ]

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_add_direct_tests(options: z.Options) -> None:
    """Quantized sums with ties and saturation, and fused activations in every type."""
    _make_fusing_direct(options, "ADD", SUM_SCALES, ["float32", "float16", "int16", "int32", "int64"])
    _make_power_of_two(options, "ADD")


@z.register_make_test_function()
def make_sub_direct_tests(options: z.Options) -> None:
    """Quantized differences with ties and saturation, and fused activations in every type."""
    _make_fusing_direct(options, "SUB", SUM_SCALES, ["float32", "int32", "int64"])
    _make_power_of_two(options, "SUB")


@z.register_make_test_function()
def make_mul_direct_tests(options: z.Options) -> None:
    """Quantized products, also of int16 into 8 bits, and fused activations in every type."""
    _make_fusing_direct(options, "MUL", PRODUCT_SCALES, ["float32", "float16", "int16", "int32", "int64", "uint32"])

    def build_narrowing(p: z.Parameters) -> z.DirectModel:
        """As in an LSTM cell: the kernel is written for these scales alone."""
        scales = [{"scale": 2.0**-15}] * 2 + [pairs.quantization(p["output_dtype"], 2.0**-7, 0)]
        fused = {"fusedActivationFunction": p["activation"]}
        return binary.direct_model(p, "MUL", lambda _: [whole_range("int16", [5, 13]) for _ in SHAPES], scales, **fused)

    grid = {"dtype": ["int16"], "output_dtype": ["int8", "uint8"], "activation": ["NONE", "RELU"]}
    z.make_zip_of_models(options, [grid], build_narrowing)

    def build_positive(p: z.Parameters) -> z.DirectModel:
        """No product is 0, so a kernel whose lower limit wraps passes, and one that does not clamp fails."""
        fused = {"fusedActivationFunction": p["activation"]}
        return binary.direct_model(p, "MUL", lambda p: [shuffled([p["least"], 2, 9], [5, 13]) for _ in SHAPES], **fused)

    positive: Grid = {"dtype": ["uint32"], "activation": ["RELU_N1_TO_1"], "least": [1]}
    z.make_zip_of_models(options, [positive], build_positive, constant_output="Every product is clamped to 1.")


@z.register_make_test_function()
def make_div_direct_tests(options: z.Options) -> None:
    """Quantized quotients, and fused activations in every type."""
    _make_fusing_direct(options, "DIV", QUOTIENT_SCALES, ["float32", "int32"])

    def build_small(p: z.Parameters) -> z.DirectModel:
        unit = pairs.quantization(p["dtype"], 1, 0)
        values = [np.add(steps, unit["zero_point"]) for steps in ([1, -1, 2, 100], [p["divisor"]] * 3 + [4])]
        return binary.direct_model(p, "DIV", lambda _: values, [unit] * 3, fusedActivationFunction="NONE")

    # A quotient far under one step needs a shift by more than 31 bits.
    z.make_zip_of_models(options, [{"dtype": BYTES, "divisor": [100]}], build_small)


@z.register_make_test_function()
def make_squared_difference_direct_tests(options: z.Options) -> None:
    """int8 squared differences, up to that of two values 510 steps apart."""
    grids: list[Grid] = [
        {"dtype": ["int8"], "scales": ["usual"], SHAPES: KINDS},
        {"dtype": ["int8"], "scales": list(SQUARE_SCALES)[1:], SHAPES: [BROADCASTS[0], BROADCASTS[3]]},
    ]
    z.make_zip_of_models(options, grids, lambda p: _quantized_model(p, "SQUARED_DIFFERENCE", SQUARE_SCALES))


@z.register_make_test_function()
def make_far_saturation_tests(options: z.Options) -> None:
    """Many results are more steps from zero than 16 bits can count, so a kernel must clamp before it narrows."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        low, high = z.integer_limits(p["dtype"])
        terms = {"scale": 0.7, "zero_point": (low + high + 1) // 2}
        a, b = (z.random_operand(name, p["dtype"], [3, 37], **terms) for name in "ab")
        y = z.result("y", p["dtype"], scale=0.1 if p["operator"] == "MUL" else 0.002, zero_point=low + 100)
        return z.single_operator(p["operator"], [a, b], [y], options=z.builtin_options())

    z.make_zip_of_models(options, [{"operator": ["ADD", "SUB", "MUL"], "dtype": ["int8", "uint8"]}], build_model)
