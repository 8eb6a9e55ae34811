"""A program that is started once for each case."""

import signal
from pathlib import Path

from opzip.runtimes import RuntimeSpec, Verdict
from opzip.runtimes.program import CALLS, LINE_BYTES, VERDICT, Program, first_line, parse_verdict, with_last_line
from opzip.workers.inside import running_program
from opzip.workers.processes import describe_exit

UNSUPPORTED_STATUS = 77
# A wrapper script passes its child's death by a signal on as 128 + the signal's number.
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


class _Exit(Exception):
    """The program's status, which is not 0."""


class Adapter(Program):
    def __init__(self, spec: RuntimeSpec) -> None:
        super().__init__(spec)
        self.follows_calls = "{calls}" in spec.target

    def run(self, folder: Path) -> Verdict | None:
        words = [word.replace("{dir}", str(folder)).replace("{calls}", str(folder / CALLS)) for word in self.words]
        with running_program(words, self.working_folder) as program:
            if status := program.wait():
                raise _Exit(status)
        if not (folder / VERDICT).is_file():
            return None
        with (folder / VERDICT).open("rb") as file:
            return parse_verdict(first_line(file.read(LINE_BYTES)))

    def explain(self, error: Exception, log: str, *, accepted: bool) -> Verdict:
        if not isinstance(error, _Exit):
            return super().explain(error, log, accepted=accepted)
        status = error.args[0]
        if status == UNSUPPORTED_STATUS:
            return Verdict("unsupported", log.rpartition("\n")[2] or describe_exit(status))
        crashed = status < 0 or status - 128 in _FATAL_SIGNALS
        return Verdict("crash" if crashed else "error", with_last_line(describe_exit(status), log))
