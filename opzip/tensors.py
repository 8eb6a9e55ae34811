"""Tensor types, their raw bytes as a runtime holds them, and affine quantization."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

_NUMPY_NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_NUMPY_NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# The types with several values to a byte, and the bits of each.
PACKED = {"int2": 2, "int4": 4, "uint4": 4}
FLOAT8 = frozenset({"float8_e4m3fn", "float8_e5m2"})
# Keyed by the schema's type names in lower case. A string tensor is an object array of bytes.
DTYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name) for name in _NUMPY_NAMES},
    **{name: np.dtype(getattr(ml_dtypes, name)) for name in ("bfloat16", *PACKED, *sorted(FLOAT8))},
    "string": np.dtype(object),
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"}) | FLOAT8
COMPLEX = frozenset({"complex64", "complex128"})
INEXACT = FLOATS | COMPLEX
INTEGERS = frozenset(name for name in DTYPES if "int" in name)
_LIMITS = {name: (int(ml_dtypes.iinfo(DTYPES[name]).min), int(ml_dtypes.iinfo(DTYPES[name]).max)) for name in INTEGERS}
_UNDER_A_HALF = np.nextafter(0.5, 0)  # adding a whole half would carry the number just below a half up to 1


def type_name(dtype: Any) -> str:
    """The name of a NumPy or TensorFlow type, or of a type given by name."""
    if isinstance(dtype, str) and (dtype in DTYPES or dtype == "resource"):
        return dtype
    numpy_dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    return "string" if numpy_dtype.kind in "SU" else _NAMES.get(numpy_dtype) or numpy_dtype.name


def integer_limits(dtype: str) -> tuple[int, int]:
    return _LIMITS[dtype]


def round_away(values: Any) -> Array:
    """To the nearest whole number, with ties away from zero."""
    return np.asarray(np.trunc(values + np.copysign(_UNDER_A_HALF, values)))


def as_array(values: Any, dtype: str) -> Array:
    """`values` as an array of the named type, with text encoded as UTF-8."""
    if dtype != "string":
        return np.asarray(values).astype(DTYPES[dtype], copy=False)
    items = np.array(values, dtype=object)
    encoded = [item.encode() if isinstance(item, str) else bytes(item) for item in items.flat]
    return np.array(encoded, dtype=object).reshape(items.shape)


def to_raw(array: Array) -> bytes:
    """Little-endian bytes: strings as TFLite's string buffer, packed types from each byte's low bits up."""
    dtype = type_name(array.dtype)
    if dtype == "string":
        items = list(array.flat)
        offsets = np.cumsum([4 * (len(items) + 2), *map(len, items)])
        return np.array([len(items), *offsets], "<i4").tobytes() + b"".join(items)
    if bits := PACKED.get(dtype):
        per_byte = 8 // bits
        fields = np.append(array.astype(np.int8), np.zeros(-array.size % per_byte, np.int8)).view(np.uint8)
        fields &= (1 << bits) - 1
        return np.bitwise_or.reduce([fields[i::per_byte] << i * bits for i in range(per_byte)]).tobytes()
    return array.tobytes()


def raw_size(dtype: str, count: int) -> int:
    """The bytes that so many values take, for any type but string."""
    return -(-count * PACKED[dtype] // 8) if dtype in PACKED else count * DTYPES[dtype].itemsize


def from_raw(raw: bytes | memoryview, dtype: str, shape: Sequence[int]) -> Array:
    """The inverse of `to_raw`. Raises ValueError if the bytes do not fit the type and shape."""
    count = math.prod(shape)
    if dtype == "string":
        return _strings_from_raw(bytes(raw), count).reshape(shape)
    if len(raw) != (size := raw_size(dtype, count)):
        raise ValueError(f"{len(raw)} bytes, where {dtype}{list(shape)} takes {size}")
    if bits := PACKED.get(dtype):
        packed = np.frombuffer(raw, np.int8 if _LIMITS[dtype][0] else np.uint8)
        # Up to the byte's top and down again, which extends the sign if there is one.
        fields = np.stack([(packed << shift) >> (8 - bits) for shift in range(8 - bits, -1, -bits)], axis=-1)
        return fields.ravel()[:count].astype(DTYPES[dtype]).reshape(shape)
    return np.frombuffer(raw, DTYPES[dtype]).reshape(shape)


def _strings_from_raw(raw: bytes, count: int) -> Array:
    header = np.frombuffer(raw[: 4 * (count + 2)], "<i4").tolist() if len(raw) >= 4 * (count + 2) else [-1]
    offsets = header[1:]
    if header[0] != count or offsets != sorted(offsets) or offsets[0] != 4 * (count + 2) or offsets[-1] > len(raw):
        raise ValueError(f"not a TFLite string buffer of {count} strings")
    return np.array([raw[offsets[i] : offsets[i + 1]] for i in range(count)], dtype=object)


@dataclass(frozen=True, slots=True)
class Quantization:
    """real = (integer - zero_point) * scale, with one entry, or one per slice along `axis`."""

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int = 0

    @classmethod
    def fitted(cls, low: float, high: float, dtype: str) -> "Quantization":
        """The type's range spans these real values and zero. Types wider than 8 bits are symmetric."""
        (lowest, highest), low, high = _LIMITS[dtype], min(low, 0), max(high, 0)
        if dtype not in ("int8", "uint8"):
            return cls((float(np.float32(max(-low, high) / highest or 1)),), (0,))
        scale = float(np.float32((high - low) / (highest - lowest) or 1))
        return cls((scale,), (round(lowest - low / scale),))

    def centred(self, array: Array) -> Array:
        """Stored integers less their zero point, in float64."""
        return np.asarray(array.astype(np.float64) - self._broadcast(array.ndim)[1])

    def dequantize(self, array: Array) -> Array:
        scale, zero_point = self._broadcast(array.ndim)
        return np.asarray((array.astype(np.float64) - zero_point) * scale)

    def in_steps(self, real: Array) -> Array:
        """Real values on the integers' scale, neither rounded nor clamped."""
        scale, zero_point = self._broadcast(real.ndim)
        return np.asarray(real.astype(np.float64, copy=False) / scale + zero_point)

    def quantize(self, real: Array, dtype: str) -> Array:
        """Rounds ties away from zero, as the reference kernels do, and saturates."""
        scale, zero_point = self._broadcast(real.ndim)
        rounded = round_away(real.astype(np.float64, copy=False) / scale) + zero_point
        lowest, highest = map(float, _LIMITS[dtype])
        return as_array(np.minimum(np.maximum(rounded, lowest), highest).astype(np.int64), dtype)

    def scales(self, rank: int) -> Any:
        """In a shape that broadcasts against the tensor."""
        return self._broadcast(rank)[0]

    def _broadcast(self, rank: int) -> tuple[Any, Any]:
        if len(self.scale) == 1:
            return self.scale[0], self.zero_point[0] if self.zero_point else 0
        shape = [-1 if axis == self.axis or rank == 1 else 1 for axis in range(rank)]
        return np.reshape(self.scale, shape), np.reshape(self.zero_point, shape)
