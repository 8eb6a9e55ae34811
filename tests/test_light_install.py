"""The install without TensorFlow. `.ci/light_install` tries the real one."""

import sys
from pathlib import Path

import pytest

from opzip.cli import main

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("command", [["generate", "--all"], ["list"]])
def test_a_command_that_needs_tensorflow_says_what_to_install(command, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    monkeypatch.chdir(tmp_path)
    assert main(command) == 2
    assert "needs TensorFlow, which is not installed. In opzip's folder: pip install ." in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_manual_gives_the_command_that_ci_tries():
    [command] = [line for line in (ROOT / "README.md").read_text().splitlines() if "requirements/run.txt" in line]
    assert command in (ROOT / "docs/getting-started.md").read_text()
