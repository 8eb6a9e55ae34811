"""What `generate` may replace, and how its shards reach a report."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from archives import add_case, write_archive, write_members

from opzip.cli import main
from opzip.errors import UsageError
from opzip.generate.destinations import check_replaceable
from opzip.generate.driver import Request
from opzip.workers.shards import Shard

SETS = """
from zip_test_utils import register_make_test_function, make_zip_of_tests, create_tensor_data
import tensorflow as tf


def negate(options, sizes):
    def build_graph(parameters):
        x = tf.compat.v1.placeholder(tf.float32, [parameters["size"]], "x")
        return [x], [-x]

    def build_inputs(parameters, sess, inputs, outputs):
        values = [create_tensor_data(tf.float32, [parameters["size"]])]
        return values, sess.run(outputs, dict(zip(inputs, values)))

    make_zip_of_tests(options, [{"size": sizes}], build_graph, build_inputs)


@register_make_test_function()
def make_big_tests(options):
    negate(options, [2, 3, 4, 5])


@register_make_test_function()
def make_other_tests(options):
    negate(options, [6, 7])


@register_make_test_function()
def make_tiny_tests(options):
    negate(options, [8])
"""


@pytest.fixture(scope="module")
def generated(opzip, tmp_path_factory):
    """As the shipped workflow does it: a folder for each shard. `tiny` has no zip in the second."""
    folder = tmp_path_factory.mktemp("shards")
    (folder / "sets.py").write_text(SETS)
    for number in (1, 2):
        opzip("generate", number, "--all", "--op_tests=sets.py", f"--shard={number}/2", "--jobs=1", cwd=folder)
    return folder


@pytest.fixture
def command(generated, tmp_path, monkeypatch, capsys):
    shutil.copytree(generated, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        returned = main([*line.split(), *["--jobs=1"] * line.startswith("run")])
        printed = "".join(capsys.readouterr())
        assert returned == status, printed
        return printed

    return run


def edit_index(path, target=None, drop=(), **fields):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = {key: value for key, value in json.loads(members["index.json"]).items() if key not in drop}
    write_members(target or path, {**members, "index.json": json.dumps({**header, **fields})})


@pytest.mark.parametrize("as_released", [False, True])
def test_a_report_needs_every_shard_of_the_zips(command, as_released):
    for path in Path().glob("*/*.zip") if as_released else ():
        edit_index(path, drop=["shards"])
    assert not list(Path("2").glob("tiny*"))
    assert "lack shard 2/2 of the zips" in command("run 1 --json 1.json")
    command("run 2 --json 2.json")
    assert "lack shard 2/2 of the zips" in command("report 1.json --html r.html", status=2)
    command("report 1.json --partial --html r.html --junit r.xml --json part.json")
    assert all("lack shard 2/2" in Path(name).read_text() for name in ("r.html", "r.xml"))
    command("report part.json", status=2)
    assert command("report part.json 2.json").endswith(": 7 pass\n")
    assert "lack shard 2/2" in command("export 1 --format npy --output npy")


def test_one_lost_zip_is_noticed(command):
    Path("2/other.shard-2-of-2.zip").unlink()
    command("run 1 2 --json r.json")
    assert "lack other.shard-2-of-2.zip" in command("report r.json", status=2)


def test_shards_of_another_seed_do_not_fill_the_gap(command):
    for path in Path("2").glob("*.zip"):
        edit_index(path, seed=5)
    command("run 1 2 --json r.json")
    command("report r.json", status=2)


def test_shards_of_the_run_within_shards_of_the_zips(command):
    for folder in (1, 2):
        for number in (1, 2):
            command(f"run {folder} --shard {number}/2 --json {folder}{number}.json")
    assert "lack shard 2/2 of the run of big" in command("report 11.json 22.json", status=2)
    assert command("report 11.json 12.json 21.json 22.json").endswith(": 7 pass\n")


def test_no_case_runs_twice(command):
    edit_index("1/big.shard-1-of-2.zip", "1/big.zip", shard=None)
    printed = command("run 1")
    assert ("Passed over 1/big.shard-1-of-2.zip" in printed, ": 4 pass" in printed) == (True, True)
    assert ": 2 pass" in command("run 1/big.zip 1/big.shard-1-of-2.zip")
    edit_index("1/other.shard-1-of-2.zip", "1/other.shard-1-of-3.zip", shard="1/3")
    assert "split one zip in different ways" in command("run 1", status=2)


def test_a_partial_archive_is_named_everywhere(command):
    edit_index("1/big.shard-1-of-2.zip", "big.zip", shard=None, partial="only the labels that match 2")
    printed = [command("run big.zip --json r.json"), command("report r.json --html r.html --junit r.xml")]
    for text in (*printed, command("diff big.zip big.zip"), Path("r.html").read_text(), Path("r.xml").read_text()):
        assert "big.zip is partial: only the labels that match 2" in text


def test_generate_refuses_a_users_page_and_writes_nothing(opzip, generated, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    done = opzip("generate", tmp_path, "--all", "--op_tests", generated / "sets.py", "--jobs=1", status=2)
    assert "index.html" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("index.html", "mine")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("index.html", "<title>opzip: my notes</title>"),
        ("SHA256SUMS", f"{hashlib.sha256().hexdigest()}  release.zip\n"),
        ("SHA256SUMS", "notes"),
        ("add.zip", "not a zip"),
        ("add.zip", {"photo.jpg": ""}),
        ("add.zip", {"manifest.txt": "what this holds"}),
        ("add.zip", {"index.json": "[]"}),
        ("add.partial.zip", "not a zip"),
    ],
)
def test_a_file_that_is_not_ours_is_refused(tmp_path, name, content):
    write_members(tmp_path / name, content) if isinstance(content, dict) else (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=f"would replace .*{name}"):
        check_replaceable(Request(tmp_path, {"add.zip": ["add"]}), with_index=True)
    check_replaceable(Request(tmp_path, {"sub.zip": ["sub"]}), with_index=False)


def test_earlier_output_is_replaceable(command):
    Path("1/tiny.shard-1-of-2.zip").unlink()  # a set that is gone, which the sums still list
    check_replaceable(Request(Path("1"), {"big.zip": ["big"]}, shard=Shard(1, 2)), with_index=True)
    write_archive("upstream.zip", [add_case()], with_index=False)
    shutil.copy(Path(__file__).parent / "released/v1/released.zip", ".")
    check_replaceable(Request(Path(), {"upstream.zip": [], "released.zip": []}), with_index=True)
