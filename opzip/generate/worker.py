"""The steps that run in a worker: finding the sets, naming their points, and making their cases."""

import opzip.convert.startup  # noqa: F401  # isort: skip  # before anything else imports TensorFlow

import gc
import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opzip.cases.declaration import Declaration
from opzip.cases.labels import Namer
from opzip.cases.registry import SETS
from opzip.convert import canary
from opzip.convert.oracle import forget_kernels
from opzip.errors import UsageError
from opzip.generate.batch import Batch
from opzip.generate.job import Catalogue, Job, Outcome, Point, SetPlan
from opzip.generate.loader import call_set, explain, load_sets
from opzip.workers.pool import working_on

POINT_LIMIT = 100_000
_REDRAWS = 20  # a boolean scalar hides the other operand in every second draw


def find_sets(job: Job, _: Sequence[None]) -> Iterator[Catalogue]:
    errors = load_sets(job)
    yield Catalogue({name: (inspect.getdoc(SETS[name]) or "").partition("\n")[0] for name in sorted(SETS)}, errors)


def try_batching(job: Job, _: Sequence[None]) -> Iterator[str | None]:
    load_sets(job)  # an op file may change how TensorFlow behaves
    yield canary.why_batching_fails()


def plan_sets(job: Job, names: Sequence[str]) -> Iterator[SetPlan]:
    for position, name in enumerate(names):
        working_on(position)
        try:
            yield _plan(job, name)
        except (Exception, SystemExit) as error:
            yield SetPlan([], [], explain(error))


def _plan(job: Job, name: str) -> SetPlan:
    declarations: list[Declaration] = []
    call_set(job, name, declarations.append)
    if not declarations:
        raise UsageError("It declares no cases. Call make_zip_of_tests in it.")
    size = sum(declaration.grids.size for declaration in declarations)
    if size > POINT_LIMIT and not declarations[0].options.no_tests_limit:
        raise UsageError(f"It has {size:,} grid points, over the limit of {POINT_LIMIT:,}. Pass --no_tests_limit.")
    empty = dict.fromkeys(axis for declaration in declarations for axis in declaration.grids.empty_axes)
    warnings = [f"The axis {axis!r} is empty, so its grid has no points." for axis in empty]
    if warnings and job.strict:
        raise UsageError(f"{warnings[0]} Give it a value, or remove the grid.")
    namer, points = Namer(name), []
    for call, declaration in enumerate(declarations):
        for index in range(declaration.grids.size):
            values = declaration.grids.point(index)
            named = namer.name(values)
            suits_edgetpu = values.get("fully_quantize") and not values.get("quant_16x8")
            if suits_edgetpu or not declaration.options.make_edgetpu_tests:
                points.append(Point(name, call, index, *named))
    failures = [declaration.expected_tf_failures for declaration in declarations]
    is_direct = any(declaration.is_direct for declaration in declarations)
    return SetPlan(points, failures, has_direct_models=is_direct, warnings=warnings)


def make_cases(job: Job, points: Sequence[Point]) -> Iterator[Outcome]:
    """Large tensors end the batch early, and the pool sends the rest of the points again."""
    batch = Batch(job)
    gc.disable()  # graphs are full of cycles, and live until the batch ends
    try:
        for _, declared in itertools.groupby(points, lambda point: (point.set_name, point.call)):
            if not batch.is_full:
                batch.add(list(declared))
        outcomes = [
            _with_good_data(job, points[position], position, outcome) for position, outcome in enumerate(batch.finish())
        ]
    finally:
        forget_kernels()
        gc.collect()
        gc.enable()
    yield from outcomes


def _with_good_data(job: Job, point: Point, position: int, outcome: Outcome) -> Outcome:
    """Among thousands of cases, every seed leaves a few with a constant output or with sums that cancel."""
    while outcome.poor_data and point.draw < _REDRAWS:
        point, again = replace(point, draw=point.draw + 1), Batch(job, position)
        again.add([point])
        outcome = replace(again.finish()[0], noise=outcome.noise)
    return outcome
