"""C99 sources: constant arrays, a table of cases, and a checker."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opzip.export.roster import Roster
from opzip.export.selection import Chosen
from opzip.export.sources import Constants, case_data, flash_bytes, obstacle, render
from opzip.tensors import to_raw

__all__ = ["Memory", "flash_bytes", "obstacle", "write", "write_common"]


@dataclass(slots=True)
class Memory:
    """The most that any case asks of `opzip_allocate`."""

    bytes: int = 0
    buffers: int = 0

    def make_room(self, sizes: Sequence[int]) -> None:
        self.bytes, self.buffers = max(self.bytes, sum(sizes)), max(self.buffers, len(sizes))


def write(cases: Iterable[Chosen], folder: Path) -> None:
    roster, memory, numbers = Roster("c"), Memory(), itertools.count()

    def entries(members: Iterable[Chosen]) -> Iterator[dict[str, Any]]:
        constants = Constants()
        for chosen in members:
            roster.add(chosen)
            for row in chosen.targets:
                memory.make_room([len(to_raw(target.expected)) for target in row])
            yield case_data(chosen, next(numbers), constants)

    for group, members in itertools.groupby(cases, lambda chosen: chosen.group):
        render("set.c", folder / f"set_{group}.c", cases=entries(members))
    write_common(folder, roster, memory)


def write_common(folder: Path, roster: Roster, memory: Memory) -> None:
    """All but the sets."""
    render("opzip_cases.c", folder / "opzip_cases.c", count=len(roster.ids))
    render("opzip.h", folder / "opzip.h")
    render("opzip_guard.h", folder / "opzip_guard.h", memory=memory)
    render("opzip_log.h", folder / "opzip_log.h", ids=roster.ids)
    roster.write(folder)
