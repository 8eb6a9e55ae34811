"""Takes a run of grid points, of one set or several, through building, converting together and finishing."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opzip.cases.declaration import Declaration
from opzip.convert import batched
from opzip.convert.graphs import REFUSALS, CaseGraph, restart_keras_names
from opzip.convert.settings import ConverterFailure, Settings
from opzip.generate.case import Draft
from opzip.generate.job import Job, Outcome, Point
from opzip.generate.loader import call_set, explain
from opzip.generate.logs import steady
from opzip.workers.pool import SEVERAL, take_log, working_on

_BATCH_BYTES = 16 << 20  # of tensors, and about as much of deflated text


class Batch:
    def __init__(self, job: Job, first: int = 0) -> None:
        """`first` is the place of its first point among the worker's."""
        self._job, self._first = job, first
        self._uses_keras = any(b"keras" in source for source in (job.op_files or {}).values())
        self._steps: list[Draft | Outcome] = []  # one for each point so far
        self._noise: list[str] = []
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes > _BATCH_BYTES

    def add(self, points: Sequence[Point]) -> None:
        """The points belong to one declaration. They are built inside the set's own call, in whatever it has set up."""
        start, calls = len(self._steps), itertools.count()

        def receive(declaration: Declaration) -> None:
            if next(calls) == points[0].call:
                self._build_all(declaration, points)

        working_on(self._first + start)
        try:
            call_set(self._job, points[0].set_name, receive)
            failure = "" if len(self._steps) > start else "The set declared other cases when it was called again."
        except (Exception, SystemExit) as error:
            failure = steady(explain(error))
        if failure:
            self._steps[start:] = [Outcome("error", failure)] * len(points)

    def finish(self) -> list[Outcome]:
        self._finish_drafts()
        outcomes = [step for step in self._steps if isinstance(step, Outcome)]
        self._steps.clear()
        if self._job.verbose:
            outcomes[0] = replace(outcomes[0], noise="\n".join(filter(None, [*self._noise, take_log()])))
        return outcomes

    def _build_all(self, declaration: Declaration, points: Sequence[Point]) -> None:
        self._noise.append(take_log())
        for point in points:
            working_on(self._first + len(self._steps))
            self._steps.append(self._build(declaration, point))
            if self.is_full:
                break
        if declaration.definition:  # a closure, whose variables the set may be about to change
            self._finish_drafts()

    def _build(self, declaration: Declaration, point: Point) -> Draft | Outcome:
        if point.repeated:
            return Outcome("repeated", "It repeats an earlier grid point.")
        if self._uses_keras:
            restart_keras_names()
        draft = Draft(self._job, declaration, point)
        try:
            draft.build()
        except (Exception, SystemExit) as error:
            is_tf_failure = isinstance(error, REFUSALS) and not declaration.is_direct
            return Outcome("tf_error" if is_tf_failure else "error", steady(explain(error)), self._log())
        draft.log = self._log()
        if draft.is_skipped:
            return Outcome("skipped", "It has a tensor of rank 5 or more.")
        self._bytes += draft.nbytes
        if draft.settings:
            return draft
        outcome = next(filter(None, self._stages(draft)))
        self._noise.append(take_log())
        return outcome

    def _log(self) -> str:
        self._noise.append(take_log())
        return steady(self._noise[-1])

    def _finish_drafts(self) -> None:
        drafts = {position: step for position, step in enumerate(self._steps) if isinstance(step, Draft)}
        groups: dict[Settings, list[Draft]] = {}
        for draft in drafts.values():
            assert draft.settings is not None
            groups.setdefault(batched.batch_key(draft.settings), []).append(draft)
        for settings, group in groups.items():
            working_on(SEVERAL)
            graphs = [draft.source for draft in group if isinstance(draft.source, CaseGraph)]
            for draft, cut in zip(group, batched.convert_together(graphs, settings), strict=True):
                draft.cut = cut
        # A stage at a time for all of them is a tenth faster, as its code stays in the processor's caches.
        unfinished = {position: self._stages(draft) for position, draft in drafts.items()}
        while unfinished:
            for position, stages in list(unfinished.items()):
                working_on(self._first + position)
                if outcome := next(stages):
                    self._steps[position] = outcome
                    del unfinished[position]
                self._noise.append(take_log())

    def _stages(self, draft: Draft) -> Iterator[Outcome | None]:
        try:
            yield from draft.stages()
        except ConverterFailure as error:
            known = draft.known_bug()
            message = steady(f"Known bug {known}: {error}" if known else str(error))
            yield Outcome("known_bug" if known else "converter_error", message, draft.log)
        except (Exception, SystemExit) as error:
            yield Outcome("error", steady(explain(error)), draft.log)
