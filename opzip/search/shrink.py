"""Makes a failing case as small as it can be while its verdict stays."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opzip.model.write import write_model
from opzip.run.results import Result
from opzip.search import edits
from opzip.search.edits import Edit
from opzip.search.expected import Bounding, Expected, Unfit, expect
from opzip.search.probe import Probe
from opzip.tensors import to_raw

Edits = Callable[[Expected], Iterator[Edit]]
_MOST_LOADS, _MOST_TIMEOUTS = 400, 12


@dataclass(frozen=True)
class Failure:
    expected: Expected
    result: Result


class Shrinker:
    """`failure` is the smallest so far, also after an interruption.

    `control` runs LiteRT's reference kernels. An edit that makes them refuse the model, or die, is taken to have made
    it invalid, and is never put down to the runtime.
    """

    def __init__(
        self, failure: Failure, probe: Probe, control: Probe, most_loads: int = _MOST_LOADS, bounding: Bounding = expect
    ) -> None:
        self.failure, self._probe, self._control = failure, probe, control
        self._loads_left, self._timeouts_left = most_loads, _MOST_TIMEOUTS
        self._bounding = bounding
        self._tried: set[int] = set()

    def drop_operators(self) -> None:
        """Parts of a valid model are valid."""
        while self._improve(edits.fewer_operators, needs_control=False):
            pass

    def replace_operators(self) -> None:
        """So that one defect, which many operators can take part in, looks the same each time."""
        while self._improve(edits.plainer_operators):
            self.drop_operators()

    def simplify(self) -> None:
        while self._improve(edits.plainer_options) or self._improve(edits.smaller_shapes):
            pass
        self.drop_operators()

    def _improve(self, kind: Edits, needs_control: bool = True) -> bool:
        accepted = {"pass", "wrong", self._control(self.failure.expected).status} if needs_control else set()
        for edit in kind(self.failure.expected):
            if self._loads_left <= 0 or self._timeouts_left <= 0:
                break
            with contextlib.suppress(Unfit):
                model, inputs = edit()
                identity = hash((write_model(model), *map(to_raw, inputs)))
                if identity in self._tried:
                    continue
                self._tried.add(identity)
                candidate = self._bounding(model, inputs)
                if needs_control and self._control(candidate).status not in accepted:
                    continue
                result = self._probe(candidate)
                self._loads_left -= 1
                self._timeouts_left -= result.status == "timeout"
                if symptom(result) == symptom(self.failure.result):
                    self.failure = Failure(candidate, result)
                    return True
        return False


def symptom(result: Result) -> tuple[str, str]:
    """The verdict, and for an error its words, less the numbers of nodes, tensors and sizes."""
    return result.status, re.sub(r"[\d\W]+", " ", result.message) if result.status == "error" else ""
