"""Arithmetic faults: one slip in one kernel on one of its paths, played on the reference interpreter."""

import contextlib
import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opzip.archive.index import Case
from opzip.archive.targets import Standard, Target, feeds_of, targets_of
from opzip.coverage.faults import Fault, with_fault
from opzip.coverage.slips import SLIPS, Slip
from opzip.model.graph import Operator, Subgraph
from opzip.ops.call import Call, Raw
from opzip.ops.fixed_point import Rounding
from opzip.ops.record import DATA, STATE, WEIGHTS, Record
from opzip.ops.spread import passed_on
from opzip.ops.table import NoRecord, find_record
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.reference.ranges import is_quantized, keeps_steps

_CANNOT_RUN = (NoRecord, NotImplementedError, *INVALID_OPERANDS)


@dataclass(frozen=True, slots=True)
class Site:
    """A piece of a library's code."""

    operator: str
    dtype: str  # the distinct types of the result, the data and the weights, as in "int16+int8"
    path: str  # empty for an operator that has just one

    def siblings(self) -> list["Site"]:
        """Every path of this kernel, whether or not a case takes it. uint8 has one scale for a tensor."""
        paths = self._record().paths.names or [""]
        return [replace(self, path=path) for path in paths if "uint8" not in self.dtype or "per channel" not in path]

    def faults(self) -> list[Fault]:
        record, types, place = self._record(), self.dtype.split("+"), f"{self.operator} {self.path}"
        slips = (slip for slip in SLIPS.values() if not re.fullmatch(slip.absent_on, place))
        names = (slip.name.split() for slip in slips if slip.applies(record, types))
        return [Fault(self.operator, self.dtype, verb, subject, self.path) for verb, subject in names]

    def _record(self) -> Record:
        record = find_record(self.operator)
        assert record
        return record


def slip_of(fault: Fault) -> Slip:
    return SLIPS[f"{fault.verb} {fault.subject}"]


def sites_of(subgraph: Subgraph, operator: Operator) -> list[Site]:
    record = None if operator.is_custom else find_record(operator.name)
    with contextlib.suppress(*INVALID_OPERANDS, AttributeError, KeyError):  # a node that no kernel would take
        return _sites(record, Call(operator, subgraph, record.options)) if record else []
    return []


def _sites(record: Record, op: Call) -> list[Site]:
    if not op.outputs or not is_quantized(op.outputs[0]) or STATE in record.roles or record.spread is passed_on:
        return []
    if not record.paths.names and keeps_steps(record, op):
        return []
    operands = [item for position, item in enumerate(op.inputs) if item and record.role(position) in (DATA, WEIGHTS)]
    dtype = "+".join(dict.fromkeys(tensor.dtype for tensor in [op.outputs[0], *operands]))
    return [Site(record.name, dtype, path) for path in record.paths(op) or [""]]


class Bench:
    """A case, on which many faults are played."""

    def __init__(self, case: Case) -> None:
        self._case, self._feeds = case, feeds_of(case)
        self._controls: dict[Rounding | None, _Control] = {}

    def play(self, fault: Fault) -> bool | None:
        """Whether the case fails with the fault. None if it fails even without, or the fault cannot be played."""
        slip, site = slip_of(fault), Site(fault.operator, fault.dtype, fault.path)
        control = self._control(slip.rounding)
        if site not in control.steps:
            return None
        try:
            with np.errstate(all="ignore"):
                if all(np.array_equal(_slipped(slip, step), step.stored[0]) for step in control.steps[site]):
                    return False
            return self._fails(_Slipping(self._case, slip, site), control.targets)
        except INVALID_OPERANDS:
            return None

    def play_edit(self, fault: Fault) -> bool | None:
        """As `play`, for a fault that is played by editing the model."""
        if not (targets := self._control(None).targets):
            return None
        try:
            with np.errstate(all="ignore"):
                return self._fails(Interpreter(with_fault(self._case.model, fault)), targets)
        except NotImplementedError:
            return None
        except Exception:  # the edit may leave a model that makes no sense, which a runtime would refuse
            return True

    def _control(self, rounding: Rounding | None) -> "_Control":
        if rounding not in self._controls:
            self._controls[rounding] = self._run_control(rounding)
        return self._controls[rounding]

    def _run_control(self, rounding: Rounding | None) -> "_Control":
        control = _Control(targets_of(self._case, Standard(rounding=rounding)), {})

        def watch(step: Step) -> None:
            for site in _sites_at(step):
                control.steps.setdefault(site, []).append(step)

        with contextlib.suppress(*_CANNOT_RUN):
            if not self._fails(Interpreter(self._case.model, rounding, watch), control.targets):
                return control
        return _Control([], {})

    def _fails(self, interpreter: Interpreter, targets: list[list[Target]]) -> bool:
        return any(
            target.mismatch(np.asarray(actual))
            for feed, row in zip(self._feeds, targets, strict=True)
            for target, actual in zip(row, interpreter.invoke(*feed), strict=True)
        )


@dataclass(frozen=True)
class _Control:
    """A run without the fault."""

    targets: list[list[Target]]
    steps: dict[Site, list[Step]]


class _Slipping(Interpreter):
    def __init__(self, case: Case, slip: Slip, site: Site) -> None:
        super().__init__(case.model, slip.rounding)
        self._slip, self._site = slip, site

    def step(self, operator: Operator, graph: Subgraph, stored: Sequence[Any]) -> Step:
        step = super().step(operator, graph, stored)
        if operator.name == self._site.operator and self._site in _sites_at(step):
            step.stored[0] = _slipped(self._slip, step)
        return step


def _slipped(slip: Slip, step: Step) -> Any:
    stored = slip.play(step)
    return step.stored[0] if stored is None else stored


def _sites_at(step: Step) -> list[Site]:
    """By the shapes at run time, which need not be the model's."""
    if not step.results or (isinstance(step.results[0], Raw) and not step.follows_convention):
        return []
    op = copy.copy(step.op)
    if step.record.paths.names:
        op.inputs = [item and replace(item, shape=x.shape) for item, x in zip(op.inputs, step.inputs, strict=True)]
    return _sites(step.record, op)
