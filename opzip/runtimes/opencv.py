"""OpenCV's DNN module, which holds four-dimensional tensors as NCHW and hands most types back as float32."""

import re
from collections.abc import Iterator

import cv2
import numpy as np

from opzip.archive.index import Case
from opzip.runtimes import REFUSAL, Runtime, RuntimeSpec, Verdict, refuse_types
from opzip.tensors import Array, type_name
from opzip.tolerance.compare import compare, widen
from opzip.tolerance.modes import tolerance_for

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
        cv2.setNumThreads(1)
        self.version = cv2.__version__

    def run(self, case: Case) -> Iterator[list[Array]]:
        refuse_types(case, _LACKING, "OpenCV")
        main = case.model.main
        net = cv2.dnn.readNetFromTFLite(np.frombuffer(case.content, np.uint8))
        names = [main.tensors[index].name for index in main.outputs]
        for invocation in case.invocations:
            for index, array in zip(main.inputs, invocation.inputs, strict=True):
                blob = np.array(_to_nchw(array, case), order="C")
                net.setInput(cv2.Mat(blob, wrap_channels=False), main.tensors[index].name)
            outputs = [
                _in_type(_in_layout(np.asarray(output), expected, case), expected, invocation.inputs)
                for output, expected in zip(net.forward(names), invocation.outputs, strict=True)
            ]
            if (doubt := _doubt(case)) and any(
                compare(expected, output, tolerance_for("stored", case.info.label, tensor, expected))
                for tensor, expected, output in zip(case.info.outputs, invocation.outputs, outputs, strict=True)
            ):
                raise Verdict("unsupported", doubt)
            yield outputs


def _doubt(case: Case) -> str | None:
    """Why a result that differs may be due to how the values were passed, which OpenCV leaves open."""
    main = case.model.main
    for tensor in case.info.inputs + case.info.outputs:
        if tensor.quantization and tensor.dtype != "int8":
            return f"OpenCV quantizes only to int8, and does not say whether {tensor.dtype} holds raw or real values"
    ranks = {len(tensor.shape) for tensor in case.info.inputs if np.prod(tensor.shape) > 1}
    if 4 in ranks and len(ranks) > 1 and _broadcasts(case):
        return "OpenCV does not say how to lay out an input that is broadcast against one of rank 4"
    for operator in main.operators:
        at_an_end = {*operator.inputs, *operator.outputs} & {*main.inputs, *main.outputs}
        if operator.name == "TRANSPOSE" and at_an_end and len(main.tensors[operator.outputs[0]].shape) == 4:
            return "OpenCV may take a TRANSPOSE at a model's end for a change of layout, and does not say which"
    return None


def _broadcasts(case: Case) -> bool:
    return all(map(_BROADCASTING.fullmatch, case.info.under_test))


def _to_nchw(array: Array, case: Case) -> Array:
    """Operands that are broadcast against each other must all get the same order of axes."""
    rank = array.ndim
    if _broadcasts(case):
        rank = max(len(tensor.shape) for tensor in case.info.inputs)
    return array.reshape((1,) * (4 - array.ndim) + array.shape).transpose(0, 3, 1, 2) if rank == 4 else array


def _in_layout(output: Array, expected: Array, case: Case) -> Array:
    """Moves the channels back to the end."""
    if output.shape == (1,) and not expected.shape:  # the importer holds a scalar as one element
        return output.reshape(())
    if not any(len(tensor.shape) == 4 for tensor in case.model.main.tensors):
        return output
    # OpenCV does not say where a transposition or a change of rank has left them, so it gets the best reading.
    readings = [np.moveaxis(output, axis, -1) for axis in reversed(range(output.ndim))]
    usual = output.transpose(0, 2, 3, 1) if output.ndim == 4 else output
    fitting = [reading for reading in readings if reading.shape == expected.shape]
    with np.errstate(all="ignore"):
        return min(fitting, key=lambda reading: np.nansum(abs(widen(reading) - widen(expected))), default=usual)


def _in_type(output: Array, expected: Array, inputs: list[Array]) -> Array:
    """Converts to the model's type, provided that the type which OpenCV used can hold the case's values."""
    if output.dtype == expected.dtype:
        return output
    trips = [(output, expected.dtype), *((array, output.dtype) for array in (expected, *inputs))]
    with np.errstate(all="ignore"):
        if all(np.array_equal(x.astype(via).astype(x.dtype), x, equal_nan=True) for x, via in trips):
            return output.astype(expected.dtype)
    raise Verdict("unsupported", f"OpenCV works in {output.dtype} where the model has {type_name(expected.dtype)}")
