"""What op files written for upstream do that surprises a harness."""

import random

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.lite.testing.zip_test_utils import (
    TF_TYPE_INFO,
    ExtraTocoOptions,
    create_scalar_data,
    create_tensor_data,
    make_zip_of_tests,
    register_make_test_function,
)
from tflite.python import lite
from tflite.testing import zip_test_utils


def feed(parameters, sess, inputs, outputs):
    values = [create_tensor_data(tensor.dtype, parameters.get("shape", [2, 3]), -1, 1) for tensor in inputs]
    return values, sess.run(outputs, feed_dict=dict(zip(inputs, values, strict=True)))


@zip_test_utils.register_make_test_function(name="make_quantized_tests")
def named_otherwise(options):
    def build_graph(parameters):
        first, second = (tf.placeholder(tf.float32, parameters["shape"], name="input") for _ in range(2))
        return [first, second], [first - second]

    grid = {"shape": [[2, random.randint(3, 9)]], "fully_quantize": [False, True], "quant_16x8": [False, True]}
    make_zip_of_tests(options, [{**grid, "input_range": [(-1, 1)]}], build_graph, feed)


@register_make_test_function()
def make_ends_tests(options):
    """Odd inputs and outputs."""

    def build_graph(parameters):
        kind = parameters["kind"]
        parameters["shape"] = [2, 3]
        x = tf.placeholder(tf.float32, {"unknown_rank": None, "unknown_side": [None, 3]}.get(kind, [2, 3]))
        if kind == "default":
            return [x, tf.placeholder_with_default(2.0, [], name="factor")], [x * x]
        if kind == "nones":
            return [None, x, tf.placeholder(tf.int32, [2], name="unread")], [tf.abs(x)]
        if kind == "nchw":
            return [x], [
                tf.nn.conv2d(tf.reshape(x, [1, 2, 3, 1]), np.ones([1, 1, 2, 4], "f"), 1, "SAME", data_format="NCHW")
            ]
        return [x], [x if kind == "input_as_output" else tf.identity(x) if kind == "folded" else tf.abs(x)]

    def build_inputs(parameters, sess, inputs, outputs):
        value = create_tensor_data(np.float32, parameters["shape"])
        x = next(tensor for tensor in inputs if tensor is not None)
        return [None, value] if inputs[0] is None else [value], sess.run(outputs, {x: value})

    kinds = ["unknown_rank", "unknown_side", "default", "nones", "nchw", "input_as_output", "folded"]
    make_zip_of_tests(options, [{"kind": kinds}], build_graph, build_inputs)


@register_make_test_function()
def make_variables_tests(options):
    def build_graph(parameters):
        x = tf.placeholder(tf.float32, [2, 3], name="x")
        return [x], [tf.matmul(x, tf.get_variable("weights", [3, parameters["units"]]))]

    def build_inputs(parameters, sess, inputs, outputs):
        tf.global_variables_initializer().run()
        variable = tf.global_variables()[0]
        sess.run(variable.assign(variable + create_scalar_data(tf.float32, 1, 2)))
        return feed(parameters, sess, inputs, outputs)

    make_zip_of_tests(options, [{"units": [4]}], build_graph, build_inputs, use_frozen_graph=True)
    make_zip_of_tests(options, [{"units": [5]}], build_graph, build_inputs)


@register_make_test_function()
def make_read_variables_tests(options):
    def build_graph(parameters):
        x, weights = tf.placeholder(tf.float32, [2, 3], name="x"), tf.Variable(create_tensor_data(np.float32, [4, 3]))
        return [x], [x + tf.gather(weights, 1) if parameters["gathered"] else tf.matmul(x, weights, transpose_b=True)]

    def build_inputs(parameters, sess, inputs, outputs):
        sess.run(tf.global_variables_initializer())
        return feed(parameters, sess, inputs, outputs)

    make_zip_of_tests(options, [{"gathered": [False, True]}], build_graph, build_inputs)


@register_make_test_function()
def make_table_tests(options):
    def build_graph(parameters):
        keys = tf.placeholder(tf.int64, [3], name="keys")
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.int64([0, 1]), ["a", "bc"]), "?")
        with tf.control_dependencies([tf.initializers.tables_initializer()]):
            return [keys], [table.lookup(keys)]

    def build_inputs(parameters, sess, inputs, outputs):
        keys = np.array([1, 7, 0], TF_TYPE_INFO[tf.int64][0])
        return [keys], sess.run(outputs, {inputs[0]: keys})

    make_zip_of_tests(options, [{"spec": [(slice(1, None), Ellipsis, range(2))]}], build_graph, build_inputs)


@register_make_test_function()
def make_compiled_tests(options):
    def build_graph(parameters):
        x = tf.placeholder(tf.float32, [2, 3], name="x")
        return [x], [tf.function(lambda value: value * value, jit_compile=parameters["jit"])(x)]

    make_zip_of_tests(options, [{"jit": [False, True]}], build_graph, feed)


@register_make_test_function()
def make_hooked_tests(options):
    """Wraps the converter to look at the model, and has a refused point and a repeated one."""
    convert = options.tflite_convert_function

    def inspect(*arguments, **keywords):
        model, log = convert(*arguments, **keywords)
        assert len(lite.Interpreter(model_content=model).get_input_details()) == 1
        return model, log

    def build_graph(parameters):
        x = tf.placeholder(tf.float32, [2, 3], name="x")
        return [x], [tf.reverse(x, [parameters["axis"]])]

    options.tflite_convert_function = inspect
    options.expected_ops_in_converted_model = ["REVERSE_V2"]
    make_zip_of_tests(options, [{"axis": [0, 1, 1, 5]}], build_graph, feed, expected_tf_failures=2)


@register_make_test_function()
def make_custom_tests(options):
    def build_graph(parameters):
        x = tf.placeholder(tf.float32, parameters["shape"], name="x")
        return [x], [tf.nn.max_pool3d(x, 2, 1, "VALID")]

    extra = ExtraTocoOptions()
    extra.allow_custom_ops = not options.run_with_flex
    make_zip_of_tests(options, [{"shape": [[1, 2, 3, 3, 1]]}], build_graph, feed, extra)
