"""IREE: Arm's converter turns the model into TOSA, which is compiled by LLVM for this processor."""

import importlib.metadata
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from iree import compiler, runtime
from tosa_converter_for_tflite import TosaConverterOutputFormat, tflite_flatbuffer_to_tosa_mlir

from opzip.runtimes import REFUSAL, Runtime, RuntimeFailure, RuntimeSpec, Verdict, Workload, refuse_types
from opzip.tensors import DTYPES, FLOAT8, PACKED, Array

_LACKING = frozenset({"string", "bfloat16", *PACKED, *FLOAT8})
_FLAGS = ["--iree-llvmcpu-target-cpu=host", "--mlir-disable-threading"]
_SIGNAL = re.compile(r"^Error code: -(\d+)$", re.MULTILINE)


class Adapter(Runtime):
    refusal = re.compile(
        rf"{REFUSAL}|op illegal|illegal op|unregistered operation|must be tosa-conformant|legalize operation 'tosa\.",
        re.IGNORECASE,
    )

    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self._config = runtime.Config("local-sync")
        self._module: Any = None
        iree, converter = map(importlib.metadata.version, ("iree-base-compiler", "tosa-converter-for-tflite"))
        self.version = f"{iree} with tosa-converter-for-tflite {converter}"

    def load(self, workload: Workload) -> None:
        refuse_types(workload, _LACKING, "IREE's Python interface")
        self._types = [DTYPES[tensor.dtype] for tensor in workload.outputs]
        with tempfile.TemporaryDirectory() as folder:
            source, tosa = Path(folder, "model.tflite"), Path(folder, "model.mlirbc")
            source.write_bytes(workload.content)
            try:  # as text, the two releases of MLIR do not read each other
                tflite_flatbuffer_to_tosa_mlir(str(source), str(tosa), TosaConverterOutputFormat.Bytecode)
            except RuntimeError as error:
                raise RuntimeFailure(str(error)) from None
            binary = compiler.compile_file(
                str(tosa), input_type="tosa", target_backends=["llvm-cpu"], extra_args=_FLAGS
            )
        module = runtime.VmModule.copy_buffer(self._config.vm_instance, binary)
        self._module = runtime.load_vm_module(module, self._config)

    def invoke(self, inputs: list[Array]) -> list[Array]:
        result = self._module["main"](*inputs)
        outputs = [np.array(output.to_host()) for output in (result if isinstance(result, tuple) else [result])]
        return list(map(_with_sign, outputs, self._types)) + outputs[len(self._types) :]

    def close(self) -> None:
        self._module = None

    def explain(self, error: Exception, log: str, *, accepted: bool) -> Verdict:
        if isinstance(error, compiler.CompilerToolError) and (killed := _SIGNAL.search(str(error))):
            print(error)
            return Verdict("crash", f"iree-compile was killed by signal {killed[1]}")
        return super().explain(error, log, accepted=accepted)

    def reason(self, message: str, log: str) -> str:
        """MLIR's first diagnostic: the compiler's is in the exception, and the converter prints its own."""
        if not (diagnostic := re.search(r"\berror: (.+)", f"{message}\n{log}")):
            return message
        return diagnostic[1] if diagnostic[0] in message else f"{message.rstrip('.')}: {diagnostic[1]}"


def _with_sign(output: Array, declared: np.dtype[Any]) -> Array:
    """TOSA's integers have no sign, and come back as signed ones."""
    is_signless = output.dtype.kind == "i" and declared.kind == "u" and output.itemsize == declared.itemsize
    return output.view(declared) if is_signless else output
