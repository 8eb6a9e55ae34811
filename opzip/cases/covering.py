"""Covering designs: a few points of a grid, in which the values of any few axes still meet in every combination."""

import functools
from collections import Counter
from collections.abc import Mapping
from itertools import combinations, product
from typing import Any

from opzip.cases.grid import checked_axes
from opzip.errors import UsageError

Choice = tuple[int, int]  # an axis, and a position on it


def covering(grid: Mapping[Any, Any], strength: int = 2) -> dict[Any, Any]:
    """A grid of one coupled axis, which holds every combination of values of any `strength` axes of `grid`."""
    if not isinstance(grid, Mapping):
        raise UsageError("covering takes one grid: a dict that maps each name to a list of values.")
    if not isinstance(strength, int) or strength < 1:
        raise UsageError(f"The strength is {strength!r}. Give how many axes must meet: 2 covers every pair of values.")
    axes = checked_axes(grid)
    if len(axes) <= strength or not all(rows for _, rows in axes):
        return {keys if len(keys) > 1 else keys[0]: rows for keys, rows in axes}
    columns = [rows if len(keys) > 1 else [(value,) for value in rows] for keys, rows in axes]
    points = [
        tuple(value for column, position in zip(columns, positions, strict=True) for value in column[position])
        for positions in _design(tuple(map(len, columns)), strength)
    ]
    return {tuple(key for keys, _ in axes for key in keys): points}


@functools.cache
def _design(sizes: tuple[int, ...], strength: int) -> list[list[int]]:
    """Greedy: a point starts from a combination that is missing, and each further axis adds as many as it can."""
    choices = [[(axis, position) for position in range(size)] for axis, size in enumerate(sizes)]
    longest_first = sorted(choices, key=len, reverse=True)
    missing = dict.fromkeys(frozenset(met) for axes in combinations(longest_first, strength) for met in product(*axes))
    wanted = Counter(choice for met in missing for choice in met)
    used: Counter[Choice] = Counter()
    point: list[Choice] = []

    def worth(choice: Choice) -> tuple[int, int, int]:
        gain = sum(frozenset([*others, choice]) in missing for others in combinations(point, strength - 1))
        return gain, wanted[choice], -used[choice]

    points = []
    while missing:
        point[:] = max(missing, key=lambda met: sum(wanted[choice] for choice in met))
        for axis in longest_first:
            if not any(choice in point for choice in axis):
                point.append(max(axis, key=worth))
        for met in map(frozenset, combinations(point, strength)):
            if met in missing:
                del missing[met]
                wanted.subtract(met)
        used.update(point)
        points.append([position for _, position in sorted(point)])
    return points
