"""What a runtime is to opzip. Each kind has a module here with a class `Adapter`, which only workers import."""

import ctypes
import importlib
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opzip.archive.index import Case
from opzip.errors import UsageError
from opzip.tensors import Array

# How runtimes word the refusal of an operator, a type or an option.
REFUSAL = r"not (\w+ )?(support|implement)|n't (\w+ )?support|unsupported|unimplemented|only support|support\w* only"


@dataclass(frozen=True)
class RuntimeSpec:
    """All that a worker needs to set a runtime up."""

    name: str
    kind: str  # the module here
    target: str = ""  # LiteRT's kernels, a plug-in's MODULE:CLASS, or a command line
    delegate: str | None = None
    delegate_options: tuple[tuple[str, str], ...] = ()
    registerers: tuple[str, ...] = ()
    timeout: float = 60
    folder: str = "."  # where the user's relative paths and modules are

    @property
    def module(self) -> str:
        return f"{__name__}.{self.kind}"


class Verdict(Exception):
    """Ends a case with a status that the adapter is sure of."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message


class Runtime:
    """Setting one up raises UsageError if it cannot work at all."""

    version = ""
    refusal = re.compile(REFUSAL, re.IGNORECASE)

    def run(self, case: Case) -> Iterator[list[Array]]:
        """The outputs of each invocation in turn, in the model's order, from one loaded model."""
        raise NotImplementedError

    def explain(self, error: BaseException, log: str) -> Verdict:
        """What an exception from `run` amounts to, given what the runtime printed."""
        message = str(error).strip() or type(error).__name__
        return Verdict("unsupported" if self.refusal.search(f"{message}\n{log}") else "error", message)


def refuse_types(case: Case, lacking: frozenset[str], interface: str) -> None:
    for tensor in case.info.inputs + case.info.outputs:
        if tensor.dtype in lacking:
            raise Verdict("unsupported", f"{interface} has no {tensor.dtype} inputs or outputs")


def import_object(reference: str, folder: str) -> Any:
    """The object that MODULE:NAME or FILE.py:NAME names. Modules are also looked for in `folder`."""
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        path = Path(folder, module)
        folder, module = str(path.parent), path.stem
    sys.path.insert(0, folder)
    try:
        return getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(f"Cannot load {reference}: {type(error).__name__}: {error}") from None


def load_registerer(reference: str, folder: str) -> str:
    """Loads LIBRARY:SYMBOL where an interpreter finds the symbol by its name, which is returned."""
    library, _, symbol = reference.rpartition(":")
    try:
        getattr(ctypes.CDLL(str(Path(folder, library)), os.RTLD_GLOBAL), symbol)
    except (OSError, AttributeError) as error:
        raise UsageError(
            f'Cannot load {reference}: {error}. Give a shared library and an extern "C" function in it.'
        ) from None
    return symbol
