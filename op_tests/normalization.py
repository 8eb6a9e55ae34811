"""L2, local response and batch normalization."""

from functools import partial

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import CHANNELS, IMAGE, INT8_MODES, MODES, RANKS, Grid
from op_tests._support.pairs import zero_point_for
from op_tests._support.pointwise import RESIZED, applying, input_tensor


@z.register_make_test_function()
def make_l2norm_tests(options: z.Options) -> None:
    """One operator along the last axis, and its parts along any other."""
    last: Grid = {"axis": [-1]}
    grids = [
        {**last, "shape": [*RANKS[1:5], *([5, size] for size in CHANNELS), [2, 1001]]},
        {**last, **RESIZED},
        {**last, "shape": [[4, 9]], "range": [(-0.001, 0.001), (-1e15, 1e15)]},
        {**last, **z.quantized(*INT8_MODES), "shape": [*RANKS[1:5], [9, 2], [2, 300]], "range": [(-4, 4), (-1, 7)]},
        {("shape", "axis"): [([3, 7], 0), ([3, 7], 1), ([2, 5, 3], -2), (IMAGE, 1), (IMAGE, 3), (IMAGE, [1, 2])]},
        # So large that it replaces about half of the sums.
        {"shape": [[6, 9]], "axis": [0], "epsilon": [30.0]},
    ]

    def expected_ops(p: z.Parameters) -> list[str]:
        return ["L2_NORMALIZATION"] if p["axis"] in (-1, len(p["shape"]) - 1) else ["SUM", "RSQRT", "MUL"]

    z.make_zip_of_tests(options, grids, applying(tf.math.l2_normalize, "axis", "epsilon"), expected_ops=expected_ops)


@z.register_make_test_function()
def make_l2norm_shared_epsilon_tests(options: z.Options) -> None:
    """Two normalizations that share one epsilon, both of which are fused."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x, y = input_tensor(p), z.random_tensor("y", tf.float32, p["shape"])
        epsilon = tf.constant(1e-12)
        return [x, y], [tf.math.l2_normalize(x, -1, epsilon) + tf.math.l2_normalize(y, -1, epsilon)]

    grids = [{**z.quantized("float", *INT8_MODES), "shape": RANKS[1:5]}]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["L2_NORMALIZATION", "ADD"], absent_ops=["RSQRT"])


@z.register_make_test_function()
def make_l2_normalization_direct_tests(options: z.Options) -> None:
    """Rows whose squares overflow a narrow sum, and rows that are zero, tiny or one-hot."""
    shapes = [[9, 2], [2, 3, 2, 7], [2, 1, 2, 3, 4], [2, 600]]
    grids = [
        {"dtype": ["int8", "uint8"], "zero_point": [0, 37, -128, 127], "shape": shapes},
        {"dtype": ["int8", "uint8"], "zero_point": [5], "values": ["faint"]},
        {"dtype": ["float32"], "values": ["faint"]},
        {"dtype": ["float32"], "shape": [[2, 1, 2, 3, 4], [2, 3, 1, 2, 3, 2]]},
    ]
    faint = np.array([[0, 0, 0, 0], [0, 1, 0, 0], [-1, 0, 0, 0], [1, -1, 0, 0], [1, 1, -1, 2], [0, 0, 0, -100]])

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        shift = zero_point_for(dtype, p.get("zero_point", 0))
        scale, output_scale = (None, None) if dtype == "float32" else (0.037, 2**-7)
        if p.get("values"):
            # The floats' norms lie on both sides of the least divisor, 1e-6.
            x = z.given_operand("x", dtype, faint + shift if scale else faint * 5e-7, scale=scale, zero_point=shift)
        else:
            x = z.random_operand("x", dtype, p["shape"], scale=scale, zero_point=shift)
        y = z.result("y", dtype, scale=output_scale, zero_point=zero_point_for(dtype, 0))
        return z.single_operator("L2_NORMALIZATION", [x], [y], options=z.builtin_options())

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_local_response_norm_tests(options: z.Options) -> None:
    """Each option alone and together, with windows from one channel to more than all of them."""
    image: Grid = {"shape": [[2, 2, 3, 11]]}
    grids = [
        {"shape": [*([1, 2, 3, size] for size in CHANNELS), [1, 1, 2, 96]], "depth_radius": [2]},
        {("shape", "dynamic"): [([2, 2, 3, 11], [0]), ([2, 2, 3, 11], True), ([0, 2, 3, 4], [0])]},
        {**image, "depth_radius": [0, 1, 5, 10, 20]},
        # Kernels have shortcuts for a beta of 0.5, 0.75 and 1.
        {**image, "depth_radius": [1, 3], "bias": [1.0, 2.5], "alpha": [1e-4, 0.3], "beta": [0.5, 0.75, 1.0, 1.7]},
        {**image, ("bias", "alpha", "beta"): [(0.0, 1.0, 0.5), (2.0, -0.005, 0.75), (1.0, 0.3, -0.5), (2.0, 0.0, 0.5)]},
    ]
    build_graph = applying(
        partial(tf.nn.local_response_normalization, alpha=0.1), "depth_radius", "bias", "alpha", "beta"
    )
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["LOCAL_RESPONSE_NORMALIZATION"])


@z.register_make_test_function()
def make_local_response_normalization_direct_tests(options: z.Options) -> None:
    """One large channel, which must not disturb the windows that do not hold it."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        x = z.given_operand("x", "float32", [[[[p["first"], 1.1, -0.7, 1.3, 0.9, -1.2, 0.6, 1.4]]]])
        chosen = z.builtin_options(radius=p["radius"], bias=1.0, alpha=1.0, beta=0.5)
        return z.single_operator("LOCAL_RESPONSE_NORMALIZATION", [x], [z.result("y", "float32")], options=chosen)

    grids = [{"first": [2.0, 1e4], "radius": [1, 2]}]
    z.make_zip_of_models(options, grids, build_model)


def _statistics(channels: int, const: bool = True) -> list[tf.Tensor]:
    """The variances are small enough for epsilon to show."""
    ranges = {"scale": (0.5, 2), "offset": (-2, 2), "mean": (-1, 1), "variance": (0.1, 2)}
    return [z.random_tensor(name, tf.float32, [channels], *ends, const=const) for name, ends in ranges.items()]


@z.register_make_test_function()
def make_fused_batch_norm_tests(options: z.Options) -> None:
    """Folded to a product and a sum for inference, and with the batch's own statistics for training."""
    grids = [
        {"is_training": [False, True], "shape": [IMAGE, [1, 7, 3, 1], [3, 2, 2, 17]], "epsilon": [0.001, 0.3]},
        {"is_training": [False], "shape": [IMAGE], "epsilon": [0.001, 0.3], "const": [False]},
        {"is_training": [False], **z.quantized(*MODES), "shape": [IMAGE, [3, 2, 2, 17]], "epsilon": [0.001]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x, statistics = input_tensor(p), _statistics(p["shape"][-1], p.get("const", True))
        used = statistics[:2] if p["is_training"] else statistics
        y, _, _ = tf.compat.v1.nn.fused_batch_norm(x, *used, epsilon=p["epsilon"], is_training=p["is_training"])
        return [x, *used], [y]

    def expected_ops(p: z.Parameters) -> list[str]:
        return ["MUL", "ADD", *(["MEAN", "SQUARED_DIFFERENCE", "RSQRT"] if p["is_training"] else [])]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=expected_ops)


@z.register_make_test_function()
def make_global_batch_norm_tests(options: z.Options) -> None:
    """Batch normalization with given statistics, which are folded when they are constant."""
    scaled = {"scale_after": [False, True]}
    grids = [
        {**scaled, "shape": [IMAGE, [3, 17], [2, 5, 3]], "epsilon": [0.001, 0.3], "const": [True, False]},
        {**scaled, **z.quantized(*MODES), "shape": [IMAGE], "epsilon": [0.001], "const": [True]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x, (scale, offset, mean, variance) = input_tensor(p), _statistics(p["shape"][-1], p["const"])
        y = tf.nn.batch_norm_with_global_normalization(x, mean, variance, offset, scale, p["epsilon"], p["scale_after"])
        return [x, offset, mean, variance, *([scale] if p["scale_after"] else [])], [y]

    z.make_zip_of_tests(
        options, grids, build_graph, expected_ops=["MUL", "ADD"], absent_ops=lambda p: ["RSQRT"] if p["const"] else []
    )
