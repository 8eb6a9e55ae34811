"""The records of stateful and StableHLO operators, on forms and operands that the catalogue leaves untried."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import zip_test_utils as z
from opzip.generate.direct import build_direct
from opzip.reference.interpreter import Interpreter
from opzip.runtimes.loaded_model import LoadedModel


def assert_as_litert(direct, within=0):
    case = build_direct(direct, 1)
    litert = LoadedModel(case.content, case.model.main, "reference")
    litert.allocate(case.samples[0].inputs)
    for sample in case.samples:
        for expected, actual in zip(sample.outputs, litert.invoke(sample.inputs), strict=True):
            if within:
                np.testing.assert_allclose(actual, expected, 0, within, strict=True)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


def unspecified(direct):
    case, met = build_direct(direct, 1), set()

    def watch(step):
        met.update(
            rule.what for rule in step.record.unspecified if rule.applies and rule.applies(step.op, *step.operands)
        )

    interpreter = Interpreter(case.model, watch=watch)
    for sample in case.samples:
        interpreter.invoke(sample.inputs)
    return met


def operator(name, *operands, invocations=1, **fields):
    """Its result has the first operand's type."""
    inputs = [z.given_operand(f"operand_{i}", dtype, values) for i, (dtype, values) in enumerate(operands)]
    output = z.result("y", "float32" if name.startswith("RANDOM") else inputs[0].dtype)
    options = z.builtin_options(**fields) if fields else None
    return z.single_operator(name, inputs, [output], options=options, invocations=invocations)


def region(name=None):
    old, new, combined = (z.result(label, "int32", []) for label in ("old", "new", "combined"))
    return (
        z.Body([old, new], [combined], [z.Node(name, [old, new], [combined])])
        if name
        else z.Body([old, new], [new], [])
    )


def scatter(starts, function=None):
    """Pairs of updates into a vector of five."""
    updates = np.arange(2 * len(starts)).reshape(-1, 2) + 10
    operands = [("int32", values) for values in (range(5), np.reshape(starts, (-1, 1)), updates)]
    axes = {"updateWindowDims": [1], "scatterDimsToOperandDims": [0], "indexVectorDim": 1}
    return operator("STABLEHLO_SCATTER", *operands, **axes, updateComputationSubgraphIndex=region(function))


def window_sum(x, initial):
    geometry = [("int64", [side]) for side in (2, 1, 1)]
    return operator("REDUCE_WINDOW", ("int8", x), ("int8", initial), *geometry, reduceFunction="ADD")


def pad(x, low, high, interior):
    edges = {"edgePaddingLow": [low], "edgePaddingHigh": [high], "interiorPadding": [interior]}
    return operator("STABLEHLO_PAD", ("int32", x), ("int32", -1), **edges)


def basic_lstm(activation):
    x, weights = z.random_operand("x", "float32", [2, 3]), z.random_operand("weights", "float32", [16, 7], -0.5, 0.5)
    state, memory = (z.state_operand(name, "float32", [2, 4]) for name in ("state", "memory"))
    inputs = [x, state, weights, z.random_operand("bias", "float32", [16]), memory]
    outputs = [z.result(name, "float32") for name in ("y", "new_memory", "joined", "sums")]
    options = z.builtin_options(kernelType="BASIC", fusedActivationFunction=activation)
    return z.DirectModel(inputs, outputs[:2], [z.Node("LSTM", inputs, outputs, options)], invocations=3)


def test_a_basic_lstm_keeps_its_state_in_variable_tensors():
    assert_as_litert(basic_lstm("TANH"), within=1e-5)


@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def test_a_later_invocation_goes_on_in_the_stream(name):
    assert_as_litert(operator(name, ("int32", [7]), seed=3, seed2=4, invocations=3), within=1e-5)


def test_a_class_whose_logit_is_not_finite_is_never_drawn():
    logits = ("float32", [[0, np.nan, 1, np.inf, 0.5]])
    direct = operator("MULTINOMIAL", logits, ("int32", 40), seed=3, seed2=4)
    outputs = [z.result("classes", "int64")]
    assert_as_litert(replace(direct, outputs=outputs, nodes=[replace(direct.nodes[0], outputs=outputs)]))


def test_a_table_keeps_its_first_contents():
    table, found = z.result("table", "resource", [1]), z.result("found", "string")
    keys, default = z.given_operand("keys", "int64", [1, 2, 1]), z.given_operand("default", "string", ["none"])
    nodes = [z.Node("HASHTABLE", [], [table], z.builtin_options(tableId=1, keyDtype="int64", valueDtype="string"))]
    for words in "abc", "def":
        values = z.given_operand(words, "string", list(words), const=True)
        nodes.append(z.Node("HASHTABLE_IMPORT", [table, keys, values], []))
    nodes.append(z.Node("HASHTABLE_FIND", [table, keys, default], [found]))
    assert_as_litert(z.DirectModel([keys, default], [found], nodes))


def test_an_element_takes_any_number_of_updates():
    assert_as_litert(scatter([1, 2, 1, 1, 0, 3], "STABLEHLO_ADD"))


@given(st.integers(0, 4), st.integers(-9, 4), st.integers(-9, 4), st.integers(0, 3))
def test_padding_places_each_element_as_the_specification_says(length, low, high, interior):
    size = low + length + max(length - 1, 0) * interior + high
    assume(size >= 0)
    placed = {low + index * (interior + 1): index for index in range(length)}
    [actual] = build_direct(pad(range(length), low, high, interior), 1).samples[0].outputs
    assert actual.tolist() == [placed.get(position, -1) for position in range(size)]


@pytest.mark.parametrize(
    ("direct", "what"),
    [
        (basic_lstm("RELU"), "an activation other than TANH"),
        (operator("RANDOM_UNIFORM", ("int32", [3]), seed=0), "the seeds (0, 0)"),
        (operator("RANDOM_UNIFORM", ("int32", [3]), seed=1, invocations=2), "after the first invocation"),
        (operator("STABLEHLO_ADD", ("int8", [100]), ("int8", [28])), "signed overflow"),
        (operator("STABLEHLO_SHIFT_LEFT", ("int8", [1]), ("int8", [8])), "a shift by"),
        (scatter([0, 1]), "two replacements"),
        (scatter([4]), "partly outside"),
        (window_sum([1, 2, 3], 5), "initial value"),
        (window_sum([100, 28, 3], 0), "signed overflow"),
    ],
)
def test_an_unspecified_result_is_recognized(direct, what):
    [met] = unspecified(direct)
    assert what in met


@pytest.mark.parametrize(
    ("direct", "message"),
    [
        (operator("STABLEHLO_ADD", ("int8", [1]), ("int8", [1, 2])), "does not broadcast"),
        (operator("RANDOM_UNIFORM", ("int32", [-1]), seed=1), "negative side"),
        (pad([1, 2], 0, 0, -1), "cannot be negative"),
        (operator("READ_VARIABLE", ("int32", [0])), "nothing has filled"),
    ],
)
def test_invalid_operands_are_refused(direct, message):
    with pytest.raises(ValueError, match=message):
        build_direct(direct, 1)
