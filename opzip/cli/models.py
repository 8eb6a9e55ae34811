"""What the commands that take a user's model share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from opzip.cli import common
from opzip.errors import UsageError

if TYPE_CHECKING:
    from opzip.archive.selection import Selection
    from opzip.dissect.inputs import Given
    from opzip.dissect.subject import Subject


def define_inputs(values: flags.FlagValues) -> None:
    text = "FILE.npz, NAME=FILE.npy, or FILE.npy for the next input in the model's order. Other inputs are drawn"
    flags.DEFINE_multi_string("inputs", [], text, flag_values=values)
    text = "NAME=1,128: the shape to draw a dynamic input in. Without NAME it is for the next input"
    flags.DEFINE_multi_string("shape", [], text, flag_values=values)
    flags.DEFINE_string("signature", None, "The signature to follow, in place of the main one.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "Decides the values that are drawn.", lower_bound=0, flag_values=values)


def read(values: flags.FlagValues, paths: Sequence[str], output: Path | None) -> tuple[list["Subject"], "Given"]:
    from opzip.dissect.inputs import Given
    from opzip.dissect.subject import Subject

    if output:
        files = [*paths, *values.inputs, *(text.rpartition("=")[2] for text in values.inputs)]
        if output.suffix == ".tflite" or output.resolve() in {Path(name).resolve() for name in files}:
            raise UsageError(f"--output {output} names a model or its inputs. Name a zip to write.")
        common.check_output_archive(output)
    subjects = [Subject(Path(path), values.signature) for path in dict.fromkeys(paths)]
    given = Given.parse(values.inputs, values.shape, values.seed)
    given.check_keys(subjects)
    return subjects, given


def show_gaps(values: flags.FlagValues, selection: "Selection") -> int:
    """`opzip coverage --model`."""
    import orjson

    from opzip.dissect.gaps import describe_gaps, find_gaps
    from opzip.dissect.subject import Subject
    from opzip.files import write_whole
    from opzip.report.terminal import printable

    if values.faults or values.require or values.details:
        raise UsageError("--faults, --require and --details are about the zips alone. Give them without --model.")
    if values.json and Path(values.json).resolve() == Path(values.model).resolve():
        raise UsageError(f"--json {values.json} is the model. Choose another name.")
    gaps = find_gaps(Subject(Path(values.model)), selection)
    if values.json:
        write_whole(Path(values.json), orjson.dumps(gaps, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    print(*map(printable, describe_gaps(gaps)), sep="\n")
    return 0
