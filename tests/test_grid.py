import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opzip.cases.data import create_scalar_data, create_tensor_data, seed_streams
from opzip.cases.grid import OMITTED, Grids, Parameters, fresh_copy
from opzip.cases.labels import Namer, describe
from opzip.errors import UsageError
from opzip.tensors import DTYPES, type_name

values = st.recursive(st.integers(-3, 3) | st.booleans() | st.none() | st.text(max_size=300), st.lists, max_leaves=4)
grids = st.lists(st.dictionaries(st.sampled_from("abcd"), st.lists(values, min_size=1, max_size=3)), max_size=3)


def points(test_parameters):
    grid = Grids(test_parameters)
    return [grid.point(index) for index in range(grid.size)]


@given(grids)
def test_points_are_the_cartesian_products_in_order(test_parameters):
    products = [
        dict(zip(grid, row, strict=True)) for grid in test_parameters for row in itertools.product(*grid.values())
    ]
    assert points(test_parameters) == products


@given(grids)
def test_distinct_points_get_distinct_labels_and_safe_stems(test_parameters):
    namer = Namer("set")
    names = [namer.name(point) for point in points(test_parameters)]
    kept = [(label, stem) for label, stem, repeated in names if not repeated]
    assert len(kept) == len({repr(sorted(point.items())) for point in points(test_parameters)})
    assert len({label for label, _ in kept}) == len({stem.lower() for _, stem in kept}) == len(kept)
    for label, stem in kept:
        assert label.split() == [label]
        assert label.count("/") == stem.count("/") == 1
        assert len(f"{stem}_tests.txt".encode()) - len("set/") <= 255


@given(
    st.recursive(
        st.integers() | st.floats() | st.none(),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.tuples(inner, inner),
        max_leaves=6,
    )
)
def test_a_value_is_described_as_upstream_does(value):
    assert describe(value) == repr(value).replace(" ", "")


def test_coupled_axes_and_omitted_values():
    assert points([{("a", "b"): [(1, 2), (3, OMITTED)], "c": [0]}]) == [{"a": 1, "b": 2, "c": 0}, {"a": 3, "c": 0}]


@pytest.mark.parametrize("grid", [{("a", "b"): [(1,)]}, {"a": 3}, {"a": [1], ("a", "b"): [(1, 2)]}, {1: [1]}, "a"])
def test_malformed_grids_are_refused(grid):
    with pytest.raises(UsageError):
        Grids([grid])


def test_a_callback_cannot_change_the_grid():
    point = {"shape": ([1, 2], np.zeros(2))}
    copy = fresh_copy(point)
    copy["shape"][0].append(3)
    copy["shape"][1][0] = 1
    assert describe(point) == "{'shape':([1,2],array([0.,0.]))}"


def test_parameters_note_what_was_read():
    parameters = Parameters({"a": 1, "b": 2, "c": 3})
    assert (parameters["a"], parameters.get("b"), parameters.unread) == (1, 2, {"c"})
    assert {**parameters}["c"] == 3
    assert not parameters.unread


@pytest.mark.parametrize("dtype", DTYPES)
def test_data_has_its_type_and_follows_the_seed(dtype):
    def draw(seed):
        seed_streams(seed, "label")
        return create_tensor_data(dtype, [5, 8])

    assert (type_name(draw(0).dtype), draw(0).shape, create_scalar_data(dtype).shape) == (dtype, (5, 8), ())
    assert draw(0).tolist() == draw(0).tolist() != draw(1).tolist()


def test_an_integer_maximum_is_inclusive():
    assert set(create_tensor_data(np.int8, 200, 125, 127).tolist()) == {125, 126, 127}
