"""The `.limits` member: for each invocation and each output that has limits, its drift, its lows and its highs."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from opzip.archive.index import Invocation, TensorInfo
from opzip.tensors import Array, from_raw, to_raw
from opzip.tolerance.compare import Limits

_DRIFT = struct.Struct("<2d")
_ANY_DRIFT = -math.inf, math.inf


def pack_limits(invocations: Sequence[Invocation]) -> list[bytes]:
    pieces = []
    for invocation in invocations:
        for expected, limits in zip(invocation.outputs, invocation.limits, strict=True):
            if limits:
                pieces.append(_DRIFT.pack(*(limits.drift or _ANY_DRIFT)))
                pieces += [_against(to_raw(expected), to_raw(end)) for end in (limits.low, limits.high)]
    return pieces


def with_limits(invocations: Sequence[Invocation], outputs: Sequence[TensorInfo], member: bytes) -> list[Invocation]:
    """Raises ValueError if the member does not fit the outputs."""
    rest = memoryview(member)

    def take(size: int) -> memoryview:
        nonlocal rest
        if len(rest) < size:
            raise ValueError("it is cut short")
        taken, rest = rest[:size], rest[size:]
        return taken

    def unpack(tensor: TensorInfo, expected: Array) -> Limits:
        drift, raw = _DRIFT.unpack(take(_DRIFT.size)), to_raw(expected)
        low, high = (from_raw(_against(raw, take(len(raw))), tensor.dtype, expected.shape) for _ in range(2))
        return Limits(low, high, None if drift == _ANY_DRIFT else drift)

    limited = []
    for invocation in invocations:
        pairs = zip(outputs, invocation.outputs, strict=True)
        limits = [unpack(tensor, expected) if tensor.has_limits else None for tensor, expected in pairs]
        limited.append(Invocation(invocation.inputs, invocation.outputs, limits))
    if rest:
        raise ValueError("it is longer than the outputs")
    return limited


def _against(expected: bytes, other: bytes | memoryview) -> bytes:
    """Exclusive or, which is its own inverse. It leaves mostly zeros, which take no room in a zip."""
    return (np.frombuffer(expected, np.uint8) ^ np.frombuffer(other, np.uint8)).tobytes()
