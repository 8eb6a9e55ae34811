"""Checks that the catalogue keeps its size and coverage and sees rounding.

Usage: check_catalogue.py OUTPUTS COVERAGE_JSON
"""

import contextlib
import json
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from opzip.archive.index import Case, TensorInfo
from opzip.archive.read import Archive, find_archives
from opzip.ops.call import Raw
from opzip.ops.table import NoRecord
from opzip.reference.interpreter import Interpreter, Step
from opzip.reference.ranges import is_quantized
from opzip.tensors import Array, integer_limits
from opzip.tolerance.compare import compare

MAX_BYTES = 200_000_000
# What is reached, less about 1% where a processor's last bits or a kernel's stray memory can decide.
MIN_COVERED = {"kernels": 1584, "pairs": 4600}
MIN_PLAYED = {"faults": 1060, "slips": 4440}
# Of each operator's 8-bit cases, the share that a kernel with this fault must fail.
MIN_CAUGHT = {"one step low": 0.8, "truncating": 0.5}


def shortfalls(paths: list[Path], coverage_file: Path) -> Iterator[str]:
    coverage = json.loads(coverage_file.read_bytes())
    if (size := sum(path.stat().st_size for path in paths)) >= MAX_BYTES:
        yield f"the zips take {size:,} bytes, and must stay under {MAX_BYTES:,}"
    if missing := coverage["operators"]["missing"]:
        yield f"no case for {', '.join(missing)}"
    for kind, least in MIN_COVERED.items():
        if (count := len(coverage[kind])) < least:
            yield f"{count} {kind} are covered, of at least {least}"
    for kind, least in MIN_PLAYED.items():
        if (count := len(coverage[kind]["caught"]) if coverage[kind] else 0) < least:
            yield f"{count} {kind} are caught, of at least {least}"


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


def truncating(case: Case) -> tuple[list[list[Array]], Collection[str]]:
    """The results if the operators under test round down, and those of them that have something to round."""
    rounding = set()

    def round_down(step: Step) -> None:
        for position, (tensor, real) in enumerate(zip(step.op.outputs, step.results, strict=True)):
            if step.record.name in case.info.under_test and is_quantized(tensor) and not isinstance(real, Raw):
                # Not quite half a step lower, so that a result on a step stays there.
                lowered = real - 0.499 * tensor.quantization.scales(np.ndim(real))
                stored = tensor.quantization.quantize(np.asarray(lowered), tensor.dtype)
                if (stored != step.stored[position]).any():
                    rounding.add(step.record.name)
                step.stored[position] = stored

    interpreter = Interpreter(case.model, watch=round_down)
    with contextlib.suppress(NoRecord):
        return [interpreter.invoke(invocation.inputs) for invocation in case.invocations], rounding
    return [], ()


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
            for fault, (results, faulty) in zip(MIN_CAUGHT, ((low, info.under_test), truncating(case)), strict=True):
                is_caught = bool(faulty) and fails(case, results)
                for operator in faulty:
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
    problems = [*shortfalls(zips, coverage_json), *unseen_rounding(zips)]
    print(*problems, f"{len(problems)} problems with the size, coverage and rounding", sep="\n")
    sys.exit(bool(problems))
