"""A folder per case, with `model.tflite`, `.npy` tensors and `case.json`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from opzip.archive.index import Case, TensorInfo
from opzip.export.bounds import bounds_of
from opzip.export.selection import Chosen
from opzip.tensors import FLOAT8, PACKED, Array, to_raw

# NumPy has no such types, and would need pickle for strings.
_STORED_AS = dict.fromkeys(["bfloat16", *FLOAT8], "float32") | dict.fromkeys(PACKED, "int8") | {"string": "uint8"}


def obstacle(case: Case) -> str | None:
    """Every case can be written."""
    return None


def write(cases: Iterable[Chosen], folder: Path) -> None:
    for chosen in cases:
        _write_case(chosen.case, folder / chosen.group / chosen.name)


def _write_case(case: Case, folder: Path) -> None:
    info, runs = case.info, case.invocations
    folder.mkdir(parents=True)
    (folder / "model.tflite").write_bytes(case.content)
    inputs = _write_side(folder, "input", info.inputs, [run.inputs for run in runs])
    outputs = _write_side(folder, "output", info.outputs, [run.outputs for run in runs])
    for entry, index, tensor in zip(inputs, case.model.main.inputs, info.inputs, strict=True):
        entry["resize"] = tensor.shape != case.model.main.tensors[index].shape
    for entry, bound in zip(outputs, bounds_of(case), strict=True):
        entry["tolerance"] = bound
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
        stored_as = _STORED_AS.get(tensor.dtype, tensor.dtype)
        files = [f"{side}_{position}{f'_run_{number}' if number else ''}.npy" for number in range(len(runs))]
        for name, arrays in zip(files, runs, strict=True):
            array = arrays[position]
            stored = np.frombuffer(to_raw(array), np.uint8) if tensor.dtype == "string" else array.astype(stored_as)
            np.save(folder / name, stored, allow_pickle=False)
        entries.append(
            {
                "name": tensor.name,
                "dtype": tensor.dtype,
                "stored_as": stored_as,
                "shape": tensor.shape,
                "quantization": tensor.quantization,
                "files": files,
            }
        )
    return entries
