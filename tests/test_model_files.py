"""Other people's model files: every field is kept or refused by name, and damage gets a short error."""

import io
import random
import struct
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schema_models import OPTION_TABLES, meaning, pack, run_on_litert, schema_models, table, with_options

from opzip.model.graph import Signature
from opzip.model.read import read_model
from opzip.model.write import write_model

WEIGHTS = np.float32([1, 2, 3, 4])
models = settings(suppress_health_check=[HealthCheck.too_slow])


def adder(weights=WEIGHTS):
    """y = x + weights"""
    tensors = [table("Tensor", name=name, shape=[weights.size], buffer=int(name == "w")) for name in "xwy"]
    operator = table("Operator", inputs=[0, 1], outputs=[2])
    return table(
        "Model",
        version=3,
        operatorCodes=[table("OperatorCode")],
        subgraphs=[table("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[operator])],
        buffers=[table("Buffer"), table("Buffer", data=weights.view(np.uint8))],
    )


def edited(path, value):
    """The adder's file, with one field changed."""
    model = adder()
    main = model.subgraphs[0]
    parts = {
        "model": model,
        "main": main,
        "w": main.tensors[1],
        "add": main.operators[0],
        "code": model.operatorCodes[0],
    }
    part, field = path.split(".")
    assert hasattr(parts[part], field)
    setattr(parts[part], field, value)
    return pack(model)


def rewritten(content):
    return write_model(read_model(content))


def peak_memory(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@models
@given(schema_models(), st.sampled_from([b"", b"\0more\0"]))
def test_every_field_is_kept(model, appended):
    content = pack(model) + appended
    again = rewritten(content)
    assert meaning(again) == meaning(content)
    assert read_model(again).appended.lstrip(b"\0") == appended.lstrip(b"\0")
    assert rewritten(again) == again


def test_every_field_of_every_options_table_is_kept():
    model = adder()
    model.subgraphs[0].operators = [with_options(table("Operator"), *options, 2) for options in OPTION_TABLES]
    model.subgraphs *= 3
    assert meaning(rewritten(pack(model))) == meaning(pack(model))


def test_each_signature_still_runs():
    model = adder()
    model.subgraphs.append(adder().subgraphs[0])
    model.subgraphs[1].operators[0].inputs = [0, 0]
    keys = {"inputs": [table("TensorMap", name="a")], "outputs": [table("TensorMap", name="b", tensorIndex=2)]}
    model.signatureDefs = [
        table("SignatureDef", **keys, signatureKey=key, subgraphIndex=number)
        for key, number in [("double", 1), ("add", 0)]
    ]
    read = read_model(pack(model))
    assert (read.input_keys, read.output_keys) == ({"a": 0}, {"b": 2})
    interpreter = Interpreter(model_content=write_model(read))
    results = [interpreter.get_signature_runner(key)(a=np.float32([5] * 4))["b"].tolist() for key in ("add", "double")]
    assert results == [[6, 7, 8, 9], [10] * 4]


def test_the_tag_of_an_old_signature_is_kept():
    signatures = (Signature("serving_default", (("a", 0),), (("b", 2),), tag="serve"),)
    assert read_model(write_model(replace(read_model(pack(adder())), signatures=signatures))).signatures == signatures


def test_data_outside_the_flatbuffer_moves_inside():
    model = adder()
    model.buffers[1] = table("Buffer", offset=1024, size=16)
    vars(model.subgraphs[0].operators[0]).update(largeCustomOptionsOffset=1040, largeCustomOptionsSize=3)
    content = pack(model).ljust(1024, b"\0") + WEIGHTS.tobytes() + b"abc"
    read = read_model(content)
    assert (read.main.operators[0].custom_options, read.appended) == (b"abc", b"")
    assert run_on_litert(write_model(read), [WEIGHTS])[0].tolist() == run_on_litert(content, [WEIGHTS])[0].tolist()
    with pytest.raises(ValueError, match="ends at byte 1043"):
        read_model(content[:-1])


def test_associated_files_are_found_at_their_new_place():
    file = io.BytesIO(pack(adder()))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    content = rewritten(file.getvalue())
    assert len(content) != len(file.getvalue())
    assert zipfile.ZipFile(io.BytesIO(content)).read("labels.txt") == b"cat\ndog\n"
    # Python's reader makes up for a zip that has moved, but others go by the offset at the end.
    (directory,) = struct.unpack("<I", content[-6:-2])
    assert content[directory : directory + 4] == b"PK\1\2"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model.version", 4, "schema version 4"),
        ("model.externalBuffers", [table("ExternalBuffer", id=1)], "external_buffers"),
        ("model.externalBufferGroups", [table("ExternalBufferGroup", name="a")], "external_buffers"),
        ("w.externalBuffer", 1, "external_buffer"),
        ("w.type", 99, "newer .* tensor type 99"),
        ("code.builtinCode", 999, "newer .* builtin operator 999"),
        ("code.customCode", "Mine", "custom_code on the builtin ADD"),
        ("add.customOptionsFormat", 1, "custom_options_format 1"),
        ("model.subgraphs", [], "no subgraph"),
        ("model.metadata", [table("Metadata", buffer=2)], "buffer 2, but has 2"),
        ("model.metadataBuffer", [-1], "buffer -1"),
        ("model.signatureDefs", [table("SignatureDef", subgraphIndex=1)], "subgraph 1"),
        ("model.signatureDefs", [table("SignatureDef", inputs=[table("TensorMap", tensorIndex=3)])], "tensor 3"),
        ("main.inputs", [-1], "tensor -1"),
        ("main.outputs", [3], "tensor 3, but has 3"),
        ("main.operators", [with_options(table("Operator"), "builtinOptions", "IfOptions", 1)], "subgraph 1"),
        (
            "main.operators",
            [with_options(table("Operator"), "builtinOptions2", "StablehloCaseOptions", 1)],
            "subgraph 1",
        ),
        ("add.inputs", [0, -2], "tensor -2"),
        ("add.intermediates", [3], "tensor 3"),
        ("add.opcodeIndex", 1, "operator code 1"),
        ("w.buffer", 2, "buffer 2"),
        ("w.name", b"\xff", "not UTF-8"),
        ("w.shape", [5], r"16 bytes of the constant 'w' do not fit float32\[5\]"),
        ("w.shape", [3], "do not fit"),
        ("w.shape", [-2, -2], "negative side"),
        ("w.type", schema.TensorType.STRING, "do not fit string"),
        ("w.sparsity", table("SparsityParameters"), "in the constant 'w', the sparsity"),
        (
            "w.quantization",
            table("QuantizationParameters", detailsType=2, details=table("BlockwiseQuantization", scales=3)),
            "tensor 3",
        ),
    ],
)
def test_refusals_name_their_cause(path, value, message):
    with pytest.raises(ValueError, match=message):
        read_model(edited(path, value))


class Prebuilt:
    """Stands for a table in the schema's classes, and has the builder make it as `build` says, once."""

    def __init__(self, build):
        self.build, self.offset = build, None

    def Pack(self, builder):
        self.offset = self.offset or self.build(builder)
        return self.offset


def with_only_field(slot):
    def build(builder):
        builder.StartObject(slot + 1)
        builder.PrependInt32Slot(slot, 1, 0)
        return builder.EndObject()

    return Prebuilt(build)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("main.tensors", [with_only_field(30)], "newer .* field 30 of Tensor"),
        ("model.buffers", [with_only_field(3)], "newer .* field 3 of Buffer"),
        *(
            ("main.operators", [table("Operator", builtinOptionsType=kind, builtinOptions=with_only_field(slot))], text)
            for kind, slot, text in [
                (schema.BuiltinOptions.AddOptions, 2, "newer .* field 2 of AddOptions"),
                (schema.BuiltinOptions.ResizeBilinearOptions, 0, "new_height"),
                (250, 0, "newer .* builtin_options of the kind 250"),
            ]
        ),
    ],
)
def test_fields_of_other_schemas_are_refused(path, value, message):
    with pytest.raises(ValueError, match=message):
        read_model(edited(path, value))


@settings(models, max_examples=8)
@given(schema_models())
def test_a_file_cut_short_anywhere_is_refused(model):
    for content in (pack(model), rewritten(pack(model))):
        lengths = range(len(content.rstrip(b"\0")))  # padding may go
        for length in [*lengths[:: len(lengths) // 200 + 1], *lengths[-20:]]:
            with pytest.raises(ValueError, match="TFLite model"):
                read_model(content[:length])


@settings(models, max_examples=25)
@given(schema_models(), st.integers(0, 999))
def test_a_damaged_file_is_refused_briefly_or_is_a_sound_model(model, seed):
    draw, content = random.Random(seed), pack(model)
    for _ in range(100):
        damaged = bytearray(content)
        place = draw.randrange(len(content) // 4) * 4
        if draw.random() < 0.5:
            damaged[place + draw.randrange(4)] ^= 1 << draw.randrange(8)
        else:
            struct.pack_into("<i", damaged, place, draw.choice([0, -1, 4, 255, 2**20, 2**31 - 1, -(2**31)]))
        try:
            read = read_model(bytes(damaged))
        except ValueError as error:
            assert "TFLite model" in str(error) and len(str(error)) < 250
        else:
            assert len(read_model(write_model(read)).subgraphs) == len(read.subgraphs)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("Tensor", {"shape": np.full(50_000, 1000, np.int32)}),
        ("Tensor", {"name": "x" * 200_000}),
        ("SubGraph", {"tensors": [Prebuilt(table("Tensor").Pack)] * 2000}),
    ],
)
def test_many_tables_on_one_large_part_are_refused_in_little_memory(kind, fields):
    many = [Prebuilt(table(kind, **fields).Pack)] * 2000
    content = edited("main.tensors" if kind == "Tensor" else "model.subgraphs", many)

    def read():
        with pytest.raises(ValueError, match="overlap"):
            read_model(content)

    assert peak_memory(read) < 50e6


def test_weights_are_copied_once_even_if_buffers_share_them():
    model = adder(np.ones(1 << 20, np.float32))
    model.buffers[1:] = [Prebuilt(model.buffers[1].Pack)] * 5
    content = pack(model)
    assert peak_memory(lambda: read_model(content)) < 1.1 * len(content)
