"""Sets at the edges of what generation takes: wide bounds, unlucky data, and habits of upstream's files."""

import copy
import pickle

import numpy as np
import tensorflow as tf

import zip_test_utils as z


def residual(options, blocks, **claims):
    def build_graph(p):
        y = x = z.random_tensor("x", tf.float32, [4, 16])
        for _ in range(blocks):
            y += tf.nn.relu(tf.matmul(y, z.random_tensor("w", tf.float32, [16, 16], -0.1, 0.1, const=True)))
        return [x], [y]

    z.make_zip_of_tests(options, [z.quantized("int8", "int8_io")], build_graph, **claims)


def single(options, function, shape, low, high, **claims):
    def build_graph(p):
        x = z.random_tensor("x", tf.float32, shape, low, high)
        return [x], [function(x)]

    z.make_zip_of_tests(options, [{"only": [True]}], build_graph, **claims)


@z.register_make_test_function()
def make_deep_tests(options):
    residual(options, 16)


@z.register_make_test_function()
def make_deep_declared_tests(options):
    residual(options, 16, tolerance=z.Tolerance(steps=np.int64(8), absolute=np.float32(0.001)))


@z.register_make_test_function()
def make_shallow_tests(options):
    residual(options, 3)


@z.register_make_test_function()
def make_float_zeros_tests(options):
    single(options, lambda x: tf.sin(x * 1e7), [40], 1, 4)


@z.register_make_test_function()
def make_float_constant_tests(options):
    single(options, lambda x: tf.sin(x * 1e7) + 50, [40], 1, 4)


@z.register_make_test_function()
def make_saturated_scalar_tests(options):
    single(options, lambda x: tf.sigmoid(x * 2), [], -40, -30)


@z.register_make_test_function()
def make_claimed_by_function_tests(options):
    single(options, tf.sin, [5], -4, 4, tolerance=lambda p: 1e-3)


@z.register_make_test_function()
def make_claimed_by_value_tests(options):
    single(options, tf.sin, [5], -4, 4, tolerance=z.Tolerance(absolute=np.inf))


@z.register_make_test_function()
def make_switched_off_tests(options):
    def build_graph(p):
        x = z.random_tensor("x", tf.float32, [3])
        return [x], [-x]

    z.make_zip_of_tests(options, [{"use_v2": []}, {"use_v2": [False]}], build_graph)


@z.register_make_test_function()
def make_passed_on_tests(options):
    @tf.function
    def scale(x, parameters):
        return tf.reshape(x, parameters["shape"]) * parameters["factor"]

    def build_graph(p):
        x = z.random_tensor("x", p["dtype"], [6])
        for same in (
            copy.copy(p),
            copy.deepcopy(p),
            pickle.loads(pickle.dumps(p)),
            tf.nest.map_structure(lambda v: v, p),
        ):
            assert same == p
        return [x], [scale(x, p)]

    z.make_zip_of_tests(options, [{"shape": [[2, 3]], "factor": [1.5], "dtype": [tf.float32]}], build_graph)


@z.register_make_test_function()
def make_unlucky_tests(options):
    """Two draws in three give zeros throughout."""

    def build_graph(p):
        x = z.random_tensor("x", tf.float32, [2], -4 * p["reach"], p["reach"])
        return [x], [tf.nn.relu(x)]

    z.make_zip_of_tests(options, [{"reach": range(1, 25)}], build_graph, expected_ops=["RELU"])


@z.register_make_test_function()
def make_hybrid_tests(options):
    def build_model(p):
        x = z.random_operand("x", "float32", [16, 32])
        w = z.random_operand("w", "int8", [16, 32], -127, 127, scale=0.01, const=True)
        fields = z.builtin_options("FullyConnectedOptions")
        return z.single_operator(p["name"], [x, w, None], [z.result("y", "float32")], lambda x, w, _: x @ w.T, fields)

    z.make_zip_of_models(options, [{"name": ["FULLY_CONNECTED"]}], build_model)
