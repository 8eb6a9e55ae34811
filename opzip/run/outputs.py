"""Sees to it that no long run is lost to one of the files that it writes."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from opzip.errors import UsageError


def check_destinations(destinations: dict[str, Path], archives: Iterable[Path], known_failures: Path | None) -> None:
    """`destinations` is by flag. None may be an input, or another's file."""
    taken = {path.resolve(): "an archive" for path in archives}
    if known_failures and known_failures.resolve() != destinations.get("write_known_failures", Path()).resolve():
        taken[known_failures.resolve()] = "the known-failures file"
    for flag, path in destinations.items():
        if path.resolve() in taken:
            raise UsageError(f"--{flag} would overwrite {path}, which is {taken[path.resolve()]}. Choose another name.")
        taken[path.resolve()] = f"the file for --{flag}"
        if os.path.exists(path) and not path.is_file():
            raise UsageError(f"Cannot write {path}: it is not a regular file. Give --{flag} a file's name.")
        folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise UsageError(f"Cannot write {path}: {folder} is not a writable folder. Choose another place.")


def write_each(writers: Iterable[Callable[[], object]]) -> None:
    """One destination that fails costs no other. The failures are raised together at the end."""
    failures = []
    for write in writers:
        try:
            write()
        except UsageError as error:
            failures.append(str(error))
    if failures:
        raise UsageError(" ".join(failures))
