"""The steps that run in a worker: finding the sets, naming their points, and making their cases."""

import opzip.generate.startup  # noqa: F401  # isort: skip  # before anything else imports TensorFlow

import gc
import inspect
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import tensorflow as tf

from opzip.cases.declaration import Declaration
from opzip.cases.labels import Namer
from opzip.cases.registry import SETS
from opzip.errors import UsageError
from opzip.generate import batched, canary
from opzip.generate.case import Draft
from opzip.generate.graphs import CaseGraph
from opzip.generate.job import Catalogue, Job, Outcome, Point, SetPlan
from opzip.generate.loader import call_set, explain, load_sets
from opzip.generate.logs import steady
from opzip.generate.oracle import forget_kernels
from opzip.generate.settings import ConverterFailure, Settings
from opzip.pool import SEVERAL, take_log, working_on

POINT_LIMIT = 100_000
_BATCH_BYTES = 8 << 20  # of tensors; their text takes several times that
_TF_FAILURES = (ValueError, tf.errors.InvalidArgumentError, tf.errors.UnimplementedError)


def find_sets(job: Job, _: Sequence[None]) -> Iterator[Catalogue]:
    errors = load_sets(job)
    yield Catalogue({name: (inspect.getdoc(SETS[name]) or "").partition("\n")[0] for name in sorted(SETS)}, errors)


def try_batching(_job: Job, _: Sequence[None]) -> Iterator[str | None]:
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
    namer, points = Namer(name), []
    for call, declaration in enumerate(declarations):
        for index in range(declaration.grids.size):
            values = declaration.grids.point(index)
            named = namer.name(values)
            suits_edgetpu = values.get("fully_quantize") and not values.get("quant_16x8")
            if suits_edgetpu or not declaration.options.make_edgetpu_tests:
                points.append(Point(name, call, index, *named))
    return SetPlan(points, [declaration.expected_tf_failures for declaration in declarations])


def make_cases(job: Job, points: Sequence[Point]) -> Iterator[Outcome]:
    """The points belong to one declaration. Large tensors end the batch early, and the pool sends the rest again."""
    outcomes: list[Outcome] = []
    calls = itertools.count()

    def receive(declaration: Declaration) -> None:
        if next(calls) == points[0].call:
            outcomes.extend(_make_batch(job, declaration, points))

    gc.disable()  # graphs are full of cycles, and live until the batch ends
    try:
        call_set(job, points[0].set_name, receive)
    except (Exception, SystemExit) as error:
        outcomes = [Outcome("error", steady(explain(error)))] * len(points)
    finally:
        forget_kernels()
        gc.collect()
        gc.enable()
    yield from outcomes or [Outcome("error", "The set declared other cases the second time that it was called.")]


def _make_batch(job: Job, declaration: Declaration, points: Sequence[Point]) -> list[Outcome]:
    uses_keras = any(b"keras" in source for source in (job.op_files or {}).values())
    steps: list[Draft | Outcome] = []
    noise, size = [], 0
    for position, point in enumerate(points):
        working_on(position)
        if uses_keras and "keras" in sys.modules:  # its layers' names count up across graphs
            sys.modules["keras"].utils.clear_session(free_memory=False)
        step = (
            Outcome("repeated", "It repeats an earlier grid point.")
            if point.repeated
            else _build(job, declaration, point)
        )
        printed = take_log()
        noise.append(printed)
        if isinstance(step, Draft):
            step.log = steady(printed)
            size += step.nbytes
            if step.settings is None:
                step = _finish(step)
                noise.append(take_log())
        steps.append(step)
        if size > _BATCH_BYTES:
            break
    _convert([step for step in steps if isinstance(step, Draft)])
    outcomes = []
    for position, step in enumerate(steps):
        working_on(position)
        outcomes.append(_finish(step) if isinstance(step, Draft) else step)
    if job.verbose:
        outcomes[0] = replace(outcomes[0], noise="\n".join(filter(None, [*noise, take_log()])))
    return outcomes


def _build(job: Job, declaration: Declaration, point: Point) -> Draft | Outcome:
    draft = Draft(job, declaration, point)
    try:
        draft.build()
    except (Exception, SystemExit) as error:
        is_tf_failure = isinstance(error, _TF_FAILURES) and not declaration.is_direct
        return Outcome("tf_error" if is_tf_failure else "error", steady(explain(error)))
    return Outcome("skipped", "It has a tensor of rank 5 or more.") if draft.is_skipped else draft


def _convert(drafts: Sequence[Draft]) -> None:
    groups: dict[Settings, list[Draft]] = {}
    for draft in drafts:
        assert draft.settings is not None
        groups.setdefault(batched.batch_key(draft.settings), []).append(draft)
    for settings, group in groups.items():
        working_on(SEVERAL)
        graphs = [draft.source for draft in group if isinstance(draft.source, CaseGraph)]
        for draft, cut in zip(group, batched.convert_together(graphs, settings), strict=True):
            draft.cut = cut


def _finish(draft: Draft) -> Outcome:
    try:
        return draft.finish()
    except ConverterFailure as error:
        known = draft.known_bug()
        message = steady(f"Known bug {known}: {error}" if known else str(error))
        return Outcome("known_bug" if known else "converter_error", message, draft.log)
    except (Exception, SystemExit) as error:
        return Outcome("error", steady(explain(error)), draft.log)
