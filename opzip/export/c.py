"""C99 sources: constant arrays, a table of cases, and a checker."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from opzip.export.selection import Chosen
from opzip.export.sources import Constants, case_data, obstacle, render

__all__ = ["obstacle", "write"]


def write(cases: Iterable[Chosen], folder: Path) -> None:
    numbers = itertools.count()
    for group, members in itertools.groupby(cases, lambda chosen: chosen.group):
        constants = Constants()
        data = (case_data(chosen, next(numbers), constants) for chosen in members)
        render("set.c", folder / f"set_{group}.c", cases=data)
    render("opzip_cases.c", folder / "opzip_cases.c", count=next(numbers))
    render("opzip.h", folder / "opzip.h")
