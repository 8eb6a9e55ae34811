"""Flags and messages that several commands share."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from opzip.archive.labels import LabelFilter
from opzip.errors import UsageError
from opzip.workers.shards import Shard

if TYPE_CHECKING:
    from opzip.archive.selection import Selection
    from opzip.archive.targets import Standard
    from opzip.runtimes import RuntimeSpec

_NAME_A_RUNTIME = ("runtime", "delegate", "command", "server")


def define_jobs(values: flags.FlagValues) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    flags.DEFINE_integer("jobs", cores, "Worker processes: by default, the usable cores.", 1, flag_values=values)


def define_filter(values: flags.FlagValues) -> None:
    text = "Only the cases whose label holds a match of this regular expression, or is this very text, or with this id."
    flags.DEFINE_string("filter", None, text, flag_values=values)


def label_filter(values: flags.FlagValues) -> LabelFilter | None:
    if values.filter is None:
        return None
    if re.match(r"[\w./-]*/\w+=.*[\[(]", values.filter) and "\\" not in values.filter and ".*" not in values.filter:
        return LabelFilter.of(f"^{re.escape(values.filter)}$")  # a pasted label, whose brackets are not syntax
    try:
        return LabelFilter.of(values.filter)
    except re.error as error:
        raise UsageError(f"--filter is not a regular expression: {error}. Put \\ before a literal bracket.") from None


def define_runtimes(values: flags.FlagValues) -> None:
    repeatable = {
        "runtime": "litert (the default), litert-reference, litert-xnnpack, litert-gpu, numpy, tflm, openvino, "
        "opencv, tvm, iree, vela, or a plug-in: its entry point, MODULE:CLASS or FILE.py:CLASS",
        "delegate": "An external delegate's shared library, run on LiteRT as the runtime `delegate`",
        "command": "'PROGRAM {dir}': a program that runs the case in a folder, as the runtime `command`",
        "server": "'PROGRAM {ready}': a program that stays alive between cases, as the runtime `server`",
        "option": "KEY=VALUE for every runtime, or NAME:KEY=VALUE for one",
        "delegate_option": "KEY=VALUE for every delegate",
        "op_registerer": "LIB.so:FUNCTION, or for LiteRT also MODULE:FUNCTION, which registers custom-op kernels",
    }
    for name, text in repeatable.items():
        naming = ". Put NAME= first to name it in the results" if name in _NAME_A_RUNTIME else ""
        flags.DEFINE_multi_string(name, [], text + naming, flag_values=values)
    flags.DEFINE_float("timeout", 60, "Seconds that a runtime may take for one case.", flag_values=values)


def runtimes(values: flags.FlagValues) -> "list[RuntimeSpec]":
    from opzip.runtimes.registry import select_runtimes

    return select_runtimes(
        {flag: getattr(values, flag) for flag in _NAME_A_RUNTIME},
        options=values.option,
        delegate_options=values.delegate_option,
        registerers=values.op_registerer,
        timeout=values.timeout,
    )


def one_runtime(values: flags.FlagValues) -> "RuntimeSpec":
    first, *others = runtimes(values)
    if others:
        raise UsageError(f"This command takes one runtime, and got {first.name} and {others[0].name}. Run it for each.")
    return first


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not discard what the first one is saving."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def check_output_archive(path: Path) -> None:
    """Before any work, for a command whose --output is a zip."""
    from opzip.generate.destinations import check_archive_destination
    from opzip.run.outputs import check_destinations

    check_destinations({"output": path}, (), None)
    check_archive_destination(path)


def define_standard(values: flags.FlagValues) -> None:
    modes = ["stored", "one-step", "exact", "webgpu", "fp16", "upstream"]
    text = "Which tolerance to judge by. An archive with no index stores none, and gets upstream's."
    flags.DEFINE_enum("tolerance", "stored", modes, text, flag_values=values)
    text = "Demand the exact integers of this convention wherever opzip has them. Other outputs go by --tolerance."
    flags.DEFINE_enum("rounding", None, ["litert", "tflm", "single"], text, flag_values=values)


def standard(values: flags.FlagValues) -> "Standard":
    from opzip.archive.targets import Standard

    return Standard(values.tolerance, values.rounding)


def define_shard(values: flags.FlagValues) -> None:
    flags.DEFINE_string("shard", None, "I/N: do only the I-th of N even parts, from 1/N to N/N.", flag_values=values)


def shard(values: flags.FlagValues) -> Shard | None:
    if values.shard is None:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", values.shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {values.shard}.")
    return Shard(int(match[1]), int(match[2]))


def define_scheduler(values: flags.FlagValues) -> None:
    text = "The address of a Dask scheduler whose workers do the work (needs the extra `dask`)."
    flags.DEFINE_string("scheduler", None, text, flag_values=values)


def say_what_is_missing(selection: "Selection") -> None:
    """For a command that has no results to carry this."""
    from opzip.archive.pieces import missing_shards
    from opzip.report.terminal import listing, printable

    say_what_is_passed_over(selection)
    lines = [f"{path} is partial: {why}" for path, why in selection.partial_archives().items()]
    for line in listing([f"The archives lack {part}" for part in missing_shards(selection.pieces())]) + listing(lines):
        print(printable(f"opzip: {line}."), file=sys.stderr)


def say_what_is_passed_over(selection: "Selection") -> None:
    from opzip.report.terminal import printable

    if paths := selection.passed_over:
        others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        text = f"opzip: Passed over {paths[0]}{others}, since a fuller form of the same zip stands beside it."
        print(printable(text), file=sys.stderr)
