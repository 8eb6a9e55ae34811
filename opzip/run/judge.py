"""What a worker does: runs cases on a runtime and gives each its verdict."""

import ctypes
import functools
import importlib
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opzip.archive.index import Case, CaseInfo, operators_of, presumed_under_test
from opzip.archive.read import open_archive
from opzip.errors import UsageError
from opzip.model.graph import Model
from opzip.run.results import Result
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, Workload
from opzip.tensors import DTYPES
from opzip.tolerance.compare import compare
from opzip.tolerance.modes import tolerance_for
from opzip.workers.pool import take_log, working_on

SETUP_SECONDS = 300  # for what is not the runtime's work on a case
# The operand that holds the data, where it is not the first.
_DATA_OPERAND = {
    **dict.fromkeys(("SPLIT", "SELECT", "SELECT_V2", "FILL", "EMBEDDING_LOOKUP", "SCATTER_ND", "IF"), 1),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "SPARSE_TO_DENSE", "ONE_HOT", "HASHTABLE_LOOKUP"), 2),
}
_flush_c_streams = functools.partial(ctypes.CDLL(None).fflush, None)


@dataclass(frozen=True)
class Job:
    """What the cases of a task share."""

    runtime: RuntimeSpec
    archive: Path  # absolute
    archive_as_given: str
    tolerance: str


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


def judge_cases(job: Job, positions: Sequence[int]) -> Iterator[Result]:
    _allow_setup_time()
    runtime, archive = set_up(job.runtime), open_archive(job.archive)
    take_log()
    for number, position in enumerate(positions):
        case = archive.load(archive.case(position))
        working_on(number)
        verdict = _judge(runtime, case, job.tolerance)
        _allow_setup_time()
        if (log := _printed()) and verdict["status"] != "pass":
            verdict["log"] = f"{verdict.get('log', '')}\n{log}".strip()
        if "message" in verdict:  # JSON cannot hold a lone surrogate
            verdict["message"] = verdict["message"].encode(errors="replace").decode()
        yield result_of(job, case.info, case.model, **verdict)


def result_of(job: Job, info: CaseInfo, model: Model, **verdict: Any) -> Result:
    operators = info.under_test or presumed_under_test(operators_of(model))
    return Result(
        label=info.label,
        runtime=job.runtime.name,
        set_name=info.set_name,
        parameters=info.parameters,
        operators=operators,
        dtype=_working_type(model, operators),
        archive=job.archive_as_given,
        **verdict,
    )


def _judge(runtime: Runtime, case: Case, mode: str) -> dict[str, Any]:
    accepted, earlier_log = False, ""
    try:
        runtime.load(Workload.of(case))
        accepted, earlier_log = True, _printed()
        verdict = _invoke_and_compare(runtime, case, mode)
    except Verdict as ruling:
        verdict = {"status": ruling.status, "message": ruling.message}
    except Exception as error:
        log = _printed()
        explained = runtime.explain(error, log, accepted=accepted)
        verdict, earlier_log = {"status": explained.status, "message": explained.message}, f"{earlier_log}\n{log}"
    runtime.close()
    return verdict if verdict["status"] == "pass" else {**verdict, "log": earlier_log.strip()}


def _invoke_and_compare(runtime: Runtime, case: Case, mode: str) -> dict[str, Any]:
    info = case.info
    for number, invocation in enumerate(case.invocations):
        outputs = runtime.invoke(invocation.inputs)
        if len(outputs) != len(info.outputs):
            raise Verdict("error", f"got {len(outputs)} outputs, where the model has {len(info.outputs)}")
        for tensor, expected, actual in zip(info.outputs, invocation.outputs, outputs, strict=True):
            if mismatch := compare(expected, actual, tolerance_for(mode, info.label, tensor, expected)):
                where = {"output": tensor.name, "invocation": number}
                return {"status": "wrong", "message": mismatch.message, "mismatch": mismatch, **where}
    if runtime.reservation:
        raise runtime.reservation
    return {"status": "pass"}


def _working_type(model: Model, under_test: tuple[str, ...]) -> str:
    for subgraph in model.subgraphs:
        for operator in subgraph.operators:
            if operator.name in under_test:
                data = () if operator.name == "QUANTIZE" else operator.inputs[_DATA_OPERAND.get(operator.name, 0) :][:1]
                for index in data + operator.outputs:
                    if index >= 0 and subgraph.tensors[index].dtype in DTYPES:
                        return subgraph.tensors[index].dtype
    return next((model.main.tensors[index].dtype for index in model.main.outputs), "")


def _allow_setup_time() -> None:
    """Reading a large case must not use up the runtime's time limit."""
    signal.setitimer(signal.ITIMER_REAL, SETUP_SECONDS)


def _printed() -> str:
    _flush_c_streams()
    return take_log()
