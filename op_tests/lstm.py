"""The fused LSTM operators: float, hybrid and integer kernels, with each optional part of the cell."""

from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support import recurrent as shared
from op_tests._support.definitions import ACTIVATIONS, activate
from op_tests._support.recurrent import (
    KERNELS,
    LAYOUTS,
    Grid,
    Operands,
    Values,
    bias,
    saturated,
    scale_of,
    weights,
)
from zip_test_utils import OMITTED, Array, DirectModel, Operand, Options, Parameters, register_make_test_function

_GATES = ["input", "forget", "cell", "output"]
_MAYBE = [OMITTED, True]
_PARTS: Grid = {"cifg": _MAYBE, "peephole": _MAYBE, "projection": _MAYBE}
_CLIPS: Grid = {("cell_clip", "projection", "proj_clip"): [(0.3, OMITTED, OMITTED), (OMITTED, True, 0.25)]}
_UNBIASED = {"projection": [True], "projection_bias": [False]}
_FLOAT, _INT8 = {"kernel": ["float32"]}, {"kernel": ["int8"]}


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _hidden(p: Parameters) -> Operand:
    """How an integer cell holds its output before any projection."""
    return z.result("hidden", "int8", [0], scale=1 / 150, zero_point=p.get("hidden_zero_point", 0))


def _cell(p: Parameters, x: Operand, side: str = "") -> dict[str, Operands]:
    """A cell's operands, in the groups and the order in which the operators take them."""
    units, batch, integer = p.get("units", 12), p.get("batch", 2), p["kernel"].startswith("int8")
    width = units - 5 if p.get("projection") else units
    gates = _GATES[1:] if p.get("cifg") else _GATES

    def each(kind: str, make: Any, wanted: Any = True, among: list[str] = _GATES) -> Operands:
        names = {gate: f"{side}{kind}_{gate}" for gate in among}
        return {name: make(name, gate) if wanted and gate in gates else None for gate, name in names.items()}

    def vector(name: str, low: float, high: float) -> Operand:
        if integer:
            scale = high / np.random.uniform(15000, 30000)
            return z.random_operand(name, "int16", [units], low / scale, high / scale, scale=scale, const=True)
        return z.random_operand(name, "float32", [units], low, high, const=True)

    def recurrent(name: str, _: str) -> Operand:
        return vector(name, -0.7, 0.7) if p.get("diagonal") else weights(name, p, [units, width])

    def peephole(name: str, _: str) -> Operand:
        return vector(name, -2, 2) if integer else weights(name, p, [units], 1)

    def gate_bias(name: str, gate: str) -> Operand:
        if not integer:
            return bias(name, units)
        norm = norms[f"{side}norm_{gate}"]
        return bias(name, units, scale_of(norm) / 1024 if norm else scale_of(x) * scale_of(fed[f"{side}x_to_{gate}"]))

    fed = each("x_to", lambda name, _: weights(name, p, [units, p.get("inputs", 5)]))
    norms = each("norm", lambda name, _: vector(name, 0.3, 1), p.get("layer_norm"))
    projection = offset = None
    if p.get("projection"):
        projection = weights(f"{side}projection", p, [width, units], 1.5 * units**-0.5)
    if projection and p.get("projection_bias", True):
        hidden_scale = 2**-15 if p["kernel"] == "int8_narrow" else scale_of(_hidden(p))
        offset = bias(f"{side}projection_bias", width, scale_of(projection) * hidden_scale if integer else None, 0.2)
    output: dict[str, Any] = {"dtype": "float32"}
    memory = dict(output)
    if integer:
        scale = 1 / 140 if projection else scale_of(_hidden(p))
        output = {
            "dtype": "int8",
            "scale": scale,
            "zero_point": p.get("output_zero_point", p.get("hidden_zero_point", 0)),
        }
        memory = {"dtype": "int16", "scale": 2.0 ** p.get("cell_exponent", -11)}
    weighted = p.get("aux") == "weighted"
    return {
        "weights": {
            **fed,
            **each("state_to", recurrent),
            **each("cell_to", peephole, p.get("peephole"), ["input", "forget", "output"]),
            **each("bias", gate_bias),
            f"{side}projection": projection,
            f"{side}projection_bias": offset,
        },
        "states": {
            f"{side}state": z.state_operand(f"{side}state", shape=[batch, width], **output),
            f"{side}cell": z.state_operand(f"{side}cell", shape=[batch, units], **memory),
        },
        "norms": norms,
        "aux": each("aux_to", lambda name, _: weights(name, p, [units, shared.aux_depth(p)]), weighted),
    }


def _step(p: Parameters, operands: Operands, v: Values, side: str, x: Array, aux: Array | None = None) -> Array:
    state, cell, activation = v[f"{side}state"], v[f"{side}cell"], p.get("activation", "TANH")

    def gate(name: str) -> Array:
        recurrent, peephole, norm = (v.get(f"{side}{kind}_{name}") for kind in ("state_to", "cell_to", "norm"))
        assert recurrent is not None
        total = x @ v[f"{side}x_to_{name}"].T + (state * recurrent if p.get("diagonal") else state @ recurrent.T)
        if aux is not None:
            total += aux @ v[f"{side}aux_to_{name}"].T
        if peephole is not None:
            total += cell * peephole
        if norm is not None:
            total = (total - total.mean(-1, keepdims=True)) / np.sqrt(total.var(-1, keepdims=True) + 1e-8) * norm
        return total + v[f"{side}bias_{name}"]

    def clipped(values: Array, key: str) -> Array:
        return np.clip(values, -p[key], p[key]) if key in p else values

    keep = _sigmoid(gate("forget"))
    admit = 1 - keep if p.get("cifg") else _sigmoid(gate("input"))
    updated = keep * cell + admit * activate(gate("cell"), activation)
    cell[:] = saturated(clipped(updated, "cell_clip"), operands[f"{side}cell"])
    output = _sigmoid(gate("output")) * activate(cell, activation)  # this gate peeps at the new cell
    if p.get("projection"):
        output = (saturated(output, _hidden(p)) if p["kernel"] == "int8" else output) @ v[f"{side}projection"].T
        output = clipped(output + (v[f"{side}projection_bias"] if p.get("projection_bias", True) else 0), "proj_clip")
    state[:] = output = saturated(output, operands[f"{side}state"])
    return output


def _options(table: str, p: Parameters, **fields: Any) -> Any:
    return shared.recurrent_options(table, p, cellClip=p.get("cell_clip", 0), projClip=p.get("proj_clip", 0), **fields)


def _intermediates(p: Parameters) -> list[Operand]:
    """They hold no data, only the scales at which the integer kernels keep the gates' sums."""
    if p["kernel"] == "int8":
        scales = [2**-12 * (factor if p.get("layer_norm") else 1) for factor in (0.9, 1.1, 1.4, 1.8)]
        return [*(z.result(gate, "int16", [0], scale=s) for gate, s in zip(_GATES, scales, strict=True)), _hidden(p)]
    parts = [("sum", "int16", 2**-12), ("from_x", "int8", 0.022), ("from_state", "int8", 0.012)]
    narrow = [z.result(f"{gate}_{part}", dtype, [0], scale=s) for gate in _GATES for part, dtype, s in parts]
    return narrow if p["kernel"] == "int8_narrow" else []


def _one_way(name: str, p: Parameters, options: Any) -> DirectModel:
    x = shared.input_operand("x", p, p.get("inputs", 5))
    cell = _cell(p, x)
    operands = {"x": x, **cell["weights"], **cell["states"], **({} if p.get("twenty_inputs") else cell["norms"])}
    if "output_feedback" in p:  # none, or so much that its loss shows through the rounding
        reach = 127 * p["output_feedback"]
        operands["state_to_output"] = z.random_operand(
            "feedback", "int8", [12, 7], -reach, reach, scale=0.016, const=True
        )
    state = operands["state"]
    assert state is not None

    def define(v: Values) -> Array:
        return shared.over_time(p, lambda frame: _step(p, operands, v, "", frame), v["x"])

    output = Operand("y", state.dtype, quantization=state.quantization)
    return shared.stateful_model(name, operands, [output], define, options, intermediates=_intermediates(p))


def _litert_wrong(p: Parameters) -> str | None:
    if p.get("activation") == "NONE":
        return "with no activation, the kernel never copies the values that it would have activated."
    if p["kernel"] == "int8_narrow" and p["output_feedback"]:
        return "the kernel with 8-bit sums reads the wrong multiplier, and drops the state from the output gate."
    if p["kernel"] == "int8" and p.get("projection"):
        if p.get("peephole"):
            return "the integer kernel takes the peephole's length from the projected output, not from the cell."
        if p.get("hidden_zero_point") == -110:
            return "the integer kernel negates the zero point before a projection, and so saturates at the wrong end."
        if "proj_clip" in p and p.get("output_zero_point"):
            return "the integer kernel clips the projection without its zero point."
    return None


_ONE_WAY: list[Grid] = [
    {"kernel": ["float32", "hybrid_int8", "int8"], **_PARTS, "layer_norm": _MAYBE},
    {"kernel": ["hybrid_int8"], "asymmetric": [True], "cifg": _MAYBE, "projection": _MAYBE},
    {"kernel": ["float32", "hybrid_int8"], "activation": ACTIVATIONS},
    *({"kernel": ["float32", "hybrid_int8", "int8"], **aspect} for aspect in (_CLIPS, _UNBIASED, shared.SIZES)),
    {**KERNELS, "silent": [True]},
    {**_FLOAT, "fed_weights": [True]},
    {**_FLOAT, "twenty_inputs": [True]},
    shared.OLD_HYBRID,
    {**_INT8, "input_zero_point": [-128, 0, 127]},
    {**_INT8, "batch": [6], "hidden_zero_point": [-110, 7], "projection": _MAYBE},
    {**_INT8, "projection": [True], "output_zero_point": [-20], "proj_clip": [OMITTED, 0.25]},
    {**_INT8, "cell_exponent": [-9, -13, -15]},
]


def _basic(p: Parameters) -> DirectModel:
    """The basic kernel has one matrix for all gates, and takes its state as inputs."""
    batch, inputs, units = p["batch"], p["inputs"], p["units"]
    depth, quantized = inputs + units, p["kernel"] == "basic_uint8"
    values: dict[str, Any] = {"dtype": "float32"}
    memory, sums = dict(values), dict(values)
    matrix, offset = weights("weights", Parameters({"kernel": "float32"}), [4 * units, depth]), bias("bias", 4 * units)
    if quantized:  # the kernel fixes every scale but the weights'
        values = {"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}
        memory, sums = ({"dtype": "int16", "scale": scale} for scale in (2**-11, 2**-12))
        scale = depth**-0.5 / 100
        matrix = z.random_operand("weights", "uint8", [4 * units, depth], scale=scale, zero_point=117, const=True)
        offset = bias("bias", 4 * units, scale / 128)
    reach = 2**12 if quantized else 2
    x = z.random_operand("x", shape=[batch, inputs], **values)
    state = z.random_operand("state", shape=[batch, units], **values)
    cell = z.random_operand("cell", shape=[batch, units], low=-reach, high=reach, **memory)

    def definition(x: Array, state: Array, matrix: Array, offset: Array, cell: Array) -> Any:
        admit, candidate, keep, emit = np.split(np.hstack([x, state]) @ matrix.T + offset, 4, 1)
        cell = _sigmoid(keep) * cell + _sigmoid(admit) * np.tanh(candidate)
        return _sigmoid(emit) * np.tanh(cell), cell

    operands, outputs = [x, state, matrix, offset, cell], [z.result("y", **values), z.result("new_cell", **memory)]
    scratch = [z.result("joined", shape=[batch, depth], **values), z.result("sums", shape=[batch, 4 * units], **sums)]
    node = z.Node("LSTM", operands, outputs + scratch, _options("LSTMOptions", p, kernelType="BASIC"))
    return DirectModel(operands, outputs, [node], definition)


@register_make_test_function()
def make_lstm_direct_tests(options: Options) -> None:
    """One step of the full kernels, of the integer kernel with 8-bit sums, and of the basic kernels."""
    # That kernel has just one form of cell. Many inputs keep small deviations from magnifying its coarse sums.
    narrow = {
        "kernel": ["int8_narrow"],
        "batch": [8],
        "inputs": [24],
        "cifg": [True],
        "projection": [True],
        "layer_norm": [True],
    }
    z.make_zip_of_models(
        options,
        [*_ONE_WAY, {**narrow, "cell_exponent": [-15], "output_feedback": [False, True], "cell_clip": [OMITTED, 0.3]}],
        lambda p: _one_way("LSTM", p, _options("LSTMOptions", p)),
        tolerance=shared.tolerance,
        litert_wrong=_litert_wrong,
    )
    gates = z.Tolerance(steps=3, reason="each of three gates is rounded to 16 bits before it scales the cell")
    z.make_zip_of_models(
        options,
        [
            {
                "kernel": ["basic_float32", "basic_uint8"],
                ("batch", "inputs", "units"): [(1, 8, 4), (2, 5, 3), (4, 17, 16)],
            }
        ],
        _basic,
        tolerance=lambda p: gates if p["kernel"] == "basic_uint8" else z.Tolerance(ulps=16, absolute=2**-19),
    )


@register_make_test_function()
def make_unidirectional_sequence_lstm_tests(options: Options) -> None:
    """The full kernels over a sequence, in both layouts, and with diagonal recurrent weights."""

    def build_model(p: Parameters) -> DirectModel:
        fused = _options("UnidirectionalSequenceLSTMOptions", p, diagonalRecurrentTensors=p.get("diagonal", False))
        return _one_way("UNIDIRECTIONAL_SEQUENCE_LSTM", p, fused)

    kernels = {"kernel": ["float32", "hybrid_int8", "int8"]}
    grids = [
        *({**grid, "time_major": [False]} for grid in _ONE_WAY),
        {**kernels, "time_major": [True], "cifg": _MAYBE, "projection": _MAYBE},
        {**kernels, **LAYOUTS, "steps": [1, 20]},
        {**KERNELS, **LAYOUTS, "diagonal": [True]},
    ]
    z.make_zip_of_models(options, grids, build_model, tolerance=shared.tolerance, litert_wrong=_litert_wrong)


@register_make_test_function()
def make_bidirectional_sequence_lstm_tests(options: Options) -> None:
    """Both layouts, with merged outputs and both uses of the auxiliary input."""

    def build_model(p: Parameters) -> DirectModel:
        x = shared.input_operand("x", p, p.get("inputs", 5))
        aux = shared.input_operand("aux", p, shared.aux_depth(p)) if p.get("aux") else None
        fw, bw = _cell(p, x, "fw_"), _cell(p, x, "bw_")
        operands = {"x": x, **fw["weights"], **bw["weights"], **fw["states"], **bw["states"]}
        operands |= {"aux": aux, **fw["aux"], **bw["aux"]}

        def define(v: Values) -> Any:
            return shared.both_ways(p, v, lambda *arguments: _step(p, operands, v, *arguments))

        fused = _options("BidirectionalSequenceLSTMOptions", p)
        return shared.stateful_model("BIDIRECTIONAL_SEQUENCE_LSTM", operands, shared.float_outputs(p), define, fused)

    def overruns(p: Parameters) -> bool:
        return p["merge"] and not p["time_major"] and p.get("batch") != 1

    def litert_wrong(p: Parameters) -> str | None:
        overrun = "merging batch-major outputs, the kernel steps through the state by their width, and past its end."
        return overrun if overruns(p) else _litert_wrong(p)

    two_kernels: Grid = {"kernel": ["float32", "hybrid_int8"], "time_major": [True], "merge": [False]}
    grids = [
        {**KERNELS, **LAYOUTS, "merge": [False, True]},
        {**KERNELS, "time_major": [False], "merge": [True], "batch": [1]},
        {**KERNELS, **LAYOUTS, "merge": [False], **shared.AUXILIARY},
        {**two_kernels, **_PARTS, "merge": [True], "steps": [2]},
        *({**two_kernels, **aspect} for aspect in (_CLIPS, _UNBIASED, shared.SIZES, {"activation": ACTIVATIONS})),
        {**two_kernels, **shared.OLD_HYBRID},
    ]
    z.make_zip_of_models(
        options,
        grids,
        build_model,
        tolerance=shared.tolerance,
        litert_wrong=litert_wrong,
        litert_crashes=lambda p: ["reference", "optimized"] * overruns(p),
    )
