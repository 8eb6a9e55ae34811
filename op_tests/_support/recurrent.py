"""What the sets of the fused recurrent operators share. Three invocations show any state that is lost."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

import zip_test_utils as z
from op_tests._support.common import ACTIVATIONS, Grid
from op_tests._support.hybrid import two_levels

EVERY_ACTIVATION = [*ACTIVATIONS, "TANH"]
# A hybrid kernel has float inputs and 8-bit weights. It may quantize the inputs, with a zero point or without.
KERNELS: Grid = {("kernel", "asymmetric"): [("float32", z.OMITTED), ("hybrid_int8", False), ("hybrid_int8", True)]}
OLD_HYBRID = {"kernel": ["hybrid_uint8"]}
# A state lies on a grid only while it is zero. Until then a hybrid kernel can be held to float32's rounding.
FIRST_FRAME: Grid = {"kernel": ["hybrid_int8"], "asymmetric": [False, True], "first_frame": [True]}
SIZES: Grid = {("batch", "inputs", "units"): [(1, 1, 1), (1, 16, 4), (3, 17, 7), (4, 32, 16), (5, 3, 33)]}
LAYOUTS = {"time_major": [False, True]}
# The last is wider than the main input, so that a kernel which confuses their strides is wrong but stays in bounds.
AUXILIARY: Grid = {("aux", "aux_inputs"): [("backward_input", z.OMITTED), ("weighted", z.OMITTED), ("weighted", 7)]}


@dataclass(frozen=True)
class Layer:
    """A grid point, with the defaults of what it leaves out."""

    kernel: str
    asymmetric: bool = False
    activation: str = "TANH"
    batch: int = 2
    inputs: int = 5
    units: int = 9
    steps: int = 3
    time_major: bool | None = None  # None for an operator that takes one frame
    merge: bool | None = None  # None for one that runs one way
    aux: str | None = None
    aux_inputs: int | None = None
    silent: bool = False
    fed_weights: bool = False
    first_frame: bool = False
    input_zero_point: int = 9
    input_reach: float | None = None

    @property
    def is_integer(self) -> bool:
        return self.kernel.startswith("int8")

    @property
    def is_on_grid(self) -> bool:
        return self.first_frame

    @property
    def invocations(self) -> int:
        return 1 if self.first_frame else 3

    def input(self, name: str = "x", depth: int | None = None) -> z.Operand:
        shape, reach = [self.batch, depth or self.inputs], self.input_reach or _input_reach(self.activation)
        if self.time_major is not None:
            shape.insert(0 if self.time_major else 1, 1 if self.first_frame else self.steps)
        if self.is_integer:
            scale = reach / (128 + abs(self.input_zero_point))
            return z.random_operand(name, "int8", shape, scale=scale, zero_point=self.input_zero_point)
        levels = itertools.cycle([1, 0, 2] if self.silent else [shape[0]])

        def draw() -> z.Array:
            x = two_levels(shape, -1, reach) if self.is_on_grid else z.random_values("float32", shape, -reach, reach)
            x[next(levels) :] = 0  # hybrid kernels skip an input of zeros, and cannot scale a row of them
            return x

        return z.drawn_operand(name, "float32", draw)

    def aux_input(self) -> z.Operand | None:
        return self.input("aux", self.aux_inputs) if self.aux else None

    def weights(self, name: str, shape: list[int], reach: float | None = None) -> z.Operand:
        """By default small enough that a step shrinks the state's error. No two tensors have the same scale."""
        reach = reach or shape[-1] ** -0.5
        if self.kernel.endswith("float32"):
            return z.random_operand(name, "float32", shape, -reach, reach, const=not self.fed_weights)
        scale = reach / 127 * np.random.uniform(0.6, 1)
        if self.kernel == "hybrid_uint8":  # the kernels read these as signed, so only those under 128 are unambiguous
            return z.random_operand(name, "uint8", shape, 0, 127, scale=scale / 2, const=True)
        return z.random_operand(name, "int8", shape, -127, 127, scale=scale, const=True)

    def aux_weights(self, name: str, units: int) -> z.Operand | None:
        return self.weights(name, [units, self.aux_inputs or self.inputs]) if self.aux == "weighted" else None

    def options(self, **fields: Any) -> Any:
        layout = {"timeMajor": self.time_major, "mergeOutputs": self.merge}
        fields |= {field: value for field, value in layout.items() if value is not None}
        return z.builtin_options(
            fusedActivationFunction=self.activation, asymmetricQuantizeInputs=self.asymmetric, **fields
        )

    def float_outputs(self) -> list[z.Operand]:
        return [z.result(name, "float32") for name in (["forward", "backward"] if self.merge is False else ["y"])]


def _input_reach(activation: str | None) -> float:
    """RELU6 needs sums that pass 6."""
    return 16 if activation == "RELU6" else 2


def bias(name: str, size: int, scale: float | None = None, reach: float = 1, const: bool = True) -> z.Operand:
    if scale:
        return z.random_operand(name, "int32", [size], -reach / scale, reach / scale, scale=scale, const=True)
    return z.random_operand(name, "float32", [size], -reach, reach, const=const)


def scale_of(operand: Any) -> float:
    return float(operand.quantization.scale[0])


def tolerance(p: z.Parameters) -> z.Tolerance | None:
    """The state's error shrinks at each step, so a few roundings at the size of the inputs bound it."""
    if p.get("first_frame"):
        return None
    size = _input_reach(p.get("activation")) * (
        2 if p.get("layer_norm") else 1
    )  # dividing by a small deviation magnifies it
    if p["kernel"] == "float32":
        return z.Tolerance(ulps=16, absolute=size * 2**-20, reason="roundings are fed back through the state")
    if p["kernel"].startswith("hybrid"):
        return z.Tolerance(
            absolute=size / 100, reason="the input and the state may be quantized to 8 bits at each step"
        )
    return None
