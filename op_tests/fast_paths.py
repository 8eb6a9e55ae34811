"""Each shape for which tuned libraries keep a kernel of their own, crossed with hard data in a covering design.

A family of shapes is a small grid: what selects the kernel is fixed, and what runs its edges and tails varies. In each
type, each value of those axes meets every other, and every zero point, clamp, size of multiplier and kind of bias.
"""

import math
from collections.abc import Callable, Sequence
from itertools import count, tee
from operator import itemgetter
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.common import Grid
from op_tests._support.convolving import convolution
from op_tests._support.hard_data import Output, hard_image, hard_layer, hard_pair
from op_tests._support.windowing import PADDINGS

NO = z.OMITTED
VALUES: Grid = {"values": ["full", "ties", "amplified"]}
CLAMPS: dict[str, Grid] = {
    "int8": {
        ("activation", "output_zero"): [(NO, -128), (NO, 127), ("RELU", -70), ("RELU6", -90), ("RELU_N1_TO_1", 21)]
    },
    "int16": {"activation": [NO, "RELU", "RELU6", "RELU_N1_TO_1"]},
}
# Some kernels skip their offsets where the zero point is 0.
INPUT_ZEROS: dict[str, Grid] = {"int8": {"input_zero": [-128, 127, 0]}, "int16": {}}
# With no bias to centre the sums, the zero points must be mild. A sum that starts one off shows when it is amplified.
_AMPLIFIED: Grid = {"bias": [None], "values": ["amplified"]}
UNBIASED = {"int8": _AMPLIFIED | {"input_zero": [-41], "output_zero": [21]}, "int16": _AMPLIFIED}
PAIRED_ZEROS = [(-128, 23), (127, -9), (23, -128), (-9, 127)]
INT8, INT4, INT16 = ("int8", "int8"), ("int8", "int4"), ("int16", "int8")
# A kernel's last row and last channel often have code of their own, which writes one element in each invocation.
INVOCATIONS = 2


def _crossed(families: Sequence[Grid], data: Sequence[Grid]) -> list[Grid]:
    return [z.covering(family | axes) for axes in data for family in families]


def _layers(
    families: Sequence[Grid],
    types: Sequence[tuple[str, str]],
    wide_biases: Sequence[str] = ("int64", "int32"),
    most_unbiased: int | None = None,
) -> list[Grid]:
    """Without a bias a sum only starts elsewhere, so those cases take each value of an axis just once."""
    grids = []
    for dtype, weights in types:
        named = {"dtype": [dtype], "weights": [weights]}
        biases = {"bias": wide_biases if dtype == "int16" else ["int32"]}
        grids += _crossed(families, [named | biases | CLAMPS[dtype] | INPUT_ZEROS[dtype] | VALUES])
        for family in families:
            unbiased = z.covering(family | named | UNBIASED[dtype], strength=1)
            grids.append({keys: points[:most_unbiased] for keys, points in unbiased.items()})
    return grids


def _output(p: z.Parameters) -> Output:
    return Output.of(p["dtype"], p.get("activation", "NONE"), p.get("output_zero", 0), p.get("values", "full"))


def _numbers(p: z.Parameters) -> dict[str, Any]:
    keys = ("weights", "values", "bias", "input_zero", "weights_zero")
    return {"output": _output(p), **{key: p[key] for key in keys if key in p}}


def _windows(window: Any, strides: Any, images: Any, channels: Any, **more: Any) -> Grid:
    """`images` are [batch, height, width]."""
    return {"window": window, "strides": strides, "image": images, "channels": channels, **PADDINGS, **more}


def _make_convolutions(options: z.Options, operator: str, grids: list[Grid]) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        window, strides, groups = p["window"], p["strides"], p.get("groups", 1)
        share = 0.7 if p["padding"] == "SAME" and math.prod(window) > 1 else 1
        if operator == "TRANSPOSE_CONV":
            share = 0.7 / math.prod(map(min, strides, window))
        model = convolution(
            operator,
            [*p["image"], p["channels"] * groups],
            window,
            strides,
            p["padding"],
            filters=p.get("filters", 0) * groups,
            groups=groups,
            operands=hard_layer,
            share=share,
            **{key: p[key] for key in ("dilations", "activation", "multiplier", "spare") if key in p},
            **_numbers(p),
        )
        return z.DirectModel(model.operands, model.outputs, model.nodes, invocations=INVOCATIONS)

    z.make_zip_of_models(options, grids, build_model)


ONE, TWO, THREE = [[1, 1]], [[2, 2]], [[3, 3]]
DILATIONS: Grid = {"dilations": [[2, 2], [1, 2], [2, 1]]}


@z.register_make_test_function()
def make_conv_2d_paths_tests(options: z.Options) -> None:
    """CONV_2D in int8, int16 and with int4 weights, on each shape that has a fast kernel."""
    usual, images = {"filters": [3, 8, 13, 6]}, [[1, 5, 5], [2, 5, 6]]
    rows, strides = [[1, 1, 9], [2, 1, 6], [1, 1, 12]], [[1, 1], [1, 2], [2, 1]]
    families = [
        _windows(ONE, ONE, [[1, 3, 3], [2, 1, 3], [1, 1, 1], [1, 2, 4]], [3, 8, 21, 32, 38], filters=[3, 8, 17, 6, 7]),
        _windows(ONE, [[2, 2], [1, 2], [3, 1]], [[1, 3, 5], [2, 2, 4], [1, 4, 3]], [3, 16, 21, 6], **usual),
        _windows([[1, 3], [1, 4], [1, 5]], strides[:2], rows, [4, 16, 6, 5], **usual),
        _windows(THREE, ONE, [[1, 3, 5], [1, 4, 4], [2, 3, 3]], [1, 3, 16, 6], **usual),
        _windows(THREE, TWO, [[1, 5, 5], [1, 4, 6], [2, 3, 4]], [3, 8, 2, 17], **usual),
        _windows([[2, 3], [4, 2], [5, 5]], strides[1:], images, [1, 2, 3, 8], **usual),
        _windows([[3, 3], [2, 3]], strides, images, [1, 3, 8], **usual, **DILATIONS),
        _windows([[1, 1], [3, 3]], strides[:2], [[1, 3, 3], [2, 3, 4]], [1, 3, 8], filters=[1, 2, 5], groups=[2, 3]),
        # Past 512 terms, a kernel for 16 bits goes on in a wider sum.
        _windows(THREE, ONE, [[1, 3, 5], [1, 4, 3]], [59, 64], filters=[3, 4]),
    ]
    grids = _layers(families, [INT8, INT4, INT16])
    _make_convolutions(options, "CONV_2D", grids)


@z.register_make_test_function()
def make_depthwise_conv_2d_paths_tests(options: z.Options) -> None:
    """DEPTHWISE_CONV_2D in int8, int16 and with int4 weights, on each shape that has a fast kernel."""
    windows, strides = [[3, 3], [2, 3], [3, 2]], [[1, 1], [2, 2], [1, 2]]
    families = [
        _windows(THREE, ONE, [[1, 3, 5], [1, 4, 4], [1, 4, 3]], [3, 8, 16, 21, 6]),
        _windows(THREE, TWO, [[1, 5, 5], [1, 4, 6], [1, 3, 4]], [3, 8, 16, 13, 6]),
        _windows([[5, 5]], strides, [[1, 5, 6], [1, 7, 5]], [2, 7, 8, 9]),
        _windows([[2, 3], [4, 1], [1, 2]], strides, [[1, 4, 3], [1, 5, 4]], [1, 4, 7, 12, 18]),
        _windows(windows, strides, [[1, 3, 4], [1, 4, 3]], [1, 2, 3, 4, 8], multiplier=[4, 8]),
        _windows(THREE, strides[:2], [[1, 2, 3]], [1], multiplier=[16, 20, 32], padding=["SAME"]),
        _windows(windows, strides, [[1, 3, 4], [2, 4, 3]], [1, 2, 3, 4, 8], multiplier=[2, 3, 5]),
        _windows(windows, strides, [[2, 3, 4], [3, 3, 3]], [1, 3, 8], multiplier=[NO, 4]),
        _windows(windows, strides, [[1, 5, 6], [2, 5, 5]], [2, 3, 8], multiplier=[NO, 2, 3], **DILATIONS),
        # Past the 124 or 128 channels that some kernels take at a time.
        _windows([[3, 3], [2, 2]], ONE, [[1, 1, 2]], [131, 136], padding=["SAME"]),
    ]
    grids = _layers(families, [INT8, INT4, INT16], wide_biases=["int64"], most_unbiased=2)  # each crash slows a run
    _make_convolutions(options, "DEPTHWISE_CONV_2D", grids)


@z.register_make_test_function()
def make_transpose_conv_paths_tests(options: z.Options) -> None:
    """TRANSPOSE_CONV in int8 and int16, with windows that overlap, tile and leave gaps, and with deep inputs."""
    images, more = [[1, 2, 3], [2, 2, 1], [1, 3, 2], [1, 1, 5]], {"filters": [1, 3, 8], "spare": [NO, 1]}
    families = [
        _windows([[3, 3], [1, 2], [2, 3]], ONE, images, [1, 3, 8, 14], filters=[1, 3, 8]),
        _windows(TWO, TWO, images, [2, 5, 16], **more),
        _windows([[3, 3], [4, 4], [5, 3]], [[2, 2], [2, 1], [3, 2]], images, [3, 6, 8, 13], **more),
        _windows([[3, 3], [2, 2], [2, 3]], [[2, 2], [1, 2], [2, 1], [1, 1]], images, [17, 24, 18], **more),
        _windows([[1, 1], [2, 1], [1, 2]], [[2, 3], [3, 2], [3, 1]], images, [3, 8, 17], **more),
    ]
    _make_convolutions(options, "TRANSPOSE_CONV", _layers(families, [INT8, INT16]))


@z.register_make_test_function()
def make_fully_connected_paths_tests(options: z.Options) -> None:
    """FULLY_CONNECTED on one row and on several, with one scale and with one for each unit."""
    sizes = {"depth": [3, 16, 21, 38, 135], "units": [5, 7, 10, 12, 16]}
    families = [{"rows": rows, "per_channel": [each], **sizes} for rows in ([1], [2, 3, 5]) for each in (False, True)]

    def build_model(p: z.Parameters) -> z.DirectModel:
        it = hard_layer([p["rows"], p["depth"]], [p["units"], p["depth"]], per_channel=p["per_channel"], **_numbers(p))
        table = z.builtin_options(fusedActivationFunction=p.get("activation", "NONE"), **it.bias_option())
        inputs = [it.x, it.weights, it.bias]
        return z.single_operator("FULLY_CONNECTED", inputs, [it.y], options=table, invocations=2 * INVOCATIONS)

    z.make_zip_of_models(options, _layers(families, [INT8, INT4, INT16]), build_model)


@z.register_make_test_function()
def make_batch_matmul_paths_tests(options: z.Options) -> None:
    """BATCH_MATMUL on one row and on several, with adjoints and with batches that broadcast."""
    sizes: Grid = {
        "depth": [3, 16, 21, 38],
        "units": [2, 7, 8, 9],
        "adjoints": ["", "a", "b", "ab"],
        "const": [NO, "b"],
    }
    batches = ("batch_a", "batch_b")
    families = [
        {"rows": [1], batches: [([], []), ([3], [3])], **sizes},
        {"rows": [2, 3, 5], batches: [([], []), ([2], [2]), ([2, 2], [2, 2])], **sizes},
        {"rows": [1, 3], batches: [([3], []), ([1], [2]), ([2, 1], [1, 2]), ([1, 3], [2, 1])], **sizes},
    ]
    zeros = {("input_zero", "weights_zero"): [*PAIRED_ZEROS, (127, 0)], "output_zero": [-128, 127, 21, -40]}
    data = [{"dtype": [dtype], "weights": [dtype], **VALUES} for dtype in ("int8", "int16")]

    def build_model(p: z.Parameters) -> z.DirectModel:
        flip_a, flip_b = (name in p["adjoints"] for name in "ab")
        a = [*p["batch_a"], *[p["rows"], p["depth"]][:: -1 if flip_a else 1]]
        b = [*p["batch_b"], *[p["depth"], p["units"]][:: -1 if flip_b else 1]]
        how = {"axis": len(b) - 1 - flip_b, "share": 1 / math.prod(p["batch_b"]), "const": p.get("const") == "b"}
        it = hard_layer(a, b, per_channel=False, **how, **_numbers(p))
        table = z.builtin_options(adjX=flip_a, adjY=flip_b)
        return z.single_operator("BATCH_MATMUL", [it.x, it.weights], [it.y], options=table, invocations=INVOCATIONS)

    z.make_zip_of_models(options, _crossed(families, [data[0] | zeros, data[1]]), build_model)


def _make_pools(options: z.Options, operator: str) -> None:
    channels = [3, 8, 21, 6]
    families = [
        _windows(TWO, TWO, [[1, 4, 4], [2, 3, 3], [1, 2, 5]], [3, 16, 21, 6]),
        _windows(THREE, [[1, 1], [2, 2]], [[1, 3, 5], [2, 4, 3]], channels),
        _windows([[3, 4]], [[1, 1], [3, 4]], [[1, 3, 4], [2, 3, 4]], channels),
        _windows([[5, 2], [4, 5]], [[1, 2], [3, 1]], [[1, 5, 6], [1, 7, 5]], [3, 8, 5]),
        _windows([[1, 3], [2, 1], [3, 2]], [[1, 2], [2, 1]], [[1, 3, 4], [2, 4, 3]], channels),
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        output = _output(p)
        x = hard_image([*p["image"], p["channels"]], output, for_maximum=operator == "MAX_POOL_2D")
        fields = dict(
            zip(("filterHeight", "filterWidth", "strideH", "strideW"), p["window"] + p["strides"], strict=True)
        )
        table = z.builtin_options(padding=p["padding"], fusedActivationFunction=p.get("activation", "NONE"), **fields)
        return z.single_operator(operator, [x], [output.operand()], options=table, invocations=INVOCATIONS)

    z.make_zip_of_models(
        options, _crossed(families, [{"dtype": [dtype], **CLAMPS[dtype]} for dtype in CLAMPS]), build_model
    )


@z.register_make_test_function()
def make_average_pool_2d_paths_tests(options: z.Options) -> None:
    """AVERAGE_POOL_2D in int8 and int16, on small windows, large ones and whole images."""
    _make_pools(options, "AVERAGE_POOL_2D")


@z.register_make_test_function()
def make_max_pool_2d_paths_tests(options: z.Options) -> None:
    """MAX_POOL_2D in int8 and int16, on small windows, large ones and whole images."""
    _make_pools(options, "MAX_POOL_2D")


def _both_ways(*pairs: tuple[list[Any], list[Any]]) -> list[list[Any]]:
    return [list(pairs), [(b, a) for a, b in pairs]]


# A family for each kind. The last side, "n", is each of LENGTHS.
BROADCASTS = [
    [(["n"], ["n"]), ([1, 3, 1, "n"], [1, 3, 1, "n"])],
    *_both_ways(([], [3, "n"])),
    *_both_ways((["n"], [1, 2, 2, "n"]), ([2, 1, 1, "n"], [2, 1, 2, "n"]), ([1, 2, 1, "n"], [2, 2, 1, "n"])),
    [([3, 1], [3, "n"]), ([3, "n"], [3, 1]), ([2, 1, 1, 1], [2, 2, 1, "n"]), ([2, 2, 1, "n"], [2, 1, 1, 1])],
    [([4, 1], ["n"]), (["n"], [4, 1])],
]
LENGTHS = [16, 21, 39]
# The scales of a and b: for sums in steps of the result, and for products such that theirs is.
SUM_STEPS: dict[str, Sequence[float]] = {"full": (1.93, 1.77), "ties": (1.5, 2.5), "amplified": (2.9, 5.3)}
PRODUCT_STEPS = {"full": (0.21, 0.1), "ties": (1, 0.5), "amplified": (1.1, 1.5)}
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
}


def _nestings(strength: int) -> list[tuple[list[int], ...]]:
    """Shapes for a kernel that nests a loop for each of four axes, along which either operand, or both, may be 1."""
    axes = {name: [(side, side), (1, side), (side, 1), (1, 1)] for name, side in zip("nhwc", (2, 3, 2, 5), strict=True)}
    (points,) = z.covering(axes, strength).values()
    pairs = [tuple(map(list, zip(*point, strict=True))) for point in points]
    return [(a, b) for a, b in pairs if math.prod(map(max, a, b)) > 5]


def _pair(p: z.Parameters, operator: str, output: Output) -> list[z.Operand]:
    shapes = [[p["n"] if side == "n" else side for side in p[name]] for name in "ab"]
    units, reach, zeros = [output.scale] * 2, 1.4 * output.width, p.get("zeros", (0, 0))
    if operator in ("ADD", "SUB"):
        steps = SUM_STEPS[p["values"]]
    elif operator in ("MAXIMUM", "MINIMUM"):
        steps, zeros = (1, 1), [output.zero] * 2
    else:
        finer = 16 if (p["dtype"], p["values"]) == ("int16", "full") else 1
        steps, reach = [step / finer for step in PRODUCT_STEPS[p["values"]]], 2 * math.sqrt(output.width)
        # A root would spoil a product's ties.
        units = [output.scale * 8, 1 / 8] if operator == "MUL" else [math.sqrt(output.scale)] * 2
    draws = tee(hard_pair(FUNCTIONS[operator], shapes, steps, reach, zeros, output) for _ in count())
    return [
        z.drawn_operand(
            name, p["dtype"], map(itemgetter(i), draws[i]).__next__, scale=steps[i] * units[i], zero_point=zeros[i]
        )
        for i, name in enumerate("ab")
    ]


def _make_binary(options: z.Options, operator: str, data: list[Grid], strength: int = 2) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        output = _output(p)
        operands = _pair(p, operator, output)
        fields: dict[str, Any] = {"potScaleInt16": False} if operator in ("ADD", "SUB") else {}
        fields |= {"fusedActivationFunction": p["activation"]} if "activation" in p else {}
        table = z.builtin_options(**fields)
        return z.single_operator(operator, operands, [output.operand()], options=table, invocations=INVOCATIONS)

    families = [{("a", "b"): shapes, "n": LENGTHS} for shapes in BROADCASTS]
    nested = z.covering({("a", "b"): _nestings(strength)} | data[0], strength=1)
    z.make_zip_of_models(options, [*_crossed(families, data), nested], build_model)


FUSING = [
    {"dtype": ["int8"], "zeros": PAIRED_ZEROS, **CLAMPS["int8"], **VALUES},
    {"dtype": ["int16"], **CLAMPS["int16"], **VALUES},
]
CHOOSING: list[Grid] = [{"dtype": ["int8"], "output_zero": [21]}, {"dtype": ["int16"]}]


@z.register_make_test_function()
def make_add_paths_tests(options: z.Options) -> None:
    """ADD in int8 and int16, on each kind of broadcast."""
    _make_binary(options, "ADD", FUSING)


@z.register_make_test_function()
def make_sub_paths_tests(options: z.Options) -> None:
    """SUB in int8 and int16, on each kind of broadcast."""
    _make_binary(options, "SUB", FUSING)


@z.register_make_test_function()
def make_mul_paths_tests(options: z.Options) -> None:
    """MUL in int8 and int16, on each kind of broadcast."""
    _make_binary(options, "MUL", FUSING)


@z.register_make_test_function()
def make_squared_difference_paths_tests(options: z.Options) -> None:
    """SQUARED_DIFFERENCE in int8, on each kind of broadcast."""
    data = {"dtype": ["int8"], "zeros": PAIRED_ZEROS, "output_zero": [-128, -70], "values": ["full", "amplified"]}
    _make_binary(options, "SQUARED_DIFFERENCE", [data])


@z.register_make_test_function()
def make_maximum_paths_tests(options: z.Options) -> None:
    """MAXIMUM in int8 and int16, on each kind of broadcast."""
    _make_binary(options, "MAXIMUM", CHOOSING, strength=3)


@z.register_make_test_function()
def make_minimum_paths_tests(options: z.Options) -> None:
    """MINIMUM in int8 and int16, on each kind of broadcast."""
    _make_binary(options, "MINIMUM", CHOOSING, strength=3)
