"""Times `opzip run` beside the bare interpreter calls on the same cases, with one worker. Linux only.

Times are CPU seconds, of the command and all that it starts, so other work on the machine counts for little.

python benchmarks/run_speed.py [ZIP_OR_FOLDER...]
"""

import compileall
import contextlib
import ctypes
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from opzip.archive.index import Case
from opzip.archive.read import Archive, find_archives
from opzip.archive.write import ArchiveWriter, pack_case

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from archives import add_case, operator_case, write_archive

REPEATS = 5
PR_SET_CHILD_SUBREAPER = 36


def bare_seconds(case: Case) -> float:
    """With the model and the inputs already in memory, and no comparison."""
    start, main = time.process_time(), case.model.main
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        interpreter = Interpreter(model_content=case.content, experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        for invocation in case.invocations:
            for index, array in zip(main.inputs, invocation.inputs, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            for index in main.outputs:
                interpreter.get_tensor(index)
    except (RuntimeError, ValueError):
        pass  # a refusal takes time in `opzip run` too
    return time.process_time() - start


def prepare() -> None:
    """Commands then start from bytecode, as installed ones do, and their orphans' time is counted."""
    compileall.compile_dir(Path(__file__).parent.parent / "opzip", quiet=1)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


def children_seconds() -> float:
    """A process counts once it has been waited for, and workers may outlive the command by a moment."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_seconds(path: Path) -> float:
    start = children_seconds()
    command = [sys.executable, "-m", "opzip", "run", "--jobs=1", str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not re.search(r": [1-9][\d,]* pass", done.stdout):
        sys.exit(done.stdout + done.stderr)
    return children_seconds() - start


def measure(title: str, path: Path, one_case: Path) -> None:
    """Start-up is timed in turn with the run, since it is most of a short one."""
    archives = map(Archive, find_archives([path]))
    cases = (archive.load(info) for archive in archives for info in archive.cases())
    bare = [min(bare_seconds(case) for _ in range(REPEATS)) for case in cases]
    start_up, whole = np.min([(run_seconds(one_case), run_seconds(path)) for _ in range(REPEATS)], axis=0)
    print(
        f"{title}: {whole:.2f} s, {len(bare) / whole:,.1f} cases a second; bare calls {sum(bare):.3f} s; "
        f"{whole / sum(bare):.1f}x, or {(whole - start_up) / sum(bare):.1f}x after start-up"
    )


def large_case(elements: int) -> Case:
    x = np.random.default_rng(0).standard_normal(elements, np.float32)  # all nine digits, as in real cases
    return operator_case("NEG", [x], [-x], {"elements": elements})


def write_binary(path: Path, cases: list[Case]) -> Path:
    with path.open("wb") as file, ArchiveWriter(file) as writer:
        for number, case in enumerate(cases):
            info = replace(case.info, label=f"{case.info.label},n={number}", stem=f"case_{number}", is_binary=True)
            writer.add_case(pack_case(info, case.content, case.invocations, {}))
        writer.finish({})
    return path


def main() -> None:
    prepare()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.zip")
        one_case = write_archive(Path(folder, "one.zip"), [add_case()])
        print(f"one case, from start to exit: {min(run_seconds(one_case) for _ in range(REPEATS)):.2f} s")
        for given in sys.argv[1:]:
            measure(given, Path(given), one_case)
        if not sys.argv[1:]:
            small = [add_case((4, 16), seed=seed) for seed in range(10_000)]
            measure("10,000 cases of 64 elements", write_archive(path, small), one_case)
            many = write_binary(path, [large_case(1_000_000)] * 50)
            measure("50 binary cases of 1,000,000 elements", many, one_case)
            measure("one case of 10,000,000 elements", write_archive(path, [large_case(10_000_000)]), one_case)


if __name__ == "__main__":
    main()
