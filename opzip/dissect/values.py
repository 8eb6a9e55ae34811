"""Random values that suit a tensor of a user's model."""

from collections.abc import Sequence

import numpy as np

from opzip.model.graph import Tensor
from opzip.reference.ranges import is_quantized
from opzip.tensors import COMPLEX, INEXACT, Array, as_array, integer_limits

Span = tuple[float, float]

SIGNED, POSITIVE = (-1.0, 1.0), (0.05, 1.0)
_BLOCKS = 7  # along each side of an image
_DIGITS = 0, 9


def draw(generator: np.random.Generator, tensor: Tensor, shape: Sequence[int], span: Span | None = None) -> Array:
    """`span` holds both its ends. A quantized tensor fills its range, or the positive part of it."""
    dtype = tensor.dtype
    if dtype == "bool":
        return np.asarray(generator.random(shape) < 0.5)
    if dtype == "string":
        return as_array(np.asarray(generator.integers(1000, size=shape)).astype(str), dtype)
    if dtype in INEXACT:
        low, high = span or SIGNED
        real, imaginary = (low + (high - low) * _picture(generator, shape) for _ in range(2))
        return as_array(real + 1j * imaginary if dtype in COMPLEX else real, dtype)
    lowest, highest = integer_limits(dtype)
    if tensor.quantization and span == POSITIVE:
        lowest = min(highest, max(tensor.quantization.zero_point, default=0) + 1)
    if is_quantized(tensor) or (not span and highest <= 255):  # such as pixels
        return as_array(np.floor(lowest + (highest + 1 - lowest) * _picture(generator, shape)).astype(np.int64), dtype)
    low, high = span or _DIGITS
    return as_array(generator.integers(max(int(low), lowest), min(int(high), highest) + 1, shape), dtype)


def _picture(generator: np.random.Generator, shape: Sequence[int]) -> Array:
    """In [0, 1). An image gets coarse blocks under its noise, since noise alone is pooled away to a constant."""
    noise = np.asarray(generator.random(shape))
    if len(shape) != 4 or min(shape[1:3]) < 2 * _BLOCKS:
        return noise
    blocks = generator.random((shape[0], _BLOCKS, _BLOCKS, shape[3]))
    rows, columns = (np.arange(side) * _BLOCKS // side for side in shape[1:3])
    return np.asarray(0.7 * blocks[:, rows][:, :, columns] + 0.3 * noise)
