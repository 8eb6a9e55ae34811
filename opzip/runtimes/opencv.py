"""OpenCV's DNN module, which holds four-dimensional tensors as NCHW and hands most types back as float32."""

import re
from typing import Any

import cv2
import numpy as np

from opzip.archive.index import TensorInfo
from opzip.runtimes import REFUSAL, Runtime, RuntimeSpec, Verdict, Workload, refuse_types
from opzip.tensors import DTYPES, Array

_LACKING = frozenset({"string", "int4", "bfloat16", "complex64", "complex128"})
_BROADCASTING = re.compile(
    r"ADD|SUB|MUL|DIV|POW|M(AX|IN)IMUM|SQUARED_DIFFERENCE|FLOOR_\w+|LOGICAL_\w+|(NOT_)?EQUAL|(LESS|GREATER)\w*|SELECT_V2"
)


class Adapter(Runtime):
    refusal = re.compile(
        rf"{REFUSAL}|subgraphs\(\)->size|has no operators|Can't create layer|Unknown operation|should not be permuted"
        # Layers refuse a type by a failed check. A float convolution finds the scales of int8 weights a blob too many.
        r"|must be equal to\W+CV_\d|::getTypes\(|\.type\(\) ==|blobs\.size\(\) == 2"
        r"|scale\(\)->size\(\) == 1|only the ONNX"  # scales per channel, int8 matmul
        r"|int8layers/eltwise.*getMemoryShapes|GatherND: requires two inputs"  # int8 broadcasts, constant indices
        # A shape, an axis, a size, a filter or a bias that is fed, where the importer reads a constant.
        r"|bufferIdx != 0|bufidx >= 0|slice_layer.*inputs\.size\(\) == 1|total\(inputs\[\d\]\) == total\(inputs"
        r"|number of rows can not be changed|idx < \(size_t\)\(dims|blob\.u in function",
        re.IGNORECASE,
    )

    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self._net: Any = None
        cv2.setNumThreads(1)
        self.version = cv2.__version__

    def load(self, workload: Workload) -> None:
        refuse_types(workload, _LACKING, "OpenCV")
        self._net, self._workload = cv2.dnn.readNetFromTFLite(np.frombuffer(workload.content, np.uint8)), workload
        if doubt := _doubt(workload):
            raise Verdict("unsupported", doubt)
        self._set_inputs(workload.feeds[0])
        self._net.finalizeNet()

    def invoke(self, inputs: list[Array]) -> list[Array]:
        workload, main = self._workload, self._workload.model.main
        self._set_inputs(inputs)
        outputs = self._net.forward([main.tensors[index].name for index in main.outputs])
        return [
            _in_type(_in_layout(np.asarray(output), tensor.shape, workload), tensor, inputs)
            for output, tensor in zip(outputs, workload.outputs, strict=True)
        ]

    def close(self) -> None:
        self._net = None

    def refuses_late(self, reason: str) -> bool:
        return bool(self.refusal.search(reason))

    def _set_inputs(self, inputs: list[Array]) -> None:
        main = self._workload.model.main
        for index, array in zip(main.inputs, inputs, strict=True):
            blob = np.array(_to_nchw(array, self._workload), order="C")
            self._net.setInput(cv2.Mat(blob, wrap_channels=False), main.tensors[index].name)


def _doubt(workload: Workload) -> str | None:
    """Why the values cannot be passed with certainty, by a convention that OpenCV leaves open."""
    main = workload.model.main
    for tensor in workload.inputs + workload.outputs:
        if tensor.quantization and tensor.dtype != "int8":
            return f"OpenCV quantizes only to int8, and does not say whether {tensor.dtype} holds raw or real values"
    ranks = {len(tensor.shape) for tensor in workload.inputs if np.prod(tensor.shape) > 1}
    if 4 in ranks and len(ranks) > 1 and _broadcasts(workload):
        return "OpenCV does not say how to lay out an input that is broadcast against one of rank 4"
    for operator in main.operators:
        at_an_end = {*operator.inputs, *operator.outputs} & {*main.inputs, *main.outputs}
        if operator.name == "TRANSPOSE" and at_an_end and len(main.tensors[operator.outputs[0]].shape) == 4:
            return "OpenCV may take a TRANSPOSE at a model's end for a change of layout, and does not say which"
    return None


def _broadcasts(workload: Workload) -> bool:
    return all(map(_BROADCASTING.fullmatch, workload.under_test))


def _to_nchw(array: Array, workload: Workload) -> Array:
    """Operands that are broadcast against each other must all get the same order of axes."""
    rank = array.ndim
    if _broadcasts(workload):
        rank = max(len(tensor.shape) for tensor in workload.inputs)
    return array.reshape((1,) * (4 - array.ndim) + array.shape).transpose(0, 3, 1, 2) if rank == 4 else array


def _in_layout(output: Array, shape: tuple[int, ...], workload: Workload) -> Array:
    """Moves the channels back to the end."""
    if output.shape == (1,) and not shape:  # the importer holds a scalar as one element
        return output.reshape(())
    if not any(len(tensor.shape) == 4 for tensor in workload.model.main.tensors):
        return output
    usual = output.transpose(0, 2, 3, 1) if output.ndim == 4 else output
    readings = [usual, *(np.moveaxis(output, axis, -1) for axis in reversed(range(output.ndim)))]
    return next((reading for reading in readings if reading.shape == shape), usual)


def _in_type(output: Array, tensor: TensorInfo, inputs: list[Array]) -> Array:
    """Converts to the model's type, provided that the type which OpenCV used has lost nothing."""
    dtype = DTYPES[tensor.dtype]
    if output.dtype == dtype:
        return output
    with np.errstate(all="ignore"):
        holds_result = np.can_cast(dtype, output.dtype) or (
            # A float holds every integer up to a limit. A result that reaches it may have been rounded.
            dtype.kind in "iu" and output.dtype.kind == "f" and np.all(abs(output) < 2 / np.finfo(output.dtype).eps)
        )
        trips = [(output, dtype), *((array, output.dtype) for array in inputs)]
        if holds_result and all(np.array_equal(x.astype(via).astype(x.dtype), x, equal_nan=True) for x, via in trips):
            return output.astype(dtype)
    raise Verdict("unsupported", f"OpenCV works in {output.dtype} where the model has {tensor.dtype}")
