"""The layers of networks: products with weights, pools, resizing and normalization."""

import math
from typing import Any

from ai_edge_litert.schema_py_generated import Padding

from opzip.ops.accuracy import Shape
from opzip.ops.draws.site import FLOAT, FLOAT_INT8, IMAGE, Node, Site, Value, draw, fused

_CHANNELS = (1, 2, 3, 3, 4, 4, 5, 7, 8, 9)
_VOLUME = (5,)


def _window(site: Site, sides: Shape, dilates: bool = False) -> tuple[Shape, dict[str, Any]]:
    """Its size, and the options that place it. Half are square."""
    axes, is_square = "DHW"[-len(sides) :], site.chance(0.5)
    options: dict[str, Any] = {"padding": site.pick(Padding.SAME, Padding.SAME, Padding.VALID)}
    sizes: list[int] = []
    for axis, side in zip(axes, sides, strict=True):
        if not (is_square and sizes):
            size, stride = site.pick(1, 2, 3, 3), site.pick(1, 1, 2)
            dilation = 2 if dilates and stride == 1 and site.chance(0.2) else 1
        if (size - 1) * dilation >= side:
            options["padding"] = Padding.SAME
        sizes.append(size)
        options[f"stride{axis}"] = stride
        if dilates:
            options[f"dilation{axis}Factor"] = dilation
    return tuple(sizes), options


def _layer(site: Site, x: Value, shape: Shape, axis: int, options: dict[str, Any], depth: int | None = None) -> Node:
    weights = site.weights(x, shape, depth or math.prod(shape) // shape[axis], axis)
    return Node([x, weights, site.bias(x, weights, shape[axis])], options | fused(site))


@draw(ranks=IMAGE, weight=5)
def conv_2d(site: Site, x: Value) -> Node:
    size, options = _window(site, x.shape[1:3], dilates=True)
    filters = x.shape[3] if x.shape[3] < 10 and site.chance(0.4) else site.pick(*_CHANNELS)  # a residual can follow
    return _layer(site, x, (filters, *(size if x.shape[3] < 10 else (1, 1)), x.shape[3]), 0, options)


@draw(ranks=IMAGE, weight=3)
def depthwise_conv_2d(site: Site, x: Value) -> Node:
    size, options = _window(site, x.shape[1:3], dilates=True)
    multiplier = site.pick(1, 1, 1, 2)
    return _layer(site, x, (1, *size, x.shape[3] * multiplier), 3, options | {"depthMultiplier": multiplier})


@draw(FLOAT, _VOLUME)
def conv_3d(site: Site, x: Value) -> Node:
    size, options = _window(site, x.shape[1:4])
    return _layer(site, x, (*size, x.shape[4], site.between(1, 4)), 4, options)


def _enlarged(site: Site, x: Value, filters: int) -> tuple[Shape, dict[str, Any], Value]:
    """A transposed convolution's window, options and output shape."""
    sides = x.shape[1:-1]
    size, options = _window(site, (4,) * len(sides))
    strides = [options[f"stride{axis}"] for axis in "DHW"[-len(sides) :]]
    excess = [0 if options["padding"] == Padding.SAME else max(0, a - b) for a, b in zip(size, strides, strict=True)]
    grown = [side * stride + more for side, stride, more in zip(sides, strides, excess, strict=True)]
    return size, options, site.integers([x.shape[0], *grown, filters])


@draw(ranks=IMAGE, weight=1.5)
def transpose_conv(site: Site, x: Value) -> Node:
    size, options, shape = _enlarged(site, x, filters := site.between(1, 4))
    node = _layer(site, x, (filters, *size, x.shape[3]), 0, options)
    return Node([shape, node.inputs[1], x, node.inputs[2]], node.options)


@draw(FLOAT, _VOLUME)
def conv_3d_transpose(site: Site, x: Value) -> Node:
    size, options, shape = _enlarged(site, x, filters := site.between(1, 3))
    node = _layer(site, x, (*size, filters, x.shape[4]), 3, options)
    return Node([shape, node.inputs[1], x, node.inputs[2]], node.options)


@draw(ranks=range(1, 5), weight=3)
def fully_connected(site: Site, x: Value) -> Node:
    depth, keeps = x.shape[-1], site.chance(0.7)
    if not keeps and math.prod(x.shape[1:]) in range(2, 65) and site.chance(0.5):
        depth = math.prod(x.shape[1:])
    units = depth if depth < 10 and site.chance(0.3) else site.pick(*_CHANNELS)
    weights = site.weights(x, (units, depth), depth, site.pick(0, None))
    bias = site.bias(x, weights, units) if site.chance(0.8) else None
    return Node([x, weights, bias], fused(site) | {"keepNumDims": keeps})


@draw(ranks=range(2, 5), weight=2)
def batch_matmul(site: Site, x: Value) -> Node:
    flips_x, flips_y = site.chance(0.2), site.chance(0.4)
    depth, batches = x.shape[-2 if flips_x else -1], x.shape[:-2]
    matrix = (depth, site.pick(*_CHANNELS))[:: -1 if flips_y else 1]

    def fits(shape: Shape) -> bool:
        return len(shape) > 1 and shape[:-2] in (batches, ()) and shape[-1 if flips_y else -2] == depth

    span = (0.1 if x.span[0] > 0 else -1, 1)
    y = site.operand(x.dtype, (*site.pick(batches, batches, ()), *matrix), span, fits=fits)
    return Node([x, y], {"adjX": flips_x, "adjY": flips_y})


@draw(ranks=IMAGE, weight=2)
def pool(site: Site, x: Value) -> Node:
    (height, width), options = _window(site, x.shape[1:3])
    if height == width == 1:
        (height, width), options["padding"] = x.shape[1:3], Padding.VALID
    return Node([x], options | fused(site) | {"filterHeight": height, "filterWidth": width})


l2_pool = pool.but(types=FLOAT, weight=0.3)


@draw(ranks=IMAGE)
def resize(site: Site, x: Value) -> Node:
    """By a ratio that is a power of two: LiteRT's integer kernels round any other to 10 bits."""
    placing = site.pick("alignCorners", "halfPixelCenters", "halfPixelCenters", None)
    ends = placing == "alignCorners"
    size = [(side - ends) * site.pick(2, 2, 2, 1) + ends for side in x.shape[1:3]]
    return Node([x, site.integers(size)], {placing: True} if placing else {})


resize_bilinear = resize.but(types=FLOAT_INT8)


@draw(ranks=range(1, 5), weight=2, aliases=True)
def softmax(site: Site, x: Value) -> Node | None:
    if x.dtype == "int16" and x.shape[-1] > 16:
        return None  # the record's bound is for 16 terms
    return Node([x], {"beta": site.pick(1.0, 1.0, 1.0, 0.5)})


@draw(FLOAT_INT8, range(1, 5), weight=0.7)
def along_rows(_: Site, x: Value) -> Node:
    return Node([x])


@draw(FLOAT, IMAGE, weight=0.3)
def local_response_normalization(site: Site, x: Value) -> Node:
    """The window spans the channels, since LiteRT's reference kernel leaves out the last of a narrower one."""
    return Node([x], {"radius": x.shape[3], "bias": 1.0, "alpha": 0.25, "beta": site.pick(0.5, 0.75)})
