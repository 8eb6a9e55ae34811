"""A run as text for the terminal."""

import collections
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from opzip.archive.pieces import missing_shards
from opzip.run.results import STATUSES, Result, Run, rerun_command

_LOG_LINES = 8
_LISTED = 10
_SUCCESS = {"pass": "pass", "compiled": "compilation"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Labels and runtimes' messages must not drive the terminal, nor make an XML file invalid."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def explanation(result: Result) -> str:
    """The message, with the output and the invocation that it is about."""
    if not result.output:
        return result.full_message
    invocation = f", invocation {result.invocation}" if result.invocation else ""
    return f"output {result.output}{invocation}: {result.full_message}"


def describe(run: Run, result: Result) -> str:
    lines = [explanation(result)]
    lines += [f"| {line}" for line in result.log.splitlines()[-_LOG_LINES:] if line not in result.message]
    if result.known is not None:
        lines.append(f"known: {result.known}")
    lines.append(f"rerun: {rerun_command(run, result)}")
    details = textwrap.indent("\n".join(lines), "    ")
    return printable(f"{result.status} on {result.runtime}: {result.label}\n{details}")


def summary(run: Run) -> str:
    """The unexpected passes, a line for each runtime, and what these totals do not cover."""
    passes = [result for result in run.results if result.succeeded and result.known is not None]
    lines = listing(
        [f"unexpected {_SUCCESS[item.status]} on {item.runtime}: {item.label}  # {item.known}" for item in passes]
    )
    counts = collections.Counter((result.runtime, result.status) for result in run.results)
    known = collections.Counter(
        (result.runtime, result.succeeded) for result in run.results if result.known is not None
    )
    for name, version in run.runtimes.items():
        best = "compiled" if counts[name, "compiled"] else "pass"
        tally = [f"{counts[name, status]} {status}" for status in STATUSES if counts[name, status] or status == best]
        notes = [f"{known[name, False]} known"] if known[name, False] else []
        among = "passes" if best == "pass" else "successes"
        notes += [f"{known[name, True]} unexpected among the {among}"] if known[name, True] else []
        lines.append(f"{name}{version and f' ({version})'}: {'; '.join([', '.join(tally), *notes])}")
    return printable("\n".join(lines + notices(run)))


def gaps(run: Run) -> list[str]:
    """Sentences on the parts of a run that are missing."""
    lines = [f"The run is incomplete. {reason}" for reason in run.incomplete]
    if run.shard:
        lines.append(f"This is part of a run. Shards included: {run.shard}.")
    missing: dict[str, list[str]] = collections.defaultdict(list)
    for runtime, pieces in run.pieces.items():
        # The line above tells of the run's own shards.
        for part in missing_shards([replace(piece, run_shard=None) for piece in pieces] if run.shard else pieces):
            missing[part].append(runtime)
    return lines + listing([f"The results of {', '.join(names)} lack {part}." for part, names in missing.items()])


def notices(run: Run) -> list[str]:
    """What a reader of the totals must also know."""
    lines = gaps(run) + [line for name in run.runtimes for line in _failed_graphs(run, name)]
    compiled = collections.Counter(result.runtime for result in run.results if result.status == "compiled")
    lines += [f"No value was checked in the cases that {name} only compiled: {n}." for name, n in compiled.items()]
    lines += [_exactness(run, name) for name in run.runtimes if run.rounding]
    return lines + listing(run.left_out) + [f"No case passed on {name}." for name in run.runtimes_with_no_pass()]


def _failed_graphs(run: Run, runtime: str) -> list[str]:
    graphs = [
        item for item in run.results if item.runtime == runtime and item.fails_alone is not None and run.fails(item)
    ]
    lines = []
    if culprits := collections.Counter(item.fails_alone for item in graphs if item.fails_alone):
        counts = ", ".join(f"{name} {count}" for name, count in culprits.most_common())
        lines.append(f"Graphs on {runtime} that only repeat an operator's defect: {counts}.")
    if together := [item.label for item in graphs if not item.fails_alone]:
        lines.append(f"Graphs on {runtime} that fail while none of their operators fails alone: {len(together)}.")
        lines += [f"  {label}" for label in listing(together)]
    return lines


def _exactness(run: Run, runtime: str) -> str:
    compared = [result for result in run.results if result.runtime == runtime and result.status in ("pass", "wrong")]
    held = [result.status for result in compared if result.exact_integers]
    if not held:
        return f"No case on {runtime} was held to exact integers, so this run does not show that it is bit-exact."
    return (
        f"Held to exact integers on {runtime}: {len(held)} of {len(compared)} cases with a result, "
        f"of which {held.count('pass')} pass."
    )


def listing(lines: Sequence[str]) -> list[str]:
    """The first few."""
    return [*lines[:_LISTED], *([f"... and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else [])]
