"""A zip's members, deflated where a case is packed. That is in a worker, so the zip's one writer only copies them."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from isal import isal_zlib

_SHARED_BYTES = 1 << 14  # a piece of this size deflates about as well without what comes before it


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    size: int
    crc: int
    is_deflated: bool
    stored: list[bytes]  # in pieces, which members may share

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.stored))


def streamed(name: str, pieces: Iterable[bytes]) -> Member:
    """For what is too long to hold before it is deflated."""
    stream, stored, size, crc = isal_zlib.compressobj(1, wbits=-15), [], 0, 0
    for piece in pieces:
        stored.append(stream.compress(piece))
        size, crc = size + len(piece), isal_zlib.crc32(piece, crc)
    return Member(name, size, crc, True, [*stored, stream.flush()])


class Packer:
    """Deflates a large piece once, however many members hold it, as both of a case's texts hold each tensor's.

    ISA-L deflates three times as fast as zlib's fastest level, and as small.
    """

    def __init__(self) -> None:
        self._shared: dict[int, tuple[bytes, bytes]] = {}  # by the identity of a piece, which is kept alive here

    def stored(self, name: str, pieces: list[bytes]) -> Member:
        return Member(name, sum(map(len, pieces)), _crc(pieces), False, pieces)

    def deflated(self, name: str, pieces: list[bytes]) -> Member:
        runs: list[bytes] = []
        for is_large, group in itertools.groupby(pieces, lambda piece: len(piece) >= _SHARED_BYTES):
            run = list(group)
            runs += run if is_large else [b"".join(run)]
        stored = [*map(self._blocks, runs[:-1]), isal_zlib.compress(b"".join(runs[-1:]), 1, -15)]
        return Member(name, sum(map(len, runs)), _crc(runs), True, stored)

    def _blocks(self, piece: bytes) -> bytes:
        """They refer to nothing before them and end on a byte, so they can stand anywhere in a stream."""
        if id(piece) not in self._shared:
            stream = isal_zlib.compressobj(1, wbits=-15)
            self._shared[id(piece)] = piece, stream.compress(piece) + stream.flush(isal_zlib.Z_SYNC_FLUSH)
        return self._shared[id(piece)][1]


def _crc(pieces: Iterable[bytes]) -> int:
    crc = 0
    for piece in pieces:
        crc = isal_zlib.crc32(piece, crc)
    return crc
