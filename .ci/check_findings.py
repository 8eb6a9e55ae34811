"""Checks that each recorded defect still shows.

Usage: check_findings.py OUTPUTS [RUNTIME...]. By default, every runtime that .ci/other_runtimes does not see to.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from opzip.archive.labels import case_id, wildcard_expression
from opzip.archive.read import Archive, find_archives
from opzip.generate.defects import ANY, read_defects
from opzip.run.results import FAILING, NOT_ALONE, read_results

FINDINGS = Path(__file__).parent.parent / "docs/findings.md"
LABEL = re.compile(r"`(\w+/\w+=[^`]*)`")
INSTALLED_APART = {"litert-gpu", "tvm", "iree", "vela"}


def verdicts_on(runtime: str, labels: set[str], archives: dict[str, Path]) -> dict[str, str]:
    paths = sorted({archives[label] for label in labels})
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        flags = [f"--runtime={runtime}", f"--filter={'|'.join(map(case_id, sorted(labels)))}", f"--json={results}"]
        flags += ["--tolerance=webgpu"] if runtime == "litert-gpu" else []
        subprocess.run([sys.executable, "-m", "opzip", "run", *paths, *flags], stdout=subprocess.DEVNULL, check=False)
        found = read_results(results).results
    verdicts = {result.label: result.status for result in found}
    for result in found:
        if NOT_ALONE in result.message and len(labels) > 1:  # that crash is another case's
            verdicts |= verdicts_on(runtime, {result.label}, archives)
    return verdicts


def stale_findings(paths: list[Path], only: list[str]) -> Iterator[str]:
    archives = {entry["label"]: path for path in paths for entry in Archive(path).entries()}
    defects = read_defects()
    named = {*LABEL.findall(FINDINGS.read_text()), *(name for item in defects for name in (item.case, *item.patterns))}
    for pattern in sorted(named - {""} - archives.keys()):
        if not any(map(re.compile(wildcard_expression(pattern)).match, archives)):
            yield f"not in the catalogue: {pattern}"
    steady = [defect for defect in defects if defect.case in archives and not defect.varies]
    for runtime in only or sorted({runtime for defect in steady for runtime in defect.runtimes} - INSTALLED_APART):
        own = [defect for defect in steady if runtime in defect.runtimes]
        verdicts = verdicts_on(runtime, {defect.case for defect in own}, archives)
        for defect in own:
            # A runtime that shares a defect may fail in another way.
            is_free = defect.verdict == ANY or runtime != defect.runtimes[0]
            if verdicts[defect.case] not in (FAILING if is_free else [defect.verdict]):
                yield f"{defect.name} in {defect.file}.toml now gives {verdicts[defect.case]} on {runtime}"


if __name__ == "__main__":
    problems = list(stale_findings(find_archives([Path(sys.argv[1])]), sys.argv[2:]))
    print(*problems, f"{len(problems)} problems with the findings", sep="\n")
    sys.exit(bool(problems))
