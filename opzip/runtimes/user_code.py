"""Finds the classes, functions and libraries that a user names."""

import ctypes
import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opzip.errors import UsageError

Registerer = str | Callable[[int], None]


@functools.cache
def resolve_registerer(reference: str, folder: str) -> Registerer:
    """LIBRARY:SYMBOL or MODULE:FUNCTION, as LiteRT's interpreter takes it."""
    source = reference.rpartition(":")[0]
    is_library = Path(source).suffix in (".so", ".dylib") or ".so." in source
    return load_registerer(reference, folder) if is_library else import_object(reference, folder)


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
