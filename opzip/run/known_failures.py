"""The file of failures that a team has accepted. Each line is `[RUNTIME:] PATTERN  # reason`."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opzip.errors import UsageError
from opzip.files import write_whole
from opzip.run.results import Result

FORMAT_VERSION = 1
_HEADER = [
    f"# opzip known failures, format {FORMAT_VERSION}",
    "# A line is `[RUNTIME:] PATTERN  # reason`. In a pattern, * stands for any text.",
]
_VERSION = re.compile(r"#\s*opzip known failures, format (\d{1,9})")
_LINE = re.compile(r"(?:(?P<runtime>[^\s=*]+?)\s*:\s+(?=[^\s#]))?(?P<pattern>\S+?):?(?:\s+#?\s*(?P<reason>.*))?")
_BRACKETED = r"[\1]"  # makes fnmatch take a character literally
_NO_REASON = "no reason given"
_REASON_LENGTH = 160


@dataclass(frozen=True, slots=True)
class Entry:
    line: int  # from 1
    runtime: str | None
    pattern: str
    reason: str


class KnownFailures:
    def __init__(self, path: Path, lines: Sequence[str]) -> None:
        self.path, self._lines = path, lines
        self.entries = [entry for number, line in enumerate(lines, 1) if (entry := self._parse(number, line.strip()))]
        self._literal = {(entry.runtime, entry.pattern): entry for entry in reversed(self.entries)}
        self._wildcards: dict[str, tuple[re.Pattern[str], list[Entry]]] = {}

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
        literal = self._literal.get((result.runtime, result.label)) or self._literal.get((None, result.label))
        if literal:
            return literal
        if result.runtime not in self._wildcards:
            entries = [item for item in self.entries if "*" in item.pattern and item.runtime in (None, result.runtime)]
            choices = [f"({fnmatch.translate(re.sub(r'([?[])', _BRACKETED, item.pattern))})" for item in entries]
            self._wildcards[result.runtime] = re.compile("|".join(choices)), entries
        expression, entries = self._wildcards[result.runtime]
        found = expression.match(result.label)
        return entries[found.lastindex - 1] if found and found.lastindex else None

    def update(self, results: Sequence[Result]) -> tuple[int, int]:
        """Rewrites the file, and returns how many lines were added and removed.

        Only a line for one case on one runtime that now passes is removed. Any other may cover cases that did not run.
        """
        added: dict[tuple[str, str], str] = {}
        fixed, needed = set(), set()
        for result in results:
            entry = self.match(result)
            if result.status != "pass" and entry:
                needed.add(entry.line)
            elif result.status != "pass":
                reason = " ".join(f"{result.status}: {result.message}".split())[:_REASON_LENGTH].replace("\0", "")
                pattern = re.sub(r"\s|^#|:$", "*", result.label)
                added[result.runtime, result.label] = f"{result.runtime}: {pattern}  # {reason}"
            elif entry and entry.runtime and "*" not in entry.pattern:
                fixed.add(entry.line)
        fixed -= needed
        kept = [line for number, line in enumerate(self._lines, 1) if number not in fixed]
        write_whole(self.path, "".join(f"{line}\n" for line in [*kept, *added.values()]).encode())
        return len(added), len(fixed)

    def _parse(self, number: int, line: str) -> Entry | None:
        if (version := _VERSION.match(line)) and int(version[1]) > FORMAT_VERSION:
            raise UsageError(
                f"{self.path} has format {version[1]}, and this opzip reads up to {FORMAT_VERSION}. Upgrade opzip."
            )
        parts = None if line.startswith("#") else _LINE.fullmatch(line)
        return parts and Entry(number, parts["runtime"], parts["pattern"], parts["reason"] or _NO_REASON)
