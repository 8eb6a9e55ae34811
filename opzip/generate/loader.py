"""Loads op files, runs a set's function, and says where in an op file an error arose."""

import gc
import importlib
import pkgutil
import re
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import op_tests
from opzip.cases.data import seed_streams
from opzip.cases.declaration import Declaration
from opzip.cases.options import Options
from opzip.cases.registry import SETS
from opzip.convert.aliases import install_aliases
from opzip.convert.plain import convert_saved_model
from opzip.errors import UsageError
from opzip.generate.job import Job

_CATALOGUE_FOLDER = str(Path(op_tests.__file__).parent)
_op_files: set[str] = set()
_import_errors: list[str] | None = None  # a worker serves one job, so it loads once


def load_sets(job: Job) -> list[str]:
    """Fills the registry, and returns a message for each op file that did not import."""
    global _import_errors
    if _import_errors is None:
        install_aliases()
        if job.op_files is None:
            names = [f"op_tests.{module.name}" for module in pkgutil.iter_modules(op_tests.__path__)]
            errors = [_attempt(job, name, importlib.import_module, name) for name in names]
        else:
            _let_op_files_import_each_other(job.op_files)
            errors = [_attempt(job, path, _execute, path, source) for path, source in job.op_files.items()]
        _import_errors = [error for error in errors if error]
        gc.freeze()  # spares each later collection the op files' objects
    return _import_errors


def call_set(job: Job, name: str, receive: Callable[[Declaration], None]) -> None:
    """Cases are made inside the set's own call, since a set may wrap it in contexts or undo settings after it."""
    load_sets(job)
    seed_streams(job.seed, name)
    SETS[name](Options(**job.flags, tflite_convert_function=convert_saved_model, _receive=receive))  # type: ignore[arg-type]


def explain(error: BaseException) -> str:
    """The error in a line or a few, after the innermost line of an op file that led to it."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = frame.f_code.co_filename
        if path in _op_files:
            place = f"{path}:{line}: "
        elif path.startswith(_CATALOGUE_FOLDER):
            place = f"op_tests/{Path(path).relative_to(_CATALOGUE_FOLDER)}:{line}: "
    if isinstance(error, UsageError):
        return f"{place}{error}"
    # A failed TensorFlow op wraps its message in a stack of paths.
    text = str(getattr(error, "message", error)).partition("Original stack trace")[0].strip()
    if text.startswith("Graph execution error"):
        text = re.split(r"\nNode: .*\n", text)[-1].partition("\n\t [[")[0]
    return f"{place}{type(error).__name__}: {text[:2000]}"


def _attempt(job: Job, name: str, load: Callable[..., object], *arguments: object) -> str | None:
    seed_streams(job.seed, Path(name).name)
    try:
        load(*arguments)
    except (Exception, SystemExit) as error:
        return explain(error) if isinstance(error, UsageError) else f"{name} does not import: {explain(error)}"
    return None


def _execute(path: str, source: bytes) -> None:
    _op_files.add(path)
    module = ModuleType(f"opzip_op_file_{len(_op_files)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _let_op_files_import_each_other(op_files: dict[str, bytes]) -> None:
    """Their folders go last on the path, since op files have names like `select.py`. Copies serve other machines."""
    sys.dont_write_bytecode = True
    copies = Path(tempfile.mkdtemp())
    for path, source in op_files.items():
        (copies / Path(path).name).write_bytes(source)
    sys.path += [*dict.fromkeys(str(Path(path).absolute().parent) for path in op_files), str(copies)]
