import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from opzip.archive.read import Archive

PLANTED = Path(__file__).parent / "planted_faults.py"


def fuzz(opzip, folder, runtime, *flags, count=200, status=1):
    runtime = runtime if runtime.islower() else f"{PLANTED}:{runtime}"
    flags = [f"--runtime={runtime}", f"--count={count}", "--output=found.zip", *flags]
    return opzip("fuzz", *flags, cwd=folder, status=status).stdout


def found(folder):
    archive = Archive(folder / "found.zip")
    return [archive.load(info) for info in archive.cases()]


def names(case):
    return tuple(sorted(operator.name for operator in case.model.main.operators))


@pytest.fixture(scope="module")
def pair(opzip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    return folder, fuzz(opzip, folder, "Pair", "--jobs=1")


def test_a_fault_in_a_pair_is_shrunk_to_it(pair):
    folder, printed = pair
    cases = found(folder)
    assert {names(case) for case in cases} == {("ADD", "CONV_2D")}
    assert min(case.invocations[0].outputs[0].size for case in cases) <= 4
    assert len({case.info.inputs[0].dtype for case in cases}) == len(cases)
    assert re.search(r"t\d+: \S+ = CONV_2D\(x0.*\n.* = ADD\(", printed)


def test_the_findings_repeat_with_any_number_of_workers(opzip, pair, tmp_path):
    assert fuzz(opzip, tmp_path, "Pair", "--jobs=2") == pair[1]
    assert (tmp_path / "found.zip").read_bytes() == (pair[0] / "found.zip").read_bytes()


def test_the_findings_run_as_an_archive_and_their_operators_pass_alone(opzip, pair, tmp_path):
    runtimes = [
        "--runtime=litert",
        f"--runtime={PLANTED}:Pair",
        f"--runtime={PLANTED}:Single",
        f"--runtime={PLANTED}:Crashing",
    ]
    files = ["--json", tmp_path / "r.json", "--html", tmp_path / "r.html"]
    printed = opzip("run", pair[0] / "found.zip", *runtimes, *files, status=1).stdout
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert {(case["runtime"].rpartition(":")[2], case["status"], case["fails_alone"]) for case in cases} == {
        ("litert", "pass", None),
        ("Pair", "wrong", ""),
        ("Single", "wrong", "ADD"),
        ("Crashing", "crash", ""),
    }
    assert re.search(r"Pair that fail while none of their operators fails alone: \d", printed)
    assert re.search(r"Single that only repeat an operator's defect: ADD \d", printed)
    assert "ADD fails alone too" in (tmp_path / "r.html").read_text()
    assert re.search(r"pairs +1, or \d by the type", opzip("coverage", pair[0] / "found.zip").stdout)


@pytest.mark.parametrize(
    ("runtime", "wanted"),
    [
        ("Four", {("ADD", "MUL", "RESHAPE", "TRANSPOSE")}),
        ("Crashing", {("ADD", "CONV_2D")}),
        ("Hidden", {("ADD",), ("SOFTMAX", "TRANSPOSE")}),
    ],
)
def test_planted_faults_are_found(opzip, tmp_path, runtime, wanted):
    fuzz(opzip, tmp_path, runtime)
    assert {names(case) for case in found(tmp_path)} == wanted


def test_it_steers_away_from_what_is_refused(opzip, tmp_path):
    printed = fuzz(opzip, tmp_path, "Narrow", count=600, status=0)
    assert int(re.search(r"(\d+) pass", printed)[1]) > 300  # unsteered, under a fifth pass
    assert not (tmp_path / "found.zip").exists()


def test_ctrl_c_keeps_the_findings(tmp_path):
    command = [
        sys.executable,
        "-m",
        "opzip",
        "fuzz",
        f"--runtime={PLANTED}:Single",
        "--seconds=100",
        "--output=found.zip",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("finding 1: wrong")
        process.send_signal(signal.SIGINT)
        assert re.search(r"Wrote (1 finding|\d+ findings) to found.zip", process.stdout.read())
    assert process.returncode == 130
    assert ("ADD",) in map(names, found(tmp_path))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--output=found.zip"], "--seconds or --count"),
        (["--count=1", "--output=notes.zip"], "not an archive of tests"),
        (["--count=1", "--output=found.zip", "--runtime=litert", "--runtime=numpy"], "one runtime"),
        (["--count=1", "--output=found.zip", "--runtime=absent:Runtime"], "Cannot load"),
    ],
)
def test_bad_usage_is_refused(opzip, tmp_path, flags, cause):
    (tmp_path / "notes.zip").write_text("mine")
    assert cause in opzip("fuzz", *flags, cwd=tmp_path, status=2).stderr
    assert (tmp_path / "notes.zip").read_text() == "mine"
