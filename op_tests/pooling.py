"""Average, max and L2 pools, and the pools that the converter writes as custom ops."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import ACTIVATIONS, CHANNELS, SCALED_TYPES
from op_tests._support.windowing import (
    ALL_STATIC,
    AT_BASELINE,
    BASELINE,
    EMPTY_BATCH,
    GEOMETRY,
    GEOMETRY_3D,
    INTEGER_ENDS,
    PADDINGS,
    RESIZED,
    SPECIAL,
    TF_ACTIVATIONS,
    WINDOW,
    each_with,
    geometries,
    over_channels,
    with_special,
)

_CUSTOM = z.ExtraConvertOptions(allow_custom_ops=True)
# Padding that is taken for zeros wins every maximum of these.
NEGATIVE: dict[Any, Any] = {"values": ["negative"], "padding": ["SAME"]}
GRIDS_3D = [
    {WINDOW: GEOMETRY_3D, **PADDINGS},
    {WINDOW: [*GEOMETRY_3D[:4], ([1, 2, 3, 2, 3], [3, 5, 4], [1, 2, 1])], **NEGATIVE},
    {WINDOW: [([1, 2, 3, 4, count], [2, 2, 2], [1, 2, 2]) for count in (1, 8, 17)], **PADDINGS},
]


def _ramp(shape: list[int]) -> z.Array:
    """Noise on a slope, from -1 to 1: however large a window is, its neighbours' results differ."""
    return np.random.uniform(-0.3, 0.3, shape) + np.linspace(-0.7, 0.7, math.prod(shape)).reshape(shape)


def _input(p: z.Parameters) -> tf.Tensor:
    shape = p["shape"]
    draw = {
        # The maxima of large windows of uniform values would all be the same, once quantized.
        None: lambda: z.random_values(tf.float32, shape) if math.prod(p["window"]) < 20 else 4 * _ramp(shape),
        "negative": lambda: z.random_values(tf.float32, shape, -9, -1),
        "wide": lambda: 12 * _ramp(shape),
    }[p.get("values")]
    return z.drawn_tensor("x", tf.float32, draw, dynamic=p.get("dynamic", False))


def _pooled(function: Callable[..., tf.Tensor], p: z.Parameters) -> z.Graph:
    x = _input(p)
    return [x], [TF_ACTIVATIONS[p.get("activation", "NONE")](function(x, p["window"], p["strides"], p["padding"]))]


def _make_pool(options: z.Options, function: Callable[..., tf.Tensor], operator: str) -> None:
    grids = [
        *each_with(geometries(), ALL_STATIC),
        {WINDOW: GEOMETRY[:4], **NEGATIVE, **INTEGER_ENDS},
        over_channels(CHANNELS, [2, 3]) | INTEGER_ENDS,
        AT_BASELINE | {"values": ["wide"], "activation": ["RELU", "RELU6", "RELU_N1_TO_1"]},
        EMPTY_BATCH,
        RESIZED | z.quantized("float", "int8"),
    ]
    z.make_zip_of_tests(options, grids, partial(_pooled, function), expected_ops=[operator])


@z.register_make_test_function()
def make_avg_pool_tests(options: z.Options) -> None:
    """AVERAGE_POOL_2D, whose divisor leaves out the padding."""
    _make_pool(options, tf.nn.avg_pool2d, "AVERAGE_POOL_2D")


@z.register_make_test_function()
def make_max_pool_tests(options: z.Options) -> None:
    """MAX_POOL_2D, where padding must never win."""
    _make_pool(options, tf.nn.max_pool2d, "MAX_POOL_2D")


@z.register_make_test_function()
def make_l2_pool_tests(options: z.Options) -> None:
    """The root of a pooled square, which the converter leaves in three steps. l2_pool_2d_direct has the operator."""
    build_graph = partial(_pooled, lambda x, *window: tf.sqrt(tf.nn.avg_pool2d(tf.square(x), *window)))
    grids = [*geometries(), over_channels(CHANNELS, [2, 3])]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["SQUARE", "AVERAGE_POOL_2D", "SQRT"])


@z.register_make_test_function()
def make_avg_pool3d_tests(options: z.Options) -> None:
    """The custom op AvgPool3D, checked against the options that the model holds."""
    build_graph = partial(_pooled, tf.nn.avg_pool3d)
    z.make_zip_of_tests(options, GRIDS_3D, build_graph, extra_convert_options=_CUSTOM, expected_ops=["AvgPool3D"])


@z.register_make_test_function()
def make_max_pool3d_tests(options: z.Options) -> None:
    """The custom op MaxPool3D, checked against the options that the model holds."""
    build_graph = partial(_pooled, tf.nn.max_pool3d)
    z.make_zip_of_tests(options, GRIDS_3D, build_graph, extra_convert_options=_CUSTOM, expected_ops=["MaxPool3D"])


@z.register_make_test_function()
def make_max_pool_with_argmax_tests(options: z.Options) -> None:
    """The custom op MaxPoolWithArgmax, whose indices count through one image or through the whole batch."""
    grids = [
        {"shape": [[2, 4, width, 2] for width in (2, 3)], "window": [[2, 2], [2, 1]], "strides": [[2, 2]], **PADDINGS},
        {"shape": [[2, 4, width, 2] for width in (10, 11, 12)], "window": [[2, 2]], "strides": [[2, 3]], **PADDINGS},
        *geometries(),
        {WINDOW: GEOMETRY[:3], **NEGATIVE},
        {WINDOW: [BASELINE], **PADDINGS, "batch_in_index": [True], "index_dtype": [tf.int32, tf.int64]},
        AT_BASELINE | {"index_dtype": [tf.int64]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x = _input(p)
        how = {"output_dtype": p.get("index_dtype", tf.int32), "include_batch_in_index": p.get("batch_in_index", False)}
        return [x], list(tf.nn.max_pool_with_argmax(x, p["window"], p["strides"], p["padding"], **how))

    z.make_zip_of_tests(options, grids, build_graph, extra_convert_options=_CUSTOM, expected_ops=["MaxPoolWithArgmax"])


TYPE = ("dtype", "zero_point")
IN_FLOAT = {"dtype": ["float32"]}
DIRECT_GRIDS: list[dict[Any, Any]] = [
    *geometries(dtype=["uint8"], zero_point=[131]),
    {WINDOW: [BASELINE, GEOMETRY[2], GEOMETRY[6], GEOMETRY[-1]], **PADDINGS, TYPE: SCALED_TYPES[::2]},
    AT_BASELINE | {TYPE: [("float32", z.OMITTED), *SCALED_TYPES], "activation": ACTIVATIONS[1:]},
    AT_BASELINE | {TYPE: [("int8", -60), ("uint8", 50), ("int8", 60)], "activation": ["RELU", "RELU6"]},
    AT_BASELINE | {TYPE: [("int8", -128), ("int8", 127), ("uint8", 0), ("uint8", 255)]},
    # Past the 256 channels that some kernels take at a time.
    over_channels([8, 17, 259], [2, 3]) | {TYPE: SCALED_TYPES[:2]},
]


def _draw(p: z.Parameters) -> z.Array:
    dtype, shape, values = p["dtype"], p["shape"], p.get("values")
    if values == "special":
        return with_special(shape, p["holds"])
    if "float" in dtype:
        return 24 * _ramp(shape) ** 3  # dense near zero, yet past every activation's limits
    low, high = z.integer_limits(dtype)
    if values == "extreme":  # every other channel near the top of the type, and the rest near the bottom
        inward = z.random_values("int32", shape, 0, 9)
        return np.where(np.arange(shape[-1]) % 2, low + inward, high - inward)
    if values == "ties":  # a quarter of the means of four fall on a half, on both sides of zero
        return z.random_values(dtype, shape, -9, 9)
    return np.round((low + high) / 2 + _ramp(shape) * (high - low) / 2)


def _make_direct(options: z.Options, operator: str, grids: list[dict[Any, Any]]) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, activation = p["dtype"], p.get("activation", "NONE")
        # The type spans 32, and every activation's limits fall on a step. The kernels take one scale for both ends.
        scale = {} if "float" in dtype else {"scale": 2**-3 if "8" in dtype else 2**-11, "zero_point": p["zero_point"]}
        x = z.drawn_operand("x", dtype, lambda: _draw(p), dynamic=p.get("dynamic", False), **scale)
        (height, width), (down, across) = p["window"], p["strides"]
        fields = {"filterHeight": height, "filterWidth": width, "strideH": down, "strideW": across}
        table = z.builtin_options(padding=p["padding"], fusedActivationFunction=activation, **fields)
        return z.single_operator(operator, [x], [z.result("y", dtype, **scale)], options=table)

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_average_pool_2d_direct_tests(options: z.Options) -> None:
    """AVERAGE_POOL_2D on each type, with activations that clamp, ties, and sums that overflow 16 bits."""
    whole_images = [([1, side, side + 1, 2], [side, side + 1], [1, 1]) for side in (7, 17, 33)]
    grids = [
        *DIRECT_GRIDS,
        {WINDOW: whole_images, "padding": ["VALID"], TYPE: SCALED_TYPES, "values": ["extreme"]},
        {WINDOW: [GEOMETRY[4]], "padding": ["VALID"], TYPE: SCALED_TYPES, "values": ["ties"]},
        AT_BASELINE | IN_FLOAT | SPECIAL,
    ]
    _make_direct(options, "AVERAGE_POOL_2D", grids)


@z.register_make_test_function()
def make_max_pool_2d_direct_tests(options: z.Options) -> None:
    """MAX_POOL_2D on each type, with activations that clamp, and windows of the type's lowest values."""
    grids = [
        *DIRECT_GRIDS,
        AT_BASELINE | {TYPE: SCALED_TYPES, "values": ["extreme"]},
        AT_BASELINE | IN_FLOAT | SPECIAL | {"holds": ["inf"]},  # the maximum with a NaN is the implementation's choice
    ]
    _make_direct(options, "MAX_POOL_2D", grids)


@z.register_make_test_function()
def make_l2_pool_2d_direct_tests(options: z.Options) -> None:
    """L2_POOL_2D, the root of the mean square, over geometry, channel counts and activations."""
    grids = [
        *geometries(),
        over_channels([1, 4, 9, 17]),
        AT_BASELINE | {"activation": ["RELU_N1_TO_1", "RELU6"]},  # a ReLU cannot change a root
        AT_BASELINE | SPECIAL,
        EMPTY_BATCH,
    ]
    _make_direct(options, "L2_POOL_2D", [grid | IN_FLOAT for grid in grids])
