"""A hybrid kernel is allowed to round its input only where some right kernel would."""

from dataclasses import replace

import numpy as np
import pytest
from layer_models import model_of, on_litert, tensor

from opzip.model.graph import ABSENT, Blockwise
from opzip.reference.bounds import assess
from opzip.tolerance.compare import compare

RANDOM, Y = np.random.default_rng(0), tensor("float32")
TWO_LEVELS = RANDOM.integers(0, 2, (4, 32)) * np.array([[1.7], [-0.3], [0], [2.9]])
WITH_ZERO_POINT = np.resize([-32, 223, 7, 100], (4, 32)) / 64
WITHOUT = np.resize([-127, 127, 7, 100], (4, 32)) / 64


def is_tight(model, x):
    """Either way, LiteRT is within the bound."""
    found = assess(model, [[x]])
    assert compare(found.outputs[0][0], on_litert(model, x, "optimized"), found.tolerances[0]) is None
    return found.tolerances[0].absolute < 1e-4


def weights(dtype, *shape):
    return tensor(dtype, RANDOM.integers(-7, 8, shape), scale=0.1)


@pytest.mark.parametrize(
    ("x", "dtype", "asymmetric", "tight"),
    [
        (TWO_LEVELS, "int8", False, True),
        (TWO_LEVELS, "int4", True, True),
        (WITH_ZERO_POINT, "int8", True, True),
        (WITH_ZERO_POINT, "int8", False, False),
        (WITH_ZERO_POINT, "int4", True, False),
        (WITHOUT, "int8", False, False),
        (TWO_LEVELS + 1e-3 * np.eye(4, 32), "int8", False, False),
    ],
)
def test_rows_must_lie_on_every_grid_that_a_kernel_may_choose(x, dtype, asymmetric, tight):
    operands = [tensor("float32", x), weights(dtype, 8, 32)]
    assert is_tight(*model_of("FULLY_CONNECTED", operands, Y, asymmetricQuantizeInputs=asymmetric)) == tight


@pytest.mark.parametrize(("shape", "tight"), [((4, 2, 2, 8), True), ((1, 2, 2, 32), False)])
def test_a_convolution_has_one_scale_for_each_image(shape, tight):
    operands = [tensor("float32", TWO_LEVELS.reshape(shape)), weights("int8", 3, 1, 1, shape[-1])]
    assert is_tight(*model_of("CONV_2D", [*operands, tensor("float32", [1, 2, 3])], Y, strideH=1, strideW=1)) == tight


@pytest.mark.parametrize(("scale", "tight"), [(0.125, True), (0.1, False)])
def test_the_scales_of_blocks_must_fit_bfloat16(scale, tight):
    model, x = model_of("FULLY_CONNECTED", [tensor("float32", TWO_LEVELS), weights("int4", 8, 32)], Y)
    model.main.tensors.append(tensor("float16", np.full((8, 1), scale)))
    model.main.tensors[1] = replace(model.main.tensors[1], quantization=None, blockwise=Blockwise(3, ABSENT, 32))
    assert is_tight(model, x) == tight
