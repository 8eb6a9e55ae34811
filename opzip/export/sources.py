"""C text for a case's data, which the `c` and `tflm` formats share."""

import functools
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from opzip.archive.index import Case
from opzip.archive.values import format_values
from opzip.export.bounds import PackedLimits, bound_of
from opzip.export.selection import Chosen
from opzip.tensors import COMPLEX, FLOAT8, PACKED, Array, to_raw, type_name

MAX_OUTPUTS = 32  # the checker keeps that many descriptions on its stack
_PACKED_AS = {"float16": np.uint16, "bfloat16": np.uint16} | dict.fromkeys(
    ["bool", "string", *PACKED, *FLOAT8], np.uint8
)
_C_TYPES = {"float32": "float", "float64": "double"}
# Bytes on a 32-bit target. A case has its record, its place in the table and its id in the log.
_ALIGNMENT, _CASE_BYTES = 16, 40 + 4 + 13
_ITEM_BYTES = {"inputs": 20, "outputs": 20, "bounds": 32, "limits": 32}
_LINE = re.compile(r"(.{1,110})(?:,|$)")


@dataclass(frozen=True, slots=True)
class Constant:
    name: str
    c_type: str
    flat: Array

    @property
    def values(self) -> str:
        return _literals(self.flat)


class Constants:
    """The arrays of one source file. Equal ones are defined once."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, bytes], str] = {}
        self._fresh: list[Constant] = []

    def name(self, stem: str, flat: Array, c_type: str | None = None) -> str:
        if not flat.size:
            return "NULL"  # C has no empty arrays
        dtype = type_name(flat.dtype)
        c_type = c_type or _C_TYPES.get(dtype, f"{dtype}_t")
        key = c_type, hashlib.sha256(flat.tobytes()).digest()
        if key not in self._names:
            self._names[key] = f"{stem}_{len(self._names)}"
            self._fresh.append(Constant(self._names[key], c_type, flat))
        return self._names[key]

    def tensor(self, stem: str, array: Array) -> str:
        """Names its data, laid out as in a TfLiteTensor."""
        dtype = type_name(array.dtype)
        unit = array.real.dtype if dtype in COMPLEX else _PACKED_AS.get(dtype, array.dtype)
        return self.name(stem, np.frombuffer(to_raw(array), unit))

    def take_fresh(self) -> list[Constant]:
        """The arrays named since the last call, which the file has yet to define."""
        fresh, self._fresh = self._fresh, []
        return fresh


def obstacle(case: Case) -> str | None:
    return f"more than {MAX_OUTPUTS} outputs" if len(case.info.outputs) > MAX_OUTPUTS else None


def case_data(chosen: Chosen, number: int, constants: Constants) -> dict[str, Any]:
    """What the template `case.jinja` takes."""
    case, targets = chosen.case, [target for row in chosen.targets for target in row]
    return {
        "name": f"case_{number}",
        "info": case.info,
        "model": constants.name("model", np.frombuffer(case.content, np.uint8)),
        "model_bytes": len(case.content),
        "inputs": [_tensor("input", array, constants) for run in case.invocations for array in run.inputs],
        "outputs": [_tensor("golden", target.expected, constants) for target in targets],
        "bounds": list(map(bound_of, targets)),
        "limits": [_limits(packed, constants) for packed in chosen.limits] if any(chosen.limits) else [],
        "constants": constants.take_fresh(),
    }


def flash_bytes(chosen: Chosen, constants: Constants | None = None) -> int:
    """At most what the case takes once compiled. It takes less where it shares arrays with others of its set."""
    data = case_data(chosen, 0, constants or Constants())
    tables = sum(size * len(data[name]) for name, size in _ITEM_BYTES.items())
    sizes = [item.flat.nbytes for item in data["constants"]] + [
        tables + _CASE_BYTES,
        len(data["info"].label.encode()) + 1,
    ]
    return sum(size + -size % _ALIGNMENT for size in sizes)


def render(template: str, path: Path, /, **values: Any) -> None:
    """Streams the text to the file, so that `values` may hold generators."""
    with path.open("xb") as file:
        _templates().get_template(f"{template}.jinja").stream(values).dump(file, "ascii")


def c_string(text: str) -> str:
    """Octal escapes end after three digits, unlike hexadecimal ones. A question mark could begin a trigraph."""
    return '"' + re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % match[0][0], text.encode()).decode() + '"'


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["c_string"] = c_string
    environment.globals["max_outputs"] = MAX_OUTPUTS
    return environment


def _tensor(stem: str, array: Array, constants: Constants) -> str:
    shape, data = constants.name("shape", np.array(array.shape, np.int32), "int"), constants.tensor(stem, array)
    return f"{{OPZIP_{type_name(array.dtype).upper()}, {array.ndim}, {shape}, {data}, {len(to_raw(array))}}}"


def _limits(packed: PackedLimits | None, constants: Constants) -> str:
    if packed is None:
        return "{NULL, NULL, 0, 0, 0, 0}"
    distances, choices = constants.name("distances", packed.distances), constants.name("choices", packed.choices)
    least, greatest = map(float, packed.drift or (0, 0))
    return f"{{{distances}, {choices}, {packed.bits}, {int(bool(packed.drift))}, {least}, {greatest}}}"


def _literals(flat: Array) -> str:
    text = format_values(flat).decode() + ","
    if flat.dtype == np.float32:
        text = text.replace(",", "f,").replace("nanf", "nan").replace("inff", "inf")
    elif flat.dtype == np.uint64:
        text = text.replace(",", "u,")
    text = text.replace("nan", "NAN").replace("inf", "INFINITY").replace("-9223372036854775808,", "INT64_MIN,")
    return ",\n    ".join(_LINE.findall(text))
