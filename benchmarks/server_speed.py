"""Times LiteRT.js kept alive beside the same program started for each case, in CPU seconds. Linux only.

python benchmarks/server_speed.py ZIP_OR_FOLDER... [flags of `opzip run` that select cases]
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from run_speed import children_seconds, prepare

from opzip.run.results import read_results

SERVER = str(Path(__file__).parent.parent / "examples/litertjs/server.mjs")
WAYS = {
    "--server": ["node", SERVER, "{ready}"],
    "--command": ["sh", "-c", 'echo "$1" | node "$0" /dev/null', SERVER, "{dir}", "{calls}"],
}


def main() -> None:
    prepare()
    verdicts = []
    for flag, words in WAYS.items():
        with tempfile.TemporaryDirectory() as folder:
            start, path = children_seconds(), Path(folder, "results.json")
            flags = [*sys.argv[1:], "--jobs=1", f"--json={path}", flag, shlex.join(words)]
            subprocess.run([sys.executable, "-m", "opzip", "run", *flags], stdout=subprocess.DEVNULL, check=False)
            seconds = children_seconds() - start
            verdicts.append([result.status for result in read_results(path).results])
        print(f"{flag}: {len(verdicts[-1])} cases in {seconds:.1f} s, {len(verdicts[-1]) / seconds:.1f} a second")
    print(f"{sum(one != other for one, other in zip(*verdicts, strict=True))} verdicts differ")


if __name__ == "__main__":
    main()
