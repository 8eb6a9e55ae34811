"""The integer algorithms of the elementwise operators, held bit-equal to the real runtimes."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.write import write_model
from opzip.ops.call import Raw
from opzip.ops.record import RECORDS
from opzip.reference.interpreter import Interpreter
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import Quantization, integer_limits

EXAMPLES = 15
BYTES, SIGNED, ALL = ["int8", "uint8"], ["int8", "int16"], ["int8", "uint8", "int16"]
CONVERSIONS = [*SIGNED, "float32 int8", "float32 int16", "int32 int8", "int32 int16", "int8 uint8", "int8 int16"]
CONVERSIONS += ["uint8 int8", "int16 int8", "int16 int32"]
# The types of LiteRT's kernels and of TFLite Micro's: one for all tensors, or the input's and the output's.
KERNELS = {
    "ADD": (ALL, SIGNED),
    "SUB": (ALL, SIGNED),
    "MUL": ([*ALL, "int16 int8", "int16 uint8"], SIGNED),
    "QUANTIZE": (
        [*CONVERSIONS, "uint8", "uint8 int16", "float32 uint8", "float32 int4"],
        [*CONVERSIONS, "int8 int32"],
    ),
    "SOFTMAX": ([*ALL, "int8 int16", "uint8 int16"], [*SIGNED, "int8 int16"]),
    "RELU": (ALL, SIGNED),
    "RELU6": (ALL, SIGNED),
    "RELU_N1_TO_1": (BYTES, []),
    "RELU_0_TO_1": (BYTES, []),
    "LEAKY_RELU": (ALL, SIGNED),
    "PRELU": (ALL, SIGNED),
    "LOGISTIC": (ALL, SIGNED),
    "TANH": (ALL, SIGNED),
    "HARD_SWISH": (BYTES, ["int8"]),
    "ELU": (["int8"], ["int8"]),
    "GELU": (ALL, []),
}
SHAPES = [[3, 1], [3, 11], [3, 300], [3, 3000, 2]]
PAIRS = [([700], [700]), ([3, 7], []), ([], [19]), ([2, 9, 4, 5], [5]), ([2, 1, 14, 1], [1, 13, 1, 5]), ([], [])]


def values_of(rng, dtype, shape):
    """Half of the time, near the middle of the type, where fewer results saturate."""
    low, high = integer_limits(dtype) if dtype != "int32" else (-(2**23), 2**23)
    margin = (high - low) * 7 // 16 * rng.integers(2)
    return np.asarray(rng.integers(low + margin, high - margin, shape, endpoint=True)).astype(dtype)


def quantization(rng, dtype, span, tied):
    """Ratios of round scales put many results on ties."""
    low, high = integer_limits(dtype)
    scale = span / min(high - low + 1, 2**24)
    if tied:
        scale = 2.0 ** round(math.log2(scale)) * rng.choice([1, 1, 1, 1.5, 1.25, 0.8])
    zero = rng.choice([low, high, *rng.integers(low, high, 4)]) if high < 256 else 0
    return Quantization((float(np.float32(scale)),), (int(zero),))


def draw_model(rng, name, types, rounding):
    source, target = types.split()[0], types.split()[-1]
    record, tied, fields = RECORDS[name, False], rng.random() < 0.5, {}

    def about(size, octaves=2):
        return size * 2 ** rng.uniform(-octaves, octaves)

    span = about(8, 4)
    shapes = PAIRS[rng.integers(len(PAIRS))] if name in ("ADD", "SUB", "MUL") else [SHAPES[rng.integers(len(SHAPES))]]
    dtypes, spans = [source] * len(shapes), [span, about(span, 4)][: len(shapes)]
    if name == "PRELU":
        shapes = [[2, 9, 4, 5], [[2, 9, 4, 5], [5], [9, 1, 1], [1]][rng.integers(4)]]
        dtypes, spans = [source, "int8" if source == "int16" else source], [span, about(2)]
    hows = [None if t == "float32" else quantization(rng, t, s, tied) for t, s in zip(dtypes, spans, strict=True)]
    result = quantization(rng, target, about(math.prod(spans) / 4 if name == "MUL" else max(spans)), tied)
    if name in ("ADD", "SUB", "MUL"):
        fields["fusedActivationFunction"] = int(rng.integers(4))
    if (fields or name.startswith("RELU")) and rng.random() < 0.2:  # an activation's limit lies on a tie
        limit = rng.choice([1, 6])
        result = Quantization((float(np.float32(limit / (limit // result.scale[0] + 0.5))),), result.zero_point)
    if name in ("ADD", "SUB"):
        fields["potScaleInt16"] = bool(rng.integers(2))
        if source == "int16" and fields["potScaleInt16"] and tied:
            result = Quantization((2.0**-12,), (0,))
            hows = [result, Quantization((2.0 ** -int(rng.integers(12, 28)),), (0,))][:: rng.choice([1, -1])]
    elif name == "MUL" and source != target:
        shapes, hows = PAIRS[0], [Quantization((2.0**-15,), (0,))] * 2
        result = Quantization((2.0**-7,), result.zero_point)
    elif name == "SOFTMAX":
        fields["beta"] = rng.choice([1, about(1)])
    elif name == "LEAKY_RELU":
        fields["alpha"] = rng.choice([0, 0.25, -0.5, 0.01, rng.uniform(-2, 2)])
    elif name == "HARD_SWISH" and tied:  # the 16-bit multiplier lies on a tie
        ratio = (rng.integers(2**14, 2**15) + 0.5) / 2**14
        result = Quantization((float(np.float32(hows[0].scale[0] / ratio)),), result.zero_point)
    elif name == "GELU":
        fields["approximate"] = bool(rng.integers(2))
    elif name == "RELU6" and rounding != "litert":
        result = hows[0]
    if target in record.fixed_output:
        scale, zero = record.fixed_output[target] if source == target else (2**-16, -32768)
        result = Quantization((scale,), (zero,))
    if source != "float32":
        inputs = [values_of(rng, dtype, shape) for dtype, shape in zip(dtypes, shapes, strict=True)]
    else:  # half steps, and their neighbours
        if rounding == "litert" and target in ALL and rng.integers(2):
            channels = [quantization(rng, target, about(span), tied) for _ in range(3)]
            result = Quantization(tuple(c.scale[0] for c in channels), tuple(c.zero_point[0] for c in channels))
        size = integer_limits(target)[1] * 3
        halves = (rng.integers(-size, size, shapes[0]).T / 2 * result.scale).T.astype(np.float32, order="C")
        inputs = [halves + np.spacing(halves) * rng.integers(-1, 2, shapes[0]).astype(np.float32)]
    tensors = [
        Tensor(f"x{i}", t, tuple(map(int, shape)), quantization=how)
        for i, (t, shape, how) in enumerate(zip(dtypes, shapes, hows, strict=True))
    ]
    tensors.append(Tensor("y", target, np.broadcast_shapes(*map(tuple, shapes)), quantization=result))
    ends = tuple(range(len(inputs))), (len(inputs),)
    operator = Operator(name, *ends, OptionsTable.of(record.options, **fields) if fields else None)
    return Model([Subgraph(tensors, *ends, [operator])]), inputs


def integers(model, inputs, rounding):
    """None where the convention gives no answer."""
    steps = []
    [result] = Interpreter(model, rounding, steps.append).invoke(inputs)
    return result if isinstance(steps[0].results[0], Raw) else None


def on_runtime(model, inputs, rounding):
    if rounding == "litert":
        return LoadedModel(write_model(model), model.main, "reference").invoke(inputs)[0]
    micro = pytest.importorskip("tflite_micro").runtime.Interpreter.from_bytes(write_model(model), arena_size=1 << 17)
    for position, array in enumerate(inputs):
        micro.set_input(array, position)
    assert not micro.invoke()
    return micro.get_output(0)


def kernels(column):
    return [(name, types) for name, both in KERNELS.items() for types in both[column]]


@pytest.mark.parametrize(
    ("rounding", "name", "types"), [(r, *kernel) for i, r in enumerate(["litert", "tflm"]) for kernel in kernels(i)]
)
def test_integers_equal_the_runtime(rounding, name, types):
    answered = []

    @settings(max_examples=EXAMPLES)
    @given(st.integers(0, 2**32))
    def check(seed):
        model, inputs = draw_model(np.random.default_rng(seed), name, types, rounding)
        ours = integers(model, inputs, rounding)
        answered.append(ours is not None)
        if ours is not None:
            np.testing.assert_array_equal(ours, on_runtime(model, inputs, rounding), strict=True)

    check()
    assert np.mean(answered) > 0.5


@pytest.mark.parametrize(("name", "types"), kernels(1))
def test_one_rounding_stays_within_a_step_of_two(name, types):
    for seed in range(5):
        model, inputs = draw_model(np.random.default_rng(seed), name, types, "single")
        once, twice = (integers(model, inputs, rounding).astype(int) for rounding in ("single", "tflm"))
        # A 16-bit softmax rounds a place in its table of exp(x), which rises by up to 5 steps for each.
        assert abs(once - twice).max() <= (5 if (name, types) == ("SOFTMAX", "int16") else 1)


def unary(name, x, source, target, dtype="int8", options=None):
    tensors = [
        Tensor("x", x.dtype.name, x.shape, quantization=source and Quantization(*zip(source, strict=True))),
        Tensor("y", dtype, x.shape, quantization=Quantization(*zip(target, strict=True))),
    ]
    return Model([Subgraph(tensors, (0,), (1,), [Operator(name, (0,), (1,), options)])]), [x]


def test_one_rounding_is_to_the_nearest_step_with_ties_up():
    x = np.arange(-128, 128, dtype=np.int8)
    case = unary("QUANTIZE", x, (1.0, 0), (4.0, 0))
    assert integers(*case, "single").tolist() == [(value + 2) // 4 for value in range(-128, 128)]
    assert (integers(*case, "single") != integers(*case, "tflm")).any()


@pytest.mark.parametrize(
    ("rounding", "case"),
    [
        ("litert", unary("QUANTIZE", np.float32([1e12]), None, (0.25, 0))),  # overflows int32
        ("litert", unary("RELU", np.int16([32767]), (1.0, 0), (2**-20, 0), "int16")),  # likewise
        ("tflm", unary("RELU6", np.int8([50]), (0.1, 0), (0.05, 0))),  # does not rescale
        ("tflm", unary("RELU", np.uint8([50]), (0.1, 0), (0.05, 0), "uint8")),  # has no kernel
        (  # aborts
            "litert",
            unary(
                "SOFTMAX",
                np.zeros(600, np.int8),
                (0.1, 0),
                (2**-8, -128),
                options=OptionsTable.of("SoftmaxOptions", beta=1),
            ),
        ),
        ("litert", unary("TANH", np.int8([1]), (math.atanh(64.5 / 128), 0), (2**-7, 0))),  # tanhf's last bit decides
    ],
)
def test_where_a_kernel_has_no_sure_answer_there_are_no_integers(rounding, case):
    assert integers(*case, rounding) is None
