"""Any program, which gets each case as a folder of raw files. docs/plugins.md defines the protocol."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from opzip.archive.folders import MEMBER_LIMIT
from opzip.archive.index import CallInfo, TensorInfo
from opzip.errors import UsageError
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, Workload
from opzip.tensors import Array, from_raw, to_raw
from opzip.workers.inside import run_program
from opzip.workers.processes import describe_exit

PROTOCOL_VERSION = 1
UNSUPPORTED_STATUS = 77
_CALLS = "calls.json"
# A wrapper script passes its child's death by a signal on as 128 + the signal's number.
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


class _Exit(Exception):
    """The program's status, which is not 0."""


class Adapter(Runtime):
    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self._results: Iterator[list[Array]] = iter(())
        self._case_folder = contextlib.ExitStack()
        self._words = shlex.split(spec.target)
        self._follows_calls = "{calls}" in spec.target
        self._folder = spec.folder if os.path.isdir(spec.folder) else "."  # a cluster's workers may lack it
        program = self._words[0]
        if not shutil.which(os.path.join(self._folder, program) if os.sep in program else program):
            raise UsageError(f"--command: {program} is not an executable file or a program on the PATH.")

    def load(self, workload: Workload) -> None:
        """One run of the program does every invocation."""
        name = self._case_folder.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        calls = workload.every_call
        _write_case(Path(name), workload)
        if self._follows_calls:
            _write_calls(Path(name, _CALLS), calls)
        words = [word.replace("{dir}", name).replace("{calls}", os.path.join(name, _CALLS)) for word in self._words]
        if status := run_program(words, self._folder):
            raise _Exit(status)
        self._results = (
            [
                _read_output(Path(name), _file_stem("output", position, number), tensor.dtype, tensor.shape)
                for position, tensor in enumerate(call.outputs)
            ]
            for number, call in enumerate(calls)
        )

    def invoke(self, inputs: list[Array]) -> list[Array]:
        return next(self._results)

    def why_not_calls(self, workload: Workload) -> str | None:
        if self._follows_calls:
            return None
        return "its invocations differ in signature or shape: put {calls} in --command, and follow that file"

    def close(self) -> None:
        self._case_folder.close()

    def explain(self, error: Exception, log: str, *, accepted: bool) -> Verdict:
        if not isinstance(error, _Exit):
            return Verdict("error", str(error))
        status, last_line = error.args[0], log.rpartition("\n")[2]
        if status == UNSUPPORTED_STATUS:
            return Verdict("unsupported", last_line or describe_exit(status))
        crashed = status < 0 or status - 128 in _FATAL_SIGNALS
        return Verdict("crash" if crashed else "error", describe_exit(status) + (last_line and f": {last_line}"))


def _file_stem(side: str, position: int, invocation: int) -> str:
    return f"{side}_{position}.{invocation}" if invocation else f"{side}_{position}"


def _described(tensors: tuple[TensorInfo, ...]) -> list[dict[str, Any]]:
    return [{"name": t.name, "dtype": t.dtype, "shape": t.shape, "quantization": t.quantization} for t in tensors]


def _write_calls(path: Path, calls: Sequence[CallInfo]) -> None:
    listed = [
        {"signature": call.signature, "inputs": _described(call.inputs), "outputs": _described(call.outputs)}
        for call in calls
    ]
    path.write_bytes(orjson.dumps(listed, option=orjson.OPT_APPEND_NEWLINE))


def _write_case(folder: Path, workload: Workload) -> None:
    description = {
        "protocol_version": PROTOCOL_VERSION,
        "label": workload.label,
        "operators": workload.operators,
        "invocations": len(workload.feeds),
        "inputs": _described(workload.inputs),
        "outputs": _described(workload.outputs),
    }
    (folder / "case.json").write_bytes(orjson.dumps(description, option=orjson.OPT_APPEND_NEWLINE))
    (folder / "model.tflite").write_bytes(workload.content)
    for number, inputs in enumerate(workload.feeds):
        for position, array in enumerate(inputs):
            (folder / f"{_file_stem('input', position, number)}.bin").write_bytes(to_raw(array))


def _read_output(folder: Path, stem: str, dtype: str, shape: tuple[int, ...]) -> Array:
    values, dimensions = folder / f"{stem}.bin", folder / f"{stem}.shape"
    if not values.is_file():
        raise Verdict("error", f"the program exited with status 0 but wrote no {values.name}")
    if any(path.is_file() and path.stat().st_size > MEMBER_LIMIT for path in (values, dimensions)):
        raise Verdict("error", f"{stem} is over the limit of 1 GB")
    if dimensions.is_file():
        text = dimensions.read_text("utf-8-sig", "replace")
        if not re.fullmatch(r"[\s\d,\[\]]*", text, re.ASCII):
            raise Verdict("error", f"{dimensions.name} holds {text[:40]!r}, not dimensions such as 2,3")
        shape = tuple(map(int, re.findall(r"\d+", text)))
    try:
        return from_raw(values.read_bytes(), dtype, shape)
    except ValueError as error:
        raise Verdict("wrong", f"{values.name}: {error}") from None
