"""Operators that read or write where a tensor of indices says."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support import movers as m
from op_tests._support.common import INT8_MODES, Grid

_INDEX_TYPES = "int32 int64 int16"
_GATHERS = m.Geometry(
    ("shape", "indices_shape", "axis", "batch_dims"),
    [([3, 6, 4], [5], 1, 0), ([2, 3, 7, 2], [2, 4], 2, 1)],
    [
        ([37], [9], 0, 0),
        ([7], [], 0, 0),
        ([5, 17], [2, 3], 0, 0),
        ([3, 4, 5], [], -2, 0),
        ([300, 2], [6], 0, 0),  # indices that need more than a byte
        *(([4, 3, 5, 6], [4], axis, 0) for axis in (0, 1, 2, 3, -1, -4)),
        ([3, 7], [3, 4], 1, 1),
        ([3, 7, 2], [3], 1, 1),
        ([2, 3, 5, 2], [2, 3, 4], 2, 2),
        ([2, 3, 5], [2, 3, 4], -1, -1),
        ([2, 3, 2, 4, 2], [2, 2], 3, 0),
    ],
    [([4, 3], [0], 0, 0), ([4, 3], [2, 0], 1, 0), ([0, 3], [2], 1, 0)],
)
_VECTOR_GATHERS = m.Geometry(_GATHERS.keys, [([7], [9], 0, 0)], [([9], [2, 3], 0, 0), ([7], [], 0, 0)])
# Each index names a place in the first `depth` axes.
_PLACES = m.Geometry(
    ("shape", "indices_shape", "depth"),
    [([4, 5, 3], [7], 2), ([7, 2, 3], [2, 2], 1)],
    [
        ([37], [9], 1),
        ([5, 17], [3], 1),
        ([5, 6], [2, 4], 2),
        ([3, 4, 5], [11], 3),
        ([2, 3, 4, 2], [2, 1, 3], 3),
        ([2, 3, 4, 5], [6], 4),
        ([300, 2], [6], 1),
        ([2, 3, 2, 4, 2], [4], 2),
    ],
    [([4, 3], [0], 1)],
)
_ND_GATHERS = _PLACES.plus(rows=[([4, 5, 3], [], 2), ([4, 5], [], 2)])
_SPARSE = m.Geometry(
    ("shape", "indices_shape", "one_value"),
    [([4, 5, 3], [9, 3], False), ([17], [6], True)],
    [
        ([17], [6], False),
        ([17], [6, 1], False),
        ([5], [], True),
        ([3, 7], [5, 2], True),
        ([3, 4], [12, 2], False),  # every place
        ([300, 2], [6, 2], False),
        ([2, 3, 4, 5], [11, 4], False),
    ],
    [([3, 4], [0, 2], False)],
)
_ONE_HOTS = m.Geometry(
    ("shape", "depth", "axis"),
    [([3, 4], 5, 1), ([9], 7, -1)],
    [
        ([], 5, 0),
        ([6], 1, -1),
        ([4], 300, -1),
        ([5], 5, 0),
        *(([2, 3, 4], 5, axis) for axis in range(-1, 4)),
        ([2, 1, 3, 2], 4, 2),
    ],
    [([0], 3, -1), ([2, 0], 3, 0), ([3], 0, -1)],
)


def _spanning(shape: Sequence[int], last: int, also: Sequence[int] = ()) -> z.Array:
    """Indices in no order, which hold both ends of their range, repeats and `also`, as far as there is room."""
    count = math.prod(shape)
    values = [last, 0, *also, last // 2, last // 2, *np.random.randint(0, max(last, 0) + 1, count)]
    return np.random.permutation(values[:count]).reshape(shape)


def _places(sides: Sequence[int], shape: Sequence[int], repeats: bool = False) -> z.Array:
    """Coordinates in no order, the last place among them. With `repeats`, each comes up to three times."""
    every = np.array(list(np.ndindex(*sides)), int)
    chosen = np.append(-1, np.random.permutation(len(every) - 1))
    count = math.prod(shape)
    chosen = np.resize(chosen[: max(2, -(-count // 3))] if repeats else chosen, count)
    return every[np.random.permutation(chosen)].reshape(*shape, len(sides))


def _gather_indices(p: z.Parameters) -> z.Array:
    return _spanning(p["indices_shape"], p["shape"][p["axis"]] - 1)


def _nd_indices(p: z.Parameters) -> z.Array:
    return _places(p["shape"][: p["depth"]], p["indices_shape"], p.get("repeats", False))


def _updates(p: z.Parameters) -> dict[str, Any]:
    # A quarter of the range, so that a sum of repeats does not overflow.
    return {"shape": [*p["indices_shape"], *p["shape"][p["depth"] :]], "name": "updates", "share": 0.25}


def _no_indices(p: z.Parameters) -> str | None:
    return "no index names a place" if 0 in p["indices_shape"] else None


def _each_index_type(types: str) -> Grid:
    """Gathering kernels are instantiated for each pair of a data type and an index type."""
    return {"dtype": types.split(), "index_dtype": ["int64", "int16"], "const": [False]}


def _gather_graph(p: z.Parameters) -> z.Graph:
    x, indices = m.data(p, const=p.get("const_table", False)), m.index(p, "indices", _gather_indices(p))
    return [x, indices], [tf.raw_ops.GatherV2(params=x, indices=indices, axis=p["axis"], batch_dims=p["batch_dims"])]


@z.register_make_test_function()
def make_gather_tests(options: z.Options) -> None:
    """GATHER along each axis, with batch dimensions, and with indices of ranks 0 to 3."""
    grids = m.graph_grids(_GATHERS, f"{m.BYTES} int16 bool", _INDEX_TYPES)
    strings: Grid = {"dtype": [tf.string], "index_dtype": _INDEX_TYPES.split(), "const": [False]}
    grids.append(strings | _VECTOR_GATHERS.axis())  # LiteRT gathers strings only from a vector
    z.make_zip_of_tests(options, grids, _gather_graph, expected_ops=["GATHER"])


@z.register_make_test_function()
def make_gather_with_constant_tests(options: z.Options) -> None:
    """GATHER from a constant table. With constant indices too it is folded, and only its user is left."""

    def build_folded(p: z.Parameters) -> z.Graph:
        _, (rows,) = _gather_graph(p)
        x = z.random_tensor("other", p["dtype"], rows.shape.as_list())
        return [x], [x + rows]

    table: Grid = {"dtype": [tf.float32], "const_table": [True], "index_dtype": ["int32"]} | _GATHERS.axis()
    fed = table | {"const": [False], "index_dtype": ["int32", "int64"]}
    embedding = fed | _GATHERS.axis(([64, 17], [2, 5], 0, 0)) | z.quantized("float", "dynamic")
    grids = [fed | {"dtype": [tf.int32]}, fed | z.quantized("float", "int8", "int8_io"), embedding]
    z.make_zip_of_tests(options, grids, _gather_graph, expected_ops=["GATHER"])
    folded = table | {"const": [True]} | _GATHERS.axis(_GATHERS.baseline[0], *_GATHERS.rows[:4])
    z.make_zip_of_tests(options, [folded], build_folded, expected_ops=["ADD"], absent_ops=["GATHER"])


@z.register_make_test_function()
def make_gather_direct_tests(options: z.Options) -> None:
    """GATHER in every type of data and of indices."""
    build = m.model("GATHER", _gather_indices, axis="axis", batchDims="batch_dims")
    grids = m.model_grids(_GATHERS, f"{m.BYTES} bool float16 bfloat16 int4", _INDEX_TYPES)
    strings: Grid = {"dtype": ["string"], "values": [z.OMITTED, "special"], "index_dtype": ["int32"], "const": [True]}
    grids += [
        _each_index_type("float16 bfloat16 int4") | _GATHERS.axis(_GATHERS.baseline[0]),
        strings | _VECTOR_GATHERS.axis(*_VECTOR_GATHERS.baseline, *_VECTOR_GATHERS.rows),
    ]
    z.make_zip_of_models(options, grids, build)


@z.register_make_test_function()
def make_gather_nd_tests(options: z.Options) -> None:
    """GATHER_ND of elements and of slices."""
    build = m.graph(lambda x, indices: tf.raw_ops.GatherNd(params=x, indices=indices), _nd_indices)
    grids = m.graph_grids(_ND_GATHERS, f"{m.BYTES} int16 bool string", _INDEX_TYPES, INT8_MODES)
    grids.append(grids[0] | _PLACES.axis() | {"repeats": [True]})
    z.make_zip_of_tests(options, grids, build, expected_ops=["GATHER_ND"])


@z.register_make_test_function()
def make_gather_nd_direct_tests(options: z.Options) -> None:
    """GATHER_ND in every type of data and of indices."""
    build = m.model("GATHER_ND", _nd_indices)
    grids = m.model_grids(_ND_GATHERS, f"{m.BYTES} bool string float16 bfloat16", _INDEX_TYPES)
    grids.append(_each_index_type("float16 bfloat16") | _PLACES.axis(_PLACES.baseline[0]))
    whole = _PLACES.axis(([2, 3], [4], 0)) | {"dtype": ["float32"], "index_dtype": ["int32"], "const": [False]}
    z.make_zip_of_models(options, [*grids, whole], build)


def _exact_unless_summed(p: z.Parameters) -> z.Tolerance | None:
    return None if "repeats" in p else z.EXACT


@z.register_make_test_function()
def make_scatter_nd_tests(options: z.Options) -> None:
    """SCATTER_ND of elements and of slices. Updates to one place add up."""

    def build(p: z.Parameters) -> z.Graph:
        inputs = [m.index(p, "indices", _nd_indices(p)), m.data(p, **_updates(p)), m.index(p, "shape")]
        return inputs, [tf.scatter_nd(*inputs)]

    grids = m.graph_grids(_PLACES, f"{m.BYTES} bool", modes=())
    grids += [grids[0] | {"repeats": [True]}, grids[1] | _PLACES.axis(_PLACES.baseline[0]) | {"repeats": [True]}]
    claims: Any = {"tolerance": _exact_unless_summed, "constant_output": _no_indices}
    z.make_zip_of_tests(options, grids, build, expected_ops=["SCATTER_ND"], **claims)


def _tensor_scatter(options: z.Options, function: Callable[..., Any], types: str) -> None:
    def build(p: z.Parameters) -> z.Graph:
        inputs = [m.data(p, share=0.25), m.index(p, "indices", _nd_indices(p)), m.data(p, **_updates(p))]
        return inputs, [function(*inputs)]

    # The converter masks by multiplying, which would turn an infinity into NaN.
    geometry = m.Geometry(_PLACES.keys, _PLACES.baseline, _PLACES.rows)
    grids = [grid for grid in m.graph_grids(geometry, types, modes=()) if not {"values", "dynamic"} & set(grid)]
    z.make_zip_of_tests(options, grids, build, expected_ops=["SCATTER_ND"])


@z.register_make_test_function()
def make_tensor_scatter_add_tests(options: z.Options) -> None:
    """Adding to some places of a tensor, which the converter builds from SCATTER_ND and arithmetic."""
    _tensor_scatter(options, tf.tensor_scatter_nd_add, m.PLAIN)


@z.register_make_test_function()
def make_tensor_scatter_update_tests(options: z.Options) -> None:
    """Replacing some places of a tensor, which the converter builds from SCATTER_ND and arithmetic."""
    _tensor_scatter(options, tf.tensor_scatter_nd_update, f"{m.PLAIN} bool")


def _sparse_operands(p: z.Parameters) -> tuple[z.Array, list[int]]:
    """Indices in ascending order, as TensorFlow demands, and the values' shape."""
    count = p["indices_shape"][:1]
    places = np.unique(_places(p["shape"], count or [1]), axis=0)
    return places.reshape(p["indices_shape"]), [] if p["one_value"] else count


def _default_value(p: z.Parameters) -> int:
    """Far from the middle of the range, where a lone value is drawn."""
    return p.get("default", 3 if "uint" in z.type_name(p["dtype"]) else -101)


@z.register_make_test_function()
def make_sparse_to_dense_tests(options: z.Options) -> None:
    """SPARSE_TO_DENSE at ranks 1 to 4, with one value for all places and one for each."""

    def build(p: z.Parameters) -> z.Graph:
        places, values_shape = _sparse_operands(p)
        default = z.given_tensor("default", p["dtype"], _default_value(p), const=p["const"])
        inputs = [m.index(p, "indices", places), m.index(p, "shape"), m.data(p, values_shape), default]
        names = ("sparse_indices", "output_shape", "sparse_values", "default_value")
        return inputs, [tf.raw_ops.SparseToDense(**dict(zip(names, inputs, strict=True)))]

    grids = m.graph_grids(_SPARSE, m.BYTES, "int32 int64", modes=())
    grids.append(grids[0] | _SPARSE.axis() | {"default": [0]})
    z.make_zip_of_tests(options, grids, build, expected_ops=["SPARSE_TO_DENSE"], constant_output=_no_indices)


@z.register_make_test_function()
def make_sparse_to_dense_direct_tests(options: z.Options) -> None:
    """SPARSE_TO_DENSE in every type, with indices in no order."""

    def build(p: z.Parameters) -> z.DirectModel:
        places, values_shape = _sparse_operands(p)
        indices = m.index_operand(p, "indices", np.random.permutation(places) if places.ndim else places)
        default = m.given_data_operand(p, "default", _default_value(p))
        inputs = [indices, m.index_operand(p, "shape"), m.data_operand(p, values_shape), default]
        return m.moved(p, "SPARSE_TO_DENSE", inputs, validateIndices=False)

    grids = m.model_grids(_SPARSE, m.BYTES, "int32 int64", "uint8 int8")
    z.make_zip_of_models(options, grids, build, constant_output=_no_indices)


def _hot_indices(p: z.Parameters) -> z.Array:
    """An index out of range turns nothing on: -1 does not count from the end."""
    return _spanning(p["shape"], p["depth"] - 1, [p.get("outside", -1), p["depth"]])


@z.register_make_test_function()
def make_one_hot_tests(options: z.Options) -> None:
    """ONE_HOT along each axis, with indices out of range and values other than 0 and 1."""

    def build(p: z.Parameters) -> z.Graph:
        indices = z.given_tensor("indices", p["index_dtype"], _hot_indices(p), dynamic=p.get("dynamic", False))
        depth = z.given_tensor("depth", tf.int32, p["depth"], const=p["const"])
        pair = p.get("on_off") or m.payload(p, [2])
        on, off = (
            z.given_tensor(name, p["dtype"], pair[at], const=p["const"]) for at, name in enumerate(["on", "off"])
        )
        return [indices, depth, on, off], [tf.one_hot(indices, depth, on, off, p["axis"])]

    grids = m.graph_grids(_ONE_HOTS, f"{m.BYTES} bool", "int32 int64", modes=())
    grids.append(grids[0] | _ONE_HOTS.axis() | {"on_off": [[1, 0]]})
    wide: Grid = {"index_dtype": ["int64"], "const": [True], "outside": [2**32 + 1]}
    wide = grids[-1] | _ONE_HOTS.axis(([6], 4, -1)) | wide
    z.make_zip_of_tests(options, [*grids, wide], build, expected_ops=["ONE_HOT"])
