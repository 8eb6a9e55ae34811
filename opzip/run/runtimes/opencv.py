"""OpenCV's DNN module, which holds four-dimensional tensors as NCHW."""

import re
from collections.abc import Iterator

import cv2
import numpy as np

from opzip.archive.index import Case
from opzip.run.runtimes import REFUSAL, Runtime, RuntimeSpec, refuse_types
from opzip.tensors import Array

_LACKING = frozenset({"string", "int4", "bfloat16", "complex64", "complex128"})


class Adapter(Runtime):
    refusal = re.compile(REFUSAL, re.IGNORECASE)

    def __init__(self, spec: RuntimeSpec) -> None:
        cv2.setNumThreads(1)
        self.version = cv2.__version__

    def run(self, case: Case) -> Iterator[list[Array]]:
        refuse_types(case, _LACKING, "OpenCV")
        main = case.model.main
        net = cv2.dnn.readNetFromTFLite(np.frombuffer(case.content, np.uint8))
        names = [main.tensors[index].name for index in main.outputs]
        for invocation in case.invocations:
            for index, array in zip(main.inputs, invocation.inputs, strict=True):
                blob = np.array(array.transpose(0, 3, 1, 2) if array.ndim == 4 else array, order="C")
                net.setInput(cv2.Mat(blob, wrap_channels=False), main.tensors[index].name)
            outputs = net.forward(names)
            yield [x.transpose(0, 2, 3, 1) if x.ndim == 4 else x for x in map(np.asarray, outputs)]
