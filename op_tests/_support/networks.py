"""The operators that real networks are made of, each as a function of a `Maker` and the operator's first input."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import zip_test_utils as z
from op_tests._support.sparsity import dense_level, sparse_level

Shape = Sequence[int]
_STEP, _ZERO_POINT = 0.047, -9
_WEIGHT_STEP = 0.003
_FIXED = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}


def _uniform(low: int, high: int, shape: Shape) -> z.Array:
    return np.random.randint(low, high + 1, shape, np.int16)


class Maker:
    """Makes operands of one type for a first input of `shape`, and remembers how the fed ones follow that shape.

    Floats are random multiples of a power of two, so that sums are exact and a binary member holds them in few bytes.
    The type `hybrid` is float32 with int8 weights.
    """

    def __init__(self, dtype: str, shape: Shape) -> None:
        self.is_quantized, self._has_integer_weights = dtype == "int8", dtype != "float32"
        self.dtype, self.shape = "int8" if self.is_quantized else "float32", list(shape)
        self.scaling: dict[str, Any] = {"scale": _STEP, "zero_point": _ZERO_POINT} if self.is_quantized else {}
        self._draws: dict[z.Operand, Callable[[Shape], z.Array]] = {}

    def values(self, shape: Shape, *, positive: bool = False) -> z.Array:
        if self.is_quantized:
            return _uniform(_ZERO_POINT + 8 if positive else -128, 127, shape)
        return _uniform(1 if positive else -63, 63, shape) / np.float32(16)

    def fed(
        self, name: str, shape_for: Callable[[Shape], Shape] = list, *, positive: bool = False, scale: float = _STEP
    ) -> z.Operand:
        """`shape_for` gives its shape from the first input's."""
        scaling = {**self.scaling, "scale": scale} if self.is_quantized else {}
        return self.drawn(name, self.dtype, lambda shape: self.values(shape_for(shape), positive=positive), **scaling)

    def drawn(self, name: str, dtype: str, draw: Callable[[Shape], z.Array], **scaling: Any) -> z.Operand:
        operand = z.drawn_operand(name, dtype, partial(draw, self.shape), **scaling)
        self._draws[operand] = draw
        return operand

    def constant(self, name: str, shape: Shape) -> z.Operand:
        return z.given_operand(name, self.dtype, self.values(shape), const=True, **self.scaling)

    def weights(self, shape: Shape, axis: int = 0, prefix: str = "") -> list[z.Operand]:
        """With their bias."""
        channels = shape[axis]
        bias = z.given_operand(f"{prefix}bias", "float32", _uniform(-127, 127, [channels]) / 64, const=True)
        if not self._has_integer_weights:
            return [z.given_operand(f"{prefix}weights", "float32", _uniform(-3, 3, shape) / 4, const=True), bias]
        scales = (_WEIGHT_STEP * np.random.uniform(0.5, 1, channels)).astype(np.float32)
        if self.is_quantized:
            bias = z.random_operand(
                f"{prefix}bias", "int32", [channels], -9000, 9000, scale=scales * np.float32(_STEP), const=True
            )
        return [
            z.random_operand(f"{prefix}weights", "int8", shape, -127, 127, scale=scales, axis=axis, const=True),
            bias,
        ]

    def computes(self, name: str, inputs: Sequence[z.Operand], **options: Any) -> z.Node:
        """A quantized result has the scale that the operator prescribes, or else one that fits."""
        scale, zero_point = _FIXED.get(name, (z.Fit(), 0))
        scaling: dict[str, Any] = {"scale": scale, "zero_point": zero_point} if self.is_quantized else {}
        return node(name, inputs, [z.result("y", self.dtype, **scaling)], **options)

    def moves(self, name: str, inputs: Sequence[z.Operand], outputs: int = 1, **options: Any) -> z.Node:
        """The results have the inputs' scale."""
        results = [z.result(f"y{number or ''}", self.dtype, **self.scaling) for number in range(outputs)]
        return node(name, inputs, results, **options)

    @property
    def operands(self) -> list[z.Operand]:
        return list(self._draws)

    def invocation(self, shape: Shape, **signature: str) -> z.Invoke:
        return z.Invoke({operand: partial(draw, shape) for operand, draw in self._draws.items()}, **signature)


def node(name: str, inputs: Sequence[z.Operand], outputs: Sequence[z.Operand], **options: Any) -> z.Node:
    return z.Node(name, inputs, outputs, z.builtin_options(**options) if options else None)


def integers(values: Any, name: str = "setting") -> z.Operand:
    return z.given_operand(name, "int32", values, const=True)


def _window(stride: int) -> dict[str, Any]:
    return {"padding": "SAME", "strideH": stride, "strideW": stride}


def _conv(m: Maker, channels: int, side: int, stride: int) -> z.Node:
    weights = m.weights([channels, min(side, m.shape[1]), side, m.shape[3]])
    return m.computes("CONV_2D", [m.fed("x"), *weights], **_window(stride))


def _depthwise(m: Maker, side: int, stride: int) -> z.Node:
    weights = m.weights([1, side, side, m.shape[3]], axis=3)
    return m.computes("DEPTHWISE_CONV_2D", [m.fed("x"), *weights], depthMultiplier=1, **_window(stride))


def _transpose_conv(m: Maker, channels: int, side: int, is_fed: bool = False) -> z.Node:
    def doubled(shape: Shape) -> z.Array:
        return np.array([shape[0], 2 * shape[1], 2 * shape[2], channels])

    size = m.drawn("size", "int32", doubled) if is_fed else integers(doubled(m.shape))
    weights, bias = m.weights([channels, side, side, m.shape[3]])
    return m.computes("TRANSPOSE_CONV", [size, weights, m.fed("x"), bias], **_window(2))


def _batch_matmul(m: Maker, columns: int | None) -> z.Node:
    """Without `columns` it is attention's product of queries and keys."""
    if columns is None:
        return m.computes("BATCH_MATMUL", [m.fed("x"), m.fed("keys")], adjY=True)
    return m.computes("BATCH_MATMUL", [m.fed("x"), m.constant("right", [m.shape[-1], columns])], adjY=False)


def _pool(name: str, m: Maker, side: int, stride: int) -> z.Node:
    return m.moves(name, [m.fed("x")], filterHeight=side, filterWidth=side, **_window(stride))


def _binary(name: str, m: Maker, *shared: int) -> z.Node:
    """The second operand is broadcast along the `shared` axes."""

    def reduced(shape: Shape) -> Shape:
        return [1 if axis in shared else side for axis, side in enumerate(shape)]

    if name == "MAXIMUM":
        return m.moves(name, [m.fed("x"), m.fed("other", reduced)])
    # With equal scales, every other sum would be a tie.
    inputs = [m.fed("x"), m.fed("other", reduced, positive=name == "DIV", scale=0.0311)]
    return m.computes(name, inputs, **({} if name == "SQUARED_DIFFERENCE" else {"fusedActivationFunction": "NONE"}))


def _unary(name: str, m: Maker, **options: Any) -> z.Node:
    return m.computes(name, [m.fed("x", positive=name == "RSQRT")], **options)


def _reduce(name: str, m: Maker, *axes: int) -> z.Node:
    return (m.moves if name == "REDUCE_MAX" else m.computes)(name, [m.fed("x"), integers(axes)], keepDims=True)


def _resize(name: str, m: Maker, *size: int) -> z.Node:
    return m.moves(name, [m.fed("x"), integers(size)], halfPixelCenters=True)


def _strided_slice(m: Maker, *strides: int) -> z.Node:
    """From the second element of the second axis to each axis's end."""
    begin, zeros = [int(axis == 1) for axis in range(len(strides))], [0] * len(strides)
    settings = [integers(begin, "begin"), integers(zeros, "end"), integers(strides, "strides")]
    return m.moves("STRIDED_SLICE", [m.fed("x"), *settings], endMask=2 ** len(strides) - 1)


def _rows(m: Maker, count: int) -> z.Operand:
    """The last row is among those wanted."""
    return m.drawn("rows", "int32", lambda shape: np.append(np.random.randint(shape[0], size=count - 1), shape[0] - 1))


def _gather(m: Maker, count: int) -> z.Node:
    return m.moves("GATHER", [m.fed("x"), _rows(m, count)], axis=0)


def _embedding_lookup(m: Maker, count: int) -> z.Node:
    return m.moves("EMBEDDING_LOOKUP", [_rows(m, count), m.constant("table", m.shape)])


def _arg_max(m: Maker) -> z.Node:
    """One greatest value in each row, and the first row's is its last."""

    def peaked(shape: Shape) -> z.Array:
        rows = np.minimum(m.values(shape), 126).reshape(-1, shape[-1])
        rows[np.arange(len(rows)), [-1, *np.random.randint(shape[-1], size=len(rows) - 1)]] = (
            127 if m.is_quantized else 4
        )
        return rows.reshape(shape)

    x = m.drawn("x", m.dtype, peaked, scale=_STEP if m.is_quantized else None)
    return node("ARG_MAX", [x, integers([len(m.shape) - 1])], [z.result("y", "int32")], outputType="int32")


def _quantize(m: Maker) -> z.Node:
    return node("QUANTIZE", [m.fed("x")], [z.result("y", "int8", scale=0.0293, zero_point=5)])


def _dequantize(m: Maker) -> z.Node:
    """Floats are weights in half precision."""
    x = m.fed("x") if m.is_quantized else z.given_operand("x", "float16", m.values(m.shape), const=True)
    return node("DEQUANTIZE", [x], [z.result("y", "float32")])


def _densify(m: Maker) -> z.Node:
    """A matrix of which a quarter is kept, by rows."""
    kept, values = np.random.rand(*m.shape) < 0.25, m.values(m.shape)
    layout = schema.SparsityParametersT()
    layout.traversalOrder, layout.dimMetadata = [0, 1], [dense_level(m.shape[0]), sparse_level(kept)]
    scale = _STEP if m.is_quantized else None
    x = z.given_operand("x", m.dtype, values * kept, scale=scale, const=True, sparse=(layout, values[kept]))
    return node("DENSIFY", [x], [z.result("y", m.dtype, scale=scale)])


# Each takes a Maker, and then the numbers that a grid point gives.
LAYERS: dict[str, Callable[..., z.Node]] = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transpose_conv,
    "FULLY_CONNECTED": lambda m, units: m.computes(
        "FULLY_CONNECTED", [m.fed("x"), *m.weights([units, m.shape[-1]])], keepNumDims=True
    ),
    "BATCH_MATMUL": _batch_matmul,
    **{name: partial(_pool, name) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")},
    **{name: partial(_binary, name) for name in ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM")},
    **{name: partial(_unary, name) for name in ("RELU", "LOGISTIC", "TANH", "HARD_SWISH", "GELU", "RSQRT")},
    "SOFTMAX": partial(_unary, "SOFTMAX", beta=1.0),
    "PRELU": lambda m: m.computes("PRELU", [m.fed("x"), m.constant("alpha", [1, 1, m.shape[-1]])]),
    **{name: partial(_reduce, name) for name in ("MEAN", "SUM", "REDUCE_MAX")},
    **{name: partial(_resize, name) for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")},
    "PAD": lambda m: m.moves("PAD", [m.fed("x"), integers([[0, 0], [1, 2], [2, 1], [0, 0]])]),
    "RESHAPE": lambda m, *shape: m.moves("RESHAPE", [m.fed("x"), integers(shape)]),
    "TRANSPOSE": lambda m, *order: m.moves("TRANSPOSE", [m.fed("x"), integers(order)]),
    "CONCATENATION": lambda m, axis: m.moves("CONCATENATION", [m.fed("x"), m.fed("other")], axis=axis),
    "SPLIT": lambda m, parts: m.moves("SPLIT", [integers(-1), m.fed("x")], parts, numSplits=parts),
    "DEPTH_TO_SPACE": lambda m: m.moves("DEPTH_TO_SPACE", [m.fed("x")], blockSize=2),
    "STRIDED_SLICE": _strided_slice,
    "GATHER": _gather,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "ARG_MAX": _arg_max,
    "QUANTIZE": _quantize,
    "DEQUANTIZE": _dequantize,
    "DENSIFY": _densify,
}


def layer_of(p: z.Parameters, shape: Shape) -> tuple[Maker, z.Node]:
    maker = Maker(p["dtype"], shape)
    return maker, LAYERS[p["op"]](maker, *p["with"])
