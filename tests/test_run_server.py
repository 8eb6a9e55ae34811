"""The --server protocol, with real programs."""

import os
import shlex
import time
from pathlib import Path

import numpy as np
import pytest
from archives import add_case, max_pool_case, operator_case, running_sum_case, write_archive

from opzip.cli import main
from opzip.run.results import read_results

LITERTJS = Path(__file__).parent.parent / "examples/litertjs"
DONE = "cp input_0.bin output_0.bin; echo done > verdict.txt"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = [np.arange(size, dtype=np.int32) for size in (1, 2, 3)]
    cases = [operator_case("ABS", [array], [array], {"n": array.size}) for array in arrays]
    write_archive(tmp_path / "a.zip", cases)


def server(second_case, start='echo 1.0 > "$0"'):
    """It notes each start, and is right on the other cases."""
    each = f'cd "$dir"; if grep -q n=2 case.json; then {second_case}; else {DONE}; fi'
    script = f"echo $$ >> starts; {start}; while read -r dir; do {each}; done"
    return f"--server={shlex.join(['sh', '-c', script, '{ready}'])}"


def run(*flags):
    main(["run", "a.zip", "--jobs=1", "--json=r.json", *flags])
    return read_results(Path("r.json"))


def assert_gone(pid):
    for _ in range(100):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z":
                return
        except OSError:
            return
        time.sleep(0.02)
    pytest.fail(f"{pid} still runs")


@pytest.mark.parametrize(
    ("script", "status", "message", "restarts"),
    [
        (f"echo error; echo crash >&2; {DONE}", "pass", "", False),
        ("printf 'unsupported: no twos' > verdict.txt", "unsupported", "no twos", False),
        ("printf 'compiled\\ncompiled\\n' > verdict.txt", "compiled", "", False),
        ("echo done > verdict.txt", "error", "wrote no output_0.bin", False),
        ("head -c 3000000 /dev/zero | tr '\\0' x; echo fine > verdict.txt", "error", "holds 'fine'", False),
        ("echo last words; kill -SEGV $$", "crash", "(Segmentation fault): last words", True),
        ("exec 3> verdict.txt; exit 0", "crash", "exited with status 0", True),
        ("echo crash: trapped > verdict.txt", "crash", "trapped", True),
    ],
)
def test_one_case_costs_no_other(script, status, message, restarts):
    done = run(server(script))
    assert done.runtimes == {"server": "1.0"}
    assert [result.status for result in done.results] == ["pass", status, "pass"]
    assert message in done.results[1].message
    assert "alone" not in done.results[1].message
    assert len(done.results[1].log) <= 8192
    # One start is for its version and one for the run. A crash is also repeated alone.
    assert len(Path("starts").read_text().split()) == 2 + 2 * restarts


def test_a_hang_ends_it_with_its_children_and_so_does_the_end_of_the_run():
    done = run(server("echo stuck; wait", 'sleep 600 & echo $! >> starts; echo > "$0"'), "--timeout=1")
    assert [(result.status, result.log) for result in done.results] == [
        ("pass", ""),
        ("timeout", "stuck"),
        ("pass", ""),
    ]
    for pid in Path("starts").read_text().split():
        assert_gone(pid)


def test_a_death_between_cases_is_not_lost():
    last = run(server(f"{DONE}; kill -ABRT $$")).results[2]
    assert (last.status, "does not crash alone" in last.message) == ("crash", True)


@pytest.mark.parametrize(
    ("start", "message"),
    [("echo no board; exit 3", "status 3. no board"), ("sleep 600", "no line to {ready} in 0.3 s")],
)
def test_one_that_does_not_start_is_refused(start, message, capsys):
    assert main(["run", "a.zip", server(DONE, start), "--timeout=0.3"]) == 2
    assert message in capsys.readouterr().err


def test_one_that_does_not_start_again_leaves_the_run_incomplete():
    done = run(server(f"touch {os.getcwd()}/gone; exit 1", 'test -e gone && exit 1; echo > "$0"'))
    assert [(result.status, result.judged) for result in done.results][1:] == [("crash", True), ("error", False)]
    assert done.incomplete


@pytest.mark.skipif(not (LITERTJS / "node_modules").is_dir(), reason="npm install --prefix examples/litertjs")
def test_litertjs():
    x = np.array([1, 2], np.int32)
    divides_by_zero = operator_case("FLOOR_DIV", [x, 0 * x], [x], {"by": 0})
    expects_too_much = operator_case("NEG", [x], [x], {"sign": "kept"})
    cases = [
        add_case(()),
        add_case(dtype="int8"),
        divides_by_zero,
        expects_too_much,
        max_pool_case(),
        running_sum_case(),
    ]
    write_archive(Path("a.zip"), cases)
    done = run(f"--server=js={shlex.join(['node', str(LITERTJS / 'server.mjs'), '{ready}'])}")
    assert done.runtimes == {"js": "LiteRT.js 2.5.3"}
    assert [result.status for result in done.results] == ["pass", "unsupported", "error", "wrong", "pass", "pass"]
    assert "Division by 0" in done.results[2].message
