"""Checks that each recorded defect still shows, and that the catalogue keeps its size and coverage and sees rounding.

Usage: check_catalogue.py OUTPUTS COVERAGE_JSON
"""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from opzip.archive.index import Case, TensorInfo
from opzip.archive.labels import case_id, wildcard_expression
from opzip.archive.read import Archive, find_archives
from opzip.generate.defects import ANY, read_defects
from opzip.ops.call import Raw
from opzip.ops.table import NoRecord
from opzip.reference.interpreter import Interpreter, Step
from opzip.reference.ranges import is_quantized
from opzip.run.results import FAILING, NOT_ALONE, read_results
from opzip.tensors import Array, integer_limits
from opzip.tolerance.compare import compare

FINDINGS = Path(__file__).parent.parent / "docs/findings.md"
LABEL = re.compile(r"`(\w+/\w+=[^`]*)`")
MAX_BYTES, MIN_KERNELS, MIN_FAULTS = 200_000_000, 960, 500
# Of each operator's 8-bit cases, the share that a kernel with this fault must fail.
MIN_CAUGHT = {"one step low": 0.8, "truncating": 0.5}


def verdicts_on(runtime: str, labels: set[str], archives: dict[str, Path]) -> dict[str, str]:
    paths = sorted({archives[label] for label in labels})
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        flags = [f"--runtime={runtime}", f"--filter={'|'.join(map(case_id, sorted(labels)))}", f"--json={results}"]
        subprocess.run([sys.executable, "-m", "opzip", "run", *paths, *flags], stdout=subprocess.DEVNULL, check=False)
        found = read_results(results).results
    verdicts = {result.label: result.status for result in found}
    for result in found:
        if NOT_ALONE in result.message and len(labels) > 1:  # that crash is another case's
            verdicts |= verdicts_on(runtime, {result.label}, archives)
    return verdicts


def stale_findings(paths: list[Path]) -> Iterator[str]:
    archives = {entry["label"]: path for path in paths for entry in Archive(path).entries()}
    defects = read_defects()
    named = {*LABEL.findall(FINDINGS.read_text()), *(name for item in defects for name in (item.case, *item.patterns))}
    for pattern in sorted(named - {""} - archives.keys()):
        if not any(map(re.compile(wildcard_expression(pattern)).match, archives)):
            yield f"not in the catalogue: {pattern}"
    steady = [defect for defect in defects if defect.case in archives and not defect.varies]
    for runtime in dict.fromkeys(runtime for defect in steady for runtime in defect.runtimes):
        own = [defect for defect in steady if runtime in defect.runtimes]
        verdicts = verdicts_on(runtime, {defect.case for defect in own}, archives)
        for defect in own:
            # A runtime that shares a defect may fail in another way.
            is_free = defect.verdict == ANY or runtime != defect.runtimes[0]
            if verdicts[defect.case] not in (FAILING if is_free else [defect.verdict]):
                yield f"{defect.name} in {defect.file}.toml now gives {verdicts[defect.case]} on {runtime}"


def shortfalls(paths: list[Path], coverage_file: Path) -> Iterator[str]:
    coverage = json.loads(coverage_file.read_bytes())
    if (size := sum(path.stat().st_size for path in paths)) >= MAX_BYTES:
        yield f"the zips take {size:,} bytes, and must stay under {MAX_BYTES:,}"
    if missing := coverage["operators"]["missing"]:
        yield f"no case for {', '.join(missing)}"
    if (kernels := len(coverage["kernels"])) < MIN_KERNELS:
        yield f"{kernels} kernels are covered, of at least {MIN_KERNELS}"
    if (faults := len(coverage["faults"]["caught"]) if coverage["faults"] else 0) < MIN_FAULTS:
        yield f"{faults} faults are caught, of at least {MIN_FAULTS}"


def stepped_type(case: Case, position: int) -> str | None:
    """The type of a quantized output, or of the one behind a final DEQUANTIZE."""
    main = case.model.main
    index = main.outputs[position]
    if case.info.outputs[position].tolerance.step:
        index = next(operator.inputs[0] for operator in main.operators if index in operator.outputs)
    return main.tensors[index].dtype if is_quantized(main.tensors[index]) else None


def one_step_low(output: TensorInfo, expected: Array) -> Array:
    if output.tolerance.step:
        return expected - expected.dtype.type(output.tolerance.step)
    if not output.quantization:
        return expected
    return np.maximum(expected.astype(np.int64) - 1, integer_limits(output.dtype)[0]).astype(expected.dtype)


def truncating(case: Case) -> list[list[Array]] | None:
    """The results if the operators under test round down, or None where they have nothing to round."""
    rounded = []

    def round_down(step: Step) -> None:
        for position, (tensor, real) in enumerate(zip(step.op.outputs, step.results, strict=True)):
            if step.record.name in case.info.under_test and is_quantized(tensor) and not isinstance(real, Raw):
                # Not quite half a step lower, so that a result on a step stays there.
                lowered = real - 0.499 * tensor.quantization.scales(np.ndim(real))
                stored = tensor.quantization.quantize(np.asarray(lowered), tensor.dtype)
                rounded.append((stored != step.stored[position]).any())
                step.stored[position] = stored

    interpreter = Interpreter(case.model, watch=round_down)
    with contextlib.suppress(NoRecord):
        results = [interpreter.invoke(invocation.inputs) for invocation in case.invocations]
        return results if any(rounded) else None
    return None


def fails(case: Case, results: list[list[Array]]) -> bool:
    return any(
        compare(call.outputs[position], outputs[position], call.limits_of(position) or output.tolerance)
        for call, outputs in zip(case.invocations, results, strict=True)
        for position, output in enumerate(case.info.outputs)
    )


def verdicts_on_rounding(paths: list[Path]) -> dict[tuple[str, int], dict[str, list[bool]]]:
    """By fault and bits, and then by operator: whether each case fails a kernel with that fault."""
    verdicts: dict[tuple[str, int], dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for archive in map(Archive, paths):
        for info in archive.cases():
            if not any((end.quantization or end.tolerance.step) and 0 not in end.shape for end in info.outputs):
                continue
            case = archive.load(info)
            if not (bits := {"int8": 8, "uint8": 8, "int16": 16}.get(stepped_type(case, 0))):
                continue
            low = [list(map(one_step_low, info.outputs, call.outputs)) for call in case.invocations]
            for fault, results in zip(MIN_CAUGHT, (low, truncating(case)), strict=True):
                is_caught = results and fails(case, results)
                for operator in info.under_test if results else ():
                    verdicts[fault, bits][operator].append(is_caught)
    return verdicts


def unseen_rounding(paths: list[Path]) -> Iterator[str]:
    """Also prints the lowest shares. Those at 16 bits have no floor, as a right table may be many steps off."""
    for (fault, bits), by_operator in sorted(verdicts_on_rounding(paths).items()):
        ranked = sorted(by_operator.items(), key=lambda item: np.mean(item[1]))
        lowest = ", ".join(f"{operator} {sum(caught)}/{len(caught)}" for operator, caught in ranked[:8])
        every = np.concatenate(list(by_operator.values()))
        print(f"A kernel that is {fault} fails {every.mean():.1%} at {bits} bits. Lowest: {lowest}")
        for operator, caught in ranked:
            if bits == 8 and np.mean(caught) < MIN_CAUGHT[fault]:
                yield f"a kernel that is {fault} fails only {sum(caught)} of {operator}'s {len(caught)} 8-bit cases"


if __name__ == "__main__":
    outputs, coverage_json = map(Path, sys.argv[1:])
    zips = find_archives([outputs])
    problems = [*stale_findings(zips), *shortfalls(zips, coverage_json), *unseen_rounding(zips)]
    print(*problems, f"{len(problems)} problems with the findings, size, coverage and rounding", sep="\n")
    sys.exit(bool(problems))
