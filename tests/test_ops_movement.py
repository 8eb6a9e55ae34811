"""The references of the operators that move values, on forms that the catalogue leaves untried."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter as LiteRT
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st

from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.write import write_model
from opzip.ops.examples import features_of
from opzip.ops.farmhash import fingerprint64
from opzip.ops.record import RECORDS
from opzip.ops.table import look_up
from opzip.reference.interpreter import Interpreter
from opzip.tensors import Quantization, type_name


def ints(values):
    return np.array(values, np.int32)


def floats(values):
    return np.array(values, np.float32)


def counted(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


def model_of(name, operands, results=("float32",), **options):
    tensors = [Tensor(f"x{n}", type_name(x.dtype), x.shape) for n, x in enumerate(operands)]
    tensors += [Tensor(f"y{n}", dtype, ()) for n, dtype in enumerate(results)]
    inputs, outputs = tuple(range(len(operands))), tuple(range(len(operands), len(tensors)))
    if record := RECORDS.get((name, False)):
        operator = Operator(name, inputs, outputs, record.options and OptionsTable.of(record.options, **options))
    else:
        operator = Operator(name, inputs, outputs, is_custom=True, custom_options=bytes(flexbuffers.Dumps(options)))
    return Model([Subgraph(tensors, inputs, outputs, [operator])])


def reference(name, operands, *results, **options):
    return Interpreter(model_of(name, operands, *results, **options)).invoke(operands)[0]


CUBE = counted(3, 4, 5)
UNTRIED = [
    ("RESHAPE", [counted(1, 1)], {"newShape": [0]}),
    ("RESHAPE", [counted(2, 3), ints([[1, 1]])], {"newShape": [3, 2]}),
    ("RESHAPE", [counted(2, 0, 3), ints([0, -1])], {}),
    ("SQUEEZE", [counted(1, 3, 1)], {"squeezeDims": [0, -3]}),
    ("STRIDED_SLICE", [counted(9), ints([-4]), ints([3]), ints([1])], {"offset": True}),
    ("STRIDED_SLICE", [counted(9), ints([-2]), ints([2]), ints([1])], {"offset": True}),
    ("GATHER", [CUBE, ints([[4, 0], [1, 1], [2, 3]])], {"axis": -1, "batchDims": -1}),
    ("PAD", [counted(2, 2), ints([[1, 0], [0, 1]]), floats(7)], {}),
    ("SPARSE_TO_DENSE", [ints([[2, 1]]), ints([3, 2]), floats([5]), floats([-1])], {}),
    ("EMBEDDING_LOOKUP_SPARSE", [ints([]), ints([]).reshape(0, 2), ints([2, 3]), floats([]), CUBE], {"combiner": 1}),
    ("RANGE", [floats(1), floats(0), floats(-0.25)], {}),
]


@pytest.mark.parametrize(("name", "operands", "options"), UNTRIED)
def test_an_untried_form_is_as_in_litert(name, operands, options):
    content = write_model(model_of(name, operands, **options))
    litert = LiteRT(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    litert.allocate_tensors()
    for index, values in enumerate(operands):
        litert.set_tensor(index, values)
    litert.invoke()
    np.testing.assert_array_equal(reference(name, operands, **options), litert.get_tensor(len(operands)), strict=True)


@pytest.mark.parametrize(
    ("name", "operands", "options"),
    [
        ("GATHER", [CUBE, ints([-1])], {}),
        ("GATHER_ND", [CUBE, ints([[0, 4]])], {}),
        ("SCATTER_ND", [ints([[-1]]), floats([1]), ints([3])], {}),
        ("SPARSE_TO_DENSE", [ints([-1]), ints([3]), floats(1), floats(0)], {}),
        ("EMBEDDING_LOOKUP", [ints([-1]), CUBE], {}),
        ("SLICE", [counted(4), ints([2]), ints([3])], {}),
        ("PAD", [counted(4), ints([[-1, 2]])], {}),
        ("MIRROR_PAD", [counted(3), ints([[3, 0]])], {}),
        ("RESHAPE", [counted(4), ints([2, -2])], {}),
        ("TILE", [CUBE, ints([2])], {}),
        ("SPACE_TO_BATCH_ND", [CUBE, ints([3]), ints([[0, 0]])], {}),
        ("BATCH_TO_SPACE_ND", [CUBE, ints([3]), ints([[7, 6]])], {}),
        ("REVERSE_SEQUENCE", [counted(2, 3), ints([4, 1])], {"seqDim": 1}),
        ("RANGE", [floats(0), floats(1), floats(-1)], {}),
        ("Roll", [counted(4), ints(1), ints(0)], {"T": 0, "Tshift": 4, "Taxis": 2}),
    ],
)
def test_invalid_operands_are_refused(name, operands, options):
    with pytest.raises(ValueError):
        reference(name, operands, **options)


def test_a_mover_keeps_real_values_where_scales_differ():
    operands = [np.array([2, -4], np.int8), ints([[1, 0]])]
    model = model_of("PAD", operands, ["int8"])
    model.main.tensors[0].quantization = Quantization((1.0,), (0,))
    model.main.tensors[2].quantization = Quantization((0.5,), (3,))
    assert Interpreter(model).invoke(operands)[0].tolist() == [3, 7, -5]


def test_blocks_of_three_axes_are_as_in_tensorflow():
    x, block, margins = counted(2, 3, 4, 5, 2), ints([2, 1, 3]), ints([[1, 0], [0, 2], [1, 3]])
    batches = reference("SPACE_TO_BATCH_ND", [x, block, margins])
    np.testing.assert_array_equal(batches, tf.space_to_batch(x, block, margins))
    np.testing.assert_array_equal(reference("BATCH_TO_SPACE_ND", [batches, block, margins]), x)


@pytest.mark.parametrize(
    ("name", "results", "operands"),
    [
        ("TOPK_V2", ["float32", "int32"], [floats([1, np.nan]), ints(1)]),
        ("RANGE", ["float32"], [floats(0), floats(0.3), floats(0.1)]),
        ("SCATTER_ND", ["int32"], [ints([[0], [0]]), ints([2**30, 2**30]), ints([1])]),
        ("SPARSE_TO_DENSE", ["float32"], [ints([1, 1]), ints([3]), floats([1, 2]), floats(0)]),
        ("NON_MAX_SUPPRESSION_V4", ["int32"] * 2, [counted(2, 4), floats([1, 1]), ints(2), floats(0.5), floats(0)]),
        ("HASHTABLE_LOOKUP", ["float32", "uint8"], [ints([1]), ints([1, 1]), floats([1, 2])]),
    ],
)
def test_unspecified_operands_are_noticed(name, results, operands):
    graph = model_of(name, operands, results).main
    record, op = look_up(graph.operators[0], graph)
    assert any(rule.applies(op, *operands) for rule in record.unspecified)


def test_fingerprints_of_each_length_are_tensorflows():
    keys = [np.random.default_rng(size).bytes(size) for size in range(4, 270)]
    assert list(map(fingerprint64, keys)) == tf.fingerprint(keys).numpy().view(np.uint64).ravel().tolist()


LISTS = {
    "bytes_list": st.binary(max_size=200),
    "float_list": st.floats(width=32, allow_nan=False),
    "int64_list": st.integers(-(2**63), 2**63 - 1),
}
FEATURES = st.one_of(st.tuples(st.just(kind), st.lists(items, max_size=4)) for kind, items in LISTS.items())


@given(st.dictionaries(st.text(max_size=3), FEATURES, max_size=4))
def test_examples_read_as_protobuf_wrote_them(features):
    written = {name: {kind: {"value": values}} for name, (kind, values) in features.items()}
    read = features_of(tf.train.Example(features={"feature": written}).SerializeToString())
    assert {name.decode(): array.tolist() for name, array in read.items()} == {
        name: values for name, (_, values) in features.items()
    }


def test_an_example_that_is_cut_short_is_refused():
    example = tf.train.Example(features={"feature": {"a": {"int64_list": {"value": [1]}}}}).SerializeToString()
    with pytest.raises(ValueError, match="cut short"):
        features_of(example[:-1])
