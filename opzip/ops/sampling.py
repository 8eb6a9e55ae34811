"""Seeded random operators, whose numbers are fixed by the Philox and Threefry generators (Salmon et al., 2011)."""

import math
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import RngAlgorithm

from opzip.ops.accuracy import EXACT, Pointwise
from opzip.ops.call import Call
from opzip.ops.record import DATA, SHAPE, STORED, Record, Unspecified, define
from opzip.tensors import DTYPES, Array

_WORD = 2**32 - 1


def _philox(key: int, upper: int, start: int, count: int) -> Array:
    """So many 32-bit words, in blocks of four. The counter's halves begin at `upper` and `start`."""
    lower = np.arange(-(-count // 4), dtype=np.uint64) + start
    higher = (lower < start).astype(np.uint64) + upper
    a, b, c, d = lower & _WORD, lower >> 32, higher & _WORD, higher >> 32
    low, high = key & _WORD, key >> 32
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = second >> 32 ^ b ^ low, second & _WORD, first >> 32 ^ d ^ high, first & _WORD
        low, high = low + 0x9E3779B9 & _WORD, high + 0xBB67AE85 & _WORD
    return np.array([a, b, c, d], np.uint32).T.ravel()[:count]


def _threefry(key: int, start: int, count: int) -> Array:
    """So many 32-bit words, in blocks of two."""
    counters = np.arange(-(-count // 2), dtype=np.uint64) + start
    keys = [key & _WORD, key >> 32, (key ^ key >> 32 ^ 0x1BD11BDA) & _WORD]
    a: Array = counters.astype(np.uint32) + keys[0]
    b: Array = (counters >> 32).astype(np.uint32) + keys[1]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = (b << turn | b >> 32 - turn) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return np.array([a, b]).T.ravel()[:count]


def _draws(op: Call) -> list[int]:
    """How many blocks of its stream this node has used up at each of its runs so far."""
    draws: list[int] = op.machine.memory.setdefault(("draws", id(op.operator)), [])
    return draws


def _words(op: Call, count: int, blocks: int) -> Array:
    start = sum(_draws(op))
    _draws(op).append(blocks)
    return _philox(op.options.seed % 2**64, op.options.seed2 % 2**64, start, count)


def _fractions(op: Call, count: int) -> Array:
    return (_words(op, count, -(-count // 4)) & 2**23 - 1) / 2**23


def _size(shape: Array) -> int:
    if (shape < 0).any():
        raise ValueError(f"the shape {shape.tolist()} has a negative side")
    return int(math.prod(shape.tolist()))


def _uniform(op: Call, shape: Array) -> Array:
    return _fractions(op, _size(shape)).reshape(shape)


def _normal(op: Call, shape: Array) -> Array:
    """The Box-Muller transform, with its angle rounded to float32."""
    count = _size(shape)
    first, second = _fractions(op, count + count % 2).reshape(-1, 2).T
    radius, angle = np.sqrt(-2 * np.log(np.maximum(first, 1e-7))), (2 * np.pi * second).astype(np.float32).astype(float)
    return (radius * np.array([np.sin(angle), np.cos(angle)])).T.ravel()[:count].reshape(shape)


def _multinomial(op: Call, logits: Array, samples: Array) -> Array:
    batch, count = len(logits), _size(samples.reshape(1))
    reserved = batch * -(-count // 4) * 4 * 2 * 256  # as in TensorFlow
    high, low = _words(op, 2 * batch * count, reserved).reshape(-1, 2).T.astype(np.int64)
    fractions = ((high & 2**20 - 1) << 32 | low).reshape(batch, count) / 2**52
    logits = np.where(np.isfinite(logits), logits, -np.inf)  # such a class is never drawn
    running = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
    classes = [sums.searchsorted(row * sums[-1], "right") for sums, row in zip(running, fractions, strict=True)]
    return np.reshape(classes, (batch, count))


def _random_bits(op: Call, state: Array) -> list[Array]:
    output = op.outputs[1]  # nothing else gives the shape
    dtype = DTYPES[output.dtype]
    if dtype.itemsize < 4:
        raise NotImplementedError(f"random bits of the type {output.dtype}")
    count = math.prod(output.shape) * dtype.itemsize // 4
    key, counter, *upper = state.tolist()
    if op.options.algorithm == RngAlgorithm.THREEFRY:
        words, blocks = _threefry(key, counter, count), -(-count // 2)
    else:  # a short state lends its key to the counter's upper half
        words, blocks = _philox(key, (upper or [key])[0], counter, count), -(-count // 4)
    carry, counter = divmod(counter + blocks, 2**64)
    following = [key, counter, *((half + carry) % 2**64 for half in upper)]
    return [np.array(following, np.uint64), words.view(dtype).reshape(output.shape)]


def _is_default(op: Call, _: Any) -> bool:
    return bool(op.options.algorithm == RngAlgorithm.DEFAULT)


_UNSEEDED = Unspecified("random values from the seeds (0, 0)", lambda op, *_: op.options.seed == op.options.seed2 == 0)
# LiteRT goes on in the stream, and TensorFlow skips ahead.
_LATER = Unspecified("uniform and normal random values after the first invocation", lambda op, _: len(_draws(op)) > 1)

for _name, _reference, _accuracy in [
    ("RANDOM_UNIFORM", _uniform, Pointwise(1)),
    ("RANDOM_STANDARD_NORMAL", _normal, Pointwise(16, 8)),
]:
    define(Record(_name, _reference, _accuracy, (SHAPE,), "RandomOptions", unspecified=(_UNSEEDED, _LATER)))
define(Record("MULTINOMIAL", _multinomial, EXACT, (DATA, SHAPE), "RandomOptions", unspecified=(_UNSEEDED,)))
define(
    Record(
        "STABLEHLO_RNG_BIT_GENERATOR",
        _random_bits,
        EXACT,
        (STORED,),
        "StablehloRngBitGeneratorOptions",
        unspecified=(Unspecified("the DEFAULT algorithm's bits", _is_default),),
    )
)
