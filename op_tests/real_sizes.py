"""The commonest operators of vision, speech and language models, at the sizes of real layers."""

import zip_test_utils as z
from op_tests._support.networks import layer_of

_LAYER = ("op", "shape", "with")

_BOTH_TYPES = [
    ("CONV_2D", [1, 224, 224, 3], [32, 3, 2]),  # MobileNet's stem
    ("CONV_2D", [1, 56, 56, 64], [64, 3, 1]),  # ResNet
    ("CONV_2D", [1, 28, 28, 128], [128, 3, 1]),
    ("CONV_2D", [1, 14, 14, 576], [96, 1, 1]),  # MobileNetV2's projection
    ("CONV_2D", [1, 1, 80000, 1], [8, 9, 1]),  # five seconds of sound
    ("DEPTHWISE_CONV_2D", [1, 112, 112, 96], [3, 2]),
    ("DEPTHWISE_CONV_2D", [1, 28, 28, 240], [5, 1]),
    ("TRANSPOSE_CONV", [1, 64, 64, 32], [16, 4]),
    ("FULLY_CONNECTED", [1, 197, 384], [1152]),  # a small vision transformer's queries, keys and values
    ("FULLY_CONNECTED", [1, 1280], [1001]),  # a classifier
    ("FULLY_CONNECTED", [2, 67712], [5]),  # a flattened map of 46 x 46 x 32
    ("FULLY_CONNECTED", [1, 16], [65600]),
    ("BATCH_MATMUL", [1, 6, 197, 64], [None]),
    ("BATCH_MATMUL", [1, 750, 384], [384]),  # a speech encoder's projection
    ("MAX_POOL_2D", [1, 112, 112, 64], [3, 2]),
    ("AVERAGE_POOL_2D", [1, 35, 35, 192], [3, 1]),
    ("ADD", [1, 56, 56, 256], []),
    ("SUB", [1, 1500, 192], [2]),
    ("MUL", [1, 56, 56, 72], [1, 2]),  # squeeze and excite
    ("SQUARED_DIFFERENCE", [1, 197, 384], [2]),
    ("PRELU", [1, 96, 96, 16], []),
    ("RELU", [1, 64, 64, 24], []),
    ("LOGISTIC", [1, 257, 257, 1], []),
    ("TANH", [1, 80000], []),
    ("HARD_SWISH", [1, 112, 112, 16], []),
    ("GELU", [1, 77, 2048], []),
    ("RSQRT", [1, 66049, 1], []),
    ("SOFTMAX", [1, 6, 197, 197], []),
    ("MEAN", [1, 56, 56, 72], [1, 2]),
    ("MEAN", [1, 257, 257, 8], [1, 2]),
    ("SUM", [1, 1500, 384], [2]),
    ("RESIZE_BILINEAR", [1, 33, 33, 21], [132, 132]),
    ("RESIZE_NEAREST_NEIGHBOR", [1, 40, 40, 64], [80, 80]),
    ("PAD", [1, 259, 259, 3], []),
    ("RESHAPE", [1, 19, 19, 273], [1, -1, 91]),
    ("TRANSPOSE", [1, 1500, 6, 64], [0, 2, 1, 3]),
    ("TRANSPOSE", [1, 3, 257, 257], [0, 2, 3, 1]),
    ("CONCATENATION", [1, 40, 40, 128], [3]),
    ("SPLIT", [1, 197, 1152], [3]),
    ("DEPTH_TO_SPACE", [1, 96, 96, 12], []),
    ("STRIDED_SLICE", [1, 140001, 2], [1, 2, 1]),
    ("GATHER", [128256, 4], [512]),  # a language model's vocabulary
    ("EMBEDDING_LOOKUP", [66000, 4], [512]),
    ("DENSIFY", [1280, 224], []),
    ("DEQUANTIZE", [1, 1917, 91], []),
    ("ARG_MAX", [2, 128256], []),
    ("QUANTIZE", [1, 320, 320, 3], []),
]
_FLOAT = [
    ("SOFTMAX", [1, 128256], []),
    ("DIV", [1, 197, 384], [2]),
]
_INT8 = [
    ("CONV_2D", [1, 112, 112, 16], [96, 1, 1]),  # MobileNetV2's largest activation
]


@z.register_make_test_function()
def make_real_sizes_tests(options: z.Options) -> None:
    """Layers of up to 1.2 million elements, for tiling, tails and counters. Some have a side or a sum past 65,535."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        maker, node = layer_of(p, p["shape"])
        return z.DirectModel(maker.operands, node.outputs, [node])

    grids = [
        {"dtype": ["float32", "int8"], _LAYER: _BOTH_TYPES},
        {"dtype": ["float32"], _LAYER: _FLOAT},
        {"dtype": ["int8"], _LAYER: _INT8},
    ]
    z.make_zip_of_models(options, grids, build_model, binary=True)
    # A keyword spotter's first layer, as text: upstream's reader takes an empty manifest for an error.
    z.make_zip_of_models(options, [{"dtype": ["int8"], _LAYER: [("CONV_2D", [1, 49, 10, 1], [64, 3, 2])]}], build_model)
