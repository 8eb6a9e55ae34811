"""Fits float inputs to a model that the converter has quantized."""

from collections.abc import Sequence

import numpy as np

from opzip.model.graph import Subgraph
from opzip.tensors import Array

_TIE_MARGIN = 0.02  # in steps


def fit_inputs(main: Subgraph, inputs: Sequence[Array]) -> list[Array]:
    """Quantizes values for integer inputs, and moves floats off ties, which right kernels round either way."""
    first_steps = {op.inputs[0]: main.tensors[op.outputs[0]] for op in main.operators if op.name == "QUANTIZE"}
    fitted = []
    for index, array in zip(main.inputs, inputs, strict=True):
        tensor = main.tensors[index]
        if array.dtype == np.float32 and tensor.dtype != "float32" and tensor.quantization:
            array = tensor.quantization.quantize(array, tensor.dtype)
        elif array.dtype == np.float32 and index in first_steps and (scales := first_steps[index].quantization):
            steps = scales.in_steps(array)
            near_tie = np.abs(steps - np.floor(steps) - 0.5) < _TIE_MARGIN
            array = np.where(near_tie, array + np.float32(scales.scale[0] / 4), array)
        fitted.append(array)
    return fitted
