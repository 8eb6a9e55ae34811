"""What the direct sets of the fused recurrent operators share. Three invocations show any state that is lost."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.definitions import ACTIVATIONS
from zip_test_utils import Array, DirectModel, Operand, Parameters

Grid = dict[Any, Any]
Operands = dict[str, Operand | None]
Values = Mapping[str, Any]  # the operands' real values, by the same names

EVERY_ACTIVATION = [*ACTIVATIONS, "TANH"]
# A hybrid kernel has float inputs and 8-bit weights. It may quantize the inputs, with a zero point or without.
KERNELS: Grid = {("kernel", "asymmetric"): [("float32", z.OMITTED), ("hybrid_int8", False), ("hybrid_int8", True)]}
OLD_HYBRID = {"kernel": ["hybrid_uint8"]}
SIZES: Grid = {("batch", "inputs", "units"): [(1, 1, 1), (1, 16, 4), (3, 17, 7), (4, 32, 16), (5, 3, 33)]}
LAYOUTS = {"time_major": [False, True]}
# The last is wider than the main input, so that a kernel which confuses their strides is wrong but stays in bounds.
AUXILIARY: Grid = {("aux", "aux_inputs"): [("backward_input", z.OMITTED), ("weighted", z.OMITTED), ("weighted", 7)]}


def input_reach(p: Parameters) -> float:
    """RELU6 needs sums that pass 6."""
    return 16 if p.get("activation") == "RELU6" else 2


def input_operand(name: str, p: Parameters, depth: int) -> Operand:
    """A sequence if the point has a layout, and else one frame."""
    shape = [p.get("batch", 2), depth]
    if "time_major" in p:
        shape.insert(0 if p["time_major"] else 1, p.get("steps", 3))
    reach = input_reach(p)
    if p["kernel"].startswith("int8"):
        zero_point = p.get("input_zero_point", 9)
        return z.random_operand(name, "int8", shape, scale=reach / (128 + abs(zero_point)), zero_point=zero_point)
    if p.get("silent"):  # hybrid kernels skip an input of zeros, and cannot scale a row of them
        levels = itertools.cycle([1, 0, 2])
        return z.drawn_operand(
            name, "float32", lambda: _quietened(z.random_values("float32", shape, -2, 2), next(levels))
        )
    return z.random_operand(name, "float32", shape, -reach, reach)


def _quietened(x: Array, rows: int) -> Array:
    x[rows:] = 0
    return x


def weights(name: str, p: Parameters, shape: list[int], reach: float | None = None) -> Operand:
    """By default small enough that a step shrinks the state's error. No two tensors have the same scale."""
    reach = reach or shape[-1] ** -0.5
    if p["kernel"] == "float32":
        return z.random_operand(name, "float32", shape, -reach, reach, const=not p.get("fed_weights"))
    scale = reach / 127 * np.random.uniform(0.6, 1)
    if p["kernel"] == "hybrid_uint8":  # the kernels read these bytes as signed, so only those under 128 are unambiguous
        return z.random_operand(name, "uint8", shape, 0, 127, scale=scale / 2, const=True)
    return z.random_operand(name, "int8", shape, -127, 127, scale=scale, const=True)


def bias(name: str, size: int, scale: float | None = None, reach: float = 1) -> Operand:
    if scale:
        return z.random_operand(name, "int32", [size], -reach / scale, reach / scale, scale=scale, const=True)
    return z.random_operand(name, "float32", [size], -reach, reach, const=True)


def scale_of(operand: Any) -> float:
    return float(operand.quantization.scale[0])


def saturated(values: Array, operand: Any) -> Array:
    """As far as a quantized operand can hold them."""
    if operand.quantization is None:
        return values
    return np.clip(values, *operand.quantization.dequantize(np.array(z.integer_limits(operand.dtype))))


def over_time(p: Parameters, step: Callable[..., Array], *inputs: Array | None, backward: bool = False) -> Array:
    """`step(*frames)` for each frame of a sequence, or for the only one."""
    if "time_major" not in p:
        return step(*inputs)
    axis, order = 0 if p["time_major"] else 1, -1 if backward else 1
    times = range(np.shape(inputs[0])[axis])[::order]  # type: ignore[arg-type]
    frames = [step(*[None if x is None else x.take(time, axis) for x in inputs]) for time in times]
    return np.stack(frames[::order], axis)


def both_ways(p: Parameters, v: Values, step: Callable[..., Array]) -> Any:
    """An auxiliary input with no weights of its own is the backward cell's input."""
    extra = v["aux"] if p.get("aux") == "weighted" else None
    backward_input = v["aux"] if p.get("aux") == "backward_input" else v["x"]
    forward = over_time(p, lambda *frames: step("fw_", *frames), v["x"], extra)
    backward = over_time(p, lambda *frames: step("bw_", *frames), backward_input, extra, backward=True)
    return np.concatenate([forward, backward], -1) if p["merge"] else (forward, backward)


def aux_depth(p: Parameters) -> int:
    return int(p.get("aux_inputs", p.get("inputs", 5)))


def float_outputs(p: Parameters) -> list[Operand]:
    return [z.result(name, "float32") for name in (["y"] if p.get("merge", True) else ["forward", "backward"])]


def recurrent_options(table: str, p: Parameters, **fields: Any) -> Any:
    fields |= {field: p[key] for key, field in [("time_major", "timeMajor"), ("merge", "mergeOutputs")] if key in p}
    activation, asymmetric = p.get("activation", "TANH"), p.get("asymmetric", False)
    return z.builtin_options(table, fusedActivationFunction=activation, asymmetricQuantizeInputs=asymmetric, **fields)


def stateful_model(
    name: str, operands: Operands, outputs: list[Operand], define: Callable[[Values], Any], options: Any, **more: Any
) -> DirectModel:
    def definition(*values: Any) -> Any:
        return define(dict(zip(operands, values, strict=True)))

    return z.single_operator(name, [*operands.values()], outputs, definition, options, **{"invocations": 3, **more})


def tolerance(p: Parameters) -> z.Tolerance:
    """The state's error shrinks at each step, so a few roundings at the size of the inputs bound it."""
    size = input_reach(p) * (2 if p.get("layer_norm") else 1)  # dividing by a small deviation magnifies it
    if p["kernel"] == "float32":
        return z.Tolerance(ulps=16, absolute=size * 2**-20, reason="roundings are fed back through the state")
    if p["kernel"].startswith("hybrid"):
        return z.Tolerance(
            absolute=size / 100, reason="the input and the state may be quantized to 8 bits at each step"
        )
    if p["kernel"] == "int8_narrow":
        return z.Tolerance(steps=3, reason="each gate's sums are rounded to 8 bits, and the rounded state is fed back")
    return z.Tolerance(steps=2, reason="the rounded state is fed back")
