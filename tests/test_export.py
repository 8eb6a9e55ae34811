"""The command, the choice of cases, and the npy and tflm formats."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from archives import add_case, max_pool_case, members_of, operator_case, write_archive, write_members
from export_cases import HOSTILE, copy_case, every_type_cases, resized_case, stateful_case

from opzip.export.names import safe_name
from opzip.model.read import read_model
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import as_array, from_raw, to_raw
from opzip.tolerance.compare import Tolerance


@pytest.fixture
def export(opzip, tmp_path):
    def run(cases, kind, *flags, status=0):
        archive = write_archive(tmp_path / "cases.zip", cases)
        return opzip("export", archive, "--format", kind, "--output", tmp_path / "out", *flags, status=status)

    return run


def described(folder):
    cases = {path.parent: json.loads(path.read_text()) for path in folder.glob("*/*/case.json")}
    return {case["label"]: (path, case) for path, case in cases.items()}


def load(folder, entry, run):
    array = np.load(folder / entry["files"][run], allow_pickle=False)
    assert array.dtype == entry["stored_as"]
    if entry["dtype"] == "string":
        return from_raw(array.tobytes(), "string", entry["shape"])
    return as_array(array, entry["dtype"])


def test_npy_holds_every_value(export, tmp_path):
    cases = [*every_type_cases(), stateful_case(), resized_case(), add_case(dtype="int8")]
    export(cases, "npy")
    found = described(tmp_path / "out")
    assert len(found) == len(cases)
    for case in cases:
        folder, description = found[case.info.label]
        assert (folder / "model.tflite").read_bytes() == case.content
        for run, invocation in enumerate(case.invocations):
            entries = description["inputs"] + description["outputs"]
            for entry, original in zip(entries, invocation.inputs + invocation.outputs, strict=True):
                array = load(folder, entry, run)
                assert (array.dtype, array.shape, to_raw(array)) == (original.dtype, original.shape, to_raw(original))
    assert [found[case.info.label][1]["inputs"][0]["resize"] for case in cases[-2:]] == [True, False]
    (quantized,) = found[cases[-1].info.label][1]["outputs"]
    assert (quantized["tolerance"]["absolute"], quantized["quantization"]["scale"]) == (1, [0.5])


def test_an_npy_folder_runs_on_its_own(export, tmp_path):
    export([max_pool_case(tolerance=Tolerance(ulps=4, absolute=0.5))], "npy")
    ((folder, case),) = described(tmp_path / "out").values()
    content = (folder / "model.tflite").read_bytes()
    (actual,) = LoadedModel(content, read_model(content).main, "reference").invoke([np.load(folder / "input_0.npy")])
    assert np.array_equal(actual, np.load(folder / "output_0.npy"))
    assert case["outputs"][0]["tolerance"] == {"absolute": 0.5, "relative": 2**-21, "small": 0, "small_absolute": 0}


def test_names_stay_inside_the_folder_and_apart(export, tmp_path):
    case = add_case()
    labels = [HOSTILE, "a", "A", "a" * 300, "a" * 301, ""]
    export(
        [
            replace(case, info=replace(case.info, label=text, set_name="../..", stem=f"s{i}"))
            for i, text in enumerate(labels)
        ],
        "npy",
    )
    assert set(described(tmp_path / "out")) == set(labels)
    assert len({safe_name(text).lower() for text in labels}) == len(labels)
    assert {path.name for path in tmp_path.iterdir()} == {"cases.zip", "out"}


def test_archives_that_share_labels(opzip, tmp_path):
    first, other = add_case(), add_case(seed=5)
    for name, case in {"a": first, "b": first, "c": replace(other, info=first.info)}.items():
        write_archive(tmp_path / f"{name}.zip", [case])
    done = opzip("export", tmp_path, "--format=npy", "--output", tmp_path / "out")
    assert "skipped 1: given twice" in done.stdout
    assert len(list((tmp_path / "out").glob("add/*/model.tflite"))) == 2


def test_filter_and_size_limits(export, tmp_path):
    small = [add_case(seed=seed) for seed in range(4)]
    pool, left_out = (
        max_pool_case(),
        [add_case((40, 40)), add_case(dtype="int32"), add_case(seed=9, confirmation="disputed")],
    )
    budget = sum(
        len(case.content) + sum(array.nbytes for array in case.invocations[0].inputs + case.invocations[0].outputs)
        for case in (*small[:2], pool)
    )
    done = export(
        [*small, pool, *left_out], "npy", "--filter=float|pool", "--max_case_bytes=2K", f"--max_bytes={budget}"
    )
    assert set(done.stdout.splitlines()[1:]) == {
        "skipped 1: disputed",
        "skipped 1: larger than --max_case_bytes",
        "skipped 2: no room left within --max_bytes",
    }
    # The pool is the largest, but adds more than a third sum would.
    assert set(described(tmp_path / "out")) == {case.info.label for case in (*small[:2], pool)}


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--max_bytes=1", "skipped 1: no room"), ("--filter=zzz", "none matches"), ("--max_bytes=lots", "such as 50000")],
)
def test_nothing_to_export_writes_nothing(export, tmp_path, flag, message):
    assert message in export([add_case()], "c", flag, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_existing_files_are_left_alone(export, tmp_path):
    (tmp_path / "out").mkdir()
    export([add_case()], "c")
    (tmp_path / "out/opzip.h").write_text("edited")
    assert "not an empty folder" in export([add_case()], "c", status=2).stderr
    assert (tmp_path / "out/opzip.h").read_text() == "edited"


def test_a_damaged_archive_leaves_no_part_of_an_export(opzip, tmp_path):
    cases = [add_case(), max_pool_case()]
    archive = write_members(tmp_path / "a.zip", {**members_of(cases), f"{cases[1].info.stem}.bin": b"junk"})
    assert (
        "not a TFLite model" in opzip("export", archive, "--format=npy", "--output", tmp_path / "out", status=2).stderr
    )
    assert not (tmp_path / "out").exists()


def test_tflm_registers_only_what_each_test_needs_and_counts_the_rest(export, tmp_path):
    x = np.float32([1, 4])
    impossible = [operator_case("POW", [x, x], [x**x], {}), copy_case(as_array(["a"], "string")), resized_case()]
    done = export([add_case(), add_case((2, 0)), max_pool_case(), stateful_case(), *impossible], "tflm")
    assert [line.split(" TFLite")[0] for line in sorted(done.stdout.splitlines()[1:])] == [
        "skipped 1: a shape that is set at run time, which",
        "skipped 1: an empty result, which",
        "skipped 1: an operator that",
        "skipped 1: strings, which",
    ]
    sources = {path.name: path.read_text() for path in (tmp_path / "out").glob("*_test.cc")}
    assert {name: re.findall(r"Resolver<(\d+)>|resolver\.(Add\w+)", text) for name, text in sources.items()} == {
        "add_test.cc": [("1", ""), ("", "AddAdd")],
        "max_pool_2d_test.cc": [("1", ""), ("", "AddMaxPool2D")],
        "swap_test.cc": [
            ("4", ""),
            *(("", f"Add{name}") for name in ("CallOnce", "VarHandle", "ReadVariable", "AssignVariable")),
        ],
    }
    assert "/*variables=*/2" in sources["swap_test.cc"]
