"""Finds a few conditions that pick out bad cases from good ones. A set of cases is a mask, with a bit for each."""

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

_MOST_CONDITIONS = 4
_MOST_VALUES = 4
_SPARE_BITS = 2  # of evidence, beyond what the best of all the conditions would show by chance


class Condition(NamedTuple):
    text: str
    cases: int


def meeting(conditions: Iterable[Condition], cases: int) -> int:
    return functools.reduce(operator.and_, (condition.cases for condition in conditions), cases)


class Rules:
    def __init__(self, facts: Sequence[Mapping[str, str]]) -> None:
        self._by_key: dict[str, dict[str, int]] = {}
        for number, case in enumerate(facts):
            bit = 1 << number
            for key, value in case.items():
                masks = self._by_key.setdefault(key, {})
                masks[value] = masks.get(value, 0) | bit
        plainest: dict[int, Condition] = {}
        for condition in self._simple_conditions():
            plainest.setdefault(condition.cases, condition)
        self._simple = list(plainest.values())
        self._least_gain = math.log2(len(self._simple) or 1) + _SPARE_BITS

    def explain(self, bad: int, good: int) -> list[Condition]:
        """Conditions that many of `bad` meet, and few of `good`. None, where chance could account for them."""
        steps = list(self._narrow(bad, good))
        chosen = [condition for condition, _ in steps]
        # A long list of values that few cases share says no more than their labels.
        if meeting(chosen, good) or len(chosen) > meeting(chosen, bad).bit_count():
            chosen = chosen[: next((i for i, (_, gain) in enumerate(steps) if gain < self._least_gain), len(steps))]
        for condition in chosen[::-1]:
            others = [other for other in chosen if other is not condition]
            if meeting(others, good) == meeting(chosen, good):
                chosen = others
        for position in range(len(chosen)):
            chosen[position] = self._plainest_in_place_of(chosen, position, bad | good)
        return chosen

    def _plainest_in_place_of(self, chosen: list[Condition], position: int, cases: int) -> Condition:
        picked, by_others = meeting(chosen, cases), meeting(chosen[:position] + chosen[position + 1 :], cases)
        return next((other for other in self._simple if other.cases & by_others == picked), chosen[position])

    def _narrow(self, bad: int, good: int) -> Iterator[tuple[Condition, float]]:
        """Greedy, by FOIL's gain in bits. A condition may drop bad cases only on strong evidence."""
        pool = self._simple
        for _ in range(_MOST_CONDITIONS):
            if not good:
                return
            pool = [condition for condition in pool if condition.cases & bad]
            best, most, before = None, 0.0, _surprise(bad.bit_count(), good.bit_count())
            for condition in [*pool, *self._lists_of_values(bad)]:
                kept = (condition.cases & bad).bit_count()
                gain = kept * (before - _surprise(kept, (condition.cases & good).bit_count()))
                if gain > most and (gain >= self._least_gain or kept == bad.bit_count()):
                    best, most = condition, gain
            if best is None:
                return
            yield best, most
            bad, good = bad & best.cases, good & best.cases

    def _simple_conditions(self) -> Iterator[Condition]:
        """The plainest first."""
        for key, masks in self._by_key.items():
            yield from (Condition(f"{key}={value}", cases) for value, cases in masks.items())
        for key, masks in self._by_key.items():
            rest = having = sum(masks.values())
            if all(value.isdecimal() for value in masks):
                for value in sorted(masks, key=int)[:-1]:
                    rest -= masks[value]
                    yield Condition(f"{key}>{value}", rest)
            for value, cases in masks.items():
                if cases.bit_count() > 1:
                    yield Condition(f"{key}\N{NOT EQUAL TO}{value}", having - cases)

    def _lists_of_values(self, bad: int) -> Iterator[Condition]:
        for key, masks in self._by_key.items():
            seen = {value: cases for value, cases in masks.items() if cases & bad}
            # Values seen once each are a list of the cases, not something that they share.
            if 1 < len(seen) <= _MOST_VALUES and all((cases & bad).bit_count() > 1 for cases in seen.values()):
                yield Condition(f"{key} is one of {{{', '.join(sorted(seen))}}}", sum(seen.values()))


def _surprise(bad: int, good: int) -> float:
    return math.log2(1 + good / bad)
