"""Which part of a whole zip an archive is, and which parts a collection of them lacks."""

import collections
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opzip.workers.shards import Shard

_MOST_NAMED = 8
_SUFFIXES = re.compile(r"(\.shard-\d+-of-\d+)?(\.partial)?(\.zip)?$")


@dataclass(frozen=True)
class Piece:
    """An archive, or the part of it that one job ran. Shards are written as I/N."""

    whole: str  # the name of the whole zip, less `.zip`
    seed: int | None = None
    shard: str | None = None  # that of `generate`
    holders: tuple[int, ...] = ()  # the shards that have a part of this zip. Older archives do not say
    filled: int | None = None  # how many shards have a part of any zip, if not all do
    run_shard: str | None = None

    @classmethod
    def of(cls, path: Path, header: dict[str, Any]) -> "Piece":
        if not header.get("shard"):
            return cls(",".join(header.get("sets", ())) or whole_name(path), header.get("seed"))
        split = header.get("shards", {})
        return cls.from_json({"whole": whole_name(path), "seed": header.get("seed"), "shard": header["shard"], **split})

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Piece":
        known = {name: fields[name] for name in cls.__dataclass_fields__ if name in fields}
        piece = cls(**{**known, "holders": tuple(map(int, known.get("holders", ())))})
        for shard in filter(None, (piece.shard, piece.run_shard)):
            parse_shard(shard)
        return piece


def shard_name(file_name: str, shard: Shard | None) -> str:
    """Shards may share a folder, so each has names of its own."""
    name = Path(file_name)
    return f"{name.stem}.shard-{shard.number}-of-{shard.count}{name.suffix}" if shard else file_name


def whole_name(path: Path) -> str:
    return _SUFFIXES.sub("", path.name)


def parse_shard(text: str) -> Shard:
    number, count = map(int, text.split("/"))
    return Shard(number, count)


def missing_shards(pieces: Iterable[Piece]) -> list[str]:
    """What these lack to be whole, as in "shard 2/2 of the zips". It is empty if nothing is missing."""
    generations: dict[tuple[int | None, int], list[tuple[int, Piece]]] = collections.defaultdict(list)
    runs: dict[tuple[str, int | None, str | None, int], set[int]] = collections.defaultdict(set)
    for piece in pieces:
        if piece.shard:
            shard = parse_shard(piece.shard)
            generations[piece.seed, shard.count].append((shard.number, piece))
        if piece.run_shard:
            shard = parse_shard(piece.run_shard)
            runs[piece.whole, piece.seed, piece.shard, shard.count].add(shard.number)
    missing = []
    for (_, count), members in generations.items():
        # A small set has no zip in some shards, so a generation is first judged as a whole.
        filled = max(piece.filled or count for _, piece in members)
        if absent := absent_shards({number for number, _ in members}, count, filled):
            missing.append(f"shard {absent} of the zips")
            continue
        held = {(piece.whole, number) for number, piece in members}
        wanted = {(piece.whole, number) for _, piece in members for number in piece.holders}
        missing += [shard_name(f"{whole}.zip", Shard(number, count)) for whole, number in sorted(wanted - held)]
    for (whole, _, generated, count), numbers in runs.items():
        if absent := absent_shards(numbers, count):
            missing.append(f"shard {absent} of the run of {whole}{f' (its shard {generated})' if generated else ''}")
    return list(dict.fromkeys(missing))


def absent_shards(numbers: Collection[int], count: int, last: int | None = None) -> str:
    """Those from 1 to `last` that are not among `numbers`, as in "2/4, 3/4"."""
    last = last or count
    named = [number for number in range(1, min(last, len(numbers) + _MOST_NAMED) + 1) if number not in numbers]
    more = last - len(numbers) - len(named)
    return ", ".join(f"{number}/{count}" for number in named) + (f" and {more} more" if more > 0 else "")
