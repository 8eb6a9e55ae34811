"""Tells when a runtime has stopped working, as when a board dies."""

from collections.abc import Callable

from opzip.archive.selection import Selected
from opzip.run.results import BREAKDOWNS, Result

BETWEEN_CHECKS = 10


class Streak:
    """One runtime's latest errors, crashes and timeouts in a row.

    `limit` is how many end its run, and 0 for no end. With None, no count does, since a runtime may well fail whole
    sets: what ends the run is that the last case to succeed no longer does.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._witness: Selected | None = None
        self.results: list[Result] = []

    def add(self, case: Selected, result: Result) -> None:
        if result.succeeded:
            self._witness = case
        if result.status not in BREAKDOWNS:
            self.results.clear()
        elif result.known is None and not result.unreadable:
            self.results.append(result)

    def why_stop(self, try_again: Callable[[Selected], Result]) -> str | None:
        if self._limit == 0 or len(self.results) < (self._limit or BETWEEN_CHECKS):
            return None
        reason = f"{len(self.results)} cases in a row ended in an error, a crash or a timeout"
        if self._limit:
            return reason
        if self._witness:
            again = try_again(self._witness)
            if again.status in BREAKDOWNS and not again.unreadable:
                return f"{reason}, as did one that had succeeded before"
        elif all(result.status == "timeout" or result.unstarted for result in self.results):
            return f"{reason}, and none has succeeded"
        self.results.clear()
        return None
