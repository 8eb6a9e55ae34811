"""TFLite Micro's pooling vectors.

The inputs and golden outputs are from tensorflow/lite/micro/kernels/pooling_test.cc, Copyright 2019 The TensorFlow
Authors, under the Apache License, Version 2.0.
"""

import numpy as np

import zip_test_utils as z

AVERAGE, MAX = "AVERAGE_POOL_2D", "MAX_POOL_2D"
PLAIN = [0, 6, 2, 4, 3, 2, 10, 7]
MIXED = [0, -24, 8, 16, 12, 8, -40, 28]
LARGE = [12, -24, 32, 16, 12, 8, 40, 28]
FRACTIONS = [-2.75, -6, 0.2, 0.4, -3, -2, -0.3, 0.7]
# Every input is [1, 2, 4, 1] and every window 2x2. A scale makes both tensors int8, with zero point 0.
# name: operator, scale, padding, strides (height, width), activation, input, golden rows
VECTORS = {
    "average_float": (AVERAGE, None, "VALID", (2, 2), "NONE", PLAIN, [[2.75, 5.75]]),
    "average_int8": (AVERAGE, 0.25, "VALID", (2, 2), "NONE", MIXED, [[-1, 3]]),
    "average_int8_relu": (AVERAGE, 0.25, "VALID", (2, 1), "RELU", MIXED, [[0, 0, 3]]),
    "average_int8_relu1": (AVERAGE, 0.25, "VALID", (1, 2), "RELU_N1_TO_1", MIXED, [[-1, 3]]),
    "average_int8_relu6": (AVERAGE, 0.25, "VALID", (2, 2), "RELU6", LARGE, [[2, 24]]),
    # The source passes VALID here, but its name and its golden are those of SAME.
    "average_int8_same": (AVERAGE, 0.25, "SAME", (1, 1), "NONE", LARGE, [[2, 14, 29, 22], [10, 24, 34, 28]]),
    "max_float": (MAX, None, "VALID", (2, 2), "NONE", PLAIN, [[6, 10]]),
    "max_float_relu": (MAX, None, "VALID", (2, 2), "RELU", [-1, -6, 2, 4, -3, -2, 10.5, 7], [[0, 10.5]]),
    "max_float_relu1_a": (MAX, None, "VALID", (2, 2), "RELU_N1_TO_1", FRACTIONS, [[-1, 0.7]]),
    "max_float_relu1_b": (MAX, None, "VALID", (2, 2), "RELU_N1_TO_1", [-2.75, -6, -2, -4, -3, -2, 10, -7], [[-1, 1]]),
    "max_float_relu6_a": (MAX, None, "VALID", (2, 2), "RELU6", [-1.5, -6, 12, 4, -3, -2, 10, 7], [[0, 6]]),
    "max_float_relu6_b": (MAX, None, "VALID", (2, 2), "RELU6", [0, 4.5, 12, 4, 3, 2, 10, 7], [[4.5, 6]]),
    "max_float_same": (MAX, None, "SAME", (1, 1), "NONE", PLAIN, [[6, 10, 10, 7], [3, 10, 10, 7]]),
    "max_float_stride1": (MAX, None, "VALID", (1, 1), "NONE", PLAIN, [[6, 10, 10]]),
    "max_int8": (MAX, 1.0, "VALID", (2, 2), "NONE", PLAIN, [[6, 10]]),
    "max_int8_relu": (MAX, 0.5, "VALID", (2, 2), "RELU", [-3, -12, 4, 8, -6, -4, 20, 14], [[0, 20]]),
    "max_int8_relu1": (MAX, 1.0, "VALID", (2, 2), "RELU_N1_TO_1", [-2, -6, -2, -4, -3, -2, 10, 7], [[-1, 1]]),
    "max_int8_relu6": (MAX, 1.0, "VALID", (2, 2), "RELU6", [0, -6, 12, 4, -3, -2, 10, 7], [[0, 6]]),
}


@z.register_make_test_function()
def make_pooling_goldens_tests(options: z.Options) -> None:
    """Average and max pools whose results were written down by hand, and must be met exactly."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        operator, scale, padding, (down, across), activation, values, golden = VECTORS[p["vector"]]
        dtype = "int8" if scale else "float32"
        x = z.given_operand("x", dtype, np.reshape(np.array(values), [1, 2, 4, 1]), scale=scale)
        window = {"filterHeight": 2, "filterWidth": 2, "strideH": down, "strideW": across, "padding": padding}
        fields = z.builtin_options(fusedActivationFunction=activation, **window)
        rows = np.array(golden)[None, :, :, None]
        y = z.result("y", dtype, scale=scale)
        return z.single_operator(operator, [x], [y], lambda _: z.Raw(rows) if scale else rows, fields)

    z.make_zip_of_models(options, [{"vector": list(VECTORS)}], build_model, tolerance=z.EXACT)
