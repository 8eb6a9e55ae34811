"""Sorts the cases that fail or are refused into groups, by what they share and the passing cases do not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opzip.report.facts import facts_of
from opzip.report.rules import Rules, meeting
from opzip.run.results import Result

_MOST_GROUPS = 8  # for one verdict of one subject
_VERBS = {
    "wrong": "is wrong",
    "unsupported": "is unsupported",
    "not_delegated": "is not delegated",
    "error": "gives an error",
    "crash": "crashes",
    "timeout": "times out",
}


@dataclass(frozen=True, slots=True)
class Pattern:
    subject: str  # the one operator under test, or else the set
    runtime: str
    status: str
    text: str  # "is wrong only when padding=SAME and strideW=2"
    cases: list[int]  # each is in one group for each runtime
    passing: tuple[int, int] | None = None  # how many of the subject's cases pass with its conditions, and without


def find_patterns(cases: Sequence[Sequence[Result]]) -> list[Pattern]:
    """`cases` has each case's results, of which the first describes it. The largest group comes first."""
    subjects = defaultdict(list)
    for number, results in enumerate(cases):
        if results:
            first = results[0]
            subjects[first.operators[0] if len(first.operators) == 1 else first.set_name].append(number)
    patterns = [pattern for subject, numbers in subjects.items() for pattern in _patterns_of(subject, numbers, cases)]
    return sorted(patterns, key=lambda pattern: -len(pattern.cases))


def _patterns_of(subject: str, numbers: Sequence[int], cases: Sequence[Sequence[Result]]) -> Iterator[Pattern]:
    passing: dict[str, int] = defaultdict(int)
    others: dict[tuple[str, str, str], int] = defaultdict(int)
    for bit, number in enumerate(numbers):
        for result in cases[number]:
            if not result.succeeded:
                others[result.runtime, result.status, result.fails_alone or ""] |= 1 << bit
            else:
                passing[result.runtime] |= 1 << bit
    needs_rules = any(passing[runtime] for runtime, _, _ in others)
    rules = Rules([facts_of(cases[number][0]) for number in numbers] if needs_rules else [])
    for (runtime, status, culprit), bad in sorted(others.items()):
        is_alone = sum(key[:2] == (runtime, status) for key in others) == 1
        groups = [(f"with {culprit}, which fails alone too", bad, None)] if culprit else None
        for text, members, evidence in groups or _groups(rules, bad, passing[runtime], is_alone):
            listed = [number for bit, number in enumerate(numbers) if members >> bit & 1]
            yield Pattern(subject, runtime, status, f"{_VERBS[status]} {text}", listed, evidence)


def _groups(rules: Rules, bad: int, good: int, is_alone: bool) -> Iterator[tuple[str, int, tuple[int, int] | None]]:
    """Takes out one group after another, so that an unrelated failure cannot hide what the others share."""
    left = bad
    for _ in range(_MOST_GROUPS):
        if not left or not (conditions := rules.explain(left, good)):
            break
        members, inside = meeting(conditions, left), meeting(conditions, good).bit_count()
        when = "only when" if is_alone and members == bad else "when"
        text = " and ".join(sorted(condition.text for condition in conditions))
        yield f"{when} {text}", members, (inside, good.bit_count() - inside)
        left -= members
    if left:
        yield ("with no shared cause found" if good else "and no case passes"), left, None
