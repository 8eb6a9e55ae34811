"""Times every command, from start to exit, and notes the memory of its largest process.

It does so on the catalogue, and on the sets of op_files/scaled.py, whose pairs differ tenfold in size.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

SCALED = Path(__file__).parent / "op_files/scaled.py"
SCALED_SETS = ["cases_2000", "cases_20000", "elements_1m", "elements_10m"]


def measure(arguments: list[str], folder: str) -> str:
    with tempfile.TemporaryFile() as printed:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, "-m", "opzip", *arguments], cwd=folder, stdout=printed, stderr=printed)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, *(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - start
        if process.returncode not in (0, 1):  # 1 is a runtime's failure, which is no fault of the command's
            printed.seek(0)
            raise subprocess.SubprocessError(printed.read().decode())
    return f"{seconds:.1f} s, {peak >> 20} MB"


def commands(generate: list[str], runtimes: list[str]) -> Iterator[tuple[str, list[str]]]:
    yield "generate", ["generate", "zips", *generate]
    for runtime in runtimes:
        yield f"run on {runtime}", ["run", "zips", "--runtime", runtime, "--json", f"{runtime}.json"]
    yield "report", ["report", *(f"{runtime}.json" for runtime in runtimes), "--html", "report.html"]
    yield "run --budget 100", ["run", "zips", "--budget=100"]
    yield "coverage", ["coverage", "zips"]
    yield "coverage --faults", ["coverage", "zips", "--faults"]
    for layout in ("npy", "c"):
        yield f"export --format {layout}", ["export", "zips", "--format", layout, "--output", layout]
    yield "generate --seed 1", ["generate", "other", *generate, "--seed=1"]
    yield "diff of the two seeds", ["diff", "zips", "other", "--brief"]


def searches(models: list[str]) -> Iterator[tuple[str, list[str]]]:
    for count in (1000, 10000):
        yield f"fuzz --count {count}", ["fuzz", f"--count={count}", "--seed=9", "--output=found.zip"]
    for model in map(Path, models):
        yield f"cut {model.name}", ["cut", str(model.resolve()), f"--output={model.stem}.zip"]
        yield f"locate {model.name}", ["locate", str(model.resolve())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=["catalogue", *SCALED_SETS])
    parser.add_argument("--runtime", action="append", default=["litert"], help="a further runtime")
    parser.add_argument("--model", action="append", default=[], help="a .tflite file for cut and locate")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for title, command in searches(arguments.model):
            print(f"{title}: {measure(command, folder)}", flush=True)
    for name in arguments.inputs:
        with tempfile.TemporaryDirectory() as folder:
            generate = ["--zip_to_output", f"{name}.zip", "--op_tests", str(SCALED.resolve())]
            if name == "catalogue":
                generate = ["--all"]
                for command in (["generate", "--help"], ["list"], ["generate", "--zip_to_output=reverse_v2.zip"]):
                    print(f"{name}: {' '.join(command)}: {measure(command, folder)}", flush=True)
            for title, command in commands(generate, arguments.runtime):
                print(f"{name}: {title}: {measure(command, folder)}", flush=True)


if __name__ == "__main__":
    main()
