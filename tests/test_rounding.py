"""`--rounding` and `--tolerance one-step`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from archives import add_case, operator_case, run_results, write_archive
from judged_cases import average_case, chain_case

from opzip.archive.targets import Standard, holds_to_exact_integers, targets_of
from opzip.cli import main
from opzip.run.results import read_results, rerun_command
from opzip.tensors import Quantization


def target(case, tolerance="stored", rounding=None):
    return targets_of(case, Standard(tolerance, rounding))[0][0]


@pytest.mark.parametrize(("tolerance", "passes"), [("stored", False), ("one-step", True), ("fp16", True)])
def test_a_kernel_that_is_one_step_low(tolerance, passes):
    found = target(chain_case(), tolerance)
    assert (found.mismatch(found.expected - 1) is None) == passes
    assert found.mismatch(found.expected - 2)


def test_conventions_differ_where_the_default_takes_both():
    case = chain_case()
    twice, once = (target(case, rounding=rounding) for rounding in ("tflm", "single"))
    assert twice.mismatch(once.expected)
    assert target(case).mismatch(once.expected) is target(case).mismatch(twice.expected) is None


@pytest.mark.parametrize(
    ("then", "is_held"),
    [
        (["RELU"], True),
        (["RELU", "DEQUANTIZE"], True),
        (["ABS"], False),
        (["ABS", "RELU"], False),
        (["ABS", "DEQUANTIZE"], False),
        (["DEQUANTIZE", "NEG"], False),
    ],
)
def test_an_output_is_held_only_if_every_step_to_it_is(then, is_held):
    assert holds_to_exact_integers(targets_of(chain_case(*then), Standard(rounding="litert"))) == is_held


def test_a_final_dequantize_gets_only_its_float_rounding():
    found = target(chain_case("DEQUANTIZE"), "upstream", "tflm")
    assert found.mismatch(np.nextafter(found.expected, np.inf)) is None
    assert found.mismatch(found.expected + np.float32(0.027 / 100)).failed == found.expected.size


def test_an_unknown_operator_goes_by_the_tolerance():
    x = np.int8([1, 2])
    case = operator_case("Mystery", [x], [x], {}, custom=True, quantization=Quantization((0.5,), (0,)))
    assert not target(case, rounding="litert").exact_integers


def test_only_a_bit_exact_run_tells_an_average_that_rounds_the_real_tie(opzip, tmp_path):
    """tensorflow/tensorflow#54333. The numpy runtime rounds real values, as that kernel did."""
    archive = write_archive(tmp_path / "a.zip", [average_case(20), average_case(0), add_case(), chain_case()])
    flags = ["--runtime=numpy", "--runtime=litert-reference"]
    assert main(["run", str(archive), "--jobs=1", *flags]) == 0
    done, cases = run_results(opzip, tmp_path, archive, *flags, "--rounding=litert", status=1)
    assert [case["status"] for case in cases] == ["wrong", "pass", "pass", "wrong", *["pass"] * 4]
    assert "Held to exact integers on litert-reference: 3 of 4 cases with a result, of which 3 pass." in done.stdout
    run = read_results(tmp_path / "results.json")
    assert run.rounding == "litert"
    assert "--rounding=litert" in rerun_command(run, run.results[0])


def test_a_run_with_nothing_to_hold_says_so(tmp_path, capsys):
    archive = write_archive(tmp_path / "a.zip", [add_case()])
    assert main(["run", str(archive), "--jobs=1", "--rounding=tflm", f"--html={tmp_path / 'a.html'}"]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "a.html").read_text()):
        assert "does not show that it is bit-exact" in text


def test_npy_holds_the_limits_or_the_convention_s_integers(tmp_path):
    case = chain_case(invocations=2)
    archive = write_archive(tmp_path / "a.zip", [case])

    def export(name, *flags):
        assert main(["export", str(archive), "--format=npy", f"--output={tmp_path / name}", *flags]) == 0
        [path] = (tmp_path / name).glob("*/*/case.json")
        return path.parent, json.loads(path.read_text())["outputs"][0]

    folder, output = export("stored")
    for check, invocation in zip(output["checks"], case.invocations, strict=True):
        [limits] = invocation.limits
        assert np.array_equal([np.load(folder / check[end]) for end in ("low", "high")], [limits.low, limits.high])
        assert check["mean_error"] == (limits.drift and list(limits.drift))
    _, output = export("loose", "--tolerance=one-step")
    assert (output["checks"][0]["low"], output["tolerance"]["absolute"]) == (None, 1)
    folder, output = export("exact", "--rounding=tflm")
    assert (output["checks"][0]["low"], output["tolerance"]["absolute"], output["exact_integers"]) == (None, 0, True)
    assert np.array_equal(np.load(folder / "output_0.npy"), target(case, rounding="tflm").expected)


def test_stored_limits_are_not_needed():
    """As in an archive of the first release."""
    case = chain_case()
    bare = replace(case, invocations=[replace(case.invocations[0], limits=())])
    assert np.array_equal(target(bare, rounding="tflm").expected, target(case, rounding="tflm").expected)
