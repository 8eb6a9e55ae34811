"""Padding with zero, with a value and with a mirror image."""

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import movers as m

_NONE = [0, 0]
_PADS = m.Geometry(
    ("shape", "paddings"),
    [([2, 3, 4, 3], [_NONE, [1, 2], [3, 0], _NONE]), ([3, 5], [[0, 1], [2, 3]])],
    [
        ([17], [[3, 1]]),
        ([1, 1], [[2, 0], [0, 3]]),
        ([2, 3], [[0, 5], [19, 0]]),  # wider than the input
        ([2, 3, 4], [[1, 0], [0, 2], [1, 1]]),
        # Kernels have a path of their own for images that are padded in height and width alone.
        *(([1, 2, 3, channels], [_NONE, [0, 1], [0, 1], _NONE]) for channels in (1, 4, 17)),
        ([1, 3, 2, 2], [_NONE, [2, 1], _NONE, _NONE]),
        ([1, 3, 2, 2], [_NONE, _NONE, [1, 2], _NONE]),
        ([1, 2, 3, 3], [_NONE, _NONE, _NONE, [0, 5]]),
        ([2, 2, 3, 2], [[2, 1], _NONE, _NONE, _NONE]),
        ([2, 3, 2, 3], [[1, 0], [0, 2], [2, 1], [1, 3]]),
        ([2, 1, 3, 2, 2], [[0, 1], [1, 1], [2, 0], _NONE, [1, 2]]),
    ],
    [([3, 4], [_NONE, _NONE]), ([0, 3], [[1, 2], _NONE]), ([0, 3], [_NONE, [1, 2]])],
)
_MIRRORS = m.Geometry(
    ("shape", "paddings", "mode"),
    [([2, 3, 4, 3], [_NONE, [1, 2], [3, 0], _NONE], "REFLECT"), ([3, 5], [[0, 1], [2, 3]], "SYMMETRIC")],
    [
        *(
            (shape, paddings, mode)
            for shape, paddings in [
                ([17], [[3, 9]]),
                ([3, 4], [[2, 2], [3, 3]]),  # the most that REFLECT allows
                ([2, 3, 4], [[1, 0], [0, 2], [1, 1]]),
                ([1, 3, 4, 9], [_NONE, [1, 1], [1, 1], _NONE]),
                ([2, 3, 2, 3], [[1, 0], [0, 2], [1, 1], [2, 1]]),
                ([2, 1, 3, 2, 2], [[0, 1], _NONE, [2, 0], _NONE, [1, 1]]),
            ]
            for mode in ("REFLECT", "SYMMETRIC")
        ),
        ([3, 4], [[3, 3], [4, 4]], "SYMMETRIC"),  # the most that it allows
        ([1, 5], [[1, 1], [0, 2]], "SYMMETRIC"),
    ],
    [([3, 4], [_NONE, _NONE], "REFLECT"), ([0, 4], [_NONE, [1, 2]], "SYMMETRIC")],
)


def _only_padding(p: z.Parameters) -> str | None:
    return "an empty input leaves only padding" if 0 in p["shape"] else None


@z.register_make_test_function()
def make_pad_tests(options: z.Options) -> None:
    """PAD on each side of each axis, with int32 and int64 paddings."""
    grids, build = m.graph_grids(_PADS, f"{m.PLAIN} bool", "int32 int64"), m.graph(tf.pad, "paddings")
    z.make_zip_of_tests(options, grids, build, expected_ops=["PAD"], constant_output=_only_padding)


@z.register_make_test_function()
def make_pad_direct_tests(options: z.Options) -> None:
    """PAD in every type of data and of paddings. It pads with the zero point."""
    grids = m.model_grids(_PADS, f"{m.BYTES} bool float16 bfloat16", "int32 int64 int16 int8")
    grids += [
        grids[0] | m.EXTREME_ZERO_POINTS,
        grids[0] | {("dtype", "zero_point"): [("int8", z.OMITTED), ("int16", z.OMITTED)]},
    ]
    z.make_zip_of_models(options, grids, m.model("PAD", "paddings"), constant_output=_only_padding)


@z.register_make_test_function()
def make_padv2_tests(options: z.Options) -> None:
    """PADV2 with a constant and a fed value."""

    def build(p: z.Parameters) -> z.Graph:
        x, paddings = m.data(p), m.index(p, "paddings")
        # The converter makes a PAD of a zero.
        value = p.get("value", -2.7 if p["dtype"].is_floating else 77)
        fill = z.given_tensor("value", p["dtype"], value, const=p["const"])
        return [x, paddings, fill], [tf.raw_ops.PadV2(input=x, paddings=paddings, constant_values=fill)]

    # The converter would leave the value in float32 beside quantized data, so quantization is left to the direct set.
    grids = m.graph_grids(_PADS, f"{m.PLAIN} uint8 bool", "int32 int64", modes=())
    grids.append(grids[0] | _PADS.axis() | {"values": ["special"], "value": [-np.inf, np.nan], "const": [False]})
    z.make_zip_of_tests(options, grids, build, expected_ops=["PADV2"], constant_output=_only_padding)


@z.register_make_test_function()
def make_padv2_direct_tests(options: z.Options) -> None:
    """PADV2 in every type of data and of paddings."""

    def build(p: z.Parameters) -> z.DirectModel:
        value = m.data_operand(p, p.get("value_shape", []), "value", const=True)
        if p["dtype"] == "bool":
            value = z.given_operand("value", "bool", True, const=True)
        return m.moved(p, "PADV2", [m.data_operand(p), m.index_operand(p, "paddings"), value])

    grids = m.model_grids(_PADS, f"{m.BYTES} bool float16 bfloat16", "int32 int64 int16 int8")
    grids += [
        grids[0] | m.EXTREME_ZERO_POINTS | {"value_shape": [[1]]},
        grids[1] | {("dtype", "zero_point"): [("int8", 40)]},
    ]
    z.make_zip_of_models(options, grids, build, constant_output=_only_padding)


@z.register_make_test_function()
def make_mirror_pad_tests(options: z.Options) -> None:
    """MIRROR_PAD in both modes, up to the widest padding that each allows."""
    grids = m.graph_grids(_MIRRORS, m.BYTES, "int32 int64")
    z.make_zip_of_tests(options, grids, m.graph(tf.pad, "paddings", mode="mode"), expected_ops=["MIRROR_PAD"])


@z.register_make_test_function()
def make_mirror_pad_direct_tests(options: z.Options) -> None:
    """MIRROR_PAD in every type."""
    grids = m.model_grids(_MIRRORS, m.ANY_WIDTH, "int32 int64")
    z.make_zip_of_models(options, grids, m.model("MIRROR_PAD", "paddings", mode="mode"))
