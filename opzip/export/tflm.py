"""A TFLite Micro test source for each set."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from opzip.archive.index import Case, operators_of
from opzip.export import sources
from opzip.export.roster import Roster
from opzip.export.selection import Chosen
from opzip.model.graph import Model
from opzip.ops.table import find_record
from opzip.tensors import DTYPES, PACKED

_TEST_BYTES, _BYTES_TO_REGISTER = 400, 100  # a test's code and messages, roughly, at -Os


def obstacle(case: Case) -> str | None:
    model, info = case.model, case.info
    if any(operator.is_custom or not _registrar(operator.name) for operator in model.operators()):
        return "an operator that TFLite Micro does not have"
    if any(tensor.dtype == "string" for subgraph in model.subgraphs for tensor in subgraph.tensors):
        return "strings, which TFLite Micro does not have"
    if packed := [tensor.dtype for tensor in info.inputs + info.outputs if tensor.dtype in PACKED]:
        return f"an {packed[0]} input or output, which TFLite Micro has for weights only"
    if any(
        0 in graph.tensors[index].shape for graph in model.subgraphs for op in graph.operators for index in op.outputs
    ):
        return "an empty result, which TFLite Micro refuses"
    ends = zip(model.main.inputs + model.main.outputs, info.inputs + info.outputs, strict=True)
    if any(model.main.tensors[index].shape != tensor.shape for index, tensor in ends):
        return "a shape that is set at run time, which TFLite Micro cannot do"
    return sources.obstacle(case)


def flash_bytes(chosen: Chosen) -> int:
    registering = _BYTES_TO_REGISTER * len(operators_of(chosen.case.model))
    return sources.flash_bytes(chosen) + len(chosen.name) + _TEST_BYTES + registering


def write(cases: Iterable[Chosen], folder: Path) -> None:
    roster = Roster("tflm")
    for group, members in itertools.groupby(cases, lambda chosen: chosen.group):
        sources.render("set_test.cc", folder / f"{group}_test.cc", group=group, tests=_tests(members, roster))
    for header in ("opzip.h", "opzip_log.h", "opzip_micro.h"):
        sources.render(header, folder / header, ids=[])  # each test holds its own
    roster.write(folder)


def _tests(cases: Iterable[Chosen], roster: Roster) -> Iterator[dict[str, Any]]:
    constants = sources.Constants()
    for number, chosen in enumerate(cases):
        model = chosen.case.model
        yield {
            "name": chosen.name,
            "id": roster.add(chosen),
            "data": sources.case_data(chosen, number, constants),
            "registrars": [_registrar(name) for name in operators_of(model)],
            "variables": sum(operator.name == "VAR_HANDLE" for operator in model.operators()),
            "arena_bytes": _arena_bytes(model),
        }


def _registrar(operator: str) -> str | None:
    record = find_record(operator)
    return record.micro if record else None


def _arena_bytes(model: Model) -> int:
    """An upper estimate: each tensor twice, a 64-bit accumulator for the largest, and the interpreter's records."""
    tensors = [tensor for subgraph in model.subgraphs for tensor in subgraph.tensors]
    counts = [math.prod(tensor.shape) for tensor in tensors]
    sizes = [DTYPES[tensor.dtype].itemsize if tensor.dtype in DTYPES else 4 for tensor in tensors]
    data = sum(2 * count * size + 256 for count, size in zip(counts, sizes, strict=True))
    return data + 8 * max(counts) + 1024 * (4 + len(list(model.operators())))
