"""Runs random graphs in rounds, and shrinks what fails. What a round finds steers the next."""

import collections
import contextlib
import copy
import random
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace

from opzip.archive.targets import DEFAULT
from opzip.errors import UsageError
from opzip.graphs.builder import Graph, Rejected
from opzip.graphs.drawing import draw_graph
from opzip.model.graph import Model
from opzip.profiles.profile import Profile
from opzip.profiles.traits import UNPACKERS
from opzip.profiles.wanted import Wanted
from opzip.run import judge
from opzip.run.results import Result
from opzip.search.edits import keeping
from opzip.search.expected import Expected, Unfit, expect
from opzip.search.probe import Examination, Probe, fails
from opzip.search.shrink import Failure, Shrinker, symptom
from opzip.search.steering import Kind, Steering, kinds_of
from opzip.tensors import Array
from opzip.workers.pool import Lost, Task, working_on

PRECISIONS = {"float32": 9, "int8": 6, "16x8": 3, "float16": 2}  # and how often each is drawn
_DTYPES = {"16x8": "int16"}  # as --dtype names them
_TRIAL_DRAWS = 4
_FIRST_ROUND, _LARGEST_ROUND = 16, 1024
_PATIENCE = 0.25
_REFUSED = ("unsupported", "not_delegated")


@dataclass(frozen=True)
class Drawing:
    """What gives each number its graph."""

    seed: int
    operators: frozenset[str] | None = None
    precisions: tuple[str, ...] = tuple(PRECISIONS)
    steering: Steering = field(default_factory=Steering)
    profile: Profile | None = None

    @classmethod
    def of(cls, seed: int, wanted: Wanted) -> "Drawing":
        """In the precisions in which what is wanted can be drawn at all."""
        listed = [names for names in (wanted.operators, wanted.profile and wanted.profile.operators) if names]
        drawing = cls(seed, frozenset.intersection(*listed) if listed else None, profile=wanted.profile)
        if not wanted:
            return drawing
        asked = [name for name in PRECISIONS if not wanted.dtypes or _DTYPES.get(name, name) in wanted.dtypes]
        precisions = tuple(name for name in asked if replace(drawing, seed=0, precisions=(name,))._draws_any())
        if not precisions:
            raise UsageError(f"Fuzzing has no graphs {wanted}. Allow more operators, or float32, int8 or int16.")
        return replace(drawing, precisions=precisions)

    def graph(self, number: int) -> Graph:
        """Raises Rejected."""
        name = f"{self.seed} {number}"
        (precision,) = random.Random(f"{name} precision").choices(
            self.precisions, [PRECISIONS[item] for item in self.precisions]
        )
        graph = draw_graph(name, precision, allowed=self.operators, avoid=self.steering, profile=self.profile)
        if self.profile and not self.profile.takes(graph.model):  # the builder takes a computed constant for a constant
            raise Rejected("it is outside the profile")
        return graph

    def expect(self, model: Model, inputs: list[Array]) -> Expected:
        """Keeps a failure within what was asked for while it shrinks. Raises Unfit."""
        names = {operator.name for operator in model.operators()}.difference(UNPACKERS)
        if (self.operators and names - self.operators) or (self.profile and not self.profile.takes(model)):
            raise Unfit("it is outside the selection")
        return expect(model, inputs)

    def _draws_any(self) -> bool:
        for number in range(_TRIAL_DRAWS):
            with contextlib.suppress(Rejected):
                return bool(self.graph(number))
        return False


@dataclass
class Finding:
    failure: Failure
    graph: int  # the number of the first that showed it
    control: Result  # what LiteRT's reference kernels make of it
    repeats_alone: bool
    count: int = 1


class Fuzzer:
    """`findings` holds all that is known at any moment, so that an interruption loses nothing."""

    def __init__(self, drawing: Drawing, probe: Probe, control: Probe, announce: Callable[[Finding], None]) -> None:
        self.findings: dict[object, Finding] = {}
        self.verdicts: collections.Counter[str] = collections.Counter()
        self._drawing, self._probe, self._control, self._announce = drawing, probe, control, announce

    def run(self, count: int | None, seconds: float | None) -> Iterator[None]:
        """Yields after each graph. Rounds do not depend on the number of workers, so neither do the findings."""
        deadline = time.monotonic() + (seconds or float("inf"))
        start, size = 0, _FIRST_ROUND
        while count is None or start < count:
            numbers = range(start, start + size if count is None else min(start + size, count))
            drawing = copy.deepcopy(self._drawing)
            with contextlib.closing(self._round(drawing, numbers)) as outcomes:
                for number, result, kinds in outcomes:
                    self.verdicts[result.status if result else "not drawn"] += 1
                    if result and fails(result):
                        self._examine_failure(number, _expected(drawing.graph(number)), result)
                    elif result and result.status in _REFUSED and any(map(self._drawing.steering.is_in_doubt, kinds)):
                        self._find_what_is_refused(number, _expected(drawing.graph(number)))
                    yield
                    if time.monotonic() > deadline:
                        return
            start, size = numbers.stop, min(2 * size, _LARGEST_ROUND)

    def _round(self, drawing: Drawing, numbers: range) -> Generator[tuple[int, Result | None, list[Kind]], None, None]:
        pool, examination = self._probe.pool, self._probe.examination
        size = max(1, len(numbers) // (4 * pool.jobs))
        tasks = (
            Task(_try_graphs, (drawing, examination), numbers[at : at + size], examination.runtime.timeout, _PATIENCE)
            for at in range(0, len(numbers), size)
        )
        for _, number, outcome in pool.run(tasks):
            yield (number, examination.lost(outcome), []) if isinstance(outcome, Lost) else (number, *outcome)

    def _find_what_is_refused(self, number: int, expected: Expected) -> None:
        steering = self._drawing.steering
        for position, kind in enumerate(kinds_of(expected.model)):
            if steering.is_in_doubt(kind):
                with contextlib.suppress(Unfit):
                    alone = expect(*keeping(expected, {position}))
                    result = self._probe(alone)
                    steering.note_alone(kind, result.status in _REFUSED)
                    if fails(result):
                        self._examine_failure(number, alone, result)

    def _examine_failure(self, number: int, expected: Expected, result: Result) -> None:
        with contextlib.suppress(Unfit):  # a graph's own tolerances leave out whole steps
            expected = expect(expected.model, expected.invocation.inputs)
        again = self._probe(expected)
        shrinker = Shrinker(
            Failure(expected, again if fails(again) else result),
            self._probe,
            self._control,
            bounding=self._drawing.expect,
        )
        culprit = None
        key: object = None if fails(again) else ("only among other graphs", result.status)
        try:
            if key is None:
                shrinker.drop_operators()
                culprit = self._in_litert_itself(shrinker.failure)
                if not culprit and _identity(shrinker.failure) not in self.findings:
                    shrinker.replace_operators()
                if _identity(culprit or shrinker.failure) not in self.findings:
                    shrinker.simplify()
                self._drawing.steering.note_finding((culprit or shrinker.failure).expected.model)
        finally:
            key = key or _identity(culprit or shrinker.failure)
            if known := self.findings.get(key):
                known.count += 1
            else:
                self.findings[key] = Finding(shrinker.failure, number, Result("", "", "untried"), fails(again))
        if not known:
            self.findings[key].control = self._control(shrinker.failure.expected)
            self._announce(self.findings[key])

    def _in_litert_itself(self, failure: Failure) -> Failure | None:
        """A smaller part that LiteRT's own kernels fail. A delegate shows it beside any operator that it takes."""
        result = self._control(failure.expected)
        if symptom(result) != symptom(failure.result):
            return None
        shrinker = Shrinker(Failure(failure.expected, result), self._control, self._control)
        shrinker.drop_operators()
        return None if _identity(shrinker.failure) == _identity(failure) else shrinker.failure


def _expected(graph: Graph) -> Expected:
    return Expected.of(graph.model, graph.feeds[0], graph.assessment)


def _identity(failure: Failure) -> object:
    main = failure.expected.model.main
    types = frozenset(main.tensors[index].dtype for index in main.inputs)
    return symptom(failure.result), types, frozenset(operator.name for operator in main.operators)


def _try_graphs(
    context: tuple[Drawing, Examination], numbers: Sequence[int]
) -> Iterator[tuple[Result | None, list[Kind]]]:
    drawing, examination = context
    for position, number in enumerate(numbers):
        working_on(position, judge.SETUP_SECONDS)
        try:
            graph = drawing.graph(number)
            expected = _expected(graph) if examination.standard == DEFAULT else expect(graph.model, graph.feeds[0])
        except (Rejected, Unfit):
            yield None, []
            continue
        result = examination.result(position, expected.as_case(graph.content))
        yield result, list(kinds_of(graph.model)) if result.status in _REFUSED else []
