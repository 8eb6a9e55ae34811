"""The one worker pool, in which a crash or a hang costs only the item that caused it.

A task is a generator function `function(context, items)` that yields one result per item, in order. Before it
touches an item it calls `working_on(position)`, which notes where to lay the blame and restarts the time limit.
"""

import collections
import contextlib
import fcntl
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pebble

from opzip.workers.processes import start_processes

SEVERAL = -1  # the blame for work on many items at once, which is found by bisection
_RESULT_BYTES_PER_TASK = 32 << 20
_LOG_BYTES = 8192


@dataclass(frozen=True)
class Task:
    function: Callable[[Any, Sequence[Any]], Iterator[Any]]
    context: Any
    items: Sequence[Any]
    timeout: float  # seconds between two calls of `working_on`
    # A task hands back what it has after this long, or once its results' `nbytes` grow large; the rest is queued anew.
    patience: float = float("inf")


@dataclass(frozen=True)
class Lost:
    """Stands for the result of an item that killed its worker."""

    timed_out: bool
    message: str
    log: str


class Pool:
    """Workers are forked from a server that has imported `preload`, so replacing one takes milliseconds."""

    def __init__(self, jobs: int, preload: Sequence[str] = ()) -> None:
        self.jobs = jobs
        self.cpu_seconds = 0.0  # spent in tasks that finished
        self._scratch = tempfile.TemporaryDirectory(prefix="opzip-")
        self._workers = start_processes(jobs, [__name__, *preload], _start_worker, self._scratch.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.stop()
        self._workers.join()
        self._scratch.cleanup()

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any, Any]]:
        """Yields (task, item, result or Lost) in order. An exception that a task raises is raised here."""
        fresh = iter(tasks)
        queue: collections.deque[tuple[Task, Future[Any] | Lost | None]] = collections.deque()
        while True:
            while len(queue) < 3 * self.jobs and (upcoming := next(fresh, None)):
                queue.append((upcoming, None))
            if not queue:
                return
            for position in range(min(len(queue), 3 * self.jobs)):
                if queue[position][1] is None:
                    queue[position] = queue[position][0], self.submit(queue[position][0])
            task, pending = queue.popleft()
            assert pending is not None
            try:
                results, seconds = ([pending], 0) if isinstance(pending, Lost) else pending.result()
            except pebble.ProcessExpired as death:
                queue.extendleft(reversed(self._around_culprit(task, death)))
                continue
            self.cpu_seconds += seconds
            done = len(results)
            starts = range(done, len(task.items), done)
            queue.extendleft((replace(task, items=task.items[start : start + done]), None) for start in starts[::-1])
            for item, result in zip(task.items, results, strict=False):
                yield task, item, result

    def run_once(self, task: Task) -> list[Any]:
        """The results of as many of the first items as one worker hands back in one go."""
        try:
            return list(self.submit(task).result()[0])
        except pebble.ProcessExpired as death:
            first, lost = self._around_culprit(task, death)[0]
            return [lost] if lost else self.run_once(first)

    def submit(self, task: Task) -> Future[Any]:
        return self._workers.schedule(_execute, (task,))

    def _around_culprit(self, task: Task, death: Any) -> list[tuple[Task, Lost | None]]:
        """What to run in place of a task that killed its worker."""
        notes = Path(self._scratch.name, str(death.pid))
        blamed = int(notes.with_suffix(".blame").read_bytes()) if len(task.items) > 1 else 0
        items = task.items
        parts: list[tuple[Sequence[Any], Lost | None]]
        if blamed == SEVERAL:
            parts = [(items[: len(items) // 2], None), (items[len(items) // 2 :], None)]
        else:
            timed_out = death.exitcode == -signal.SIGALRM
            message = f"no result after {task.timeout:g} s" if timed_out else describe_exit(death.exitcode)
            with notes.with_suffix(".log").open("rb") as log:
                lost = Lost(timed_out, message, _tail(log.fileno()))
            parts = [(items[:blamed], None), (items[blamed : blamed + 1], lost), (items[blamed + 1 :], None)]
        return [(replace(task, items=part), outcome) for part, outcome in parts if part]


def describe_exit(code: int) -> str:
    return f"killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code % 256}"


class _Worker:
    """This process's state, if it is a worker."""

    blame: int | None = None
    log: int | None = None
    timeout = 0.0


def working_on(position: int) -> None:
    """Blames `items[position]`, or SEVERAL, for a crash from now on, and restarts the time limit."""
    if _Worker.blame is not None:
        os.pwrite(_Worker.blame, b"%12d" % position, 0)
        signal.setitimer(signal.ITIMER_REAL, _Worker.timeout)


def take_log() -> str:
    """What this worker, native code included, has printed since the last call."""
    if _Worker.log is None:
        return ""
    sys.stdout.flush()
    sys.stderr.flush()
    text = _tail(_Worker.log)
    if os.lseek(_Worker.log, 0, os.SEEK_END):
        os.ftruncate(_Worker.log, 0)
    return text


def _tail(descriptor: int) -> str:
    size = os.lseek(descriptor, 0, os.SEEK_END)
    return os.pread(descriptor, _LOG_BYTES, max(0, size - _LOG_BYTES)).decode(errors="replace").strip() if size else ""


def _start_worker(scratch: str) -> None:
    notes = Path(scratch, str(os.getpid()))
    _Worker.blame = os.open(notes.with_suffix(".blame"), os.O_WRONLY | os.O_CREAT)
    _Worker.log = os.open(notes.with_suffix(".log"), os.O_RDWR | os.O_CREAT | os.O_APPEND)
    os.dup2(_Worker.log, 1)
    os.dup2(_Worker.log, 2)
    tempfile.tempdir = scratch  # so that what a killed worker leaves is removed with the pool
    # The default actions end the process even inside native code, where a Python handler would never run.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _die_with_parent()


def _die_with_parent() -> None:
    """When the parent's end of their pipe closes, the kernel sends SIGIO, which ends even a worker that hangs."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)


def _execute(task: Task) -> tuple[list[Any], float]:
    cpu_start, deadline = time.process_time(), time.monotonic() + task.patience
    _Worker.timeout = task.timeout
    working_on(SEVERAL)
    take_log()
    results, size = [], 0
    try:
        with contextlib.closing(task.function(task.context, task.items)) as produced:  # type: ignore[type-var]
            for result in produced:
                results.append(result)
                size += getattr(result, "nbytes", 0)
                if size > _RESULT_BYTES_PER_TASK or time.monotonic() > deadline:
                    break
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return results, time.process_time() - cpu_start
