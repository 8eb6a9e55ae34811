"""Narrows a selection to what the format and the budgets can hold, and counts those left out by reason."""

import collections
import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from opzip.archive.index import Case, CaseInfo
from opzip.archive.read import open_archive
from opzip.archive.selection import BEYOND_BUDGET, DISPUTED, Selected, Selection
from opzip.archive.targets import Standard, Target, holds_to_exact_integers, targets_of
from opzip.export.bounds import PackedLimits, packed_limits
from opzip.export.names import safe_name
from opzip.progress import Progress
from opzip.tensors import to_raw


@dataclass(frozen=True, slots=True)
class Chosen:
    case: Case
    targets: list[list[Target]]
    limits: list[PackedLimits | None]  # for each target in turn
    group: str  # the set's safe name
    name: str  # safe, and unique in the export
    size: int  # bytes of the model and of every input, output and packed limit
    archive: Path
    standard: Standard


class Format(Protocol):
    """The module that writes one."""

    def obstacle(self, case: Case) -> str | None:
        """Why it cannot hold the case."""

    def flash_bytes(self, chosen: Chosen) -> int: ...


@dataclass(frozen=True)
class Room:
    max_case_bytes: int | None = None
    max_bytes: int | None = None  # in each image
    images: int = 1
    budget: int | None = None  # cases in all


class _Listed(NamedTuple):
    selected: Selected
    info: CaseInfo


@dataclass
class Exported:
    selection: Selection
    standard: Standard
    format: Format
    room: Room
    takes_binary: bool = True  # the cases that their set stored in binary, for their size
    skipped: collections.Counter[str] = field(default_factory=collections.Counter)
    count: int = 0
    exact_count: int = 0  # of the cases whose expected values all come from the rounding convention
    size: int = 0
    filled: list[tuple[int, int]] = field(default_factory=list)  # each image's cases and bytes, where room is limited

    def images(self) -> Iterator[Iterator[Chosen]]:
        """The strongest first, and each set by set. Only one case is in memory at a time."""
        self.skipped[DISPUTED] = self.selection.left_out[DISPUTED]
        infos = (info for _, infos in self.selection.infos() for info in infos)
        listed = sorted(map(_Listed, self.selection.cases, infos), key=lambda item: item.info.set_name)
        is_limited = self.room.max_bytes is not None or self.room.budget
        return map(self._counted, self._strongest(listed) if is_limited else [listed])

    def _counted(self, listed: list[_Listed]) -> Iterator[Chosen]:
        for _, item in self._eligible(listed):
            self.count += 1
            self.exact_count += holds_to_exact_integers(item.targets)
            self.size += item.size
            yield item

    def _strongest(self, listed: list[_Listed]) -> Iterator[list[_Listed]]:
        from opzip.coverage.strength import Ranking  # slow to import

        limit, no_room = self.room.max_bytes, "no room left within --max_bytes"
        sizes = {at: 1 if limit is None else self.format.flash_bytes(item) for at, item in self._eligible(listed)}
        fitting = [at for at, size in sizes.items() if limit is None or size <= limit]
        self.skipped[no_room] += len(sizes) - len(fitting)
        vouched = bool(self.selection.criteria.wanted.profile)
        ranking = Ranking([listed[at].selected for at in fitting], [sizes[at] for at in fitting], vouched=vouched)
        count, most = 0, min(self.room.budget or len(fitting), len(fitting))
        while count < most and len(self.filled) < self.room.images:
            taken, used = [], 0
            while count < most and (best := ranking.take(math.inf if limit is None else limit - used)) is not None:
                taken.append(fitting[best])
                count, used = count + 1, used + sizes[fitting[best]]
            self.filled.append((len(taken), used))
            yield [listed[at] for at in sorted(taken)]
        self.skipped[BEYOND_BUDGET if count == self.room.budget else no_room] += len(fitting) - count

    def _eligible(self, listed: list[_Listed]) -> Iterator[tuple[int, Chosen]]:
        seen: dict[str, set[bytes]] = collections.defaultdict(set)  # archives can share a label, with other contents
        with Progress(len(listed)) as progress:
            for position, (selected, info) in enumerate(listed):
                path = selected.archive
                case = open_archive(path).load(info)
                targets = targets_of(case, self.standard)
                flat = [target for row in targets for target in row]
                limits = [packed_limits(item.expected, item.limits) if item.limits else None for item in flat]
                arrays = [array for run in case.invocations for array in run.inputs]
                arrays += [target.expected for target in flat]
                arrays += [array for packed in limits if packed for array in (packed.distances, packed.choices)]
                parts = [case.content, *map(to_raw, arrays)]
                size, digest = sum(map(len, parts)), hashlib.sha256(b"".join(parts)).digest()
                name = safe_name(info.label.removeprefix(f"{info.set_name}/"))
                namesakes = seen[f"{info.set_name}/{name}"]
                if reason := "given twice" if digest in namesakes else self._why_not(case, flat, size):
                    self.skipped[reason] += 1
                else:
                    namesakes.add(digest)
                    name += f"_{digest.hex()[:8]}" if len(namesakes) > 1 else ""
                    yield (
                        position,
                        Chosen(case, targets, limits, safe_name(info.set_name), name, size, path, self.standard),
                    )
                progress.advance()

    def _why_not(self, case: Case, targets: list[Target], size: int) -> str | None:
        if any(target.unjudged is not None for target in targets):
            return "it meets NaN or an infinity, of which WebGPU promises nothing"
        if case.info.calls:
            return "its invocations differ in signature or shape"
        if case.info.is_binary and not self.takes_binary:
            return "too large for source code, unless --max_case_bytes or --max_bytes allows it"
        too_large = self.room.max_case_bytes is not None and size > self.room.max_case_bytes
        return self.format.obstacle(case) or ("larger than --max_case_bytes" if too_large else None)
