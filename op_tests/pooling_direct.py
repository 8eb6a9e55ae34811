"""Pools with chosen types, scales and zero points, and L2_POOL_2D, which the converter never writes."""

from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.definitions import ACTIVATIONS, activate
from op_tests._support.windowing import (
    AT_BASELINE,
    BASELINE,
    EMPTY_BATCH,
    GEOMETRY,
    PADDINGS,
    SPECIAL,
    WINDOW,
    clamps_infinity,
    geometries,
    over_channels,
    pool,
    ramp,
    with_special,
)

TYPE = ("dtype", "zero_point")
INTEGERS = [("int8", -7), ("uint8", 131), ("int16", 0)]
FLOAT = {"dtype": ["float32"]}
GRIDS: list[dict[Any, Any]] = [
    *geometries(dtype=["uint8"], zero_point=[131]),
    {WINDOW: [BASELINE, GEOMETRY[2], GEOMETRY[6], GEOMETRY[-1]], **PADDINGS, TYPE: INTEGERS[::2]},
    AT_BASELINE | {TYPE: [("float32", z.OMITTED), *INTEGERS], "activation": ACTIVATIONS[1:]},
    AT_BASELINE | {TYPE: [("int8", -60), ("uint8", 50), ("int8", 60)], "activation": ["RELU", "RELU6"]},
    AT_BASELINE | {TYPE: [("int8", -128), ("int8", 127), ("uint8", 0), ("uint8", 255)]},
    # Past the 256 channels that some kernels take at a time.
    over_channels([8, 17, 259], [2, 3]) | {TYPE: INTEGERS[:2]},
]


def _draw(p: z.Parameters) -> z.Array:
    dtype, shape, values = p["dtype"], p["shape"], p.get("values")
    if values == "special":
        return with_special(p, shape)
    if "float" in dtype:
        return 24 * ramp(shape) ** 3  # dense near zero, yet past every activation's limits
    low, high = z.integer_limits(dtype)
    if values == "extreme":  # every other channel near the top of the type, and the rest near the bottom
        inward = z.random_values("int32", shape, 0, 9)
        return np.where(np.arange(shape[-1]) % 2, low + inward, high - inward)
    if values == "ties":  # a quarter of the means of four fall on a half, on both sides of zero
        return z.random_values(dtype, shape, -9, 9)
    return np.round((low + high) / 2 + ramp(shape) * (high - low) / 2)


def _make_pool(options: z.Options, operator: str, kind: str, grids: list[dict[Any, Any]]) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, activation = p["dtype"], p.get("activation", "NONE")
        # The type spans 32, and every activation's limits fall on a step. The kernels take one scale for both ends.
        scale = {} if "float" in dtype else {"scale": 2**-3 if "8" in dtype else 2**-11, "zero_point": p["zero_point"]}
        x = z.drawn_operand("x", dtype, lambda: _draw(p), dynamic=p.get("dynamic", False), **scale)
        fields = dict(
            zip(["filterHeight", "filterWidth", "strideH", "strideW"], p["window"] + p["strides"], strict=True)
        )
        return z.single_operator(
            operator,
            [x],
            [z.result("y", dtype, **scale)],
            lambda x: activate(pool(x, kind, p["window"], p["strides"], p["padding"]), activation),
            z.builtin_options("Pool2DOptions", padding=p["padding"], fusedActivationFunction=activation, **fields),
        )

    z.make_zip_of_models(options, grids, build_model, litert_wrong=clamps_infinity)


@z.register_make_test_function()
def make_average_pool_2d_direct_tests(options: z.Options) -> None:
    """AVERAGE_POOL_2D on each type, with activations that clamp, ties, and sums that overflow 16 bits."""
    whole_images = [([1, side, side + 1, 2], [side, side + 1], [1, 1]) for side in (7, 17, 33)]
    grids = [
        *GRIDS,
        {WINDOW: whole_images, "padding": ["VALID"], TYPE: INTEGERS, "values": ["extreme"]},
        {WINDOW: [GEOMETRY[4]], "padding": ["VALID"], TYPE: INTEGERS, "values": ["ties"]},
        AT_BASELINE | FLOAT | SPECIAL,
    ]
    _make_pool(options, "AVERAGE_POOL_2D", "average", grids)


@z.register_make_test_function()
def make_max_pool_2d_direct_tests(options: z.Options) -> None:
    """MAX_POOL_2D on each type, with activations that clamp, and windows of the type's lowest values."""
    grids = [
        *GRIDS,
        AT_BASELINE | {TYPE: INTEGERS, "values": ["extreme"]},
        AT_BASELINE | FLOAT | SPECIAL | {"holds": ["inf"]},  # the maximum with a NaN is the implementation's choice
    ]
    _make_pool(options, "MAX_POOL_2D", "max", grids)


@z.register_make_test_function()
def make_l2_pool_2d_direct_tests(options: z.Options) -> None:
    """L2_POOL_2D, the root of the mean square, over geometry, channel counts and activations."""
    grids = [
        *geometries(),
        over_channels([1, 4, 9, 17]),
        AT_BASELINE | {"activation": ["RELU_N1_TO_1", "RELU6"]},  # a ReLU cannot change a root
        AT_BASELINE | SPECIAL,
        EMPTY_BATCH,
    ]
    _make_pool(options, "L2_POOL_2D", "l2", [grid | FLOAT for grid in grids])
