"""Decides a case's expected values, and whether LiteRT's kernels bear them out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opzip.archive.index import Confirmation, Invocation
from opzip.cases.claims import Claims
from opzip.convert.settings import Converted
from opzip.generate import crosscheck
from opzip.generate.bounds import derive_tolerances
from opzip.model.graph import Model
from opzip.runtimes.loaded_model import Kernels, LoadedModel, lacks_kernel
from opzip.tensors import Array
from opzip.tolerance.compare import Tolerance, compare

AGREES = "agrees"
_KERNELS: tuple[Kernels, ...] = ("reference", "optimized")


@dataclass(frozen=True)
class Verdict:
    invocations: Sequence[Invocation]
    tolerances: Sequence[Tolerance]
    expected_from: str
    confirmation: Confirmation
    kernels: dict[str, str]
    note: str = ""
    dissent: dict[str, Sequence[Invocation]] = field(default_factory=dict)
    agreeing: Sequence[Sequence[Invocation]] = ()  # the results of the kernels that are within the tolerances


@dataclass(frozen=True)
class Trial:
    """One family of kernels on one case: its results, or why it has none."""

    results: list[Invocation] | None
    failure: str | None = None


@dataclass(frozen=True)
class Bench:
    """A model, with what its set says of it."""

    content: bytes
    model: Model
    claims: Claims
    registerers: Sequence[Any] = ()

    def run(
        self,
        kernels: Kernels,
        samples: Sequence[Invocation],
        inspect: Callable[[LoadedModel], str | None] | None = None,
    ) -> Trial:
        """`inspect` sees every tensor after each invocation, and may object."""
        if kernels in self.claims.litert_crashes:
            return Trial(None, "crashes")
        results, objection = [], None
        try:
            loaded = LoadedModel(
                self.content, self.model.main, kernels, registerers=self.registerers, keep_intermediates=bool(inspect)
            )
            for sample in samples:
                results.append(Invocation(sample.inputs, loaded.invoke(sample.inputs)))
                objection = objection or (inspect(loaded) if inspect else None)
        except (RuntimeError, ValueError) as error:
            return Trial(None, f"fails: {' '.join(str(error).split())}")
        return Trial(results, objection)


def disagreement(expected: Sequence[Invocation], actual: Sequence[Invocation], tolerances: Sequence[Any]) -> str | None:
    for wanted, got in zip(expected, actual, strict=True):
        for position, arrays in enumerate(zip(wanted.outputs, got.outputs, tolerances, strict=True)):
            if mismatch := compare(*arrays):
                return f"output {position}: {mismatch.message}"
    return None


def judge(
    bench: Bench,
    expected: Sequence[Invocation],
    source: str,
    *,
    defined: bool,
    trials: dict[Kernels, Trial] | None = None,
) -> Verdict:
    """Holds LiteRT's kernels to `expected`. `defined` says that a definition, independent of them, vouches for it."""
    claims = bench.claims
    tolerances = derive_tolerances(bench.model, expected, claims.tolerance)
    trials = {name: (trials or {}).get(name) or bench.run(name, expected) for name in _KERNELS}
    kernels: dict[str, str] = {
        name: trial.failure or disagreement(expected, trial.results or [], tolerances) or AGREES
        for name, trial in trials.items()
    }
    agreeing = [trial.results or [] for name, trial in trials.items() if kernels[name] == AGREES]
    verdict = Verdict(expected, tolerances, source, "confirmed", kernels, agreeing=agreeing)
    if AGREES in kernels.values():
        differing = [f"LiteRT's {name} kernel: {text}" for name, text in kernels.items() if text != AGREES]
        return replace(verdict, note=f"{claims.litert_wrong or ''} {differing[0]}".strip()) if differing else verdict
    if all(trial.results is None for trial in trials.values()) and (
        claims.unrunnable or lacks_kernel(kernels["optimized"])
    ):
        note = claims.unrunnable or "LiteRT has no kernel for it."
        agreed = " A NumPy definition agrees with TensorFlow." if defined and source == "tensorflow" else ""
        return replace(verdict, confirmation="unconfirmed", note=note + agreed)
    if claims.litert_wrong and defined:
        return replace(verdict, confirmation="unconfirmed", note=f"LiteRT is wrong: {claims.litert_wrong}")
    note = claims.disputed or "; ".join(f"{name}: {text}" for name, text in kernels.items())
    if claims.litert_wrong:
        note += ". litert_wrong needs a definition to show it"
    dissent: dict[str, Sequence[Invocation]] = {name: trial.results for name, trial in trials.items() if trial.results}
    return replace(verdict, confirmation="disputed", note=note, dissent=dissent)


def judge_quantized(bench: Bench, converted: Converted, in_float: Sequence[Invocation]) -> Verdict:
    """A converted, quantized model should compute what its reference kernels do, if each passes the cross-check."""
    model = bench.model
    samples = [Invocation(crosscheck.fit_inputs(model.main, sample.inputs), sample.outputs) for sample in in_float]

    def inspect(loaded: LoadedModel) -> str | None:
        return crosscheck.first_mismatch(model, loaded.read, bench.claims.tolerance)

    try:
        trials: dict[Kernels, Trial] = {"reference": bench.run("reference", samples, inspect)}
        if trials["reference"].failure:
            trials["optimized"] = bench.run("optimized", samples, inspect)
        right = next((name for name, trial in trials.items() if not trial.failure), None)
        if right:
            verdict = judge(bench, trials[right].results or [], f"litert-{right}", defined=True, trials=trials)
        else:
            defined = [Invocation(sample.inputs, crosscheck.by_definition(model, sample.inputs)) for sample in samples]
            verdict = judge(bench, defined, "definition", defined=True, trials=trials)
    except crosscheck.CannotCheck as operator:
        return _vouched_for_by_litert_alone(bench, samples, str(operator))
    if doubt := _float_doubt(bench, converted, in_float, verdict):
        note = bench.claims.disputed or f"LiteRT's float kernels, which checked it, differ from TensorFlow: {doubt}"
        return replace(verdict, confirmation="disputed", note=note)
    return verdict


def _float_doubt(bench: Bench, converted: Converted, in_float: Sequence[Invocation], verdict: Verdict) -> str | None:
    """The cross-check rests on LiteRT's float kernels, so they in turn are held to TensorFlow's result."""
    if converted.float_model:
        unquantized = Bench(*converted.float_model, Claims(), bench.registerers)
        trial = unquantized.run("reference", in_float)
        return trial.failure or disagreement(
            in_float, trial.results or [], derive_tolerances(unquantized.model, in_float)
        )
    main = bench.model.main
    if any(main.tensors[index].quantization and main.tensors[index].data is None for index in range(len(main.tensors))):
        return None  # quantization-aware: TensorFlow's result is itself rounded at every step
    # Dynamic range: the weights are rounded to 8 bits, which costs as much again as rounding the inputs.
    weights = [tensor.quantization for tensor in main.tensors if tensor.quantization]
    slack = max(max(quantization.scale) for quantization in weights)
    widened = [replace(tolerance, absolute=2 * tolerance.absolute + slack) for tolerance in verdict.tolerances]
    return disagreement(in_float, verdict.invocations, widened) if len(weights) == 1 else None


def _vouched_for_by_litert_alone(bench: Bench, samples: Sequence[Invocation], operator: str) -> Verdict:
    trial = bench.run("reference", samples)
    if trial.results is None:
        raise ValueError(f"Nothing gives this quantized model's result: LiteRT {trial.failure}")
    verdict = judge(bench, trial.results, "litert-reference", defined=False, trials={"reference": trial})
    note = f"Only LiteRT vouches for it: {operator} cannot be checked against a float operation."
    return replace(verdict, confirmation="unconfirmed", note=note)


def outputs_of(results: Any, count: int) -> list[Array]:
    """What a definition returned, as one item for each output."""
    outputs = list(results) if count > 1 or (isinstance(results, tuple) and len(results) == 1) else [results]
    if len(outputs) != count:
        raise ValueError(f"the definition gave {len(outputs)} results for {count} outputs")
    return outputs
