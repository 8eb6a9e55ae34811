"""`opzip locate`, on LiteRT with planted faults."""

import re
import shlex
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from own_models import Net, residual

from opzip.archive.read import Archive
from opzip.cli import main
from opzip.graphs.drawing import draw_graph
from opzip.model.read import read_model
from opzip.model.write import write_model

PLUGIN = f"--runtime={Path(__file__).with_name('planted_chains.py')}:Planted"


@pytest.fixture
def locate(tmp_path, monkeypatch, capsys):
    """What it printed, and how many loads the runtime counted."""
    monkeypatch.chdir(tmp_path)

    def run(model, planted, *flags, status=1, runtime=PLUGIN):
        (tmp_path / "planted").write_text(planted)
        assert main(["locate", str(model), runtime, "--output=culprit.zip", *flags]) == status
        return capsys.readouterr().out, (tmp_path / "loads").stat().st_size

    return run


def faults(said):
    """The last lines that name them, less the runtime."""
    return list(dict(re.findall(r"^fault (\d+): (.*)", re.sub(r" on \S+:\w+(?=:)", "", said), re.MULTILINE)).values())


def chain(path, length):
    """Each node has a shape of its own: node n gives n + 2 columns."""
    net = Net()
    x = net.input("x", (2, 1))
    for node in range(length):
        x = net.op("FULLY_CONNECTED", x, net.weights(node + 2, node + 1, scale=(node + 1) ** -0.5))
    return net.save(path, x)


def test_a_right_runtime_has_no_fault_and_rounding_explains_its_outputs(tmp_path, capsys):
    path, output = residual(tmp_path / "net.tflite"), tmp_path / "culprit.zip"
    assert main(["locate", str(path), "--runtime=litert-xnnpack", f"--output={output}"]) == 0
    said = capsys.readouterr().out
    assert "Right: 11 of 11 nodes" in said and "Rounding can explain that much" in said
    assert 0 < float(re.search(r"differs by up to (\S+)", said)[1]) < 1e-5
    assert not output.exists()


@pytest.mark.parametrize(("keys", "calls"), [([], ["{calls}"]), (["predict"], ["{calls}"]), (["a", "b"], [])])
def test_the_example_program_runs_a_model_whatever_its_signatures(keys, calls, tmp_path, capsys):
    model = read_model((path := chain(tmp_path / "net.tflite", 1)).read_bytes())
    model.signatures = tuple(replace(model.default_signature(), key=key) for key in keys)
    path.write_bytes(write_model(model))
    command = shlex.join([sys.executable, str(Path(__file__).parent.parent / "examples/command.py"), "{dir}", *calls])
    assert main(["locate", str(path), f"--command={command}"]) == 0
    assert "Rounding can explain that much" in capsys.readouterr().out


@pytest.mark.parametrize(("effect", "verdict"), [("slight", "wrong"), ("crash", "crash")])
def test_one_fault_among_200_nodes_takes_30_loads(effect, verdict, locate, tmp_path):
    said, loads = locate(chain(tmp_path / "net.tflite", 200), f"{effect} FULLY_CONNECTED:2x139")
    assert faults(said) == [f"{verdict}: FULLY_CONNECTED at node 137"]
    assert loads <= 30 and f"in {loads} loads" in said


def test_distinct_faults_are_each_located_and_written(locate, opzip, tmp_path):
    said, _ = locate(residual(tmp_path / "net.tflite"), "wrong PAD>MAX_POOL_2D, crash LOGISTIC, wrong TANH, refuse ADD")
    assert faults(said) == [
        "wrong: TANH at node 2, and alike at node 8",
        "crash: LOGISTIC at node 14",
        "wrong: PAD, MAX_POOL_2D at nodes 12, 13",
    ]
    assert "y0: float32[1,4,4,4] = MAX_POOL_2D(t2, padding=VALID, strideW=2, strideH=2, filterWidth=2" in said
    assert re.search(r"y0: at \[0, \d, \d, \d\] expected \S+, got ", said)
    assert "not checked: ADD at nodes 5, 11: unsupported: no ADD" in said
    assert "Wrote culprit.zip. It holds the model's weights" in said
    done = opzip("run", "culprit.zip", "--runtime=litert", PLUGIN, "--jobs=1", status=1)
    assert "): 6 pass\n" in done.stdout and "Planted: 0 pass, 4 wrong, 2 crash\n" in done.stdout


def test_a_fault_that_needs_more_nodes_than_a_window_has(locate, tmp_path):
    said, _ = locate(residual(tmp_path / "net.tflite"), "wrong CONV_2D>ADD>PAD>MAX_POOL_2D")
    assert faults(said) == ["wrong: CONV_2D, ADD, PAD, MAX_POOL_2D at nodes 10, 11, 12, 13"]
    assert "Rounding does not explain that" in said


def test_a_compiler_that_runs_nothing_is_searched_for_crashes(locate, tmp_path):
    compiler = PLUGIN.replace(":Planted", ":Compiler")
    said, _ = locate(residual(tmp_path / "net.tflite"), "crash ADD>PAD", runtime=compiler)
    assert faults(said) == ["crash: ADD, PAD at nodes 11, 12"]
    assert "Compiled, with no value checked: 11 of 11 nodes" in said


def test_a_runtime_that_runs_no_part_does_not_pass(locate, tmp_path):
    said, _ = locate(chain(tmp_path / "net.tflite", 3), "refuse FULLY_CONNECTED")
    assert "No part ran" in said and not faults(said)


def secrets_of(model, inputs):
    """Names, and runs of eight bytes from weights, inputs and scales."""
    tensors = model.main.tensors
    blobs = [tensor.data for tensor in tensors if tensor.data and (tensor.dtype != "int32" or tensor.quantization)]
    blobs += [array.tobytes() for array in inputs]
    runs = {blob[start : start + 8] for blob in blobs for start in range(0, len(blob) - 7, 4)}
    scales = {
        np.float32(scale).tobytes() for tensor in tensors if tensor.quantization for scale in tensor.quantization.scale
    }
    return {run for run in runs if len(set(run)) > 4} | scales


@pytest.mark.parametrize("precision", ["float16", "int8"])
def test_nothing_of_the_model_survives_scrubbing(precision, locate, opzip, tmp_path):
    if precision == "int8":
        graph = draw_graph("scrub", precision, allowed=frozenset({"CONV_2D", "ADD"}))
        (path := tmp_path / "secret.tflite").write_bytes(graph.content)
    else:
        path = residual(tmp_path / "secret.tflite")
    nodes = read_model(path.read_bytes()).main
    last = [nodes.tensors[op.outputs[0]].shape for op in nodes.operators if op.name == "CONV_2D"][-1]
    planted = f"wrong CONV_2D:{'x'.join(map(str, last))}"

    def written():
        archive = Archive(tmp_path / "culprit.zip")
        with zipfile.ZipFile(archive.path) as file:
            content = b"".join(name.encode() + file.read(name) for name in file.namelist())
        cases = [archive.load(info) for info in archive.cases()]
        return cases, content + b"".join(array.tobytes() for case in cases for array in case.invocations[0].inputs)

    locate(path, planted)
    [plain, *_], content = written()
    secrets = secrets_of(plain.model, plain.invocations[0].inputs)
    assert len(secrets) > 10 and all(secret in content for secret in secrets)

    said, _ = locate(path, planted, "--scrub")
    _, content = written()
    assert not [secret for secret in [*secrets, b"secret", b"tensor_"] if secret in content]
    assert "holds the model's weights" not in said
    done = opzip("run", "culprit.zip", "--runtime=litert", PLUGIN, "--jobs=1", status=1)
    assert "): 1 pass\n" in done.stdout and "Planted: 0 pass, 1 wrong\n" in done.stdout


def test_a_fault_that_needs_the_weights_is_not_written_by_scrub(locate, tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.tflite", net.op("MUL", net.input("x", (4,)), net.constant(np.float32([12345]))))
    said, _ = locate(path, "huge MUL", "--scrub")
    assert "It does not fail with drawn values, so it is left out" in said
    assert not (tmp_path / "culprit.zip").exists()
