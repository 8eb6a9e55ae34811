"""Models of one operator, and the kernels to run them on."""

from dataclasses import replace

import numpy as np
import tflite_micro

from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.write import write_model
from opzip.ops.record import RECORDS
from opzip.ops.table import look_up
from opzip.reference.interpreter import Interpreter
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import Quantization, as_array, to_raw


def tensor(dtype, values=(), scale=None, zero_point=0, axis=0):
    """A constant. A model's input is one too, until `model_of` takes its values out."""
    values, quantization = as_array(values, dtype), None
    if scale is not None:
        scales = np.float32(np.ravel(scale)).tolist()
        quantization = Quantization(tuple(scales), (zero_point,) * len(scales), axis)
    return Tensor("", dtype, values.shape, to_raw(values), quantization)


def model_of(name, operands, output, fed=0, **fields):
    """The model and its input. The output gets the shape that the reference gives it."""
    tensors = [replace(item, data=None) if i == fed else item for i, item in enumerate(operands) if item]
    numbers = iter(range(len(tensors)))
    inputs = tuple(next(numbers) if item else ABSENT for item in operands)
    table = RECORDS[name, False].options
    operator = Operator(name, inputs, (len(tensors),), table and OptionsTable.of(table, **fields))
    graph = Subgraph([*tensors, replace(output, data=None)], (inputs[fed],), operator.outputs, [operator])
    model, x = Model([graph]), operands[fed].constant()
    graph.tensors[-1].shape = Interpreter(model).invoke([x])[0].shape
    record, op = look_up(operator, graph)
    operator.version = record.version(op)
    return model, x


def on_litert(model, x, kernels="reference"):
    return LoadedModel(write_model(model), model.main, kernels).invoke([x])[0]


def on_tflm(model, x):
    interpreter = tflite_micro.runtime.Interpreter.from_bytes(write_model(model), arena_size=1 << 20)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return interpreter.get_output(0)
