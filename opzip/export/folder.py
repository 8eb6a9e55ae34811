"""The output folder, which is filled whole or left as it was."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from opzip.errors import UsageError


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A draft folder whose contents move into `folder` when the block ends well. `folder` must be new or empty."""
    is_new = not folder.exists()
    try:
        if not is_new and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(
                f"{folder} exists and is not an empty folder. Give --output a new one, or remove it first."
            )
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".opzip-", dir=folder) as draft:
            yield Path(draft)
            for item in sorted(Path(draft).iterdir()):
                item.rename(folder / item.name)
    except OSError as error:
        raise UsageError(
            f"Cannot write {folder}: {error.strerror or error}. Choose another place or make room."
        ) from None
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()  # succeeds only if nothing was written
