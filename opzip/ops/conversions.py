"""Changes of type, and to and from quantized values."""

import numpy as np

from opzip.model.graph import Tensor
from opzip.ops import webgpu
from opzip.ops.accuracy import EXACT, MOVES, OnGrid, Pointwise, Scaling, Slack
from opzip.ops.call import Call, Raw
from opzip.ops.draws import pointwise
from opzip.ops.integers.arithmetic import quantize
from opzip.ops.record import STORED, Record, Unread, Unspecified, by_type, define
from opzip.ops.slack import in_256ths, ratio_of, rescaled
from opzip.ops.spread import unbounded
from opzip.tensors import COMPLEX, DTYPES, FLOAT8, INEXACT, INTEGERS, PACKED, Array, integer_limits


def _cast(op: Call, x: Array) -> Raw:
    """Scales play no part. Storing the result rounds a float, and cuts off an integer's fraction."""
    if op.dtype() in PACKED:
        return Raw(x.astype(np.int8))
    return Raw(x if op.outputs[0].dtype in {*COMPLEX, "bool"} else x.real)


def _cast_version(op: Call) -> int:
    types = op.inputs[0].dtype, op.outputs[0].dtype
    versions = {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5, "bfloat16": 7}
    versions |= {"int2": 8, "uint4": 8} | dict.fromkeys(FLOAT8, 9)
    return 6 if types == ("int4", "float32") else max(versions.get(dtype, 1) for dtype in types)


def _does_not_fit(op: Call, x: Array) -> bool:
    if op.outputs[0].dtype not in INTEGERS or not x.size:
        return False
    low, high = integer_limits(op.outputs[0].dtype)
    values = np.trunc(x.real.astype(np.float64)) if op.dtype() in INEXACT else x
    return not low <= values.min().item() <= values.max().item() <= high


def _is_imaginary(op: Call, x: Array) -> bool:
    return op.outputs[0].dtype == "bool" and op.dtype() in COMPLEX and bool(((x.real == 0) & (x.imag != 0)).any())


define(
    Record(
        "CAST",
        _cast,
        EXACT,
        roles=(STORED,),
        webgpu=webgpu.conversion,
        options="CastOptions",
        version=_cast_version,
        unspecified=[
            Unspecified("a value that the integer type cannot hold", _does_not_fit),
            Unspecified("whether an imaginary number is true", _is_imaginary),
        ],
        unread=[Unread("inDataType|outDataType", "the kernel takes the types from the tensors")],
        micro="AddCast",
        draw=pointwise.cast,
    )
)


def _bitcast(op: Call, x: Array) -> Raw:
    """A narrower type adds a last axis, and a wider one uses it up."""
    target = DTYPES[op.outputs[0].dtype]
    if x.itemsize < target.itemsize:
        return Raw(np.ascontiguousarray(x).view(target).reshape(x.shape[:-1]))
    parts = x.itemsize // target.itemsize
    return Raw(x.ravel().view(target).reshape(x.shape + (parts,) * (parts > 1)))


define(Record("BITCAST", _bitcast, MOVES, roles=(STORED,), options="BitcastOptions", spread=unbounded))


def _is_per_channel(tensor: Tensor) -> bool:
    return bool(tensor.quantization and len(tensor.quantization.scale) > 1)


def _quantize_version(op: Call) -> int:
    output = op.outputs[0]
    if "uint4" in (op.dtype(), output.dtype):
        return 5
    if "int4" in (op.dtype(), output.dtype):
        return 4
    return 3 if _is_per_channel(output) else 2 if output.dtype == "int16" else 1


def _dequantize_version(op: Call) -> int:
    int8 = 5 if _is_per_channel(op.inputs[0]) else 2
    return by_type(int8=int8, int16=3, float16=3, int4=6, int2=7, uint4=8, float8=9)(op)


def _near_a_tie(steps: Array) -> bool:
    """Within two roundings of float32: a kernel may multiply by the scale's reciprocal."""
    return bool((abs(steps - np.floor(steps) - 0.5) <= abs(steps) * 2**-23).any())


def _passes_on_a_tie(op: Call, x: Array) -> bool:
    """As a model's output, either neighbour is within the tolerance."""
    output = op.outputs[0]
    if op.dtype() != "float32" or not output.quantization or op.operator.outputs[0] in op.graph.outputs:
        return False
    low, high = integer_limits(output.dtype)
    steps, zero = output.quantization.in_steps(x), output.quantization.in_steps(np.zeros_like(x))
    return _near_a_tie(np.clip(steps, low, high) - zero)


def _requantizing_slack(op: Call, _: Array, x: Array) -> Slack:
    return Slack(rescaled(op).steps + in_256ths(op, ratio_of(op), x))


_TIE = "a float on a tie between two steps"

# Both keep the real value. Its tensor says how that is stored.
define(
    Record(
        "QUANTIZE",
        lambda _, x: x,
        Pointwise(1),
        options="QuantizeOptions",
        version=_quantize_version,
        integers=quantize,
        slack=_requantizing_slack,
        unspecified=[
            Unspecified(_TIE, _passes_on_a_tie),
            Unspecified("NaN, which no integer stands for", lambda _, x: bool(np.isnan(x).any())),
        ],
        micro="AddQuantize",
        draw=pointwise.quantize,
    )
)
define(
    Record(
        "DEQUANTIZE",
        lambda _, x: x,
        Scaling(2, floor_per_operand=4),  # kernels may scale the value and the zero point apart, and then subtract
        options="DequantizeOptions",
        version=_dequantize_version,
        micro="AddDequantize",
        draw=pointwise.dequantize,
    )
)


def _on_grid(op: Call, x: Array) -> tuple[Array, int, float]:
    """Unrounded steps from the grid's lowest value, the step that stands for zero, and the size of a step."""
    options = op.options
    top = 2**options.numBits - 1 - options.narrowRange
    # In float32, as TensorFlow defines it: that decides the zero point of a symmetric range, which lies on a tie.
    scale = (np.float32(options.max) - np.float32(options.min)) / np.float32(top)
    if not 0 < scale < np.inf:
        raise ValueError("FAKE_QUANT's range is empty")
    zero_point = min(max(int(float(np.float32(-options.min) / scale) + 0.5), 0), top)
    return np.clip(x / float(scale) + zero_point, 0, top), zero_point, float(scale)


def _fake_quant(op: Call, x: Array) -> Array:
    steps, zero_point, scale = _on_grid(op, x)
    return (np.floor(steps + 0.5) - zero_point) * scale


define(
    Record(
        "FAKE_QUANT",
        _fake_quant,
        OnGrid(),
        options="FakeQuantOptions",
        version=lambda op: 2 if op.options.narrowRange else 1,
        unspecified=[Unspecified(_TIE, lambda op, x: _near_a_tie(_on_grid(op, x)[0]))],
        draw=pointwise.fake_quant,
    )
)
