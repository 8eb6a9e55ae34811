"""Activation functions."""

from collections.abc import Callable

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
    input_tensor,
    pointwise,
    pointwise_grids,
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
