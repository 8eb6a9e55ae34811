"""Arithmetic on two operands, with broadcasting."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import pairs
from op_tests._support.common import BROADCASTS, RANKS, SIGNED, UNSIGNED
from op_tests._support.definitions import ACTIVATIONS, activate
from op_tests._support.pairs import (
    EMPTY_PAIRS,
    FEW_PAIRS,
    MODES,
    PAIRS,
    QUANTIZED,
    SHAPES,
    Draw,
    Grid,
    direct_pair,
    every_pair,
    operand_pair,
    quantization,
    shuffled,
    signed,
    whole_range,
)

FUSED = {"RELU": tf.nn.relu, "RELU6": tf.nn.relu6, "RELU_N1_TO_1": lambda x: tf.maximum(-1.0, tf.minimum(x, 1.0))}
FLOAT: Grid = {"dtype": [tf.float32]}
SPECIAL: Grid = {**FLOAT, "values": ["special"]}
# Products of these still fit, and those of int32 and int64 are past what a float of their width holds exactly.
REACH = {tf.int16: 180, tf.int32: 46_000, tf.uint32: 65_535, tf.int64: 3_000_000_000}


def _grids(types: Sequence[tf.DType], modes: Sequence[str] = ()) -> list[Grid]:
    """Every shape in float32, and the kinds of broadcast for each further type and each quantization mode."""
    grids = [
        {"dtype": types[:1], SHAPES: PAIRS + pairs.EDGE_PAIRS + pairs.CHANNEL_PAIRS},
        {"dtype": types[:1], SHAPES: [PAIRS[0], PAIRS[3], PAIRS[4]], "const": ["a", "b"]},
        {"dtype": types[:1], SHAPES: [PAIRS[0], PAIRS[3], PAIRS[5], PAIRS[7], *pairs.EMPTY_PAIRS], "dynamic": [True]},
    ]
    if types[1:]:
        grids.append({"dtype": types[1:], SHAPES: [*FEW_PAIRS, PAIRS[1], PAIRS[7]]})
    if modes:
        grids.append({**FLOAT, **z.quantized(*modes), SHAPES: [*FEW_PAIRS, PAIRS[3], PAIRS[4]]})
        grids.append({**FLOAT, **z.quantized(*modes), SHAPES: [PAIRS[3]], "const": ["b"]})
    return grids


def _terms(p: z.Parameters) -> list[z.Array]:
    dtype = p["dtype"]
    if p.get("values") == "special":
        return every_pair(z.special_values(dtype), z.special_values(dtype))
    reach = REACH.get(dtype, 5)
    return [z.random_values(dtype, p[shape], -reach, reach) for shape in SHAPES]


def _summands(p: z.Parameters) -> list[z.Array]:
    return [whole_range(p["dtype"], p[shape]) // 2 for shape in SHAPES] if p["dtype"].is_integer else _terms(p)


def _fractions(p: z.Parameters) -> list[z.Array]:
    """Divisors stay clear of zero."""
    dtype = p["dtype"]
    if p.get("values") == "special":
        values = z.special_values(dtype)
        return every_pair(values, values[values != 0])
    if dtype.is_integer:
        return [whole_range(dtype, p["shape_a"]), signed(dtype, p["shape_b"], 2, 11)]
    return [signed(dtype, p["shape_a"], 0.1, 8), signed(dtype, p["shape_b"], 0.5, 4)]


def _floored_fractions(p: z.Parameters) -> list[z.Array]:
    """Floats are quarters, so that no quotient is within a rounding error of a whole number without being one."""
    if p.get("values") == "signs":
        return every_pair([-7, 7, -6, 6, -1, 1, 0], [2, -2, 1, -1, 7, -9])
    if p["dtype"].is_integer:
        return _fractions(p)
    return [signed(tf.int32, p["shape_a"], 41, 200) / 4, signed(tf.int32, p["shape_b"], 3, 20) / 4]


def _powers(p: z.Parameters) -> list[z.Array]:
    dtype, values = p["dtype"], p.get("values")
    if values == "special":
        edges = [np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2, 3]
        return every_pair(edges, edges)
    if values == "signs":  # exp(b * log(a)) fails on these. 7 ** 11 needs 31 bits
        return every_pair([-7, -2, -1, 0, 1, 3, 7], [0, 1, 2, 3, 6, 11])
    if dtype.is_integer:
        return [signed(dtype, p["shape_a"], 2, 9), z.random_values(dtype, p["shape_b"], 1, 9)]
    return [z.random_values(dtype, p["shape_a"], 0.1, 4), z.random_values(dtype, p["shape_b"], -3, 3)]


def _any_values(p: z.Parameters) -> list[z.Array]:
    if p.get("values") == "special":
        return every_pair(*[pairs.ordered_specials(p["dtype"])] * 2)
    return [whole_range(p["dtype"], p[shape]) for shape in SHAPES]


def _rivals(p: z.Parameters) -> list[z.Array]:
    """A lone value is drawn near the middle, where it neither always wins nor always loses."""
    return [(values / 8).astype(values.dtype) if values.size == 1 else values for values in _any_values(p)]


def _make(
    options: z.Options, operator: Any, function: Callable[..., tf.Tensor], grids: list[Grid], draw: Draw, **claims: Any
) -> None:
    def build_graph(p: z.Parameters) -> z.Graph:
        operands = operand_pair(p, draw)
        return operands, [FUSED.get(p.get("activation"), lambda x: x)(function(*operands))]

    z.make_zip_of_tests(
        options,
        grids,
        build_graph,
        expected_ops=operator if callable(operator) else [operator],
        absent_ops=lambda p: [p["activation"]] if "activation" in p else None,
        **claims,
    )


def _make_fusing(
    options: z.Options,
    operator: str,
    function: Callable[..., tf.Tensor],
    ufunc: np.ufunc,
    types: Sequence[tf.DType],
    draw: Draw,
    modes: Sequence[str] = MODES,
) -> None:
    """Special values come in two cases, since a kernel that clamps to the finite range fails only one."""
    grids = [
        *_grids([tf.float32, *types], modes),
        {**FLOAT, **z.quantized("float", *modes[1:2]), "activation": list(FUSED), SHAPES: [PAIRS[0], PAIRS[5]]},
        {**SPECIAL, "infinite_result": [False, True]},
    ]

    def chosen(p: z.Parameters) -> Sequence[z.Array]:
        a, b = draw(p)
        if "values" not in p:
            return a, b
        keep = np.isinf(quietly(a, b)) == p["infinite_result"]
        return a[keep], b[keep]

    quietly = np.errstate(all="ignore")(ufunc)
    _make(
        options,
        lambda p: ["MUL" if operator == "DIV" and p.get("const") == "b" else operator],
        function,
        grids,
        chosen,
        definition=lambda p, inputs, _: quietly(*inputs) if "values" in p else None,
        litert_wrong=lambda p: p.get("infinite_result") and "It clamps an infinity to the largest finite float.",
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
    _make_fusing(options, "MUL", tf.multiply, np.multiply, [*REACH, tf.float16, tf.complex64], _terms)


@z.register_make_test_function()
def make_div_tests(options: z.Options) -> None:
    """Quotients. Integers truncate, and a constant divisor becomes a factor."""
    _make_fusing(options, "DIV", lambda a, b: tf.raw_ops.Div(x=a, y=b), np.divide, [tf.int32], _fractions, modes=())


def _make_floored(options: z.Options, operator: str, function: Callable[..., tf.Tensor], types: list[tf.DType]) -> None:
    _make(options, operator, function, [*_grids(types), {"dtype": types, "values": ["signs"]}], _floored_fractions)


@z.register_make_test_function()
def make_floor_div_tests(options: z.Options) -> None:
    """Quotients that round down, for every combination of signs."""
    _make_floored(options, "FLOOR_DIV", tf.math.floordiv, [tf.float32, tf.int8, tf.int16, tf.int32])


@z.register_make_test_function()
def make_floor_mod_tests(options: z.Options) -> None:
    """Remainders, which take the divisor's sign."""
    _make_floored(options, "FLOOR_MOD", tf.math.floormod, [tf.float32, *SIGNED])


@z.register_make_test_function()
def make_pow_tests(options: z.Options) -> None:
    """Fractional powers of positive bases, and whole powers of any."""
    types = [tf.float32, tf.int32]
    _make(options, "POW", tf.pow, [*_grids(types), {"dtype": types, "values": ["signs"]}, SPECIAL], _powers)


@z.register_make_test_function()
def make_squared_difference_tests(options: z.Options) -> None:
    """Squared differences. The converter spells out a broadcast above rank 4."""

    def draw(p: z.Parameters) -> list[z.Array]:
        return [values // 2 if p["dtype"].is_integer else values for values in _terms(p)]

    _make(
        options,
        lambda p: [
            "SUB"
            if len(p.get("shape_b", ())) > 3 and len(p["shape_a"]) > 4 and p["shape_a"] != p["shape_b"]
            else "SQUARED_DIFFERENCE"
        ],
        tf.math.squared_difference,
        [*_grids([tf.float32, tf.int32], ["int8", "int8_io"]), SPECIAL],
        draw,
    )


def _make_extreme(options: z.Options, operator: str, function: Callable[..., tf.Tensor]) -> None:
    types = [tf.float32, tf.int32, tf.int64]
    grids = [*_grids(types, MODES), {"dtype": types, "values": ["special"]}]
    _make(options, operator, function, grids, _rivals)


@z.register_make_test_function()
def make_maximum_tests(options: z.Options) -> None:
    """The larger of two, up to each type's limits."""
    _make_extreme(options, "MAXIMUM", tf.maximum)


@z.register_make_test_function()
def make_minimum_tests(options: z.Options) -> None:
    """The smaller of two, up to each type's limits."""
    _make_extreme(options, "MINIMUM", tf.minimum)


@z.register_make_test_function()
def make_atan2_tests(options: z.Options) -> None:
    """Angles in every quadrant and on the axes. The operator does not broadcast."""
    types = {"dtype": [tf.float32, tf.float64]}
    grids: list[Grid] = [
        {**types, SHAPES: pairs.SAME_SHAPES},
        {**types, SHAPES: PAIRS[:1], ("const", "dynamic"): [("a", False), ("b", False), (None, True)]},
        {**types, SHAPES: pairs.EMPTY_PAIRS[:1], "dynamic": [True]},
        {**types, "values": ["special"]},
    ]
    _make(options, "ATAN2", tf.atan2, grids, _terms)


BITS = [tf.int32, tf.int8, tf.int16, *UNSIGNED]


@z.register_make_test_function()
def make_bitwise_xor_tests(options: z.Options) -> None:
    """Exclusive or over every bit of each type."""
    grids = [*_grids(BITS), {"dtype": BITS, "values": ["special"]}]
    _make(options, "BITWISE_XOR", tf.bitwise.bitwise_xor, grids, _any_values)


@z.register_make_test_function()
def make_right_shift_tests(options: z.Options) -> None:
    """Arithmetic shifts of signed types and logical ones of unsigned types, by less than the type's width."""

    def draw(p: z.Parameters) -> list[z.Array]:
        dtype, width = p["dtype"], 8 * p["dtype"].size
        if p.get("values") == "special":
            return every_pair(z.special_values(dtype), np.arange(width))
        return [whole_range(dtype, p["shape_a"]), z.random_values(dtype, p["shape_b"], 1, width // 2)]

    _make(options, "RIGHT_SHIFT", tf.bitwise.right_shift, [*_grids(BITS), {"dtype": BITS, "values": ["special"]}], draw)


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
        terms = [
            z.random_tensor(
                f"x{i}",
                p["dtype"],
                p["shape"],
                -reach,
                reach,
                const=kind == "const" and i == 1,
                dynamic=kind == "dynamic",
            )
            for i in range(p["count"])
        ]
        return terms, [tf.add_n(terms + terms[:1] * (kind == "repeated"))]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["ADD_N"])


Function = Callable[[z.Array, z.Array], z.Array]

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
    p: z.Parameters, operator: str, function: Function, scales: dict[str, Any], options: Any
) -> z.DirectModel:
    dtype = p["dtype"]
    a, b, y = (quantization(dtype, *pair) for pair in scales[p["scales"]])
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
        return np.where(
            abs(raw - zero_point) < least, raw + (2 * least if zero_point < high - 3 * least else -2 * least), raw
        )

    # Quotients under a step have cases of their own.
    least = (32, 1) if operator == "DIV" else (0, 0)
    operands = direct_pair(
        p, lambda p: list(map(draw, (p["shape_a"], p["shape_b"]), (a["zero_point"], b["zero_point"]), least)), [a, b]
    )
    return z.single_operator(operator, operands, [z.result("y", dtype, **y)], function, options)


def _make_fusing_direct(
    options: z.Options,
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

    def draw_plain(p: z.Parameters) -> list[z.Array]:
        """Results on both sides of each activation's limits."""
        a, b = ([9, 0, 1, -8, 2, -1, 14, 4], [1, -2, 3, -1, 2]) if p["dtype"] != "uint32" else ([9, 0, 1, 2], [1, 3, 2])
        return [
            shuffled(pool, p[shape]) * (z.random_values("float32", p[shape], 0.3, 1) if "float" in p["dtype"] else 1)
            for pool, shape in zip((a, b), SHAPES, strict=True)
        ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        activation = p.get("activation", "NONE")
        fields = {"potScaleInt16": False} if operator in ("ADD", "SUB") else {}
        fused = z.builtin_options(f"{operator.title()}Options", fusedActivationFunction=activation, **fields)

        def definition(a: z.Array, b: z.Array) -> z.Array:
            values = function(a, b)
            return activate(values if a.dtype.kind == "f" else np.trunc(values), activation)

        if "scales" in p:
            return _quantized_model(p, operator, definition, scales, fused)
        return z.single_operator(operator, direct_pair(p, draw_plain), [z.result("y", p["dtype"])], definition, fused)

    z.make_zip_of_models(options, grids, build_model, **claims)


def _make_power_of_two(options: z.Options, operator: str, function: Function) -> None:
    """The int16 kernel that only shifts, for scales that are powers of two. One operand has the result's scale."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        scales = [{"scale": 2.0 ** -(12 + shift)} for shift in p["shifts"]]
        operands = direct_pair(p, lambda p: [whole_range("int16", p[shape]) for shape in SHAPES], scales)
        fused = z.builtin_options(
            f"{operator.title()}Options", fusedActivationFunction=p["activation"], potScaleInt16=True
        )
        y = z.result("y", "int16", scale=2.0**-12)
        return z.single_operator(operator, operands, [y], lambda a, b: activate(function(a, b), p["activation"]), fused)

    shifted = {"dtype": ["int16"], "shifts": [[0, 0], [0, 3], [2, 0]]}
    grids: list[Grid] = [
        {**shifted, SHAPES: BROADCASTS[:1], "activation": ["NONE", "RELU6"]},
        {**shifted, "shifts": [[0, 3]], SHAPES: [BROADCASTS[3]], "activation": ["NONE"]},
    ]

    def aborts(p: z.Parameters) -> bool:
        return operator == "ADD" and p["shape_a"] != p["shape_b"]

    z.make_zip_of_models(
        options,
        grids,
        build_model,
        litert_wrong=lambda p: aborts(p) and "Its kernel for scales that are powers of two aborts on a broadcast.",
        litert_crashes=lambda p: aborts(p) and ["reference", "optimized"],
    )


@z.register_make_test_function()
def make_add_direct_tests(options: z.Options) -> None:
    """Quantized sums with ties and saturation, and fused activations in every type."""
    _make_fusing_direct(options, "ADD", np.add, SUM_SCALES, ["float32", "float16", "int16", "int32", "int64"])
    _make_power_of_two(options, "ADD", np.add)


@z.register_make_test_function()
def make_sub_direct_tests(options: z.Options) -> None:
    """Quantized differences with ties and saturation, and fused activations in every type."""
    _make_fusing_direct(options, "SUB", np.subtract, SUM_SCALES, ["float32", "int32", "int64"])
    _make_power_of_two(options, "SUB", np.subtract)


@z.register_make_test_function()
def make_mul_direct_tests(options: z.Options) -> None:
    """Quantized products, also of int16 into 8 bits, and fused activations in every type."""
    _make_fusing_direct(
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

    def build_narrowing(p: z.Parameters) -> z.DirectModel:
        """As in an LSTM cell: the kernel is written for these scales alone."""
        operands = direct_pair(p, lambda p: [whole_range("int16", [5, 13]) for _ in SHAPES], [{"scale": 2.0**-15}] * 2)
        y = z.result("y", p["output_dtype"], **quantization(p["output_dtype"], 2.0**-7, 0))
        fused = z.builtin_options("MulOptions", fusedActivationFunction=p["activation"])
        return z.single_operator("MUL", operands, [y], lambda a, b: activate(a * b, p["activation"]), fused)

    grid = {"dtype": ["int16"], "output_dtype": ["int8", "uint8"], "activation": ["NONE", "RELU"]}
    z.make_zip_of_models(options, [grid], build_narrowing)

    def build_positive(p: z.Parameters) -> z.DirectModel:
        """No product is 0, so a kernel whose lower limit wraps passes, and one that does not clamp fails."""
        operands = direct_pair(p, lambda p: [shuffled([p["least"], 2, 9], [5, 13]) for _ in SHAPES])
        fused = z.builtin_options("MulOptions", fusedActivationFunction=p["activation"])
        y = z.result("y", p["dtype"])
        return z.single_operator("MUL", operands, [y], lambda a, b: activate(a * b, p["activation"]), fused)

    positive: Grid = {"dtype": ["uint32"], "activation": ["RELU_N1_TO_1"], "least": [1]}
    z.make_zip_of_models(options, [positive], build_positive, constant_output="Every product is clamped to 1.")


@z.register_make_test_function()
def make_div_direct_tests(options: z.Options) -> None:
    """Quantized quotients, and fused activations in every type."""
    _make_fusing_direct(options, "DIV", np.divide, QUOTIENT_SCALES, ["float32", "int32"])

    def build_small(p: z.Parameters) -> z.DirectModel:
        unit = quantization(p["dtype"], 1, 0)
        values = [np.add(steps, unit["zero_point"]) for steps in ([1, -1, 2, 100], [p["divisor"]] * 3 + [4])]
        operands = direct_pair(p, lambda _: values, [unit] * 2)
        return z.single_operator(
            "DIV", operands, [z.result("y", p["dtype"], **unit)], np.divide, z.builtin_options("DivOptions")
        )

    # A quotient far under one step needs a shift by more than 31 bits.
    z.make_zip_of_models(options, [{"dtype": QUANTIZED[:2], "divisor": [100]}], build_small)


@z.register_make_test_function()
def make_squared_difference_direct_tests(options: z.Options) -> None:
    """int8 squared differences, up to that of two values 510 steps apart."""
    grids: list[Grid] = [
        {"dtype": ["int8"], "scales": ["usual"], SHAPES: KINDS},
        {"dtype": ["int8"], "scales": list(SQUARE_SCALES)[1:], SHAPES: [BROADCASTS[0], BROADCASTS[3]]},
    ]
    z.make_zip_of_models(
        options,
        grids,
        lambda p: _quantized_model(p, "SQUARED_DIFFERENCE", lambda a, b: (a - b) ** 2, SQUARE_SCALES, None),
    )


def _make_extreme_direct(options: z.Options, operator: str, function: Function) -> None:
    grids: list[Grid] = [
        {"dtype": QUANTIZED, "zero_point": [-9], SHAPES: KINDS},
        {"dtype": QUANTIZED[:2], "zero_point": [-128, 127], SHAPES: BROADCASTS[:1]},
        {"dtype": ["float16", "bfloat16", *QUANTIZED], SHAPES: [BROADCASTS[0], BROADCASTS[5]]},
        {"dtype": ["float32"], SHAPES: BROADCASTS[-1:]},
    ]

    def draw(p: z.Parameters) -> list[z.Array]:
        """A lone value is near the middle, where it neither always wins nor always loses."""
        middle = 131 if p["dtype"] == "uint8" else 3
        return [whole_range(p["dtype"], p[shape]) if p[shape] else np.array(middle) for shape in SHAPES]

    def build_model(p: z.Parameters) -> z.DirectModel:
        shared = quantization(p["dtype"], 0.05, p["zero_point"]) if "zero_point" in p else {}
        return z.single_operator(
            operator, direct_pair(p, draw, [shared] * 2), [z.result("y", p["dtype"], **shared)], function
        )

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_maximum_direct_tests(options: z.Options) -> None:
    """The larger of two, in 16-bit floats and in narrow integers, quantized and plain."""
    _make_extreme_direct(options, "MAXIMUM", np.maximum)


@z.register_make_test_function()
def make_minimum_direct_tests(options: z.Options) -> None:
    """The smaller of two, in 16-bit floats and in narrow integers, quantized and plain."""
    _make_extreme_direct(options, "MINIMUM", np.minimum)


@z.register_make_test_function()
def make_atan2_direct_tests(options: z.Options) -> None:
    """Angles in 16-bit floats."""

    def draw(p: z.Parameters) -> Sequence[z.Array]:
        if p["values"] == "special":
            return every_pair(*[z.special_values(p["dtype"])] * 2)
        return [z.random_values(p["dtype"], [5, 13]) for _ in SHAPES]

    z.make_zip_of_models(
        options,
        [{"dtype": ["float16", "bfloat16"], "values": ["random", "special"]}],
        lambda p: z.single_operator("ATAN2", direct_pair(p, draw), [z.result("y", p["dtype"])], np.arctan2),
    )
