"""The window that a convolution or a pool slides over a channels-last image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding
from numpy.lib.stride_tricks import as_strided

from opzip.ops.call import Call
from opzip.tensors import Array


@dataclass(frozen=True)
class Window:
    size: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    is_padded: bool

    @classmethod
    def of(cls, op: Call, size: Sequence[int]) -> "Window":
        """With a builtin's strides, dilations and padding."""
        fields, axes = vars(op.options), "DHW"[-len(size) :]
        strides = [fields[f"stride{axis}"] for axis in axes]
        dilations = [fields.get(f"dilation{axis}Factor", 1) for axis in axes]
        return cls(size, strides, dilations, fields["padding"] == Padding.SAME)

    def place(self, sides: Sequence[int]) -> list[tuple[int, int, int]]:
        """For each side: how many windows there are, and the padding before and after. An odd one goes after."""
        places = []
        for side, size, stride, dilation in zip(sides, self.size, self.strides, self.dilations, strict=True):
            span = (size - 1) * dilation + 1
            if min(size, stride, dilation) < 1 or not (self.is_padded or side + stride >= span):
                raise ValueError(f"{self} does not fit an image of {list(sides)}")
            count = -(-side // stride) if self.is_padded else (side - span) // stride + 1
            padding = max(0, (count - 1) * stride + span - side) if self.is_padded else 0
            places.append((count, padding // 2, padding - padding // 2))
        return places

    def gather(self, x: Array, fill: Any = 0) -> Array:
        """A view of every window, as [batch, *position, *size, channel]."""
        counts, before, after = zip(*self.place(x.shape[1:-1]), strict=True)
        if any(after):
            image, sides = x, x.shape[1:-1]
            x = np.full([len(x), *map(sum, zip(before, sides, after, strict=True)), x.shape[-1]], fill, x.dtype)
            x[_box(before, sides, [1] * len(sides))] = image
        batch, *pixel, channel = x.strides
        steps = [a * b for a, b in zip([*self.strides, *self.dilations], pixel * 2, strict=True)]
        return as_strided(x, (len(x), *counts, *self.size, x.shape[-1]), (batch, *steps, channel), writeable=False)

    def scatter(self, copies: Array, sides: Sequence[int]) -> Array:
        """The transpose of `gather`: adds up windows, as it lays them out, in an image of these sides."""
        counts, before, after = zip(*self.place(sides), strict=True)
        if counts != copies.shape[1 : 1 + len(sides)]:
            raise ValueError(f"an image of {list(sides)} has {list(counts)} windows, which is not the input's size")
        total = np.zeros([len(copies), *map(sum, zip(before, sides, after, strict=True)), copies.shape[-1]])
        for tap in np.ndindex(*self.size):
            start = [index * dilation for index, dilation in zip(tap, self.dilations, strict=True)]
            total[_box(start, counts, self.strides)] += copies[(..., *tap, slice(None))]
        return total[_box(before, sides, [1] * len(sides))]


def _box(starts: Sequence[int], counts: Sequence[int], steps: Sequence[int]) -> tuple[slice, ...]:
    sides = zip(starts, counts, steps, strict=True)
    return slice(None), *(slice(start, start + count * step, step) for start, count, step in sides)
