"""A folder per case, with `model.tflite`, `.npy` tensors and `case.json`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from opzip.archive.index import Case, TensorInfo
from opzip.archive.targets import Target
from opzip.export.bounds import bound_of
from opzip.export.selection import Chosen
from opzip.tensors import FLOAT8, PACKED, Array, to_raw, type_name

# NumPy has no such types, and would need pickle for strings.
_STORED_AS = dict.fromkeys(["bfloat16", *FLOAT8], "float32") | dict.fromkeys(PACKED, "int8") | {"string": "uint8"}


def obstacle(case: Case) -> str | None:
    """Every case can be written."""
    return None


def flash_bytes(chosen: Chosen) -> int:
    """These files are never compiled, so only their data counts."""
    return chosen.size


def write(cases: Iterable[Chosen], folder: Path) -> None:
    for chosen in cases:
        _write_case(chosen.case, chosen.targets, folder / chosen.group / chosen.name)


def _write_case(case: Case, targets: list[list[Target]], folder: Path) -> None:
    info, runs = case.info, case.invocations
    folder.mkdir(parents=True)
    (folder / "model.tflite").write_bytes(case.content)
    inputs = _write_side(folder, "input", info.inputs, [run.inputs for run in runs])
    outputs = _write_side(folder, "output", info.outputs, [[target.expected for target in row] for row in targets])
    for entry, index, tensor in zip(inputs, case.model.main.inputs, info.inputs, strict=True):
        entry["resize"] = tensor.shape != case.model.main.tensors[index].shape
    for entry, column in zip(outputs, zip(*targets, strict=True), strict=True):
        entry["tolerance"], entry["exact_integers"] = bound_of(column[0]), column[0].exact_integers
        entry["checks"] = [_write_check(folder / name, item) for name, item in zip(entry["files"], column, strict=True)]
    description = {
        "label": info.label,
        "set": info.set_name,
        "parameters": info.parameters,
        "operators": info.operators,
        "invocations": len(runs),
        "inputs": inputs,
        "outputs": outputs,
    }
    (folder / "case.json").write_bytes(
        orjson.dumps(description, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    )


def _write_side(
    folder: Path, side: str, tensors: tuple[TensorInfo, ...], runs: list[list[Array]]
) -> list[dict[str, Any]]:
    entries = []
    for position, tensor in enumerate(tensors):
        files = [f"{side}_{position}{f'_run_{number}' if number else ''}.npy" for number in range(len(runs))]
        for name, arrays in zip(files, runs, strict=True):
            _save(folder / name, arrays[position])
        entries.append(
            {
                "name": tensor.name,
                "dtype": tensor.dtype,
                "stored_as": _STORED_AS.get(tensor.dtype, tensor.dtype),
                "shape": tensor.shape,
                "quantization": tensor.quantization,
                "files": files,
            }
        )
    return entries


def _write_check(golden: Path, target: Target) -> dict[str, Any]:
    """How one invocation's output is judged."""
    check: dict[str, Any] = {"tolerance": bound_of(target), "low": None, "high": None, "mean_error": None}
    if limits := target.limits:
        check["mean_error"] = limits.drift and list(map(float, limits.drift))
        for end, array in (("low", limits.low), ("high", limits.high)):
            check[end] = f"{golden.stem}_{end}.npy"
            _save(golden.with_name(check[end]), array)
    return check


def _save(path: Path, array: Array) -> None:
    dtype = type_name(array.dtype)
    stored = np.frombuffer(to_raw(array), np.uint8) if dtype == "string" else array.astype(_STORED_AS.get(dtype, dtype))
    np.save(path, stored, allow_pickle=False)
