"""Operators that work along axes: reductions, running sums, and the search for the largest values."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import CHANNELS, RANKS, SIGNED
from op_tests._support.pairs import (
    ALONG,
    IMAGE,
    KEEP,
    MODES,
    QUANTIZED,
    USUAL_AXES,
    Grid,
    ordered_specials,
    quantization,
    shuffled,
    signed,
    whole_range,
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
    """No ties, where the type has values enough."""
    dtype, size = p["dtype"], math.prod(p["shape"])
    if dtype.is_integer:
        step = max((dtype.max - dtype.min) // max(size, 1), 1)
        return shuffled(np.array(range(dtype.min, dtype.max, step), dtype.as_numpy_dtype), p["shape"])
    return shuffled(np.linspace(-4, 3, size), p["shape"])


def _special_rows(p: z.Parameters, axis: int) -> z.Array:
    """A matrix of the type's edges, with no two equal along the axis unless the point asks for ties."""
    specials = ordered_specials(p["dtype"])
    if p.get("ties"):
        return shuffled(specials, p["shape"])
    rows = [np.random.permutation(np.unique(specials))[: p["shape"][axis]] for _ in range(p["shape"][1 - axis])]
    return np.moveaxis(np.array(rows), 1, axis)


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

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=[operator], **claims)


NUMBERS = [tf.float32, tf.int32, tf.int64]
INFINITIES = [[np.inf, 1, 2], [1, -np.inf, 2], [np.inf, 1, -np.inf], [np.inf] * 3, [-np.inf] * 3, [0, -0.0, 0]]
NOT_FINITE = [*INFINITIES, [1, 2, np.nan], [0, np.inf, 1], [1, 2, 3]]


@z.register_make_test_function()
def make_mean_tests(options: z.Options) -> None:
    """Means over every subset of axes. Integer means truncate."""
    _make_reduction(options, "MEAN", tf.reduce_mean, NUMBERS, _terms, MODES, NOT_FINITE)

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.given_tensor("x", p["dtype"], [[1, 3, 8], [10, 20, 60]])
        return [x], [tf.reduce_mean(x, 1)]

    z.make_zip_of_tests(
        options,
        [{"dtype": [tf.uint8]}],
        build_graph,
        expected_ops=["MEAN"],
        definition=lambda p, inputs, _: inputs[0].mean(1),
        litert_wrong="It takes plain uint8 values for quantized ones with a scale of 0.",
    )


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
def make_arg_min_max_tests(options: z.Options) -> None:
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
        {**floats, "is_arg_max": [True], **z.quantized("int8", "int8_io"), ALONG: FEW_AXES},
        {**floats, ALONG: [([12, 3], 1), ([3, 12], 0)], "values": ["special"]},
        {**floats, ALONG: [([12, 9], 1), ([9, 12], 0)], "values": ["special"], "ties": [True]},
    ]

    def draw(p: z.Parameters) -> z.Array:
        dtype, axis = p["dtype"], p["axis"]
        if p.get("values"):
            return _special_rows(p, axis)
        return shuffled([0, 1, 0, 0] if dtype.is_bool else [1, 5, 9], p["shape"]) if p.get("ties") else _distinct(p)

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.drawn_tensor("x", p["dtype"], lambda: draw(p), dynamic=p.get("dynamic"))
        axis = z.given_tensor("axis", p.get("axis_type", tf.int32), p["axis"], const=p.get("const_axis", True))
        return [x, axis], [(tf.argmax if p["is_arg_max"] else tf.argmin)(x, axis, p.get("output_type", tf.int32))]

    z.make_zip_of_tests(
        options, grids, build_graph, expected_ops=lambda p: ["ARG_MAX" if p["is_arg_max"] else "ARG_MIN"]
    )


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


@z.register_make_test_function()
def make_topk_tests(options: z.Options) -> None:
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

    def draw(p: z.Parameters) -> z.Array:
        if p.get("values"):
            return _special_rows(p, 1)
        return shuffled(whole_range(p["dtype"], [12]), p["shape"]) if p.get("ties") else _distinct(p)

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.drawn_tensor("x", p["dtype"], lambda: draw(p), dynamic=p.get("dynamic"))
        k = z.given_tensor("k", p.get("k_type", tf.int32), p["k"], const=p.get("const_k", True))
        return [x, k], list(tf.math.top_k(x, k, index_type=p.get("index_type", tf.int32)))

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["TOPK_V2"])


# A 4D mean over height and width that keeps its axes has a kernel of its own, which takes 16 channels at a time.
POOLING = ([2, 3, 4, 19], [1, 2])
AXES = [*USUAL_AXES[:2], POOLING, USUAL_AXES[3], ([2, 5, 3], [0, 1, 2]), ([2, 1, 3, 2, 4], [0, -1])]


def _reduction(
    p: z.Parameters, operator: str, function: Callable[..., z.Array], x: z.Operand, y: z.Operand
) -> z.DirectModel:
    keep = p.get("keepdims", False)

    def definition(x: z.Array, axis: z.Array) -> z.Array:
        return function(x, tuple(set(np.ravel(axis) % x.ndim)), keepdims=keep)

    axis = z.given_operand("axis", "int32", p["axis"], const=p.get("const_axis", True))
    return z.single_operator(operator, [x, axis], [y], definition, z.builtin_options("ReducerOptions", keepDims=keep))


def _make_plain(options: z.Options, operator: str, function: Callable[..., z.Array], types: list[str]) -> None:
    """An axis that is named twice counts once, and an empty axis gives the operation's identity."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        low = 1 if dtype == "uint8" else -3
        x = z.random_operand("x", dtype, p["shape"], *((low, 3) if operator == "REDUCE_PROD" else ()))
        return _reduction(p, operator, function, x, z.result("y", dtype))

    grids: list[Grid] = [{"dtype": types, ALONG: [([17, 2], [1, -1]), ([2, 19, 2], [0, 2])], **KEEP}]
    if operator in ("SUM", "REDUCE_PROD"):
        grids.append({"dtype": ["float32", "int32"], ALONG: [([3, 0], [1])], **KEEP})
    z.make_zip_of_models(
        options, grids, build_model, constant_output=lambda p: 0 in p["shape"] and "It is the identity."
    )


def _make_accumulation(
    options: z.Options, operator: str, function: Callable[..., z.Array], scales: dict[str, Any]
) -> None:
    """`scales` holds the input's scale and zero point and then the result's, as in int8."""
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
        inner, outer = (quantization(dtype, *pair) for pair in scales[p["scales"]])

        def draw() -> z.Array:
            if p["scales"] != "deep":
                return whole_range(dtype, shape)
            # Each of the four results has a level of its own, and 900 such terms overflow 16 bits.
            low, high = z.integer_limits(dtype)
            levels = low + (high - low) * np.array([0.9, 0.05, 0.7, 0.3]).reshape([-1, 1] if len(shape) == 2 else [-1])
            return np.round(levels + (high - low) * z.random_values("float32", shape, -0.04, 0.04))

        x, y = z.drawn_operand("x", dtype, draw, **inner), z.result("y", dtype, **outer)
        return _reduction(p, operator, function, x, y)

    z.make_zip_of_models(options, grids, build_model)
    _make_plain(options, operator, function, ["float32"])


@z.register_make_test_function()
def make_mean_direct_tests(options: z.Options) -> None:
    """Quantized means that rescale, tie, saturate and need a wide sum."""
    scales = {
        "usual": [(0.05, 7), (0.03, -20)],
        "same": [(0.05, 7), (0.05, 7)],
        "saturating": [(0.05, 7), (0.008, 5)],
        "lowest": [(0.05, -128), (0.04, -128)],
        "highest": [(0.05, 127), (0.04, 127)],
        "ties": [(0.5, 0), (0.5, 0)],
        "deep": [(0.05, 7), (0.06, -3)],
    }
    _make_accumulation(options, "MEAN", np.mean, scales)


@z.register_make_test_function()
def make_sum_direct_tests(options: z.Options) -> None:
    """Quantized sums that rescale, tie, saturate and need a wide sum."""
    scales = {
        "usual": [(0.05, 7), (0.4, -20)],
        "same": [(0.05, 7), (0.05, 7)],
        "saturating": [(0.05, 7), (0.08, 5)],
        "lowest": [(0.05, -128), (0.45, -128)],
        "highest": [(0.05, 127), (0.45, 127)],
        "ties": [(0.5, 0), (1, 0)],
        "deep": [(0.05, 7), (50, -3)],
    }
    _make_accumulation(options, "SUM", np.sum, scales)

    def build_model(p: z.Parameters) -> z.DirectModel:
        """A sum of 256 saturates, where an 8-bit one would wrap to 0."""
        x = z.given_operand("x", "int8", [p["term"]] * 128, scale=1)
        return _reduction(p, "SUM", np.sum, x, z.result("y", "int8", scale=1))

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
        return _reduction(p, "REDUCE_PROD", np.prod, x, z.result("y", dtype, scale=z.Fit(p.get("share", 1))))

    types = {"dtype": ["int8", "int16"], "scale": [0.01]}
    grids: list[Grid] = [
        {**types, ALONG: [([19, 2], 1), ([3, 17], 0), ([2, 9, 2], [0, 2])], **KEEP},
        {**types, ALONG: [([19, 2], 1)], "share": [0.6]},
        {**types, ALONG: [([19, 2], 1)], "const_axis": [False]},
    ]

    def tolerance(p: z.Parameters) -> z.Tolerance | None:
        factors = int(np.prod(np.take(p["shape"], p["axis"])))
        reason = "each factor is rescaled by a multiplier of 15 bits, which costs up to a step of an int16 result"
        return z.Tolerance(steps=factors + 1, reason=reason) if p["dtype"] == "int16" else None

    z.make_zip_of_models(options, grids, build_model, tolerance=tolerance)
    _make_plain(options, "REDUCE_PROD", np.prod, ["float32", *QUANTIZED])


def _make_extreme(options: z.Options, operator: str, function: Callable[..., z.Array]) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        shared = quantization(p["dtype"], 0.05, p["zero_point"])
        x = z.drawn_operand("x", p["dtype"], lambda: _spread(p), **shared)
        return _reduction(p, operator, function, x, z.result("y", p["dtype"], **shared))

    grids: list[Grid] = [
        {"dtype": QUANTIZED, "zero_point": [-9], ALONG: AXES, **KEEP},
        {"dtype": QUANTIZED[:2], "zero_point": [-128, 127], ALONG: [([33, 2], 1)]},
    ]
    z.make_zip_of_models(options, grids, build_model)
    _make_plain(options, operator, function, ["float32", *QUANTIZED])


def _spread(p: z.Parameters) -> z.Array:
    """Raw values over the whole type, with as few ties as it allows."""
    return shuffled(np.linspace(*z.integer_limits(p["dtype"]), min(np.prod(p["shape"]), 256)).round(), p["shape"])


@z.register_make_test_function()
def make_reduce_max_direct_tests(options: z.Options) -> None:
    """Maxima of narrow integers, quantized and plain."""
    _make_extreme(options, "REDUCE_MAX", np.max)


@z.register_make_test_function()
def make_reduce_min_direct_tests(options: z.Options) -> None:
    """Minima of narrow integers, quantized and plain."""
    _make_extreme(options, "REDUCE_MIN", np.min)


def _make_search(options: z.Options, operator: str, function: Callable[..., z.Array]) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        if dtype in QUANTIZED:
            x = z.drawn_operand("x", dtype, lambda: _spread(p), **quantization(dtype, 0.05, -9))
        elif p.get("ties"):
            x = z.random_operand("x", dtype, p["shape"])
        else:
            x = z.drawn_operand("x", dtype, lambda: shuffled(np.arange(-60, 60), p["shape"]))
        axis = z.given_operand("axis", p["axis_type"], [p["axis"]], const=True)
        table = z.builtin_options(f"{operator.title().replace('_', '')}Options", outputType=p["output_type"])
        y = z.result("y", p["output_type"])
        return z.single_operator(operator, [x, axis], [y], lambda x, axis: function(x, axis[0]), table)

    indices = {"axis_type": ["int32", "int64"], "output_type": ["int32", "int64"]}
    grids: list[Grid] = [
        {"dtype": QUANTIZED[:2], ALONG: [([7, 35], -1), ([2, 5, 9], 1)], **indices},
        {"dtype": ["int32", "float32"], ALONG: [([40, 3], 1)], **indices},
        {"dtype": ["bool"], ALONG: [([40, 3], 1)], **indices, "ties": [True]},
    ]
    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_arg_max_direct_tests(options: z.Options) -> None:
    """Positions of maxima, for each type of value, axis and result."""
    _make_search(options, "ARG_MAX", np.argmax)


@z.register_make_test_function()
def make_arg_min_direct_tests(options: z.Options) -> None:
    """Positions of minima, for each type of value, axis and result."""
    _make_search(options, "ARG_MIN", np.argmin)


@z.register_make_test_function()
def make_topk_v2_direct_tests(options: z.Options) -> None:
    """The k largest of quantized values."""

    def definition(x: z.Array, k: z.Array) -> tuple[z.Array, z.Array]:
        order = np.argsort(-x, kind="stable")[..., : int(k)]
        return np.take_along_axis(x, order, -1), order

    def build_model(p: z.Parameters) -> z.DirectModel:
        shared = quantization(p["dtype"], 0.05, -9)
        x = z.drawn_operand("x", p["dtype"], lambda: _spread(p), **shared)
        outputs = [z.result("values", p["dtype"], **shared), z.result("indices", p["index_type"])]
        return z.single_operator("TOPK_V2", [x, z.given_operand("k", "int32", p["k"], const=True)], outputs, definition)

    grid = {"dtype": QUANTIZED, ("shape", "k"): [([3, 17], 5), ([256], 60)], "index_type": ["int16", "int32"]}
    z.make_zip_of_models(options, [grid], build_model)
