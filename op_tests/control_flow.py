"""Loops, branches, and the edges of a graph: constants, defaults and control dependencies."""

from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import NUMBERS, RANKS
from op_tests._support.state import QUANTIZED, countdown, data_operand, data_result, in_turn

_MOVABLE = [*NUMBERS, tf.float16, tf.float64, tf.int8, tf.int16, tf.uint8, tf.uint32, tf.bool, tf.string, tf.complex64]


def _repeat(count: Any, step: Any, *start: tf.Tensor, invariants: Any = None) -> list[tf.Tensor]:
    """The counter and the values after `count` rounds of `step(i, *values)`."""
    shapes = invariants and [tf.TensorShape([]), *invariants]
    return list(tf.while_loop(lambda i, *_: i < count, lambda i, *v: [i + 1, *step(i, *v)], [0, *start], shapes))


def fibonacci(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    return _repeat(count, lambda _, a, b: (b, a + b), x, y)


def swap(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """Copying the body's outputs to its inputs one by one loses a value."""
    return _repeat(count, lambda _, a, b: (b, a), x, y)


def shift(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """Only moves values, so any type will do."""
    return _repeat(count, lambda _, a, b: (b, x), x, y)


def capture(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """The loop must not write over its inputs, which are read again after it."""
    return [_repeat(count, lambda i, a: [a + y * tf.cast(i + 1, y.dtype)], x)[1] + x]


def duplicate(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """One tensor is two of the body's outputs."""
    return _repeat(count, lambda _, a, b: [a + b] * 2, x, y)


def grow(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    return _repeat(count, lambda _, a: [tf.concat([y, a], 0)], x, invariants=[tf.TensorShape([None, *x.shape[1:]])])


def shrink(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    return _repeat(count, lambda _, a: [a[1:]], tf.concat([x, y], 0), invariants=[tf.TensorShape([None, *x.shape[1:]])])


def retile(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """Grows with no CONCATENATION, which takes no strings."""
    rows = tf.TensorShape([None, *x.shape[1:]])
    return _repeat(count, lambda _, a: [tf.tile(a[1:], [2, 1])], x, invariants=[rows])


def nested(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    return _repeat(count, lambda i, a: [_repeat(i, lambda _, b: [b + y], a)[1] - x], x + y)


def branching(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    return _repeat(count, lambda i, a: [tf.cond(tf.equal(i % 2, 0), lambda: a + y, lambda: x - a)], x)


def until(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """The condition reads the data: it doubles until an element passes 50, or the count runs out."""
    return list(
        tf.while_loop(lambda i, a: (i < count) & (tf.reduce_max(a) < 50), lambda i, a: [i + 1, a + a], [0, x - y])
    )


def asserting(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """An assertion makes the body stateful."""

    def add(i: tf.Tensor, a: tf.Tensor) -> list[tf.Tensor]:
        with tf.control_dependencies([tf.debugging.Assert(i >= 0, [i])]):
            return [a + y]

    return _repeat(count, add, x)


def version_1(count: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """Switch and Merge nodes, from which the converter recovers the loop."""
    tf.compat.v1.disable_control_flow_v2()
    try:
        return [tf.identity(value) for value in fibonacci(count, x, y)]
    finally:
        tf.compat.v1.enable_control_flow_v2()


@z.register_make_test_function()
def make_while_tests(options: z.Options) -> None:
    """Loops of no, one and many rounds, whose values swap, alias, grow, shrink, branch and nest."""
    rounds = {"shape": [[3, 4]], "count": [0, 1, 5]}
    grids = [
        {"loop": [fibonacci, capture, duplicate, nested, branching], "dtype": NUMBERS, **rounds},
        {"loop": [shift], "dtype": _MOVABLE, **rounds, "count": [1]},
        {"loop": [swap], "dtype": [tf.float32, tf.int32], "shape": [[3]], "count": [0, 1, 2]},
        {"loop": [retile], "dtype": [tf.string], **rounds},
        {"loop": [grow, shrink], "dtype": [tf.float32, tf.int32], "shape": [[3, 2]], "count": [0, 1, 6]},
        {"loop": [until], "dtype": [tf.float32, tf.int32], "shape": [[7]], "count": [2, 20]},
        {"loop": [fibonacci], "dtype": [tf.float32], "shape": [*RANKS, [0, 3]], "count": [4]},
        {"loop": [fibonacci, grow], "dtype": [tf.float32], **rounds, "count": [3], "const_count": [True]},
        {"loop": [fibonacci, grow], "dtype": [tf.float32], **rounds, "count": [0, 3], "dynamic": [True]},
        {"loop": [capture], "dtype": [tf.int32], "shape": [[5]], "count": [1000]},
        {"loop": [asserting, version_1], "dtype": [tf.float32], **rounds, "count": [0, 3]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        count = z.given_tensor("count", tf.int32, p["count"], const=p.get("const_count", False))
        x, y = (z.random_tensor(name, p["dtype"], p["shape"], -9, 9, dynamic=p.get("dynamic", False)) for name in "xy")
        return [count, x, y], p["loop"](count, x, y)

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["WHILE"])


def arithmetic(first: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Any:
    return tf.cond(first, lambda: [x + y, x], lambda: [x * y, x - y])


def choose(first: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Any:
    """Branches with no operator in them."""
    return tf.cond(first, lambda: [x, y], lambda: [y, x])


def reshape(first: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Any:
    """The result's shape depends on the branch."""
    return tf.cond(first, lambda: x[:1], lambda: y[1:])


def constants(first: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Any:
    values = tf.constant(z.random_values(x.dtype, x.shape))
    return tf.cond(first, lambda: [values, x], lambda: [y, values])


def inner(first: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Any:
    return tf.cond(
        first,
        lambda: tf.cond(x[0, 0] < y[0, 0], lambda: x - y, lambda: x + y),
        lambda: _repeat(3, lambda _, a: [a + y], x)[1],
    )


def guard(first: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Any:
    """The branch that is not taken would gather out of range, so it must not run."""
    far = 1000 * tf.cast(first, tf.int32)
    return tf.cond(first, lambda: tf.gather(x, 1001 - far), lambda: tf.gather(y, far))


@z.register_make_test_function()
def make_cond_tests(options: z.Options) -> None:
    """Both branches, for each type, with results that are computed, passed through, constant or of another shape."""
    both = {"pred": [False, True], "shape": [[3, 4]]}
    grids = [
        {"branches": [arithmetic, inner, guard], "dtype": NUMBERS, **both},
        {"branches": [choose], "dtype": _MOVABLE, **both},
        {"branches": [reshape, constants], "dtype": [tf.float32, tf.int32, tf.string], **both},
        {"branches": [arithmetic], "dtype": [tf.float32], **both, "shape": [[], [37], RANKS[5], [0, 3]]},
        {"branches": [arithmetic, reshape], "dtype": [tf.float32], **both, "dynamic": [True]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        pred = z.given_tensor("pred", tf.bool, p["pred"])
        x, y = (z.random_tensor(name, p["dtype"], p["shape"], dynamic=p.get("dynamic", False)) for name in "xy")
        return [pred, x, y], p["branches"](pred, x, y)

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["IF"])


_CARRIED = [{"dtype": ["float32", "bfloat16", "uint16", "uint64"]}, QUANTIZED, {"dtype": ["float32"], "flag": [[1]]}]


@z.register_make_test_function()
def make_while_direct_tests(options: z.Options) -> None:
    """A queue of three values that moves up by one each round, with another number of rounds at each invocation."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        shape = p.get("flag", [])
        queue, outputs = (
            [data_operand(name, p) for name in "abc"],
            [data_result(name, p) for name in ("first", "second")],
        )
        count = in_turn("count", "int32", [np.full(shape, rounds) for rounds in (1, 0, 3)])
        loop = countdown(
            [*queue, count], [*outputs, data_result("third", p)], p, lambda v: ([v[1], v[2], v[2]], []), shape
        )
        return z.DirectModel([*queue, count], outputs, [loop], invocations=3)

    z.make_zip_of_models(options, _CARRIED, build_model, expected_ops=["WHILE"])


@z.register_make_test_function()
def make_if_direct_tests(options: z.Options) -> None:
    """Branches that alternate between invocations, and pass on one or the other operand."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        def branch(position: int) -> z.Body:
            arguments = [data_result(name, p) for name in "ab"]
            return z.Body(arguments, [arguments[position]], [])

        flag = in_turn("flag", "bool", [np.full(p.get("flag", []), value) for value in (True, False, True)])
        branches = z.builtin_options(thenSubgraphIndex=branch(0), elseSubgraphIndex=branch(1))
        operands = [flag, data_operand("x", p), data_operand("y", p)]
        return z.single_operator("IF", operands, [data_result("chosen", p)], options=branches, invocations=3)

    z.make_zip_of_models(options, _CARRIED, build_model)


@z.register_make_test_function()
def make_control_dep_tests(options: z.Options) -> None:
    """A convolution that waits for an assertion, or for a result that nothing reads. Both are dropped."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.random_tensor("x", tf.float32, p["shape"])
        weights = z.random_tensor("weights", tf.float32, [2, 3, p["shape"][-1], 4], const=True)
        first = tf.debugging.Assert(tf.reduce_max(x) < 5, [x]) if p["waits_for"] == "assertion" else tf.exp(x)
        with tf.control_dependencies([first]):
            return [x], [tf.nn.conv2d(x, weights, 1, "SAME")]

    grids = [{"waits_for": ["assertion", "result"], "shape": [[1, 4, 5, 3], [2, 3, 6, 1]]}]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["CONV_2D"], absent_ops=["EXP", "REDUCE_MAX"])


@z.register_make_test_function()
def make_constant_tests(options: z.Options) -> None:
    """A constant as an operand, as an output too, and as the only output; and an input that nothing reads."""
    grids = [
        {"dtype": NUMBERS, "shape": [[], [2, 3, 4, 5]], "role": ["operand", "both"], "unread_input": [False, True]},
        {"dtype": _MOVABLE, "shape": [[2, 5]], "role": ["output"], "unread_input": [False]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.random_tensor("x", p["dtype"], p["shape"])
        constant = z.random_tensor("constant", p["dtype"], p["shape"], const=True)
        inputs = [z.random_tensor("unread", tf.float32, [3]), x] if p["unread_input"] else [x]
        if p["role"] == "output":
            return inputs, [constant]
        return inputs, [tf.maximum(x, constant), *[constant] * (p["role"] == "both")]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=lambda p: ["MAXIMUM"] * (p["role"] != "output"))


@z.register_make_test_function()
def make_placeholder_with_default_tests(options: z.Options) -> None:
    """A placeholder that is not fed becomes its default, be that a constant or computed."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.given_tensor("x", p["dtype"], [[1, 2, 3], [-3, 2, 0]])
        default = x[::-1] if p["computed"] else tf.constant([[1, 5, 3], [3, 2, 1]], p["dtype"])
        return [x], [tf.equal(x, tf.compat.v1.placeholder_with_default(default, [2, 3]))]

    z.make_zip_of_tests(options, [{"dtype": NUMBERS, "computed": [False, True]}], build_graph, expected_ops=["EQUAL"])
