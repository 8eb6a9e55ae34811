"""Operands for the direct models that sum products of an input and weights, and then add a bias."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.definitions import ACTIVATIONS, activate
from op_tests._support.windowing import SPECIAL, with_special

TYPES = ("dtype", "weights", "bias")
FLOAT = ("float32", "float32", "float32")
HYBRID = ("float32", "int8", "float32")
UINT8 = ("uint8", "uint8", "int32")
INT8 = ("int8", "int8", "int32")
INT16 = ("int16", "int8", "int64")
INT16_BIAS32 = ("int16", "int8", "int32")
ZERO_POINTS = ("input_zero", "output_zero")
_USUAL_ZEROS = {"int8": (-11, 6), "uint8": (117, 134)}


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


@dataclass(frozen=True)
class Layer:
    x: z.Operand
    weights: z.Operand
    bias: z.Operand | None
    y: z.Operand
    activation: str

    def definition(self, product: Callable[[z.Array, z.Array], z.Array]) -> Callable[..., z.Array]:
        """A function of the input, the weights and the bias."""
        return lambda x, w, bias=None: activate(product(x, w) + (0 if bias is None else bias), self.activation)


def layer(
    p: z.Parameters,
    shape: Sequence[int],
    weights_shape: Sequence[int],
    axis: int = 0,
    depth: int = 0,
    per_channel: bool = True,
) -> Layer:
    """`axis` of the weights is the output channel. Inputs are within about ±4, and sums spread past ±6.

    With `values` "ties" half of the sums fall between two steps, with "amplified" the multiplier is over 1, and with
    "extreme" the products are as large as they can be and never cancel.
    """
    dtype, kind, bias_type = (p[key] for key in TYPES)
    output_type, values, fed = p.get("output", dtype), p.get("values"), p.get("fed", "")
    channels = weights_shape[axis]
    reach = 4 / math.sqrt(depth or math.prod(weights_shape) // channels)
    is_small = values in ("ties", "amplified")

    zero = p.get("input_zero", _USUAL_ZEROS.get(dtype, (0, 0))[0])
    x_scale = None if "float" in dtype else 1 if is_small else 8.3 / 2 ** np.iinfo(dtype).bits
    dynamic = p.get("dynamic", False)
    x = z.drawn_operand("x", dtype, lambda: _input(p, shape, zero), scale=x_scale, zero_point=zero, dynamic=dynamic)

    if "float" in kind:
        w_scale: Any = None
        w = z.random_operand("w", kind, weights_shape, -reach, reach, const="weights" not in fed)
    else:
        # The specification keeps int8 weights off -128, so that two products fit in 16 bits.
        w_zero, top = p.get("weights_zero", 123 if kind == "uint8" else 0), z.integer_limits(kind)[1]
        low, high = (w_zero - 2, w_zero + 2) if is_small else ({"uint8": 0, "int4": -8}.get(kind, -top), top)
        w_scale = 0.5 if is_small else reach / max(high - w_zero, w_zero - low)
        if kind != "uint8" and p.get("per_channel", per_channel):
            w_scale *= np.resize([1, 3, 5] if is_small else [0.7, 1.3, 0.45, 1, 1.6], channels)
        raw = z.random_values("int32", weights_shape, low, high)
        if values == "extreme":
            raw = np.where(np.indices(weights_shape)[axis] % 2, low + raw % 9, high - raw % 9)
        w = z.given_operand("w", kind, raw, scale=w_scale, zero_point=w_zero, axis=axis, const="weights" not in fed)

    bias = None
    if bias_type and x_scale is None:
        bias = z.random_operand("bias", bias_type, [channels], const=not fed)
    elif bias_type:
        bias_scale = np.float32(x_scale) * np.float32(w_scale)
        limit = min(int(3 / np.max(bias_scale)) + 1, z.integer_limits(bias_type)[1] // 2)
        bias = z.random_operand("bias", bias_type, [channels], -limit, limit, scale=bias_scale, const=not fed)

    y_scale: Any = None
    if output_type == "int32":  # the sums as they are
        y_scale = x_scale * w_scale
    elif x_scale and (values == "extreme" or "weights_zero" in p):  # products of one sign would all saturate
        y_scale = z.Fit()
    elif x_scale:  # about ±11, which the largest sums saturate
        y_scale = {"ties": 1, "amplified": 0.4}.get(values, 23 / 2 ** np.iinfo(output_type).bits)
    y_zero = p.get("output_zero", _USUAL_ZEROS.get(output_type, (0, 0))[1])
    return Layer(x, w, bias, z.result("y", output_type, scale=y_scale, zero_point=y_zero), p.get("activation", "NONE"))


def bias_type_option(p: z.Parameters) -> dict[str, str]:
    """A 16-bit kernel takes the width of its sum from this option."""
    return {"quantizedBiasType": p["bias"]} if p["dtype"] == "int16" and p["bias"] else {}


def _input(p: z.Parameters, shape: Sequence[int], zero: int) -> z.Array:
    dtype, values = p["dtype"], p.get("values")
    if values == "special":
        return with_special(p, shape)
    if values == "on_grid":
        return on_asymmetric_grid(shape)
    if "float" in dtype:
        return z.random_values(dtype, shape)
    low, high = z.integer_limits(dtype)
    if values in ("ties", "amplified"):
        low, high = zero - 2, zero + 2
    return z.random_values(dtype, shape, high - 9 if values == "extreme" else low, high)


def on_asymmetric_grid(shape: Sequence[int]) -> z.Array:
    """Rows that 8 bits hold exactly if they are quantized with a zero point, and not if they are without."""
    steps = z.random_values("int32", shape, 0, 255)
    steps[..., :2] = 0, 255
    return (steps - 32) / 64


def exact_on_grid(p: z.Parameters) -> z.Tolerance | None:
    """Quantizing such an input loses nothing, so only float32's rounding of sums up to about 20 is left."""
    return z.Tolerance(ulps=16, absolute=2e-5) if p.get("values") == "on_grid" else None
