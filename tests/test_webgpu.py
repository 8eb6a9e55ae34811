"""`--tolerance webgpu`. The figures are those of WGSL's accuracy table."""

import numpy as np
import pytest
from archives import operator_case, tensor, write_archive
from judged_cases import assessed, chain_case, convolution_case

from opzip.archive.targets import Standard, targets_of
from opzip.cli import main
from opzip.model.graph import Operator, Subgraph, Tensor

ULP = 2.0**-23


def chain(names, *inputs, result="float32"):
    """The first operator takes all the inputs."""
    arrays = [np.float32(values) for values in inputs]
    tensors, operators = [tensor(f"x{number}", array) for number, array in enumerate(arrays)], []
    for name in names.split():
        operands = (len(tensors) - 1,) if operators else tuple(range(len(arrays)))
        operators.append(Operator(name, operands, (len(tensors),)))
        tensors.append(Tensor(name, result, arrays[0].shape))
    return assessed("chain", Subgraph(tensors, tuple(range(len(arrays))), (len(tensors) - 1,), operators), [arrays])


def target(case, tolerance="webgpu"):
    return targets_of(case, Standard(tolerance))[0][0]


def passes(case, actual, tolerance="webgpu"):
    found = target(case, tolerance)
    return found.mismatch(np.asarray(actual).astype(found.expected.dtype)) is None


@pytest.mark.parametrize(
    ("names", "inputs", "error"),
    [
        ("SIN", [[0.1, -3]], 2**-11),
        ("COS", [[1.5, 3]], 2**-11),
        ("TANH", [[0.001, -0.5]], 1e-5),
        ("LOG", [[1.001]], 2**-21),
        ("EXP", [[80]], 163 * ULP * np.exp(80)),
        ("SQRT", [[4]], 4.5 * ULP * 2),
        ("POW", [[2], [100]], 203 * ULP * 2.0**100),
        ("ATAN2", [[np.tan(1)], [1]], 4096 * ULP),
        ("FLOOR_DIV", [[6], [3]], 1),
        ("SIN EXP", [[0.5]], 2**-11 * np.exp(np.sin(0.5))),
    ],
)
def test_the_stated_error_passes_and_four_times_it_fails(names, inputs, error):
    case = chain(names, *inputs)
    expected = target(case).expected.astype(float)
    assert passes(case, expected - 0.99 * error) or passes(case, expected - error)
    assert not passes(case, expected - error, "stored")
    assert not passes(case, expected - 4 * error)
    assert not passes(case, expected + 4 * error)


@pytest.mark.parametrize(("names", "inputs"), [("NEG", [[1.5]]), ("FLOOR_DIV", [[7], [3]]), ("MAXIMUM", [[1], [2]])])
def test_what_rounds_nothing_stays_exact(names, inputs):
    case = chain(names, *inputs)
    assert not passes(case, np.nextafter(target(case).expected, np.float32(9)))


def test_a_cast_may_round_either_way():
    case = chain("CAST", [2049.5, 3], result="float16")
    assert (passes(case, [2048, 3]), passes(case, [2048, 3], "stored")) == (True, False)
    assert not passes(case, [2044, 3])
    assert not passes(case, [2050, 3.002])


def test_half_precision_fails():
    case = chain("MUL", [1.1, 2.3], [0.7, 3.9])
    rounded = target(case).expected.astype(np.float16)
    assert (passes(case, rounded), passes(case, rounded, "fp16")) == (False, True)


def test_only_what_nan_or_an_infinity_reaches_may_be_anything():
    case = chain("DIV", [np.nan, 1, 1, 6], [1, 0, np.inf, 3])
    assert passes(case, [7, 7, np.nan, 2])
    assert not passes(case, [np.nan, np.inf, 0, 7])
    assert not passes(case, [7, 7, 7])
    comparison = chain("LESS", [np.nan, 1], [1, 2], result="bool")
    assert (passes(comparison, [True, True]), passes(comparison, [False, False])) == (True, False)


def test_an_overflow_on_the_way_is_not_judged():
    case = chain("EXP RSQRT", [100, 0])
    assert (passes(case, [np.nan, 1]), passes(case, [0, 2])) == (True, False)


def test_a_subnormal_input_may_be_flushed():
    case = chain("MUL", [1e-40, 1e-30], [1e30, 1e30])
    assert (passes(case, [0, 1]), passes(case, [0, 1], "stored"), passes(case, [0, 0])) == (True, False, False)


@pytest.mark.parametrize("case", [chain_case(), convolution_case((3, 3), is_hard=True)])
def test_a_quantized_kernel_may_not_be_a_step_low(case):
    expected = target(case).expected
    assert passes(case, expected)
    assert not passes(case, np.maximum(expected, -127) - 1)


def test_a_model_with_no_reference_keeps_its_stored_bound():
    x = np.float32([1, 2])
    case = operator_case("Mine", [x], [x], {}, custom=True)
    assert (passes(case, x), passes(case, x + 1e-6)) == (True, False)


def test_export_leaves_out_what_its_checker_would_judge_more_strictly(tmp_path, capsys):
    archive = write_archive(tmp_path / "a.zip", [chain("LOG", [0, 1]), chain_case()])
    assert main(["export", str(archive), "--format=npy", f"--output={tmp_path}/out", "--tolerance=webgpu"]) == 0
    assert "NaN or an infinity" in "".join(capsys.readouterr())
