"""The error that reaches users as one line, with no traceback."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """Bad usage or input. The message names the cause and the way out; the command exits with 2."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known names, with a leading space, or nothing."""
    nearest = difflib.get_close_matches(name, sorted(known), n=3)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
