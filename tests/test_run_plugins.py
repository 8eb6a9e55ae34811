"""Names, options, and what a plug-in can learn and say."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from archives import add_case, max_pool_case, write_archive

from opzip.cli import main
from opzip.run.results import read_results, rerun_command

FAULTY = Path(__file__).parent / "faulty_runtimes.py"
CASES = [add_case(), add_case(dtype="int8"), max_pool_case()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_archive(tmp_path / "a.zip", CASES)


def run(*flags, status=0, file="r.json"):
    assert main(["run", "a.zip", "--jobs=1", f"--json={file}", *flags]) == status
    return read_results(Path(file))


def statuses(run):
    return [result.status for result in run.results]


def test_two_configurations_are_told_apart_in_results_reruns_and_known_failures():
    flags = [f"--runtime={name}={FAULTY}:Tunable" for name in ("near", "far")]
    flags += ["--option=far:steps=2", "--option=steps=1"]
    done = run(*flags, "--write_known_failures=known.txt", status=1)
    assert list(done.runtimes) == ["near", "far"]
    [wrong] = [result for result in done.results if result.status != "pass"]
    assert f"wrong on far: {CASES[1].info.label}" in Path("known.txt").read_text()
    run(*flags, "--known_failures=known.txt")
    assert main([*shlex.split(rerun_command(done, wrong))[1:], "--json=again.json"]) == 1
    assert read_results(Path("again.json")).results == [wrong]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--option=threads=2"], "litert has no option threads"),
        (["--option=npu:threads=2"], "is for npu, and this run has only litert"),
        (["--option=threads"], "takes KEY=VALUE"),
        ([f"--runtime={FAULTY}:Tunable", "--option=stpes=2"], "unexpected keyword argument 'stpes'"),
        (["--command=true {dir}", "--command=false {dir}"], "as in --command 'other=false {dir}'"),
        (["--runtime=fast="], "empty after its name"),
        ([f"--runtime={FAULTY}:MisspeltInvoke"], "needs the methods load(model) and invoke(inputs)"),
    ],
)
def test_mistakes(flags, message, capsys):
    assert main(["run", "a.zip", *flags]) == 2
    assert message in capsys.readouterr().err


def test_load_learns_the_ends_and_no_tolerance():
    run(f"--runtime={FAULTY}:NotesInfo", "--filter=int8")
    info = json.loads(Path("info.json").read_text())
    described = [
        (end["name"], end["dtype"], end["shape"], end["tolerance"]) for end in info["inputs"] + info["outputs"]
    ]
    assert described == [(name, "int8", [2, 3], None) for name in ("in0", "in1", "out0")]
    assert info["calls"] == [{"signature": "serving_default", "inputs": info["inputs"], "outputs": info["outputs"]}]


def test_what_is_partly_delegated_can_still_be_wrong():
    done = run(f"--runtime={FAULTY}:PartlyDelegated", status=1)
    assert statuses(done) == ["not_delegated", "wrong", "pass"]


def test_compiling_is_a_success_that_is_no_pass(capsys):
    compiler = f"--runtime=npu={FAULTY}:Compiles"
    done = run(compiler, "--junit=r.xml", "--html=r.html", "--write_known_failures=known.txt")
    assert statuses(done) == ["compiled", "compiled", "not_delegated"]
    assert done.results[0].message == "1 on the NPU"
    assert "npu: 2 compiled, 1 not_delegated\nNo value was checked" in capsys.readouterr().out
    assert len(ElementTree.parse("r.xml").findall(".//skipped")) == 3
    assert json.loads(Path("r.json").read_text())["format_version"] == 2
    assert Path("known.txt").read_text().count(" on npu: ") == 1
    run(compiler, "--known_failures=known.txt")
    run(compiler, "--strict", status=1)
    run(compiler, "--option=takes=SUB", status=1)  # nothing compiled
    run(compiler, "--option=takes=ADD MAX_POOL_2D", "--known_failures=known.txt")
    assert "unexpected compilation on npu: max_pool_2d/" in capsys.readouterr().out


def test_a_compiler_that_dies_is_a_crash():
    done = run(f"--runtime={FAULTY}:Compiles", "--option=dies_on=MAX_POOL_2D", status=1)
    assert (done.results[2].status, done.results[2].message) == ("crash", "the compiler died")


def test_baselines_of_compilers(capsys):
    run("--runtime=npu=litert", file="ran.json")
    assert json.loads(Path("ran.json").read_text())["format_version"] == 1
    run(f"--runtime=npu={FAULTY}:Compiles", file="some.json")
    run(f"--runtime=npu={FAULTY}:Compiles", "--option=takes=ADD MAX_POOL_2D", file="all.json")
    for old, new, status, total in [
        ("some", "all", 0, "1 gained"),
        ("all", "some", 1, "1 lost"),
        ("ran", "all", 1, "3 lost"),
    ]:
        assert main(["report", f"{new}.json", f"--baseline={old}.json"]) == status
        assert f"baseline: {total} support" in capsys.readouterr().out


def test_fuzzing_a_compiler(capsys):
    flags = [f"--runtime={FAULTY}:Compiles", "--option=takes=*", "--count=3", "--jobs=1", "--output=found.zip"]
    assert main(["fuzz", *flags]) == 0
    assert "No value was checked" in capsys.readouterr().out
