"""Reductions and running sums."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.axes import ALONG, EMPTY, EVERY_AXIS, FEW_AXES, HIGH_AXES, KEEP, USUAL_AXES, distinct, spread
from op_tests._support.common import CHANNELS, IMAGE, MODES, NUMBERS, RANKS, Grid
from op_tests._support.pairs import QUANTIZED, quantization, shuffled, signed, whole_range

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


def _depth(p: z.Parameters) -> int:
    """How many values meet in each result."""
    return math.prod(p["shape"][axis] for axis in _axes(p))


def _axes(p: z.Parameters) -> tuple[int, ...]:
    return tuple(range(len(p["shape"])) if p["axis"] is None else np.array(p["axis"], int).flat)


def _terms(p: z.Parameters) -> z.Array:
    """Off centre, so that a mean is not near zero. Integer sums need most of their type's bits."""
    reach = p["dtype"].max // max(_depth(p), 1) if p["dtype"].is_integer else 4
    return z.random_values(p["dtype"], p["shape"], -reach // 2, reach)


def _factors(p: z.Parameters) -> z.Array:
    if p["dtype"].is_integer:
        largest = int(p["dtype"].max ** (1 / max(_depth(p), 1)))
        if largest > 1:
            return signed(p["dtype"], p["shape"], 1, min(largest, 1000))
        size = math.prod(p["shape"])
        return shuffled([2, -3] * 5 + [1, -1] * size, p["shape"])  # too few of them to overflow
    return signed(p["dtype"], p["shape"], 0.6, 1.5)


def _distinct(p: z.Parameters) -> z.Array:
    return distinct(p["dtype"], p["shape"])


def _flags(p: z.Parameters, rare: bool) -> z.Array:
    """Every other result is decided by a single `rare` value, somewhere along the reduced axes."""
    shape = p["shape"]
    noise = np.random.permutation(math.prod(shape)).reshape(shape)
    winners = noise.max(_axes(p), keepdims=True, initial=0)
    return ((noise == winners) & shuffled([True, False], winners.shape)) == rare


def _make_reduction(
    options: z.Options,
    operator: str,
    function: Callable[..., tf.Tensor],
    types: Sequence[tf.DType],
    draw: Callable[[z.Parameters], z.Array],
    modes: Sequence[str] = (),
    special: Any = None,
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
        grids.append({**first, **z.quantized(*modes), ALONG: [*USUAL_AXES, UNUSUAL[6]], **KEEP})
    if special is not None:
        grids.append({**first, "values": ["special"], "axis": [0, 1]})

    def build_graph(p: z.Parameters) -> z.Graph:
        def values() -> z.Array:
            return np.moveaxis(np.array(special), 1, p["axis"]) if p.get("values") else draw(p)

        x = z.drawn_tensor("x", p["dtype"], values, dynamic=p.get("dynamic"))
        axes = np.arange(len(x.shape)) if p["axis"] is None else p["axis"]
        axis = z.given_tensor("axis", tf.int32, axes, const=p.get("const_axis", True))
        return [x, axis], [function(x, axis, keepdims=p.get("keepdims", False))]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=[operator])


INFINITIES = [[np.inf, 1, 2], [1, -np.inf, 2], [np.inf, 1, -np.inf], [np.inf] * 3, [-np.inf] * 3, [0, -0.0, 0]]
NOT_FINITE = [*INFINITIES, [1, 2, np.nan], [0, np.inf, 1], [1, 2, 3]]


@z.register_make_test_function()
def make_mean_tests(options: z.Options) -> None:
    """Means over every subset of axes. Integer means truncate."""
    _make_reduction(options, "MEAN", tf.reduce_mean, NUMBERS, _terms, MODES, NOT_FINITE)

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.given_tensor("x", p["dtype"], [[1, 3, 8], [10, 20, 60]])
        return [x], [tf.reduce_mean(x, 1)]

    z.make_zip_of_tests(options, [{"dtype": [tf.uint8]}], build_graph, expected_ops=["MEAN"])


@z.register_make_test_function()
def make_sum_tests(options: z.Options) -> None:
    """Sums over every subset of axes."""

    def draw(p: z.Parameters) -> z.Array:
        x = _terms(p)
        if not p.get("fully_quantize"):
            return x
        # The converter gives the sums their terms' range, so the terms must nearly cancel.
        means = x.mean(_axes(p), keepdims=True)
        return x - means + z.random_values(tf.float32, means.shape, -2, 2) / _depth(p)

    _make_reduction(options, "SUM", tf.reduce_sum, NUMBERS, draw, MODES, NOT_FINITE)


@z.register_make_test_function()
def make_reduce_prod_tests(options: z.Options) -> None:
    """Products of factors of both signs, which neither overflow nor vanish."""
    _make_reduction(options, "REDUCE_PROD", tf.reduce_prod, NUMBERS, _factors, special=NOT_FINITE)


@z.register_make_test_function()
def make_reduce_max_tests(options: z.Options) -> None:
    """Maxima over every subset of axes."""
    _make_reduction(options, "REDUCE_MAX", tf.reduce_max, NUMBERS, _distinct, MODES, INFINITIES)


@z.register_make_test_function()
def make_reduce_min_tests(options: z.Options) -> None:
    """Minima over every subset of axes."""
    _make_reduction(options, "REDUCE_MIN", tf.reduce_min, NUMBERS, _distinct, MODES, INFINITIES)


@z.register_make_test_function()
def make_reduce_any_tests(options: z.Options) -> None:
    """Whether any is true, where at most one is."""
    _make_reduction(options, "REDUCE_ANY", tf.reduce_any, [tf.bool], lambda p: _flags(p, True))


@z.register_make_test_function()
def make_reduce_all_tests(options: z.Options) -> None:
    """Whether all are true, where at most one is not."""
    _make_reduction(options, "REDUCE_ALL", tf.reduce_all, [tf.bool], lambda p: _flags(p, False))


@z.register_make_test_function()
def make_cumsum_tests(options: z.Options) -> None:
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

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.drawn_tensor(
            "x", p["dtype"], lambda: NOT_FINITE if p.get("values") else _terms(p), dynamic=p.get("dynamic")
        )
        axis = z.given_tensor("axis", tf.int32, p["axis"], const=p.get("const_axis", True))
        return [x, axis], [tf.cumsum(x, axis, p["exclusive"], p["reverse"])]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["CUMSUM"])


# A 4D mean over height and width that keeps its axes has a kernel of its own, which takes 16 channels at a time.
POOLING = ([2, 3, 4, 19], [1, 2])
AXES = [*USUAL_AXES[:2], POOLING, USUAL_AXES[3], ([2, 5, 3], [0, 1, 2]), ([2, 1, 3, 2, 4], [0, -1])]
# The scale and zero point, as in int8, of the input, of its means and of its sums.
SCALES = {
    "usual": [(0.05, 7), (0.03, -20), (0.4, -20)],
    "same": [(0.05, 7), (0.05, 7), (0.05, 7)],
    "saturating": [(0.05, 7), (0.008, 5), (0.08, 5)],
    "lowest": [(0.05, -128), (0.04, -128), (0.45, -128)],
    "highest": [(0.05, 127), (0.04, 127), (0.45, 127)],
    "ties": [(0.5, 0), (0.5, 0), (1, 0)],
    "deep": [(0.05, 7), (0.06, -3), (50, -3)],
}


def _reduction(p: z.Parameters, operator: str, x: z.Operand, y: z.Operand) -> z.DirectModel:
    axis = z.given_operand("axis", "int32", p["axis"], const=p.get("const_axis", True))
    return z.single_operator(operator, [x, axis], [y], options=z.builtin_options(keepDims=p.get("keepdims", False)))


def _make_plain(options: z.Options, operator: str, types: list[str]) -> None:
    """An axis that is named twice counts once, and an empty axis gives the operation's identity."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        low = 1 if dtype == "uint8" else -3
        x = z.random_operand("x", dtype, p["shape"], *((low, 3) if operator == "REDUCE_PROD" else ()))
        return _reduction(p, operator, x, z.result("y", dtype))

    grids: list[Grid] = [{"dtype": types, ALONG: [([17, 2], [1, -1]), ([2, 19, 2], [0, 2])], **KEEP}]
    if operator in ("SUM", "REDUCE_PROD"):
        grids.append({"dtype": ["float32", "int32"], ALONG: [([3, 0], [1])], **KEEP})
    z.make_zip_of_models(
        options, grids, build_model, constant_output=lambda p: 0 in p["shape"] and "It is the identity."
    )


def _make_accumulation(options: z.Options, operator: str) -> None:
    grids: list[Grid] = [
        {"dtype": QUANTIZED, "scales": ["usual"], ALONG: AXES, **KEEP},
        {"dtype": QUANTIZED, "scales": ["usual"], ALONG: [POOLING], "const_axis": [False]},
        {"dtype": QUANTIZED, "scales": ["same", "saturating"], ALONG: [([19, 5], 1), POOLING], "keepdims": [True]},
        {"dtype": QUANTIZED[:2], "scales": ["lowest", "highest"], ALONG: [([19, 5], 1), POOLING], "keepdims": [True]},
        {"dtype": QUANTIZED, "scales": ["ties"], ALONG: [([33, 2], 1), ([2, 1, 2, 19], [1, 2])], "keepdims": [True]},
        {"dtype": QUANTIZED, "scales": ["deep"], ALONG: [([4, 900], 1), ([1, 30, 30, 4], [1, 2])], "keepdims": [True]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, shape = p["dtype"], p["shape"]
        inner, mean, total = (quantization(dtype, *pair) for pair in SCALES[p["scales"]])

        def draw() -> z.Array:
            if p["scales"] != "deep":
                return whole_range(dtype, shape)
            # Each of the four results has a level of its own, and 900 such terms overflow 16 bits.
            low, high = z.integer_limits(dtype)
            levels = low + (high - low) * np.array([0.9, 0.05, 0.7, 0.3]).reshape([-1, 1] if len(shape) == 2 else [-1])
            return np.round(levels + (high - low) * z.random_values("float32", shape, -0.04, 0.04))

        y = z.result("y", dtype, **(mean if operator == "MEAN" else total))
        return _reduction(p, operator, z.drawn_operand("x", dtype, draw, **inner), y)

    z.make_zip_of_models(options, grids, build_model)
    _make_plain(options, operator, ["float32"])


@z.register_make_test_function()
def make_mean_direct_tests(options: z.Options) -> None:
    """Quantized means that rescale, tie, saturate and need a wide sum."""
    _make_accumulation(options, "MEAN")


@z.register_make_test_function()
def make_sum_direct_tests(options: z.Options) -> None:
    """Quantized sums that rescale, tie, saturate and need a wide sum."""
    _make_accumulation(options, "SUM")

    def build_model(p: z.Parameters) -> z.DirectModel:
        """A sum of 256 saturates, where an 8-bit one would wrap to 0."""
        x = z.given_operand("x", "int8", [p["term"]] * 128, scale=1)
        return _reduction(p, "SUM", x, z.result("y", "int8", scale=1))

    z.make_zip_of_models(options, [{"term": [2, -2], "axis": [0]}], build_model)


@z.register_make_test_function()
def make_reduce_prod_direct_tests(options: z.Options) -> None:
    """Quantized products, and plain ones of narrow integers."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        inner = quantization(dtype, p["scale"], -9)
        reach = z.integer_limits(dtype)[1] * 0.9
        x = z.drawn_operand(
            "x", dtype, lambda: inner["zero_point"] + signed(dtype, p["shape"], reach / 2, reach), **inner
        )
        return _reduction(p, "REDUCE_PROD", x, z.result("y", dtype, scale=z.Fit(p.get("share", 1))))

    types = {"dtype": ["int8", "int16"], "scale": [0.01]}
    grids: list[Grid] = [
        {**types, ALONG: [([19, 2], 1), ([3, 17], 0), ([2, 9, 2], [0, 2])], **KEEP},
        {**types, ALONG: [([19, 2], 1)], "share": [0.6]},
        {**types, ALONG: [([19, 2], 1)], "const_axis": [False]},
    ]

    z.make_zip_of_models(options, grids, build_model)
    _make_plain(options, "REDUCE_PROD", ["float32", *QUANTIZED])


def _make_extreme(options: z.Options, operator: str) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        shared = quantization(p["dtype"], 0.05, p["zero_point"])
        x = z.drawn_operand("x", p["dtype"], lambda: spread(p["dtype"], p["shape"]), **shared)
        return _reduction(p, operator, x, z.result("y", p["dtype"], **shared))

    grids: list[Grid] = [
        {"dtype": QUANTIZED, "zero_point": [-9], ALONG: AXES, **KEEP},
        {"dtype": QUANTIZED[:2], "zero_point": [-128, 127], ALONG: [([33, 2], 1)]},
    ]
    z.make_zip_of_models(options, grids, build_model)
    _make_plain(options, operator, ["float32", *QUANTIZED])


@z.register_make_test_function()
def make_reduce_max_direct_tests(options: z.Options) -> None:
    """Maxima of narrow integers, quantized and plain."""
    _make_extreme(options, "REDUCE_MAX")


@z.register_make_test_function()
def make_reduce_min_direct_tests(options: z.Options) -> None:
    """Minima of narrow integers, quantized and plain."""
    _make_extreme(options, "REDUCE_MIN")
