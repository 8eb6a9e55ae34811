"""The blocks that real networks repeat, with the operators in the order in which converters write them."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import zip_test_utils as z
from op_tests._support.hybrid import two_levels
from op_tests._support.layers import (
    RELU,
    RELU6,
    VALID,
    convolution,
    dense,
    fed,
    plainly,
    pool,
    rearranged,
    scalar,
    weights_and_bias,
)
from op_tests._support.networks import node
from op_tests._support.sparsity import dense_level, sparse_level

_ALL = {"precision": ["float32", "float16", "int8", "16x8"]}
_NO_16X8 = {"precision": ["float32", "float16", "int8"]}  # where an operator has no such kernel
_FLOATS = {"precision": ["float32", "float16"]}


def _declare(options: z.Options, grids: Any, block: Callable[..., Any]) -> None:
    """`block` gets the builder, and the grid point but for its precision."""

    def build_model(p: z.Parameters) -> z.DrawnGraph:
        rest = {name: value for name, value in p.items() if name != "precision"}
        return z.compose_graph(block.__name__, p["precision"], lambda net: block(net, **rest))

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_inverted_residual_tests(options: z.Options) -> None:
    """MobileNet's block. With a stride of 2 it pads first, and has no shortcut."""

    def block(net: z.Builder, activation: str, stride: int, channels: int) -> None:
        def activated(x: z.Value, filters: int | None, side: int = 1, stride: int = 1, **more: Any) -> z.Value:
            if activation == "RELU6":
                return convolution(net, x, filters, side, stride, RELU6, **more)
            return net.add(activation, convolution(net, x, filters, side, stride, **more))

        x = fed(net, (1, 6, 6, channels), (-4, 4))
        wide = activated(x, 3 * channels)
        if stride == 1:
            net.add("ADD", x, convolution(net, activated(wide, None, 3), channels))
        else:
            padded = net.add("PAD", wide, net.site.integers([[0, 0], [0, 1], [0, 1], [0, 0]]))
            convolution(net, activated(padded, None, 3, stride, padding=VALID), channels + 2)

    shapes = {"stride": [1, 2], "channels": [3, 8]}
    _declare(
        options, [_ALL | shapes | {"activation": ["RELU6"]}, _NO_16X8 | shapes | {"activation": ["HARD_SWISH"]}], block
    )


@z.register_make_test_function()
def make_squeeze_and_excite_tests(options: z.Options) -> None:
    """Each channel is scaled by a gate that comes of all channels' means."""

    def block(net: z.Builder, squeeze: str, gate: str) -> None:
        x = convolution(net, fed(net, (1, 4, 4, 12), (-4, 4)), None, 3, activation=RELU)
        if squeeze == "MEAN":
            means = net.add(squeeze, x, net.site.integers([1, 2]), keepDims=True)
        else:
            means = pool(net, squeeze, x, 4)
        logits = convolution(net, convolution(net, means, 4, activation=RELU), 12)
        if gate == "LOGISTIC":
            shares = net.add(gate, logits)
        else:
            shifted = net.add("ADD", logits, scalar(net, x, 3), fusedActivationFunction=RELU6)
            shares = net.add("MUL", shifted, scalar(net, x, 1 / 6))
        net.add("MUL", x, shares)

    _declare(options, [_ALL | {"squeeze": ["MEAN", "AVERAGE_POOL_2D"], "gate": ["LOGISTIC", "hard_sigmoid"]}], block)


@z.register_make_test_function()
def make_detection_head_tests(options: z.Options) -> None:
    """Boxes and scores for the anchors of two feature maps, each gathered in one list."""

    def block(net: z.Builder, anchors: int, scores: str) -> None:
        fine = fed(net, (1, 4, 6, 8))
        maps = fine, convolution(net, fine, 8, 3, 2, RELU6)

        def head(width: int) -> z.Value:
            first = convolution(net, maps[0], anchors * width)
            layers = first, convolution(net, maps[1], anchors * width, like=first)
            return net.add("CONCATENATION", *(rearranged(net, "RESHAPE", y, 1, -1, width) for y in layers), axis=1)

        head(4)
        plainly(net, scores, head(3))

    _declare(options, [_ALL | {("anchors", "scores"): [(1, "LOGISTIC"), (2, "SOFTMAX"), (3, "LOGISTIC")]}], block)


@z.register_make_test_function()
def make_upsampling_decoder_tests(options: z.Options) -> None:
    """A U-Net's step down and up again, joined to what it skipped."""

    def block(net: z.Builder, up: str, join: str) -> None:
        skipped = fed(net, (1, 4, 6, 4))
        coarse = convolution(net, pool(net, "MAX_POOL_2D", skipped, 2, 2), 16 if up == "DEPTH_TO_SPACE" else 4)
        if up == "TRANSPOSE_CONV":
            weights, bias = weights_and_bias(net, coarse, (4, 2, 2, 4), 0)
            fine = net.add(up, net.site.integers([1, 4, 6, 4]), weights, coarse, bias, strideH=2, strideW=2)
        elif up == "DEPTH_TO_SPACE":
            fine = net.add(up, coarse, blockSize=2)
        else:
            fine = net.add(up, coarse, net.site.integers([4, 6]), halfPixelCenters=True)
        if join == "CONCATENATION" and fine.dtype != "float32":
            fine = net.add("QUANTIZE", fine, like=skipped)
        convolution(net, plainly(net, join, fine, skipped), 3, 3, 1, RELU)

    joins = {"join": ["ADD", "CONCATENATION"]}
    grids = [
        _ALL | joins | {"up": ["RESIZE_NEAREST_NEIGHBOR", "TRANSPOSE_CONV"]},
        _NO_16X8 | joins | {"up": ["RESIZE_BILINEAR", "DEPTH_TO_SPACE"]},
    ]
    _declare(options, grids, block)


def _attend(net: z.Builder, queries: z.Value, keys: z.Value, values: z.Value, mask: str, offset: int = 0) -> z.Value:
    """All are [batch, head, token, depth]. The first query is the token `offset`, and none sees a later one."""
    site = net.site
    scores = net.add("BATCH_MATMUL", queries, keys, adjY=True)
    scores = net.add("MUL", scores, scalar(net, scores, queries.shape[3] ** -0.5))
    is_seen = np.tri(queries.shape[2], keys.shape[2], offset, bool)[None, None]
    far = -20 if scores.dtype == "float32" else -8
    if mask == "ADD":
        scores = net.add(mask, scores, site.table(scores.dtype, np.where(is_seen, 0.0, far)))
    else:
        hidden = site.constant(scores.dtype, (), (far, far), scores)
        scores = net.add(mask, site.table("bool", is_seen), scores, hidden)
    return net.add("BATCH_MATMUL", net.add("SOFTMAX", scores, beta=1.0), values)


@z.register_make_test_function()
def make_attention_tests(options: z.Options) -> None:
    """Causal self-attention. In 8 bits it starts behind the projections, or its range would be too wide to judge."""

    def block(net: z.Builder, mask: str, heads: int) -> None:
        tokens, depth, is_coarse = 5, 4, net.site.dtype == "int8"
        x = None if is_coarse else fed(net, (1, tokens, heads * depth), (-1, 1))

        def split_heads() -> z.Value:
            projected = dense(net, x, heads * depth) if x else fed(net, (1, tokens, heads * depth))
            apart = rearranged(net, "RESHAPE", projected, 1, tokens, heads, depth)
            return rearranged(net, "TRANSPOSE", apart, 0, 2, 1, 3)

        mixed = _attend(net, split_heads(), split_heads(), split_heads(), mask)
        joined = rearranged(net, "RESHAPE", rearranged(net, "TRANSPOSE", mixed, 0, 2, 1, 3), 1, tokens, -1)
        if x:
            net.add("ADD", x, dense(net, joined, heads * depth))

    _declare(options, [_ALL | {"mask": ["ADD", "SELECT_V2"], "heads": [1, 2]}], block)


@z.register_make_test_function()
def make_norm_block_tests(options: z.Options) -> None:
    """RMS and layer normalization, spelled out. `squares` is how the squares are taken."""

    def block(net: z.Builder, kind: str, squares: str, depth: int) -> None:
        def mean(terms: z.Value) -> z.Value:
            return net.add("MEAN", terms, net.site.integers([-1]), keepDims=True)

        x = fed(net, (1, 4, depth), (-1, 3))
        centre = mean(x) if kind == "layer" else None
        centred = net.add("SUB", x, centre) if centre else x
        operands = {"SQUARE": [centred], "MUL": [centred, centred], "SQUARED_DIFFERENCE": [x, centre]}[squares]
        variance = net.add("ADD", mean(net.add(squares, *operands)), scalar(net, x, 1e-3))
        y = net.add(
            "MUL", net.add("MUL", centred, net.add("RSQRT", variance)), net.site.constant(x.dtype, (depth,), (0.5, 2))
        )
        if centre:
            net.add("ADD", y, net.site.constant(x.dtype, (depth,), (-1, 1)))

    depths, both = {"depth": [7, 32]}, {"kind": ["rms", "layer"]}
    grids = [
        _ALL | depths | both | {"squares": ["MUL"]},
        _FLOATS | depths | both | {"squares": ["SQUARE"]},
        _NO_16X8 | depths | {"kind": ["layer"], "squares": ["SQUARED_DIFFERENCE"]},
    ]
    _declare(options, grids, block)


@z.register_make_test_function()
def make_rotary_embedding_tests(options: z.Options) -> None:
    """Pairs of channels turn by an angle that grows with the place. The angles come from tables, or are computed."""

    def block(net: z.Builder, halves: str, angles: str) -> None:
        site, x = net.site, fed(net, (1, 5, 2, 8))
        rates = 100.0 ** -(np.arange(4) / 4)
        if angles == "tables":
            turns = np.arange(3, 8).reshape(1, 5, 1, 1) * rates
            cos, sin = (site.table(x.dtype, function(turns)) for function in (np.cos, np.sin))
        else:
            places = net.add("CAST", site.constant("int32", (1, 5, 1, 1), (0, 20), is_fed=True), results=["float32"])
            turned = net.add("MUL", places, site.table(x.dtype, rates))
            cos, sin = net.add("COS", turned), net.add("SIN", turned)
        if halves == "SPLIT":
            a, b = net.add(halves, site.integers(3), x, numSplits=2, results=[None, None])
        else:  # neighbours
            ends, strides = site.integers(list(x.shape)), site.integers([1, 1, 1, 2])
            a, b = (net.add(halves, x, site.integers([0, 0, 0, first]), ends, strides) for first in (0, 1))
        first = net.add("SUB", net.add("MUL", a, cos), net.add("MUL", b, sin))
        second = net.add("ADD", net.add("MUL", b, cos), net.add("MUL", a, sin), like=first)
        net.add("CONCATENATION", first, second, axis=3)

    halves = {"halves": ["SPLIT", "STRIDED_SLICE"]}
    _declare(options, [_ALL | halves | {"angles": ["tables"]}, _FLOATS | halves | {"angles": ["computed"]}], block)


@z.register_make_test_function()
def make_token_embedding_tests(options: z.Options) -> None:
    """Ids that may count from the end pick rows of a table, to which their places' rows are added."""

    def block(net: z.Builder, select: str) -> None:
        site = net.site
        ids = site.constant("int32", (1, 9), (-11, 11), is_fed=True)
        is_negative = net.add("LESS", ids, site.integers(0), results=["bool"])
        rows = net.add(select, is_negative, net.add("ADD", ids, site.integers(11)), ids)
        table, places = (site.constant(site.dtype, shape, (-1, 1)) for shape in ((11, 6), (9, 6)))
        net.add("ADD", net.add("GATHER", table, rows), places)

    _declare(options, [_ALL | {"select": ["SELECT", "SELECT_V2"]}], block)


@z.register_make_test_function()
def make_gated_mlp_tests(options: z.Options) -> None:
    """A language model's feed-forward block. Ahead of floats, int4 weights are dequantized, or else hybrid."""

    def block(net: z.Builder, gate: str, weights: str | None) -> None:
        x = fed(net, (1, 3, 8))
        logits = dense(net, x, 12, weights)
        shares = net.add("GELU", logits) if gate == "GELU" else net.add("MUL", logits, net.add("LOGISTIC", logits))
        dense(net, net.add("MUL", shares, dense(net, x, 12, weights)), 8, weights)

    def hybrid(p: z.Parameters) -> z.DirectModel:
        """The input quantizes with no loss, so only the last product is allowed a rounding of its operand."""
        depth, block_size = 32, p["block_size"]
        x = z.drawn_operand("x", "float32", lambda: two_levels([p["tokens"], depth], -1, 2))
        nodes: list[z.Node] = []

        def add(name: str, *inputs: z.Operand | None) -> z.Operand:
            nodes.append(z.Node(name, inputs, [z.result(f"result_{len(nodes)}", "float32")]))
            return nodes[-1].outputs[0]

        def product(rows: z.Operand) -> z.Operand:
            scales = np.random.randint(128, 256, [depth, 1] if block_size else depth) / 4096  # which bfloat16 holds
            how = {"scale": scales, "block_size": block_size, "const": True}
            return add(
                "FULLY_CONNECTED", rows, z.random_operand(f"w_{len(nodes)}", "int4", [depth] * 2, -7, 7, **how), None
            )

        y = product(add("MUL", add("GELU", product(x)), product(x)))
        return z.DirectModel([x], [y], nodes)

    gates = {"gate": ["GELU", "swish"]}
    _declare(
        options,
        [
            _FLOATS | gates | {"weights": [None]},
            {"precision": ["float32", "int8"], **gates, "weights": ["int8", "int4"]},
            {"precision": ["16x8"], "gate": ["swish"], "weights": ["int8", "int4"]},
        ],
        block,
    )
    z.make_zip_of_models(options, [{"precision": ["hybrid"], "block_size": [0, 32], "tokens": [1, 5]}], hybrid)


@z.register_make_test_function()
def make_sparse_convolution_tests(options: z.Options) -> None:
    """A pruned layer, whose weights are made dense and perhaps widened. A runtime may fold both into the layer."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        shape, dtype = [8, 1, 1, 12], p["weights"]
        values = z.random_values(dtype, shape, 0.1, 1) * (np.random.random(shape) < 0.25)
        values[:, 0, 0, 0] = -0.5  # no row is empty
        layout = schema.SparsityParametersT()
        layout.traversalOrder = [0, 1, 2, 3]
        layout.dimMetadata = [*map(dense_level, shape[:3]), sparse_level(values.reshape(8, 12) != 0)]
        x, bias = z.random_operand("x", "float32", [1, 3, 4, 12]), z.random_operand("bias", "float32", [8], const=True)
        pruned = z.given_operand("pruned", dtype, values, const=True, sparse=(layout, values[values != 0]))
        weights, y = z.result("weights", dtype), z.result("y", "float32")
        nodes = [z.Node("DENSIFY", [pruned], [weights])]
        if dtype == "float16":
            nodes.append(z.Node("DEQUANTIZE", [weights], [weights := z.result("widened", "float32")]))
        nodes.append(node("CONV_2D", [x, weights, bias], [y], strideH=1, strideW=1, padding="VALID"))
        return z.DirectModel([x, pruned, bias], [y], nodes, invocations=2)

    z.make_zip_of_models(options, [{"weights": ["float32", "float16"]}], build_model)


@z.register_make_test_function()
def make_key_value_cache_tests(options: z.Options) -> None:
    """A token joins the cache and attends to it. The cache is passed in and out, or lasts in variables."""
    heads, room, depth = 2, 6, 4
    token_shape, cache_shape = (1, heads, 1, depth), (1, heads, room, depth)

    def block(net: z.Builder, cache: str, place: int) -> list[z.Value]:
        def updated() -> z.Value:
            old = fed(net, cache_shape)
            new = net.site.constant(old.dtype, token_shape, old.span, old, is_fed=True)
            return net.add("DYNAMIC_UPDATE_SLICE", old, new, net.site.integers([0, 0, place, 0]))

        keys, values = updated(), updated()
        _attend(net, fed(net, token_shape), keys, values, "ADD", place)
        return [keys, values]

    def in_variables(p: z.Parameters) -> z.DirectModel:
        """Each invocation is one token. The last two wrap around, and overwrite the first."""
        nodes: list[z.Node] = []
        filling: list[z.Node] = []
        scaling: dict[str, Any] = {"scale": 1 / 32, "zero_point": 3} if p["precision"] == "int8" else {}

        def add(name: str, *inputs: z.Operand, dtype: str = "float32", how: Any = None, **values: Any) -> z.Operand:
            nodes.append(node(name, inputs, [z.result(f"result_{len(nodes)}", dtype, **how or {})], **values))
            return nodes[-1].outputs[0]

        def updated(name: str, token: z.Operand) -> z.Operand:
            stored: dict[str, Any] = {"dtype": p["precision"], "how": scaling}
            handles = [z.result(f"{name}_handle", "resource", []) for _ in range(2)]
            openings = [node("VAR_HANDLE", [], [handle], container="", sharedName=name) for handle in handles]
            empty = z.given_operand(f"no_{name}", p["precision"], np.zeros(cache_shape), const=True, **scaling)
            filling.extend([openings[0], node("ASSIGN_VARIABLE", [handles[0], empty], [])])
            nodes.append(openings[1])
            cache = add("DYNAMIC_UPDATE_SLICE", add("READ_VARIABLE", handles[1], **stored), token, place, **stored)
            nodes.append(node("ASSIGN_VARIABLE", [handles[1], cache], []))
            return add("DEQUANTIZE", cache) if scaling else cache

        steps = range(room + 2)
        masks = [np.where(np.arange(room) <= step, 0, -20) for step in steps]
        place = z.drawn_operand("place", "int32", itertools.cycle([[0, 0, step % room, 0] for step in steps]).__next__)
        mask = z.drawn_operand("mask", "float32", itertools.cycle(masks).__next__)
        query = z.random_operand("query", "float32", token_shape, -0.5, 0.5)
        key, value = (z.random_operand(name, p["precision"], token_shape, **scaling) for name in ("key", "value"))
        scores = add("ADD", add("BATCH_MATMUL", query, updated("keys", key), adjY=True), mask)
        y = add("BATCH_MATMUL", add("SOFTMAX", scores, beta=1.0), updated("values", value))
        once = node("CALL_ONCE", [], [], initSubgraphIndex=z.Body([], [], filling))
        return z.DirectModel([query, key, value, place, mask], [y], [once, *nodes], invocations=len(steps))

    _declare(options, [_ALL | {"cache": ["passed"], "place": [1, 4]}], block)
    z.make_zip_of_models(options, [{"cache": ["variables"], "precision": ["float32", "int8"]}], in_variables)
