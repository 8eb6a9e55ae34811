"""What the sets that hold values across rounds and invocations share."""

import itertools
from typing import Any

import zip_test_utils as z
from op_tests._support.common import SCALED_TYPES
from op_tests._support.plain_operands import COPIED

STORED_TYPES = [*COPIED, "bfloat16", "float64", "uint32"]
QUANTIZED = {("dtype", "zero_point"): SCALED_TYPES}
SHAPE = [2, 5]


def scaling(p: z.Parameters) -> dict[str, Any]:
    return {"scale": 0.03, "zero_point": p["zero_point"]} if "zero_point" in p else {}


def data_operand(name: str, p: z.Parameters, shape: Any = None, **more: Any) -> z.Operand:
    return z.random_operand(name, p["dtype"], p.get("shape", SHAPE) if shape is None else shape, **scaling(p), **more)


def data_result(name: str, p: z.Parameters) -> z.Operand:
    return z.result(name, p["dtype"], p.get("shape", SHAPE), **scaling(p))


def in_turn(name: str, dtype: str, values: list[Any], **more: Any) -> z.Operand:
    """Each invocation gets the next value."""
    return z.drawn_operand(name, dtype, itertools.cycle(values).__next__, **more)


def countdown(
    inputs: list[z.Operand], outputs: list[z.Operand], p: z.Parameters, body: Any, counter: Any = ()
) -> z.Node:
    """The last of the values counts down to zero. `body(values)` gives the others' next values, and its nodes."""

    def arguments() -> list[z.Operand]:
        return [*(data_result(f"value_{i}", p) for i in range(len(inputs) - 1)), z.result("left", "int32", counter)]

    zero, one = (z.given_operand(f"constant_{value}", "int32", value, const=True) for value in (0, 1))
    tested, more = arguments(), z.result("more", "bool", counter)
    condition = z.Body(tested, [more], [z.Node("GREATER", [tested[-1], zero], [more])])
    before, fewer = arguments(), z.result("fewer", "int32", counter)
    after, nodes = body(before[:-1])
    step = z.Body(before, [*after, fewer], [*nodes, z.Node("SUB", [before[-1], one], [fewer], z.builtin_options())])
    loop = z.builtin_options(condSubgraphIndex=condition, bodySubgraphIndex=step)
    return z.Node("WHILE", inputs, [*outputs, z.result("none_left", "int32", counter)], loop)
