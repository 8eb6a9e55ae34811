"""CAST and BITCAST."""

import itertools

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.pointwise import CAST_TYPES, RESIZED, SHAPES, SPECIALS, Grid, listed_values, special


def castable(source: str, target: str, shape: list[int]) -> z.Array:
    """Values that both types can hold once fractions are cut, with zeros among them."""
    low = 0 if "uint" in source or "uint" in target else -100
    values = z.random_values(source, shape, low, 100)
    values.flat[1::3] = 0
    if values.size > 1:
        values.flat[0] = 1
    return values


@z.register_make_test_function()
def make_cast_tests(options: z.Options) -> None:
    """Every pair of types, with fractions of either sign, and the conversions of NaN that are defined."""
    common: Grid = {("source", "target"): [(tf.float32, tf.int32), (tf.uint8, tf.float32), (tf.int64, tf.int32)]}
    floats = [tf.float16, tf.bfloat16, tf.float64, tf.bool]
    grids = [
        {("source", "target"): list(itertools.permutations(CAST_TYPES, 2)), "shape": [[5, 7]]},
        {**common, "shape": SHAPES},
        {**common, **RESIZED},
        {"source": [tf.float32], "target": floats, **special(*SPECIALS[:2])},
        {"source": floats[:3], "target": [tf.float32], **special(*SPECIALS[:2])},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        source, target = p["source"], p["target"]
        if "values" in p:
            x = z.given_tensor("x", source, np.append(listed_values(p, source), 0))
        else:
            x = z.drawn_tensor(
                "x", source, lambda: castable(source.name, target.name, p["shape"]), dynamic=p.get("dynamic", False)
            )
        return [x], [tf.raw_ops.Cast(x=x, DstT=target)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["CAST"])


@z.register_make_test_function()
def make_bitcast_tests(options: z.Options) -> None:
    """Between types of one width, and to narrower and wider ones, which adds and removes the last axis."""
    pairs = [
        (tf.int32, tf.uint32), (tf.float32, tf.int32), (tf.int8, tf.uint8),
        (tf.float32, tf.int16), (tf.int32, tf.int16), (tf.uint32, tf.int16), (tf.uint32, tf.uint16),
        (tf.float32, tf.uint8), (tf.int64, tf.int32), (tf.float64, tf.int8),
    ]  # fmt: skip
    both_ways: Grid = {("source", "target"): [*pairs, *(pair[::-1] for pair in pairs)]}
    grids = [{**both_ways, "shape": [[], [3, 7], [2, 3, 1, 4]]}, {**both_ways, "shape": [[5]], "dynamic": [[0]]}]

    def build_graph(p: z.Parameters) -> z.Graph:
        source, target = p["source"], p["target"]
        wide = max(source, target, key=lambda dtype: (dtype.size, dtype.is_floating))
        last = [wide.size // source.size] if wide.size > source.size else []

        def draw() -> z.Array:
            """Drawn as the float, if there is one, so that no bits spell a NaN or a subnormal."""
            values = z.random_values(wide, p["shape"], *(() if wide.is_floating else z.integer_limits(wide.name)))
            return values.ravel().view(source.as_numpy_dtype).reshape(p["shape"] + last)

        x = z.drawn_tensor("x", source, draw, dynamic=p.get("dynamic", False))
        return [x], [tf.bitcast(x, target)]

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["BITCAST"])
