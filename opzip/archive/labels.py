"""How a case is recognized by its label, whichever archive holds it."""

import fnmatch
import hashlib
import re
from dataclasses import dataclass

_ID_DIGITS = 10


def bare_label(label: str) -> str:
    """The label without what precedes it: our `SET/`, or upstream's output folder."""
    return label[label.partition("=")[0].rfind("/") + 1 :]


def case_id(label: str) -> str:
    """A name for the case that needs no quoting. Users keep these, so the recipe must never change."""
    return hashlib.sha256(bare_label(label).encode(errors="replace")).hexdigest()[:_ID_DIGITS]


def wildcard_expression(pattern: str) -> str:
    """The regular expression for a pattern of whole labels, in which only * is special."""
    return fnmatch.translate(re.sub(r"([?[])", r"[\1]", pattern))


@dataclass(frozen=True)
class LabelFilter:
    """What `--filter` selects: the labels that hold a match, and the cases whose id is one of the alternatives."""

    pattern: str
    _expression: re.Pattern[str]
    _ids: frozenset[str]

    @classmethod
    def of(cls, pattern: str) -> "LabelFilter":
        ids = (part for part in pattern.split("|") if re.fullmatch(f"[0-9a-f]{{{_ID_DIGITS}}}", part))
        return cls(pattern, re.compile(pattern), frozenset(ids))

    def search(self, label: str) -> bool:
        return bool(self._expression.search(label) or (self._ids and case_id(label) in self._ids))
