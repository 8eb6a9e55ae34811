"""Random graphs."""

import functools
import itertools
import math
from collections.abc import Collection

import numpy as np

from opzip.graphs.builder import Avoid, Builder, Graph
from opzip.graphs.operands import Operands
from opzip.graphs.worth import Rejected
from opzip.ops.accuracy import Shape
from opzip.ops.draws.site import Span, Value
from opzip.ops.record import Record
from opzip.ops.table import RECORDS
from opzip.profiles.profile import Profile

DRAWN = {name: record for (name, _), record in sorted(RECORDS.items()) if record.draw}
_TRIES_PER_NODE = 20
_ALIASING = 12  # how much likelier views and in-place operators are in some graphs, since planners fail on runs of them
_MOST_FED = 160  # elements


def draw_graph(
    seed: int | str,
    precision: str = "float32",
    size: int = 10,
    allowed: Collection[str] | None = None,
    avoid: Avoid | None = None,
    profile: Profile | None = None,
) -> Graph:
    """Of `size` operators, besides those that widen float16 constants, or fewer where little is allowed.

    Raises Rejected if not even one can be drawn.
    """
    names = None if allowed is None else frozenset(allowed)
    builder = Builder(seed, precision, avoid, profile=profile)
    site, count = builder.site, 0
    live: list[Value] = []
    aliasing = _ALIASING if site.chance(0.2) else 1
    with np.errstate(all="ignore"):
        for _ in range(_TRIES_PER_NODE * (size + 5)):
            if not count:
                site.forget_from(0)
                live = [new_input(site, site.dtype, site.pick(1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 4, 5))]
            x = _next_operand(site, live)
            records, weights = _takers(x.dtype, len(x.shape), names, aliasing)
            if not records:
                continue
            try:
                live += builder.draw(site.random.choices(records, cum_weights=weights)[0], x)
            except Rejected:
                continue
            if (count := count + 1) == size:
                break
        if not count:
            raise Rejected(f"no {precision} operator is left to draw")
        return builder.finish([value for value in live if site.chance(0.08)])


def has_kernel(name: str, dtype: str) -> bool:
    """Whether the operator is drawn on data of this type."""
    draw = DRAWN[name].draw if name in DRAWN else None
    return draw is not None and dtype in draw.types


def new_input(site: Operands, dtype: str, rank: int, span: Span | None = None, most: int = _MOST_FED) -> Value:
    size = site.pick(1, 2, 2, 4, 8)
    span = span or ((size / 8, size) if site.chance(0.15) else (-size * site.pick(1, 1, 0.5), size))
    return site.constant(dtype, _shape(site, rank, most), span, is_fed=True)


def _shape(site: Operands, rank: int, most: int) -> Shape:
    if rank < 2:
        return (site.between(4, 17),)[:rank]
    channels, batch = site.pick(1, 2, 3, 3, 4, 4, 5, 7, 8, 9, 16, 17), [site.pick(1, 1, 1, 2)] if rank > 2 else []
    sides = [*batch, *(site.between(2, 5) for _ in range(rank - len(batch) - 1))]
    while math.prod(sides) * channels > most:
        sides[sides.index(max(sides))] -= 1
    return (*sides, channels)


def _next_operand(site: Operands, live: list[Value]) -> Value:
    """Mostly the newest result. Going back a little reads a tensor again after a branch that may overwrite it."""
    if site.chance(0.6):
        return live[-1]
    if site.chance(0.4):
        return live[-3:][0]
    unread = [value for value in live if not value.readers]
    return site.pick(*(unread if site.chance(0.3) else live[-4:] if site.chance(0.7) else live))


@functools.lru_cache(maxsize=1024)
def _takers(dtype: str, rank: int, allowed: frozenset[str] | None, aliasing: int) -> tuple[list[Record], list[float]]:
    """The operators that take such a tensor, and their running weights."""
    draws = [
        (record, record.draw)
        for name, record in DRAWN.items()
        if record.draw and dtype in record.draw.types and rank in record.draw.ranks
        if allowed is None or name in allowed
    ]
    weights = (draw.weight * (aliasing if draw.aliases else 1) for _, draw in draws)
    return [record for record, _ in draws], list(itertools.accumulate(weights))
