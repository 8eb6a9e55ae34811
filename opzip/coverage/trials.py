"""Plays each fault on the cases that might catch it, smallest first, until one does."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from opzip.archive.index import Case
from opzip.archive.read import open_archive
from opzip.archive.targets import targets_of
from opzip.coverage.arithmetic import Bench, Site, slip_of
from opzip.coverage.faults import Fault, with_fault
from opzip.coverage.survey import Candidate
from opzip.errors import UsageError
from opzip.model.entries import entry_of
from opzip.model.write import write_model
from opzip.progress import Progress
from opzip.runtimes.loaded_model import Kernels, LoadedModel
from opzip.workers.pool import Lost, Pool, Task, working_on

WRONG_VALUES, WRONG_SHAPE, REFUSAL, CRASH = CATCHES = "wrong values", "wrong shape", "refusal", "crash or hang"
EXACT_INTEGERS = "exact integers"  # wrong values, but only under --rounding
_PASSES, _UNUSABLE = "passes", "fails without the fault"
_FAMILIES: tuple[Kernels, ...] = ("optimized", "reference")
_TRIALS_PER_TASK = 64
_SECONDS_PER_CASE = 300  # on the reference interpreter, for all of its faults
_GROWTH = 4  # of the number of cases that a fault gets in each round


@dataclass(frozen=True, slots=True)
class Play:
    candidate: Candidate
    fault: Fault | None  # None only checks that the case passes


@dataclass(slots=True)
class Catch:
    caught_by: str | None = None  # one of CATCHES, or EXACT_INTEGERS
    case: str | None = None  # the label of the case that caught it
    passed: int = 0  # cases that passed both with the fault and without


def play_faults(pool: Pool, candidates: dict[Fault, list[Candidate]], timeout: float) -> dict[Fault, Catch]:
    outcomes = {fault: Catch() for fault in sorted(candidates, key=str)}
    waiting = {fault: sorted(candidates[fault], key=lambda case: case.elements) for fault in outcomes}
    share = 1
    with Progress(len(outcomes), "fault") as progress:
        while waiting:
            trials = [Play(candidate, fault) for fault, queue in waiting.items() for candidate in queue[:share]]
            for trial, result in zip(trials, _results(pool, trials, timeout), strict=True):
                assert trial.fault
                outcome = outcomes[trial.fault]
                outcome.passed += result == _PASSES
                if result in CATCHES and not outcome.caught_by:
                    outcome.caught_by, outcome.case = result, trial.candidate.info.label
            for fault in list(waiting):
                del waiting[fault][:share]
                if outcomes[fault].caught_by or not waiting[fault]:
                    del waiting[fault]
                    progress.advance()
            share *= _GROWTH
    return outcomes


def play_arithmetic_faults(pool: Pool, visitors: dict[Site, list[Candidate]]) -> dict[Fault, Catch]:
    """On every path of each kernel that some case uses."""
    kernels = {(site.operator, site.dtype): site.siblings() for site in visitors}
    tasks = (
        Task(_try_slips, None, [{site: visitors.get(site, []) for site in kernels[key]}], _SECONDS_PER_CASE)
        for key in sorted(kernels)
    )
    outcomes: dict[Fault, Catch] = {}
    with Progress(len(kernels), "kernel") as progress:
        for _, sites, result in pool.run(tasks):
            if isinstance(result, Lost):
                raise UsageError(f"Cannot play the faults of {next(iter(sites)).operator}: {result.message}.")
            outcomes |= result
            progress.advance()
    return outcomes


def _try_slips(_: None, kernels: Sequence[dict[Site, list[Candidate]]]) -> Iterator[dict[Fault, Catch]]:
    """Each case is read once, for all the faults that are still at large on its paths."""
    for position, visitors in enumerate(kernels):
        faults = {site: site.faults() for site in visitors}
        outcomes = {fault: Catch() for site in visitors for fault in faults[site]}
        chances: dict[int, tuple[Candidate, list[Fault]]] = {}
        for site, candidates in visitors.items():
            for candidate in candidates:
                chances.setdefault(id(candidate), (candidate, []))[1].extend(faults[site])
        for candidate, possible in sorted(chances.values(), key=lambda chance: chance[0].elements):
            if not (waiting := [fault for fault in possible if not outcomes[fault].caught_by]):
                continue
            working_on(position)
            bench = Bench(open_archive(candidate.archive).load(candidate.info))
            for fault in waiting:
                fails = bench.play(fault)
                outcomes[fault].passed += fails is False
                if fails:
                    way = EXACT_INTEGERS if slip_of(fault).rounding else WRONG_VALUES
                    outcomes[fault] = Catch(way, candidate.info.label)
        yield outcomes


def _results(pool: Pool, trials: Sequence[Play], timeout: float) -> list[str]:
    results = _run(pool, trials, timeout)
    # A worker's death is the fault's doing only if the case survives without it.
    lost = [position for position, result in enumerate(results) if result == CRASH]
    controls = _run(pool, [Play(trials[position].candidate, None) for position in lost], timeout)
    for position, control in zip(lost, controls, strict=True):
        if control != _PASSES:
            results[position] = _UNUSABLE
    return results


def _run(pool: Pool, trials: Sequence[Play], timeout: float) -> list[str]:
    """Results in the trials' order. They run by archive and case, so that each is opened once."""
    by_archive = collections.defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.candidate.info.stem):
        by_archive[trial.candidate.archive].append(trial)
    tasks = (
        Task(_try_faults, path, items[start : start + _TRIALS_PER_TASK], timeout)
        for path, items in by_archive.items()
        for start in range(0, len(items), _TRIALS_PER_TASK)
    )
    results = {id(trial): CRASH if isinstance(result, Lost) else result for _, trial, result in pool.run(tasks)}
    return [results[id(trial)] for trial in trials]


def _try_faults(path: Path, trials: Sequence[Play]) -> Iterator[str]:
    stem = None
    for position, trial in enumerate(trials):
        working_on(position)
        if trial.candidate.info.stem != stem:
            stem, case = trial.candidate.info.stem, open_archive(path).load(trial.candidate.info)
            # The control is rewritten as the faulty model is, so that the fault is all that differs.
            content = write_model(case.model)
            family = next((kernels for kernels in _FAMILIES if _judge(case, content, kernels) == _PASSES), None)
            working_on(position)
        if family is None:
            yield _UNUSABLE
        else:
            yield _judge(case, write_model(with_fault(case.model, trial.fault)), family) if trial.fault else _PASSES


def _judge(case: Case, content: bytes, kernels: Kernels) -> str:
    try:
        loaded = LoadedModel(content, case.model.main, kernels)
        for number, (invocation, targets) in enumerate(zip(case.invocations, targets_of(case), strict=True)):
            outputs = loaded.invoke(invocation.inputs, entry_of(case.model, case.info.call(number).signature))
            for target, actual in zip(targets, outputs, strict=True):
                if mismatch := target.mismatch(actual):
                    return WRONG_SHAPE if mismatch.index is None else WRONG_VALUES
    except (RuntimeError, ValueError, MemoryError):
        return REFUSAL
    return _PASSES
