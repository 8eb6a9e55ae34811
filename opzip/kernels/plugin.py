"""The base of a plug-in for a kernel library."""

import abc
import math
from dataclasses import replace

import numpy as np

from opzip.kernels.view import Layer, Operand, check_model, view_of
from opzip.model.read import read_model
from opzip.plugin import ModelInfo
from opzip.runtimes import Verdict
from opzip.tensors import DTYPES, Array

_GUARD = np.arange(64, dtype=np.uint8) * 29 ^ 0xA5  # no two bytes alike, so that no constant can hide in it


class Kernels(abc.ABC):
    """Subclass it and write `run`. It walks the model, and holds the tensors."""

    @abc.abstractmethod
    def run(self, layer: Layer) -> None:
        """Writes the layer's results into the `data` of its outputs, or raises NotImplementedError."""

    def load(self, model: bytes, info: ModelInfo) -> None:
        self.__under_test = info.under_test
        self.__model, self.__states = read_model(model), dict[int, Array]()
        check_model(self.__model)

    def invoke(self, inputs: list[Array]) -> list[Array]:
        view = view_of(self.__model, [inputs], self.__under_test)
        buffers = {operand: _Guarded(operand) for operand in view.operands}
        states = {i: buffers[item].data for i, item in enumerate(view.operands) if _is_state(item)}
        for number, values in self.__states.items():
            states[number][...] = values
        self.__states = states
        for operand, values in zip(view.inputs, view.stored(inputs), strict=True):
            buffers[operand].data[...] = values

        def filled(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
            return tuple(replace(item, data=buffers[item].data) if item.dtype else item for item in operands)

        for layer in view.layers:
            self.run(replace(layer, inputs=filled(layer.inputs), outputs=filled(layer.outputs)))
            if not all(buffer.is_intact() for buffer in buffers.values()):
                raise Verdict("wrong", f"{layer.name} wrote out of bounds")
        main = self.__model.main
        return [
            buffers[item].data if item.dtype == main.tensors[index].dtype else _dequantized(item, buffers[item].data)
            for item, index in zip(view.outputs, main.outputs, strict=True)
        ]


class _Guarded:
    """A contiguous array between two guards. A kernel that writes nothing leaves a pattern in it."""

    def __init__(self, operand: Operand) -> None:
        dtype, guard = DTYPES[str(operand.dtype)], len(_GUARD)
        self._bytes = np.concatenate([_GUARD, np.resize(_GUARD, math.prod(operand.shape) * dtype.itemsize), _GUARD])
        self.data = self._bytes[guard:-guard].view(dtype).reshape(operand.shape)
        if operand.data is not None:
            self.data[...] = operand.data

    def is_intact(self) -> bool:
        return self._bytes[: len(_GUARD)].tobytes() == self._bytes[-len(_GUARD) :].tobytes() == _GUARD.tobytes()


def _is_state(operand: Operand) -> bool:
    return operand.data is not None and not operand.is_constant


def _dequantized(operand: Operand, stored: Array) -> Array:
    return np.asarray((stored.astype(np.float32) - operand.zero_point[0]) * np.float32(operand.scale[0]))
