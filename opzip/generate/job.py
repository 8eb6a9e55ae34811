"""What passes between the command and its workers. Nothing here imports TensorFlow, so the command never does."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from opzip.archive.write import PackedCase

Status = Literal[
    "written", "repeated", "skipped", "tf_error", "converter_error", "known_bug", "error", "crash", "timeout"
]

_WORKER = "opzip.generate.worker"
PRELOAD = [_WORKER]


@dataclass(frozen=True)
class Job:
    op_files: dict[str, bytes] | None  # path and content, or None for the built-in catalogue
    flags: dict[str, bool] = field(default_factory=dict)  # those that sets see as `options`
    seed: int = 0
    samples: int = 1
    batched: bool = True
    strict: bool = False
    verbose: bool = False


@dataclass(frozen=True)
class Point:
    set_name: str
    call: int  # which of the set's declarations it belongs to
    index: int
    label: str
    stem: str
    repeated: bool
    draw: int = 0  # how many times its data has been found poor


@dataclass(frozen=True)
class Catalogue:
    summaries: dict[str, str]  # the first line of each set's docstring
    errors: list[str]  # of op files that did not import


@dataclass(frozen=True)
class SetPlan:
    points: list[Point]
    expected_tf_failures: list[int]  # for each declaration
    error: str = ""
    has_direct_models: bool = False
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    """What became of one grid point."""

    status: Status
    message: str = ""
    log: str = ""
    cases: Sequence[PackedCase] = ()  # several, if its samples differ in shape
    flaws: Sequence[str] = ()  # what --strict refuses
    poor_data: bool = False  # other random data may mend all that a strict run holds against it
    unread: frozenset[str] = frozenset()
    read: frozenset[str] = frozenset()
    route: str = ""  # "batched", "plain" or "direct"
    cpu: str = ""
    noise: str = ""  # TensorFlow's own output, under --verbose


@dataclass(frozen=True)
class WorkerStep:
    """A function of `opzip.generate.worker`, by name, so that sending it imports nothing."""

    name: str

    def __call__(self, job: Job, items: Sequence[Any]) -> Iterator[Any]:
        yield from getattr(importlib.import_module(_WORKER), self.name)(job, items)
