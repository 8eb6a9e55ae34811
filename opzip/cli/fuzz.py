"""Draws graphs of about ten operators, runs them on a runtime, and shrinks each failure to a few operators. The
findings go into an ordinary zip. Exits with 1 if there are any, or if the runtime passes or compiles no graph."""

import sys
from pathlib import Path

from absl import flags

from opzip.cli import common, selecting
from opzip.errors import UsageError

USAGE = "opzip fuzz [--runtime NAME] (--seconds N | --count N) --output FOUND.zip"


def define_flags(values: flags.FlagValues) -> None:
    common.define_runtimes(values)
    flags.DEFINE_float("seconds", None, "Draw graphs for this long.", 0.001, 1e9, flag_values=values)
    flags.DEFINE_integer("count", None, "Draw this many graphs.", 1, flag_values=values)
    flags.DEFINE_string("output", None, "The zip to write the findings to.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "The same seed and count give the same findings.", flag_values=values)
    selecting.define_wanted(values)
    common.define_standard(values)
    common.define_jobs(values)
    common.define_scheduler(values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if arguments or not values.output or not (values.seconds or values.count):
        raise UsageError(f"Give --output, and --seconds or --count: {USAGE}")

    from opzip.graphs.drawing import DRAWN
    from opzip.profiles.reading import OPERATORS, check_names
    from opzip.profiles.traits import UNPACKERS
    from opzip.progress import Progress
    from opzip.report.terminal import printable
    from opzip.search import findings
    from opzip.search.fuzz import Drawing, Finding, Fuzzer
    from opzip.search.probe import open_probes

    spec, output = common.one_runtime(values), Path(values.output)
    common.check_output_archive(output)
    wanted = selecting.wanted(values)
    check_names("--operator", sorted(wanted.operators), OPERATORS, "operator")
    drawing = Drawing.of(values.seed, wanted)
    if undrawn := sorted((drawing.operators or set()) - {*DRAWN, *UNPACKERS}):
        print(printable(f"opzip: Fuzzing does not draw {', '.join(undrawn)}."), file=sys.stderr)

    def save() -> None:
        findings.write_findings(output, list(fuzzer.findings.values()), values.seed)

    def announce(finding: Finding) -> None:
        save()
        progress.say(printable(findings.describe(len(fuzzer.findings), finding)))

    with (
        open_probes(spec, common.standard(values), values.jobs, values.scheduler, [Fuzzer.__module__]) as probes,
        Progress(values.count, "graph") as progress,
    ):
        fuzzer = Fuzzer(drawing, *probes, announce)
        try:
            for _ in fuzzer.run(values.count, values.seconds):
                progress.advance()
        finally:
            with common.uninterrupted():
                if fuzzer.findings:
                    save()
            lines = [findings.headline(number, item) for number, item in enumerate(fuzzer.findings.values(), 1)]
            tally = ", ".join(f"{count} {status}" for status, count in fuzzer.verdicts.most_common())
            lines.append(f"{spec.name}: {fuzzer.verdicts.total()} graphs: {tally or 'none'}")
            found = len(fuzzer.findings)
            lines.append(
                f"Wrote {found} finding{'s' * (found > 1)} to {output}." if found else "No finding, so no zip."
            )
            progress.say(printable("\n".join(lines)))
    if compiled := fuzzer.verdicts["compiled"]:
        print("No value was checked in the graphs that were only compiled.")
    if not (succeeded := fuzzer.verdicts["pass"] + compiled):
        print("No graph passed, so this says little of the runtime.")
    return int(bool(fuzzer.findings) or not succeeded)
