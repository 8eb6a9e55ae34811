"""Reads a serialized tf.train.Example: a protocol buffer that maps names to lists of bytes, floats or integers."""

from collections.abc import Iterator

import numpy as np

from opzip.ops.moving import require
from opzip.tensors import Array

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_BYTES, _FLOATS, _INTEGERS = 1, 2, 3  # the fields of a Feature


def features_of(example: bytes) -> dict[bytes, Array]:
    """A feature that holds no list is left out."""
    features = {}
    for entry in _values(b"".join(_values(example, 1)), 1):
        name = [b"", *_values(entry, 1)][-1]
        for kind, listed in _fields(b"".join(_values(entry, 2))):
            items = _values(listed, 1)
            if kind == _BYTES:
                features[name] = np.array(items, object)
            elif kind == _FLOATS:  # numbers read the same whether they are packed or come one by one
                features[name] = np.frombuffer(b"".join(items), "<f4")
            elif kind == _INTEGERS:
                features[name] = np.array(list(_varints(b"".join(items))), np.uint64).view(np.int64)
    return features


def _values(message: bytes, number: int) -> list[bytes]:
    return [value for field, value in _fields(message) if field == number]


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Each field's number, and its value's bytes."""
    end = 0
    while end < len(message):
        tag, start = _varint(message, end)
        if tag & 7 == _VARINT:
            end = _varint(message, start)[1]
        elif tag & 7 == _SIZED:
            size, start = _varint(message, start)
            end = start + size
        else:
            require(tag & 7 in (_FIXED32, _FIXED64), "an example is damaged")
            end = start + (4 if tag & 7 == _FIXED32 else 8)
        require(end <= len(message), "an example is cut short")
        yield tag >> 3, message[start:end]


def _varints(packed: bytes) -> Iterator[int]:
    end = 0
    while end < len(packed):
        value, end = _varint(packed, end)
        yield value


def _varint(message: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value % 2**64, start + count + 1
    raise ValueError("an example is damaged")
