"""The catalogue holds the trigger of each of these public bugs, and expects the right result."""

import itertools
import math
import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from opzip.archive.read import Archive, find_archives
from opzip.run.results import read_results

CASES = {
    "stride 10": ("conv", "padding='SAME',shape=[1,17,18,1],strides=[10,10],window=[3,3]"),
    "strides 3, 4": ("conv", "padding='SAME',shape=[1,17,18,1],strides=[3,4],window=[3,3]"),
    "even size": (
        "conv_2d_direct",
        "bias='int32',dtype='int8',padding='SAME',shape=[1,8,8,2],strides=[2,2],weights='int8',window=[3,3]",
    ),
    "bias": (
        "transpose_conv_direct",
        "bias='float32',dtype='float32',padding='SAME',shape=[2,4,3,2],strides=[2,1],weights='float32',window=[3,2]",
    ),
    "per channel": ("fully_connected_direct", "bias='int32',dtype='int8',shape=[5,18],units=7,weights='int8'"),
    "twos": ("sum_direct", "axis=0,term=2"),
    "adjoint x": ("batchmatmul", "a=[2,4,4],adjoint_a=True,adjoint_b=False,b=[2,4,4]"),
    "adjoint y": ("batchmatmul", "a=[2,4,4],adjoint_a=False,adjoint_b=True,b=[2,4,4]"),
    "adjoint x y": ("batchmatmul", "a=[2,4,4],adjoint_a=True,adjoint_b=True,b=[2,4,4]"),
    "rank 5": ("mul", "dtype=tf.float32,shape_a=[2,1,3,2,4],shape_b=[3,1,2,1]"),
    "int64 paddings": (
        "pad_direct",
        "const=True,dtype='float32',index_dtype='int64',paddings=[[0,0],[1,2],[3,0],[0,0]],shape=[2,3,4,3]",
    ),
    "half pixel": ("resize_nearest_neighbor", "sampling='half_pixel_centers',shape=[1,3,5,2],size=[7,4]"),
    "signs": ("floor_div", "dtype=tf.int32,values='signs'"),
    "empty part": ("concatenation_direct", "axis=0,dtype='float32',shape=[3,2],sizes=[1,0,2]"),
    "nan": ("exp", "kind='nan',values='special'"),
    "sign of nan": ("sign", "kind='nan',values='special'"),
    "huge": ("magnitudes", "dtype='float32',exponents=(98,114),operator='LOGISTIC'"),
    "past int32": ("long_sums", "bias=False,dtype='int16',operator='FULLY_CONNECTED',terms=1024"),
    "rank 7": ("high_ranks", "dtype='float32',operator='FULLY_CONNECTED',rank=7"),
}
LABELS = {key: f"{name}/{name}_{parameters}" for key, (name, parameters) in CASES.items()}


class Stored:
    """A case of one operator: its operands and its expected result, raw and as real values."""

    def __init__(self, case):
        main, [sample] = case.model.main, case.invocations
        [self.operator], [self.expected] = main.operators, sample.outputs
        fed = dict(zip(main.inputs, sample.inputs, strict=True))
        present = [index for index in self.operator.inputs if index >= 0]
        self.tensors = [main.tensors[index] for index in present]
        self.raw = [fed.get(index, main.tensors[index].constant()) for index in present]
        self.real = list(map(real_values, self.raw, self.tensors))
        self.output = main.tensors[main.outputs[0]]

    def expects(self, real):
        """Whether it expects these real values, to float32's precision or to the rounding of a step."""
        assert self.expected.shape == real.shape
        if not (quantization := self.output.quantization):
            return np.allclose(self.expected, real, rtol=0, atol=1e-5)
        steps = np.clip(real / quantization.scale[0] + quantization.zero_point[0], -128, 127)
        return np.allclose(self.expected, steps, rtol=0, atol=1)


def real_values(raw, tensor):
    if not tensor.quantization:
        return raw.astype(float)
    along_first_axis = (-1,) + (1,) * (raw.ndim - 1)
    scale, zero_point = tensor.quantization.scale, tensor.quantization.zero_point
    return (raw - np.reshape(zero_point, along_first_axis)) * np.reshape(scale, along_first_axis)


@pytest.fixture(scope="module")
def folder(opzip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("public_bugs")
    opzip("generate", folder, "--all", "--jobs=1", f"--filter=^({'|'.join(map(re.escape, LABELS.values()))})$")
    return folder


@pytest.fixture(scope="module")
def stored(folder):
    archives = map(Archive, find_archives([folder]))
    cases = {info.label: archive.load(info) for archive in archives for info in archive.cases()}

    def find(key, operator):
        case = Stored(cases[LABELS[key]])
        assert case.operator.name == operator
        return case

    return find


def convolve(x, weights, bias, strides, top, left, size):
    y = np.tile(bias, (len(x), *size, 1))
    for row, column, i, j in np.ndindex(*size, *weights.shape[1:3]):
        r, c = row * strides[0] + i - top, column * strides[1] + j - left
        if 0 <= r < x.shape[1] and 0 <= c < x.shape[2]:
            y[:, row, column] += x[:, r, c] @ weights[:, i, j].T
    return y


@pytest.mark.parametrize(
    ("key", "strides", "size"), [("stride 10", (10, 10), (2, 2)), ("strides 3, 4", (3, 4), (6, 5))]
)
def test_conv_with_large_strides_is_not_zero(stored, key, strides, size):
    """google-ai-edge/LiteRT#4847"""
    case = stored(key, "CONV_2D")
    assert case.expects(convolve(*case.real, strides, 0, 0, size))
    assert case.expected.all()


def test_int8_conv_pads_at_the_bottom_and_right(stored):
    """espressif/esp-nn#31"""
    case = stored("even size", "CONV_2D")
    assert case.expects(convolve(*case.real, (2, 2), 0, 0, (4, 4)))
    assert not case.expects(convolve(*case.real, (2, 2), 1, 1, (4, 4)))


def test_transpose_conv_adds_its_bias(stored):
    """openvinotoolkit/openvino#34101"""
    case = stored("bias", "TRANSPOSE_CONV")
    _, weights, x, bias = case.real
    full = np.zeros((2, 9, 4, 3))
    for row, column, i, j in np.ndindex(4, 3, 3, 2):
        full[:, 2 * row + i, column + j] += x[:, row, column] @ weights[:, i, j].T
    same = full[:, 1:8, :3]  # 7 rows are padded by one on each side, and 3 columns on the right
    assert case.expects(same + bias)
    assert not case.expects(same)


def test_fully_connected_uses_each_channels_scale(stored):
    """tensorflow/tflite-micro#2602"""
    case = stored("per channel", "FULLY_CONNECTED")
    x, weights, bias = case.real
    scales = np.array(case.tensors[1].quantization.scale)
    assert case.expects(x @ weights.T + bias)
    assert not case.expects((x @ weights.T + bias) * scales[0] / scales)


def test_int8_sum_saturates(stored):
    """google-ai-edge/LiteRT#4079"""
    case = stored("twos", "SUM")
    assert case.real[0].tolist() == [2] * 128
    assert (case.expected.dtype, case.expected.tolist()) == (np.int8, 127)


@pytest.mark.parametrize("key", ["adjoint x", "adjoint y", "adjoint x y"])
def test_batch_matmul_transposes_square_operands(stored, key):
    """google-ai-edge/LiteRT#8913"""
    case = stored(key, "BATCH_MATMUL")
    (a, b), adjoints = case.real, ("x" in key, "y" in key)
    assert (case.operator.option("adjX"), case.operator.option("adjY")) == adjoints
    for adj_x, adj_y in itertools.product([False, True], repeat=2):
        product = (a.swapaxes(1, 2) if adj_x else a) @ (b.swapaxes(1, 2) if adj_y else b)
        assert case.expects(product) == ((adj_x, adj_y) == adjoints)


def test_mul_broadcasts_at_rank_5(stored):
    """tensorflow/tensorflow#42923"""
    case = stored("rank 5", "MUL")
    (a, b), shape = case.real, (2, 3, 3, 2, 4)
    assert case.expects(np.reshape([a[i, 0, k, m, n] * b[j, 0, m, 0] for i, j, k, m, n in np.ndindex(shape)], shape))


def test_pad_takes_int64_paddings(stored):
    """PINTO0309/onnx2tf#351"""
    case = stored("int64 paddings", "PAD")
    padded = np.zeros((2, 6, 7, 3))
    padded[:, 1:4, 3:] = case.raw[0]
    assert case.raw[1].dtype == np.int64
    assert np.array_equal(case.expected, padded)


def test_nearest_neighbor_with_half_pixel_centers(stored):
    """apache/tvm#11521"""
    case = stored("half pixel", "RESIZE_NEAREST_NEIGHBOR")
    assert case.operator.option("halfPixelCenters")
    assert np.array_equal(case.expected, case.raw[0][:, [0, 0, 1, 1, 1, 2, 2]][:, :, [0, 1, 3, 4]])


def test_integer_floor_div_rounds_down(stored):
    """tensorflow/tensorflow#89988"""
    case = stored("signs", "FLOOR_DIV")
    triples = list(zip(*(array.tolist() for array in (*case.raw, case.expected)), strict=True))
    assert (-7, 2, -4) in triples
    assert all(a // b == quotient for a, b, quotient in triples)


def test_concatenation_skips_an_empty_part(stored):
    """google/XNNPACK#5807"""
    case = stored("empty part", "CONCATENATION")
    assert [part.shape for part in case.raw] == [(1, 2), (0, 2), (2, 2)]
    assert case.expected.tolist() == case.raw[0].tolist() + case.raw[2].tolist()


def test_exp_of_nan_is_nan(stored):
    """tensorflow/tensorflow#120299"""
    case = stored("nan", "EXP")
    assert np.isnan(case.raw[0]).any()
    assert case.expected.tolist() == pytest.approx([math.exp(x) for x in case.raw[0]], nan_ok=True)


def test_sign_of_nan_is_nan(stored):
    """tensorflow/tensorflow#120306"""
    case = stored("sign of nan", "SIGN")
    assert np.isnan(case.raw[0]).any()
    assert np.array_equal(np.isnan(case.expected), np.isnan(case.raw[0]))


def test_logistic_of_huge_values_is_0_or_1(stored):
    """tensorflow/tensorflow#119354"""
    case = stored("huge", "LOGISTIC")
    [x] = case.real
    for reported in (-7e29, -2.5e30):
        assert set(case.expected[(2 * reported < x) & (x < reported / 2)]) == {0}
    assert set(case.expected[x > 1e29]) == {1}


def test_16x8_fully_connected_with_no_bias_sums_past_int32(stored):
    """tensorflow/tensorflow#53763"""
    case = stored("past int32", "FULLY_CONNECTED")
    (x, weights), (real_x, real_weights) = case.raw, case.real
    assert (x.dtype, weights.dtype) == (np.int16, np.int8)
    assert (x.astype(np.int64) @ weights.T).max() > 2**31
    assert np.allclose(case.expected, real_x @ real_weights.T / case.output.quantization.scale[0], rtol=0, atol=1)


def test_fully_connected_keeps_seven_dimensions(stored):
    """google/XNNPACK#11036"""
    case = stored("rank 7", "FULLY_CONNECTED")
    x, weights, bias = case.real
    assert x.ndim == 7
    assert case.operator.option("keepNumDims")
    assert case.expects(x @ weights.T + bias)


def has_avx512():
    return Path("/proc/cpuinfo").exists() and "avx512f" in Path("/proc/cpuinfo").read_text()


@pytest.mark.skipif(version("ai-edge-litert") != "2.5.1", reason="a later LiteRT may have mended them")
@pytest.mark.parametrize(
    ("key", "runtime", "status"),
    [
        pytest.param(
            "huge", "litert-xnnpack", "wrong", marks=pytest.mark.skipif(not has_avx512(), reason="no AVX-512")
        ),
        ("past int32", "litert", "wrong"),
        ("rank 7", "litert-xnnpack", "error"),
    ],
)
def test_a_run_catches_the_bug(opzip, folder, tmp_path, key, runtime, status):
    results = tmp_path / "results.json"
    opzip("run", folder, f"--runtime={runtime}", f"--filter={LABELS[key]}", "--jobs=1", f"--json={results}", status=1)
    assert [(result.label, result.status) for result in read_results(results).results] == [(LABELS[key], status)]
