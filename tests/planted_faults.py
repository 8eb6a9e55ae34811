"""Plug-ins that are the reference interpreter with a fault that takes particular operators."""

import os

import numpy as np

from opzip.model.read import read_model
from opzip.reference.interpreter import Interpreter


class Planted:
    chain = ()  # each reads the one before
    anywhere = ()
    refused = ()

    def load(self, content):
        model = read_model(content)
        operators, names = model.main.operators, {operator.name for operator in model.main.operators}
        if names & set(self.refused):
            raise NotImplementedError("no such operator")
        reached = None
        for name in self.chain:
            readers = [op for op in operators if op.name == name and (reached is None or reached & set(op.inputs))]
            reached = {index for operator in readers for index in operator.outputs}
        self.interpreter, self.is_faulty = (
            Interpreter(model),
            bool(reached or (self.anywhere and names >= set(self.anywhere))),
        )

    def invoke(self, inputs):
        outputs = self.interpreter.invoke(inputs)
        return self.fault(outputs) if self.is_faulty else outputs

    def fault(self, outputs):
        return [np.full_like(output, 99) for output in outputs]


class Pair(Planted):
    chain = ("CONV_2D", "ADD")


class Single(Planted):
    chain = ("ADD",)


class Four(Planted):
    anywhere = ("ADD", "MUL", "RESHAPE", "TRANSPOSE")


class Crashing(Pair):
    def fault(self, outputs):
        os.abort()


class Narrow(Planted):
    refused = ("ADD", "MUL", "RESHAPE", "TRANSPOSE", "CONV_2D", "CONCATENATION")


class Hidden(Single):
    """A common fault, and behind it a rarer one."""

    anywhere = ("SOFTMAX", "TRANSPOSE")
