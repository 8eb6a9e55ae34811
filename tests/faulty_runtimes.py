"""Plug-ins that are LiteRT with one deliberate fault."""

import ctypes
import sys
import time

import numpy as np

from opzip.model.read import read_model
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel


class Right:
    def load(self, content):
        model = read_model(content)
        self.operator = model.main.operators[0]
        self.edit()
        self.loaded = LoadedModel(write_model(model), model.main, "reference")

    def edit(self):
        pass

    def invoke(self, inputs):
        return self.spoil(self.loaded.invoke(inputs))

    def spoil(self, outputs):
        return outputs


class OneStep(Right):
    steps = 1

    def spoil(self, outputs):
        if outputs[0].dtype == np.int8:
            outputs[0][1, 2] += self.steps
        return outputs


class TwoSteps(OneStep):
    steps = 2


class SwappedStrides(Right):
    def edit(self):
        if height := self.operator.option("strideH"):
            self.operator.options = self.operator.options.replace(
                strideH=self.operator.option("strideW"), strideW=height
            )


class Half(Right):
    def spoil(self, outputs):
        return [(y * 1.0005).astype(np.float16).astype(y.dtype) if y.dtype == np.float32 else y for y in outputs]


class OnInt8(Right):
    """Misbehaves on one case in the middle of the archive."""

    def spoil(self, outputs):
        if outputs[0].dtype != np.int8:
            return outputs
        print("last words <&\x1b>", file=sys.stderr, flush=True)
        return self.misbehave()


class Crash(OnInt8):
    def misbehave(self):
        ctypes.string_at(0)


class DelayedCrash(Right):
    """The int8 case does the damage, and the next one dies of it."""

    damaged = False

    def spoil(self, outputs):
        if self.damaged:
            ctypes.string_at(0)
        self.damaged = outputs[0].dtype == np.int8
        return outputs


class Hang(OnInt8):
    def misbehave(self):
        time.sleep(600)


class NoOutput(OnInt8):
    def misbehave(self):
        return []


class Exits(OnInt8):
    def misbehave(self):
        sys.exit(0)


class Refuses(OnInt8):
    def misbehave(self):
        raise NotImplementedError("no int8")
