"""A whole plug-in. Try it: opzip run outputs --runtime examples/plugin.py:MyRuntime"""

import numpy as np
from ai_edge_litert.interpreter import Interpreter


class MyRuntime:
    version = "1.0"

    def load(self, model: bytes) -> None:
        self.interpreter = Interpreter(model_content=model)
        try:
            self.interpreter.allocate_tensors()
        except RuntimeError as error:
            raise NotImplementedError(error) from None  # the verdict `unsupported`

    def invoke(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        interpreter = self.interpreter
        for tensor, array in zip(interpreter.get_input_details(), inputs, strict=True):
            if array.shape != tuple(tensor["shape"]):
                raise NotImplementedError("resized inputs")
            interpreter.set_tensor(tensor["index"], array)
        interpreter.invoke()
        return [
            np.zeros(tensor["shape"], tensor["dtype"])
            if 0 in tensor["shape"]
            else interpreter.get_tensor(tensor["index"])
            for tensor in interpreter.get_output_details()
        ]

    def invoke_signature(self, key: str, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Optional: for cases whose invocations differ in signature or shape."""
        return dict(self.interpreter.get_signature_runner(key)(**inputs))
