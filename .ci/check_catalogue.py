"""Checks that docs/findings.md is still true, and that the catalogue keeps its size and coverage.

Usage: check_catalogue.py OUTPUTS COVERAGE_JSON
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from opzip.archive.read import Archive, find_archives
from opzip.run.results import FAILING, read_results

FINDINGS = Path(__file__).parent.parent / "docs/findings.md"
LABEL = re.compile(r"`(\w+/\w+=[^`]*)`")
MAX_BYTES, MIN_KERNELS, MIN_FAULTS = 100_000_000, 960, 500


def failing(runtime: str, labels: set[str], archives: dict[str, Path]) -> set[str]:
    paths = sorted({archives[label] for label in labels})
    pattern = f"^({'|'.join(map(re.escape, sorted(labels)))})$"
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        flags = [f"--runtime={runtime}", f"--filter={pattern}", f"--json={results}"]
        subprocess.run([sys.executable, "-m", "opzip", "run", *paths, *flags], stdout=subprocess.DEVNULL, check=False)
        return {result.label for result in read_results(results).results if result.status in FAILING}


def stale_findings(paths: list[Path]) -> Iterator[str]:
    archives = {entry["label"]: path for path in paths for entry in Archive(path).entries()}
    text = FINDINGS.read_text()
    yield from (f"not in the catalogue: {label}" for label in LABEL.findall(text) if label not in archives)
    rows = [line.split(" | ") for line in re.findall(r"^\| (.*) \|$", text, re.MULTILINE) if LABEL.search(line)]
    claims = [
        (runtimes.split(", "), label)
        for runtimes, _, _, case, _, actual in rows
        if (label := case.strip("`")) in archives and "varies" not in actual
    ]
    failures = {
        runtime: failing(runtime, {label for runtimes, label in claims if runtime in runtimes}, archives)
        for runtime in {runtime for runtimes, _ in claims for runtime in runtimes}
    }
    for runtimes, label in claims:
        if not any(label in failures[runtime] for runtime in runtimes):
            yield f"no longer fails on {', '.join(runtimes)}: {label}"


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


if __name__ == "__main__":
    outputs, coverage_json = map(Path, sys.argv[1:])
    zips = find_archives([outputs])
    problems = [*stale_findings(zips), *shortfalls(zips, coverage_json)]
    print(*problems, f"{len(problems)} problems with the findings, size and coverage", sep="\n")
    sys.exit(bool(problems))
