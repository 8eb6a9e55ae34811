"""Slips in a quantized kernel's arithmetic. Each gives what one node would store, from its record's roles."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from opzip.model.options import defaults
from opzip.ops.accuracy import Exact
from opzip.ops.call import Call
from opzip.ops.fixed_point import Rounding
from opzip.ops.fused import LIMITS
from opzip.ops.record import BIAS, DATA, WEIGHTS, Record
from opzip.ops.windows import Window
from opzip.reference.interpreter import Step, stored_form
from opzip.tensors import Array, Quantization, as_array, integer_limits, round_away

_NOISE = 1e-7  # in steps: float64 must not carry a whole number, or a tie, to one side


@dataclass(frozen=True)
class Slip:
    name: str  # a verb and its object
    play: Callable[[Step], Array | None]  # None where the node plainly gives it no hold
    # Whether kernels have such a part, given the types of the result, the data and the weights.
    applies: Callable[[Record, Sequence[str]], Any]
    absent_on: str = ""  # a pattern for "OPERATOR path" where the shapes rule it out
    rounding: Rounding | None = None  # for one that only a run with this `--rounding` is meant to fail


def _steps(step: Step, real: Any = None) -> Array:
    """The result's distance from its zero point, unrounded."""
    real = np.asarray(step.results[0] if real is None else real)
    return np.asarray(real / _output(step).scales(real.ndim))


def _output(step: Step) -> Quantization:
    assert step.op.outputs[0].quantization
    return step.op.outputs[0].quantization


def _store(step: Step, whole_steps: Array) -> Array:
    return np.asarray(stored_form(step.op.outputs[0], whole_steps * _output(step).scales(whole_steps.ndim)))


def _real(step: Step, op: Call | None = None, changes: Mapping[int, Any] | None = None) -> Array:
    """The reference's result with other options or operands."""
    operands = [(changes or {}).get(position, operand) for position, operand in enumerate(step.operands)]
    given = step.record.reference(op or step.op, *operands)
    return np.asarray(given[0] if isinstance(given, list) else given)


def _rerun(step: Step, op: Call | None = None, changes: Mapping[int, Any] | None = None) -> Array:
    return np.asarray(stored_form(step.op.outputs[0], _real(step, op, changes)))


def _floors(step: Step) -> Array:
    return _store(step, np.floor(_steps(step) + _NOISE))


def _truncates(step: Step) -> Array:
    steps = _steps(step)
    return _store(step, np.trunc(steps + np.copysign(_NOISE, steps)))


def _other_ties(step: Step) -> Array | None:
    """Ties in the real result go the other way, and so do those that a first rounding makes for a second."""
    assert step.record.integers
    once = step.record.integers(step.op, "single", *step.inputs)
    if once is None or not step.follows_convention:
        return None
    reals = {i: quantization.dequantize(step.inputs[i]) for i, quantization in _quantizations(step).items()}
    steps, twice = _steps(step, _real(step, changes=reals)), step.stored[0]
    below, above = (_store(step, np.floor(steps) + side) for side in (0, 1))
    return np.where(abs(steps % 1 - 0.5) < _NOISE, np.where(twice == below, above, below), as_array(once, "int8"))


def _wraps(end: int, step: Step) -> Array:
    dtype = step.op.outputs[0].dtype
    unclamped = round_away(_steps(step)).astype(np.int64) + _output(step).zero_point[0]
    is_beyond = (np.less, np.greater)[end](unclamped, integer_limits(dtype)[end])
    return np.where(is_beyond, as_array(unclamped, dtype), step.stored[0])


def _half_activated(end: int, step: Step) -> Array | None:
    if LIMITS.get(step.op.options.fusedActivationFunction, (None, None))[end] is None:
        return None
    plain = _real(step, step.op.with_options(fusedActivationFunction=0))
    return np.asarray(stored_form(step.op.outputs[0], (np.minimum, np.maximum)[end](plain, step.results[0])))


def _misreading(step: Step, quantizations: Mapping[int, Quantization]) -> Array | None:
    op = copy.copy(step.op)
    op.inputs = list(op.inputs)
    changes = {}
    for position, quantization in quantizations.items():
        if quantization != op.inputs[position].quantization:
            op.inputs[position] = replace(op.inputs[position], quantization=quantization)
            changes[position] = quantization.dequantize(step.inputs[position])
    return _rerun(step, op, changes) if changes else None


def _quantizations(step: Step) -> dict[int, Quantization]:
    return {position: item.quantization for position, item in enumerate(step.op.inputs) if item and item.quantization}


def _without_offset(is_second: bool, step: Step) -> Array | None:
    position = 1 if is_second else step.record.data_operand
    true = _quantizations(step).get(position)
    return _misreading(step, {position: replace(true, zero_point=(0,) * len(true.zero_point))} if true else {})


def _without_output_offset(step: Step) -> Array:
    return _store(step, round_away(_steps(step)) - _output(step).zero_point[0])


def _first_scale(step: Step) -> Array | None:
    scaled = _quantizations(step).items()
    return _misreading(step, {i: replace(true, scale=true.scale[:1] * len(true.scale)) for i, true in scaled})


def _other_scale(step: Step) -> Array | None:
    first, second = _quantizations(step).values()
    return _misreading(step, {0: replace(first, scale=second.scale), 1: replace(second, scale=first.scale)})


def _without_bias(step: Step) -> Array:
    return _rerun(step, changes={step.record.roles.index(BIAS): None})


def _without_last_term(step: Step) -> Array:
    position = step.record.roles.index(WEIGHTS)
    weights = step.operands[position].copy()
    weights[..., -1:] = 0
    return _rerun(step, changes={position: weights})


def _unwritten(axis: int, step: Step) -> Array:
    stored = np.array(step.stored[0])
    np.atleast_1d(stored).swapaxes(axis, 0)[-1:] = 0
    return stored


def _swapped(height: str, step: Step) -> Array | None:
    """The result keeps its shape, as the kernel's loops do."""
    fields, width = vars(step.op.options), height.replace("H", "W")
    if fields[height] == fields[width]:
        return None
    op = step.op.with_options(**{height: fields[width], width: fields[height]})
    if not (position := step.record.data_operand):
        is_same = height == "strideH" and step.stored[0].shape[1:3] == (1, 1)
        return None if is_same else _slid(step, op, [before for _, before, _ in _places(step)])
    counts = [count for count, _, _ in Window.of(op, _window(step)).place(step.stored[0].shape[1:3])]
    return _rerun(step, op, {position: _framed(step.operands[position], (0, 0), counts)})  # a transposed convolution


def _raw_padding(step: Step) -> Array | None:
    _, befores, afters = zip(*_places(step), strict=True)
    fill = _quantizations(step)[0].dequantize(np.zeros(()))
    return _slid(step, step.op, befores, fill) if any(afters) else None


def _swapped_padding(step: Step) -> Array | None:
    (_, top, _), (_, left, _) = _places(step)
    return None if top == left else _slid(step, step.op, (left, top))


def _window(step: Step) -> tuple[int, ...]:
    options = step.op.options
    return step.operands[1].shape[1:3] if step.record.is_weighted else (options.filterHeight, options.filterWidth)


def _places(step: Step) -> list[tuple[int, int, int]]:
    return Window.of(step.op, _window(step)).place(step.operands[0].shape[1:3])


def _slid(step: Step, op: Call, befores: Sequence[int], fill: Any = 0) -> Array:
    """The result over an image that has its padding written out."""
    window = Window.of(op, _window(step))
    axes = zip(step.stored[0].shape[1:3], window.strides, window.size, window.dilations, strict=True)
    sides = [(count - 1) * stride + (size - 1) * dilation + 1 for count, stride, size, dilation in axes]
    return _rerun(step, op.with_options(padding=Padding.VALID), {0: _framed(step.operands[0], befores, sides, fill)})


def _framed(image: Array, befores: Sequence[int], sides: Sequence[int], fill: Any = 0) -> Array:
    """With these margins at the top and the left, and padded or cut to this height and width."""
    margins = [(0, 0), *zip(befores, sides, strict=True), (0, 0)]
    return np.pad(image, margins, constant_values=fill)[:, : sides[0], : sides[1]]


def _has_option(field: str) -> Callable[[Record, Sequence[str]], bool]:
    return lambda record, _: _is_tuned(record) and bool(record.options and field in defaults(record.options))


def _is_tuned(record: Record, *_: object) -> bool:
    return bool(record.paths.names)


def _rounds(record: Record, *_: object) -> bool:
    return not (record.same_quantization and isinstance(record.accuracy, Exact))


def _rescales(record: Record, *_: object) -> bool:
    return _is_tuned(record) and not record.same_quantization


def _saturates(record: Record, types: Sequence[str]) -> bool:
    return _rescales(record) and types[0] != "int32"


def _has_offsets(record: Record, types: Sequence[str]) -> bool:
    return _rescales(record) and "int16" not in types


def _has_second_offset(record: Record, types: Sequence[str]) -> bool:
    """Signed filters are symmetric."""
    return _has_offsets(record, types) and ("uint8" in types or BIAS not in record.roles)


def _has_bias(record: Record, *_: object) -> bool:
    return _is_tuned(record) and BIAS in record.roles


def _pads(record: Record, types: Sequence[str]) -> bool:
    return _has_option("padding")(record, types) and record.data_operand == 0


def _pads_with_offset(record: Record, types: Sequence[str]) -> bool:
    return _pads(record, types) and (_has_offsets(record, types) or not record.is_weighted)


_ACTIVATES, _SLIDES = _has_option("fusedActivationFunction"), _has_option("strideH")
_UNPADDED = r"\w+ (1x1|whole image).*"
_SQUARE = r"\w*CONV\w* (1x1|3x3|3x3 stride 2|stride 1),.*|\w+ (2x2 stride 2|whole image),.*"

SLIPS = {
    slip.name: slip
    for slip in (
        Slip("truncates down", _floors, _rounds),
        Slip("truncates towardsZero", _truncates, _rounds),
        Slip(
            "changes ties",
            _other_ties,
            lambda record, types: _is_tuned(record) and _rounds(record) and record.integers and types == ["int8"],
            rounding="tflm",
        ),
        Slip("drops lowerClamp", partial(_wraps, 0), _saturates),
        Slip("drops upperClamp", partial(_wraps, 1), _saturates),
        Slip("drops lowerActivation", partial(_half_activated, 0), _ACTIVATES),
        Slip("drops upperActivation", partial(_half_activated, 1), _ACTIVATES),
        Slip("ignores inputZeroPoint", partial(_without_offset, False), _has_offsets),
        Slip("ignores secondZeroPoint", partial(_without_offset, True), _has_second_offset),
        Slip("ignores outputZeroPoint", _without_output_offset, _has_offsets),
        Slip(
            "ignores channelScales",
            _first_scale,
            lambda record, types: _has_bias(record) and "uint8" not in types,
            "FULLY_CONNECTED (?!.*per channel).*",
        ),
        Slip("swaps scales", _other_scale, lambda record, _: _rescales(record) and record.role(1) is DATA),
        Slip("drops bias", _without_bias, _has_bias),
        Slip("drops lastTerm", _without_last_term, lambda record, _: _is_tuned(record) and record.is_weighted),
        Slip("drops lastChannel", partial(_unwritten, -1), _is_tuned),
        Slip("drops lastColumn", partial(_unwritten, 2), _SLIDES),
        Slip("drops lastRow", partial(_unwritten, 1), _SLIDES),
        Slip("pads rawZero", _raw_padding, _pads_with_offset, _UNPADDED),
        Slip(
            "swaps padding",
            _swapped_padding,
            lambda record, types: _pads(record, types) and record.is_weighted,
            rf"{_UNPADDED}|\w+ 3x3,.*",
        ),
        Slip("swaps strideH", partial(_swapped, "strideH"), _SLIDES, _SQUARE),
        Slip(
            "swaps dilationHFactor",
            partial(_swapped, "dilationHFactor"),
            _has_option("dilationHFactor"),
            r"\w+ (?!dilated).*",
        ),
    )
}
