"""The `.tensors` member: each invocation's inputs, then its expected outputs, in binary.

It is not deflated, since inflating would take longer than most kernels do. Floats that are small multiples of one
power of two are stored as those multiples instead.
"""

import struct
from collections.abc import Sequence

import numpy as np

from opzip.archive.index import CaseInfo, Invocation, TensorInfo
from opzip.tensors import DTYPES, Array, from_raw, to_raw

# The bytes that follow, less their padding; the bytes of each multiple, or 0 for raw values; and the power of two.
_HEADER = struct.Struct("<Qii")
_ALIGNMENT = 16
_MULTIPLES = {1: np.int8, 2: np.int16}


def pack_tensors(invocations: Sequence[Invocation]) -> list[bytes]:
    pieces = []
    for invocation in invocations:
        for array in invocation.inputs + invocation.outputs:
            raw, width, exponent = _as_multiples(array) or (to_raw(array), 0, 0)
            pieces += [_HEADER.pack(len(raw), width, exponent), raw, bytes(-len(raw) % _ALIGNMENT)]
    return pieces


def unpack_tensors(info: CaseInfo, member: bytes) -> list[Invocation]:
    """Raw values are views of the member. Raises ValueError if it does not fit the case."""
    start = 0

    def take(tensor: TensorInfo) -> Array:
        nonlocal start
        if start + _HEADER.size > len(member):
            raise ValueError("it is cut short")
        size, width, exponent = _HEADER.unpack_from(member, start)
        raw = memoryview(member)[start + _HEADER.size :][:size]
        start += _HEADER.size + size + -size % _ALIGNMENT
        if not width:
            return from_raw(raw, tensor.dtype, tensor.shape)
        values = np.frombuffer(raw, _MULTIPLES[width]).astype(DTYPES[tensor.dtype]).reshape(tensor.shape)
        values *= 2.0**exponent
        return values

    calls = map(info.call, range(info.invocations))
    invocations = [Invocation(list(map(take, call.inputs)), list(map(take, call.outputs))) for call in calls]
    if start != len(member):
        raise ValueError(f"it has {len(member):,} bytes, where the case's tensors take {start:,}")
    return invocations


def _as_multiples(array: Array) -> tuple[bytes, int, int] | None:
    """None unless they give back the very same bits."""
    if array.dtype != np.float32 or not array.size or not 2.0**-100 < (largest := abs(array).max()) < np.inf:
        return None
    exponent = int(np.frexp(largest)[1]) - 15
    multiples = (array * np.float32(2.0**-exponent)).astype(np.int16)
    if (multiples * np.float32(2.0**exponent)).tobytes() != array.tobytes():
        return None
    bits = int(np.bitwise_or.reduce(multiples, axis=None))
    unused = (bits & -bits).bit_length() - 1
    multiples >>= unused
    width = 1 if multiples.min() >= -128 and multiples.max() <= 127 else 2
    return multiples.astype(_MULTIPLES[width]).tobytes(), width, exponent + unused
