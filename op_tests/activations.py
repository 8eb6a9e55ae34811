"""Activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import CHANNELS, RANKS
from op_tests._support.pointwise import (
    FEW_SHAPES,
    INT8,
    INT8_AND_16X8,
    ORDERED_SPECIALS,
    RESIZED,
    Grid,
    fitted,
    half_tolerance,
    input_tensor,
    plain_pointwise,
    pointwise,
    pointwise_grids,
    quantized_pointwise,
    rescaled,
    zero_point_for,
)

# Near zero, through the tails, and past where exp(x) overflows.
_SIGMOID_RANGES = [(-0.001, 0.001), (-20, 20), (-200, 200)]


@z.register_make_test_function()
def make_relu_tests(options: z.Options) -> None:
    """max(x, 0)."""
    pointwise(options, "RELU", tf.nn.relu, specials=ORDERED_SPECIALS, modes=INT8_AND_16X8)


@z.register_make_test_function()
def make_relu6_tests(options: z.Options) -> None:
    """Clamping to [0, 6]."""
    pointwise(options, "RELU6", tf.nn.relu6, (-4, 10), specials=ORDERED_SPECIALS, modes=INT8_AND_16X8, ties=True)


@z.register_make_test_function()
def make_relu1_tests(options: z.Options) -> None:
    """A minimum and a maximum that become one clamp to [-1, 1]."""
    pointwise(
        options,
        "RELU_N1_TO_1",
        lambda x: tf.minimum(tf.maximum(x, -1.0), 1.0),
        (-2, 2),
        specials=ORDERED_SPECIALS,
        modes=INT8,
        ties=True,
    )


@z.register_make_test_function()
def make_elu_tests(options: z.Options) -> None:
    """x above zero, and exp(x) - 1 below."""
    pointwise(options, "ELU", tf.nn.elu, ranges=_SIGMOID_RANGES)


@z.register_make_test_function()
def make_sigmoid_tests(options: z.Options) -> None:
    """The logistic function."""
    pointwise(
        options,
        "LOGISTIC",
        tf.sigmoid,
        ranges=_SIGMOID_RANGES,
        modes=INT8_AND_16X8,
        quantized_ranges=[(-1.5, 7), (-20, 20)],
    )


@z.register_make_test_function()
def make_tanh_tests(options: z.Options) -> None:
    """The hyperbolic tangent."""
    pointwise(
        options, "TANH", tf.tanh, ranges=_SIGMOID_RANGES, modes=INT8_AND_16X8, quantized_ranges=[(-1.5, 7), (-20, 20)]
    )


@z.register_make_test_function()
def make_hardswish_tests(options: z.Options) -> None:
    """x * relu6(x + 3) / 6, fused into one operator. At the limits, the order of the products would decide."""
    pointwise(
        options,
        "HARD_SWISH",
        lambda x: x * tf.nn.relu6(x + 3) * np.float32(1 / 6),
        (-5, 5),
        specials=["nan"],
        modes=INT8,
        quantized_ranges=[(-1.5, 7), (-40, 40)],
    )


@z.register_make_test_function()
def make_softplus_tests(options: z.Options) -> None:
    """log(exp(x) + 1), as the converter writes it, so short of where exp(x) overflows."""
    pointwise(options, "EXP ADD LOG", tf.nn.softplus, (-2, 4), ranges=[(-20, 20), (20, 80)], specials=["nan"])


@z.register_make_test_function()
def make_softsign_tests(options: z.Options) -> None:
    """x / (|x| + 1), as three operators."""
    options.mlir_quantizer = True  # the default one refuses DIV
    pointwise(
        options,
        "ABS ADD DIV",
        tf.nn.softsign,
        ranges=[(-0.1, 0.1), (-20, 20)],
        specials=["nan"],
        modes=["int8"],
    )


@z.register_make_test_function()
def make_sigmoid_grad_tests(options: z.Options) -> None:
    """dy * y * (1 - y), as a subtraction and two products."""

    def build_graph(p: z.Parameters) -> z.Graph:
        y, dy = input_tensor(p, (0.05, 0.95)), z.random_tensor("dy", tf.float32, p["shape"])
        return [y, dy], [tf.raw_ops.SigmoidGrad(y=y, dy=dy)]

    grids = [{"shape": RANKS}, {**z.quantized(*INT8_AND_16X8), "shape": FEW_SHAPES[:2]}]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["SUB", "MUL"])


@z.register_make_test_function()
def make_gelu_tests(options: z.Options) -> None:
    """Both forms of GELU, which differ by up to 5e-4."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x = input_tensor(p)
        return [x], [tf.nn.gelu(x, approximate=p["approximate"])]

    # The last range is so narrow at the output that the forms are several 8-bit steps apart.
    grids = pointwise_grids(specials=["nan"], modes=INT8, quantized_ranges=[(-1.5, 7), (-4, -2.5)])
    both = [{"approximate": [False, True], **grid} for grid in grids]
    z.make_zip_of_tests(options, both, build_graph, expected_ops=["GELU"])


@z.register_make_test_function()
def make_leaky_relu_tests(options: z.Options) -> None:
    """Slopes below zero that are small, negative and over 1, where max(x, alpha * x) is wrong."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x = input_tensor(p)
        return [x], [tf.nn.leaky_relu(x, p["alpha"])]

    grids = [{"alpha": [0.2], **grid} for grid in pointwise_grids(modes=INT8_AND_16X8)]
    grids.append(
        {"alpha": [0.01, 0.5, 0.99, 2.5, -0.3, -2.0], **z.quantized("float", *INT8_AND_16X8), "shape": [[3, 17]]}
    )
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["LEAKY_RELU"])


@z.register_make_test_function()
def make_prelu_tests(options: z.Options) -> None:
    """Keras's form of PReLU, fused, with slopes of either sign that are shared along each choice of axes."""
    image = [2, 3, 4, 5]
    shared = [(image, alpha) for alpha in ([3, 4, 5], [1, 4, 5], [3, 1, 5], [1, 1, 5], [3, 4, 1], [1, 4, 1], [1, 1, 1])]
    shapes = [*shared, ([3, 17], [17]), ([2, 5, 3], [5, 3]), ([2, 5, 3], [1, 3])]
    grids = [
        {**z.quantized("float", *INT8), ("shape", "alpha_shape"): shapes},
        {("shape", "alpha_shape"): [([1, 3, 2, channels], [1, 1, channels]) for channels in CHANNELS]},
        {"shape": [image], "alpha_shape": [[1, 1, 5]], "dynamic": [[0], [0, 1, 2]]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x, alpha = input_tensor(p), z.random_values(tf.float32, p["alpha_shape"], -1.5, 1.5)
        return [x], [tf.nn.relu(x) + tf.constant(-alpha) * tf.nn.relu(-x)]

    z.make_zip_of_tests(
        options,
        grids,
        build_graph,
        expected_ops=["PRELU"],
        absent_ops=["RELU", "MUL"],
    )


def _softmax(options: z.Options, operator: str, function: Callable[..., tf.Tensor], modes: tuple[str, ...]) -> None:
    axes = [([3, 7], 0), ([2, 5, 3], 1), ([2, 5, 3], -3), ([2, 3, 4, 5], 1), ([2, 3, 4, 5], -2)]
    grids = [
        {"shape": [*RANKS[1:], *([5, size] for size in CHANNELS), [2, 1001]]},
        RESIZED,
        # Nearly level, and so far from zero that exp(x) overflows or vanishes unless the maximum is subtracted.
        {"shape": [[4, 9]], "range": [(-0.01, 0.01), (-40, 40), (95, 105), (-115, -105)]},
        {"shape": [[4, 9]], "values": ["special"], "kind": ["masked", "nan"]},
        {**z.quantized("float", *modes), ("shape", "axis"): axes},
        {**z.quantized(*modes), "shape": [[13], [9, 2], [3, 16], [2, 3, 4, 5]]},
        {**z.quantized(*modes), "shape": [[6, 7]], "range": [(-0.5, 1), (-12, 12)]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        if p.get("values"):
            values = z.random_values(tf.float32, p["shape"])
            values[[0, 1, 1], [0, 4, 8]] = -np.inf if p["kind"] == "masked" else np.nan  # the other rows are clean
            x = z.given_tensor("x", tf.float32, values)
        else:
            x = input_tensor(p)
        return [x], [function(x, axis=p.get("axis", -1))]

    z.make_zip_of_tests(
        options,
        grids,
        build_graph,
        expected_ops=[operator],
        constant_output=lambda p: "each row has one element" if p["shape"][-1] == 1 else None,
    )


@z.register_make_test_function()
def make_softmax_tests(options: z.Options) -> None:
    """Softmax along each axis, of rows that are long, level, far from zero or masked."""
    _softmax(options, "SOFTMAX", tf.nn.softmax, INT8_AND_16X8)


@z.register_make_test_function()
def make_log_softmax_tests(options: z.Options) -> None:
    """The logarithm of softmax, which must stay finite where the softmax itself vanishes."""
    _softmax(options, "LOG_SOFTMAX", tf.nn.log_softmax, INT8)


_BYTES = ["int8", "uint8"]
_QUANTIZED = [*_BYTES, "int16"]
# The scales and zero points that the specification fixes.
_PROBABILITY = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}
_SIGNED_UNIT = {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)}
_LOG_PROBABILITY = {"int8": (2**-4, 127), "uint8": (2**-4, 255)}


@z.register_make_test_function()
def make_relu_direct_tests(options: z.Options) -> None:
    """Quantized RELU, which also rescales."""
    quantized_pointwise(options, "RELU", lambda x: x.clip(0), rescaled(*_QUANTIZED))


@z.register_make_test_function()
def make_relu6_direct_tests(options: z.Options) -> None:
    """Quantized RELU6, with limits inside and outside the output's range."""
    quantized_pointwise(options, "RELU6", lambda x: x.clip(0, 6), rescaled(*_QUANTIZED))


@z.register_make_test_function()
def make_relu_n1_to_1_direct_tests(options: z.Options) -> None:
    """Quantized clamping to [-1, 1]."""
    quantized_pointwise(options, "RELU_N1_TO_1", lambda x: x.clip(-1, 1), rescaled(*_BYTES))


@z.register_make_test_function()
def make_relu_0_to_1_direct_tests(options: z.Options) -> None:
    """Clamping to [0, 1], which the converter writes as two operators."""
    plain_pointwise(options, "RELU_0_TO_1", lambda x: x.clip(0, 1), ["float32"], exact=True, specials=ORDERED_SPECIALS)
    quantized_pointwise(options, "RELU_0_TO_1", lambda x: x.clip(0, 1), rescaled(*_BYTES))


@z.register_make_test_function()
def make_elu_direct_tests(options: z.Options) -> None:
    """Quantized ELU."""
    quantized_pointwise(options, "ELU", lambda x: x.clip(0) + np.expm1(x.clip(None, 0)), [fitted("int8")])


@z.register_make_test_function()
def make_hard_swish_direct_tests(options: z.Options) -> None:
    """Quantized HARD_SWISH, also on inputs so coarse that few lie on the curve."""
    grids = [fitted(*_BYTES), {"dtype": _BYTES, "span": [0.5, 100, 400], "zero_point": [5], "share": [1]}]
    quantized_pointwise(options, "HARD_SWISH", lambda x: x * np.clip(x + 3, 0, 6) / 6, grids)


@z.register_make_test_function()
def make_leaky_relu_direct_tests(options: z.Options) -> None:
    """Quantized LEAKY_RELU, with slopes that are negative, zero and over 1."""
    grids = [{"alpha": [0.25], **grid} for grid in rescaled(*_QUANTIZED)]
    slopes = {"alpha": [0.0, 0.01, 1.7, -0.6], "span": [9], "share": [0.9]}
    grids += [{"dtype": _BYTES, "zero_point": [21], **slopes}, {"dtype": ["int16"], **slopes}]
    quantized_pointwise(
        options,
        "LEAKY_RELU",
        lambda x, alpha: np.where(x < 0, alpha * x, x),
        grids,
        table="LeakyReluOptions",
        fields=["alpha"],
    )


def _gelu(x: z.Array, approximate: bool = False) -> z.Array:
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


@z.register_make_test_function()
def make_gelu_direct_tests(options: z.Options) -> None:
    """Both forms of GELU, also on outputs so fine that they are several steps apart."""
    forms: Grid = {"approximate": [False, True]}
    grids = [
        {**forms, **fitted(*_BYTES)},
        {**forms, "dtype": _BYTES, "span": [5], "zero_point": [127], "output_span": [0.03], "output_zero_point": [127]},
        {**forms, "dtype": ["int16"], "span": [6, 9.1, 32], "share": [1.1]},
    ]
    quantized_pointwise(options, "GELU", _gelu, grids, table="GeluOptions", fields=["approximate"])

    def build_model(p: z.Parameters) -> z.DirectModel:
        x, form = z.random_operand("x", p["dtype"], [3, 41], *p["range"]), p["approximate"]
        chosen = z.builtin_options("GeluOptions", approximate=form)
        return z.single_operator("GELU", [x], [z.result("y", p["dtype"])], lambda x: _gelu(x, form), chosen)

    halves = {**forms, "dtype": ["float16"], "range": [(-4, 4), (-60, 60)]}
    tolerance = z.Tolerance(ulps=4, absolute=2**-8, reason="1 + erf(x) cancels, which leaves 4 ULPs of erf times x / 2")
    z.make_zip_of_models(options, [halves], build_model, tolerance=tolerance)


def _sigmoidal(
    options: z.Options, operator: str, definition: Callable[[z.Array], z.Array], outputs: dict[str, Any], steps: int
) -> None:
    """An int16 input that spans 16 or 32 may go to a fixed-point routine, which is up to `steps` off."""
    grids: list[Grid] = [
        {"dtype": _BYTES, ("span", "zero_point"): [(16, 0), (11.3, 37), (5, -128), (6.1, 127), (0.4, 3), (90, -20)]},
        {"dtype": ["int16"], "span": [1, 8, 11.3, 16, 32, 90]},
    ]
    fixed_point = z.Tolerance(steps=steps, reason="kernels may work in 16-bit fixed point at this scale")
    quantized_pointwise(
        options,
        operator,
        definition,
        grids,
        fixed_output=outputs,
        tolerance=lambda p: fixed_point if p["dtype"] == "int16" and p["span"] in (16, 32) else None,
    )
    plain_pointwise(options, operator, definition, ["float16", "bfloat16"])


@z.register_make_test_function()
def make_logistic_direct_tests(options: z.Options) -> None:
    """The logistic function, quantized and in 16-bit floats."""
    _sigmoidal(options, "LOGISTIC", lambda x: 1 / (1 + np.exp(-x)), _PROBABILITY, 8)


@z.register_make_test_function()
def make_tanh_direct_tests(options: z.Options) -> None:
    """The hyperbolic tangent, quantized and in 16-bit floats."""
    _sigmoidal(options, "TANH", np.tanh, _SIGNED_UNIT, 16)


@z.register_make_test_function()
def make_prelu_direct_tests(options: z.Options) -> None:
    """Slopes that are fed or constant, broadcast in each way, and quantized with their own zero point."""
    image = [2, 3, 4, 5]
    shapes = [(image, image), (image, [5]), (image, [3, 1, 1]), (image, [2, 1, 4, 1]), (image, []), ([37], [37])]
    baseline: Grid = {"shape": [image], "alpha_shape": [[4, 5]], "const": [True]}
    grids = [
        {"dtype": ["float32", *_QUANTIZED], ("shape", "alpha_shape"): shapes, "const": [False, True]},
        {"dtype": _QUANTIZED, **baseline, "share": [0.3]},
        {"dtype": _BYTES, **baseline, ("zero_point", "alpha_zero_point"): [(127, -128), (-100, 127), (0, 0)]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, shape, const = p["dtype"], p["alpha_shape"], p["const"]
        if dtype == "float32":
            x, y = z.random_operand("x", dtype, p["shape"]), z.result("y", dtype)
            alpha = z.random_operand("alpha", dtype, shape, -2, 2, const=const)
        else:
            scale = 4.3 / z.integer_limits(dtype)[1]
            x = z.random_operand(
                "x", dtype, p["shape"], scale=scale, zero_point=zero_point_for(dtype, p.get("zero_point", 11))
            )
            alpha_type = "int8" if dtype == "int16" else dtype
            shift = zero_point_for(alpha_type, p.get("alpha_zero_point", -30))
            alpha = z.random_operand("alpha", alpha_type, shape, scale=0.011, zero_point=shift, const=const)
            y = z.result("y", dtype, scale=z.Fit(p.get("share", 1)))
        return z.single_operator("PRELU", [x, alpha], [y], lambda x, alpha: np.where(x < 0, alpha * x, x))

    z.make_zip_of_models(options, grids, build_model)


def _log_softmax(x: z.Array) -> z.Array:
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _logits(p: z.Parameters) -> z.Operand:
    dtype, span = p["dtype"], p["span"]
    if "float" in dtype:
        return z.random_operand("x", dtype, p["shape"], -span / 2, span / 2)
    low, high = z.integer_limits(dtype)
    return z.random_operand("x", dtype, p["shape"], scale=span / (high - low), zero_point=zero_point_for(dtype, 23))


# Rows that are short, long, nearly level, and so steep that most terms vanish.
_ROWS = [([9, 2], 8), ([2, 3, 2, 7], 8), ([4, 16], 11.3), ([5, 6], 0.7), ([8, 5], 60)]
_LONG_ROWS = [([3, 33], 14), ([2, 300], 200)]


@z.register_make_test_function()
def make_softmax_direct_tests(options: z.Options) -> None:
    """Each pair of types, with a beta other than 1, which the converter never writes."""
    pairs = [*((dtype, dtype) for dtype in _QUANTIZED), ("int8", "int16"), ("uint8", "int16"), ("float16", "float16")]
    grids = [
        {("dtype", "output_type"): pairs, ("shape", "span"): _ROWS, "beta": [1.0]},
        {("dtype", "output_type"): pairs[:2], ("shape", "span"): _LONG_ROWS, "beta": [1.0]},
        {
            ("dtype", "output_type"): [*pairs, ("float32", "float32")],
            "shape": [[5, 9]],
            "span": [6],
            "beta": [0.3, 2.5],
        },
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, beta = p["output_type"], p["beta"]
        scale, zero_point = _PROBABILITY.get(dtype, (None, 0))
        if dtype == "int16" and p["dtype"] != dtype:
            scale, zero_point = 2**-16, -32768  # from 8 bits, the output spans its whole type
        y, chosen = (
            z.result("y", dtype, scale=scale, zero_point=zero_point),
            z.builtin_options("SoftmaxOptions", beta=beta),
        )
        return z.single_operator("SOFTMAX", [_logits(p)], [y], lambda x: np.exp(_log_softmax(beta * x)), chosen)

    def tolerance(p: z.Parameters) -> z.Tolerance | None:
        if p["output_type"] != "int16":
            return half_tolerance(p)
        # Only a 16-bit input goes through the table of exp(x), whose error is up to 2.5 steps a term.
        return z.Tolerance(steps=5 + math.ceil(2.5 * p["shape"][-1]) if p["dtype"] == "int16" else 1)

    z.make_zip_of_models(options, grids, build_model, tolerance=tolerance)


@z.register_make_test_function()
def make_log_softmax_direct_tests(options: z.Options) -> None:
    """Quantized LOG_SOFTMAX, which saturates at -16."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        scale, zero_point = _LOG_PROBABILITY[p["dtype"]]
        y = z.result("y", p["dtype"], scale=scale, zero_point=zero_point)
        return z.single_operator("LOG_SOFTMAX", [_logits(p)], [y], _log_softmax)

    z.make_zip_of_models(options, [{"dtype": _BYTES, ("shape", "span"): _ROWS + _LONG_ROWS}], build_model)
