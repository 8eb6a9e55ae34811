"""Small models of the kind that users bring, built without TensorFlow."""

import numpy as np

from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.model.write import write_model
from opzip.ops.table import find_record
from opzip.reference.interpreter import Interpreter
from opzip.tensors import to_raw, type_name

STRIDES = {"strideH": 1, "strideW": 1}


class Net:
    """Each method gives a tensor's index."""

    def __init__(self, seed=0):
        self.graph, self.random, self.values = Subgraph([], (), (), []), np.random.default_rng(seed), {}

    def tensor(self, array, **fields):
        index = len(self.graph.tensors)
        name = fields.pop("name", f"secret/layer;{index}")
        self.graph.tensors.append(Tensor(name, type_name(array.dtype), array.shape, **fields))
        self.values[index] = array
        return index

    def input(self, name, shape, dtype="float32", **fields):
        self.graph.inputs += (self.tensor(np.zeros(shape, dtype), name=name, **fields),)
        return self.graph.inputs[-1]

    def constant(self, array):
        return self.tensor(array, data=to_raw(array))

    def weights(self, *shape, scale=1.0, dtype="float32"):
        index = self.constant((self.random.normal(size=shape) * scale).astype(dtype))
        return index if dtype == "float32" else self.op("DEQUANTIZE", index)

    def op(self, name, *inputs, dtype="float32", **options):
        record = find_record(name)
        output = self.tensor(np.zeros(self.values[inputs[0]].shape, dtype))
        table = OptionsTable.of(record.options, **options) if record and record.options else None
        self.graph.operators.append(operator := Operator(name, inputs, (output,), table, is_custom=not record))
        if record:
            step = Interpreter(Model([self.graph])).step(operator, self.graph, [self.values[i] for i in inputs])
            self.values[output], self.graph.tensors[output].shape = step.stored[0], step.stored[0].shape
            operator.version = record.version(step.op)
        return output

    def conv(self, x, filters, side=1, dtype="float32", **options):
        depth = self.values[x].shape[-1]
        weights = self.weights(filters, side, side, depth, scale=depth**-0.5 / side, dtype=dtype)
        return self.op("CONV_2D", x, weights, self.weights(filters, scale=0.1), **STRIDES | options)

    def model(self, *outputs):
        graph = self.graph
        graph.outputs = outputs
        return Model([graph], *({graph.tensors[i].name: i for i in side} for side in (graph.inputs, graph.outputs)))

    def save(self, path, *outputs):
        path.write_bytes(write_model(self.model(*outputs)))
        return path


def residual(path, blocks=2, seed=0, dtype="float16"):
    """Each block is CONV_2D, TANH, CONV_2D, ADD. The end is PAD, MAX_POOL_2D, LOGISTIC."""
    net = Net(seed)
    x = net.input("image", (1, 6, 6, 4), shape_signature=(-1, 6, 6, 4))
    for _ in range(blocks):
        x = net.op("ADD", x, net.conv(net.op("TANH", net.conv(x, 8, 3, dtype)), 4, 1, dtype))
    x = net.op("PAD", x, net.constant(np.array([[0, 0], [1, 1], [1, 1], [0, 0]], np.int32)))
    x = net.op("MAX_POOL_2D", x, padding=1, strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    return net.save(path, net.op("LOGISTIC", x))
