"""A run that is cut short, or has nothing to show for a runtime, says so and loses nothing."""

import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from archives import add_case, max_pool_case, members_of, write_archive, write_members

from opzip.cli import main
from opzip.run.results import read_results

FAULTY = Path(__file__).parent / "faulty_runtimes.py"
CASES = [add_case(), add_case(dtype="int8"), max_pool_case()]
FILES = ["--jobs=1", "--json=r.json", "--junit=r.xml", "--html=r.html"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_archive(tmp_path / "a.zip", CASES)


def plugin(body):
    """A plug-in whose `misbehave` is called on the int8 case. Its paths must be absolute."""
    head = f"import pathlib\nHERE = pathlib.Path({str(Path.cwd())!r})\nclass Mine(OnInt8):"
    Path("mine.py").write_text(f"{FAULTY.read_text()}\n{head}\n{body}")
    return f"--runtime={Path('mine.py').absolute()}:Mine"


def incomplete_statuses(printed):
    assert "The run is incomplete." in printed
    assert "The run is incomplete." in Path("r.html").read_text()
    assert ElementTree.parse("r.xml").find(".//testcase[@name='the run is complete']/error") is not None
    assert main(["report", "r.json"]) == 2
    assert main(["report", "r.json", "--partial", "--json=merged.json"]) == 0
    assert read_results(Path("merged.json")).incomplete
    return [result.status for result in read_results(Path("r.json")).results]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_verdicts_so_far(number):
    runtime = plugin("    def misbehave(self):\n        (HERE / 'hung').touch()\n        time.sleep(60)")
    known = f"wrong on litert: {CASES[0].info.label}\n"
    Path("known.txt").write_text(known)
    command = ["run", "a.zip", "--runtime=litert", runtime, *FILES, "--write_known_failures=known.txt"]
    with subprocess.Popen(
        [sys.executable, "-m", "opzip", *command],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not Path("hung").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        printed, _ = process.communicate(timeout=30)
    assert process.returncode == 128 + number
    assert incomplete_statuses(printed)[:3] == ["pass"] * 3
    assert Path("known.txt").read_text() == known


@pytest.mark.parametrize(("suffix", "content"), [(".bin", None), (".bin", b"junk"), (".inputs", b"junk")])
def test_a_damaged_member_costs_its_case_and_is_no_known_failure(capsys, suffix, content):
    members = {**members_of(CASES), CASES[1].info.stem + suffix: content}
    write_members("a.zip", {name: content for name, content in members.items() if content})
    Path("known.txt").write_text("*  # all")
    assert main(["run", "a.zip", *FILES, "--known_failures=known.txt", "--write_known_failures=new.txt"]) == 2
    assert incomplete_statuses(capsys.readouterr().out) == ["pass", "error", "pass"]
    assert read_results(Path("r.json")).results[1].known is None
    assert "add/" not in Path("new.txt").read_text()


@pytest.mark.parametrize("harm", ["write_bytes(b'junk')", "unlink()", "write_bytes((HERE / 'a.zip').read_bytes())"])
def test_a_zip_that_is_harmed_during_the_run_costs_only_its_cases(capsys, harm):
    write_archive("b.zip", [lost := add_case(seed=7)])
    write_archive("c.zip", [add_case(seed=9)])
    runtime = plugin(f"    def misbehave(self):\n        (HERE / 'b.zip').{harm}\n        ctypes.string_at(0)")
    assert main(["run", "a.zip", "b.zip", "c.zip", runtime, *FILES]) == 2
    statuses = incomplete_statuses(capsys.readouterr().out)
    assert (statuses[0], statuses[2:]) == ("pass", ["pass", "error", "pass"])
    assert read_results(Path("r.json")).results[3].label == lost.info.label


def test_a_crash_in_a_zip_that_is_gone(capsys):
    runtime = plugin("    def misbehave(self):\n        (HERE / 'a.zip').unlink()\n        ctypes.string_at(0)")
    assert main(["run", "a.zip", runtime, *FILES]) == 2
    assert incomplete_statuses(capsys.readouterr().out) == ["pass", "error", "error"]


def test_a_plugin_that_does_not_start_again(capsys):
    runtime = plugin(
        "    def __init__(self):\n        assert not (HERE / 'wedged').exists(), 'the board is wedged'\n"
        "    def misbehave(self):\n        (HERE / 'wedged').touch()\n        ctypes.string_at(0)"
    )
    Path("known.txt").write_text("*  # all")
    assert main(["run", "a.zip", runtime, *FILES, "--known_failures=known.txt", "--write_known_failures=new.txt"]) == 1
    printed = capsys.readouterr().out
    assert "the board is wedged" in printed
    assert incomplete_statuses(printed) == ["pass", "crash", "error"]
    assert "max_pool" not in Path("new.txt").read_text()


def test_a_destination_that_fails_costs_no_other(capsys):
    runtime = plugin(
        "    def misbehave(self):\n        (HERE / 'r.json').unlink(), (HERE / 'r.json').mkdir()\n        return []"
    )
    assert main(["run", "a.zip", runtime, *FILES, "--write_known_failures=known.txt"]) == 2
    printed = capsys.readouterr()
    assert ("Cannot write r.json" in printed.err, "2 pass, 1 error" in printed.out) == (True, True)
    assert ElementTree.parse("r.xml").getroot().get("tests") == "3"
    assert CASES[1].info.label in Path("known.txt").read_text()
    assert Path("r.html").exists()


def test_each_runtime_must_pass_a_case(capsys):
    refuses = f"{FAULTY}:Refuses"
    assert main(["run", "a.zip", "--filter=int8", "--runtime=litert", f"--runtime={refuses}", *FILES]) == 1
    ran = capsys.readouterr().out
    assert main(["report", "r.json"]) == 0
    [failure] = ElementTree.parse("r.xml").iter("failure")
    for text in (ran, capsys.readouterr().out, Path("r.html").read_text(), failure.get("message")):
        assert f"No case passed on {refuses}." in text
        assert "No case passed on litert" not in text
