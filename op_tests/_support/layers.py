"""The layers of networks, on the graph builder, in whichever precision that has."""

import math
from typing import Any

import zip_test_utils as z

SAME, VALID = 0, 1
RELU, RELU6 = 1, 3
_UNIT_STRIDES = {"strideH": 1, "strideW": 1}
_PLAINEST: dict[str, dict[str, Any]] = {
    "SOFTMAX": {"beta": 1.0},
    "CONCATENATION": {"axis": 3},
    "PACK": {"valuesCount": 2},
    "CONV_2D": _UNIT_STRIDES,
    "DEPTHWISE_CONV_2D": {**_UNIT_STRIDES, "depthMultiplier": 1},
}


def plainly(net: z.Builder, name: str, *operands: z.Value) -> z.Value:
    """With the plainest options that are valid."""
    return net.add(name, *operands, **_PLAINEST.get(name, {}))


def fed(net: z.Builder, shape: tuple[int, ...], span: tuple[float, float] = (-2, 2)) -> z.Value:
    return net.site.constant(net.site.dtype, shape, span, is_fed=True)


def weights_and_bias(net: z.Builder, x: z.Value, shape: tuple[int, ...], axis: int) -> tuple[z.Value, z.Value]:
    weights = net.site.weights(x, shape, math.prod(shape) // shape[axis], axis)
    return weights, net.site.bias(x, weights, shape[axis])


def convolution(
    net: z.Builder, x: z.Value, filters: int | None, side: int = 1, stride: int = 1, activation: int = 0, **more: Any
) -> z.Value:
    """With no `filters` it is depthwise."""
    options = {"strideH": stride, "strideW": stride, "fusedActivationFunction": activation, **more}
    if filters:
        return net.add("CONV_2D", x, *weights_and_bias(net, x, (filters, side, side, x.shape[3]), 0), **options)
    operands = weights_and_bias(net, x, (1, side, side, x.shape[3]), 3)
    return net.add("DEPTHWISE_CONV_2D", x, *operands, depthMultiplier=1, **options)


def pool(net: z.Builder, name: str, x: z.Value, side: int, stride: int = 1, padding: int = VALID) -> z.Value:
    return net.add(name, x, filterHeight=side, filterWidth=side, strideH=stride, strideW=stride, padding=padding)


def dense(net: z.Builder, x: z.Value, units: int, weights: str | None = None) -> z.Value:
    """With no bias, as in language models. Ahead of floats, integer `weights` are dequantized."""
    matrix = net.site.weights(x, (units, x.shape[-1]), x.shape[-1], 0, weights)
    if weights and x.dtype == "float32":
        matrix = net.add("DEQUANTIZE", matrix, results=["float32"])
    return net.add("FULLY_CONNECTED", x, matrix, None, keepNumDims=True)


def rearranged(net: z.Builder, name: str, x: z.Value, *numbers: int) -> z.Value:
    """By RESHAPE or TRANSPOSE."""
    return net.add(name, x, net.site.integers(list(numbers)))


def scalar(net: z.Builder, x: z.Value, value: float) -> z.Value:
    return net.site.constant(x.dtype, (), (value, value))
