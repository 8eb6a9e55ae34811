"""Parses a .tflite flatbuffer. The schema's generated classes take ten times as long, so they only do the options."""

import functools
import struct
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from opzip.model.graph import SIGNATURE_KEY, Blockwise, Model, Operator, Subgraph, Tensor
from opzip.model.options import BUILTIN_NAMES, TYPE_NAMES, Options, defaults, enum_names
from opzip.tensors import Quantization

_int32 = struct.Struct("<i").unpack_from
_OPTION_TABLES = enum_names(schema.BuiltinOptions)
_OPTION_TABLES_2 = enum_names(schema.BuiltinOptions2)
_MOST_FIELDS = 14


def read_model(content: bytes) -> Model:
    """Raises ValueError if `content` is not a TFLite model."""
    if content[4:8] != b"TFL3":
        raise ValueError("not a TFLite model")
    try:
        return _Reader(content).model()
    except (struct.error, IndexError, KeyError, TypeError, UnicodeDecodeError) as error:
        raise ValueError(f"a damaged TFLite model, or one from a newer schema ({error})") from error


def read_versions(content: bytes) -> dict[str, int]:
    """Each operator's version, without the cost of reading the rest."""
    reader = _Reader(content)
    codes = reader.tables(reader.table(reader.follow(0))[1])
    return {name: version for name, version, _ in map(reader.operator_code, codes)}


class _Reader:
    """A table is the list of its fields' positions, in the schema's order, with 0 for an absent field."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def model(self) -> Model:
        root = self.table(self.follow(0))
        codes = [self.operator_code(table) for table in self.tables(root[1])]
        buffers = [self.buffer(table) for table in self.tables(root[4])]
        model = Model([self.subgraph(table, codes, buffers) for table in self.tables(root[2])])
        tensors = model.main.tensors
        for signature in self.tables(root[7]):
            if self.text(signature[2]) == SIGNATURE_KEY:
                model.input_keys, model.output_keys = (
                    {self.text(entry[0]): self.integer(entry[1]) for entry in self.tables(position)}
                    for position in signature[:2]
                )
        if not model.output_keys:
            model.input_keys = {tensors[index].name: index for index in model.main.inputs}
            model.output_keys = {tensors[index].name: index for index in model.main.outputs}
        return model

    def buffer(self, table: list[int]) -> bytes | None:
        if table[1] and table[2]:  # stored behind the flatbuffer
            (offset,), (size,) = (struct.unpack_from("<Q", self.content, position) for position in table[1:3])
            return self.content[offset : offset + size]
        return self.raw(table[0]) or None

    def operator_code(self, table: list[int]) -> tuple[str, int, bool]:
        name = BUILTIN_NAMES[max(self.byte(table[0]), self.integer(table[3]))]
        is_custom = name == "CUSTOM"
        return self.text(table[1]) if is_custom else name, self.integer(table[2], 1), is_custom

    def subgraph(self, table: list[int], codes: list[tuple[str, int, bool]], buffers: list[bytes | None]) -> Subgraph:
        return Subgraph(
            [self.tensor(tensor, buffers) for tensor in self.tables(table[0])],
            self.vector(table[1]),
            self.vector(table[2]),
            [self.operator(operator, codes) for operator in self.tables(table[3])],
            self.text(table[4]),
        )

    def tensor(self, table: list[int], buffers: list[bytes | None]) -> Tensor:
        buffer = self.integer(table[2])
        tensor = Tensor(
            self.text(table[3]),
            TYPE_NAMES[self.byte(table[1])],
            self.vector(table[0]),
            buffers[buffer] if buffer else None,
            self.quantization(table[4]) if table[4] else None,
            self.vector(table[7]) or None,
            bool(self.byte(table[8])),
            bool(self.byte(table[5])),
        )
        if table[4] and self.byte((fields := self.table(self.follow(table[4])))[4]) == 2:
            details = self.table(self.follow(fields[5]))
            numbers = map(self.integer, details[:3])
            tensor.blockwise = Blockwise(*numbers, self.vector(details[3]), self.integer(fields[6]))  # type: ignore
        if table[6]:
            tensor.sparsity = schema.SparsityParametersT.InitFromBuf(self.content, self.follow(table[6]))
        if table[9]:
            unpack = schema.VariantSubTypeT.InitFromBuf
            tensor.variant_tensors = tuple(unpack(self.content, position) for position in self.positions(table[9]))
        return tensor

    def quantization(self, position: int) -> Quantization | None:
        table = self.table(self.follow(position))
        scale = self.vector(table[2], "f")
        return Quantization(scale, self.vector(table[3], "q"), self.integer(table[6])) if scale else None

    def operator(self, table: list[int], codes: list[tuple[str, int, bool]]) -> Operator:
        name, version, is_custom = codes[self.integer(table[0])]
        options = None
        if self.byte(table[3]) and table[4]:
            options = self.options(_OPTION_TABLES[self.byte(table[3])], self.follow(table[4]))
        elif self.byte(table[11]) and table[12]:
            options = self.options(_OPTION_TABLES_2[self.byte(table[11])], self.follow(table[12]))
        custom_options = self.raw(table[5]) if table[5] else None
        inputs, outputs, intermediates = self.vector(table[1]), self.vector(table[2]), self.vector(table[8])
        return Operator(name, inputs, outputs, options, version, is_custom, custom_options, intermediates)

    def options(self, name: str, position: int) -> Options:
        if None in defaults(name).values():  # has vectors, which lie outside the table
            return _unpack_options(name, self.content, position)
        layout = position - _int32(self.content, position)[0]
        layout_size, size = struct.unpack_from("<HH", self.content, layout)
        fields = self.content[position + 4 : position + size]
        return _scalar_options(name, self.content[layout : layout + layout_size], fields)

    def follow(self, position: int) -> int:
        return position + _int32(self.content, position)[0]

    def table(self, position: int) -> list[int]:
        content = self.content
        layout = position - _int32(content, position)[0]
        offsets = _field_offsets(content[layout : layout + content[layout]])
        return [offset and position + offset for offset in offsets]

    def positions(self, position: int) -> list[int]:
        start = self.follow(position) + 4
        return [start + 4 * i + offset for i, offset in enumerate(self.vector(position))]

    def tables(self, position: int) -> list[list[int]]:
        return [self.table(table) for table in self.positions(position)] if position else []

    def vector(self, position: int, code: str = "i") -> tuple[Any, ...]:
        if not position:
            return ()
        content = self.content
        start = position + _int32(content, position)[0]
        return struct.unpack_from(f"<{_int32(content, start)[0]}{code}", content, start + 4)

    def raw(self, position: int) -> bytes:
        return self.vector(position, "s")[0] if position else b""

    def text(self, position: int) -> str:
        return self.raw(position).decode()

    def integer(self, position: int, default: int = 0) -> int:
        return _int32(self.content, position)[0] if position else default

    def byte(self, position: int) -> int:
        return self.content[position] if position else 0


@functools.lru_cache(maxsize=1024)
def _field_offsets(layout: bytes) -> tuple[int, ...]:
    offsets = struct.unpack(f"<{len(layout) // 2}H", layout)[2:]
    return offsets + (0,) * (_MOST_FIELDS - len(offsets))


@functools.lru_cache(maxsize=4096)
def _scalar_options(name: str, layout: bytes, fields: bytes) -> Options:
    return _unpack_options(name, layout + struct.pack("<i", len(layout)) + fields, len(layout))


def _unpack_options(name: str, content: bytes, position: int) -> Options:
    return Options.of(name, **vars(getattr(schema, f"{name}T").InitFromBuf(content, position)))
