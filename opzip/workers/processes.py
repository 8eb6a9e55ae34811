"""Starts pebble's process pool, mended where it would lose track of a worker that died."""

import multiprocessing.context
import multiprocessing.forkserver
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pebble
from pebble.pool.process import PoolManager

_LONGEST_SOCKET_FOLDER = 64


def start_processes(count: int, preload: Sequence[str], start: Callable[[str], None], argument: str) -> Any:
    """Each is forked from a server that has imported `preload`, and first calls `start(argument)`."""
    context: Any = _Context()
    context.set_forkserver_preload(list(preload))
    usual_environment = _start_fork_server()
    pebble.CONSTS.sleep_unit = 0.02
    pool = pebble.ProcessPool(count, 0, _start_process, (usual_environment, start, argument), context)
    pool._pool_manager = _OrderedManager(pool._context, context)
    return pool


class _Process(multiprocessing.context.ForkServerProcess):
    @property
    def exitcode(self) -> int | None:
        """Never 0, which pebble takes for a worker that retired, and so waits for its task forever."""
        return 256 if super().exitcode == 0 else super().exitcode


class _Context(multiprocessing.context.ForkServerContext):
    Process = _Process


class _OrderedManager(PoolManager):
    """Reads all that a dead worker sent before handling its death, or pebble blames the wrong task or loses one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._deaths: list[Any] = []

    def handle_worker_expiration(self, expiration: Any) -> None:
        self._deaths.append(expiration)

    def process_next_message(self, timeout: float) -> None:
        channel: Any = self.worker_manager.pool_channel
        while self._deaths:
            death = self._deaths.pop(0)
            while channel.poll(0):
                super().process_next_message(0)
            super().handle_worker_expiration(death)
        super().process_next_message(timeout)


def _start_fork_server() -> dict[str, str | None]:
    """Returns the usual values of the variables that only the server's start needs."""
    needed = {
        "PYTHONHASHSEED": "0",  # an op file may iterate over a set
        "OPENBLAS_NUM_THREADS": "1",  # the pool is the parallelism, and idle BLAS threads spin
        "PYTHONSAFEPATH": "1",  # import what this process does, and not from the current folder
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    usual, usual_folder = {name: os.environ.get(name) for name in needed}, tempfile.gettempdir()
    _set_environment(needed)
    # The server's socket lies in a temporary folder, and a socket's path may not be as long as a sandbox's often is.
    tempfile.tempdir = usual_folder if len(usual_folder) < _LONGEST_SOCKET_FOLDER else "/tmp"
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        tempfile.tempdir = usual_folder
        _set_environment(usual)
    return usual


def _start_process(environment: Mapping[str, str | None], start: Callable[[str], None], argument: str) -> None:
    _set_environment(environment)
    start(argument)


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
