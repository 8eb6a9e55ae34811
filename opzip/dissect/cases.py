"""Makes a case of a part: its expected values and bounds, which come from the reference alone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opzip.archive.index import CaseInfo
from opzip.archive.write import PackedCase
from opzip.cases.claims import Claims
from opzip.cases.labels import Namer, describe_point
from opzip.dissect.subject import Part, Subject
from opzip.dissect.values import POSITIVE, SIGNED, draw
from opzip.generate.confirm import AGREES, NUMPY, Bench, Expectation
from opzip.generate.packing import pack
from opzip.generate.vacuous import why_vacuous
from opzip.model.graph import Model
from opzip.model.write import write_model
from opzip.ops.record import INDICES, SHAPE
from opzip.ops.table import record_of
from opzip.reference.ranges import is_quantized
from opzip.search.expected import Expected, Unfit, expect
from opzip.tensors import Array
from opzip.versions import tool_versions

_LONGEST_NAME = 100
_MOST_IN_TEXT = 4096  # elements
_REDRAWS = SIGNED, POSITIVE, (-8.0, 8.0), (-64.0, 64.0)


def model_of(subject: Subject, part: Part) -> Model:
    try:
        return subject.extract(part)
    except ValueError:
        raise Unfit("it shares state with the rest of the model") from None


def telling(model: Model, inputs: list[Array]) -> Expected:
    """Raises Unfit also if the case would pass a runtime that is plainly wrong."""
    expected = expect(model, inputs)
    if is_wide(expected):
        raise Unfit("its bound is too wide")
    if is_dead(expected):
        raise Unfit("zeros would pass")
    return expected


def redrawn(model: Model, inputs: list[Array], generator: np.random.Generator) -> Iterator[list[Array]]:
    """Other values for the part's data, for where the model's own tell nothing. Indices and shapes stay."""
    main, fixed = model.main, steering(model)
    for span in _REDRAWS:
        yield [
            old if index in fixed else draw(generator, main.tensors[index], old.shape, span)
            for index, old in zip(main.inputs, inputs, strict=True)
        ]


def steering(model: Model) -> set[int]:
    """The main subgraph's tensors that some node reads as indices or as a shape, where not any value will do."""
    return {
        index
        for operator in model.main.operators
        for position, index in enumerate(operator.inputs)
        if record_of(operator).role(position) in (INDICES, SHAPE) and model.main.tensors[index].dtype != "bool"
    }


def is_wide(expected: Expected) -> bool:
    return bool(why_vacuous(expected.model.main, [expected.invocation], expected.tolerances))


def is_dead(expected: Expected) -> bool:
    """Whether zeros pass, as stored values or as real ones."""
    main, outputs = expected.model.main, expected.invocation.outputs
    stored = [np.full(array.shape, b"" if array.dtype == object else 0, array.dtype) for array in outputs]
    real = [
        tensor.quantization.quantize(zeros, tensor.dtype) if tensor.quantization and is_quantized(tensor) else zeros
        for tensor, zeros in zip((main.tensors[index] for index in main.outputs), stored, strict=True)
    ]
    return not (expected.mismatch(stored) and expected.mismatch(real))


def point_of(subject: Subject, part: Part) -> dict[str, Any]:
    """What a case's label says of its place in the model."""
    names = [subject.operator(node).name for node in part.nodes]
    output = subject.graph.tensors[part.outputs[-1]].name[:_LONGEST_NAME]
    if len(names) == 1:
        return {"node": part.nodes[0], "op": names[0], "output": output}
    return {"nodes": list(part.nodes), "ops": names, "output": output}


def header(sets: Sequence[str], seed: int) -> dict[str, Any]:
    return {"tools": tool_versions(), "seed": seed, "sets": sets, "partial": None, "shard": None}


class Packer:
    """Names and packs the cases of one set."""

    def __init__(self, set_name: str) -> None:
        self._set_name, self._namer = set_name, Namer(set_name)

    def pack(self, point: dict[str, Any], expected: Expected, under_test: Sequence[str]) -> PackedCase:
        label, stem, _ = self._namer.name(point)
        invocation = expected.invocation
        is_large = sum(array.size for array in invocation.inputs + invocation.outputs) > _MOST_IN_TEXT
        claims = Claims(expected_ops=under_test, binary=is_large)
        note = "Cut from a model, and not tried on LiteRT."
        expectation = Expectation([invocation], [expected.tolerances], NUMPY, "unconfirmed", {NUMPY: AGREES}, note)
        named = CaseInfo(label, stem, self._set_name, describe_point(point))
        return pack(named, Bench(write_model(expected.model), expected.model, claims), expectation)
