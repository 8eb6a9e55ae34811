"""Decides a case's expected values, and whether the reference interpreter and LiteRT's kernels bear them out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from opzip.archive.index import Confirmation, Invocation
from opzip.cases.claims import Claims
from opzip.errors import UsageError
from opzip.model.entries import Entry, entry_of
from opzip.model.graph import SIGNATURE_KEY, Model, Subgraph
from opzip.ops.spread import Unbounded
from opzip.ops.table import NoRecord
from opzip.reference.bounds import Assessment, assess, rounded_up
from opzip.reference.interpreter import INVALID_OPERANDS
from opzip.reference.ranges import magnitude
from opzip.runtimes.loaded_model import Kernels, LoadedModel, lacks_kernel
from opzip.tensors import INEXACT, Array, type_name
from opzip.tolerance.compare import EPSILON, EXACT, Limits, Tolerance, compare

AGREES, NUMPY = "agrees", "numpy"
_KERNELS: tuple[Kernels, ...] = ("reference", "optimized")


@dataclass(frozen=True)
class Expectation:
    invocations: Sequence[Invocation]
    call_tolerances: Sequence[Sequence[Tolerance]]  # for each invocation and each of its outputs
    expected_from: str
    confirmation: Confirmation = "confirmed"
    opinions: dict[str, str] = field(default_factory=dict)  # for each kind of kernels and NUMPY: AGREES, or how not
    note: str = ""
    dissent: dict[str, Sequence[Invocation]] = field(default_factory=dict)
    agreeing: Sequence[Sequence[Invocation]] = ()  # the results of LiteRT's kernels that pass
    unspecified: Sequence[str] = ()

    @property
    def tolerances(self) -> Sequence[Tolerance]:
        """For each output of the first invocation, which those of the same signature share."""
        return self.call_tolerances[0]

    def by_signature(self, bench: "Bench") -> Iterator[tuple[Subgraph, "Expectation"]]:
        """Each subgraph that is called, with its own invocations."""
        called = [entry.number for entry in bench.entries(len(self.invocations))]
        for number in dict.fromkeys(called):
            own = [item == number for item in called]
            invocations, tolerances = list(compress(self.invocations, own)), list(compress(self.call_tolerances, own))
            yield bench.model.subgraphs[number], replace(self, invocations=invocations, call_tolerances=tolerances)


@dataclass(frozen=True)
class Bench:
    """A model, with what its set says of it."""

    content: bytes
    model: Model
    claims: Claims = field(default_factory=Claims)
    registerers: Sequence[Any] = ()
    signatures: Sequence[str] = ()  # the one that each invocation calls, if the set says

    def entries(self, invocations: int) -> list[Entry]:
        return [entry_of(self.model, key) for key in self.signatures] or [
            entry_of(self.model, SIGNATURE_KEY)
        ] * invocations

    def run(self, kernels: Kernels, feeds: Sequence[list[Array]]) -> list[Invocation] | str:
        """The results, or why there are none."""
        if kernels in self.claims.litert_crashes:
            return "crashes"
        try:
            loaded = LoadedModel(self.content, self.model.main, kernels, registerers=self.registerers)
            return list(map(Invocation, feeds, map(loaded.invoke, feeds, self.entries(len(feeds)))))
        except (RuntimeError, ValueError) as error:
            return f"fails: {' '.join(str(error).split())}"


def disagreement(
    expected: Sequence[Invocation], actual: Sequence[Invocation], call_tolerances: Sequence[Sequence[Any]]
) -> str | None:
    """An output's limits, if it has any, take the place of its tolerance."""
    for wanted, got, tolerances in zip(expected, actual, call_tolerances, strict=True):
        for position, (*arrays, tolerance) in enumerate(zip(wanted.outputs, got.outputs, tolerances, strict=True)):
            if mismatch := compare(arrays[0], arrays[1], wanted.limits_of(position) or tolerance):
                return f"output {position}: {mismatch.message}"
    return None


def confirm(
    bench: Bench,
    feeds: Sequence[list[Array]],
    given: tuple[str, Sequence[list[Array]]] | None = None,
    *,
    is_defined: bool = False,
) -> Expectation:
    """`given` names a source and holds its outputs. Without it they are the reference interpreter's.

    `is_defined` says that a set's own definition vouches for them.
    """
    results = {kernels: bench.run(kernels, feeds) for kernels in _KERNELS}
    subgraphs = [entry.number for entry in bench.entries(len(feeds))]
    try:
        assessment = assess(bench.model, feeds, bench.claims.tolerance, subgraphs)
    except Unbounded as error:
        raise UsageError(f"No tolerance can be derived: {error}. Change the data, or declare a tolerance.") from None
    except (NoRecord, NotImplementedError, *INVALID_OPERANDS) as error:
        expectation = _without_reference(bench, feeds, given, results, error)
    else:
        expectation = _with_reference(feeds, given, assessment)
    opinions = {
        name: result if isinstance(result, str) else _opinion(expectation, result) for name, result in results.items()
    }
    agreeing = {
        name: result for name, result in results.items() if opinions[name] == AGREES and isinstance(result, list)
    }
    is_defined |= expectation.opinions[NUMPY] == AGREES
    expectation = replace(expectation, opinions=opinions | expectation.opinions, agreeing=list(agreeing.values()))
    if agreeing and expectation.expected_from != "tensorflow" and _has_integer_kernels(bench.model, given):
        expectation = _with_values_of(expectation, *next(iter(agreeing.items())))
    return _ruled(expectation, bench.claims, results, is_defined)


def outputs_of(results: Any, count: int) -> list[Array]:
    """What a definition returned, as one item for each output."""
    outputs = list(results) if count > 1 or (isinstance(results, tuple) and len(results) == 1) else [results]
    if len(outputs) != count:
        raise ValueError(f"the definition gave {len(outputs)} results for {count} outputs")
    return outputs


def _opinion(expectation: Expectation, results: Sequence[Invocation]) -> str:
    return disagreement(expectation.invocations, results, expectation.call_tolerances) or AGREES


def _has_integer_kernels(model: Model, given: object) -> bool:
    """Then the expected values are a real kernel's, so that a port of that kernel can be held to them exactly."""
    main = model.main
    return any(tensor.quantization for tensor in ([main.tensors[i] for i in main.outputs] if given else main.tensors))


def _with_reference(
    feeds: Sequence[list[Array]], given: tuple[str, Sequence[list[Array]]] | None, assessment: Assessment
) -> Expectation:
    source, outputs = given or (NUMPY, assessment.outputs)
    bare = list(map(Invocation, feeds, outputs))
    expectation = Expectation(bare, assessment.call_tolerances, source, unspecified=assessment.unspecified)
    reference = list(map(Invocation, feeds, assessment.outputs, assessment.limits))
    opinion = _opinion(expectation, reference) if given else AGREES
    invocations = list(map(_moved, reference, outputs)) if opinion == AGREES else bare
    return replace(expectation, invocations=invocations, opinions={NUMPY: opinion})


def _with_values_of(expectation: Expectation, kernels: str, results: Sequence[Invocation]) -> Expectation:
    invocations = [_moved(old, new.outputs) for old, new in zip(expectation.invocations, results, strict=True)]
    return replace(expectation, invocations=invocations, expected_from=f"litert-{kernels}")


def _moved(invocation: Invocation, outputs: list[Array]) -> Invocation:
    """With other expected values, and the same limits."""
    trios = zip(invocation.limits, invocation.outputs, outputs, strict=False)
    limits: list[Limits | None] = [limits and limits.around(old, new) for limits, old, new in trios]
    return Invocation(invocation.inputs, outputs, limits if any(limits) else ())


def _without_reference(
    bench: Bench,
    feeds: Sequence[list[Array]],
    given: tuple[str, Sequence[list[Array]]] | None,
    results: dict[Kernels, list[Invocation] | str],
    error: Exception,
) -> Expectation:
    cause = str(error).rstrip(".") or type(error).__name__
    if len(set(bench.signatures)) > 1:
        raise UsageError(f"The reference interpreter must run a model with several signatures, but fails: {cause}.")
    if given:
        source, invocations = given[0], list(map(Invocation, feeds, given[1]))
    elif isinstance(alone := results["reference"], list):
        source, invocations = "litert-reference", alone
    else:
        raise UsageError(f"Nothing gives this model's result: {cause}, and LiteRT {alone}")
    tolerances = []
    for position, index in enumerate(bench.model.main.outputs):
        tensor = bench.model.main.tensors[index]
        if tensor.dtype not in INEXACT and not tensor.quantization:
            tolerances.append(EXACT)
        elif bench.claims.tolerance:
            tolerances.append(bench.claims.tolerance)
        elif tensor.dtype in INEXACT and isinstance(error, NoRecord) and error.is_tensorflows:
            tolerances.append(_of_tensorflows_kernel(invocations, position))
        else:
            raise UsageError(f"No tolerance can be derived: {cause}. Declare one, as in tolerance=Tolerance(ulps=4).")
    said = "has no record" if isinstance(error, NoRecord) else "fails"
    return Expectation(invocations, [tolerances] * len(invocations), source, opinions={NUMPY: f"{said}: {cause}"})


def _of_tensorflows_kernel(invocations: Sequence[Invocation], position: int) -> Tolerance:
    """A Flex op runs the kernel that gave the expected values, but its order of summing follows the processor."""
    arrays = [array for call in invocations for array in (*call.inputs, call.outputs[position])]
    size = max(magnitude(array) for array in arrays if type_name(array.dtype) in INEXACT)
    depth = max((side for array in arrays for side in array.shape), default=1)
    epsilon = EPSILON[type_name(invocations[0].outputs[position].dtype)]
    absolute = rounded_up(2 * (math.sqrt(depth) + depth) * size * epsilon)
    return Tolerance(16, absolute, reason="a Flex op is taken for a sum along the longest axis")


def _ruled(
    expectation: Expectation, claims: Claims, results: dict[Kernels, list[Invocation] | str], is_defined: bool
) -> Expectation:
    opinions = expectation.opinions
    if expectation.agreeing and not is_defined and expectation.expected_from.startswith("litert"):
        note = f"Only LiteRT vouches for it: the reference interpreter {opinions[NUMPY]}."
        return replace(expectation, confirmation="unconfirmed", note=note)
    if expectation.agreeing:
        differing = [f"LiteRT's {name} kernel: {opinions[name]}" for name in _KERNELS if opinions[name] != AGREES]
        if differing:
            return replace(expectation, note=f"{claims.litert_wrong or ''} {differing[0]}".strip())
        return expectation if opinions[NUMPY] == AGREES else replace(expectation, note=f"numpy: {opinions[NUMPY]}")
    dissent: dict[str, Sequence[Invocation]] = {name: ran for name, ran in results.items() if isinstance(ran, list)}
    was_contradicted = opinions[NUMPY].startswith("output ")
    if not dissent and not was_contradicted and (claims.unrunnable or lacks_kernel(opinions["optimized"])):
        note = claims.unrunnable or "LiteRT has no kernel for it."
        agreed = " NumPy agrees with TensorFlow." if is_defined and expectation.expected_from == "tensorflow" else ""
        return replace(expectation, confirmation="unconfirmed", note=note + agreed)
    if claims.litert_wrong and is_defined and not was_contradicted:
        return replace(expectation, confirmation="unconfirmed", note=f"LiteRT is wrong: {claims.litert_wrong}")
    note = claims.disputed or "; ".join(f"{name}: {text}" for name, text in opinions.items())
    return replace(expectation, confirmation="disputed", note=note, dissent=dissent)
