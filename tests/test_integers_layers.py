"""The integers of convolutions, products, pools and means are those of the real kernels, to the last bit."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType
from hypothesis import given, settings
from hypothesis import strategies as st
from layer_models import model_of, on_litert, on_tflm, tensor

from opzip.ops.call import Raw
from opzip.reference.interpreter import Interpreter
from opzip.tensors import integer_limits

RUNTIMES = {"litert": on_litert, "tflm": on_tflm}


@dataclass
class Draw:
    """With `ties`, values are small and the scales' ratio is a power of two, or a rounding error away from one."""

    random: np.random.Generator
    ties: bool

    def among(self, *choices):
        return choices[self.random.integers(len(choices))]

    def sides(self, count, most):
        return self.random.integers(1, most + 1, count).tolist()

    def scale(self, size=None):
        return np.float32(2.0 ** self.among(self.random.uniform(-9, 0, size), self.random.integers(-9, 0, size)))

    def zero_point(self, dtype):
        low, high = integer_limits(dtype)
        return 0 if dtype == "int16" else self.among(low, high, *self.random.integers(low, high, 6).tolist())

    def operand(self, dtype, shape, scale, zero_point=0, axis=0):
        low, high = integer_limits(dtype)
        if self.ties:
            low, high = max(low, zero_point - 3), min(high, zero_point + 3)
        return tensor(dtype, self.random.integers(low, high + 1, shape), scale, zero_point, axis)

    def data(self, dtype, shape):
        return self.operand(dtype, shape, self.scale() / (256 if dtype == "int16" else 1), self.zero_point(dtype))

    def result(self, dtype, unit, spread):
        """For sums that count in `unit` and reach about `spread`."""
        fitted = spread / integer_limits(dtype)[1] * self.random.uniform(0.3, 3)
        return tensor(
            dtype, (), unit * (self.among(0.5, 1, 2, 2, 4, 8) if self.ties else fitted), self.zero_point(dtype)
        )

    def layer(self, types, shape, weights_shape, axis=0, zero_point=False):
        """The input, the weights, the bias and the result, and the option that goes with that bias."""
        dtype, kind, bias_type, output, scales = types
        x, channels = self.data(dtype, shape), weights_shape[axis]
        scale = self.scale() * np.ones(1, np.float32)
        if scales == "channels":
            scale = scale * np.float32(2.0 ** (self.among(self.random.integers, self.random.uniform)(-1, 2, channels)))
        zero_point = self.zero_point(kind) if kind == "uint8" or (zero_point and scales == "tensor") else 0
        weights = self.operand(kind, weights_shape, scale, zero_point, axis)
        unit = np.float32(x.quantization.scale) * scale
        spread = integer_limits(dtype)[1] * integer_limits(kind)[1] * math.sqrt(math.prod(weights_shape) / channels)
        reach = 9 if self.ties else min(int(spread), 2**29)
        bias = tensor(bias_type or "int32", self.random.integers(-reach, reach, channels), unit)
        option = {}
        if dtype == "int16":
            stated = [getattr(TensorType, bias_type.upper())] if bias_type else [TensorType.INT32, TensorType.INT64]
            option = {"quantizedBiasType": self.among(0, *stated)}
        return x, weights, bias if bias_type else None, self.result(output, unit[0], spread), option

    def window(self, dilated):
        """The image's sides, the window's, and the options."""
        size, (down, across), padding = self.sides(2, 4), self.sides(2, 3), self.among(0, 1)
        dilations = self.sides(2, 2) if dilated else [1, 1]
        sides = [(n - 1) * d * padding + more for n, d, more in zip(size, dilations, self.sides(2, 7), strict=True)]
        fields = {"strideH": down, "strideW": across, "padding": padding, **self.activation()}
        return (
            sides,
            size,
            fields | ({"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]} if dilated else {}),
        )

    def activation(self):
        return {"fusedActivationFunction": self.among(0, 0, 0, 1, 2, 3)}


def conv_2d(draw, types):
    (sides, size, fields), (batch, groups, channels, filters) = draw.window(True), draw.sides(4, 3)
    shapes = [batch, *sides, groups * channels], [groups * filters, *size, channels]
    x, weights, bias, y, option = draw.layer(types, *shapes)
    return model_of("CONV_2D", [x, weights, bias], y, **fields, **option)


def depthwise_conv_2d(draw, types):
    (sides, size, fields), (batch, channels, multiplier) = draw.window(True), draw.sides(3, 3)
    x, weights, bias, y, _ = draw.layer(types, [batch, *sides, channels], [1, *size, channels * multiplier], 3)
    return model_of("DEPTHWISE_CONV_2D", [x, weights, *filter(None, [bias])], y, depthMultiplier=multiplier, **fields)


def transpose_conv(draw, types):
    (sides, size, fields), (batch, channels, filters) = draw.window(False), draw.sides(3, 3)
    strides = fields["strideH"], fields["strideW"]
    small = [-(-(side - (n - 1) * fields["padding"]) // s) for side, n, s in zip(sides, size, strides, strict=True)]
    x, weights, bias, y, option = draw.layer(types, [batch, *small, channels], [filters, *size, channels])
    operands = [tensor("int32", [batch, *sides, filters]), weights, x, *filter(None, [bias])]
    return model_of("TRANSPOSE_CONV", operands, y, fed=2, **fields, **option)


def fully_connected(draw, types):
    depth, units = draw.sides(2, 20)
    shape = [*draw.sides(draw.among(1, 2), 6), depth]
    x, weights, bias, y, option = draw.layer(types, shape, [units + 1, depth], zero_point=types[:2] == ("int8", "int8"))
    fields = {"keepNumDims": draw.among(False, True), **draw.activation(), **option}
    return model_of("FULLY_CONNECTED", [x, weights, bias], y, **fields)


def batch_matmul(draw, types):
    (rows, depth, columns), batches = draw.sides(3, 9), draw.sides(draw.among(0, 1, 2), 3)
    flips = draw.among(False, True), draw.among(False, True)
    a, b = (
        [*(draw.among(1, side, side) for side in batches), *(matrix[::-1] if flip else matrix)]
        for matrix, flip in zip([(rows, depth), (depth, columns)], flips, strict=True)
    )
    x, weights, _, y, _ = draw.layer(types, a, b, zero_point=types[0] == "int8")
    return model_of("BATCH_MATMUL", [x, weights], y, adjX=flips[0], adjY=flips[1])


def pool(draw, types):
    name, dtype = types
    (sides, size, fields), (batch, channels) = draw.window(False), draw.sides(2, 3)
    x = draw.data(dtype, [batch, *sides, channels])
    return model_of(name, [x], x, filterHeight=size[0], filterWidth=size[1], **fields)


def reduction(draw, types):
    name, dtype = types
    shape = draw.sides(draw.among(1, 2, 3, 4, 4), 7)
    axes = draw.random.integers(-len(shape), len(shape), draw.among(1, 2)).tolist()
    axes = draw.among(axes, [1, 2]) if len(shape) == 4 else axes
    x, spread = draw.data(dtype, shape), integer_limits(dtype)[1] * (4 if name == "SUM" else 1)
    y = draw.among(x, *[draw.result(dtype, x.quantization.scale[0], spread)] * 3)
    return model_of(name, [x, tensor("int32", axes)], y, keepDims=draw.among(False, True))


def weighted(dtype, kinds, biases, scales=("tensor", "channels"), output=None):
    return [(dtype, kind, bias, output or dtype, scale) for kind in kinds for bias in biases for scale in scales]


BYTE, BOTH, TENSOR = ["int8"], ["int8", "int4"], ["tensor"]
NARROW, WIDE, ANY = ["int32", None], ["int64", None], ["int32", "int64", None]
UINT8 = weighted("uint8", ["uint8"], ["int32"], TENSOR)
POOLS, REDUCTIONS = ["AVERAGE_POOL_2D", "MAX_POOL_2D"], ["MEAN", "SUM"]
# For each kind of model: the types that both runtimes take, and those that only LiteRT takes.
KERNELS = {
    conv_2d: (
        weighted("int8", BOTH, ["int32"]) + weighted("int16", BYTE, ["int32", "int64"]),
        UINT8 + weighted("int16", ["int4"], ["int32", "int64"]),
    ),
    depthwise_conv_2d: (weighted("int8", BOTH, NARROW) + weighted("int16", BYTE, WIDE), UINT8),
    transpose_conv: (
        weighted("int8", BYTE, NARROW) + weighted("int16", BYTE, WIDE),
        UINT8 + weighted("int16", BYTE, ["int32"]),
    ),
    fully_connected: (
        weighted("int8", BYTE, NARROW) + weighted("int8", ["int4"], NARROW, TENSOR) + weighted("int16", BYTE, ANY),
        UINT8
        + weighted("uint8", ["uint8"], ["int32"], TENSOR, "int16")
        + weighted("int8", ["int4", "int2"], NARROW, ["channels"])
        + weighted("int16", ["int4", "int2"], ANY)
        + weighted("int16", ["int16"], ANY),
    ),
    batch_matmul: (
        weighted("int8", BYTE, [None], TENSOR) + weighted("int16", ["int16"], [None], TENSOR),
        weighted("int16", BYTE, [None], TENSOR),
    ),
    pool: ([(name, dtype) for name in POOLS for dtype in ("int8", "int16")], [(name, "uint8") for name in POOLS]),
    reduction: (
        [(name, dtype) for name in REDUCTIONS for dtype in ("int8", "int16")],
        [(name, "uint8") for name in REDUCTIONS],
    ),
}
draws = st.builds(Draw, st.integers(0, 2**32).map(np.random.default_rng), st.booleans())


def integers(model, x, rounding):
    """None if the convention has no kernel, so that the real values stood in."""
    steps = []
    (y,) = Interpreter(model, rounding, steps.append).invoke([x])
    return y if isinstance(steps[0].results[0], Raw) else None


@pytest.mark.parametrize("rounding", RUNTIMES)
@pytest.mark.parametrize("build", KERNELS)
@settings(max_examples=settings().max_examples // 4)  # each example is a model of every type
@given(draw=draws)
def test_the_integers_are_the_runtimes(build, rounding, draw):
    shared, only_litert = KERNELS[build]
    for types in shared + (only_litert if rounding == "litert" else []):
        model, x = build(draw, types)
        np.testing.assert_array_equal(
            integers(model, x, rounding), RUNTIMES[rounding](model, x), str(types), strict=True
        )


@pytest.mark.parametrize("build", KERNELS)
def test_micro_has_no_integers_where_it_has_no_kernel(build):
    for types in KERNELS[build][1]:
        model, x = build(Draw(np.random.default_rng(0), False), types)
        assert integers(model, x, "tflm") is integers(model, x, "single") is None, types


def test_one_rounding_differs_from_two():
    """A quarter of 1 is rounded to a half and then to 1, and a quarter of -2 is a tie."""
    x, weights = tensor("int8", np.reshape([1, 2, -2, 5], [1, 1, 4, 1]), 1), tensor("int8", [[[[1]]]], 1)
    model, x = model_of("CONV_2D", [x, weights, tensor("int32", [0], 1)], tensor("int8", (), 4), strideH=1, strideW=1)
    assert integers(model, x, "tflm").ravel().tolist() == [1, 1, -1, 2]
    assert integers(model, x, "single").ravel().tolist() == [0, 1, 0, 1]
