"""Simulated faults, each played by editing the model so that a right runtime does what the faulty one would."""

import collections
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from opzip.model.graph import ABSENT, Model, Operator, Subgraph
from opzip.model.options import OptionsTable, defaults
from opzip.ops.table import find_record
from opzip.tensors import Quantization

ACTIVATION = "fusedActivationFunction"
ZERO_POINT, CHANNEL_SCALES = "zeroPoint", "channelScales"
_PAIRS = {"strideH": "strideW", "dilationHFactor": "dilationWFactor", "filterHeight": "filterWidth"}
_ONE_IS_NEUTRAL = re.compile(r"stride.*|dilation.*|filter.*|depthMultiplier|beta|window(Str|Di).*|baseDilations")


@dataclass(frozen=True, slots=True)
class Fault:
    operator: str
    dtype: str  # of the first output, or "none"
    verb: str  # "ignores" or "swaps"
    subject: str  # an option field, with its value for a fused activation; or ZERO_POINT or CHANNEL_SCALES
    path: str = ""  # for an arithmetic fault, whose verb and subject name a slip

    def __str__(self) -> str:
        return f"{self.operator} {self.dtype} {self.verb} {self.subject}{self.path and f' on {self.path}'}"


def neutral_value(table: str, field: str, value: Any) -> Any:
    """What a kernel that ignores the field would use in place of `value`."""
    if _ONE_IS_NEUTRAL.fullmatch(field):
        return (1,) * len(value) if isinstance(value, tuple) else value if value is None else 1
    if isinstance(value, tuple) and "padding" in field.lower():
        return (0,) * len(value)
    return value if value in ((), b"") else defaults(table)[field]


def faults_of(subgraph: Subgraph, operator: Operator) -> Iterator[Fault]:
    """The faults that would change this operator's work."""
    dtype = _output_type(subgraph, operator)
    if operator.options:
        for verb, subject in _option_edits(operator.options):
            yield Fault(operator.name, dtype, verb, subject)
    for subject in (ZERO_POINT, CHANNEL_SCALES):
        if _misread_tensors(subgraph, operator, subject):
            yield Fault(operator.name, dtype, "ignores", subject)


def with_fault(model: Model, fault: Fault) -> Model:
    """A copy in which every operator that the fault names has it, in whichever subgraph."""
    return replace(model, subgraphs=[_faulty_subgraph(subgraph, fault) for subgraph in model.subgraphs])


def _output_type(subgraph: Subgraph, operator: Operator) -> str:
    return subgraph.tensors[operator.outputs[0]].dtype if operator.outputs else "none"


@functools.lru_cache(maxsize=4096)
def _option_edits(options: OptionsTable) -> dict[tuple[str, str], dict[str, Any]]:
    """The fields that each (verb, subject) changes."""
    edits = {}
    for field, value in options.fields:
        if value != (neutral := neutral_value(options.table, field, value)):
            edits["ignores", f"{field}={value}" if field == ACTIVATION else field] = {field: neutral}
        if field in _PAIRS and value != (other := options.get(_PAIRS[field])):
            edits["swaps", field] = {field: other, _PAIRS[field]: value}
    return edits


def _misread_tensors(subgraph: Subgraph, operator: Operator, subject: str) -> dict[int, Quantization]:
    """The quantization that a faulty kernel would take each tensor to have, where that is not the true one."""
    record = find_record(operator.name, operator.is_custom)
    # LiteRT refuses another zero point than the one that is fixed, so that any case would seem to catch it.
    outputs = () if subject == ZERO_POINT and record and record.fixed_output else operator.outputs
    misread = {}
    for index in (*operator.inputs, *outputs, *operator.intermediates):
        true = None if index == ABSENT else subgraph.tensors[index].quantization
        if true and subject == ZERO_POINT and any(true.zero_point):
            misread[index] = replace(true, zero_point=(0,) * len(true.zero_point))
        elif true and subject == CHANNEL_SCALES and len(set(true.scale)) > 1:
            misread[index] = replace(true, scale=true.scale[:1] * len(true.scale))
    return misread


def _faulty_subgraph(original: Subgraph, fault: Fault) -> Subgraph:
    edited = replace(original, tensors=list(original.tensors), operators=[])
    users = collections.Counter(index for op in original.operators for index in {*op.inputs, *op.outputs})
    for operator in original.operators:
        if operator.name != fault.operator or fault not in faults_of(original, operator):
            edited.operators.append(operator)
        elif fault.subject in (ZERO_POINT, CHANNEL_SCALES):
            _append_misreading(edited, operator, _misread_tensors(original, operator, fault.subject), users)
        else:
            assert operator.options
            changes = _option_edits(operator.options)[fault.verb, fault.subject]
            edited.operators.append(replace(operator, options=operator.options.replace(**changes)))
    return edited


def _append_misreading(
    subgraph: Subgraph, operator: Operator, misread: dict[int, Quantization], users: collections.Counter[int]
) -> None:
    """Neighbours must keep the true quantization, or their error would cancel this one's, or be taken for it.

    So the operator gets its own twin of a tensor that it shares, joined to the true one by a BITCAST, which copies.
    """
    twins: dict[int, int] = {}
    copies_out = []
    for index, quantization in misread.items():
        twin = replace(subgraph.tensors[index], quantization=quantization)
        if users[index] <= 1 or twin.is_variable:
            subgraph.tensors[index] = twin
            continue
        twins[index] = len(subgraph.tensors)
        subgraph.tensors.append(twin)
        if index in operator.outputs:
            copies_out.append(Operator("BITCAST", (twins[index],), (index,)))
        elif twin.data is None:
            subgraph.operators.append(Operator("BITCAST", (index,), (twins[index],)))
    inputs, outputs = (tuple(twins.get(index, index) for index in side) for side in (operator.inputs, operator.outputs))
    subgraph.operators += [replace(operator, inputs=inputs, outputs=outputs), *copies_out]
