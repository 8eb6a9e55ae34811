"""Recurrent networks from plain TensorFlow ops, unrolled or in a loop. The fused operators have direct sets."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

import zip_test_utils as z

State = list[tf.Tensor]  # the output comes first
Step = Callable[[tf.Tensor, State], State]

_BASE = {"batch": [2], "steps": [3], "inputs": [5], "units": [4]}
_SIZES: dict[Any, Any] = {
    ("batch", "steps", "inputs", "units"): [(1, 1, 1, 3), (1, 6, 3, 1), (3, 2, 17, 9), (5, 4, 8, 16)]
}
# The bound grows with each quantized operator. It stays useful for one step, and at 8 bits only for the simple cell.
_QUANTIZED = {**_BASE, "steps": [1], **z.quantized("16x8", "16x8_io")}
_HYBRID = {**_BASE, "steps": [1], "inputs": [48], "units": [16], **z.quantized("dynamic")}
_FLOAT = z.Tolerance(absolute=4e-6, reason="the state stays near 1 and the weights shrink its error at each step")


def _dense(name: str, p: z.Parameters, gates: int) -> Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]]:
    depth, width = p["inputs"] + p["units"], gates * p["units"]
    reach = depth**-0.5  # keeps the gates off their flat ends, where an error would not show
    weights = z.random_tensor(f"{name}_weights", tf.float32, [depth, width], -reach, reach, const=True)
    bias = z.random_tensor(f"{name}_bias", tf.float32, [width], -1, 1, const=True)
    return lambda x, h: tf.split(tf.nn.bias_add(tf.matmul(tf.concat([x, h], 1), weights), bias), gates, 1)


def rnn(p: z.Parameters) -> Step:
    dense = _dense("cell", p, 1)
    return lambda x, state: [tf.tanh(dense(x, state[0])[0])]


def gru(p: z.Parameters) -> Step:
    gates, candidate = _dense("gates", p, 2), _dense("candidate", p, 1)

    def step(x: tf.Tensor, state: State) -> State:
        reset, keep = map(tf.sigmoid, gates(x, state[0]))
        return [keep * state[0] + (1 - keep) * tf.tanh(candidate(x, reset * state[0])[0])]

    return step


def lstm(p: z.Parameters) -> Step:
    gates = _dense("gates", p, 4)

    def step(x: tf.Tensor, state: State) -> State:
        admit, candidate, keep, emit = gates(x, state[0])
        cell = tf.sigmoid(keep) * state[1] + tf.sigmoid(admit) * tf.tanh(candidate)
        return [tf.sigmoid(emit) * tf.tanh(cell), cell]

    return step


def _unrolled(step: Step, x: tf.Tensor, state: State, lengths: tf.Tensor | None) -> State:
    outputs = []
    for time, frame in enumerate(tf.unstack(x)):
        if lengths is None:
            state = step(frame, state)
        else:  # a step past the longest sequence is skipped
            state = _step_if(time < tf.reduce_max(lengths), _masked(step, time < lengths), frame, state)
        outputs.append(state[0])
    return [tf.stack(outputs), *state[1:]]


def _step_if(wanted: tf.Tensor, step: Step, frame: tf.Tensor, state: State) -> State:
    return list(tf.nest.flatten(tf.cond(wanted, lambda: step(frame, state), lambda: state)))


def _masked(step: Step, running: tf.Tensor) -> Step:
    """A sequence that has ended keeps its state."""
    return lambda x, state: [tf.where(running[:, None], *pair) for pair in zip(step(x, state), state, strict=True)]


def _looped(step: Step, x: tf.Tensor, state: State, lengths: tf.Tensor | None) -> State:
    steps = tf.shape(x)[0]
    frames = tf.TensorArray(tf.float32, steps).unstack(x)

    def body(time: tf.Tensor, outputs: Any, state: State) -> Any:
        state = (step if lengths is None else _masked(step, time < lengths))(frames.read(time), state)
        return time + 1, outputs.write(time, state[0]), state

    empty = tf.TensorArray(tf.float32, steps, element_shape=state[0].shape)
    _, outputs, state = tf.while_loop(lambda time, *_: time < steps, body, (0, empty, state))
    return [outputs.stack(), *state[1:]]


def _make_network(options: z.Options, grids: Sequence[Any], run: Any, expected_ops: Any, cell: Any = None) -> None:
    def build_graph(p: z.Parameters) -> z.Graph:
        make_step = cell or p["cell"]
        order = [1, 0, 2] if p.get("batch_major") else [0, 1, 2]
        shape = [(p["steps"], p["batch"], p["inputs"])[axis] for axis in order]
        x = z.random_tensor("x", tf.float32, shape, -2, 2, dynamic=[order[0]] * p.get("dynamic_steps", False))
        names = ["output", "cell"] if make_step is lstm else ["output"]
        state = [z.random_tensor(f"first_{name}", tf.float32, [p["batch"], p["units"]], -1, 1) for name in names]
        lengths = z.given_tensor("lengths", tf.int32, p["lengths"]) if p.get("lengths") else None
        outputs = run(make_step(p), tf.transpose(x, order), state, lengths)
        return [x, *state, lengths], [tf.transpose(outputs[0], order), *outputs[1:]]

    def tolerance(p: z.Parameters) -> z.Tolerance | None:
        return None if p.get("fully_quantize") or p.get("dynamic_range_quantize") else _FLOAT

    z.make_zip_of_tests(options, grids, build_graph, expected_ops=expected_ops, tolerance=tolerance)


_UNROLLED = [{**_BASE, "batch_major": [False, True]}, _SIZES, _QUANTIZED, _HYBRID]


@z.register_make_test_function()
def make_lstm_tests(options: z.Options) -> None:
    """An unrolled LSTM, which stays a graph of small operators."""
    _make_network(options, _UNROLLED, _unrolled, ["FULLY_CONNECTED", "LOGISTIC", "TANH", "MUL"], lstm)


@z.register_make_test_function()
def make_unfused_gru_tests(options: z.Options) -> None:
    """An unrolled GRU, for which there is no fused operator."""
    _make_network(options, _UNROLLED, _unrolled, ["FULLY_CONNECTED", "LOGISTIC", "TANH", "MUL"], gru)


@z.register_make_test_function()
def make_static_rnn_with_control_flow_v2_tests(options: z.Options) -> None:
    """Unrolled cells. With sequence lengths, each step is in a branch."""
    cells = {"cell": [rnn, gru, lstm], **_BASE, "lengths": [[3, 3], [1, 3], [2, 0]]}
    grids = [{"cell": [rnn], **_SIZES}, {"cell": [rnn], **_QUANTIZED, **z.quantized("int8", "int8_io")}, cells]
    _make_network(options, grids, _unrolled, lambda p: ["IF"] if "lengths" in p else ["FULLY_CONNECTED", "TANH"])


@z.register_make_test_function()
def make_dynamic_rnn_tests(options: z.Options) -> None:
    """Cells in a loop over tensor lists, with sequence lengths, and with the number of steps set at run time."""
    cells = {"cell": [rnn, gru, lstm]}
    grids = [
        {**cells, **_SIZES},
        {**cells, **_BASE, "batch_major": [False, True], "dynamic_steps": [False, True]},
        {**cells, **_BASE, "lengths": [[1, 3], [2, 0]]},
    ]
    _make_network(options, grids, _looped, ["WHILE"])
