"""Files that appear whole or not at all, and their names as text."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from opzip.errors import UsageError


@contextlib.contextmanager
def replacing(path: Path, final_path: Callable[[], Path] | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well, and is removed otherwise.

    `final_path` picks another name in the same folder, once the content is known.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final_path() if final_path else path)
    except BrokenPipeError:
        raise  # a closed stdout, which is no fault of this file
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place or make room."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def as_text(name: str) -> str:
    r"""A file's name need not be UTF-8, as JSON, XML and HTML must be. Its other bytes are spelled out, as in \xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
