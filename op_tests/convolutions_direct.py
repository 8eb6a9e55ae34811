"""Convolutions with chosen types, scales and zero points, and with the options that the converter never sets."""

from typing import Any

import zip_test_utils as z
from op_tests._support.definitions import ACTIVATIONS
from op_tests._support.weighted import (
    FLOAT,
    HYBRID,
    INT8,
    INT16,
    INT16_BIAS32,
    TYPES,
    UINT8,
    arithmetic_grids,
    bias_type_option,
    layer,
    with_int4,
    without_bias,
)
from op_tests._support.windowing import (
    AT_BASELINE,
    BASELINE,
    DILATIONS,
    GEOMETRY,
    PADDINGS,
    SPECIAL,
    UPSAMPLING,
    WINDOW,
    clamps_infinity,
    convolve,
    convolve_transposed,
    dilations_of,
    each_with,
    over_channels,
    transposed_sides,
)


def _fields(p: z.Parameters, dilated: bool = True) -> dict[str, Any]:
    axes = "DHW"[-len(p["window"]) :]
    fields = {f"stride{axis}": stride for axis, stride in zip(axes, p["strides"], strict=True)}
    if dilated:
        fields |= {f"dilation{axis}Factor": factor for axis, factor in zip(axes, dilations_of(p), strict=True)}
    return fields | {"padding": p["padding"], "fusedActivationFunction": p.get("activation", "NONE")}


def _geometry_grids(types: list[Any]) -> list[dict[Any, Any]]:
    return [
        {WINDOW: [BASELINE, GEOMETRY[2], GEOMETRY[5]], **PADDINGS, TYPES: types},
        AT_BASELINE | {"dilations": DILATIONS[1:], TYPES: types},
    ]


@z.register_make_test_function()
def make_conv_2d_direct_tests(options: z.Options) -> None:
    """CONV_2D on each type of input, weights and bias, plain and grouped."""
    types = [FLOAT, HYBRID, UINT8, INT8, INT16, INT16_BIAS32, *with_int4(HYBRID, INT8, INT16, INT16_BIAS32)]
    deep = {WINDOW: [([1, 3, 4, 72], [3, 3], [1, 1])], "padding": ["SAME"]}
    grids = [
        *_geometry_grids(types[1:]),
        *arithmetic_grids(AT_BASELINE, deep, types),
        {WINDOW: [GEOMETRY[1], *GEOMETRY[6:]], **PADDINGS, TYPES: [UINT8]},
        {WINDOW: [([2, 5, 4, 6], [3, 2], [2, 1])], "padding": ["SAME"], "groups": [2, 6], "filters": [6], TYPES: types},
        # An odd count of 4-bit weights leaves half of the last byte unused.
        over_channels([1, 3, 17]) | {"filters": [3], TYPES: [UINT8, *with_int4(INT8)]},
        AT_BASELINE | {TYPES: [HYBRID, *with_int4(HYBRID)], "per_channel": [False]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        it = layer(p, p["shape"], [p.get("filters", 4), *p["window"], p["shape"][-1] // p.get("groups", 1)])
        fields = z.builtin_options("Conv2DOptions", **_fields(p), **bias_type_option(p))
        definition = it.definition(lambda x, w: convolve(x, w, p))
        return z.single_operator("CONV_2D", [it.x, it.weights, it.bias], [it.y], definition, fields)

    z.make_zip_of_models(options, grids, build_model, litert_wrong=clamps_infinity)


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
        over_channels([1, 2, 8, 16]) | {"multiplier": [1, 2, 8], TYPES: [UINT8]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        multiplier = p.get("multiplier", 1)
        it = layer(p, p["shape"], [1, *p["window"], p["shape"][-1] * multiplier], axis=3)
        fields = z.builtin_options("DepthwiseConv2DOptions", depthMultiplier=multiplier, **_fields(p))
        definition = it.definition(lambda x, w: convolve(x, w.swapaxes(0, 3), p))
        inputs = [it.x, it.weights, *filter(None, [it.bias])]
        return z.single_operator("DEPTHWISE_CONV_2D", inputs, [it.y], definition, fields)

    def litert_wrong(p: z.Parameters) -> str | None:
        is_packed = (p["dtype"], p["weights"]) == ("int16", "int4")
        return "its 16-bit kernel accepts 4-bit weights but does not unpack them" if is_packed else clamps_infinity(p)

    def litert_crashes(p: z.Parameters) -> list[str]:
        return ["optimized"] if p["bias"] is None and p["dtype"] != "int16" else []  # they read the absent bias

    z.make_zip_of_models(options, grids, build_model, litert_wrong=litert_wrong, litert_crashes=litert_crashes)


def _size(p: z.Parameters, filters: int) -> z.Operand:
    sides = [p["shape"][0], *transposed_sides(p), filters]
    return z.given_operand("size", "int32", sides, const=p.get("const_size", True))


@z.register_make_test_function()
def make_transpose_conv_direct_tests(options: z.Options) -> None:
    """TRANSPOSE_CONV on each type, with and without its fourth input, the bias."""
    types = [FLOAT, HYBRID, UINT8, INT8, INT16, INT16_BIAS32]
    baseline = {WINDOW: UPSAMPLING[:1], "padding": ["SAME"]}
    deep = {WINDOW: [([1, 3, 4, 72], [3, 3], [1, 1])], "padding": ["SAME"]}
    grids = [
        {WINDOW: [UPSAMPLING[i] for i in (0, 2, 5, 6)], **PADDINGS, TYPES: types},
        *arithmetic_grids(baseline, deep, types),
        baseline | {TYPES: without_bias(*types[:5])},
        baseline | {TYPES: types, "const_size": [False], "spare": [1]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        it = layer(p, p["shape"], [3, *p["window"], p["shape"][-1]])
        fields = z.builtin_options("TransposeConvOptions", **_fields(p, dilated=False), **bias_type_option(p))
        define = it.definition(lambda x, w: convolve_transposed(x, w, p))
        inputs = [_size(p, 3), it.weights, it.x, *filter(None, [it.bias])]
        return z.single_operator("TRANSPOSE_CONV", inputs, [it.y], lambda _, w, x, *b: define(x, w, *b), fields)

    z.make_zip_of_models(options, grids, build_model, litert_wrong=clamps_infinity)


def _make_3d(options: z.Options, operator: str, shape: list[int]) -> None:
    uneven = {WINDOW: [(shape, [2, 3, 2], strides) for strides in ([1, 1, 1], [2, 1, 3])], **PADDINGS}
    baseline = {WINDOW: [(shape, [2, 3, 2], [2, 1, 3])], "padding": ["SAME"]}
    grids = [
        uneven | {TYPES: [FLOAT], "dilations": [[2, 1, 1], [1, 2, 1], [1, 1, 2], [3, 2, 1]]},
        baseline | {TYPES: [FLOAT, *without_bias(FLOAT)], "activation": ACTIVATIONS},
        baseline | {TYPES: [FLOAT], "fed": ["bias", "weights_and_bias"]},
        baseline | {TYPES: [FLOAT], **SPECIAL},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        fields, channels = z.builtin_options("Conv3DOptions", **_fields(p)), p["shape"][-1]
        if operator == "CONV_3D":
            it = layer(p, p["shape"], [*p["window"], channels, 3], axis=4)
            define = it.definition(lambda x, w: convolve(x, w.transpose(4, 0, 1, 2, 3), p))
            return z.single_operator(operator, [it.x, it.weights, it.bias], [it.y], define, fields)
        it = layer(p, p["shape"], [*p["window"], 3, channels], axis=3)
        define = it.definition(lambda x, w: convolve_transposed(x, w.transpose(3, 0, 1, 2, 4), p))
        inputs = [_size(p, 3), it.weights, it.x, it.bias]
        return z.single_operator(operator, inputs, [it.y], lambda _, w, x, bias: define(x, w, bias), fields)

    z.make_zip_of_models(options, grids, build_model, litert_wrong=clamps_infinity)


@z.register_make_test_function()
def make_conv_3d_direct_tests(options: z.Options) -> None:
    """CONV_3D with dilations, each activation, and a bias that is constant, fed or absent."""
    _make_3d(options, "CONV_3D", [2, 5, 6, 4, 2])


@z.register_make_test_function()
def make_conv_3d_transpose_direct_tests(options: z.Options) -> None:
    """CONV_3D_TRANSPOSE with dilations, each activation, and a bias that is constant, fed or absent."""
    _make_3d(options, "CONV_3D_TRANSPOSE", [2, 2, 4, 3, 2])
