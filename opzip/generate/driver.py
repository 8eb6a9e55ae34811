"""Runs a generation: hands grid points to the pool, and writes what comes back into zips, in order."""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opzip.archive.index import PARTIAL_SUFFIX
from opzip.archive.labels import LabelFilter
from opzip.archive.pieces import shard_name
from opzip.archive.read import Archive
from opzip.archive.write import ArchiveWriter
from opzip.errors import UsageError
from opzip.files import replacing
from opzip.generate.job import Job, Outcome, Point, SetPlan, WorkerStep
from opzip.generate.logs import steady
from opzip.generate.pages import render
from opzip.generate.tally import Tally
from opzip.progress import Progress
from opzip.versions import tool_versions
from opzip.workers.pool import Lost, Pool, Task
from opzip.workers.shards import Shard

_LARGEST_BATCH = 512
_SMALLEST_BATCH = 48  # fewer cases are not worth another call of the converter


@dataclass(frozen=True)
class Request:
    folder: Path
    zips: Mapping[str, Sequence[str]]  # each zip's file name, and its sets
    report_per_set: bool = False
    filter: LabelFilter | None = None
    shard: Shard | None = None
    timeout: float = 120


@dataclass(frozen=True)
class WrittenZip:
    path: Path
    tallies: Sequence[Tally]
    partial: str | None  # why it is not the whole of its sets
    is_written: bool = True


def generate(pool: Pool, job: Job, request: Request, plans: Mapping[str, SetPlan]) -> Iterator[WrittenZip]:
    """Yields each zip once it is in place."""
    points = [point for names in request.zips.values() for name in names for point in plans[name].points]
    if request.filter:
        points = [point for point in points if request.filter.search(point.label)]
    if not points and not any(plan.error for plan in plans.values()):
        raise UsageError("No grid point matches --filter." if request.filter else "These flags leave no grid point.")
    splits = _splits(request, points)
    if request.shard:
        points = list(request.shard.select(points))
    chosen = {name: list(group) for name, group in itertools.groupby(points, lambda point: point.set_name)}
    with Progress(len(points)) as progress:
        writer = _Writer(job, request, plans, _outcomes(pool, job, request, points, progress))
        for file_name, names in request.zips.items():
            counts = {name: len(chosen.get(name, ())) for name in names if name in chosen or plans[name].error}
            if counts:
                yield writer.write(file_name, counts, splits.get(file_name))


def _splits(request: Request, points: Sequence[Point]) -> dict[str, dict[str, Any]]:
    """For each zip of a sharded run, what lets a reader tell a missing shard from one that had nothing to write."""
    if not request.shard:
        return {}
    count = request.shard.count
    filled = min(count, len(points))
    sets = {n: {point.set_name for point in Shard(n, count).select(points)} for n in range(1, filled + 1)}
    return {
        file_name: {
            "whole": file_name.removesuffix(".zip"),
            "holders": [number for number, held in sets.items() if not held.isdisjoint(names)],
            "filled": filled,
        }
        for file_name, names in request.zips.items()
    }


def _outcomes(
    pool: Pool, job: Job, request: Request, points: Sequence[Point], progress: Progress
) -> Iterator[tuple[Point, Outcome]]:
    parts = _tapering(points, _LARGEST_BATCH if job.batched else _SMALLEST_BATCH, pool.jobs)
    tasks = (Task(WorkerStep("make_cases"), job, part, request.timeout) for part in parts)
    for _, point, outcome in pool.run(tasks):
        if isinstance(outcome, Lost):
            outcome = Outcome("timeout" if outcome.timed_out else "crash", outcome.message, steady(outcome.log))
        if outcome.noise:
            print(outcome.noise, file=sys.stderr)
        progress.advance()
        yield point, outcome


def _tapering(points: Sequence[Point], largest: int, jobs: int) -> Iterator[Sequence[Point]]:
    """Large parts share the converter's fixed cost, and small ones at the end let the workers finish together."""
    start = 0
    while start < len(points):
        size = min(largest, max(_SMALLEST_BATCH, (len(points) - start) // (2 * jobs - 1)))
        yield points[start : start + size]
        start += size


class _Writer:
    def __init__(
        self, job: Job, request: Request, plans: Mapping[str, SetPlan], outcomes: Iterator[tuple[Point, Outcome]]
    ) -> None:
        self._job, self._request, self._plans, self._outcomes = job, request, plans, outcomes
        self._digests: dict[str, str] = {}
        narrowing_flags = ("make_edgetpu_tests", "make_tf_ptq_tests", "hlo_aware_conversion")
        self._whole = not (request.filter or request.shard or any(job.flags.get(flag) for flag in narrowing_flags))

    def write(self, file_name: str, counts: Mapping[str, int], split: dict[str, Any] | None) -> WrittenZip:
        path = self._request.folder / shard_name(file_name, self._request.shard)
        tallies = [Tally(name, self._plans[name], self._job, self._whole, self._digests) for name in counts]
        if not any(counts.values()):  # nothing could be planned, so there is nothing to put in a zip
            return WrittenZip(path, tallies, None, is_written=False)
        with replacing(path, lambda: path) as file, ArchiveWriter(file) as archive:
            for tally, count in zip(tallies, counts.values(), strict=True):
                for point, outcome in itertools.islice(self._outcomes, count):
                    tally.add(point, outcome)
                    for case in outcome.cases:
                        archive.add_case(case)
                tally.close()
                report = f"report_{tally.name}.html" if self._request.report_per_set else "report.html"
                archive.add_text(report, render("set_report.html.jinja", tally=tally))
            partial = self._why_partial(tallies)
            archive.finish(self._header(tallies, partial) | ({"shards": split} if split else {}))
            if partial and _is_whole_archive(path):
                path = path.with_suffix(PARTIAL_SUFFIX)
        return WrittenZip(path, tallies, partial)

    def _why_partial(self, tallies: Sequence[Tally]) -> str | None:
        reasons = []
        if self._request.filter:
            reasons.append(f"only the labels that match {self._request.filter.pattern}")
        if failed := [tally.name for tally in tallies if tally.lost_cases]:
            reasons.append(f"cases of {', '.join(failed)} failed")
        return "; ".join(reasons) or None

    def _header(self, tallies: Sequence[Tally], partial: str | None) -> dict[str, Any]:
        shard = self._request.shard
        return {
            "tools": tool_versions(),
            "cpus": sorted({cpu for tally in tallies for cpu in tally.cpus}),
            "seed": self._job.seed,
            "samples": self._job.samples,
            "flags": sorted(name for name, value in self._job.flags.items() if value),
            "sets": [tally.name for tally in tallies],
            "partial": partial,
            "shard": shard and str(shard),
        }


def _is_whole_archive(path: Path) -> bool:
    """True also for a file that cannot be read, which is nothing that a partial archive should replace."""
    if not path.exists():
        return False
    try:
        header = Archive(path).header
    except UsageError:
        return True
    return header is None or not header.get("partial")
