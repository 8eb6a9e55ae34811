"""Parameter grids: checked when declared, and indexed without being expanded."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from opzip.cases.labels import describe
from opzip.errors import UsageError

Axis = tuple[tuple[str, ...], Sequence[Any]]  # keys, and a row of values for them at each step


class _Omitted:
    def __repr__(self) -> str:
        return "OMITTED"


OMITTED: Any = _Omitted()  # a value that leaves its key out of the grid point, and so out of the label


class Parameters(dict[str, Any]):
    """One grid point. It notes which keys were read, since a parameter that nothing reads only repeats cases."""

    def __init__(self, *values: Any, **named: Any) -> None:
        """Takes what `dict` does, since tf.function and tf.nest rebuild a mapping through its type."""
        super().__init__(*values, **named)
        self.unread = set(self)

    def __getitem__(self, key: str) -> Any:
        self.unread.discard(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.unread.discard(key)
        return super().get(key, default)

    def __iter__(self) -> Iterator[str]:  # defining it makes `**parameters` go through __getitem__
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain dict, and counts as reading every key."""
        return dict, (dict(self),)

    def pop(self, key: str, *default: Any) -> Any:
        self.unread.discard(key)
        return super().pop(key, *default)

    def items(self) -> Any:
        self.unread.clear()
        return super().items()

    def values(self) -> Any:
        self.unread.clear()
        return super().values()


class Grids:
    """The points of a list of grids, each the Cartesian product of its axes, with the last axis fastest."""

    def __init__(self, test_parameters: Any) -> None:
        is_one = isinstance(test_parameters, Mapping) or not isinstance(test_parameters, Iterable)
        grids = [test_parameters] if is_one else list(test_parameters)
        if not all(isinstance(grid, Mapping) for grid in grids):
            raise UsageError("test_parameters must be a list of dicts, each mapping a name to a list of values.")
        self._grids = [checked_axes(grid) for grid in grids]
        self.empty_axes = [", ".join(keys) for axes in self._grids for keys, rows in axes if not rows]

    @property
    def size(self) -> int:
        return sum(map(_size, self._grids))

    def point(self, index: int) -> dict[str, Any]:
        for axes in self._grids:
            if index < (size := _size(axes)):
                break
            index -= size
        else:
            raise IndexError(index)
        point: dict[str, Any] = {}
        for keys, rows in axes:
            size //= len(rows)
            row = rows[index // size % len(rows)]
            point.update(zip(keys, row if len(keys) > 1 else (row,), strict=True))
        return {key: value for key, value in point.items() if value is not OMITTED}

    def keep_for_tf_ptq(self) -> None:
        """Keeps the grids that quantize, each now both quantized to int8 and not."""
        replaced = {"fully_quantize": [True, False], "quant_16x8": [False], "tf_ptq": [True]}
        self._grids = [
            [*_without(axes, {*replaced, "integer_io", "dynamic_range_quantize"}), *checked_axes(replaced)]
            for axes in self._grids
            if any(value is True for value in _column(axes, "fully_quantize"))
        ]


def fresh_copy(value: Any) -> Any:
    """A copy that a callback may change without reaching the next case."""
    if type(value) in (list, tuple):
        return type(value)([fresh_copy(item) for item in value])
    if type(value) is dict:
        return {key: fresh_copy(item) for key, item in value.items()}
    return value.copy() if hasattr(value, "__array_interface__") and not isinstance(value, type) else value


def _size(axes: list[Axis]) -> int:
    return math.prod([len(rows) for _, rows in axes])


def _column(axes: list[Axis], key: str) -> list[Any]:
    return [row[keys.index(key)] if len(keys) > 1 else row for keys, rows in axes if key in keys for row in rows]


def _without(axes: list[Axis], dropped: set[str]) -> Iterator[Axis]:
    for keys, _ in axes:
        if kept := tuple(key for key in keys if key not in dropped):
            columns = [_column(axes, key) for key in kept]
            rows = zip(*columns, strict=True) if len(kept) > 1 else columns[0]
            yield kept, list({describe(row, exact=True): row for row in rows}.values())


def checked_axes(grid: Mapping[Any, Any]) -> list[Axis]:
    axes = [_axis(name, values) for name, values in grid.items()]
    keys = [key for axis_keys, _ in axes for key in axis_keys]
    if repeated := {key for key in keys if keys.count(key) > 1}:
        raise UsageError(f"The parameter {min(repeated)} is on two axes of one grid. Keep one.")
    return axes


def _axis(name: Any, values: Any) -> Axis:
    keys = name if isinstance(name, tuple) else (name,)
    if not all(isinstance(key, str) for key in keys) or (isinstance(name, tuple) and len(name) < 2):
        raise UsageError(f"The axis {name!r} must be named by a string, or by a tuple of two or more.")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise UsageError(f"The axis {name!r} is {values!r}, not a list of values. Write [{values!r}].")
    if isinstance(values, set | frozenset):
        values = sorted(values, key=describe)
    rows = values if isinstance(values, range) else list(values)
    if len(keys) > 1:
        for row in rows:
            if not isinstance(row, tuple | list) or len(row) != len(keys):
                raise UsageError(f"The coupled axis {name!r} needs {len(keys)} values in each row, but has {row!r}.")
    return keys, rows
