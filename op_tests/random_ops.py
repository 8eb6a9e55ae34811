"""Seeded random operators, whose numbers are fixed by the Philox and Threefry generators (Salmon et al., 2011)."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from zip_test_utils import Array, Graph, Options, Parameters, register_make_test_function

_WORD = 2**32 - 1
# Two zeros ask for unrepeatable numbers. Seeds have 64 bits and a sign.
_SEEDS: dict[Any, Any] = {("seed", "seed2"): [(0, 7), (7, 0), (2**40 + 3, 2**62 + 5), (-1, -(2**31))]}
_SEEDED: dict[Any, Any] = {"seed": [1234], "seed2": [56]}


def _philox(key: int, counter: int) -> list[int]:
    a, b, c, d = (counter >> shift & _WORD for shift in (0, 32, 64, 96))
    low, high = key & _WORD, key >> 32 & _WORD
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = second >> 32 ^ b ^ low, second & _WORD, first >> 32 ^ d ^ high, first & _WORD
        low, high = low + 0x9E3779B9 & _WORD, high + 0xBB67AE85 & _WORD
    return [a, b, c, d]


def _threefry(key: int, counter: int) -> list[int]:
    keys = [key & _WORD, key >> 32, (key ^ key >> 32 ^ 0x1BD11BDA) & _WORD]
    a, b = counter + keys[0] & _WORD, (counter >> 32) + keys[1] & _WORD
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b & _WORD
            b = (b << turn | b >> 32 - turn) & _WORD ^ a
        a, b = a + keys[group % 3] & _WORD, b + keys[(group + 1) % 3] + group & _WORD
    return [a, b]


def _words(generator: Callable[[int, int], list[int]], key: int, counter: int, count: int) -> tuple[Array, int]:
    """So many 32-bit words, and the number of blocks that they took."""
    blocks = -(-count // len(generator(0, 0)))
    return np.array([generator(key, counter + i) for i in range(blocks)], np.uint32).ravel()[:count], blocks


def _stream(p: Parameters, count: int, skipped: int = 0) -> Array:
    return _words(_philox, p["seed"] % 2**64, (p["seed2"] % 2**64 << 64) + skipped, count)[0]


def _uniform(p: Parameters, count: int) -> Array:
    return (_stream(p, count) & 2**23 - 1) / 2**23


def _normal(p: Parameters, count: int) -> Array:
    """The Box-Muller transform, with its angle rounded to float32."""
    first, second = _uniform(p, count + count % 2).reshape(-1, 2).T
    angle = (2 * np.pi * second).astype(np.float32).astype(float)
    return (np.sqrt(-2 * np.log(np.maximum(first, 1e-7))) * [np.sin(angle), np.cos(angle)]).T.ravel()[:count]


def _classes(p: Parameters, logits: Array, invocation: int = 0) -> Array:
    batch, count = len(logits), p["samples"]
    skipped = invocation * batch * -(-count // 4) * 4 * 2 * 256  # what TensorFlow reserves for each call
    high, low = _stream(p, 2 * batch * count, skipped).reshape(-1, 2).T.astype(np.int64)
    uniform = ((high & 2**20 - 1) << 32 | low).reshape(batch, count, 1) / 2**52
    running = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True)).cumsum(axis=1)[:, None]
    return (running <= uniform * running[..., -1:]).sum(axis=-1)


def _cut_seeds(p: Parameters) -> str | None:
    return "it cuts the seeds to 32 bits" if p["seed"] >= 2**31 else None


def _seed_options(p: Parameters) -> Any:
    return z.builtin_options("RandomOptions", seed=p["seed"], seed2=p["seed2"])


def _sampling(options: Options, operator: str, sample: Any, numbers: Callable[[Parameters, int], Array]) -> None:
    """One invocation only: for the next, LiteRT goes on in the stream and TensorFlow skips ahead."""
    # Numbers come four at a time, and normal ones in pairs.
    shapes = [[], [1], [2], [3], [4], [0, 3], [3, 7], [2, 3, 4, 5], [2, 1, 3, 2, 3], [1030]]

    def definition(p: Parameters, *_: Any) -> Array:
        return numbers(p, math.prod(p["shape"])).reshape(p["shape"])

    def build_graph(p: Parameters) -> Graph:
        shape = z.given_tensor("shape", tf.int32, p["shape"])
        return [shape], [sample(shape=shape, dtype=tf.float32, seed=p["seed"], seed2=p["seed2"])]

    def build_model(p: Parameters) -> z.DirectModel:
        shape = z.given_operand("shape", "int32", p["shape"], const=p["const"])
        return z.single_operator(
            operator, [shape], [z.result("y", "float32")], lambda _: definition(p), _seed_options(p)
        )

    grids = [{"shape": shapes, **_SEEDED}, {"shape": [[5, 6]], **_SEEDS}]
    z.make_zip_of_tests(
        options, grids, build_graph, expected_ops=[operator], definition=definition, litert_wrong=_cut_seeds
    )
    # A SavedModel needs an input, so a constant shape is built directly.
    z.make_zip_of_models(options, [{"shape": [[13], [2, 5, 3]], "const": [True], **_SEEDED}], build_model)


@register_make_test_function()
def make_random_uniform_tests(options: Options) -> None:
    """The first draw from [0, 1) for a pair of seeds."""
    _sampling(options, "RANDOM_UNIFORM", tf.raw_ops.RandomUniform, _uniform)


@register_make_test_function()
def make_random_standard_normal_tests(options: Options) -> None:
    """The first draw from the normal distribution for a pair of seeds."""
    _sampling(options, "RANDOM_STANDARD_NORMAL", tf.raw_ops.RandomStandardNormal, _normal)


@register_make_test_function()
def make_multinomial_tests(options: Options) -> None:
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

    def build_graph(p: Parameters) -> Graph:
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
        definition=lambda p, inputs, _: _classes(p, inputs[0]),
        litert_wrong=_cut_seeds,
        constant_output=lambda p: "there is one class" if p["shape"][1] == 1 else None,
    )


@register_make_test_function()
def make_multinomial_direct_tests(options: Options) -> None:
    """Three invocations, between which the generator moves on as far as TensorFlow's does."""

    def build_model(p: Parameters) -> z.DirectModel:
        calls = itertools.count()
        logits = z.random_operand("logits", "float32", [3, 7], -1, 1, const=p["const"])
        inputs = [logits, z.given_operand("samples", "int32", p["samples"], const=True)]
        outputs = [z.result("y", p["dtype"])]
        return z.single_operator(
            "MULTINOMIAL", inputs, outputs, lambda x, _: _classes(p, x, next(calls)), _seed_options(p), invocations=3
        )

    grid = {"dtype": ["int32", "int64"], "samples": [5, 8], "const": [False, True], **_SEEDED}
    z.make_zip_of_models(options, [grid], build_model)


@register_make_test_function()
def make_stablehlo_rng_bit_generator_tests(options: Options) -> None:
    """Bits and the next state, as XLA gives them. The DEFAULT algorithm is the implementation's choice."""
    algorithms: dict[Any, Any] = {("algorithm", "state_size"): [("THREEFRY", 2), ("PHILOX", 2), ("PHILOX", 3)]}
    grids = [
        {"dtype": ["int32", "uint32", "int64", "uint64"], **algorithms, "shape": [[13]]},
        {"dtype": ["uint32", "uint64"], **algorithms, "shape": [[], [8], [3, 5, 2]]},
        # The counter's low word overflows on the way.
        {"dtype": ["uint32"], **algorithms, "shape": [[22]], "counter": [2**32 - 3]},
    ]

    def build_model(p: Parameters) -> z.DirectModel:
        dtype, shape, start = p["dtype"], p["shape"], p.get("counter")
        generator = _philox if p["algorithm"] == "PHILOX" else _threefry

        def draw() -> Array:
            state = z.random_values("uint64", [p["state_size"]], 0, 2**64 - 2**32)
            state[1] = start or state[1]
            return state

        def generate(state: Array) -> tuple[Array, Array]:
            key, counter, *rest = state.tolist()
            if generator is _philox:  # its counter has 128 bits, and a short state lends it the key
                counter |= (rest or [key])[0] << 64
            words, blocks = _words(generator, key, counter, int(np.prod(shape)) * np.dtype(dtype).itemsize // 4)
            state[1] += np.uint64(blocks)
            return state, words.view(dtype).reshape(shape)

        return z.single_operator(
            "STABLEHLO_RNG_BIT_GENERATOR",
            [z.drawn_operand("state", "uint64", draw)],
            [z.result("next_state", "uint64"), z.result("bits", dtype)],
            generate,
            z.builtin_options("StablehloRngBitGeneratorOptions", algorithm=p["algorithm"]),
        )

    z.make_zip_of_models(options, grids, build_model)
