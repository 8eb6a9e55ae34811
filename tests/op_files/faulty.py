"""Sets that each go wrong in one way."""

import ctypes
import os

import numpy as np
import tensorflow as tf

import zip_test_utils as z


def negate(options, grid, before=lambda p: None, **keywords):
    def build_graph(p):
        before(p)
        x = z.random_tensor("x", tf.float32, [p["size"]])
        return [x], [-x]

    z.make_zip_of_tests(options, [grid], build_graph, **{"expected_ops": ["NEG"], **keywords})


def add_one(options, definition, dtype="float32", **claims):
    def build_model(p):
        scale = {"scale": 0.5} if dtype == "int8" else {}
        x = z.random_operand("x", dtype, [p["size"]], -50, 50, **scale)
        one = z.given_operand("one", dtype, 2 if scale else 1, const=True, **scale)
        fused = z.builtin_options("AddOptions")
        return z.single_operator("ADD", [x, one], [z.result("y", dtype, **scale)], definition, fused)

    z.make_zip_of_models(options, [{"size": [6]}], build_model, **claims)


@z.register_make_test_function()
def make_fine_tests(options):
    negate(options, {"size": [2, 3]})


@z.register_make_test_function()
def make_raises_tests(options):
    negate(options, {"size": [2, 3, 4]}, lambda p: 1 / (p["size"] - 3))  # the line that raises


@z.register_make_test_function()
def make_segfault_tests(options):
    negate(options, {"size": [2, 3, 4]}, lambda p: p["size"] == 3 and ctypes.string_at(0))


@z.register_make_test_function()
def make_hang_tests(options):
    negate(options, {"size": [2, 3, 4]}, lambda p: p["size"] == 3 and ctypes.PyDLL(None).sleep(600))


@z.register_make_test_function()
def make_exits_tests(options):
    negate(options, {"size": [2, 3]}, lambda p: p["size"] == 3 and os._exit(0))


@z.register_make_test_function()
def make_unconvertible_tests(options):
    def build_graph(p):
        x = z.random_tensor("x", tf.float32, [2, 2])
        return [x], [tf.linalg.det(x) if p["step"] == 2 else x * float(p["step"] + 2)]

    z.make_zip_of_tests(options, [{"step": range(5)}], build_graph, expected_ops=["MUL"])


@z.register_make_test_function()
def make_empty_axis_tests(options):
    negate(options, {"size": []})


@z.register_make_test_function()
def make_string_axis_tests(options):
    negate(options, {"size": [2], "padding": "SAME"})


@z.register_make_test_function()
def make_huge_tests(options):
    negate(options, {"size": range(10**6), "more": range(10**6)})


@z.register_make_test_function()
def make_typo_tests(options):
    options.unfold_batchmatmull = True


@z.register_make_test_function()
def make_claim_typo_tests(options):
    negate(options, {"size": [2]}, expected_op=["NEG"])


@z.register_make_test_function()
def make_missing_operator_tests(options):
    negate(options, {"size": [2]}, expected_ops=["ABS"])


@z.register_make_test_function()
def make_wrong_definition_tests(options):
    negate(options, {"size": [2]}, definition=lambda p, inputs, custom_options: inputs[0])


@z.register_make_test_function()
def make_unread_tests(options):
    negate(options, {"size": [2], "colour": ["red"]})


@z.register_make_test_function()
def make_wide_tests(options):
    negate(options, {"size": [5]}, tolerance=z.Tolerance(absolute=0.01))


@z.register_make_test_function()
def make_constant_tests(options):
    def build_graph(p):
        x = z.given_tensor("x", tf.float32, [-1, -2] * (p["copy"] > 0))
        return [x], [tf.nn.relu(x)]

    z.make_zip_of_tests(options, [{"copy": [1, 2]}], build_graph, expected_ops=["RELU"])


@z.register_make_test_function()
def make_disputed_tests(options):
    add_one(options, np.subtract)


@z.register_make_test_function()
def make_two_steps_off_tests(options):
    add_one(options, lambda x, one: x + one + 1, "int8")


@z.register_make_test_function()
def make_declared_dispute_tests(options):
    add_one(options, np.subtract, disputed="Nobody knows.")


@z.register_make_test_function()
def make_blames_litert_tests(options):
    add_one(options, np.subtract, litert_wrong="It adds.")


@z.register_make_test_function()
def make_litert_wrong_tests(options):
    def build_model(p):
        x = z.given_operand("x", "float32", [np.inf, *range(p["size"])])
        return z.single_operator("ADD", [x, x], [z.result("y", "float32")], options=z.builtin_options())

    z.make_zip_of_models(options, [{"size": [6]}], build_model, litert_wrong="It clamps an infinity.")
