"""Arm's Vela, the compiler for Ethos-U. Nothing runs, so a case shows only where its operators are placed."""

import importlib.metadata
import re
import tempfile
from pathlib import Path
from typing import ClassVar

from ethosu.vela import vela
from ethosu.vela.architecture_features import Accelerator

from opzip.model.read import read_model
from opzip.runtimes import REFUSAL, Compiler, RuntimeFailure, RuntimeSpec, Verdict, Workload

_ON_THE_NPU = "ethos-u"  # the custom op that holds a command stream


class Adapter(Compiler):
    refusal = re.compile(rf"{REFUSAL}|Does not have valid TFLite Semantics", re.IGNORECASE)
    takes: ClassVar = {"accelerator": tuple(dict.fromkeys(["ethos-u55-128", *(item.value for item in Accelerator)]))}

    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self.version = f"{importlib.metadata.version('ethos-u-vela')} for {self.options['accelerator']}"

    def compile(self, workload: Workload) -> str:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "model.tflite")
            source.write_bytes(workload.content)
            flags = [f"--output-dir={folder}", f"--accelerator-config={self.options['accelerator']}"]
            if status := vela.main([str(source), *flags]):
                raise RuntimeFailure(f"Vela ended with status {status}")
            compiled = read_model(Path(folder, "model_vela.tflite").read_bytes())
        names = dict.fromkeys(operator.name for operator in compiled.operators())
        # An operator that Vela makes up stands for one under test.
        incidental = set(workload.operators) - set(workload.under_test or workload.operators)
        if left := tuple(name for name in names if name != _ON_THE_NPU and name not in incidental):
            raise Verdict("not_delegated", f"Vela left {', '.join(left)} to the CPU", left)
        if _ON_THE_NPU not in names:
            raise Verdict("not_delegated", "Vela put nothing on the NPU")
        return ""
