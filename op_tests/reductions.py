"""Operators that work along axes: reductions, running sums, and the search for the largest values."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from op_tests._support.common import CHANNELS, RANKS, SIGNED
from op_tests._support.pairs import (
    ALONG,
    IMAGE,
    KEEP,
    MODES,
    USUAL_AXES,
    Grid,
    ordered_specials,
    shuffled,
    signed,
    whole_range,
)
from zip_test_utils import (
    Array,
    Graph,
    Options,
    Parameters,
    drawn_tensor,
    given_tensor,
    make_zip_of_tests,
    quantized,
    random_values,
    register_make_test_function,
)

SUBSETS = [(IMAGE, list(axes)) for count in (1, 2, 3, 4) for axes in itertools.combinations(range(4), count)]
UNUSUAL = [
    ([37], 0),
    ([2, 5, 3], -2),
    ([2, 5, 3], [-3, -1]),
    ([1, 4, 3, 6], [2, 1]),
    ([3, 1, 4, 1], [1, 2]),
    ([4, 4, 4], [1]),  # a wrong axis gives the right shape
    (RANKS[5], [0, 2, 4]),
    (RANKS[5], [-2]),
    (RANKS[6], [1, 3, -1]),
    (RANKS[6], [0, 4]),
]
EVERY_AXIS = [(shape, axis) for shape in RANKS[1:5] for axis in range(-len(shape), len(shape))]
HIGH_AXES = [(RANKS[5], 2), (RANKS[5], -1), (RANKS[6], 1), (RANKS[6], -2)]
EMPTY = ([0, 3], 1)  # folded away, unless the shape is only known at run time
FEW_AXES = [([5, 37], -1), ([7, 19], 0), (IMAGE, 2)]


def _depth(p: Parameters) -> int:
    """How many values meet in each result."""
    return math.prod(p["shape"][axis] for axis in _axes(p))


def _axes(p: Parameters) -> tuple[int, ...]:
    return tuple(range(len(p["shape"])) if p["axis"] is None else np.array(p["axis"], int).flat)


def _terms(p: Parameters) -> Array:
    """Off centre, so that a mean is not near zero. Integer sums need most of their type's bits."""
    reach = p["dtype"].max // max(_depth(p), 1) if p["dtype"].is_integer else 4
    return random_values(p["dtype"], p["shape"], -reach // 2, reach)


def _factors(p: Parameters) -> Array:
    if p["dtype"].is_integer:
        largest = int(p["dtype"].max ** (1 / max(_depth(p), 1)))
        if largest > 1:
            return signed(p["dtype"], p["shape"], 1, min(largest, 1000))
        size = math.prod(p["shape"])
        return shuffled([2, -3] * 5 + [1, -1] * size, p["shape"])  # too few of them to overflow
    return signed(p["dtype"], p["shape"], 0.6, 1.5)


def _distinct(p: Parameters) -> Array:
    """No ties, where the type has values enough."""
    dtype, size = p["dtype"], math.prod(p["shape"])
    if dtype.is_integer:
        step = max((dtype.max - dtype.min) // max(size, 1), 1)
        return shuffled(np.array(range(dtype.min, dtype.max, step), dtype.as_numpy_dtype), p["shape"])
    return shuffled(np.linspace(-4, 3, size), p["shape"])


def _special_rows(p: Parameters, axis: int) -> Array:
    """A matrix of the type's edges, with no two equal along the axis unless the point asks for ties."""
    specials = ordered_specials(p["dtype"])
    if p.get("ties"):
        return shuffled(specials, p["shape"])
    rows = [np.random.permutation(np.unique(specials))[: p["shape"][axis]] for _ in range(p["shape"][1 - axis])]
    return np.moveaxis(np.array(rows), 1, axis)


def _flags(p: Parameters, rare: bool) -> Array:
    """Every other result is decided by a single `rare` value, somewhere along the reduced axes."""
    shape = p["shape"]
    noise = np.random.permutation(math.prod(shape)).reshape(shape)
    winners = noise.max(_axes(p), keepdims=True, initial=0)
    return ((noise == winners) & shuffled([True, False], winners.shape)) == rare


def _make_reduction(
    options: Options,
    operator: str,
    function: Callable[..., tf.Tensor],
    types: Sequence[tf.DType],
    draw: Callable[[Parameters], Array],
    modes: Sequence[str] = (),
    special: Any = None,
    **claims: Any,
) -> None:
    first = {"dtype": types[:1]}
    grids: list[Grid] = [
        {**first, ALONG: SUBSETS + UNUSUAL, **KEEP},
        {**first, ALONG: [([1, 3, 2, n], [1, 2]) for n in CHANNELS] + [([3, n], 1) for n in CHANNELS[1:]]},
        {**first, ALONG: [([2, 1100], 1), ([1, 23, 29, 3], [1, 2])]},
        {"dtype": types, ALONG: USUAL_AXES, **KEEP, "const_axis": [True, False]},
        {**first, ALONG: [*USUAL_AXES[:4], EMPTY], "dynamic": [True]},
        # No axes, and an axis of one, leave the values as they are. A constant axis would let the converter see that.
        {**first, ALONG: [([3, 5], []), ([3, 1, 5], [1])], **KEEP, "const_axis": [False]},
    ]
    if modes:
        grids.append({**first, **quantized(*modes), ALONG: [*USUAL_AXES, UNUSUAL[6]], **KEEP})
    if special is not None:
        grids.append({**first, "values": ["special"], "axis": [0, 1]})

    def build_graph(p: Parameters) -> Graph:
        def values() -> Array:
            return np.moveaxis(np.array(special), 1, p["axis"]) if p.get("values") else draw(p)

        x = drawn_tensor("x", p["dtype"], values, dynamic=p.get("dynamic"))
        axes = np.arange(len(x.shape)) if p["axis"] is None else p["axis"]
        axis = given_tensor("axis", tf.int32, axes, const=p.get("const_axis", True))
        return [x, axis], [function(x, axis, keepdims=p.get("keepdims", False))]

    make_zip_of_tests(options, grids, build_graph, expected_ops=[operator], **claims)


NUMBERS = [tf.float32, tf.int32, tf.int64]
INFINITIES = [[np.inf, 1, 2], [1, -np.inf, 2], [np.inf, 1, -np.inf], [np.inf] * 3, [-np.inf] * 3, [0, -0.0, 0]]
NOT_FINITE = [*INFINITIES, [1, 2, np.nan], [0, np.inf, 1], [1, 2, 3]]


@register_make_test_function()
def make_mean_tests(options: Options) -> None:
    """Means over every subset of axes. Integer means truncate."""
    _make_reduction(options, "MEAN", tf.reduce_mean, NUMBERS, _terms, MODES, NOT_FINITE)

    def build_graph(p: Parameters) -> Graph:
        x = given_tensor("x", p["dtype"], [[1, 3, 8], [10, 20, 60]])
        return [x], [tf.reduce_mean(x, 1)]

    make_zip_of_tests(
        options,
        [{"dtype": [tf.uint8]}],
        build_graph,
        expected_ops=["MEAN"],
        definition=lambda p, inputs, _: inputs[0].mean(1),
        litert_wrong="It takes plain uint8 values for quantized ones with a scale of 0.",
    )


@register_make_test_function()
def make_sum_tests(options: Options) -> None:
    """Sums over every subset of axes."""

    def draw(p: Parameters) -> Array:
        x = _terms(p)
        if not p.get("fully_quantize"):
            return x
        # The converter gives the sums their terms' range, so the terms must nearly cancel.
        means = x.mean(_axes(p), keepdims=True)
        return x - means + random_values(tf.float32, means.shape, -2, 2) / _depth(p)

    _make_reduction(options, "SUM", tf.reduce_sum, NUMBERS, draw, MODES, NOT_FINITE)


@register_make_test_function()
def make_reduce_prod_tests(options: Options) -> None:
    """Products of factors of both signs, which neither overflow nor vanish."""
    _make_reduction(options, "REDUCE_PROD", tf.reduce_prod, NUMBERS, _factors, special=NOT_FINITE)


@register_make_test_function()
def make_reduce_max_tests(options: Options) -> None:
    """Maxima over every subset of axes."""
    _make_reduction(options, "REDUCE_MAX", tf.reduce_max, NUMBERS, _distinct, MODES, INFINITIES)


@register_make_test_function()
def make_reduce_min_tests(options: Options) -> None:
    """Minima over every subset of axes."""
    _make_reduction(options, "REDUCE_MIN", tf.reduce_min, NUMBERS, _distinct, MODES, INFINITIES)


@register_make_test_function()
def make_reduce_any_tests(options: Options) -> None:
    """Whether any is true, where at most one is."""
    _make_reduction(options, "REDUCE_ANY", tf.reduce_any, [tf.bool], lambda p: _flags(p, True))


@register_make_test_function()
def make_reduce_all_tests(options: Options) -> None:
    """Whether all are true, where at most one is not."""
    _make_reduction(options, "REDUCE_ALL", tf.reduce_all, [tf.bool], lambda p: _flags(p, False))


@register_make_test_function()
def make_arg_min_max_tests(options: Options) -> None:
    """Positions of extremes along every axis. The first of several equal ones counts."""
    both: Grid = {"is_arg_max": [True, False]}
    floats: Grid = {**both, "dtype": [tf.float32]}
    indices = {"output_type": [tf.int32, tf.int64]}
    grids: list[Grid] = [
        {**floats, ALONG: [*EVERY_AXIS, *HIGH_AXES, ([3, 700], 1)]},
        {**floats, ALONG: [([6, n], 1) for n in CHANNELS[1:]]},
        {**both, "dtype": [tf.float32, tf.int32, tf.int8, tf.uint8], ALONG: FEW_AXES, **indices, "ties": [False, True]},
        {"is_arg_max": [True], "dtype": [tf.bool], ALONG: FEW_AXES, **indices, "ties": [True]},
        {**floats, ALONG: FEW_AXES, "axis_type": [tf.int32, tf.int64], "const_axis": [False]},
        {**floats, ALONG: [*FEW_AXES, EMPTY], "dynamic": [True]},
        {**floats, "is_arg_max": [True], **quantized("int8", "int8_io"), ALONG: FEW_AXES},
        {**floats, ALONG: [([12, 3], 1), ([3, 12], 0)], "values": ["special"]},
        {**floats, ALONG: [([12, 9], 1), ([9, 12], 0)], "values": ["special"], "ties": [True]},
    ]

    def draw(p: Parameters) -> Array:
        dtype, axis = p["dtype"], p["axis"]
        if p.get("values"):
            return _special_rows(p, axis)
        return shuffled([0, 1, 0, 0] if dtype.is_bool else [1, 5, 9], p["shape"]) if p.get("ties") else _distinct(p)

    def build_graph(p: Parameters) -> Graph:
        x = drawn_tensor("x", p["dtype"], lambda: draw(p), dynamic=p.get("dynamic"))
        axis = given_tensor("axis", p.get("axis_type", tf.int32), p["axis"], const=p.get("const_axis", True))
        return [x, axis], [(tf.argmax if p["is_arg_max"] else tf.argmin)(x, axis, p.get("output_type", tf.int32))]

    make_zip_of_tests(options, grids, build_graph, expected_ops=lambda p: ["ARG_MAX" if p["is_arg_max"] else "ARG_MIN"])


@register_make_test_function()
def make_cumsum_tests(options: Options) -> None:
    """Running sums along every axis, from either end, with and without each value itself."""
    ways = ("exclusive", "reverse")
    every_way = {ways: list(itertools.product([False, True], repeat=2))}
    floats: Grid = {"dtype": [tf.float32]}
    grids: list[Grid] = [
        {**floats, ALONG: [*EVERY_AXIS, *HIGH_AXES, ([2, 600], 1)], ways: [(False, False), (True, True)]},
        {"dtype": NUMBERS, ALONG: FEW_AXES, **every_way, "const_axis": [True, False]},
        {**floats, ALONG: [FEW_AXES[2], EMPTY], **every_way, "dynamic": [True]},
        # An exclusive sum that subtracts each value from the inclusive one gives NaN for an infinity.
        {**floats, "axis": [1], **every_way, "values": ["special"]},
    ]

    def build_graph(p: Parameters) -> Graph:
        x = drawn_tensor(
            "x", p["dtype"], lambda: NOT_FINITE if p.get("values") else _terms(p), dynamic=p.get("dynamic")
        )
        axis = given_tensor("axis", tf.int32, p["axis"], const=p.get("const_axis", True))
        return [x, axis], [tf.cumsum(x, axis, p["exclusive"], p["reverse"])]

    make_zip_of_tests(options, grids, build_graph, expected_ops=["CUMSUM"])


@register_make_test_function()
def make_topk_tests(options: Options) -> None:
    """The k largest of each row, in order, for k from none to all. Of equal values the earlier comes first."""
    floats: Grid = {"dtype": [tf.float32]}
    rows: Grid = {("shape", "k"): [([3, 17], 5)]}
    widths = [tf.int16, tf.int32]
    sizes = [([4, 9], k) for k in (1, 2, 8, 9)] + [([2, 700], 40)] + [(shape, 2) for shape in RANKS[1:]]
    grids: list[Grid] = [
        {**floats, ("shape", "k"): sizes, "const_k": [True, False]},
        {
            "dtype": [tf.float32, tf.uint8, *SIGNED],
            **rows,
            "k_type": widths,
            "index_type": widths,
            "ties": [False, True],
        },
        {**floats, **rows, "const_k": [True, False], "dynamic": [True]},
        {**floats, ("shape", "k"): [([4, 9], 0), ([0, 5], 2)], "const_k": [False]},
        {"dtype": NUMBERS, ("shape", "k"): [([2, 7], 7)], "values": ["special"]},
        {"dtype": NUMBERS, ("shape", "k"): [([2, 9], 9)], "values": ["special"], "ties": [True]},
    ]

    def draw(p: Parameters) -> Array:
        if p.get("values"):
            return _special_rows(p, 1)
        return shuffled(whole_range(p["dtype"], [12]), p["shape"]) if p.get("ties") else _distinct(p)

    def build_graph(p: Parameters) -> Graph:
        x = drawn_tensor("x", p["dtype"], lambda: draw(p), dynamic=p.get("dynamic"))
        k = given_tensor("k", p.get("k_type", tf.int32), p["k"], const=p.get("const_k", True))
        return [x, k], list(tf.math.top_k(x, k, index_type=p.get("index_type", tf.int32)))

    make_zip_of_tests(options, grids, build_graph, expected_ops=["TOPK_V2"])
