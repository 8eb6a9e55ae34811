"""Runs a model on LiteRT's interpreter, for confirming cases and for `opzip run`."""

import ctypes
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from ai_edge_litert.interpreter import InterpreterWithCustomOps, OpResolverType

from opzip.model.entries import Entry
from opzip.model.graph import Subgraph
from opzip.runtimes.user_code import Registerer
from opzip.tensors import DTYPES, FLOAT8, PACKED, Array, to_raw, type_name

Kernels = Literal["reference", "optimized", "xnnpack"]

_RESOLVERS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.BUILTIN,
}
NO_KERNEL = ("unresolved custom op", "Select TensorFlow op(s)", "Didn't find op for builtin opcode")


def lacks_kernel(message: str) -> bool:
    """Whether an error of LiteRT's says that it has no kernel for an operator."""
    return any(phrase in message for phrase in NO_KERNEL)


class LoadedModel:
    """A model in an interpreter. LiteRT's refusals come through as RuntimeError or ValueError."""

    def __init__(
        self,
        content: bytes,
        main: Subgraph,
        kernels: Kernels,
        *,
        registerers: Sequence[Registerer] = (),
        delegates: Sequence[Any] = (),
        keep_intermediates: bool = False,
    ) -> None:
        self._main = main
        self._shapes = [main.tensors[index].shape for index in main.inputs]
        self._allocated = False
        self.interpreter = InterpreterWithCustomOps(
            list(registerers),
            model_content=content,
            experimental_op_resolver_type=_RESOLVERS[kernels],
            experimental_delegates=list(delegates),
            experimental_preserve_all_tensors=keep_intermediates,
        )

    def allocate(self, inputs: Sequence[Array]) -> None:
        """Resizes the inputs to these arrays' shapes and prepares the kernels. Doing so resets variable tensors."""
        for index, shape, array in zip(self._main.inputs, self._shapes, inputs, strict=True):
            if array.shape != shape:
                self.interpreter.resize_tensor_input(index, np.array(array.shape, np.int32))
        self.interpreter.allocate_tensors()
        self._shapes, self._allocated = [array.shape for array in inputs], True

    def invoke(self, inputs: Sequence[Array], entry: Entry | None = None) -> list[Array]:
        """One invocation, by default of the main subgraph. State carries over to the next."""
        if entry and entry.number:
            # The runner is not kept, since the interpreter refuses to run while one refers to it.
            outputs = self.interpreter.get_signature_runner(entry.key)(
                **dict(zip(entry.input_keys, inputs, strict=True))
            )
            return [np.asarray(outputs[key]) for key in entry.output_keys]
        if not self._allocated or self._shapes != [array.shape for array in inputs]:
            self.allocate(inputs)
        for index, array in zip(self._main.inputs, inputs, strict=True):
            self._write(index, array)
        self.interpreter.invoke()
        return [self.read(index) for index in self._main.outputs]

    def read(self, index: int) -> Array:
        """A tensor of the main subgraph."""
        name = self._main.tensors[index].dtype
        dtype = DTYPES[name]
        try:
            array = np.asarray(self.interpreter.get_tensor(index))
        except ValueError:
            # get_tensor refuses a tensor with no elements, though the kernel ran.
            shape = next(item["shape"] for item in self.interpreter.get_tensor_details() if item["index"] == index)
            if 0 not in shape:
                raise
            return np.zeros(shape, dtype)
        if name in FLOAT8:  # get_tensor gives their bits
            return array.view(dtype)
        return array.astype(dtype) if name in PACKED else array

    def _write(self, index: int, array: Array) -> None:
        if (name := type_name(array.dtype)) in PACKED or name in FLOAT8:
            # set_tensor takes no float8, and its packing differs between releases, so the bytes go straight in.
            if not array.ndim:
                raise ValueError(f"LiteRT's Python interface does not support a scalar input of type {name}")
            raw = to_raw(array)
            ctypes.memmove(self.interpreter.tensor(index)().ctypes.data, raw, len(raw))
        elif array.dtype == object and not array.ndim:
            # set_tensor copies a scalar's item as it lies in memory, which for an object is a pointer.
            text = array.item()
            self.interpreter.set_tensor(index, np.ndarray((), f"S{len(text)}", text))
        else:
            self.interpreter.set_tensor(index, array)
