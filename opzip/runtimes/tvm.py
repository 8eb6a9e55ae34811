"""Apache TVM: its Relax front end for TFLite, compiled by LLVM for this processor."""

import importlib.metadata
import re
import traceback
from typing import Any

import numpy as np
import tflite
import tvm
from tvm import relax
from tvm.relax.frontend.tflite import from_tflite

from opzip.runtimes import REFUSAL, Runtime, RuntimeFailure, Verdict, Workload, refuse_types
from opzip.tensors import COMPLEX, FLOAT8, PACKED, Array

_LACKING = frozenset({"string", *COMPLEX, *PACKED, *FLOAT8})


class Adapter(Runtime):
    refusal = re.compile(rf"{REFUSAL}|NotImplemented|likely to have dynamic range quantization", re.IGNORECASE)
    version = importlib.metadata.version("apache-tvm")
    _machine: Any = None

    def load(self, workload: Workload) -> None:
        refuse_types(workload, _LACKING, "TVM")
        shapes = {tensor.name: tensor.shape for tensor in workload.inputs}
        module = from_tflite(tflite.Model.GetRootAs(workload.content), shapes)
        self._machine = relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())

    def invoke(self, inputs: list[Array]) -> list[Array]:
        result = self._machine["main"](*map(tvm.runtime.tensor, inputs))
        return [np.array(output.numpy()) for output in ([result] if hasattr(result, "numpy") else result)]

    def close(self) -> None:
        self._machine = None

    def explain(self, error: Exception, log: str, *, accepted: bool) -> Verdict:
        """TVM raises Python's own exceptions from several packages, often with no text, so the place is added."""
        places = [
            frame.name for frame in traceback.extract_tb(error.__traceback__) if "tflite_frontend" in frame.filename
        ]
        place = f" in {places[-1]}" if places else ""
        text = f"{type(error).__name__}{place}: {error}".removesuffix(": ")
        return super().explain(RuntimeFailure(text), log, accepted=accepted)
