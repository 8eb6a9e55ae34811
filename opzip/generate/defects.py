"""The record of runtimes' defects in op_tests/defects, and what it claims of the catalogue's cases."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import op_tests
from opzip.archive.labels import wildcard_expression
from opzip.cases.claims import Claims
from opzip.errors import UsageError
from opzip.generate.job import Job

FOLDER = Path(op_tests.__file__).resolve().parent / "defects"
ANY = "any"  # the verdict of a kernel that touches stray memory
FAILURES = ("wrong", "error", "crash", "timeout", ANY)
_REFUSALS = ("unsupported", "not_delegated")
_KERNELS = {"litert-reference": "reference", "litert": "optimized"}


@dataclass(frozen=True)
class Defect:
    """docs/findings.md describes the fields."""

    file: str
    name: str
    runtimes: Sequence[str]
    operators: str
    summary: str
    verdict: str
    detail: str = ""
    varies: str = ""
    case: str = ""
    expected: str = ""
    actual: str = ""
    patterns: Sequence[str] = ()
    rank: int = 0

    def __post_init__(self) -> None:
        if self.verdict not in FAILURES + _REFUSALS:
            raise ValueError(f"its verdict is none of {', '.join(FAILURES + _REFUSALS)}")
        if isinstance(self.runtimes, str) or isinstance(self.patterns, str):
            raise ValueError("its runtimes and its patterns must be lists")
        if self.verdict in FAILURES and not self.case:
            raise ValueError("it has no case")

    def shows_in(self, label: str) -> bool:
        return bool(self._expression.match(label))

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile("|".join(map(wildcard_expression, self.patterns or [self.case])))


def read_defects(folder: Path = FOLDER) -> list[Defect]:
    defects = []
    for path in sorted(folder.glob("*.toml"), key=lambda path: path.stem):
        place = str(path)
        try:
            for name, fields in tomllib.loads(path.read_text("utf-8-sig")).items():
                place = f"{path}: [{name}]"
                defects.append(Defect(path.stem, name, **fields))
        except (TypeError, ValueError) as error:
            raise UsageError(f"{place}: {error}.") from None
    return defects


def is_catalogue(job: Job) -> bool:
    """The record says nothing of other op files, though their labels may match its patterns."""
    return all(map(_is_in_catalogue, job.op_files or ()))


@cache
def _is_in_catalogue(path: str) -> bool:
    return Path(path).resolve().parent == FOLDER.parent


def with_defects(claims: Claims, label: str) -> Claims:
    """Adds what is on record for this case of the catalogue."""
    for defect in _of_builtin_kernels():
        if not defect.shows_in(label):
            continue
        if defect.verdict in FAILURES:
            claims = replace(claims, litert_wrong=claims.litert_wrong or defect.summary)
        elif "litert" in defect.runtimes:
            claims = replace(claims, unrunnable=defect.summary)
        if defect.verdict in ("crash", "timeout", ANY):
            unsafe = [_KERNELS[runtime] for runtime in defect.runtimes if runtime in _KERNELS]
            claims = replace(claims, litert_crashes=[*claims.litert_crashes, *unsafe])
    return claims


@cache
def _of_builtin_kernels() -> list[Defect]:
    return [defect for defect in read_defects() if _KERNELS.keys() & defect.runtimes]
