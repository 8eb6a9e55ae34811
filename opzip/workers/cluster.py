"""Runs the pool's tasks on a Dask cluster. Each Dask worker keeps a local pool, so a crash still costs one item."""

import contextlib
import multiprocessing
import threading
import uuid
from collections.abc import Sequence
from typing import Any

from opzip.errors import UsageError
from opzip.versions import tool_versions
from opzip.workers.pool import Pool, Task

_pools: dict[str, Pool] = {}  # on a Dask worker: one for each client
_pools_lock = threading.Lock()


def open_pool(jobs: int, preload: Sequence[str] = (), scheduler: str | None = None) -> Pool:
    return ClusterPool(scheduler, preload) if scheduler else Pool(jobs, preload)


class ClusterPool(Pool):
    def __init__(self, address: str, preload: Sequence[str]) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask. Install opzip with the extra `dask`.") from None
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._token = uuid.uuid4().hex
        self._setup = self._token, tuple(preload), tool_versions()
        self.cpu_seconds = 0.0
        self.jobs = sum(self._client.nthreads().values())
        try:
            if not self.jobs:
                raise UsageError(f"The scheduler at {address} has no workers. Start some with `dask worker {address}`.")
            for worker, versions in self._client.run(tool_versions, on_error="return").items():
                _check_versions(worker, versions if isinstance(versions, dict) else {}, tool_versions())
        except UsageError:
            self._client.close()
            raise

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._client.run(_close_pool, self._token, on_error="ignore")
        self._client.close()

    def submit(self, task: Task) -> Any:
        return self._client.submit(_execute_on_worker, _Opaque(task), *self._setup, pure=False)


class _Opaque:
    """Keeps Dask from searching a task's items for futures."""

    def __init__(self, task: Task) -> None:
        self.task = task


def _check_versions(worker: str, found: dict[str, str], wanted: dict[str, str]) -> None:
    if differing := [
        f"{name} {found.get(name)}, not {version}" for name, version in wanted.items() if found.get(name) != version
    ]:
        raise UsageError(f"The Dask worker {worker} has {'; '.join(differing)}. Install the same versions on it.")


def _execute_on_worker(
    parcel: _Opaque, token: str, preload: tuple[str, ...], versions: dict[str, str]
) -> tuple[list[Any], float]:
    import distributed

    worker = distributed.get_worker()
    _check_versions(worker.address, tool_versions(), versions)  # it may have joined after the start
    with _pools_lock:
        if token not in _pools:
            multiprocessing.current_process().daemon = False  # Dask starts its workers as daemons, which cannot fork
            _pools[token] = Pool(worker.state.nthreads, preload)
    return _pools[token].run_once(parcel.task), 0.0


def _close_pool(token: str) -> None:
    if pool := _pools.pop(token, None):
        pool.__exit__()
