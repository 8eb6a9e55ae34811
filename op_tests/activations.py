"""Activation functions."""

from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import pointwise
from op_tests._support.common import CHANNELS, IMAGE, INT8_MODES, MODES, RANKS, Grid
from op_tests._support.pairs import BYTES, QUANTIZED, zero_point_for
from op_tests._support.pointwise import (
    FEW_SHAPES,
    ORDERED_SPECIALS,
    converted_set,
    fitted,
    input_tensor,
    plain_set,
    quantized_set,
    rescaled,
)
from op_tests._support.windowing import TF_ACTIVATIONS

# Near zero, through the tails, and past where exp(x) overflows.
_SIGMOID_RANGES = [(-0.001, 0.001), (-20, 20), (-200, 200)]
_SIGMOIDAL: Grid = {"ranges": _SIGMOID_RANGES, "modes": MODES, "quantized_ranges": [(-1.5, 7), (-20, 20)]}


@z.register_make_test_function()
def make_relu_tests(options: z.Options) -> None:
    """max(x, 0)."""
    converted_set(options, "RELU", tf.nn.relu, specials=ORDERED_SPECIALS, modes=MODES)


@z.register_make_test_function()
def make_relu_direct_tests(options: z.Options) -> None:
    """Quantized RELU, which also rescales."""
    quantized_set(options, "RELU", rescaled(*QUANTIZED))


@z.register_make_test_function()
def make_relu6_tests(options: z.Options) -> None:
    """Clamping to [0, 6]."""
    converted_set(options, "RELU6", tf.nn.relu6, (-4, 10), specials=ORDERED_SPECIALS, modes=MODES, ties=True)


@z.register_make_test_function()
def make_relu6_direct_tests(options: z.Options) -> None:
    """Quantized RELU6, with limits inside and outside the output's range."""
    quantized_set(options, "RELU6", rescaled(*QUANTIZED))


@z.register_make_test_function()
def make_relu1_tests(options: z.Options) -> None:
    """A minimum and a maximum that become one clamp to [-1, 1]."""
    clamp = TF_ACTIVATIONS["RELU_N1_TO_1"]
    converted_set(options, "RELU_N1_TO_1", clamp, (-2, 2), specials=ORDERED_SPECIALS, modes=INT8_MODES, ties=True)


@z.register_make_test_function()
def make_relu_n1_to_1_direct_tests(options: z.Options) -> None:
    """Quantized clamping to [-1, 1]."""
    quantized_set(options, "RELU_N1_TO_1", rescaled(*BYTES))


@z.register_make_test_function()
def make_relu_0_to_1_direct_tests(options: z.Options) -> None:
    """Clamping to [0, 1], which the converter writes as two operators."""
    plain_set(options, "RELU_0_TO_1", ["float32"], exact=True, specials=ORDERED_SPECIALS)
    quantized_set(options, "RELU_0_TO_1", rescaled(*BYTES))


@z.register_make_test_function()
def make_elu_tests(options: z.Options) -> None:
    """x above zero, and exp(x) - 1 below."""
    converted_set(options, "ELU", tf.nn.elu, ranges=_SIGMOID_RANGES)


@z.register_make_test_function()
def make_elu_direct_tests(options: z.Options) -> None:
    """Quantized ELU."""
    quantized_set(options, "ELU", [fitted("int8")])


def _sigmoidal(options: z.Options, operator: str, outputs: dict[str, Any]) -> None:
    """An int16 input that spans 16 or 32 may go to a fixed-point routine."""
    grids: list[Grid] = [
        {"dtype": BYTES, ("span", "zero_point"): [(16, 0), (11.3, 37), (5, -128), (6.1, 127), (0.4, 3), (90, -20)]},
        {"dtype": ["int16"], "span": [1, 8, 11.3, 16, 16.01, 32, 90]},
    ]
    quantized_set(options, operator, grids, fixed_output=outputs)
    plain_set(options, operator, ["float16", "bfloat16"])


@z.register_make_test_function()
def make_sigmoid_tests(options: z.Options) -> None:
    """The logistic function."""
    converted_set(options, "LOGISTIC", tf.sigmoid, **_SIGMOIDAL)


@z.register_make_test_function()
def make_logistic_direct_tests(options: z.Options) -> None:
    """The logistic function, quantized and in 16-bit floats."""
    _sigmoidal(options, "LOGISTIC", pointwise.PROBABILITY)


@z.register_make_test_function()
def make_tanh_tests(options: z.Options) -> None:
    """The hyperbolic tangent."""
    converted_set(options, "TANH", tf.tanh, **_SIGMOIDAL)


@z.register_make_test_function()
def make_tanh_direct_tests(options: z.Options) -> None:
    """The hyperbolic tangent, quantized and in 16-bit floats."""
    _sigmoidal(options, "TANH", pointwise.SIGNED_UNIT)


@z.register_make_test_function()
def make_hardswish_tests(options: z.Options) -> None:
    """x * relu6(x + 3) / 6, fused into one operator. At the limits, the order of the products would decide."""
    converted_set(
        options,
        "HARD_SWISH",
        lambda x: x * tf.nn.relu6(x + 3) * np.float32(1 / 6),
        (-5, 5),
        specials=["nan"],
        modes=INT8_MODES,
        quantized_ranges=[(-1.5, 7), (-40, 40)],
    )


@z.register_make_test_function()
def make_hard_swish_direct_tests(options: z.Options) -> None:
    """Quantized HARD_SWISH, also on inputs so coarse that few lie on the curve."""
    grids = [fitted(*BYTES), {"dtype": BYTES, "span": [0.5, 100, 400], "zero_point": [5], "share": [1]}]
    quantized_set(options, "HARD_SWISH", grids)


@z.register_make_test_function()
def make_softplus_tests(options: z.Options) -> None:
    """log(exp(x) + 1), as the converter writes it, so short of where exp(x) overflows."""
    converted_set(options, "EXP ADD LOG", tf.nn.softplus, (-2, 4), ranges=[(-20, 20), (20, 80)], specials=["nan"])


@z.register_make_test_function()
def make_softsign_tests(options: z.Options) -> None:
    """x / (|x| + 1), as three operators."""
    options.mlir_quantizer = True  # the default one refuses DIV
    converted_set(
        options, "ABS ADD DIV", tf.nn.softsign, ranges=[(-0.1, 0.1), (-20, 20)], specials=["nan"], modes=["int8"]
    )


@z.register_make_test_function()
def make_sigmoid_grad_tests(options: z.Options) -> None:
    """dy * y * (1 - y), as a subtraction and two products."""

    def build_graph(p: z.Parameters) -> z.Graph:
        y, dy = input_tensor(p, (0.05, 0.95)), z.random_tensor("dy", tf.float32, p["shape"])
        return [y, dy], [tf.raw_ops.SigmoidGrad(y=y, dy=dy)]

    grids = [{"shape": RANKS}, {**z.quantized(*MODES), "shape": FEW_SHAPES[:2]}]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["SUB", "MUL"])


@z.register_make_test_function()
def make_gelu_tests(options: z.Options) -> None:
    """Both forms of GELU, which differ by up to 5e-4."""
    # The last range is so narrow at the output that the forms are several 8-bit steps apart.
    grids = pointwise.pointwise_grids(specials=["nan"], modes=INT8_MODES, quantized_ranges=[(-1.5, 7), (-4, -2.5)])
    both = [{"approximate": [False, True], **grid} for grid in grids]
    z.make_zip_of_tests(options, both, pointwise.applying(tf.nn.gelu, "approximate"), expected_ops=["GELU"])


@z.register_make_test_function()
def make_gelu_direct_tests(options: z.Options) -> None:
    """Both forms of GELU, also on outputs so fine that they are several steps apart."""
    forms: Grid = {"approximate": [False, True]}
    grids = [
        {**forms, **fitted(*BYTES)},
        {**forms, "dtype": BYTES, "span": [5], "zero_point": [127], "output_span": [0.03], "output_zero_point": [127]},
        {**forms, "dtype": ["int16"], "span": [6, 9.1, 32], "share": [1.1]},
    ]
    quantized_set(options, "GELU", grids, fields=["approximate"])

    def build_model(p: z.Parameters) -> z.DirectModel:
        x, y = z.random_operand("x", p["dtype"], [3, 41], *p["range"]), z.result("y", p["dtype"])
        return z.single_operator("GELU", [x], [y], options=z.builtin_options(approximate=p["approximate"]))

    halves = {**forms, "dtype": ["float16"], "range": [(-4, 4), (-60, 60)]}
    tolerance = z.Tolerance(ulps=4, absolute=2**-8, reason="1 + erf(x) cancels, which leaves 4 ULPs of erf times x / 2")
    z.make_zip_of_models(options, [halves], build_model, tolerance=tolerance)


@z.register_make_test_function()
def make_leaky_relu_tests(options: z.Options) -> None:
    """Slopes below zero that are small, negative and over 1, where max(x, alpha * x) is wrong."""
    grids = [{"alpha": [0.2], **grid} for grid in pointwise.pointwise_grids(modes=MODES)]
    grids.append({"alpha": [0.01, 0.5, 0.99, 2.5, -0.3, -2.0], **z.quantized("float", *MODES), "shape": [[3, 17]]})
    z.make_zip_of_tests(options, grids, pointwise.applying(tf.nn.leaky_relu, "alpha"), expected_ops=["LEAKY_RELU"])


@z.register_make_test_function()
def make_leaky_relu_direct_tests(options: z.Options) -> None:
    """Quantized LEAKY_RELU, with slopes that are negative, zero and over 1."""
    grids = [{"alpha": [0.25], **grid} for grid in rescaled(*QUANTIZED)]
    slopes = {"alpha": [0.0, 0.01, 1.7, -0.6], "span": [9], "share": [0.9]}
    grids += [{"dtype": BYTES, "zero_point": [21], **slopes}, {"dtype": ["int16"], **slopes}]
    quantized_set(options, "LEAKY_RELU", grids, fields=["alpha"])


@z.register_make_test_function()
def make_prelu_tests(options: z.Options) -> None:
    """Keras's form of PReLU, fused, with slopes of either sign that are shared along each choice of axes."""
    shared = [(IMAGE, alpha) for alpha in ([3, 4, 5], [1, 4, 5], [3, 1, 5], [1, 1, 5], [3, 4, 1], [1, 4, 1], [1, 1, 1])]
    shapes = [*shared, ([3, 17], [17]), ([2, 5, 3], [5, 3]), ([2, 5, 3], [1, 3])]
    grids = [
        {**z.quantized("float", *INT8_MODES), ("shape", "alpha_shape"): shapes},
        {("shape", "alpha_shape"): [([1, 3, 2, channels], [1, 1, channels]) for channels in CHANNELS]},
        {"shape": [IMAGE], "alpha_shape": [[1, 1, 5]], "dynamic": [[0], [0, 1, 2]]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x, alpha = input_tensor(p), z.random_values(tf.float32, p["alpha_shape"], -1.5, 1.5)
        return [x], [tf.nn.relu(x) + tf.constant(-alpha) * tf.nn.relu(-x)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["PRELU"], absent_ops=["RELU", "MUL"])


@z.register_make_test_function()
def make_prelu_direct_tests(options: z.Options) -> None:
    """Slopes that are fed or constant, broadcast in each way, and quantized with their own zero point."""
    shapes = [(IMAGE, IMAGE), (IMAGE, [5]), (IMAGE, [3, 1, 1]), (IMAGE, [2, 1, 4, 1]), (IMAGE, []), ([37], [37])]
    baseline: Grid = {"shape": [IMAGE], "alpha_shape": [[4, 5]], "const": [True]}
    grids = [
        {"dtype": ["float32", *QUANTIZED], ("shape", "alpha_shape"): shapes, "const": [False, True]},
        {"dtype": QUANTIZED, **baseline, "share": [0.3]},
        {"dtype": BYTES, **baseline, ("zero_point", "alpha_zero_point"): [(127, -128), (-100, 127), (0, 0)]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, shape, const = p["dtype"], p["alpha_shape"], p["const"]
        if dtype == "float32":
            x, y = z.random_operand("x", dtype, p["shape"]), z.result("y", dtype)
            alpha = z.random_operand("alpha", dtype, shape, -2, 2, const=const)
        else:
            scale, shift = 4.3 / z.integer_limits(dtype)[1], zero_point_for(dtype, p.get("zero_point", 11))
            x = z.random_operand("x", dtype, p["shape"], scale=scale, zero_point=shift)
            alpha_type = "int8" if dtype == "int16" else dtype
            shift = zero_point_for(alpha_type, p.get("alpha_zero_point", -30))
            alpha = z.random_operand("alpha", alpha_type, shape, scale=0.011, zero_point=shift, const=const)
            y = z.result("y", dtype, scale=z.Fit(p.get("share", 1)))
        return z.single_operator("PRELU", [x, alpha], [y])

    z.make_zip_of_models(options, grids, build_model)
