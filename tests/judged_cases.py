"""Quantized cases with the limits that generation would give them."""

from dataclasses import replace

import numpy as np
from archives import make_case, tensor

from opzip.archive.index import Invocation
from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.reference.bounds import assess
from opzip.tensors import Quantization


def quantized(name, shape, scale, zero_point=0, dtype="int8"):
    return Tensor(name, dtype, shape, quantization=Quantization((float(np.float32(scale)),), (zero_point,)))


def assessed(name, graph, feeds, **parameters):
    found = assess(Model([graph]), feeds)
    case = make_case(name, parameters, graph, list(zip(feeds, found.outputs, strict=True)))
    ends = zip(case.info.outputs, found.tolerances, found.limits[0], strict=True)
    outputs = tuple(replace(end, tolerance=tolerance, has_limits=bool(limits)) for end, tolerance, limits in ends)
    invocations = list(map(Invocation, feeds, found.outputs, found.limits))
    return replace(case, info=replace(case.info, outputs=outputs), invocations=invocations)


def with_limits(case, limits):
    [invocation], [output] = case.invocations, case.info.outputs
    info = replace(case.info, outputs=(replace(output, has_limits=True),))
    return replace(case, info=info, invocations=[replace(invocation, limits=[limits])])


def bytes_of(shape, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, shape).astype(np.int8)


def chain_case(*names, invocations=1):
    """A product, then these operators. Rounding it once and twice gives different integers."""
    shape = (4, 50)
    tensors = [quantized("a", shape, 0.1, 3), quantized("b", shape, 0.1, -2), quantized("y", shape, 0.027, 5)]
    operators = [Operator("MUL", (0, 1), (2,), OptionsTable.of("MulOptions"), version=2)]
    for name in names:
        is_float = name == "DEQUANTIZE" or tensors[-1].dtype == "float32"
        result = Tensor(name, "float32", shape) if is_float else quantized(name, shape, 0.041, -9)
        operators.append(Operator(name, (len(tensors) - 1,), (len(tensors),)))
        tensors.append(result)
    feeds = [[bytes_of(shape, 2 * number + side) // 8 for side in (0, 1)] for number in range(invocations)]
    graph = Subgraph(tensors, (0, 1), (len(tensors) - 1,), operators)
    return assessed("chain", graph, feeds, then="_".join(names), invocations=invocations)


def average_case(zero_point):
    """Every mean is a tie."""
    x = np.int8([[[[3], [4], [-7], [-8], [40], [41]]]])
    options = OptionsTable.of("Pool2DOptions", padding=1, strideH=1, strideW=2, filterHeight=1, filterWidth=2)
    tensors = [quantized("x", x.shape, 0.5, zero_point), quantized("y", (1, 1, 3, 1), 0.5, zero_point)]
    graph = Subgraph(tensors, (0,), (1,), [Operator("AVERAGE_POOL_2D", (0,), (1,), options, version=2)])
    return assessed("average", graph, [[x]], zero_point=zero_point)


def convolution_case(window, *, is_hard):
    """A hard one has zero points, channel scales, a bias and padding, and saturates at both ends."""
    x, weights = bytes_of((1, 5, 6, 8)), bytes_of((3, *window, 8), 1)
    scales = (0.25, 0.5, 0.125) if is_hard else (0.25,) * 3
    tensors = [
        quantized("x", x.shape, 0.5, 40 * is_hard),
        tensor("w", weights, const=True, quantization=Quantization(scales, (0,) * 3)),
        tensor("b", np.int32([9000, -7000, 800]) * np.int32(is_hard), const=True),
        quantized("y", (1, 5, 6, 3), 37 if is_hard else 370, -20 * is_hard),
    ]
    options = OptionsTable.of("Conv2DOptions", padding=0, strideH=1, strideW=1)
    graph = Subgraph(tensors, (0,), (3,), [Operator("CONV_2D", (0, 1, 2), (3,), options, version=3)])
    return assessed("convolution", graph, [[x]], window=list(window), is_hard=is_hard)
