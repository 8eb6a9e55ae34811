"""Refuses a generation that would replace a file which is not an earlier generation's."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote

from opzip.archive.index import MANIFEST, MODEL_SUFFIX, PARTIAL_SUFFIX
from opzip.archive.pieces import shard_name
from opzip.archive.read import Archive
from opzip.errors import UsageError
from opzip.generate.driver import Request

_LONGEST_TEXT = 16 << 20


def check_replaceable(request: Request, *, with_index: bool) -> None:
    def place(name: str) -> Path:
        return request.folder / shard_name(name, request.shard)

    zips = [path for name in request.zips for path in (place(name), place(name).with_suffix(PARTIAL_SUFFIX))]
    foreign = [path for path in zips if _holds_something(path) and not _is_test_archive(path)]
    if with_index and not request.filter:
        page, sums = place("index.html"), place("SHA256SUMS")
        own_page = text if re.search(r"<title>opzip: \d+ sets</title>", text := _text(page)) else ""
        if _holds_something(page) and not own_page:
            foreign.append(page)
        if _holds_something(sums) and not _lists_only_ours(sums, {path.name for path in zips}, own_page):
            foreign.append(sums)
    if foreign:
        more = f" and {len(foreign) - 3} more" if len(foreign) > 3 else ""
        raise UsageError(
            f"This would replace {', '.join(map(str, foreign[:3]))}{more}, which opzip cannot tell for its own output. "
            "Move or delete that, or choose another OUTPUT_PATH."
        )


def check_archive_destination(path: Path) -> None:
    """For a command that writes one zip, named by --output."""
    if _holds_something(path) and not _is_test_archive(path):
        raise UsageError(f"--output would replace {path}, which is not an archive of tests. Choose another name.")


def _holds_something(path: Path) -> bool:
    return os.path.exists(path) and (not path.is_file() or path.stat().st_size > 0)


def _is_test_archive(path: Path) -> bool:
    """Ours or upstream's. Other zips can have a manifest or an index too."""
    if not path.is_file():
        return False
    try:
        archive = Archive(path)
        if archive.header is not None:
            archive.entries()
            return True
        if not archive.member(MANIFEST).strip():  # upstream's, when every conversion failed
            return archive.has("report.html")
        return archive.has(archive.case(0).stem + MODEL_SUFFIX)
    except UsageError:
        return False


def _lists_only_ours(sums: Path, upcoming: Collection[str], own_page: str) -> bool:
    lines = [re.fullmatch(r"[0-9a-f]{64}  ([^/]+\.zip)", line) for line in _text(sums).splitlines()]
    return bool(lines) and all(
        line and (line[1] in upcoming or f'"{quote(line[1])}"' in own_page or _is_test_archive(sums.parent / line[1]))
        for line in lines
    )


def _text(path: Path) -> str:
    readable = path.is_file() and path.stat().st_size <= _LONGEST_TEXT
    return path.read_text("utf-8", errors="replace") if readable else ""
