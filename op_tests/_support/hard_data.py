"""Quantized operands whose results pass both limits of the output, whatever the shapes and zero points are.

About an eighth of the results is clamped at each end, by the activation or by the type, and the rest spread between.
`values` says how large the multiplier is:

- "full": small, since the operands span their types.
- "ties": a power of two, so that many results fall half way between two steps.
- "amplified": over 1, so that the least error in a sum shows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import zip_test_utils as z
from op_tests._support.weighted import Layer

_LIMITS = {"NONE": (-math.inf, math.inf), "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
_MULTIPLIERS = {"ties": 0.25, "amplified": 1.7}
_CHANNEL_GAINS = [1.25, 0.6, 1, 1.5, 0.8]


class Output(NamedTuple):
    dtype: str
    scale: float
    zero: int
    low: float  # where results are clamped, in steps from the zero point
    high: float

    @classmethod
    def of(cls, dtype: str, activation: str, zero: int, values: str = "full") -> "Output":
        """Each finite limit of the activation lies well inside the type."""
        scale = (2**-6 if activation == "RELU_N1_TO_1" else 2**-5) / (128 if dtype == "int16" else 1)
        scale *= 1 if values == "ties" else 1.07
        (lowest, highest), (low, high) = z.integer_limits(dtype), _LIMITS[activation]
        return cls(dtype, scale, zero, max(low / scale, lowest - zero), min(high / scale, highest - zero))

    @property
    def width(self) -> float:
        return self.high - self.low

    def targets(self, shape: Sequence[int]) -> z.Array:
        """Evenly spaced, so that even a few of them pass both limits."""
        spaced = np.linspace(self.low - self.width / 6, self.high + self.width / 6, math.prod(shape))
        return np.random.permutation(spaced).reshape(shape)

    def operand(self) -> z.Operand:
        return z.result("y", self.dtype, scale=self.scale, zero_point=self.zero)


def _within(dtype: str, zero: int, reach: float) -> tuple[int, int]:
    """The steps from the zero point that the type holds, up to `reach` of them."""
    lowest, highest = z.integer_limits(dtype)
    steps = math.ceil(min(reach, highest - lowest))
    return max(-steps, lowest - zero), min(steps, highest - zero)


def hard_layer(
    shape: Sequence[int],
    weights_shape: Sequence[int],
    *,
    output: Output,
    weights: str,
    values: str,
    bias: str | None = None,
    axis: int = 0,  # the weights' output channel
    share: float = 1,  # of a channel's weights, how many take part in a typical sum
    per_channel: bool = True,
    input_zero: int = 0,
    weights_zero: int = 0,
    const: bool = True,
) -> Layer:
    """Each channel's scale and bias are fitted to the mean and the deviation that its sums will have."""
    channels, multiplier = weights_shape[axis], _MULTIPLIERS.get(values)
    deviation, centre = output.width / 2.3, (output.low + output.high) / 2
    depth = share * math.prod(weights_shape) / channels
    # For this multiplier, the reach of an input times that of a weight.
    budget = 3 * deviation / multiplier / math.sqrt(depth) if multiplier else math.inf
    least, most = _within(weights, weights_zero, math.sqrt(budget))
    # The specification keeps int8 weights off -128.
    least = max(least, -127) if weights == "int8" and not weights_zero else least
    w = np.random.randint(least, most + 1, (channels, math.prod(weights_shape) // channels))
    w[~w.any(axis=1), 0] = most or least
    low, high = _within(output.dtype, input_zero, budget / max(-least, most))

    mean, variance = (low + high) / 2, ((high - low + 1) ** 2 - 1) / 12
    means = share * mean * w.sum(axis=1)
    variances = share * (variance + (1 - share) * mean**2) * (w * w).sum(axis=1) + (0 if bias else means**2)
    if per_channel:
        multipliers = deviation / np.sqrt(variances) * np.resize(_CHANNEL_GAINS, channels)
    else:
        multipliers = deviation / np.sqrt(variances.mean(keepdims=True))
    if values == "ties":
        multipliers = 2 ** np.minimum(np.round(np.log2(multipliers)), -1)
    elif values == "amplified":
        multipliers = np.where(multipliers > 1, multipliers, 1 + multipliers / 4)

    x_scale = output.scale * (2 if values == "ties" else 0.77)
    w_scale = multipliers * output.scale / x_scale
    others = [side for position, side in enumerate(weights_shape) if position != axis]
    stored = np.moveaxis(w.reshape(channels, *others), 0, axis) + weights_zero
    offsets = np.round((centre + np.random.uniform(-0.3, 0.3, channels) * deviation) / multipliers - means)
    return Layer(
        z.random_operand(
            "x", output.dtype, shape, input_zero + low, input_zero + high, scale=x_scale, zero_point=input_zero
        ),
        z.given_operand("w", weights, stored, scale=w_scale, zero_point=weights_zero, axis=axis, const=const),
        z.given_operand("bias", bias, offsets, scale=np.float32(x_scale) * w_scale.astype(np.float32), const=True)
        if bias
        else None,
        output.operand(),
    )


def hard_image(shape: Sequence[int], output: Output, *, for_maximum: bool) -> z.Operand:
    """Each channel has a level of its own, since the means or maxima of uniform noise would all be alike."""

    def draw() -> z.Array:
        noise = np.random.uniform(-0.5, 0.5, shape) - 0.35 * for_maximum
        steps = output.targets([shape[0], 1, 1, shape[3]]) + noise * output.width * 0.6
        return np.clip(np.round(steps) + output.zero, *z.integer_limits(output.dtype))

    return z.drawn_operand("x", output.dtype, draw, scale=output.scale, zero_point=output.zero)


def hard_pair(
    function: Callable[[Any, Any], Any],
    shapes: Sequence[Sequence[int]],
    steps: Sequence[float],  # each operand's scale, in a unit for which `function` gives the output's steps
    reach: float,  # in that unit
    zeros: Sequence[int],
    output: Output,
) -> list[z.Array]:
    """Raw values for a binary operator. Of several draws, it keeps those whose results come nearest to targets."""
    shape = np.broadcast_shapes(*shapes)
    tries, picks = 12, 4
    drawn = []
    for own, step, zero in zip(shapes, steps, zeros, strict=True):
        low, high = _within(output.dtype, zero, reach / step)
        # An operand that is not repeated is chosen element by element.
        sides = (tries, picks if tuple(own) == shape else 1, *[1] * (len(shape) - len(own)), *own)
        drawn.append(np.random.randint(low, high + 1, sides))
    misses = abs(function(drawn[0] * steps[0], drawn[1] * steps[1]) - output.targets(shape))
    best = misses.min(axis=1).reshape(tries, -1).sum(axis=1).argmin()
    pick = misses[best].argmin(axis=0)
    return [
        (np.choose(pick, values[best]) if values.shape[1] > 1 else values[best]).reshape(own) + zero
        for values, own, zero in zip(drawn, shapes, zeros, strict=True)
    ]
