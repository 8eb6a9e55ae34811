"""Finds out, through the workers, which sets exist and which grid points they have."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from opzip.errors import UsageError, did_you_mean
from opzip.generate.job import Catalogue, Job, SetPlan, WorkerStep
from opzip.generate.logs import steady
from opzip.pool import Lost, Pool, Task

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


def ask_worker(pool: Pool, job: Job, step: str) -> Any:
    return next(pool.run([Task(WorkerStep(step), job, [None], _PLANNING_SECONDS)]))[2]


def find_sets(pool: Pool, job: Job) -> Catalogue:
    catalogue: Catalogue | Lost = ask_worker(pool, job, "find_sets")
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


def plan_sets(pool: Pool, job: Job, names: Sequence[str]) -> dict[str, SetPlan]:
    tasks = (Task(WorkerStep("plan_sets"), job, part, _PLANNING_SECONDS) for part in in_parts(names, _SETS_PER_TASK))
    return {
        name: SetPlan([], [], plan.message) if isinstance(plan, Lost) else plan for _, name, plan in pool.run(tasks)
    }


def in_parts(items: Sequence[Any], most: int) -> Iterator[Sequence[Any]]:
    """The fewest parts of at most `most` items, of about one size."""
    count = -(-len(items) // most)
    ends = [len(items) * part // max(count, 1) for part in range(count + 1)]
    return (items[start:end] for start, end in itertools.pairwise(ends))
