"""What a generation says at its end: on the terminal, and in the files that describe a whole folder."""

import collections
import hashlib
from collections.abc import Mapping, Sequence

from opzip.archive.index import PARTIAL_SUFFIX
from opzip.archive.pieces import shard_name
from opzip.files import write_whole
from opzip.generate.driver import Request, WrittenZip
from opzip.generate.pages import render
from opzip.versions import tool_versions

_LINES_PER_SET = 10


def print_summary(zips: Sequence[WrittenZip], import_errors: Sequence[str], seconds: float, verbose: bool) -> bool:
    """Returns whether the run succeeded."""
    tallies = [tally for written in zips for tally in written.tallies]
    for tally in tallies:
        for kind, lines in (("disputed", tally.disputes), ("FAILED", tally.failures)):
            shown = lines if verbose or kind == "disputed" else lines[:_LINES_PER_SET]
            for line in shown:
                print(f"{kind} {line}")
            if len(shown) < len(lines):
                print(
                    f"{kind} {tally.name}: and {len(lines) - len(shown)} more; see the zip's report, or pass --verbose"
                )
    for error in import_errors:
        print(f"FAILED {error}")
    in_place = [written for written in zips if written.is_written]
    for written in in_place:
        if any(tally.written for tally in written.tallies) and not any(tally.in_manifest for tally in written.tallies):
            print(
                f"{written.path} has an empty manifest, which upstream's reader takes for an error: "
                "it could judge none of these cases rightly. Use `opzip run` on this zip."
            )
        if written.partial:
            kept = " The whole archive beside it is kept." if written.path.name.endswith(PARTIAL_SUFFIX) else ""
            print(f"{written.path} is partial: {written.partial}.{kept}")
    counts = sum((tally.counts for tally in tallies), collections.Counter[str]())
    routes = sum((tally.routes for tally in tallies), collections.Counter[str]())
    where = in_place[0].path if len(in_place) == 1 else f"{len(in_place)} zips"
    failed = [tally.name for tally in tallies if tally.failures]
    print(f"Wrote {sum(tally.written for tally in tallies)} cases to {where} in {seconds:.1f} s: {_counts(counts)}.")
    if routes:
        print(f"Routes: {_counts(routes)}.")
    if failed:
        print(f"Failed sets: {', '.join(failed)}.")
    return not failed and not import_errors


def write_folder_index(request: Request, zips: Sequence[WrittenZip], summaries: Mapping[str, str]) -> None:
    """SHA256SUMS and a page over the sets. A filtered run leaves those of the whole run alone."""
    in_place = [written for written in zips if written.is_written]
    if request.filter or not in_place:
        return
    lines = []
    for written in in_place:
        with written.path.open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {written.path.name}\n")
    sums = shard_name("SHA256SUMS", request.shard)
    write_whole(request.folder / sums, "".join(lines).encode())
    page = render("index.html.jinja", zips=in_place, summaries=summaries, tools=tool_versions(), sums=sums)
    write_whole(request.folder / shard_name("index.html", request.shard), "".join(page).encode())


def _counts(counts: collections.Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"
