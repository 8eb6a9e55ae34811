"""What `locate` found: as text, and as an ordinary archive."""

import collections
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opzip.archive.write import ArchiveWriter
from opzip.dissect.cases import Packer, header, point_of
from opzip.dissect.cutting import uncomputed
from opzip.dissect.estimate import MARGIN, REASON
from opzip.dissect.locating import Fault, Locator, Whole
from opzip.dissect.subject import UNPACKERS, Subject
from opzip.dissect.wording import by_reason, listed
from opzip.files import replacing
from opzip.model.graph import Model
from opzip.reference.ranges import magnitude
from opzip.run.results import Result
from opzip.search.listing import graph_lines
from opzip.search.shrink import Failure
from opzip.tensors import INEXACT, type_name
from opzip.tolerance.compare import distance

Culprit = tuple[dict[str, Any], Failure]  # with what its label says

_LOG_LINES = 4
_SET = "culprit"


def describe(number: int, fault: Fault, subject: Subject, control: Result) -> str:
    lines = [*_shown(fault.cut), f"LiteRT's reference kernels: {control.status}"]
    if fault.nodes and (outputs := subject.part(fault.nodes).outputs):
        lines.insert(0, f"It writes the tensor {subject.graph.tensors[outputs[-1]].name[:200]!r}.")
    if fault.shrunk is not fault.cut:
        lines += ["It still fails as:", *(f"  {line}" for line in _shown(fault.shrunk))]
    return f"{_headline(number, fault, subject)}\n" + textwrap.indent("\n".join(lines), "    ")


def conclusion(locator: Locator) -> Iterator[str]:
    subject = locator.trace.subject
    for number, fault in enumerate(locator.faults, 1):
        others = [
            "+".join(map(str, nodes)) if len(nodes) <= 3 else f"{nodes[0]}..{nodes[-1]}" for nodes in fault.repeats
        ]
        yield _headline(number, fault, subject) + (f", and alike at {listed(others)}" if others else "")
    yield from by_reason(subject, "skipped", uncomputed(locator.trace))
    alone = {part.nodes[0]: reason for part, reason in locator.unchecked.items() if len(part.nodes) == 1}
    yield from by_reason(subject, "not checked:", alone)
    larger = collections.Counter(reason for part, reason in locator.unchecked.items() if len(part.nodes) > 1)
    yield from (f"not checked: {count} larger parts: {reason}" for reason, count in larger.most_common())
    yield from locator.remarks.values()
    nodes = sum(len(part.nodes) == 1 for part in locator.checked)
    verdict = "Compiled, with no value checked" if locator.is_only_compiled else "Right"
    yield f"{verdict}: {nodes} of {len(subject.nodes)} nodes, and {len(locator.checked) - nodes} larger parts."
    if locator.whole:
        yield from _whole_lines(locator.whole, locator)


def write_culprits(path: Path, cases: Sequence[Culprit], seed: int) -> None:
    packer = Packer(_SET)
    with replacing(path) as file, ArchiveWriter(file) as archive:
        for point, failure in cases:
            names = _operators(failure.expected.model)
            archive.add_case(packer.pack(point | {"verdict": failure.result.status}, failure.expected, names))
        archive.finish(header([_SET], seed))


def plain_cases(number: int, fault: Fault, subject: Subject) -> list[Culprit]:
    point = {"fault": number} | (point_of(subject, subject.part(fault.nodes)) if fault.nodes else {})
    return [(point, fault.cut), *([(point | {"form": "shrunk"}, fault.shrunk)] * (fault.shrunk is not fault.cut))]


def scrubbed_case(number: int, failure: Failure) -> Culprit:
    return {"fault": number, "form": "scrubbed", "ops": _operators(failure.expected.model)}, failure


def _operators(model: Model) -> list[str]:
    names = [operator.name for operator in model.main.operators]
    return [name for name in names if name not in UNPACKERS] or names


def _headline(number: int, fault: Fault, subject: Subject) -> str:
    names = ", ".join(subject.operator(node).name for node in fault.nodes[:8])
    where = f"{names} at {listed(fault.nodes)}" if fault.nodes else ", ".join(_operators(fault.cut.expected.model))
    return f"fault {number}: {fault.cut.result.status} on {fault.cut.result.runtime}: {where}"


def _shown(failure: Failure) -> Iterator[str]:
    result, expected = failure.result, failure.expected
    yield from graph_lines(expected.model)
    names = [expected.model.main.tensors[index].name for index in expected.model.main.outputs]
    yield f"y{names.index(result.output)}: {result.message}" if result.output in names else result.message
    yield from (f"| {line}" for line in result.log.splitlines()[-_LOG_LINES:] if line not in result.message)
    if result.status == "wrong" and any(tolerance.reason == REASON for tolerance in expected.tolerances):
        yield f"Its bound is {REASON}."


def _whole_lines(whole: Whole, locator: Locator) -> Iterator[str]:
    trace = locator.trace
    what = "The model less its skipped nodes" if trace.skipped else "The whole model"
    if whole.outputs is None:
        yield f"{what}: {whole.result.status}: {' '.join(whole.result.message.split())}".removesuffix(": ")
        return
    yield f"{what}, beside the reference:"
    reference, tolerances = whole.case.invocation.outputs, whole.case.tolerances
    for name, wanted, got, tolerance in zip(whole.names, reference, whole.outputs, tolerances, strict=True):
        if (wanted.dtype, wanted.shape) != (got.dtype, got.shape):
            yield f"  {name} has another type or shape: {type_name(got.dtype)}{list(got.shape)}"
            continue
        with np.errstate(all="ignore"):
            furthest = float(distance(wanted[wanted != got], got[wanted != got]).max(initial=0))
        is_float = type_name(wanted.dtype) in INEXACT
        scale = f" in values of up to {magnitude(wanted):.3g}" if is_float else f" step{'s' * (furthest != 1)}"
        reach = (tolerance.absolute if is_float else tolerance.steps) / MARGIN
        moved = f"; trials of rounding moved it by {reach:.3g}" if reach and not whole.why_unbounded else ""
        yield f"  {name} differs by up to {furthest:.3g}{scale}{moved}" if furthest else f"  {name} is the same"
    if whole.why_unbounded:
        yield f"Whether rounding explains that cannot be told, since {whole.why_unbounded}."
    elif whole.result.status != "pass":
        yield "Rounding does not explain that."
    elif locator.faults:
        yield "Rounding could do as much, so these outputs alone would not have shown a fault."
    else:
        yield "Rounding can explain that much."
