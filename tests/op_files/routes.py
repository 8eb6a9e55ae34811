"""Sets that between them take every route and every kind of conversion."""

import numpy as np
import tensorflow as tf

import zip_test_utils as z


@z.register_make_test_function()
def make_conv_tests(options):
    def build_graph(p):
        x = z.random_tensor("x", tf.float32, [1, 5, 4, 16], dynamic=[0] if p["dynamic"] else False)
        weights = z.random_tensor("weights", tf.float32, [3, 2, 16, 12], const=True)
        return [x, weights], [tf.nn.relu(tf.nn.conv2d(x, weights, [1, 2], "SAME"))]

    modes = z.quantized("float", "dynamic", "int8", "int8_io", "16x8", "16x8_io")
    z.make_zip_of_tests(options, [{**modes, "dynamic": [False, True]}], build_graph, expected_ops=["CONV_2D"])


@z.register_make_test_function()
def make_add_tests(options):
    """Types that need different versions of ADD, and a constant that every case shares."""

    def build_graph(p):
        x = z.random_tensor("x", p["dtype"], p["shape"])
        return [x], [x + tf.constant([1, 2, 3], p["dtype"])]

    grid = {"dtype": [tf.float32, tf.int16, tf.int32, tf.int64], "shape": [[3], [2, 3], [2, 1, 2, 1, 3]]}
    z.make_zip_of_tests(options, [grid], build_graph, expected_ops=["ADD"])


@z.register_make_test_function()
def make_loop_tests(options):
    def build_graph(p):
        x, count = z.random_tensor("x", tf.float32, [3]), z.given_tensor("count", tf.int32, p["count"])
        return [x, count], tf.while_loop(lambda i, _: i < count, lambda i, total: (i + 1, total + x), [0, x])

    z.make_zip_of_tests(options, [{"count": [1, 3]}], build_graph, expected_ops=["WHILE"])


@z.register_make_test_function()
def make_unique_tests(options):
    """The output's shape follows the data."""

    def build_graph(p):
        x = z.random_tensor("x", tf.int32, [p["size"]], 0, 20)
        return [x], tf.unique(x)

    z.make_zip_of_tests(options, [{"size": [20]}], build_graph, expected_ops=["UNIQUE"])


@z.register_make_test_function()
def make_names_tests(options):
    """Labels that make poor file names."""

    def build_graph(p):
        x = z.random_tensor("x", tf.float32, [4])
        return [x], [-x]

    texts = ["a/b", "same", "SAME", "it's", "long" * 80, "<b>", lambda: 1, lambda: 2, object(), {"b", "a", "c"}]
    z.make_zip_of_tests(options, [{"text": texts}], build_graph)


@z.register_make_test_function()
def make_direct_tests(options):
    def build_model(p):
        a, b = (z.random_operand(name, p["dtype"], [4, 5], scale=0.1, zero_point=3) for name in "ab")
        total = z.result("total", p["dtype"], scale=0.13, zero_point=9)
        fused = z.builtin_options("AddOptions", fusedActivationFunction="RELU6")
        return z.single_operator("ADD", [a, b], [total], lambda a, b: np.clip(a + b, 0, 6), fused)

    z.make_zip_of_models(options, [{"dtype": ["int8", "uint8"]}], build_model)
