"""A run as JUnit XML: a suite for each runtime, and a class for each set."""

import collections
import re
from pathlib import Path
from xml.etree import ElementTree

from opzip.files import replacing
from opzip.report.terminal import explanation, notices, printable
from opzip.run.results import Result, Run, rerun_command

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def write_junit(path: Path, run: Run) -> None:
    root = ElementTree.Element("testsuites", name="opzip")
    suites = {name: ElementTree.SubElement(root, "testsuite", name=_text(name)) for name in run.runtimes}
    lines = notices(run)
    for result in run.results:
        _add_case(suites[result.runtime], run, result)
    # What fails a run as a whole is a test too, or a CI service would show green.
    for name in run.runtimes_with_no_pass():
        _add_check(suites[name], name, "some case passes", "failure", f"No case passed on {name}.")
    for name, suite in suites.items():
        if run.incomplete:
            _add_check(suite, name, "the run is complete", "error", " ".join(["It is incomplete.", *run.incomplete]))
        if lines:
            ElementTree.SubElement(suite, "system-out").text = _text("\n".join(lines))
    for element in [root, *suites.values()]:
        tags = collections.Counter(inner.tag for inner in element.iter())
        element.attrib.update(tests=str(tags["testcase"]), **{key: str(tags[tag]) for key, tag in _COUNTED.items()})
    with replacing(path) as file:
        file.write(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _add_check(suite: ElementTree.Element, runtime: str, name: str, tag: str, message: str) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=_text(runtime), name=name)
    ElementTree.SubElement(case, tag, message=_text(message))


def _add_case(suite: ElementTree.Element, run: Run, result: Result) -> None:
    names = {"classname": _text(f"{result.runtime}.{result.set_name}"), "name": _text(result.label)}
    case = ElementTree.SubElement(suite, "testcase", names)
    if result.status == "pass":
        if result.known is not None:
            ElementTree.SubElement(case, "system-out").text = _text(f"unexpected pass, listed as: {result.known}")
        return
    message = f"{result.status}{', with no value checked' * result.succeeded}: {explanation(result)}".rstrip(": ")
    if run.fails(result):
        tag = "error" if result.status in ("error", "crash", "timeout") else "failure"
        outcome = ElementTree.SubElement(case, tag, type=result.status, message=_text(message))
        outcome.text = _text(f"{message}\nrerun: {rerun_command(run, result)}")
    else:
        listed = "unexpected, listed as a failure" if result.succeeded else "known failure"
        known = "" if result.known is None else f"{listed} ({result.known}); "
        ElementTree.SubElement(case, "skipped", message=_text(known + message))
    if result.log:
        ElementTree.SubElement(case, "system-err").text = _text(result.log)


def _text(text: str) -> str:
    """ElementTree escapes markup, but writes characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
