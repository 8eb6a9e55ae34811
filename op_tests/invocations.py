"""Invocations that differ: in their inputs' shapes, or in the signature that they call."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

import zip_test_utils as z
from op_tests._support.networks import Maker, layer_of, node

_MAIN = "serving_default"
# Each grows past the first shape, and shrinks below it; keeps its size in another shape; and ends as it began.
_SHAPES = {
    "image": [[1, 5, 6, 8], [1, 11, 13, 8], [1, 3, 4, 8], [1, 4, 3, 8], [2, 4, 3, 8], [1, 5, 6, 8]],
    "tokens": [[2, 3, 12], [2, 19, 12], [1, 2, 12], [2, 1, 12], [2, 3, 12]],
    "depth": [[3, 4, 5], [3, 4, 37], [3, 4, 2], [3, 2, 4], [3, 4, 5]],
}
_LAYER = ("op", "varies", "with")
_WEIGHTED = [
    ("CONV_2D", "image", [5, 3, 1]),
    ("CONV_2D", "image", [5, 3, 2]),  # whose padding changes with the size
    ("CONV_2D", "image", [5, 1, 1]),
    ("DEPTHWISE_CONV_2D", "image", [3, 1]),
    ("DEPTHWISE_CONV_2D", "image", [3, 2]),
    ("FULLY_CONNECTED", "tokens", [7]),
]
_OTHERS = [
    ("TRANSPOSE_CONV", "image", [3, 3, True]),
    ("BATCH_MATMUL", "tokens", [None]),
    ("BATCH_MATMUL", "tokens", [7]),
    ("BATCH_MATMUL", "depth", [None]),
    *((name, "image", [3, 2]) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")),
    # Whether these broadcast changes with the shape.
    *((name, "tokens", [1]) for name in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM")),
    ("ADD", "image", []),
    ("MUL", "image", [1, 2]),
    *((name, "depth", []) for name in ("RELU", "LOGISTIC", "TANH", "HARD_SWISH", "GELU", "SOFTMAX", "QUANTIZE")),
    ("SOFTMAX", "tokens", []),
    ("PRELU", "image", []),
    *((name, *over) for name in ("MEAN", "SUM", "REDUCE_MAX") for over in [("image", [1, 2]), ("depth", [2])]),
    ("MEAN", "tokens", [2]),
    *((name, "image", [7, 5]) for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")),
    ("PAD", "image", []),
    ("RESHAPE", "image", [-1, 4, 2]),
    ("TRANSPOSE", "image", [0, 3, 1, 2]),
    ("TRANSPOSE", "tokens", [1, 0, 2]),
    ("CONCATENATION", "tokens", [1]),
    ("CONCATENATION", "image", [3]),
    ("SPLIT", "tokens", [3]),
    ("DEPTH_TO_SPACE", "image", []),
    ("STRIDED_SLICE", "image", [1, 1, 2, 1]),
    ("GATHER", "tokens", [3]),
    ("ARG_MAX", "depth", []),
]


def _with_text_case(options: z.Options) -> None:
    """Upstream's reader takes an empty manifest for an error, so one case only repeats its shape."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        maker, layer = layer_of(p, _SHAPES[p["varies"]][0])
        return z.DirectModel(maker.operands, layer.outputs, [layer], invocations=p["repeats"])

    z.make_zip_of_models(options, [{"dtype": ["float32"], _LAYER: _WEIGHTED[:1], "repeats": [3]}], build_model)


@z.register_make_test_function()
def make_resized_inputs_tests(options: z.Options) -> None:
    """Inputs that grow, shrink and come back on one loaded model, which shows a stale plan or scratch buffer."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        shapes = _SHAPES[p["varies"]]
        maker, layer = layer_of(p, shapes[0])
        return z.DirectModel(maker.operands, layer.outputs, [layer], invocations=list(map(maker.invocation, shapes)))

    grids = [
        {"dtype": ["float32", "int8"], _LAYER: _WEIGHTED + _OTHERS},
        {"dtype": ["hybrid"], _LAYER: _WEIGHTED},
        {"dtype": ["float32"], _LAYER: [("DIV", "tokens", [1]), ("RSQRT", "depth", [])]},
        {"dtype": ["int8"], _LAYER: [("DEQUANTIZE", "depth", [])]},
    ]
    z.make_zip_of_models(options, grids, build_model)
    _resized_network(options)
    _with_text_case(options)


def _resized_network(options: z.Options) -> None:
    """A block with a shortcut, whose tensors' places in memory must be planned again."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        shapes = _SHAPES["image"][p["block_from_shape"] :]
        maker = Maker(p["dtype"], shapes[0])
        x, window = maker.fed("x"), {"padding": "SAME", "strideH": 1, "strideW": 1}
        wide, filtered, narrow, total = (
            z.result(name, maker.dtype, **maker.scaling) for name in ("wide", "filtered", "narrow", "total")
        )
        nodes = [
            node("CONV_2D", [x, *maker.weights([16, 1, 1, 8])], [wide], fusedActivationFunction="RELU6", **window),
            node("MAX_POOL_2D", [wide], [filtered], filterHeight=3, filterWidth=3, **window),
            node("CONV_2D", [filtered, *maker.weights([8, 1, 1, 16], prefix="last_")], [narrow], **window),
            node("ADD", [x, narrow], [total], fusedActivationFunction="NONE"),
        ]
        return z.DirectModel([x], [total, wide], nodes, invocations=list(map(maker.invocation, shapes)))

    z.make_zip_of_models(options, [{"dtype": ["float32", "int8"], "block_from_shape": [0, 1, 2]}], build_model)


def _model(bodies: dict[str, z.Body], invocations: Sequence[z.Invoke]) -> z.DirectModel:
    main = bodies.pop(_MAIN)
    return z.DirectModel(main.inputs, main.outputs, main.nodes, invocations=invocations, signatures=bodies)


@z.register_make_test_function()
def make_signatures_tests(options: z.Options) -> None:
    """Three signatures with one operator, called in turn. They have the same keys, and may share their constants.

    Sharing only the weights shows a cache of packed weights that forgets the bias.
    """

    def build_model(p: z.Parameters) -> z.DirectModel:
        shapes, makers = _SHAPES[p["varies"]], {}
        bodies: dict[str, z.Body] = {}
        for key, shape in zip((_MAIN, "large", "another"), shapes, strict=False):
            makers[key], layer = layer_of(p, shape)
            if bodies and p["shares"] != "nothing":
                first, own = (list(filter(None, item.inputs)) for item in (bodies[_MAIN].nodes[0], layer))
                inputs = [old if old.const else new for old, new in zip(first, own, strict=True)]
                if p["shares"] == "weights":
                    inputs[-1] = replace(own[-1], quantization=first[-1].quantization)
                layer = replace(layer, inputs=inputs)
            bodies[key] = z.Body(makers[key].operands, layer.outputs, [layer])
        calls = [z.Invoke(signature=key) for key in (_MAIN, "another", "large", _MAIN, "large", "another")]
        if p.get("resizes"):
            calls[4:4] = [
                makers["another"].invocation(shapes[1], signature="another"),
                makers[_MAIN].invocation(shapes[2]),
            ]
        return _model(bodies, calls)

    others = [
        ("SOFTMAX", "depth", []),
        ("MEAN", "image", [1, 2]),
        ("MUL", "tokens", [1]),
        ("MAX_POOL_2D", "image", [3, 2]),
    ]
    weighted = [_WEIGHTED[1], _WEIGHTED[2], _WEIGHTED[3], _WEIGHTED[5]]
    grids = [
        {"dtype": ["float32", "int8", "hybrid"], _LAYER: weighted, "shares": ["constants", "weights"]},
        {"dtype": ["float32", "int8"], _LAYER: weighted + others, "shares": ["nothing"]},
        {
            "dtype": ["float32", "int8"],
            _LAYER: [*weighted, ("BATCH_MATMUL", "tokens", [7])],
            "shares": ["constants"],
            "resizes": [True],
        },
    ]
    z.make_zip_of_models(options, grids, build_model)
    _prefill_and_decode(options)
    _with_text_case(options)


def _prefill_and_decode(options: z.Options) -> None:
    """Two signatures project tokens by the same weights into one cache, a variable, and attend to all of it."""
    depth, width, room = 12, 8, 16

    def build_model(p: z.Parameters) -> z.DirectModel:
        weights = Maker(p["dtype"], []).weights([width, depth])

        def open_cache() -> tuple[z.Operand, z.Node]:
            handle = z.result("handle", "resource", [])
            return handle, node("VAR_HANDLE", [], [handle], container="", sharedName="cache")

        def signature(tokens: int) -> tuple[Maker, z.Body]:
            maker, (handle, opening) = Maker(p["dtype"], [tokens, depth]), open_cache()
            x, place = maker.fed("x"), z.given_operand("place", "int32", [0, 0])
            keys, old, new, scores = (z.result(name, "float32") for name in ("keys", "old", "new", "scores"))
            nodes = [
                opening,
                node("FULLY_CONNECTED", [x, *weights], [keys], keepNumDims=False),
                node("READ_VARIABLE", [handle], [old]),
                node("DYNAMIC_UPDATE_SLICE", [old, keys, place], [new]),
                node("ASSIGN_VARIABLE", [handle, new], []),
                node("BATCH_MATMUL", [keys, new], [scores], adjY=True),
            ]
            return maker, z.Body([x, place], [scores, new], nodes)

        (maker, prefill), (_, decode) = signature(p["prompts"][0]), signature(1)
        handle, opening = open_cache()
        clearing = [
            opening,
            node(
                "ASSIGN_VARIABLE",
                [handle, z.given_operand("empty", "float32", np.zeros((room, width)), const=True)],
                [],
            ),
        ]
        prefill = replace(
            prefill, nodes=[node("CALL_ONCE", [], [], initSubgraphIndex=z.Body([], [], clearing)), *prefill.nodes]
        )
        calls, filled = [], 0
        for tokens in p["prompts"]:
            calls.append(
                z.Invoke({**maker.invocation([tokens, depth]).inputs, prefill.inputs[1]: partial(list, (filled, 0))})
            )
            calls += [
                z.Invoke({decode.inputs[1]: partial(list, (filled + tokens + step, 0))}, "decode") for step in range(2)
            ]
            filled += tokens + 2
        return _model({_MAIN: prefill, "decode": decode}, calls)

    z.make_zip_of_models(options, [{"dtype": ["float32"], "prompts": [[4], [4, 4], [2, 7], [7, 2]]}], build_model)
