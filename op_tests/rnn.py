"""The fused RNN and SVDF operators."""

from dataclasses import dataclass

import zip_test_utils as z
from op_tests._support.common import ACTIVATIONS, Grid
from op_tests._support.hybrid import OFF_GRID
from op_tests._support.recurrent import (
    AUXILIARY,
    EVERY_ACTIVATION,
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


def _cell(layer: Layer, units: int, side: str = "") -> list[z.Operand]:
    return [
        layer.weights(f"{side}weights", [units, layer.inputs]),
        layer.weights(f"{side}recurrent", [units, units], 0.7 * units**-0.5),
        bias(f"{side}bias", units),
        z.state_operand(f"{side}state", "float32", [layer.batch, units]),
    ]


def _one_way(options: z.Options, name: str, layouts: Grid, *more: Grid) -> None:
    def build_model(p: z.Parameters) -> z.DirectModel:
        layer = Layer(**p)
        inputs = [layer.input(), *_cell(layer, layer.units)]
        return z.single_operator(
            name, inputs, layer.float_outputs(), options=layer.options(), invocations=layer.invocations
        )

    grids = [
        {**KERNELS, "activation": EVERY_ACTIVATION},
        {**KERNELS, **SIZES},
        {**KERNELS, "silent": [True]},
        {"kernel": ["float32"], "fed_weights": [True]},
        OLD_HYBRID,
        {**FIRST_FRAME, **SIZES},
        *more,
    ]
    z.make_zip_of_models(options, [{**grid, **layouts} for grid in grids], build_model, tolerance=tolerance)


@z.register_make_test_function()
def make_rnn_tests(options: z.Options) -> None:
    """One step of a simple cell, with each activation."""
    _one_way(options, "RNN", {})


@z.register_make_test_function()
def make_unidirectional_sequence_rnn_tests(options: z.Options) -> None:
    """A simple cell over a sequence, in both layouts."""
    lengths = {"kernel": ["float32"], "steps": [1, 20]}
    _one_way(options, "UNIDIRECTIONAL_SEQUENCE_RNN", LAYOUTS, lengths)


@z.register_make_test_function()
def make_bidirectional_sequence_rnn_tests(options: z.Options) -> None:
    """Cells of different widths in the two directions, with merged outputs and both uses of the auxiliary input."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        layer, name = Layer(**p), "BIDIRECTIONAL_SEQUENCE_RNN"
        fw, bw = layer.units, layer.units + 2
        inputs = [layer.input(), *_cell(layer, fw, "fw_"), *_cell(layer, bw, "bw_"), layer.aux_input()]
        inputs += [layer.aux_weights("fw_aux_weights", fw), layer.aux_weights("bw_aux_weights", bw)]
        return z.single_operator(
            name, inputs, layer.float_outputs(), options=layer.options(), invocations=layer.invocations
        )

    plain = {"time_major": [False], "merge": [False]}
    grids = [
        {**KERNELS, **LAYOUTS, "merge": [False, True]},
        {**KERNELS, **plain, "activation": ACTIVATIONS},
        {**KERNELS, **plain, **AUXILIARY},
        {**KERNELS, **plain, "time_major": [True], "steps": [1]},
        {"kernel": ["float32"], "time_major": [True], "merge": [False, True], **AUXILIARY},
        {"kernel": ["float32"], **LAYOUTS, "merge": [True], **SIZES},
        {**OLD_HYBRID, **plain},
        {**FIRST_FRAME, **plain, **LAYOUTS, "aux": [z.OMITTED, "weighted"]},
    ]
    z.make_zip_of_models(options, grids, build_model, tolerance=tolerance)


@dataclass(frozen=True)
class _Svdf(Layer):
    rank: int = 2
    memory: int = 3
    bias: bool = True
    state_reach: float = 4
    state_zero_point: int | None = None  # of an 8-bit state
    output_zero_point: int = -128
    values: str | None = None

    @property
    def is_on_grid(self) -> bool:
        """Its state stays in floats, so every invocation can be exact."""
        return self.kernel.startswith("hybrid") and self.values != "off_grid"


@z.register_make_test_function()
def make_svdf_tests(options: z.Options) -> None:
    """Each rank and length of memory, invoked until the oldest frame has left it."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        svdf = _Svdf(**p)
        filters, reach = svdf.units * svdf.rank, (svdf.memory * svdf.rank) ** -0.5 * 1.5
        taps, history = [filters, svdf.memory], [svdf.batch, filters * svdf.memory]
        feature = svdf.weights("feature", [filters, svdf.inputs])
        if svdf.is_integer:
            # 11 bits of weights keep the sum over the memory within 32 bits.
            dtype, top, steps = ("int16", 1024, 32768) if svdf.state_zero_point is None else ("int8", 127, 128)
            time = z.random_operand("time", dtype, taps, -top, top, scale=reach / top, const=True)
            zero_point = svdf.state_zero_point or 0
            state = z.state_operand("state", dtype, history, scale=svdf.state_reach / steps, zero_point=zero_point)
            offset = bias("bias", svdf.units, scale_of(time) * scale_of(state), 0.5)
            outputs = [z.result("y", "int8", scale=0.005, zero_point=svdf.output_zero_point)]
        else:
            time, offset = svdf.weights("time", taps, reach), bias("bias", svdf.units)
            state, outputs = z.state_operand("state", "float32", history), svdf.float_outputs()
        inputs = [svdf.input(), feature, time, offset if svdf.bias else None, state]
        fused = svdf.options(rank=svdf.rank)
        return z.single_operator("SVDF", inputs, outputs, options=fused, invocations=svdf.memory + 2)

    def build_amplified(p: z.Parameters) -> z.DirectModel:
        """Small integers and scales of 1, so that nothing is rounded and an error of one in any sum shows."""
        filters, memory = p["units"] * 2, 2

        def small(name: str, dtype: str, shape: list[int], const: bool = True) -> z.Operand:
            return z.random_operand(name, dtype, shape, -3, 3, scale=1, const=const)

        inputs = [
            small("x", "int8", [2, 5], const=False),
            small("feature", "int8", [filters, 5]),
            small("time", "int16", [filters, memory]),
            z.random_operand("bias", "int32", [p["units"]], 100, 150, scale=1, const=True),
            z.state_operand("state", "int16", [2, filters * memory], scale=1),
        ]
        y, fused = z.result("y", "int8", scale=1, zero_point=-128), _Svdf(**p).options(rank=2)
        return z.single_operator("SVDF", inputs, [y], options=fused, invocations=memory + 2)

    integer = {"kernel": ["int8"], "activation": ["RELU"]}  # the only activation that this kernel accepts
    aspects: list[Grid] = [{("rank", "memory"): [(1, 1), (1, 8), (3, 2), (4, 17)]}, {"bias": [False]}]
    aspects += [{("batch", "inputs", "units"): [(1, 16, 12), (3, 17, 7), (5, 1, 33)]}]
    grids = [
        {**KERNELS, "activation": EVERY_ACTIVATION},
        *({**kernel, **aspect} for kernel in ({**KERNELS, "activation": ["NONE"]}, integer) for aspect in aspects),
        {**KERNELS, "activation": ["NONE"], "silent": [True]},
        {"kernel": ["float32"], "activation": ["NONE"], "fed_weights": [True]},
        {**OLD_HYBRID, "activation": ["NONE"]},
        {"kernel": ["hybrid_int8"], "asymmetric": [False, True], "activation": ["NONE"], **OFF_GRID},
        {**integer, "input_zero_point": [-128, 0, 127], "state_reach": [4, 0.5]},
        # The state saturates in a kernel's tail loop too.
        {**integer, "state_reach": [0.5], "units": [7, 8]},
        {**integer, "output_zero_point": [0, -37]},
        # So small that a kernel which takes this state for 16 bits stays within the padding of its buffer.
        {**integer, "state_zero_point": [-128, -21, 0, 30, 127], "rank": [1], "units": [5]},
    ]
    z.make_zip_of_models(
        options, grids, build_model, tolerance=lambda p: tolerance(p) if p["kernel"] == "float32" else None
    )
    z.make_zip_of_models(
        options, [{**integer, "values": ["amplified"], "units": [3, 4, 5]}], build_amplified, tolerance=z.EXACT
    )
