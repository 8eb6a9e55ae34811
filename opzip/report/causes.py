"""Failures grouped by what they seem to have in common, for the terminal."""

import collections
import re
from collections.abc import Iterable, Iterator

from opzip.archive.labels import case_id
from opzip.run.results import NOT_ALONE, Result, Run

MOST_LISTED = 25  # for each runtime
_MOST_NAMED = 3
_WIDTH = 110
_MUTE = ("wrong", "crash", "timeout")  # whose message is opzip's, and names no cause
# A number that stands alone is a size or a position. One as in int8, CONV_2D or pad.cc:77 is part of a name.
_VARYING = re.compile(r"\b0x[0-9a-f]+\b|\[[\d, -]*\]|(?<![\w.])(?<![a-z]:)-?\d[\d.]*(e[+-]?\d+)?\b")
_FOLDERS = re.compile(r"(?<![\w./-])/?([\w.-]+/)+(?=[\w-]+\.\w)")  # long, and a temporary one differs each time

Cause = tuple[str, str]  # a verdict, and what sets it apart


def cause_of(result: Result) -> Cause:
    """The runtime's own words where it has any, and else the operator."""
    message = result.message.removesuffix(NOT_ALONE).strip().partition("\n")[0]
    if result.status not in _MUTE:
        return result.status, _VARYING.sub("N", _FOLDERS.sub("", message))
    suspects = _suspects(result)
    subject = suspects[0] if len(suspects) == 1 else f"the set {result.set_name}"
    if result.status == "wrong":
        message = "values" if result.mismatch and result.mismatch.total else "type or shape"
    return result.status, f"{subject}: {message}"


def causes(run: Run, *, most: int | None = MOST_LISTED) -> Iterator[str]:
    """Of the results that fail the run, the largest group first."""
    groups: dict[str, dict[Cause, list[Result]]] = {name: {} for name in run.runtimes}
    for result in filter(run.fails, run.results):
        groups[result.runtime].setdefault(cause_of(result), []).append(result)
    for runtime, by_cause in groups.items():
        if sum(map(len, by_cause.values())) < 2:
            continue
        ranked = sorted(by_cause.items(), key=lambda item: -len(item[1]))
        yield f"Failures on {runtime} by cause, each with a case's id for --filter:"
        for (status, text), results in ranked[:most]:
            names = [result.dtype for result in results]
            if status not in _MUTE:
                names = [name for result in results for name in _suspects(result)]
            shown = text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."
            yield f"{len(results):7}  {case_id(results[0].label)}  {status}: {shown}{_commonest(names)}"
        if rest := [len(results) for _, results in ranked[most or len(ranked) :]]:
            yield f"{sum(rest):7}  with {len(rest)} more causes. See them all with --verbose or --html."


def _suspects(result: Result) -> tuple[str, ...]:
    return (result.fails_alone,) if result.fails_alone else result.operators


def _commonest(names: Iterable[str]) -> str:
    ranked = [name for name, _ in collections.Counter(filter(None, names)).most_common()]
    more = f" and {len(ranked) - _MOST_NAMED} more" if len(ranked) > _MOST_NAMED else ""
    return f" ({', '.join(ranked[:_MOST_NAMED])}{more})" if ranked else ""
