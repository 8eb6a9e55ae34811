"""Sparse and quantized constants, against LiteRT's kernels."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given
from hypothesis import strategies as st
from schema_models import run_on_litert, sparse_constants

from opzip.model.graph import ABSENT, Blockwise, Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.read import read_model
from opzip.model.values import real_values
from opzip.model.write import write_model
from opzip.tensors import Quantization, as_array, integer_limits, to_raw


def through_a_file(tensors, inputs, operator):
    content = write_model(Model([Subgraph(tensors, inputs, operator.outputs, [operator])]))
    return content, read_model(content).main


def constant(values, dtype, **fields):
    array = as_array(values, dtype)
    return Tensor("constant", dtype, array.shape, to_raw(array), **fields)


@given(sparse_constants(), st.sampled_from(["float32", "int8"]))
def test_a_sparse_constant_is_what_densify_gives(sparse, dtype):
    dense, sparsity, stored = sparse
    scale = Quantization((0.5,), (3,)) if dtype == "int8" else None
    x = Tensor("x", dtype, dense.shape, to_raw(as_array(stored, dtype)), scale, sparsity=sparsity)
    content, main = through_a_file([x, Tensor("y", dtype, dense.shape)], (), Operator("DENSIFY", (0,), (1,)))
    assert main.tensors[0].constant().tolist() == dense.tolist()
    # LiteRT wants some values, and takes the block map and the blocks' axes in rising order only.
    inner = list(sparsity.traversalOrder[dense.ndim :])
    if stored.size and inner == sorted(inner) and sparsity.blockMap == sorted(sparsity.blockMap):
        assert run_on_litert(content, [])[0].tolist() == dense.tolist()


def test_a_sparse_index_outside_the_shape_is_refused():
    level = schema.DimensionMetadataT()
    level.format = schema.DimensionType.SPARSE_CSR
    level.arraySegments, level.arrayIndices = schema.Int32VectorT([0, 1]), schema.Int32VectorT([-1])
    tensor = Tensor("x", "int8", (4,), b"\1", sparsity=schema.SparsityParametersT([0], None, [level]))
    with pytest.raises(ValueError, match="outside its 4 places"):
        tensor.constant()


def blockwise_weights(dtype):
    random, (low, high) = np.random.default_rng(0), integer_limits(dtype)
    weights = constant(random.integers(low, high + 1, (5, 96)), dtype, blockwise=Blockwise(1, ABSENT, 32))
    return [weights, constant(random.uniform(0.1, 2, (5, 3)), "float16")]


@pytest.mark.parametrize("dtype", ["int4", "int2"])
def test_blockwise_values_are_what_embedding_lookup_gives(dtype):
    tensors = [*blockwise_weights(dtype), Tensor("rows", "int32", (5,)), Tensor("y", "float32", (5, 96))]
    content, main = through_a_file(tensors, (2,), Operator("EMBEDDING_LOOKUP", (2, 0), (3,)))
    (table,) = run_on_litert(content, [np.arange(5, dtype=np.int32)])
    assert real_values(main, main.tensors[0], main.tensors[0].constant()).tolist() == table.tolist()


def test_blockwise_values_are_what_fully_connected_multiplies_by():
    tensors = [*blockwise_weights("int4"), Tensor("x", "float32", (96, 96)), Tensor("y", "float32", (96, 5))]
    operator = Operator("FULLY_CONNECTED", (2, 0, ABSENT), (3,), OptionsTable.of("FullyConnectedOptions"))
    content, main = through_a_file(tensors, (2,), operator)
    (product,) = run_on_litert(content, [np.eye(96, dtype=np.float32)])
    np.testing.assert_allclose(real_values(main, main.tensors[0], main.tensors[0].constant()), product.T, atol=1e-4)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [[1, 2, 3, 4], [5, 6, 7, 8]]),
        ({"quantization": Quantization((0.5,), (1,))}, [[0, 0.5, 1, 1.5], [2, 2.5, 3, 3.5]]),
        ({"quantization": Quantization((1, 2), (1, 5))}, [[0, 1, 2, 3], [0, 2, 4, 6]]),
        ({"blockwise": Blockwise(0, 1, 2)}, [[0, 1, 2, 4], [6, 9, 12, 16]]),
        ({"blockwise": Blockwise(2, ABSENT, 0, (2, 2))}, [[1, 2, 30, 40], [5, 6, 70, 80]]),
        ({"blockwise": Blockwise(2, ABSENT, 0, (1, 2))}, [[1, 2, 30, 40], [5, 6, 70, 80]]),
    ],
)
def test_real_values(fields, expected):
    parameters = [constant([1, 2, 3, 4], "float16"), constant([1, 2, 3, 4], "int32"), constant([[1, 10]], "float32")]
    tensor = constant([[1, 2, 3, 4], [5, 6, 7, 8]], "uint4", **fields)
    real = real_values(Subgraph(parameters, (), (), []), tensor, tensor.constant())
    assert (real.dtype, real.tolist()) == (np.float64, expected)


@pytest.mark.parametrize(("size", "message"), [(0, "do not divide"), (5, "do not divide"), (16, "for .5, 6. blocks")])
def test_blocks_that_do_not_fit_are_refused(size, message):
    weights, scales = blockwise_weights("int4")
    weights.blockwise = Blockwise(1, ABSENT, size)
    with pytest.raises(ValueError, match=message):
        real_values(Subgraph([weights, scales], (), (), []), weights, weights.constant())
