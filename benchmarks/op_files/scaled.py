"""Sets in upstream's style, with placeholders and `build_inputs`, that scale in cases and in elements."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from zip_test_utils import (
    Graph,
    Options,
    Parameters,
    create_tensor_data,
    make_zip_of_tests,
    register_make_test_function,
)

_OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "conv": lambda x: tf.nn.conv2d(x, create_tensor_data(tf.float32, [2, 2, x.shape[3], 4], -1, 1), 1, "SAME"),
    "mean": lambda x: tf.reduce_mean(x, [1, 2]),
    "pool": lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"),
    "slice": lambda x: x[:, ::2, ::-1],
    "tanh": tf.tanh,
}


def _make(options: Options, grid: dict[str, Any]) -> None:
    def build_graph(p: Parameters) -> Graph:
        x = tf.compat.v1.placeholder(tf.float32, [1, p["height"], p["width"], p["channels"]], name="input")
        return [x], [_OPERATIONS[p["operation"]](x)]

    def build_inputs(_: Parameters, sess: Any, inputs: Any, outputs: Any) -> Any:
        values = [create_tensor_data(tf.float32, inputs[0].shape.as_list(), -1, 1)]
        return values, sess.run(outputs, feed_dict=dict(zip(inputs, values, strict=True)))

    make_zip_of_tests(options, [grid], build_graph, build_inputs)


def _small(copies: int) -> dict[str, Any]:
    sides = {"height": range(2, 7), "width": range(2, 10), "channels": range(1, 6)}
    return {"copy": range(copies), "operation": list(_OPERATIONS), **sides, "fully_quantize": [False, True]}


@register_make_test_function()
def make_cases_2000_tests(options: Options) -> None:
    _make(options, _small(1))


@register_make_test_function()
def make_cases_20000_tests(options: Options) -> None:
    _make(options, _small(10))


@register_make_test_function()
def make_elements_1m_tests(options: Options) -> None:
    _make(options, {"operation": ["tanh"], "height": [100], "width": [1000], "channels": [10]})


@register_make_test_function()
def make_elements_10m_tests(options: Options) -> None:
    _make(options, {"operation": ["tanh"], "height": [1000], "width": [1000], "channels": [10]})
