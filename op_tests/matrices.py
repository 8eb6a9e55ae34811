"""Diagonals and bands of matrices, and sparse constants."""

from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

import zip_test_utils as z
from op_tests._support import movers as m
from op_tests._support.common import SIGNED
from op_tests._support.sparsity import dense_level, sparse_level

_DTYPES = [tf.float32, tf.int8, tf.uint8, tf.int16, tf.int32, tf.int64]
# Square, wide and tall, with one row or column, and in batches.
_MATRICES = [[1, 1], [5, 5], [3, 7], [7, 3], [1, 6], [6, 1], [3, 4, 2], [2, 3, 2, 5], [2, 1, 3, 3, 2], [17, 33]]
_ZERO_POINTS = [("int8", 0), ("int8", -128), ("int8", 37), ("uint8", 0), ("uint8", 128), ("int16", 0)]
_QUANTIZED = [{("dtype", "zero_point"): _ZERO_POINTS}]


def _operand(name: str, p: z.Parameters, shape: list[int], **how: Any) -> tf.Tensor:
    """Integers span their type, so that a copy of the wrong width shows."""
    dtype = p["dtype"]
    if p.get("values") == "special":
        return z.given_tensor(name, dtype, np.resize(np.random.permutation(z.special_values(dtype)), shape), **how)
    limits = (dtype.min, dtype.max) if dtype.is_integer else ()
    return z.random_tensor(name, dtype, shape, *limits, dynamic=p.get("dynamic", False), **how)


@z.register_make_test_function()
def make_matrix_diag_tests(options: z.Options) -> None:
    """Matrices from their diagonals. The zeros around NaN and infinities stay zeros."""
    grids = [
        {"dtype": _DTYPES, "shape": [[6], [2, 3, 4]]},
        {"dtype": [tf.float32], "shape": [[1], [33], [4, 1], [1, 5], [2, 3, 2, 3], [2, 1, 2, 2, 3]]},
        {"dtype": [tf.float32], "shape": [[3, 4], [0, 3], [2, 0]], "dynamic": [True]},
        {"dtype": [tf.float32], "shape": [[10]], "values": ["special"]},
    ]

    def build(p: z.Parameters) -> z.Graph:
        diagonal = _operand("diagonal", p, p["shape"])
        return [diagonal], [tf.linalg.diag(diagonal)]

    z.make_zip_of_tests(options, grids, build, expected_ops=["MATRIX_DIAG"])


@z.register_make_test_function()
def make_matrix_diag_direct_tests(options: z.Options) -> None:
    """Quantized diagonals, around which the zeros are the zero point."""

    def build(p: z.Parameters) -> z.DirectModel:
        return m.moved(p, "MATRIX_DIAG", [m.data_operand(p, [2, 5], "diagonal")])

    z.make_zip_of_models(options, _QUANTIZED, build)


@z.register_make_test_function()
def make_matrix_set_diag_tests(options: z.Options) -> None:
    """A new diagonal for square, wide and tall matrices."""
    floats: dict[Any, Any] = {"dtype": [tf.float32], "const": [None]}
    grids = [
        {"dtype": _DTYPES, "shape": [[2, 3, 5], [2, 5, 3]], "const": [None]},
        {**floats, "shape": _MATRICES},
        {**floats, "shape": [[2, 4, 3]], "const": ["matrices", "diagonal"]},
        {**floats, "shape": [[2, 3, 4], [0, 3, 4], [2, 0, 3]], "dynamic": [True]},
        {**floats, "shape": [[10, 11]], "values": ["special"]},
    ]

    def build(p: z.Parameters) -> z.Graph:
        shapes = {"matrices": p["shape"], "diagonal": [*p["shape"][:-2], min(p["shape"][-2:])]}
        inputs = [_operand(name, p, shape, const=p["const"] == name) for name, shape in shapes.items()]
        return inputs, [tf.linalg.set_diag(*inputs)]

    z.make_zip_of_tests(options, grids, build, expected_ops=["MATRIX_SET_DIAG"])


@z.register_make_test_function()
def make_matrix_set_diag_direct_tests(options: z.Options) -> None:
    """Quantized matrices and diagonals that share a scale and a zero point."""

    def build(p: z.Parameters) -> z.DirectModel:
        return m.moved(
            p, "MATRIX_SET_DIAG", [m.data_operand(p, [2, 5, 4], "matrices"), m.data_operand(p, [2, 4], "diagonal")]
        )

    z.make_zip_of_models(options, _QUANTIZED, build)


@z.register_make_test_function()
def make_eye_tests(options: z.Options) -> None:
    """Identity matrices of a size that is fed: square if no columns are given, and else filled and then set."""
    sizes = [(4, None), (1, None), (0, None), (3, 3), (2, 5), (5, 2), (1, 4), (3, 0)]
    grids = [
        {"dtype": [tf.float32], ("rows", "columns"): sizes, "batch": [None, [2, 3]]},
        {"dtype": [tf.int32, tf.int64], ("rows", "columns"): [(5, None), (3, 4)], "batch": [None, [2]]},
    ]

    def build(p: z.Parameters) -> z.Graph:
        sides = [z.given_tensor(key, tf.int32, p[key]) for key in ("rows", "columns") if p[key] is not None]
        return sides, [tf.eye(*sides, batch_shape=p["batch"], dtype=p["dtype"])]

    z.make_zip_of_tests(
        options,
        grids,
        build,
        expected_ops=lambda p: ["FILL", "MATRIX_DIAG" if p["columns"] is None else "MATRIX_SET_DIAG"],
        constant_output=lambda p: "each matrix is a single 1" if (p["rows"], p["columns"]) == (1, None) else None,
    )


@z.register_make_test_function()
def make_matrix_band_part_tests(options: z.Options) -> None:
    """Bands that the converter builds from comparisons and a selection. A negative width keeps that whole side."""
    bands = [(0, 0), (-1, 0), (0, -1), (1, 2), (2, -1), (9, 1)]
    floats: dict[Any, Any] = {"dtype": [tf.float32], "index_dtype": [tf.int64], "const": [False]}
    band: dict[Any, Any] = {("lower", "upper"): [(1, 0)]}
    grids = [
        {**floats, "shape": [[2, 9, 6]], ("lower", "upper"): bands, "const": [False, True]},
        {**floats, "dtype": [tf.float32, *SIGNED], "index_dtype": [tf.int32, tf.int64], "shape": [[4, 5]], **band},
        {**floats, "shape": _MATRICES[1:-1], **band},
        {**floats, "index_dtype": [tf.int32, tf.int64], "shape": [[2, 4, 5]], **band, "dynamic": [True]},
        {**floats, "shape": [[6, 7]], ("lower", "upper"): [(2, 1)], "values": ["special"]},
    ]

    def build(p: z.Parameters) -> z.Graph:
        x = _operand("x", p, p["shape"])
        widths = [z.given_tensor(key, p["index_dtype"], p[key], const=p["const"]) for key in ("lower", "upper")]
        return [x, *widths], [tf.linalg.band_part(x, *widths)]

    def selection(p: z.Parameters) -> list[str]:
        return ["SELECT_V2" if len(p["shape"]) > 2 or p["dtype"] in (tf.int8, tf.int16) else "SELECT"]

    z.make_zip_of_tests(options, grids, build, expected_ops=selection)


def _compressed(dense: z.Array, p: z.Parameters) -> tuple[Any, z.Array]:
    """The schema's sparsity parameters and the stored values. A level of `formats` is D, dense, or S, sparse."""
    blocks = dict(p["blocks"])  # from an axis to the block's side along it
    split = dense.reshape(
        [part for axis, side in enumerate(dense.shape) for part in (side // blocks.get(axis, 1), blocks.get(axis, 1))]
    )
    inner = [2 * axis + 1 for axis in blocks]
    leading = [*(2 * axis for axis in p["order"]), *inner]
    levels = np.moveaxis(split, leading, range(len(leading))).reshape([split.shape[axis] for axis in leading])
    stored, metadata = levels[None], []
    for kind, side in zip(p["formats"], levels.shape, strict=True):
        kept = stored.reshape(len(stored), side, -1).any(axis=2) | (kind == "D")
        stored = stored[kept]
        metadata.append(dense_level(side) if kind == "D" else sparse_level(kept, p["index_dtype"]))
    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder = [*p["order"], *range(dense.ndim, levels.ndim)]
    sparsity.blockMap, sparsity.dimMetadata = list(blocks), metadata
    return sparsity, stored


@z.register_make_test_function()
def make_densify_tests(options: z.Options) -> None:
    """Sparse constants by rows, by columns and in blocks, with each width of index, read twice."""
    layout = "shape", "order", "formats", "blocks"
    common = [([6, 8], [0, 1], "DS", []), ([6, 16], [0, 1], "DSD", [(1, 4)])]
    others = [
        ([40], [0], "S", []),
        *(([7, 9], order, formats, []) for order in ([0, 1], [1, 0]) for formats in ("DD", "DS", "SD", "SS")),
        ([8, 9], [0, 1], "DSDD", [(0, 2), (1, 3)]),
        ([8, 9], [1, 0], "DSDD", [(0, 2), (1, 3)]),
        ([8, 5], [0, 1], "DSD", [(0, 4)]),
        ([3, 4, 5], [2, 0, 1], "SDS", []),
        ([4, 2, 3, 6], [0, 1, 2, 3], "DDDS", []),
    ]
    grids = [
        {"dtype": ["float32", "float16", "int8"], layout: common, "index_dtype": ["uint8", "uint16", "int32"]},
        {"dtype": ["float32"], layout: common + others, "index_dtype": ["int32"], "consumed": [True]},
        {"dtype": ["float32"], layout: [([5, 300], [0, 1], "DS", [])], "index_dtype": ["uint16"], "consumed": [True]},
    ]

    def build(p: z.Parameters) -> z.DirectModel:
        dtype, shape = p["dtype"], p["shape"]
        dense = z.random_values(dtype, shape) * (np.random.rand(*shape) < 0.3)
        dense[1], dense.flat[-1] = 0, 3  # an empty row, and the very last element
        scale = 0.05 if dtype == "int8" else None
        x = z.given_operand("x", dtype, dense, scale=scale, const=True, sparse=_compressed(dense, p))
        y = z.result("y", dtype, shape, scale=scale)
        if not p.get("consumed"):
            return z.single_operator("DENSIFY", [x], [y], invocations=2)
        # As in a real model, where a runtime may fold DENSIFY into the operator that follows.
        offset, total = z.random_operand("offset", dtype, shape), z.result("total", dtype)
        nodes = [z.Node("DENSIFY", [x], [y]), z.Node("ADD", [offset, y], [total], z.builtin_options())]
        return z.DirectModel([x, offset], [total], nodes, invocations=2)

    z.make_zip_of_models(options, grids, build, expected_ops=["DENSIFY"])
