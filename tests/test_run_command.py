"""The --command protocol, with real programs."""

import json
import shlex
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from archives import add_case, operator_case, running_sum_case, write_archive

from opzip.cli import main
from opzip.run.results import read_results
from opzip.tensors import as_array

EXAMPLES = Path(__file__).parent.parent / "examples"
COPY = "cp input_0.bin output_0.bin"


def identity_case(array):
    return operator_case("RESHAPE", [array, np.array(array.shape, np.int32)], [array], {"n": array.size}, const=[1])


def run_script(folder, script, case=None, *flags):
    archive = write_archive(folder / "a.zip", [case or identity_case(np.arange(6, dtype=np.int16).reshape(2, 3))])
    command = shlex.join(["sh", "-c", f'cd "$0"; {script}', "{dir}"])
    main(["run", str(archive), "--command", command, f"--json={folder}/r.json", *flags])
    return read_results(folder / "r.json").results[0]


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        (COPY, "pass", ""),
        (f"{COPY}; echo 2,3 > output_0.shape", "pass", ""),
        (f"{COPY}; echo 3,2 > output_0.shape", "wrong", "expected shape [2, 3], got [3, 2]"),
        (f"{COPY}; echo two > output_0.shape", "error", "not dimensions"),
        ("head -c 12 /dev/zero > output_0.bin", "wrong", "expected 5, got 0"),
        ("head -c 10 input_0.bin > output_0.bin", "wrong", "10 bytes, where int16[2, 3] takes 12"),
        ("true", "error", "wrote no output_0.bin"),
        ("echo no int16 >&2; exit 77", "unsupported", "no int16"),
        (f"{COPY}; echo broken >&2; exit 3", "error", "exited with status 3: broken"),
        ("kill -SEGV $$", "crash", "Segmentation fault"),
        ("exit 139", "crash", "139"),
        ("echo compiled > verdict.txt", "compiled", ""),
        ("echo compiled > verdict.txt; exit 3", "error", "status 3"),
        (r"printf '\357\273\277crash: npucc died\r\n' > verdict.txt", "crash", "npucc died"),
        ("echo not_delegated: on the CPU > verdict.txt", "not_delegated", "on the CPU"),
        (f"{COPY}; echo not_delegated > verdict.txt", "not_delegated", "no reason"),
        ("head -c 12 /dev/zero > output_0.bin; echo not_delegated > verdict.txt", "wrong", "expected 5, got 0"),
        ("echo pass > verdict.txt", "error", "holds 'pass', not one of done"),
    ],
)
def test_verdicts(tmp_path, script, status, message):
    result = run_script(tmp_path, script)
    assert result.status == status
    assert message in result.message


def test_a_hang_ends_the_program_and_its_children(tmp_path):
    result = run_script(tmp_path, f"echo waiting; (sleep 0.6; touch {tmp_path}/alive) & wait", None, "--timeout=0.2")
    assert (result.status, result.log) == ("timeout", "waiting")
    time.sleep(0.7)
    assert not (tmp_path / "alive").exists()


@pytest.mark.parametrize(
    ("array", "raw"),
    [
        (as_array([1, -2, 7], "int4"), "e107"),
        (as_array([[1, -2, 0], [-1, -2, 1]], "int2"), "c906"),
        (as_array([1, -2, 448], "float8_e4m3fn"), "38c07e"),
        (as_array(["ab", ""], "string"), "02000000 10000000 12000000 12000000 6162"),
        (np.array([True, False]), "0100"),
        (np.zeros((0, 2), np.float32), ""),
    ],
)
def test_raw_forms(tmp_path, array, raw):
    assert run_script(tmp_path, f"{COPY}; cp input_0.bin {tmp_path}", identity_case(array)).status == "pass"
    assert (tmp_path / "input_0.bin").read_bytes() == bytes.fromhex(raw)


def test_the_folder_holds_every_invocation_and_no_expected_value(tmp_path):
    result = run_script(tmp_path, f"cp -r . {tmp_path}/seen; {COPY}", running_sum_case())
    assert (result.status, "output_0.1.bin" in result.message) == ("error", True)
    names = ["case.json", "input_0.1.bin", "input_0.2.bin", "input_0.bin", "model.tflite"]
    assert sorted(path.name for path in (tmp_path / "seen").iterdir()) == names
    described = json.loads((tmp_path / "seen/case.json").read_text())
    assert described["invocations"] == 3
    assert described["outputs"] == [{"name": "sum", "dtype": "float32", "shape": [2, 3], "quantization": None}]


def test_no_shell_is_involved(tmp_path):
    archive = write_archive(tmp_path / "a.zip", [add_case()])
    assert main(["run", str(archive), "--command", f"echo {{dir}} ; touch {tmp_path}/made"]) == 1
    assert not (tmp_path / "made").exists()


def test_the_examples_pass(tmp_path, capsys):
    archive = write_archive(tmp_path / "a.zip", [add_case(()), running_sum_case()])
    command = shlex.join([sys.executable, str(EXAMPLES / "command.py"), "{dir}"])
    flags = ["--strict", "--jobs=1", "--command", command, f"--runtime={EXAMPLES}/plugin.py:MyRuntime"]
    assert main(["run", str(archive), *flags]) == 0
    assert capsys.readouterr().out.count(": 2 pass") == 2
