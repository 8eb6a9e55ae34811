"""A log that the C export printed, damaged as serial lines damage it, and read back."""

import re
import shutil
import subprocess

import orjson
import pytest
from archives import add_case, write_archive
from hypothesis import given
from hypothesis import strategies as st

from opzip.export.log import Reading
from opzip.export.roster import read_rosters, roster_files

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
CASES = [add_case(seed=seed) for seed in range(6)]
VERDICTS = ["pass", "wrong", "pass", "unsupported", "wrong", "error"]
MAIN = """#include <stdio.h>
#include "opzip_guard.h"
#include "opzip_log.h"

static opzip_status run(void *context, const opzip_case *test, size_t invocation, const opzip_tensor *in,
                        opzip_tensor *out) {
  const size_t index = *(size_t *)context;
  float *y = (float *)out->data;
  (void)test, (void)invocation;
  for (int i = 0; i < 6; ++i) y[i] = ((const float *)in[0].data)[i] + ((const float *)in[1].data)[i];
  if (index == 1) y[4] = 1000.5f, puts("dma: late");
  if (index == 4) y[6] = 0;
  return index == 3 ? OPZIP_UNSUPPORTED : index == 5 ? OPZIP_ERROR : OPZIP_OK;
}

static opzip_result check(size_t index) {
  static uint8_t ram[OPZIP_MEMORY_BYTES];
  opzip_memory memory = OPZIP_MEMORY(ram);
  return opzip_check_guarded(opzip_cases[index], run, &index, &memory);
}

int main(void) { return (int)opzip_log_cases(0, check, puts); }
"""


@pytest.fixture(scope="module")
def export(opzip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    opzip("export", write_archive(folder / "add.zip", CASES), "--format=c", "--output", folder / "images/out")
    return folder / "images/out"


@pytest.fixture(scope="module")
def log(export):
    folder = export.parents[1]
    (folder / "main.c").write_text(MAIN)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{export}"]
    subprocess.run(["cc", *flags, "main.c", *export.glob("*.c"), "-lm"], cwd=folder, check=True)
    done = subprocess.run([folder / "a.out"], capture_output=True, check=False)
    assert done.returncode == 3
    return done.stdout


def read(export, *logs):
    reading = Reading(read_rosters(roster_files(export)), "board")
    for log in logs:
        reading.add(log)
    return list(reading.results())


def verdicts(export, *logs):
    return [result.status if result.judged else None for result in read(export, *logs)]


def until(log, case):
    """Up to the end of the line that starts that case."""
    return log[: list(re.finditer(rb" start .*\n", log))[case].end()]


def since(log, case):
    return log[list(re.finditer(rb"\[opzip \w+ start", log))[case].start() :]


def test_a_failure_says_where_and_keeps_what_was_printed(export, log):
    results = read(export, log)
    assert [result.status for result in results] == VERDICTS
    wrong, expected = results[1], CASES[1].invocations[0].outputs[0][1, 1]
    assert (wrong.label, wrong.output, wrong.log, wrong.dtype) == (CASES[1].info.label, "out0", "dma: late", "float32")
    assert (wrong.mismatch.index, float(wrong.mismatch.expected), wrong.mismatch.actual) == ((1, 1), expected, "1000.5")
    assert results[4].message == "wrote out of bounds"


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.replace(b"\n", b"\r\r\n"),
        lambda log: log.replace(b"\n", b"\r"),
        lambda log: log.replace(b"\n", b""),
        lambda log: re.sub(rb"(?m)^(.+)$", rb"[12:00:01.5] \033[0;32mI (31) app: \1\033[0m", log),
        lambda log: b"\xff\xfe\x00\x80[boot" + log.replace(b"\n", b"\n\xf8 tick [3]\n"),
        lambda log: log.decode().encode("utf-16"),
        lambda log: re.sub(rb"(.{24})", rb"\1\r\n", log),
        lambda log: log + log + until(log, 2),
    ],
    ids=["crlf", "cr", "no-breaks", "prefixes", "noise", "utf-16", "wrapped", "looping"],
)
def test_logs_as_they_come(export, log, change):
    assert verdicts(export, change(log)) == VERDICTS


def test_a_hang_and_a_reset_are_blamed_on_their_case(export, log):
    assert verdicts(export, until(log, 2)) == [*VERDICTS[:2], "timeout", None, None, None]
    assert verdicts(export, until(log, 2) * 3 + until(log, 0)) == [*VERDICTS[:2], "crash", None, None, None]
    assert verdicts(export, until(log, 2) + b"boot\n" + since(log, 3)) == [*VERDICTS[:2], "crash", *VERDICTS[3:]]
    assert read(export, until(log, 2) + log)[2].message.endswith("as after a reset; it passed another time")


def test_a_torn_verdict_is_no_verdict_and_another_log_may_supply_it(export, log):
    torn = log[: len(until(log, 2)) + 25]
    assert verdicts(export, torn) == [*VERDICTS[:2], None, None, None, None]
    assert verdicts(export, torn, since(log, 2)) == verdicts(export, torn + since(log, 2)) == VERDICTS


@given(st.data())
def test_no_damage_makes_a_pass(export, log, data):
    start = data.draw(st.integers(0, len(log)))
    end = data.draw(st.integers(start, len(log)))
    damaged = log[:start] + data.draw(st.binary(max_size=4) | st.just(b"pass")) + log[end:]
    assert all(
        found != "pass" or true == "pass" for found, true in zip(verdicts(export, damaged), VERDICTS, strict=True)
    )


def test_a_word_that_changes_fails_the_checksum(export, log):
    assert verdicts(export, log.replace(b"unsupported", b"pass"))[3] is None


def test_known_failures_and_reports_serve_it_but_excuse_no_missing_line(opzip, export, log, tmp_path):
    whole, cut, known, results = (tmp_path / name for name in ("whole.log", "cut.log", "known.txt", "r.json"))
    whole.write_bytes(log)
    cut.write_bytes(until(log, 1))
    done = opzip("log", export.parent, whole, "--name=m4", "--write_known_failures", known, status=1)
    assert "m4: 2 pass, 2 wrong, 1 unsupported, 1 error" in done.stdout
    assert re.search(r"rerun: opzip export \S+add.zip --format=c --output=again", done.stdout)
    opzip("log", export, whole, "--name=m4", "--known_failures", known, "--json", results)
    assert "4 known" in opzip("report", results).stdout

    known.write_text("*  # anything\n")
    done = opzip("log", export, cut, "--known_failures", known, "--json", results, status=1)
    assert "The run is incomplete. 4 of its cases have no verdict" in done.stdout
    assert len(orjson.loads(results.read_bytes())["cases"]) == len(CASES)


def test_the_log_of_another_export_vouches_for_nothing(opzip, export, log, tmp_path):
    opzip("export", export.parents[1] / "add.zip", "--format=c", "--tolerance=fp16", "--output", tmp_path / "other")
    assert "of another export" in opzip("log", tmp_path / "other", "-", input=log.decode(), status=2).stderr
    assert "differ in" in opzip("log", tmp_path / "other", export, "-", input="", status=2).stderr


def test_a_log_is_never_overwritten(opzip, export, log, tmp_path):
    (path := tmp_path / "board.log").write_bytes(log)
    assert "would overwrite" in opzip("log", export, path, "--json", path, status=2).stderr
    assert path.read_bytes() == log
