"""Ranks past those of real networks, where kernels run out of fixed-size arrays and nested loops."""

from collections.abc import Iterable
from typing import Any

import zip_test_utils as z
from op_tests._support import specimens
from op_tests._support.specimens import ALIKE, BINARY, MOVERS, REDUCTIONS, SPECIMENS, UNARY

_SHAPES = {6: [2, 3, 1, 2, 2, 3], 7: [2, 3, 1, 2, 2, 2, 3], 8: [2, 2, 1, 3, 2, 2, 2, 3]}
# The highest rank that LiteRT's kernel takes, where it is under 8.
_HIGHEST = {"UNIQUE": 1, "SPARSE_TO_DENSE": 4, "BATCH_MATMUL": 5, "PAD": 5, "PADV2": 5, "STABLEHLO_REDUCE_WINDOW": 6}
# Each type has its own loop for broadcasts.
_INTEGERS = {"operator": ["ADD", "SUB", "MUL", "MAXIMUM"], "dtype": ["uint8", "int16", "int32", "int64"]}


@z.register_make_test_function()
def make_high_ranks_tests(options: z.Options) -> None:
    """Every operator that takes them at ranks 7 and 8, with and without a broadcast, and most at rank 6."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        plain = SPECIMENS[p["operator"]](_SHAPES[p["rank"]])
        return specimens.build(
            p["operator"], specimens.broadcasting(plain) if p.get("broadcast") else plain, p["dtype"]
        )

    def grid(names: Iterable[str], rank: int) -> dict[Any, Any]:
        return {**specimens.typed([name for name in names if rank <= _HIGHEST.get(name, 8)]), "rank": [rank]}

    grids = [grid(REDUCTIONS | MOVERS, rank) for rank in _SHAPES]
    grids += [grid(UNARY | ALIKE | BINARY, rank) for rank in (7, 8)]
    grids += [grid(BINARY, rank) | {"broadcast": [True]} for rank in (7, 8)]
    grids += [{**_INTEGERS, "rank": [7, 8], "broadcast": [True]}]
    z.make_zip_of_models(options, grids, build_model, constant_output=specimens.constant_output)
