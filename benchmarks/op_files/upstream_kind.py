"""About 3,000 cases that cost what upstream's own op files do.

They are fed through `build_inputs` and calibrated on 100 samples. A quarter are quantized, tensors hold up to
thousands of elements and a few over a million, and some graphs have loops, variables or tables.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from zip_test_utils import Options, Parameters, create_tensor_data, make_zip_of_tests, register_make_test_function

v1 = tf.compat.v1
Grid = dict[str, Any]
Build = Callable[..., Any]

_IMAGES = [[1, 3, 4, 3], [2, 9, 7, 5], [1, 15, 14, 3], [4, 12, 10, 8], [1, 32, 30, 8]]
_SHAPES = [[], [7], [5, 9], [3, 8, 11], [1, 8, 8, 3], [3, 15, 14, 3], [2, 3, 4, 5, 6], [2, 24, 20, 16]]
_FLOAT: Grid = {"dtype": [tf.float32]}
_QUANTIZED: Grid = {**_FLOAT, "fully_quantize": [True], "quant_16x8": [False, True]}
_INT8: Grid = {**_QUANTIZED, "quant_16x8": [False]}
_WINDOWS: Grid = {"shape": _IMAGES, "strides": [1, 2], "padding": ["SAME", "VALID"]}


def _set(*grids: Grid, inputs: int = 1, frozen: bool = False) -> Callable[[Build], None]:
    """Registers a set whose function gets the parameters and a placeholder for each input."""

    def register(build: Build) -> None:
        def build_graph(p: Parameters) -> Any:
            given = [v1.placeholder(p["dtype"], p["shape"], name=f"input{n}") for n in range(inputs)]
            return given, tf.nest.flatten(build(p, *given))

        def build_inputs(p: Parameters, sess: Any, given: Any, outputs: Any) -> Any:
            reach = 1 if p.get("fully_quantize") else 10
            values = [create_tensor_data(p["dtype"], p["shape"], -reach, reach) for _ in given]
            if v1.global_variables():
                sess.run(v1.global_variables_initializer())
            return values, sess.run(outputs, feed_dict=dict(zip(given, values, strict=True)))

        def make(options: Options) -> None:
            make_zip_of_tests(options, list(grids), build_graph, build_inputs, use_frozen_graph=frozen)

        register_make_test_function(f"make_{build.__name__}_tests")(make)

    return register


def _weights(*shape: int) -> Any:
    return create_tensor_data(np.float32, shape, -1, 1)


_BINARY = ["add", "subtract", "multiply", "maximum", "minimum", "squared_difference"]


@_set(
    {"dtype": [tf.float32, tf.int32], "op": _BINARY, "shape": _SHAPES, "relu": [False, True]},
    {**_QUANTIZED, "op": _BINARY[:5], "shape": _SHAPES[1:], "relu": [False]},
    inputs=2,
)
def binary(p: Parameters, x: Any, y: Any) -> Any:
    result = getattr(tf.math, p["op"])(x, y)
    return tf.nn.relu(result) if p["relu"] and p["dtype"] == tf.float32 else result


@_set({"dtype": [tf.float32, tf.int32, tf.int64], "op": ["less", "greater_equal", "equal"], "shape": _SHAPES}, inputs=2)
def comparison(p: Parameters, x: Any, y: Any) -> Any:
    return getattr(tf.math, p["op"])(x, y)


@_set(
    {**_FLOAT, "op": ["abs", "sin", "cos", "exp", "floor", "ceil", "square", "tanh", "sigmoid"], "shape": _SHAPES},
    {**_QUANTIZED, "op": ["abs", "tanh", "sigmoid"], "shape": _SHAPES[1:]},
)
def unary(p: Parameters, x: Any) -> Any:
    return getattr(tf.math, p["op"])(x)


@_set(
    {**_FLOAT, "op": ["relu", "relu6", "leaky_relu", "elu", "softmax", "log_softmax"], "shape": _SHAPES[1:]},
    {**_INT8, "op": ["relu", "relu6", "leaky_relu", "softmax"], "shape": _SHAPES[1:]},
    {**_FLOAT, "op": ["relu", "leaky_relu"], "shape": [[3, 40, 50, 60], [2, 6, 8, 10, 30, 40]]},
    {**_INT8, "op": ["relu", "leaky_relu"], "shape": [[3, 40, 50, 60]]},
)
def activation(p: Parameters, x: Any) -> Any:
    return getattr(tf.nn, p["op"])(x)


_FILTERS: Grid = {**_WINDOWS, "size": [1, 2, 3], "bias": [False, True]}


@_set({**_FLOAT, **_FILTERS, "channels": [2, 8]}, {**_QUANTIZED, **_FILTERS, "channels": [4], "bias": [True]})
def conv(p: Parameters, x: Any) -> Any:
    weights = _weights(p["size"], p["size"], p["shape"][3], p["channels"])
    result = tf.nn.conv2d(x, weights, p["strides"], p["padding"])
    return tf.nn.relu6(result + _weights(p["channels"])) if p["bias"] else result


@_set({**_FLOAT, **_FILTERS}, {**_INT8, **_FILTERS, "bias": [False]})
def depthwise_conv(p: Parameters, x: Any) -> Any:
    strides = [1, p["strides"], p["strides"], 1]
    result = tf.nn.depthwise_conv2d(x, _weights(p["size"], p["size"], p["shape"][3], 2), strides, p["padding"])
    return tf.nn.bias_add(result, _weights(2 * p["shape"][3])) if p["bias"] else result


_POOLS: Grid = {**_WINDOWS, "op": ["max_pool2d", "avg_pool2d"]}


@_set({**_FLOAT, **_POOLS, "size": [1, 2, 3]}, {**_QUANTIZED, **_POOLS, "size": [2]})
def pool(p: Parameters, x: Any) -> Any:
    return getattr(tf.nn, p["op"])(x, p["size"], p["strides"], p["padding"])


_MATRICES: Grid = {"shape": [[1, 4], [3, 17], [4, 37], [8, 128], [20, 200]], "units": [3, 16, 40]}


@_set({**_FLOAT, **_MATRICES, "transposed": [False, True]}, {**_QUANTIZED, **_MATRICES, "transposed": [False]})
def fully_connected(p: Parameters, x: Any) -> Any:
    weights = _weights(p["shape"][1], p["units"])
    return tf.matmul(x, weights.T if p["transposed"] else weights, transpose_b=p["transposed"])


_AXES: Grid = {"shape": _IMAGES, "axis": [0, -1, [1, 2], [0, 3], None], "keepdims": [False, True]}


@_set(
    {"dtype": [tf.float32, tf.int32], "op": ["sum", "max", "min", "mean"], **_AXES},
    {**_INT8, "op": ["max", "mean"], **_AXES},
)
def reduce(p: Parameters, x: Any) -> Any:
    return getattr(tf, f"reduce_{p['op']}")(x, p["axis"], p["keepdims"])


_JOINS: Grid = {"shape": _IMAGES, "axis": [0, 1, 2, -1], "op": ["concat", "stack"]}


@_set({"dtype": [tf.float32, tf.int32, tf.int64], **_JOINS}, {**_INT8, **_JOINS}, inputs=3)
def join(p: Parameters, *given: Any) -> Any:
    return getattr(tf, p["op"])(list(given), p["axis"])


_SLICES: Grid = {"shape": _IMAGES, "begin": [[0, 0, 0, 0], [0, 1, 1, 1]], "step": [1, 2], "mask": [0, 2, 6]}


@_set({"dtype": [tf.float32, tf.int32, tf.int64, tf.bool], **_SLICES}, {**_INT8, **_SLICES})
def strided_slice(p: Parameters, x: Any) -> Any:
    return tf.strided_slice(x, p["begin"], [1, -1, 3, 3], [1, p["step"], 1, p["step"]], end_mask=p["mask"])


_MOVES: dict[str, Build] = {
    "gather": lambda x: tf.gather(x, [2, 0, 1], axis=1),
    "mirror_pad": lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]], "REFLECT"),
    "pad": lambda x: tf.pad(x, [[0, 1], [1, 2], [2, 1], [0, 0]]),
    "reshape": lambda x: tf.reshape(x, [-1, x.shape[3]]),
    "split": lambda x: tf.split(x, [1, -1], 3),
    "transpose": lambda x: tf.transpose(x, [0, 3, 1, 2]),
}


@_set(
    {"dtype": [tf.float32, tf.int32, tf.int64], "op": list(_MOVES), "shape": _IMAGES},
    {**_INT8, "op": list(_MOVES), "shape": _IMAGES},
    {"dtype": [tf.string], "op": ["reshape"], "shape": _IMAGES},
)
def move(p: Parameters, x: Any) -> Any:
    return _MOVES[p["op"]](x)


_SIZES: Grid = {"shape": _IMAGES, "size": [[2, 2], [7, 5], [24, 31]], "op": ["bilinear", "nearest_neighbor"]}


@_set({**_FLOAT, **_SIZES, "align_corners": [False, True]}, {**_INT8, **_SIZES, "align_corners": [False]})
def resize(p: Parameters, x: Any) -> Any:
    return getattr(v1.image, f"resize_{p['op']}")(x, p["size"], p["align_corners"])


_EXTREMES: Grid = {"shape": _IMAGES, "op": ["argmax", "argmin"], "axis": [0, 1, 3], "index": [tf.int32, tf.int64]}


@_set({"dtype": [tf.float32, tf.int32], **_EXTREMES})
def arg_extreme(p: Parameters, x: Any) -> Any:
    return getattr(tf, p["op"])(x, p["axis"], p["index"])


_UPSAMPLINGS: Grid = {"shape": _IMAGES, "strides": [1, 2], "size": [1, 2, 3], "channels": [2, 5]}


@_set({**_FLOAT, **_UPSAMPLINGS}, {**_INT8, **_UPSAMPLINGS})
def transpose_conv(p: Parameters, x: Any) -> Any:
    batch, height, width, depth = p["shape"]
    shape = [batch, height * p["strides"], width * p["strides"], p["channels"]]
    return tf.nn.conv2d_transpose(x, _weights(p["size"], p["size"], p["channels"], depth), shape, p["strides"])


_FACTORS: Grid = {"shape": _SHAPES[3:], "adjoint": [False, True]}


@_set({**_FLOAT, **_FACTORS}, {**_INT8, **_FACTORS}, inputs=2)
def batch_matmul(p: Parameters, x: Any, y: Any) -> Any:
    return tf.matmul(x, y, adjoint_a=p["adjoint"], adjoint_b=not p["adjoint"])


@_set({"dtype": [tf.float32, tf.int32, tf.int64], "shape": _IMAGES, "axis": [0, 1, 2, 3], "times": [1, 2, 3]})
def tile(p: Parameters, x: Any) -> Any:
    return tf.tile(x, [p["times"] if axis == p["axis"] else 1 for axis in range(4)])


@_set({**_FLOAT, "shape": _IMAGES, "epsilon": [0.001, 0.1], "relu": [False, True]})
def batch_norm(p: Parameters, x: Any) -> Any:
    mean, variance, offset, scale = (_weights(p["shape"][3]) for _ in range(4))
    result = tf.nn.batch_normalization(x, mean, np.abs(variance), offset, scale, p["epsilon"])
    return tf.nn.relu(result) if p["relu"] else result


@_set({"dtype": [tf.float32, tf.int32], "shape": _SHAPES[1:6], "op": ["cond", "while"]}, inputs=2)
def control_flow(p: Parameters, x: Any, y: Any) -> Any:
    if p["op"] == "cond":
        return tf.cond(tf.reduce_max(x) > tf.reduce_max(y), lambda: x + y, lambda: x - y)
    return tf.while_loop(lambda n, _: n < 3, lambda n, total: (n + 1, total + y), [0, x])[1]


@_set({**_FLOAT, "shape": [[1, 4], [3, 8], [4, 20]], "units": [3, 8], "steps": [1, 2, 3]}, frozen=True)
def frozen_cell(p: Parameters, x: Any) -> Any:
    weights = v1.get_variable("weights", [p["shape"][1] + p["units"], p["units"]])
    bias = v1.get_variable("bias", [p["units"]])
    state = tf.zeros([p["shape"][0], p["units"]])
    for _ in range(p["steps"]):
        state = tf.tanh(tf.matmul(tf.concat([x, state], 1), weights) + bias)
    return state


@_set({**_FLOAT, "shape": _SHAPES[1:], "op": ["add", "subtract", "multiply", "maximum"]})
def variable(p: Parameters, x: Any) -> Any:
    return getattr(tf.math, p["op"])(x, tf.Variable(_weights(p["shape"][-1])))


@_set({"dtype": [tf.int64], "shape": _SHAPES[1:5], "keys": [3, 12]})
def table(p: Parameters, x: Any) -> Any:
    keys = np.arange(p["keys"], dtype=np.int64)
    initializer = tf.lookup.KeyValueTensorInitializer(keys, [f"word{key}" for key in keys])
    words = tf.lookup.StaticHashTable(initializer, "none")
    with tf.control_dependencies([v1.tables_initializer()]):
        return words.lookup(x)
