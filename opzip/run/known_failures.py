"""The file of failures that a team has accepted."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path

from opzip.archive.labels import wildcard_expression
from opzip.errors import UsageError
from opzip.files import write_whole
from opzip.run.known_lines import Entry, format_line, parse_line
from opzip.run.results import FAILING, SHORTFALLS, Result

FORMAT_VERSION = 1
_HEADER = [
    f"# opzip known failures, format {FORMAT_VERSION}",
    "# A line is `[[VERDICT on] RUNTIME:] PATTERN  # reason`. In a pattern, * stands for any text.",
]
_VERSION = re.compile(r"#\s*opzip known failures, format (\d{1,9})")
_DISPROVED_BY = {"pass": SHORTFALLS, "compiled": tuple(status for status in SHORTFALLS if status != "wrong")}


class KnownFailures:
    def __init__(self, path: Path, lines: Sequence[str]) -> None:
        self.path, self._lines = path, lines
        self.entries = [entry for number, line in enumerate(lines, 1) for entry in self._parse(number, line.strip())]
        self._literal = {(entry.runtime, entry.status, entry.pattern): entry for entry in reversed(self.entries)}
        self._wildcards: dict[tuple[str, str], tuple[re.Pattern[str], list[Entry]]] = {}

    @classmethod
    def read(cls, path: Path) -> "KnownFailures":
        try:
            text = path.read_text("utf-8-sig")
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. --write_known_failures writes one.") from None
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        return cls(path, text.rstrip().split("\n"))

    @classmethod
    def read_or_start(cls, path: Path) -> "KnownFailures":
        return cls.read(path) if path.exists() and path.stat().st_size else cls(path, _HEADER)

    def match(self, result: Result) -> Entry | None:
        """The line that is this very label, or else the first that matches it."""
        if not result.judged:
            return None
        scopes = [(runtime, status) for runtime in (result.runtime, None) for status in (result.status, None)]
        # A success is unexpected if the case is listed by name, for whatever verdict it disproves.
        others = [(result.runtime, status) for status in _DISPROVED_BY.get(result.status, ())]
        for runtime, status in [*scopes, *others]:
            if literal := self._literal.get((runtime, status, result.label)):
                return literal
        key = result.runtime, result.status
        if key not in self._wildcards:
            entries = [item for item in self.entries if "*" in item.pattern and (item.runtime, item.status) in scopes]
            choices = [f"({wildcard_expression(item.pattern)})" for item in entries]
            self._wildcards[key] = re.compile("|".join(choices)), entries
        expression, entries = self._wildcards[key]
        found = expression.match(result.label)
        return entries[found.lastindex - 1] if found and found.lastindex else None

    def update(self, results: Sequence[Result], *, complete: bool = True) -> tuple[int, int]:
        """Rewrites the file, and returns how many lines were added and removed. An incomplete run removes none."""
        judged = [result for result in results if result.judged]
        unlisted = [result for result in judged if not result.succeeded and not self.match(result)]
        added = {(result.runtime, result.label, result.status): format_line(result) for result in unlisted}
        stale = self._stale_lines(judged) if complete else set()
        kept = [line for number, line in enumerate(self._lines, 1) if number not in stale]
        write_whole(self.path, "".join(f"{line}\n" for line in [*kept, *added.values()]).encode())
        return len(added), len(stale)

    def _stale_lines(self, results: Sequence[Result]) -> set[int]:
        """Only a line for one case on one runtime can be disproved. Any other may cover cases that did not run."""
        seen: dict[tuple[str | None, str], set[str]] = collections.defaultdict(set)
        for result in results:
            seen[result.runtime, result.label].add(result.status)
        by_line = collections.defaultdict(list)
        for entry in self.entries:
            by_line[entry.line].append(entry)
        stale = set()
        for line, entries in by_line.items():
            (runtime, pattern), *others = {(entry.runtime, entry.pattern) for entry in entries}
            excused = {status for entry in entries for status in ([entry.status] if entry.status else SHORTFALLS)}
            if excused == {"wrong"}:
                excused.add("compiled")  # which says nothing of values
            if excused & FAILING:  # a memory bug gives now one of these, now another
                excused |= FAILING
            verdicts = seen.get((runtime, pattern))
            if verdicts and not others and "*" not in pattern and not verdicts & excused:
                stale.add(line)
        return stale

    def _parse(self, number: int, line: str) -> list[Entry]:
        if (version := _VERSION.match(line)) and int(version[1]) > FORMAT_VERSION:
            raise UsageError(
                f"{self.path} has format {version[1]}, and this opzip reads up to {FORMAT_VERSION}. Upgrade opzip."
            )
        try:
            return parse_line(number, line)
        except ValueError as error:
            raise UsageError(f"{self.path}:{number}: {error}.") from None
