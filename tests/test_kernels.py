"""The view for kernel libraries, in Python and in C."""

import ctypes
import itertools
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson
import pytest
import test_integers_layers as layers
from archives import make_case, run_results, running_sum_case, write_archive
from hypothesis import given, settings
from judged_cases import assessed, convolution_case, quantized
from layer_models import model_of, on_tflm, tensor

from opzip.kernels import Kernels
from opzip.kernels.view import view_of
from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.write import write_model
from opzip.ops.fixed_point import scale_twice
from opzip.plugin import ModelInfo
from opzip.runtimes import Verdict

EXAMPLE = Path(__file__).parents[1] / "examples/board"
STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Wvla"]
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


class Library(Kernels):
    """Reads no scale and no padding option: only the layer's params."""

    def run(self, layer):
        p, y = layer.params, layer.outputs[0].data
        a, b, bias = (0 if x.data is None else x.data.astype(np.int64) for x in layer.inputs[:3])
        if layer.name == "TRANSPOSE_CONV":
            a, bias = bias, 0 if layer.inputs[3].data is None else layer.inputs[3].data
        result = getattr(self, layer.name.lower())(layer, p, a + p.input_offset, b + p.input2_offset, y.shape)
        if len(p.multiplier):
            result = scale_twice(result + bias, p.multiplier.astype(np.int64), p.shift.astype(np.int64))
        y[...] = np.clip(result + p.output_offset, p.activation_min, p.activation_max).reshape(y.shape)

    def taps(self, p, x, shape, fill=0):
        x = np.pad(x, [(0, 0), (p.pad_top, p.pad_bottom), (p.pad_left, p.pad_right), (0, 0)], constant_values=fill)
        for i, j in np.ndindex(p.filter_height, p.filter_width):
            part = x[:, i * p.dilation_height :: p.stride_height, j * p.dilation_width :: p.stride_width]
            yield i, j, part[:, : shape[1], : shape[2]]

    def conv_2d(self, _, p, x, w, shape):
        groups = x.shape[3] // w.shape[3]
        parts = zip(np.split(x, groups, 3), np.split(w, groups), strict=True)
        return np.concatenate([sum(t @ w[:, i, j].T for i, j, t in self.taps(p, x, shape)) for x, w in parts], 3)

    def depthwise_conv_2d(self, _, p, x, w, shape):
        return sum(t * w[0, i, j] for i, j, t in self.taps(p, x.repeat(p.depth_multiplier, 3), shape))

    def transpose_conv(self, _, p, x, w, shape):
        y = np.zeros([shape[0], 30, 30, shape[3]], np.int64)
        for i, j in np.ndindex(p.filter_height, p.filter_width):
            y[:, i :: p.stride_height, j :: p.stride_width][:, : x.shape[1], : x.shape[2]] += x @ w[:, i, j].T
        return y[:, p.pad_top :, p.pad_left :][:, : shape[1], : shape[2]]

    def fully_connected(self, _, p, x, w, shape):
        return x.reshape(p.rows, p.depth) @ w.reshape(p.columns, p.depth).T

    def batch_matmul(self, layer, p, a, b, shape):
        a, b = (x.swapaxes(-1, -2) if layer.options[flip] else x for x, flip in ((a, "adjX"), (b, "adjY")))
        assert (*a.shape[-2:], b.shape[-1]) == (p.rows, p.depth, p.columns)
        return a @ b

    def max_pool_2d(self, _, p, x, __, shape):
        return np.max([t for *_, t in self.taps(p, x, shape, -999)], 0)

    def terms(self, p, *operands):
        factors = zip(operands, p.input_multiplier.tolist(), p.input_shift.tolist(), strict=True)
        return [scale_twice(x << p.left_shift, multiplier, shift) for x, multiplier, shift in factors]

    def add(self, _, p, a, b, shape):
        return np.add(*self.terms(p, a, b))

    def sub(self, _, p, a, b, shape):
        return np.subtract(*self.terms(p, a, b))

    def mul(self, _, p, a, b, shape):
        return a * b


def on(library, model, *feeds):
    library.load(write_model(model), ModelInfo("", (), (), (), (), ()))
    return [library.invoke(list(inputs))[0] for inputs in feeds]


def binary(draw, name):
    a, b = draw.data("int8", [3, 20]), draw.data("int8", [20])
    scales = a.quantization.scale + b.quantization.scale
    y = draw.result("int8", *((np.prod(scales), 4000) if name == "MUL" else (max(scales), 200)))
    return model_of(name, [a, b], y, **draw.activation())


INT8 = ("int8", "int8", "int32", "int8")
FORMS = [
    *itertools.product(
        [layers.conv_2d, layers.depthwise_conv_2d, layers.transpose_conv, layers.fully_connected],
        [(*INT8, "tensor"), (*INT8, "channels")],
    ),
    (layers.batch_matmul, (*INT8, "tensor")),
    (layers.pool, ("MAX_POOL_2D", "int8")),
    *((binary, name) for name in ("ADD", "SUB", "MUL")),
]


@settings(max_examples=20)
@given(draw=layers.draws)
def test_the_params_suffice_for_tflite_micros_integers(draw):
    for build, types in FORMS:
        model, x = build(draw, types)
        np.testing.assert_array_equal(on(Library(), model, [x])[0], on_tflm(model, x), build.__name__, strict=True)


def test_softmax_has_its_multiplier_and_least_difference():
    model, x = model_of(
        "SOFTMAX", [tensor("int8", np.ones((2, 3, 5)), 0.25)], tensor("int8", (), 2**-8, -128), beta=1.5
    )
    p = view_of(model, [[x]]).layers[0].params
    # 1.5 * 0.25 * 2^26 is 0.75 * 2^25, and 31 * 2^26 / 2^25 is 62.
    assert (p.rows, p.depth, *p.multiplier, *p.shift, p.diff_min) == (6, 5, 3 << 29, 25, -62)


def float_ended_case(**fields):
    """Two convolutions between a QUANTIZE and a DEQUANTIZE, whose batch is set at run time."""
    graph = convolution_case((3, 2), is_hard=True).model.main
    x = np.random.default_rng(0).uniform(-90, 50, (2, 5, 6, 8)).astype(np.float32)
    weights = replace(tensor("int8", np.arange(-3, 3).reshape(2, 1, 1, 3), 0.25), name="w2")
    ends = Tensor("in", "float32", (1, 5, 6, 8), shape_signature=(-1, 5, 6, 8)), Tensor("out", "float32", (1, 5, 6, 2))
    tensors = [*graph.tensors, weights, quantized("z", (1, 5, 6, 2), 70, 3), *ends]
    second = replace(graph.operators[0], inputs=(3, 4, -1), outputs=(5,))
    operators = [Operator("QUANTIZE", (6,), (0,)), *graph.operators, second, Operator("DEQUANTIZE", (5,), (7,))]
    case = assessed("ends", Subgraph(tensors, (6,), (7,), operators), [[x], [-x]], **fields)
    return replace(case, info=replace(case.info, **fields))


def test_any_operator_has_its_operands_and_options():
    model, x = model_of(
        "GATHER", [tensor("int8", np.ones((2, 3)), 0.5, 7), tensor("int32", [2, 0])], tensor("int8", (), 0.5, 7), axis=1
    )
    [layer] = view_of(model, [[x]]).layers
    data, indices, absent, _ = layer.inputs
    assert (layer.dtype, layer.options["axis"], layer.outputs[0].shape) == ("int8", 1, (2, 2))
    assert (data.data, data.scale, data.zero_point, layer.params.input_offset) == (None, (0.5,), (7,), -7)
    assert (indices.is_constant, indices.data.tolist(), absent.dtype) == (True, [2, 0], None)


@pytest.mark.parametrize("place", [-1, 90, 90 + 63])
def test_python_guards_its_buffers(place):
    class Overrunning(Library):
        def run(self, layer):
            super().run(layer)
            y = layer.outputs[0].data
            ctypes.memset(y.ctypes.data + place, 0, 1)

    case = convolution_case((3, 3), is_hard=True)
    with pytest.raises(Verdict, match="CONV_2D wrote out of bounds"):
        on(Overrunning(), case.model, case.invocations[0].inputs)


def counting_case():
    """Adds its input to a state, as a recurrent kernel does."""
    shape, one = (1, 1), np.ones((1, 1), np.float32)
    ones = [replace(tensor("float32", values), name=name) for name, values in (("w", one), ("r", one), ("b", [0]))]
    tensors = [Tensor("x", "float32", shape), *ones, Tensor("h", "float32", shape, is_variable=True)]
    rnn = Operator("RNN", (0, 1, 2, 3, 4), (5,), OptionsTable.of("RNNOptions", fusedActivationFunction=1))
    graph = Subgraph([*tensors, Tensor("y", "float32", shape)], (0,), (5,), [rnn])
    return make_case("rnn", {}, graph, [([n * one], [total * one]) for n, total in ((1, 1), (2, 3), (4, 7))])


def test_python_keeps_states_between_invocations():
    class Counter(Kernels):
        def run(self, layer):
            layer.inputs[4].data[...] += layer.inputs[0].data
            layer.outputs[0].data[...] = layer.inputs[4].data

    case, counter = counting_case(), Counter()
    for _ in range(2):
        assert np.ravel(on(counter, case.model, *(run.inputs for run in case.invocations))).tolist() == [1, 3, 7]


CONVOLUTIONS = [convolution_case((3, 3), is_hard=True), convolution_case((1, 2), is_hard=False), float_ended_case()]
ABOUT_THE_ENDS = float_ended_case(under_test=("QUANTIZE", "CONV_2D"))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    cases = [*CONVOLUTIONS, ABOUT_THE_ENDS, counting_case(), running_sum_case()]
    return write_archive(tmp_path_factory.mktemp("kernels") / "cases.zip", cases)


@needs_cc
def test_the_python_example_is_bit_exact(opzip, archive, tmp_path):
    subprocess.run([*STRICT, "-shared", "-fPIC", "-o", tmp_path / "tiny.so", EXAMPLE / "tiny.c"], check=True)
    _, results = run_results(
        opzip, tmp_path, archive, "--rounding=tflm", f"--runtime={EXAMPLE}/plugin.py:Tiny", cwd=tmp_path
    )
    assert [(item["status"], item["message"]) for item in results] == [
        *[("pass", "")] * 3,
        ("unsupported", "QUANTIZE in mixed types"),
        ("unsupported", "RNN in float32"),
        ("unsupported", "control flow needs an interpreter"),
    ]
    assert all(item["exact_integers"] for item in results[:3])


HOST = """#include <stdio.h>
#include "board.h"
volatile size_t board_bookmark;
int board_puts(const char *line) { return puts(line); }
"""
RNN = """if (opzip_is(layer, "RNN", OPZIP_FLOAT32) && opzip_option(layer, "fusedActivationFunction", 0) == 1) {
    *(float *)out->data = *(float *)in[4].data += *(float *)in[0].data;
    return OPZIP_OK;
  }"""


@pytest.fixture(scope="module")
def exported(opzip, archive):
    done = opzip("export", archive, "--format=kernels", "--rounding=tflm", "--output", archive.parent / "out")
    assert "skipped 1: control flow needs an interpreter" in done.stdout
    return archive.parent / "out"


@needs_cc
@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("", "", "pass", ""),
        ("p->pad_top,", "0 * p->pad_top + 2,", "wrong", "wrong values"),
        ("p->shift);", "p->shift); ((char *)out->data)[out->bytes] = 0;", "wrong", "wrote out of bounds"),
        ("p->shift);", "p->shift); ((char *)out->data)[-64] = 0;", "wrong", "wrote out of bounds"),
        ("p->shift);", "p->shift); memset(opzip_allocate(memory, 5), 0, 6);", "wrong", "wrote out of bounds"),
        ("p->shift);", "p->shift); opzip_allocate(memory, 1 << 20);", "error", "too little memory"),
    ],
)
def test_the_c_example_and_its_faults(opzip, exported, tmp_path, old, new, status, message):
    source = (EXAMPLE / "main.c").read_text().replace("(void)memory;", f"(void)memory; {RNN}").replace(old, new)
    spare = "OPZIP_MEMORY_BYTES + 200" if "memset" in new else "OPZIP_MEMORY_BYTES"
    (tmp_path / "main.c").write_text(HOST + source.replace("OPZIP_MEMORY_BYTES", spare))
    sources = ["main.c", EXAMPLE / "tiny.c", *exported.glob("*.c")]
    subprocess.run([*STRICT, f"-I{EXAMPLE}", f"-I{exported}", *sources, "-lm"], cwd=tmp_path, check=True)
    log = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=False).stdout
    opzip("log", exported, "-", "--json", tmp_path / "r.json", input=log, status=int(status != "pass"))
    cases = orjson.loads((tmp_path / "r.json").read_bytes())["cases"]
    found = {case["label"]: (case["status"], case["message"].partition(":")[0]) for case in cases}
    assert found == {
        **{case.info.label: (status, message) for case in CONVOLUTIONS},
        ABOUT_THE_ENDS.info.label: ("unsupported", "the board refused it"),
        counting_case().info.label: ("pass", ""),
    }


def test_a_model_with_no_operator_is_no_pass():
    model = Model([Subgraph([Tensor("x", "float32", (1,))], (0,), (0,), [])])
    with pytest.raises(NotImplementedError, match="needs no kernel"):
        on(Library(), model)
