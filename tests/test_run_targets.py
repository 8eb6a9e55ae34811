"""What is particular to the GPU and to the compilers. .ci/other_runtimes installs them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from archives import add_case, operator_case, values, write_archive
from conftest import ROOT
from judged_cases import convolution_case
from test_run_runtimes import needs, statuses, verdicts

from opzip.model.options import OptionsTable


def test_the_gpus_precision_is_an_option(tmp_path):
    needs("litert-gpu")
    x = np.float32([1.0001, 2.0003, 3.0005, 4.0007])
    cases = {"negation": operator_case("NEG", [x], [-x], {})}
    flags = ["--runtime=litert-gpu", "--option=precision=float16"]
    assert statuses(tmp_path, cases, *flags[:1], "--tolerance=webgpu") == {"negation": "pass"}
    assert statuses(tmp_path, cases, *flags, "--tolerance=webgpu") == {"negation": "wrong"}
    assert statuses(tmp_path, cases, *flags, "--tolerance=fp16") == {"negation": "pass"}
    assert " on " in json.loads((tmp_path / "r.json").read_text())["runtimes"]["litert-gpu"]


def test_the_gpu_gets_no_credit_for_the_cpus_work(tmp_path):
    needs("litert-gpu")
    x = values((2, 3), "int32")
    [result] = verdicts(
        tmp_path, {"": operator_case("BITWISE_XOR", [x, x], [x ^ x], {})}, "--runtime=litert-gpu"
    ).values()
    assert (result["status"], result["left"]) == ("not_delegated", ["BITWISE_XOR"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs Vulkan")
def test_with_no_driver_the_gpu_is_refused(opzip, tmp_path):
    archive = write_archive(tmp_path / "a.zip", [add_case()])
    drivers = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], str(tmp_path / "missing.json"))
    assert (
        "VK_ICD_FILENAMES" in opzip("run", archive, "--runtime=litert-gpu", env=os.environ | drivers, status=2).stderr
    )


@pytest.mark.parametrize("runtime", ["tvm", "iree"])
def test_unsigned_results_keep_their_type(tmp_path, runtime):
    needs(runtime)
    x, shape = np.uint8([[3, 200], [255, 0]]), np.int32([4])
    case = operator_case("RESHAPE", [x, shape], [x.ravel()], {}, const=[1])
    assert statuses(tmp_path, {"uint8": case}, f"--runtime={runtime}") == {"uint8": "pass"}


def test_a_crash_of_irees_compiler_is_a_crash(tmp_path):
    needs("iree")
    x, times = values((2, 3)), np.int32([2, 1])
    case = operator_case("TILE", [x, times], [np.tile(x, times)], {}, options=OptionsTable.of("TileOptions"))
    [result] = verdicts(tmp_path, {"": case}, "--runtime=iree").values()
    assert (result["status"], result["message"]) == ("crash", "iree-compile was killed by signal 11")


@pytest.mark.parametrize(
    ("accelerator", "division"), [("ethos-u55-128", "not_delegated"), ("ethos-u85-256", "compiled")]
)
def test_vela_says_where_operators_are_placed(tmp_path, accelerator, division):
    needs("vela")
    x = np.int32([[6, 8]])
    cases = {
        "int8": convolution_case((3, 3), is_hard=True),
        "float": add_case(),
        "division": operator_case("DIV", [x, x], [x // x], {}, options=OptionsTable.of("DivOptions")),
    }
    found = statuses(tmp_path, cases, "--runtime=vela", f"--option=accelerator={accelerator}")
    assert found == {"int8": "compiled", "float": "not_delegated", "division": division}


def test_op_files_get_their_aliases_beside_the_tflite_package():
    needs("tvm")
    script = (
        "from opzip.convert.aliases import install_aliases; install_aliases();"
        "from tflite.testing.zip_test_utils import make_zip_of_tests;"
        "from tflite.python import lite; lite.TFLiteConverter"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
