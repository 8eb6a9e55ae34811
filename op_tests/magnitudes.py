"""Floats of every exponent and both signs. Approximations and range reductions break between 1 and the limits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support import specimens
from op_tests._support.specimens import ALIKE, BINARY, IMAGES, MOVERS, RECURRENT, SPECIMENS, UNARY, Data, record

_NORMAL = {"float32": range(-126, 128), "complex64": range(-126, 128), "float16": range(-14, 16)}
_BAND = {"float32": 16, "complex64": 16, "float16": 6}
# Where the result, and any square or product on the way to it, is a normal float.
_EXPONENTS = {
    **dict.fromkeys(["SQUARE", "SQUARED_DIFFERENCE"], range(-62, 62)),
    **dict.fromkeys(["L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION"], range(-55, 60)),
    **dict.fromkeys(["REDUCE_PROD", "UNSORTED_SEGMENT_PROD"], range(-14, 14)),
    **dict.fromkeys(RECURRENT, range(-104, 105)),
}
# The highest exponents to leave out, since they overflow.
_HEADROOM = dict.fromkeys(["ADD", "SUB", "DIV", "STABLEHLO_ADD", "COMPLEX_ABS"], 1) | {"HARD_SWISH": 3, "GELU": 3}
_PRODUCTS = {"MUL": -1, "STABLEHLO_MULTIPLY": -1, "PRELU": -1, "DIV": 1}  # the power that undoes the first operand
_HALVES = "ADD MUL SIN COS LOGISTIC TANH GELU FLOOR ROUND NEG MAXIMUM MINIMUM LESS EQUAL ATAN2 CAST"
_READ_NO_VALUES = ["SHAPE", "RANK", "ZEROS_LIKE", "FILL"]


def _is_elementwise(name: str) -> bool:
    """Then each element has a bound of its own. The others need values of one size in a case."""
    return name in UNARY | ALIKE | BINARY and name not in ("ADD_N", "FLOOR_DIV", "FLOOR_MOD")


def _bands(name: str, dtype: str) -> list[tuple[int, int]]:
    """The first exponent of each case, and the one after its last."""
    normal, step = _NORMAL[dtype], _BAND[dtype]
    if name in MOVERS or (_is_elementwise(name) and isinstance(record(name).accuracy, z.Exact)):
        return [(normal.start, normal.stop)]
    if _is_elementwise(name):
        span = _EXPONENTS.get(name, normal[: len(normal) - _HEADROOM.get(name, 0)])
        return [(low, min(low + step, span.stop)) for low in span[::step]]
    # A sum needs room below it for its last bits, and above it for its terms.
    return [(low, low + 2) for low in _EXPONENTS.get(name, range(-104, 121))[::step]]


def _spread(shape: Any, low: int, high: int, positive: bool) -> z.Array:
    """Each exponent in turn, with one sign and then the other. Too few values for that skip evenly."""
    turn = np.arange(math.prod(shape)).reshape(shape) * max(1, (high - low) // math.prod(shape))
    signs = 1 if positive else np.where(turn // (high - low) % 2, -1, 1)
    return signs * np.ldexp(np.random.uniform(1, 1.999, shape), low + turn % (high - low))


def _values(p: z.Parameters, position: int, data: Data, dtype: str) -> z.Array:
    name, (low, high) = p["operator"], p["exponents"]
    if data.dtype:
        return specimens.ordinary(position, data, dtype)
    role, is_factor = record(name).role(position), position == 1 and name in (*_PRODUCTS, "POW")
    if role is z.WEIGHTS or is_factor:
        factors = np.random.uniform(0.5, 1, data.shape) * np.random.choice([-1, 1], data.shape)
        return np.ldexp(factors, _PRODUCTS.get(name, -1) * low) if p.get("cancels") else factors
    if role is z.BIAS and p.get("cancels"):
        return specimens.ordinary(position, data, dtype)
    x = _spread(data.shape, low, high, data.positive)
    if data.few:  # to be compared: equal, or neighbours
        x = np.copysign(np.ldexp(0.75, np.frexp(x)[1]), x).astype(dtype)
        return np.where(np.random.randint(2, size=x.shape), x, np.nextafter(x, np.zeros_like(x)))
    if dtype == "complex64":
        return x + 1j * np.random.permutation(x)
    if name == "EXP":  # positive ones that overflow have cases of their own
        x = abs(x) if p.get("values") else np.where(x > 88, -x, x)
    if position or not _is_elementwise(name):
        return x * np.random.choice([1, 1 if data.positive else -1], data.shape)
    x[-3:] = [0.7, 1.9, 3.3]  # so that a function that is flat here gives more than one value
    return x


def _grids() -> Iterator[dict[Any, Any]]:
    floats = [name for name in SPECIMENS if specimens.usual_type(name) in _NORMAL and name not in _READ_NO_VALUES]
    for name, dtype in [
        *((name, specimens.usual_type(name)) for name in floats),
        *((name, "float16") for name in _HALVES.split()),
    ]:
        grid, bands = {"operator": [name], "dtype": [dtype]}, _bands(name, dtype)
        yield {**grid, "exponents": bands}
        if name in _PRODUCTS or (record(name).is_weighted and name not in RECURRENT):
            yield {**grid, "exponents": bands[1:-1:2], "cancels": [True]}
    yield {"operator": ["EXP"], "dtype": ["float32"], "exponents": [(7, 128)], "values": ["special"]}


@z.register_make_test_function()
def make_magnitudes_tests(options: z.Options) -> None:
    """Every float operator from the smallest normal float to the largest, and products of a large and a small one."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        name, (low, high) = p["operator"], p["exponents"]
        shape = [2, 3, 4, 5] if name in IMAGES else [4, 8, 16] if name in MOVERS else [3, 4, 5]
        if _is_elementwise(name):
            shape = [max(96, 2 * (high - low)) + 3]
        plain = SPECIMENS[name](shape)
        if name == "PRELU":
            plain = replace(plain, operands=[Data(shape), Data(shape)])
        return specimens.build(name, plain, p["dtype"], lambda *operand: _values(p, *operand))

    def constant_output(p: z.Parameters) -> str | None:
        return "the exponentials are all 1" if "SOFTMAX" in p["operator"] and p["exponents"][1] < -20 else None

    z.make_zip_of_models(options, list(_grids()), build_model, constant_output=constant_output)
