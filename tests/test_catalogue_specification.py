"""The catalogue expects nothing that the specifications leave open, unless the label says so."""

import numpy as np
import pytest

from opzip.archive.read import Archive

SETS = (
    "arg_min_max,arg_max_direct,arg_min_direct,topk,topk_v2_direct,skip_gram,fully_connected_direct,"
    "conv_with_shared_weights,conv_to_depthwiseconv_with_shared_weights"
)


@pytest.fixture(scope="module")
def unmarked(opzip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("specified")
    unmarked = "--filter=^(?!.*(ties|beyond_spec)=True)"
    opzip("generate", folder, "--zip_to_output=sets.zip", "--test_sets", SETS, unmarked, "--seed=3", "--jobs=1")
    archive = Archive(folder / "sets.zip")
    return [archive.load(info) for info in archive.cases()]


def uses(cases, *names):
    found = [(case, operator) for case in cases for operator in case.model.operators() if operator.name in names]
    assert found
    return [(case, [case.model.main.tensors[i] for i in operator.inputs if i >= 0]) for case, operator in found]


def test_no_search_has_a_tie(unmarked):
    for case, (searched, *_) in uses(unmarked, "ARG_MAX", "ARG_MIN", "TOPK_V2"):
        x = max(case.invocations[0].inputs, key=np.ndim)
        if searched.quantization and x.dtype == np.float32:
            x = searched.quantization.quantize(x, searched.dtype)
        rows = np.sort(np.moveaxis(x, int(case.info.parameters.get("axis", -1)), 0), axis=0)
        assert (rows[1:] != rows[:-1]).all(), case.info.label


def test_no_skip_grams_have_an_order(unmarked):
    for case, _ in uses(unmarked, "SKIP_GRAM"):
        assert len(set(case.invocations[0].outputs[0])) <= 1, case.info.label


def test_weights_and_biases_follow_the_quantization_specification(unmarked):
    for case, (x, weights, *bias) in uses(unmarked, "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        if weights.quantization and weights.dtype != "uint8":
            assert not any(weights.quantization.zero_point), case.info.label
        if x.quantization and bias:
            product = np.multiply(x.quantization.scale, weights.quantization.scale)
            assert np.allclose(bias[0].quantization.scale, product, rtol=1e-6, atol=0), case.info.label
