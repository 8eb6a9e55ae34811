"""Runs archives on runtimes and gives each case a verdict: pass, wrong, unsupported, not_delegated, error, crash or
timeout. Exits with 1 if a case is wrong, errs, crashes or times out beyond the known failures, or if none passes."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from opzip.cli import common
from opzip.errors import UsageError

if TYPE_CHECKING:
    from opzip.run.known_failures import KnownFailures
    from opzip.run.results import Result, Run

USAGE = "opzip run ZIP_OR_FOLDER... [--runtime NAME]... [flags]"
_FILES = {
    "json": "Write every result to this file, for `opzip report` and other tools.",
    "junit": "Write the results to this file as JUnit XML.",
    "html": "Write a self-contained report to this file.",
    "write_known_failures": "Add every case that does not pass to this file, and drop its lines that now pass.",
}
_SHOWN_PER_RUNTIME = 25


def define_flags(values: flags.FlagValues) -> None:
    repeatable = {
        "runtime": "litert (the default), litert-reference, litert-xnnpack, tflm, openvino, opencv, or a plug-in: "
        "its entry point, MODULE:CLASS or FILE.py:CLASS",
        "delegate_option": "KEY=VALUE for the delegate",
        "op_registerer": "LIB.so:FUNCTION, or for LiteRT also MODULE:FUNCTION, which registers custom-op kernels",
    }
    for name, text in repeatable.items():
        flags.DEFINE_multi_string(name, [], text, flag_values=values)
    texts = {
        "delegate": "An external delegate's shared library, run on LiteRT as the runtime `delegate`.",
        "command": "'PROGRAM {dir}': a program that runs the case in a folder, as the runtime `command`.",
        "known_failures": "A file of label patterns that may fail. Implies --strict.",
        **_FILES,
    }
    for name, text in texts.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    modes = ["stored", "exact", "fp16", "upstream"]
    text = "Which tolerance to judge by. An archive with no index stores none, and gets upstream's."
    flags.DEFINE_enum("tolerance", "stored", modes, text, flag_values=values)
    flags.DEFINE_float("timeout", 60, "Seconds that a runtime may take for one case.", flag_values=values)
    switches = {
        "strict": "Fail also on an unsupported or not delegated case that is not a known failure.",
        "disputed": "Include the cases on which TensorFlow and LiteRT disagree.",
        "verbose": f"Show every case that does not pass, not just each runtime's first {_SHOWN_PER_RUNTIME} failures.",
    }
    for name, text in switches.items():
        flags.DEFINE_boolean(name, False, text, flag_values=values)
    common.define_filter(values)
    common.define_jobs(values)
    common.define_shard(values)
    common.define_scheduler(values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if not arguments:
        raise UsageError(f"Name a zip or a folder of zips: {USAGE}")

    from opzip.report.terminal import summary
    from opzip.run.driver import Driver, select_cases
    from opzip.run.known_failures import KnownFailures
    from opzip.run.outputs import check_destinations
    from opzip.run.results import Run
    from opzip.runtimes.registry import flags_of, select_runtimes

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # runtimes print anything

    specs = select_runtimes(
        values.runtime,
        delegate=values.delegate,
        delegate_options=values.delegate_option,
        command=values.command,
        registerers=values.op_registerer,
        timeout=values.timeout,
    )
    known = None if values.known_failures is None else KnownFailures.read(Path(values.known_failures))
    cases = select_cases(arguments, common.label_filter(values), common.shard(values), disputed=values.disputed)
    files = {name: Path(str(values[name].value)) for name in _FILES if values[name].value is not None}
    check_destinations(files, {path for path, _ in cases}, known.path if known else None)
    updated = KnownFailures.read_or_start(files["write_known_failures"]) if "write_known_failures" in files else None

    driver = Driver(specs, values.jobs, values.scheduler)
    judging = [values[name].serialize() for name in ("tolerance", "timeout", "disputed") if values[name].present]
    rerun_flags = {spec.name: flags_of(spec) + judging for spec in specs}
    run = Run([], driver.versions(), values.tolerance, values.shard, values.strict or bool(known), rerun_flags)
    verbose = values.verbose or len(cases) == 1
    hidden = _collect(run, driver.results(cases, values.tolerance), len(cases) * len(specs), known, verbose)
    _mark_unrepeatable(run, driver.unrepeatable_crashes(cases, run))

    _write(run, files)
    if hidden:
        print(f"... and {hidden} more failures. See them all with --verbose, --html or --json.")
    if known and not values.filter and not values.shard:
        _note_unused(run, known)
    if updated:
        added, removed = updated.update(run.results)
        print(f"{updated.path}: {added} lines added, {removed} removed")
    print(summary(run))
    if not any(result.status == "pass" for result in run.results):
        print("No case passed." + ("" if verbose else " --verbose shows why."))
        return 1
    return int(any(map(run.fails, run.results)))


def _collect(run: "Run", results: Iterable["Result"], total: int, known: "KnownFailures | None", verbose: bool) -> int:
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
            if (verbose and result.status != "pass") or (fails and failures[result.runtime] <= _SHOWN_PER_RUNTIME):
                progress.say(describe(run, result))
    return 0 if verbose else sum(max(0, count - _SHOWN_PER_RUNTIME) for count in failures.values())


def _mark_unrepeatable(run: "Run", positions: list[int]) -> None:
    from opzip.report.terminal import printable

    remark = "it does not crash alone, so an earlier case may have corrupted memory"
    for position in positions:
        result = run.results[position]
        run.results[position] = replace(result, message=f"{result.message}; {remark}")
        print(printable(f"crash on {result.runtime}: {result.label}: {remark}"))


def _write(run: "Run", files: dict[str, Path]) -> None:
    if "json" in files:
        from opzip.run.results import write_results

        write_results(files["json"], run)
    if "junit" in files:
        from opzip.report.junit import write_junit

        write_junit(files["junit"], run)
    if "html" in files:
        from opzip.report.html import write_html

        write_html(files["html"], run)


def _note_unused(run: "Run", known: "KnownFailures") -> None:
    from opzip.report.terminal import listing, printable

    used = set(map(known.match, run.results))
    unused = [entry for entry in known.entries if entry not in used and entry.runtime in (None, *run.runtimes)]
    for line in listing([f"{known.path}:{entry.line}: no case used {entry.pattern}" for entry in unused]):
        print(printable(line))
