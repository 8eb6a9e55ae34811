import os
import signal
import time

from pebble.pool.process import TaskManager

from opzip.workers.pool import SEVERAL, Lost, Pool, Task, working_on


def halve(together, numbers):
    """Dies on every multiple of 7, in one of two ways."""
    for position, number in enumerate(numbers):
        working_on(SEVERAL if together else position)
        if number % 7 == 0:
            os._exit(0) if number % 2 else os.kill(os.getpid(), signal.SIGKILL)
        yield number / 2


def test_a_death_costs_its_item_even_when_messages_are_read_late(monkeypatch):
    acknowledge = TaskManager.task_start
    monkeypatch.setattr(TaskManager, "task_start", lambda *arguments: (time.sleep(0.05), acknowledge(*arguments)))
    tasks = [Task(halve, start == 11, range(start, start + 5), timeout=10) for start in (1, 6, 11, 16, 21)]
    with Pool(2) as pool:
        results = {number: "lost" if isinstance(result, Lost) else result for _, number, result in pool.run(tasks)}
    assert list(results.items()) == [(number, number / 2 if number % 7 else "lost") for number in range(1, 26)]
