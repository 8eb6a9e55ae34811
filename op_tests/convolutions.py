"""Convolutions in two and three dimensions: plain, grouped, depthwise, dilated and transposed."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import ACTIVATIONS, CHANNELS
from op_tests._support.convolving import convolution, upsampled
from op_tests._support.hybrid import OFF_GRID, layer_input
from op_tests._support.weighted import (
    FLOAT,
    HYBRID,
    INT8,
    INT16,
    INT16_BIAS32,
    TYPES,
    UINT8,
    arithmetic_grids,
    with_int4,
    without_bias,
)
from op_tests._support.windowing import (
    ALL_STATIC,
    AT_BASELINE,
    BASELINE,
    EMPTY_BATCH,
    GEOMETRY,
    GEOMETRY_3D,
    INTEGER_ENDS,
    OVERHANGING,
    PADDINGS,
    RESIZED,
    SPECIAL,
    TF_ACTIVATIONS,
    WINDOW,
    each_with,
    geometries,
    over_channels,
)

UPSAMPLING = [
    ([2, 4, 3, 2], [3, 2], [2, 1]),
    ([1, 4, 5, 3], [3, 3], [1, 1]),
    ([1, 3, 4, 2], [3, 3], [2, 2]),
    ([1, 3, 4, 4], [2, 2], [2, 2]),  # copies that tile exactly
    ([1, 3, 3, 2], [4, 4], [2, 2]),
    ([1, 3, 2, 3], [2, 1], [3, 4]),  # and that leave gaps
    ([1, 2, 4, 1], [2, 5], [1, 3]),
    ([3, 1, 1, 3], [2, 4], [1, 2]),
    ([1, 2, 2, 1], [9, 7], [4, 3]),
]
DILATIONS = [[2, 1], [1, 3], [3, 2]]  # each fits BASELINE
FED: dict[Any, Any] = {"const_filter": [False]}
# With 16 filters, enough weights for the converter to quantize them.
DYNAMIC_RANGE = {
    WINDOW: [([2, 5, 4, 12], [3, 2], [2, 1]), ([1, 3, 2, 65], [1, 1], [1, 1])],
    "filters": [16],
    **PADDINGS,
    **z.quantized("dynamic"),
}
FUSED = ["RELU", "RELU6", "RELU_N1_TO_1", "MINIMUM", "MAXIMUM", "ADD", "MUL"]


def _image(p: z.Parameters, name: str = "x") -> tf.Tensor:
    return layer_input(p, name, p["shape"])


def _weights(p: z.Parameters, shape: Sequence[int], depth: int) -> tf.Tensor:
    """Sized so that a sum of `depth` products is within about ±10: either side of every activation's limits."""
    reach = 4 / math.sqrt(max(depth, 1))
    return z.random_tensor("filter", tf.float32, shape, -reach, reach, const=p.get("const_filter", True))


def _finish(p: z.Parameters, inputs: list[tf.Tensor], y: tf.Tensor, activation: str = "NONE") -> z.Graph:
    """Adds the bias and the activation that the point asks for."""
    if bias := p.get("bias"):
        inputs = [*inputs, z.random_tensor("bias", tf.float32, y.shape[-1:], const=bias == "const")]
        y = tf.nn.bias_add(y, inputs[-1])
    return inputs, [TF_ACTIVATIONS[p.get("activation", activation)](y)]


def _filter(p: z.Parameters, filters: int = 4) -> tf.Tensor:
    window = [*p["window"], p["shape"][-1] // p.get("groups", 1)]
    return _weights(p, [*window, p.get("filters", filters)], math.prod(window))


def _conv_2d(p: z.Parameters, x: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    padding = p["padding"] if isinstance(p["padding"], str) else [[0, 0], *p["padding"], [0, 0]]
    return tf.nn.conv2d(x, w, p["strides"], padding, dilations=p.get("dilations"))


def _make_conv(options: z.Options, grids: list[dict[Any, Any]], activation: str = "NONE") -> None:
    def build_graph(p: z.Parameters) -> z.Graph:
        x, w = _image(p), _filter(p)
        return _finish(p, [x, w], _conv_2d(p, x, w), activation)

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["CONV_2D"], absent_ops=FUSED)


@z.register_make_test_function()
def make_conv_tests(options: z.Options) -> None:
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
        DYNAMIC_RANGE,
        DYNAMIC_RANGE | {"dilations": [[2, 3]], "bias": ["const"]},
        DYNAMIC_RANGE | {"padding": ["SAME"]} | OFF_GRID,
        RESIZED | z.quantized("float", "int8"),
    ]
    _make_conv(options, grids)


def _make_activated(options: z.Options, activation: str) -> None:
    some = {WINDOW: [GEOMETRY[i] for i in (0, 1, 2, 5, 8)], **PADDINGS}
    grids = [
        some | ALL_STATIC,
        some | FED,
        AT_BASELINE | {"dilations": DILATIONS} | z.quantized("float", "int8", "16x8"),
        over_channels([5], [1, 1]) | {"filters": [1, 8, 17], "bias": ["const"]} | INTEGER_ENDS,
        DYNAMIC_RANGE,
    ]
    _make_conv(options, grids, activation)


@z.register_make_test_function()
def make_conv_relu_tests(options: z.Options) -> None:
    """CONV_2D with a ReLU fused into it."""
    _make_activated(options, "RELU")


@z.register_make_test_function()
def make_conv_relu1_tests(options: z.Options) -> None:
    """CONV_2D with a clamp to [-1, 1] fused into it."""
    _make_activated(options, "RELU_N1_TO_1")


@z.register_make_test_function()
def make_conv_relu6_tests(options: z.Options) -> None:
    """CONV_2D with a ReLU6 fused into it."""
    _make_activated(options, "RELU6")


@z.register_make_test_function()
def make_conv_bias_relu6_tests(options: z.Options) -> None:
    """CONV_2D that takes in both a bias and a ReLU6, which must apply in that order."""
    grids = [
        {WINDOW: GEOMETRY[:4], **PADDINGS, **INTEGER_ENDS},
        AT_BASELINE | FED,
        AT_BASELINE | z.quantized("int8", "16x8"),
        DYNAMIC_RANGE,
    ]
    _make_conv(options, each_with(grids, {"bias": ["const"]}), "RELU6")


def _make_shared(options: z.Options, grids: list[dict[Any, Any]]) -> None:
    def build_graph(p: z.Parameters) -> z.Graph:
        a, b, w = _image(p, "a"), _image(p, "b"), _filter(p)
        first, second = _conv_2d(p, a, w), _conv_2d(p, b, w)
        if p.get("fully_quantize"):  # else they would share one bias of zeros, whose scale suits only one of them
            first, second = (y + z.random_tensor("bias", tf.float32, y.shape[-1:], const=True) for y in (first, second))
        if p["scaled"]:  # folding this into the weights must leave the other convolution's alone
            first *= z.random_tensor("factors", tf.float32, first.shape[-1:], 1.5, 3, const=True)
        return [a, b], [first, second]

    z.make_zip_of_tests(options, each_with(grids, {"scaled": [False, True]}), build_graph, expected_ops=["CONV_2D"])


@z.register_make_test_function()
def make_conv_with_shared_weights_tests(options: z.Options) -> None:
    """Two convolutions of one constant filter, which a runtime must not repack in place."""
    _make_shared(options, [{WINDOW: GEOMETRY[:2], **PADDINGS, **INTEGER_ENDS}, DYNAMIC_RANGE])


@z.register_make_test_function()
def make_conv_to_depthwiseconv_with_shared_weights_tests(options: z.Options) -> None:
    """Two one-channel convolutions of one filter, which a compiler may rewrite as depthwise ones."""
    one_channel = {WINDOW: [([2, 7, 6, 1], [3, 2], [2, 1])], **PADDINGS, "filters": [1, 3]}
    _make_shared(options, [one_channel | z.quantized("float", "int8_io")])


@z.register_make_test_function()
def make_depthwiseconv_tests(options: z.Options) -> None:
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
        over_channels([57], [3, 3]) | {"multiplier": [2], "values": [z.OMITTED, "off_grid"]} | z.quantized("dynamic"),
        RESIZED | {WINDOW: square[:1]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x, w = _image(p), _weights(p, [*p["window"], p["shape"][-1], p.get("multiplier", 1)], math.prod(p["window"]))
        y = tf.nn.depthwise_conv2d(x, w, [1, *p["strides"], 1], p["padding"], dilations=p.get("dilations"))
        return _finish(p, [x, w], y)

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["DEPTHWISE_CONV_2D"], absent_ops=FUSED)


def _make_dilated(options: z.Options, grids: list[dict[Any, Any]]) -> None:
    def build_graph(p: z.Parameters) -> z.Graph:
        x, w = _image(p), _filter(p)
        # This spells dilation as SpaceToBatchND, a plain convolution and BatchToSpaceND.
        y = tf.compat.v1.nn.convolution(x, w, p["padding"], dilation_rate=p["dilations"])
        return _finish(p, [x, w], y)

    gone = ["SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["CONV_2D"], absent_ops=gone)


@z.register_make_test_function()
def make_identify_dilated_conv_tests(options: z.Options) -> None:
    """A convolution between SpaceToBatchND and BatchToSpaceND becomes one dilated CONV_2D."""
    images = [([2, 8, 6, 3], [3, 2]), ([1, 9, 11, 2], [3, 3]), ([1, 7, 13, 1], [2, 4])]
    grid = {("shape", "window"): images, "dilations": [*DILATIONS, [2, 2]], **PADDINGS}
    _make_dilated(options, [grid, grid | FED, grid | {"bias": ["const"]} | z.quantized("int8_io")])


@z.register_make_test_function()
def make_identify_dilated_conv1d_tests(options: z.Options) -> None:
    """The same in one dimension, where a reshape to an image of one row comes between them."""
    grid = {("shape", "window"): [([2, 19, 3], [3]), ([1, 24, 1], [4])], "dilations": [[2], [3], [7]], **PADDINGS}
    _make_dilated(options, [grid, grid | FED, grid | {"bias": ["const"]} | z.quantized("float", "int8_io")])


def _make_transposed(options: z.Options, grids: list[dict[Any, Any]], operator: str, **claims: Any) -> None:
    def build_graph(p: z.Parameters) -> z.Graph:
        channels, filters = p["shape"][-1], p.get("filters", 3)
        x, w = _image(p), _weights(p, [*p["window"], filters, channels], channels * math.prod(p["window"]))
        sides = upsampled(p["shape"], p["window"], p["strides"], p["padding"], p.get("spare", 0), filters)
        size = z.given_tensor("size", p.get("size_dtype", tf.int32), sides, const=p.get("const_size", True))
        transposed = tf.nn.conv2d_transpose if operator == "TRANSPOSE_CONV" else tf.nn.conv3d_transpose
        return _finish(p, [x, w, size], transposed(x, w, size, p["strides"], p["padding"]))

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=[operator], **claims)


STRIDED = [row for row in UPSAMPLING if row[2] != [1, 1]]


@z.register_make_test_function()
def make_conv2d_transpose_tests(options: z.Options) -> None:
    """TRANSPOSE_CONV with a fed filter, and an output shape that is constant or known only at run time."""
    grids = [{WINDOW: UPSAMPLING, **PADDINGS}, {WINDOW: STRIDED, **PADDINGS, "spare": [3]}]
    _make_transposed(options, each_with(grids, FED | {"const_size": [False, True]}), "TRANSPOSE_CONV")


@z.register_make_test_function()
def make_transpose_conv_tests(options: z.Options) -> None:
    """TRANSPOSE_CONV with a constant filter, at each output size that a stride allows, and with a fused bias."""
    baseline = {WINDOW: UPSAMPLING[:1], **PADDINGS}
    grids = [
        {WINDOW: UPSAMPLING, **PADDINGS, **ALL_STATIC},
        {WINDOW: STRIDED, **PADDINGS, "spare": [3], **INTEGER_ENDS},
        baseline | {"bias": ["const"], "activation": ["NONE", "RELU", "RELU6"]} | INTEGER_ENDS,
        over_channels([1, 8, 17]) | {"filters": [1, 4, 9], "bias": ["const"]} | INTEGER_ENDS,
        DYNAMIC_RANGE,
        DYNAMIC_RANGE | {"padding": ["SAME"]} | OFF_GRID,
    ]
    _make_transposed(options, grids, "TRANSPOSE_CONV", absent_ops=FUSED)


@z.register_make_test_function()
def make_conv3d_tests(options: z.Options) -> None:
    """CONV_3D with a stride and a window of its own on each axis, and a fused bias and activation."""
    baseline = {WINDOW: GEOMETRY_3D[1:2], "padding": ["SAME"]}
    grids = [
        {WINDOW: GEOMETRY_3D, **PADDINGS, "const_filter": [False, True]},
        baseline | {"bias": ["const"], "activation": list(TF_ACTIVATIONS)},
        baseline | {"filters": [1, 8, 17]},
        baseline | {"dynamic": [[0], [0, 1, 2, 3]]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x, w = _image(p), _filter(p, filters=3)
        return _finish(p, [x, w], tf.nn.conv3d(x, w, [1, *p["strides"], 1], p["padding"]))

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["CONV_3D"])


@z.register_make_test_function()
def make_conv3d_transpose_tests(options: z.Options) -> None:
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


def _geometry_grids(types: list[Any]) -> list[dict[Any, Any]]:
    return [
        {WINDOW: [BASELINE, GEOMETRY[2], GEOMETRY[5]], **PADDINGS, TYPES: types},
        AT_BASELINE | {"dilations": DILATIONS[1:], TYPES: types},
    ]


@z.register_make_test_function()
def make_conv_2d_direct_tests(options: z.Options) -> None:
    """CONV_2D on each type of input, weights and bias, plain and grouped."""
    types = [FLOAT, HYBRID, UINT8, INT8, INT16, INT16_BIAS32, *with_int4(HYBRID, INT8, INT16, INT16_BIAS32)]
    grids = [
        *_geometry_grids(types[1:]),
        *arithmetic_grids(AT_BASELINE, over_channels([72]), types),
        {WINDOW: [GEOMETRY[1], *GEOMETRY[6:]], **PADDINGS, TYPES: [UINT8]},
        {WINDOW: [([2, 5, 4, 6], [3, 2], [2, 1])], "padding": ["SAME"], "groups": [2, 6], "filters": [6], TYPES: types},
        # An odd count of 4-bit weights leaves half of the last byte unused.
        over_channels([1, 3, 17]) | {"filters": [3], TYPES: [UINT8, *with_int4(INT8)]},
        AT_BASELINE | {TYPES: [HYBRID, *with_int4(HYBRID)], "per_channel": [False]},
        AT_BASELINE | {TYPES: [HYBRID, *with_int4(HYBRID)], "per_channel": [False, True]} | OFF_GRID,
    ]
    z.make_zip_of_models(options, grids, lambda p: convolution("CONV_2D", **p))


@z.register_make_test_function()
def make_depthwise_conv_2d_direct_tests(options: z.Options) -> None:
    """DEPTHWISE_CONV_2D on each type, with unequal strides and dilations, and with no bias."""
    types = [FLOAT, HYBRID, UINT8, INT8, INT16, *with_int4(INT8)]
    deep = {WINDOW: [([1, 25, 26, 2], [25, 25], [1, 1])], "padding": ["VALID"]}
    grids = [
        *each_with(_geometry_grids(types), {"multiplier": [2]}),
        *arithmetic_grids(AT_BASELINE, deep, types),
        {WINDOW: GEOMETRY[6:], **PADDINGS, TYPES: [FLOAT, UINT8, INT8]},
        AT_BASELINE | {TYPES: [*without_bias(FLOAT, HYBRID, UINT8, INT8, INT16), *with_int4(INT16)]},
        AT_BASELINE | {TYPES: [HYBRID], "multiplier": [1, 2]} | OFF_GRID,
        over_channels([1, 2, 8, 16]) | {"multiplier": [1, 2, 8], TYPES: [UINT8]},
    ]
    z.make_zip_of_models(options, grids, lambda p: convolution("DEPTHWISE_CONV_2D", **p))


@z.register_make_test_function()
def make_transpose_conv_direct_tests(options: z.Options) -> None:
    """TRANSPOSE_CONV on each type, with and without its fourth input, the bias."""
    types = [FLOAT, HYBRID, UINT8, INT8, INT16, INT16_BIAS32]
    baseline = {WINDOW: UPSAMPLING[:1], "padding": ["SAME"]}
    grids = [
        {WINDOW: [UPSAMPLING[i] for i in (0, 2, 5, 6)], **PADDINGS, TYPES: types},
        *arithmetic_grids(baseline, over_channels([72]), types),
        baseline | {TYPES: without_bias(*types[:5])},
        baseline | {TYPES: [HYBRID]} | OFF_GRID,
        baseline | {TYPES: types, "const_size": [False], "spare": [1]},
        baseline | {WINDOW: [([1, 1, 4, 2], [5, 2], [1, 1])], TYPES: [FLOAT, INT8]},  # more padding than image
    ]
    z.make_zip_of_models(options, grids, lambda p: convolution("TRANSPOSE_CONV", **p))


def _make_3d(options: z.Options, operator: str, shape: list[int]) -> None:
    uneven = {WINDOW: [(shape, [2, 3, 2], strides) for strides in ([1, 1, 1], [2, 1, 3])], **PADDINGS}
    baseline = {WINDOW: [(shape, [2, 3, 2], [2, 1, 3])], "padding": ["SAME"]}
    grids = [
        uneven | {TYPES: [FLOAT], "dilations": [[2, 1, 1], [1, 2, 1], [1, 1, 2], [3, 2, 1]]},
        baseline | {TYPES: [FLOAT, *without_bias(FLOAT)], "activation": ACTIVATIONS},
        baseline | {TYPES: [FLOAT], "fed": ["bias", "weights_and_bias"]},
        baseline | {TYPES: [FLOAT], **SPECIAL},
    ]
    z.make_zip_of_models(options, grids, lambda p: convolution(operator, **p))


@z.register_make_test_function()
def make_conv_3d_direct_tests(options: z.Options) -> None:
    """CONV_3D with dilations, each activation, and a bias that is constant, fed or absent."""
    _make_3d(options, "CONV_3D", [2, 5, 6, 4, 2])


@z.register_make_test_function()
def make_conv_3d_transpose_direct_tests(options: z.Options) -> None:
    """CONV_3D_TRANSPOSE with dilations, each activation, and a bias that is constant, fed or absent."""
    _make_3d(options, "CONV_3D_TRANSPOSE", [2, 2, 4, 3, 2])
