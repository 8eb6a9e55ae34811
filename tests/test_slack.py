"""With drawn scales, the real kernels stay within the derived limits, and kernels that round wrongly do not."""

import numpy as np
import pytest
import test_integers_layers as layers
import test_integers_pointwise as pointwise
from hypothesis import given, settings
from layer_models import model_of, tensor

from opzip.model.write import write_model
from opzip.ops.fixed_point import ROUNDINGS
from opzip.ops.record import RECORDS
from opzip.ops.spread import Unbounded
from opzip.reference.bounds import assess
from opzip.reference.interpreter import Interpreter
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import integer_limits
from opzip.tolerance.compare import compare

BYTES, SIGNED, ALL = pointwise.BYTES, pointwise.SIGNED, pointwise.ALL
LITERT, MICRO = ["reference", "optimized", "xnnpack", "litert"], ["micro", "tflm", "single"]
FEW = settings(max_examples=settings().max_examples // 10)  # each example is a model of every type
# Those that no convention has integers for: the types of LiteRT's kernels, and of TFLite Micro's.
OTHERS = {
    "ABS": (SIGNED, SIGNED),
    "DIV": (BYTES, []),  # TFLite Micro saturates small quotients
    "SQUARED_DIFFERENCE": (["int8"], ["int8"]),
    "EXP": (SIGNED, []),
    "LOG": (SIGNED, []),
    "RSQRT": (SIGNED, ["int8"]),
    "L2_NORMALIZATION": (BYTES, ["int8"]),
    "LOG_SOFTMAX": (BYTES, ["int8"]),
    "REDUCE_PROD": (SIGNED, []),
    "RESIZE_BILINEAR": (ALL, ["int8"]),
}


def other_model(draw, name, dtype):
    (low, high), random = integer_limits(dtype), draw.random
    shape = [9, draw.among(2, 3, 4) if name == "REDUCE_PROD" else draw.among(3, 17, 200)]
    scale, zero = 2 ** random.uniform(-1, 4) / (high - low), draw.zero_point(dtype)

    def positive(least):
        zero = 0 if dtype == "int16" else int(random.integers(low, high - 99))
        return tensor(dtype, random.integers(zero + least, high + 1, shape), scale, zero)

    operands = [tensor(dtype, random.integers(low, high + 1, shape), scale, zero)]
    if name in ("LOG", "RSQRT"):
        operands = [positive(2048 if dtype == "int16" else 1)]
    elif name in ("DIV", "SQUARED_DIFFERENCE"):
        scale *= 2 ** random.uniform(-2, 2)
        operands.append(positive(1))
    elif name == "REDUCE_PROD":
        operands.append(tensor("int32", [1]))
    elif name == "RESIZE_BILINEAR":  # where a ratio in 10 bits is exact, or drifts by under a step
        old = draw.sides(2, 5)
        new = [draw.among(side, 2 * side, 8 * side, 4 if dtype == "int16" else 3) for side in old]
        x = tensor(dtype, random.integers(low, high + 1, [1, *old, draw.among(3, 8)]), scale, zero)
        return model_of(name, [x, tensor("int32", new)], x, halfPixelCenters=draw.among(False, True))
    if fixed := RECORDS[name, False].fixed_output.get(dtype):
        return model_of(name, operands, tensor(dtype, (), *fixed))
    real, x = model_of(name, operands, tensor("float32"))
    reach = abs(Interpreter(real).invoke([x])[0]).max()
    return model_of(name, operands, tensor(dtype, (), reach / high * random.uniform(1.1, 3), draw.zero_point(dtype)))


def run(runtime, model, inputs):
    if runtime in ROUNDINGS:
        return Interpreter(model, runtime).invoke(inputs)[0]
    if runtime == "micro":
        return pointwise.on_runtime(model, inputs, "tflm")
    return LoadedModel(write_model(model), model.main, runtime).invoke(inputs)[0]


def assert_within_limits(model, inputs, runtimes):
    found = assess(model, [inputs])
    expected, bound = found.outputs[0][0], found.limits[0][0] or found.tolerances[0]
    for runtime in () if found.unspecified else runtimes:
        assert compare(expected, run(runtime, model, inputs), bound) is None, (runtime, model.main.tensors[0].dtype)


def is_taken_for_a_power_of_two(model):
    """The 16-bit LOGISTIC and TANH kernels do that to a scale within 0.07% of one, which is a known defect."""
    x, exponent = model.main.tensors[0], np.log2(model.main.tensors[0].quantization.scale[0])
    return x.dtype == "int16" and 0 < abs(exponent - round(exponent)) < 1e-3


@pytest.mark.parametrize("name", pointwise.KERNELS)
@FEW
@given(draw=layers.draws)
def test_elementwise_kernels_are_within_the_limits(name, draw):
    for rounding, runtimes, kernels in zip(("litert", "tflm"), (LITERT, MICRO), pointwise.KERNELS[name], strict=True):
        for types in kernels:
            model, inputs = pointwise.draw_model(draw.random, name, types, rounding)
            is_refused = pointwise.integers(model, inputs, rounding) is None
            if not is_refused and not (name in ("LOGISTIC", "TANH") and is_taken_for_a_power_of_two(model)):
                assert_within_limits(model, inputs, runtimes)


@pytest.mark.parametrize("build", layers.KERNELS)
@FEW
@given(draw=layers.draws)
def test_layers_are_within_the_limits(build, draw):
    shared, only_litert = layers.KERNELS[build]
    for types in shared + only_litert:
        model, x = build(draw, types)
        crashes = build is layers.depthwise_conv_2d and not types[2]  # the optimized kernel, with no bias
        assert_within_limits(model, [x], (["reference"] if crashes else LITERT) + MICRO * (types in shared))


@pytest.mark.parametrize("name", OTHERS)
@FEW
@given(draw=layers.draws)
def test_other_kernels_are_within_the_limits(name, draw):
    on_litert, on_micro = OTHERS[name]
    for dtype in on_litert:
        model, x = other_model(draw, name, dtype)
        assert_within_limits(model, [x], LITERT + MICRO * (dtype in on_micro))


def limits_of(model, x):
    found = assess(model, [[x]])
    return found.outputs[0][0], found.limits[0][0]


def scaling(values, multiplier):
    x, weights = tensor("int8", np.reshape(values, [-1, 1]), 1), tensor("int8", [[1]], 1)
    return model_of("FULLY_CONNECTED", [x, weights, None], tensor("int8", (), 1 / multiplier))


@pytest.mark.parametrize(
    ("multiplier", "values", "low", "high"),
    [
        (1 / 50, [24, 25, 26, 49], [0, 0, 1, 1], [0, 1, 1, 1]),  # only the tie
        (0.2, [1, 2, 3, 4], [0, 0, 0, 1], [0, 1, 1, 1]),  # a shift by 2 bits leaves 1/8 of a step on each side of it
        (0.6, [1, 4], [1, 2], [1, 2]),  # no shift, so one rounding
    ],
)
def test_two_neighbours_pass_only_where_rounding_twice_reaches(multiplier, values, low, high):
    expected, limits = limits_of(*scaling(values, multiplier))
    ends = (limits.low, limits.high) if limits else (expected, expected)
    assert [end.ravel().tolist() for end in ends] == [low, high]


def test_a_table_may_scatter_but_not_lean():
    x = tensor("int16", np.arange(-32768, 32768, 61), 2**-16)
    expected, limits = limits_of(*model_of("EXP", [x], tensor("int16", (), 2**-12)))
    assert compare(expected, expected + np.resize(np.int16([1, -1]), expected.shape), limits) is None
    assert "mean error" in compare(expected, expected - np.int16(1), limits).message


def test_a_quantized_result_with_no_slack_has_no_bound():
    x = tensor("int8", [1, 2], 0.5)
    model, x = model_of("ATAN2", [x, x], x)
    with pytest.raises(Unbounded, match="ATAN2 a quantized result"):
        assess(model, [[x]])
