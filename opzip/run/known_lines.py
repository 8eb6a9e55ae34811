"""One line of a known-failures file: `[[VERDICTS on] RUNTIMES:] PATTERN  # reason`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from opzip.run.results import SHORTFALLS, Result
from opzip.tensors import DTYPES

_RUNTIME = r'"(?:[^"\\]|\\.)*"|[^\s=*,]+?'
_LINE = re.compile(
    r"(?:(?:(?P<statuses>\w+(?:,\s*\w+)*)\s+on\s+)?"
    # A plug-in's path may also stand alone with no quotes, whatever it holds.
    rf"(?:(?P<runtimes>(?:{_RUNTIME})(?:,\s*(?:{_RUNTIME}))*)|(?P<path>[^*#]+?\.py:\w+))\s*:\s+(?=[^\s#]))?"
    r"(?P<pattern>\S+?):?(?:\s+(?P<hash>#)?\s*(?P<reason>.*))?"
)
_PATTERN_LIKE = re.compile(r"^\*|\*[:,]?$|(\w+)/\1_|/\w+=")
_NO_REASON = "no reason given"
_REASON_LENGTH = 160


@dataclass(frozen=True, slots=True)
class Entry:
    """A line, for one of the runtimes and one of the verdicts that it names."""

    line: int  # from 1
    runtime: str | None
    pattern: str
    reason: str
    status: str | None = None  # the only verdict that it excuses


def parse_line(number: int, line: str) -> list[Entry]:
    """Raises ValueError for a line that might excuse more than its writer meant."""
    parts = None if line.startswith("#") else _LINE.fullmatch(line)
    if not parts:
        return []
    pattern, reason = parts["pattern"], parts["reason"] or _NO_REASON
    if parts["reason"] and not parts["hash"] and _may_be_mistyped(pattern, reason):
        raise ValueError(
            f"this reads as the pattern `{pattern}` with the reason `{reason}`. Write `[[VERDICT on] RUNTIME:] PATTERN"
            "  # reason`, with one pattern, no bullet or space in it, and # before the reason"
        )
    statuses: Sequence[str | None] = [None]
    if parts["statuses"]:
        statuses = re.split(r",\s*", parts["statuses"])
        if unknown := [status for status in statuses if status not in SHORTFALLS]:
            raise ValueError(f"{unknown[0]} is not one of {', '.join(SHORTFALLS)}")
    elif reason.startswith(tuple(f"{verdict}:" for verdict in SHORTFALLS)):  # where opzip 0.1.0 wrote the verdict
        statuses = [reason.partition(":")[0]]
    runtimes: Sequence[str | None] = [parts["path"]]
    if parts["runtimes"]:
        names = re.findall(rf"({_RUNTIME})(?:,\s*|$)", parts["runtimes"])
        runtimes = [json.loads(name) if name.startswith('"') else name for name in names]
    return [Entry(number, runtime, pattern, reason, status) for runtime in runtimes for status in statuses]


def _may_be_mistyped(pattern: str, reason: str) -> bool:
    """Whether a reason with no # before it could be the rest of the pattern, or another one."""
    words = re.split(r"\s#(?:\s|$)", reason)[0].split()
    if any(_PATTERN_LIKE.search(word) for word in words):
        return True
    return "*" in pattern and (
        not re.search(r"[^\W_]", pattern)
        or words != reason.split()
        or "=" in words[0]
        or reason.removeprefix("tf.").strip("'") in DTYPES
    )


def format_line(result: Result) -> str:
    """The line that excuses this verdict of this case on this runtime."""
    is_plain = re.fullmatch(r'[^\s=*,"]+', result.runtime)
    runtime = result.runtime if is_plain else json.dumps(result.runtime, ensure_ascii=False)
    pattern = re.sub(r"\s|^#|:$", "*", result.label)
    reason = " ".join(result.message.split())[:_REASON_LENGTH].replace("\0", "")
    return f"{result.status} on {runtime}: {pattern}  # {reason or _NO_REASON}"
