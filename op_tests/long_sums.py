"""Sums that pass the limits of float16, int16 and int32 on their way, and rows longer than a 16-bit counter."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support import specimens
from op_tests._support.specimens import Data, Use, record, use

_VALID: dict[str, Any] = {"padding": "VALID", "strideH": 1, "strideW": 1}
# The deeper passes int32 with int16 terms, but not with products of uint8 and int8.
_DEEP, _DEEPER = 1_024, 66_000


def _side(terms: int) -> list[int]:
    """Of an image that has this many pixels."""
    return [terms // 8, 8] if terms == _DEEP else [264, terms // 264]


# Each sums `n` terms along its operand's longest axes.
_SUMS: dict[str, Callable[[int], Use]] = {
    **dict.fromkeys(["SUM", "MEAN"], lambda n: use(Data([n]), [0])),
    "AVERAGE_POOL_2D": lambda n: use(
        Data([1, *_side(n), 1]), filterHeight=_side(n)[0], filterWidth=_side(n)[1], **_VALID
    ),
    "L2_POOL_2D": lambda n: _SUMS["AVERAGE_POOL_2D"](n),
    "L2_NORMALIZATION": lambda n: use(Data([1, n])),
    "SOFTMAX": lambda n: use(Data([1, n]), beta=1),
    "LOG_SOFTMAX": lambda n: use(Data([1, n])),
    "CUMSUM": lambda n: use(Data([n]), 0),
    "SEGMENT_SUM": lambda n: use(Data([n]), np.zeros(n, np.int32)),
    "UNSORTED_SEGMENT_SUM": lambda n: use(Data([n]), np.zeros(n, np.int32), 1),
    "SCATTER_ND": lambda n: use(np.zeros([n, 1], np.int32), Data([n]), [1]),
    "FULLY_CONNECTED": lambda n: use(Data([1, n]), Data([2, n]), Data([2])),
    "BATCH_MATMUL": lambda n: use(Data([1, n]), Data([2, n]), adjY=True),
    "CONV_2D": lambda n: use(Data([1, 2, 2, n // 4]), Data([2, 2, 2, n // 4]), Data([2]), **_VALID),
    "DEPTHWISE_CONV_2D": lambda n: use(
        Data([1, *_side(n), 1]), Data([1, *_side(n), 2]), Data([2]), depthMultiplier=2, **_VALID
    ),
    "TRANSPOSE_CONV": lambda n: use([1, 1, 1, 2], Data([2, 1, 1, n]), Data([1, 1, 1, n]), Data([2]), **_VALID),
    "CONV_3D": lambda n: use(Data([1, 1, 2, 2, n // 4]), Data([1, 2, 2, n // 4, 2]), Data([2]), strideD=1, **_VALID),
    "CONV_3D_TRANSPOSE": lambda n: use(
        [1, 1, 1, 1, 2], Data([1, 1, 1, 2, n]), Data([1, 1, 1, 1, n]), Data([2]), strideD=1, **_VALID
    ),
}
_LAYERS = ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"]
# The size of a term. Floats are whole, so that a float32 sum is exact in any order.
_TOPS = {"float32": 200, "int8": 127, "uint8": 255, "int16": 32_767, "int32": 2**20, "int64": 2**40}


def _terms(p: z.Parameters, position: int, data: Data, dtype: str) -> z.Array:
    """Of one sign, or of the other towards the end, so that the sum `returns` within the limit that it passed."""
    role = record(p["operator"]).role(position)
    if role is z.BIAS:
        return z.random_values("int32", data.shape, 1000, 2000)
    top = 3 if role is z.WEIGHTS and dtype == "float32" else p.get("top", _TOPS[dtype])
    terms = z.random_values("int64", data.shape, top - 2, top)
    if role is z.WEIGHTS:  # the second filter's sums are negative, and smaller
        filters = 0 if data.shape[0] == 2 else max(axis for axis, side in enumerate(data.shape) if side == 2)
        terms.swapaxes(0, filters)[1] //= -2
    elif p.get("returns"):
        terms.reshape(-1)[terms.size * 5 // 8 :] *= -1
    return terms


def _sum(p: z.Parameters) -> z.DirectModel:
    name, dtype = p["operator"], p["dtype"]
    plain = _SUMS[name](p["terms"])
    operands = list(plain.operands)
    if dtype == "int16" and record(name).is_weighted and name != "BATCH_MATMUL":
        operands[1] = replace(operands[1], dtype="int8")
        operands[-1:] = [replace(operands[-1], dtype="int64")] if p["bias"] else [None] * (name == "FULLY_CONNECTED")
    return specimens.build(
        name, replace(plain, operands=operands), dtype, lambda *operand: _terms(p, *operand), share=1.5
    )


@z.register_make_test_function()
def make_long_sums_tests(options: z.Options) -> None:
    """Every operator that accumulates, on terms that do not cancel until the sum has outgrown a narrow accumulator."""
    means, sums = ["MEAN", "AVERAGE_POOL_2D"], ["SUM", "CUMSUM", "SEGMENT_SUM", "UNSORTED_SEGMENT_SUM", "SCATTER_ND"]
    deep: dict[str, Any] = {"terms": [_DEEP], "returns": [z.OMITTED, True]}
    grids = [
        {**deep, "operator": [name for name in _SUMS if "SOFTMAX" not in name], "dtype": ["float32"]},
        {**deep, "operator": ["SUM", *means, "L2_NORMALIZATION", *_LAYERS, "BATCH_MATMUL"], "dtype": ["int8"]},
        {"terms": [_DEEP], "operator": ["SUM", *means, "L2_NORMALIZATION", *_LAYERS], "dtype": ["uint8"]},
        {**deep, "operator": ["SUM", *means, "BATCH_MATMUL"], "dtype": ["int16"]},
        {**deep, "operator": _LAYERS, "dtype": ["int16"], "bias": [True]},
        {**deep, "operator": [name for name in _LAYERS if name != "CONV_2D"], "dtype": ["int16"], "bias": [False]},
        {**deep, "operator": sums, "dtype": ["int32"]},
        {**deep, "operator": ["SUM", "MEAN", "CUMSUM", "SCATTER_ND"], "dtype": ["int64"]},
        {**deep, "operator": ["MEAN"], "dtype": ["int32"], "top": [2**30]},
        {"terms": [_DEEP, 9_000], "operator": ["SOFTMAX", "LOG_SOFTMAX"], "dtype": ["float32", "int8", "uint8"]},
        {"terms": [_DEEPER], "operator": ["SUM", *means], "dtype": ["float32", "int8", "uint8", "int16"]},
        {"terms": [_DEEPER], "operator": ["FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D"], "dtype": ["float32", "int8"]},
    ]
    z.make_zip_of_models(
        options,
        grids,
        _sum,
        constant_output=lambda p: "the shares of a long row are alike" if record(p["operator"]).fixed_output else None,
    )


_ROWS: dict[str, Use] = {
    **dict.fromkeys(["REDUCE_MAX", "REDUCE_MIN"], use(Data([_DEEPER]), [0])),
    **dict.fromkeys(["REDUCE_ANY", "REDUCE_ALL"], use(Data([_DEEPER]), [0])),
    **dict.fromkeys(["ARG_MAX", "ARG_MIN"], use(Data([_DEEPER]), [0], results=["int32"], outputType="int32")),
    "TOPK_V2": use(Data([_DEEPER]), 1, results=[None, "int32"]),
    "WHERE": use(Data([_DEEPER]), results=["int64"]),
    "GATHER": use(Data([_DEEPER]), [_DEEPER - 9, 2**15, 2**16]),
    "REDUCE_PROD": use(Data([_DEEPER]), [0]),
    "MAX_POOL_2D": _SUMS["AVERAGE_POOL_2D"](_DEEPER),
    "SOFTMAX": use(Data([1, _DEEPER]), beta=1),
    "LOG_SOFTMAX": use(Data([1, _DEEPER])),
}


@z.register_make_test_function()
def make_long_rows_tests(options: z.Options) -> None:
    """Searches and reductions of a row in which the one value that matters lies past place 65,536."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        name = p["operator"]

        def fill(_: int, data: Data, dtype: str) -> z.Array:
            usual, odd = (1, 0) if name in ("REDUCE_ALL", "ARG_MIN") else (int(dtype != "bool"), 9)
            if name == "REDUCE_MIN":  # so that zeros do not pass
                usual, odd = 9, 2
            if "SOFTMAX" in name:  # so far apart that all the rest weigh less than the one
                usual, odd = (-128, 127) if dtype == "int8" else (-6, 7)
            row = np.full(math.prod(data.shape), usual)
            row[-9] = odd
            return row.reshape(data.shape)

        return specimens.build(name, _ROWS[name], p["dtype"], fill)

    z.make_zip_of_models(options, [specimens.typed(_ROWS)], build_model)
