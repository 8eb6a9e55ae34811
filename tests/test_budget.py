"""The order of strength, and the flash that it fills."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from archives import add_case, max_pool_case, operator_case, write_archive

from opzip.archive.selection import Criteria, select
from opzip.cli import main
from opzip.coverage.strength import strongest
from opzip.model.options import OptionsTable
from opzip.workers.shards import Shard

RELEASED = Path(__file__).parent / "released/v1/released.zip"


def rectified_sum(*numbers):
    x, options = np.float32(numbers), OptionsTable.of("AddOptions", fusedActivationFunction=1)
    return operator_case("ADD", [x, x], [np.maximum(2 * x, 0)], {"x": list(numbers)}, options=options)


def order(path, count):
    return [case.position for case in strongest(select([path], Criteria()).cases, count, vouched=False)]


def test_a_case_must_really_catch_a_fault_to_come_first(tmp_path):
    blind, sharp = rectified_sum(1, 2), rectified_sum(1, 2, -3)
    path = write_archive(tmp_path / "a.zip", [add_case(), blind, sharp, max_pool_case((1, 1)), max_pool_case((1, 2))])
    assert sorted(order(path, 2)) == [2, 4]
    assert order(path, 99)[:2] == order(path, 2)
    assert sorted(order(path, 99)) == [0, 1, 2, 3, 4]


def test_shards_share_one_budget():
    def taken(shard=None):
        return select([RELEASED], Criteria(shard=shard), lambda cases: strongest(cases, 5, vouched=False)).cases

    assert [taken(Shard(number, 2)) for number in (1, 2)] == [taken()[::2], taken()[1::2]]


def exported(folder):
    return [case["label"] for case in json.loads((folder / "opzip_cases.json").read_text())["cases"].values()]


def test_an_export_spends_its_budget_on_what_the_format_holds(tmp_path):
    x = np.float32([1])
    cases = [operator_case("Mine", [x], [x], {}, custom=True), add_case((9, 9)), add_case()]
    path = write_archive(tmp_path / "a.zip", cases)
    assert main(["export", str(path), "--format=tflm", f"--output={tmp_path}/out", "--budget=1"]) == 0
    assert exported(tmp_path / "out") == [cases[2].info.label]


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs a compiler for a 32-bit target")
@pytest.mark.parametrize("kind", ["c", "kernels"])
def test_each_image_fits_its_flash_once_compiled(kind, tmp_path, capsys):
    cases = [max_pool_case(), *(add_case((3, side), dtype) for side in range(1, 7) for dtype in ("int8", "float32"))]
    path = write_archive(tmp_path / "a.zip", cases)
    assert (
        main(["export", str(path), f"--format={kind}", f"--output={tmp_path}/out", "--max_bytes=6K", "--images=9"]) == 0
    )
    stated = re.findall(r"(image_\d): \d+ cases in at most ([\d,]+) bytes", capsys.readouterr().out)
    labels = [exported(tmp_path / "out" / name) for name, _ in stated]
    assert 1 < len(labels) < 9
    assert cases[0].info.label in labels[0]
    assert sorted(label for image in labels for label in image) == sorted(case.info.label for case in cases)
    for name, text in stated[:2]:
        sources = sorted((tmp_path / "out" / name).glob("*.c"))
        compiler = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-Os", "-r", "-nostdlib"]
        subprocess.run([*compiler, *sources, "-o", tmp_path / "image.o"], check=True)
        table = subprocess.check_output(["arm-none-eabi-size", tmp_path / "image.o"], text=True)
        size, promised = int(table.splitlines()[1].split()[3]), int(text.replace(",", ""))
        assert 0.7 * promised < size <= promised <= 6 << 10
