"""Plug-ins that are LiteRT with a fault planted wherever a model has certain operators."""

import os
import signal
from pathlib import Path

import numpy as np

from opzip.model.graph import Operator, Tensor
from opzip.model.options import OptionsTable
from opzip.model.read import read_model
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel


class Planted:
    """The file `planted` reads as in "wrong PAD>MAX_POOL_2D, crash CONV_2D:1x6x6x8".

    Those are chains of operators, whose inner tensors must be hidden, and the last one's shape.
    Each load adds a byte to the file `loads`.
    """

    def __init__(self):
        self.folder = Path.cwd()

    def load(self, content):
        with open(self.folder / "loads", "ab") as file:
            file.write(b".")
        model = read_model(content)
        main = model.main
        for fault in filter(None, (self.folder / "planted").read_text().split(", ")):
            effect, pattern = fault.split()
            chain, _, shape = pattern.partition(":")
            for operator in list(main.operators):
                found = "x".join(map(str, main.tensors[operator.outputs[0]].shape))
                if shape in ("", found) and ends_chain(main, operator, chain.split(">")):
                    getattr(self, effect)(main, operator)
        self.loaded = LoadedModel(write_model(model), main, "optimized")

    def invoke(self, inputs):
        return self.loaded.invoke(inputs)

    def wrong(self, main, operator, factor=1.25):
        [output] = operator.outputs
        tensor = main.tensors[output]
        if scales := tensor.quantization:
            stretched = type(scales)((scales.scale[0] / factor,), scales.zero_point)
            operator.outputs = (len(main.tensors),)
            main.tensors.append(Tensor("inner", tensor.dtype, tensor.shape, None, stretched))
            extra = Operator("RESHAPE", (operator.outputs[0], len(main.tensors)), (output,))
            main.tensors.append(Tensor("shape", "int32", (len(tensor.shape),), np.int32(tensor.shape).tobytes()))
        else:
            operator.outputs = (len(main.tensors),)
            extra = Operator(
                "MUL", (len(main.tensors), len(main.tensors) + 1), (output,), OptionsTable.of("MulOptions")
            )
            main.tensors += [tensor.renamed("inner"), Tensor("factor", "float32", (), np.float32(factor).tobytes())]
        main.operators.insert(next(n for n, other in enumerate(main.operators) if other is operator) + 1, extra)

    def slight(self, main, operator):
        self.wrong(main, operator, 1.002)

    def huge(self, main, operator):
        """Only where a constant has a value that no draw gives."""
        constants = (main.tensors[index].constant() for index in operator.inputs)
        if any(constant is not None and (constant == 12345).any() for constant in constants):
            self.wrong(main, operator)

    def crash(self, *_):
        os.kill(os.getpid(), signal.SIGSEGV)

    def refuse(self, _, operator):
        raise NotImplementedError(f"no {operator.name}")


def ends_chain(main, operator, names):
    feeders = (
        [other for other in main.operators if other.outputs[0] in set(operator.inputs).difference(main.outputs)]
        if operator.name == names[-1] and len(names) > 1
        else []
    )
    return operator.name == names[-1] and (len(names) == 1 or any(ends_chain(main, f, names[:-1]) for f in feeders))


class Compiler:
    def compile(self, content):
        Planted().load(content)
