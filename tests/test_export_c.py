"""Compiles the C export, and runs its checker on LiteRT and on wrong kernels."""

import ctypes as c
import itertools
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from archives import add_case, max_pool_case, operator_case, write_archive
from export_cases import HOSTILE, copy_case, edge_values, every_type_cases, resized_case, stateful_case
from hypothesis import given
from hypothesis import strategies as st
from judged_cases import chain_case, with_limits

from opzip.archive.targets import Standard, targets_of
from opzip.coverage.faults import Fault, with_fault
from opzip.export.bounds import packed_limits
from opzip.model.read import read_model
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import DTYPES, FLOATS, as_array, from_raw, to_raw, type_name
from opzip.tolerance.compare import EXACT, Limits, Tolerance, compare
from opzip.tolerance.modes import tolerance_for

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Wvla"]
OK, WRONG, UNSUPPORTED, ERROR = range(4)
SHIM = """#include "opzip.h"
opzip_result check(size_t index, opzip_run run) { return opzip_check(opzip_cases[index], run, NULL); }
"""


def structure(**fields):
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


size = c.c_size_t
CTensor = structure(type=c.c_int, rank=c.c_int, shape=c.POINTER(c.c_int), data=c.c_void_p, bytes=size)
CCase = structure(label=c.c_char_p, model=c.c_void_p, model_bytes=size, invocations=size, inputs=size, outputs=size)
CResult = structure(
    status=c.c_int,
    problem=c.c_char_p,
    invocation=size,
    output=size,
    failed=size,
    element=size,
    expected=c.c_double,
    actual=c.c_double,
)
CRun = c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(CCase), size, c.POINTER(CTensor), c.POINTER(CTensor))


class Checker:
    """The export as a shared library, whose user function is `runtime(model, invocation, inputs) -> outputs`."""

    def __init__(self, opzip, folder, cases, *flags, options=()):
        self.folder = out = folder / "out"
        opzip("export", write_archive(folder / "cases.zip", cases), "--format=c", "--output", out, *options)
        (out / "shim.c").write_text(SHIM)
        subprocess.run([*STRICT, *flags, "-fPIC", "-c", *out.glob("*.c")], cwd=out, check=True)
        subprocess.run(["cc", "-shared", "-o", "cases.so", *out.glob("*.o"), "-lm"], cwd=out, check=True)
        self.library = c.CDLL(out / "cases.so")
        self.library.check.restype = CResult
        count = size.in_dll(self.library, "opzip_case_count").value
        table = (c.POINTER(CCase) * count).in_dll(self.library, "opzip_cases")
        self.positions = {entry[0].label.decode(): position for position, entry in enumerate(table)}
        codes = re.findall(r"OPZIP_(\w+) = (\d+)", (out / "opzip.h").read_text())
        self.codes = {name.lower(): int(code) for name, code in codes}
        self.types = {code: name for name, code in self.codes.items()}

    def check(self, case, runtime):
        alive = []

        def run(_, test, invocation, inputs, outputs):
            given = inputs[: test[0].inputs]
            assert not any(address % 16 for address in (test[0].model, *(item.data or 0 for item in given)))
            arrays = [from_raw(c.string_at(x.data, x.bytes), self.types[x.type], x.shape[: x.rank]) for x in given]
            results = runtime(c.string_at(test[0].model, test[0].model_bytes), invocation, arrays)
            if isinstance(results, int):
                return results
            for position, array in enumerate(results):
                raw, shape = to_raw(array), (c.c_int * array.ndim)(*array.shape)
                alive.append((raw, shape))
                code = self.codes[type_name(array.dtype)]
                outputs[position] = CTensor(code, array.ndim, shape, c.cast(raw, c.c_void_p), len(raw))
            return OK

        return self.library.check(size(self.positions[case.info.label]), CRun(run))


def litert(edit=lambda model: model, *, forgetful=False):
    loaded = []

    def runtime(content, invocation, inputs):
        if invocation == 0 or forgetful:
            model = edit(read_model(content))
            loaded.append(LoadedModel(write_model(model), model.main, "optimized"))
        return loaded[-1].invoke(inputs)

    return runtime


def relabelled(case, label, **fields):
    return replace(case, info=replace(case.info, label=label, stem=label.encode().hex(), **fields))


ADD, QUANTIZED, POOL, STATEFUL = add_case(), add_case(dtype="int8"), max_pool_case(), stateful_case()
CASES = [
    ADD,
    QUANTIZED,
    POOL,
    STATEFUL,
    resized_case(),
    *every_type_cases(),
    relabelled(ADD, HOSTILE, set_name=HOSTILE),
]


@pytest.fixture(scope="module")
def checker(opzip, tmp_path_factory):
    return Checker(opzip, tmp_path_factory.mktemp("c"), CASES)


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case.info.label))
def test_litert_passes(checker, case):
    result = checker.check(case, litert())
    assert (result.status, result.problem) == (OK, b"")


@pytest.mark.parametrize(
    ("case", "runtime", "status", "problem"),
    [
        (
            POOL,
            litert(lambda m: with_fault(m, Fault("MAX_POOL_2D", "float32", "swaps", "strideH"))),
            WRONG,
            "wrong shape",
        ),
        (ADD, lambda _, __, inputs: [inputs[0] - inputs[1]], WRONG, "wrong values"),
        (ADD, lambda _, __, inputs: [np.float64(inputs[0] + inputs[1])], WRONG, "wrong type"),
        (ADD, lambda *_: [], WRONG, "wrong type"),
        (ADD, lambda *_: UNSUPPORTED, UNSUPPORTED, "unsupported"),
        (ADD, lambda *_: ERROR, ERROR, "failed to run"),
        (QUANTIZED, lambda _, __, inputs: [inputs[0] + inputs[1] - 1], OK, ""),
        (QUANTIZED, lambda _, __, inputs: [inputs[0] + inputs[1] - 2], WRONG, "wrong values"),
        (copy_case(edge_values("string")), lambda _, __, inputs: [inputs[0][::-1]], WRONG, "wrong strings"),
    ],
)
def test_wrong_kernels_fail(checker, case, runtime, status, problem):
    result = checker.check(case, runtime)
    assert (result.status, result.problem.decode()) == (status, problem)


def test_a_failure_says_where(checker):
    result = checker.check(STATEFUL, litert(forgetful=True))
    assert (result.status, result.invocation, result.failed, result.expected, result.actual) == (WRONG, 1, 2, 1, 7)


def test_the_checker_allocates_nothing(checker):
    needed = subprocess.run(["nm", "-u", checker.folder / "shim.o"], capture_output=True, text=True, check=True).stdout
    assert "ldexp" in needed
    assert not re.search("alloc|printf", needed)


@pytest.mark.parametrize("flags", [[], ["-O1", "-ffast-math"]], ids=["plain", "fast-math"])
def test_it_judges_as_opzip_run_does(opzip, tmp_path, flags):
    """Every edge value of every type against every other, under our tolerances and upstream's."""
    tolerances = [EXACT, Tolerance(ulps=2, steps=1), Tolerance(absolute=0.12), Tolerance(steps=2, step=0.25), None]
    cases = [
        relabelled(copy_case(edge_values(dtype), tolerance=tolerance), f"{dtype} {tolerance}")
        for dtype, tolerance in itertools.product(sorted(DTYPES.keys() - {"string"}), tolerances)
    ]
    checker, verdicts = Checker(opzip, tmp_path, cases, *flags), set()
    for case in cases:
        (expected,) = case.invocations[0].outputs
        tolerance = tolerance_for("stored", case.info.label, case.info.outputs[0], expected)
        for shift in range(expected.size):
            actual = np.roll(expected, shift)
            mismatch = compare(expected, actual, tolerance)
            result = checker.check(case, lambda *_, actual=actual: [actual])
            assert result.failed == (mismatch.failed if mismatch else 0), (case.info.label, shift)
            verdicts.add(result.status)
    assert verdicts == {OK, WRONG}


def limited_cases():
    """Derived limits, a mean error that is tight, and limits of every width on the edge values of each type."""
    cases = [chain_case(invocations=2), chain_case("RELU", "DEQUANTIZE"), chain_case("DEQUANTIZE", "EXP")]
    for case in chain_case(), chain_case("DEQUANTIZE"):
        [limits] = case.invocations[0].limits
        unit = float(np.max(limits.high - limits.low)) / limits.low.size
        cases.append(with_limits(case, replace(limits, drift=(-2 * unit, 3 * unit))))
    for dtype in ("bool", "int4", "int64", "uint64", *sorted(FLOATS)):
        x = edge_values(dtype)
        ends = np.minimum(x, np.roll(x, 1)), np.maximum(x, np.roll(x, 2))
        low, high = (np.where(np.isnan(end), x, end).astype(x.dtype) for end in ends)
        cases.append(with_limits(copy_case(x), Limits(low, high)))
    return cases


def around(target):
    """For each element: the expected value, the ends of what passes, and the values just beyond them."""
    x = target.expected
    if target.limits:
        ends = [target.limits.low, target.limits.high]
    else:
        ends = [as_array(x + side * target.tolerance.bound(x), type_name(x.dtype)) for side in (-1, 1)]
    if type_name(x.dtype) in FLOATS:
        beyond = [np.nextafter(end, np.full_like(x, side)) for end, side in zip(ends, (-448, 448), strict=True)]
    else:
        beyond = [(end.astype(np.int64) + side).astype(x.dtype) for end, side in zip(ends, (-1, 1), strict=True)]
    return [x, *ends, *beyond]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("standard", "flags"),
    [
        (Standard(), []),
        (Standard(), ["-O1", "-ffast-math"]),
        (Standard("fp16"), []),
        (Standard("one-step", "single"), []),
    ],
    ids=["stored", "fast-math", "fp16", "rounding"],
)
def test_it_judges_as_opzip_run_does_near_the_limits(opzip, tmp_path, standard, flags):
    options = [f"--tolerance={standard.tolerance}", *([f"--rounding={standard.rounding}"] if standard.rounding else [])]
    cases = limited_cases()
    checker, problems = Checker(opzip, tmp_path, cases, *flags, options=options), set()
    targets = [[target for [target] in targets_of(case, standard)] for case in cases]

    @given(st.lists(st.integers(0, 2), min_size=1, max_size=4), st.integers(0, 1), st.integers(0, 2**32))
    def agree(choices, strays, seed):
        random = np.random.default_rng(seed)
        for case, column in zip(cases, targets, strict=True):
            actuals = []
            for target in column:
                values = np.stack(around(target)).reshape(5, -1)
                chosen = random.choice(choices, values.shape[1]) * (random.random(values.shape[1]) < random.random())
                chosen[random.integers(len(chosen), size=strays)] = random.integers(3, 5)
                actuals.append(values[chosen, np.arange(len(chosen))].reshape(target.expected.shape))
            mismatches = (target.mismatch(actual) for target, actual in zip(column, actuals, strict=True))
            number, mismatch = next((pair for pair in enumerate(mismatches) if pair[1]), (len(column) - 1, None))
            result = checker.check(case, lambda _, invocation, __, actuals=actuals: [actuals[invocation]])
            expected = (WRONG, number, mismatch.failed) if mismatch else (OK, number, 0)
            assert (result.status, result.invocation, result.failed) == expected, case.info.label
            problems.add(result.problem)

    agree()
    assert problems == {b"", b"wrong values", *([b"wrong on average"] if standard == Standard() else [])}


@pytest.mark.parametrize("then", [[], ["DEQUANTIZE"]])
def test_limits_take_less_room_than_the_goldens(then):
    [[target]] = targets_of(chain_case(*then))
    packed = packed_limits(target.expected, target.limits)
    assert packed.distances.nbytes + packed.choices.nbytes < target.expected.nbytes


def test_the_manual_s_kernel_passes_and_a_broken_one_fails(opzip, tmp_path):
    x = edge_values("float32")
    cases = [operator_case("ABS", [x], [abs(x)], {"edges": True}), resized_case()]
    opzip("export", write_archive(tmp_path / "abs.zip", cases), "--format=c", "--output", tmp_path / "board")
    example = re.search(r"```c\n(.*?)```", (Path(__file__).parents[1] / "docs/export.md").read_text(), re.DOTALL)[1]
    outcomes = []
    for kernel in ("fabsf(x[i])", "fmaxf(fabsf(x[i]), 0)"):  # the second loses a NaN
        (tmp_path / "main.c").write_text(example.replace("fabsf(x[i])", kernel))
        subprocess.run([*STRICT, "-Iboard", "main.c", *tmp_path.glob("board/*.c"), "-lm"], cwd=tmp_path, check=True)
        done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=False)
        outcomes.append((done.returncode, done.stdout))
    assert outcomes == [(0, ""), (1, "wrong values: abs/abs_edges=True\n")]
