"""The `.limits` member: for each invocation and each output that has limits, its drift, its lows and its highs."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from opzip.archive.index import CaseInfo, Invocation, TensorInfo
from opzip.tensors import Array, from_raw, to_raw
from opzip.tolerance.compare import Limits

_DRIFT = struct.Struct("<2d")
_ANY_DRIFT = -math.inf, math.inf


def has_limits(info: CaseInfo) -> bool:
    return any(tensor.has_limits for call in info.calls or [info] for tensor in call.outputs)


def pack_limits(invocations: Sequence[Invocation]) -> list[bytes]:
    pieces = []
    for invocation in invocations:
        for expected, limits in zip(invocation.outputs, invocation.limits, strict=bool(invocation.limits)):
            if limits:
                pieces.append(_DRIFT.pack(*(limits.drift or _ANY_DRIFT)))
                pieces += [_against(to_raw(expected), to_raw(end)).tobytes() for end in (limits.low, limits.high)]
    return pieces


def with_limits(invocations: Sequence[Invocation], info: CaseInfo, member: bytes) -> list[Invocation]:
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
        low, high = (from_raw(_against(raw, take(len(raw))).data, tensor.dtype, expected.shape) for _ in range(2))
        return Limits(low, high, None if drift == _ANY_DRIFT else drift)

    limited = []
    for number, invocation in enumerate(invocations):
        pairs = zip(info.call(number).outputs, invocation.outputs, strict=True)
        limits = [unpack(tensor, expected) if tensor.has_limits else None for tensor, expected in pairs]
        limited.append(Invocation(invocation.inputs, invocation.outputs, limits))
    if rest:
        raise ValueError("it is longer than the outputs")
    return limited


def _against(expected: bytes, other: bytes | memoryview) -> Array:
    """Exclusive or, which is its own inverse. It leaves mostly zeros, which take no room in a zip."""
    return np.frombuffer(expected, np.uint8) ^ np.frombuffer(other, np.uint8)
