"""Writes the cases of zips in a form that needs no opzip to run.

npy      a folder per case, with model.tflite, .npy tensors and case.json
c        C99 constant arrays, a table of cases, and a checker that calls one function of yours
kernels  the same for a library with no interpreter: each layer's constants, padding, multipliers and limits
tflm     a TFLite Micro test source per set
"""

import importlib
import re
from pathlib import Path

from absl import flags

from opzip.cli import common, selecting
from opzip.errors import UsageError

USAGE = "opzip export ZIP_OR_FOLDER... --format npy|c|kernels|tflm --output DIR"
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_enum("format", None, ["npy", "c", "kernels", "tflm"], "What to write.", flag_values=values)
    flags.DEFINE_string("output", None, "The folder to write to, which must be new or empty.", flag_values=values)
    selecting.define_selection(values)
    common.define_standard(values)
    text = "Leave out a case whose model and tensors take more than this, such as 16K."
    flags.DEFINE_string("max_case_bytes", None, text, flag_values=values)
    text = "Keep all models and tensors together within this, such as 1M, by taking each set's smallest cases in turn."
    flags.DEFINE_string("max_bytes", None, text, flag_values=values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    from opzip.export.folder import filling
    from opzip.export.selection import Exported

    if not arguments or not values.format or not values.output:
        raise UsageError(f"Name the zips, --format and --output. Usage: {USAGE}")
    writer = importlib.import_module(f"opzip.export.{values.format}")
    limits = _size(values, "max_case_bytes"), _size(values, "max_bytes")
    selection = selecting.selected(values, arguments)
    common.say_what_is_missing(selection)
    takes_binary = values.format == "npy" or limits != (None, None)
    exported = Exported(selection, common.standard(values), writer.obstacle, *limits, takes_binary)
    with filling(Path(values.output)) as draft:
        writer.write(exported, draft)
        skips = [f"skipped {count}: {reason}" for reason, count in exported.skipped.most_common() if count]
        if not exported.count:
            raise UsageError(f"No case to export: {'; '.join(skips) or 'none matches --filter'}.")
    print(f"exported {exported.count} to {values.output}: {exported.size:,} bytes of models and tensors")
    if values.rounding:
        print(f"held to the exact integers of {values.rounding}: {exported.exact_count}")
    for line in skips:
        print(line)
    return 0


def _size(values: flags.FlagValues, name: str) -> int | None:
    text = values[name].value
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMG]?)(?:I?B)?", text.upper())
    if not match:
        raise UsageError(f"--{name} takes a number of bytes such as 50000, 64K or 2M, not {text}.")
    return int(float(match[1]) * _UNITS[match[2]])
