"""`opzip coverage --model` and `opzip report --model`."""

import json

import pytest
from own_models import Net, residual

from opzip.cli import main


def strided(path):
    """Nodes 0 and 2 have strides of 2 and 1, and node 1 of 1 and 1."""
    net = Net()
    x = net.conv(net.conv(net.conv(net.input("x", (1, 8, 8, 3)), 4, 3, strideH=2), 4, 3), 4, 3, strideH=2)
    return net.save(path, net.op("SIN", net.op("TANH", x)))


def test_coverage_names_what_no_case_has(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["cut", str(residual(tmp_path / "known.tflite")), "--output=cases.zip"])
    net = Net()
    x = net.op(
        "CONV_2D",
        *(net.input(n, s) for n, s in zip("xwb", [(1, 4, 4, 2), (3, 1, 1, 2), (3,)], strict=True)),
        strideH=2,
        strideW=1,
    )
    y = net.op("ADD", ids := net.input("ids", (4,), "int32"), ids, dtype="int32")
    net.save(tmp_path / "new.tflite", net.op("SIN", net.op("LOGISTIC", x)), y)
    assert main(["coverage", "cases.zip", "--model=new.tflite", "--json=gaps.json"]) == 0
    missing = {
        name: kind["missing"] for name, kind in json.loads((tmp_path / "gaps.json").read_text())["needs"].items()
    }
    assert missing["operators"] == {"SIN": ["3"]}
    assert missing["types"] == {"ADD (int32 -> int32)": ["1"]}
    assert missing["options"] == {"CONV_2D (float32 -> float32) with strideH=2": ["0"]}
    assert "CONV_2D (float32 -> float32) with its weights not constant" in missing["rare operands"]
    assert list(missing["pairs"]) == ["CONV_2D into LOGISTIC, in float32", "LOGISTIC into SIN, in float32"]
    assert "Operators that no case has:\n  SIN: node 3\n" in capsys.readouterr().out
    main(["coverage", "cases.zip", "--model=known.tflite"])
    assert "no case has" not in capsys.readouterr().out


PLUGIN = """
from opzip.model.read import read_model
from opzip.runtimes.loaded_model import LoadedModel

class Flawed:
    def load(self, content):
        main = read_model(content).main
        names = [op.name for op in main.operators]
        if "SIN" in names:
            raise NotImplementedError("no SIN")
        self.is_wrong = any(op.option("strideH") == 2 for op in main.operators) or names == ["CONV_2D", "TANH"]
        self.loaded = LoadedModel(content, main, "reference")

    def invoke(self, inputs):
        return [y + self.is_wrong for y in self.loaded.invoke(inputs)]
"""


def test_report_names_the_nodes_that_a_runtime_is_known_to_fail(opzip, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flawed.py").write_text(PLUGIN)
    main(["cut", str(strided(tmp_path / "known.tflite")), "--output=cases.zip"])
    opzip("run", "cases.zip", "--runtime=flawed.py:Flawed", "--jobs=1", "--json=results.json", status=1)
    net = Net(seed=1)
    x = net.conv(net.conv(net.input("x", (1, 5, 5, 2)), 4, 3), 4, 3, strideH=2)
    net.save(tmp_path / "new.tflite", net.op("SIN", net.op("TANH", net.op("COS", x))), net.op("TANH", x))
    capsys.readouterr()
    assert main(["report", "results.json", "--model=new.tflite"]) == 0
    said = capsys.readouterr().out
    assert "3 of 6 nodes are known to be refused or to fail" in said
    assert "  wrong: CONV_2D (float32 -> float32) with strideH=2: node 1\n      2 of the 2 cases" in said
    assert "  unsupported: SIN: node 4\n" in said
    assert "  wrong: CONV_2D into TANH, in float32: node 5\n" in said
    assert "1 more are in no case that was run.\n  COS (float32 -> float32): node 2\n" in said

    (tmp_path / "cases.zip").unlink()
    main(["report", "results.json", "--model=new.tflite"])
    said = capsys.readouterr().out
    assert "  unsupported: SIN: node 4\n" in said and "cases.zip are not at hand" in said
    assert "others that pass.\n  wrong: CONV_2D (float32 -> float32): nodes 0, 1\n" in said


@pytest.mark.parametrize("command", [["coverage", "cases.zip"], ["report", "results.json"]])
def test_a_damaged_model_gets_a_short_error(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["cut", str(path := strided(tmp_path / "net.tflite")), "--output=cases.zip"])
    path.write_bytes(path.read_bytes()[:500])
    assert main([*command, "--model=net.tflite"]) == 2
    assert capsys.readouterr().err.startswith("opzip: net.tflite is a damaged TFLite model")
