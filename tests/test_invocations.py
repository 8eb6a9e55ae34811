"""Invocations that differ in signature or shape, and tensors that are stored in binary."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from archives import add_case, operator_case, run_results

from opzip.archive.binary import pack_tensors, unpack_tensors
from opzip.archive.read import Archive
from opzip.archive.write import ArchiveWriter, pack_case
from opzip.cases import direct as z
from opzip.cli import main
from opzip.errors import UsageError
from opzip.generate.direct import build_direct
from opzip.tensors import DTYPES, as_array, to_raw

ROOT = Path(__file__).parent.parent
PLUGINS = f"""
import runpy

Example = runpy.run_path({str(ROOT / "examples/plugin.py")!r})["MyRuntime"]

class Released:
    load, invoke = Example.load, Example.invoke

class Forgetful(Example):
    def load(self, model):
        self.model = model
        super().load(model)

    def invoke_signature(self, key, inputs):
        if key != "serving_default":
            return {{"new": inputs["x"].sum(0)}}
        return super().invoke_signature(key, inputs)
"""


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("varied")
    flags = ["--op_tests", str(ROOT / "tests/op_files/varied.py"), "--zip_to_output=varied.zip", "--jobs=1", "--strict"]
    assert main(["generate", str(folder), *flags]) == 0
    return folder / "varied.zip"


def verdicts(opzip, folder, *arguments, status=0):
    _, cases = run_results(opzip, folder, *arguments, status=status)
    return {(case["runtime"].rpartition(":")[2], case["parameters"]["varies"].strip("'")): case for case in cases}


def write(path, case):
    with path.open("wb") as file, ArchiveWriter(file) as writer:
        writer.add_case(pack_case(case.info, case.content, case.invocations, {}))
        writer.finish({})
    return Archive(path)


def test_state_is_shared_by_signatures_and_outlasts_a_resize(varied):
    archive = Archive(varied)
    case = archive.load(next(info for info in archive.cases() if "both" in info.label))
    assert [(call.signature, call.inputs[0].shape, len(call.outputs)) for call in case.info.calls] == [
        ("serving_default", (2, 3), 2),
        ("step", (1, 3), 1),
        ("serving_default", (7, 3), 2),
        ("serving_default", (2, 3), 2),
    ]
    sums = np.cumsum([run.inputs[0].sum(0) for run in case.invocations], 0)
    assert np.array_equal([run.outputs[0] for run in case.invocations], sums)
    assert [case.model.main.tensors[index].shape_signature for index in case.model.main.outputs] == [None, (-1, 3)]


def test_upstream_gets_only_the_case_that_it_can_run(varied):
    with zipfile.ZipFile(varied) as opened:
        assert opened.read("manifest.txt") == b"varied/varied_varies='nothing'\n"
        assert [name for name in opened.namelist() if name.endswith(("_tests.txt", ".tensors"))] == [
            "varied/varied_varies='nothing'_tests.txt",
            "varied/varied_varies='both'.tensors",
        ]


def test_runtimes_run_them_or_say_how_to_opt_in(opzip, varied, tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    able = ["litert", "numpy", f"{tmp_path}/plugins.py:Example"]
    others = [f"{tmp_path}/plugins.py:{name}" for name in ("Released", "Forgetful")]
    command = f"--command={sys.executable} {ROOT}/examples/command.py {{dir}}"
    found = verdicts(opzip, tmp_path, varied, command, *(f"--runtime={name}" for name in able + others), status=1)
    assert {case["status"] for (name, _), case in found.items() if name in ("litert", "numpy", "Example")} == {"pass"}
    for name, way in [("Released", "invoke_signature"), ("command", "{calls}")]:
        assert found[name, "nothing"]["status"] == "pass"
        for varies in ("shape", "signature", "both"):
            assert (found[name, varies]["status"], way in found[name, varies]["message"]) == ("unsupported", True)
    assert [found["Forgetful", "signature"][key] for key in ("status", "invocation", "output")] == ["wrong", 1, "new"]
    opted_in = verdicts(opzip, tmp_path, varied, command + " {calls}")
    assert [case["status"] for case in opted_in.values()] == ["pass"] * 4


def test_export_leaves_them_out_with_a_reason(varied, tmp_path, capsys):
    assert main(["export", str(varied), "--format=npy", f"--output={tmp_path}/out"]) == 0
    assert len(list(tmp_path.glob("out/**/model.tflite"))) == 1
    assert "differ in signature or shape" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("describe", "message"),
    [
        (lambda x: [z.Invoke(signature="serving_defualt")], "Did you mean serving_default"),
        (lambda x: [z.Invoke({"x": np.zeros})], "Mend its 'x'"),
        (lambda x: [z.Invoke({x: np.zeros(3)})], "Mend its x"),
        (lambda x: [z.Invoke(), z.Invoke({x: lambda: np.ones((2, 2))})], "changes its rank"),
        (lambda x: [], "No invocation calls serving_default"),
        (lambda x: [3], "list of Invoke"),
    ],
)
def test_a_wrong_list_of_invocations_is_refused(describe, message):
    x = z.random_operand("x", "float32", [3])
    with pytest.raises(UsageError, match=message):
        build_direct(z.single_operator("NEG", [x], [z.result("y", "float32")], invocations=describe(x)), 1)


@pytest.mark.parametrize(
    ("values", "bytes_each"),
    [
        (np.arange(-128, 128) / 16, 1),
        (np.arange(-127, 129) * 2.0**100, 2),
        (np.arange(256) * 127 / 1024, 2),
        (np.arange(256) * 129, 4),
        ([-0.0, 1] * 128, 4),
        ([np.nan, 1] * 128, 4),
        ([1e-40, 2e-40] * 128, 4),
        ([2.0**100, 2.0**-100] * 128, 4),
        ([0] * 256, 4),
    ],
)
def test_floats_are_narrowed_only_where_no_bit_is_lost(values, bytes_each):
    x = np.array(values, np.float32)
    case = operator_case("NEG", [x], [x], {})
    member = b"".join(pack_tensors(case.invocations))
    assert len(member) == 2 * (16 + 256 * bytes_each)
    assert unpack_tensors(case.info, member)[0].inputs[0].tobytes() == x.tobytes()


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 1)])
def test_every_type_reads_back_from_binary(shape):
    arrays = [as_array(np.full(shape, "né" if name == "string" else 1), name) for name in DTYPES]
    arrays.append(np.full(shape, 0.75, np.float32))
    case = operator_case("NEG", arrays, arrays[:1], {})
    [read] = unpack_tensors(case.info, b"".join(pack_tensors(case.invocations)))
    assert [(x.dtype, x.shape, to_raw(x)) for x in read.inputs] == [(x.dtype, x.shape, to_raw(x)) for x in arrays]


def test_a_member_of_another_length_is_refused():
    case = add_case()
    member = b"".join(pack_tensors(case.invocations))
    for damaged in [*(member[:end] for end in range(len(member))), member + bytes(16)]:
        with pytest.raises(ValueError, match=r"cut short|bytes|size"):
            unpack_tensors(case.info, damaged)


def test_source_code_gets_a_binary_case_only_within_a_limit(tmp_path, capsys):
    command = ["export", str(write(tmp_path / "a.zip", add_case(is_binary=True)).path), f"--output={tmp_path}/out"]
    assert main([*command, "--format=c"]) == 2
    assert "--max_case_bytes" in capsys.readouterr().err
    assert main([*command, "--format=c", "--max_case_bytes=1M"]) == 0


def test_diff_reads_binary_cases(tmp_path, capsys):
    case = add_case(is_binary=True)
    old = write(tmp_path / "old.zip", case).path
    assert main(["diff", str(old), str(old)]) == 0
    case.invocations[0].outputs[0][0, 0] += 1
    assert main(["diff", str(old), str(write(tmp_path / "new.zip", case).path)]) == 1
    assert "beyond tolerance" in capsys.readouterr().out


def test_only_a_zip_that_needs_it_has_the_second_version(tmp_path):
    assert write(tmp_path / "text.zip", add_case()).header["format_version"] == 1
    archive = write(tmp_path / "binary.zip", add_case(is_binary=True))
    assert archive.header["format_version"] == 2
    content = bytearray(archive.path.read_bytes())
    content[content.index(b".tensors") + 25] ^= 1
    (tmp_path / "flipped.zip").write_bytes(content)
    with pytest.raises(UsageError, match=r"tensors is damaged"):
        Archive(tmp_path / "flipped.zip").load(archive.case(0))
