"""SLICE and STRIDED_SLICE."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import zip_test_utils as z
from op_tests._support import movers as m
from op_tests._support.common import Grid

_SLICES = m.Geometry(
    ("shape", "begin", "size"),
    [([3, 5, 4, 6], [1, 2, 0, 1], [2, 3, 3, 4]), ([7, 9], [2, 1], [-1, 7])],
    [
        ([37], [3], [33]),
        ([9], [8], [-1]),
        ([4, 17], [1, 0], [2, -1]),  # whole rows, which are one copy
        ([6, 5], [0, 3], [6, 1]),
        ([3, 4, 5], [2, 3, 4], [1, 1, 1]),
        ([3, 4, 5], [1, 1, 2], [-1, -1, -1]),
        ([1, 6, 5, 3], [0, 1, 2, 0], [1, 4, 2, 3]),
        ([1, 2, 3, 33], [0, 0, 0, 16], [1, 2, 3, 17]),
        ([4, 2, 3, 2], [3, 0, 0, 0], [1, 2, 3, 2]),
        ([3, 2, 4, 3, 5], [1, 1, 1, 0, 2], [2, 1, -1, 2, 3]),
    ],
    [([3, 4], [0, 0], [-1, -1]), ([3, 4], [1, 2], [2, 0]), ([3, 4], [3, 0], [-1, 4]), ([0, 4], [0, 1], [0, 2])],
)
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_BOUNDS = ("begin", "end", "strides")
_INT32_MAX = 2**31 - 1


def _row(*shape_and_bounds: Sequence[int], **flags: int) -> tuple[Any, ...]:
    return *shape_and_bounds, *(flags.get(name, z.OMITTED) for name in (*_MASKS, "offset"))


# A masked bound holds a value that would give another result, so that ignoring the mask shows.
_STRIDED = m.Geometry(
    ("shape", *_BOUNDS, *_MASKS, "offset"),
    [
        _row([5, 3, 6, 7], [2, 1, -1, 1], [5, 2, 3, 6], [2, 1, -1, 2], begin_mask=1, end_mask=4, shrink_axis_mask=2),
        _row([3, 2, 4, 7], [1, 0, 0, 6], [3, 1, 1, 0], [1, 1, 1, -2], ellipsis_mask=4, new_axis_mask=2),
    ],
    [
        _row([37], [1], [36], [3]),
        _row([37], [-2], [2], [-5]),
        _row([6, 7], [1, 0], [6, 7], [7, 3]),  # a stride longer than the side
        _row([6, 7], [-100, 100], [100, -100], [2, -3]),
        _row([6, 7], [1, _INT32_MAX], [_INT32_MAX, -_INT32_MAX], [2, -2]),  # how exporters write "to the end"
        _row([6, 7], [2, 2], [4, 4], [-1, -1], begin_mask=3, end_mask=3),
        _row([6, 7], [4, 4], [1, 6], [-2, 2], begin_mask=3),
        _row([6, 7], [4, 1], [2, 3], [-2, 2], end_mask=3),
        _row([6, 7], [-1, 0], [0, 7], [1, 2], shrink_axis_mask=1),  # x[-1], whose end is before its begin
        _row([3, 4, 5], [2, -3, 4], [3, -2, 5], [1, 1, 1], shrink_axis_mask=7),
        _row([3, 4, 5], [0, 0, -2], [3, 4, -1], [2, 1, 1], shrink_axis_mask=4),
        _row([5, 3, 4], [1], [5], [2]),  # fewer bounds than axes
        _row([3, 4, 5], [0, 4], [0, 0], [1, -2], ellipsis_mask=1),
        _row([5, 4], [0, 0, 1, 0], [0, 5, 4, 0], [1, 2, 2, 1], new_axis_mask=9),
        _row([1, 8, 6, 3], [0, 1, 0, 0], [1, 8, 6, 3], [1, 2, 2, 1]),
        _row([1, 3, 4, 3], [0, 0, 0, 2], [1, 3, 4, 0], [1, 1, 1, -1], end_mask=8),
        _row([2, 3, 2, 33], [0, 0, 0, 1], [2, 3, 2, 18], [1, 2, 1, 1]),
        _row([3, 2, 4, 3, 5], [0, 1, 3, 1, 0], [3, 2, 0, 3, 5], [2, 1, -2, 1, 3]),
    ],
    [
        _row([4, 5], [0, 0], [4, 5], [1, 1]),
        _row([4, 5], [1, 2], [3, 5], [1, 1]),  # a plain slice
        _row([4, 5], [3, 0], [1, 5], [1, 2]),
        _row([4, 5], [0, 2], [4, 2], [1, -1]),
        _row([0, 5], [0, 0], [1, 5], [1, 2]),
    ],
)
_NUMPY_STYLE = [
    ([7], "::-1"),
    ([9], "-2:1:-3"),
    ([5, 6], "::2,-1"),
    ([5, 6], "-1,::-2"),
    ([5, 6], "None,1::2"),
    ([5, 6], "::-2,None,::3"),
    ([5, 6], "3,-4"),
    ([5, 6], "...,::4,None"),
    ([5, 6], "1::2,...,::-1"),
    ([3, 4, 5], "...,1"),
    ([3, 4, 5], "-2,..."),
    ([3, 4, 5], "1,None,...,::2"),
    ([3, 4, 5], "None,...,None,-1"),
    ([3, 4, 5], ":,-9:9:3"),
    ([2, 3, 4, 5], "1,...,3:0:-1"),
    ([2, 3, 4, 5], ":,::2,1::2,:"),
    ([2, 3, 4, 5], "0,None,2,None,::-1"),
    ([2, 3, 2, 4, 3], "...,1:,::-2"),
    ([2, 3, 2, 4, 3], "-1,::2,...,0"),
]


def _parse(spec: str) -> tuple[Any, ...]:
    """What Python makes of `x[spec]`."""

    def item(text: str) -> Any:
        if ":" in text:
            return slice(*(int(bound) if bound else None for bound in text.split(":")))
        return None if text == "None" else ... if text == "..." else int(text)

    return tuple(map(item, spec.split(",")))


def _strided_graph(p: z.Parameters) -> z.Graph:
    inputs = [m.data(p), *(m.index(p, name) for name in _BOUNDS)]
    return inputs, [tf.strided_slice(*inputs, **{mask: p.get(mask, 0) for mask in _MASKS})]


@z.register_make_test_function()
def make_slice_tests(options: z.Options) -> None:
    """SLICE at ranks 1 to 5, with sizes of -1 and empty results."""
    grids = m.graph_grids(_SLICES, f"{m.BYTES} uint32 bool string", "int32 int64")
    z.make_zip_of_tests(options, grids, m.graph(tf.slice, "begin", "size"), expected_ops=["SLICE"])


@z.register_make_test_function()
def make_slice_direct_tests(options: z.Options) -> None:
    """SLICE in every type."""
    grids = m.model_grids(_SLICES, f"{m.ANY_WIDTH} string int4", "int32 int64")
    z.make_zip_of_models(options, grids, m.model("SLICE", "begin", "size"))


@z.register_make_test_function()
def make_strided_slice_tests(options: z.Options) -> None:
    """STRIDED_SLICE with each mask, strides of both signs, and bounds beyond the ends."""
    grids = m.graph_grids(_STRIDED, f"{m.BYTES} int16 uint32 bool string")
    z.make_zip_of_tests(options, grids, _strided_graph, expected_ops=["STRIDED_SLICE"])


@z.register_make_test_function()
def make_strided_slice_direct_tests(options: z.Options) -> None:
    """STRIDED_SLICE in every type, with the masks that the converter rewrites and with ends given as offsets."""

    def build(p: z.Parameters) -> z.DirectModel:
        fields = ("beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask")
        masks = {field: p.get(mask, 0) for field, mask in zip(fields, _MASKS, strict=True)}
        inputs = [m.data_operand(p), *(m.index_operand(p, name) for name in _BOUNDS)]
        return m.moved(p, "STRIDED_SLICE", inputs, offset=p.get("offset", False), **masks)

    geometry = _STRIDED.plus(
        [_row([9, 12], [2, 3], [5, 8], [1, 2], offset=True)], [_row([9, 12], [7, 1], [-4, 6], [-1, 3], offset=True)]
    )
    floats: Grid = {"dtype": ["float32"], "index_dtype": ["int32"], "const": [True]}
    grids = [*m.model_grids(geometry, f"{m.ANY_WIDTH} string"), floats | geometry.axis(*geometry.rows)]
    no_axis = floats | geometry.axis(_row([5, 4], [0, 0, 3], [5, 0, 0], [2, 1, -1], ellipsis_mask=2))
    offsets = floats | geometry.axis(_row([4, 3, 6], [0, 2], [0, 3], [1, 1], ellipsis_mask=1, offset=True))
    z.make_zip_of_models(options, [*grids, no_axis, offsets], build)


@z.register_make_test_function()
def make_strided_slice_1d_exhaustive_tests(options: z.Options) -> None:
    """Every begin and end from before the start of a vector to past its end, in both directions and under each mask."""
    places = [[place] for place in range(-4, 5)]
    vector: Grid = {"dtype": [tf.float32], "shape": [[3]], "index_dtype": ["int32"], "const": [False]}
    strided = vector | {"strides": [[-2], [-1], [1], [2]]}
    shrunk = [([place], [place + 1]) for place in range(-3, 3)]
    grids = [
        strided | {"begin": places, "end": places},
        strided | {"begin": [[1]], "end": places, "begin_mask": [1]},
        strided | {"begin": places, "end": [[1]], "end_mask": [1]},
        strided | {"begin": [[1]], "end": [[1]], "begin_mask": [1], "end_mask": [1]},
        vector | {("begin", "end"): shrunk, "strides": [[1]], "shrink_axis_mask": [1]},
    ]
    z.make_zip_of_tests(options, grids, _strided_graph, expected_ops=["STRIDED_SLICE"])


@z.register_make_test_function()
def make_strided_slice_np_style_tests(options: z.Options) -> None:
    """Python's subscripts: new axes, ellipses and single indices together."""

    def build(p: z.Parameters) -> z.Graph:
        x = m.data(p)
        return [x], [x[_parse(p["spec"])]]

    specs: Grid = {"dtype": [tf.float32], ("shape", "spec"): _NUMPY_STYLE}
    # The converter adds no axis to a tensor of unknown shape.
    resizable: Grid = {("shape", "spec"): [row for row in _NUMPY_STYLE if "None" not in row[1]], "dynamic": [True]}
    grids = [specs | z.quantized("float", "int8_io"), specs | resizable]
    z.make_zip_of_tests(options, grids, build, expected_ops=["STRIDED_SLICE"])


@z.register_make_test_function()
def make_shape_to_strided_slice_tests(options: z.Options) -> None:
    """Part of a shape that is known only at run time."""

    def build(p: z.Parameters) -> z.Graph:
        x = m.data(p, dynamic=p["unknown_axes"])
        return [x], [tf.shape(x, p["out_type"])[_parse(p["spec"])]]

    base: Grid = {"dtype": [tf.float32], "shape": [[5, 2, 4, 3]], "spec": ["0", "-2", "::2", "::-1"]}
    grids = [
        base | {"unknown_axes": [[0, 2], [0, 1, 2, 3]], "out_type": [tf.int32, tf.int64]},
        base | {"unknown_axes": [[0, 2]], "out_type": [tf.int32]} | z.quantized("int8_io"),
    ]
    z.make_zip_of_tests(options, grids, build, expected_ops=["SHAPE", "STRIDED_SLICE"])


@z.register_make_test_function()
def make_resolve_constant_strided_slice_tests(options: z.Options) -> None:
    """A slice of a constant is folded, which leaves only the ADD that uses it."""

    def build(p: z.Parameters) -> z.Graph:
        part = z.random_tensor("table", p["dtype"], [4, 5, 6], const=True)[_parse(p["spec"])]
        x = z.random_tensor("x", p["dtype"], part.shape.as_list())
        return [x], [x + part]

    grids = [{"dtype": [tf.float32, tf.int32], "spec": ["1:3", "::-2,1::2", "-1,...,::4", "2,None,:,-3"]}]
    z.make_zip_of_tests(options, grids, build, expected_ops=["ADD"], absent_ops=["STRIDED_SLICE", "SLICE"])
