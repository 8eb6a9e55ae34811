"""The report as one HTML file that needs nothing else. Its script draws the results from the data embedded here."""

import base64
import gzip
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import orjson

from opzip import __version__
from opzip.files import write_whole
from opzip.report.changes import Comparison
from opzip.report.page_data import page_data
from opzip.report.terminal import notices
from opzip.run.results import FAILING, STATUSES, SUCCESSES, Run

if TYPE_CHECKING:
    from opzip.report.claim import Claim

_LARGEST_PLAIN_DATA = 1 << 20


def write_html(path: Path, run: Run, comparison: Comparison | None = None, claim: "Claim | None" = None) -> None:
    data = orjson.dumps(page_data(run, comparison))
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
    templates.filters["grouped"] = "{:,}".format
    page = templates.get_template("report.html.jinja").render(
        run=run,
        comparison=comparison,
        claim=claim,
        notices=notices(run),
        counts=Counter((result.runtime, result.status) for result in run.results),
        fails=Counter((result.runtime, result.status) for result in run.results if run.fails(result)),
        known=Counter((result.runtime, result.status) for result in run.results if result.known is not None),
        changes=Counter(change.kind for change in comparison.changes) if comparison else {},
        together=sum(result.fails_alone == "" for result in run.results),
        successes=SUCCESSES,
        failing=FAILING,
        statuses=STATUSES,
        version=__version__,
        data=data.decode(),
        packed=packed,
    )
    write_whole(path, page.encode())
