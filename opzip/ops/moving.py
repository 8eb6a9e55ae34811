"""What the operators that move values share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opzip.ops.accuracy import MOVES, Accuracy
from opzip.ops.call import Call, Raw
from opzip.ops.record import SHAPE, STORED, Record, Role, define
from opzip.ops.spread import rising
from opzip.tensors import INTEGERS, Array


def define_mover(
    name: str,
    move: Callable[..., Any],
    options: str | None,
    roles: Sequence[Role] = (STORED, SHAPE),
    accuracy: Accuracy = MOVES,
    same_quantization: bool = True,
    **rest: Any,
) -> None:
    """`move` gets the data as they are stored, unless scales differ, when only the real values can be kept."""

    def reference(op: Call, *operands: Any) -> Any:
        output = op.outputs[0]
        if not output.quantization or output.dtype not in INTEGERS:
            return move(op, *operands)
        data = {at: tensor for at, tensor in enumerate(op.inputs) if tensor and record.role(at) is STORED}
        scales = {tensor.quantization for tensor in (*data.values(), *op.outputs)}
        if None in scales or (len(scales) == 1 and len(output.quantization.scale) == 1):
            moved = move(op, *operands)
            return list(map(Raw, moved)) if isinstance(moved, list) else Raw(moved)
        return move(op, *(data[at].quantization.dequantize(x) if at in data else x for at, x in enumerate(operands)))

    record = Record(
        name, reference, accuracy, roles, options, same_quantization=same_quantization, spread=rising, **rest
    )
    define(record)


def filled(op: Call, shape: Sequence[int], like: Array, value: Array | None = None) -> Array:
    """A new array that holds the value, or by default what stands for a real zero among the values of `like`."""
    if value is not None:
        return np.full(shape, value.reshape(()), like.dtype)
    quantization = op.outputs[0].quantization
    # Floats are real values, unless the scale is shared: they are then the ends of a range, in steps.
    is_shared = op.dtype() in INTEGERS and op.inputs[0].quantization == quantization
    if quantization and (like.dtype.kind != "f" or (is_shared and len(quantization.scale) == 1)):
        return np.full(shape, quantization.zero_point[0], like.dtype)
    return np.full(shape, b"" if like.dtype == object else 0, like.dtype)


def axis_of(axis: Any, rank: int) -> int:
    """A negative axis counts from the end."""
    number: int = axis if isinstance(axis, int) else axis.item()
    if not -rank <= number < rank:
        raise ValueError(f"there is no axis {number} at rank {rank}")
    return number % rank


def checked(indices: Array, sides: Any) -> Array:
    """No index counts from the end."""
    if ((indices < 0) | (indices >= sides)).any():
        raise ValueError(f"an index is outside {sides}")
    return indices


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def rank_of(op: Call) -> int:
    return len(op.inputs[0].shape)
