"""A direct model of any of the convolutions."""

from collections.abc import Callable, Sequence
from typing import Any

import zip_test_utils as z
from op_tests._support.weighted import Layer, layer

Sides = Sequence[int]


def upsampled(shape: Sides, spans: Sides, strides: Sides, padding: str, spare: int, filters: int) -> list[int]:
    """The smallest image that a convolution takes to `shape`, plus the `spare` rows that its stride would skip."""
    sides = [
        (side - 1) * stride + (span if padding == "VALID" else 1) + min(spare, stride - 1)
        for side, stride, span in zip(shape[1:-1], strides, spans, strict=True)
    ]
    return [shape[0], *sides, filters]


def convolution(
    operator: str,
    shape: Sides,
    window: Sides,
    strides: Sides,
    padding: str,
    dilations: Sides = (),
    activation: str = "NONE",
    filters: int = 0,
    groups: int = 1,
    multiplier: int = 1,
    spare: int = 0,
    const_size: bool = True,
    operands: Callable[..., Layer] = layer,
    **numbers: Any,
) -> z.DirectModel:
    """`numbers` are the types, zero points and values, as `operands` takes them."""
    channels, filters = shape[-1], filters or (4 if operator == "CONV_2D" else 3)
    weights_shape, axis = {
        "CONV_2D": ([filters, *window, channels // groups], 0),
        "DEPTHWISE_CONV_2D": ([1, *window, channels * multiplier], 3),
        "TRANSPOSE_CONV": ([filters, *window, channels], 0),
        "CONV_3D": ([*window, channels, filters], 4),
        "CONV_3D_TRANSPOSE": ([*window, filters, channels], 3),
    }[operator]
    it, letters = operands(shape, weights_shape, axis=axis, **numbers), "DHW"[-len(window) :]
    fields: dict[str, Any] = {"depthMultiplier": multiplier} if "DEPTHWISE" in operator else it.bias_option()
    fields |= {f"stride{letter}": stride for letter, stride in zip(letters, strides, strict=True)}
    fields |= {f"dilation{letter}Factor": factor for letter, factor in zip(letters, dilations, strict=False)}
    inputs = [it.x, it.weights, it.bias]
    if "TRANSPOSE" in operator:
        spans = [(side - 1) * step + 1 for side, step in zip(window, dilations, strict=True)] if dilations else window
        size = upsampled(shape, spans, strides, padding, spare, filters)
        inputs[:2] = z.given_operand("size", "int32", size, const=const_size), it.weights, it.x
    if not it.bias and operator in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):  # the others mark it as absent
        inputs.pop()
    table = z.builtin_options(padding=padding, fusedActivationFunction=activation, **fields)
    return z.single_operator(operator, inputs, [it.y], options=table)
