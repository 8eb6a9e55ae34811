"""Unquantized operands of every type, the regions that StableHLO applies to them, and custom ops' type options."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

import zip_test_utils as z

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*FLOATS, *INTEGERS, "bool"]
# For kernels that copy elements unread: every width, and the types that models most often hold.
COPIED = ["float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"]
# On booleans, NumPy's sum and product are OR and AND, as StableHLO's are.
FUNCTIONS: dict[str, np.ufunc] = {
    "ADD": np.add,
    "MULTIPLY": np.multiply,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "AND": np.bitwise_and,
}


def wide_operand(
    name: str, dtype: str, shape: Sequence[int], function: str = "", terms: int = 2, **more: Any
) -> z.Operand:
    """Integers as large as they can be if the sum or product of `terms` must not overflow, which is unspecified."""
    if dtype not in INTEGERS:
        return z.random_operand(name, dtype, shape, **more)
    low, high = z.integer_limits(dtype)
    reach = {"ADD": high // terms, "MULTIPLY": int(high ** (1 / terms) - 0.01)}.get(function, high)
    if function == "MULTIPLY" and terms > 2 and not low:  # of so few values, most products would hold a zero
        low = 1
    return z.random_operand(name, dtype, shape, max(low, -reach), reach, **more)


def scalar_body(operator: str | None, dtype: str, returned: int = 1) -> z.Body:
    """A region of two scalars that applies the operator, or with none returns one of them."""
    pair = [z.result(name, dtype, []) for name in ("old", "new")]
    if operator is None:
        return z.Body(pair, [pair[returned]], [])
    combined = z.result("combined", dtype, [])
    return z.Body(pair, [combined], [z.Node(operator, pair, [combined])])


def typed_by_option(values: z.Array, custom_options: Any, key: str) -> z.Array:
    """The values, if they have the type that the custom op's option names."""
    dtype = z.type_name(values.dtype)
    if custom_options[key] != getattr(TensorType, dtype.upper()):
        raise ValueError(f"The custom option {key} is {custom_options[key]}, which is not the schema's {dtype}.")
    return values
