"""What WGSL's accuracy table lets a GPU lose in its built-in functions, and in the operators that are made of them.

A record's `webgpu(op, result, *operands)` gives each element's error as a real value. It comes on top of the
operator's own `accuracy`.
"""

import math
from typing import Any

import numpy as np

from opzip.ops.call import Call
from opzip.ops.fused import Activation
from opzip.tensors import Array, as_array
from opzip.tolerance.compare import EPSILON, widen

DIVISION = 2.5  # ULPs, which every operator that rounds is allowed
TANH = 1e-5  # an absolute error. What tanh may inherit from sinh / cosh is less
_INVERSE_SQRT = 2


def epsilon_of(op: Call) -> float:
    """A GPU holds quantized values as float32."""
    return EPSILON.get(op.outputs[0].dtype, EPSILON["float32"])


def _is_half(op: Call) -> bool:
    return op.outputs[0].dtype == "float16"


def _exp_share(op: Call, x: Any) -> Any:
    """Further out than this, the result has overflowed or been flushed."""
    return ((1 if _is_half(op) else 3) + 2 * np.minimum(abs(x), 128)) * epsilon_of(op)


def exp(op: Call, y: Array, x: Array) -> Any:
    return y * _exp_share(op, x)


def log(op: Call, y: Any, x: Array) -> Any:
    """Also log2."""
    return np.where((x >= 0.5) & (x <= 2), 2.0**-7 if _is_half(op) else 2.0**-21, 3 * epsilon_of(op) * abs(y))


def sine(op: Call, _: Array, x: Array) -> Any:
    """WGSL promises nothing beyond pi, but the operator does: it may pay for taking off whole turns, and no more."""
    return (2.0**-7 if _is_half(op) else 2.0**-11) + np.where(abs(x) > math.pi, 2 * epsilon_of(op) * abs(x), 0)


def root(op: Call, y: Array, *_: Array) -> Any:
    """For a square root, its inverse, or a quotient by either."""
    return abs(y) * (_INVERSE_SQRT + DIVISION) * epsilon_of(op)


def power(op: Call, y: Array, base: Array, exponent: Any) -> Any:
    """As exp2(exponent * log2(base)). The operator also takes a base of zero or less, which WGSL's pow does not."""
    size = np.where(base == 0, 1, abs(base))
    bits = np.log2(size)
    doubt = abs(exponent) * (log(op, bits, size) + epsilon_of(op) * abs(bits))
    return abs(y) * (np.expm1(math.log(2) * doubt) + _exp_share(op, exponent * bits))


def atan2(op: Call, y: Array, *_: Array) -> Any:
    return abs(y) * (5 if _is_half(op) else 4096) * epsilon_of(op)


def quotient(op: Call, y: Array, _: Array, divisor: Array) -> Any:
    """The reciprocal of one of the largest floats is subnormal."""
    return np.where(abs(divisor) > 2.0 ** (14 if _is_half(op) else 126), abs(y), 0)


def floored_quotient(op: Call, _: Array, a: Array, b: Array) -> Any:
    """A quotient that is whole, or nearly so, may come out on the other side."""
    exact = a / b
    reach = DIVISION * epsilon_of(op) * abs(exact)
    return np.maximum(np.floor(exact + reach) - np.floor(exact), np.floor(exact) - np.floor(exact - reach))


def remainder(op: Call, y: Array, a: Array, b: Array) -> Any:
    """As a - b * floor(a / b)."""
    return abs(b) * floored_quotient(op, y, a, b) + epsilon_of(op) * abs(a)


def conversion(op: Call, y: Array, x: Array) -> Any:
    """A value that the type cannot hold may be rounded either way."""
    nearest = as_array(x.real, op.outputs[0].dtype)
    return np.where(widen(nearest) == y, 0, epsilon_of(op) * abs(y))


def tanh(*_: Any) -> float:
    return TANH


def logistic(op: Call, y: Array, x: Array) -> Any:
    """As 1 / (1 + exp(-x))."""
    return y * (1 - y) * _exp_share(op, x)


def elu(op: Call, y: Array, x: Array) -> Any:
    return np.where(x < 0, exp(op, y + 1, x), 0)


def gelu(_: Call, __: Array, x: Array) -> Any:
    """Half of x times a tanh. WGSL has no erf, which is allowed as much."""
    return abs(x) / 2 * TANH


def softmax(op: Call, y: Array, x: Array) -> Any:
    """An element's own exponential, and each of its row's by its share of the sum."""
    shares = _exp_share(op, op.operator.option("beta", 1) * (x - x.max(-1, keepdims=True, initial=-np.inf)))
    return y * (shares + (y * shares).sum(-1, keepdims=True))


def log_softmax(op: Call, y: Array, x: Array) -> Any:
    logarithm = -y.max(-1, keepdims=True, initial=-np.inf)  # of the sum
    return softmax(op, np.exp(y), x).sum(-1, keepdims=True) + log(op, logarithm, np.exp(logarithm))


def local_response(op: Call, y: Array, x: Array) -> Any:
    """x times a power, whose base follows from the result."""
    if not (beta := op.options.beta):
        return 0
    return power(op, y, np.where(x == 0, 1, y / x) ** (-1 / beta), -beta)


def recurrent(op: Call, _: Array, x: Array, *__: Any) -> float:
    """Stated, since no bound holds through a state: two tanh for each frame."""
    if op.options.fusedActivationFunction != Activation.TANH:
        return 0
    return 2 * TANH * (max(x.shape[:-1]) if x.ndim > 2 else 1)
