"""The one import that an op file needs. See docs/writing-sets.md."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from opzip.cases.covering import covering
from opzip.cases.data import create_scalar_data, create_tensor_data, random_values, special_values
from opzip.cases.declaration import make_zip_of_models, make_zip_of_tests, quantized
from opzip.cases.direct import (
    Body,
    DirectModel,
    Fit,
    Invoke,
    Node,
    Operand,
    builtin_options,
    drawn_operand,
    given_operand,
    random_operand,
    result,
    single_operator,
    state_operand,
)
from opzip.cases.grid import OMITTED, Parameters
from opzip.cases.options import ExtraConvertOptions, Options
from opzip.cases.registry import register_make_test_function
from opzip.convert.recipes import drawn_tensor, given_tensor, random_tensor
from opzip.graphs.builder import Builder, Candidate
from opzip.graphs.builder import Graph as DrawnGraph
from opzip.graphs.composing import compose_graph, draw_chain
from opzip.graphs.drawing import draw_graph, has_kernel
from opzip.ops.accuracy import Exact
from opzip.ops.call import Raw
from opzip.ops.draws.site import Value
from opzip.ops.record import BIAS, RECORDS, WEIGHTS, Record
from opzip.tensors import DTYPES, PACKED, Array, integer_limits, type_name
from opzip.tolerance.compare import EXACT, Tolerance

Graph = tuple[Sequence[Any], Sequence[Any]]  # its inputs and its outputs

MAP_TF_TO_NUMPY_TYPE = {
    tf.as_dtype(name): np.bytes_ if name == "string" else dtype.type
    for name, dtype in DTYPES.items()
    if name not in PACKED
}
# Upstream's earlier names.
TF_TYPE_INFO = {dtype: (numpy_type, dtype.name.upper()) for dtype, numpy_type in MAP_TF_TO_NUMPY_TYPE.items()}
ExtraTocoOptions = ExtraConvertOptions

__all__ = [
    "BIAS",
    "EXACT",
    "MAP_TF_TO_NUMPY_TYPE",
    "OMITTED",
    "RECORDS",
    "TF_TYPE_INFO",
    "WEIGHTS",
    "Array",
    "Body",
    "Builder",
    "Candidate",
    "DirectModel",
    "DrawnGraph",
    "Exact",
    "ExtraConvertOptions",
    "ExtraTocoOptions",
    "Fit",
    "Graph",
    "Invoke",
    "Node",
    "Operand",
    "Options",
    "Parameters",
    "Raw",
    "Record",
    "Tolerance",
    "Value",
    "builtin_options",
    "compose_graph",
    "covering",
    "create_scalar_data",
    "create_tensor_data",
    "draw_chain",
    "draw_graph",
    "drawn_operand",
    "drawn_tensor",
    "given_operand",
    "given_tensor",
    "has_kernel",
    "integer_limits",
    "make_zip_of_models",
    "make_zip_of_tests",
    "quantized",
    "random_operand",
    "random_tensor",
    "random_values",
    "register_make_test_function",
    "result",
    "single_operator",
    "special_values",
    "state_operand",
    "type_name",
]
