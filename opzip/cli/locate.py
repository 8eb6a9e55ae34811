"""Finds the smallest connected parts of your own model that a runtime gets wrong or crashes on, and writes them as an
archive. Exits with 1 if there are any, or if the runtime runs no part. Otherwise it says how far the whole model's
outputs differ from the reference's, and whether rounding explains that.

A model may have up to 512 MB, and a tensor up to 2^26 elements."""

from pathlib import Path

from absl import flags

from opzip.cli import common, models
from opzip.errors import UsageError

USAGE = "opzip locate MODEL.tflite [--runtime NAME] [--output CULPRIT.zip] [--scrub] [flags]"


def define_flags(values: flags.FlagValues) -> None:
    common.define_runtimes(values)
    flags.DEFINE_string("output", None, "The zip to write the faulty parts to.", flag_values=values)
    text = "Write each part with drawn weights, inputs, scales and names, if it still fails with those."
    flags.DEFINE_boolean("scrub", False, text, flag_values=values)
    models.define_inputs(values)
    common.define_standard(values)
    common.define_scheduler(values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if len(arguments) != 1 or (values.scrub and not values.output):
        raise UsageError(f"Name one model, and with --scrub also --output. Usage: {USAGE}")

    from opzip.dissect import culprits
    from opzip.dissect.inputs import trace_of
    from opzip.dissect.locating import Fault, Locator
    from opzip.dissect.scrub import scrubbed
    from opzip.report.terminal import printable
    from opzip.search.probe import open_probes

    spec, output = common.one_runtime(values), Path(values.output) if values.output else None
    [subject], given = models.read(values, arguments, output)
    trace = trace_of(subject, given)
    cases: list[culprits.Culprit] = []

    def say(*lines: str) -> None:
        print(*map(printable, lines), sep="\n", flush=True)

    def announce(fault: Fault) -> None:
        """Writes at once, so that an interruption loses nothing."""
        number = len(locator.faults)
        say(culprits.describe(number, fault, subject, control(fault.cut.expected)))
        if not values.scrub:
            cases.extend(culprits.plain_cases(number, fault, subject))
        elif failure := scrubbed([fault.shrunk, fault.cut], fault.bounding, probe, control, given.seed):
            cases.append(culprits.scrubbed_case(number, failure))
            say("    It also fails with drawn values.")
        else:
            say("    It does not fail with drawn values, so it is left out of the zip. Try another --seed.")
        if output and cases:
            culprits.write_culprits(output, cases, given.seed)

    with open_probes(spec, common.standard(values), 1, values.scheduler) as (probe, control):
        locator = Locator(trace, probe, control, announce)
        try:
            locator.run()
        finally:
            if output and cases:
                holds = "It holds the model's weights and values; --scrub replaces them."
                say(f"Wrote {output}. {'Its weights, inputs, scales and names are drawn.' if values.scrub else holds}")
    say(*culprits.conclusion(locator))
    outcome = f"{len(locator.faults) or 'No'} fault{'s' * (len(locator.faults) > 1)} found on {spec.name}"
    say(f"{outcome}, in {probe.loads} loads.")
    if output and not cases:
        say(f"No zip is written{f', so {output} is still that of an earlier run' * output.exists()}.")
    if not locator.checked and not locator.faults:
        say("No part ran, so this says nothing of the runtime.")
    return int(bool(locator.faults) or not locator.checked)
