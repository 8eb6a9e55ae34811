"""Tensor lists, which the converter lowers to tensors with one more axis, and updates of a slice."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import NUMBERS
from op_tests._support.state import QUANTIZED, STORED_TYPES, data_operand, scaling

_ops = tf.raw_ops
_TYPES = [*NUMBERS, tf.bool]
_LIST = {"dtype": [tf.float32], "length": [4], "element": [[2, 3]]}
_ELEMENTS = [[], [5], [3, 1, 2], [2, 3, 1, 2]]


def _grids(dtypes: list[tf.DType], axes: dict[Any, Any]) -> list[dict[Any, Any]]:
    """Each type, each rank of element, and a length that is known only at run time."""
    aspects: list[dict[str, Any]] = [{"dtype": dtypes}, {"element": _ELEMENTS}, {"dynamic": [True]}]
    return [{**_LIST, **axes, **aspect} for aspect in aspects]


def _on_list(operation: Callable[[z.Parameters, tf.Tensor], z.Graph]) -> Callable[[z.Parameters], z.Graph]:
    """`operation` gets the list, and gives its own further inputs and the outputs."""

    def build_graph(p: z.Parameters) -> z.Graph:
        x = z.random_tensor("x", p["dtype"], [p["length"], *p["element"]], dynamic=[0] * p.get("dynamic", False))
        inputs, outputs = operation(p, _ops.TensorListFromTensor(tensor=x, element_shape=_element_shape(p)))
        return [x, *inputs], outputs

    return build_graph


def _element_shape(p: z.Parameters) -> tf.Tensor:
    return tf.constant(p["element"], tf.int32)


def _stack(p: z.Parameters, items: tf.Tensor) -> tf.Tensor:
    return _ops.TensorListStack(input_handle=items, element_shape=_element_shape(p), element_dtype=p["dtype"])


def _get(p: z.Parameters, items: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    shape = _element_shape(p)
    return _ops.TensorListGetItem(input_handle=items, index=index, element_shape=shape, element_dtype=p["dtype"])


def _set_item(p: z.Parameters, items: tf.Tensor) -> z.Graph:
    index = z.given_tensor("index", tf.int32, p["index"], const=p["const_index"])
    item = z.random_tensor("item", p["dtype"], p["element"])
    return [index, item], [_stack(p, _ops.TensorListSetItem(input_handle=items, index=index, item=item))]


_POSITIONS = {("index", "const_index"): [(0, False), (2, False), (3, False), (1, True)]}


@z.register_make_test_function()
def make_tensor_list_get_item_tests(options: z.Options) -> None:
    """The first, a middle and the last item."""

    def get_item(p: z.Parameters, items: tf.Tensor) -> z.Graph:
        index = z.given_tensor("index", tf.int32, p["index"], const=p["const_index"])
        return [index], [_get(p, items, index)]

    grids = _grids(NUMBERS, _POSITIONS)
    z.make_zip_of_tests(options, grids, _on_list(get_item), expected_ops=["GATHER"])


@z.register_make_test_function()
def make_tensor_list_set_item_tests(options: z.Options) -> None:
    """Replacing an item by joining the slices around it, one of which is empty at either end."""
    z.make_zip_of_tests(options, _grids(_TYPES, _POSITIONS), _on_list(_set_item), expected_ops=["CONCATENATION"])


@z.register_make_test_function()
def make_dynamic_update_slice_tests(options: z.Options) -> None:
    """Replacing an item of a list in one operator."""
    options.enable_dynamic_update_slice = True
    z.make_zip_of_tests(options, _grids(_TYPES, _POSITIONS), _on_list(_set_item), expected_ops=["DYNAMIC_UPDATE_SLICE"])


@z.register_make_test_function()
def make_tensor_list_concat_tests(options: z.Options) -> None:
    """Joining the items along their first axis, which moves no data."""

    def concat(p: z.Parameters, items: tf.Tensor) -> z.Graph:
        shape, no_sizes = _element_shape(p), tf.constant([], tf.int64)
        joined = _ops.TensorListConcatV2(
            input_handle=items, element_shape=shape, leading_dims=no_sizes, element_dtype=p["dtype"]
        )
        return [], [joined.tensor]

    grids = [{**_LIST, "dtype": [tf.float32, tf.int32, tf.bool], "length": [1, 4]}, {**_LIST, "element": _ELEMENTS[1:]}]
    z.make_zip_of_tests(options, grids, _on_list(concat), expected_ops=["RESHAPE"])


@z.register_make_test_function()
def make_tensor_list_length_tests(options: z.Options) -> None:
    """A known length folds to a constant, and another is read from the shape."""
    z.make_zip_of_tests(
        options,
        [
            {"dtype": _TYPES, "length": [4], "element": [[2, 3]], "dynamic": [False, True]},
            {**_LIST, "length": [0, 1, 7], "element": [[], [5]], "dynamic": [True]},
        ],
        _on_list(lambda _, items: ([], [_ops.TensorListLength(input_handle=items)])),
        expected_ops=lambda p: ["SHAPE"] * p["dynamic"],
    )


@z.register_make_test_function()
def make_tensor_list_resize_tests(options: z.Options) -> None:
    """Cutting a list, and extending it with zeros. A size that is fed chooses between the two at run time."""

    def resize(p: z.Parameters, items: tf.Tensor) -> z.Graph:
        size = z.given_tensor("size", tf.int32, p["size"], const=p["const_size"])
        return [size], [_stack(p, _ops.TensorListResize(input_handle=items, size=size))]

    def expected_ops(p: z.Parameters) -> list[str]:
        if p["const_size"] and not p.get("dynamic"):
            return ["SLICE" if p["size"] < p["length"] else "CONCATENATION"]
        return ["IF", "SLICE", "CONCATENATION"]

    sizes = {("size", "const_size"): [(3, True), (6, True), (3, False), (7, False)]}
    grids = [*_grids(NUMBERS, sizes), {**_LIST, "size": [0, 4], "const_size": [False]}]
    z.make_zip_of_tests(options, grids, _on_list(resize), expected_ops=expected_ops)


@z.register_make_test_function()
def make_tensor_list_dynamic_shape_tests(options: z.Options) -> None:
    """A loop fills a list, whose items' shape was not declared, with running sums of another list."""

    def running_sums(p: z.Parameters, items: tf.Tensor) -> z.Graph:
        length = _ops.TensorListLength(input_handle=items)
        empty = _ops.TensorListReserve(element_shape=-1, num_elements=length, element_dtype=p["dtype"])
        start = _get(p, items, 0)

        def step(i: tf.Tensor, total: tf.Tensor, sums: tf.Tensor) -> list[tf.Tensor]:
            total += _get(p, items, i)
            return [i + 1, total, _ops.TensorListSetItem(input_handle=sums, index=i, item=total)]

        return [], [_stack(p, tf.while_loop(lambda i, *_: i < length, step, [0, start, empty])[2])]

    grids = _grids(NUMBERS, {"length": [1, 5]})
    z.make_zip_of_tests(options, grids, _on_list(running_sums), expected_ops=["WHILE"])


@z.register_make_test_function()
def make_dynamic_update_slice_direct_tests(options: z.Options) -> None:
    """Each type and rank, with starts that are clamped so that the update fits."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        x = data_operand("x", p, dynamic=p.get("dynamic", False), const=p.get("const") == "x")
        update = data_operand("update", p, p["update"], const=p.get("const") == "update")
        start = z.given_operand("start", p.get("index_dtype", "int32"), p["start"], const=p.get("const") == "start")
        y = z.result("y", p["dtype"], **scaling(p), dynamic=p.get("dynamic", False))
        return z.single_operator("DYNAMIC_UPDATE_SLICE", [x, update, start], [y])

    inside: dict[Any, Any] = {("shape", "update", "start"): [([3, 4, 5], [2, 2, 3], [1, 1, 1])]}
    geometry = [
        ([9], [4], [3]),
        ([4, 5], [2, 3], [-1, 9]),
        ([4, 5], [2, 3], [3, -(2**31)]),
        ([4, 5], [4, 1], [0, 2**31 - 1]),
        ([4, 5], [4, 5], [1, 2]),
        ([4, 5], [0, 3], [1, 1]),
        ([1, 7, 2, 8], [1, 1, 2, 8], [0, 5, 0, 0]),  # one token into a key-value cache
        ([2, 3, 2, 3, 4], [1, 2, 2, 2, 2], [1, 1, 0, 0, 2]),
        ([2, 3, 1, 2, 3, 3], [2, 2, 1, 1, 2, 1], [0, 1, 0, 1, 1, 2]),
    ]
    grids = [
        {"dtype": [*STORED_TYPES, "int4"], "index_dtype": ["int32", "int64"], **inside},
        {**QUANTIZED, **inside},
        {"dtype": ["float32", "int8", "int4"], ("shape", "update", "start"): geometry},
        {"dtype": ["float32"], "const": ["x", "update", "start"], **inside},
        {"dtype": ["float32"], "dynamic": [True], **inside},
        # Cut to 32 bits, these would be inside.
        {"dtype": ["float32"], "index_dtype": ["int64"], "shape": [[5, 6]], "update": [[2, 3]]}
        | {"start": [[2**32 + 1, 1 - 2**32]]},
    ]
    z.make_zip_of_models(options, grids, build_model)
