"""Progress on stderr: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from typing import Self

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, total: int | None, unit: str = "case") -> None:
        self._bar = tqdm(total=total, unit=unit, disable=None, leave=False)
        self._total, self._unit, self._done = total, unit, 0
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self) -> None:
        self._done += 1
        self._bar.update()
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            of_total = "" if self._total is None else f" of {self._total}"
            print(f"{self._done}{of_total} {self._unit}s", file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        """Prints to stdout without tearing the bar."""
        self._bar.write(text, file=sys.stdout)
        sys.stdout.flush()
