"""The fused recurrent operators. A cell is a function of one frame, which updates its state in place."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, LSTMKernelType

from opzip.model.graph import Tensor
from opzip.ops import webgpu
from opzip.ops.accuracy import Bias, Slack, Sum, longest_side
from opzip.ops.call import Call
from opzip.ops.fused import activate
from opzip.ops.hybrid import on_grids
from opzip.ops.record import BIAS, DATA, STATE, WEIGHTS, Record, Role, Unread, Unspecified, Version, define
from opzip.ops.slack import scale_of, second_rounding, whole_steps
from opzip.ops.spread import Unbounded
from opzip.ops.weighted import HYBRID_OPTION, types
from opzip.tensors import Array

Cell = Callable[..., Array]  # takes a frame of the input, and perhaps one of the auxiliary input


def _held(tensor: Tensor, values: Array) -> Array:
    """As a quantized tensor keeps them from one frame to the next."""
    quantization = tensor.quantization
    return quantization.dequantize(quantization.quantize(values, tensor.dtype)) if quantization else values


def _over_time(op: Call, cell: Cell, state: Array, *sequences: Array, backward: bool = False) -> Array:
    axis = 0 if op.options.timeMajor else 1
    frames = [sequence.swapaxes(0, axis) for sequence in sequences]
    outputs = np.empty((*frames[0].shape[:2], state.shape[-1]))
    for time in range(len(outputs))[:: -1 if backward else 1]:
        outputs[time] = cell(*(sequence[time] for sequence in frames))
    return outputs.swapaxes(0, axis)


def _both_ways(op: Call, cells: Sequence[Cell], states: Sequence[Array], x: Array, aux: Any, is_weighted: bool) -> Any:
    """An auxiliary input with no weights of its own is the backward cell's input."""
    extra = [aux] if is_weighted else []
    forward = _over_time(op, cells[0], states[0], x, *extra)
    backward = _over_time(op, cells[1], states[1], x if aux is None or is_weighted else aux, *extra, backward=True)
    return np.concatenate([forward, backward], -1) if op.options.mergeOutputs else [forward, backward]


def _rnn_cell(op: Call, weights: Array, recurrent: Array, bias: Array, state: Array, aux_weights: Any = None) -> Cell:
    def cell(x: Array, aux: Array | None = None) -> Array:
        total = x @ weights.T + state @ recurrent.T + bias
        state[:] = output = activate(op, total if aux is None else total + aux @ aux_weights.T)
        return output

    return cell


def _rnn(op: Call, x: Array, *operands: Array) -> Array:
    return _rnn_cell(op, *operands)(x)


def _sequence_rnn(op: Call, x: Array, *operands: Array) -> Array:
    return _over_time(op, _rnn_cell(op, *operands), operands[3], x)


def _bidirectional_rnn(op: Call, x: Array, *operands: Any) -> Any:
    forward, backward, (aux, forward_aux, backward_aux) = operands[:4], operands[4:8], operands[8:]
    cells = _rnn_cell(op, *forward, forward_aux), _rnn_cell(op, *backward, backward_aux)  # type: ignore[call-arg]
    return _both_ways(op, cells, (forward[3], backward[3]), x, aux, forward_aux is not None)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _clipped(values: Array, limit: float) -> Array:
    return values.clip(-limit, limit) if limit > 0 else values


_INPUT, _FORGET, _CELL, _OUTPUT = range(4)  # the gates, in the order of their operands
_NONE = (None,) * 4


def _lstm_cell(
    op: Call, weights: Sequence[Any], states: Sequence[Array], norms: Sequence[Any], from_aux: Sequence[Any] = _NONE
) -> Cell:
    from_x, from_state, biases, (projection, projection_bias) = weights[:4], weights[4:8], weights[11:15], weights[15:]
    peepholes = *weights[8:10], None, weights[10]
    (state, memory), options, intermediates = states, op.options, op.operator.intermediates
    is_integer = op.outputs[0].quantization is not None

    def gate(index: int, x: Array, aux: Array | None) -> Array:
        recurrent = from_state[index]  # a vector stands for a diagonal matrix
        total = x @ from_x[index].T + (state * recurrent if recurrent.ndim == 1 else state @ recurrent.T)
        if aux is not None:
            total += aux @ from_aux[index].T
        if peepholes[index] is not None:
            total += memory * peepholes[index]
        if norms[index] is not None:
            total -= total.mean(-1, keepdims=True)
            total *= norms[index] / np.sqrt(np.square(total).mean(-1, keepdims=True) + 1e-8)
        return total + biases[index]

    def cell(x: Array, aux: Array | None = None) -> Array:
        keep = _logistic(gate(_FORGET, x, aux))
        admit = 1 - keep if from_x[_INPUT] is None else _logistic(gate(_INPUT, x, aux))
        updated = _clipped(keep * memory + admit * activate(op, gate(_CELL, x, aux)), options.cellClip)
        memory[:] = _held(op.inputs[19], updated) if is_integer else updated
        output = _logistic(gate(_OUTPUT, x, aux)) * activate(op, memory)  # this gate peeps at the new memory
        if projection is not None:
            if is_integer and len(intermediates) == 5:  # the last says how the projection's input is held
                output = _held(op.graph.tensors[intermediates[4]], output)
            output = output @ projection.T + (0 if projection_bias is None else projection_bias)
            output = _clipped(output, options.projClip)
        state[:] = _held(op.inputs[18], output) if is_integer else output
        return output

    return cell


def _basic_lstm(x: Array, state: Array, weights: Array, bias: Array, memory: Array) -> list[Array]:
    """One matrix serves all gates. The last two results are the kernel's scratch."""
    joined = np.concatenate([x, state], -1)
    sums = joined @ weights.T + bias
    admit, candidate, keep, emit = np.split(sums, 4, -1)
    memory = _logistic(keep) * memory + _logistic(admit) * np.tanh(candidate)
    return [_logistic(emit) * np.tanh(memory), memory, joined, sums]


def _is_basic(op: Call) -> bool:
    return bool(op.operator.option("kernelType") == LSTMKernelType.BASIC)


def _lstm(op: Call, x: Array, *operands: Any) -> Any:
    if not _is_basic(op):
        return _lstm_cell(op, operands[:17], operands[17:19], operands[19:] or _NONE)(x)
    results = _basic_lstm(x, *operands)
    for position, result in zip((1, 4), results, strict=False):
        if op.inputs[position].is_variable:
            operands[position - 1][:] = result
    return results


def _sequence_lstm(op: Call, x: Array, *operands: Any) -> Array:
    return _over_time(op, _lstm_cell(op, operands[:17], operands[17:19], operands[19:] or _NONE), operands[17], x)


def _bidirectional_lstm(op: Call, x: Array, *operands: Any) -> Any:
    states, aux, from_aux = operands[34:38], operands[38], operands[39:]
    forward = _lstm_cell(op, operands[:17], states[:2], _NONE, from_aux[:4])
    backward = _lstm_cell(op, operands[17:34], states[2:], _NONE, from_aux[4:])
    return _both_ways(op, (forward, backward), states[::2], x, aux, from_aux[_FORGET] is not None)


def _svdf(op: Call, x: Array, feature: Array, time: Array, bias: Array | None, state: Array) -> Array:
    """Each filter remembers its last few projections of the input. A unit sums `rank` filters over that memory."""
    rank, (filters, length) = op.options.rank, time.shape
    history = state.reshape(len(x), filters, length)
    history = np.concatenate([history[..., 1:], _held(op.inputs[4], x @ feature.T)[..., None]], -1)
    state[:] = history.reshape(state.shape)
    total = (history * time).reshape(len(x), filters // rank, rank * length).sum(-1)
    return activate(op, total if bias is None else total + bias)


def _lstm_slack(op: Call, *_: Any) -> Slack:
    """Stated, since no bound holds through a state: a result that rounds the other way moves all later ones a little.

    Gates in 16 bits add a tenth of an 8-bit step at most, so that few results, one in eight, round the other way.
    """
    if _is_basic(op):  # three gates, each within a step of the 16-bit cell that they scale
        return Slack(whole_steps(3))
    if op.outputs[0].dtype == "int16":
        raise Unbounded("no bound is known for an LSTM with 16-bit results")
    has_narrow_sums = len(op.operator.intermediates) == 12  # each gate's sums are rounded to 8 bits
    return Slack(whole_steps(3), Bias(0.1, 0.5)) if has_narrow_sums else Slack(whole_steps(2), Bias(0.1, 8**-0.5))


def _svdf_slack(op: Call, steps: Array, _: Array, __: Array, time: Array, *___: Any) -> Slack:
    """Each value in the memory may have been rounded the other way. The sum over them is exact, and scaled once."""
    unit = scale_of(op.inputs[4]) / scale_of(op.outputs[0])
    weights = abs(time).reshape(steps.shape[-1], -1).sum(-1)
    return Slack(unit * weights + second_rounding(unit * scale_of(op.inputs[2])))


def _lstm_types(op: Call) -> tuple[str | None, ...]:
    return op.dtype(), op.dtype(2), op.outputs[0].dtype  # a cell may lack the first gate's weights


def _hybrid_version(op: Call, dtypes: tuple[str | None, ...], symmetric: int, asymmetric: int) -> int:
    if dtypes != ("float32", "int8", "float32"):
        return 1
    return asymmetric if op.options.asymmetricQuantizeInputs else symmetric


def _plain_version(op: Call) -> int:
    return 2 + op.options.asymmetricQuantizeInputs if types(op)[1:] == ("int8", "float32") else 1


def _lstm_version(op: Call) -> int:
    if _is_basic(op):
        return 2
    return 5 if _lstm_types(op) == ("int16", "int8", "int16") else _hybrid_version(op, _lstm_types(op), 3, 4)


def _sequence_lstm_version(op: Call) -> int:
    if _lstm_types(op) == ("int16", "int8", "int16"):
        return 5
    return 4 if op.options.diagonalRecurrentTensors else _hybrid_version(op, _lstm_types(op), 2, 3)


def _has_high_bytes(op: Call, *operands: Any) -> bool:
    return op.dtype() == "float32" and any(
        tensor.quantization.quantize(values, "uint8").max(initial=0) > 127
        for tensor, values in zip(op.inputs, operands, strict=True)
        if tensor and tensor.quantization and tensor.dtype == "uint8"
    )


def _lacks_tanh(op: Call, *_: Any) -> bool:
    is_fixed = _is_basic(op) or op.outputs[0].quantization is not None
    return is_fixed and op.options.fusedActivationFunction != ActivationFunctionType.TANH


def _lossless(*quantized: int, projections: Sequence[int] = ()) -> Callable[..., bool]:
    """Given where its inputs and states are. A later frame and a projection take values that no data put on a grid."""

    def lossless(op: Call, *operands: Any) -> bool:
        frames = operands[0].shape[0 if op.options.timeMajor else 1] if operands[0].ndim == 3 else 1
        projects = any(map(op.dtype, projections))
        return frames == 1 and not projects and on_grids(op, *(operands[at] for at in quantized if op.dtype(at)))

    return lossless


_HYBRID = (
    Unspecified("how a hybrid kernel quantizes its inputs and state"),
    Unspecified("uint8 weights over 127 in a hybrid kernel, which LiteRT reads as signed", _has_high_bytes),
)
_OTHER_ACTIVATION = Unspecified("an activation other than TANH in an integer or basic LSTM", _lacks_tanh)
_ALWAYS_TANH = Unread("fusedActivationFunction=4", "the integer kernels always use tanh", "u?int8")
_BY_RANK = Unread("diagonalRecurrentTensors", "the kernel tells from the weights' rank")

_RNN_CELL = (WEIGHTS, WEIGHTS, BIAS, STATE)
_LSTM_WEIGHTS = (*[WEIGHTS] * 11, *[BIAS] * 4, WEIGHTS, BIAS)
_LSTM_ROLES = (DATA, *_LSTM_WEIGHTS, STATE, STATE, WEIGHTS)


def _define(
    name: str, reference: Any, table: str, roles: Sequence[Role], version: Version = _plain_version, **more: Any
) -> None:
    more = {"unspecified": _HYBRID, "unread": HYBRID_OPTION, "webgpu": webgpu.recurrent, **more}
    define(Record(name, reference, Sum(longest_side, ulps=16), roles, table, version, **more))


_define("RNN", _rnn, "RNNOptions", (DATA, *_RNN_CELL), lossless=_lossless(0, 4))
_define(
    "UNIDIRECTIONAL_SEQUENCE_RNN", _sequence_rnn, "SequenceRNNOptions", (DATA, *_RNN_CELL), lossless=_lossless(0, 4)
)
_define(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    _bidirectional_rnn,
    "BidirectionalSequenceRNNOptions",
    (DATA, *_RNN_CELL, *_RNN_CELL, DATA, WEIGHTS),
    lossless=_lossless(0, 4, 8, 9),
)
_define(
    "LSTM",
    _lstm,
    "LSTMOptions",
    _LSTM_ROLES,
    _lstm_version,
    lossless=_lossless(0, 18, projections=[16]),
    slack=_lstm_slack,
    unspecified=(*_HYBRID, _OTHER_ACTIVATION),
    unread=(*HYBRID_OPTION, _ALWAYS_TANH),
)
_define(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    _sequence_lstm,
    "UnidirectionalSequenceLSTMOptions",
    _LSTM_ROLES,
    _sequence_lstm_version,
    lossless=_lossless(0, 18, projections=[16]),
    slack=_lstm_slack,
    unspecified=(*_HYBRID, _OTHER_ACTIVATION),
    unread=(*HYBRID_OPTION, _ALWAYS_TANH, _BY_RANK),
    micro="AddUnidirectionalSequenceLSTM",
)
_define(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    _bidirectional_lstm,
    "BidirectionalSequenceLSTMOptions",
    (DATA, *_LSTM_WEIGHTS, *_LSTM_WEIGHTS, *[STATE] * 4, DATA, WEIGHTS),
    lossless=_lossless(0, 35, 37, 39, projections=[16, 33]),
)
_define(
    "SVDF",
    _svdf,
    "SVDFOptions",
    (DATA, *_RNN_CELL),
    lambda op: 3 if op.dtype() == "int8" else _hybrid_version(op, types(op), 2, 4),
    lossless=_lossless(0),  # its state stays in floats
    slack=_svdf_slack,
    webgpu=None,
    micro="AddSvdf",
)
