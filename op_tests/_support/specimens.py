"""One plain use of each operator on data of any shape, for the sets that put every operator through the same trial."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.plain_operands import scalar_body

Shape = list[int]


@dataclass(frozen=True)
class Data:
    """An operand whose values the set chooses. Any other operand is given, and int32 unless it is an array."""

    shape: Sequence[int]
    dtype: str | None = None  # by default the case's
    positive: bool = False
    few: Sequence[int] = ()  # the values to choose from, where random ones would all give one result


@dataclass(frozen=True)
class State:
    shape: Sequence[int]


@dataclass(frozen=True)
class Use:
    operands: Sequence[Any]
    results: Sequence[str | None]  # their types, where not the case's
    options: dict[str, Any]


def use(*operands: Any, results: Sequence[str | None] = (None,), **options: Any) -> Use:
    return Use(operands, results, options)


def record(name: str) -> z.Record:
    return z.RECORDS[name, False]


def _each(names: str, specimen: Callable[[Shape], Use]) -> dict[str, Callable[[Shape], Use]]:
    return dict.fromkeys(names.split(), specimen)


def _thinned(shape: Sequence[int], first: int) -> Shape:
    """Every other side is 1, so that no two axes of a broadcast can be merged."""
    return [1 if axis % 2 == first else side for axis, side in enumerate(shape)]


def _alternating(shape: Shape, *pair: Any) -> list[Any]:
    return [pair[axis % 2] for axis in range(len(shape))]


def _margins(shape: Shape) -> z.Array:
    """At both ends of the shape and in its middle, which keeps the result small."""
    margins = np.zeros((len(shape), 2), np.int32)
    margins[:: max(1, len(shape) // 2), 0] = margins[-1:, 1] = 1
    return margins


def _rows(shape: Shape) -> list[list[int]]:
    """Two places in all but the last axis."""
    return [[side - 1 for side in shape[:-1]], [axis % side for axis, side in enumerate(shape[:-1])]]


def _scattered_axes(shape: Shape) -> list[int]:
    return list(range(len(shape) - 1, -1, -3))


def _cycled(values: list[int], shape: Shape) -> z.Array:
    return np.resize(np.array(values, np.int32), shape)


def _recurrent(shape: Shape, *sides: int) -> list[Any]:
    """The weights, bias and state of a simple cell, for an input of `shape`."""
    return [x for n in sides for x in (Data([n, shape[-1]]), Data([n, n]), Data([n]), State([shape[0], n]))]


def _mask(shape: Shape) -> Data:
    return Data(shape, "bool")


_STEP: dict[str, Any] = {"padding": "SAME", "strideH": 1, "strideW": 1}
_STEP_3D = {**_STEP, "strideD": 1}
_BLOCK = [2, 1], [[0, 0], [0, 0]]

UNARY = {
    **_each("ABS NEG SIGN CEIL FLOOR ROUND SIN COS SQUARE EXP ELU LOGISTIC TANH", lambda s: use(Data(s))),
    **_each("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH GELU LOGICAL_NOT", lambda s: use(Data(s))),
    **_each("SQRT RSQRT LOG", lambda s: use(Data(s, positive=True))),
    **_each("REAL IMAG COMPLEX_ABS", lambda s: use(Data(s), results=["float32"])),
    "LEAKY_RELU": lambda s: use(Data(s), alpha=0.3),
    "CAST": lambda s: use(Data(s), results=["float64"]),
    "BUCKETIZE": lambda s: use(Data(s), results=["int32"], boundaries=[-1e30, -1, -1e-30, 0, 1e-20, 0.5, 1e20]),
    "FAKE_QUANT": lambda s: use(Data(s), min=-2, max=3, numBits=8),
    "QUANTIZE": lambda s: use(Data(s), results=["int8"]),
    "DEQUANTIZE": lambda s: use(Data(s), results=["float32"]),
}
# These do not broadcast both ways.
ALIKE = {
    **_each("STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_AND ATAN2", lambda s: use(Data(s), Data(s))),
    **_each("STABLEHLO_MAXIMUM STABLEHLO_MINIMUM ADD_N", lambda s: use(Data(s), Data(s))),
    "STABLEHLO_SHIFT_LEFT": lambda s: use(Data(s, positive=True), _cycled([3, 0, 7, 1, 12], s)),
    "PRELU": lambda s: use(Data(s), Data(_thinned(s, 0))),
    "SELECT": lambda s: use(_mask(s), Data(s), Data(s)),
}
BINARY = {
    **_each("ADD SUB MUL SQUARED_DIFFERENCE MAXIMUM MINIMUM", lambda s: use(Data(s), Data(s))),
    **_each("LOGICAL_AND LOGICAL_OR BITWISE_XOR", lambda s: use(Data(s), Data(s))),
    **_each("DIV FLOOR_DIV FLOOR_MOD", lambda s: use(Data(s), Data(s, positive=True))),
    **_each(
        "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL",
        lambda s: use(*[Data(s, few=[2, -1, 3])] * 2, results=["bool"]),
    ),
    "POW": lambda s: use(Data(s, positive=True), Data(s)),
    "RIGHT_SHIFT": lambda s: use(Data(s), _cycled([3, 0, 5, 1, 2], s)),
    "SELECT_V2": lambda s: use(_mask(s), Data(s), Data(s)),
}
REDUCTIONS = {
    **_each("SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN", lambda s: use(Data(s), _scattered_axes(s))),
    "REDUCE_ANY": lambda s: use(Data(s, few=[1] + [0] * 11), _scattered_axes(s)),
    "REDUCE_ALL": lambda s: use(Data(s, few=[0] + [1] * 11), _scattered_axes(s)),
    **_each("ARG_MAX ARG_MIN", lambda s: use(Data(s), [len(s) - 1], results=["int32"], outputType="int32")),
    **_each(
        "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
        lambda s: use(Data(s), _cycled([1, 0, 1], s[:2]), 2),
    ),
    **_each("LOG_SOFTMAX L2_NORMALIZATION", lambda s: use(Data(s))),
    "SOFTMAX": lambda s: use(Data(s), beta=1),
    "SEGMENT_SUM": lambda s: use(Data(s), [row // 2 for row in range(s[0])]),
    "CUMSUM": lambda s: use(Data(s), len(s) // 2),
    "TOPK_V2": lambda s: use(Data(s), 2, results=[None, "int32"]),
    "WHERE": lambda s: use(Data(s), results=["int64"]),
    "SCATTER_ND": lambda s: use(_rows(s) * 2, Data([4, s[-1]]), s),
    "UNIQUE": lambda s: use(Data([math.prod(s)]), results=[None, "int32"], idxOutType="int32"),
    "STABLEHLO_SCATTER": lambda s: use(
        Data(s),
        _rows(s),
        Data([2, s[-1]]),
        updateWindowDims=[1],
        insertedWindowDims=[*range(len(s) - 1)],
        scatterDimsToOperandDims=[*range(len(s) - 1)],
        indexVectorDim=1,
        updateComputationSubgraphIndex=scalar_body("STABLEHLO_ADD", "float32"),
    ),
    "STABLEHLO_REDUCE_WINDOW": lambda s: use(
        Data(s),
        np.float32(0),
        windowDimensions=(_margins(s)[:, 1] + 1).tolist(),
        windowStrides=[1] * len(s),
        baseDilations=[1] * len(s),
        windowDilations=[1] * len(s),
        padding=[0, 0] * len(s),
        bodySubgraphIndex=scalar_body("STABLEHLO_ADD", "float32"),
    ),
    "RFFT2D": lambda s: use(Data(s), [2, 4], results=["complex64"]),
    "FULLY_CONNECTED": lambda s: use(Data(s), Data([3, s[-1]]), Data([3]), keepNumDims=True),
    "BATCH_MATMUL": lambda s: use(Data(_thinned(s[:-2], 0) + s[-2:]), Data([*_thinned(s[:-2], 1), s[-1], 3])),
}
MOVERS = {
    "RESHAPE": lambda s: use(Data(s), s[::-1]),
    "SQUEEZE": lambda s: use(Data(_thinned(s, 0)), squeezeDims=[0] * bool(s)),
    "EXPAND_DIMS": lambda s: use(Data(s[1:]), len(s) // 2),
    "BROADCAST_TO": lambda s: use(Data(_thinned(s, 0)), s),
    "FILL": lambda s: use(s, Data([])),
    "ZEROS_LIKE": lambda s: use(Data(s)),
    "SHAPE": lambda s: use(Data(s), results=["int32"], outType="int32"),
    "RANK": lambda s: use(Data(s), results=["int32"]),
    "BITCAST": lambda s: use(Data(s), results=["uint32"]),
    "TRANSPOSE": lambda s: use(Data(s), [*range(len(s))][::-2] + [*range(len(s))][-2::-2]),
    "REVERSE_V2": lambda s: use(Data(s), [len(s) // 2]),
    "REVERSE_SEQUENCE": lambda s: use(Data(s), [s[-1] - row % 2 for row in range(s[0])], seqDim=len(s) - 1),
    "CONCATENATION": lambda s: use(Data(s), Data(s), axis=len(s) // 2),
    "PACK": lambda s: use(Data(s[1:]), Data(s[1:]), axis=len(s) // 2, valuesCount=2),
    "UNPACK": lambda s: use(Data(s), results=[None] * s[-2], axis=len(s) - 2, num=s[-2]),
    "SPLIT": lambda s: use(len(s) - 2, Data(s), results=[None] * s[-2], numSplits=s[-2]),
    "SPLIT_V": lambda s: use(Data(s), [1, -1], len(s) - 1, results=[None, None], numSplits=2),
    "TILE": lambda s: use(Data(_thinned(s, 0)), _alternating(s[1:], 2, 1) + [2] * bool(s)),
    "PAD": lambda s: use(Data(s), _margins(s)),
    "PADV2": lambda s: use(Data(s), _margins(s), Data([])),
    "MIRROR_PAD": lambda s: use(Data(s), _margins(s), mode="SYMMETRIC"),
    "DILATE": lambda s: use(Data(s), (_margins(s)[:, 0] + 1), Data([])),
    "SLICE": lambda s: use(Data(s), _margins(s)[:, 0], [-1] * len(s)),
    "STRIDED_SLICE": lambda s: use(Data(s), _alternating(s, 0, -1), _alternating(s, 9, -9), _alternating(s, 1, -1)),
    "DYNAMIC_UPDATE_SLICE": lambda s: use(Data(s), Data(_thinned(s, 0)), [1] * len(s)),
    "GATHER": lambda s: use(Data(s), [s[-2] - 1, 0, 1], axis=len(s) - 2),
    "GATHER_ND": lambda s: use(Data(s), _rows(s)),
    "EMBEDDING_LOOKUP": lambda s: use([1, 0, 1], Data(s)),
    "SPARSE_TO_DENSE": lambda s: use([[*row, 1] for row in _rows(s)], s, Data([2]), Data([])),
    "ONE_HOT": lambda s: use(_cycled([2, 0, 1, 1], s[1:]), 3, Data([]), Data([]), axis=len(s) // 2),
    "MATRIX_DIAG": lambda s: use(Data(s[1:])),
    "MATRIX_SET_DIAG": lambda s: use(Data(s), Data([*s[:-2], min(s[-2:])])),
    "STABLEHLO_GATHER": lambda s: use(
        Data(s),
        _rows(s),
        offsetDims=[1],
        collapsedSliceDims=[*range(len(s) - 1)],
        startIndexMap=[*range(len(s) - 1)],
        indexVectorDim=1,
        sliceSizes=[1] * (len(s) - 1) + s[-1:],
    ),
    "STABLEHLO_PAD": lambda s: use(
        Data(s),
        Data([]),
        edgePaddingLow=_margins(s)[:, 0].tolist(),
        edgePaddingHigh=_margins(s)[:, 1].tolist(),
        interiorPadding=_margins(s)[:, 1].tolist(),
    ),
}
# These take rank 4 alone.
IMAGES = {
    **_each("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", lambda s: use(Data(s), filterHeight=2, filterWidth=3, **_STEP)),
    **_each("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", lambda s: use(Data(s), [2 * s[1], 4 * s[2]])),
    **_each("DEPTH_TO_SPACE SPACE_TO_DEPTH", lambda s: use(Data([s[0], 2, 4, 4]), blockSize=2)),
    **_each("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", lambda s: use(Data([2, 2, *s[2:]]), *_BLOCK)),
    "LOCAL_RESPONSE_NORMALIZATION": lambda s: use(Data(s), radius=s[-1], bias=1, alpha=0.5, beta=0.5),
    "CONV_2D": lambda s: use(Data(s), Data([3, 2, 3, s[3]]), Data([3]), **_STEP),
    "DEPTHWISE_CONV_2D": lambda s: use(Data(s), Data([1, 2, 3, s[3]]), Data(s[3:]), depthMultiplier=1, **_STEP),
    "TRANSPOSE_CONV": lambda s: use([*s[:3], 3], Data([3, 2, 3, s[3]]), Data(s), Data([3]), **_STEP),
    "CONV_3D": lambda s: use(Data([1, *s]), Data([2, 1, 3, s[3], 3]), Data([3]), **_STEP_3D),
    "CONV_3D_TRANSPOSE": lambda s: use([1, *s[:3], 3], Data([2, 1, 3, 3, s[3]]), Data([1, *s]), Data([3]), **_STEP_3D),
}
# These take rank 3 alone.
RECURRENT = {
    "RNN": lambda s: use(Data(s[::2]), *_recurrent(s, 6)),
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda s: use(Data(s), *_recurrent(s, 6)),
    "BIDIRECTIONAL_SEQUENCE_RNN": lambda s: use(Data(s), *_recurrent(s, 6, 2), None, None, None, mergeOutputs=True),
    "SVDF": lambda s: use(Data(s[::2]), Data([6, s[-1]]), Data([6, 2]), Data([3]), State([s[0], 12]), rank=2),
}
SPECIMENS = UNARY | ALIKE | BINARY | REDUCTIONS | MOVERS | IMAGES | RECURRENT

_NOT_FLOAT = {
    "bool": "LOGICAL_NOT LOGICAL_AND LOGICAL_OR REDUCE_ANY REDUCE_ALL WHERE",
    "int32": "BITWISE_XOR RIGHT_SHIFT STABLEHLO_AND STABLEHLO_SHIFT_LEFT",
    "complex64": "REAL IMAG COMPLEX_ABS",
    "int8": "DEQUANTIZE",
}
_QUANTIZED_TYPES = ("int8", "uint8", "int16")
_QUANTIZED = """
    ABS EXP LOG RSQRT ELU LOGISTIC TANH RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH GELU LEAKY_RELU QUANTIZE
    ADD SUB MUL SQUARED_DIFFERENCE MAXIMUM MINIMUM PRELU EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL SELECT_V2
    SUM MEAN REDUCE_MAX REDUCE_MIN SOFTMAX LOG_SOFTMAX L2_NORMALIZATION FULLY_CONNECTED BATCH_MATMUL
    TRANSPOSE CONCATENATION PACK PAD PADV2 MIRROR_PAD SLICE STRIDED_SLICE GATHER TILE
    AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV
"""


def usual_type(name: str) -> str:
    return next((dtype for dtype, names in _NOT_FLOAT.items() if name in names.split()), "float32")


def typed(names: Collection[str]) -> dict[Any, Any]:
    """An axis over the operators in their usual types, and in int8 where that has a kernel of its own."""
    usual = [(name, usual_type(name)) for name in names]
    return {("operator", "dtype"): usual + [(name, "int8") for name in names if name in _QUANTIZED.split()]}


def constant_output(p: z.Parameters) -> str | None:
    return "it writes one value" if p["operator"] in ("FILL", "ZEROS_LIKE") else None


def broadcasting(plain: Use) -> Use:
    """Its last two operands take turns to have a side of 1."""
    *others, a, b = plain.operands
    thin = [replace(x, shape=_thinned(x.shape, first)) if isinstance(x, Data) else x for first, x in enumerate([a, b])]
    return replace(plain, operands=[*others, *thin])


def ordinary(position: int, data: Data, dtype: str) -> z.Array:
    if data.few:
        return np.random.permutation(np.resize(data.few, math.prod(data.shape))).reshape(data.shape)
    if dtype in _QUANTIZED_TYPES:
        top = z.integer_limits(dtype)[1]
        return z.random_values(dtype, data.shape, 1 if data.positive else -top, top)
    return z.random_values(dtype, data.shape, 1 if data.positive else None)


def build(
    name: str,
    plain: Use,
    dtype: str,
    fill: Callable[[int, Data, str], z.Array] = ordinary,
    const: Collection[int] | None = None,
    share: float = 1,
) -> z.DirectModel:
    """`fill(position, data, dtype)` gives raw values. By default only the data that is not weights or bias is fed."""
    known = record(name)
    has_state = any(isinstance(given, State) for given in plain.operands)
    is_scalar = not any(given.shape for given in plain.operands if isinstance(given, Data))
    is_quantized = dtype in _QUANTIZED_TYPES
    scale, zero_point = 2.0**-4 * 0.8 / (256 if dtype == "int16" else 1), {"int8": -7, "uint8": 121}.get(dtype, 0)
    own: dict[str, Any] = {"scale": scale, "zero_point": zero_point} if is_quantized else {}

    def operand(position: int, given: Any) -> z.Operand | None:
        role, label = known.role(position), f"x{position}"
        is_const = (
            position in const if const is not None else role in (z.WEIGHTS, z.BIAS) or not isinstance(given, Data)
        )
        if isinstance(given, State):
            return z.state_operand(label, dtype, given.shape)
        if not isinstance(given, Data):
            kind = getattr(given, "dtype", "int32")
            return None if given is None else z.given_operand(label, kind, given, const=is_const)
        kind, quantization = given.dtype or dtype, {} if given.dtype else own
        if is_quantized and role is z.WEIGHTS:
            kind, quantization = given.dtype or dtype, {"scale": 2.0**-7, "zero_point": 128 * (dtype == "uint8")}
        if is_quantized and role is z.BIAS:
            kind, quantization = given.dtype or "int32", {"scale": scale * 2.0**-7}
        damping = 1 / 8 if has_state and role is z.WEIGHTS else 1  # so that the state does not grow
        return z.drawn_operand(
            label, kind, lambda: fill(position, given, kind) * damping, const=is_const, **quantization
        )

    def result(position: int, kind: str | None) -> z.Operand:
        quantization: dict[str, Any] = {"scale": z.Fit(share)} if (kind == "int8" if kind else is_quantized) else {}
        if quantization and dtype in known.fixed_output:
            quantization = dict(zip(own, known.fixed_output[dtype], strict=True))
        elif quantization and (known.same_quantization or isinstance(known.accuracy, z.Exact)):
            quantization = own
        elif quantization and is_scalar:  # a fit to one value would put it at an end of the type
            quantization = {"scale": 0.11, "zero_point": 3}
        return z.result(f"y{position}", kind or dtype, **quantization)

    inputs = [operand(*item) for item in enumerate(plain.operands)]
    outputs = [result(*item) for item in enumerate(plain.results)]
    options = z.builtin_options(**plain.options) if known.options else None
    return z.single_operator(name, inputs, outputs, options=options, invocations=1 + has_state)
