"""Seeded random operators, whose numbers are fixed by the Philox and Threefry generators (Salmon et al., 2011)."""

from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z

# Two zeros ask for unrepeatable numbers. Seeds have 64 bits and a sign.
_SEEDS: dict[Any, Any] = {("seed", "seed2"): [(0, 7), (7, 0), (2**40 + 3, 2**62 + 5), (-1, -(2**31))]}
_SEEDED: dict[Any, Any] = {"seed": [1234], "seed2": [56]}


def _seed_options(p: z.Parameters) -> Any:
    return z.builtin_options(seed=p["seed"], seed2=p["seed2"])


def _sampling(options: z.Options, operator: str, sample: Any) -> None:
    """One invocation only: for the next, LiteRT goes on in the stream and TensorFlow skips ahead."""
    # Numbers come four at a time, and normal ones in pairs.
    shapes = [[], [1], [2], [3], [4], [0, 3], [3, 7], [2, 3, 4, 5], [2, 1, 3, 2, 3], [1030]]

    def build_graph(p: z.Parameters) -> z.Graph:
        shape = z.given_tensor("shape", tf.int32, p["shape"])
        return [shape], [sample(shape=shape, dtype=tf.float32, seed=p["seed"], seed2=p["seed2"])]

    def build_model(p: z.Parameters) -> z.DirectModel:
        shape = z.given_operand("shape", "int32", p["shape"], const=p["const"])
        return z.single_operator(operator, [shape], [z.result("y", "float32")], options=_seed_options(p))

    grids = [{"shape": shapes, **_SEEDED}, {"shape": [[5, 6]], **_SEEDS}]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=[operator])
    # A SavedModel needs an input, so a constant shape is built directly.
    z.make_zip_of_models(options, [{"shape": [[13], [2, 5, 3]], "const": [True], **_SEEDED}], build_model)


@z.register_make_test_function()
def make_random_uniform_tests(options: z.Options) -> None:
    """The first draw from [0, 1) for a pair of seeds."""
    _sampling(options, "RANDOM_UNIFORM", tf.raw_ops.RandomUniform)


@z.register_make_test_function()
def make_random_standard_normal_tests(options: z.Options) -> None:
    """The first draw from the normal distribution for a pair of seeds."""
    _sampling(options, "RANDOM_STANDARD_NORMAL", tf.raw_ops.RandomStandardNormal)


@z.register_make_test_function()
def make_multinomial_tests(options: z.Options) -> None:
    """Classes drawn by their logits, of which some are impossible or too large for a plain exponential."""
    # Small batches, which TensorFlow does not split among threads: that would change its numbers.
    sizes = [([1, 40], 101), ([3, 5], 7), ([9, 6], 1), ([2, 4], 0), ([2, 1], 3)]
    baseline: dict[Any, Any] = {("shape", "samples"): [([2, 9], 15)], "const": [False]}
    grids = [
        {"dtype": [tf.int32, tf.int64], **baseline, "const": [False, True], **_SEEDED},
        {"dtype": [tf.int32], ("shape", "samples"): sizes, "const": [True], **_SEEDED},
        {"dtype": [tf.int64], **baseline, **_SEEDS},
        {"dtype": [tf.int32], **baseline, "values": ["large", "special"], **_SEEDED},
    ]

    def build_graph(p: z.Parameters) -> z.Graph:
        values = z.random_values(tf.float32, p["shape"], -1, 1) + 1000 * (p.get("values") == "large")
        if p.get("values") == "special":
            values[:, ::4] = -np.inf
        logits = z.given_tensor("logits", tf.float32, values)
        count = z.given_tensor("samples", tf.int32, p["samples"], const=p["const"])
        seeds = {"seed": p["seed"], "seed2": p["seed2"]}
        return [logits, count], [
            tf.raw_ops.Multinomial(logits=logits, num_samples=count, output_dtype=p["dtype"], **seeds)
        ]

    z.make_zip_of_tests(
        options,
        grids,
        build_graph,
        expected_ops=["MULTINOMIAL"],
        constant_output=lambda p: "there is one class" if p["shape"][1] == 1 else None,
    )


@z.register_make_test_function()
def make_multinomial_direct_tests(options: z.Options) -> None:
    """Three invocations, between which the generator moves on as far as TensorFlow's does."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        logits = z.random_operand("logits", "float32", [3, 7], -1, 1, const=p["const"])
        inputs = [logits, z.given_operand("samples", "int32", p["samples"], const=True)]
        outputs = [z.result("y", p["dtype"])]
        return z.single_operator("MULTINOMIAL", inputs, outputs, options=_seed_options(p), invocations=3)

    grid = {"dtype": ["int32", "int64"], "samples": [5, 8], "const": [False, True], **_SEEDED}
    z.make_zip_of_models(options, [grid], build_model)


@z.register_make_test_function()
def make_stablehlo_rng_bit_generator_tests(options: z.Options) -> None:
    """Bits and the next state, as XLA gives them. The DEFAULT algorithm is the implementation's choice."""
    algorithms: dict[Any, Any] = {("algorithm", "state_size"): [("THREEFRY", 2), ("PHILOX", 2), ("PHILOX", 3)]}
    grids = [
        {"dtype": ["int32", "uint32", "int64", "uint64"], **algorithms, "shape": [[13]]},
        {"dtype": ["uint32", "uint64"], **algorithms, "shape": [[], [8], [3, 5, 2]]},
        # The counter's low word overflows on the way.
        {"dtype": ["uint32"], **algorithms, "shape": [[22]], "counter": [2**32 - 3]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        def draw() -> z.Array:
            state = z.random_values("uint64", [p["state_size"]], 0, 2**64 - 2**32)
            state[1] = p.get("counter", state[1])
            return state

        inputs, settings = [z.drawn_operand("state", "uint64", draw)], z.builtin_options(algorithm=p["algorithm"])
        outputs = [z.result("next_state", "uint64"), z.result("bits", p["dtype"], p["shape"])]
        return z.single_operator("STABLEHLO_RNG_BIT_GENERATOR", inputs, outputs, options=settings)

    z.make_zip_of_models(options, grids, build_model)
