"""opzip's own reference interpreter."""

from opzip import __version__
from opzip.ops.table import NoRecord
from opzip.reference.interpreter import Interpreter
from opzip.runtimes import Runtime, Verdict, Workload
from opzip.tensors import Array


class Adapter(Runtime):
    version = __version__

    def load(self, workload: Workload) -> None:
        self._interpreter = Interpreter(workload.model)

    def invoke(self, inputs: list[Array]) -> list[Array]:
        try:
            return self._interpreter.invoke(inputs)
        except (NoRecord, NotImplementedError) as error:
            raise Verdict("unsupported", str(error)) from None

    def close(self) -> None:
        del self._interpreter
