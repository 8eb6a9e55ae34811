"""A user's Python class with the methods `load(model)` and `invoke(inputs)`, and maybe `invoke_signature`."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opzip.errors import UsageError
from opzip.model.entries import Entry
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, Workload
from opzip.runtimes.user_code import import_object
from opzip.tensors import Array, as_array, type_name


class Adapter(Runtime):
    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        plugin_class = import_object(spec.target, spec.folder)
        try:
            self._plugin = plugin_class()
        except (Exception, SystemExit) as error:
            raise UsageError(f"{spec.target}() raised {type(error).__name__}: {error}") from None
        if not all(callable(getattr(self._plugin, method, None)) for method in ("load", "invoke")):
            raise UsageError(f"{spec.target} needs the methods load(model) and invoke(inputs).")
        self.version = str(getattr(self._plugin, "version", ""))

    def load(self, workload: Workload) -> None:
        _call(self._plugin.load, workload.content)

    def invoke(self, inputs: list[Array]) -> list[Array]:
        outputs = _call(self._plugin.invoke, list(inputs))
        if not isinstance(outputs, list | tuple):
            raise Verdict("error", f"invoke returned {type(outputs).__name__}, not a list of arrays")
        return [_call(_as_tensor, output) for output in outputs]

    def why_not_calls(self, workload: Workload) -> str | None:
        if callable(getattr(self._plugin, "invoke_signature", None)):
            return None
        return "its invocations differ in signature or shape: give the plug-in a method invoke_signature(key, inputs)"

    def invoke_entry(self, entry: Entry, inputs: list[Array]) -> list[Array]:
        outputs = _call(self._plugin.invoke_signature, entry.key, dict(zip(entry.input_keys, inputs, strict=True)))
        if not isinstance(outputs, Mapping):
            raise Verdict("error", f"invoke_signature returned {type(outputs).__name__}, not a dict of arrays")
        if missing := [key for key in entry.output_keys if key not in outputs]:
            raise Verdict("error", f"invoke_signature returned no {', '.join(missing)}")
        return [_call(_as_tensor, outputs[key]) for key in entry.output_keys]

    def close(self) -> None:
        """The plug-in frees a model when it likes. A `close` of its own may mean anything, so it is never called."""


def _call(method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except NotImplementedError as error:
        raise Verdict("unsupported", str(error) or "not implemented") from None
    except Verdict:
        raise
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        raise Verdict("error", f"{type(error).__name__}: {error}") from None


def _as_tensor(output: Any) -> Array:
    array = np.asarray(output)
    if type_name(array.dtype) != "string":
        return array
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise Verdict("error", f"invoke returned {type(output).__name__} in place of an array of numbers or strings")
    return as_array(output, "string")
