"""Serializes a model. Equal models give equal bytes.

A flatbuffer's offsets are relative, so each table is built with its children as a block that can sit anywhere
aligned. That takes a tenth of the time of the generic builder, which is kept for the options.
"""

import functools
import struct
from collections.abc import Sequence
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from opzip.model.graph import SIGNATURE_KEY, Blockwise, Model, Operator, Subgraph, Tensor
from opzip.model.options import BUILTIN_CODES, TYPE_CODES, Options
from opzip.tensors import Quantization

Block = tuple[bytes, int, int]  # bytes, the position that a reference points to, alignment

_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16
_LARGEST_DEPRECATED_CODE = 127


def write_model(model: Model) -> bytes:
    """Operators of one name share a code, with the highest of their versions, as the converter writes them."""
    versions: dict[tuple[str, bool], int] = {}
    for operator in model.operators():
        code = operator.name, operator.is_custom
        versions[code] = max(versions.get(code, operator.version), operator.version)
    code_indices = {code: index for index, code in enumerate(versions)}
    buffers: dict[bytes, int] = {}
    subgraphs = [_subgraph(subgraph, code_indices, buffers) for subgraph in model.subgraphs]
    root = _table(
        _SCHEMA_VERSION,
        _operator_codes(tuple(versions.items())),
        _tables(subgraphs),
        _text("opzip"),
        _tables([_table(), *(_table(_bytes(data, _BUFFER_ALIGNMENT)) for data in buffers)]),
        None,
        None,
        _signatures(tuple(sorted(model.input_keys.items())), tuple(sorted(model.output_keys.items()))),
    )
    return struct.pack("<I4s8x", _BUFFER_ALIGNMENT + root[1], b"TFL3") + root[0]


def _subgraph(subgraph: Subgraph, code_indices: dict[tuple[str, bool], int], buffers: dict[bytes, int]) -> Block:
    return _table(
        _tables([_tensor(tensor, buffers) for tensor in subgraph.tensors]),
        _integers(subgraph.inputs),
        _integers(subgraph.outputs),
        _tables([_operator(op, code_indices[op.name, op.is_custom]) for op in subgraph.operators]),
        _text(subgraph.name),
    )


def _tensor(tensor: Tensor, buffers: dict[bytes, int]) -> Block:
    return _table(
        _integers(tensor.shape),
        TYPE_CODES[tensor.dtype],
        buffers.setdefault(tensor.data, len(buffers) + 1) if tensor.data else 0,
        _text(tensor.name),
        _blockwise(tensor.blockwise) if tensor.blockwise else _quantization(tensor.quantization),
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
    scale, zero_point = quantization.scale, quantization.zero_point
    scales = struct.pack(f"<I{len(scale)}f", len(scale), *scale), 0, 4
    zero_points = struct.pack(f"<4xI{len(zero_point)}q", len(zero_point), *zero_point), 4, 8
    return _table(None, None, scales, zero_points, None, None, quantization.axis)


def _blockwise(blocks: Blockwise) -> Block:
    shape = _integers(blocks.block_shape) if blocks.block_shape else None
    details = _table(blocks.scales, blocks.zero_points, blocks.block_size, shape)
    return _table(None, None, None, None, schema.QuantizationDetails.BlockwiseQuantization, details, blocks.axis)


def _operator(operator: Operator, code_index: int) -> Block:
    first_union, second_union = _options(operator.options)
    return _table(
        code_index,
        _integers(operator.inputs),
        _integers(operator.outputs),
        *first_union,
        None if operator.custom_options is None else _bytes(operator.custom_options, 8),
        None,
        None,
        _integers(operator.intermediates) if operator.intermediates else None,
        None,
        None,
        *second_union,
    )


@functools.lru_cache(maxsize=4096)
def _options(options: Options | None) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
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
def _operator_codes(versions: tuple[tuple[tuple[str, bool], int], ...]) -> Block:
    tables = []
    for (name, is_custom), version in versions:
        code = BUILTIN_CODES["CUSTOM" if is_custom else name]
        tables.append(_table(min(code, _LARGEST_DEPRECATED_CODE), _text(name) if is_custom else None, version, code))
    return _tables(tables)


@functools.lru_cache(maxsize=1024)
def _signatures(*sides: tuple[tuple[str, int], ...]) -> Block:
    inputs, outputs = (_tables([_table(_text(key), index) for key, index in side]) for side in sides)
    return _tables([_table(inputs, outputs, _text(SIGNATURE_KEY))])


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


@functools.lru_cache(maxsize=4096)
def _text(text: str) -> Block:
    content, entry, alignment = _bytes(text.encode(), 4)
    return content + b"\0", entry, alignment


def _bytes(data: bytes, alignment: int) -> Block:
    return bytes(alignment - 4) + struct.pack("<I", len(data)) + data, alignment - 4, alignment
