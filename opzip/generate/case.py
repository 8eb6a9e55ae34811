"""Takes one grid point from its parameters to the bytes that go into the zip."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from flatbuffers import flexbuffers

from opzip.archive.index import CaseInfo, Invocation, operators_of
from opzip.cases.claims import Claims
from opzip.cases.data import seed_streams
from opzip.cases.declaration import Declaration
from opzip.cases.grid import Parameters, fresh_copy
from opzip.cases.labels import describe_point
from opzip.convert import batched
from opzip.convert.functions import graph_text
from opzip.convert.graphs import CaseGraph, build_case_graph
from opzip.convert.plain import convert_plain, convert_saved_model
from opzip.convert.settings import Converted, Settings
from opzip.errors import UsageError
from opzip.generate.confirm import NUMPY, Bench, Expectation, confirm, disagreement, outputs_of
from opzip.generate.defects import is_catalogue, with_defects
from opzip.generate.direct import DirectCase, build_direct
from opzip.generate.flaws import flaws_of_data, missing_claims
from opzip.generate.inputs import fit_inputs
from opzip.generate.job import Job, Outcome, Point
from opzip.generate.packing import pack
from opzip.generate.vacuous import why_vacuous
from opzip.model.graph import Model
from opzip.runtimes.user_code import resolve_registerer
from opzip.tensors import as_array, type_name
from opzip.versions import cpu_kind

_HIGH_RANK = 5


class Draft:
    """A case on its way: built first, then converted with its batch or alone, then finished."""

    def __init__(self, job: Job, declaration: Declaration, point: Point) -> None:
        self._job, self._declaration, self.point = job, declaration, point
        values = declaration.grids.point(point.index)
        self._described = describe_point(values)
        self._parameters = Parameters(fresh_copy(values))
        self.source: CaseGraph | DirectCase
        self.settings: Settings | None = None  # set if it may join a batch
        self.cut: Model | None = None  # its part of the converted batch
        self.log = ""
        self._graph_text: str | None = None

    def build(self) -> None:
        job, declaration = self._job, self._declaration
        seed = seed_streams(job.seed, self.point.label + "+" * self.point.draw)
        if declaration.is_direct:
            self.source = build_direct(declaration.build(self._parameters), job.samples)
        else:
            self.source = build_case_graph(declaration, self._parameters, seed, job.samples, job.batched)
            self._prepare_conversion(self.source)
        self._unread = frozenset(self._parameters.unread - {"beyond_spec"})  # before the claims read any
        self._claims = declaration.claims_for(self._parameters)
        if is_catalogue(job):
            self._claims = with_defects(self._claims, self.point.label)

    def _prepare_conversion(self, graph: CaseGraph) -> None:
        job, declaration = self._job, self._declaration
        if declaration.options.save_graphdefs:
            self._graph_text = graph_text(graph.session.graph_def)
        settings = Settings.of(declaration.options, declaration.extra, self._parameters)
        unhooked = declaration.options.tflite_convert_function is convert_saved_model
        if job.batched and unhooked and batched.can_batch(graph, settings):
            graph.session.release()
            self.settings = settings

    @property
    def is_skipped(self) -> bool:
        """A set that feeds its own graph also reads --skip_high_dimension_inputs itself."""
        if not self._declaration.options.skip_high_dimension_inputs or self._declaration.make_test_inputs:
            return False
        first = self.source.samples[0]
        return any(array.ndim >= _HIGH_RANK for array in first.inputs + first.outputs)

    @property
    def nbytes(self) -> int:
        model = self.source.graph_def.ByteSize() if self.settings and isinstance(self.source, CaseGraph) else 0
        return model + sum(array.nbytes for sample in self.source.samples for array in sample.inputs + sample.outputs)

    def stages(self) -> Iterator[Outcome | None]:
        """None once it is converted and once it is confirmed, and last its outcome."""
        declaration, source, claims, unread = self._declaration, self.source, self._claims, self._unread
        if isinstance(source, DirectCase):
            route, converted = "direct", Converted(source.content, source.model)
            if claims.expected_ops is None:
                claims = replace(claims, expected_ops=operators_of(source.model))
        elif self.cut and self.settings:
            route, converted = "batched", batched.finish(self.cut, source, self.settings)
        else:
            route, converted = "plain", convert_plain(source, declaration, self._parameters)
        yield None
        _check_operators(converted.model, claims)
        registerers = [
            resolve_registerer(item, ".") if isinstance(item, str) else item for item in declaration.op_registerers
        ]
        signatures = source.signatures if isinstance(source, DirectCase) else ()
        bench = Bench(converted.content, converted.model, claims, registerers, signatures)
        groups = [list(range(len(signatures)))] if signatures else _by_shape(source.samples)
        expectations = {group[0]: self._confirm(bench, group) for group in groups}
        parts = [part for expected in expectations.values() for part in expected.by_signature(bench)]
        for graph, expected in parts if claims.tolerance is None else ():
            if message := why_vacuous(graph, expected.invocations, expected.tolerances):
                may_redraw = self._job.strict and not any(missing_claims(expected, claims))
                yield Outcome("error", message, self.log, poor_data=may_redraw)
                return
        checked = [expected for _, expected in parts] if self._job.strict else ()
        missing = [flaw for expected in checked for flaw in missing_claims(expected, claims)]
        beyond_spec = self._described.get("beyond_spec") == "True"
        poor = [flaw for expected in checked for flaw in flaws_of_data(expected, claims, beyond_spec)]
        yield None
        cases = [
            pack(self._named(first), bench, expected, self._graph_text) for first, expected in expectations.items()
        ]
        read = frozenset(self._described) - unread
        yield Outcome(
            "written", "", self.log, cases, missing + poor, bool(poor) and not missing, unread, read, route, cpu_kind()
        )

    def known_bug(self) -> str | None:
        known = self._declaration.options.known_bugs.items()
        return next((str(reason) for pattern, reason in known if re.search(pattern, self.point.label)), None)

    def _confirm(self, bench: Bench, group: list[int]) -> Expectation:
        samples = [self.source.samples[position] for position in group]
        feeds, outputs = [sample.inputs for sample in samples], [sample.outputs for sample in samples]
        if isinstance(self.source, DirectCase):
            is_defined = self.source.has_definition
            return confirm(bench, feeds, ("definition" if is_defined else NUMPY, outputs), is_defined=is_defined)
        if any(tensor.quantization for graph in bench.model.subgraphs for tensor in graph.tensors):
            return confirm(bench, [fit_inputs(bench.model.main, inputs) for inputs in feeds])
        defined = self._by_definition(bench, samples)
        expectation = confirm(bench, feeds, ("tensorflow", outputs), is_defined=bool(defined))
        if defined and (message := disagreement(samples, defined, expectation.call_tolerances)):
            raise UsageError(f"The definition does not give TensorFlow's result: {message}")
        return expectation

    def _by_definition(self, bench: Bench, samples: Sequence[Invocation]) -> list[Invocation]:
        if (definition := self._declaration.definition) is None:
            return []
        encoded = next((op.custom_options for op in bench.model.operators() if op.custom_options), None)
        custom_options: Any = flexbuffers.Loads(encoded) if encoded else {}
        defined = []
        for sample in samples:
            results = definition(self._parameters, [array.copy() for array in sample.inputs], custom_options)
            if results is None:  # it defines other grid points only
                return []
            outputs = zip(outputs_of(results, len(sample.outputs)), sample.outputs, strict=True)
            defined.append(Invocation(sample.inputs, [as_array(new, type_name(old.dtype)) for new, old in outputs]))
        return defined

    def _named(self, first_sample: int) -> CaseInfo:
        point, suffix = self.point, f",sample={first_sample + 1}" if first_sample else ""
        return CaseInfo(point.label + suffix, point.stem + suffix, point.set_name, self._described)


def _by_shape(samples: Sequence[Invocation]) -> list[list[int]]:
    """Unless a set lists its invocations they share their shapes, so a sample with others is another case."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for position, sample in enumerate(samples):
        groups.setdefault(tuple(array.shape for array in sample.inputs + sample.outputs), []).append(position)
    return list(groups.values())


def _check_operators(model: Model, claims: Claims) -> None:
    present = operators_of(model)
    holds = f"The model holds {', '.join(present) or 'no operator'}"
    if missing := [name for name in claims.expected_ops or () if name not in present]:
        raise UsageError(f"{holds}, and lacks the expected {', '.join(missing)}.")
    if present and claims.expected_ops is not None and not claims.expected_ops:
        raise UsageError(f"{holds}, where expected_ops says that none is left.")
    if unwanted := [name for name in claims.absent_ops if name in present]:
        raise UsageError(f"{holds}, of which {', '.join(unwanted)} should be gone.")
