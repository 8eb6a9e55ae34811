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
    if const:
        recipe = Recipe(tf.constant(first, tf.as_dtype(dtype), name=name), None, first)
    else:
        unknown = range(first.ndim) if dynamic is True else dynamic or ()
        shape = [None if axis in unknown else side for axis, side in enumerate(first.shape)]
        recipe = Recipe(tf.compat.v1.placeholder(dtype, shape, name), lambda: as_array(draw(), dtype_name), first)
    recipe.tensor.graph.add_to_collection(_COLLECTION, recipe)
    return recipe.tensor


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
