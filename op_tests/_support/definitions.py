"""NumPy pieces that the definitions of several families share."""

import numpy as np

from zip_test_utils import Array

ACTIVATION_RANGES = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU_N1_TO_1": (-1, 1), "RELU6": (0, 6)}
ACTIVATIONS = list(ACTIVATION_RANGES)


def activate(values: Array, activation: str) -> Array:
    if activation == "TANH":
        return np.tanh(values)
    return values if activation == "NONE" else np.clip(values, *ACTIVATION_RANGES[activation]).astype(values.dtype)
