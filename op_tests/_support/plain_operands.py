"""Unquantized operands of every type, and the regions that StableHLO applies to them."""

from collections.abc import Sequence
from typing import Any

import zip_test_utils as z

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*FLOATS, *INTEGERS, "bool"]
# For kernels that copy elements unread: every width, and the types that models most often hold.
COPIED = ["float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"]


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


def scalar_body(operator: str, dtype: str) -> z.Body:
    """A region of two scalars that applies the operator. KEEP returns the first of them, and REPLACE the second."""
    pair = [z.result(name, dtype, []) for name in ("old", "new")]
    if operator in ("KEEP", "REPLACE"):
        return z.Body(pair, [pair[operator == "REPLACE"]], [])
    combined = z.result("combined", dtype, [])
    return z.Body(pair, [combined], [z.Node(operator, pair, [combined])])
