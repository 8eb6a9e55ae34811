from pathlib import Path

import pytest
from archives import add_case, max_pool_case, write_archive

from opzip.cli import main
from opzip.run.results import read_results


def test_a_cluster_gives_the_results_of_a_local_run(tmp_path):
    distributed = pytest.importorskip("distributed")
    archive = write_archive(tmp_path / "a.zip", [add_case(), add_case(dtype="int8"), max_pool_case()])

    def results(*flags):
        plugin = f"--runtime={Path(__file__).parent}/faulty_runtimes.py:Crash"
        assert main(["run", str(archive), plugin, f"--json={tmp_path}/r.json", *flags]) == 1
        return read_results(tmp_path / "r.json").results

    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = results(f"--scheduler={cluster.scheduler_address}")
    assert [result.status for result in remote] == ["pass", "crash", "pass"]
    assert remote == results("--jobs=1")
