"""Each operator's spread holds the results of all operands within the ranges that it is given."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opzip.graphs.builder import Builder
from opzip.graphs.drawing import DRAWN, new_input
from opzip.graphs.worth import Rejected
from opzip.ops.call import Raw
from opzip.ops.record import DATA, STORED, WEIGHTS
from opzip.ops.spread import Doubt, Unbounded
from opzip.ops.table import look_up

OF_FLOATS = [name for name, record in DRAWN.items() if "float32" in record.draw.types and name != "QUANTIZE"]


def node_of(record, seed):
    """A drawn node, and its operands."""
    for attempt in range(1000):
        builder = Builder(f"{seed} {attempt}", "float32")
        site = builder.site
        try:
            builder.draw(record, new_input(site, "float32", site.pick(*record.draw.ranks), most=40))
        except Rejected:
            continue
        (operator,) = builder.finish().model.main.operators
        stored = [site.values[index].stored if index >= 0 else None for index in operator.inputs]
        operands = [x.astype(np.float64) if x is not None and x.dtype == np.float32 else x for x in stored]
        return look_up(operator, site.graph)[1], operands
    raise AssertionError(f"no {record.name} was drawn")


@pytest.mark.parametrize("name", OF_FLOATS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32), reach=st.sampled_from([1e-3, 0.1, 1.5]))
@np.errstate(all="ignore")
def test_a_spread_holds_every_result_within_the_ranges(name, seed, reach):
    record, generator = DRAWN[name], np.random.default_rng(seed)
    op, operands = node_of(record, seed)
    lows, highs = list(operands), list(operands)
    for position, x in enumerate(operands):
        if record.role(position) in (DATA, STORED, WEIGHTS) and x.dtype == np.float64:
            below, above = generator.uniform(0, reach, (2, *x.shape))
            lows[position], highs[position] = np.asarray(x - below), np.asarray(x + above)

    def run(call, reals):
        given = record.reference(call, *reals)
        results = given if isinstance(given, list) else [given]
        return [np.asarray(result.values if isinstance(result, Raw) else result) for result in results]

    def within(low, high, share):
        return low if low is high else np.asarray(low + (high - low) * share(low.shape))

    try:
        ends = record.spreads(Doubt(op, operands, lows, highs, run(op, operands), run))
    except Unbounded:
        return
    for share in [generator.random, lambda shape: generator.random(shape) < 0.5] * 8:
        trial = [within(low, high, share) for low, high in zip(lows, highs, strict=True)]
        for result, (low, high) in zip(run(op, trial), ends, strict=True):
            margin = 1e-9 * (1 + abs(result))
            assert not ((result < low - margin) | (result > high + margin)).any()
