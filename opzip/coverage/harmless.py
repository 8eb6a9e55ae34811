"""Why a fault that no case catches makes no difference. Each reason is a fact about LiteRT's kernels."""

import re

from opzip.coverage.faults import Fault

_MOVERS = (
    "BATCH_TO_SPACE_ND|BITCAST|BROADCAST_TO|DENSIFY|DEPTH_TO_SPACE|DILATE|DYNAMIC_UPDATE_SLICE|EXPAND_DIMS|FILL|GATHER"
    "|GATHER_ND|HASHTABLE_LOOKUP|MATRIX_SET_DIAG|MIRROR_PAD|PACK|PADV2|RESHAPE|RESIZE_NEAREST_NEIGHBOR|REVERSE_SEQUENCE"
    "|REVERSE_V2|SELECT|SELECT_V2|SLICE|SPACE_TO_DEPTH|SPARSE_TO_DENSE|SPLIT|SPLIT_V|SQUEEZE|STABLEHLO_GATHER"
    "|STABLEHLO_PAD|STRIDED_SLICE|TILE|TRANSPOSE|UNPACK|ASSIGN_VARIABLE|READ_VARIABLE|IF|WHILE|STABLEHLO_CASE"
    "|STABLEHLO_COMPOSITE"
)
_ORDERERS = "ARG_MAX|ARG_MIN|MAXIMUM|MINIMUM|REDUCE_MAX|REDUCE_MIN|TOPK_V2|UNIQUE"
_QUANTIZATION = "zeroPoint|channelScales"

# (operators, output types, subjects, reason). The pools, PAD and SPACE_TO_BATCH_ND are left out on purpose: a fused
# activation or the padding shows their zero point.
_RULES = (
    (_MOVERS, ".*", _QUANTIZATION, "the operator only moves stored values"),
    ("CONCATENATION", "(?!uint8).*", _QUANTIZATION, "the operator only moves stored values; uint8 alone is rescaled"),
    (_ORDERERS, ".*", "zeroPoint", "the operator only orders values, which share one zero point"),
    ("SHAPE|RANK", ".*", _QUANTIZATION, "the operator reads no values"),
    ("SOFTMAX|LOG_SOFTMAX", ".*", "zeroPoint", "a shift of the input cancels, and the output's zero point is fixed"),
    ("RESIZE_BILINEAR", ".*", "zeroPoint", "the weights sum to 1, so the shared zero point cancels"),
    ("CAST", ".*", "inDataType|outDataType", "the kernel takes the types from the tensors"),
    (
        "DEPTHWISE_CONV_2D",
        ".*",
        "depthMultiplier",
        "the shapes determine it, and LiteRT's result does not depend on it",
    ),
    ("(UNIDIRECTIONAL_SEQUENCE_)?LSTM", "u?int8", "fusedActivationFunction=4", "the integer kernels always use tanh"),
    ("MUL", "uint32", "fusedActivationFunction=1", "an unsigned product is never negative"),
    ("GELU", "float16", "approximate", "the two forms differ by less than float16 resolves"),
    ("(UNIDIRECTIONAL_SEQUENCE_)?LSTM", "u?int8", "fusedActivationFunction=4", "the integer kernels always use tanh"),
    ("SPARSE_TO_DENSE", ".*", "validateIndices", "no kernel reads it"),
    ("STABLEHLO_(GATHER|SCATTER)", ".*", "indicesAreSorted|uniqueIndices", "a hint that no kernel reads"),
    ("STABLEHLO_COMPOSITE", ".*", "name|version|compositeAttributes.*", "the kernel just runs the decomposition"),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", ".*", "diagonalRecurrentTensors", "the kernel tells from the weights' rank"),
    ("ADD|SUB", "(?!int16).*", "potScaleInt16", "only the int16 kernel reads it"),
    ("ADD|SUB", "int16", "potScaleInt16", "it chooses between two ways to compute the same sum"),
    (".*", "(?!int16).*", "quantizedBiasType", "only the 16x8 kernels read it"),
    (".*", "int16", "quantizedBiasType", "it sets the accumulator's width, and a valid sum fits either"),
    (".*", "(?!float32).*", "asymmetricQuantizeInputs", "only kernels with float inputs and integer weights read it"),
    (".*", "float32", "asymmetricQuantizeInputs", "it changes only the rounding of inputs, which the runtime chooses"),
)


def why_harmless(fault: Fault) -> str | None:
    parts = fault.operator, fault.dtype, fault.subject
    return next((reason for *patterns, reason in _RULES if all(map(re.fullmatch, patterns, parts))), None)
