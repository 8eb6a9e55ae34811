"""Builtin options as hashable values, with the field names of the schema's Python classes."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opzip.errors import did_you_mean


def enum_names(enum: type) -> dict[int, str]:
    """Value to name, for one of the schema's enums."""
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


BUILTIN_NAMES = enum_names(schema.BuiltinOperator)
BUILTIN_CODES = {name: code for code, name in BUILTIN_NAMES.items()}
TYPE_NAMES = {code: name.lower() for code, name in enum_names(schema.TensorType).items()}
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
VALUE_NAMES = {
    "padding": enum_names(schema.Padding),
    "fusedActivationFunction": enum_names(schema.ActivationFunctionType),
    **dict.fromkeys(["outputType", "outType", "idxOutType", "inDataType", "outDataType"], TYPE_NAMES),
}


def option_text(name: str, value: Any) -> str:
    return f"{name}={f'{value:g}' if isinstance(value, float) else VALUE_NAMES.get(name, {}).get(value, value)}"


@dataclass(frozen=True, slots=True)
class OptionsTable:
    """One options table, such as Conv2DOptions. `fields` holds every field, defaults included."""

    table: str
    fields: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, table: str, /, **values: Any) -> "OptionsTable":
        fields = dict(defaults(table))
        for name, value in values.items():
            if name not in fields:
                raise ValueError(f"{table} has no field {name}.{did_you_mean(name, fields)}")
            fields[name] = _hashable(value)
        return cls(table, tuple(fields.items()))

    def get(self, name: str, default: Any = None) -> Any:
        return next((value for key, value in self.fields if key == name), default)

    def replace(self, **values: Any) -> "OptionsTable":
        return OptionsTable.of(self.table, **{**dict(self.fields), **values})

    def subgraph_references(self) -> dict[str, Any]:
        """The fields that hold a subgraph's index, or a tuple of them."""
        names = _subgraph_fields(self.table)
        return {name: value for name, value in self.fields if name in names and value is not None} if names else {}


@functools.cache
def _subgraph_fields(table: str) -> frozenset[str]:
    return frozenset(name for name in defaults(table) if "subgraph" in name.lower() or name == "calledComputations")


@functools.cache
def defaults(table: str) -> dict[str, Any]:
    """The schema's default for each field of an options table."""
    if not hasattr(schema.BuiltinOptions, table) and not hasattr(schema.BuiltinOptions2, table):
        tables = [*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2)]
        raise ValueError(f"The schema has no options table {table}.{did_you_mean(table, tables)}")
    return vars(getattr(schema, f"{table}T")())


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(value) if isinstance(value, list) else value
