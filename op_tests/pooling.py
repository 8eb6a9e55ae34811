"""Average, max and L2 pools, and the pools that the converter writes as custom ops."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from op_tests._support.common import CHANNELS
from op_tests._support.definitions import windows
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
    TF_ACTIVATIONS,
    WINDOW,
    each_with,
    geometries,
    over_channels,
    pool,
    ramp,
)
from zip_test_utils import (
    EXACT,
    Array,
    ExtraConvertOptions,
    Graph,
    Options,
    Parameters,
    Tolerance,
    drawn_tensor,
    make_zip_of_tests,
    quantized,
    random_values,
    register_make_test_function,
)

CUSTOM = ExtraConvertOptions(allow_custom_ops=True)
# Padding that is taken for zeros wins every maximum of these.
NEGATIVE: dict[Any, Any] = {"values": ["negative"], "padding": ["SAME"]}
GRIDS_3D = [
    {WINDOW: GEOMETRY_3D, **PADDINGS},
    {WINDOW: [*GEOMETRY_3D[:4], ([1, 2, 3, 2, 3], [3, 5, 4], [1, 2, 1])], **NEGATIVE},
    {WINDOW: [([1, 2, 3, 4, count], [2, 2, 2], [1, 2, 2]) for count in (1, 8, 17)], **PADDINGS},
]


def _input(p: Parameters) -> tf.Tensor:
    shape = p["shape"]
    draw = {
        # The maxima of large windows of uniform values would all be the same, once quantized.
        None: lambda: random_values(tf.float32, shape) if math.prod(p["window"]) < 20 else 4 * ramp(shape),
        "negative": lambda: random_values(tf.float32, shape, -9, -1),
        "wide": lambda: 12 * ramp(shape),
    }[p.get("values")]
    return drawn_tensor("x", tf.float32, draw, dynamic=p.get("dynamic", False))


def _make_pool(options: Options, function: Callable[..., tf.Tensor], operator: str) -> None:
    grids = [
        *each_with(geometries(), ALL_STATIC),
        {WINDOW: GEOMETRY[:4], **NEGATIVE, **INTEGER_ENDS},
        over_channels(CHANNELS, [2, 3]) | INTEGER_ENDS,
        AT_BASELINE | {"values": ["wide"], "activation": ["RELU", "RELU6", "RELU_N1_TO_1"]},
        EMPTY_BATCH,
        RESIZED | quantized("float", "int8"),
    ]

    def build_graph(p: Parameters) -> Graph:
        x = _input(p)
        return [x], [TF_ACTIVATIONS[p.get("activation", "NONE")](function(x, p["window"], p["strides"], p["padding"]))]

    make_zip_of_tests(options, grids, build_graph, expected_ops=[operator])


@register_make_test_function()
def make_avg_pool_tests(options: Options) -> None:
    """AVERAGE_POOL_2D, whose divisor leaves out the padding."""
    _make_pool(options, tf.nn.avg_pool2d, "AVERAGE_POOL_2D")


@register_make_test_function()
def make_max_pool_tests(options: Options) -> None:
    """MAX_POOL_2D, where padding must never win."""
    _make_pool(options, tf.nn.max_pool2d, "MAX_POOL_2D")


@register_make_test_function()
def make_l2_pool_tests(options: Options) -> None:
    """The root of a pooled square, which the converter leaves in three steps. l2_pool_2d_direct has the operator."""

    def build_graph(p: Parameters) -> Graph:
        x = _input(p)
        return [x], [tf.sqrt(tf.nn.avg_pool2d(tf.square(x), p["window"], p["strides"], p["padding"]))]

    grids = [*geometries(), over_channels(CHANNELS, [2, 3])]
    make_zip_of_tests(options, grids, build_graph, expected_ops=["SQUARE", "AVERAGE_POOL_2D", "SQRT"])


def _stated_window(p: Parameters, stated: Mapping[str, Any], **others: Any) -> tuple[list[int], list[int], str]:
    """The window, strides and padding in a custom op's options, which must be those that were asked for."""
    wanted = {"ksize": [1, *p["window"], 1], "strides": [1, *p["strides"], 1], "padding": p["padding"], **others}
    if wrong := {key: stated.get(key) for key in wanted if stated.get(key) != wanted[key]}:
        raise ValueError(f"The custom options hold {wrong}, where {wanted} was asked for.")
    return stated["ksize"][1:-1], stated["strides"][1:-1], stated["padding"]


def _make_pool_3d(options: Options, function: Callable[..., tf.Tensor], kind: str, **claims: Any) -> None:
    def build_graph(p: Parameters) -> Graph:
        x = _input(p)
        return [x], [function(x, p["window"], p["strides"], p["padding"])]

    def definition(p: Parameters, inputs: list[Array], stated: Mapping[str, Any]) -> Array:
        return pool(inputs[0].astype(np.float64), kind, *_stated_window(p, stated, data_format="NDHWC"))

    make_zip_of_tests(options, GRIDS_3D, build_graph, extra_convert_options=CUSTOM, definition=definition, **claims)


@register_make_test_function()
def make_avg_pool3d_tests(options: Options) -> None:
    """The custom op AvgPool3D, checked against the options that the model holds."""

    def tolerance(p: Parameters) -> Tolerance:
        # As for AVERAGE_POOL_2D: a random walk of roundings, at the size of terms that reach 9.
        return Tolerance(ulps=2, absolute=4 * 9 * math.sqrt(math.prod(p["window"])) * 2**-23)

    _make_pool_3d(options, tf.nn.avg_pool3d, "average", expected_ops=["AvgPool3D"], tolerance=tolerance)


@register_make_test_function()
def make_max_pool3d_tests(options: Options) -> None:
    """The custom op MaxPool3D, checked against the options that the model holds."""
    _make_pool_3d(options, tf.nn.max_pool3d, "max", expected_ops=["MaxPool3D"], tolerance=EXACT)


@register_make_test_function()
def make_max_pool_with_argmax_tests(options: Options) -> None:
    """The custom op MaxPoolWithArgmax, whose indices count through one image or through the whole batch."""
    grids = [
        {"shape": [[2, 4, width, 2] for width in (2, 3)], "window": [[2, 2], [2, 1]], "strides": [[2, 2]], **PADDINGS},
        {"shape": [[2, 4, width, 2] for width in (10, 11, 12)], "window": [[2, 2]], "strides": [[2, 3]], **PADDINGS},
        *geometries(),
        {WINDOW: GEOMETRY[:3], **NEGATIVE},
        {WINDOW: [BASELINE], **PADDINGS, "batch_in_index": [True], "index_dtype": [tf.int32, tf.int64]},
        AT_BASELINE | {"index_dtype": [tf.int64]},
    ]

    def build_graph(p: Parameters) -> Graph:
        x = _input(p)
        how = {"output_dtype": p.get("index_dtype", tf.int32), "include_batch_in_index": p.get("batch_in_index", False)}
        return [x], list(tf.nn.max_pool_with_argmax(x, p["window"], p["strides"], p["padding"], **how))

    def definition(p: Parameters, inputs: list[Array], stated: Mapping[str, Any]) -> list[Array]:
        (x,) = inputs
        geometry = _stated_window(p, stated, include_batch_in_index=p.get("batch_in_index", False))
        positions = np.arange(x.size).reshape(x.shape) % (x.size if stated["include_batch_in_index"] else x[0].size)
        values, indices = windows(x, *geometry, -np.inf), windows(positions, *geometry, x.size)
        is_largest = values == values.max((-2, -1), keepdims=True)
        return [values.max((-2, -1)), np.where(is_largest, indices, x.size).min((-2, -1))]

    make_zip_of_tests(
        options,
        grids,
        build_graph,
        extra_convert_options=CUSTOM,
        definition=definition,
        expected_ops=["MaxPoolWithArgmax"],
        tolerance=EXACT,
    )
