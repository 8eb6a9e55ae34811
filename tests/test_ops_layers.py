"""Forms of convolutions, products, pools, resizes and reductions that the catalogue does not hold."""

from dataclasses import replace

import numpy as np
import pytest
from layer_models import model_of, on_litert, tensor

from opzip.model.graph import ABSENT, Blockwise
from opzip.ops.table import look_up
from opzip.reference.interpreter import Interpreter

Y, STRIDES = tensor("float32"), {"strideH": 2, "strideW": 3}
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return tensor("float32", RANDOM.uniform(-2, 2, shape))


def indices(values):
    return tensor("int32", values)


def steps(*shape, **quantization):
    return tensor("int8", RANDOM.integers(-9, 9, shape), **quantization)


FORMS = {
    "a bias with no scale": (
        ["CONV_2D", [steps(1, 3, 4, 2, scale=1), steps(2, 1, 1, 2, scale=0.5), indices([7, -9])], steps(scale=0.5)],
        STRIDES,
    ),
    "sums with no scale": (["BATCH_MATMUL", [steps(3, 4, scale=0.3), steps(4, 2, scale=0.7)], indices([])], {}),
    "plain integers in a mean pool": (
        ["AVERAGE_POOL_2D", [steps(2, 5, 7, 3)], steps()],
        {"filterHeight": 2, "filterWidth": 2, **STRIDES},
    ),
    "plain integers in a maximum pool": (
        ["MAX_POOL_2D", [steps(2, 5, 7, 3)], steps()],
        {"filterHeight": 2, "filterWidth": 2, **STRIDES},
    ),
    "aligned corners and centred pixels": (
        ["RESIZE_NEAREST_NEIGHBOR", [floats(1, 3, 6, 2), indices([5, 3])], Y],
        {"alignCorners": True, "halfPixelCenters": True},
    ),
    "the sum of a scalar": (["SUM", [floats(), indices([])], Y], {}),
    "a mean past 2^53": (
        ["MEAN", [tensor("int64", [[2**60 + 1, 2**60 + 2], [-3, -4]]), indices([1])], tensor("int64")],
        {},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_reference_agrees_with_litert(form):
    arguments, fields = FORMS[form]
    model, x = model_of(*arguments, **fields)
    (actual,), expected = Interpreter(model).invoke([x]), on_litert(model, x)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-5


def test_blockwise_weights_have_a_scale_for_each_block():
    weights, scales = RANDOM.integers(-7, 8, (8, 64)), RANDOM.uniform(0.5, 2, (8, 2)).astype(np.float16)
    x = RANDOM.choice([0, 1], (3, 64))  # which a kernel quantizes without loss
    model, x = model_of("FULLY_CONNECTED", [tensor("float32", x), tensor("int4", weights), floats(8)], Y)
    model.main.tensors.append(tensor("float16", scales))
    model.main.tensors[1] = replace(model.main.tensors[1], blockwise=Blockwise(4, ABSENT, 32))
    expected = x @ (weights * scales.repeat(32, 1)).T + model.main.tensors[2].constant()
    np.testing.assert_allclose(Interpreter(model).invoke([x])[0], expected, atol=1e-4)
    np.testing.assert_allclose(on_litert(model, x, "optimized"), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "operands", "fields"),
    [
        ("CONV_2D", [floats(1, 4, 4, 5), floats(2, 2, 2, 2), floats(2)], STRIDES),
        ("CONV_2D", [floats(1, 4, 4, 2), floats(2, 2, 2, 2), floats(1)], STRIDES),
        ("CONV_2D", [floats(1, 4, 4, 2), floats(2, 2, 2, 2), floats(2)], {}),
        ("DEPTHWISE_CONV_2D", [floats(1, 4, 4, 2), floats(1, 2, 2, 3)], STRIDES),
        ("TRANSPOSE_CONV", [indices([1, 9, 7, 2]), floats(2, 3, 4, 3), floats(1, 3, 4, 3)], STRIDES),
        ("BATCH_MATMUL", [floats(3), floats(3, 2)], {}),
        ("RESIZE_BILINEAR", [floats(1, 2, 2, 1), indices([0, 2])], {}),
        ("SUM", [floats(2, 3), indices([-3])], {}),
        ("SEGMENT_SUM", [floats(3), indices([0, 1, 0])], {}),
        ("UNSORTED_SEGMENT_MAX", [floats(2), indices([0, 2]), indices(2)], {}),
    ],
)
def test_operands_that_do_not_fit_are_refused(name, operands, fields):
    with pytest.raises(ValueError):
        model_of(name, operands, Y, **fields)


@pytest.mark.parametrize(
    ("name", "specified", "unspecified"),
    [
        ("SUM", [indices([2**30, 2**30 - 1]), indices([0])], [indices([2**30, 2**30]), indices([0])]),
        ("MEAN", [floats(0, 2), indices([1])], [floats(0, 2), indices([0])]),
        ("ARG_MAX", [floats(2), indices(0)], [tensor("float32", [1, np.nan]), indices(0)]),
        # Pixel 41 lies at exactly 1, but 2 / 82 is rounded down.
        ("RESIZE_NEAREST_NEIGHBOR", [floats(1, 1, 2, 1), indices([1, 80])], [floats(1, 1, 2, 1), indices([1, 82])]),
    ],
)
def test_operands_on_which_kernels_differ_are_known(name, specified, unspecified):
    def is_unspecified(operands):
        graph = model_of(name, operands, operands[0])[0].main
        record, op = look_up(graph.operators[0], graph)
        return any(rule.applies(op, *(operand.constant() for operand in operands)) for rule in record.unspecified)

    assert not is_unspecified(specified)
    assert is_unspecified(unspecified)
