"""Splits work evenly and deterministically across CI jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    count: int

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def select(self, items: Sequence[Item]) -> Sequence[Item]:
        """Every N-th item, so that a slow set is spread over all shards."""
        return items[self.number - 1 :: self.count]
