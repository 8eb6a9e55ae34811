"""Runs archives on runtimes and gives each case a verdict: pass, compiled, wrong, unsupported, not_delegated, error,
crash or timeout. Exits with 1 if a case is wrong, errs, crashes or times out beyond the known failures, or if a runtime
passes or compiles none. A run that is cut short still writes its results, marked as incomplete, and can be resumed."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from opzip.cli import common, selecting
from opzip.errors import UsageError

if TYPE_CHECKING:
    from opzip.archive.selection import Selection
    from opzip.run.results import Run

USAGE = "opzip run ZIP_OR_FOLDER... [--runtime NAME]... [flags]"
FILES = {
    "json": "Write every result to this file, for `opzip report` and other tools.",
    "junit": "Write the results to this file as JUnit XML.",
    "html": "Write a self-contained report to this file.",
    "write_known_failures": "Add every case that does not pass to this file, and drop the lines that no longer hold.",
}
_JUDGING = ("tolerance", "rounding", "timeout", "disputed")  # the flags that a rerun must repeat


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
        "verbose": "Show every case that does not pass, not just the first of each cause.",
        "resume": "Go on with the run whose results are in the --json file, or start it if there is no such file.",
    }
    for name, text in switches.items():
        flags.DEFINE_boolean(name, False, text, flag_values=values)
    text = (
        "Stop a runtime after this many errors, crashes or timeouts in a row; 0 for never. "
        "By default it is stopped only when a case that had succeeded then fails too."
    )
    flags.DEFINE_integer("stop_after", None, text, 0, flag_values=values)
    selecting.define_selection(values)
    common.define_jobs(values)
    common.define_shard(values)
    common.define_scheduler(values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if not arguments:
        raise UsageError(f"Name a zip or a folder of zips: {USAGE}")
    if values.resume and values.json is None:
        raise UsageError("--resume needs --json FILE, which holds the results so far.")

    from opzip.cli.run_ending import conclude, say_which_lines_are_unused
    from opzip.cli.run_session import Session
    from opzip.files import as_text
    from opzip.run.driver import Driver
    from opzip.run.journal import Journal
    from opzip.run.known_failures import KnownFailures
    from opzip.run.outputs import check_destinations
    from opzip.run.results import Run
    from opzip.run.resume import fingerprint, saved_run, set_aside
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
    verbose = values.verbose or len(selection.cases) == 1
    if "json" in files:
        run.fingerprint.update(fingerprint(selection.cases, driver.standard, specs, run.runtimes))
    session = Session(run, driver, selection.cases, known, verbose=verbose)
    if values.resume and (saved := saved_run(files["json"], run)):
        session.resume(saved)
    elif "json" in files and (aside := set_aside(files["json"], run)):
        print(as_text(f"opzip: Starting afresh. To go on instead, give --resume --json {aside}."), file=sys.stderr)
    try:
        session.go(Journal(files.get("json"), run), values.stop_after)
        if known:
            say_which_lines_are_unused(run, known)
    finally:
        conclude(run, files, updated, session.doubtful, verbose=verbose)
    if any(result.unreadable for result in run.results):
        raise UsageError(f"{next(item for item in run.results if item.unreadable).message} The run is incomplete.")
    if run.runtimes_with_no_pass() and not verbose:
        print("--verbose shows why.")
    return int(run.has_failed)


def _note_what_is_left_out(run: "Run", selection: "Selection", label_filter: str | None) -> None:
    from opzip.files import as_text

    if pieces := [replace(piece, whole=as_text(piece.whole)) for piece in selection.pieces()]:
        run.pieces.update(dict.fromkeys(run.runtimes, pieces))
    if label_filter:
        run.left_out.append(as_text(f"Only the labels that match {label_filter} were run."))
    run.left_out.extend(map(as_text, selection.narrowing()))
    run.left_out.extend(as_text(f"{path} is partial: {why}.") for path, why in selection.partial_archives().items())
