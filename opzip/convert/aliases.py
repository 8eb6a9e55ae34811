"""Gives op files written for upstream the modules that they import, which no wheel ships."""

import importlib
import sys
from types import ModuleType

from ai_edge_litert import interpreter

import zip_test_utils


def install_aliases() -> None:
    for name in ("tensorflow.lite.testing.zip_test_utils", "tflite.testing.zip_test_utils"):
        _provide(name, zip_test_utils)
    lite = ModuleType("tflite.python.lite")
    vars(lite).update(vars(importlib.import_module("tensorflow.lite.python.lite")), Interpreter=interpreter.Interpreter)
    _provide("tflite.python.lite", lite)


def _provide(name: str, module: ModuleType) -> None:
    parent_name, _, child = name.rpartition(".")
    sys.modules[name] = module
    if parent_name:
        if parent_name not in sys.modules:
            package = ModuleType(parent_name)
            package.__path__ = []
            _provide(parent_name, package)
        setattr(sys.modules[parent_name], child, module)
