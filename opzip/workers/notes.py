"""What a worker and the pool both see of its work. It is kept outside the worker, so it outlasts a crash."""

import contextlib
import fcntl
import mmap
import os
import time
from multiprocessing.connection import Connection
from pathlib import Path

LOG_BYTES = 8192
_PIPE_BYTES = 1 << 20  # at most


class Notes:
    """The item at work, its deadline, and the end of what was printed to the pipe `printed`."""

    def __init__(self, folder: Path, printed: Connection) -> None:
        self.printed = printed
        os.set_blocking(printed.fileno(), False)
        with (folder / "clock").open("a+b") as clock:
            clock.truncate(16)
            self._clock = memoryview(mmap.mmap(clock.fileno(), 16)).cast("d")
        self._log = os.open(folder / "log", os.O_RDWR | os.O_CREAT)

    def close(self) -> None:
        self._clock.release()
        self.printed.close()
        os.close(self._log)

    def allow(self, seconds: float, position: int) -> None:
        # In this order, and read in the other, an item is never seen with the deadline of the one before.
        self._clock[1] = time.monotonic() + seconds
        self._clock[0] = position

    def position_and_seconds_left(self) -> tuple[int, float]:
        now = time.monotonic()
        return int(self._clock[0]), self._clock[1] - now

    def drain(self) -> None:
        """Moves what waits in the pipe to the log, which keeps only its end. Left to the worker if it is doing so."""
        with contextlib.suppress(BlockingIOError, PermissionError):
            fcntl.lockf(self._log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.pwrite(self._log, self._tail(), 0)
            fcntl.lockf(self._log, fcntl.LOCK_UN)

    def take_log(self) -> str:
        fcntl.lockf(self._log, fcntl.LOCK_EX)
        if tail := self._tail():
            os.ftruncate(self._log, 0)
        fcntl.lockf(self._log, fcntl.LOCK_UN)
        return tail.decode(errors="replace").strip()

    def _tail(self) -> bytes:
        tail = os.pread(self._log, LOG_BYTES, 0)
        with contextlib.suppress(BlockingIOError):
            tail += os.read(self.printed.fileno(), _PIPE_BYTES)
        return tail[-LOG_BYTES:]
