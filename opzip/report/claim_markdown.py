"""A support claim as Markdown."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from opzip import __version__
from opzip.files import write_whole
from opzip.report.claim import Claim
from opzip.report.terminal import printable

# An underscore between letters or digits is no markup. A colon, an at sign or "www." could begin a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def write_claim(path: Path, claim: Claim) -> None:
    write_whole(path, "".join(f"{line}\n" for line in _lines(claim)).encode())


def _lines(claim: Claim) -> Iterator[str]:
    yield from (f"# {_text(claim.title)}", "", f"Written by opzip {__version__}.", "")
    yield from (f"- {_text(term)}" for term in claim.terms)
    yield from (
        "",
        "A rank or an option is listed with the number of its cases that passed, or that only compiled.",
        "",
    )
    yield from (f"- **{verdict}**: {meaning}." for verdict, meaning in claim.legend.items())
    for table in claim.tables:
        yield from ("", f"## {_text(f'{table.runtime} {table.version}'.strip())}", "", f"Rows: {table.totals}.", "")
        yield from (_cells(claim.columns), _cells(["---"] * len(claim.columns)))
        yield from (_cells("<br>".join(map(_text, lines)) for lines in row.cells) for row in table.rows)


def _cells(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
