"""Operators that look rows up, hash, split text or find buckets."""

from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import RANKS
from op_tests._support.plain_operands import COPIED, wide_operand


def _ids(rows: int, shape: list[int]) -> z.Array:
    """The last row, the first, and then any, in no order."""
    return np.resize([rows - 1, 0, *np.random.randint(0, rows, int(np.prod(shape)))], shape)


@z.register_make_test_function()
def make_embedding_lookup_tests(options: z.Options) -> None:
    """Rows of a table, as a GATHER and as the EMBEDDING_LOOKUP that a marked function becomes."""
    indices = {"ids_dtype": [tf.int32, tf.int64]}
    baseline = {"shape": [[11, 6]], "ids_shape": [[7]]}
    floats = {"dtype": [tf.float32], "ids_dtype": [tf.int32]}
    dtypes = [tf.float32, tf.int8, tf.uint8, tf.int16, tf.int32, tf.int64, tf.bool]
    grids = [
        {"dtype": dtypes, **indices, **baseline, "const": [True]},
        {**floats, "shape": [[9], [9, 1], [6, 3, 5]], "ids_shape": [[], [1], [5], [2, 3, 2]], "const": [False]},
        {**floats, **baseline, "const": [False], **z.quantized("int8", "int8_io", "16x8", "16x8_io")},
        {**floats, **indices, "shape": [[33, 32]], "ids_shape": [[2, 4]], "const": [True], **z.quantized("dynamic")},
        {**floats, **baseline, "const": [False, True], "fused": [True]},
    ]

    def build(p: z.Parameters) -> z.Graph:
        table = z.random_tensor("table", p["dtype"], p["shape"], const=p["const"])
        ids = z.drawn_tensor("ids", p["ids_dtype"], lambda: _ids(p["shape"][0], p["ids_shape"]))
        marked = tf.function(lambda table, ids: tf.gather(table, ids), experimental_implements="embedding_matmul")
        return [table, ids], [(marked if p.get("fused") else tf.nn.embedding_lookup)(table, ids)]

    z.make_zip_of_tests(
        options, grids, build, expected_ops=lambda p: ["EMBEDDING_LOOKUP" if p.get("fused") else "GATHER"]
    )


@z.register_make_test_function()
def make_embedding_lookup_direct_tests(options: z.Options) -> None:
    """Rows that are copied, or dequantized by the table's scale or by their own."""
    shapes = [[1, 8], [7, 1], [7, 33], [5, 3, 4], [4, 2, 3, 2], [300, 2]]
    even: dict[Any, Any] = {"shape": [[9, 6]], "count": [6], "const": [True]}
    hybrid: dict[Any, Any] = {"scales": ["table", "rows"], **even}
    grids = [
        {"dtype": COPIED, "shape": [[9, 7]], "count": [6], "const": [False, True]},
        {"dtype": ["float32"], "shape": shapes, "count": [1, 11], "const": [True]},
        {"dtype": ["float32"], "shape": [[9, 7]], "count": [0, 5], "const": [True], "dynamic": [True]},
        {**even, "dtype": ["int8", "uint8", "int16", "int4"], "scales": ["table"]},
        {"dtype": ["int8", "uint8", "int4"], "output": ["float32", "float16"], **hybrid, "const": [False, True]},
        {"dtype": ["int8", "int4"], "output": ["float32"], **hybrid, "shape": shapes[2:], "count": [11]},
    ]

    def build(p: z.Parameters) -> z.DirectModel:
        dtype, shape, scales = p["dtype"], p["shape"], p.get("scales")
        ids = z.drawn_operand("ids", "int32", lambda: _ids(shape[0], [p["count"]]), dynamic=p.get("dynamic", False))
        if "output" in p:
            scale = np.random.uniform(0.01, 0.5, shape[0]) if scales == "rows" else 0.037
            # Older models hold signed weights in a uint8 table, so only 0 to 127 have one meaning.
            high = 127 if dtype == "uint8" else None
            table = z.random_operand("table", dtype, shape, high=high, scale=scale, const=p["const"])
            rows = z.result("rows", p["output"])
        elif scales:
            table = z.random_operand("table", dtype, shape, scale=0.037, const=p["const"])
            rows = z.result("rows", dtype, scale=0.037)
        else:
            table, rows = wide_operand("table", dtype, shape, const=p["const"]), z.result("rows", dtype)
        if dtype == "int4" and shape == [7, 33]:  # an odd row starts in the middle of a byte
            ids = z.given_operand("ids", "int32", np.arange(p["count"]) % 7)
        return z.single_operator("EMBEDDING_LOOKUP", [ids, table], [rows])

    def tolerance(p: z.Parameters) -> z.Tolerance | None:
        return None if "output" in p else z.EXACT  # even where a kernel that computes may be a step off

    z.make_zip_of_models(options, grids, build, tolerance=tolerance)


@z.register_make_test_function()
def make_embedding_lookup_sparse_tests(options: z.Options) -> None:
    """Weighted sums, means and root-normalized sums of rows, in bags of which some are empty."""
    sizes = [([5], [4, 1]), ([6, 4], [9, 5]), ([3, 2, 4], [9, 5]), ([2, 3, 2, 3], [6, 3]), ([4, 3], [7, 2, 3])]
    sizes += [([3, 40], [50, 17])]
    combiners: dict[Any, Any] = {"combiner": ["SUM", "MEAN", "SQRTN"]}
    grids = [
        {**combiners, ("dense_shape", "shape"): sizes, "const": [True]},
        {**combiners, ("dense_shape", "shape"): sizes[1:2], "const": [False]},
    ]

    def build(p: z.Parameters) -> z.DirectModel:
        dense_shape, shape, combiner = p["dense_shape"], p["shape"], p["combiner"]
        bags = np.random.rand(int(np.prod(dense_shape[:-1])), dense_shape[-1]) < 0.6
        bags[1:2], bags[0, :3] = False, True
        positions = np.argwhere(bags.reshape(dense_shape))

        inputs = [
            z.drawn_operand("ids", "int32", lambda: _ids(shape[0], [len(positions)])),
            z.given_operand("positions", "int32", positions),
            z.given_operand("dense_shape", "int32", dense_shape, const=p["const"]),
            # The weights of a mean must not cancel.
            z.random_operand("weights", "float32", [len(positions)], 0.25 if combiner == "MEAN" else -2, 2),
            z.random_operand("table", "float32", shape, const=p["const"]),
        ]
        settings = z.builtin_options(combiner=combiner)
        return z.single_operator("EMBEDDING_LOOKUP_SPARSE", inputs, [z.result("y", "float32")], options=settings)

    z.make_zip_of_models(options, grids, build)


@z.register_make_test_function()
def make_hashtable_lookup_tests(options: z.Options) -> None:
    """Every key, and misses below, between and above the keys, which give zeros or an empty string."""
    keys = {"one": [5], "few": [-70, -3, 0, 1, 8, 500], "many": list(range(-150, 150, 3))}
    keys["limits"] = [-(2**31) + 1, -2 * 10**9, 7, 2 * 10**9, 2**31 - 2]  # their differences overflow
    grids = [
        {"dtype": COPIED, "keys": ["few"], "row": [[5]], "const": [False, True]},
        {"dtype": ["string"], "keys": ["one", "few"], "row": [[]], "const": [False, True]},
        {"dtype": ["float32"], "keys": ["one", "many"], "row": [[], [2, 3]], "const": [True]},
        {"dtype": ["float32"], "keys": ["limits"], "row": [[]], "const": [True]},
    ]

    def build(p: z.Parameters) -> z.DirectModel:
        known = keys[p["keys"]]
        wanted = [*known, known[0] - 1, known[-1] + 1, 2, known[0]]
        inputs = [
            z.drawn_operand("wanted", "int32", lambda: np.random.permutation(wanted)),
            z.given_operand("keys", "int32", known, const=p["const"]),
            wide_operand("values", p["dtype"], [len(known), *p["row"]], const=p["const"]),
        ]
        outputs = [z.result("found", p["dtype"]), z.result("hits", "uint8")]
        return z.single_operator("HASHTABLE_LOOKUP", inputs, outputs)

    z.make_zip_of_models(options, grids, build)


@z.register_make_test_function()
def make_lsh_projection_tests(options: z.Options) -> None:
    """Signs of summed FarmHash fingerprints, as bits or packed, on rows of each length that FarmHash treats apart."""
    kinds: dict[Any, Any] = {"type": ["SPARSE", "DENSE"]}
    rows = [("int8", [5]), ("int32", [1]), ("int32", [4, 5]), ("float32", [3, 2, 6]), ("int64", [6, 21])]
    grids = [
        {**kinds, ("dtype", "shape"): rows, "hashes": [[5, 8]], "weighted": [False, True]},
        {**kinds, "dtype": ["int32"], "shape": [[7]], "hashes": [[40, 1], [1, 30], [3, 24]], "weighted": [True]},
    ]

    def build(p: z.Parameters) -> z.DirectModel:
        inputs = [
            z.random_operand("seeds", "float32", p["hashes"], const=True),
            wide_operand("x", p["dtype"], p["shape"]),
        ]
        if p["weighted"]:
            inputs.append(z.random_operand("weights", "float32", p["shape"][:1]))
        settings = z.builtin_options(type=p["type"])
        return z.single_operator("LSH_PROJECTION", inputs, [z.result("y", "int32")], options=settings)

    z.make_zip_of_models(options, grids, build)


@z.register_make_test_function()
def make_skip_gram_tests(options: z.Options) -> None:
    """Runs of words with gaps. Their order is not documented, so the cases that show it are marked."""
    texts = {
        "plain": "one small step, for a wide net",
        "spaces": "tabs\tand  two\nlines \r\n end ",
        "accents": "déjà vu 東京 über",
        "indented": " first second",
        "pair": "déjà\t \r\n東京 ",
        "repeated": "la la la la la la",
        "short": "word",
        "empty": "",
    }
    one_size: dict[Any, Any] = {"all_sizes": [False]}
    ordered: dict[Any, Any] = {"beyond_spec": [True]}
    grids = [
        {"text": ["plain"], "size": [2, 3, 4], "skip": [0, 1, 9], "all_sizes": [False, True], **ordered},
        {"text": ["plain"], "size": [1], "skip": [0], **one_size, **ordered},
        {"text": ["spaces", "accents"], "size": [2], "skip": [1], **one_size, **ordered},
        {"text": ["repeated"], "size": [2, 3, 4], "skip": [0, 1, 9], **one_size},
        {("text", "size"): [("plain", 7), ("short", 1)], "skip": [0], **one_size},
        {"text": ["indented", "pair", "short", "empty"], "size": [2], "skip": [1], **one_size},
        {"text": ["short"], "size": [2], "skip": [0], "all_sizes": [True]},
    ]

    def build(p: z.Parameters) -> z.DirectModel:
        settings = z.builtin_options(ngramSize=p["size"], maxSkipSize=p["skip"], includeAllNgrams=p["all_sizes"])
        text = z.given_operand("text", "string", [texts[p["text"]]])
        return z.single_operator("SKIP_GRAM", [text], [z.result("grams", "string")], options=settings)

    z.make_zip_of_models(
        options,
        grids,
        build,
        constant_output=lambda p: p["text"] == "repeated" and "only the count of equal runs is free of their order",
    )


@z.register_make_test_function()
def make_bucketize_tests(options: z.Options) -> None:
    """Values on, just under and between the boundaries. One that is on a boundary goes into the bucket above."""
    boundaries = {"one": [0], "few": [-7, -2.5, 0, 0.75, 3, 8], "repeated": [-3, 1, 1, 1, 4], "many": range(-40, 41)}
    dtypes = ["float32", "float64", "int32", "int64"]
    grids = [
        {"dtype": dtypes, "boundaries": list(boundaries), "values": ["edges"]},
        {"dtype": dtypes, "boundaries": ["few"], "values": ["special"]},
        {"dtype": ["float32"], "boundaries": ["few"], "shape": [*RANKS, [0, 2]]},
    ]

    def build(p: z.Parameters) -> z.DirectModel:
        dtype, edges = p["dtype"], np.array(boundaries[p["boundaries"]], float)
        if "shape" in p:
            x = z.random_operand("x", dtype, p["shape"], -9, 9)
        elif p["values"] == "special":
            x = z.given_operand("x", dtype, [value for value in z.special_values(dtype) if not np.isnan(value)])
        else:
            # A float64 this far under a boundary is on it in float32.
            under = edges - np.maximum(np.abs(edges), 1) * (1e-12 if dtype == "float64" else 2e-7)
            x = z.given_operand("x", dtype, np.random.permutation(np.concatenate([edges, under, edges - 1, edges + 1])))
        return z.single_operator(
            "BUCKETIZE", [x], [z.result("y", "int32")], options=z.builtin_options(boundaries=edges)
        )

    z.make_zip_of_models(options, grids, build)
