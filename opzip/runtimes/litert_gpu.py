"""The GPU accelerator of LiteRT's CompiledModel, with no CPU to fall back on."""

import importlib.metadata
import math
import re
from typing import Any, ClassVar

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment, LogSeverity
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import GpuOptions, Options

from opzip.errors import UsageError
from opzip.model.entries import Entry, entry_of
from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.write import write_model
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, Workload, refuse_types
from opzip.runtimes.loaded_model import lacks_kernel
from opzip.tensors import DTYPES, Array
from opzip.workers.inside import take_log

_LACKING = frozenset(DTYPES) - {"float32", "float16", "bfloat16", "int64", "int32", "int8", "uint8", "bool"}
_DEVICE = re.compile(r"Selected adapter: (.+?), arch=")
_LEFT = re.compile(r"not supported by GPU delegate:\n((?:\w+:.*\n)+)")
# The warning that says why is printed once in a process. Any other cause prints an error ahead of this one.
_DYNAMIC = "Failed to create compiled model: Failed to modify graph with delegate"


class Adapter(Runtime):
    takes: ClassVar = {"precision": ("float32", "float16")}

    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self._environment = Environment.create(min_logger_severity=LogSeverity.WARNING)
        gpu = GpuOptions(enforce_f32=self.options["precision"] == "float32")
        self._options = Options(hardware_accelerators=HardwareAccelerator.GPU, gpu_options=gpu)
        self._compiled: Any = None
        self.version = f"{importlib.metadata.version('ai-edge-litert')} on {self._device()}"

    def load(self, workload: Workload) -> None:
        refuse_types(workload, _LACKING, "CompiledModel's Python interface")
        if not workload.model.main.operators:
            raise Verdict("not_delegated", "a model with no operator gives the GPU nothing to do")
        for call in workload.every_call:
            graph = entry_of(workload.model, call.signature).graph if workload.calls else workload.model.main
            if [graph.tensors[index].shape for index in graph.inputs] != [tensor.shape for tensor in call.inputs]:
                raise Verdict("unsupported", "the accelerator compiles for the shapes in the model, and no others")
        self._model = workload.model
        self._compiled = self._compile(workload.content)
        if not self._compiled.is_non_cpu_fully_accelerated():
            raise Verdict("not_delegated", "the accelerator left operators to the CPU")

    def invoke(self, inputs: list[Array]) -> list[Array]:
        return self.invoke_entry(entry_of(self._model), inputs)

    def invoke_entry(self, entry: Entry, inputs: list[Array]) -> list[Array]:
        compiled = self._compiled
        numbers = [signature.subgraph for signature in self._model.signatures or ()]
        key = compiled.get_signature_by_index(numbers.index(entry.number) if numbers else 0)["key"]
        given = {name: compiled.create_input_buffer_by_name(key, name) for name in entry.input_keys}
        for name, array in zip(entry.input_keys, inputs, strict=True):
            given[name].write(array)
        taken = {name: compiled.create_output_buffer_by_name(key, name) for name in entry.output_keys}
        compiled.run_by_name(key, given, taken)
        return [_read(taken[name]) for name in entry.output_keys]

    def why_not_calls(self, workload: Workload) -> None:
        return None

    def close(self) -> None:
        self._compiled = None

    def explain(self, error: Exception, log: str, *, accepted: bool) -> Verdict:
        if not accepted and (left := _LEFT.search(log)):
            lines = left[1].splitlines()
            names = tuple(dict.fromkeys(line.partition(":")[0] for line in lines))
            return Verdict("not_delegated", f"the accelerator left {'; '.join(map(str.strip, lines))}", names)
        verdict = super().explain(error, log, accepted=accepted)
        if verdict.message == _DYNAMIC:
            return Verdict("unsupported", "the accelerator takes no tensor whose shape is known only at run time")
        return Verdict("unsupported", verdict.message) if lacks_kernel(verdict.message) else verdict

    def reason(self, message: str, log: str) -> str:
        """The exception names little but a line of source. The cause is the first error that was printed."""
        printed = re.findall(r"^(?:ERROR:|E\d+ [^\]]+\]) (?:\[\S+\] )?(.+)", log, re.MULTILINE)
        return printed[0] if printed else message

    def refuses_late(self, reason: str) -> bool:
        """The type of an input or output is checked when its buffer is made."""
        return self.refuses_a_type(reason)

    def _compile(self, content: bytes) -> Any:
        return CompiledModel.from_buffer(content, environment=self._environment, options=self._options)

    def _device(self) -> str:
        """The device is opened for the first model, and named only in the log."""
        tensors = [Tensor(name, "float32", (1, 4)) for name in "xy"]
        model = Model([Subgraph(tensors, (0,), (1,), [Operator("RELU", (0,), (1,))])], {"x": 0}, {"y": 1})
        try:
            self._compile(write_model(model))
        except RuntimeError as error:
            raise UsageError(
                f"{self.spec.name} cannot open a GPU: {self.reason(str(error), take_log())}. It needs Vulkan's loader "
                "(libvulkan1) and a driver. To use a software driver, name its .json file in VK_ICD_FILENAMES."
            ) from None
        named = _DEVICE.search(take_log())
        return named[1] if named else "a device that it does not name"


def _read(buffer: Any) -> Array:
    details = buffer.get_tensor_details()
    return np.reshape(buffer.read(math.prod(details["shape"]), DTYPES[details["dtype"]]), details["shape"])
