"""A run's files, by the flag that asks for each."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from opzip.report.changes import Comparison
from opzip.run.results import Run, write_results

if TYPE_CHECKING:
    from opzip.report.claim import Claim


def writers(
    run: Run, files: Mapping[str, Path], comparison: Comparison | None = None, claim: "Claim | None" = None
) -> list[Callable[[], object]]:
    """JSON comes first, since the others can be made from it."""

    def junit() -> None:
        from opzip.report.junit import write_junit

        write_junit(files["junit"], run)

    def html() -> None:
        from opzip.report.html import write_html  # slow to import

        write_html(files["html"], run, comparison, claim)

    def markdown() -> None:
        from opzip.report.claim_markdown import write_claim

        assert claim
        write_claim(files["claim"], claim)

    by_flag: dict[str, Callable[[], object]] = {
        "json": lambda: write_results(files["json"], run),
        "junit": junit,
        "html": html,
        "claim": markdown,
    }
    return [write for flag, write in by_flag.items() if flag in files]
