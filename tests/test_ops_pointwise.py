"""The elementwise references, on forms that the catalogue leaves untried."""

import math

import numpy as np
import pytest

from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.write import write_model
from opzip.ops.record import RECORDS
from opzip.reference.interpreter import Interpreter
from opzip.runtimes.loaded_model import LoadedModel

X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(1, 2, 3, 4) + np.float32(0.013)


def model_of(name, inputs, dtype=None, **fields):
    tensors = [Tensor(f"x{i}", x.dtype.name, x.shape) for i, x in enumerate(inputs)]
    tensors.append(Tensor("y", dtype or inputs[-1].dtype.name, inputs[-1].shape))
    ends = tuple(range(len(inputs))), (len(inputs),)
    options = OptionsTable.of(RECORDS[name, False].options, **fields) if fields else None
    return Model([Subgraph(tensors, *ends, [Operator(name, *ends, options)])])


@pytest.mark.parametrize(
    ("name", "inputs", "fields"),
    [
        ("SELECT", [np.array(False), X, -X], {}),
        ("SELECT", [np.array([True]), np.float32([[1]]), np.float32([[2]])], {}),
        ("SOFTMAX", [X], {"beta": 0.0}),
        ("SOFTMAX", [X], {"beta": -1.5}),
        ("FAKE_QUANT", [X], {"min": -1.0, "max": 1.0, "numBits": 8}),
        ("FAKE_QUANT", [X], {"min": -2.5, "max": 2.5, "numBits": 4}),
        ("LOCAL_RESPONSE_NORMALIZATION", [X], {"radius": 9, "bias": 0.5, "alpha": 2.0, "beta": 0.75}),
        ("DIV", [np.int32([7, -7, 7, -7, 2**31 - 1]), np.int32([2, 2, -2, -2, -3])], {"fusedActivationFunction": 0}),
        ("RIGHT_SHIFT", [np.int8([-100, 100, 100]), np.int8([9, 9, -1])], {}),
    ],
)
def test_reference_agrees_with_litert(name, inputs, fields):
    model = model_of(name, inputs, **fields)
    [theirs] = LoadedModel(write_model(model), model.main, "optimized").invoke(inputs)
    [ours] = Interpreter(model).invoke(inputs)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5 if ours.dtype.kind == "f" else 0, atol=1e-6, strict=True)


def test_fake_quant_with_a_narrow_range_agrees_with_tensorflow():
    tf = pytest.importorskip("tensorflow")
    [ours] = Interpreter(model_of("FAKE_QUANT", [X], min=-1.0, max=2.7, numBits=4, narrowRange=True)).invoke([X])
    theirs = tf.quantization.fake_quant_with_min_max_args(X, -1.0, 2.7, 4, narrow_range=True)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("x", [np.array(-30.0), np.linspace(-37, 9, 12).reshape(3, 4).T, np.zeros((2, 0))])
def test_gelu_keeps_its_digits_far_below_zero(x):
    [y] = Interpreter(model_of("GELU", [x])).invoke([x])
    expected = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.flat]
    np.testing.assert_allclose(y, np.reshape(expected, x.shape), rtol=1e-15, strict=True)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("SELECT", [np.ones(4, bool), X, X]), ("ADD_N", [X, X[..., :1]]), ("ADD", [X, X[..., :3]])],
)
def test_shapes_that_do_not_fit_are_refused(name, inputs):
    with pytest.raises(ValueError, match=r"shape|cannot choose"):
        Interpreter(model_of(name, inputs)).invoke(inputs)


@pytest.mark.parametrize(
    ("name", "dtype", "sure", "unsure"),
    [
        ("ADD", None, np.int64([[2**63 - 2], [1]]), np.int64([[2**63 - 1], [1]])),
        ("MUL", None, np.int16([[-256], [128]]), np.int16([[256], [128]])),
        ("ABS", None, np.int8([[-127]]), np.int8([[-128]])),
        ("FLOOR_MOD", None, np.int32([[1], [-1]]), np.int32([[1], [0]])),
        ("FLOOR_DIV", None, np.float32([[6], [3]]), np.float32([[1], [0.1]])),
        ("POW", None, np.int32([[-2], [31]]), np.int32([[2], [31]])),
        ("RIGHT_SHIFT", None, np.int8([[1], [7]]), np.int8([[1], [8]])),
        ("MAXIMUM", None, np.float32([[1], [np.inf]]), np.float32([[1], [np.nan]])),
        ("CAST", "uint8", np.float32([[-0.5, 255.5]]), np.float32([[256]])),
        ("CAST", "int64", np.float32([[-(2**63)]]), np.float32([[2**63]])),
        ("HARD_SWISH", None, np.float32([[1e30]]), np.float32([[3e38]])),
    ],
)
def test_operands_on_which_right_kernels_differ_are_told_from_their_neighbours(name, dtype, sure, unsure):
    found = []

    def watch(step):
        found.append(any(rule.applies(step.op, *step.operands) for rule in step.record.unspecified))

    for inputs in map(list, (sure, unsure)):
        Interpreter(model_of(name, inputs, dtype), watch=watch).invoke(inputs)
    assert found == [False, True]
