"""NumPy pieces that the definitions of several families share."""

from collections.abc import Sequence

import numpy as np

from zip_test_utils import Array

ACTIVATION_RANGES = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU_N1_TO_1": (-1, 1), "RELU6": (0, 6)}
ACTIVATIONS = list(ACTIVATION_RANGES)


def activate(values: Array, activation: str) -> Array:
    if activation == "TANH":
        return np.tanh(values)
    return values if activation == "NONE" else np.clip(values, *ACTIVATION_RANGES[activation]).astype(values.dtype)


def windows(
    x: Array,
    size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    fill: float,
    dilations: Sequence[int] | None = None,
) -> Array:
    """A channels-last input's windows, as [batch, *positions, channel, *size]. SAME pads more at the far end."""
    dilations = dilations or [1] * len(size)
    spans = [(side - 1) * dilation + 1 for side, dilation in zip(size, dilations, strict=True)]
    if padding == "SAME":
        totals = [
            max(0, (-(-length // stride) - 1) * stride + span - length)
            for length, stride, span in zip(x.shape[1:-1], strides, spans, strict=True)
        ]
        x = np.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)], constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(x, spans, axis=tuple(range(1, x.ndim - 1)))
    return every[tuple(slice(None, None, step) for step in (1, *strides, 1, *dilations))]
