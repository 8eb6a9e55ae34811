"""Arithmetic faults on each path of a kernel."""

import json
import re

import numpy as np
import pytest
from archives import write_archive
from judged_cases import average_case, chain_case, convolution_case

from opzip.coverage.slips import SLIPS
from opzip.ops.record import RECORDS
from opzip.reference.interpreter import Interpreter

HARD, MILD = "3x3, whole vectors", "1x1, whole vectors"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    cases = [convolution_case((3, 3), is_hard=True), convolution_case((1, 1), is_hard=False)]
    return write_archive(tmp_path_factory.mktemp("slips") / "a.zip", [*cases, average_case(20), chain_case("ABS")])


@pytest.fixture(scope="module")
def measured(opzip, archive):
    done = opzip("coverage", archive, "--faults", "--jobs=1", "--json", archive.with_suffix(".json"))
    return json.loads(archive.with_suffix(".json").read_text())["slips"], done.stdout


@pytest.mark.parametrize(
    "slip",
    [
        "drops lowerClamp",
        "drops upperClamp",
        "ignores inputZeroPoint",
        "ignores outputZeroPoint",
        "ignores channelScales",
        "drops bias",
    ],
)
def test_hard_data_on_one_path_does_not_cover_another(measured, slip):
    slips, _ = measured
    assert slips["caught"][f"CONV_2D int8 {slip} on {HARD}"]["by"] == "wrong values"
    assert slips["unexplained"][f"CONV_2D int8 {slip} on {MILD}"] == "every case still passes (1 tried)"


def test_roundings_tails_and_padding(measured):
    caught = measured[0]["caught"]
    for slip in ("truncates down", "truncates towardsZero", "drops lastTerm", "drops lastRow", "pads rawZero"):
        assert f"CONV_2D int8 {slip} on {HARD}" in caught
    assert "ABS int8 truncates down" in caught
    assert caught["AVERAGE_POOL_2D int8 changes ties on general, tail"]["by"] == "exact integers"


def test_a_path_with_no_case_is_missed_and_an_impossible_fault_is_not(measured):
    slips, text = measured
    assert "CONV_2D int8 drops bias on dilated, tail" in slips["unexplained"]
    assert "CONV_2D int8 on dilated, tail: no usable case takes this path" in text
    assert not any(re.match("CONV_2D int8 (pads|swaps).* on 1x1,", name) for group in slips.values() for name in group)
    assert "MUL int8 swaps scales on general, tail" in slips["explained"]


def test_require_takes_slips(opzip, archive, tmp_path):
    (tmp_path / "floor").write_text("".join(f"CONV_2D int8 drops bias on {path}\n" for path in (HARD, MILD)))
    done = opzip("coverage", archive, "--jobs=1", "--filter=convolution", "--require", tmp_path / "floor", status=1)
    assert done.stderr.splitlines()[-1:] == [f"  CONV_2D int8 drops bias on {MILD}"]
    assert "1 of 2 not covered" in done.stderr


def test_raw_padding_spoils_only_the_border():
    case, steps = convolution_case((3, 3), is_hard=True), []
    [right] = Interpreter(case.model, watch=steps.append).invoke(case.invocations[0].inputs)
    wrong = SLIPS["pads rawZero"].play(steps[0])
    assert np.array_equal(wrong[:, 1:-1, 1:-1], right[:, 1:-1, 1:-1])
    assert not np.array_equal(wrong[:, 0], right[:, 0])


def test_every_path_that_a_slip_names_exists():
    paths = {path.rpartition(",")[0] for record in RECORDS.values() for path in record.paths.names}
    named = {
        name
        for slip in SLIPS.values()
        for group in re.findall(r"\((?:\?!)?(.*?)\)", slip.absent_on)
        for name in group.replace(".*", "").split("|")
    }
    assert set() < named <= paths
