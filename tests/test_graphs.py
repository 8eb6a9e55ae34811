"""Drawn graphs are valid, pass on right runtimes, and fail on wrong ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opzip.errors import UsageError
from opzip.graphs.composing import compose_graph, draw_chain
from opzip.graphs.drawing import DRAWN, draw_graph
from opzip.graphs.feeds import fresh_invocation
from opzip.graphs.operands import PRECISIONS
from opzip.graphs.worth import Rejected
from opzip.model.read import read_model
from opzip.reference.bounds import assess
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tolerance.compare import compare

SEEDS = st.integers(0, 2**32)
each_precision = pytest.mark.parametrize("precision", PRECISIONS)


def is_a_finding(node):
    if node.operator == "SQRT":
        return node.dtypes[0] != "float32"
    return node.operator == "BATCH_MATMUL" and node.producers == ("TRANSPOSE", "TRANSPOSE")


def judged(graph):
    """Each output's tensor, expected values and bound."""
    main, assessment = graph.model.main, graph.assessment
    bounds = [limits or wide for limits, wide in zip(assessment.limits[0], assessment.tolerances, strict=True)]
    return list(zip([main.tensors[index] for index in main.outputs], assessment.outputs[0], bounds, strict=True))


def names(graph):
    return [operator.name for operator in graph.model.main.operators]


@each_precision
@given(seed=SEEDS)
def test_right_runtimes_pass(precision, seed):
    graph = draw_graph(seed, precision, avoid=is_a_finding)
    for kernels in ("reference", "optimized", "xnnpack"):
        results = LoadedModel(graph.content, graph.model.main, kernels).invoke(graph.feeds[0])
        for (_, expected, bound), actual in zip(judged(graph), results, strict=True):
            assert compare(expected, actual, bound) is None, kernels


@each_precision
@given(seed=SEEDS)
def test_zeros_and_an_error_of_a_tenth_fail(precision, seed):
    for tensor, expected, bound in judged(draw_graph(seed, precision)):
        zero = tensor.quantization.zero_point[0] if tensor.quantization else 0
        for share in (0, 0.9) if tensor.quantization or tensor.dtype == "float32" else (0,):
            wrong = zero + share * (expected.astype(float) - zero)
            wrong = np.asarray(np.rint(wrong) if tensor.quantization else wrong).astype(expected.dtype)
            assert compare(expected, wrong, bound), (tensor.name, share)


@each_precision
@given(seed=SEEDS)
def test_the_written_model_has_the_limits_that_were_drawn_and_nothing_dead(precision, seed):
    graph = draw_graph(seed, precision)
    model = read_model(graph.content)
    again = assess(model, graph.feeds)
    assert not again.unspecified
    for (_, expected, _), output in zip(judged(graph), again.outputs[0], strict=True):
        assert np.array_equal(expected, output)
    for drawn, limits in zip(graph.assessment.limits[0], again.limits[0], strict=True):
        assert not drawn or np.array_equal([drawn.low, drawn.high], [limits.low, limits.high])
    read = {index for operator in model.main.operators for index in operator.inputs}
    assert read | set(model.main.outputs) >= set(range(len(model.main.tensors)))


def test_a_seed_decides_the_graph():
    first, again, other = (draw_graph(seed, "int8") for seed in (1, 1, 2))
    assert first.content == again.content != other.content
    assert [array.tobytes() for array in first.feeds[0]] == [array.tobytes() for array in again.feeds[0]]


@pytest.mark.parametrize("name", DRAWN)
def test_every_operator_can_be_drawn_in_each_type_that_it_claims(name):
    for dtype in DRAWN[name].draw.types:
        precision = {"float32": "int8" if name == "QUANTIZE" else "float32", "int16": "16x8"}.get(dtype, "int8")
        source = {"bool": ["LESS"], "int32": ["ARG_MAX"]}.get(dtype, [])
        graph = draw_chain([*source, name], "float32" if source else precision, None if source else dtype)
        assert names(graph) == [*source, name]
        results = LoadedModel(graph.content, graph.model.main, "optimized").invoke(graph.feeds[0])
        assert [result.shape for result in results] == [expected.shape for expected in graph.assessment.outputs[0]]


def test_a_caller_limits_and_vetoes_operators():
    def after_tanh(node):
        return node.operator == "ADD" and "TANH" in node.producers

    pairs = set()
    for seed in range(20):
        operators = draw_graph(seed, allowed=["ADD", "TANH"], avoid=after_tanh).model.main.operators
        pairs |= {(a.name, b.name) for a in operators for b in operators if a.outputs[0] in b.inputs}
    assert pairs == {("ADD", "ADD"), ("ADD", "TANH"), ("TANH", "TANH")}
    with pytest.raises(Rejected, match="no int8 operator"):
        draw_graph(0, "int8", allowed=["SIN"])


@pytest.mark.parametrize(
    ("reason", "compose"),
    [
        ("does not depend", lambda net, x, c: net.add("SUB", net.add("ADD", x, c), x)),
        ("nearly constant", lambda net, x, c: net.add("DIV", x, x)),
        ("not a number", lambda net, x, c: net.add("LOG", x)),
        ("range is wide", lambda net, x, c: net.add("FLOOR", net.add("DIV", net.add("MUL", net.add("CEIL", x), c), c))),
    ],
)
def test_a_node_that_cannot_be_judged_is_rejected(reason, compose):
    def block(net):
        compose(net, *(net.site.constant("float32", (40,), (-4, 4), is_fed=is_fed) for is_fed in (True, False)))

    with pytest.raises(UsageError, match=reason):
        compose_graph(0, "float32", block)


def test_a_quantized_border_is_exact():
    graph = draw_chain(["LOGISTIC", "PAD"], "int8")
    ((_, expected, limits),) = judged(graph)
    assert (expected == -128).any()
    assert (limits.high - limits.low).max() <= 1


def test_fresh_inputs_stay_in_the_domain():
    graph = draw_chain(["SUB", "RSQRT"], "float32")
    np.random.seed(0)
    for _ in range(10):
        fresh = fresh_invocation(graph)
        assert np.isfinite(fresh.outputs[0]).all()
        assert not np.array_equal(fresh.inputs[0], graph.feeds[0][0])
