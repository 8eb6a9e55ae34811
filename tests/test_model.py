"""The model reader, writer and cutter, against the schema's own classes and LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given
from hypothesis import strategies as st

from opzip.model.cut import Cutter
from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.read import read_model
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import DTYPES, Quantization, as_array, from_raw, to_raw

OPERATIONS = {"ADD": np.add, "SUB": np.subtract, "MAXIMUM": np.maximum}
CONSTANT = np.array([1, -2, 3], np.int32)
# Each step combines two earlier values, of which the first two are the input and a constant.
programs = st.lists(
    st.tuples(st.sampled_from(sorted(OPERATIONS)), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=5
)


def combined(many, random):
    """One model of all the programs, which share a constant and have their operators interleaved."""
    tensors = [Tensor("shared", "int32", (3,), CONSTANT.tobytes())]
    values, operators = [], []
    for _ in many:
        values.append([len(tensors), 0])
        tensors.append(Tensor(f"t{random.random()}", "int32", (3,)))
    turns = [number for number, program in enumerate(many) for _ in program]
    random.shuffle(turns)
    for number in turns:
        known = values[number]
        name, left, right = many[number][len(known) - 2]
        operators.append(Operator(name, (known[left % len(known)], known[right % len(known)]), (len(tensors),)))
        known.append(len(tensors))
        tensors.append(Tensor(f"t{random.random()}", "int32", (3,)))
    ends = (tuple(known[position] for known in values) for position in (0, -1))
    return read_model(write_model(Model([Subgraph(tensors, *ends, operators)])))


def cut(model, number):
    return Cutter(model).extract({"x": model.main.inputs[number]}, {"y": model.main.outputs[number]})


@given(st.lists(programs, min_size=1, max_size=4), st.randoms())
def test_a_case_cut_from_a_batch_is_the_case_alone(many, random):
    batch = combined(many, random)
    for number, program in enumerate(many):
        model = cut(batch, number)
        assert write_model(model) == write_model(cut(combined([program], random), 0))
        values = [np.array([5, 7, -4], np.int32), CONSTANT]
        for name, left, right in program:
            values.append(OPERATIONS[name](values[left % len(values)], values[right % len(values)]))
        assert (
            LoadedModel(write_model(model), model.main, "reference").invoke(values[:1])[0].tolist()
            == values[-1].tolist()
        )


@given(st.text(max_size=9), st.binary(min_size=1, max_size=40), st.lists(st.integers(-99, 99), min_size=1, max_size=3))
def test_what_is_written_reads_back_here_and_in_the_schemas_classes(name, data, numbers):
    quantization = Quantization(tuple(number / 4 for number in numbers), tuple(numbers), 1)
    tensors = [
        Tensor(name, "int8", (1, len(data)), data, quantization),
        Tensor("y", "float32", (1,), shape_signature=(-1,)),
    ]
    operators = [
        Operator("STABLEHLO_PAD", (0, -1), (1,), OptionsTable.of("StablehloPadOptions", edgePaddingLow=numbers)),
        Operator("CONV_2D", (0,), (1,), OptionsTable.of("Conv2DOptions", strideH=numbers[0]), version=3),
        Operator("Mine", (0,), (1,), is_custom=True, custom_options=data),
    ]
    model = Model([Subgraph(tensors, (0,), (1,), operators)], {name: 0}, {"y": 1})
    content = write_model(model)
    assert read_model(content) == model
    theirs = schema.ModelT.InitFromPackedBuf(content)
    tensor, (pad, conv, custom) = theirs.subgraphs[0].tensors[0], theirs.subgraphs[0].operators
    assert (tensor.name.decode(), theirs.buffers[tensor.buffer].data.tobytes()) == (name, data)
    assert tensor.quantization.zeroPoint.tolist() == pad.builtinOptions2.edgePaddingLow.tolist() == numbers
    assert (conv.builtinOptions.strideH, custom.customOptions.tobytes()) == (numbers[0], data)
    start = theirs.buffers[tensor.buffer].data.ctypes.data - np.frombuffer(content, np.uint8).ctypes.data
    assert start % 16 == 0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [0, 1, 3])
def test_raw_bytes_read_back(dtype, count):
    array = as_array([b"", b"a\0", b"bc"][:count] if dtype == "string" else [1, 0, 7][:count], dtype)
    assert from_raw(to_raw(array), dtype, [count]).tolist() == array.tolist()


@pytest.mark.parametrize(
    ("dtype", "values", "raw"),
    [("int4", [1, -2, 3], b"\xe1\x03"), ("uint4", [1, 14, 9], b"\xe1\x09"), ("int2", [1, -2, 0, -1, -2], b"\xc9\x02")],
)
def test_packed_types_start_at_the_low_bits(dtype, values, raw):
    assert to_raw(as_array(values, dtype)) == raw
    assert from_raw(raw, dtype, [len(values)]).tolist() == values


def test_a_cut_model_is_refused():
    content = write_model(Model([Subgraph([Tensor("x", "float32", (1,))], (0,), (0,), [])]))
    with pytest.raises(ValueError, match="damaged"):
        read_model(content[:60])
