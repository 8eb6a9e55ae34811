"""Matrix products with chosen types, scales and zero points, and with sparse and shuffled weights."""

from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import zip_test_utils as z
from op_tests._support.sparsity import dense_level, sparse_level
from op_tests._support.weighted import (
    FLOAT,
    HYBRID,
    INT8,
    INT16,
    INT16_BIAS32,
    TYPES,
    UINT8,
    Layer,
    arithmetic_grids,
    bias_type_option,
    exact_on_grid,
    layer,
    with_int4,
    without_bias,
)
from op_tests._support.windowing import SPECIAL, clamps_infinity

SIZES = ("shape", "units")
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


def _shuffled(it: Layer, fields: Any, definition: Any, shape: list[int]) -> z.DirectModel:
    """The node gets the weights in 4x16 tiles with their sign bits flipped, and a second output to work in."""
    assert it.weights.draw is not None
    plain = it.weights.draw()
    tiles = plain.reshape(len(plain) // 4, 4, -1, 16).swapaxes(1, 2).reshape(plain.shape) ^ 0x80
    inputs = [it.x, replace(it.weights, draw=lambda: tiles), it.bias]
    node = z.Node("FULLY_CONNECTED", inputs, [it.y, z.result("workspace", "uint8", shape)], fields)
    return z.DirectModel([it.x, it.weights, it.bias], [it.y], [node], definition)


@z.register_make_test_function()
def make_fully_connected_direct_tests(options: z.Options) -> None:
    """FULLY_CONNECTED on each type of input, weights and bias, in each layout of its weights."""
    narrow = with_int4(HYBRID, INT8, INT16, INT16_BIAS32)
    types = [FLOAT, HYBRID, UINT8, INT8, INT16, INT16_BIAS32, WIDE_WEIGHTS, *narrow]
    baseline = {SIZES: [([5, 18], 7)]}
    grids: list[dict[Any, Any]] = [
        {SIZES: [([5, 18], 7), ([1, 33], 3), ([4, 64], 17)], TYPES: types},
        *arithmetic_grids(baseline, {SIZES: [([2, 700], 4)]}, types),
        baseline | {TYPES: without_bias(*types[:5], WIDE_WEIGHTS, *narrow[:3])},
        baseline | {TYPES: [("int16", "int16", "int32")], "values": ["ties", "amplified"]},
        baseline | {TYPES: [UINT8, *without_bias(UINT8)], "output": ["int16"], "activation": ["NONE", "RELU6"]},
        baseline | {TYPES: [HYBRID, narrow[0]], "per_channel": [False]},
        baseline | {TYPES: [INT8], "per_channel": [False], "weights_zero": [-9, 20], "beyond_spec": [True]},
        {SIZES: [([2, 3, 10], 4), ([2, 1, 3, 10], 4), ([10], 4)], "keep_dims": [False, True], TYPES: types[:5]},
        # Rows are cut from the flattened input, whatever its last side is.
        {SIZES: [([2, 3, 4], 5)], "depth": [12, 6], TYPES: [FLOAT, UINT8, INT8]},
        baseline
        | {
            TYPES: [HYBRID, narrow[0]],
            "asymmetric": [True],
            "per_channel": [False, True],
            "values": [z.OMITTED, "on_grid"],
        },
        {
            SIZES: [([3, 32], 6)],
            (*TYPES, "sparse_block"): [(*FLOAT, 1), (*FLOAT, 4), (*HYBRID, 16), (*INT8, 16)],
            "activation": ["NONE", "RELU"],
        },
        {
            SIZES: [([1, 32], 8), ([4, 48], 4)],
            (*TYPES, "output", "input_zero", "weights_zero", "shuffled"): [(*UINT8, "int16", 128, 128, True)],
        },
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        shape, units, keep = p["shape"], p["units"], p.get("keep_dims", False)
        depth = p.get("depth", shape[-1])
        it = layer(p, shape, [units, depth])
        # The quantization specification gives int8 weights no zero point, but LiteRT honours one.
        assert p.get("beyond_spec", False) == (p["weights"] != "uint8" and "weights_zero" in p)
        fields = z.builtin_options(
            "FullyConnectedOptions",
            fusedActivationFunction=it.activation,
            keepNumDims=keep,
            asymmetricQuantizeInputs=p.get("asymmetric", False),
            weightsFormat="SHUFFLED4x16INT8" if p.get("shuffled") else "DEFAULT",
            **bias_type_option(p),
        )
        definition = it.definition(lambda x, w: (x if keep else x.reshape(-1, depth)) @ w.T)
        if p.get("shuffled"):
            return _shuffled(it, fields, definition, shape)
        weights = _pruned(it.weights, p["sparse_block"]) if p.get("sparse_block") else it.weights
        return z.single_operator("FULLY_CONNECTED", [it.x, weights, it.bias], [it.y], definition, fields)

    def litert_crashes(p: z.Parameters) -> list[str]:
        return ["reference"] if p.get("output") == "int16" and p["bias"] is None else []  # it reads the absent bias

    z.make_zip_of_models(
        options,
        grids,
        build_model,
        tolerance=exact_on_grid,
        litert_wrong=clamps_infinity,
        litert_crashes=litert_crashes,
    )


@z.register_make_test_function()
def make_batch_matmul_direct_tests(options: z.Options) -> None:
    """BATCH_MATMUL on each pair of types, with each adjoint and with zero points on both sides."""
    types = without_bias(HYBRID, INT8, INT16, WIDE_WEIGHTS)
    operands = ("a", "b")
    square, oblong, broadcast = ([2, 4, 4], [2, 4, 4]), ([2, 3, 18], [2, 18, 5]), ([2, 1, 3, 6], [3, 6, 2])
    adjoints = {"adjoint_a": [False, True], "adjoint_b": [False, True]}
    int8 = {TYPES: without_bias(INT8)}
    grids: list[dict[Any, Any]] = [
        {operands: [square, oblong, broadcast], **adjoints, TYPES: types},
        {operands: [square, broadcast], **adjoints, **int8, "output": ["int32"], "input_zero": [0]},
        {operands: [oblong], **int8, "input_zero": [-128, 127], "weights_zero": [-128, 9, 127], "fed": ["weights"]},
        {operands: [oblong], **int8, "output_zero": [-128, 127]},
        {operands: [oblong], TYPES: types[1:], "values": ["ties", "amplified"]},
        {operands: [([1, 2, 700], [1, 700, 4])], TYPES: types[1:], "values": ["extreme"]},
        {operands: [oblong, broadcast], TYPES: types[:1], "asymmetric": [True], "values": [z.OMITTED, "on_grid"]},
        {operands: [oblong], TYPES: without_bias(FLOAT), **SPECIAL},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        flips = [p.get(f"adjoint_{name}", False) for name in operands]
        a, b = ([*p[n][:-2], *p[n][:-3:-1]] if flip else p[n] for n, flip in zip(operands, flips, strict=True))
        it = layer(p, a, b, axis=len(b) - 1 - flips[1], depth=p["a"][-1], per_channel=False)

        def product(*pair: z.Array) -> z.Array:
            x, w = (side.swapaxes(-1, -2) if flip else side for side, flip in zip(pair, flips, strict=True))
            return x @ w

        flags = {"adjX": flips[0], "adjY": flips[1], "asymmetricQuantizeInputs": p.get("asymmetric", False)}
        fields = z.builtin_options("BatchMatMulOptions", **flags)
        return z.single_operator("BATCH_MATMUL", [it.x, it.weights], [it.y], product, fields)

    z.make_zip_of_models(options, grids, build_model, tolerance=exact_on_grid)
