"""How each operator rounds. An operator that is not named here is treated as a sum with a transcendental in it."""

import math
from collections.abc import Sequence

from opzip.model.graph import Operator

# These move, choose or compare values, or round in one prescribed way.
EXACT = frozenset(
    """ABS ARG_MAX ARG_MIN ASSIGN_VARIABLE BATCH_TO_SPACE_ND BITCAST BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION
    DENSIFY DEPTH_TO_SPACE DILATE DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL FLOOR FLOOR_DIV GATHER GATHER_ND
    HASHTABLE_FIND HASHTABLE_LOOKUP IF IMAG MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD NEG
    NON_MAX_SUPPRESSION_V4 ONE_HOT PACK PAD PADV2 READ_VARIABLE REAL REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 ROUND SELECT SELECT_V2 SIGN SLICE
    SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V SQUEEZE STABLEHLO_CASE STABLEHLO_COMPOSITE
    STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_PAD STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNIQUE
    UNPACK UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN WHILE ZEROS_LIKE""".split()  # noqa: SIM905
)
# Their limits need not fall on a step.
ROUNDS_IF_QUANTIZED = frozenset({"RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"})

# ULPs; a floor in epsilons, for a result near zero; and a floor in epsilons of the largest operand.
POINTWISE = {
    "ATAN2": (16, 0, 0),
    "COMPLEX_ABS": (4, 0, 0),
    "COS": (8, 2, 0),
    "DEQUANTIZE": (2, 0, 4),  # kernels may scale the value and the zero point apart, and then subtract
    "DIV": (3, 0, 0),
    "ELU": (16, 2, 0),
    "EMBEDDING_LOOKUP": (2, 0, 0),
    "EXP": (16, 0, 0),
    "FAKE_QUANT": (4, 0, 2),
    "FLOOR_MOD": (1, 0, 1),
    "GELU": (16, 8, 0),
    "HARD_SWISH": (4, 4, 0),
    "LEAKY_RELU": (2, 0, 0),
    "LOG": (8, 1, 0),
    "LOGISTIC": (16, 2, 0),
    "MUL": (2, 0, 0),
    "POW": (32, 0, 0),
    "PRELU": (2, 0, 0),
    "RANDOM_STANDARD_NORMAL": (16, 8, 0),
    "RANDOM_UNIFORM": (1, 0, 0),
    "RSQRT": (4, 0, 0),
    "SIN": (8, 2, 0),
    "SQRT": (2, 0, 0),
    "SQUARE": (2, 0, 0),
    "SQUARED_DIFFERENCE": (4, 0, 0),
    "STABLEHLO_ADD": (1, 0, 0),
    "STABLEHLO_MULTIPLY": (2, 0, 0),
    "TANH": (16, 2, 0),
}
# Accumulations that cannot cancel, and their ULPs before the depth is added.
RELATIVE = {
    "L2_NORMALIZATION": 8,
    "L2_POOL_2D": 8,
    "LOCAL_RESPONSE_NORMALIZATION": 32,
    "REDUCE_PROD": 1,
    "UNSORTED_SEGMENT_PROD": 8,
}
MEANS = frozenset({"AVERAGE_POOL_2D", "MEAN", "RESIZE_BILINEAR"})
RECURRENT = frozenset(
    f"{kind}{cell}" for kind in ("", "UNIDIRECTIONAL_SEQUENCE_", "BIDIRECTIONAL_SEQUENCE_") for cell in ("RNN", "LSTM")
) | {"SVDF"}
_TRANSPOSED = frozenset({"TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"})
WEIGHTED = RECURRENT | _TRANSPOSED | {"BATCH_MATMUL", "CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}
_PLAIN_SUMS = {"ADD_N", "CUMSUM", "RANGE", "RFFT2D", "SCATTER_ND", "SEGMENT_SUM", "SUM", "UNSORTED_SEGMENT_SUM"}
SUMS = (WEIGHTED - RECURRENT) | MEANS | _PLAIN_SUMS

# At 16 bits these interpolate in a table, so a right kernel is further from the real function than one step. A bound
# adds the interpolation's error (h^2 / 8 times the curvature, for entries h apart), the effect of misplacing the input
# by one step, and two steps of rounding. A set that leaves the stated domain, or saturates, declares its own.
INT16_STEPS = {
    # 512 segments across the input's type.
    "EXP": 14,  # 4 + 8 + 2, for inputs within 8 of zero
    "GELU": 4,  # 0.8 + 1.2 + 2, for inputs within 16 of zero
    "LOG": 26,  # 12 + 12 + 2, for inputs that span the top 15/16 of the positive range
    "RSQRT": 22,  # 12 + 8 + 2, likewise
    # One table of the logistic function, with h = 1/24. TANH doubles its errors.
    "LOGISTIC": 3,
    "TANH": 5,
    # exp(x) stops falling at -10, so each term of the sum may be 2.5 steps off. This is for rows of up to 16.
    "SOFTMAX": 45,
}
# A kernel with a 64-bit sum cuts its multiplier to 16 bits, which costs up to a step at full scale before it rounds.
INT16_STEPS |= dict.fromkeys(["BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"], 2)


def data_and_weights(operator: Operator) -> tuple[int, int]:
    if operator.name in _TRANSPOSED:
        return operator.inputs[2], operator.inputs[1]
    return operator.inputs[0], operator.inputs[2 if operator.name.endswith("LSTM") else 1]


def depth(operator: Operator, operands: Sequence[tuple[int, ...]], output: tuple[int, ...]) -> int:
    """About how many terms meet in one element of the result, given the shapes."""
    name, first = operator.name, operands[0] if operands else ()
    if name == "TRANSPOSE_CONV":  # only every stride-th tap reaches one pixel
        _, height, width, channels = operands[1]
        return math.ceil(height / operator.option("strideH")) * math.ceil(width / operator.option("strideW")) * channels
    if name in ("CONV_2D", "FULLY_CONNECTED"):
        return math.prod(operands[1][1:])
    if name in ("CONV_3D", "DEPTHWISE_CONV_2D"):
        return math.prod(operands[1][:-1])
    if name == "CONV_3D_TRANSPOSE":
        return math.prod(operands[1][:3]) * operands[1][-1]
    if name == "BATCH_MATMUL":
        return first[-2 if operator.option("adjX") else -1] if len(first) > 1 else 1
    if name.endswith("POOL_2D"):
        return int(operator.option("filterHeight", 1) * operator.option("filterWidth", 1))
    if name in ("SUM", "MEAN", "REDUCE_PROD"):
        return math.prod(first) // max(1, math.prod(output))
    if name == "ADD_N":
        return len(operands)
    if name == "RFFT2D":
        return math.prod(first[-2:])
    if name in ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "LOCAL_RESPONSE_NORMALIZATION"):
        return first[-1] if first else 1
    if name == "RESIZE_BILINEAR":  # the error of a coordinate grows with the image
        return max(first[1:3], default=1) ** 2
    return max([*first, *output], default=1)
