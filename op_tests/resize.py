"""Bilinear and nearest-neighbour resizing, on both routes."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import CHANNELS
from op_tests._support.windowing import ALL_STATIC, INTEGER_ENDS

RESIZE = ("shape", "size")
SAMPLINGS: dict[Any, Any] = {"sampling": ["legacy", "align_corners", "half_pixel_centers"]}
# Every ratio here is a short binary fraction, with corners aligned or not, so fixed-point coordinates are exact.
EVEN_RATIOS = [([2, 3, 5, 2], [2, 2]), ([1, 4, 9, 3], [1, 3]), ([2, 1, 1, 3], [4, 3]), ([1, 3, 4, 2], [3, 4])]
RATIOS = [
    ([2, 3, 4, 2], [6, 8]),  # doubling has kernels of its own
    ([1, 2, 3, 3], [8, 9]),
    ([1, 3, 5, 2], [7, 4]),  # up on one axis and down on the other
    ([2, 7, 4, 1], [3, 11]),
    ([1, 8, 6, 3], [4, 3]),
    ([1, 1, 6, 2], [3, 5]),
    *EVEN_RATIOS,
]


def _flags(p: z.Parameters) -> tuple[bool, bool]:
    return p["sampling"] == "align_corners", p["sampling"] == "half_pixel_centers"


def _make_resize(options: z.Options, function: Callable[..., Any], operator: str, more: list[Any]) -> None:
    grids = [
        {RESIZE: RATIOS[2:4], **SAMPLINGS, "const_size": [False]},
        {RESIZE: RATIOS[2:3], **SAMPLINGS, "dynamic": [[0], [0, 1, 2]]},
        {RESIZE: [([1, 3, 5, n], [2, 2]) for n in CHANNELS], "sampling": ["half_pixel_centers"], **INTEGER_ENDS},
        *more,
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.random_tensor("x", tf.float32, p["shape"], dynamic=p.get("dynamic", False))
        size = z.given_tensor("size", tf.int32, p["size"], const=p.get("const_size", True))
        aligned, centred = _flags(p)
        return [x, size], [function(x, size, align_corners=aligned, half_pixel_centers=centred)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=[operator])


@z.register_make_test_function()
def make_resize_bilinear_tests(options: z.Options) -> None:
    """RESIZE_BILINEAR up and down, by whole and fractional ratios, with each way of placing samples."""
    grids = [
        {RESIZE: RATIOS, **SAMPLINGS, **z.quantized("float", "int8", "int8_io")},
        {RESIZE: EVEN_RATIOS, **SAMPLINGS, **z.quantized("16x8", "16x8_io")},
    ]
    _make_resize(options, tf.compat.v1.image.resize_bilinear, "RESIZE_BILINEAR", grids)


@z.register_make_test_function()
def make_resize_nearest_neighbor_tests(options: z.Options) -> None:
    """RESIZE_NEAREST_NEIGHBOR up and down, by whole and fractional ratios, with each way of placing samples."""
    grids = [{RESIZE: RATIOS, **SAMPLINGS, **ALL_STATIC}]
    _make_resize(options, tf.compat.v1.image.resize_nearest_neighbor, "RESIZE_NEAREST_NEIGHBOR", grids)


@z.register_make_test_function()
def make_nearest_upsample_tests(options: z.Options) -> None:
    """Upsampling spelled as a reshape, a product with ones and a reshape, as detection models do."""
    grid = {"shape": [[1, 3, 4, 2], [2, 2, 5, 9]], "factors": [[2, 2], [3, 2], [1, 4]], **z.quantized("float", "int8")}

    def build_graph(p: z.Parameters) -> z.Graph:
        (batch, height, width, channels), (down, across) = p["shape"], p["factors"]
        x = z.random_tensor("x", tf.float32, p["shape"])
        copies = tf.reshape(x, [batch, height, 1, width, 1, channels]) * tf.ones([1, 1, down, 1, across, 1])
        return [x], [tf.reshape(copies, [batch, height * down, width * across, channels])]

    z.make_zip_of_tests(options, [grid], build_graph, expected_ops=["RESHAPE", "MUL"])


def _make_direct(options: z.Options, operator: str, grids: list[Any]) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        scale = {} if "float" in dtype else {"scale": 0.037, "zero_point": p.get("zero_point", 0)}
        x = z.random_operand("x", dtype, p["shape"], **scale)
        size = z.given_operand("size", "int32", p["size"], const=p.get("const_size", True))
        aligned, centred = _flags(p)
        flags = z.builtin_options(alignCorners=aligned, halfPixelCenters=centred)
        return z.single_operator(operator, [x, size], [z.result("y", dtype, **scale)], options=flags)

    extreme = {("dtype", "zero_point"): [("int8", -128), ("int8", 127), ("uint8", 255)]}
    grids = [*grids, {RESIZE: RATIOS[:1], "sampling": ["half_pixel_centers"], **extreme, "const_size": [False, True]}]
    z.make_zip_of_models(options, grids, build_model)


LONG_ROW = [([1, 2, 37, 1], [2, 101])]  # long enough for an error in the ratio to add up


@z.register_make_test_function()
def make_resize_bilinear_direct_tests(options: z.Options) -> None:
    """RESIZE_BILINEAR on each type, with values that span it."""
    grids = [
        {RESIZE: RATIOS, **SAMPLINGS, "dtype": ["uint8"]},
        {RESIZE: [RATIOS[2], *EVEN_RATIOS[:2]], **SAMPLINGS, "dtype": ["int16"]},
        {RESIZE: LONG_ROW, **SAMPLINGS, "dtype": ["float32", "uint8", "int8"]},
    ]
    _make_direct(options, "RESIZE_BILINEAR", grids)


@z.register_make_test_function()
def make_resize_nearest_neighbor_direct_tests(options: z.Options) -> None:
    """RESIZE_NEAREST_NEIGHBOR on each type, with values that span it."""
    grids = [
        {RESIZE: RATIOS, **SAMPLINGS, "dtype": ["uint8"]},
        {RESIZE: LONG_ROW, **SAMPLINGS, "dtype": ["float32", "uint8", "int8", "int16", "float16"]},
    ]
    _make_direct(options, "RESIZE_NEAREST_NEIGHBOR", grids)
