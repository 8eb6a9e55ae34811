"""Graphs whose operators are chosen, with the shapes, options or data left to chance."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from opzip.errors import UsageError, did_you_mean
from opzip.graphs.builder import Avoid, Builder, Graph
from opzip.graphs.drawing import DRAWN, new_input
from opzip.graphs.worth import Rejected
from opzip.model.values import real_values
from opzip.ops.draws.site import Value
from opzip.ops.record import Record

_ATTEMPTS = 400
_MOST_ELEMENTS = 2**20
_MOST_IN_A_CHAIN = 160
_TRIES_PER_LINK = 4
_MOST_IDLE = 12  # nodes that change nothing, after which a chain is taken to need one


def compose_graph(
    seed: int | str,
    precision: str,
    compose: Callable[[Builder], Sequence[Value] | None],
    avoid: Avoid | None = None,
    most_elements: int = _MOST_ELEMENTS,
) -> Graph:
    """`compose` adds the nodes, and may return results that are outputs although they are read.

    It is called on new builders until no node is rejected.
    """
    for attempt in range(_ATTEMPTS):
        builder = Builder(f"{seed} {attempt}", precision, avoid, most_elements)
        builder.site.weight_sharing = 0
        try:
            with np.errstate(all="ignore"):
                return builder.finish(compose(builder) or ())
        except Rejected as error:
            reason = f"a node was rejected because {error}"
    raise UsageError(f"No graph came of {_ATTEMPTS} attempts. In the last, {reason}. Change its operators or its data.")


def draw_chain(names: Sequence[str], precision: str, fed: str | None = None, avoid: Avoid | None = None) -> Graph:
    """Each operator reads a result of the one before, and changes it if it can. `fed` is the first input's type."""
    for name in names:
        if name not in DRAWN:
            raise UsageError(f"The graph builder cannot draw {name}.{did_you_mean(name, DRAWN)}")
    records = [DRAWN[name] for name in names]
    draws = [record.draw for record in records if record.draw]
    is_positive = any(draw.domain[0] > 0 for draw in draws)
    ranks = [rank for rank in (2, 3, 3, 4, 4, 4, 4, 4, 4, 5) if rank in draws[0].ranks]
    idle = itertools.count()

    def compose(builder: Builder) -> None:
        site = builder.site
        size = site.pick(1, 2, 4)
        span = (size / site.pick(2, 8), size) if is_positive else (-size, size)
        x = new_input(site, fed or site.dtype, site.pick(*ranks), span, _MOST_IN_A_CHAIN // 2)
        for record in records:
            y = _link(builder, record, x)
            if _is_idle(builder, x, y) and next(idle) < _MOST_IDLE:
                raise Rejected("it changes nothing")
            x = y
        if x.stored.size < 4:
            raise Rejected("its result has few values")

    return compose_graph(" ".join([*names, precision]), precision, compose, avoid, _MOST_IN_A_CHAIN)


def _link(builder: Builder, record: Record, x: Value) -> Value:
    for _ in range(_TRIES_PER_LINK - 1):
        try:
            return builder.draw(record, x)[-1]
        except Rejected:
            continue
    return builder.draw(record, x)[-1]


def _is_idle(builder: Builder, x: Value, y: Value) -> bool:
    if x.shape != y.shape or x.dtype != y.dtype:
        return False
    before, after = (real_values(builder.site.graph, value.tensor, value.stored) for value in (x, y))
    return bool(abs(after - before).max() < x.size / 16)
