"""Loads many parts as one model, side by side, since loading is what takes a compiler long."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opzip.archive.index import Case, Invocation
from opzip.dissect.cases import model_of
from opzip.dissect.subject import Part
from opzip.dissect.trace import Trace
from opzip.model.cut import with_renumbered_subgraphs
from opzip.model.graph import ABSENT, Model, Subgraph
from opzip.model.state import effects_of
from opzip.search.expected import Expected, Unfit
from opzip.tensors import DTYPES, Array
from opzip.tolerance.compare import EXACT

_MOST_BYTES = 128 << 20  # of one load's inputs, outputs and constants


@dataclass(frozen=True, eq=False)
class Trial:
    """A part, ready to load."""

    part: Part
    model: Model
    inputs: list[Array]
    blanks: list[Array]  # with its outputs' types and shapes

    @property
    def size(self) -> int:
        constants = (len(tensor.data or b"") for graph in self.model.subgraphs for tensor in graph.tensors)
        return sum(constants) + sum(array.nbytes for array in self.inputs + self.blanks)


def batches(trace: Trace, parts: Sequence[Part], unfit: dict[Part, str]) -> Iterator[list[Trial]]:
    """Each is small enough for one load. `unfit` gains the parts that cannot be cut out."""
    batch: list[Trial] = []
    size = 0
    for part, inputs in trace.feeds(parts):
        try:
            trial = Trial(part, model_of(trace.subject, part), inputs, blanks_for(trace, part.outputs))
        except Unfit as reason:
            unfit[part] = str(reason)
            continue
        if effects_of(trial.model):  # two copies of a variable would be one variable
            yield [trial]
            continue
        if batch and size + trial.size > _MOST_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(trial)
        size += trial.size
    if batch:
        yield batch


def blanks_for(trace: Trace, indices: Sequence[int]) -> list[Array]:
    """They take no memory."""
    tensors = trace.subject.graph.tensors
    return [
        np.broadcast_to(np.zeros((), DTYPES[tensors[i].dtype]), trace.shapes.get(i, tensors[i].shape)) for i in indices
    ]


def unjudged(model: Model, inputs: list[Array], blanks: list[Array], content: bytes | None = None) -> Case:
    return Expected(model, Invocation(inputs, blanks), [EXACT] * len(blanks)).as_case(content)


def joined(trials: Sequence[Trial]) -> tuple[Model, list[Array], list[Array]]:
    """The model, its inputs and its blanks, each trial's in turn."""
    main = Subgraph([], (), (), [])
    subgraphs = [main]
    for trial in trials:
        first, *called = trial.model.subgraphs
        start, before = len(main.tensors), len(subgraphs) - 1

        def moved(indices: Sequence[int], start: int = start) -> tuple[int, ...]:
            return tuple(ABSENT if index == ABSENT else start + index for index in indices)

        for tensor in first.tensors:
            main.tensors.append(copy := tensor.renamed(f"t{len(main.tensors)}"))
            if blocks := copy.blockwise:
                scales, zero_points = moved([blocks.scales, blocks.zero_points])
                copy.blockwise = replace(blocks, scales=scales, zero_points=zero_points)
        first, *called = (_calling(graph, before) for graph in (first, *called))
        main.operators += [
            replace(op, inputs=moved(op.inputs), outputs=moved(op.outputs), intermediates=moved(op.intermediates))
            for op in first.operators
        ]
        main.inputs += moved(first.inputs)
        main.outputs += moved(first.outputs)
        subgraphs += called
    input_keys, output_keys = (
        {main.tensors[index].name: index for index in side} for side in (main.inputs, main.outputs)
    )
    inputs = [array for trial in trials for array in trial.inputs]
    return Model(subgraphs, input_keys, output_keys), inputs, [array for trial in trials for array in trial.blanks]


def shares(trials: Sequence[Trial], outputs: Sequence[Array]) -> list[list[Array]]:
    """The outputs of the joined model, by trial."""
    rest = iter(outputs)
    return [list(itertools.islice(rest, len(trial.blanks))) for trial in trials]


def _calling(graph: Subgraph, before: int) -> Subgraph:
    """With so many more subgraphs before those that it calls."""
    operators = [replace(op, options=with_renumbered_subgraphs(op, lambda n: n + before)) for op in graph.operators]
    return replace(graph, operators=operators)
