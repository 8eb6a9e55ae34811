"""Compares the CPU time of a fuzzed graph with the time that NNSmith takes only to draw one of ten nodes.

Ours covers drawing, the reference with its bounds, writing the model, running it on LiteRT and the verdict.
Usage: fuzz_speed.py PYTHON, an interpreter that has NNSmith 0.1.0.
"""

import subprocess
import sys
import time

from opzip.archive.targets import DEFAULT
from opzip.runtimes.registry import BUILT_IN
from opzip.search.fuzz import Drawing, Fuzzer
from opzip.search.probe import open_probes

_GRAPHS = 3000
_NNSMITH = """
import time
from nnsmith.abstract.op import FULL_OPERATOR_SETS
from nnsmith.graph_gen import model_gen

def draw(seed):
    model_gen(opset=FULL_OPERATOR_SETS["core"], method="symbolic-cinit", seed=seed, max_nodes=10).make_concrete()

draw(0)
start = time.process_time()
for seed in range(1, 301):
    draw(seed)
print((time.process_time() - start) / 300)
"""


def main() -> None:
    theirs = float(subprocess.run([sys.argv[1], "-c", _NNSMITH], check=True, capture_output=True).stdout.split()[-1])
    with open_probes(BUILT_IN["litert"], DEFAULT, 1, None, [Fuzzer.__module__]) as (probe, control):
        start = time.process_time()
        for _ in Fuzzer(Drawing(0), probe, control, lambda _: None).run(_GRAPHS, None):
            pass
        ours = (time.process_time() - start + probe.pool.cpu_seconds + control.pool.cpu_seconds) / _GRAPHS
    print(f"opzip {ours * 1e3:.2f} ms, NNSmith {theirs * 1e3:.2f} ms: {ours / theirs:.2f} of its time")


if __name__ == "__main__":
    main()
