"""Counts what became of one set's grid points, and decides whether the set failed."""

import collections
import tempfile
from collections.abc import Iterator
from typing import Any

import orjson

from opzip.generate.job import Job, Outcome, Point, SetPlan


class Tally:
    def __init__(self, name: str, plan: SetPlan, job: Job, whole: bool, digests: dict[str, str]) -> None:
        """`whole` says that every grid point is tried. `digests` holds the labels of the whole run's cases."""
        self.name = name
        self.counts: collections.Counter[str] = collections.Counter()
        self.routes: collections.Counter[str] = collections.Counter()
        self.failures = [f"{name}: {plan.error}"] if plan.error else []
        self.disputes: list[str] = []
        self.cpus: set[str] = set()
        self.in_manifest = 0
        self.lost_cases = bool(plan.error)
        self._plan, self._job, self._whole, self._digests = plan, job, whole, digests
        self._tf_errors: dict[int, list[str]] = collections.defaultdict(list)
        self._repeats: collections.Counter[int] = collections.Counter()
        self._read: set[str] = set()
        self._unread: set[str] = set()
        self._rows = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, point: Point, outcome: Outcome) -> None:
        self._read |= outcome.read
        self._unread |= outcome.unread
        self.failures += [f"{point.label}: {flaw}" for flaw in outcome.flaws]
        if outcome.status != "written":
            self._add_unwritten(point, outcome)
            return
        self.cpus.add(outcome.cpu)
        self.routes[outcome.route] += 1
        for case in outcome.cases:
            self._add_row(case.label, case.confirmation, case.note, outcome.log)
            self.in_manifest += bool(case.manifest_line)
            if case.confirmation == "disputed":
                self.disputes.append(f"{case.label}: {case.note}")
            if self._job.strict and (twin := self._digests.setdefault(case.digest, case.label)) != case.label:
                self.failures.append(f"{case.label}: it has the same model and inputs as {twin}")

    def _add_unwritten(self, point: Point, outcome: Outcome) -> None:
        self._add_row(point.label, outcome.status, outcome.message, outcome.log)
        text = f"{point.label}: {outcome.message}"
        flags = self._job.flags
        if outcome.status == "tf_error":
            self._tf_errors[point.call].append(text)
        elif outcome.status == "repeated":
            self._repeats[point.call] += 1
            if self._job.strict:
                self.failures.append(text)
        elif outcome.status != "skipped" and (outcome.status != "known_bug" or flags.get("known_bugs_are_errors")):
            self.lost_cases = True
            if outcome.status not in ("converter_error", "known_bug") or not flags.get("ignore_converter_errors"):
                self.failures.append("\n".join(filter(None, [text, outcome.log])))

    def _add_row(self, label: str, outcome: str, message: str, log: str) -> None:
        self.counts[outcome] += 1
        self._rows.write(orjson.dumps([label, outcome, message.encode(errors="replace").decode(), log]) + b"\n")

    def close(self) -> None:
        """Adds the failures that only the whole set shows."""
        for call, expected in enumerate(self._plan.expected_tf_failures):
            errors = self._tf_errors[call]
            # Upstream counts a repeated grid point as a failure, and some files' numbers rely on that.
            as_expected = expected in (len(errors), len(errors) + self._repeats[call])
            if len(errors) > expected:
                self.lost_cases = True
                self.failures += errors
            if expected and not as_expected and (len(errors) > expected or self._whole):
                count = f"TensorFlow refused {len(errors)} grid points, but expected_tf_failures is {expected}."
                self.failures.append(f"{self.name}: {count}")
        if self._job.strict and self._whole and not self.lost_cases:
            self.failures += [
                f"{self.name}: nothing reads the parameter {key}" for key in sorted(self._unread - self._read)
            ]

    def rows(self) -> Iterator[Any]:
        """Each grid point's label, outcome, message and log. They can be read once."""
        with self._rows:
            self._rows.seek(0)
            yield from map(orjson.loads, self._rows)

    @property
    def written(self) -> int:
        return sum(self.counts[kind] for kind in ("confirmed", "unconfirmed", "disputed"))
