"""The findings as one JSON-ready document, and that document as text."""

import collections
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from opzip.coverage.faults import Fault, neutral_value
from opzip.coverage.harmless import why_harmless
from opzip.coverage.survey import Survey, Use
from opzip.coverage.trials import CATCHES, EXACT_INTEGERS, WRONG_VALUES, Catch
from opzip.model.options import OptionsTable
from opzip.ops.table import find_record

Summary = dict[str, Any]
Outcomes = dict[Fault, Catch]

_NO_CASE = "no usable case takes this path"


def summarize(
    found: Survey, registered: dict[str, list[int]], outcomes: Outcomes | None, arithmetic: Outcomes | None
) -> Summary:
    builtins: dict[str, list[Use]] = collections.defaultdict(list)
    for use in sorted(found.uses, key=lambda use: use.operator):
        if not use.is_custom:
            builtins[use.operator].append(use)
    versions = {name: sorted({use.version for use in uses}) for name, uses in builtins.items()}
    tables = {name: _tables(name, uses) for name, uses in builtins.items()}
    return {
        "cases": found.cases,
        "disputed": found.disputed,
        "operators": {
            "covered": [name for name in registered if name in builtins],
            "missing": [name for name in registered if name not in builtins],
            "unregistered": [name for name in builtins if name not in registered],
            "custom": sorted({use.operator for use in found.uses if use.is_custom}),
        },
        "kernels": sorted({use.kernel for use in found.uses}),
        "pairs": sorted({pair for use in found.uses for pair in use.pairs}),
        "versions": {
            name: {"covered": seen, "registered": registered.get(name, [])} for name, seen in versions.items()
        },
        "options": {name: values for name, used in tables.items() if (values := _option_values(used))},
        "options_never_set": {name: fields for name, used in tables.items() if (fields := _never_set(name, used))},
        "faults": None if outcomes is None else _faults(outcomes, "no case with it passes on LiteRT"),
        "slips": None if arithmetic is None else _faults(arithmetic, _NO_CASE),
    }


def covered(summary: Summary) -> dict[str, set[str]]:
    """What `--require` can ask for, by kind."""
    operators = summary["operators"]
    return {
        "operators": {*operators["covered"], *operators["unregistered"], *operators["custom"]},
        "kernels": set(summary["kernels"]),
        "faults": {name for key in ("faults", "slips") if summary[key] for name in summary[key]["caught"]},
    }


def _tables(operator: str, uses: list[Use]) -> set[OptionsTable]:
    """Where no case has options, the defaults of the operator's table."""
    tables = {use.options for use in uses if use.options}
    record = find_record(operator)
    return tables or ({OptionsTable.of(record.options)} if record and record.options else set())


def _option_values(tables: set[OptionsTable]) -> dict[str, list[Any]]:
    values = collections.defaultdict(set)
    for options in tables:
        for field, value in options.fields:
            values[field].add(value.decode(errors="replace") if isinstance(value, bytes) else value)
    return {field: sorted(seen, key=lambda value: (value is not None, value)) for field, seen in sorted(values.items())}


def _never_set(operator: str, tables: set[OptionsTable]) -> dict[str, str | None]:
    """The fields that are always at their default, each with the reason if that is so for every type."""
    is_set: dict[str, bool] = collections.defaultdict(bool)
    for options in tables:
        for field, value in options.fields:
            is_set[field] |= value != neutral_value(options.table, field, value)
    fields = sorted(field for field in is_set if not is_set[field])
    return {field: _harmless_for_every_type(operator, field) for field in fields}


def _harmless_for_every_type(operator: str, field: str) -> str | None:
    reasons = {why_harmless(Fault(operator, dtype, "ignores", field)) for dtype in ("float32", "int8", "int16")}
    return reasons.pop() if len(reasons) == 1 else None


def _faults(outcomes: Outcomes, if_untried: str) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {"caught": {}, "explained": {}, "unexplained": {}}
    for fault, outcome in outcomes.items():
        if outcome.caught_by:
            groups["caught"][str(fault)] = {"by": outcome.caught_by, "case": outcome.case}
        elif reason := why_harmless(fault):
            groups["explained"][str(fault)] = reason
        elif outcome.passed:
            groups["unexplained"][str(fault)] = f"every case still passes ({outcome.passed} tried)"
        else:
            groups["unexplained"][str(fault)] = if_untried
    return groups


def describe(summary: Summary, *, details: bool) -> Iterator[str]:
    """The holes, and then the totals, where a long listing leaves them in sight."""
    operators, faults = summary["operators"], summary["faults"]
    if details:
        yield from _details(summary)
    yield from _section("Operators with no case", _wrapped(operators["missing"]))
    holes = {
        name: [key for key, why in unset.items() if not why] for name, unset in summary["options_never_set"].items()
    }
    yield from _section(
        "Option fields that no case sets", [f"{name}: {', '.join(fields)}" for name, fields in holes.items() if fields]
    )
    if faults:
        by_reason = collections.defaultdict(list)
        for fault, reason in faults["explained"].items():
            by_reason[reason].append(fault)
        for reason, explained in by_reason.items():
            yield from _section(f"Missed, since {reason}", explained)
        yield from _section("Missed and unexplained", [f"{name}: {why}" for name, why in faults["unexplained"].items()])
    if arithmetic := summary["slips"]:
        yield from _section("Slips that are missed", _missed_by_site(arithmetic["unexplained"]))
    yield from (f"{name:15}{text}" for name, text in _totals(summary))


def _missed_by_site(unexplained: dict[str, str]) -> list[str]:
    slips = collections.defaultdict(list)
    for name, why in unexplained.items():
        operator, dtype, verb, subject, *path = name.split()
        slips[" ".join([operator, dtype, *path])].append(why if why == _NO_CASE else f"{verb} {subject}")
    return [f"{site}: {', '.join(dict.fromkeys(names))}" for site, names in slips.items()]


def _totals(summary: Summary) -> Iterator[tuple[str, str]]:
    operators, versions = summary["operators"], summary["versions"].values()
    yield (
        "cases",
        f"{summary['cases']}" + (f" ({summary['disputed']} disputed left out)" if summary["disputed"] else ""),
    )
    others = "".join(f", {len(operators[kind])} {kind}" for kind in ("unregistered", "custom") if operators[kind])
    count = len(operators["covered"])
    yield "operators", f"{count} of LiteRT's {count + len(operators['missing'])}{others}"
    yield "kernels", str(len(summary["kernels"]))
    untyped = {pair.rpartition("\t")[0] for pair in summary["pairs"]}
    yield "pairs", f"{len(untyped)}, or {len(summary['pairs'])} by the type between them"
    seen = sum(len({*item["covered"]} & {*item["registered"]}) for item in versions)
    yield "versions", f"{seen} of the {sum(len(item['registered']) for item in versions)} that these operators have"
    fields = [values for options in summary["options"].values() for values in options.values()]
    unset = sum(map(len, summary["options_never_set"].values()))
    yield "option values", f"{sum(map(len, fields))} in {len(fields)} fields, of which {unset} are never set"
    for key, known_ways in (("faults", CATCHES), ("slips", (WRONG_VALUES, EXACT_INTEGERS))):
        if faults := summary[key]:
            ways = collections.Counter(catch["by"] for catch in faults["caught"].values())
            yield f"{key} caught", f"{ways.total()} ({', '.join(f'{ways[way]} by {way}' for way in known_ways)})"
            harmless, rest = len(faults["explained"]), len(faults["unexplained"])
            yield f"{key} missed", f"{harmless + rest} ({harmless} make no difference, {rest} unexplained)"


def _details(summary: Summary) -> Iterator[str]:
    lines = collections.defaultdict(list)
    for kernel in summary["kernels"]:
        name, inputs, outputs = kernel.split("\t")
        lines[name].append(f"{inputs or 'none'} -> {outputs or 'none'}")
    for name, versions in summary["versions"].items():
        lines[name].append(f"versions: {versions['covered']} of {versions['registered']}")
        lines[name] += [f"{field}: {values}" for field, values in summary["options"].get(name, {}).items()]
    for name, items in lines.items():
        yield from _section(name, items)


def _wrapped(words: Iterable[str]) -> list[str]:
    return textwrap.wrap(" ".join(words), 116)


def _section(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *(f"  {line}" for line in lines), ""] if lines else []
