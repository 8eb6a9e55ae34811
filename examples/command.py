"""A whole program for --command. Try it: opzip run outputs --command 'python examples/command.py {dir} {calls}'"""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

UNSUPPORTED = 77
# The files of the first three hold several values in each byte, the first in the low bits.
NOT_IN_NUMPY = ("int2", "int4", "uint4", "float8_e4m3fn", "float8_e5m2", "bfloat16", "string")


def invoke(interpreter: Interpreter, call: dict, inputs: list[np.ndarray]) -> list[np.ndarray]:
    if call.get("signature"):  # a user's own model may have none
        fed = {tensor["name"]: values for tensor, values in zip(call["inputs"], inputs, strict=True)}
        outputs = interpreter.get_signature_runner(call["signature"])(**fed)  # which resizes the inputs
        return [outputs[tensor["name"]] for tensor in call["outputs"]]
    for tensor, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(tensor["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()]


def run_case(folder: Path, calls_file: Path | None = None) -> int:
    case = json.loads((folder / "case.json").read_text())
    for tensor in case["inputs"] + case["outputs"]:
        if tensor["dtype"] in NOT_IN_NUMPY or 0 in tensor["shape"]:
            print(f"no {tensor['dtype']} tensors of shape {tensor['shape']}", file=sys.stderr)
            return UNSUPPORTED

    interpreter = Interpreter(str(folder / "model.tflite"))
    inputs = [tensor["index"] for tensor in interpreter.get_input_details()]
    for index, tensor in zip(inputs, case["inputs"], strict=True):
        interpreter.resize_tensor_input(index, np.array(tensor["shape"], np.int32))
    try:
        interpreter.allocate_tensors()
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return UNSUPPORTED

    calls = json.loads(calls_file.read_text()) if calls_file else [case] * case["invocations"]
    for invocation, call in enumerate(calls):
        suffix = f".{invocation}" if invocation else ""
        fed = [
            np.fromfile(folder / f"input_{position}{suffix}.bin", tensor["dtype"]).reshape(tensor["shape"])
            for position, tensor in enumerate(call["inputs"])
        ]
        for position, values in enumerate(invoke(interpreter, call, fed)):
            (folder / f"output_{position}{suffix}.bin").write_bytes(values.tobytes())
            (folder / f"output_{position}{suffix}.shape").write_text(",".join(map(str, values.shape)))
    return 0


if __name__ == "__main__":
    sys.exit(run_case(*map(Path, sys.argv[1:])))
