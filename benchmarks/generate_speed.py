"""Compares the batched route with the plain one, and two workers with one, with start-up left out of both sides.

The mix is every set that goes through TensorFlow, or for a quicker look every N-th. Both routes get two workers.
"""

import argparse
import collections
import contextlib
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from opzip.archive.read import Archive, find_archives
from opzip.generate import driver, planning
from opzip.generate.job import PRELOAD, Job, SetPlan, WorkerStep
from opzip.ops.spread import Unbounded
from opzip.reference.bounds import assess
from opzip.workers.pool import Pool, Task


@dataclass(frozen=True)
class Timing:
    cpu: float  # of the workers and of this process, which writes the zips
    wall: float
    routes: collections.Counter[str]
    third_opinion: float  # the part of `cpu` that goes to the reference interpreter


def measure(job: Job, plans: Mapping[str, SetPlan], jobs: int) -> Timing:
    with Pool(jobs, PRELOAD) as pool, tempfile.TemporaryDirectory() as folder:
        for step in ("find_sets", "try_batching"):  # each worker loads the sets, and has used both routes once
            list(pool.run([Task(WorkerStep(step), job, [None], 300)] * 2 * jobs))
        request = driver.Request(Path(folder), {f"{name}.zip": [name] for name in plans})
        cpu, wall = time.process_time() + pool.cpu_seconds, time.perf_counter()
        tallies = [tally for written in driver.generate(pool, job, request, plans) for tally in written.tallies]
        cpu, wall = time.process_time() + pool.cpu_seconds - cpu, time.perf_counter() - wall
        third_opinion = third_opinion_seconds(Path(folder))
    if failures := [failure for tally in tallies for failure in tally.failures]:
        raise SystemExit(failures[0])
    return Timing(cpu, wall, sum((tally.routes for tally in tallies), collections.Counter[str]()), third_opinion)


def third_opinion_seconds(folder: Path) -> float:
    """What the reference interpreter and its bounds take for these cases, in CPU time."""
    seconds = 0.0
    for archive in map(Archive, find_archives([folder])):
        for case in map(archive.load, archive.cases()):
            start = time.process_time()
            with contextlib.suppress(Unbounded):  # its set declares a tolerance
                assess(case.model, [invocation.inputs for invocation in case.invocations])
            seconds += time.process_time() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N")
    parser.add_argument("--op_tests", action="append", help="op files to use in place of the catalogue")
    arguments = parser.parse_args()
    job = Job(planning.read_op_files(arguments.op_tests))
    with Pool(1, PRELOAD) as pool:
        plans = planning.plan_sets(pool, job, list(planning.find_sets(pool, job).summaries))
    mix = dict([(name, plan) for name, plan in plans.items() if not plan.has_direct_models][:: arguments.every])
    labels = [point.label for plan in mix.values() for point in plan.points]
    print(f"{len(labels)} cases of {len(mix)} sets, {sum('quantize=True' in label for label in labels)} quantized")
    one, two = measure(job, mix, 1), measure(job, mix, 2)
    plain = measure(replace(job, batched=False), mix, 2)
    print(f"routes: {dict(one.routes)}")
    print(
        f"CPU time per case: plain {plain.cpu / len(labels) * 1e3:.2f} ms, batched {two.cpu / len(labels) * 1e3:.2f} ms"
    )
    print(f"batched is {plain.cpu / two.cpu:.1f}x the plain route")
    print(f"the third opinion adds {two.third_opinion / (two.cpu - two.third_opinion):.0%}")
    print(f"two workers are {one.wall / two.wall:.2f}x one")


if __name__ == "__main__":
    main()
