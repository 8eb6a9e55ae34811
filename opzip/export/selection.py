"""Narrows a selection to what the format and the budgets can hold, and counts those left out by reason."""

import collections
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opzip.archive.index import Case, CaseInfo
from opzip.archive.read import open_archive
from opzip.archive.selection import DISPUTED, Selection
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


@dataclass
class Exported:
    selection: Selection
    standard: Standard
    obstacle: Callable[[Case], str | None]  # why the format cannot hold a case
    max_case_bytes: int | None = None
    max_bytes: int | None = None
    takes_binary: bool = True  # the cases that their set stored in binary, for their size
    skipped: collections.Counter[str] = field(default_factory=collections.Counter)
    count: int = 0
    exact_count: int = 0  # of the cases whose expected values all come from the rounding convention
    size: int = 0

    def __iter__(self) -> Iterator[Chosen]:
        """Set by set. Only one case is in memory at a time."""
        self.skipped[DISPUTED] = self.selection.left_out[DISPUTED]
        listed = [(path, info) for path, infos in self.selection.infos() for info in infos]
        listed.sort(key=lambda item: item[1].set_name)
        if self.max_bytes is None:
            chosen = (item for _, item in self._eligible(listed))
        else:
            sizes = {position: (item.group, item.size) for position, item in self._eligible(listed)}
            fitting = _within_budget(sizes, self.max_bytes)
            self.skipped["no room left within --max_bytes"] += len(sizes) - len(fitting)
            chosen = (item for _, item in self._eligible([listed[position] for position in fitting]))
        for item in chosen:
            self.count += 1
            self.exact_count += holds_to_exact_integers(item.targets)
            self.size += item.size
            yield item

    def _eligible(self, listed: list[tuple[Path, CaseInfo]]) -> Iterator[tuple[int, Chosen]]:
        seen: dict[str, set[bytes]] = collections.defaultdict(set)  # archives can share a label, with other contents
        with Progress(len(listed)) as progress:
            for position, (path, info) in enumerate(listed):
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
        too_large = self.max_case_bytes is not None and size > self.max_case_bytes
        return self.obstacle(case) or ("larger than --max_case_bytes" if too_large else None)


def _within_budget(sizes: dict[int, tuple[str, int]], budget: int) -> list[int]:
    """Each set's smallest case, then each set's next, and so on, so that a small budget reaches many operators."""
    taken: collections.Counter[str] = collections.Counter()
    turns = []
    for position, (group, size) in sorted(sizes.items(), key=lambda item: item[1]):
        taken[group] += 1
        turns.append((taken[group], size, position))
    fitting = []
    for _, size, position in sorted(turns):
        if size <= budget:
            budget -= size
            fitting.append(position)
    return sorted(fitting)
