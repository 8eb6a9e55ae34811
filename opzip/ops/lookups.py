"""Operators that look rows up, hash them, or split text."""

from collections.abc import Iterator

import numpy as np
from ai_edge_litert.schema_py_generated import CombinerType, LSHProjectionType

from opzip.ops.accuracy import EXACT, MOVES, Scaling, Sum, longest_side
from opzip.ops.call import Call, Raw
from opzip.ops.draws import movers
from opzip.ops.farmhash import fingerprint64
from opzip.ops.indexing import places_in
from opzip.ops.moving import checked, filled, require
from opzip.ops.record import DATA, INDICES, PARAMETER, SHAPE, STORED, Record, Unread, Unspecified, define
from opzip.ops.slack import rescaled
from opzip.ops.spread import sampled
from opzip.tensors import Array, to_raw


def _embedding_version(op: Call) -> int:
    table = op.inputs[1]
    has_row_scales = table.quantization and table.shape and 1 < len(table.quantization.scale) == table.shape[0]
    return 4 if table.dtype == "int4" or has_row_scales else 5 if table.dtype == "int2" else 1


def _reads_uint8_over_127(op: Call, ids: Array, table: Array) -> bool:
    quantization = op.inputs[1].quantization
    is_hybrid = quantization and op.dtype(1) == "uint8" != op.outputs[0].dtype
    return bool(is_hybrid and (quantization.quantize(table, "uint8")[ids] > 127).any())


define(
    Record(
        "EMBEDDING_LOOKUP",
        lambda _, ids, table: table.take(checked(ids, len(table)), 0),
        Scaling(2),
        (INDICES, DATA),
        version=_embedding_version,
        unspecified=[Unspecified("uint8 weights over 127 in a hybrid kernel", _reads_uint8_over_127)],
        slack=rescaled,
        unread=[Unread("down|towardsZero", "a quantized result is a copy of the table's integers")],
        micro="AddEmbeddingLookup",
        draw=movers.embedding_lookup,
    )
)


def _embedding_lookup_sparse(
    op: Call, ids: Array, positions: Array, shape: Array, weights: Array, table: Array
) -> Array:
    """All but the last coordinate of a position name a bag, whose rows are combined. An empty bag gives zeros."""
    bag_shape = tuple(shape[:-1].tolist())
    bags, (count,) = places_in(bag_shape, checked(positions, shape)[:, :-1])
    shares = weights.reshape(len(ids), *[1] * (table.ndim - 1))

    def by_bag(terms: Array) -> Array:
        total = np.zeros((count, *terms.shape[1:]))
        np.add.at(total, bags, terms)
        return total.reshape(bag_shape + terms.shape[1:])

    total = by_bag(shares * table[checked(ids, len(table))])
    if op.options.combiner == CombinerType.SUM:
        return total
    divisors = by_bag(shares) if op.options.combiner == CombinerType.MEAN else np.sqrt(by_bag(shares**2))
    return np.where(by_bag(np.ones_like(shares)), total / divisors, 0)


define(
    Record(
        "EMBEDDING_LOOKUP_SPARSE",
        _embedding_lookup_sparse,
        Sum(longest_side, ulps=16),
        (INDICES, INDICES, SHAPE, DATA),
        "EmbeddingLookupSparseOptions",
        spread=sampled,
        unspecified=[
            Unspecified(
                "bags that are not in ascending order",
                lambda _, __, positions, *___: (bags := positions[:, :-1].tolist()) != sorted(bags),
            )
        ],
    )
)


def _hashtable_lookup(op: Call, wanted: Array, keys: Array, rows: Array) -> list[Raw]:
    require(len(keys) == len(rows) and (keys[1:] >= keys[:-1]).all(), "each row needs a key, in ascending order")
    hits = np.isin(wanted, keys)
    found = filled(op, (len(wanted), *rows.shape[1:]), rows)
    found[hits] = rows[np.searchsorted(keys, wanted[hits])]
    return [Raw(found), Raw(hits)]


define(
    Record(
        "HASHTABLE_LOOKUP",
        _hashtable_lookup,
        MOVES,
        (INDICES, INDICES, STORED),
        same_quantization=True,
        unspecified=[Unspecified("a key that comes twice", lambda _, __, keys, ___: (keys[1:] == keys[:-1]).any())],
    )
)


def _lsh_projection(op: Call, seeds: Array, x: Array, weights: Array | None = None) -> Array:
    """For each seed a bit: whether the rows' signed fingerprints add up to more than zero."""
    require(op.options.type != LSHProjectionType.UNKNOWN, "the type must be SPARSE or DENSE")
    raw = to_raw(x)
    size = len(raw) // len(x)
    keys = [seed.tobytes() + raw[row * size : (row + 1) * size] for seed in seeds.flat for row in range(len(x))]
    prints = np.array(list(map(fingerprint64, keys)), np.uint64).view(np.int64).reshape(*seeds.shape, len(x))
    bits = prints @ (np.ones(len(x)) if weights is None else weights) > 0
    if op.options.type == LSHProjectionType.DENSE:
        return np.ravel(bits)
    count, width = seeds.shape
    return np.asarray(bits @ (1 << np.arange(width))[::-1] + (np.arange(count) << width))


define(
    Record(
        "LSH_PROJECTION",
        _lsh_projection,
        EXACT,
        (STORED, STORED, PARAMETER),
        "LSHProjectionOptions",
        unspecified=[
            Unspecified(
                "signed overflow",
                lambda op, seeds, *_: (
                    op.options.type == LSHProjectionType.SPARSE and len(seeds) << seeds.shape[1] > 2**31
                ),
            )
        ],
    )
)


def _skip_gram(op: Call, text: Array) -> Array:
    """Runs of words with gaps, in order of position. A run comes after those that extend it, as in LiteRT."""
    words, size = text.flat[0].split(), op.options.ngramSize

    def grams(run: list[int]) -> Iterator[bytes]:
        if len(run) < size:
            for following in range(run[-1] + 1, min(run[-1] + op.options.maxSkipSize + 2, len(words))):
                yield from grams([*run, following])
        if len(run) == size or (len(run) < size and op.options.includeAllNgrams):
            yield b" ".join(words[position] for position in run)

    return np.array([gram for first in range(len(words)) for gram in grams([first])], object)


_ORDER_OF_RUNS = Unspecified("the order of different runs", lambda op, text: len(set(_skip_gram(op, text))) > 1)
define(Record("SKIP_GRAM", _skip_gram, EXACT, (STORED,), "SkipGramOptions", unspecified=[_ORDER_OF_RUNS]))
