"""The tables that kernels fill from a float function, and how they read them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.integers.pointwise import by_table, nearest, require, scale, steps, store, zero_point
from opzip.tensors import Array

# Applies a function of the C library, given in float64, to float32 values.
Library = Callable[[Callable[[Array], Array], Array], Array]
_LIBRARY_ULPS = 3  # the most by which common C libraries' expf, expm1f, tanhf and erfcf are off


def library(function: Callable[[Array], Array], x: Array, ulps: int = 0) -> Array:
    """Off by so many ULPs, except where the result is exact, as at zero or a function's limit."""
    real = function(np.asarray(x, np.float64))
    result = real.astype(np.float32)
    return np.where((result == real) | np.isinf(result), result, result + ulps * np.spacing(result))


def tabulated(op: Call, function: Callable[[Library, Array], Array], stored: Array) -> Array:
    """What a kernel finds in its table of a float32 function, if that is the same with any C library."""
    source, target = op.inputs[0], op.outputs[0]
    input_scale, output_scale = np.float32(scale(source)), np.float32(scale(target))

    def look_up(x: Array, ulps: int) -> Array:
        erring = functools.partial(function, functools.partial(library, ulps=ulps))
        if source.dtype == "int16":
            require(not zero_point(target))
            return interpolate(int16_table(erring, input_scale, zero_point(source), output_scale), x)
        rounded = nearest(erring(input_scale * steps(source, x).astype(np.float32)) * (1 / output_scale))
        require((abs(rounded) < 2**31 - 2**16).all())
        return store(op, rounded)

    low, high = (by_table(functools.partial(look_up, ulps=ulps), stored) for ulps in (-_LIBRARY_ULPS, _LIBRARY_ULPS))
    require(np.array_equal(low, high))
    return low


def int16_table(function: Callable[[Array], Array], input_scale: Any, input_zero: int, output_scale: Any) -> Array:
    """513 entries across the input's range, worked out in the float type of the scales."""
    first, last = (input_scale * (end - input_zero) for end in (-32768, 32767))
    width = (last - first) / 512
    per_unit = 65536 / (output_scale * 32767 + output_scale * 32768)
    places = first + np.arange(513, dtype=type(width)) * width
    ends, middles = function(places) * per_unit, function(places[:-1] + width / 2) * per_unit
    # An entry moves by half of the error that a straight line makes in the middle of its segment.
    entries = nearest(ends[:-1])
    entries -= nearest((nearest((entries + ends[1:]) / 2) - nearest(middles)) / 2)
    table = np.append(entries, nearest(function(np.array([last])) * per_unit))
    table = np.clip(table, -32768, 32767).astype(np.int64)
    require(abs(np.diff(table)).max() < 2**15)  # a slope has 16 bits
    return table


def interpolate(table: Array, x: Array) -> Array:
    segment, offset = (x >> 7) + 256, x & 127
    start = table[segment]
    return start + (((table[segment + 1] - start) * offset + 64) >> 7)


@functools.cache
def logistic_table() -> Array:
    """2^16 / (1 + exp(-x)) at steps of 1/24, with each entry moved as in `int16_table`."""
    start, middle, end = (65536 / (1 + np.exp(-(np.arange(255) + part) / 24)) for part in (0, 0.5, 1))
    return np.append(np.rint(start + (middle - (start + end) / 2) / 2), 65535).astype(np.int64)
