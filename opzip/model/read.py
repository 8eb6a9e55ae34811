"""Parses a .tflite flatbuffer. The schema's generated classes take ten times as long, so they only do the options.

Every field of the schema is kept, or refused by name.
"""

import functools
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opzip.model.flat import Damaged, Flatbuffer, Table, checked_count, newer
from opzip.model.graph import (
    ABSENT,
    SCHEMA_VERSION,
    Blockwise,
    Model,
    Operator,
    Signature,
    Subgraph,
    Tensor,
    UnusedQuantization,
    main_signature,
)
from opzip.model.options import BUILTIN_NAMES, TYPE_NAMES, OptionsTable, defaults, enum_names
from opzip.model.sparse import stored_count
from opzip.tensors import DTYPES, Quantization, raw_size

_Item = TypeVar("_Item")
_Code = tuple[str, int, bool]  # name, version, and whether it is custom

_OPTION_TABLES = enum_names(schema.BuiltinOptions)
_OPTION_TABLES_2 = enum_names(schema.BuiltinOptions2)
_DETAILS_TABLES = enum_names(schema.QuantizationDetails)
_INDEX_TABLES = enum_names(schema.SparseIndexVector)
_LARGEST_RANK = 64  # NumPy's
_PADDING = 16


def read_model(content: bytes) -> Model:
    """Raises ValueError if `content` is not a sound TFLite model, or has something that a Model cannot hold."""
    if content[4:8] != b"TFL3":
        raise ValueError("not a TFLite model")
    try:
        return _Reader(content).model()
    except Damaged as error:
        raise ValueError(f"a damaged TFLite model: {error}") from None
    except UnicodeDecodeError:
        raise ValueError("a damaged TFLite model: a name is not UTF-8") from None
    except (struct.error, IndexError) as error:
        raise ValueError(f"a damaged TFLite model: it refers past its end at byte {len(content)}") from error


class _Reader(Flatbuffer):
    def model(self) -> Model:
        root = self.table(0, "Model")
        if (version := self.integer(root[0])) != SCHEMA_VERSION:
            raise ValueError(f"a TFLite model of schema version {version}, where runtimes take {SCHEMA_VERSION}")
        if any(root[8:]) and (self.vector(root[8]) or self.vector(root[9])):
            raise _refused("external_buffers, which keep weights in other files")
        codes = [self.operator_code(table) for table in self.tables(root[1], "OperatorCode")]
        buffers = [self.payload(*table) for table in self.tables(root[4], "Buffer")]
        model = Model([self.subgraph(table, codes, buffers) for table in self.tables(root[2], "SubGraph")])
        if not model.subgraphs:
            raise Damaged("it has no subgraph")
        for number in [number for graph in model.subgraphs for op in graph.operators for number in op.called()]:
            _pick(model.subgraphs, number, "subgraph")
        _set_signatures(model, [self.signature(table, model) for table in self.tables(root[7], "SignatureDef")])
        model.description = self.text(root[3])
        if root[5] or root[6]:
            model.metadata_buffers = tuple(_pick(buffers, index, "buffer") or b"" for index in self.vector(root[5]))
            model.metadata = tuple(
                (self.text(name), _pick(buffers, self.integer(buffer), "buffer") or b"")
                for name, buffer in self.tables(root[6], "Metadata")
            )
        self.check_end()
        if len(tail := self.content[self.end :]) >= _PADDING or any(tail):
            model.appended = tail
        return model

    def payload(self, inside: int, offset: int, size: int) -> bytes | None:
        """Bytes that are in the flatbuffer or behind it."""
        data = self.raw(inside) if inside else None
        return self.span(self.long(offset), self.long(size)) if not data and self.long(offset) > 1 else data

    def signature(self, table: Table, model: Model) -> Signature:
        number = self.integer(table[4])
        tensors = _pick(model.subgraphs, number, "subgraph").tensors
        inputs, outputs = self.keys(table[0]), self.keys(table[1])
        _check_indices([index for _, index in inputs + outputs], tensors)
        return Signature(self.text(table[2]), inputs, outputs, number, self.text(table[3]))

    def keys(self, field: int) -> tuple[tuple[str, int], ...]:
        return tuple([(self.text(key), self.integer(index)) for key, index in self.tables(field, "TensorMap")])

    def operator_code(self, table: Table) -> _Code:
        name = _named(BUILTIN_NAMES, max(self.byte(table[0]), self.integer(table[3])), "the builtin operator")
        custom_code, is_custom = self.text(table[1]), name == "CUSTOM"
        if custom_code and not is_custom:
            raise _refused(f"a custom_code on the builtin {name}")
        return custom_code if is_custom else name, self.integer(table[2], 1), is_custom

    def subgraph(self, table: Table, codes: list[_Code], buffers: list[bytes | None]) -> Subgraph:
        tensors = [self.tensor(tensor, buffers) for tensor in self.tables(table[0], "Tensor")]
        operators = [self.operator(operator, codes) for operator in self.tables(table[3], "Operator")]
        inputs, outputs = self.vector(table[1]), self.vector(table[2])
        required = [*inputs, *outputs]
        optional: list[int] = []
        for operator in operators:
            optional += operator.inputs + operator.outputs + operator.intermediates
        for tensor in tensors:
            if tensor.blockwise:
                required.append(tensor.blockwise.scales)
                optional.append(tensor.blockwise.zero_points)
        _check_indices(required, tensors)
        _check_indices(optional, tensors, ABSENT)
        return Subgraph(tensors, inputs, outputs, operators, self.text(table[4]), self.integer(table[5], ABSENT))

    def tensor(self, table: Table, buffers: list[bytes | None]) -> Tensor:
        shape, dtype, buffer, name, quantization, variable, sparsity, signature, ranked, variants, external = table[:11]
        content = self.content
        number = self.integer(buffer)
        tensor = Tensor(
            self.text(name),
            _named(TYPE_NAMES, dtype and content[dtype], "the tensor type"),
            self.vector(shape),
            _pick(buffers, number, "buffer") or None if number else None,
            None,
            self.vector(signature) or None if signature else None,
            bool(ranked and content[ranked]),
            bool(variable and content[variable]),
        )
        if external and self.integer(external):
            raise _refused("an external_buffer, which keeps a tensor's weights in another file")
        if quantization and any(fields := self.table(quantization, "QuantizationParameters")):
            self.set_quantization(tensor, fields)
        if sparsity:
            tensor.sparsity = self.sparsity(self.table(sparsity, "SparsityParameters"))
        if variants:
            tensor.variant_tensors = tuple(map(self.variant, self.tables(variants, "VariantSubType")))
        if tensor.data or sparsity:
            _check_constant(tensor)
        return tensor

    def set_quantization(self, tensor: Tensor, table: Table) -> None:
        scale, zero_point, axis = self.vector(table[2], "f"), self.vector(table[3], "q"), self.integer(table[6])
        if table[5] and self.byte(table[4]):
            kind = _named(_DETAILS_TABLES, self.byte(table[4]), "quantization details of the kind")
            details = self.table(table[5], kind)
            if kind == "CustomQuantization":
                tensor.custom_quantization = self.raw(details[0])
            else:
                scales, zero_points, size = map(self.integer, details[:3])
                listed = self.vector(details[3]) if len(details) > 3 else ()
                shape, axes = (listed, None) if kind == "BlockwiseQuantization" else ((), listed)
                tensor.blockwise, axis = Blockwise(scales, zero_points, size, shape, axis, axes), 0
        if scale and not tensor.blockwise:
            tensor.quantization = Quantization(scale, zero_point, axis)
            scale, zero_point, axis = (), (), 0
        if table[0] or table[1] or scale or zero_point or axis:
            unused = self.vector(table[0], "f"), self.vector(table[1], "f"), scale, zero_point, axis
            tensor.unused_quantization = UnusedQuantization(*unused) if any(unused) else None

    def sparsity(self, table: Table) -> Any:
        sparsity = schema.SparsityParametersT()
        sparsity.traversalOrder, sparsity.blockMap = (self.array(field, "int32") for field in table[:2])
        sparsity.dimMetadata = list(map(self.sparse_level, self.tables(table[2], "DimensionMetadata")))
        return sparsity

    def sparse_level(self, table: Table) -> Any:
        level = schema.DimensionMetadataT()
        level.format, level.denseSize = self.byte(table[0]), self.integer(table[1])
        for name, (code, field) in {"arraySegments": table[2:4], "arrayIndices": table[4:6]}.items():
            if field and self.byte(code):
                kind = _named(_INDEX_TABLES, self.byte(code), "sparse indices of the kind")
                vector = getattr(schema, f"{kind}T")()
                vector.values = self.array(self.table(field, kind)[0], kind.removesuffix("Vector").lower())
                vars(level).update({name: vector, f"{name}Type": self.byte(code)})
        return level

    def variant(self, table: Table) -> Any:
        variant = schema.VariantSubTypeT()
        variant.shape, variant.type = self.array(table[0], "int32"), self.byte(table[1])
        variant.hasRank = bool(self.byte(table[2]))
        _named(TYPE_NAMES, variant.type, "the tensor type")
        return variant

    def array(self, field: int, dtype: str) -> Any:
        if not field:
            return None
        start, count = self.items(field, DTYPES[dtype].itemsize)
        return np.frombuffer(self.content, DTYPES[dtype], count, start)

    def operator(self, table: Table, codes: list[_Code]) -> Operator:
        name, version, is_custom = _pick(codes, self.integer(table[0]), "operator code")
        operator = Operator(name, self.vector(table[1]), self.vector(table[2]), None, version, is_custom)
        if table[4] and (kind := self.byte(table[3])):
            operator.options = self.options(_named(_OPTION_TABLES, kind, "builtin_options of the kind"), table[4])
        if any(table[5:]):
            self.set_rare_fields(operator, table)
        return operator

    def set_rare_fields(self, operator: Operator, table: Table) -> None:
        if table[12] and (kind := self.byte(table[11])):
            if operator.options:
                raise _refused(f"both builtin_options and builtin_options_2 on one {operator.name}")
            operator.options = self.options(_named(_OPTION_TABLES_2, kind, "builtin_options_2 of the kind"), table[12])
        if self.byte(table[6]):
            raise newer(f"the custom_options_format {self.byte(table[6])}")
        operator.custom_options = self.payload(table[5], table[9], table[10])
        operator.mutating_inputs, operator.intermediates = self.vector(table[7], "?"), self.vector(table[8])
        operator.debug_index = self.integer(table[13], ABSENT)

    def options(self, kind: str, field: int) -> OptionsTable:
        position = self.follow(field)
        table = self.table(field, kind)
        if kind == "ResizeBilinearOptions" and (self.integer(table[0]) or self.integer(table[1])):
            raise _refused("RESIZE_BILINEAR's new_height and new_width, which the schema has dropped")
        slots = _list_slots(kind)
        if slots and (lists := {name: table[slot] for name, slot in slots.items() if table[slot]}):
            return self.options_with_lists(kind, position, lists)
        layout = self.layout(position)
        size = min(int.from_bytes(layout[2:4], "little"), max(table, default=0) + 8 - position)
        return _scalar_options(kind, layout, self.content[position + 4 : position + max(size, 4)])

    def options_with_lists(self, kind: str, position: int, lists: dict[str, int]) -> OptionsTable:
        values = _unpack_options(kind, self.content, position)
        for name, field in lists.items():
            if isinstance(values[name], bytes):
                start, size = self.items(field, 1)
                self.claim(start + size, 1)  # a string's terminator
            else:
                checked_count(self.items(field, values[name].itemsize)[1])
        return OptionsTable.of(kind, **values)


def _set_signatures(model: Model, signatures: list[Signature]) -> None:
    if default := main_signature(signatures):
        model.input_keys, model.output_keys = dict(default.inputs), dict(default.outputs)
    else:
        main = model.main
        model.input_keys = {main.tensors[index].name: index for index in main.inputs}
        model.output_keys = {main.tensors[index].name: index for index in main.outputs}
    if signatures != [model.default_signature()]:
        model.signatures = tuple(signatures)


def _check_constant(tensor: Tensor) -> None:
    shape, data = tensor.shape, tensor.data or b""
    if len(shape) > _LARGEST_RANK or (shape and min(shape) < 0):
        raise Damaged(f"the constant {tensor.name[:60]!r} has a negative side, or over {_LARGEST_RANK} axes")
    try:
        count = math.prod(shape) if tensor.sparsity is None else stored_count(tensor.sparsity, shape)
    except ValueError as error:
        raise Damaged(f"in the constant {tensor.name[:60]!r}, {error}") from None
    if tensor.dtype == "string":
        fits = len(data) >= 4 * (count + 2) and int.from_bytes(data[:4], "little") == count
    else:
        fits = tensor.dtype not in DTYPES or len(data) == raw_size(tensor.dtype, count)
    if not fits:
        form = f"{tensor.dtype}{list(shape[:8])}"
        raise Damaged(f"the {len(data)} bytes of the constant {tensor.name[:60]!r} do not fit {form}")


def _check_indices(indices: list[int], tensors: list[Tensor], lowest: int = 0) -> None:
    if indices and (min(indices) < lowest or max(indices) >= len(tensors)):
        _pick(tensors, min(indices) if min(indices) < lowest else max(indices), "tensor")


def _pick(items: Sequence[_Item], index: int, what: str) -> _Item:
    if not 0 <= index < len(items):
        raise Damaged(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


def _named(names: Mapping[int, str], code: int, what: str) -> str:
    if code not in names:
        raise newer(f"{what} {code}")
    return names[code]


def _refused(what: str) -> ValueError:
    return ValueError(f"a TFLite model that opzip cannot hold: it has {what}")


@functools.cache
def _list_slots(kind: str) -> dict[str, int]:
    """The fields that are vectors or strings, which lie outside the table."""
    return {name: slot for slot, (name, default) in enumerate(defaults(kind).items()) if default is None}


@functools.lru_cache(maxsize=4096)
def _scalar_options(kind: str, layout: bytes, fields: bytes) -> OptionsTable:
    return OptionsTable.of(kind, **_unpack_options(kind, layout + struct.pack("<i", len(layout)) + fields, len(layout)))


def _unpack_options(kind: str, content: bytes, position: int) -> dict[str, Any]:
    try:
        return vars(getattr(schema, f"{kind}T").InitFromBuf(content, position))
    except (TypeError, ValueError, struct.error):
        raise Damaged(f"its {kind} refer past its end") from None
