"""What a worker does: runs cases on a runtime and gives each its verdict."""

import contextlib
import ctypes
import functools
import importlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opzip.archive.index import Case, CaseInfo, operators_of, presumed_under_test
from opzip.archive.read import open_archive
from opzip.archive.targets import Standard, Target, holds_to_exact_integers, targets_of
from opzip.errors import UsageError
from opzip.model.entries import entry_of
from opzip.model.graph import Model
from opzip.profiles.traits import working_type
from opzip.run.nodes import summarize_node
from opzip.run.results import Result
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, Workload
from opzip.workers import inside
from opzip.workers.inside import ending_children, take_log, working_on
from opzip.workers.notes import LOG_BYTES

SETUP_SECONDS = inside.SETUP_SECONDS
_READ_AHEAD_SECONDS = 0.005
_LARGE = 1 << 16  # elements, which are best run while they are still in the cache
_flush_c_streams = functools.partial(ctypes.CDLL(None).fflush, None)


@dataclass(frozen=True)
class Assignment:
    """What the cases of a task share."""

    runtime: RuntimeSpec
    archive: Path  # absolute
    archive_as_given: str
    standard: Standard


@functools.cache
def set_up(spec: RuntimeSpec) -> Runtime:
    try:
        adapter = importlib.import_module(spec.module).Adapter
    except ImportError as error:
        if not spec.extra:
            raise
        raise UsageError(
            f"The runtime {spec.name} needs its extra ({error}). In opzip's folder: pip install '.[{spec.extra}]'"
        ) from None
    runtime: Runtime = adapter(spec)
    return runtime


def report_versions(_: None, specs: Sequence[RuntimeSpec]) -> Iterator[str]:
    for position, spec in enumerate(specs):
        working_on(position)
        yield set_up(spec).version


def judge_cases(job: Assignment, positions: Sequence[int]) -> Iterator[Result]:
    """Whatever goes wrong costs one case."""
    unread = enumerate(positions)
    while ready := list(_read_ahead(job, unread)):
        for number, result, case, targets in ready:
            verdict = case and verdict_on(job.runtime, case, targets, number)
            yield replace(result, **verdict) if verdict and verdict["status"] != "pass" else result
        del ready, case, targets  # a large case goes before the next is read


def _read_ahead(
    job: Assignment, unread: Iterator[tuple[int, int]]
) -> Iterator[tuple[int, Result, Case | None, list[list[Target]]]]:
    """Small cases go a seventh faster when many are read and then many are run, as the processor's caches stay warm."""
    deadline = time.monotonic() + _READ_AHEAD_SECONDS
    for number, position in unread:
        working_on(number, SETUP_SECONDS)  # reading a case and working out its targets is not the runtime's time
        try:
            archive = open_archive(job.archive)
            case = archive.load(archive.case(position))
            targets = targets_of(case, job.standard)
            held = holds_to_exact_integers(targets)
            yield number, result_of(job, case.info, case.model, status="pass", exact_integers=held), case, targets
        except Exception as error:
            yield number, unreadable_result(job, position, error), None, []
            return
        if time.monotonic() > deadline or any(x.size > _LARGE for call in case.invocations for x in call.inputs):
            return


def verdict_on(spec: RuntimeSpec, case: Case, targets: list[list[Target]], number: int) -> dict[str, Any]:
    """The fields of a Result that say how the task's item `number` went."""
    working_on(number, SETUP_SECONDS)
    try:
        runtime = set_up(spec)
        runtime.revive()
    except Exception as error:
        verdict: dict[str, Any] = {
            "status": "error",
            "message": f"the runtime did not start: {error}",
            "unstarted": True,
        }
    else:
        if not number:
            _printed()  # by setting up
        working_on(number)
        with ending_children():
            verdict = _judge(runtime, case, targets)
        working_on(number, SETUP_SECONDS)
    log = _printed()
    if verdict["status"] == "compiled":
        return {"status": "compiled", "message": _encodable(verdict["message"])}
    if verdict["status"] != "pass":
        verdict["log"] = f"{verdict.get('log', '')}\n{log}".strip()[-LOG_BYTES:]
        verdict["message"] = _encodable(verdict["message"])
    return verdict


def unreadable_result(job: Assignment, position: int, error: Exception) -> Result:
    """With as much as can still be read of what the case is."""
    info = CaseInfo(f"case {position + 1} of {job.archive.name}", "", "", {})
    with contextlib.suppress(Exception):
        info = open_archive(job.archive).case(position)
    message = str(error) if isinstance(error, UsageError) else f"cannot read the case: {type(error).__name__}: {error}"
    return result_of(job, info, None, status="error", message=_encodable(message), unreadable=True)


def result_of(job: Assignment, info: CaseInfo, model: Model | None, **verdict: Any) -> Result:
    operators = info.under_test or (presumed_under_test(operators_of(model)) if model else ())
    return Result(
        label=info.label,
        runtime=job.runtime.name,
        set_name=info.set_name,
        parameters=info.parameters,
        operators=operators,
        dtype=_working_type(model, operators) if model else "",
        node=_node(model, operators[0]) if model and len(operators) == 1 else "",
        archive=job.archive_as_given,
        digest=info.digest,
        **verdict,
    )


def _judge(runtime: Runtime, case: Case, targets: list[list[Target]]) -> dict[str, Any]:
    accepted, earlier_log, workload = False, "", Workload.of(case)
    if workload.calls and (reason := runtime.why_not_calls(workload)):
        return {"status": "unsupported", "message": reason}
    try:
        runtime.load(workload)
        accepted, earlier_log = True, _printed()
        verdict = _invoke_and_compare(runtime, case, targets)
    except Verdict as ruling:
        verdict = {"status": ruling.status, "message": ruling.message, "left": ruling.left}
    except Exception as error:
        log = _printed()
        explained = runtime.explain(error, log, accepted=accepted)
        verdict = {"status": explained.status, "message": explained.message, "left": explained.left}
        earlier_log += f"\n{log}"
    runtime.close()
    return verdict if verdict["status"] == "pass" else {**verdict, "log": earlier_log.strip()}


def _invoke_and_compare(runtime: Runtime, case: Case, targets: list[list[Target]]) -> dict[str, Any]:
    info = case.info
    for number, invocation in enumerate(case.invocations):
        call = info.call(number)
        if info.calls:
            outputs = runtime.invoke_entry(entry_of(case.model, call.signature), invocation.inputs)
        else:
            outputs = runtime.invoke(invocation.inputs)
        if len(outputs) != len(call.outputs):
            raise Verdict("error", f"got {len(outputs)} outputs, where the model has {len(call.outputs)}")
        for tensor, target, actual in zip(call.outputs, targets[number], outputs, strict=True):
            if mismatch := target.mismatch(actual):
                where = {"output": tensor.name, "invocation": number}
                return {"status": "wrong", "message": mismatch.message, "mismatch": mismatch, **where}
    if runtime.reservation:
        raise runtime.reservation
    return {"status": "pass"}


def _node(model: Model, name: str) -> str:
    nodes = (summarize_node(graph, op) for graph in model.subgraphs for op in graph.operators if op.name == name)
    return next(nodes, "")


def _working_type(model: Model, under_test: tuple[str, ...]) -> str:
    types = (working_type(graph, op) for graph in model.subgraphs for op in graph.operators if op.name in under_test)
    return next(filter(None, types), "") or next((model.main.tensors[index].dtype for index in model.main.outputs), "")


def _encodable(text: str) -> str:
    """JSON cannot hold a lone surrogate."""
    return text.encode(errors="replace").decode()


def _printed() -> str:
    _flush_c_streams()
    return take_log()
