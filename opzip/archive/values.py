"""A tensor's values as text. Every number reads back to the same bits, a NaN's sign and payload aside."""

import contextlib
import decimal
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from opzip.tensors import COMPLEX, DTYPES, FLOATS, PACKED, Array, from_raw, integer_limits, to_raw, type_name

_CHUNK_BYTES = 1 << 18
# The one float32 whose shortest form, read as a double and then narrowed, lands on its neighbour.
_DOUBLE_ROUNDED, _DOUBLE_ROUNDED_IN_FULL = b"7.038531e-26", b"7.0385307e-26"
_DOUBLE_ROUNDED_VALUE = np.float32(7.0385307e-26)
_SHORT_BYTES = 1 << 11


def format_values(array: Array) -> bytes:
    if not array.size:
        return b""
    dtype = type_name(array.dtype)
    if dtype == "string":
        return to_raw(array).hex().upper().encode()
    flat = array.ravel()
    if dtype in COMPLEX:
        parts = format_values(flat.view(flat.real.dtype)).split(b",")
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return b",".join([b"%b%b%bj" % (real, b"" if imag[:1] == b"-" else b"+", imag) for real, imag in pairs])
    if dtype in FLOATS:
        return _format_floats(flat if dtype == "float64" else flat.astype(np.float32, copy=False))
    return _dump(flat.astype(np.int8) if dtype == "bool" or dtype in PACKED else flat)


def _dump(flat: Array) -> bytes:
    return orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def _format_floats(flat: Array) -> bytes:
    text = _dump(flat)
    # Searching a long text takes half as long as writing it.
    if flat.itemsize == 4 and (len(text) < _SHORT_BYTES or (abs(flat) == _DOUBLE_ROUNDED_VALUE).any()):
        text = text.replace(_DOUBLE_ROUNDED, _DOUBLE_ROUNDED_IN_FULL)
    if b"n" in text:  # JSON has null for NaN and the infinities
        text = text.replace(b"null", b"%r") % tuple(flat[~np.isfinite(flat)].tolist())
    return text


def parse_values(text: bytes, dtype: str, shape: Sequence[int]) -> Array:
    """Reads our text and upstream's. Raises ValueError if it does not fit the type and shape."""
    count = math.prod(shape)
    if dtype == "string":
        return from_raw(bytes.fromhex(text.decode()), dtype, shape) if count else np.empty(shape, object)
    chunks = [_parse_chunk(chunk, dtype) for chunk in _chunks(text)]
    flat = chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0, DTYPES[dtype]), *chunks])
    if flat.size != count:
        raise ValueError(f"{flat.size} values for shape {list(shape)}")
    return flat.reshape(shape)


def _chunks(text: bytes) -> Iterator[bytes]:
    """Runs of whole values, since Python numbers take many times the room of an array's."""
    start = 0
    while start < len(text):
        end = text.find(b",", start + _CHUNK_BYTES)
        end = len(text) if end < 0 else end
        yield text[start:end]
        start = end + 1


@np.errstate(over="ignore")
def _parse_chunk(text: bytes, dtype: str) -> Array:
    numbers: list[Any]
    if dtype in COMPLEX:
        # Upstream can write a negative zero as "+-0".
        numbers = [complex(item) for item in text.decode().replace("+-", "-").split(",")]
    elif dtype in FLOATS:
        plain = not text.translate(None, b"0123456789.,e+-")
        numbers = _load(text) if plain else [float(item) for item in text.split(b",")]
    else:
        return _parse_integers(text, dtype)
    return np.array(numbers, DTYPES[dtype])


def _load(text: bytes) -> list[Any]:
    try:
        return orjson.loads(b"[%b]" % text)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"a malformed number near {text[max(0, error.pos - 12) : error.pos + 12]!r}") from None


def _parse_integers(text: bytes, dtype: str) -> Array:
    text = text.replace(b".000000000", b"")  # upstream writes integers as floats
    if text.translate(None, b"0123456789,-"):
        numbers = [_whole_number(item.decode()) for item in text.split(b",")]
    else:
        numbers = _load(text)
    low, high = (0, 1) if dtype == "bool" else integer_limits(dtype)
    code = "Q" if dtype == "uint64" else "q"
    with contextlib.suppress(struct.error):  # past 64 bits
        wide = np.frombuffer(struct.pack(f"{len(numbers)}{code}", *numbers), code)
        if low <= int(wide.min()) and int(wide.max()) <= high:
            return wide.astype(DTYPES[dtype])
    raise ValueError(f"a value outside the range of {dtype}")


def _whole_number(text: str) -> int:
    if not math.isfinite(float(text)) or decimal.Decimal(text) != int(decimal.Decimal(text)):
        raise ValueError(f"{text[:40]} is not an integer")
    return int(decimal.Decimal(text))
