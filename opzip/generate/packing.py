"""Turns a confirmed case into the bytes that go into a zip."""

import hashlib
from dataclasses import replace

from opzip.archive.index import CaseInfo, Invocation, describe_tensors, operators_of, presumed_under_test
from opzip.archive.write import PackedCase, pack_case
from opzip.generate.confirm import Bench, Expectation, disagreement
from opzip.tensors import to_raw
from opzip.tolerance.modes import upstream_tolerance


def describe_case(named: CaseInfo, bench: Bench, expectation: Expectation) -> CaseInfo:
    """`named` has the label, the stem, the set and the parameters."""
    first = expectation.invocations[0]
    inputs, outputs = describe_tensors(bench.model, first)
    operators = operators_of(bench.model)
    digest = hashlib.sha256(bench.content)
    for invocation in expectation.invocations:
        for array in invocation.inputs:
            digest.update(repr(array.shape).encode() + to_raw(array))
    return replace(
        named,
        operators=operators,
        under_test=tuple(dict.fromkeys(bench.claims.expected_ops or presumed_under_test(operators))),
        inputs=inputs,
        outputs=tuple(
            replace(tensor, tolerance=tolerance, has_limits=bool(first.limits_of(position)))
            for position, (tensor, tolerance) in enumerate(zip(outputs, expectation.tolerances, strict=True))
        ),
        invocations=len(expectation.invocations),
        expected_from=expectation.expected_from,
        confirmation=expectation.confirmation,
        kernels=expectation.opinions,
        note=expectation.note,
        digest=digest.hexdigest()[:32],
    )


def pack(named: CaseInfo, bench: Bench, expectation: Expectation, graph_text: str | None = None) -> PackedCase:
    info = describe_case(named, bench, expectation)
    upstream = [upstream_tolerance(info.label, tensor) for tensor in info.outputs]
    bare = [Invocation(invocation.inputs, invocation.outputs) for invocation in expectation.invocations]
    passes_upstream = not any(disagreement(bare, right, upstream) for right in expectation.agreeing)
    return pack_case(info, bench.content, expectation.invocations, expectation.dissent, graph_text, passes_upstream)
