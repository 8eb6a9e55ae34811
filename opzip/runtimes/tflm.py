"""TFLite Micro, through its Python package."""

import ctypes
import math
import os
import re
from collections.abc import Iterator

import numpy as np
import tflite_micro

from opzip.archive.index import Case
from opzip.runtimes import REFUSAL, Runtime, RuntimeSpec, Verdict, load_registerer, refuse_types
from opzip.tensors import DTYPES, Array

_LACKING = frozenset({"string", "int4", "bfloat16"})
# Room for the widest type and a scratch buffer as large. Pages that nobody touches cost nothing.
_ARENA_BYTES, _ARENA_BYTES_PER_ELEMENT = 1 << 20, 32


class Adapter(Runtime):
    # Many kernels refuse a type, a rank or scales per channel by a failed assertion.
    refusal = re.compile(
        rf"{REFUSAL}|Didn't find op|Failed to get registration|\bonly\b.*(support|accept)|requires float"
        r"|(->|\.|_)type\b.* (!=|was not true)|NOTYPE|NumDimensions\(\w+\) <|should not exceed|scale->size == 1"
        r"|kMaxInputNum|Node MIRROR_PAD .* failed to invoke"  # which fails, silently, only for a type
        # An LSTM must have exactly the four gates' weights, as matrices, among 24 operands.
        r"|internal_tensors_\[i\] [=!]= nullptr|lstm\w*\.cc:\d+ (node->inputs|tensor->dims)->size != ",
        re.IGNORECASE,
    )

    def __init__(self, spec: RuntimeSpec) -> None:
        if spec.registerers:  # kernels call its helpers, such as GetEvalInput
            ctypes.CDLL(tflite_micro.runtime._runtime.__file__, os.RTLD_GLOBAL)
        self._registerers = [load_registerer(reference, spec.folder) for reference in spec.registerers]
        self.version = tflite_micro.__version__

    def run(self, case: Case) -> Iterator[list[Array]]:
        refuse_types(case, _LACKING, "TFLite Micro's Python interface")
        _require_static_shapes(case)
        elements = sum(math.prod(tensor.shape) for graph in case.model.subgraphs for tensor in graph.tensors)
        arena_size = _ARENA_BYTES + 8 * len(case.content) + _ARENA_BYTES_PER_ELEMENT * elements
        interpreter = tflite_micro.runtime.Interpreter.from_bytes(case.content, self._registerers, arena_size)
        for invocation in case.invocations:
            # The package refuses to copy a tensor with no elements, in either direction.
            for position, array in enumerate(invocation.inputs):
                if array.size:
                    interpreter.set_input(array, position)
            if status := interpreter.invoke():
                raise RuntimeError(f"invoke returned status {status}")
            yield [
                np.zeros(tensor.shape, DTYPES[tensor.dtype])
                if 0 in tensor.shape
                else np.asarray(interpreter.get_output(position))
                for position, tensor in enumerate(case.info.outputs)
            ]

    def explain(self, error: BaseException, log: str) -> Verdict:
        """The exception only says which step failed. The reason is the first thing printed."""
        verdict = super().explain(error, log)
        return Verdict(verdict.status, f"{verdict.message.rstrip('.')}: {log.splitlines()[0]}") if log else verdict


def _require_static_shapes(case: Case) -> None:
    """Memory is planned, unchecked, from the shapes in the model, which are placeholders where they can vary."""
    main, info = case.model.main, case.info
    ends = main.inputs + main.outputs
    for index, end in zip(ends, info.inputs + info.outputs, strict=True):
        if main.tensors[index].shape != end.shape:
            shapes = f"{list(main.tensors[index].shape)} in the model and {list(end.shape)} at run time"
            raise Verdict("unsupported", f"TFLite Micro has static shapes only, and {end.name} is {shapes}")
    if any(-1 in (main.tensors[index].shape_signature or ()) for index in main.inputs):
        return  # the placeholders follow from the inputs' own, which are right
    for graph in case.model.subgraphs:
        for index, tensor in enumerate(graph.tensors):
            if -1 in (tensor.shape_signature or ()) and not (graph is main and index in ends):
                raise Verdict("unsupported", f"TFLite Micro has static shapes only, and that of {tensor.name} varies")
