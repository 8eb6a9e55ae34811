"""Writes known_failures.txt and the marked parts of docs/findings.md from the record in op_tests/defects.

Usage: findings.py [RESULTS_JSON ...]
Given results files, it prints the page's table of totals, and writes nothing.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from opzip.archive.labels import case_id
from opzip.errors import UsageError
from opzip.generate.defects import ANY, Defect, read_defects
from opzip.run.results import STATUSES, read_results

ROOT = Path(__file__).parent.parent
KNOWN_FAILURES, PAGE = ROOT / "known_failures.txt", ROOT / "docs/findings.md"
EXCUSED = ("litert", "litert-reference", "litert-xnnpack")
HEADER = """\
# opzip known failures, format 1
# What LiteRT does not pass in the catalogue. .ci/findings.py writes this from op_tests/defects, so edit that.
# A line has no verdict where the kernel touches stray memory, so that the verdict varies.
"""
MARKED = re.compile(r"(<!-- defects: (\S+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
RANKED = "ranked"


def known_lines(defect: Defect) -> Iterator[str]:
    if runtimes := ", ".join(runtime for runtime in defect.runtimes if runtime in EXCUSED):
        scope = runtimes if defect.verdict == ANY else f"{defect.verdict} on {runtimes}"
        for pattern in defect.patterns or [defect.case]:
            yield f"{scope}: {pattern}  # {defect.name}: {defect.summary}\n"


def known_failures(defects: Sequence[Defect]) -> str:
    return "\n".join([HEADER, *filter(None, ("".join(known_lines(defect)) for defect in defects))])


def table(rows: Iterable[Sequence[str]]) -> str:
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)


def look_up_table(defects: Sequence[Defect]) -> str:
    rows = [
        {
            "operators": defect.operators,
            "defect": defect.summary,
            "verdict": "varies" if defect.verdict == ANY else defect.verdict,
            "runtimes": ", ".join(defect.runtimes),
            "name": defect.name,
            "case": defect.case and f"`{case_id(defect.case)}`",
        }
        for defect in sorted(defects, key=lambda defect: defect.operators.lower())
    ]
    are_alike = len({row["runtimes"] for row in rows}) == 1
    columns = [name for name in rows[0] if any(row[name] for row in rows) and not (name == "runtimes" and are_alike)]
    return table([columns, ["---"] * len(columns), *([row[name] for name in columns] for row in rows)])


def ranking(defects: Sequence[Defect]) -> str:
    return "".join(
        f"{defect.rank}. **{defect.operators}** on {', '.join(defect.runtimes)}. "
        + " ".join(filter(None, [defect.summary, defect.detail]))
        + f"\n    Case `{case_id(defect.case)}` of `{defect.case.partition('/')[0]}` gives {defect.actual}"
        + f", where {defect.expected} is right.\n"
        for defect in sorted(defects, key=lambda defect: defect.rank)
        if defect.rank
    )


def page(text: str, defects: Sequence[Defect]) -> str:
    files = dict.fromkeys(defect.file for defect in defects)
    parts = {file: look_up_table([defect for defect in defects if defect.file == file]) for file in files}
    parts[RANKED] = ranking(defects)
    if unpaired := sorted(parts.keys() ^ {name for _, name in MARKED.findall(text)}):
        raise UsageError(
            f"op_tests/defects/{unpaired[0]}.toml and the lines `<!-- defects: {unpaired[0]} -->` and `<!-- end -->`"
            " in docs/findings.md go together. Add the one that is missing."
        )
    return MARKED.sub(lambda found: f"{found[1]}\n{parts[found[2]]}\n", text)


def derived_files(defects: Sequence[Defect]) -> dict[Path, str]:
    return {KNOWN_FAILURES: known_failures(defects), PAGE: page(PAGE.read_text("utf-8"), defects)}


def totals(paths: Iterable[Path]) -> str:
    """Where several files judge one case on one runtime, the last counts."""
    verdicts = {(item.runtime, item.label): item.status for path in paths for item in read_results(path).results}
    counts = Counter((runtime, status) for (runtime, _), status in verdicts.items())
    statuses = [status for status in STATUSES if status in {seen for _, seen in counts}]
    runtimes = dict.fromkeys(runtime for runtime, _ in counts)
    rows = ([runtime, *(f"{counts[runtime, status]:,}" for status in statuses)] for runtime in runtimes)
    return table([["runtime", *statuses], ["---", *["---:"] * len(statuses)], *rows])


def main(results: Sequence[str]) -> None:
    if results:
        print(totals(map(Path, results)), end="")
    else:
        for path, text in derived_files(read_defects()).items():
            path.write_text(text, "utf-8")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except UsageError as error:
        sys.exit(str(error))
