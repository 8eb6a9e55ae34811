"""OpenVINO's CPU device, through its TFLite front end."""

import importlib
import re
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from opzip.archive.index import Case
from opzip.run.runtimes import REFUSAL, Runtime, RuntimeSpec, refuse_types
from opzip.tensors import DTYPES, Array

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
_LACKING = frozenset({"complex64", "complex128"})


class Adapter(Runtime):
    refusal = re.compile(rf"{REFUSAL}|No translator found|No conversion rule", re.IGNORECASE)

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
        print(
            [p.get_names() for p in compiled.inputs],
            [main.tensors[i].name for i in main.inputs],
            [p.get_names() for p in compiled.outputs],
            [main.tensors[i].name for i in main.outputs],
        )
        for invocation in case.invocations:
            yield [np.asarray(x) for x in request.infer(invocation.inputs).to_tuple()]
