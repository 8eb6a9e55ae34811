"""Reads a profile's TOML file, and checks the names that people type."""

import hashlib
import math
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import orjson

from opzip.errors import UsageError, did_you_mean
from opzip.files import as_text
from opzip.model.options import BUILTIN_CODES, TYPE_CODES, VALUE_NAMES, defaults, option_text
from opzip.ops.table import RECORDS
from opzip.profiles.profile import REFUSABLE, Bounds, Choice, Profile

OPERATORS = frozenset({*BUILTIN_CODES, *(name for name, _ in RECORDS)} - {"CUSTOM"})
_BOUNDS = [item.name for item in fields(Bounds)]
_HEAD = ["name", "operators", "custom_operators", "limits"]
_KINDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list in brackets",
    dict: "a table",
}


def check_names(place: str, names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            folded = {_folded(item): item for item in known}
            hint = did_you_mean(folded[_folded(name)], [folded[_folded(name)]]) if _folded(name) in folded else ""
            hint = hint or did_you_mean(name, known) or did_you_mean(name.upper(), known)
            hint = hint or (f" Choose from {', '.join(sorted(known))}." if 0 < len(known) < 25 else "")
            raise UsageError(f"{place}: there is no {what} {name!r}.{hint}")


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def read_profile(path: Path) -> Profile:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read the profile {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    try:
        return _profile(table, as_text(path.stem))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _profile(table: dict[str, Any], stem: str) -> Profile:
    check_names("at the top", table, _HEAD + _BOUNDS, "key")
    if not table.keys() - {"name"}:
        raise UsageError("it says nothing of the target. Give it `operators` or `types`.")
    custom = frozenset(_items("custom_operators", table.get("custom_operators", []), str, least=0))
    known, operators = OPERATORS | custom, None
    if "operators" in table:
        operators = _names("operators", table["operators"], known, "operator") | custom
    elif custom:
        raise UsageError("custom_operators adds to `operators`, which is missing. List the builtin ones there.")
    common = _bounds("", {key: table[key] for key in _BOUNDS if key in table}, Bounds(), operators or known)
    own = {}
    for name, limits in _typed("limits", table.get("limits", {}), dict).items():
        check_names("limits", [name], known, "operator")
        if operators and name not in operators:
            raise UsageError(f"limits.{name}: {name} is not in `operators`. Add it there, or drop its limits.")
        own[name] = _bounds(f"limits.{name}.", _typed(f"limits.{name}", limits, dict), common, [name])
    title = _typed("name", table.pop("name", ""), str).strip() or stem
    digest = hashlib.sha256(orjson.dumps(table, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]
    return Profile(title, digest, operators, common, own)


def _bounds(prefix: str, table: dict[str, Any], inherited: Bounds, operators: Collection[str]) -> Bounds:
    _check_placing(prefix[:-1], table, _HEAD)
    check_names(prefix[:-1], table, _BOUNDS, "key")
    values: dict[str, Any] = {}
    for key, value in table.items():
        place = prefix + key
        if key.endswith("types"):
            values[key] = _names(place, value, TYPE_CODES, "type")
        elif key == "refuses":
            values[key] = _names(place, value, REFUSABLE, "trait", least=0)
        elif key == "ranks":
            values[key] = frozenset(_count(place, rank, 0) for rank in _items(place, value, int))
        elif key == "options":
            values[key] = {**inherited.options, **_options(place, _typed(place, value, dict), operators)}
        else:
            values[key] = _typed(place, value, bool) if key == "static_shapes" else _count(place, value, 1)
    return replace(inherited, **values)


def _check_placing(place: str, table: dict[str, Any], outer_keys: Collection[str]) -> None:
    if stray := next((key for key in table if key in outer_keys), None):
        raise UsageError(f"{place}: `{stray}` does not belong in this table. Move it above the table's heading.")


def _options(place: str, table: dict[str, Any], operators: Collection[str]) -> dict[str, Choice]:
    tables = sorted({record.options for (name, _), record in RECORDS.items() if name in operators and record.options})
    usual = {name: value for item in tables for name, value in defaults(item).items() if isinstance(value, int | float)}
    _check_placing(place, table, _HEAD + _BOUNDS)
    check_names(place, table, usual, "option")
    return {name: _choice(f"{place}.{name}", name, value, type(usual[name])) for name, value in table.items()}


def _choice(place: str, name: str, value: Any, kind: type) -> Choice:
    listed = value if isinstance(value, list) else [value]
    if name in VALUE_NAMES:
        return Choice(
            frozenset(f"{name}={item}" for item in _names(place, listed, VALUE_NAMES[name].values(), "value"))
        )
    if isinstance(value, dict) and kind is not bool:
        check_names(place, value, ("min", "max"), "key")
        ends = {key: _typed(f"{place}.{key}", end, kind) for key, end in value.items()}
        choice = Choice(None, ends.get("min", -math.inf), ends.get("max", math.inf))
        if not choice.least <= choice.most:
            raise UsageError(f"{place}: min is above max, so no value is left.")
        return choice
    return Choice(frozenset(option_text(name, kind(item)) for item in _items(place, listed, kind)))


def _names(place: str, value: Any, known: Collection[str], what: str, least: int = 1) -> frozenset[str]:
    check_names(place, _items(place, value, str, least), known, what)
    return frozenset(value)


def _items(place: str, value: Any, kind: type, least: int = 1) -> list[Any]:
    if len(_typed(place, value, list)) < least:
        raise UsageError(f"{place} is empty, which takes nothing. Fill it, or drop it to take everything.")
    return [_typed(f"each item of {place}", item, kind) for item in value]


def _count(place: str, value: Any, least: int) -> int:
    if _typed(place, value, int) < least:
        raise UsageError(f"{place} must be {least} or more, not {value}.")
    return int(value)


def _typed(place: str, value: Any, kind: type) -> Any:
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise UsageError(f"{place} must be {_KINDS[kind]}, not {str(value)[:40]!r}.")
    if isinstance(value, int) and abs(value) >= 1 << 63:
        raise UsageError(f"{place} is too large for TOML. Give a smaller number.")
    return value
