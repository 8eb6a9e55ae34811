"""Matrix products: fully connected layers, batched products and einsum."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from op_tests._support.common import CHANNELS
from op_tests._support.windowing import ALL_STATIC, INTEGER_ENDS, TF_ACTIVATIONS
from zip_test_utils import (
    Graph,
    Options,
    Parameters,
    drawn_tensor,
    make_zip_of_tests,
    quantized,
    random_tensor,
    register_make_test_function,
)

SIZES = ("batch", "depth", "units")
ADJOINTS: dict[Any, Any] = {"adjoint_a": [False, True], "adjoint_b": [False, True]}
# The shapes before any adjoint.
PRODUCTS = [
    ([2, 3, 5], [2, 5, 4]),
    ([2, 4, 4], [2, 4, 4]),  # square, so that a missed transposition changes only the values
    ([3, 1, 7], [3, 7, 1]),
    ([2, 3, 1], [2, 1, 5]),
    ([1, 3, 5], [3, 5, 2]),
    ([3, 2, 5], [1, 5, 4]),
    ([3, 5], [2, 5, 4]),
    ([2, 1, 3, 4], [1, 3, 4, 2]),
    ([2, 3, 2, 4], [3, 4, 5]),
    ([2, 1, 2, 3, 4], [1, 3, 2, 4, 2]),
]


@register_make_test_function()
def make_fully_connected_tests(options: Options) -> None:
    """FULLY_CONNECTED over depths and widths around vector sizes, input ranks, transposes, biases and activations."""
    baseline = {SIZES: [([3], 11, 5)]}
    transposes = {"transpose_a": [False, True], "transpose_b": [False, True]}
    grids: list[dict[Any, Any]] = [
        {SIZES: [([3], 11, 5), ([4], 4, 4)], **transposes, **ALL_STATIC},
        {SIZES: [([3], 11, 5), ([4], 4, 4)], **transposes, "const_filter": [False]},
        {"batch": [[2]], "depth": [*CHANNELS, 64, 257], "units": [6], **INTEGER_ENDS},
        {"batch": [[2]], "depth": [6], "units": CHANNELS, "bias": [True], **INTEGER_ENDS},
        {"batch": [[1], [8], [17], [2, 3], [2, 1, 3], [2, 1, 2, 3]], "depth": [10], "units": [7], **INTEGER_ENDS},
        {SIZES: [([5], 11, 9)], "bias": [False, True], "activation": list(TF_ACTIVATIONS), **INTEGER_ENDS},
        {SIZES: [([1], 64, 16), ([3], 33, 35), ([2, 3], 129, 8)], "bias": [False, True], **quantized("dynamic")},
        {SIZES: [([4], 33, 35)], "activation": ["RELU", "RELU6"], **quantized("dynamic")},
        baseline | {"dynamic": [[0]]} | quantized("float", "int8", "16x8"),
        {SIZES: [([0], 11, 5)], "dynamic": [[0]]},
    ]

    def build_graph(p: Parameters) -> Graph:
        (batch, depth, units), reach = (p[key] for key in SIZES), 4 / math.sqrt(p["depth"])
        flip_a, flip_b = p.get("transpose_a", False), p.get("transpose_b", False)
        x_shape, w_shape = [depth, *batch] if flip_a else [*batch, depth], [units, depth] if flip_b else [depth, units]
        x = random_tensor("x", tf.float32, x_shape, dynamic=p.get("dynamic", False))
        w = random_tensor("w", tf.float32, w_shape, -reach, reach, const=p.get("const_filter", True))
        y = tf.matmul(x, w, flip_a, flip_b)
        if p.get("bias"):
            y += random_tensor("bias", tf.float32, [units], const=True)
        return [x, w], [TF_ACTIVATIONS[p.get("activation", "NONE")](y)]

    def expected_ops(p: Parameters) -> list[str]:
        return ["FULLY_CONNECTED" if p.get("const_filter", True) or p["transpose_b"] else "BATCH_MATMUL"]

    make_zip_of_tests(options, grids, build_graph, expected_ops=expected_ops, absent_ops=["ADD", "RELU", "RELU6"])


@register_make_test_function()
def make_fully_connected_4bit_hybrid_tests(options: Options) -> None:
    """Float FULLY_CONNECTED with weights trained for four bits, on and off the 4x32 tiles that kernels pack."""
    options.experimental_low_bit_qat = True
    grid = {"batch": [1, 3, 4, 9], ("depth", "units"): [(32, 32), (40, 27), (128, 9), (66, 17)], **quantized("dynamic")}

    def build_graph(p: Parameters) -> Graph:
        x = random_tensor("x", tf.float32, [p["batch"], p["depth"]])
        w = drawn_tensor("w", tf.float32, lambda: np.random.randint(-7, 8, [p["depth"], p["units"]]) / 16, const=True)
        trained = tf.quantization.fake_quant_with_min_max_vars(w, -7 / 16, 7 / 16, num_bits=4, narrow_range=True)
        return [x], [tf.matmul(x, trained)]

    make_zip_of_tests(options, [grid], build_graph, expected_ops=["FULLY_CONNECTED"])


def _batched_product(p: Parameters) -> Graph:
    def operand(name: str, reach: float) -> tf.Tensor:
        *batch, rows, columns = p[name]
        shape = [*batch, columns, rows] if p.get(f"adjoint_{name}") else p[name]
        how = {"const": p.get("const") == name, "dynamic": p.get("dynamic", False)}
        return random_tensor(name, tf.float32, shape, -reach, reach, **how)

    a, b = operand("a", 4), operand("b", 2)
    return [a, b], [tf.raw_ops.BatchMatMulV2(x=a, y=b, adj_x=p.get("adjoint_a"), adj_y=p.get("adjoint_b"))]


@register_make_test_function()
def make_batchmatmul_tests(options: Options) -> None:
    """BATCH_MATMUL with each adjoint, batches that broadcast on both sides, and either operand constant."""
    grids: list[dict[Any, Any]] = [
        {("a", "b"): PRODUCTS, **ADJOINTS, **INTEGER_ENDS},
        {("a", "b"): PRODUCTS[:2], **ADJOINTS, **quantized("int8", "16x8")},
        {("a", "b"): PRODUCTS[:2], **ADJOINTS, "const": ["a", "b"], **quantized("float", "int8_io")},
        {("a", "b"): [([2, 3, depth], [2, depth, 5]) for depth in (8, 9, 16, 17, 33, 130)], **INTEGER_ENDS},
        {("a", "b"): [([2, 9, 3], [2, 3, 17]), ([2, 17, 3], [2, 3, 8])], **INTEGER_ENDS},
        {("a", "b"): [([2, 3, 33], [2, 33, 17])], **ADJOINTS, "const": ["b"], **quantized("dynamic")},
        {("a", "b"): [PRODUCTS[0], PRODUCTS[4], ([0, 3, 5], [0, 5, 4])], "dynamic": [[0], True]},
    ]
    make_zip_of_tests(options, grids, _batched_product, expected_ops=["BATCH_MATMUL"])


@register_make_test_function()
def make_unroll_batch_matmul_tests(options: Options) -> None:
    """A batched product that the converter is asked to unroll into one product for each matrix."""
    options.unfold_batchmatmul = True
    grids = [{("a", "b"): [PRODUCTS[i] for i in (0, 1, 4, 5, 7)], **ADJOINTS, "const": ["b"]}]
    make_zip_of_tests(options, grids, _batched_product, expected_ops=["FULLY_CONNECTED"], absent_ops=["BATCH_MATMUL"])


@register_make_test_function()
def make_einsum_tests(options: Options) -> None:
    """Contractions that become BATCH_MATMUL between transposes and reshapes."""
    sides = {"b": 2, "h": 3, "i": 4, "j": 5, "k": 6, "l": 2, ".": 2}  # so an ellipsis stands for [2, 2, 2]
    equations = [
        *["ij,jk->ik", "ji,jk->ik", "ji,jk->ki", "bij,bjk->bik", "bij,bkj->bki", "bij,jk->bik", "ibj,jbk->bik"],
        *["bihj,bkhj->bhik", "bhik,bkhj->bihj", "bij,jhk->bihk", "bihj,hjk->bik", "ijl,ljk->ik", "...ij,jk->...ik"],
    ]
    grids = [
        {"equation": equations, **quantized("float", "int8")},
        {"equation": ["bij,bjk->bik", "bihj,bkhj->bhik", "bij,jhk->bihk", "bihj,hjk->bik"], "dynamic": [[0], [0, 1]]},
    ]

    def build_graph(p: Parameters) -> Graph:
        first, second = ([sides[letter] for letter in term] for term in p["equation"].split("->")[0].split(","))
        a = random_tensor("a", tf.float32, first, dynamic=p.get("dynamic", False))
        b = random_tensor("b", tf.float32, second, -1, 1)
        return [a, b], [tf.einsum(p["equation"], a, b)]

    make_zip_of_tests(options, grids, build_graph, expected_ops=["BATCH_MATMUL"])
