"""What fuzzing found: as text, and as an ordinary archive."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from opzip.archive.index import CaseInfo, operators_of
from opzip.archive.write import ArchiveWriter
from opzip.cases.claims import Claims
from opzip.cases.labels import Namer, describe_point
from opzip.files import replacing
from opzip.generate.confirm import AGREES, NUMPY, Bench, Expectation
from opzip.generate.packing import pack
from opzip.model.write import write_model
from opzip.run.results import Result
from opzip.search.fuzz import Finding
from opzip.search.listing import graph_lines
from opzip.versions import cpu_kind, tool_versions

SET = "fuzz"
_MOST_NAMED = 6


def describe(number: int, finding: Finding) -> str:
    result, model = finding.failure.result, finding.failure.expected.model
    lines = [*graph_lines(model), _explained(result), f"LiteRT's reference kernels: {finding.control.status}"]
    if not finding.repeats_alone:
        lines.append("It does not fail alone, so an earlier graph may have corrupted memory.")
    return f"finding {number}: {result.status} on {result.runtime}\n" + textwrap.indent("\n".join(lines), "    ")


def headline(number: int, finding: Finding) -> str:
    operators = ", ".join(operators_of(finding.failure.expected.model))
    return f"finding {number}: {operators}: {finding.failure.result.status} in {finding.count} of the graphs"


def write_findings(path: Path, findings: Sequence[Finding], seed: int) -> None:
    namer = Namer(SET)
    with replacing(path) as file, ArchiveWriter(file) as archive:
        for number, finding in enumerate(findings, 1):
            expected, result = finding.failure.expected, finding.failure.result
            operators = operators_of(expected.model)
            point = {"finding": number, "operators": "+".join(operators[:_MOST_NAMED]), "verdict": result.status}
            label, stem, _ = namer.name(point)
            agrees = finding.control.status == "pass"
            expectation = Expectation(
                [expected.invocation],
                [expected.tolerances],
                NUMPY,
                "confirmed" if agrees else "unconfirmed",
                {"reference": AGREES if agrees else _explained(finding.control), NUMPY: AGREES},
                f"{result.runtime} failed {finding.count} graphs so, first graph {finding.graph}: {_explained(result)}",
            )
            bench = Bench(write_model(expected.model), expected.model, Claims(expected_ops=operators))
            archive.add_case(pack(CaseInfo(label, stem, SET, describe_point(point)), bench, expectation))
        header = {"tools": tool_versions(), "cpus": [cpu_kind()], "seed": seed, "samples": 1, "flags": []}
        archive.finish({**header, "sets": [SET], "partial": None, "shard": None})


def _explained(result: Result) -> str:
    return f"{result.output}: {result.message}" if result.output else result.message or result.status
