"""Where members lie: on disk, in a zip, or in a zip's folder. A path may lead on into a zip: `ci.zip/out/add.zip`."""

import contextlib
import functools
import os
import posixpath
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

from isal import isal_zlib

from opzip.errors import UsageError

MEMBER_LIMIT = 1 << 30
_DEEPEST_NESTING = 4
_CHUNK = 1 << 20
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_USUAL_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_UNUSUAL_FLAGS = 0b110_0001  # encrypted or patched
_INFLATING = zlib.error, cast(type[Exception], isal_zlib.error)
_DAMAGE = (zipfile.BadZipFile, *_INFLATING, EOFError, struct.error, RuntimeError, OSError, ValueError)


def is_litter(name: str) -> bool:
    """Whether it is what macOS adds to a folder or a zip."""
    return any(part.startswith("._") or part == "__MACOSX" for part in name.split("/"))


@dataclass(frozen=True)
class DiskFolder:
    path: Path

    @functools.cached_property
    def _root(self) -> str:
        return os.path.join(self.path.resolve(), "")

    def has(self, name: str) -> bool:
        return os.path.isfile(os.path.join(self._root, name))

    def read(self, name: str) -> bytes:
        with _reading(self.path, name):
            if not os.path.realpath(path := os.path.join(self._root, name)).startswith(self._root):
                raise UsageError(f"{self.path}: the member {name} lies outside the archive.")
            if not os.path.isfile(path):
                raise KeyError(name)
            _check_size(self.path, name, os.path.getsize(path))
            return Path(path).read_bytes()


@dataclass(frozen=True)
class ZipFolder:
    """Its zip is closed when nothing refers to it."""

    path: Path
    zip: zipfile.ZipFile
    entries: dict[str, zipfile.ZipInfo]  # of the whole zip, by plain name
    depth: int  # how many zips it is in
    prefix: str = ""

    def has(self, name: str) -> bool:
        return self.prefix + _plain(name) in self.entries

    def read(self, name: str) -> bytes:
        with _reading(self.path, name):
            entry = self._entry(name)
            if self.zip.fp and (content := _read_directly(self.zip.fp, entry)) is not None:
                return content
            with self.zip.open(entry) as file:
                return file.read(entry.file_size + 1)  # bounded, since a zip can understate a size

    def names(self) -> list[str]:
        names = (name.removeprefix(self.prefix) for name in self.entries if name.startswith(self.prefix))
        return sorted(name for name in names if not is_litter(name))

    def enter(self, name: str) -> "ZipFolder":
        """The folder or the zip of that name."""
        if not self.has(name):
            prefix = f"{self.prefix}{name}/"
            if not any(entry.startswith(prefix) for entry in self.entries):
                raise UsageError(f"{self.path / name}: no such file or folder.")
            return replace(self, path=self.path / name, prefix=prefix)
        if self.depth >= _DEEPEST_NESTING:
            raise UsageError(f"{self.path / name} lies in {self.depth} zips. Unpack the outer ones.")
        # A zip is read by seeking, which is slow in a member. A large copy goes to disk, and has no name there.
        copy = _Copy(4 * _CHUNK)
        with _reading(self.path, name), self.zip.open(self._entry(name)) as member:
            for chunk in iter(lambda: member.read(_CHUNK), b""):
                copy.write(chunk)
        return _open_zip(self.path / name, cast(IO[bytes], copy), self.depth + 1)

    def _entry(self, name: str) -> zipfile.ZipInfo:
        entry = self.entries[self.prefix + _plain(name)]
        _check_size(self.path, name, max(entry.file_size, entry.compress_size))
        return entry


def _read_directly(file: IO[bytes], entry: zipfile.ZipInfo) -> bytes | None:
    """Several times as fast as zipfile, for small and large members. None for one that is at all unusual."""
    name = entry.orig_filename.encode(errors="replace")
    file.seek(entry.header_offset)
    header = file.read(_LOCAL_HEADER.size + len(name))
    if entry.compress_type not in _USUAL_METHODS or entry.flag_bits & _UNUSUAL_FLAGS or not header.endswith(name):
        return None
    signature, name_size, extra_size = _LOCAL_HEADER.unpack_from(header)
    if (signature, name_size) != (b"PK\x03\x04", len(name)):
        return None
    file.read(extra_size)
    content = file.read(entry.compress_size)
    if entry.compress_type == zipfile.ZIP_DEFLATED:
        content = isal_zlib.decompressobj(-15).decompress(content, entry.file_size + 1)  # a zip can understate a size
    if len(content) != entry.file_size or isal_zlib.crc32(content) != entry.CRC:
        raise zipfile.BadZipFile("its size or CRC-32 is wrong")
    return content


class _Copy(tempfile.SpooledTemporaryFile[bytes]):
    def __del__(self) -> None:
        self.close()


Folder = DiskFolder | ZipFolder


def open_folder(path: Path) -> Folder:
    if os.path.isdir(path):
        return DiskFolder(path)
    file = file_on_disk(path)
    if not os.path.isfile(file):
        raise UsageError(f"{path}: no such file or folder.")
    if file == path:
        return _open_zip(path, path)
    status = file.stat()
    folder = _outer_zip(file, (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size))
    for part in path.relative_to(file).parts:
        folder = folder.enter(part)
    return folder


def file_on_disk(path: Path) -> Path:
    """The outermost zip for a path that leads into one."""
    return next((parent for parent in path.parents if os.path.isfile(parent)), path)


@functools.lru_cache(maxsize=2)
def _outer_zip(path: Path, _version: tuple[int, ...]) -> ZipFolder:
    """Listed once for all the archives in it."""
    return _open_zip(path, path)


def _open_zip(path: Path, file: Path | IO[bytes], depth: int = 1) -> ZipFolder:
    try:
        opened = zipfile.ZipFile(file)
    except _DAMAGE as error:
        raise UsageError(f"{path} is not a zip, or is cut short ({error}). Fetch or generate it again.") from None
    files = (entry for entry in opened.infolist() if not entry.filename.endswith(("/", "\\")))
    return ZipFolder(path, opened, {_plain(entry.filename): entry for entry in files}, depth)


def _plain(name: str) -> str:
    """Zip tools differ in their slashes, and in whether they keep `./` or `/` in front."""
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")


def _check_size(path: Path, name: str, size: int) -> None:
    if size > MEMBER_LIMIT:
        raise UsageError(f"{path}: the member {name} has {size:,} bytes, over the limit of 1 GB.")


@contextlib.contextmanager
def _reading(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except KeyError:
        raise UsageError(f"{path}: the member {name} is missing. Fetch or generate the archive again.") from None
    except _DAMAGE as error:
        raise UsageError(f"{path}: the member {name} is damaged ({error}).") from None
