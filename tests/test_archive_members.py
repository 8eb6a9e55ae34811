"""Members that are deflated ahead of the zip."""

import zipfile

import numpy as np
import pytest
from archives import operator_case

from opzip.archive.layouts import format_layouts
from opzip.archive.values import format_values, parse_values
from opzip.archive.write import ArchiveWriter, pack_case


@pytest.mark.parametrize("elements", [0, 3, 20_000])
def test_zipfile_reads_both_texts_although_they_share_their_blocks(tmp_path, elements):
    x = np.random.default_rng(0).standard_normal(elements, np.float32)
    case = operator_case("MAXIMUM", [x, x], [x], {"name": "é"})
    packed = pack_case(case.info, case.content, case.invocations, {})
    with (tmp_path / "a.zip").open("wb") as file, ArchiveWriter(file) as writer:
        writer.add_case(packed)
        writer.finish({})
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert archive.testzip() is None
        texts = [archive.read(case.info.stem + suffix) for suffix in (".inputs", "_tests.txt")]
    assert texts == [b"".join(pieces) for pieces in format_layouts(case.info, case.invocations)]
    table, script = ({id(piece) for piece in member.stored} for member in packed.members[1:])
    assert len(table & script) == (3 if elements > 1000 else 0)


@pytest.mark.parametrize("elements", [1, 5000])
def test_the_float_that_rounds_twice_reads_back_from_a_text_of_any_length(elements):
    values = np.full(elements, -7.0385307e-26, np.float32)
    assert parse_values(format_values(values), "float32", values.shape).tobytes() == values.tobytes()
