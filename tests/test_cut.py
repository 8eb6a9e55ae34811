"""`opzip cut`."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from own_models import Net, residual

from opzip.archive.read import Archive
from opzip.cli import main
from opzip.dissect import subject
from opzip.model.graph import Signature
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import Quantization
from opzip.tolerance.compare import compare


@pytest.fixture
def cut(tmp_path, capsys):
    """The cases, and what was printed."""

    def run(*arguments):
        assert main(["cut", *map(str, arguments), "--output", str(tmp_path / "cases.zip")]) == 0
        archive = Archive(tmp_path / "cases.zip")
        return [archive.load(info) for info in archive.cases()], capsys.readouterr().out

    return run


def passes(case, outputs):
    [invocation] = case.invocations
    bounds = [invocation.limits_of(position) or tensor.tolerance for position, tensor in enumerate(case.info.outputs)]
    return not any(map(compare, invocation.outputs, outputs, bounds))


def test_each_node_and_window_passes_on_litert_and_fails_zeros(cut, opzip, tmp_path):
    cases, _ = cut(residual(tmp_path / "net.tflite"))
    alone = [case.info.parameters["node"] for case in cases if "node" in case.info.parameters]
    assert alone == ["1", "2", "4", "5", "7", "8", "10", "11", "12", "13", "14"]
    assert cases[0].info.label == "net/net_node=1,op='CONV_2D',output='secret%2Flayer;4'"
    assert (cases[0].info.operators, cases[0].info.under_test) == (("DEQUANTIZE", "CONV_2D"), ("CONV_2D",))
    pair = next(case for case in cases if case.info.under_test == ("PAD", "MAX_POOL_2D"))
    assert len(pair.model.main.outputs) == 1
    for case in cases:
        outputs = case.invocations[0].outputs
        assert not passes(case, [y * 0 for y in outputs]) and not passes(case, [y * np.float32(1.01) for y in outputs])
    done = opzip("run", tmp_path / "cases.zip", "--runtime=litert", "--runtime=litert-xnnpack", "--jobs=1")
    assert done.stdout.count(f": {len(cases)} pass\n") == 2


@pytest.mark.parametrize("form", ["x.npy", "image=x.npy", "named.npz", "ordered.npz"])
def test_nodes_are_fed_what_the_given_input_leads_to(form, cut, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(1).normal(size=(2, 6, 6, 4)).astype(np.float32)
    np.save("x.npy", x), np.savez("named.npz", image=x), np.savez("ordered.npz", x)
    cases, _ = cut(path := residual(tmp_path / "net.tflite"), "--inputs", form)
    whole = subject.Subject(path)
    [y] = LoadedModel(whole.content, whole.graph, "reference").invoke([x])
    np.testing.assert_array_equal(cases[0].invocations[0].inputs[0], x)
    np.testing.assert_allclose(cases[-1].invocations[0].outputs[0], y, atol=1e-5)


def test_drawn_inputs_suit_indices_domains_and_quantization(cut, tmp_path):
    net = Net()
    ids = net.op("RESHAPE", net.input("ids", (4, 50), "int32"), net.constant(np.int32([200])), dtype="int32")
    pixels = net.input("pixels", (4000,), "int8", quantization=Quantization((0.5,), (3,)))
    outputs = net.op("GATHER", net.weights(30, 70), ids), net.op("DEQUANTIZE", pixels)
    root = Net()
    root.save(tmp_path / "root.tflite", root.op("SQRT", root.input("x", (9,))))
    cases, _ = cut(net.save(tmp_path / "net.tflite", *outputs), tmp_path / "root.tflite")
    fed = {case.info.under_test: case.invocations[0].inputs[0] for case in cases}
    assert set(fed["GATHER",]) == set(range(30))
    assert fed["SQRT",].min() > 0
    assert (fed["DEQUANTIZE",].min(), fed["DEQUANTIZE",].max()) == (-128, 127)


def test_a_dead_node_gets_drawn_values_and_a_custom_one_is_skipped(cut, tmp_path):
    net = Net()
    dead = net.op("RELU", net.op("NEG", net.op("ABS", net.input("x", (20,)))))
    cases, said = cut(net.save(tmp_path / "net.tflite", net.op("SIN", net.op("Mystery", dead))))
    alone = {case.info.under_test[0]: case for case in cases if "node" in case.info.parameters}
    assert list(alone) == ["ABS", "NEG", "RELU", "SIN"]
    assert alone["RELU"].info.parameters["values"] == "'drawn'"
    assert all(case.invocations[0].outputs[0].any() for case in cases)
    assert "skipped Mystery at node 3: opzip has no reference for it, so its outputs are drawn" in said
    assert "windows not written, since zeros would pass: 2" in said


def test_a_window_whose_bound_means_nothing_is_counted_and_left_out(cut, tmp_path):
    net = Net()
    y = net.op("SIN", net.op("MUL", net.input("x", (20,)), net.constant(np.float32([1e9]))))
    cases, said = cut(net.save(tmp_path / "net.tflite", y))
    assert [case.info.under_test for case in cases] == [("MUL",), ("SIN",)]
    assert "windows not written, since its bound is too wide: 1" in said


def test_layers_that_another_model_has_are_kept_once(cut, tmp_path):
    net = Net()
    other = net.save(tmp_path / "other.tflite", net.op("SIN", net.op("TANH", net.input("image", (1, 6, 6, 8)))))
    first, _ = cut(residual(tmp_path / "a.tflite"))
    all_three, _ = cut(tmp_path / "a.tflite", residual(tmp_path / "b.tflite", seed=1), other)
    assert [case.info.under_test for case in all_three[len(first) :]] == [("SIN",), ("TANH", "SIN")]


def test_a_signature_and_a_shape_can_be_chosen(cut, tmp_path):
    nets = Net(), Net()
    graphs = [
        net.model(net.op(name, net.input("x", (1, 3), shape_signature=(-1, 3)))).main
        for net, name in zip(nets, ("SIN", "COS"), strict=True)
    ]
    signatures = tuple(Signature(key, (("x", 0),), (("y", 1),), number) for number, key in enumerate(["a", "b"]))
    (path := tmp_path / "two.tflite").write_bytes(
        write_model(replace(nets[0].model(1), subgraphs=graphs, signatures=signatures))
    )
    [case], _ = cut(path, "--signature=b", "--shape=x=5,3")
    assert (case.info.under_test, case.info.outputs[0].shape) == (("COS",), (5, 3))


def test_memory_follows_the_live_tensors(tmp_path):
    def peak(length):
        net = Net()
        x = net.input("x", (50_000,))
        for _ in range(length):
            x = net.op("NEG", x)
        path = net.save(tmp_path / "net.tflite", x)
        tracemalloc.start()
        assert main(["cut", str(path), "--output", str(tmp_path / "cases.zip")]) == 0
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(4) * 1.5 > peak(40)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.tflite", "Cannot read missing.tflite: No such file"),
        ("short.tflite", "short.tflite is a damaged TFLite model"),
        ("f64.npy", "f64.npy is not a TFLite model"),
        ("huge.tflite", "huge.tflite has 513 MB, over the limit of 512 MB"),
        ("net.tflite --shape 1000000,6,6,4", "144,000,000 elements, over the limit of 67,108,864"),
        ("net.tflite --shape imgae=1,6,6,4", "There is no input imgae in net.tflite. Did you mean image?"),
        ("net.tflite --shape image=1,7,6,4", "takes the shape [-1, 6, 6, 4], where -1 may be any size, not [1, 7,"),
        ("net.tflite --shape big", "--shape takes NAME=SIDES"),
        ("net.tflite --inputs f64.npy", "image of net.tflite is float32, and --inputs gives float64"),
        ("net.tflite --inputs f64.npy --inputs f64.npy", "There is no input 1 in net.tflite"),
        ("net.tflite --inputs short.tflite", "short.tflite holds no plain arrays"),
        ("net.tflite --signature decode", "has no signature decode. Choose from serving_default"),
        ("net.tflite --output net.tflite", "--output net.tflite names a model"),
        ("lookup.tflite --inputs ids.npy", "node 0 (GATHER) cannot take its operands"),
    ],
)
def test_bad_input_gets_a_short_error_and_loses_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.tflite").write_bytes(residual(tmp_path / "net.tflite").read_bytes()[:900])
    with open("huge.tflite", "wb") as file:
        file.truncate(subject.LARGEST_FILE + 2**20)
    net = Net()
    net.save(tmp_path / "lookup.tflite", net.op("GATHER", net.weights(3, 2), net.input("ids", (1,), "int32")))
    np.save("f64.npy", np.zeros((1, 6, 6, 4))), np.save("ids.npy", np.int32([3]))
    main(["cut", "lookup.tflite", "--output=cases.zip"])
    earlier = (tmp_path / "cases.zip").read_bytes()
    assert main(["cut", "--output", "cases.zip", *arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "cases.zip").read_bytes() == earlier
