"""Resuming, stopping when a board dies, and failures by cause."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from archives import add_case, max_pool_case, members_of, write_archive

from opzip.cli import main
from opzip.errors import UsageError
from opzip.run.journal import Journal
from opzip.run.results import Result, Run, read_results

FAULTY = Path(__file__).parent / "faulty_runtimes.py"
CASES = [add_case((size,)) for size in range(1, 31)]
BOARD = """
class Board(Right):
    '''It tells a case by its size. Files in its folder say how it fares.'''

    def __init__(self, lacks=""):
        self.lacks, self.here = lacks.split(), Path(__file__).parent

    def spoil(self, outputs):
        size = outputs[0].size
        with (self.here / "seen").open("a") as seen:
            print(size, file=seen)
        if (self.here / f"hangs.{size}").exists():
            time.sleep(600)
        if (self.here / f"dies.{size}").exists():
            (self.here / f"dies.{size}").rename(self.here / "dead")
        if (self.here / "dead").exists() or str(size) in self.lacks:
            raise OSError(f"no answer for {size} values")
        return [outputs[0] + (size in (2, 3))]
"""
ARGUMENTS = ["run", "a.zip", "--jobs=1", "--runtime=board=board.py:Board", "--json=r.json"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_archive(tmp_path / "a.zip", CASES)
    Path("board.py").write_text(FAULTY.read_text() + BOARD)


def run(*flags, status=1):
    """The sizes that the board was given."""
    Path("seen").write_text("")
    assert main([*ARGUMENTS, *flags]) == status
    return list(map(int, Path("seen").read_text().split()))


def saved():
    return read_results(Path("r.json"))


def test_a_killed_run_with_a_torn_file_ends_as_an_uninterrupted_one():
    Path("known.txt").write_text(f"wrong on board: {CASES[1].info.label}")
    run("--resume", "--known_failures=known.txt")
    whole = Path("r.json").read_bytes()
    Path("hangs.20").touch()
    Path("r.json").unlink()
    command = ["env", f"TMPDIR={Path.cwd()}", sys.executable, "-m", "opzip", *ARGUMENTS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not Path("r.json").exists() or len(saved().results) < 15:
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    Path("hangs.20").unlink()
    assert json.loads(Path("r.json").read_text())["incomplete"]
    assert main(["report", "r.json"]) == 2
    count = len(saved().results)
    Path("r.json").write_bytes(Path("r.json").read_bytes()[:-40])
    assert run("--resume", "--known_failures=known.txt") == list(range(count, 31))
    assert Path("r.json").read_bytes() == whole
    assert run("--resume", "--known_failures=known.txt") == []
    assert Path("r.json").read_bytes() == whole


def test_a_write_that_is_torn_anywhere_costs_at_most_a_case():
    path, results = Path("r.json"), [Result("a", "r", "pass"), Result("b", "r", "compiled"), Result("c", "r", "wrong")]
    states = []
    with Journal(path, Run([], {"r": ""})) as journal:
        for result in results:
            journal.add(result)
            states.append(path.read_bytes())
    assert [json.loads(state)["format_version"] for state in states] == [1, 2, 2]
    _, before, after = states
    for end in range(len(before) - 5, len(after)):
        path.write_bytes(after[:end] + before[end:])
        assert saved().incomplete
        assert saved().results in (results[:1], results[:2], results)
    path.write_bytes(after.replace(b'"label":"a"', b'"label:"a"'))
    with pytest.raises(UsageError, match="not a results file"):
        saved()


def test_what_differs_is_refused_and_the_file_is_kept(capsys):
    run("--filter=add")
    before = Path("r.json").read_bytes()

    def refused(*flags):
        assert run("--resume", *flags, status=2) == []
        assert Path("r.json").read_bytes() == before
        return capsys.readouterr().err

    assert "another --tolerance" in refused("--tolerance=exact")
    assert "another selection" in refused("--shard=1/2")
    assert "another runtime" in refused("--option=lacks=4")
    write_archive(Path("a.zip"), [*CASES[:-1], add_case((30,), confirmation="unconfirmed")])
    assert "archives that have changed" in refused()
    Path("board.py").write_text(Path("board.py").read_text() + "# a new build")
    assert "another runtime" in refused()


def test_an_unpacked_archive_may_hold_the_results_but_no_new_values(capsys):
    for name, content in members_of(CASES[:1]).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    arguments = ["run", ".", "--json=r.json", "--resume"]
    assert (main(arguments), main(arguments)) == (0, 0)
    Path(f"{CASES[0].info.stem}.inputs").write_text("")
    assert main(arguments) == 2
    assert "archives that have changed" in capsys.readouterr().err


def test_forgetting_to_resume_loses_nothing():
    Path("dies.8").touch()
    run()
    unfinished = Path("r.json").read_bytes()
    Path("dead").unlink()
    run()
    assert (Path("r.json.interrupted-1").read_bytes(), saved().incomplete) == (unfinished, [])


def test_a_dead_board_is_stopped_while_other_runtimes_go_on_and_is_resumed(capsys):
    run("--runtime=litert")
    whole = Path("r.json").read_bytes()
    Path("dies.8").touch()
    run("--runtime=litert", "--write_known_failures=known.txt")
    assert "board was stopped after 17 of 30 cases" in capsys.readouterr().out
    assert (len(saved().results), bool(saved().incomplete)) == (47, True)
    assert "error on" not in Path("known.txt").read_text()
    Path("dead").unlink()
    assert run("--runtime=litert", "--resume") == list(range(8, 31))
    assert Path("r.json").read_bytes() == whole


@pytest.mark.parametrize(("first", "flags", "count"), [(1, [], 30), (5, [], 30), (5, ["--stop_after=3"], 7)])
def test_whole_sets_of_errors_stop_a_run_only_if_asked(first, flags, count):
    run(f"--option=lacks={' '.join(map(str, range(first, 29)))}", *flags)
    assert (len(saved().results), bool(saved().incomplete)) == (count, count < 30)


def test_a_program_that_never_answers_is_stopped():
    assert main(["run", "a.zip", "--jobs=1", "--command=sh -c 'sleep 9' {dir}", "--timeout=0.02", "--json=r.json"]) == 1
    assert [result.status for result in saved().results] == ["timeout"] * 10


def test_failures_are_grouped_by_cause(capsys):
    write_archive(Path("a.zip"), [*CASES, max_pool_case()])
    run("--option=lacks=5 6 7 36")
    printed = capsys.readouterr().out
    assert printed.count("rerun: ") == 2
    groups = [line.split(maxsplit=2) for line in printed.partition("--filter:\n")[2].splitlines()[:2]]
    assert [(count, text) for count, _, text in groups] == [
        ("4", "error: OSError: no answer for N values (ADD, MAX_POOL_2D)"),
        ("2", "wrong: ADD: values (float32)"),
    ]
    assert run(f"--filter={groups[1][1]}") == [2]
