"""TensorFlow operators that the converter writes as custom ops, with their attributes as options."""

from typing import Any

import numpy as np

from opzip.model.graph import Tensor
from opzip.model.options import TYPE_CODES
from opzip.ops.accuracy import EXACT
from opzip.ops.call import Call
from opzip.ops.examples import features_of
from opzip.ops.moving import axis_of, define_mover, require
from opzip.ops.record import INDICES, SHAPE, STORED, Record, define
from opzip.ops.shapes import aligned_shapes
from opzip.tensors import DTYPES, Array


def check_type_options(op: Call, **tensors: Tensor) -> None:
    """Each keyword is an option that must name its tensor's type."""
    for key, tensor in tensors.items():
        code = getattr(op.options, key, None)
        if code != TYPE_CODES[tensor.dtype]:
            raise ValueError(f"The custom option {key} is {code}, which is not the schema's {tensor.dtype}.")


def _roll(op: Call, x: Array, shifts: Array, axes: Array) -> Array:
    check_type_options(op, T=op.inputs[0], Tshift=op.inputs[1], Taxis=op.inputs[2])
    for shift, axis in zip(shifts.ravel().tolist(), axes.ravel().tolist(), strict=True):
        x = np.roll(x, shift, axis_of(axis, x.ndim))
    return x


def _broadcast_gradient_args(op: Call, first: Array, second: Array) -> list[Array]:
    """The axes over which each operand's gradient is summed. Equal shapes need no sum, even over a side of 1."""
    for tensor in op.inputs:
        check_type_options(op, T=tensor)
    differ = first.tolist() != second.tolist()
    return [np.flatnonzero((shape == 1) & differ) for shape in aligned_shapes(first, second)]


def _parse_example(
    op: Call, serialized: Array, _: Array, sparse_keys: Array, dense_keys: Array, ragged_keys: Array, *defaults: Array
) -> list[Any]:
    """The sparse features' indices, then their values, then their shapes, and then the dense features."""
    if ragged_keys.size or serialized.ndim != 1:
        raise NotImplementedError("ParseExampleV2 of ragged features, or of an example that is not in a vector")
    count = getattr(op.options, "num_sparse", None)
    if count != sparse_keys.size:
        raise ValueError(f"The custom option num_sparse is {count}, and not {sparse_keys.size}.")
    examples = list(map(features_of, serialized))

    def rows_of(key: bytes, output: Tensor) -> list[Array]:
        rows = [example.get(key, np.empty(0, DTYPES[output.dtype])) for example in examples]
        require(all(row.dtype == DTYPES[output.dtype] for row in rows), f"the feature {key!r} is not {output.dtype}")
        return rows

    indices, values, shapes, dense = [], [], [], []
    for key, output in zip(sparse_keys, op.outputs[count : 2 * count], strict=True):
        rows = rows_of(key, output)
        places = [(number, column) for number, row in enumerate(rows) for column in range(len(row))]
        indices.append(np.array(places, int).reshape(-1, 2))
        values.append(np.concatenate(rows) if rows else np.empty(0))
        shapes.append(np.array([len(rows), max(map(len, rows), default=0)]))
    for key, default, output in zip(dense_keys, defaults, op.outputs[3 * count :], strict=True):
        if -1 in (output.shape_signature or ())[1:]:
            raise NotImplementedError("ParseExampleV2 of a dense feature whose length varies")
        shape = output.shape[1:]  # the converter drops the attribute that holds it
        rows = [row if key in example else default for row, example in zip(rows_of(key, output), examples, strict=True)]
        dense.append(np.stack([row.reshape(shape) for row in rows]) if rows else np.empty((0, *shape)))
    return [*indices, *values, *shapes, *dense]


define_mover("Roll", _roll, None, custom=True)
define(Record("BroadcastGradientArgs", _broadcast_gradient_args, EXACT, (SHAPE,), custom=True))
define(Record("ParseExampleV2", _parse_example, EXACT, (STORED, *[INDICES] * 4, STORED), custom=True))
