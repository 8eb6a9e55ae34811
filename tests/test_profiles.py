"""Selection by operator, type and profile, for archives and for fuzzing."""

import re
from pathlib import Path

import numpy as np
import pytest
from archives import add_case, max_pool_case, members_of, operator_case, running_sum_case, write_archive, write_members
from export_cases import resized_case
from own_models import Net

from opzip.archive.selection import Criteria, select
from opzip.cli import main
from opzip.errors import UsageError
from opzip.model.graph import Model
from opzip.profiles.reading import read_profile
from opzip.profiles.wanted import Wanted
from opzip.run.results import read_results
from opzip.search.expected import Unfit
from opzip.search.fuzz import Drawing

ROOT = Path(__file__).parent.parent
RELEASED = ROOT / "tests/released/v1/released.zip"


@pytest.fixture
def profile(tmp_path):
    def read(text):
        (tmp_path / "npu.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_profile(tmp_path / "npu.toml")

    return read


def convolution(dtype="float32") -> Model:
    net = Net()
    return net.model(net.conv(net.input("x", (2, 6, 7, 3)), 4, 3, dtype, strideH=2, fusedActivationFunction=1))


@pytest.mark.parametrize(
    ("fits", "breaks", "key"),
    [
        ('operators = ["CONV_2D"]', 'operators = ["ADD"]', "operators"),
        ('types = ["float32"]', 'types = ["int8"]', "types"),
        ('weight_types = ["float32"]', 'weight_types = ["int8"]', "weight_types"),
        ('result_types = ["float32"]', 'result_types = ["int8"]', "result_types"),
        ("ranks = [4]", "ranks = [1, 2, 3]", "ranks"),
        ("max_side = 7", "max_side = 6", "max_side"),
        ("max_elements = 252", "max_elements = 251", "max_elements"),
        ("max_batch = 2", "max_batch = 1", "max_batch"),
        ("max_window = 3", "max_window = 2", "max_window"),
        ("options.strideH = { min = 2 }", "options.strideH = { max = 1 }", "options.strideH"),
        ("options.strideH = [1, 2]", "options.strideH = 1", "options.strideH"),
        ('options.padding = "SAME"', 'options.padding = ["VALID"]', "options.padding"),
        ("ranks = [1]\nlimits.CONV_2D.ranks = [4]", "ranks = [1]\nlimits.ADD.ranks = [4]", "ranks"),
        (
            "limits.CONV_2D.options.strideW = 1",
            "options.strideH = 1\nlimits.CONV_2D.options.strideW = 1",
            "options.strideH",
        ),
    ],
)
def test_each_key_draws_its_line(profile, fits, breaks, key):
    assert [profile(text).first_breach(convolution()) for text in (fits, breaks)] == [None, key]


def test_what_is_refused_or_not_static(profile):
    net = Net()
    fed = net.model(net.op("CONV_2D", net.input("x", (1, 3, 3, 2)), net.input("w", (1, 1, 1, 2)), strideH=1, strideW=1))
    target = profile('static_shapes = true\nrefuses = ["computed_weights", "empty_tensors", "subgraphs"]')
    models = fed, add_case((0, 2)).model, running_sum_case().model, resized_case().model, convolution("float16")
    assert list(map(target.first_breach, models)) == ["refuses", "refuses", "refuses", "static_shapes", None]


def test_indices_and_truths_need_no_type_of_their_own_but_a_cast_does(profile):
    x, target = np.float32([1, 2]), profile('types = ["float32"]')
    assert target.takes(operator_case("LESS", [x, x], [x < x], {}).model)
    assert not target.takes(operator_case("CAST", [x], [np.int32(x)], {}).model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('operators = ["conv2d"]', "operators: there is no operator 'conv2d'. Did you mean CONV_2D?"),
        ('type = ["int8"]', "there is no key 'type'. Did you mean types"),
        ('types = ["INT8"]', "Did you mean int8?"),
        ('types = "int8"', "types must be a list in brackets"),
        ("types = []", "types is empty"),
        ("max_side = true", "max_side must be a whole number"),
        ("max_batch = 0", "max_batch must be 1 or more"),
        (
            "limits.CONV_2D.options.stride_h = 1",
            "limits.CONV_2D.options: there is no option 'stride_h'. Did you mean strideH?",
        ),
        ("limits.ADD.options.strideH = 1", "there is no option 'strideH'"),
        ("options.strideH = { min = 3, max = 2 }", "min is above max"),
        ('options.padding = "same"', "Did you mean SAME?"),
        ('operators = ["ADD"]\nlimits.MUL.ranks = [1]', "MUL is not in `operators`"),
        ('[options]\nstrideH = 1\ntypes = ["int8"]', "`types` does not belong in this table"),
        ('name = "x"', "says nothing"),
        ("ranks = [1", "not valid TOML"),
        ("ranks = [1]".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(profile, text, message):
    with pytest.raises(UsageError, match=rf"npu\.toml.*{re.escape(message)}"):
        profile(text)


def test_the_layout_of_a_file_does_not_count(profile):
    saved = b'\xef\xbb\xbf# mine\r\n\r\ntypes = ["int8"]\r\nranks=[ 4, ]'
    assert profile(saved) == profile('ranks = [4]\ntypes = ["int8"]\n') != profile('ranks = [3]\ntypes = ["int8"]')


def test_the_examples_and_the_manual_are_profiles(profile):
    texts = [path.read_text() for path in sorted(ROOT.glob("examples/profiles/*.toml"))]
    texts += re.findall(r"```toml\n(.*?)```", (ROOT / "docs/targets.md").read_text(), re.DOTALL)
    assert [profile(text).takes(convolution("float16")) for text in texts] == [True, False, False]


@pytest.mark.parametrize("with_index", [True, False])
def test_models_decide_and_labels_do_not(profile, tmp_path, with_index):
    cases = [add_case(), add_case(dtype="int8"), add_case((1, 1, 2), "int8"), max_pool_case()]
    path = write_archive(tmp_path / "a.zip", cases, with_index=with_index)

    def taken(**wanted):
        return [case.position for case in select([path], Criteria(wanted=Wanted(**wanted))).cases]

    assert taken(operators=frozenset({"MAX_POOL_2D"})) == [3]
    assert taken(dtypes=frozenset({"float32"})) == [0, 3]
    assert taken(operators=frozenset({"ADD"}), dtypes=frozenset({"float32"})) == [0]
    assert taken(profile=profile('operators = ["ADD"]\nranks = [2, 4]')) == [0, 1]


def test_a_damaged_case_is_not_selected_away(tmp_path):
    case = add_case()
    path = write_members(tmp_path / "a.zip", members_of([case]) | {f"{case.info.stem}.bin": b"junk"})
    assert select([path], Criteria(wanted=Wanted(dtypes=frozenset({"int8"})))).cases


def test_a_run_of_a_released_archive_records_its_selection(opzip, tmp_path):
    opzip("run", RELEASED, "--dtype=int8", "--budget=1", "--jobs=1", "--json", tmp_path / "r.json")
    run = read_results(tmp_path / "r.json")
    assert [result.dtype for result in run.results] == ["int8"]
    assert run.left_out[0] == "Only the cases in int8 were run."


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--operator=ADD,MULL", "Did you mean MUL"), ("--dtype=flaot32", "float32"), ("--dtype=bool", "1 not of --dtype")],
)
@pytest.mark.parametrize("command", [["run"], ["coverage"], ["export", "--format=c", "--output=out"]])
def test_a_selection_that_is_misspelt_or_empty_is_an_error(command, flag, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*command, str(write_archive(tmp_path / "a.zip", [add_case()])), flag]) == 2
    assert message in capsys.readouterr().err


def test_fuzzed_graphs_keep_to_a_profile(profile):
    target = profile(
        'operators = ["CONV_2D", "ADD", "MEAN", "RESHAPE"]\ntypes = ["int8"]\nranks = [2, 4]\nmax_side = 8\n'
        'options.strideH = 1\noptions.fusedActivationFunction = "NONE"'
    )
    drawing = Drawing.of(0, Wanted(profile=target))
    graphs = [drawing.graph(number) for number in range(12)]
    nodes = [(graph.model.main, op) for graph in graphs for op in graph.model.main.operators]
    results = [main.tensors[op.outputs[0]] for main, op in nodes]
    assert {op.name for _, op in nodes} == target.operators
    assert {(op.option("strideH", 1), op.option("fusedActivationFunction", 0)) for _, op in nodes} == {(1, 0)}
    assert {tensor.dtype for tensor in results} == {"int8"}
    assert max(side for tensor in results for side in tensor.shape) <= 8
    assert {len(main.tensors[op.outputs[0]].shape) for main, op in nodes if op.name == "ADD"} <= {2, 4}
    with pytest.raises(Unfit):
        drawing.expect(convolution(), [np.zeros((2, 6, 7, 3), np.float32)])
    with pytest.raises(UsageError, match="no graphs in bool"):
        Drawing.of(0, Wanted(dtypes=frozenset({"bool"})))
