import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opzip.cases.covering import covering
from opzip.cases.grid import OMITTED, Grids
from opzip.errors import UsageError

sizes = st.lists(st.integers(1, 4), min_size=1, max_size=6)


def points(grid):
    grids = Grids(grid)
    return [grids.point(index) for index in range(grids.size)]


def grid_of(sizes):
    return {f"axis{axis}": [f"{axis}.{value}" for value in range(size)] for axis, size in enumerate(sizes)}


@given(sizes, st.integers(1, 3))
def test_every_combination_occurs_and_no_point_repeats(sizes, strength):
    grid = grid_of(sizes)
    design = points(covering(grid, strength))
    for keys in itertools.combinations(grid, min(strength, len(grid))):
        assert {tuple(point[key] for key in keys) for point in design} == set(itertools.product(*map(grid.get, keys)))
    assert len({tuple(point.values()) for point in design}) == len(design)


@given(sizes)
def test_a_design_of_pairs_is_at_most_twice_the_least_possible(sizes):
    assert len(points(covering(grid_of(sizes)))) <= 2 * math.prod(sorted(sizes)[-2:])


def test_coupled_axes_stay_coupled_and_a_design_crosses_with_other_axes():
    design = covering({("a", "b"): [(1, 2), (3, 4)], "c": [5, OMITTED], "d": [6, 7], "e": [8, 9]})
    crossed = points(design | {"f": [0, 1]})
    assert {(point["a"], point["b"], point.get("c"), point["f"]) for point in crossed} == {
        (*pair, c, f) for pair in [(1, 2), (3, 4)] for c in (5, None) for f in (0, 1)
    }


def test_an_empty_axis_is_still_reported():
    assert Grids(covering({"a": [1, 2], "b": [], "c": [3]})).empty_axes == ["b"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [(([{"a": [1]}],), "one grid"), (({"a": [1]}, 0), "how many axes"), (({"a": "text"},), "not a list")],
)
def test_bad_arguments_are_refused(arguments, advice):
    with pytest.raises(UsageError, match=advice):
        covering(*arguments)
