"""TensorFlow operators that become custom ops. LiteRT's wheel has no kernels for them."""

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.common import BROADCASTS

_CUSTOM = z.ExtraConvertOptions(allow_custom_ops=True)
_ROLL = "shape", "shift", "axis"
_ROLLED = [tf.float32, tf.int8, tf.uint8, tf.int16, tf.int32, tf.int64, tf.bool, tf.string]
_TWO_AXES = [([3, 4, 5], [1, -2], [0, 2])]
# Shifts go both ways and past the side, and an axis may come twice.
_ROLLS = [
    *(([7], shift, 0) for shift in (1, -1, 6, 10, -17)),
    *(([3, 4, 5], 2, axis) for axis in range(-3, 3)),
    ([4, 7], [3], [1]),
    ([4, 7], [1, 3], [1, 0]),
    ([4, 7], [2, 3], [1, -1]),
    ([4, 7], [4, 2], [0, 1]),
    ([1, 6], [3, 2], [0, 1]),
    ([2, 3, 4, 5], [1, -1, 7, 2], [0, 1, 2, 3]),
    ([2, 1, 3, 2, 4], [1, 1], [-1, 2]),
    ([2, 3, 1, 2, 3, 2], [2, 1, -1], [1, 3, 4]),
]
_UNMOVED = [([7], 0, 0), ([3, 4], -8, 1), ([3, 4], [1, 2], [0, 0])]


def _roll_graph(p: z.Parameters, const: bool = False) -> z.Graph:
    x = z.random_tensor("x", p["dtype"], p["shape"], dynamic=p.get("dynamic", False))
    # The converter misreads a constant list of int64 shifts or axes as int32, and writes a model that is wrong.
    usual = tf.int32 if const else tf.int64
    shift, axis = (z.given_tensor(key, p.get(f"{key}_dtype", usual), p[key], const=const) for key in _ROLL[1:])
    return [x, shift, axis], [tf.roll(x, shift, axis)]


@z.register_make_test_function()
def make_roll_tests(options: z.Options) -> None:
    """The custom op Roll, with shifts and axes that are fed."""
    indices = [tf.int32, tf.int64]
    grids = [
        {"dtype": _ROLLED, _ROLL: _TWO_AXES},
        {"dtype": [tf.float32], _ROLL: _TWO_AXES, "shift_dtype": indices, "axis_dtype": indices[:1]},
        {"dtype": [tf.float32], _ROLL: _TWO_AXES, "shift_dtype": indices[:1]},
        {"dtype": [tf.float32, tf.int32], _ROLL: _ROLLS + _UNMOVED},
        {"dtype": [tf.float32], _ROLL: _TWO_AXES, "dynamic": [True]},
    ]

    z.make_zip_of_tests(options, grids, _roll_graph, extra_convert_options=_CUSTOM, expected_ops=["Roll"])


@z.register_make_test_function()
def make_roll_with_constant_tests(options: z.Options) -> None:
    """Constant shifts, which the converter turns into slices that are joined again."""
    grids = [
        {"dtype": [tf.float32, tf.int8, tf.uint8, tf.int32, tf.int64, tf.bool], _ROLL: _TWO_AXES},
        {"dtype": [tf.float32, tf.int32], _ROLL: _ROLLS[:-1]},
        {"dtype": [tf.float32], _ROLL: [([4, 7], -2, 1)], "shift_dtype": [tf.int64], "axis_dtype": [tf.int64]},
        {"dtype": [tf.float32], _ROLL: _TWO_AXES, "shift_dtype": [tf.int64], "axis_dtype": [tf.int64]},
        {"dtype": [tf.float32], _ROLL: _TWO_AXES, **z.quantized("int8", "int8_io", "16x8", "16x8_io")},
    ]
    z.make_zip_of_tests(
        options,
        grids,
        lambda p: _roll_graph(p, const=True),
        expected_ops=["SLICE", "CONCATENATION"],
        absent_ops=["Roll"],
        disputed=lambda p: (
            "shift_dtype" in p
            and isinstance(p["shift"], list)
            and "The converter writes a wrong model for constant int64 lists of shifts and axes."
        ),
    )


@z.register_make_test_function()
def make_broadcast_gradient_args_tests(options: z.Options) -> None:
    """The custom op BroadcastGradientArgs: the axes over which each operand's gradient is summed."""
    shapes = [*BROADCASTS, ([1, 4], [1, 4]), ([1, 4, 1], [4, 1]), ([3, 0], [1, 1]), ([1], [2, 3, 4])]

    def build(p: z.Parameters) -> z.Graph:
        first, second = (z.given_tensor(key, p["dtype"], p[key]) for key in ("first", "second"))
        return [first, second], tf.raw_ops.BroadcastGradientArgs(s0=first, s1=second)

    grid = {"dtype": [tf.int32, tf.int64], ("first", "second"): shapes}
    z.make_zip_of_tests(options, [grid], build, extra_convert_options=_CUSTOM, expected_ops=["BroadcastGradientArgs"])


_FIELDS = {"float32": "float_list", "int64": "int64_list", "string": "bytes_list"}


def _examples(p: z.Parameters) -> list[bytes]:
    """Each has a feature that nobody asks for. The second lacks all that it may, and sparse ones vary in length."""
    serialized = []
    for row in range(p["batch"]):
        example = tf.train.Example()
        example.features.feature["other"].int64_list.value.append(row)
        for position, (dtype, shape) in enumerate(p["features"]):
            if row != 1 or (shape is not None and not p["defaults"]):
                count = 3 - row % 3 if shape is None else int(np.prod(shape))
                # Large and negative integers take the longest encodings.
                values = z.random_values(dtype, [count], *((-(2**62), 2**62) if dtype == "int64" else ()))
                getattr(example.features.feature[f"f{position}"], _FIELDS[dtype]).value.extend(values.tolist())
        serialized.append(example.SerializeToString(deterministic=True))
    return serialized


def _default(dtype: str, shape: list[int]) -> z.Array:
    counted = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    return counted.astype(bytes).astype(object) if dtype == "string" else counted.astype(dtype)


@z.register_make_test_function()
def make_parse_example_tests(options: z.Options) -> None:
    """The custom op ParseExampleV2: dense features, with and without defaults, and sparse ones, whose shape is None."""
    mixed = [[("float32", [2]), ("int64", None)], [("string", None), ("int64", []), ("float32", None), ("string", [2])]]
    grids = [
        {
            "features": [[(dtype, shape)] for dtype in _FIELDS for shape in ([], [3], [2, 3])],
            "batch": [3],
            "defaults": [False, True],
        },
        {"features": [[(dtype, None)] for dtype in _FIELDS], "batch": [1, 5], "defaults": [False]},
        {"features": mixed, "batch": [1, 4], "defaults": [True]},
    ]

    def build(p: z.Parameters) -> z.Graph:
        defaults = p["defaults"]
        serialized = z.drawn_tensor("serialized", tf.string, lambda: _examples(p))
        features = {
            f"f{position}": tf.io.VarLenFeature(dtype)
            if shape is None
            else tf.io.FixedLenFeature(shape, dtype, _default(dtype, shape) if defaults else None)
            for position, (dtype, shape) in enumerate(p["features"])
        }
        return [serialized], tf.nest.flatten(tf.io.parse_example(serialized, features), expand_composites=True)

    z.make_zip_of_tests(options, grids, build, extra_convert_options=_CUSTOM, expected_ops=["ParseExampleV2"])
