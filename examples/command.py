"""A whole program for --command. Try it: opzip run outputs --command 'python examples/command.py {dir}'"""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

UNSUPPORTED = 77
# The files of the first three hold several values in each byte, the first in the low bits.
NOT_IN_NUMPY = ("int2", "int4", "uint4", "float8_e4m3fn", "float8_e5m2", "bfloat16", "string")


def run_case(folder: Path) -> int:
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

    for invocation in range(case["invocations"]):
        suffix = f".{invocation}" if invocation else ""
        for position, tensor in enumerate(case["inputs"]):
            values = np.fromfile(folder / f"input_{position}{suffix}.bin", tensor["dtype"])
            interpreter.set_tensor(inputs[position], values.reshape(tensor["shape"]))
        interpreter.invoke()
        for position, tensor in enumerate(interpreter.get_output_details()):
            values = interpreter.get_tensor(tensor["index"])
            (folder / f"output_{position}{suffix}.bin").write_bytes(values.tobytes())
            (folder / f"output_{position}{suffix}.shape").write_text(",".join(map(str, values.shape)))
    return 0


if __name__ == "__main__":
    sys.exit(run_case(Path(sys.argv[1])))
