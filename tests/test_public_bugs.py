"""The catalogue holds the trigger of each of these public bugs, and expects the right result."""

import itertools
import math
import re

import numpy as np
import pytest

from opzip.archive.read import Archive, find_archives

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
}
LABELS = {key: f"{name}/{name}_{parameters}" for key, (name, parameters) in CASES.items()}


class Stored:
    """A case of one operator: its operands and its expected result, raw and as real values."""

    def __init__(self, case):
        main, [sample] = case.model.main, case.invocations
        [self.operator], [self.expected] = main.operators, sample.outputs
        fed = dict(zip(main.inputs, sample.inputs, strict=True))
        self.tensors = [main.tensors[index] for index in self.operator.inputs]
        self.raw = [fed.get(index, main.tensors[index].constant()) for index in self.operator.inputs]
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
def stored(opzip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("public_bugs")
    opzip("generate", folder, "--all", "--jobs=1", f"--filter=^({'|'.join(map(re.escape, LABELS.values()))})$")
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
