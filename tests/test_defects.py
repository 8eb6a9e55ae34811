"""The record of defects, and what is derived from it."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from opzip.cases.claims import Claims
from opzip.errors import UsageError
from opzip.generate.defects import FOLDER, is_catalogue, read_defects, with_defects
from opzip.generate.job import Job
from opzip.run.known_failures import KnownFailures
from opzip.run.results import Result, Run, write_results

ROOT = Path(__file__).parent.parent
TOOL = runpy.run_path(str(ROOT / ".ci/findings.py"))
DEFECTS = read_defects()
SOUND = 'runtimes = ["litert"]\noperators = "ADD"\nsummary = "It subtracts."\nverdict = "wrong"\ncase = "add/add_a=1"\n'


def test_the_derived_files_are_fresh():
    for path, text in TOOL["derived_files"](DEFECTS).items():
        assert path.read_text() == text, f"{path.name} is stale. Edit op_tests/defects, and run .ci/findings.py."


def test_ten_defects_are_ranked_and_every_summary_fits_a_cell():
    assert sorted(defect.rank for defect in DEFECTS if defect.rank) == list(range(1, 11))
    assert [defect.name for defect in DEFECTS if len(defect.summary) > 100] == []


def test_a_defect_of_litert_excuses_its_own_case():
    known = KnownFailures.read(ROOT / "known_failures.txt")
    for defect in DEFECTS:
        for runtime in set(defect.runtimes) & set(TOOL["EXCUSED"]) if defect.case else ():
            assert defect.shows_in(defect.case), defect.name
            assert known.match(Result(defect.case, runtime, defect.verdict.replace("any", "crash"))), defect.name


@pytest.mark.parametrize(
    ("name", "is_wrong", "crashes"),
    [
        ("while-swap", True, []),
        ("depthwise-no-bias", True, ["optimized"]),
        ("uint8-no-bias", True, ["reference"]),
        ("bare-indices", True, ["optimized", "reference"]),
        ("rsqrt-zero", False, []),  # XNNPACK has no say in generation
    ],
)
def test_claims_follow_the_record(name, is_wrong, crashes):
    defect = next(defect for defect in DEFECTS if defect.name == name)
    claims = with_defects(Claims(binary=True), defect.case)
    assert claims.litert_wrong == (defect.summary if is_wrong else None)
    assert (sorted(claims.litert_crashes), claims.unrunnable, claims.binary) == (crashes, None, True)


def test_a_case_is_unrunnable_only_if_the_default_kernels_decline_it():
    label = "fully_connected_blockwise/fully_connected_blockwise_units={},weights='int4'"
    assert "fewer than 4 units" in with_defects(Claims(), label.format(1)).unrunnable
    assert with_defects(Claims(), label.format(4)) == Claims()


def test_the_record_excuses_nothing_in_a_users_op_files(tmp_path):
    assert is_catalogue(Job(None))
    assert is_catalogue(Job({str(FOLDER.parent / "lstm.py"): b""}))
    assert not is_catalogue(Job({str(tmp_path / "op_tests/lstm.py"): b""}))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("summary", "sumary", "sumary"),
        ('"wrong"', '"bad"', "its verdict is none of"),
        ('["litert"]', '"litert"', "must be lists"),
        ('"add/add_a=1"', '""', "no case"),
    ],
)
def test_a_slip_in_the_record_is_named(tmp_path, old, new, cause):
    (tmp_path / "mine.toml").write_text(f"[first]\n{SOUND}[second]\n{SOUND.replace(old, new)}")
    with pytest.raises(UsageError, match=rf"mine.toml: \[second\]: .*{cause}"):
        read_defects(tmp_path)


def test_a_file_of_the_record_needs_its_place_on_the_page():
    with pytest.raises(UsageError, match="<!-- defects: npu -->"):
        TOOL["derived_files"]([*DEFECTS, replace(DEFECTS[0], file="npu")])


def test_the_totals_count_each_case_once(tmp_path):
    first = [Result("a", "litert", "pass"), Result("b", "litert", "crash"), Result("a", "vela", "compiled")]
    write_results(tmp_path / "1.json", Run(first, {}))
    write_results(tmp_path / "2.json", Run([Result("b", "litert", "wrong")], {}))
    assert TOOL["totals"]([tmp_path / "1.json", tmp_path / "2.json"]).splitlines() == [
        "| runtime | pass | compiled | wrong |",
        "| --- | ---: | ---: | ---: |",
        "| litert | 1 | 0 | 1 |",
        "| vela | 0 | 1 | 0 |",
    ]
