"""The adapters, on the real runtimes."""

import importlib.util
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from archives import add_case, make_case, max_pool_case, operator_case, running_sum_case, tensor, values, write_archive

from opzip.cli import main
from opzip.model.graph import Operator, Subgraph
from opzip.model.options import OptionsTable
from opzip.run.judge import set_up
from opzip.runtimes import Workload
from opzip.runtimes.registry import BUILT_IN
from opzip.tensors import Quantization, as_array
from opzip.tolerance.compare import Tolerance


def verdicts(folder, cases, *flags):
    archive = write_archive(folder / "a.zip", list(cases.values()))
    assert main(["run", str(archive), "--jobs=1", f"--json={folder}/r.json", *flags]) != 2
    return dict(zip(cases, json.loads((folder / "r.json").read_text())["cases"], strict=True))


def statuses(folder, cases, *flags):
    return {name: result["status"] for name, result in verdicts(folder, cases, *flags).items()}


def needs(runtime):
    if runtime == "litert-gpu" and not os.environ.get("VK_ICD_FILENAMES"):
        pytest.skip("needs a Vulkan driver, named in VK_ICD_FILENAMES")
    if BUILT_IN[runtime].extra and not importlib.util.find_spec(BUILT_IN[runtime].package):
        pytest.skip(f"needs the extra {runtime}")


def reordered_case():
    """Inputs and outputs in neither the tensors' order nor their names'."""
    a, b = values((2, 3)), values((2, 3), seed=1)
    tensors = [tensor("a", a), tensor("b", b), tensor("c", a), tensor("d", a)]
    operators = [
        Operator("SUB", (0, 1), (2,), OptionsTable.of("SubOptions")),
        Operator("ADD", (0, 1), (3,), OptionsTable.of("AddOptions")),
    ]
    return make_case("reordered", {}, Subgraph(tensors, (1, 0), (3, 2), operators), [([b, a], [a + b, a - b])])


def resized_case():
    x = values((4, 3))
    tensors = [replace(tensor(name, x), shape=(1, 3), shape_signature=(-1, 3)) for name in "xy"]
    graph = Subgraph(tensors, (0,), (1,), [Operator("RELU", (0,), (1,))])
    return make_case("resized", {}, graph, [([x], [np.maximum(x, 0)])])


def negation(dtype="float32", error=0):
    x = values((2, 3), dtype)
    return operator_case("NEG", [x], [error - x], {"dtype": dtype, "error": error})


@pytest.mark.parametrize(
    ("runtime", "exceptions"),
    [
        ("litert", {}),
        ("litert-reference", {}),
        ("litert-xnnpack", {"state": "not_delegated", "empty": "not_delegated", "int32": "not_delegated"}),
        ("tflm", {"resized": "unsupported", "empty": "unsupported"}),
        ("openvino", {"state": "unsupported"}),
        ("opencv", {"state": "unsupported", "int8": "unsupported"}),
        ("litert-gpu", {"state": "not_delegated", "empty": "crash", "resized": "unsupported"}),
        ("tvm", {"state": "unsupported"}),
        ("iree", {"state": "error", "empty": "unsupported"}),
    ],
)
def test_adapter(tmp_path, runtime, exceptions):
    needs(runtime)
    image, row, height = values((2, 3, 4, 5)), values((5,)), np.array([1], np.int32)
    reducer = OptionsTable.of("ReducerOptions")
    cases = {
        "scalar": add_case(()),
        "rank 3": add_case((2, 3, 4)),
        "large": add_case((300, 1000)),
        "empty": add_case((0, 3)),
        "int8": add_case(dtype="int8"),
        "broadcast": operator_case("ADD", [image, row], [image + row], {}, options=OptionsTable.of("AddOptions")),
        "reduced": operator_case("SUM", [image, height], [image.sum(1)], {}, options=reducer, const=[1]),
        "int32": add_case(dtype="int32"),
        "layout": max_pool_case(),
        "layout of a cube": max_pool_case((1, 1), (1, 4, 4, 3)),
        "order": reordered_case(),
        "resized": resized_case(),
        "state": running_sum_case(),
        "off by one": negation(error=1),
        "custom": operator_case("Mine", [values((2,))], [values((2,))], {}, custom=True),
    }
    expected = dict.fromkeys(cases, "pass") | {"off by one": "wrong", "custom": "unsupported"} | exceptions
    assert statuses(tmp_path, cases, f"--runtime={runtime}") == expected


def test_tflm_gives_the_reason_that_it_printed(tmp_path):
    needs("tflm")
    [result] = verdicts(tmp_path, {"int64": add_case(dtype="int64")}, "--runtime=tflm").values()
    assert (result["status"], "INT64" in result["message"]) == ("unsupported", True)


def test_tflm_is_not_given_a_shape_that_it_cannot_plan_for(tmp_path):
    needs("tflm")
    x, shape = values((2, 3)), np.array([6], np.int32)
    varying = replace(tensor("flat", x), shape=(1,), shape_signature=(-1,))
    tensors = [tensor("x", x), tensor("shape", shape), varying, tensor("y", x.ravel())]
    graph = Subgraph(tensors, (0, 1), (3,), [Operator("RESHAPE", (0, 1), (2,)), Operator("NEG", (2,), (3,))])
    [result] = verdicts(
        tmp_path, {"": make_case("flat", {}, graph, [([x, shape], [-x.ravel()])])}, "--runtime=tflm"
    ).values()
    assert (result["status"], "flat varies" in result["message"]) == ("unsupported", True)


@pytest.mark.parametrize(("runtime", "dtype"), [("litert", "int4"), ("openvino", "int4")])
def test_a_transposition_in_packed_memory(tmp_path, runtime, dtype):
    needs(runtime)
    x, order = as_array(np.arange(105).reshape(1, 3, 5, 7) % 15 - 7, dtype), np.array([0, 3, 1, 2], np.int32)
    case = operator_case("TRANSPOSE", [x, order], [x.transpose(order)], {}, const=[1])
    assert statuses(tmp_path, {"": case}, f"--runtime={runtime}") == {"": "pass"}


def test_opencv_is_not_blamed_where_it_leaves_the_convention_open(tmp_path):
    needs("opencv")
    x, order, raw = values((2, 3, 4, 5)), np.array([0, 2, 3, 1], np.int32), np.array([3, 200], np.uint8)
    ends = [replace(tensor(name, raw), quantization=Quantization((0.5,), (128,), 0)) for name in "xy"]
    relu = Subgraph(ends, (0,), (1,), [Operator("RELU", (0,), (1,))])
    cases = {
        "layout": operator_case("TRANSPOSE", [x, order], [x.transpose(order)], {}, const=[1]),
        "uint8": make_case("relu", {}, relu, [([raw], [np.maximum(raw, 128)])]),
    }
    results = verdicts(tmp_path, cases, "--runtime=opencv").values()
    assert [(result["status"], "does not say" in result["message"]) for result in results] == [
        ("unsupported", True)
    ] * 2


def test_opencvs_verdict_does_not_follow_the_expected_values(tmp_path):
    needs("opencv")
    cube, x, height = max_pool_case((1, 1), (1, 4, 4, 3)), values((2, 3, 5, 5)), np.array([1], np.int32)
    [(image,), (pooled,)] = cube.invocations[0].inputs, cube.invocations[0].outputs
    reducer = OptionsTable.of("ReducerOptions")
    cases = {
        "left as NCHW": make_case("nchw", {}, cube.model.main, [([image], [pooled.transpose(0, 3, 1, 2)])]),
        "either axis": operator_case("SUM", [x, height], [x.sum(1)], {"n": 0}, options=reducer, const=[1]),
        "neither axis": operator_case("SUM", [x, height], [x.sum(1) + 1], {"n": 1}, options=reducer, const=[1]),
    }
    assert list(statuses(tmp_path, cases, "--runtime=opencv").values()) == ["wrong", "unsupported", "unsupported"]


def test_an_adapter_is_given_no_expected_value():
    case = add_case(tolerance=Tolerance(absolute=0.123))
    given, everything = pickle.dumps(Workload.of(case)), pickle.dumps(case)
    for secret in (case.invocations[0].outputs[0].tobytes(), struct.pack(">d", 0.123)):
        assert secret in everything
        assert secret not in given


@pytest.mark.parametrize("runtime", ["litert", "tflm"])
def test_a_kernel_may_refuse_a_type_as_it_runs_but_a_banner_refuses_nothing(tmp_path, library, runtime):
    needs(runtime)
    x = values((2, 3))
    cases = {
        "type": negation("uint8"),
        "load": operator_case("FLOOR_DIV", [x, x, x], [x], {}),
        "invoke": operator_case("FLOOR_DIV", [x, 0 * x], [x], {"by": 0}),
    }
    found = statuses(tmp_path, cases, f"--runtime={runtime}", f"--op_registerer={library}:Banner")
    assert found == {"type": "unsupported", "load": "error", "invoke": "error"}


@pytest.mark.parametrize("accepted", [False, True])
def test_an_exception_of_opzips_own_is_an_error(accepted):
    with pytest.raises(TypeError, match="unsupported operand") as caught:
        Quantization((None,), (0,)).dequantize(values((2,)))
    verdict = set_up(BUILT_IN["litert"]).explain(caught.value, "", accepted=accepted)
    assert (verdict.status, "opzip failed" in verdict.message) == ("error", True)


def test_openvino_never_loads_its_telemetry(tmp_path):
    needs("openvino")
    # Stands in for the package that sends, so that even a failure of this test sends nothing.
    (tmp_path / "openvino_telemetry.py").write_text("import os; os._exit(9)")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "HOME": str(tmp_path / "home")}
    for module, status in [("openvino", 9), ("opzip.runtimes.openvino", 0)]:
        assert subprocess.run([sys.executable, "-c", f"import {module}"], env=environment).returncode == status
    assert not (tmp_path / "home").exists()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("native") / "libneg.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, Path(__file__).parent / "native/delegate.c"], check=True)
    return path


def test_a_pass_on_the_fallback_is_not_the_delegates(tmp_path, library):
    x = values((2, 3))
    operators = [Operator("NEG", (0,), (1,)), Operator("ABS", (1,), (2,))]
    graph = Subgraph([tensor(name, x) for name in "xyz"], (0,), (2,), operators)
    cases = {
        "taken": negation(),
        "other type": negation("int32"),
        "half taken": make_case("both", {}, graph, [([x], [abs(x)])]),
        "tested half taken": make_case("neg_first", {}, graph, [([x], [abs(x)])], under_test=("NEG",)),
    }
    right = statuses(tmp_path, cases, f"--delegate={library}")
    assert list(right.values()) == ["pass", "not_delegated", "not_delegated", "pass"]
    off = statuses(tmp_path, cases, f"--delegate={library}", "--delegate_option=offset=1")
    assert list(off.values()) == ["wrong", "not_delegated", "wrong", "wrong"]
    assert statuses(tmp_path, cases, f"--delegate=npu={library}", "--option=npu:offset=1") == off


@pytest.mark.parametrize(("step", "status"), [("refuse", "unsupported"), ("load", "error"), ("invoke", "error")])
def test_a_delegate_refuses_only_by_its_own_error_while_loading(tmp_path, library, step, status):
    [result] = verdicts(tmp_path, {"": negation()}, f"--delegate={library}", f"--delegate_option=fail={step}").values()
    assert (result["status"], "profiling is not supported" in result["log"]) == (status, True)


def test_a_delegate_can_refuse_an_option(tmp_path, library, capsys):
    archive = write_archive(tmp_path / "a.zip", [negation()])
    assert main(["run", str(archive), f"--delegate={library}", "--delegate_option=speed=9"]) == 2
    assert "unknown option" in capsys.readouterr().err


@pytest.mark.parametrize("runtime", ["litert", "tflm"])
def test_a_registerer_in_a_library_is_called(tmp_path, library, runtime):
    needs(runtime)
    flags = f"--runtime={runtime}", f"--op_registerer={library}:Announce"
    assert "registerer called" in verdicts(tmp_path, {"neg": negation(error=1)}, *flags)["neg"]["log"]


def test_a_python_registerer_adds_its_kernels(tmp_path):
    x = values((2,))
    cases = {"sdpa": operator_case("odml.scaled_dot_product_attention", [x], [x], {}, custom=True)}
    assert "unresolved custom op" in verdicts(tmp_path, cases)["sdpa"]["message"]
    flag = "--op_registerer=ai_edge_litert.pywrap_genai_ops:GenAIOpsRegisterer"
    assert "NumInputs" in verdicts(tmp_path, cases, flag)["sdpa"]["message"]  # the kernel's own check
