"""The fused LSTM operators: float, hybrid and integer kernels, with each optional part of the cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.common import ACTIVATIONS, Grid
from op_tests._support.recurrent import (
    AUXILIARY,
    FIRST_FRAME,
    KERNELS,
    LAYOUTS,
    OLD_HYBRID,
    SIZES,
    Layer,
    bias,
    scale_of,
    tolerance,
)

Operands = list[z.Operand | None]

_GATES = ["input", "forget", "cell", "output"]
_MAYBE = [z.OMITTED, True]
_PARTS: Grid = {"cifg": _MAYBE, "peephole": _MAYBE, "projection": _MAYBE}
_CLIPS: Grid = {("cell_clip", "projection", "proj_clip"): [(0.3, z.OMITTED, z.OMITTED), (z.OMITTED, True, 0.25)]}
_UNBIASED = {"projection": [True], "projection_bias": [False]}
_FLOAT, _INT8 = {"kernel": ["float32"]}, {"kernel": ["int8"]}
_FLOAT_TYPE: dict[str, Any] = {"dtype": "float32"}


@dataclass(frozen=True)
class _Lstm(Layer):
    units: int = 12
    cifg: bool = False  # no input gate
    peephole: bool = False
    projection: bool = False
    projection_bias: bool = True
    layer_norm: bool = False
    diagonal: bool = False
    twenty_inputs: bool = False  # the layer norms are left off the end
    cell_clip: float = 0
    proj_clip: float = 0
    cell_exponent: int = -11
    hidden_zero_point: int = 0
    output_zero_point: int | None = None
    output_feedback: bool | None = None

    def options(self, **fields: Any) -> Any:
        return super().options(cellClip=self.cell_clip, projClip=self.proj_clip, **fields)

    def hidden(self) -> z.Operand:
        """How an integer cell holds its output before any projection."""
        return z.result("hidden", "int8", [0], scale=1 / 150, zero_point=self.hidden_zero_point)

    def vector(self, name: str, low: float, high: float) -> z.Operand:
        if not self.is_integer:
            return z.random_operand(name, "float32", [self.units], low, high, const=True)
        scale = high / np.random.uniform(15000, 30000)
        return z.random_operand(name, "int16", [self.units], low / scale, high / scale, scale=scale, const=True)

    def intermediates(self) -> list[z.Operand]:
        """They hold no data, only the scales at which the integer kernels keep the gates' sums."""
        if self.kernel == "int8":
            scales = [2**-12 * (factor if self.layer_norm else 1) for factor in (0.9, 1.1, 1.4, 1.8)]
            sums = [z.result(gate, "int16", [0], scale=scale) for gate, scale in zip(_GATES, scales, strict=True)]
            return [*sums, self.hidden()]
        parts = [("sum", "int16", 2**-12), ("from_x", "int8", 0.022), ("from_state", "int8", 0.012)]
        narrow = [z.result(f"{gate}_{part}", dtype, [0], scale=s) for gate in _GATES for part, dtype, s in parts]
        return narrow if self.kernel == "int8_narrow" else []


def _cell(lstm: _Lstm, x: z.Operand, side: str = "") -> tuple[Operands, list[z.Operand], Operands, Operands]:
    """Its weights and biases, its two states, its layer norms and its auxiliary weights, in the operators' order."""
    units, integer = lstm.units, lstm.is_integer
    width = units - 5 if lstm.projection else units

    def each(kind: str, make: Callable[[str], z.Operand | None], wanted: bool = True) -> Operands:
        gates = [gate for gate in _GATES if (kind, gate) != ("cell_to", "cell")]
        return [
            make(f"{side}{kind}_{gate}") if wanted and not (lstm.cifg and gate == "input") else None for gate in gates
        ]

    def recurrent(name: str) -> z.Operand:
        return lstm.vector(name, -0.7, 0.7) if lstm.diagonal else lstm.weights(name, [units, width])

    def peephole(name: str) -> z.Operand:
        return lstm.vector(name, -2, 2) if integer else lstm.weights(name, [units], 1)

    def gate_bias(gate: str, fed: z.Operand, norm: z.Operand | None) -> z.Operand:
        scale = (scale_of(norm) / 1024 if norm else scale_of(x) * scale_of(fed)) if integer else None
        return bias(f"{side}bias_{gate}", units, scale, const=not lstm.fed_weights)

    from_x = each("x_to", lambda name: lstm.weights(name, [units, lstm.inputs]))
    norms = each("norm", lambda name: lstm.vector(name, 0.3, 1), lstm.layer_norm)
    biases = [fed and gate_bias(gate, fed, norm) for gate, fed, norm in zip(_GATES, from_x, norms, strict=True)]
    projection = lstm.weights(f"{side}projection", [width, units], 1.5 * units**-0.5) if lstm.projection else None
    offset = None
    if projection and lstm.projection_bias:
        hidden_scale = 2**-15 if lstm.kernel == "int8_narrow" else scale_of(lstm.hidden())
        offset = bias(f"{side}projection_bias", width, scale_of(projection) * hidden_scale if integer else None, 0.2)
    output = memory = _FLOAT_TYPE
    if integer:
        scale = 1 / 140 if projection else scale_of(lstm.hidden())
        output = {"dtype": "int8", "scale": scale, "zero_point": lstm.output_zero_point or lstm.hidden_zero_point}
        memory = {"dtype": "int16", "scale": 2.0**lstm.cell_exponent}
    weights = [*from_x, *each("state_to", recurrent), *each("cell_to", peephole, lstm.peephole), *biases]
    state = z.state_operand(f"{side}state", shape=[lstm.batch, width], **output)
    cell = z.state_operand(f"{side}cell", shape=[lstm.batch, units], **memory)
    from_aux = each("aux_to", lambda name: lstm.aux_weights(name, units))
    return [*weights, projection, offset], [state, cell], norms, from_aux


def _one_way(name: str, lstm: _Lstm, **fields: Any) -> z.DirectModel:
    x = lstm.input()
    weights, states, norms, _ = _cell(lstm, x)
    if lstm.output_feedback is not None:  # the output gate's: none, or so much that its loss shows through the rounding
        reach = 127 * lstm.output_feedback
        weights[7] = z.random_operand("feedback", "int8", [12, 7], -reach, reach, scale=0.016, const=True)
    inputs = [x, *weights, *states, *([] if lstm.twenty_inputs else norms)]
    y, fused = z.Operand("y", states[0].dtype, quantization=states[0].quantization), lstm.options(**fields)
    return z.single_operator(
        name, inputs, [y], options=fused, invocations=lstm.invocations, intermediates=lstm.intermediates()
    )


_ONE_WAY: list[Grid] = [
    {"kernel": ["float32", "hybrid_int8", "int8"], **_PARTS, "layer_norm": _MAYBE},
    {"kernel": ["hybrid_int8"], "asymmetric": [True], "cifg": _MAYBE, "projection": _MAYBE},
    {"kernel": ["float32", "hybrid_int8"], "activation": ACTIVATIONS},
    *({"kernel": ["float32", "hybrid_int8", "int8"], **aspect} for aspect in (_CLIPS, _UNBIASED, SIZES)),
    {**KERNELS, "silent": [True]},
    {**_FLOAT, "fed_weights": [True]},
    {**_FLOAT, "twenty_inputs": [True]},
    OLD_HYBRID,
    {**FIRST_FRAME, **SIZES},
    {**FIRST_FRAME, "cifg": _MAYBE, "peephole": [True]},
    {**_INT8, "input_zero_point": [-128, 0, 127]},
    {**_INT8, "batch": [6], "hidden_zero_point": [-110, 7], "projection": _MAYBE},
    {**_INT8, "batch": [6], "hidden_zero_point": [-128, 127]},
    {**_INT8, "batch": [6], "projection": [True], "output_zero_point": [-128, 127]},
    {**_INT8, "projection": [True], "output_zero_point": [-20], "proj_clip": [z.OMITTED, 0.25]},
    {**_INT8, "cell_exponent": [-9, -13, -15]},
]


def _basic(p: z.Parameters) -> z.DirectModel:
    """The basic kernel has one matrix for all gates, and takes its state as inputs."""
    lstm = _Lstm(**p)
    batch, inputs, units = lstm.batch, lstm.inputs, lstm.units
    depth, quantized = inputs + units, lstm.kernel == "basic_uint8"
    values = memory = sums = _FLOAT_TYPE
    if quantized:  # the kernel fixes every scale but the weights'
        values = {"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}
        memory, sums = ({"dtype": "int16", "scale": scale} for scale in (2**-11, 2**-12))
        scale = depth**-0.5 / 100
        matrix = z.random_operand("weights", "uint8", [4 * units, depth], scale=scale, zero_point=117, const=True)
        offset = bias("bias", 4 * units, scale / 128)
    else:
        matrix, offset = lstm.weights("weights", [4 * units, depth]), bias("bias", 4 * units)
    reach = 2**12 if quantized else 2
    x = z.random_operand("x", shape=[batch, inputs], **values)
    state = z.random_operand("state", shape=[batch, units], **values)
    cell = z.random_operand("cell", shape=[batch, units], low=-reach, high=reach, **memory)
    operands, outputs = [x, state, matrix, offset, cell], [z.result("y", **values), z.result("new_cell", **memory)]
    scratch = [z.result("joined", shape=[batch, depth], **values), z.result("sums", shape=[batch, 4 * units], **sums)]
    node = z.Node("LSTM", operands, outputs + scratch, lstm.options(kernelType="BASIC"))
    return z.DirectModel(operands, outputs, [node])


@z.register_make_test_function()
def make_lstm_direct_tests(options: z.Options) -> None:
    """One step of the full kernels, of the integer kernel with 8-bit sums, and of the basic kernels."""
    # That kernel has just one form of cell. Many inputs keep small deviations from magnifying its coarse sums.
    narrow: Grid = {"kernel": ["int8_narrow"], "batch": [8], "inputs": [24], "cell_exponent": [-15]}
    narrow |= {"cifg": [True], "projection": [True], "layer_norm": [True]}
    grids = [*_ONE_WAY, {**narrow, "output_feedback": [False, True], "cell_clip": [z.OMITTED, 0.3]}]
    z.make_zip_of_models(options, grids, lambda p: _one_way("LSTM", _Lstm(**p)), tolerance=tolerance)
    floats, sizes = z.Tolerance(ulps=16, absolute=2**-19), [(1, 8, 4), (2, 5, 3), (4, 17, 16)]
    grids = [{"kernel": ["basic_float32", "basic_uint8"], ("batch", "inputs", "units"): sizes}]
    z.make_zip_of_models(options, grids, _basic, tolerance=lambda p: None if p["kernel"] == "basic_uint8" else floats)


@z.register_make_test_function()
def make_unidirectional_sequence_lstm_tests(options: z.Options) -> None:
    """The full kernels over a sequence, in both layouts, and with diagonal recurrent weights."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        return _one_way("UNIDIRECTIONAL_SEQUENCE_LSTM", _Lstm(**p), diagonalRecurrentTensors="diagonal" in p)

    kernels = {"kernel": ["float32", "hybrid_int8", "int8"]}
    grids = [
        *({**grid, "time_major": [False]} for grid in _ONE_WAY),
        {**kernels, "time_major": [True], "cifg": _MAYBE, "projection": _MAYBE},
        {**kernels, **LAYOUTS, "steps": [1, 20]},
        {**KERNELS, **LAYOUTS, "diagonal": [True]},
        # The gates' sums pass the ends of their tables, and of 16 bits.
        {**_INT8, **LAYOUTS, "input_reach": [16, 48], "units": [13, 14], "steps": [8]},
    ]
    z.make_zip_of_models(options, grids, build_model, tolerance=tolerance)


@z.register_make_test_function()
def make_bidirectional_sequence_lstm_tests(options: z.Options) -> None:
    """Both layouts, with merged outputs and both uses of the auxiliary input."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        lstm, name = _Lstm(**p), "BIDIRECTIONAL_SEQUENCE_LSTM"
        x = lstm.input()
        (fw, fw_states, _, fw_aux), (bw, bw_states, _, bw_aux) = (_cell(lstm, x, side) for side in ("fw_", "bw_"))
        inputs = [x, *fw, *bw, *fw_states, *bw_states, lstm.aux_input(), *fw_aux, *bw_aux]
        return z.single_operator(
            name, inputs, lstm.float_outputs(), options=lstm.options(), invocations=lstm.invocations
        )

    two_kernels: Grid = {"kernel": ["float32", "hybrid_int8"], "time_major": [True], "merge": [False]}
    grids = [
        {**KERNELS, **LAYOUTS, "merge": [False, True]},
        {**KERNELS, "time_major": [False], "merge": [True], "batch": [1]},
        {**KERNELS, **LAYOUTS, "merge": [False], **AUXILIARY},
        {**two_kernels, **_PARTS, "merge": [True], "steps": [2]},
        *({**two_kernels, **aspect} for aspect in (_CLIPS, _UNBIASED, SIZES, {"activation": ACTIVATIONS})),
        {**two_kernels, **OLD_HYBRID},
        {**two_kernels, **_FLOAT, "fed_weights": [True]},
        {**FIRST_FRAME, **LAYOUTS, "merge": [False], "aux": [z.OMITTED, "weighted"]},
    ]
    z.make_zip_of_models(options, grids, build_model, tolerance=tolerance)
