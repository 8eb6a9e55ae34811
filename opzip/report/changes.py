"""How the verdicts of a run differ from those of an earlier one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opzip.archive.labels import bare_label
from opzip.errors import UsageError
from opzip.run.results import FAILING, SUCCESSES, Result, Run

KINDS = ("newly failing", "lost support", "fixed", "gained support", "other verdict", "added", "removed")
_REGRESSIONS = ("newly failing", "lost support")
_MOST_LISTED = 20

CaseKey = tuple[str, int]


@dataclass(frozen=True, slots=True)
class VerdictChange:
    kind: str
    case: CaseKey
    before: str | None  # the status; None for an added case
    result: Result  # the new one, or the old one of a removed case

    @property
    def after(self) -> str | None:
        return None if self.kind == "removed" else self.result.status

    @property
    def is_regression(self) -> bool:
        return self.kind in _REGRESSIONS and self.result.known is None


@dataclass(frozen=True)
class Comparison:
    changes: list[VerdictChange]
    unchanged: int
    notes: list[str]  # what else differs between the runs


def keyed(results: Sequence[Result]) -> Iterator[tuple[CaseKey, Result]]:
    """A key that a case keeps across runtimes, machines and folders. It counts a label that is in several archives."""
    seen: Counter[tuple[str, str]] = Counter()
    for result in sorted(results, key=lambda result: result.archive):
        label = bare_label(result.label)
        seen[label, result.runtime] += 1
        yield (label, seen[label, result.runtime]), result


def compare_runs(old: Run, new: Run) -> Comparison:
    shared = [runtime for runtime in new.runtimes if runtime in old.runtimes]
    if not shared:
        raise UsageError(
            f"The baseline ran on {', '.join(old.runtimes)} and these results on {', '.join(new.runtimes)}. "
            "Give a baseline with a runtime of the same name."
        )
    earlier = {(case, result.runtime): result for case, result in keyed(old.results) if result.runtime in shared}
    changes, unchanged = [], 0
    for case, result in keyed([result for result in new.results if result.runtime in shared]):
        before = earlier.pop((case, result.runtime), None)
        if before is None:
            changes.append(VerdictChange("added", case, None, result))
        elif before.status != result.status:
            changes.append(VerdictChange(_kind(before.status, result.status), case, before.status, result))
        else:
            unchanged += 1
    changes += [VerdictChange("removed", case, result.status, result) for (case, _), result in earlier.items()]
    changes.sort(key=lambda change: (KINDS.index(change.kind), change.case, shared.index(change.result.runtime)))
    return Comparison(changes, unchanged, list(_notes(old, new)))


def _kind(before: str, after: str) -> str:
    if after == "compiled" and before in ("pass", "wrong"):  # its values are no longer checked
        return "lost support" if before == "pass" else "other verdict"
    if after in SUCCESSES:
        return "fixed" if before in FAILING else "gained support"
    if after in FAILING:
        return "other verdict" if before in FAILING else "newly failing"
    return "lost support" if before in SUCCESSES else "other verdict"


def _notes(old: Run, new: Run) -> Iterator[str]:
    for runtime in {**new.runtimes, **old.runtimes}:
        if runtime not in old.runtimes:
            yield f"{runtime} is not in the baseline, so it is not compared."
        elif runtime not in new.runtimes:
            yield f"{runtime} is only in the baseline, so it is not compared."
        elif old.runtimes[runtime] != new.runtimes[runtime]:
            yield f"{runtime} went from version {old.runtimes[runtime]} to {new.runtimes[runtime]}."
    if old.tolerance != new.tolerance:
        yield f"The tolerance went from {old.tolerance} to {new.tolerance}."
    if old.rounding != new.rounding:
        yield f"The rounding went from {old.rounding or 'none'} to {new.rounding or 'none'}."


def format_comparison(comparison: Comparison) -> str:
    lines = []
    counts = Counter(change.kind for change in comparison.changes)
    for kind, count in counts.items():
        lines.append(f"{kind.capitalize()} ({count:,}):")
        for change in [change for change in comparison.changes if change.kind == kind][:_MOST_LISTED]:
            verdicts = " -> ".join(filter(None, (change.before, change.after)))
            known = " (known)" if change.after not in (None, *SUCCESSES) and change.result.known is not None else ""
            lines.append(f"  {change.result.label} on {change.result.runtime}: {verdicts}{known}")
        if count > _MOST_LISTED:
            lines.append(f"  and {count - _MOST_LISTED:,} more, which the HTML report lists")
    totals = [*(f"{count:,} {kind}" for kind, count in counts.items()), f"{comparison.unchanged:,} unchanged"]
    return "\n".join([*lines, *comparison.notes, f"Against the baseline: {', '.join(totals)}."])
