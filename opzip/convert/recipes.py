"""Operands of a TensorFlow graph that are declared once, with their data. Feeding and calibration draw from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from opzip.cases.data import random_values
from opzip.tensors import Array, as_array, type_name

_COLLECTION = "opzip_recipes"


@dataclass(frozen=True)
class Recipe:
    tensor: tf.Tensor
    draw: Callable[[], Array] | None  # None for a constant
    first: Array


def drawn_tensor(
    name: str, dtype: Any, draw: Callable[[], Any], *, const: bool = False, dynamic: bool | Sequence[int] = False
) -> tf.Tensor:
    """A placeholder that is fed `draw()`, or a constant that holds it.

    `dynamic` leaves every dimension, or those on the given axes, unknown until run time.
    """
    dtype_name = type_name(dtype)
    first = as_array(draw(), dtype_name)
    graph = tf.compat.v1.get_default_graph()
    # Writing the node here takes a third of the time of tf.constant and placeholder.
    node = tf.compat.v1.NodeDef(name=graph.unique_name(name), op="Const" if const else "Placeholder")
    node.attr["dtype"].type = tf.as_dtype(dtype).as_datatype_enum
    if const and dtype_name != "string" and first.size > 1:
        value = node.attr["value"].tensor
        value.dtype, value.tensor_content = node.attr["dtype"].type, first.tobytes()
        _set_shape(value.tensor_shape, first.shape)
    elif const:
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(first, dtype))
    else:
        unknown = range(first.ndim) if dynamic is True else dynamic or ()
        _set_shape(node.attr["shape"].shape, [-1 if axis in unknown else side for axis, side in enumerate(first.shape)])
    (tensor,) = tf.Operation.from_node_def(node, graph).outputs
    graph.add_to_collection(_COLLECTION, Recipe(tensor, None if const else lambda: as_array(draw(), dtype_name), first))
    return tensor


def _set_shape(proto: Any, sides: Sequence[int]) -> None:
    proto.SetInParent()  # a scalar's shape is empty, not absent
    for side in sides:
        proto.dim.add(size=side)


def random_tensor(
    name: str, dtype: Any, shape: Sequence[int], low: float | None = None, high: float | None = None, **how: Any
) -> tf.Tensor:
    """Uniform values: floats in [-4, 4) and integers in [-100, 100], unless told otherwise."""
    return drawn_tensor(name, dtype, lambda: random_values(dtype, shape, low, high), **how)


def given_tensor(name: str, dtype: Any, values: Any, **how: Any) -> tf.Tensor:
    return drawn_tensor(name, dtype, lambda: values, **how)


def take_recipes(graph: tf.Graph) -> dict[str, Recipe]:
    """By tensor name. They leave the graph, since a SavedModel cannot hold them."""
    recipes = {recipe.tensor.name: recipe for recipe in graph.get_collection(_COLLECTION)}
    graph.clear_collection(_COLLECTION)
    return recipes
