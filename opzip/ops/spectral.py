"""Fourier transforms of real planes."""

import math
from typing import Any

import numpy as np

from opzip.ops.accuracy import Sum, longest_side
from opzip.ops.call import Call
from opzip.ops.custom import check_type_options
from opzip.ops.record import DATA, SHAPE, Record, Unspecified, define
from opzip.ops.spread import sampled
from opzip.tensors import Array


def _irfft2d(op: Call, spectrum: Array, lengths: Array) -> Array:
    check_type_options(op, Tcomplex=op.inputs[0], Treal=op.outputs[0])
    return np.fft.irfft2(spectrum, lengths.tolist())


def _has_no_real_signal(op: Call, spectrum: Array, lengths: Array) -> bool:
    again = np.fft.rfft2(_irfft2d(op, spectrum, lengths))
    shared: Any = ..., *map(slice, np.minimum(again.shape[-2:], spectrum.shape[-2:]))
    return bool((abs(again[shared] - spectrum[shared]) > abs(spectrum).max(initial=0) * 2**-22).any())


define(
    Record(
        "RFFT2D",
        lambda _, x, lengths: np.fft.rfft2(x, lengths.tolist()),
        Sum(lambda _, operands, __: math.prod(operands[0][-2:])),
        (DATA, SHAPE),
        "Rfft2dOptions",
        spread=sampled,
    )
)
define(
    Record(
        "IRFFT2D",
        _irfft2d,
        Sum(longest_side, ulps=16),
        (DATA, SHAPE),
        unspecified=[Unspecified("a spectrum that no real signal has", _has_no_real_signal)],
        spread=sampled,
        custom=True,
    )
)
