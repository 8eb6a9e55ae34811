"""A user's Python class: `load` and `invoke`, maybe with `invoke_signature`, or else `compile` alone."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opzip.errors import UsageError
from opzip.model.entries import Entry
from opzip.plugin import Crashed, ModelInfo, NotDelegated
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, Workload
from opzip.runtimes.user_code import import_object
from opzip.tensors import Array, as_array, type_name


class Adapter(Runtime):
    takes = None

    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        plugin_class = import_object(spec.target, spec.folder)
        try:
            self._plugin = plugin_class(**self.options)
        except (Exception, SystemExit) as error:
            call = f"{spec.target}({', '.join(f'{key}={value!r}' for key, value in spec.options)})"
            raise UsageError(f"{call} raised {type(error).__name__}: {error}") from None
        # With only one of the two, the other is misspelt, and values must not go unchecked for that.
        self._compiles_only = self._has("compile") and not (self._has("load") or self._has("invoke"))
        if not (self._compiles_only or (self._has("load") and self._has("invoke"))):
            raise UsageError(f"{spec.target} needs the methods load(model) and invoke(inputs), or only compile(model).")
        self._accept = self._plugin.compile if self._compiles_only else self._plugin.load
        self._wants_info = _has_parameter(self._accept, "info")
        self.version = str(getattr(self._plugin, "version", ""))

    def load(self, workload: Workload) -> None:
        answer = _call(self._accept, workload.content, **({"info": _info(workload)} if self._wants_info else {}))
        self.reservation = _verdict(answer)
        if self._compiles_only:
            if not (self.reservation or isinstance(answer, str | None)):  # False, say, must not read as success
                raise Verdict("error", f"compile returned {type(answer).__name__}, not None or a remark")
            raise self.reservation or Verdict("compiled", answer or "")

    def invoke(self, inputs: list[Array]) -> list[Array]:
        outputs = _call(self._plugin.invoke, list(inputs))
        if not isinstance(outputs, list | tuple):
            raise Verdict("error", f"invoke returned {type(outputs).__name__}, not a list of arrays")
        return [_call(_as_tensor, output) for output in outputs]

    def why_not_calls(self, workload: Workload) -> str | None:
        if self._compiles_only or self._has("invoke_signature"):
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

    def _has(self, method: str) -> bool:
        return callable(getattr(self._plugin, method, None))


def _has_parameter(method: Callable[..., Any], name: str) -> bool:
    try:
        return name in list(inspect.signature(method).parameters)[1:]
    except ValueError:  # a native method
        return False


def _info(workload: Workload) -> ModelInfo:
    ends = workload.inputs, workload.outputs
    return ModelInfo(workload.label, workload.operators, workload.under_test, *ends, workload.every_call)


def _verdict(answer: object) -> Verdict | None:
    match answer:
        case NotImplementedError():
            return Verdict("unsupported", str(answer) or "not implemented")
        case NotDelegated():
            return Verdict("not_delegated", str(answer), answer.left)
        case Crashed():
            return Verdict("crash", str(answer) or "a process of the plug-in's died")
    return None


def _call(method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    try:
        return method(*arguments, **named)
    except Verdict:
        raise
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        if verdict := _verdict(error):
            raise verdict from None
        traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        raise Verdict("error", f"{type(error).__name__}: {error}") from None


def _as_tensor(output: Any) -> Array:
    array = np.asarray(output)
    if type_name(array.dtype) != "string":
        return array
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise Verdict("error", f"invoke returned {type(output).__name__} in place of an array of numbers or strings")
    return as_array(output, "string")
