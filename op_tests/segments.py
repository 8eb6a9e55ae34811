"""Operators that group values: by their segment, or by being equal."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import RANKS, SIGNED, Grid
from op_tests._support.pairs import close_values, shuffled, signed

TYPES: Grid = {"dtype": [tf.float32, tf.int32]}


def _data(p: z.Parameters, shape: list[int], reach: int) -> tf.Tensor:
    """`reach` bounds integers. Magnitudes start at 1, so that every row changes its segment's result."""
    high = reach if p["dtype"].is_integer else 3
    return z.drawn_tensor("data", p["dtype"], lambda: signed(p["dtype"], shape, 1, high), dynamic=p.get("dynamic"))


@z.register_make_test_function()
def make_segment_sum_tests(options: z.Options) -> None:
    """Sums of runs of rows: one run, runs of one, and runs of unequal length. The operator allows no gap in the ids."""
    uneven = [0, 0, 0, 1, 2, 2]
    grids = [
        {**TYPES, "ids": [uneven, [0] * 5, [0, 1, 2, 3], [0]], "row": [[], [3], [2, 17]], "const_ids": [True, False]},
        {**TYPES, "ids": [uneven], "row": [[1], *RANKS[3:6]], "const_ids": [True]},
        {**TYPES, "ids": [uneven], "row": [[5], [0]], "const_ids": [False], "dynamic": [True]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        data = _data(p, [len(p["ids"]), *p["row"]], 10**8)
        ids = z.given_tensor("ids", tf.int32, p["ids"], const=p["const_ids"])
        return [data, ids], [tf.math.segment_sum(data, ids)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["SEGMENT_SUM"])


def _make_unsorted(options: z.Options, operator: str, function: Callable[..., tf.Tensor], reach: int = 10**8) -> None:
    segments = ("ids", "count")
    mixed = ([2, 0, 1, 0, 2, 2], 3)
    kinds = [
        mixed,
        ([0, 0, 0, 0], 1),
        ([3, 1, 0, 2], 4),
        ([3, 0, 3, 0], 6),  # segments with no rows hold the operation's identity
        ([1, -1, 0, 1, -1], 2),  # a negative id drops its row
        ([[1, 0, 2], [2, 2, 0]], 3),
        ([[[0], [1]], [[1], [1]]], 2),
    ]
    grids = [
        {**TYPES, segments: kinds, "row": [[], [5]], "const": [True, False]},
        {**TYPES, segments: [mixed], "row": [[1], [33], *RANKS[2:6]], "const": [True]},
        {**TYPES, segments: [mixed], "row": [[5], [0]], "const": [False], "dynamic": [True]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        data = _data(p, [*np.shape(p["ids"]), *p["row"]], reach)
        ids, count = (z.given_tensor(name, tf.int32, p[name], const=p["const"]) for name in segments)
        return [data, ids, count], [function(data, ids, count)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=[operator])


@z.register_make_test_function()
def make_unsorted_segment_sum_tests(options: z.Options) -> None:
    """Sums of the rows that share an id."""
    _make_unsorted(options, "UNSORTED_SEGMENT_SUM", tf.math.unsorted_segment_sum)


@z.register_make_test_function()
def make_unsorted_segment_prod_tests(options: z.Options) -> None:
    """Products of the rows that share an id. Four factors of 200 still fit int32."""
    _make_unsorted(options, "UNSORTED_SEGMENT_PROD", tf.math.unsorted_segment_prod, 200)


@z.register_make_test_function()
def make_unsorted_segment_max_tests(options: z.Options) -> None:
    """Maxima of the rows that share an id."""
    _make_unsorted(options, "UNSORTED_SEGMENT_MAX", tf.math.unsorted_segment_max)


@z.register_make_test_function()
def make_unsorted_segment_min_tests(options: z.Options) -> None:
    """Minima of the rows that share an id."""
    _make_unsorted(options, "UNSORTED_SEGMENT_MIN", tf.math.unsorted_segment_min)


@z.register_make_test_function()
def make_unique_tests(options: z.Options) -> None:
    """Distinct values in the order in which they first appear, and each value's place among them."""
    indices = {"index_type": [tf.int32, tf.int64]}
    grids = [
        {"dtype": [tf.float32, tf.uint8, *SIGNED], **indices, "size": [1, 5, 40]},
        {**TYPES, **indices, "size": [0, 23], "dynamic": [True]},
        {**TYPES, **indices, "size": [900], "distinct": [300]},  # more than an 8-bit index holds
        {"dtype": [tf.float32], **indices, "size": [17], "values": ["special"]},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        pool = np.arange(p["distinct"]) - 100 if "distinct" in p else close_values(p["dtype"])
        if p.get("values"):
            pool = [0.0, -0.0, np.inf, -np.inf, 1]
        x = z.drawn_tensor("x", p["dtype"], lambda: shuffled(pool, [p["size"]]), dynamic=p.get("dynamic"))
        return [x], list(tf.unique(x, p["index_type"]))

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["UNIQUE"])
