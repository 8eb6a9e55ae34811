"""What goes wrong in a generation costs little, and is named."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest

FAULTY = Path(__file__).parent / "op_files/faulty.py"
PREVIOUS_ZIP = (Path(__file__).parent / "released/v1/released.zip").read_bytes()


def manifest(path):
    return zipfile.ZipFile(path).read("manifest.txt").decode().split()


def index(path):
    return json.loads(zipfile.ZipFile(path).read("index.json"))


@pytest.fixture(scope="module")
def faulty(opzip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    return folder, opzip("generate", folder, "--all", "--strict", "--op_tests", FAULTY, "--timeout=4", status=1).stdout


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("segfault/segfault_size=3:", "signal 11"),
        ("hang/hang_size=3:", "no result after 4 s"),
        ("exits/exits_size=3:", "exited with status"),
        ("unconvertible/unconvertible_step=2:", "MatrixDeterminant"),
        ("empty_axis:", "The axis 'size' is empty"),
        ("string_axis:", "Write ['SAME']"),
        ("huge:", "1,000,000,000,000 grid points"),
        ("typo:", "Did you mean unfold_batchmatmul"),
        ("claim_typo:", "Did you mean expected_ops"),
        ("missing_operator/", "holds NEG, and lacks the expected ABS"),
        ("wrong_definition/", "does not give TensorFlow's result"),
        ("unread:", "nothing reads the parameter colour"),
        ("wide/", "wide tolerance"),
        ("constant/constant_copy=1:", "is 0.0 throughout"),
        ("constant/constant_copy=2:", "same model and inputs as constant/constant_copy=1"),
        ("disputed/", "gives no reason"),
        ("two_steps_off/", "numpy: output 0"),
        ("blames_litert/", "numpy: output 0"),
    ],
)
def test_each_failure_is_named(faulty, start, cause):
    assert any(cause in text for text in faulty[1].split("FAILED ") if text.startswith(start))


def test_a_callback_that_raises_names_the_users_line(faulty):
    line = next(n for n, text in enumerate(FAULTY.read_text().splitlines(), 1) if "the line that raises" in text)
    assert f"FAILED raises/raises_size=3: {FAULTY}:{line}: ZeroDivisionError" in faulty[1]


def test_a_failure_costs_its_own_case_only(faulty):
    folder, printed = faulty
    for name in ("raises", "segfault", "hang"):
        assert manifest(folder / f"{name}.zip") == [f"{name}/{name}_size=2", f"{name}/{name}_size=4"]
        assert index(folder / f"{name}.zip")["partial"] == f"cases of {name} failed"
    assert len(manifest(folder / "unconvertible.zip")) == 4
    assert index(folder / "fine.zip")["partial"] is None
    assert not {"fine", "declared_dispute", "litert_wrong"} & set(printed.splitlines()[-1][13:-1].split(", "))


def test_a_disputed_case_keeps_both_results_and_leaves_the_manifest(faulty):
    folder, printed = faulty
    assert manifest(folder / "declared_dispute.zip") == []
    assert (
        "declared_dispute/declared_dispute_size=6.reference"
        in zipfile.ZipFile(folder / "declared_dispute.zip").namelist()
    )
    assert "disputed declared_dispute/declared_dispute_size=6: Nobody knows." in printed
    assert manifest(folder / "litert_wrong.zip") == ["litert_wrong/litert_wrong_size=6"]


def test_a_users_dispute_and_ignored_converter_errors_do_not_fail_the_run(opzip, tmp_path):
    flags = ["--zip_to_output=x.zip", "--test_sets=disputed,unconvertible", "--ignore_converter_errors"]
    printed = opzip("generate", tmp_path, "--op_tests", FAULTY, *flags).stdout
    assert "disputed disputed/disputed_size=6" in printed
    assert "x.zip is partial" in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--zip_to_output=fien.zip", "--op_tests", FAULTY], "Did you mean fine"),
        (["--zip_to_outptu=fine.zip"], "Did you mean --zip_to_output"),
        ([], "--zip_to_output NAME.zip"),
        (["--zip_to_output=a/b.zip"], "OUTPUT_PATH"),
        (["--all", "--op_tests=nowhere.py"], "No such file"),
        (["--all", "--filter=("], "regular expression"),
        (["--all", "--shard=3/2"], "I/N"),
        (["--all", "--jobs=0"], "jobs"),
        (["--all", FAULTY / "below_a_file"], "Cannot write to the folder"),
    ],
)
def test_bad_usage_gets_one_line(opzip, tmp_path, arguments, cause):
    (line,) = opzip("generate", *arguments, status=2, cwd=tmp_path).stderr.splitlines()
    assert cause in line


def test_broken_and_duplicate_op_files_are_named(opzip, tmp_path):
    (tmp_path / "a.py").write_bytes(b"\xef\xbb\xbf" + FAULTY.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "b.py").write_bytes(FAULTY.read_bytes())
    (tmp_path / "select.py").write_text("import nothing_of_the_kind\n")
    lines = opzip("generate", "--zip_to_output=fine.zip", "--op_tests=.", status=2, cwd=tmp_path).stderr.splitlines()
    assert len(lines) == 2
    assert "The set fine is defined at a.py:" in lines[0]
    assert "select.py does not import: select.py:1: ModuleNotFoundError" in lines[1]


def test_a_changed_private_api_means_the_plain_route(opzip, tmp_path):
    (tmp_path / "gone.py").write_text("from opzip.convert import private\ndel private.conversion_flags\n")
    done = opzip(
        "generate", tmp_path, "--zip_to_output=fine.zip", "--op_tests", FAULTY, "--op_tests", tmp_path / "gone.py"
    )
    assert done.stderr.count("plain route") == 1
    assert "Routes: 2 plain." in done.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_old_zip_and_no_workers(tmp_path, number):
    folder, scratch = tmp_path / "out", tmp_path / "scratch"
    folder.mkdir(), scratch.mkdir()
    (folder / "hang.zip").write_bytes(PREVIOUS_ZIP)
    command = [sys.executable, "-m", "opzip", "generate", folder, "--zip_to_output=hang.zip", "--op_tests", FAULTY]
    process = subprocess.Popen(
        command,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not list(folder.glob(".*.tmp")):
        assert process.poll() is None
        time.sleep(0.05)
    time.sleep(0.5)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert process.wait(20) != 0
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert workers
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []
    assert (folder / "hang.zip").read_bytes() == PREVIOUS_ZIP
    if number != signal.SIGKILL:
        assert "Traceback" not in process.stderr.read()
        assert [*folder.iterdir(), *scratch.iterdir()] == [folder / "hang.zip"]


def test_a_full_disk_leaves_the_old_zip(opzip, tmp_path):
    (tmp_path / "conv.zip").write_bytes(PREVIOUS_ZIP)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    flags = ["--zip_to_output=conv.zip", "--op_tests", FAULTY.with_name("routes.py")]
    assert (
        "Cannot write"
        in opzip(
            "generate",
            tmp_path,
            *flags,
            status=2,
            preexec_fn=limit_file_size,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        ).stderr
    )
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"conv.zip": PREVIOUS_ZIP}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "opzip", "generate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--zip_to_output" in done.stdout
    assert "numpy" not in done.stderr
