"""A program that stays alive between cases, and reads each one's folder from its standard input.

It answers through a named pipe in that folder. So nothing that it prints is taken for an answer, and no answer, however
late, for that of another case.
"""

import contextlib
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from opzip.errors import UsageError
from opzip.runtimes import RuntimeSpec, Verdict
from opzip.runtimes.program import LINE_BYTES, VERDICT, Program, first_line, parse_verdict, with_last_line
from opzip.workers.inside import running_program, take_log
from opzip.workers.processes import describe_exit

_READY = "{ready}"
_PAUSE = 0.02  # between two looks at whether it still lives


class _Silence(Exception):
    """Why there is no answer."""


class Adapter(Program):
    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self._lifetime = contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self.revive()

    def revive(self) -> None:
        """A death that no case has been blamed for yet is left for the next to find, so that none goes unseen."""
        if self._process:
            return
        ready = Path(self._lifetime.enter_context(tempfile.TemporaryDirectory()), "ready")
        words = [word.replace(_READY, str(ready)) for word in self.words]
        try:
            with _named_pipe(ready) as pipe:
                self._process = self._lifetime.enter_context(running_program(words, self.working_folder, fed=True))
                if _READY in self.spec.target:
                    self.version = self._await_line(pipe, self.spec.timeout)
        except (_Silence, OSError) as error:
            self._stop()
            raise UsageError(f"{self.spec.name} did not get ready: {error}. {take_log()}".strip()) from None

    def run(self, folder: Path) -> Verdict | None:
        assert self._process and self._process.stdin
        with _named_pipe(folder / VERDICT) as pipe:
            with contextlib.suppress(BrokenPipeError):  # the wait tells how it ended
                self._process.stdin.write(os.fsencode(folder) + b"\n")
            said = parse_verdict(self._await_line(pipe, float("inf")))  # the pool keeps the case's clock
        if said and said.status == "crash":
            self._stop()
        return said

    def explain(self, error: Exception, log: str, *, accepted: bool) -> Verdict:
        if not isinstance(error, _Silence):
            return super().explain(error, log, accepted=accepted)
        self._stop()
        return Verdict("crash", with_last_line(str(error), log))

    def _await_line(self, pipe: int, seconds: float) -> str:
        """It ends with a line feed, or where the writer closes the pipe."""
        assert self._process
        received, deadline = b"", time.monotonic() + seconds
        while time.monotonic() < deadline:
            status = self._process.poll()  # first, so that what it wrote before it died is still read
            if select.select([pipe], [], [], _PAUSE if status is None else 0)[0]:
                with contextlib.suppress(BlockingIOError):
                    received += (chunk := os.read(pipe, LINE_BYTES))
                    if b"\n" in chunk or (received and not chunk) or len(received) >= LINE_BYTES:
                        return first_line(received)
                    if chunk:
                        continue
                time.sleep(_PAUSE)  # it was closed empty, as by a dying program, and stays readable
            if status is not None:
                raise _Silence(describe_exit(status))
        raise _Silence(f"it wrote no line to {_READY} in {seconds:g} s, the limit that --timeout sets")

    def _stop(self) -> None:
        self._process = None
        self._lifetime.close()


@contextlib.contextmanager
def _named_pipe(path: Path) -> Iterator[int]:
    """Removed first, so that a late writer does not wait for ever for a reader."""
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield pipe
    finally:
        path.unlink(missing_ok=True)
        os.close(pipe)
