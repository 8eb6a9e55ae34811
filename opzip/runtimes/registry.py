"""The table of built-in runtimes, and the flags that choose among them and others."""

import importlib.metadata
import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opzip.errors import UsageError, did_you_mean
from opzip.runtimes import RuntimeSpec

ENTRY_POINTS = "opzip.runtimes"
_NAME = re.compile(r"^(\w[\w.+-]*)=")
_LITERT = RuntimeSpec("litert", "litert", "optimized", package="ai_edge_litert", takes_registerers=True)
BUILT_IN = {
    spec.name: spec
    for spec in (
        _LITERT,
        replace(_LITERT, name="litert-reference", target="reference"),
        replace(_LITERT, name="litert-xnnpack", target="xnnpack"),
        RuntimeSpec("litert-gpu", "litert_gpu", package="ai_edge_litert"),
        RuntimeSpec("numpy", "numpy"),
        RuntimeSpec("tflm", "tflm", package="tflite_micro", extra="tflm", takes_registerers=True),
        RuntimeSpec("openvino", "openvino", package="openvino", extra="openvino"),
        RuntimeSpec("opencv", "opencv", package="cv2", extra="opencv"),
        RuntimeSpec("tvm", "tvm", package="tvm", extra="tvm"),
        RuntimeSpec("iree", "iree", package="iree", extra="iree"),
        RuntimeSpec("vela", "vela", package="ethosu", extra="vela"),
    )
}


def select_runtimes(
    chosen: Mapping[str, Sequence[str]],
    *,
    options: Sequence[str],
    delegate_options: Sequence[str],
    registerers: Sequence[str],
    timeout: float,
) -> list[RuntimeSpec]:
    """`chosen` holds the values of each flag that names a runtime."""
    if not 0 < timeout < 1e9 or math.isnan(timeout):
        raise UsageError(f"--timeout takes a positive number of seconds, not {timeout:g}.")
    specs = [_chosen(flag, text) for flag, texts in chosen.items() for text in dict.fromkeys(texts)]
    specs = specs or [_chosen("runtime", _LITERT.name)]
    names = [spec.name for spec in specs]
    if twice := [spec for spec in specs if names.count(spec.name) > 1]:
        flag, text = twice[-1].chosen_by
        example = shlex.join([flag, f"other={_NAME.sub('', text)}"])
        raise UsageError(f"Two runtimes are named {twice[0].name}. Give one a name of its own, as in {example}.")
    if delegate_options and not any(spec.delegate for spec in specs):
        raise UsageError("--delegate_option needs --delegate LIB.so.")
    if registerers and len({spec.kind for spec in specs if spec.takes_registerers}) != 1:
        raise UsageError("--op_registerer is for either LiteRT or tflm, whose kernels differ. Choose one of the two.")
    if not all(reference.rpartition(":")[0] for reference in registerers):
        raise UsageError("--op_registerer takes LIB.so:FUNCTION, or for LiteRT also MODULE:FUNCTION.")
    for_delegates = dict(_key_and_value("--delegate_option", text) for text in delegate_options)
    by_name = _options_by_name(options, names)
    return [
        replace(
            spec,
            options=tuple(((for_delegates if spec.delegate else {}) | by_name[spec.name]).items()),
            registerers=tuple(registerers) if spec.takes_registerers else (),
            timeout=timeout,
            folder=os.getcwd(),
        )
        for spec in specs
    ]


def flags_of(spec: RuntimeSpec) -> list[str]:
    """The flags that select this runtime alone."""
    option = "--delegate_option" if spec.delegate else "--option"
    flags = [*spec.chosen_by, *(f"{option}={key}={value}" for key, value in spec.options)]
    return flags + [f"--op_registerer={reference}" for reference in spec.registerers]


def _chosen(flag: str, text: str) -> RuntimeSpec:
    name, target = _NAME.match(text), _NAME.sub("", text)
    if not target:
        raise UsageError(f"--{flag} is empty{' after its name' if name else ''}. See --help for what it takes.")
    if flag == "runtime":
        spec = _named(target)
    elif flag == "delegate":
        spec = replace(_LITERT, name=flag, delegate=target)
    else:
        spec = RuntimeSpec(flag, flag, _checked_command(flag, target))
    return replace(spec, name=name[1] if name else spec.name, chosen_by=(f"--{flag}", text))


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


def _options_by_name(options: Sequence[str], names: Sequence[str]) -> dict[str, dict[str, str]]:
    """One that names its runtime outweighs one for all."""
    scoped: dict[str, dict[str, str]] = {name: {} for name in ("", *names)}
    for text in options:
        left, value = _key_and_value("--option", text)
        name, _, key = left.rpartition(":")
        if name not in scoped:
            raise UsageError(f"--option {text} is for {name}, and this run has only {', '.join(names)}.")
        scoped[name][key] = value
    return {name: scoped[""] | scoped[name] for name in names}


def _key_and_value(flag: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UsageError(f"{flag} takes KEY=VALUE, not {text}.")
    return key, value


def _checked_command(flag: str, command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"Cannot split --{flag} into words: {error}.") from None
    if flag == "server" and (not words or "{dir}" in command or "{calls}" in command):
        raise UsageError("--server takes 'PROGRAM {ready}', which reads each case's folder from its standard input.")
    if flag == "command" and "{dir}" not in command:
        raise UsageError("--command needs {dir} where the case's folder goes, as in --command 'PROGRAM {dir}'.")
    return command
