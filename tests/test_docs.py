"""The manual's links, and its examples of generating."""

import re
import shlex
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

from opzip.archive.read import Archive
from opzip.ops.record import Record

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_the_architecture_has_every_layer_in_order_and_every_field_of_a_record():
    page = (ROOT / "docs/architecture.md").read_text()
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    first_cells = " ".join(re.findall(r"^\| ([^|]*)", page, re.MULTILINE))
    names = [name for layer in reversed(layers[1:]) for name in layer.split(" | ")]
    assert re.findall(r"`(\w+)(?:/|\.py)`", first_cells) == names
    assert [field.name for field in fields(Record) if f"`{field.name}`" not in first_cells] == []


def test_the_example_sets_pass_the_catalogues_checks(opzip, tmp_path):
    for number, source in enumerate(blocks("docs/writing-sets.md", "python") + blocks("docs/graphs.md", "python")):
        (tmp_path / f"example{number}.py").write_text(source)
    opzip("generate", tmp_path, "--all", "--strict", "--op_tests", tmp_path)
    confirmations = {
        path.stem: {case.confirmation for case in Archive(path).cases()} for path in tmp_path.glob("*.zip")
    }
    confirmed = {name: {"confirmed"} for name in ("my_gather", "my_add", "my_decode", "my_swish")}
    assert confirmations == {**confirmed, "my_scale": {"unconfirmed"}}


def test_the_commands_of_getting_started_succeed(opzip, tmp_path):
    pytest.importorskip("tflite_micro")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = [line for line in "".join(blocks("docs/getting-started.md", "sh")).splitlines() if line[:6] == "opzip "]
    for command in commands:
        opzip(*shlex.split(command, comments=True)[1:], cwd=tmp_path, status=int("exits with 1" in command))
    assert "tflm: " in (tmp_path / "known.txt").read_text()
    assert list((tmp_path / "board").glob("*.c"))
