"""Random data. Everything draws from NumPy's global stream, which is seeded anew for each case."""

import hashlib
import math
import random
import string
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from opzip.tensors import COMPLEX, DTYPES, FLOATS, INTEGERS, Array, as_array, integer_limits, type_name

Shape = Sequence[int] | int | None

_LETTERS = list(string.ascii_letters)


def seed_streams(seed: int, *names: str) -> int:
    """Seeds Python's and NumPy's global streams from the run's seed and a name, and returns what they got."""
    derived = int.from_bytes(hashlib.sha256(repr((seed, *names)).encode()).digest()[:4], "little")
    random.seed(derived)
    np.random.seed(derived)
    return derived


def create_tensor_data(dtype: Any, shape: Shape, min_value: float = -100, max_value: float = 100) -> Array:
    """Uniform values. An integer maximum is inclusive, and an integer range is cut to what the type holds."""
    name = type_name(dtype)
    size = () if shape is None else tuple(map(int, shape if isinstance(shape, list | tuple) else np.atleast_1d(shape)))
    if name in FLOATS:
        return as_array(np.random.uniform(min_value, max_value, size), name)
    if name in COMPLEX:
        real, imaginary = np.random.uniform(min_value, max_value, (2, *size))
        return as_array(real + 1j * imaginary, name)
    if name in INTEGERS:
        lowest, highest = integer_limits(name)
        low, high = max(int(min_value), lowest), min(int(max_value), highest)
        return as_array(np.random.randint(low, high + 1, size, np.uint64 if name == "uint64" else np.int64), name)
    if name == "bool":
        return np.asarray(np.random.randint(0, 2, size, np.bool_))
    if name == "string":
        words = ["".join(random.choices(_LETTERS, k=random.randint(1, 8))) for _ in range(math.prod(size))]
        return as_array(words, name).reshape(size)
    raise TypeError(f"There is no random data of type {name}.")


def create_scalar_data(dtype: Any, min_value: float = -100, max_value: float = 100) -> Array:
    return create_tensor_data(dtype, (), min_value, max_value)


def random_values(dtype: Any, shape: Sequence[int], low: float | None = None, high: float | None = None) -> Array:
    """Floats in [-4, 4) and integers in [-100, 100] unless told otherwise, and never one value throughout."""
    reach = 100 if type_name(dtype) in INTEGERS else 4
    low, high = -reach if low is None else low, reach if high is None else high
    for _ in range(20):
        values = create_tensor_data(dtype, shape, low, high)
        if values.size < 2 or values.size > 32 or (values != values.flat[0]).any():
            break
    return values


def special_values(dtype: Any) -> Array:
    """A type's edges: its limits, and for floats both zeros, both infinities and NaN. No subnormals."""
    name = type_name(dtype)
    if name in INTEGERS:
        low, high = integer_limits(name)
        return np.array(sorted({low, low + 1, max(low, -1), 0, 1, high - 1, high}), DTYPES[name])
    limits = ml_dtypes.finfo(DTYPES[name])
    return as_array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, limits.max, -limits.max, limits.tiny], name)
