"""Cuts your own models into an archive for `opzip run`: a case for each node and for short windows of connected nodes,
each fed the values that the reference computes at that place. The archive holds the models' weights.

A model may have up to 512 MB, and a tensor up to 2^26 elements."""

from pathlib import Path

from absl import flags

from opzip.cli import models
from opzip.errors import UsageError

USAGE = "opzip cut MODEL.tflite... --output CASES.zip [flags]"


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "The zip to write.", flag_values=values)
    models.define_inputs(values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if not arguments or not values.output:
        raise UsageError(f"Name a model and --output. Usage: {USAGE}")

    from opzip.dissect.cutting import cut
    from opzip.report.terminal import printable

    output = Path(values.output)
    subjects, given = models.read(values, arguments, output)
    for tally in cut(subjects, given, output):
        print(*map(printable, tally.lines()), sep="\n")
    print(printable(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB). It holds the weights of what was cut."))
    return 0
