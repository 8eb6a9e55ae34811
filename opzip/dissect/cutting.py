"""Writes an archive of a model's nodes and windows."""

import collections
import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from opzip.archive.write import ArchiveWriter, PackedCase
from opzip.dissect.cases import Packer, header, model_of, point_of, redrawn, telling
from opzip.dissect.inputs import Given, trace_of
from opzip.dissect.subject import Part, Subject
from opzip.dissect.trace import Trace
from opzip.dissect.windows import computed_nodes, form_of, one_triple_of_each_kind, singles, windows
from opzip.dissect.wording import by_reason
from opzip.errors import UsageError
from opzip.files import replacing
from opzip.progress import Progress
from opzip.search.expected import Expected, Unfit
from opzip.tensors import Array


@dataclass
class Tally:
    """What became of one model's parts."""

    subject: Subject
    nodes: int = 0
    windows: int = 0
    redrawn: int = 0
    repeated: int = 0
    skipped: dict[int, str] = field(default_factory=dict)
    dropped: collections.Counter[str] = field(default_factory=collections.Counter)  # windows, by the reason

    def lines(self) -> Iterator[str]:
        counts = f"{self.nodes} of {len(self.subject.nodes)} nodes, {self.windows} windows"
        yield f"{self.subject.path}: {self.nodes + self.windows} cases ({counts})"
        if self.repeated:
            yield f"  repeated nodes and windows, kept once: {self.repeated}"
        if self.redrawn:
            yield f"  nodes fed drawn values, since the model's own tell nothing there: {self.redrawn}"
        yield from (f"  windows not written, since {reason}: {count}" for reason, count in self.dropped.most_common())
        yield from (f"  {line}" for line in by_reason(self.subject, "skipped", self.skipped))


def uncomputed(trace: Trace) -> dict[int, str]:
    """Why each node that has no case has none."""
    silent = set(trace.subject.nodes).difference(computed_nodes(trace))
    drawn = {node: f"{reason}, so its outputs are drawn" for node, reason in trace.skipped.items()}
    return dict.fromkeys(silent, "it gives no values") | drawn


def cut(subjects: Sequence[Subject], given: Given, output: Path) -> list[Tally]:
    traces = [trace_of(subject, given) for subject in subjects]  # so that any refusal comes first
    tallies: list[Tally] = []
    names: list[str] = []
    seen: set[Hashable] = set()
    with replacing(output) as file, ArchiveWriter(file) as archive:
        for trace in traces:
            name = trace.subject.name
            while name.lower() in map(str.lower, names):
                name += "_"
            names.append(name)
            tallies.append(Tally(trace.subject, skipped=uncomputed(trace)))
            for case in _cases(trace, Packer(name), seen, tallies[-1]):
                archive.add_case(case)
        if not any(tally.nodes + tally.windows for tally in tallies):
            raise UsageError("\n".join(["No case can be cut.", *(line for t in tallies for line in t.lines())]))
        archive.finish(header(names, given.seed))
    return tallies


def _cases(trace: Trace, packer: Packer, seen: set[Hashable], tally: Tally) -> Iterator[PackedCase]:
    """A node is left out only for an earlier model's, since weights can decide whether a kernel is right."""
    subject, earlier, all_parts = trace.subject, frozenset(seen), singles(trace) + windows(trace)
    parts = one_triple_of_each_kind(trace, all_parts)
    tally.repeated = len(all_parts) - len(parts)
    with Progress(len(parts), "part") as progress:
        for part, inputs in trace.feeds(parts):
            progress.advance()
            form, is_node = form_of(trace, part), len(part.nodes) == 1
            if form in (earlier if is_node else seen):
                tally.repeated += 1
                continue
            try:
                expected = _expected(trace, part, inputs)
            except Unfit as unfit:
                if is_node:
                    tally.skipped[part.nodes[0]] = str(unfit)
                else:
                    tally.dropped[str(unfit)] += 1
                continue
            seen.add(form)
            is_redrawn = expected.invocation.inputs is not inputs
            tally.nodes += is_node
            tally.windows += not is_node
            tally.redrawn += is_redrawn
            point = point_of(subject, part) | ({"values": "drawn"} if is_redrawn else {})
            yield packer.pack(point, expected, [subject.operator(node).name for node in part.nodes])


def _expected(trace: Trace, part: Part, inputs: list[Array]) -> Expected:
    model = model_of(trace.subject, part)
    try:
        return telling(model, inputs)
    except Unfit:
        if len(part.nodes) == 1:
            for others in redrawn(model, inputs, np.random.default_rng([trace.seed, *part.nodes])):
                with contextlib.suppress(Unfit):
                    return telling(model, others)
        raise
