"""OpenCV's DNN module, which holds four-dimensional tensors as NCHW and hands most types back as float32."""

import re
from typing import Any

import cv2
import numpy as np

from opzip.archive.index import TensorInfo
from opzip.runtimes import REFUSAL, Runtime, RuntimeSpec, Verdict, Workload, refuse_types
from opzip.tensors import DTYPES, FLOAT8, PACKED, Array

_LACKING = frozenset({"string", "bfloat16", "complex64", "complex128", *PACKED, *FLOAT8})
_BROADCASTING = re.compile(
    r"ADD|SUB|MUL|DIV|POW|M(AX|IN)IMUM|SQUARED_DIFFERENCE|FLOOR_\w+|LOGICAL_\w+|(NOT_)?EQUAL|(LESS|GREATER)\w*|SELECT_V2"
)
# Given one scale and zero point throughout, these give the same on raw values as on real ones.
_SCALE_FREE = re.compile(
    r"(MAX|AVERAGE)_POOL_2D|M(AX|IN)IMUM|REDUCE_M(AX|IN)|RESIZE_\w+|TOPK_V2"
    r"|CONCATENATION|PACK|RESHAPE|(STRIDED_)?SLICE|SPLIT|TRANSPOSE"
)
# OpenCV prepares the layers in the first `forward`, by these functions. Some layers check a type only as they run.
_PREPARING_OR_A_TYPE = re.compile(r"\b(getTypes|getMemoryShapes|finalize|argTensor)\b|\btype\b|\bCV_\d+[FSU]")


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
        return bool(self.refusal.search(reason) and _PREPARING_OR_A_TYPE.search(reason))

    def _set_inputs(self, inputs: list[Array]) -> None:
        main = self._workload.model.main
        for index, array in zip(main.inputs, inputs, strict=True):
            blob = np.array(_to_nchw(array, self._workload), order="C")
            self._net.setInput(cv2.Mat(blob, wrap_channels=False), main.tensors[index].name)


def _doubt(workload: Workload) -> str | None:
    """Why the values cannot be passed with certainty, by a convention that OpenCV leaves open."""
    main = workload.model.main
    scales = {tensor.quantization for tensor in main.tensors if tensor.quantization}
    scale_free = len(scales) == 1 and all(
        _SCALE_FREE.fullmatch(operator.name) and not operator.option("fusedActivationFunction")
        for operator in main.operators
    )
    for tensor in workload.inputs + workload.outputs:
        if tensor.quantization and tensor.dtype != "int8" and not scale_free:
            return f"OpenCV quantizes only to int8, and does not say whether {tensor.dtype} holds raw or real values"
    ranks = {len(tensor.shape) for tensor in workload.inputs if np.prod(tensor.shape) > 1}
    if 4 in ranks and max(ranks) > 4 and _broadcasts(workload):
        return "OpenCV does not say how to lay out an input of rank 4 that is broadcast against a higher rank"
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
    main = workload.model.main
    if not any(len(tensor.shape) == 4 for tensor in main.tensors):
        return output
    read = {len(main.tensors[index].shape) for operator in main.operators for index in operator.inputs if index >= 0}
    written = {len(main.tensors[index].shape) for operator in main.operators for index in operator.outputs}
    fitting = [axis for axis in range(output.ndim) if np.moveaxis(output, axis, -1).shape == shape]
    if output.ndim == 4 and (not fitting or (1 in fitting and 4 in read and written == {4})):
        return np.moveaxis(output, 1, -1)
    if not fitting or (output.shape == shape and 4 not in read):
        return output
    # After a change of rank only the shape tells where the channels are. Axes of one element can lie anywhere.
    places = np.arange(output.size).reshape(output.shape)
    if len({np.moveaxis(places, axis, -1).tobytes() for axis in fitting}) > 1:
        raise Verdict("unsupported", f"OpenCV does not say which axis of {list(output.shape)} holds the channels")
    return np.moveaxis(output, fitting[0], -1)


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
        survivals = (np.array_equal(x.astype(via).astype(x.dtype), x, x.dtype.kind == "f") for x, via in trips)
        if holds_result and all(survivals):
            return output.astype(dtype)
    raise Verdict("unsupported", f"OpenCV works in {output.dtype} where the model has {tensor.dtype}")
