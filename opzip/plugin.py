"""All that a Python plug-in may import from opzip, besides `opzip.kernels`. docs/plugins.md describes it."""

from collections.abc import Iterable
from dataclasses import dataclass

from opzip.archive.index import CallInfo, TensorInfo

__all__ = ["CallInfo", "Crashed", "ModelInfo", "NotDelegated", "TensorInfo"]


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a parameter named `info` of `load` or `compile` gets. It holds no expected value and no tolerance."""

    label: str
    operators: tuple[str, ...]
    under_test: tuple[str, ...]
    inputs: tuple[TensorInfo, ...]  # of the first invocation, in the model's order, as are the outputs
    outputs: tuple[TensorInfo, ...]
    calls: tuple[CallInfo, ...]  # for each invocation


class NotDelegated(Exception):
    """An operator under test was left to the CPU. If `load` returns it, the outputs are still checked."""

    def __init__(self, message: str = "", left: Iterable[str] = ()) -> None:
        self.left = tuple(left)  # the operators' names, if known
        super().__init__(message or f"left to the CPU: {', '.join(self.left) or 'an operator under test'}")


class Crashed(Exception):
    """A process of the plug-in's own, such as its compiler, died."""
