"""OpenVINO's CPU device, through its TFLite front end."""

import importlib
import re
import sys
import tempfile
from typing import Any

import numpy as np

from opzip.runtimes import REFUSAL, Runtime, RuntimeSpec, Verdict, Workload, refuse_types
from opzip.tensors import DTYPES, Array, from_raw, to_raw

# Importing OpenVINO imports its model converter, which reports that to Intel unless the user has opted out. The
# converter is optional and not needed here. A None in sys.modules makes an import fail, in this process alone.
sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]
openvino = importlib.import_module("openvino")

# By default the device computes in bfloat16 and quantizes activations where the processor makes that faster.
_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
}
_READ_AS_UNTYPED = frozenset({"string", "complex64"})


class Adapter(Runtime):
    refusal = re.compile(
        rf"{REFUSAL}|No translator found|No conversion rule|Unexpected type|type inference|folded to Constant"
        r"|already produced by previous operators",  # a variable tensor, such as a recurrent layer's state
        re.IGNORECASE,
    )

    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self._request: Any = None
        self._positions: list[int] = []
        self._core = openvino.Core()
        self.version = openvino.__version__.partition("-")[0]

    def load(self, workload: Workload) -> None:
        refuse_types(workload, _READ_AS_UNTYPED, "OpenVINO's TFLite front end")
        if any(tensor.blockwise for graph in workload.model.subgraphs for tensor in graph.tensors):
            raise Verdict("unsupported", "OpenVINO's TFLite front end does not read the scales of blocks")
        main = workload.model.main
        with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
            file.write(workload.content)
            file.flush()
            compiled = self._core.compile_model(self._core.read_model(file.name), "CPU", _SETTINGS)
        self._request = compiled.create_infer_request()
        distinct = list(dict.fromkeys(main.outputs))  # a tensor that is several outputs is listed once
        if len(compiled.outputs) != len(distinct):
            raise Verdict("error", f"OpenVINO kept {len(compiled.outputs)} of the model's {len(distinct)} outputs")
        self._positions = [distinct.index(index) for index in main.outputs]

    def invoke(self, inputs: list[Array]) -> list[Array]:
        self._request.infer([_to_openvino(array) for array in inputs])
        outputs = [_from_openvino(tensor) for tensor in self._request.output_tensors]
        return [outputs[position] for position in self._positions]

    def why_not_calls(self, workload: Workload) -> str | None:
        has_several = len(workload.model.signatures or ()) > 1
        return "OpenVINO's TFLite front end reads only a model's first signature" if has_several else None

    def close(self) -> None:
        self._request = None


def _to_openvino(array: Array) -> Any:
    if array.dtype != DTYPES["int4"]:
        return array
    tensor = openvino.Tensor(openvino.Type.i4, array.shape)
    tensor.data[:] = np.frombuffer(to_raw(array), tensor.data.dtype)
    return tensor


def _from_openvino(tensor: Any) -> Array:
    if tensor.element_type == openvino.Type.i4:
        return from_raw(tensor.data.tobytes(), "int4", tuple(tensor.shape))
    return np.array(tensor.data)
