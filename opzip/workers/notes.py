"""What a worker and the pool both see of its work. It is kept outside the worker, so it outlasts a crash."""

import contextlib
import fcntl
import mmap
import os
import select
import time
from multiprocessing.connection import Connection
from pathlib import Path

LOG_BYTES = 8192
_PIPE_BYTES = 1 << 20  # at most
_POSITION, _DEADLINE, _LOGGED = range(3)


class Notes:
    """The item at work, its deadline, and the end of what was printed to the pipe `printed`."""

    def __init__(self, folder: Path, printed: Connection) -> None:
        self.printed = printed
        os.set_blocking(printed.fileno(), False)
        self._waiting = select.poll()
        self._waiting.register(printed, select.POLLIN)
        with (folder / "shared").open("a+b") as file:
            file.truncate(24)
            self._shared = memoryview(mmap.mmap(file.fileno(), 24)).cast("d")
        self._log = os.open(folder / "log", os.O_RDWR | os.O_CREAT)

    def close(self) -> None:
        self._shared.release()
        self.printed.close()
        os.close(self._log)

    def allow(self, seconds: float, position: int) -> None:
        # In this order, and read in the other, an item is never seen with the deadline of the one before.
        self._shared[_DEADLINE] = time.monotonic() + seconds
        self._shared[_POSITION] = position

    def position_and_seconds_left(self) -> tuple[int, float]:
        now = time.monotonic()
        return int(self._shared[_POSITION]), self._shared[_DEADLINE] - now

    def drain(self) -> None:
        """Moves what waits in the pipe to the log, which keeps only its end. Left to the worker if it is doing so."""
        with contextlib.suppress(BlockingIOError, PermissionError):
            fcntl.lockf(self._log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._shared[_LOGGED] = True  # before the pipe is empty
            os.pwrite(self._log, self._tail(), 0)
            fcntl.lockf(self._log, fcntl.LOCK_UN)

    def take_log(self) -> str:
        if not self._waiting.poll(0) and not self._shared[_LOGGED]:
            return ""
        fcntl.lockf(self._log, fcntl.LOCK_EX)
        tail = self._tail()
        os.ftruncate(self._log, 0)
        self._shared[_LOGGED] = False
        fcntl.lockf(self._log, fcntl.LOCK_UN)
        return tail.decode(errors="replace").strip()

    def _tail(self) -> bytes:
        tail = os.pread(self._log, LOG_BYTES, 0)
        with contextlib.suppress(BlockingIOError):
            tail += os.read(self.printed.fileno(), _PIPE_BYTES)
        return tail[-LOG_BYTES:]
