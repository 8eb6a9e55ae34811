"""Reads the parts of a flatbuffer that may be damaged, in time and memory that its size bounds."""

import functools
import struct
from typing import Any

from ai_edge_litert import schema_py_generated as schema

_int32, _uint32, _uint16, _uint64 = (struct.Struct(f"<{code}").unpack_from for code in "iIHQ")
_MOST_ITEMS = 1 << 22  # in a vector that becomes Python objects
_SMALL_BYTES = 64  # a vector of this size counts as part of its table
_TABLE_BYTES = 8  # with one field
_SPARE_BYTES = 1 << 20
# Slots that the schema's classes no longer have.
_DEPRECATED_SLOTS = {"ResizeBilinearOptions": 2, "SignatureDef": 1}

Table = list[int]  # each field's position, in the schema's order, with 0 for an absent field


class Damaged(Exception):
    """The file contradicts itself."""


class Flatbuffer:
    """A `field` is a position from a Table. Reading past the end raises Damaged, struct.error or IndexError."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.end = 0  # of all that has been read
        # Parts may be shared, but sharing without limit would let a small file stand for any amount of work.
        self._allowance = 2 * len(content) + _SPARE_BYTES
        self._spans: dict[tuple[int, int], bytes] = {}

    def follow(self, field: int) -> int:
        return field + _uint32(self.content, field)[0]

    def layout(self, position: int) -> bytes:
        """The vtable of the table at this position."""
        start = position - _int32(self.content, position)[0]
        return self.content[start : start + self.content[start]]

    def table(self, field: int, kind: str) -> Table:
        content = self.content
        position = field + _uint32(content, field)[0]
        start = position - _int32(content, position)[0]
        if start < 0:
            raise Damaged("a table's layout lies before the file's start")
        end = start + content[start]
        blank, present, size = _fields(content[start:end], kind)
        if start < position:
            end = position + size
        if end > self.end:
            self.end = end
        table = blank.copy()
        for slot, offset in present:
            table[slot] = position + offset
        return table

    def tables(self, field: int, kind: str) -> list[Table]:
        if not field:
            return []
        start = field + _uint32(self.content, field)[0] + 4
        count = _uint32(self.content, start - 4)[0]
        self.claim(start, 4 * count, _TABLE_BYTES * count)
        return [self.table(entry, kind) for entry in range(start, start + 4 * count, 4)]

    def vector(self, field: int, code: str = "i") -> tuple[Any, ...]:
        if not field:
            return ()
        content = self.content
        start = field + _uint32(content, field)[0] + 4
        unpack, size = _unpacker(_uint32(content, start - 4)[0], code)
        if size > _SMALL_BYTES:
            self.claim(start, size)
        elif start + size > self.end:
            self.end = start + size
        return unpack(content, start)

    def items(self, field: int, itemsize: int) -> tuple[int, int]:
        """Where a vector's items start, and their number."""
        start = self.follow(field) + 4
        count = _uint32(self.content, start - 4)[0]
        self.claim(start, count * itemsize)
        return start, count

    def raw(self, field: int) -> bytes:
        if not field:
            return b""
        start = self.follow(field) + 4
        return self.span(start, _uint32(self.content, start - 4)[0])

    def span(self, start: int, size: int) -> bytes:
        """Copied once, however many tables share it."""
        if (start, size) not in self._spans:
            self.claim(start, size)
            self._spans[start, size] = self.content[start : start + size]
        return self._spans[start, size]

    def text(self, field: int) -> str:
        if not field:
            return ""
        content = self.content
        start = field + _uint32(content, field)[0] + 4
        size = _uint32(content, start - 4)[0]
        end = start + size
        if size > _SMALL_BYTES:
            self.claim(start, size + 1)
        elif end >= self.end:
            self.end = end + 1
        return content[start:end].decode()

    def integer(self, field: int, default: int = 0) -> int:
        return _int32(self.content, field)[0] if field else default

    def long(self, field: int) -> int:
        return _uint64(self.content, field)[0] if field else 0

    def byte(self, field: int) -> int:
        return self.content[field] if field else 0

    def claim(self, start: int, size: int, elsewhere: int = 0) -> None:
        """Accounts for bytes that are about to be used."""
        if start + size > self.end:
            self.end = start + size
            self.check_end()
        self._allowance -= size + elsewhere
        if self._allowance < 0:
            raise Damaged("its parts overlap, and add up to far more than the file")

    def check_end(self) -> None:
        if self.end > len(self.content):
            raise Damaged(f"a part ends at byte {self.end}, but the file has {len(self.content)}")


def checked_count(count: int) -> int:
    if count > _MOST_ITEMS:
        raise Damaged(f"a list claims {count} items")
    return count


@functools.lru_cache(maxsize=1024)
def _unpacker(count: int, code: str) -> tuple[Any, int]:
    items = struct.Struct(f"<{checked_count(count)}{code}")
    return items.unpack_from, items.size


@functools.lru_cache(maxsize=1024)
def _fields(layout: bytes, kind: str) -> tuple[Table, list[tuple[int, int]], int]:
    """An empty table of this kind, the slot and offset of each field that is present, and the table's size."""
    if len(layout) < 4 or len(layout) % 2:
        raise Damaged(f"a table of the kind {kind} has a layout of {len(layout)} bytes")
    length, size, *offsets = struct.unpack(f"<{len(layout) // 2}H", layout)
    if length != len(layout) or any(offset and not 4 <= offset < size for offset in offsets):
        raise Damaged(f"a table of the kind {kind} has fields outside it")
    known = len(vars(getattr(schema, f"{kind}T")())) + _DEPRECATED_SLOTS.get(kind, 0)
    for number, offset in enumerate(offsets[known:], known):
        if offset:
            raise newer(f"field {number} of {kind}")
    return [0] * known, [(slot, offset) for slot, offset in enumerate(offsets) if offset], size


def newer(what: str) -> ValueError:
    return ValueError(f"a damaged TFLite model, or one that needs a newer ai-edge-litert: it has {what}")
