"""Variables and hash tables, which last across invocations. A handle is a number in an array."""

from typing import Any

import numpy as np

from opzip.ops.accuracy import EXACT, MOVES
from opzip.ops.call import Call, Raw
from opzip.ops.record import HANDLE, INDICES, STORED, Record, define
from opzip.ops.spread import passed_on
from opzip.tensors import Array


def _contents(op: Call, kind: str, handle: Array) -> Any:
    try:
        return op.machine.memory[kind, handle.item()]
    except KeyError:
        raise ValueError(f"{op.operator.name} reads a {kind} that nothing has filled") from None


def _var_handle(op: Call) -> Array:
    numbers = op.machine.memory.setdefault("variable numbers", {})
    name = op.options.container or b"", op.options.sharedName or b""
    return np.array(numbers.setdefault(name, len(numbers)), np.int32)


def _assign(op: Call, handle: Array, value: Array) -> list[Any]:
    op.machine.memory["variable", handle.item()] = value
    return []


def _import(op: Call, handle: Array, keys: Array, values: Array) -> list[Any]:
    """A table is filled once, and a key keeps its first value."""
    entries = zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True)
    op.machine.memory.setdefault(("table", handle.item()), dict(entries))
    return []


def _find(op: Call, handle: Array, keys: Array, default: Array) -> Array:
    table, missing = _contents(op, "table", handle), default.item(0)
    return np.array([table.get(key, missing) for key in keys.ravel().tolist()], default.dtype).reshape(keys.shape)


def _size(op: Call, handle: Array) -> Array:
    return np.array([len(op.machine.memory.get(("table", handle.item()), ()))])


def _read(op: Call, handle: Array) -> Raw:
    return Raw(_contents(op, "variable", handle))


define(Record("VAR_HANDLE", _var_handle, EXACT, options="VarHandleOptions", micro="AddVarHandle"))
define(
    Record("READ_VARIABLE", _read, MOVES, (HANDLE,), "ReadVariableOptions", spread=passed_on, micro="AddReadVariable")
)
define(
    Record(
        "ASSIGN_VARIABLE",
        _assign,
        MOVES,
        (HANDLE, STORED),
        "AssignVariableOptions",
        spread=passed_on,
        micro="AddAssignVariable",
    )
)
define(Record("HASHTABLE", lambda op: np.array([op.options.tableId], np.int32), EXACT, options="HashtableOptions"))
define(Record("HASHTABLE_IMPORT", _import, EXACT, (HANDLE, INDICES, STORED), "HashtableImportOptions"))
define(Record("HASHTABLE_FIND", _find, EXACT, (HANDLE, INDICES, STORED), "HashtableFindOptions"))
define(Record("HASHTABLE_SIZE", _size, EXACT, (HANDLE,), "HashtableSizeOptions"))
