"""The report as one HTML file that needs nothing else. Its script draws the results from the data embedded here."""

import base64
import gzip
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import orjson

from opzip import __version__
from opzip.archive.labels import bare_label
from opzip.files import write_whole
from opzip.report.changes import KINDS, CaseKey, Comparison, keyed
from opzip.report.patterns import find_patterns
from opzip.report.terminal import notices
from opzip.run.results import FAILING, STATUSES, Result, Run, rerun_command

_LARGEST_PLAIN_DATA = 1 << 20


def write_html(path: Path, run: Run, comparison: Comparison | None = None) -> None:
    data = orjson.dumps(_page_data(run, comparison))
    packed = len(data) > _LARGEST_PLAIN_DATA
    # With no "<" in it, nothing in the data can end its element.
    data = base64.b64encode(gzip.compress(data, 4, mtime=0)) if packed else data.replace(b"<", b"\\u003c")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("opzip.report", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.jinja").render(
        run=run,
        comparison=comparison,
        notices=notices(run),
        counts=Counter((result.runtime, result.status) for result in run.results),
        statuses=STATUSES,
        version=__version__,
        data=data.decode(),
        packed=packed,
    )
    write_whole(path, page.encode())


class _Texts(dict[str, int]):
    """Numbers each distinct text, since thousands of cases can share a message."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def _page_data(run: Run, comparison: Comparison | None) -> dict[str, Any]:
    """What page/data.js unpacks."""
    columns = {runtime: column for column, runtime in enumerate(run.runtimes)}
    changes = comparison.changes if comparison else []
    by_case: dict[CaseKey, list[Result]] = {}
    for case, result in keyed(run.results):
        by_case.setdefault(case, []).append(result)
    removed = {change.case: [change.result] for change in changes if change.case not in by_case}
    rows = {case: row for row, case in enumerate(sorted([*by_case, *removed]))}
    texts = _Texts({"": 0})
    cases = []
    for case in rows:
        outcomes: list[Any] = [None] * len(columns)
        for result in by_case.get(case, ()):
            outcomes[columns[result.runtime]] = _outcome(run, result, texts)
        cases.append([*_description(by_case.get(case) or removed[case], texts), outcomes])
    return {
        "runtimes": list(columns),
        "statuses": STATUSES,
        "failing": sorted(FAILING),
        "texts": list(texts),
        "cases": cases,
        "patterns": find_patterns(run.results),
        "kinds": KINDS,
        "changes": [
            [change.kind, rows[change.case], columns[change.result.runtime], change.before] for change in changes
        ],
    }


def _description(results: Sequence[Result], texts: _Texts) -> list[Any]:
    # A runtime that crashed can have left a result that does not know its operators.
    result = next((result for result in results if result.operators), results[0])
    set_name = result.set_name or result.label.removesuffix(bare_label(result.label)).rstrip("/") or result.label
    operators = [texts[name] for name in result.operators or (set_name,)]
    return [result.label, texts[set_name], texts[result.dtype], operators]


def _outcome(run: Run, result: Result, texts: _Texts) -> Any:
    if result.status == "pass" and result.known is None and not result.message:
        return 0
    program, *case_filter = rerun_command(run, result).rpartition(" --filter ")  # each half recurs
    return [
        STATUSES.index(result.status),
        int(run.fails(result)),
        None if result.known is None else texts[result.known],
        *(texts[text] for text in (result.full_message, result.log, program, "".join(case_filter), result.output)),
        result.invocation,
        result.mismatch,
    ]
