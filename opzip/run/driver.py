"""Hands the cases to workers, runtime after runtime."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from opzip.archive.read import Archive, find_archives, open_archive
from opzip.errors import UsageError
from opzip.run import judge
from opzip.run.results import Result, Run
from opzip.runtimes import RuntimeSpec
from opzip.workers.cluster import open_pool
from opzip.workers.pool import Lost, Pool, Task
from opzip.workers.shards import Shard

Selection = list[tuple[Path, int]]  # each case's archive, and its position there

_CASES_PER_TASK = 128  # a crash repeats the cases before it in its task, so larger is not better
_PATIENCE = 0.25
_CRASHES_REPEATED = 100  # for each runtime


def select_cases(
    paths: Sequence[str], pattern: re.Pattern[str] | None, shard: Shard | None, *, disputed: bool
) -> Selection:
    selected: Selection = []
    for path in find_archives(paths):
        archive = Archive(path)
        labels = archive.labels(disputed=disputed)
        positions = [position for position, label in labels.items() if not pattern or pattern.search(label)]
        archive.check_members(positions)
        archive.close()
        selected += [(path, position) for position in positions]
    if not selected:
        cause = "No label matches --filter" if pattern else "The archives hold no case"
        raise UsageError(f"{cause}.{'' if disputed else ' Disputed cases count only with --disputed.'}")
    return list(shard.select(selected)) if shard else selected


class Driver:
    """Each runtime gets workers of its own, so that memory which one corrupts is never blamed on another."""

    def __init__(self, specs: Sequence[RuntimeSpec], jobs: int, scheduler: str | None) -> None:
        self._specs, self._jobs, self._scheduler = specs, jobs, scheduler

    def versions(self) -> dict[str, str]:
        """Sets each runtime up once, so that one which cannot work is refused before any case runs."""
        versions = {}
        for spec in self._specs:
            with self._pool(1) as pool:
                [(_, _, version)] = pool.run([Task(judge.report_versions, None, [spec], judge.SETUP_SECONDS)])
            if isinstance(version, Lost):
                raise UsageError(f"The runtime {spec.name} did not start: {version.message}. {version.log}".strip())
            versions[spec.name] = version
        return versions

    def results(self, cases: Selection, tolerance: str) -> Iterator[Result]:
        for spec in self._specs:
            with self._pool(max(1, min(self._jobs, len(cases)))) as pool:
                for task, position, outcome in pool.run(_tasks(spec, cases, tolerance, pool.jobs)):
                    yield _lost(task.context, position, outcome) if isinstance(outcome, Lost) else outcome

    def unrepeatable_crashes(self, cases: Selection, run: Run) -> list[int]:
        """The positions in the finished run of the crashes that do not happen when the case runs alone."""
        found = []
        for number, spec in enumerate(self._specs):
            start = number * len(cases)
            crashed = [i for i in range(len(cases)) if run.results[start + i].status == "crash"][:_CRASHES_REPEATED]
            if not crashed or spec.kind == "command":  # whose every case has a process to itself
                continue
            with self._pool(1) as pool:
                tasks = (task for i in crashed for task in _tasks(spec, [cases[i]], run.tolerance, 1))
                outcomes = zip(crashed, pool.run(tasks), strict=True)
                found += [start + i for i, (_, _, outcome) in outcomes if not isinstance(outcome, Lost)]
        return found

    def _pool(self, jobs: int) -> Pool:
        preload = dict.fromkeys([judge.__name__, *(spec.module for spec in self._specs)])
        return open_pool(jobs, list(preload), self._scheduler)


def _tasks(spec: RuntimeSpec, cases: Selection, tolerance: str, jobs: int) -> Iterator[Task]:
    size = max(1, min(_CASES_PER_TASK, len(cases) // (2 * jobs)))
    for path, group in itertools.groupby(cases, lambda case: case[0]):
        job, positions = judge.Job(spec, path.absolute(), str(path), tolerance), [case[1] for case in group]
        for start in range(0, len(positions), size):
            yield Task(judge.judge_cases, job, positions[start : start + size], spec.timeout, _PATIENCE)


def _lost(job: judge.Job, position: int, lost: Lost) -> Result:
    archive = open_archive(job.archive)
    info = archive.case(position)
    _, model = archive.model(info)
    status = "timeout" if lost.timed_out else "crash"
    return judge.result_of(job, info, model, status=status, message=lost.message, log=lost.log)
