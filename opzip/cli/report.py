"""Merges the files that `opzip run --json` wrote, for shards or for several runtimes, and writes them as one report.
With --baseline it compares them with an earlier run, and exits with 1 if a case newly fails or lost support.
With --model it says which nodes of your own model each runtime is known to refuse or get wrong.
With --profile it writes a support claim: what is verified of each operator, and what is refused or wrong."""

import gc
from pathlib import Path

from absl import flags

from opzip.cli import selecting
from opzip.errors import UsageError

USAGE = "opzip report RESULTS.json... [--baseline OLD.json]... [--model MODEL.tflite] [--html FILE] [flags]"
_FILES = {
    "html": "Write a self-contained report to this file.",
    "json": "Write the merged results to this file.",
    "junit": "Write the merged results to this file as JUnit XML.",
    "claim": "Write the support claim for --profile to this file as Markdown.",
}


def define_flags(values: flags.FlagValues) -> None:
    for name, text in _FILES.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    flags.DEFINE_multi_string("baseline", [], "The results of an earlier run to compare with", flag_values=values)
    flags.DEFINE_string("model", None, "A .tflite model to hold the results against.", flag_values=values)
    selecting.define_profile(values, "A target's TOML file, to make a support claim for --claim and --html.")
    flags.DEFINE_boolean(
        "partial", False, "Go on although shards are missing, or a run is incomplete.", flag_values=values
    )


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if not arguments:
        raise UsageError(f"Name a file that `opzip run --json` wrote: {USAGE}")

    from opzip.dissect.subject import Subject
    from opzip.report.changes import compare_runs, format_comparison
    from opzip.report.files import writers
    from opzip.report.merge import read_merged
    from opzip.report.terminal import printable, summary
    from opzip.run.outputs import check_destinations, write_each

    results, baseline = [Path(name) for name in arguments], [Path(name) for name in values.baseline]
    files = {name: Path(text) for name in _FILES if (text := values[name].value) is not None}
    for name, path in files.items():
        if path.resolve() in {source.resolve() for source in results + baseline}:
            raise UsageError(f"--{name} would overwrite the results in {path}. Choose another name.")
        for kind in ("model", "profile"):
            if values[kind].value and path.resolve() == Path(str(values[kind].value)).resolve():
                raise UsageError(f"--{name} would overwrite the {kind} {path}. Choose another name.")
    if "claim" in files if values.profile is None else not files.keys() & {"claim", "html"}:
        raise UsageError("A support claim needs --profile, and --claim or --html to be written to.")
    check_destinations(files, (), None)
    subject = None if values.model is None else Subject(Path(values.model))

    gc.set_threshold(1_000_000)  # or it walks all the results again and again
    run = read_merged(results, partial=values.partial)
    comparison = compare_runs(read_merged(baseline, partial=values.partial), run) if baseline else None
    claim = None
    if values.profile is not None:
        from opzip.profiles.reading import read_profile
        from opzip.report.claim import make_claim

        claim = make_claim(read_profile(Path(values.profile)), run, [path.parent for path in results])
        check_destinations(files, claim.archives, None)
    write_each(writers(run, files, comparison, claim))
    print(summary(run))
    for table in claim.tables if claim else ():
        print(printable(f"The claim's rows for {table.runtime}: {table.totals}."))
    if subject:
        from opzip.dissect.forecast import forecast  # which imports every operator's record

        print(*map(printable, forecast(subject, run, [path.parent for path in results])), sep="\n")
    if comparison is None:
        return 0
    print(printable(format_comparison(comparison)))
    return int(any(change.is_regression for change in comparison.changes))
