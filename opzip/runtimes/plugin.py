"""A user's Python class with the methods `load(model)` and `invoke(inputs)`."""

import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

from opzip.archive.index import Case
from opzip.errors import UsageError
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, import_object
from opzip.tensors import Array, as_array, type_name


class Adapter(Runtime):
    def __init__(self, spec: RuntimeSpec) -> None:
        plugin_class = import_object(spec.target, spec.folder)
        try:
            self._plugin = plugin_class()
        except Exception as error:
            raise UsageError(f"{spec.target}() raised {type(error).__name__}: {error}") from None
        if not all(callable(getattr(self._plugin, method, None)) for method in ("load", "invoke")):
            raise UsageError(f"{spec.target} needs the methods load(model) and invoke(inputs).")
        self.version = str(getattr(self._plugin, "version", ""))

    def run(self, case: Case) -> Iterator[list[Array]]:
        try:
            self._plugin.load(case.content)
            for invocation in case.invocations:
                outputs = self._plugin.invoke(list(invocation.inputs))
                if not isinstance(outputs, list | tuple):
                    raise Verdict("error", f"invoke returned {type(outputs).__name__}, not a list of arrays")
                yield [_as_tensor(output) for output in outputs]
        except NotImplementedError as error:
            raise Verdict("unsupported", str(error) or "not implemented") from None
        except Verdict:
            raise
        except (Exception, SystemExit) as error:
            traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
            raise Verdict("error", f"{type(error).__name__}: {error}") from None


def _as_tensor(output: Any) -> Array:
    array = np.asarray(output)
    if type_name(array.dtype) != "string":
        return array
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise Verdict("error", f"invoke returned {type(output).__name__} in place of an array of numbers or strings")
    return as_array(output, "string")
