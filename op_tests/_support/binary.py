"""Grids and data that the sets of arithmetic on two operands share."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

import zip_test_utils as z
from op_tests._support import pairs
from op_tests._support.common import BROADCASTS, Grid
from op_tests._support.pairs import FEW_PAIRS, PAIRS, SHAPES, every_pair, signed, whole_range

FUSED = {"RELU": tf.nn.relu, "RELU_N1_TO_1": lambda x: tf.maximum(-1.0, tf.minimum(x, 1.0)), "RELU6": tf.nn.relu6}
FLOAT: Grid = {"dtype": [tf.float32]}
SPECIAL: Grid = {**FLOAT, "values": ["special"]}
# Products of these still fit, and those of int32 and int64 are past what a float of their width holds exactly.
REACH = {tf.int16: 180, tf.int32: 46_000, tf.uint32: 65_535, tf.int64: 3_000_000_000}
KINDS = [*FEW_PAIRS, BROADCASTS[1], BROADCASTS[3], *BROADCASTS[-2:], pairs.EMPTY_PAIRS[1]]


def usual_grids(types: Sequence[tf.DType], modes: Sequence[str] = ()) -> list[Grid]:
    """Every shape in float32, and the kinds of broadcast for each further type and each pairs.quantization mode."""
    grids = [
        {"dtype": types[:1], SHAPES: PAIRS + pairs.EDGE_PAIRS + pairs.CHANNEL_PAIRS},
        {"dtype": types[:1], SHAPES: [PAIRS[0], PAIRS[3], PAIRS[4]], "const": ["a", "b"]},
        {"dtype": types[:1], SHAPES: [PAIRS[0], PAIRS[3], PAIRS[5], PAIRS[7], *pairs.EMPTY_PAIRS], "dynamic": [True]},
    ]
    if types[1:]:
        grids.append({"dtype": types[1:], SHAPES: [*FEW_PAIRS, PAIRS[1], PAIRS[7]]})
    if modes:
        grids.append({**FLOAT, **z.quantized(*modes), SHAPES: [*FEW_PAIRS, PAIRS[3], PAIRS[4]]})
        grids.append({**FLOAT, **z.quantized(*modes), SHAPES: [PAIRS[3]], "const": ["b"]})
    return grids


def terms(p: z.Parameters) -> list[z.Array]:
    dtype = p["dtype"]
    if p.get("values") == "special":
        return every_pair(z.special_values(dtype), z.special_values(dtype))
    reach = REACH.get(dtype, 5)
    return [z.random_values(dtype, p[shape], -reach, reach) for shape in SHAPES]


def fractions(p: z.Parameters) -> list[z.Array]:
    """Divisors stay clear of zero."""
    dtype = p["dtype"]
    if p.get("values") == "special":
        values = z.special_values(dtype)
        return every_pair(values, values[values != 0])
    if dtype.is_integer:
        return [whole_range(dtype, p["shape_a"]), signed(dtype, p["shape_b"], 2, 11)]
    return [signed(dtype, p["shape_a"], 0.1, 8), signed(dtype, p["shape_b"], 0.5, 4)]


def converted_set(
    options: z.Options,
    operator: Any,
    function: Callable[..., tf.Tensor],
    grids: list[Grid],
    draw: pairs.Draw,
) -> None:
    """The `operator` may be several, or a function that lists a point's. A point's `activation` must be fused."""

    def build_graph(p: z.Parameters) -> z.Graph:
        operands = pairs.operand_pair(p, draw)
        return operands, [FUSED.get(p.get("activation"), lambda x: x)(function(*operands))]

    def fused(p: z.Parameters) -> list[str] | None:
        return [p["activation"]] if "activation" in p else None

    expected_ops = operator if callable(operator) else operator.split()
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=expected_ops, absent_ops=fused)


def direct_model(
    p: z.Parameters, operator: str, draw: pairs.Draw, scales: Sequence[Any] = ({},) * 3, **fields: Any
) -> z.DirectModel:
    """With the quantization of a, b and the result, and the operator's options."""
    y = z.result("y", p.get("output_dtype", p["dtype"]), **scales[2])
    chosen = z.builtin_options(**fields) if fields else None
    return z.single_operator(operator, pairs.direct_pair(p, draw, scales), [y], options=chosen)


def any_values(p: z.Parameters) -> list[z.Array]:
    if p.get("values") == "special":
        return every_pair(*[pairs.ordered_specials(p["dtype"])] * 2)
    return [whole_range(p["dtype"], p[shape]) for shape in SHAPES]
