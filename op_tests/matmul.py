"""Matrix products: fully connected layers, batched products and einsum."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

import zip_test_utils as z
from op_tests._support.common import CHANNELS
from op_tests._support.hybrid import OFF_GRID, layer_input
from op_tests._support.sparsity import dense_level, sparse_level
from op_tests._support.weighted import (
    FLOAT,
    HYBRID,
    INT8,
    INT16,
    INT16_BIAS32,
    TYPES,
    UINT8,
    arithmetic_grids,
    layer,
    with_int4,
    without_bias,
)
from op_tests._support.windowing import ALL_STATIC, INTEGER_ENDS, SPECIAL, TF_ACTIVATIONS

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


@z.register_make_test_function()
def make_fully_connected_tests(options: z.Options) -> None:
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
        {SIZES: [([1], 64, 16), ([3], 33, 35), ([2, 3], 129, 8)], "bias": [False, True], **z.quantized("dynamic")},
        {SIZES: [([4], 33, 35)], "activation": ["RELU", "RELU6"], **z.quantized("dynamic")},
        {SIZES: [([1], 64, 16), ([3], 33, 35)], **OFF_GRID, **z.quantized("dynamic")},
        baseline | {"dynamic": [[0]]} | z.quantized("float", "int8", "16x8"),
        {SIZES: [([0], 11, 5)], "dynamic": [[0]]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        (batch, depth, units), reach = (p[key] for key in SIZES), 4 / math.sqrt(p["depth"])
        flip_a, flip_b = p.get("transpose_a", False), p.get("transpose_b", False)
        x_shape, w_shape = [depth, *batch] if flip_a else [*batch, depth], [units, depth] if flip_b else [depth, units]
        x = layer_input(p, "x", x_shape, -1)
        w = z.random_tensor("w", tf.float32, w_shape, -reach, reach, const=p.get("const_filter", True))
        y = tf.matmul(x, w, flip_a, flip_b)
        if p.get("bias"):
            y += z.random_tensor("bias", tf.float32, [units], const=True)
        return [x, w], [TF_ACTIVATIONS[p.get("activation", "NONE")](y)]

    def expected_ops(p: z.Parameters) -> list[str]:
        return ["FULLY_CONNECTED" if p.get("const_filter", True) or p["transpose_b"] else "BATCH_MATMUL"]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=expected_ops, absent_ops=["ADD", "RELU", "RELU6"])


@z.register_make_test_function()
def make_fully_connected_4bit_hybrid_tests(options: z.Options) -> None:
    """Float FULLY_CONNECTED with weights trained for four bits, on and off the 4x32 tiles that kernels pack."""
    options.experimental_low_bit_qat = True
    grid = {
        "batch": [1, 3, 4, 9],
        ("depth", "units"): [(32, 32), (40, 27), (128, 9), (66, 17)],
        **z.quantized("dynamic"),
    }

    def build_graph(p: z.Parameters) -> z.Graph:
        x = layer_input(p, "x", [p["batch"], p["depth"]])
        w = z.drawn_tensor("w", tf.float32, lambda: np.random.randint(-7, 8, [p["depth"], p["units"]]) / 16, const=True)
        trained = tf.quantization.fake_quant_with_min_max_vars(w, -7 / 16, 7 / 16, num_bits=4, narrow_range=True)
        return [x], [tf.matmul(x, trained)]

    z.make_zip_of_tests(
        options, [grid, grid | {"batch": [3]} | OFF_GRID], build_graph, expected_ops=["FULLY_CONNECTED"]
    )


def _flipped(shape: list[int], adjoint: bool) -> list[int]:
    return [*shape[:-2], shape[-1], shape[-2]] if adjoint else shape


def _batched_product(p: z.Parameters) -> z.Graph:
    flip_a, flip_b, const = p.get("adjoint_a"), p.get("adjoint_b"), p.get("const")
    a = layer_input(p, "a", _flipped(p["a"], flip_a), -2 if flip_a else -1, const=const == "a")
    how = {"const": const == "b", "dynamic": p.get("dynamic", False)}
    b = z.random_tensor("b", tf.float32, _flipped(p["b"], flip_b), -2, 2, **how)
    return [a, b], [tf.raw_ops.BatchMatMulV2(x=a, y=b, adj_x=flip_a, adj_y=flip_b)]


@z.register_make_test_function()
def make_batchmatmul_tests(options: z.Options) -> None:
    """BATCH_MATMUL with each adjoint, batches that broadcast on both sides, and either operand constant."""
    grids: list[dict[Any, Any]] = [
        {("a", "b"): PRODUCTS, **ADJOINTS, **INTEGER_ENDS},
        {("a", "b"): PRODUCTS[:2], **ADJOINTS, **z.quantized("int8", "16x8")},
        {("a", "b"): PRODUCTS[:2], **ADJOINTS, "const": ["a", "b"], **z.quantized("float", "int8_io")},
        {("a", "b"): [([2, 3, depth], [2, depth, 5]) for depth in (8, 9, 16, 17, 33, 130)], **INTEGER_ENDS},
        {("a", "b"): [([2, 9, 3], [2, 3, 17]), ([2, 17, 3], [2, 3, 8])], **INTEGER_ENDS},
        {("a", "b"): [([2, 3, 33], [2, 33, 17])], **ADJOINTS, "const": ["b"], **z.quantized("dynamic")},
        {("a", "b"): [([2, 3, 33], [2, 33, 17])], **OFF_GRID, "const": ["b"], **z.quantized("dynamic")},
        {("a", "b"): [PRODUCTS[0], PRODUCTS[4], ([0, 3, 5], [0, 5, 4])], "dynamic": [[0], True]},
    ]
    z.make_zip_of_tests(options, grids, _batched_product, expected_ops=["BATCH_MATMUL"])


@z.register_make_test_function()
def make_unroll_batch_matmul_tests(options: z.Options) -> None:
    """A batched product that the converter is asked to unroll into one product for each matrix."""
    options.unfold_batchmatmul = True
    grids = [{("a", "b"): [PRODUCTS[i] for i in (0, 1, 4, 5, 7)], **ADJOINTS, "const": ["b"]}]
    z.make_zip_of_tests(options, grids, _batched_product, expected_ops=["FULLY_CONNECTED"], absent_ops=["BATCH_MATMUL"])


@z.register_make_test_function()
def make_einsum_tests(options: z.Options) -> None:
    """Contractions that become BATCH_MATMUL between transposes and reshapes."""
    sides = {"b": 2, "h": 3, "i": 4, "j": 5, "k": 6, "l": 2, ".": 2}  # so an ellipsis stands for [2, 2, 2]
    equations = [
        *["ij,jk->ik", "ji,jk->ik", "ji,jk->ki", "bij,bjk->bik", "bij,bkj->bki", "bij,jk->bik", "ibj,jbk->bik"],
        *["bihj,bkhj->bhik", "bhik,bkhj->bihj", "bij,jhk->bihk", "bihj,hjk->bik", "ijl,ljk->ik", "...ij,jk->...ik"],
    ]
    grids = [
        {"equation": equations, **z.quantized("float", "int8")},
        {"equation": ["bij,bjk->bik", "bihj,bkhj->bhik", "bij,jhk->bihk", "bihj,hjk->bik"], "dynamic": [[0], [0, 1]]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        first, second = ([sides[letter] for letter in term] for term in p["equation"].split("->")[0].split(","))
        a = z.random_tensor("a", tf.float32, first, dynamic=p.get("dynamic", False))
        b = z.random_tensor("b", tf.float32, second, -1, 1)
        return [a, b], [tf.einsum(p["equation"], a, b)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["BATCH_MATMUL"])


ROWS = ("shape", "units")
WIDE_WEIGHTS = ("int16", "int16", "int64")


def _pruned(weights: z.Operand, block: int) -> z.Operand:
    """The weights with half of their runs of `block` zeroed and left out, and all of the second row's."""
    assert weights.draw is not None
    dense = weights.draw()
    runs = dense.reshape(len(dense), -1, block)
    kept = np.random.permutation(np.arange(runs.size // block) % 2 == 0).reshape(runs.shape[:2])
    kept[1] = False
    layout = schema.SparsityParametersT()
    layout.dimMetadata = [dense_level(len(dense)), sparse_level(kept), *([dense_level(block)] if block > 1 else [])]
    layout.traversalOrder, layout.blockMap = list(range(len(layout.dimMetadata))), [1] if block > 1 else None
    pruned = (runs * kept[..., None]).reshape(dense.shape)
    return replace(weights, draw=lambda: pruned, sparse=(layout, runs[kept].ravel()))


def _tiled(weights: z.Operand) -> z.Operand:
    """The weights in 4x16 tiles, with their sign bits flipped."""
    assert weights.draw is not None
    plain = weights.draw()
    return replace(
        weights, draw=lambda: plain.reshape(len(plain) // 4, 4, -1, 16).swapaxes(1, 2).reshape(plain.shape) ^ 0x80
    )


def _fully_connected(
    shape: list[int],
    units: int,
    depth: int = 0,
    activation: str = "NONE",
    keep_dims: bool = False,
    asymmetric: bool = False,
    sparse_block: int = 0,
    shuffled: bool = False,
    beyond_spec: bool = False,
    **numbers: Any,
) -> z.DirectModel:
    """`numbers` are the types, zero points and values, as `layer` takes them."""
    # The quantization specification gives int8 weights no zero point, but LiteRT honours one.
    assert beyond_spec == (numbers["weights"] != "uint8" and "weights_zero" in numbers)
    it = layer(shape, [units, depth or shape[-1]], row_axis=-1, **numbers)
    table = z.builtin_options(
        fusedActivationFunction=activation,
        keepNumDims=keep_dims,
        asymmetricQuantizeInputs=asymmetric,
        weightsFormat="SHUFFLED4x16INT8" if shuffled else "DEFAULT",
        **it.bias_option(),
    )
    weights = _tiled(it.weights) if shuffled else _pruned(it.weights, sparse_block) if sparse_block else it.weights
    inputs, workspaces = [it.x, weights, it.bias], [z.result("workspace", "uint8", shape)] if shuffled else []
    return z.DirectModel(inputs, [it.y], [z.Node("FULLY_CONNECTED", inputs, [it.y, *workspaces], table)])


@z.register_make_test_function()
def make_fully_connected_direct_tests(options: z.Options) -> None:
    """FULLY_CONNECTED on each type of input, weights and bias, in each layout of its weights."""
    narrow = with_int4(HYBRID, INT8, INT16, INT16_BIAS32)
    types = [FLOAT, HYBRID, UINT8, INT8, INT16, INT16_BIAS32, WIDE_WEIGHTS, *narrow]
    baseline: dict[Any, Any] = {ROWS: [([5, 18], 7)]}
    hybrid = baseline | {TYPES: [HYBRID, narrow[0]]}
    grids: list[dict[Any, Any]] = [
        {ROWS: [([5, 18], 7), ([1, 33], 3), ([4, 64], 17)], TYPES: types},
        *arithmetic_grids(baseline, {ROWS: [([2, 700], 4)]}, types),
        baseline | {TYPES: without_bias(*types[:5], WIDE_WEIGHTS, *narrow[:3])},
        baseline | {TYPES: [("int16", "int16", "int32")], "values": ["ties", "amplified"]},
        baseline | {TYPES: [UINT8, *without_bias(UINT8)], "output": ["int16"], "activation": ["NONE", "RELU6"]},
        hybrid | {"per_channel": [False]},
        hybrid | {"asymmetric": [False, True]} | OFF_GRID,
        baseline | {TYPES: [INT8], "per_channel": [False], "weights_zero": [-9, 20], "beyond_spec": [True]},
        {ROWS: [([2, 3, 10], 4), ([2, 1, 3, 10], 4), ([10], 4)], "keep_dims": [False, True], TYPES: types[:5]},
        # Rows are cut from the flattened input, whatever its last side is.
        {ROWS: [([2, 3, 4], 5)], "depth": [12, 6], TYPES: [FLOAT, UINT8, INT8]},
        hybrid | {"asymmetric": [True], "per_channel": [False, True], "values": [z.OMITTED, "on_grid"]},
        {
            ROWS: [([3, 32], 6)],
            (*TYPES, "sparse_block"): [(*FLOAT, 1), (*FLOAT, 4), (*HYBRID, 16), (*INT8, 16)],
            "activation": ["NONE", "RELU"],
        },
        {
            ROWS: [([1, 32], 8), ([4, 48], 4)],
            (*TYPES, "output", "input_zero", "weights_zero", "shuffled"): [(*UINT8, "int16", 128, 128, True)],
        },
    ]

    z.make_zip_of_models(options, grids, lambda p: _fully_connected(**p))


@z.register_make_test_function()
def make_batch_matmul_direct_tests(options: z.Options) -> None:
    """BATCH_MATMUL on each pair of types, with each adjoint and with zero points on both sides."""
    types = without_bias(HYBRID, INT8, INT16, WIDE_WEIGHTS)
    operands = ("a", "b")
    square, oblong, broadcast = ([2, 4, 4], [2, 4, 4]), ([2, 3, 18], [2, 18, 5]), ([2, 1, 3, 6], [3, 6, 2])
    int8 = {TYPES: without_bias(INT8)}
    grids: list[dict[Any, Any]] = [
        {operands: [square, oblong, broadcast], **ADJOINTS, TYPES: types},
        {operands: [square, broadcast], **ADJOINTS, **int8, "output": ["int32"], "input_zero": [0]},
        {operands: [oblong], **int8, "input_zero": [-128, 127], "weights_zero": [-128, 9, 127], "fed": ["weights"]},
        {operands: [oblong], **int8, "output_zero": [-128, 127]},
        {operands: [oblong], TYPES: types[1:], "values": ["ties", "amplified"]},
        {operands: [([1, 2, 700], [1, 700, 4])], TYPES: types[1:], "values": ["extreme"]},
        {operands: [oblong, broadcast], TYPES: types[:1], "asymmetric": [True], "values": [z.OMITTED, "on_grid"]},
        {operands: [oblong], TYPES: types[:1], "asymmetric": [False, True], **OFF_GRID},
        {operands: [oblong], TYPES: without_bias(FLOAT), **SPECIAL},
    ]

    def build_model(
        a: list[int],
        b: list[int],
        adjoint_a: bool = False,
        adjoint_b: bool = False,
        asymmetric: bool = False,
        **numbers: Any,
    ) -> z.DirectModel:
        it = layer(
            _flipped(a, adjoint_a),
            _flipped(b, adjoint_b),
            depth=a[-1],
            axis=len(b) - 1 - adjoint_b,
            row_axis=-1 - adjoint_a,
            per_channel=False,
            **numbers,
        )
        table = z.builtin_options(adjX=adjoint_a, adjY=adjoint_b, asymmetricQuantizeInputs=asymmetric)
        return z.single_operator("BATCH_MATMUL", [it.x, it.weights], [it.y], options=table)

    z.make_zip_of_models(options, grids, lambda p: build_model(**p))
