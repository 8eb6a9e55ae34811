"""The parameter values that a set's failing cases share, and that its passing cases on the same runtime do not."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from opzip.run.results import FAILING, SHORTFALLS, SUCCESSES, Result

_MOST_CONDITIONS = 4
_MOST_VALUES = 3
# Short of a full explanation, a condition has to rule out this share of the passing cases that are left.
_LEAST_SHARE = 0.25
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
    set_name: str
    runtime: str
    statuses: tuple[str, ...]
    text: str  # "fails only when padding=SAME and stride=2"
    count: int  # of the cases with those statuses, all of which meet the conditions
    passing_inside: int  # the passing cases that meet them too
    passing_outside: int


@dataclass(frozen=True, slots=True)
class _Condition:
    text: str
    values: int  # how many it allows
    choices: int  # how many the parameter takes
    excluded: frozenset[int]  # the passing cases that do not meet it


def find_patterns(results: Iterable[Result]) -> list[Pattern]:
    groups: dict[tuple[str, str], dict[str, list[Result]]] = {}
    for result in results:
        groups.setdefault((result.set_name, result.runtime), {}).setdefault(result.status, []).append(result)
    return [pattern for key in sorted(groups) for pattern in _patterns_of(*key, groups[key])]


def _patterns_of(set_name: str, runtime: str, by_status: dict[str, list[Result]]) -> Iterator[Pattern]:
    passing = [result.parameters for status in SUCCESSES for result in by_status.get(status, [])]
    present = [status for status in SHORTFALLS if status in by_status]
    failing = tuple(status for status in present if status in FAILING)

    def pattern(verb: str, statuses: tuple[str, ...]) -> Iterator[Pattern]:
        cases = [result.parameters for status in statuses for result in by_status[status]]
        if conditions := _explain(cases, passing):
            outside = len(_excluded(conditions))
            text = f"{verb} only when {' and '.join(sorted(condition.text for condition in conditions))}"
            yield Pattern(set_name, runtime, statuses, text, len(cases), len(passing) - outside, outside)

    together = list(pattern("fails", failing))
    yield from together
    # A crash and a wrong value often have two causes, which have nothing in common.
    apart = len(failing) > 1 and (not together or together[0].passing_inside)
    for status in present:
        if apart or status not in FAILING:
            yield from pattern(_VERBS[status], (status,))


def _explain(cases: Sequence[dict[str, str]], passing: Sequence[dict[str, str]]) -> list[_Condition]:
    """A few conditions that every one of `cases` meets, and as few of `passing` as can be."""
    if not cases or not passing:
        return []
    candidates = [condition for key in sorted(cases[0]) if (condition := _condition(key, cases, passing))]
    chosen = _choose(candidates, len(passing), 0)
    # One case shares all its values with itself, so a long list of them says no more than its label.
    if len(_excluded(chosen)) == len(passing) and len(chosen) <= (_MOST_CONDITIONS if len(cases) > 1 else 2):
        return chosen
    return _choose(candidates, len(passing), _LEAST_SHARE)[:_MOST_CONDITIONS] if len(cases) > 2 else []


def _choose(candidates: Sequence[_Condition], passing: int, least_share: float) -> list[_Condition]:
    """Greedy, and plain explanations first: one value before several, and a parameter with few choices."""
    chosen: list[_Condition] = []
    left = set(range(passing))
    for pool in ([condition for condition in candidates if condition.values == 1], candidates):
        while pool:
            best = max(pool, key=lambda condition: (len(condition.excluded & left), -condition.choices))
            if len(best.excluded & left) < max(1, least_share * len(left)):
                break
            chosen.append(best)
            left -= best.excluded
    for condition in chosen[::-1]:
        others = [other for other in chosen if other is not condition]
        if condition.excluded <= _excluded(others):
            chosen = others
    return chosen


def _excluded(conditions: Iterable[_Condition]) -> frozenset[int]:
    return frozenset().union(*(condition.excluded for condition in conditions))


def _condition(key: str, cases: Sequence[dict[str, str]], passing: Sequence[dict[str, str]]) -> _Condition | None:
    counts = Counter(case.get(key) for case in cases)
    if None in counts or (len(counts) > 1 and min(counts.values()) < 2):
        return None  # values seen once each are a list of the cases, not something that they share
    excluded = frozenset(number for number, case in enumerate(passing) if case.get(key) not in counts)
    others = {passing[number].get(key) for number in excluded}
    if len(counts) > 2 and len(others) == 1 and None not in others:
        text = f"{key}\N{NOT EQUAL TO}{_unquoted(*others)}"
    elif len(counts) <= _MOST_VALUES:
        values = sorted(map(_unquoted, counts))
        text = f"{key}={values[0]}" if len(values) == 1 else f"{key} is one of {{{', '.join(values)}}}"
    else:
        return None
    return _Condition(text, len(counts), len(counts) + len(others), excluded)


def _unquoted(value: object) -> str:
    return re.sub(r"^'([A-Za-z_]\w*)'$", r"\1", str(value))
