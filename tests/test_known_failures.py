import json
from pathlib import Path

import pytest
from archives import add_case, max_pool_case, write_archive
from hypothesis import given
from hypothesis import strategies as st

from opzip.cli import main
from opzip.errors import UsageError
from opzip.run.known_failures import KnownFailures
from opzip.run.known_lines import format_line
from opzip.run.results import SHORTFALLS, Result

LABEL = "conv/conv_padding='SAME',shape=[1,2],strides=(1,2),tag='#?'"


def known(tmp_path, content):
    (tmp_path / "known.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return KnownFailures.read(tmp_path / "known.txt")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"{LABEL}  # bug 12 # still open", "bug 12 # still open"),
        (f"  {LABEL}\tbug 12", "bug 12"),
        (f"{LABEL}: bug 12", "bug 12"),
        (LABEL, "no reason given"),
        (f"tflm: {LABEL} # here only", "here only"),
        ("conv/*shape=[1,2]* # brackets", "brackets"),
        ("tflm:   *  #all", "all"),
        (f"conv/* # any\n{LABEL} # this one", "this one"),
        (f"\ufeff# title\r\n\r\n{LABEL} # saved on Windows\r\n\r\n", "saved on Windows"),
        (f"litert, tflm: {LABEL} # both", "both"),
        ("tflm,litert: conv/* # both", "both"),
        (f"wrong on tflm: {LABEL} # as printed", "as printed"),
        ("unsupported on tflm: * # lacking\nwrong on litert, tflm: * # second", "second"),
        ("crash, wrong on tflm: * # varies", "varies"),
        ("conv/* flaky, see b/123 and bug #4", "flaky, see b/123 and bug #4"),
        (f"{LABEL} stride=2 is off by 3*3", "stride=2 is off by 3*3"),
        (f"tflm: {LABEL}  # wrong: as 0.1.0 wrote it", "wrong: as 0.1.0 wrote it"),
        (f"tflm: {LABEL}  # unsupported: as 0.1.0 wrote it", None),
        (f"tflm: {LABEL}  # not_delegated:", None),
        ("not_delegated on tflm: *", None),
        (f"unsupported on tflm: {LABEL}", None),
        ("litert, opencv: *", None),
        (f"litert: {LABEL}", None),
        (f"# {LABEL}", None),
        (LABEL[:-1], None),
        ("conv/*shape=[12]*", None),
        ("con?/*", None),
        ("", None),
    ],
)
def test_matching(tmp_path, line, reason):
    entry = known(tmp_path, line).match(Result(LABEL, "tflm", "wrong"))
    assert (entry and entry.reason) == reason


def test_a_line_for_one_verdict_excuses_only_that(tmp_path):
    failures = known(tmp_path, "not_delegated on delegate: *")
    statuses = ("pass", "not_delegated", "wrong", "crash")
    assert [status for status in statuses if failures.match(Result(LABEL, "delegate", status))] == ["not_delegated"]


@pytest.mark.parametrize("runtime", ["dir/my.py:Npu", "My Plug ins/my.py:Npu", "a=b/my.py:Npu"])
def test_a_runtime_may_be_a_plugin(tmp_path, runtime):
    assert known(tmp_path, f"{runtime}: {LABEL}  # wrong: x").match(Result(LABEL, runtime, "wrong"))


@given(st.text(st.sampled_from(' ,=*#":\\/aé.\n'), min_size=1), st.sampled_from(SHORTFALLS), st.text())
def test_a_written_line_excuses_just_its_verdict_and_runtime(runtime, status, message):
    line = format_line(Result(LABEL, runtime, status, message=message))
    [entry] = KnownFailures(Path("known.txt"), line.split("\n")).entries
    assert (entry.runtime, entry.status, entry.pattern) == (runtime, status, LABEL)


@pytest.mark.parametrize(
    "line",
    [
        "* abs/abs_dtype=tf.int8",
        "delegate: * int16*",
        "delegate: * int16",
        "* anything  # why",
        "- abs/abs_dtype=tf.int8",
        "*: conv/*",
        "tflm conv/*",
        "unsupported on *int16*",
        "conv/*, add/*",
        "conv/* int16",
        "conv/* dilated  # why",
        "conv/* padding='SAME'",
        "*shape=[1, 2]*",
    ],
)
def test_an_ambiguous_line_is_refused(tmp_path, line):
    with pytest.raises(UsageError, match=r"known.txt:2: this reads as the pattern .* # before the reason"):
        known(tmp_path, f"# ours\n{line}")


def test_updating_follows_the_verdict(tmp_path):
    def update(status, **options):
        KnownFailures.read(path).update([Result("a/a_n=1", "litert", status)], **options)
        return [entry.status for entry in KnownFailures.read(path).entries]

    path = known(tmp_path, "litert: a/a_n=1  # unsupported: no kernel").path
    assert update("wrong") == ["wrong"]
    assert update("crash") == ["wrong", "crash"]
    assert update("wrong") == ["wrong", "crash"]
    assert KnownFailures.read(path).match(Result("a/a_n=1", "litert", "pass"))
    assert update("pass", complete=False) == ["wrong", "crash"]
    assert update("pass") == []


def test_a_case_recorded_as_unsupported_may_not_go_wrong(tmp_path):
    archive = write_archive(tmp_path / "a.zip", [add_case(), add_case(dtype="int8")])
    plugin, file = tmp_path / "my plug-ins, v=2/mine.py", tmp_path / "known.txt"
    plugin.parent.mkdir()

    def run(behaviour, flag):
        plugin.write_text(f"{(Path(__file__).parent / 'faulty_runtimes.py').read_text()}\nMine = {behaviour}")
        return main(["run", str(archive), "--jobs=1", f"--runtime={plugin}:Mine", f"--{flag}={file}"])

    assert run("Refuses", "write_known_failures") == 0
    assert run("Refuses", "known_failures") == 0
    assert run("TwoSteps", "known_failures") == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# opzip known failures, format 2\n", "Upgrade opzip"),
        ("a/*".encode("utf-16"), "Save it as UTF-8"),
        ("wrng on tflm: *", "known.txt:1: wrng is not one of"),
    ],
)
def test_unreadable(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        known(tmp_path, content)


def test_updating_keeps_what_the_run_did_not_disprove(tmp_path):
    kept = [
        "# ours",
        "a/* # typed",
        "tflm: b/b_n=1 # did not run",
        "b/b_n=2 # may fail elsewhere",
        "litert, tflm: b/b_n=4",
    ]
    failures = known(tmp_path, "\n".join([*kept, "litert: b/b_n=3 # fixed"]))
    results = [Result(f"b/b_n={n}", "litert", "pass") for n in (1, 2, 3, 4)]
    results += [Result("a/a_n=1", "litert", "crash"), Result("c/c_n=1", "litert", "error", message="two\nlines")]
    assert failures.update(results) == (1, 1)
    assert failures.path.read_text().splitlines() == [*kept, "error on litert: c/c_n=1  # two lines"]


def test_recording_then_checking(tmp_path, capsys):
    archive = write_archive(tmp_path / "a.zip", [add_case(), add_case(dtype="int8"), max_pool_case()])
    file, plugins = tmp_path / "known.txt", Path(__file__).parent / "faulty_runtimes.py"

    def run(plugin, *flags):
        return main(["run", str(archive), "--jobs=1", f"--runtime={plugins}:{plugin}", *flags])

    assert run("TwoSteps", f"--write_known_failures={file}") == 1
    assert run("TwoSteps", f"--known_failures={file}", f"--json={tmp_path}/r.json") == 0
    listed = json.loads((tmp_path / "r.json").read_text())["cases"][1]
    assert (listed["status"], listed["known"][:9]) == ("wrong", "at [1, 2]")
    assert run("Refuses", f"--known_failures={file}") == 1  # lost support is noticed

    file.write_text("add/*int8* # rounding\nsub/* # gone")
    assert run("SwappedStrides", f"--known_failures={file}") == 1
    capsys.readouterr()
    assert run("Right", f"--known_failures={file}") == 0
    printed = capsys.readouterr().out
    assert f"unexpected pass on {plugins}:Right: {listed['label']}  # rounding" in printed
    assert "known.txt:2: no case used sub/*" in printed
