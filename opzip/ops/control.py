"""Operators that run subgraphs."""

from typing import Any

from opzip.ops.accuracy import EXACT, MOVES
from opzip.ops.call import Call, Raw
from opzip.ops.record import INDICES, STORED, Record, Unread, define
from opzip.ops.spread import passed_on
from opzip.tensors import Array


def _call(op: Call, subgraph: int, *operands: Any) -> list[Raw]:
    return [Raw(result) for result in op.machine.run(subgraph, operands)]


def _if(op: Call, condition: Array, *operands: Any) -> list[Raw]:
    return _call(op, op.options.thenSubgraphIndex if condition.item() else op.options.elseSubgraphIndex, *operands)


def _case(op: Call, index: Array, *operands: Any) -> list[Raw]:
    branches, chosen = op.options.branchSubgraphIndices, index.item()
    return _call(op, branches[chosen if 0 <= chosen < len(branches) else -1], *operands)


def _while(op: Call, *operands: Any) -> list[Raw]:
    options, values = op.options, list(operands)
    while op.machine.run(options.condSubgraphIndex, values)[0].item():
        values = op.machine.run(options.bodySubgraphIndex, values)
    return [Raw(value) for value in values]


def _call_once(op: Call) -> list[Raw]:
    subgraph, done = op.options.initSubgraphIndex, op.machine.memory.setdefault("initializers", set())
    if subgraph not in done:
        done.add(subgraph)
        op.machine.run(subgraph, [])
    return []


define(Record("IF", _if, MOVES, (INDICES, STORED), "IfOptions", spread=passed_on, micro="AddIf"))
define(Record("STABLEHLO_CASE", _case, MOVES, (INDICES, STORED), "StablehloCaseOptions", spread=passed_on))
define(Record("WHILE", _while, MOVES, (STORED,), "WhileOptions", spread=passed_on, micro="AddWhile"))
define(Record("CALL_ONCE", _call_once, EXACT, options="CallOnceOptions", micro="AddCallOnce"))
define(
    Record(
        "STABLEHLO_COMPOSITE",
        lambda op, *operands: _call(op, op.options.decompositionSubgraphIndex, *operands),
        MOVES,
        (STORED,),
        "StableHLOCompositeOptions",
        spread=passed_on,
        unread=(Unread("name|version|compositeAttributes.*", "the kernel just runs the decomposition"),),
    )
)
