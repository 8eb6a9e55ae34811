import os
import signal

import pytest

from opzip.workers.pool import SEVERAL, Lost, Pool, Task, take_log, working_on


def halve(together, numbers):
    """Dies on every multiple of 7, in one of two ways."""
    for position, number in enumerate(numbers):
        working_on(SEVERAL if together else position)
        if number % 7 == 0:
            os._exit(0) if number % 2 else os.kill(os.getpid(), signal.SIGKILL)
        yield number / 2


def test_a_death_costs_its_item():
    tasks = [Task(halve, start == 11, range(start, start + 5), timeout=10) for start in (1, 6, 11, 16, 21)]
    with Pool(2) as pool:
        results = {number: "lost" if isinstance(result, Lost) else result for _, number, result in pool.run(tasks)}
    assert list(results.items()) == [(number, number / 2 if number % 7 else "lost") for number in range(1, 26)]


def chatter(_, items):
    for item in items:
        print("x" * 200_000, item)
        yield take_log()[-3:], len(take_log())


def test_a_log_larger_than_a_pipe_keeps_its_end_and_is_taken_once():
    with Pool(1) as pool:
        results = [result for _, _, result in pool.run([Task(chatter, None, range(10), timeout=10)])]
    assert results == [(f"x {item}", 0) for item in range(10)]


def invert(_, numbers):
    return (1 / number for number in numbers)


def test_an_exception_reaches_the_caller_with_its_traceback():
    with Pool(1) as pool, pytest.raises(ZeroDivisionError, match="in <genexpr>"):
        list(pool.run([Task(invert, None, [0], timeout=10)]))
