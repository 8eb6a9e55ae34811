"""OpenVINO's CPU device, through its TFLite front end."""

import importlib
import re
import sys
import tempfile
from collections.abc import Iterator

from opzip.archive.index import Case
from opzip.run.runtimes import REFUSAL, Runtime, RuntimeSpec
from opzip.tensors import Array, as_array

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


class Adapter(Runtime):
    refusal = re.compile(rf"{REFUSAL}|No translator found|No conversion rule|Unexpected type", re.IGNORECASE)

    def __init__(self, spec: RuntimeSpec) -> None:
        self._core = openvino.Core()
        self.version = openvino.__version__.partition("-")[0]

    def run(self, case: Case) -> Iterator[list[Array]]:
        main = case.model.main
        with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
            file.write(case.content)
            file.flush()
            compiled = self._core.compile_model(self._core.read_model(file.name), "CPU", _SETTINGS)
        request = compiled.create_infer_request()
        distinct = list(dict.fromkeys(main.outputs))  # a tensor that is several outputs is listed once
        for invocation in case.invocations:
            outputs = request.infer(invocation.inputs).to_tuple()
            yield [_as_tensor(outputs[distinct.index(index)]) for index in main.outputs]


def _as_tensor(output: Array) -> Array:
    return as_array(output, "string") if output.dtype.kind in "SU" else output
