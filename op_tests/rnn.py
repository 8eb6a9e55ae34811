"""The fused RNN and SVDF operators."""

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
from zip_test_utils import Array, DirectModel, Options, Parameters, register_make_test_function


def _rnn_cell(p: Parameters, side: str, units: int) -> Operands:
    return {
        f"{side}weights": weights(f"{side}weights", p, [units, p.get("inputs", 5)]),
        f"{side}recurrent": weights(f"{side}recurrent", p, [units, units], 0.7 * units**-0.5),
        f"{side}bias": bias(f"{side}bias", units),
        f"{side}state": z.state_operand(f"{side}state", "float32", [p.get("batch", 2), units]),
    }


def _rnn_step(p: Parameters, v: Values, side: str, x: Array, aux: Array | None = None) -> Array:
    total = x @ v[f"{side}weights"].T + v[f"{side}state"] @ v[f"{side}recurrent"].T + v[f"{side}bias"]
    if aux is not None:
        total += aux @ v[f"{side}aux_weights"].T
    v[f"{side}state"][:] = output = activate(total, p.get("activation", "TANH"))
    return output


def _make_rnn(options: Options, name: str, table: str, layouts: Grid, *more: Grid) -> None:
    def build_model(p: Parameters) -> DirectModel:
        operands = {"x": shared.input_operand("x", p, p.get("inputs", 5)), **_rnn_cell(p, "", p.get("units", 9))}

        def define(v: Values) -> Array:
            return shared.over_time(p, lambda x: _rnn_step(p, v, "", x), v["x"])

        return shared.stateful_model(
            name, operands, shared.float_outputs(p), define, shared.recurrent_options(table, p)
        )

    grids = [
        {**KERNELS, "activation": shared.EVERY_ACTIVATION},
        {**KERNELS, **shared.SIZES},
        {**KERNELS, "silent": [True]},
        {"kernel": ["float32"], "fed_weights": [True]},
        shared.OLD_HYBRID,
        *more,
    ]
    z.make_zip_of_models(options, [{**grid, **layouts} for grid in grids], build_model, tolerance=shared.tolerance)


@register_make_test_function()
def make_rnn_tests(options: Options) -> None:
    """One step of a simple cell, with each activation."""
    _make_rnn(options, "RNN", "RNNOptions", {})


@register_make_test_function()
def make_unidirectional_sequence_rnn_tests(options: Options) -> None:
    """A simple cell over a sequence, in both layouts."""
    lengths = {"kernel": ["float32"], "steps": [1, 20]}
    _make_rnn(options, "UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNNOptions", LAYOUTS, lengths)


@register_make_test_function()
def make_bidirectional_sequence_rnn_tests(options: Options) -> None:
    """Cells of different widths in the two directions, with merged outputs and both uses of the auxiliary input."""

    def build_model(p: Parameters) -> DirectModel:
        units = {"fw_": p.get("units", 9), "bw_": p.get("units", 9) + 2}
        operands: Operands = {"x": shared.input_operand("x", p, p.get("inputs", 5))}
        for side, width in units.items():
            operands |= _rnn_cell(p, side, width)
        operands["aux"] = shared.input_operand("aux", p, shared.aux_depth(p)) if p.get("aux") else None
        for side, width in units.items():
            name = f"{side}aux_weights"
            operands[name] = weights(name, p, [width, shared.aux_depth(p)]) if p.get("aux") == "weighted" else None

        def define(v: Values) -> Any:
            return shared.both_ways(p, v, lambda *arguments: _rnn_step(p, v, *arguments))

        fused = shared.recurrent_options("BidirectionalSequenceRNNOptions", p)
        return shared.stateful_model("BIDIRECTIONAL_SEQUENCE_RNN", operands, shared.float_outputs(p), define, fused)

    def crashes(p: Parameters) -> bool:
        return p["kernel"] != "float32" and p["time_major"] and p["merge"] and not p.get("asymmetric")

    def litert_wrong(p: Parameters) -> str | None:
        hybrid = p["kernel"] != "float32"
        if crashes(p):
            return "the hybrid kernel reads zero points through a null pointer when it merges time-major outputs."
        if hybrid and p["time_major"] and p.get("steps") != 1:
            return "the hybrid kernel runs a time-major sequence once for each of its steps, and keeps the state."
        if p.get("aux") == "backward_input" and not p["time_major"]:
            return "in batch-major layout the backward cell reads the main input, not the auxiliary one."
        if "aux_inputs" in p and (hybrid or p["time_major"]):
            return "the kernel steps through the auxiliary input by the main input's width."
        return None

    plain = {"time_major": [False], "merge": [False]}
    grids = [
        {**KERNELS, **LAYOUTS, "merge": [False, True]},
        {**KERNELS, **plain, "activation": ACTIVATIONS},
        {**KERNELS, **plain, **shared.AUXILIARY},
        {**KERNELS, **plain, "time_major": [True], "steps": [1]},
        {"kernel": ["float32"], "time_major": [True], "merge": [False, True], **shared.AUXILIARY},
        {"kernel": ["float32"], **LAYOUTS, "merge": [True], **shared.SIZES},
        {**shared.OLD_HYBRID, **plain},
    ]
    z.make_zip_of_models(
        options,
        grids,
        build_model,
        tolerance=shared.tolerance,
        litert_wrong=litert_wrong,
        litert_crashes=lambda p: ["reference", "optimized"] * crashes(p),
    )


@register_make_test_function()
def make_svdf_tests(options: Options) -> None:
    """Each rank and length of memory, invoked until the oldest frame has left it."""

    def build_model(p: Parameters) -> DirectModel:
        units, rank, memory, batch = p.get("units", 9), p.get("rank", 2), p.get("memory", 3), p.get("batch", 2)
        filters, reach = units * rank, (memory * rank) ** -0.5 * 1.5
        x = shared.input_operand("x", p, p.get("inputs", 5))
        feature = weights("feature", p, [filters, p.get("inputs", 5)])
        if p["kernel"] == "int8":
            # 11 bits of weights keep the sum over the memory within 32 bits.
            time = z.random_operand("time", "int16", [filters, memory], -1024, 1024, scale=reach / 1024, const=True)
            state = z.state_operand("state", "int16", [batch, filters * memory], scale=p.get("state_reach", 4) / 32768)
            offset = bias("bias", units, scale_of(time) * scale_of(state), 0.5)
            outputs = [z.result("y", "int8", scale=0.005, zero_point=p.get("output_zero_point", -128))]
        else:
            time, offset = weights("time", p, [filters, memory], reach), bias("bias", units)
            state, outputs = z.state_operand("state", "float32", [batch, filters * memory]), shared.float_outputs(p)

        def define(v: Values) -> Array:
            history = v["state"].reshape(batch, filters, memory)
            history[:] = np.dstack([history[..., 1:], saturated(v["x"] @ v["feature"].T, state)])
            total = (history * v["time"]).reshape(batch, units, -1).sum(-1)
            return activate(total if v["bias"] is None else total + v["bias"], p["activation"])

        operands = {"x": x, "feature": feature, "time": time, "bias": offset if p.get("bias", True) else None}
        fused = shared.recurrent_options("SVDFOptions", p, rank=rank)
        return shared.stateful_model(
            "SVDF", {**operands, "state": state}, outputs, define, fused, invocations=memory + 2
        )

    integer = {"kernel": ["int8"], "activation": ["RELU"]}  # the only activation that this kernel accepts
    aspects: list[Grid] = [{("rank", "memory"): [(1, 1), (1, 8), (3, 2), (4, 17)]}, {"bias": [False]}]
    aspects += [{("batch", "inputs", "units"): [(1, 16, 12), (3, 17, 7), (5, 1, 33)]}]
    grids = [
        {**KERNELS, "activation": shared.EVERY_ACTIVATION},
        *({**kernel, **aspect} for kernel in ({**KERNELS, "activation": ["NONE"]}, integer) for aspect in aspects),
        {**KERNELS, "activation": ["NONE"], "silent": [True]},
        {"kernel": ["float32"], "activation": ["NONE"], "fed_weights": [True]},
        {**shared.OLD_HYBRID, "activation": ["NONE"]},
        {**integer, "input_zero_point": [-128, 0, 127], "state_reach": [4, 0.5]},
        {**integer, "output_zero_point": [0, -37]},
    ]
    z.make_zip_of_models(
        options,
        grids,
        build_model,
        tolerance=lambda p: None if p["kernel"] == "int8" else shared.tolerance(p),
        litert_wrong=lambda p: "output_zero_point" in p and "the int8 kernel demands RELU and does not apply it.",
    )
