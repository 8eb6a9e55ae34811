"""A model as a kernel library with no interpreter needs it: one layer after another, each with its numbers."""

from opzip.kernels.plugin import Kernels
from opzip.kernels.view import Layer, Operand
from opzip.ops.prepared import Params

__all__ = ["Kernels", "Layer", "Operand", "Params"]
