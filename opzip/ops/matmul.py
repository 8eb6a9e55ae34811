"""Matrix products."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from opzip.ops import paths
from opzip.ops.accuracy import Shape, Sum
from opzip.ops.call import Call, Raw
from opzip.ops.draws import layers
from opzip.ops.hybrid import lossless_rows, on_grids
from opzip.ops.integers import products
from opzip.ops.prepared import Fields
from opzip.ops.record import BIAS, DATA, WEIGHTS, Record, define
from opzip.ops.slack import of_products
from opzip.ops.weighted import BIAS_OPTION, HYBRID_OPTION, INT16_STEPS, UNSPECIFIED, finish, has_channel_scales, types
from opzip.tensors import Array


def _multiply_rows(op: Call, x: Array, weights: Array) -> Array:
    """`weights` are [unit, depth]. Rows are cut from the flattened input, unless it keeps its dimensions."""
    if op.options.weightsFormat:
        weights = _unshuffled(op, weights)
    _, depth = weights.shape
    return (x if op.options.keepNumDims else x.reshape(-1, depth)) @ weights.T


def _unshuffled(op: Call, weights: Array) -> Array:
    """SHUFFLED4x16INT8 stores uint8 weights in tiles of 4 units by 16, with their top bits flipped."""
    quantization, (units, depth) = op.inputs[1].quantization, weights.shape
    tiles = quantization.quantize(weights, "uint8").reshape(units // 4, depth // 16, 4, 16) ^ 0x80
    return np.asarray(quantization.dequantize(tiles.swapaxes(1, 2).reshape(units, depth)))


def _fully_connected(op: Call, x: Array, weights: Array, bias: Array | None = None) -> list[Array | Raw]:
    workspaces = [Raw(np.zeros(x.shape)) for _ in op.outputs[1:]]  # a kernel for shuffled weights has one
    return [finish(op, _multiply_rows(op, x, weights), bias), *workspaces]


def _multiply_batches(op: Call, a: Array, b: Array) -> Array:
    if min(a.ndim, b.ndim) < 2:
        raise ValueError("BATCH_MATMUL takes matrices")
    a, b = a.swapaxes(-1, -2) if op.options.adjX else a, b.swapaxes(-1, -2) if op.options.adjY else b
    return np.asarray(np.matmul(a, b, dtype=np.float64))


def _batch_matmul(op: Call, a: Array, b: Array) -> Array:
    product = _multiply_batches(op, a, b)
    if op.outputs[0].dtype == "int32" and not op.outputs[0].quantization:  # it counts in the products' steps
        return np.rint(product / math.prod(side.quantization.scale[0] for side in op.inputs if side.quantization))
    return product


def _batch_depth(op: Call, operands: Sequence[Shape], _: Shape) -> int:
    return operands[0][-2 if op.options.adjX else -1] if len(operands[0]) > 1 else 1


def _prepare_fully_connected(op: Call) -> Fields:
    columns, depth = op.inputs[1].shape
    rows = math.prod(op.inputs[0].shape) // depth
    return {"rows": rows, "depth": depth, "columns": columns} | products.prepare(op, columns)


def _prepare_batch_matmul(op: Call) -> Fields:
    shape = op.outputs[0].shape
    depth = _batch_depth(op, [op.inputs[0].shape], shape)
    return {"rows": shape[-2], "depth": depth, "columns": shape[-1]} | products.prepare(op, shape[-1])


def _fully_connected_version(op: Call) -> int:
    kinds, options = types(op), op.options
    is_hybrid = kinds == ("float32", "int8", "float32")
    rules = (
        (14, kinds[1] == "int2"),
        (13, kinds == ("int16", "int4", "int16")),
        (12, is_hybrid and has_channel_scales(op, 0)),
        (11, kinds == ("int16", "int8", "int16")),
        (8, op.inputs[1].sparsity is not None),
        (7, kinds == ("int16", "int16", "int16")),
        (6, len(op.inputs) == 2),
        (5, options.keepNumDims),
        (4, kinds == ("int8", "int8", "int8")),
        (10, kinds == ("int8", "int4", "int8")),
        (9, is_hybrid and options.asymmetricQuantizeInputs),
        (3, is_hybrid),
        (2, options.weightsFormat),
    )
    return next((version for version, applies in rules if applies), 1)


def _batch_matmul_version(op: Call) -> int:
    if types(op) == ("float32", "int8", "float32") and op.options.asymmetricQuantizeInputs:
        return 4
    return {"int8": 2, "int16": 3}.get(op.inputs[0].dtype, 1)


define(
    Record(
        "FULLY_CONNECTED",
        _fully_connected,
        Sum(lambda _, operands, __: math.prod(operands[1][1:])),
        (DATA, WEIGHTS, BIAS),
        "FullyConnectedOptions",
        _fully_connected_version,
        partial(products.fully_connected, _multiply_rows),
        int16_steps=INT16_STEPS,
        slack=of_products,
        unspecified=UNSPECIFIED,
        lossless=lossless_rows,
        unread=BIAS_OPTION + HYBRID_OPTION,
        prepare=_prepare_fully_connected,
        micro="AddFullyConnected",
        paths=paths.DENSE,
        draw=layers.fully_connected,
    )
)
define(
    Record(
        "BATCH_MATMUL",
        _batch_matmul,
        Sum(_batch_depth),
        (DATA, WEIGHTS),
        "BatchMatMulOptions",
        _batch_matmul_version,
        partial(products.batch_matmul, _multiply_batches),
        int16_steps=INT16_STEPS,
        slack=of_products,
        unspecified=UNSPECIFIED,
        lossless=lambda op, a, _: on_grids(op, a.swapaxes(-1, -2) if op.options.adjX else a),
        unread=HYBRID_OPTION,
        prepare=_prepare_batch_matmul,
        micro="AddBatchMatMul",
        paths=paths.BATCHED,
        draw=layers.batch_matmul,
    )
)
