"""The real numbers that a tensor's stored values stand for."""

import numpy as np

from opzip.model.graph import ABSENT, Blockwise, Subgraph, Tensor
from opzip.tensors import COMPLEX, INTEGERS, Array


def real_values(graph: Subgraph, tensor: Tensor, stored: Array) -> Array:
    """In float64, or complex128. Raises ValueError if the tensor's quantization does not fit `stored`."""
    if blocks := tensor.blockwise:
        if blocks.multi_axis is not None:
            raise ValueError(f"{tensor.name} has multi-axis quantization, whose layout the schema leaves open")
        real = stored.astype(np.float64)
        if blocks.zero_points != ABSENT:
            real -= _per_element(graph.tensors[blocks.zero_points], blocks, stored.shape)
        real *= _per_element(graph.tensors[blocks.scales], blocks, stored.shape)
        return real
    if tensor.quantization and tensor.dtype in INTEGERS:  # kernels ignore a scale on floats
        return tensor.quantization.dequantize(stored)
    return stored.astype(np.complex128 if tensor.dtype in COMPLEX else np.float64, copy=False)


def _per_element(parameter: Tensor, blocks: Blockwise, shape: tuple[int, ...]) -> Array:
    """Scales or zero points, each repeated over its block, in a shape that broadcasts to `shape`."""
    values = parameter.constant()
    if values is None:
        raise ValueError(f"{parameter.name} holds blockwise scales or zero points, but is not a constant")
    extents = blocks.block_shape or (*[1] * (len(shape) - 1), blocks.block_size)
    if len(extents) != len(shape) or any(size < 1 or side % size for side, size in zip(shape, extents, strict=True)):
        raise ValueError(f"blocks of {list(extents)} do not divide the shape {list(shape)}")
    grid = [side // size for side, size in zip(shape, extents, strict=True)]
    if not blocks.block_shape and values.size == np.prod(grid):
        values = values.reshape(grid)  # kernels read them in row-major order, whatever their shape
    if values.ndim != len(grid) or any(has not in (1, needs) for has, needs in zip(values.shape, grid, strict=True)):
        raise ValueError(f"{parameter.name} has the shape {list(values.shape)}, for {grid} blocks")
    for axis, size in enumerate(extents):
        if size > 1 and values.shape[axis] > 1:
            values = values.repeat(size, axis)
    return values.astype(np.float64)
