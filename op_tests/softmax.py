"""Softmax and its logarithm."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import pointwise
from op_tests._support.common import CHANNELS, INT8_MODES, MODES, RANKS
from op_tests._support.pairs import BYTES, QUANTIZED, zero_point_for
from op_tests._support.pointwise import RESIZED, input_tensor

# Rows that are short, long, nearly level, and so steep that most terms vanish.
_ROWS = [([9, 2], 8), ([2, 3, 2, 7], 8), ([4, 16], 11.3), ([5, 6], 0.7), ([8, 5], 60)]
_LONG_ROWS = [([3, 33], 14), ([2, 300], 200)]


def _softmax(options: z.Options, operator: str, function: Callable[..., tf.Tensor], modes: list[str]) -> None:
    axes = [([3, 7], 0), ([2, 5, 3], 1), ([2, 5, 3], -3), ([2, 3, 4, 5], 1), ([2, 3, 4, 5], -2)]
    grids = [
        {"shape": [*RANKS[1:], *([5, size] for size in CHANNELS), [2, 1001]]},
        RESIZED,
        # Nearly level, and so far from zero that exp(x) overflows or vanishes unless the maximum is subtracted.
        {"shape": [[4, 9]], "range": [(-0.01, 0.01), (-40, 40), (95, 105), (-115, -105)]},
        {"shape": [[4, 9]], "values": ["special"], "kind": ["masked", "nan"]},
        {**z.quantized("float", *modes), ("shape", "axis"): axes},
        {**z.quantized(*modes), "shape": [[13], [9, 2], [3, 16], [2, 3, 4, 5]]},
        {**z.quantized(*modes), "shape": [[6, 7]], "range": [(-0.5, 1), (-12, 12)]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        if p.get("values"):
            values = z.random_values(tf.float32, p["shape"])
            values[[0, 1, 1], [0, 4, 8]] = -np.inf if p["kind"] == "masked" else np.nan  # the other rows are clean
            x = z.given_tensor("x", tf.float32, values)
        else:
            x = input_tensor(p)
        return [x], [function(x, axis=p.get("axis", -1))]

    z.make_zip_of_tests(
        options,
        grids,
        build_graph,
        expected_ops=[operator],
        constant_output=lambda p: "each row has one element" if p["shape"][-1] == 1 else None,
    )


@z.register_make_test_function()
def make_softmax_tests(options: z.Options) -> None:
    """Softmax along each axis, of rows that are long, level, far from zero or masked."""
    _softmax(options, "SOFTMAX", tf.nn.softmax, MODES)


@z.register_make_test_function()
def make_log_softmax_tests(options: z.Options) -> None:
    """The logarithm of softmax, which must stay finite where the softmax itself vanishes."""
    _softmax(options, "LOG_SOFTMAX", tf.nn.log_softmax, INT8_MODES)


def _logits(p: z.Parameters) -> z.Operand:
    dtype, span = p["dtype"], p["span"]
    if "float" in dtype:
        return z.random_operand("x", dtype, p["shape"], -span / 2, span / 2)
    low, high = z.integer_limits(dtype)
    return z.random_operand("x", dtype, p["shape"], scale=span / (high - low), zero_point=zero_point_for(dtype, 23))


@z.register_make_test_function()
def make_softmax_direct_tests(options: z.Options) -> None:
    """Each pair of types, with a beta other than 1, which the converter never writes."""
    types = [*((dtype, dtype) for dtype in QUANTIZED), ("int8", "int16"), ("uint8", "int16"), ("float16", "float16")]
    grids = [
        {("dtype", "output_type"): types, ("shape", "span"): _ROWS, "beta": [1.0]},
        {("dtype", "output_type"): types[:2], ("shape", "span"): _LONG_ROWS, "beta": [1.0]},
        {
            ("dtype", "output_type"): [*types, ("float32", "float32")],
            "shape": [[5, 9]],
            "span": [6],
            "beta": [0.3, 2.5],
        },
        # Steps so coarse that a kernel's cut-off for small terms falls on the largest one, or next to it.
        {
            ("dtype", "output_type"): [types[i] for i in (0, 1, 3)],
            "shape": [[20, 60]],
            "span": [1200, 2500, 5000],
            "beta": [1.0],
        },
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["output_type"]
        scale, zero_point = pointwise.PROBABILITY.get(dtype, (None, 0))
        if dtype == "int16" and p["dtype"] != dtype:
            scale, zero_point = 2**-16, -32768  # from 8 bits, the output spans its whole type
        y = z.result("y", dtype, scale=scale, zero_point=zero_point)
        return z.single_operator("SOFTMAX", [_logits(p)], [y], options=z.builtin_options(beta=p["beta"]))

    z.make_zip_of_models(options, grids, build_model, tolerance=pointwise.half_tolerance)
    lone = {("dtype", "output_type"): types[:4], "shape": [[5, 1]], "span": [6], "beta": [1.0]}
    z.make_zip_of_models(options, [lone], build_model, constant_output="A probability of 1 saturates the type.")


@z.register_make_test_function()
def make_log_softmax_direct_tests(options: z.Options) -> None:
    """Quantized LOG_SOFTMAX, which saturates at -16."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        y = z.result("y", p["dtype"], scale=2**-4, zero_point=zero_point_for(p["dtype"], 127))
        return z.single_operator("LOG_SOFTMAX", [_logits(p)], [y])

    z.make_zip_of_models(options, [{"dtype": BYTES, ("shape", "span"): _ROWS + _LONG_ROWS}], build_model)
