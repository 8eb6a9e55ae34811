"""Whatever a plug-in, a program or a damaged case does, it costs one case and leaves nothing behind."""

import copy
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from archives import add_case, max_pool_case, members_of, run_results, write_archive, write_members

from opzip.archive.targets import DEFAULT
from opzip.model.write import write_model
from opzip.run.judge import Assignment, judge_cases
from opzip.runtimes.registry import BUILT_IN
from opzip.workers.pool import Pool, Task

PLUGINS = Path(__file__).parent / "faulty_runtimes.py"
CASES = [add_case(), add_case(dtype="int8"), max_pool_case()]


@pytest.fixture
def archive(tmp_path):
    return write_archive(tmp_path / "a.zip", CASES)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_noted_processes_end(folder):
    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    noted = [int(path.name.split(".")[1]) for path in folder.glob("*.pid")]
    assert noted
    wait_until(lambda: all(map(ended, noted)))


def test_a_plugin_cannot_escape_or_block_the_run(opzip, archive, tmp_path):
    expected = {
        "StopsTheClock": "pass timeout pass",
        "ForksAndCrashes": "pass crash pass",
        "ForkReturns": "pass pass pass",
        "KeepsAHelper": "pass pass pass",
    }
    flags = [f"--runtime={PLUGINS}:{name}" for name in expected]
    _, cases = run_results(opzip, tmp_path, archive, *flags, "--timeout=1", status=1, cwd=tmp_path, timeout=60)
    assert " ".join(case["status"] for case in cases) == " ".join(expected.values())
    assert_noted_processes_end(tmp_path)


def test_a_programs_children_end_with_its_case(opzip, archive, tmp_path):
    # The first case leaves a child that would write a file while the second runs.
    script = "[ -e second ] && exit 77; [ -e first ] && { touch second; sleep 0.6; exit 77; }; touch first; "
    script += "(sleep 0.3; touch outlived) & exit 77"
    _, cases = run_results(opzip, tmp_path, archive, f"--command=sh -c '{script}' {{dir}}", status=1, cwd=tmp_path)
    assert [case["status"] for case in cases] == ["unsupported"] * 3
    assert not (tmp_path / "outlived").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    "runtime",
    [
        f"--runtime={PLUGINS}:HangsWithChildren",
        "--command=sh -c 'sleep 600 & touch child.$!.pid; sleep 0.1; touch busy.$$.pid; wait' {dir}",
    ],
    ids=["plug-in", "program"],
)
def test_nothing_outlives_opzip(archive, tmp_path, runtime, number):
    command = [sys.executable, "-m", "opzip", "run", archive, "--jobs=1", runtime]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, process_group=0) as run:
        wait_until(lambda: any(tmp_path.glob("busy.*")))
        os.killpg(run.pid, number)
        assert run.wait(30)
    assert_noted_processes_end(tmp_path)


def test_endless_output_takes_no_room(opzip, tmp_path):
    archive = write_archive(tmp_path / "a.zip", CASES[:1])
    script = 'yes | head -c 50000000; du -sk "$TMPDIR" > used; yes'
    (scratch := tmp_path / "scratch").mkdir()
    options = {"status": 1, "cwd": tmp_path, "env": {**os.environ, "TMPDIR": str(scratch)}}
    _, [case] = run_results(opzip, tmp_path, archive, f"--command=sh -c '{script}' {{dir}}", "--timeout=2", **options)
    assert case["status"] == "timeout"
    assert 8000 < len(case["log"]) <= 8192
    assert int((tmp_path / "used").read_text().split()[0]) < 1000


def test_a_constructor_that_fails_after_a_restart_costs_its_case(opzip, archive, tmp_path):
    _, cases = run_results(opzip, tmp_path, archive, f"--runtime={PLUGINS}:StartsOnlyOnce", status=1, cwd=tmp_path)
    assert [case["status"] for case in cases] == ["pass", "crash", "error"]
    assert "the board is gone" in cases[2]["message"]
    assert not cases[2]["unreadable"]


def with_a_missing_operand():
    model = copy.deepcopy(CASES[1].model)
    model.main.operators[0].inputs = (99, 1)
    return write_model(model)


@pytest.mark.parametrize(
    ("suffix", "content"),
    [(".bin", b"rubbish"), (".inputs", b"rubbish"), (".bin", with_a_missing_operand())],
    ids=range(3),
)
def test_a_damaged_member_costs_its_case(tmp_path, suffix, content):
    damaged = CASES[1].info
    path = write_members(tmp_path / "a.zip", members_of(CASES) | {damaged.stem + suffix: content})
    with Pool(1) as pool:
        task = Task(judge_cases, Assignment(BUILT_IN["litert"], path, "a.zip", DEFAULT), range(3), timeout=60)
        results = [result for _, _, result in pool.run([task])]
    assert [(r.status, r.unreadable) for r in results] == [("pass", False), ("error", True), ("pass", False)]
    assert (results[1].label, "cannot read" in results[1].message) == (damaged.label, True)
