"""Convolutions in two and three dimensions, and their transposes."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from opzip.ops import paths
from opzip.ops.accuracy import Shape, Sum
from opzip.ops.call import Call
from opzip.ops.draws import layers
from opzip.ops.hybrid import lossless_images
from opzip.ops.integers import products
from opzip.ops.prepared import Fields, geometry
from opzip.ops.record import BIAS, DATA, SHAPE, WEIGHTS, Record, Unread, define
from opzip.ops.slack import of_products
from opzip.ops.weighted import BIAS_OPTION, INT16_STEPS, UNSPECIFIED, finish, has_channel_scales, types
from opzip.ops.windows import Window
from opzip.tensors import Array


def _convolve(op: Call, x: Array, weights: Array) -> Array:
    """`weights` are [output channel, *window, input channel of its group]."""
    filters, *size, channels = weights.shape
    groups, depth = x.shape[-1] // channels, math.prod(size) * channels
    windows = Window.of(op, size).gather(x)
    pixels = windows.shape[: x.ndim - 1]
    rows = windows.reshape(math.prod(pixels), math.prod(size), groups, channels).transpose(2, 0, 1, 3)
    sums = rows.reshape(groups, -1, depth) @ weights.reshape(groups, filters // groups, depth).swapaxes(1, 2)
    return sums.swapaxes(0, 1).reshape(*pixels, filters)


def _convolve_depthwise(op: Call, x: Array, weights: Array) -> Array:
    """`weights` are [1, *window, output channel], and neighbouring output channels share an input channel."""
    (taps,) = weights
    multiplier, rest = divmod(taps.shape[-1], x.shape[-1])
    if rest:
        raise ValueError(f"{taps.shape[-1]} filters do not divide among {x.shape[-1]} channels")
    windows = Window.of(op, taps.shape[:2]).gather(x.repeat(multiplier, -1) if multiplier != 1 else x)
    return np.einsum("nhwijc,ijc->nhwc", windows, taps)


def _convolve_transposed(op: Call, shape: Array, weights: Array, x: Array) -> Array:
    """Each pixel adds its own copy of the window. `weights` are [*window, output channel, input channel]."""
    batch, *sides, filters = shape.tolist()
    if (batch, filters) != (len(x), weights.shape[-2]) or min(sides) < 0:
        raise ValueError(f"an input of {list(x.shape)} and {weights.shape[-2]} filters cannot give {shape.tolist()}")
    return Window.of(op, weights.shape[:-2]).scatter(np.tensordot(x, weights, (-1, -1)), sides)


def _convolve_transposed_2d(op: Call, shape: Array, weights: Array, x: Array) -> Array:
    return _convolve_transposed(op, shape, weights.transpose(1, 2, 0, 3), x)


def _conv_2d(op: Call, x: Array, weights: Array, bias: Array | None = None) -> Array:
    return finish(op, _convolve(op, x, weights), bias)


def _depthwise_conv_2d(op: Call, x: Array, weights: Array, bias: Array | None = None) -> Array:
    return finish(op, _convolve_depthwise(op, x, weights), bias)


def _conv_3d(op: Call, x: Array, weights: Array, bias: Array | None = None) -> Array:
    return finish(op, _convolve(op, x, weights.transpose(4, 0, 1, 2, 3)), bias)


def _transpose_conv(op: Call, shape: Array, weights: Array, x: Array, bias: Array | None = None) -> Array:
    return finish(op, _convolve_transposed_2d(op, shape, weights, x), bias, data=2)


def _conv_3d_transpose(op: Call, shape: Array, weights: Array, x: Array, bias: Array | None = None) -> Array:
    return finish(op, _convolve_transposed(op, shape, weights, x), bias, data=2)


def _prepare(op: Call) -> Fields:
    x, weights = op.inputs[:2]
    return geometry(Window.of(op, weights.shape[1:3]), x.shape) | products.prepare(op, op.outputs[0].shape[-1])


def _prepare_depthwise(op: Call) -> Fields:
    return _prepare(op) | {"depth_multiplier": op.outputs[0].shape[-1] // op.inputs[0].shape[-1]}


def _prepare_transposed(op: Call) -> Fields:
    """The padding is what the result is cropped by."""
    shape = op.outputs[0].shape
    return geometry(Window.of(op, op.inputs[1].shape[1:3]), shape) | products.prepare(op, shape[-1], data=2)


def _transposed_depth(op: Call, operands: Sequence[Shape], _: Shape) -> int:
    """Only every stride-th tap reaches one pixel."""
    height, width, channels = operands[1][1:]
    return math.ceil(height / op.options.strideH) * math.ceil(width / op.options.strideW) * channels


def _conv_2d_version(op: Call) -> int:
    x, weights = op.inputs[:2]
    if types(op) == ("int16", "int8", "int16"):
        return 8
    if x.shape and x.shape[3] != weights.shape[3]:
        return 6
    if types(op) == ("float32", "int8", "float32"):
        return 5 if has_channel_scales(op, 0) else 2
    return _INT8_VERSIONS.get(types(op), 1)


def _depthwise_version(op: Call) -> int:
    if types(op) == ("float32", "int8", "float32"):
        return 6 if has_channel_scales(op, 3) else 4
    is_dilated = (op.options.dilationHFactor, op.options.dilationWFactor) != (1, 1)
    return _INT8_VERSIONS.get(types(op), 2 if is_dilated else 1)


def _transpose_conv_version(op: Call) -> int:
    """Never 5, which is meant for 16-bit data: the converter looks for that type in the shape operand."""
    if op.options.fusedActivationFunction:
        return 4
    return 3 if op.dtype(3) else 2 if op.dtype(1) == "int8" else 1


_INT8_VERSIONS: dict[tuple[str | None, ...], int] = {("int8", "int8", "int8"): 3, ("int8", "int4", "int8"): 7}
_ROLES, _TRANSPOSED_ROLES = (DATA, WEIGHTS, BIAS), (SHAPE, WEIGHTS, DATA, BIAS)
_FILTERS_LAST = Sum(lambda _, operands, __: math.prod(operands[1][:-1]))

define(
    Record(
        "CONV_2D",
        _conv_2d,
        Sum(lambda _, operands, __: math.prod(operands[1][1:])),
        _ROLES,
        "Conv2DOptions",
        _conv_2d_version,
        partial(products.conv_2d, _convolve),
        int16_steps=INT16_STEPS,
        slack=of_products,
        unspecified=UNSPECIFIED,
        unread=BIAS_OPTION,
        lossless=lossless_images,
        prepare=_prepare,
        micro="AddConv2D",
        paths=paths.CONVOLUTION,
        draw=layers.conv_2d,
    )
)
define(
    Record(
        "DEPTHWISE_CONV_2D",
        _depthwise_conv_2d,
        _FILTERS_LAST,
        _ROLES,
        "DepthwiseConv2DOptions",
        _depthwise_version,
        partial(products.depthwise_conv_2d, _convolve_depthwise),
        int16_steps=INT16_STEPS,
        slack=of_products,
        unspecified=UNSPECIFIED,
        unread=[Unread("depthMultiplier", "the shapes determine it, and LiteRT's result does not depend on it")],
        lossless=lossless_images,
        prepare=_prepare_depthwise,
        micro="AddDepthwiseConv2D",
        paths=paths.DEPTHWISE,
        draw=layers.depthwise_conv_2d,
    )
)
define(
    Record(
        "TRANSPOSE_CONV",
        _transpose_conv,
        Sum(_transposed_depth),
        _TRANSPOSED_ROLES,
        "TransposeConvOptions",
        _transpose_conv_version,
        partial(products.transpose_conv, _convolve_transposed_2d),
        int16_steps=INT16_STEPS,
        slack=partial(of_products, data=2),
        unspecified=UNSPECIFIED,
        unread=BIAS_OPTION,
        lossless=lambda op, shape, weights, x, *_: lossless_images(op, x),
        prepare=_prepare_transposed,
        micro="AddTransposeConv",
        paths=paths.TRANSPOSED,
        draw=layers.transpose_conv,
    )
)
define(Record("CONV_3D", _conv_3d, _FILTERS_LAST, _ROLES, "Conv3DOptions", draw=layers.conv_3d))
define(
    Record(
        "CONV_3D_TRANSPOSE",
        _conv_3d_transpose,
        Sum(lambda _, operands, __: math.prod(operands[1][:3]) * operands[1][-1]),
        _TRANSPOSED_ROLES,
        "Conv3DOptions",
        draw=layers.conv_3d_transpose,
    )
)
