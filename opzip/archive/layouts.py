"""The two text layouts of a case's tensors: `.inputs` and `_tests.txt`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opzip.archive.index import MODEL_SUFFIX, CaseInfo, Invocation, TensorInfo
from opzip.archive.values import format_values
from opzip.tensors import COMPLEX, FLOAT8, PACKED, Array
from opzip.tolerance.modes import is_read_dequantized


@dataclass(frozen=True, slots=True)
class TensorText:
    shape: tuple[int, ...]
    values: bytes


def format_layouts(info: CaseInfo, invocations: Sequence[Invocation]) -> tuple[list[bytes], list[bytes]]:
    """The `.inputs` and `_tests.txt` members, in pieces. They share each tensor's text, which is not copied."""
    table = [b"test_cases,%d\n" % len(invocations)]
    script = [b'load_model: "%b"\nreshape {\n' % (info.stem.rpartition("/")[2] + MODEL_SUFFIX).encode()]
    for tensor in info.inputs:
        script += _field(b"input", tensor, _shape(tensor.shape))
    script.append(b"}\n")
    for number, invocation in enumerate(invocations):
        call = info.call(number)
        script.append(b"invoke {\n")
        table.append(b"inputs,%d\n" % len(call.inputs))
        for tensor, array in zip(call.inputs, invocation.inputs, strict=True):
            text = format_values(array)
            table += _rows(tensor, array, text)
            script += _field(b"input", tensor, text)
        table.append(b"outputs,%d\n" % len(call.outputs))
        for tensor, array in zip(call.outputs, invocation.outputs, strict=True):
            text = format_values(array)
            table += _rows(tensor, array, text)
            if tensor.quantization and is_read_dequantized(tensor):
                text = format_values(tensor.quantization.dequantize(array).astype(np.float32))
            script += _field(b"output", tensor, text)
            if number == 0:  # the reader takes a second output_shape for an error
                script += _field(b"output_shape", tensor, _shape(tensor.shape))
        script.append(b"}\n")
    return table, script


def suits_upstream_reader(info: CaseInfo, invocations: Sequence[Invocation]) -> bool:
    """Whether upstream's C++ reader can take the case, which is otherwise left out of the manifest."""
    if info.format_version > 1:
        return False
    tensors = info.inputs + info.outputs
    if any(tensor.dtype in PACKED or tensor.dtype in FLOAT8 for tensor in tensors):
        return False
    if any(is_read_dequantized(tensor) and tensor.dtype not in ("int8", "int16") for tensor in info.outputs):
        return False
    return not any(
        tensor.dtype in COMPLEX and _has_subnormal_part(array)
        for invocation in invocations
        for tensor, array in zip(tensors, invocation.inputs + invocation.outputs, strict=True)
    )


def parse_table(text: bytes) -> list[tuple[dict[str, TensorText], dict[str, TensorText]]]:
    """The inputs and outputs of each invocation in a `.inputs` member, by key. Raises ValueError."""
    lines = (line for line in text.removeprefix(b"\xef\xbb\xbf").splitlines() if line and not line.isspace())

    def row(expected: bytes) -> bytes:
        kind, _, rest = next(lines, b"the end").partition(b",")
        if kind != expected:
            raise ValueError(
                f"expected a line '{expected.decode()},...' but found {kind[:30].decode(errors='replace')}"
            )
        return rest

    def tensors(kind: bytes) -> dict[str, TensorText]:
        found = {}
        for _ in range(int(row(kind))):
            name, _, shape, values = row(b"name"), row(b"dtype"), row(b"shape"), row(b"values")
            found[name.decode()] = TensorText(tuple(map(int, shape.split(b","))) if shape else (), values)
        return found

    return [(tensors(b"inputs"), tensors(b"outputs")) for _ in range(int(row(b"test_cases")))]


def _has_subnormal_part(array: Array) -> bool:
    parts = np.abs([array.real, array.imag])
    return bool(((parts > 0) & (parts < np.finfo(parts.dtype).tiny)).any())


def _shape(shape: tuple[int, ...]) -> bytes:
    return ",".join(map(str, shape)).encode()


def _rows(tensor: TensorInfo, array: Array, text: bytes) -> list[bytes]:
    dtype = "object" if tensor.dtype == "string" else tensor.dtype
    return [
        b"name,%b\ndtype,%b\nshape,%b\nvalues," % (tensor.name.encode(), dtype.encode(), _shape(array.shape)),
        text,
        b"\n",
    ]


def _field(kind: bytes, tensor: TensorInfo, text: bytes) -> list[bytes]:
    return [b'  %b {\n    key: "%b"\n    value: "' % (kind, tensor.name.encode()), text, b'"\n  }\n']
