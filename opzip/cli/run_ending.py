"""What `opzip run` and `opzip log` write and print at the end, however it came."""

from collections.abc import Sequence
from pathlib import Path

from opzip.cli import common
from opzip.report.causes import MOST_LISTED, causes
from opzip.report.files import writers
from opzip.report.terminal import listing, printable, summary
from opzip.run.known_failures import KnownFailures
from opzip.run.outputs import write_each
from opzip.run.results import Result, Run

_NO_VERDICT = {
    "unreadable": "could not be read",
    "unstarted": "found a runtime that did not start again",
    "unlogged": "have no verdict",
}


def conclude(
    run: Run, files: dict[str, Path], updated: KnownFailures | None, doubtful: Sequence[Result], *, verbose: bool
) -> None:
    """Files come first, since nobody may be reading the terminal. `doubtful` results become no known failures."""
    for marker, what in _NO_VERDICT.items():
        if lost := [result for result in run.results if getattr(result, marker)]:
            run.incomplete.append(f"{len(lost)} of its cases {what}: {lost[0].message.rstrip('.')}.")
    lines = []

    def update_known_failures() -> None:
        if updated:
            left_out = set(map(id, doubtful))
            sure = [result for result in run.results if id(result) not in left_out]
            added, removed = updated.update(sure, complete=not run.incomplete)
            lines.append(f"{updated.path}: {added} lines added, {removed} removed")

    try:
        with common.uninterrupted():
            write_each([*writers(run, files), update_known_failures])
    finally:
        print(*map(printable, [*causes(run, most=None if verbose else MOST_LISTED), *lines]), summary(run), sep="\n")
    if run.incomplete and run.fingerprint and not any(result.unreadable for result in run.results):
        print("To go on from here, run the same command with --resume.")
    if doubtful:
        print("If the runtime is working, --stop_after 0 lets it go on.")


def say_which_lines_are_unused(run: Run, known: KnownFailures) -> None:
    """Only a run of everything can tell."""
    if run.shard or run.pieces or run.left_out or run.incomplete or not all(item.judged for item in run.results):
        return
    used = {(entry.line, entry.runtime) for entry in map(known.match, run.results) if entry}
    in_play = {(entry.line, entry.runtime): entry for entry in known.entries if entry.runtime in (None, *run.runtimes)}
    unused = [entry for key, entry in in_play.items() if key not in used]
    for line in listing([f"{known.path}:{entry.line}: no case used {entry.pattern}" for entry in unused]):
        print(printable(line))
