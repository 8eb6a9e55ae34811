"""`--scheduler`, on a real scheduler and two worker processes on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

distributed = pytest.importorskip("distributed")

ROUTES = Path(__file__).parent / "op_files/routes.py"
# Whichever worker gets this set's case first says so, and waits to be killed.
SLOW_SET = """
import os, pathlib, time
import tensorflow as tf
import zip_test_utils as z

@z.register_make_test_function()
def make_halfway_tests(options):
    def build_graph(p):
        if (note := os.environ.get("NOTE")) and not os.path.exists(note):
            pathlib.Path(note).write_text(os.environ["WORKER"])
            time.sleep(60)
        x = z.random_tensor("x", tf.float32, [p["size"]])
        return [x], [-x]
    z.make_zip_of_tests(options, [{"size": [3]}], build_graph)
"""


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and a function that starts a worker in a folder of its own."""
    workers = []
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    ) as local:

        def start_worker(**environment):
            home = tmp_path / f"worker{len(workers)}"
            home.mkdir()
            command = [
                sys.executable,
                "-m",
                "dask",
                "worker",
                local.scheduler_address,
                "--nthreads=1",
                "--no-dashboard",
            ]
            command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--local-directory", home]
            environment = {**os.environ, "WORKER": str(len(workers)), "TMPDIR": str(home), **environment}
            workers.append(subprocess.Popen(command, cwd=home, env=environment, start_new_session=True))
            return workers[-1]

        with distributed.Client(local) as client:
            yield client, start_worker
        for worker in workers:
            if worker.poll() is None:
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()


def test_zips_equal_a_local_runs_though_a_worker_is_killed(opzip, cluster, tmp_path):
    client, start_worker = cluster
    note = tmp_path / "note"
    workers = [start_worker(NOTE=str(note)) for _ in range(2)]
    (tmp_path / "slow.py").write_text(SLOW_SET)
    flags = ["--all", "--op_tests", ROUTES, "--op_tests", "slow.py"]  # a path that the workers cannot see
    opzip("generate", "local", *flags, cwd=tmp_path)
    client.wait_for_workers(2, timeout=60)
    command = [sys.executable, "-m", "opzip", "generate", "remote", *flags, "--scheduler", client.scheduler.address]
    run = subprocess.Popen(command, cwd=tmp_path)
    while not (note.exists() and note.read_text()):
        assert run.poll() is None
        time.sleep(0.05)
    os.killpg(workers[int(note.read_text())].pid, signal.SIGKILL)
    assert run.wait(120) == 0
    local, remote = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in ("local", "remote")
    )
    assert len(local) == 9
    assert remote == local
    assert "pass" in opzip("run", tmp_path / "remote", "--scheduler", client.scheduler.address).stdout


def test_a_worker_with_other_versions_is_refused(opzip, cluster, tmp_path):
    client, start_worker = cluster
    assert (
        "has no workers"
        in opzip("generate", tmp_path, "--all", "--scheduler", client.scheduler.address, status=2).stderr
    )
    record = tmp_path / "site/tensorflow-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: tensorflow\nVersion: 1.0\n")
    start_worker(PYTHONPATH=str(record.parent))
    client.wait_for_workers(1, timeout=60)
    assert (
        "tensorflow 1.0, not"
        in opzip("generate", tmp_path, "--all", "--scheduler", client.scheduler.address, status=2).stderr
    )
