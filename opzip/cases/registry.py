"""The registry of sets."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from opzip.errors import UsageError

MakeFunction = TypeVar("MakeFunction", bound=Callable[..., Any])

SETS: dict[str, Callable[..., Any]] = {}


def register_make_test_function(name: str | None = None) -> Callable[[MakeFunction], MakeFunction]:
    """Registers a function `make_SET_tests(options)` as the set SET. `name` stands in for the function's own."""
    if callable(name):
        raise UsageError("Write @register_make_test_function() with its brackets.")

    def register(function: MakeFunction) -> MakeFunction:
        full_name = name or function.__name__
        match = re.fullmatch(r"make_(\w{1,100})_tests", full_name, re.ASCII)
        if not match:
            raise UsageError(f"{full_name} does not name a set. Call the function make_SET_tests.")
        earlier = SETS.setdefault(match[1], function)
        if _place(earlier) != _place(function):
            raise UsageError(
                f"The set {match[1]} is defined at {_place(earlier)} and at {_place(function)}. Rename one."
            )
        return function

    return register


def _place(function: Any) -> str:
    code = getattr(function, "func", function).__code__
    return f"{code.co_filename.rpartition('/')[2]}:{code.co_firstlineno}"
