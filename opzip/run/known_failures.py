"""The file of failures that a team has accepted. Each line is `[[VERDICT on] RUNTIMES:] PATTERN  # reason`."""

import collections
import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opzip.errors import UsageError
from opzip.files import write_whole
from opzip.run.results import STATUSES, Result

FORMAT_VERSION = 1
_HEADER = [
    f"# opzip known failures, format {FORMAT_VERSION}",
    "# A line is `[RUNTIME:] PATTERN  # reason`. In a pattern, * stands for any text.",
]
_VERSION = re.compile(r"#\s*opzip known failures, format (\d{1,9})")
_LINE = re.compile(
    r"(?:(?:(?P<status>\w+)\s+on\s+)?(?P<runtimes>[^\s=*,]+?(?:,\s*[^\s=*,]+?)*)\s*:\s+(?=[^\s#]))?"
    r"(?P<pattern>\S+?):?(?:\s+#?\s*(?P<reason>.*))?"
)
_BRACKETED = r"[\1]"  # makes fnmatch take a character literally
_NO_REASON = "no reason given"
_REASON_LENGTH = 160


@dataclass(frozen=True, slots=True)
class Entry:
    """A line, for one of the runtimes that it names."""

    line: int  # from 1
    runtime: str | None
    pattern: str
    reason: str
    status: str | None = None  # the only verdict that it excuses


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
        scopes = [(runtime, status) for runtime in (result.runtime, None) for status in (result.status, None)]
        for scope in scopes:
            if literal := self._literal.get((*scope, result.label)):
                return literal
        key = result.runtime, result.status
        if key not in self._wildcards:
            entries = [item for item in self.entries if "*" in item.pattern and (item.runtime, item.status) in scopes]
            choices = [f"({fnmatch.translate(re.sub(r'([?[])', _BRACKETED, item.pattern))})" for item in entries]
            self._wildcards[key] = re.compile("|".join(choices)), entries
        expression, entries = self._wildcards[key]
        found = expression.match(result.label)
        return entries[found.lastindex - 1] if found and found.lastindex else None

    def update(self, results: Sequence[Result]) -> tuple[int, int]:
        """Rewrites the file, and returns how many lines were added and removed.

        Only a line for one case on one runtime that now passes is removed. Any other may cover cases that did not run.
        """
        added: dict[tuple[str, str], str] = {}
        fixed, needed = set(), set()
        runtimes_named = collections.Counter(entry.line for entry in self.entries)
        for result in results:
            entry = self.match(result)
            if result.status != "pass" and entry:
                needed.add(entry.line)
            elif result.status != "pass":
                reason = " ".join(f"{result.status}: {result.message}".split())[:_REASON_LENGTH].replace("\0", "")
                pattern = re.sub(r"\s|^#|:$", "*", result.label)
                added[result.runtime, result.label] = f"{result.runtime}: {pattern}  # {reason}"
            elif entry and entry.runtime and runtimes_named[entry.line] == 1 and "*" not in entry.pattern:
                fixed.add(entry.line)
        fixed -= needed
        kept = [line for number, line in enumerate(self._lines, 1) if number not in fixed]
        write_whole(self.path, "".join(f"{line}\n" for line in [*kept, *added.values()]).encode())
        return len(added), len(fixed)

    def _parse(self, number: int, line: str) -> list[Entry]:
        if (version := _VERSION.match(line)) and int(version[1]) > FORMAT_VERSION:
            raise UsageError(
                f"{self.path} has format {version[1]}, and this opzip reads up to {FORMAT_VERSION}. Upgrade opzip."
            )
        parts = None if line.startswith("#") else _LINE.fullmatch(line)
        if not parts:
            return []
        if parts["status"] not in (None, *STATUSES[1:]):
            raise UsageError(f"{self.path}:{number}: {parts['status']} is not one of {', '.join(STATUSES[1:])}.")
        runtimes: Sequence[str | None] = re.split(r",\s*", parts["runtimes"]) if parts["runtimes"] else [None]
        reason = parts["reason"] or _NO_REASON
        return [Entry(number, runtime, parts["pattern"], reason, parts["status"]) for runtime in runtimes]
