"""The table of built-in runtimes, and the flags that choose among them and others."""

import importlib.metadata
import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace

from opzip.errors import UsageError, did_you_mean
from opzip.runtimes import RuntimeSpec

ENTRY_POINTS = "opzip.runtimes"
_LITERT = RuntimeSpec("litert", "litert", "optimized", package="ai_edge_litert", takes_registerers=True)
BUILT_IN = {
    spec.name: spec
    for spec in (
        _LITERT,
        replace(_LITERT, name="litert-reference", target="reference"),
        replace(_LITERT, name="litert-xnnpack", target="xnnpack"),
        RuntimeSpec("numpy", "numpy"),
        RuntimeSpec("tflm", "tflm", package="tflite_micro", extra="tflm", takes_registerers=True),
        RuntimeSpec("openvino", "openvino", package="openvino", extra="openvino"),
        RuntimeSpec("opencv", "opencv", package="cv2", extra="opencv"),
    )
}


def select_runtimes(
    names: Sequence[str],
    *,
    delegate: str | None,
    delegate_options: Sequence[str],
    command: str | None,
    registerers: Sequence[str],
    timeout: float,
) -> list[RuntimeSpec]:
    if not 0 < timeout < 1e9 or math.isnan(timeout):
        raise UsageError(f"--timeout takes a positive number of seconds, not {timeout:g}.")
    specs = [_named(name) for name in dict.fromkeys(names)]
    if delegate:
        options = tuple(map(_delegate_option, delegate_options))
        specs.append(replace(_LITERT, name="delegate", delegate=delegate, delegate_options=options))
    elif delegate_options:
        raise UsageError("--delegate_option needs --delegate LIB.so.")
    if command is not None:
        specs.append(RuntimeSpec("command", "command", _checked_command(command)))
    specs = specs or [_LITERT]
    if registerers and len({spec.kind for spec in specs if spec.takes_registerers}) != 1:
        raise UsageError("--op_registerer is for either LiteRT or tflm, whose kernels differ. Choose one of the two.")
    if not all(reference.rpartition(":")[0] for reference in registerers):
        raise UsageError("--op_registerer takes LIB.so:FUNCTION, or for LiteRT also MODULE:FUNCTION.")
    return [
        replace(
            spec,
            registerers=tuple(registerers) if spec.takes_registerers else (),
            timeout=timeout,
            folder=os.getcwd(),
        )
        for spec in specs
    ]


def flags_of(spec: RuntimeSpec) -> list[str]:
    """The flags that select this runtime alone."""
    if spec.kind == "command":
        return ["--command", spec.target]
    flags = ["--delegate", spec.delegate] if spec.delegate else ["--runtime", spec.name]
    flags += [f"--delegate_option={key}={value}" for key, value in spec.delegate_options]
    return flags + [f"--op_registerer={reference}" for reference in spec.registerers]


def _named(name: str) -> RuntimeSpec:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" in name:
        return RuntimeSpec(name, "plugin", name)
    installed = {point.name: point for point in importlib.metadata.entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        known = [*BUILT_IN, *installed]
        raise UsageError(
            f"There is no runtime {name}.{did_you_mean(name, known)} "
            f"Choose from {', '.join(known)}, or give a plug-in as MODULE:CLASS."
        )
    return RuntimeSpec(name, "plugin", f"{installed[name].module}:{installed[name].attr}")


def _delegate_option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UsageError(f"--delegate_option takes KEY=VALUE, not {text}.")
    return key, value


def _checked_command(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"Cannot split --command into words: {error}.") from None
    if not any("{dir}" in word for word in words):
        raise UsageError("--command needs {dir} where the case's folder goes, as in --command 'PROGRAM {dir}'.")
    return command
