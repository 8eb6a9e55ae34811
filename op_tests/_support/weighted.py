"""Operands for the direct models that sum products of an input and weights, and then add a bias."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import zip_test_utils as z
from op_tests._support.common import ACTIVATIONS
from op_tests._support.hybrid import all_levels, two_levels
from op_tests._support.windowing import SPECIAL, with_special

TYPES = ("dtype", "weights", "bias")
FLOAT = ("float32", "float32", "float32")
HYBRID = ("float32", "int8", "float32")
UINT8 = ("uint8", "uint8", "int32")
INT8 = ("int8", "int8", "int32")
INT16 = ("int16", "int8", "int64")
INT16_BIAS32 = ("int16", "int8", "int32")
ZERO_POINTS = ("input_zero", "output_zero")
_INPUT_ZEROS, _OUTPUT_ZEROS = {"int8": -11, "uint8": 117}, {"int8": 6, "uint8": 134}
_SMALL = ("ties", "amplified")


def with_int4(*types: tuple[str, str, str]) -> list[tuple[str, str, str]]:
    return [(dtype, "int4", bias) for dtype, _, bias in types]


def without_bias(*types: tuple[str, str, str]) -> list[tuple[str, str, None]]:
    return [(dtype, weights, None) for dtype, weights, _ in types]


def arithmetic_grids(baseline: dict[Any, Any], deep: dict[Any, Any], types: Sequence[Any]) -> list[dict[Any, Any]]:
    """What every such operator is put through. `deep` is a geometry that sums over 600 terms or more."""
    integers = [row for row in types if row[0] != "float32"]
    return [
        baseline | {TYPES: types, "activation": ACTIVATIONS[1:]},
        baseline | {TYPES: [row for row in integers if row != UINT8], "per_channel": [False]},
        baseline | {TYPES: [FLOAT, UINT8, INT8], "fed": ["bias", "weights_and_bias"]},
        baseline
        | {TYPES: [INT8], ZERO_POINTS: [(-128, -128), (127, 0), (0, 127)], "activation": ["NONE", "RELU_N1_TO_1"]},
        baseline | {TYPES: [UINT8], "input_zero": [0, 255], "weights_zero": [0, 255]},
        baseline | {TYPES: [UINT8], "output_zero": [0, 255]},
        baseline | {TYPES: integers, "values": ["ties", "amplified"]},
        baseline | {TYPES: [FLOAT], **SPECIAL},
        deep | {TYPES: [UINT8, INT8, INT16], "values": ["extreme"]},
    ]


class Layer(NamedTuple):
    x: z.Operand
    weights: z.Operand
    bias: z.Operand | None
    y: z.Operand

    def bias_option(self) -> dict[str, str]:
        """A 16-bit kernel takes the width of its sum from this option."""
        return {"quantizedBiasType": self.bias.dtype} if self.x.dtype == "int16" and self.bias else {}


def layer(
    shape: Sequence[int],
    weights_shape: Sequence[int],
    *,
    dtype: str,  # the types of the input, the weights, the bias and the result
    weights: str,
    bias: str | None,
    output: str | None = None,  # by default the input's
    axis: int = 0,  # the weights' output channel
    depth: int | None = None,  # the terms in a sum: by default, the weights of one channel
    row_axis: int | None = None,  # along which a hybrid kernel gives the input one scale: by default, each image
    per_channel: bool = True,
    input_zero: int | None = None,
    weights_zero: int | None = None,
    output_zero: int | None = None,
    fed: str = "",  # "weights", "bias" or "weights_and_bias", in place of constants
    values: str | None = None,
    holds: str = "nan",
) -> Layer:
    """Inputs are within about ±4, and sums spread past ±6, unless `values` is one of these:

    - "ties": half of the sums fall between two steps.
    - "amplified": the multiplier is over 1.
    - "extreme": the products are as large as they can be, and never cancel.
    - "on_grid": 8 bits hold each row of a hybrid layer's input exactly, but only with a zero point.
    - "off_grid": they do not hold it. By default they do, however a kernel quantizes it.
    - "special": the input `holds` "nan" or "inf".
    """
    output, channels, is_small = output or dtype, weights_shape[axis], values in _SMALL
    x_zero = _INPUT_ZEROS.get(dtype, 0) if input_zero is None else input_zero
    x_scale = None if "float" in dtype else 1 if is_small else 8.3 / 2 ** np.iinfo(dtype).bits
    draw = partial(_input, dtype, shape, x_zero, values, holds)
    if "float" in dtype and "int" in weights and (values is None or (values, weights) == ("on_grid", "int4")):
        draw = partial(two_levels, shape, row_axis)  # a 4-bit kernel may take no zero point, whatever its options
    x = z.drawn_operand("x", dtype, draw, scale=x_scale, zero_point=x_zero)

    reach = 4 / math.sqrt(depth or math.prod(weights_shape) // channels)
    if "float" in weights:
        w_scale: Any = None
        w = z.random_operand("w", weights, weights_shape, -reach, reach, const="weights" not in fed)
    else:
        w_zero = (123 if weights == "uint8" else 0) if weights_zero is None else weights_zero
        top = z.integer_limits(weights)[1]
        # The specification keeps int8 weights off -128, so that two products fit in 16 bits.
        low, high = (
            (w_zero - 2, w_zero + 2) if is_small else ({"uint8": 0, "int4": -8, "int2": -2}.get(weights, -top), top)
        )
        w_scale = 0.5 if is_small else reach / max(high - w_zero, w_zero - low)
        if per_channel and weights != "uint8":
            w_scale *= np.resize([1, 3, 5] if is_small else [0.7, 1.3, 0.45, 1, 1.6], channels)
        raw = z.random_values("int32", weights_shape, low, high)
        if values == "extreme":
            raw = np.where(np.indices(weights_shape)[axis] % 2, low + raw % 9, high - raw % 9)
        w = z.given_operand("w", weights, raw, scale=w_scale, zero_point=w_zero, axis=axis, const="weights" not in fed)

    y_scale: Any = None
    if output == "int32":  # the sums as they are
        y_scale = x_scale * w_scale
    elif x_scale and (values == "extreme" or weights_zero is not None):  # products of one sign would all saturate
        y_scale = z.Fit()
    elif x_scale:  # about ±11, which the largest sums saturate
        y_scale = {"ties": 1, "amplified": 0.4}.get(values or "", 23 / 2 ** np.iinfo(output).bits)
    y_zero = _OUTPUT_ZEROS.get(output, 0) if output_zero is None else output_zero
    b = (
        _bias(bias, channels, x_scale and np.float32(x_scale) * np.float32(w_scale), "bias" not in fed)
        if bias
        else None
    )
    return Layer(x, w, b, z.result("y", output, scale=y_scale, zero_point=y_zero))


def _input(dtype: str, shape: Sequence[int], zero: int, values: str | None, holds: str) -> z.Array:
    if values == "special":
        return with_special(shape, holds)
    if values == "on_grid":
        return all_levels(shape)
    if "float" in dtype:
        return z.random_values(dtype, shape)
    low, high = (zero - 2, zero + 2) if values in _SMALL else z.integer_limits(dtype)
    return z.random_values(dtype, shape, high - 9 if values == "extreme" else low, high)


def _bias(dtype: str, channels: int, scale: Any, const: bool) -> z.Operand:
    if scale is None:
        return z.random_operand("bias", dtype, [channels], const=const)
    limit = min(int(3 / np.max(scale)) + 1, z.integer_limits(dtype)[1] // 2)
    return z.random_operand("bias", dtype, [channels], -limit, limit, scale=scale, const=const)
