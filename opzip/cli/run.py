"""Runs archives on runtimes and gives each case a verdict: pass, wrong, unsupported, not_delegated, error, crash or
timeout. Exits with 1 if a case is wrong, errs, crashes or times out beyond the known failures, or if a runtime
passes none. A run that is cut short still writes its results, marked as incomplete."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from opzip.cli import common, selecting
from opzip.errors import UsageError

if TYPE_CHECKING:
    from opzip.archive.selection import Selected, Selection
    from opzip.archive.targets import Standard
    from opzip.run.driver import Driver
    from opzip.run.known_failures import KnownFailures
    from opzip.run.results import Result, Run
    from opzip.runtimes import RuntimeSpec

USAGE = "opzip run ZIP_OR_FOLDER... [--runtime NAME]... [flags]"
FILES = {
    "json": "Write every result to this file, for `opzip report` and other tools.",
    "junit": "Write the results to this file as JUnit XML.",
    "html": "Write a self-contained report to this file.",
    "write_known_failures": "Add every case that does not pass to this file, and drop the lines that no longer hold.",
}
_JUDGING = ("tolerance", "rounding", "timeout", "disputed")  # the flags that a rerun must repeat
_SHOWN_PER_RUNTIME = 25


def define_flags(values: flags.FlagValues) -> None:
    common.define_runtimes(values)
    texts = {
        "known_failures": "A file of label patterns that may fail. Implies --strict.",
        **FILES,
    }
    for name, text in texts.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    common.define_standard(values)
    switches = {
        "strict": "Fail also on an unsupported or not delegated case that is not a known failure.",
        "disputed": "Include the cases on which TensorFlow and LiteRT disagree.",
        "verbose": f"Show every case that does not pass, not just each runtime's first {_SHOWN_PER_RUNTIME} failures.",
    }
    for name, text in switches.items():
        flags.DEFINE_boolean(name, False, text, flag_values=values)
    selecting.define_selection(values)
    common.define_jobs(values)
    common.define_shard(values)
    common.define_scheduler(values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if not arguments:
        raise UsageError(f"Name a zip or a folder of zips: {USAGE}")

    from opzip.files import as_text
    from opzip.run.driver import Driver
    from opzip.run.known_failures import KnownFailures
    from opzip.run.outputs import check_destinations
    from opzip.run.results import Run
    from opzip.runtimes.registry import flags_of

    specs = common.runtimes(values)
    known = None if values.known_failures is None else KnownFailures.read(Path(values.known_failures))
    selection = selecting.selected(values, arguments, disputed=values.disputed, shard=common.shard(values))
    selection.require_cases()
    common.say_what_is_passed_over(selection)
    files = {name: Path(str(values[name].value)) for name in FILES if values[name].value is not None}
    check_destinations(files, selection.files(), known.path if known else None)
    updated = KnownFailures.read_or_start(files["write_known_failures"]) if "write_known_failures" in files else None

    driver = Driver(specs, common.standard(values), values.jobs, values.scheduler)
    judging = [values[name].serialize() for name in _JUDGING if values[name].present]
    rerun_flags = {as_text(spec.name): list(map(as_text, flags_of(spec) + judging)) for spec in specs}
    strict = values.strict or bool(known)
    run = Run([], driver.versions(), values.tolerance, values.shard, strict, rerun_flags, rounding=values.rounding)
    _note_what_is_left_out(run, selection, values.filter)
    cases = selection.cases
    total, verbose = len(cases) * len(specs), values.verbose or len(cases) == 1
    try:
        with contextlib.closing(driver.results(cases)) as results:
            hidden = collect(run, results, total, known, verbose)
        _mark_unrepeatable(run, driver.unrepeatable_crashes(cases, run))
        _blame_graphs(run, driver, specs, cases, common.standard(values))
        if hidden:
            print(f"... and {hidden} more failures. See them all with --verbose, --html or --json.")
        if known and not (run.shard or run.pieces or run.left_out) and all(item.judged for item in run.results):
            _note_unused(run, known)
    except BaseException as error:
        if len(run.results) < total:
            stop = f"It stopped after {len(run.results)} of {total} cases: {_cause(error)}."
            run.incomplete.append(as_text(stop))
        raise
    finally:
        conclude(run, files, updated)
    if any(result.unreadable for result in run.results):
        raise UsageError(f"{next(item for item in run.results if item.unreadable).message} The run is incomplete.")
    if (no_pass := run.runtimes_with_no_pass()) and not verbose:
        print("--verbose shows why.")
    return int(bool(no_pass) or any(map(run.fails, run.results)))


def _note_what_is_left_out(run: "Run", selection: "Selection", label_filter: str | None) -> None:
    from opzip.files import as_text

    if pieces := [replace(piece, whole=as_text(piece.whole)) for piece in selection.pieces()]:
        run.pieces.update(dict.fromkeys(run.runtimes, pieces))
    if label_filter:
        run.left_out.append(as_text(f"Only the labels that match {label_filter} were run."))
    run.left_out.extend(map(as_text, selection.narrowing()))
    run.left_out.extend(as_text(f"{path} is partial: {why}.") for path, why in selection.partial_archives().items())


def _cause(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return "interrupted"
    return str(error).rstrip(".") if isinstance(error, UsageError) else repr(error)


def conclude(run: "Run", files: dict[str, Path], updated: "KnownFailures | None") -> None:
    """Writes what is known, however the run ended. Files come first, since nobody may be reading the terminal."""
    from opzip.report.files import writers
    from opzip.report.terminal import printable, summary
    from opzip.run.outputs import write_each

    for marker, what in (
        ("unreadable", "could not be read"),
        ("unstarted", "found a runtime that did not start again"),
        ("unlogged", "have no verdict"),
    ):
        if lost := [result for result in run.results if getattr(result, marker)]:
            run.incomplete.append(f"{len(lost)} of its cases {what}: {lost[0].message.rstrip('.')}.")
    lines = []

    def update_known_failures() -> None:
        if updated:
            added, removed = updated.update(run.results, complete=not run.incomplete)
            lines.append(printable(f"{updated.path}: {added} lines added, {removed} removed"))

    try:
        with common.uninterrupted():
            write_each([*writers(run, files), update_known_failures])
    finally:
        print(*lines, summary(run), sep="\n")


def collect(run: "Run", results: Iterable["Result"], total: int, known: "KnownFailures | None", verbose: bool) -> int:
    """Adds results to the run and shows failures as they come. Returns how many were not shown."""
    from opzip.progress import Progress
    from opzip.report.terminal import describe

    failures = dict.fromkeys(run.runtimes, 0)
    with Progress(total) as progress:
        for result in results:
            if known and (entry := known.match(result)):
                result = replace(result, known=entry.reason)
            run.results.append(result)
            progress.advance()
            failures[result.runtime] += (fails := run.fails(result))
            if (verbose and not result.succeeded) or (fails and failures[result.runtime] <= _SHOWN_PER_RUNTIME):
                progress.say(describe(run, result))
    return 0 if verbose else sum(max(0, count - _SHOWN_PER_RUNTIME) for count in failures.values())


def _mark_unrepeatable(run: "Run", positions: list[int]) -> None:
    from opzip.report.terminal import printable

    remark = "it does not crash alone, so an earlier case may have corrupted memory"
    for position in positions:
        result = run.results[position]
        run.results[position] = replace(result, message=f"{result.message}; {remark}")
        print(printable(f"crash on {result.runtime}: {result.label}: {remark}"))


def _blame_graphs(
    run: "Run", driver: "Driver", specs: "list[RuntimeSpec]", cases: "Sequence[Selected]", standard: "Standard"
) -> None:
    for number, spec in enumerate(specs):
        start = number * len(cases)
        if failed := [i for i in range(len(cases)) if run.results[start + i].is_a_failed_graph]:
            from opzip.search.blame import fail_alone
            from opzip.search.probe import Examination

            with driver.pool(1) as pool:
                culprits = fail_alone(pool, Examination(spec, standard), [cases[i] for i in failed])
            for place, culprit in culprits.items():
                position = start + failed[place]
                run.results[position] = replace(run.results[position], fails_alone=culprit)


def _note_unused(run: "Run", known: "KnownFailures") -> None:
    from opzip.report.terminal import listing, printable

    used = {(entry.line, entry.runtime) for entry in map(known.match, run.results) if entry}
    in_play = {(entry.line, entry.runtime): entry for entry in known.entries if entry.runtime in (None, *run.runtimes)}
    unused = [entry for key, entry in in_play.items() if key not in used]
    for line in listing([f"{known.path}:{entry.line}: no case used {entry.pattern}" for entry in unused]):
        print(printable(line))
