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
    text = "The flash that the cases may take, such as 256K. It goes to those that are strongest for their size."
    flags.DEFINE_string("max_bytes", None, text, flag_values=values)
    text = "Fill up to this many folders, from image_1, each within --max_bytes and with cases of its own."
    flags.DEFINE_integer("images", None, text, 1, flag_values=values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    from opzip.export.folder import filling
    from opzip.export.selection import Exported, Room

    if not arguments or not values.format or not values.output:
        raise UsageError(f"Name the zips, --format and --output. Usage: {USAGE}")
    writer = importlib.import_module(f"opzip.export.{values.format}")
    limits = _size(values, "max_case_bytes"), _size(values, "max_bytes")
    if values.images and values.max_bytes is None:
        raise UsageError("--images needs --max_bytes, the size of each.")
    selection = selecting.selected(values, arguments, leave_budget=True)  # for the cases that the format can hold
    if selection.criteria.wanted:
        selection.require_cases()
    common.say_what_is_missing(selection)
    takes_binary = values.format == "npy" or limits != (None, None)
    room = Room(*limits, values.images or 1, values.budget)
    exported = Exported(selection, common.standard(values), writer, room, takes_binary)
    with filling(Path(values.output)) as draft:
        for number, cases in enumerate(exported.images(), 1):
            folder = draft / f"image_{number}" if values.images else draft
            folder.mkdir(exist_ok=True)
            writer.write(cases, folder)
        skips = [f"skipped {count}: {reason}" for reason, count in exported.skipped.most_common() if count]
        if not exported.count:
            raise UsageError(f"No case to export: {'; '.join(skips) or 'none matches --filter'}.")
    print(f"exported {exported.count} to {values.output}: {exported.size:,} bytes of models and tensors")
    for number, (count, size) in enumerate(
        exported.filled if values.images or (values.max_bytes and values.format != "npy") else (), 1
    ):
        print(f"{f'image_{number}: ' * bool(values.images)}{count} cases in at most {size:,} bytes")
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
