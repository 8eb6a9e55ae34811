"""The cutter, on random graphs and on models with state, with LiteRT to say what a part computes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opzip.model.cut import Cutter
from opzip.model.graph import ABSENT, Blockwise, Model, Operator, Signature, Subgraph, Tensor, UnusedQuantization
from opzip.model.options import OptionsTable
from opzip.model.read import read_model
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel

OPERATIONS = {"ADD": np.add, "SUB": np.subtract, "MAXIMUM": np.maximum}


def tensor(value=None, dtype="float32", shape=(2,), **fields):
    return Tensor("secret", dtype, shape, None if value is None else np.full(shape, value, dtype).tobytes(), **fields)


def names(model):
    return [[operator.name for operator in subgraph.operators] for subgraph in model.subgraphs]


def constants(model):
    arrays = [tensor.constant() for subgraph in model.subgraphs for tensor in subgraph.tensors if tensor.data]
    return sorted(array.flat[0] for array in arrays)


def run(model, *invocations):
    loaded = LoadedModel(write_model(model), model.main, "reference")
    results = [loaded.invoke([np.full(2, value, np.float32) for value in values]) for values in invocations]
    return [[array.flat[0] for array in result] for result in results]


@st.composite
def cuts(draw):
    """A graph on two inputs and two constants, and the ends of a part of it."""
    tensors, operators = [tensor(), tensor(), tensor(100), tensor(1000)], []
    for _ in range(draw(st.integers(1, 8))):
        operand = st.integers(0, len(tensors) - 1)
        name = draw(st.sampled_from(sorted(OPERATIONS)))
        operators.append(Operator(name, (draw(operand), draw(operand)), (len(tensors),)))
        tensors.append(tensor())
    inputs = draw(st.lists(st.integers(0, len(tensors) - 1), unique=True, max_size=4))
    outputs = draw(st.lists(st.integers(4, len(tensors) - 1), unique=True, min_size=1, max_size=3))
    return Model([Subgraph(tensors, (0, 1), (len(tensors) - 1,), operators)]), inputs, outputs


@given(cuts())
def test_a_part_computes_its_outputs_from_its_inputs_with_nothing_to_spare(cut):
    model, inputs, outputs = cut
    fed, visited = {index: 3 * index + 1 for index in inputs}, set()

    def value(index):
        if index in fed:
            return fed[index]
        visited.add(index)
        if index < 4:
            return (np.nan, np.nan, 100, 1000)[index]
        operator = model.main.operators[index - 4]
        return OPERATIONS[operator.name](*map(value, operator.inputs))

    expected = list(map(value, outputs))
    ends = {f"x{index}": index for index in inputs}, {f"y{index}": index for index in outputs}
    if visited & {0, 1}:
        with pytest.raises(ValueError, match=r"needs tensor [01], 'secret', which is not among its inputs"):
            Cutter(model).extract(*ends)
        return
    part = Cutter(model).extract(*ends)
    assert run(part, fed.values()) == [expected]
    assert (len(part.main.operators), len(part.main.tensors)) == (len(visited - {2, 3}), len(visited) + len(inputs))
    assert constants(part) == [value(index) for index in sorted(visited & {2, 3})]
    assert write_model(Cutter(part).extract(part.input_keys, part.output_keys)) == write_model(part)


def test_nothing_of_the_rest_is_kept():
    tensors = [tensor(unused_quantization=UnusedQuantization((-7,), (7,))) for _ in range(4)]
    operators = [Operator(name, (i,), (i + 1,), debug_index=i) for i, name in enumerate(["ABS", "SQRT", "NEG"])]
    model = Model(
        [Subgraph(tensors, (0,), (3,), operators, "secret", debug_index=0)],
        signatures=(Signature("secret", (("secret", 0),), (("secret", 3),)),),
        description="secret",
        metadata=(("secret", b"secret"),),
        metadata_buffers=(b"secret",),
        appended=b"secret",
    )
    ends = [Tensor(name, "float32", (2,)) for name in "xy"]
    alone = Model([Subgraph(ends, (0,), (1,), [Operator("NEG", (0,), (1,))])], {"x": 0}, {"y": 1})
    assert Cutter(model).extract({"x": 2}, {"y": 3}) == alone


def test_an_operator_does_not_overwrite_an_input_that_it_used_to_produce():
    tensors = [tensor(0, "int32", ()), tensor(5, shape=(4,)), tensor(), tensor(), tensor()]
    split = Operator("SPLIT", (0, 1), (2, 3), OptionsTable.of("SplitOptions", numSplits=2))
    model = Model([Subgraph(tensors, (), (4,), [split, Operator("SUB", (2, 3), (4,))])])
    assert run(Cutter(model).extract({"x": 2}, {"y": 4}), [12]) == [[7]]


def test_blockwise_scales_come_along():
    weights = Tensor("w", "int4", (1, 2), b"\x21", blockwise=Blockwise(1, ABSENT, 2))
    tensors = [tensor(9), tensor(3, "float16", (1, 1)), weights, tensor(0, "int32", (1,)), tensor(shape=(1, 2))]
    part = Cutter(Model([Subgraph(tensors, (), (4,), [Operator("EMBEDDING_LOOKUP", (3, 2), (4,))])])).extract(
        {}, {"y": 4}
    )
    assert (run(part, []), len(read_model(write_model(part)).main.tensors)) == ([[3]], 4)


def test_only_the_called_subgraphs_come_along():
    def adding(value):
        return Subgraph([tensor(), tensor(value), tensor()], (0,), (2,), [Operator("ADD", (0, 1), (2,))])

    branch = Operator("IF", (0, 1), (2,), OptionsTable.of("IfOptions", thenSubgraphIndex=3, elseSubgraphIndex=2))
    caller = Subgraph([tensor(True, "bool", (1,)), tensor(), tensor()], (1,), (2,), [branch])
    part = Cutter(Model([adding(5), caller, adding(20), adding(30)])).extract({"x": 1}, {"y": 2}, subgraph=1)
    assert (names(part), constants(part), run(part, [1])) == ([["IF"], ["ADD"], ["ADD"]], [1, 20, 30], [[31]])


def two_sums():
    """Running sums of two inputs, each given as it was before, in variables that start at 10 and 20."""
    main = Subgraph(
        [], (0, 4), (2, 6), [Operator("CALL_ONCE", (), (), OptionsTable.of("CallOnceOptions", initSubgraphIndex=1))]
    )
    start = Subgraph([], (), (), [])
    for name, first in [("a", 10), ("b", 20)]:
        options = OptionsTable.of("VarHandleOptions", container="", sharedName=name)
        x, handle, old, new = range(len(main.tensors), len(main.tensors) + 4)
        main.tensors += [tensor(), tensor(dtype="resource", shape=()), tensor(), tensor()]
        main.operators += [
            Operator("VAR_HANDLE", (), (handle,), options),
            Operator("READ_VARIABLE", (handle,), (old,)),
            Operator("ADD", (old, x), (new,)),
            Operator("ASSIGN_VARIABLE", (handle, new), ()),
        ]
        handle = len(start.tensors)
        start.tensors += [tensor(dtype="resource", shape=()), tensor(first)]
        start.operators += [
            Operator("VAR_HANDLE", (), (handle,), options),
            Operator("ASSIGN_VARIABLE", (handle, handle + 1), ()),
        ]
    return Model([main, start])


def test_a_variable_brings_its_start_and_its_updates_but_no_other_variable():
    part = Cutter(two_sums()).extract({"x": 4}, {"y": 6})
    assert names(part) == [
        ["CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ADD", "ASSIGN_VARIABLE"],
        ["VAR_HANDLE", "ASSIGN_VARIABLE"],
    ]
    assert (constants(part), run(part, [1], [2], [3])) == ([20], [[20], [21], [23]])


def test_an_update_in_a_called_subgraph_comes_along():
    model = two_sums()
    model.main.tensors.append(tensor(True, "bool", (1,)))
    model.subgraphs.append(Subgraph([tensor(dtype="resource", shape=()), tensor()], (0, 1), (), []))
    model.subgraphs[2].operators.append(Operator("ASSIGN_VARIABLE", (0, 1), ()))
    options = OptionsTable.of("IfOptions", thenSubgraphIndex=2, elseSubgraphIndex=2)
    model.main.operators[4], model.main.operators[8] = (Operator("IF", (8, i, i + 2), (), options) for i in (1, 5))
    part = Cutter(model).extract({"x": 0}, {"y": 2})
    assert (names(part)[0].count("IF"), run(part, [1], [2], [3])) == (1, [[10], [11], [13]])


def test_a_part_that_uses_no_state_has_none():
    assert names(Cutter(two_sums()).extract({"old": 2, "x": 0}, {"y": 3})) == [["ADD"]]


def test_a_variables_update_needs_its_input():
    with pytest.raises(ValueError, match="needs tensor 4"):
        Cutter(two_sums()).extract({}, {"y": 6})


def test_operators_that_share_a_variable_tensor_stay_together_in_order():
    tensors = [tensor(), tensor(is_variable=True), tensor(), tensor(), tensor()]
    operators = [Operator("RNN", (0, 1), (2,)), Operator("NEG", (0,), (3,)), Operator("SVDF", (0, 1), (4,))]
    cutter = Cutter(Model([Subgraph(tensors, (0,), (2, 3, 4), operators)]))
    assert [names(cutter.extract({"x": 0}, {"y": y})) for y in (2, 3)] == [[["RNN", "SVDF"]], [["NEG"]]]
