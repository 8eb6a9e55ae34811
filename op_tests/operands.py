"""Operands that are constant, fed, scalar and shared. Runtimes fold, pack and broadcast each kind its own way."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import zip_test_utils as z
from op_tests._support import specimens
from op_tests._support.specimens import ALIKE, BINARY, IMAGES, SPECIMENS, UNARY, Data, State, Use

_SHAPE, _IMAGE = [3, 4, 5], [2, 3, 4, 5]
# Those that take a scalar, beside the elementwise ones.
_SCALARS = """
    SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL ZEROS_LIKE TRANSPOSE TILE PAD PADV2 MIRROR_PAD
    SLICE DYNAMIC_UPDATE_SLICE
"""


def _plain(name: str) -> Use:
    return SPECIMENS[name](_IMAGE if name in IMAGES else _SHAPE)


def _constants(name: str) -> list[list[int]]:
    """None, all, and each operand by itself."""
    operands = enumerate(_plain(name).operands)
    every = [position for position, x in operands if x is not None and not isinstance(x, State)]
    return [[], every, *([position] for position in every if len(every) > 1)]


def _pair(name: str) -> list[int]:
    """The first two operands that one tensor can be."""
    data = [(position, x) for position, x in enumerate(_plain(name).operands) if isinstance(x, Data) and not x.dtype]
    return next(([a, b] for a, x in data for b, y in data if a < b and x.shape == y.shape), [])


def _grids() -> Iterator[dict[Any, Any]]:
    for name in SPECIMENS:
        typed = specimens.typed([name])
        yield {**typed, "const": _constants(name)}
        if name in BINARY:
            last = len(_plain(name).operands) - 1
            yield {**typed, ("scalar", "const"): [(last - 1, [last - 1]), (last - 1, []), (last, [last]), (last, [])]}
        if name in UNARY | ALIKE | BINARY or name in _SCALARS.split():
            yield {**typed, "rank": [0]}
        if _pair(name):
            yield {**typed, "shared": [_pair(name)]}


@z.register_make_test_function()
def make_operands_tests(options: z.Options) -> None:
    """Every operator with each operand constant and fed, with scalars, and with one tensor in two places."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        name = p["operator"]
        plain = SPECIMENS[name]([]) if p.get("rank") == 0 else _plain(name)
        operands = list(plain.operands)
        if (position := p.get("scalar")) is not None:
            x = operands[position]
            operands[position] = replace(x, shape=[]) if isinstance(x, Data) else x.flat[0]
        if "shared" in p:
            first, second = p["shared"]
            operands[first] = replace(operands[first], positive=operands[first].positive or operands[second].positive)
        model = specimens.build(name, replace(plain, operands=operands), p["dtype"], const=p.get("const"))
        if "shared" in p:
            inputs = list(model.operands)
            inputs[second] = inputs[first]
            return replace(model, operands=inputs, nodes=[replace(model.nodes[0], inputs=inputs)])
        return model

    z.make_zip_of_models(
        options,
        list(_grids()),
        build_model,
        constant_output=lambda p: "a value against itself" if "shared" in p else specimens.constant_output(p),
    )
