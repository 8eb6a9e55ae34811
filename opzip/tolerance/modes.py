"""The tolerance for an output: the stored one, or what `--tolerance` puts in its place."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from opzip.tensors import INEXACT, Array, Quantization
from opzip.tolerance.compare import EPSILON, EXACT, Tolerance, widen

_HALF_ULPS = 4
_SMALLEST_NORMAL_HALF = 2.0**-14


class Output(Protocol):
    """What an archive's index says of one."""

    @property
    def dtype(self) -> str: ...
    @property
    def quantization(self) -> Quantization | None: ...
    @property
    def tolerance(self) -> Tolerance | None: ...


@dataclass(frozen=True, slots=True)
class _Upstream:
    """A share of the expected magnitude, or a fixed amount where that magnitude is less than the share itself."""

    relative: float
    absolute: float

    def bound(self, expected: Array) -> Any:
        if expected.dtype.kind == "O":
            return 0
        magnitude = np.abs(widen(expected))
        return np.where(magnitude < self.relative, self.absolute, self.relative * magnitude)


def tolerance_for(mode: str, label: str, output: Output, expected: Array) -> Any:
    """The same for "stored", "one-step" and "webgpu", which differ in the elements' own limits."""
    if mode == "exact":
        return EXACT
    if mode == "fp16" and output.dtype in INEXACT:
        return _half_precision(output, expected)
    if mode != "upstream" and output.tolerance is not None:
        return output.tolerance
    return upstream_tolerance(label, output)


def upstream_tolerance(label: str, output: Output) -> Any:
    if is_read_dequantized(output):
        return Tolerance(steps=1020 if output.dtype == "int16" else 4)
    return _Upstream(0.2, 0.1) if "fully_quantize=True" in label else _Upstream(0.01, 1e-4)


def is_read_dequantized(output: Output) -> bool:
    """Whether upstream's reader compares real values, and not the stored integers."""
    return output.quantization is not None and len(output.quantization.scale) == 1 and output.dtype != "uint8"


def _half_precision(output: Output, expected: Array) -> Tolerance:
    """A small element can be the difference of large terms, so the tensor's largest magnitude counts too."""
    stored, share = output.tolerance or EXACT, _HALF_ULPS * EPSILON["float16"]
    magnitudes = np.abs(widen(expected))
    largest = float(np.max(magnitudes, initial=0, where=magnitudes <= np.finfo(np.float16).max))
    return replace(
        stored,
        ulps=stored.ulps + share / EPSILON[output.dtype],
        absolute=stored.absolute + share * largest + _SMALLEST_NORMAL_HALF,
    )
