import struct
import zipfile

import numpy as np
import orjson
import pytest
from archives import add_case, members_of, running_sum_case, write_archive, write_members

from opzip.archive.read import Archive, find_archives
from opzip.errors import UsageError

CASE = add_case()
MODEL, VALUES = f"{CASE.info.stem}.bin", f"{CASE.info.stem}.inputs"


def load_all(path):
    archive = Archive(path)
    return [archive.load(info) for info in archive.cases()]


@pytest.mark.parametrize("with_index", [True, False])
@pytest.mark.parametrize("unpacked", [True, False])
def test_cases_read_back(tmp_path, with_index, unpacked):
    cases = [add_case((), "int8"), add_case((0, 2)), running_sum_case()]
    path = write_archive(tmp_path / "a.zip", cases, with_index=with_index)
    if unpacked:
        zipfile.ZipFile(path).extractall(path := tmp_path / "a")
    for written, read in zip(cases, load_all(path), strict=True):
        assert (read.content, read.info.label, read.info.inputs) == (
            written.content,
            written.info.label,
            written.info.inputs,
        )
        assert read.info == written.info or not with_index
        for before, after in zip(written.invocations, read.invocations, strict=True):
            np.testing.assert_equal(after.inputs + after.outputs, before.inputs + before.outputs)


def test_text_as_windows_saves_it(tmp_path):
    members = members_of([CASE], with_index=False)
    for name in ("manifest.txt", VALUES):
        members[name] = b"\xef\xbb\xbf" + members[name].replace(b"\n", b"\r\n\r\n")
    [read] = load_all(write_members(tmp_path / "a.zip", members))
    np.testing.assert_equal(read.invocations[0].outputs, CASE.invocations[0].outputs)


@pytest.mark.parametrize(
    ("line", "set_name", "parameters"),
    [
        ("out/is_finite_input_shape=[100]", "is_finite", {"input_shape": "[100]"}),
        ("static_hashtable_input_shape=[],table=(1,2)", "static_hashtable", {"input_shape": "[]", "table": "(1,2)"}),
        ("x/max_pool_with_argmax_input_size=2,pad='a/b'", "max_pool_with_argmax", {"input_size": "2", "pad": "'a/b'"}),
        ("short /tmp/reduce_max_axis=0,keep=1", "reduce_max", {"axis": "0", "keep": "1"}),
        ("out/relu1_fully_quantize=True,input_range=8", "relu1", {"fully_quantize": "True", "input_range": "8"}),
        ("out/while_loop_", "while_loop", {}),
    ],
)
def test_set_and_parameters_of_an_upstream_label(tmp_path, line, set_name, parameters):
    [info] = Archive(write_members(tmp_path / "a.zip", {"manifest.txt": line})).cases()
    assert (info.set_name, info.parameters) == (set_name, parameters)


def edited_index(**changes):
    return lambda text: orjson.dumps({**(header := orjson.loads(text)), "cases": [{**header["cases"][0], **changes}]})


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        (MODEL, None, "is missing"),
        (MODEL, lambda content: b"junk", "not a TFLite model"),
        (MODEL, lambda content: content[:100], "damaged TFLite model"),
        (VALUES, lambda text: text[:40], "cannot read"),
        (VALUES, lambda text: text.replace(b"in0", b"other"), "'in0' is missing"),
        (VALUES, lambda text: text.replace(b"shape,2,3", b"shape,2,4"), "6 values for shape"),
        (VALUES, lambda text: text.replace(b"shape,2,3", b"shape,3,2"), "disagree with index.json"),
        (VALUES, lambda text: text.replace(b"test_cases,1", b"test_cases,0"), "0 invocations"),
        ("index.json", lambda text: text[:-9], "cannot read index.json"),
        ("index.json", lambda text: text.replace(b'"format_version":1', b'"format_version":3'), "Upgrade opzip"),
        ("index.json", edited_index(label=7), "cannot read index.json"),
        ("index.json", edited_index(inputs=[]), "disagree with index.json"),
    ],
)
def test_damage_names_the_file_and_the_cause(tmp_path, name, edit, cause):
    members = members_of([CASE])
    content = members.pop(name)
    if edit:
        members[name] = edit(content)
    with pytest.raises(UsageError, match=f"a.zip.*{cause}"):
        load_all(write_members(tmp_path / "a.zip", members))


def test_truncated_foreign_and_empty(tmp_path):
    path = write_archive(tmp_path / "a.zip", [CASE])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UsageError, match="cut short"):
        load_all(path)
    with pytest.raises(UsageError, match="not a test archive"):
        load_all(write_members(path, {"photo.jpg": b""}))
    with pytest.raises(UsageError, match="lists no case"):
        load_all(write_members(path, {"manifest.txt": b"\n"}))


@pytest.mark.parametrize(("size", "cause"), [((1 << 30) + 1, "over the limit of 1 GB"), (3, "damaged")])
def test_a_stated_size_is_checked_and_not_trusted(tmp_path, size, cause):
    path = write_members(tmp_path / "a.zip", {"manifest.txt": b"x" * 1000})
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, size)
    path.write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        load_all(path)


@pytest.mark.parametrize("stem", ["../outside", "link", "ABSOLUTE/outside"])
def test_a_member_never_leads_outside(tmp_path, stem):
    (tmp_path / "outside.bin").write_bytes(CASE.content)
    (tmp_path / "a").mkdir()
    (tmp_path / "a/link.bin").symlink_to(tmp_path / "outside.bin")
    (tmp_path / "a/manifest.txt").write_text(stem.replace("ABSOLUTE", str(tmp_path)))
    with pytest.raises(UsageError, match="lies outside"):
        load_all(tmp_path / "a")


def test_finding_archives(tmp_path):
    with pytest.raises(UsageError, match="holds no zips"):
        find_archives([tmp_path])
    paths = [write_archive(tmp_path / name, [CASE]) for name in ("a.zip", "b.zip")]
    assert find_archives([tmp_path, paths[0]]) == paths
