"""Convolutions in two and three dimensions: plain, grouped, depthwise, dilated and transposed."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from op_tests._support.common import CHANNELS
from op_tests._support.windowing import (
    ALL_STATIC,
    AT_BASELINE,
    BASELINE,
    DILATIONS,
    EMPTY_BATCH,
    GEOMETRY,
    GEOMETRY_3D,
    INTEGER_ENDS,
    OVERHANGING,
    PADDINGS,
    RESIZED,
    TF_ACTIVATIONS,
    UPSAMPLING,
    WINDOW,
    dilations_of,
    each_with,
    geometries,
    over_channels,
    transposed_sides,
)
from zip_test_utils import (
    Graph,
    Options,
    Parameters,
    given_tensor,
    make_zip_of_tests,
    quantized,
    random_tensor,
    register_make_test_function,
)

FED: dict[Any, Any] = {"const_filter": [False]}
# With 16 filters, enough weights for the converter to quantize them.
HYBRID = {
    WINDOW: [([2, 5, 4, 12], [3, 2], [2, 1]), ([1, 3, 2, 65], [1, 1], [1, 1])],
    "filters": [16],
    **PADDINGS,
    **quantized("dynamic"),
}
FUSED = ["RELU", "RELU6", "RELU_N1_TO_1", "MINIMUM", "MAXIMUM", "ADD", "MUL"]


def image(p: Parameters, name: str = "x") -> tf.Tensor:
    return random_tensor(name, tf.float32, p["shape"], dynamic=p.get("dynamic", False))


def weights(p: Parameters, shape: Sequence[int], depth: int) -> tf.Tensor:
    """Sized so that a sum of `depth` products is within about ±10: either side of every activation's limits."""
    reach = 4 / math.sqrt(max(depth, 1))
    return random_tensor("filter", tf.float32, shape, -reach, reach, const=p.get("const_filter", True))


def finish(p: Parameters, inputs: list[tf.Tensor], y: tf.Tensor, activation: str = "NONE") -> Graph:
    """Adds the bias and the activation that the point asks for."""
    if bias := p.get("bias"):
        inputs = [*inputs, random_tensor("bias", tf.float32, y.shape[-1:], const=bias == "const")]
        y = tf.nn.bias_add(y, inputs[-1])
    return inputs, [TF_ACTIVATIONS[p.get("activation", activation)](y)]


def _filter(p: Parameters, filters: int = 4) -> tf.Tensor:
    window = [*p["window"], p["shape"][-1] // p.get("groups", 1)]
    return weights(p, [*window, p.get("filters", filters)], math.prod(window))


def _conv_2d(p: Parameters, x: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    padding = p["padding"] if isinstance(p["padding"], str) else [[0, 0], *p["padding"], [0, 0]]
    return tf.nn.conv2d(x, w, p["strides"], padding, dilations=dilations_of(p))


def _make_conv(options: Options, grids: list[dict[Any, Any]], activation: str = "NONE") -> None:
    def build_graph(p: Parameters) -> Graph:
        x, w = image(p), _filter(p)
        return finish(p, [x, w], _conv_2d(p, x, w), activation)

    make_zip_of_tests(options, grids, build_graph, expected_ops=["CONV_2D"], absent_ops=FUSED)


@register_make_test_function()
def make_conv_tests(options: Options) -> None:
    """CONV_2D over geometry, dilation, channel counts, groups and explicit padding."""
    dilated = {WINDOW: [BASELINE, ([1, 9, 8, 2], [3, 3], [1, 1])], **PADDINGS, "dilations": DILATIONS}
    grouped = {WINDOW: [([2, 5, 4, 6], [3, 2], [2, 1])], **PADDINGS, ("groups", "filters"): [(2, 4), (3, 9), (2, 2)]}
    grids = [
        *each_with([*geometries(), dilated], ALL_STATIC),
        *each_with([*geometries(), dilated, grouped], FED),
        *[over_channels(CHANNELS, window) | INTEGER_ENDS for window in ([1, 1], [3, 3])],
        over_channels([5]) | {"filters": CHANNELS, "bias": ["const"]} | INTEGER_ENDS,
        grouped | INTEGER_ENDS,
        {WINDOW: [BASELINE], "padding": [[[2, 0], [1, 3]], [[1, 1], [1, 1]]], **INTEGER_ENDS},
        AT_BASELINE | {"bias": ["const"], "const_filter": [False, True]},
        EMPTY_BATCH,
        HYBRID,
        HYBRID | {"dilations": [[2, 3]], "bias": ["const"]},
        RESIZED | quantized("float", "int8"),
    ]
    _make_conv(options, grids)


def _activation_grids() -> list[dict[Any, Any]]:
    some = {WINDOW: [GEOMETRY[i] for i in (0, 1, 2, 5, 8)], **PADDINGS}
    return [
        some | ALL_STATIC,
        some | FED,
        AT_BASELINE | {"dilations": DILATIONS} | quantized("float", "int8", "16x8"),
        over_channels([5], [1, 1]) | {"filters": [1, 8, 17], "bias": ["const"]} | INTEGER_ENDS,
        HYBRID,
    ]


@register_make_test_function()
def make_conv_relu_tests(options: Options) -> None:
    """CONV_2D with a ReLU fused into it."""
    _make_conv(options, _activation_grids(), "RELU")


@register_make_test_function()
def make_conv_relu1_tests(options: Options) -> None:
    """CONV_2D with a clamp to [-1, 1] fused into it."""
    _make_conv(options, _activation_grids(), "RELU_N1_TO_1")


@register_make_test_function()
def make_conv_relu6_tests(options: Options) -> None:
    """CONV_2D with a ReLU6 fused into it."""
    _make_conv(options, _activation_grids(), "RELU6")


@register_make_test_function()
def make_conv_bias_relu6_tests(options: Options) -> None:
    """CONV_2D that takes in both a bias and a ReLU6, which must apply in that order."""
    grids = [
        {WINDOW: GEOMETRY[:4], **PADDINGS, **INTEGER_ENDS},
        AT_BASELINE | FED,
        AT_BASELINE | quantized("int8", "16x8"),
        HYBRID,
    ]
    _make_conv(options, each_with(grids, {"bias": ["const"]}), "RELU6")


def _make_shared(options: Options, grids: list[dict[Any, Any]]) -> None:
    def build_graph(p: Parameters) -> Graph:
        a, b, w = image(p, "a"), image(p, "b"), _filter(p)
        first, second = _conv_2d(p, a, w), _conv_2d(p, b, w)
        if p.get("fully_quantize"):  # else they would share one bias of zeros, whose scale suits only one of them
            first, second = (y + random_tensor("bias", tf.float32, y.shape[-1:], const=True) for y in (first, second))
        if p["scaled"]:  # folding this into the weights must leave the other convolution's alone
            first *= random_tensor("factors", tf.float32, first.shape[-1:], 1.5, 3, const=True)
        return [a, b], [first, second]

    make_zip_of_tests(options, each_with(grids, {"scaled": [False, True]}), build_graph, expected_ops=["CONV_2D"])


@register_make_test_function()
def make_conv_with_shared_weights_tests(options: Options) -> None:
    """Two convolutions of one constant filter, which a runtime must not repack in place."""
    _make_shared(options, [{WINDOW: GEOMETRY[:2], **PADDINGS, **INTEGER_ENDS}, HYBRID])


@register_make_test_function()
def make_conv_to_depthwiseconv_with_shared_weights_tests(options: Options) -> None:
    """Two one-channel convolutions of one filter, which a compiler may rewrite as depthwise ones."""
    one_channel = {WINDOW: [([2, 7, 6, 1], [3, 2], [2, 1])], **PADDINGS, "filters": [1, 3]}
    _make_shared(options, [one_channel | quantized("float", "int8_io")])


def _depthwise(p: Parameters, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    w = weights(p, [*p["window"], p["shape"][-1], p.get("multiplier", 1)], math.prod(p["window"]))
    return w, tf.nn.depthwise_conv2d(x, w, [1, *p["strides"], 1], p["padding"], dilations=p.get("dilations"))


@register_make_test_function()
def make_depthwiseconv_tests(options: Options) -> None:
    """DEPTHWISE_CONV_2D over geometry, depth multipliers, channel counts and fused activations."""
    # TensorFlow's kernel takes equal strides only. depthwise_conv_2d_direct has the others.
    square = [(shape, window, [strides[0]] * 2) for shape, window, strides in GEOMETRY]
    baseline = {WINDOW: square[:1], "padding": ["SAME"]}
    # Eight channels and a 3x3 window select the hand-written kernels of most runtimes.
    fast_path = {WINDOW: [([1, 6, 7, 8], [3, 3], [stride] * 2) for stride in (1, 2)], **PADDINGS}
    grids = [
        {WINDOW: square, **PADDINGS, **ALL_STATIC},
        {WINDOW: square, **PADDINGS, **FED, "multiplier": [2]},
        {WINDOW: OVERHANGING, "padding": ["SAME"], **INTEGER_ENDS},
        over_channels(CHANNELS) | {"multiplier": [1, 2]} | INTEGER_ENDS,
        over_channels([1, 2]) | {"multiplier": [3, 8, 16]} | INTEGER_ENDS,
        fast_path | INTEGER_ENDS,
        baseline | {"bias": ["const"], "activation": list(TF_ACTIVATIONS)} | INTEGER_ENDS,
        {WINDOW: [([2, 8, 6, 3], [3, 2], [1, 1])], **PADDINGS, "dilations": DILATIONS, **INTEGER_ENDS},
        over_channels([57], [3, 3]) | {"multiplier": [2]} | quantized("dynamic"),
        RESIZED | {WINDOW: square[:1]},
    ]

    def build_graph(p: Parameters) -> Graph:
        w, y = _depthwise(p, x := image(p))
        return finish(p, [x, w], y)

    make_zip_of_tests(options, grids, build_graph, expected_ops=["DEPTHWISE_CONV_2D"], absent_ops=FUSED)


def _make_dilated(options: Options, grids: list[dict[Any, Any]]) -> None:
    def build_graph(p: Parameters) -> Graph:
        x, w = image(p), _filter(p)
        # This spells dilation as SpaceToBatchND, a plain convolution and BatchToSpaceND.
        y = tf.compat.v1.nn.convolution(x, w, p["padding"], dilation_rate=p["dilations"])
        return finish(p, [x, w], y)

    gone = ["SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"]
    make_zip_of_tests(options, grids, build_graph, expected_ops=["CONV_2D"], absent_ops=gone)


@register_make_test_function()
def make_identify_dilated_conv_tests(options: Options) -> None:
    """A convolution between SpaceToBatchND and BatchToSpaceND becomes one dilated CONV_2D."""
    images = [([2, 8, 6, 3], [3, 2]), ([1, 9, 11, 2], [3, 3]), ([1, 7, 13, 1], [2, 4])]
    grid = {("shape", "window"): images, "dilations": [*DILATIONS, [2, 2]], **PADDINGS}
    _make_dilated(options, [grid, grid | FED, grid | {"bias": ["const"]} | quantized("int8_io")])


@register_make_test_function()
def make_identify_dilated_conv1d_tests(options: Options) -> None:
    """The same in one dimension, where a reshape to an image of one row comes between them."""
    grid = {("shape", "window"): [([2, 19, 3], [3]), ([1, 24, 1], [4])], "dilations": [[2], [3], [7]], **PADDINGS}
    _make_dilated(options, [grid, grid | FED, grid | {"bias": ["const"]} | quantized("float", "int8_io")])


def _make_transposed(options: Options, grids: list[dict[Any, Any]], operator: str, **claims: Any) -> None:
    def build_graph(p: Parameters) -> Graph:
        (batch, *_, channels), filters = p["shape"], p.get("filters", 3)
        x, w = image(p), weights(p, [*p["window"], filters, channels], channels * math.prod(p["window"]))
        sides = [batch, *transposed_sides(p), filters]
        size = given_tensor("size", p.get("size_dtype", tf.int32), sides, const=p.get("const_size", True))
        transposed = tf.nn.conv2d_transpose if operator == "TRANSPOSE_CONV" else tf.nn.conv3d_transpose
        return finish(p, [x, w, size], transposed(x, w, size, p["strides"], p["padding"]))

    make_zip_of_tests(options, grids, build_graph, expected_ops=[operator], **claims)


STRIDED = [row for row in UPSAMPLING if row[2] != [1, 1]]


@register_make_test_function()
def make_conv2d_transpose_tests(options: Options) -> None:
    """TRANSPOSE_CONV with a fed filter, and an output shape that is constant or known only at run time."""
    grids = [{WINDOW: UPSAMPLING, **PADDINGS}, {WINDOW: STRIDED, **PADDINGS, "spare": [3]}]
    _make_transposed(options, each_with(grids, FED | {"const_size": [False, True]}), "TRANSPOSE_CONV")


@register_make_test_function()
def make_transpose_conv_tests(options: Options) -> None:
    """TRANSPOSE_CONV with a constant filter, at each output size that a stride allows, and with a fused bias."""
    baseline = {WINDOW: UPSAMPLING[:1], **PADDINGS}
    grids = [
        {WINDOW: UPSAMPLING, **PADDINGS, **ALL_STATIC},
        {WINDOW: STRIDED, **PADDINGS, "spare": [3], **INTEGER_ENDS},
        baseline | {"bias": ["const"], "activation": ["NONE", "RELU", "RELU6"]} | INTEGER_ENDS,
        over_channels([1, 8, 17]) | {"filters": [1, 4, 9], "bias": ["const"]} | INTEGER_ENDS,
        HYBRID,
    ]
    _make_transposed(options, grids, "TRANSPOSE_CONV", absent_ops=FUSED)


@register_make_test_function()
def make_conv3d_tests(options: Options) -> None:
    """CONV_3D with a stride and a window of its own on each axis, and a fused bias and activation."""
    baseline = {WINDOW: GEOMETRY_3D[1:2], "padding": ["SAME"]}
    grids = [
        {WINDOW: GEOMETRY_3D, **PADDINGS, "const_filter": [False, True]},
        baseline | {"bias": ["const"], "activation": list(TF_ACTIVATIONS)},
        baseline | {"filters": [1, 8, 17]},
        baseline | {"dynamic": [[0], [0, 1, 2, 3]]},
    ]

    def build_graph(p: Parameters) -> Graph:
        x, w = image(p), _filter(p, filters=3)
        return finish(p, [x, w], tf.nn.conv3d(x, w, [1, *p["strides"], 1], p["padding"]))

    make_zip_of_tests(options, grids, build_graph, expected_ops=["CONV_3D"])


@register_make_test_function()
def make_conv3d_transpose_tests(options: Options) -> None:
    """CONV_3D_TRANSPOSE with fed and constant operands, an output shape of either index type, and spare rows."""
    all_fed: dict[Any, Any] = {
        "shape": [[2, 3, 4, 5, 2], [2, 5, 6, 8, 2]],
        "window": [[2, 2, 2], [1, 2, 2]],
        "strides": [[1, 1, 1], [1, 1, 2], [1, 2, 2], [2, 1, 2], [2, 2, 2]],
        "size_dtype": [tf.int32, tf.int64],
        "const_size": [False],
        **FED,
    }
    uneven = [
        ([1, 2, 3, 2, 3], [3, 2, 4], [2, 1, 3]),
        ([2, 2, 2, 3, 1], [1, 3, 2], [3, 2, 1]),
        ([1, 1, 2, 1, 9], [3, 3, 3], [2, 2, 2]),
    ]
    grids = [all_fed, {WINDOW: uneven, "spare": [0, 2]}, {WINDOW: uneven[:1], "filters": [1, 8], "bias": ["const"]}]
    _make_transposed(options, each_with(grids, PADDINGS), "CONV_3D_TRANSPOSE")
