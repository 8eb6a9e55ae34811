"""Serializes a model. Equal models give equal bytes.

A flatbuffer's offsets are relative, so each table is built with its children as a block that can sit anywhere
aligned. That takes a tenth of the time of the generic builder, which is kept for the options.
"""

import functools
import io
import struct
import zipfile
from collections.abc import Sequence
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from opzip.model.graph import ABSENT, SCHEMA_VERSION, Model, Operator, Signature, Subgraph, Tensor, UnusedQuantization
from opzip.model.options import BUILTIN_CODES, TYPE_CODES, OptionsTable
from opzip.tensors import Quantization

Block = tuple[bytes, int, int]  # bytes, the position that a reference points to, alignment

_Code = tuple[str, int, bool]  # name, version, and whether it is custom

_LARGEST_CONTENTS = 2**31 - 2**24  # a flatbuffer's limit, less room for its other tables
_BUFFER_ALIGNMENT = 16
_LARGEST_DEPRECATED_CODE = 127


def write_model(model: Model) -> bytes:
    """Numbers operator codes and buffers afresh. Raises ValueError for a model that is too large for a flatbuffer."""
    codes: dict[_Code, int] = {}
    buffers: dict[bytes, int] = {}
    subgraphs = [_subgraph(subgraph, codes, buffers) for subgraph in model.subgraphs]
    unnamed = tuple([_buffer(data, buffers) for data in model.metadata_buffers])
    metadata = [_table(_text(name), _buffer(data, buffers)) for name, data in model.metadata]
    if sum(map(len, buffers)) + sum(len(block[0]) for block in subgraphs) > _LARGEST_CONTENTS:
        raise ValueError("a model of 2 GB or more needs buffers outside the flatbuffer, which opzip does not write")
    root = _table(
        SCHEMA_VERSION,
        _operator_codes(tuple(codes)),
        _tables(subgraphs),
        _text(model.description),
        _tables([_table(), *(_table(_bytes(data, _BUFFER_ALIGNMENT)) for data in buffers)]),
        _integers(unnamed) if unnamed else None,
        _tables(metadata) if metadata else None,
        _signatures((model.default_signature(),) if model.signatures is None else model.signatures),
    )
    content = struct.pack("<I4s8x", _BUFFER_ALIGNMENT + root[1], b"TFL3") + root[0]
    return _with_appended(content, model.appended) if model.appended else content


def _with_appended(content: bytes, appended: bytes) -> bytes:
    """A zip's directory counts from the start of the file, so it is written again for the zip's new place."""
    try:
        zipfile.ZipFile(io.BytesIO(appended)).close()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return content + appended
    file = io.BytesIO(content + appended)
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = archive.comment  # which marks the directory as changed
    return file.getvalue()


def _buffer(data: bytes | None, buffers: dict[bytes, int]) -> int:
    return buffers.setdefault(data, len(buffers) + 1) if data else 0


def _subgraph(subgraph: Subgraph, codes: dict[_Code, int], buffers: dict[bytes, int]) -> Block:
    operators = [
        _operator(op, codes.setdefault((op.name, op.version, op.is_custom), len(codes))) for op in subgraph.operators
    ]
    return _table(
        _tables([_tensor(tensor, buffers) for tensor in subgraph.tensors]),
        _integers(subgraph.inputs),
        _integers(subgraph.outputs),
        _tables(operators),
        _text(subgraph.name),
        None if subgraph.debug_index == ABSENT else subgraph.debug_index,
    )


def _tensor(tensor: Tensor, buffers: dict[bytes, int]) -> Block:
    is_plain = not tensor.blockwise and not tensor.unused_quantization and tensor.custom_quantization is None
    return _table(
        _integers(tensor.shape),
        TYPE_CODES[tensor.dtype],
        _buffer(tensor.data, buffers),
        _text(tensor.name),
        _quantization(tensor.quantization) if is_plain else _full_quantization(tensor),
        int(tensor.is_variable),
        tensor.sparsity and _packed(tensor.sparsity),
        _integers(tensor.shape_signature) if tensor.shape_signature else None,
        int(tensor.has_rank),
        _tables([_packed(variant) for variant in tensor.variant_tensors]) if tensor.variant_tensors else None,
    )


@functools.lru_cache(maxsize=16)
def _quantization(quantization: Quantization | None) -> Block:
    if quantization is None:
        return _table()  # some readers dereference it unchecked, since the converter always writes one
    return _table(
        None, None, _floats(quantization.scale), _longs(quantization.zero_point), None, None, quantization.axis
    )


def _full_quantization(tensor: Tensor) -> Block:
    unused = tensor.unused_quantization or UnusedQuantization()
    affine, blocks = tensor.quantization or unused, tensor.blockwise
    kinds, kind, details = schema.QuantizationDetails, None, None
    if blocks:
        kind = kinds.BlockwiseQuantization if blocks.multi_axis is None else kinds.MultiAxisQuantization
        listed = blocks.multi_axis or blocks.block_shape
        details = _table(blocks.scales, blocks.zero_points, blocks.block_size, _integers(listed) if listed else None)
    elif tensor.custom_quantization is not None:
        kind, details = kinds.CustomQuantization, _table(_bytes(tensor.custom_quantization, _BUFFER_ALIGNMENT))
    return _table(
        *(_floats(values) if values else None for values in (unused.min, unused.max, affine.scale)),
        _longs(affine.zero_point) if affine.zero_point else None,
        kind,
        details,
        (blocks or affine).axis,
    )


def _operator(operator: Operator, code_index: int) -> Block:
    first_union, second_union = _options(operator.options)
    return _table(
        code_index,
        _integers(operator.inputs),
        _integers(operator.outputs),
        *first_union,
        None if operator.custom_options is None else _bytes(operator.custom_options, 8),
        None,
        _bytes(bytes(operator.mutating_inputs), 4) if operator.mutating_inputs else None,
        _integers(operator.intermediates) if operator.intermediates else None,
        None,
        None,
        *second_union,
        None if operator.debug_index == ABSENT else operator.debug_index,
    )


@functools.lru_cache(maxsize=4096)
def _options(options: OptionsTable | None) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """The type and value of the operator's two option unions, of which one at most is set."""
    unset = None, None
    if options is None:
        return unset, unset
    table = getattr(schema, f"{options.table}T")()
    vars(table).update(options.fields)
    if hasattr(schema.BuiltinOptions, options.table):
        return (getattr(schema.BuiltinOptions, options.table), _packed(table)), unset
    return unset, (getattr(schema.BuiltinOptions2, options.table), _packed(table))


@functools.lru_cache(maxsize=1024)
def _operator_codes(codes: tuple[_Code, ...]) -> Block:
    tables = []
    for name, version, is_custom in codes:
        code = BUILTIN_CODES["CUSTOM" if is_custom else name]
        tables.append(_table(min(code, _LARGEST_DEPRECATED_CODE), _text(name) if is_custom else None, version, code))
    return _tables(tables)


@functools.lru_cache(maxsize=1024)
def _signatures(signatures: tuple[Signature, ...]) -> Block:
    tables = []
    for signature in signatures:
        sides = signature.inputs, signature.outputs
        inputs, outputs = (_tables([_table(_text(key), index) for key, index in side]) for side in sides)
        tag = _text(signature.tag) if signature.tag else None
        subgraph = [signature.subgraph] if signature.subgraph else []
        tables.append(_table(inputs, outputs, _text(signature.key), tag, *subgraph))
    return _tables(tables)


def _packed(table: Any) -> Block:
    builder = flatbuffers.Builder(64)
    builder.Finish(table.Pack(builder))
    content = bytes(builder.Output())
    return content, struct.unpack_from("<I", content)[0], 8


def _table(*fields: int | Block | None) -> Block:
    """Every field takes four bytes, which also serves one-byte fields on a little-endian format."""
    layout, pack = _layout(tuple([field is not None for field in fields]))
    present = [field for field in fields if field is not None]
    return _with_children(layout, len(layout), pack, len(layout), present)


def _tables(tables: Sequence[Block]) -> Block:
    return _with_children(b"", 0, _packer(len(tables)), len(tables), tables)


def _with_children(prefix: bytes, entry: int, pack: Any, first_word: int, slots: Sequence[int | Block]) -> Block:
    """A word, then a slot for each number or child, then the children."""
    words, parts = [first_word], [prefix, b""]
    slot = entry + 4
    end = slot + 4 * len(slots)
    alignment = 4
    for value in slots:
        if isinstance(value, tuple):
            content, child_entry, child_alignment = value
            if padding := -end % child_alignment:
                parts.append(bytes(padding))
                end += padding
            parts.append(content)
            words.append(end + child_entry - slot)
            end += len(content)
            if child_alignment > alignment:
                alignment = child_alignment
        else:
            words.append(value)
        slot += 4
    parts[1] = pack(*words)
    return b"".join(parts), entry, alignment


@functools.cache
def _layout(present: tuple[bool, ...]) -> tuple[bytes, Any]:
    offsets = [4 * sum(present[: index + 1]) if here else 0 for index, here in enumerate(present)]
    offsets += [0] * (len(offsets) % 2)
    layout = struct.pack(f"<{len(offsets) + 2}H", 2 * len(offsets) + 4, 4 * sum(present) + 4, *offsets)
    return layout, _packer(sum(present))


@functools.lru_cache(maxsize=256)
def _packer(slots: int) -> Any:
    return struct.Struct(f"<{slots + 1}i").pack


@functools.lru_cache(maxsize=4096)
def _integers(values: tuple[int, ...]) -> Block:
    return _packer(len(values))(len(values), *values), 0, 4


def _floats(values: tuple[float, ...]) -> Block:
    return struct.pack(f"<I{len(values)}f", len(values), *values), 0, 4


def _longs(values: tuple[int, ...]) -> Block:
    return struct.pack(f"<4xI{len(values)}q", len(values), *values), 4, 8


@functools.lru_cache(maxsize=4096)
def _text(text: str) -> Block:
    content, entry, alignment = _bytes(text.encode(), 4)
    return content + b"\0", entry, alignment


def _bytes(data: bytes, alignment: int) -> Block:
    return bytes(alignment - 4) + struct.pack("<I", len(data)) + data, alignment - 4, alignment
