"""The one worker pool, in which a crash or a hang costs only the item that caused it.

A task is a generator function `function(context, items)` that yields one result per item, in order. Before it
touches an item it calls `working_on(position)`, which notes where to lay the blame and restarts the time limit.
"""

import collections
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Self

from opzip.workers.inside import SEVERAL, Task, take_log, working_on
from opzip.workers.processes import Death, Lost, Worker, start_fork_server

__all__ = ["SEVERAL", "Lost", "Pool", "Task", "take_log", "working_on"]


class Pool:
    """Workers are forked from a server that has imported `preload`, so replacing one takes milliseconds."""

    def __init__(self, jobs: int, preload: Sequence[str] = ()) -> None:
        self.jobs = jobs
        self.cpu_seconds = 0.0  # spent in tasks that finished
        self._scratch = tempfile.TemporaryDirectory(prefix="opzip-")
        self._environment = start_fork_server(preload)
        self._threads = ThreadPoolExecutor(jobs)  # each watches one worker, whatever the caller is busy with
        self._workers: dict[int, Worker] = {}  # by thread
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers.values():
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        while self._workers:
            self._workers.popitem()[1].close()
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
            except Death as death:
                queue.extendleft(reversed(_around_culprit(task, death)))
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
        except Death as death:
            first, lost = _around_culprit(task, death)[0]
            return [lost] if lost else self.run_once(first)

    def submit(self, task: Task) -> Future[Any]:
        return self._threads.submit(lambda: self._own_worker().run(task))

    def _own_worker(self) -> Worker:
        thread = threading.get_ident()
        if thread in self._workers and not self._workers[thread].alive:
            with self._lock:
                dead = self._workers.pop(thread)
            dead.close()
        if thread not in self._workers:
            worker = Worker(self._scratch.name, self._environment)
            with self._lock:
                self._workers[thread] = worker
        if self._closed:
            raise CancelledError
        return self._workers[thread]


def _around_culprit(task: Task, death: Death) -> list[tuple[Task, Lost | None]]:
    """What to run in place of a task that killed its worker."""
    items = task.items
    blamed = death.position if len(items) > 1 else 0
    parts: list[tuple[Sequence[Any], Lost | None]]
    if blamed == SEVERAL:
        parts = [(items[: len(items) // 2], None), (items[len(items) // 2 :], None)]
    else:
        parts = [(items[:blamed], None), (items[blamed : blamed + 1], death.lost), (items[blamed + 1 :], None)]
    return [(replace(task, items=part), outcome) for part, outcome in parts if part]
