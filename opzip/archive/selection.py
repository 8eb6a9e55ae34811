"""The one selector: which cases a command takes from the archives that it is given, and what it leaves out."""

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from opzip.archive.folders import file_on_disk
from opzip.archive.index import PARTIAL_SUFFIX, CaseInfo, operators_of, presumed_under_test
from opzip.archive.labels import LabelFilter
from opzip.archive.pieces import Piece, parse_shard, whole_name
from opzip.archive.read import Archive, open_archives
from opzip.errors import UsageError
from opzip.profiles.wanted import Wanted
from opzip.workers.shards import Shard

FILTERED, DISPUTED, IN_OTHER_SHARDS = "filtered", "disputed", "in other shards"
BEYOND_BUDGET = "beyond --budget"


@dataclass(frozen=True)
class Criteria:
    labels: LabelFilter | None = None
    disputed: bool = False  # whether to take those too
    shard: Shard | None = None
    wanted: Wanted = field(default_factory=Wanted)

    def objection(self, entry: Mapping[str, Any]) -> str | None:
        """Why a case is left out, given its entry in the index. An archive with no index gives only `label`."""
        if self.labels and not self.labels.search(entry["label"]):
            return FILTERED
        if not self.disputed and entry.get("confirmation") == "disputed":
            return DISPUTED
        return None


class Selected(NamedTuple):
    archive: Path
    position: int
    label: str


@dataclass(frozen=True)
class Source:
    """An archive that was given."""

    path: Path
    piece: Piece
    partial: str | None  # why it lacks cases
    cases: list[Selected]  # those that meet the criteria, in any shard of the command
    left_out: collections.Counter[str]
    operators: set[str]  # in those cases, if any were asked for


@dataclass(frozen=True)
class Selection:
    criteria: Criteria
    cases: list[Selected]
    left_out: collections.Counter[str]  # by reason
    sources: list[Source]
    passed_over: list[Path]  # archives whose cases another one beside them holds

    def require_cases(self) -> None:
        if not any(source.cases for source in self.sources):
            others = [f"{count} {why}" for why, count in self.left_out.most_common() if why != DISPUTED and count]
            if self.criteria.wanted and others:
                raise UsageError(f"No case is selected. Left out: {', '.join(others)}.")
            cause = "No label matches --filter" if self.criteria.labels else "The archives hold no case"
            disputed = self.left_out[DISPUTED]
            raise UsageError(
                f"{cause}{f', bar {disputed} disputed, which only `run --disputed` takes' * bool(disputed)}."
            )

    def infos(self) -> Iterator[tuple[Path, list[CaseInfo]]]:
        """The cases' records, an archive at a time."""
        by_archive = collections.defaultdict(list)
        for case in self.cases:
            by_archive[case.archive].append(case)
        for path, cases in by_archive.items():
            archive = Archive(path)
            yield path, [archive.case(case.position) for case in cases]

    def narrowing(self) -> list[str]:
        """Sentences on what was asked for beyond labels, for results to carry."""
        lines = [self.criteria.wanted.narrowing] * bool(self.criteria.wanted)
        if beyond := self.left_out[BEYOND_BUDGET]:
            total = sum(len(source.cases) for source in self.sources)
            lines.append(f"Only the {total - beyond} strongest of {total} cases were run.")
        return lines

    def files(self) -> set[Path]:
        """Where the archives are on disk."""
        return set(map(file_on_disk, [*(source.path for source in self.sources), *self.passed_over]))

    def pieces(self) -> list[Piece]:
        """Those that are not whole archives."""
        shard = str(self.criteria.shard) if self.criteria.shard else None
        return [replace(source.piece, run_shard=shard) for source in self.sources if shard or source.piece.shard]

    def partial_archives(self) -> dict[str, str]:
        """Why each lacks cases."""
        return {str(source.path): source.partial for source in self.sources if source.partial}


def select(
    paths: Iterable[str | Path], criteria: Criteria, choose: Callable[[list[Selected]], list[Selected]] | None = None
) -> Selection:
    """`choose` spends a budget, which the shards then share."""
    found = [select_from(archive, criteria) for archive in open_archives(paths)]
    namesakes = collections.defaultdict(list)
    for source in found:
        namesakes[source.path.parent.resolve(), whole_name(source.path)].append(source)
    taken = {source.path for group in namesakes.values() for source in _once_each(group)}
    sources = [source for source in found if source.path in taken]
    cases = [case for source in sources for case in source.cases]
    left_out = sum((source.left_out for source in sources), collections.Counter[str]())
    if choose:
        total, cases = len(cases), choose(cases)
        left_out[BEYOND_BUDGET] = total - len(cases)
    if criteria.shard:
        total, cases = len(cases), list(criteria.shard.select(cases))
        left_out[IN_OTHER_SHARDS] = total - len(cases)
    return Selection(criteria, cases, left_out, sources, [source.path for source in found if source.path not in taken])


def select_from(archive: Archive, criteria: Criteria) -> Source:
    cases, left_out, operators = [], collections.Counter[str](), set[str]()
    for position, entry in enumerate(archive.entries()):
        reason = criteria.objection(entry)
        if criteria.wanted and not reason:
            reason, held = _examine(archive, position, entry, criteria.wanted)
            operators.update(() if reason else held)
        if reason:
            left_out[reason] += 1
        else:
            cases.append(Selected(archive.path, position, entry["label"]))
    return Source(archive.path, archive.piece(), (archive.header or {}).get("partial"), cases, left_out, operators)


def _examine(
    archive: Archive, position: int, entry: Mapping[str, Any], wanted: Wanted
) -> tuple[str | None, tuple[str, ...]]:
    """Why the case is left out, and its operators. The model is read only where the index cannot tell."""
    try:
        held, tested = tuple(entry.get("operators", ())), tuple(entry.get("under_test", ()))
        if held and ((reason := wanted.objection_to_names(held, tested)) or not (wanted.dtypes or wanted.profile)):
            return reason, held
        model = archive.model_at(position)
    except (UsageError, TypeError):
        return None, ()  # a damaged case is taken, so that the command reports it
    held = operators_of(model)
    tested = tested or presumed_under_test(held)
    return wanted.objection_to_names(held, tested) or wanted.objection_to_model(model, tested), held


def _once_each(namesakes: list[Source]) -> list[Source]:
    """Of a folder's forms of one zip, the whole one, or else its shards, or else the partial one."""
    names = {source.path.name for source in namesakes}
    standing = [
        source
        for source in namesakes
        if not source.path.name.endswith(PARTIAL_SUFFIX)
        or source.path.name.replace(PARTIAL_SUFFIX, ".zip") not in names
    ]
    if whole := [source for source in standing if not source.piece.shard and not source.partial]:
        return whole
    by_count = {parse_shard(source.piece.shard).count: source.path for source in standing if source.piece.shard}
    if len(by_count) > 1:
        first, second, *_ = by_count.values()
        raise UsageError(f"{first} and {second} split one zip in different ways. Remove the older shards.")
    return [source for source in standing if source.piece.shard] or standing
