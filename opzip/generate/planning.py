"""Finds out, through the workers, which sets exist and which grid points they have."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opzip.errors import UsageError, did_you_mean
from opzip.generate.job import Catalogue, Job, SetPlan, WorkerStep
from opzip.generate.logs import steady
from opzip.workers.pool import Lost, Pool, Task

_PLANNING_SECONDS = 300
_SETS_PER_TASK = 24


def read_op_files(paths: Sequence[str] | None) -> dict[str, bytes] | None:
    if not paths:
        return None
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = sorted(item for item in path.glob("*.py") if not item.name.startswith(".")) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"--op_tests {path}: the folder holds no .py file.")
        files |= {item.resolve(): item for item in found}
    try:
        return {str(path): path.read_bytes() for path in files.values()}
    except OSError as error:
        raise UsageError(f"--op_tests {error.filename}: {error.strerror}.") from None


def _ask_worker(pool: Pool, job: Job, step: str) -> Any:
    return next(pool.run([Task(WorkerStep(step), job, [None], _PLANNING_SECONDS)]))[2]


def find_sets(pool: Pool, job: Job) -> Catalogue:
    catalogue: Catalogue | Lost = _ask_worker(pool, job, "find_sets")
    if isinstance(catalogue, Lost):
        raise UsageError(f"Importing the op files ended the worker: {catalogue.message}. {steady(catalogue.log)}")
    if not catalogue.summaries:
        raise UsageError(
            "\n".join(catalogue.errors) or "The op files register no set. Use @register_make_test_function()."
        )
    return catalogue


def check_names(names: Iterable[str], catalogue: Catalogue) -> None:
    if catalogue.errors:
        raise UsageError("\n".join(catalogue.errors))
    for name in names:
        if name not in catalogue.summaries:
            raise UsageError(f"There is no set {name}.{did_you_mean(name, catalogue.summaries)} See `opzip list`.")


def choose_route(pool: Pool, job: Job) -> Job:
    """The job as it is, or on the plain route if batching does not work with this TensorFlow."""
    reason = _ask_worker(pool, job, "try_batching") if job.batched else None
    if not reason:
        return job
    cause = reason.message if isinstance(reason, Lost) else reason
    print(f"opzip: taking the slower plain route, as this TensorFlow cannot be batched: {cause}", file=sys.stderr)
    return replace(job, batched=False)


def plan_sets(pool: Pool, job: Job, names: Sequence[str]) -> dict[str, SetPlan]:
    parts = (names[start : start + _SETS_PER_TASK] for start in range(0, len(names), _SETS_PER_TASK))
    tasks = (Task(WorkerStep("plan_sets"), job, part, _PLANNING_SECONDS) for part in parts)
    plans = {
        name: SetPlan([], [], plan.message) if isinstance(plan, Lost) else plan for _, name, plan in pool.run(tasks)
    }
    for name, plan in plans.items():
        for warning in plan.warnings:
            print(f"opzip: warning: {name}: {warning}", file=sys.stderr)
    return plans
