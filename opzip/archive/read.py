"""The one reader of archives: ours and upstream's, zipped or unpacked. It never writes to disk."""

import contextlib
import functools
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from opzip.archive import index
from opzip.archive.index import Case, CaseInfo, Invocation
from opzip.archive.layouts import TensorText, parse_table
from opzip.archive.values import parse_values
from opzip.errors import UsageError
from opzip.model.graph import Model
from opzip.model.read import read_model
from opzip.tensors import DTYPES, Array

MEMBER_LIMIT = 1 << 30
# The usual first words of upstream's longer parameter names.
_KEY_OPENER = re.compile(
    "adjoint|align|block|channel|condition|constant|data|default|dims|dynamic|element|fft|fully|ids|index|indices|input"
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)


def find_archives(paths: Iterable[str | Path]) -> list[Path]:
    """Each path is a zip, an unpacked archive, or a folder of either."""
    found: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise UsageError(f"{path}: no such file or folder.")
        if path.is_file() or _is_unpacked(path):
            found.append(path)
        elif inside := [item for item in sorted(path.iterdir()) if item.suffix == ".zip" or _is_unpacked(item)]:
            found += [item for item in inside if not _stands_beside_whole(item)]
        else:
            raise UsageError(f"{path} holds no zips and no {index.MANIFEST}. Write some with `opzip generate`.")
    return list({path.resolve(): path for path in found}.values())


def _stands_beside_whole(path: Path) -> bool:
    name = path.name.removesuffix(index.PARTIAL_SUFFIX)
    return name != path.name and path.with_name(f"{name}.zip").exists()


def _is_unpacked(path: Path) -> bool:
    return (path / index.MANIFEST).is_file() or (path / index.INDEX).is_file()


@functools.lru_cache(maxsize=2)
def open_archive(path: Path) -> "Archive":
    """For workers, which get many tasks on one archive in a row."""
    return Archive(path)


class Archive:
    """Every fault in the file is raised as a UsageError that names it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._root = os.path.join(path.resolve(), "")
        try:
            self._zip = None if path.is_dir() else zipfile.ZipFile(path)
        except _DAMAGE as error:
            raise UsageError(f"{path} is not a zip, or is cut short ({error}). Fetch or generate it again.") from None

    def close(self) -> None:
        if self._zip:
            self._zip.close()

    def has(self, name: str) -> bool:
        return name in self._zip.NameToInfo if self._zip else (self.path / name).is_file()

    def check_members(self, positions: Iterable[int]) -> None:
        """Refuses now what `load` would refuse for being missing or too large."""
        for position in positions:
            stem = self.header["cases"][position]["stem"] if self.header else self._manifest[position].stem
            self._size(stem + index.MODEL_SUFFIX)
            self._size(stem + index.VALUES_SUFFIX)

    def _size(self, name: str) -> int:
        try:
            if self._zip:
                size = self._zip.getinfo(name).file_size
            elif not os.path.realpath(path := os.path.join(self._root, name)).startswith(self._root):
                raise UsageError(f"{self.path}: the member {name} lies outside the archive.")
            elif os.path.isfile(path):
                size = os.path.getsize(path)
            else:
                raise KeyError(name)
        except (KeyError, ValueError):
            raise UsageError(
                f"{self.path}: the member {name} is missing. Fetch or generate the archive again."
            ) from None
        if size > MEMBER_LIMIT:
            raise UsageError(f"{self.path}: the member {name} has {size:,} bytes, over the limit of 1 GB.")
        return size

    def member(self, name: str) -> bytes:
        size = self._size(name)
        try:
            with self._zip.open(name) if self._zip else (self.path / name).open("rb") as file:
                return file.read(size + 1)  # bounded, since a zip can understate a size
        except _DAMAGE as error:
            raise UsageError(f"{self.path}: the member {name} is damaged ({error}).") from None

    @functools.cached_property
    def header(self) -> dict[str, Any] | None:
        """The parsed `index.json`, or None for an archive of upstream's."""
        if not self.has(index.INDEX):
            return None
        with self._parsing(index.INDEX):
            header: dict[str, Any] = orjson.loads(self.member(index.INDEX).removeprefix(b"\xef\xbb\xbf"))
            if header["format_version"] > index.FORMAT_VERSION:
                raise UsageError(
                    f"{self.path} has format version {header['format_version']}, and this opzip reads up to "
                    f"{index.FORMAT_VERSION}. Upgrade opzip."
                )
        return header

    def cases(self, *, disputed: bool = False) -> list[CaseInfo]:
        """In the archive's order. Disputed cases are left out unless asked for."""
        return [self.case(position) for position in self.labels(disputed=disputed)]

    def labels(self, *, disputed: bool = False) -> dict[int, str]:
        """The labels of `cases`, by their position for `case`. Much quicker than building every record."""
        if self.header is None:
            return {position: info.label for position, info in enumerate(self._manifest)}
        with self._parsing(index.INDEX):
            cases = self.header["cases"]
            if not all(isinstance(fields["label"], str) and isinstance(fields["stem"], str) for fields in cases):
                raise ValueError("a label or a stem is not text")
            return {
                position: fields["label"]
                for position, fields in enumerate(cases)
                if disputed or fields.get("confirmation") != "disputed"
            }

    def case(self, position: int) -> CaseInfo:
        if self.header is None:
            return self._manifest[position]
        with self._parsing(index.INDEX):
            return CaseInfo.from_json(self.header["cases"][position])

    @functools.cached_property
    def _manifest(self) -> list[CaseInfo]:
        if not self.has(index.MANIFEST):
            raise UsageError(f"{self.path} is not a test archive: it has no {index.MANIFEST}.")
        with self._parsing(index.MANIFEST):
            lines = [line.strip() for line in self.member(index.MANIFEST).decode("utf-8-sig").splitlines()]
            if not any(lines):
                raise ValueError("it lists no case")
        return [_manifest_case(line) for line in lines if line]

    def model(self, info: CaseInfo) -> tuple[bytes, Model]:
        content = self.member(info.stem + index.MODEL_SUFFIX)
        with self._parsing(info.stem + index.MODEL_SUFFIX):
            return content, read_model(content)

    def load(self, info: CaseInfo) -> Case:
        content, model = self.model(info)
        name = info.stem + index.VALUES_SUFFIX
        with self._parsing(name):
            input_keys, output_keys = index.keys_in_order(model)
            invocations = [
                Invocation(
                    _arrays(model, model.main.inputs, input_keys, inputs),
                    _arrays(model, model.main.outputs, output_keys, outputs),
                )
                for inputs, outputs in parse_table(self.member(name))
            ]
            if not invocations or (info.outputs and len(invocations) != info.invocations):
                raise ValueError(f"it holds {len(invocations)} invocations")
            first = invocations[0]
            found = [[array.shape for array in side] for side in (first.inputs, first.outputs)]
            if info.outputs and found != [[tensor.shape for tensor in side] for side in (info.inputs, info.outputs)]:
                raise ValueError(f"its tensors' shapes disagree with {index.INDEX}")
        if not info.outputs:
            inputs, outputs = index.describe_tensors(model, invocations[0])
            operators = index.operators_of(model)
            info = replace(
                info,
                inputs=inputs,
                outputs=outputs,
                operators=operators,
                under_test=index.presumed_under_test(operators),
                invocations=len(invocations),
            )
        return Case(info, content, model, invocations)

    @contextlib.contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, IndexError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UsageError(f"{self.path}: cannot read {name}: {cause}.") from None


def _arrays(model: Model, indices: tuple[int, ...], keys: list[str], texts: dict[str, TensorText]) -> list[Array]:
    arrays = []
    for position, key in zip(indices, keys, strict=True):
        tensor = model.main.tensors[position]
        if tensor.dtype not in DTYPES:
            raise ValueError(f"{key} has the type {tensor.dtype}, which has no text form")
        arrays.append(parse_values(texts[key].values, tensor.dtype, texts[key].shape))
    return arrays


def _manifest_case(line: str) -> CaseInfo:
    stem, _, label = line.partition(" ")
    label = label or stem
    name = re.split(r"/(?=[^/]*$)", label.partition("=")[0])[-1] + "".join(label.partition("=")[1:])
    pairs = re.split(r"(?:^|,)([A-Za-z_]\w*)=", name)[1:]
    parameters = dict(zip(pairs[::2], pairs[1::2], strict=True))
    if not parameters:
        return CaseInfo(label, stem, name.removesuffix("_"), {})
    # Nothing marks where the set's name ends and the first key begins. Keys are sorted, and most are one word.
    first, *others = parameters
    words = first.split("_")
    cuts = [i for i in reversed(range(1, len(words))) if not others or "_".join(words[i:]) < others[0]]
    cut = next((i for i in cuts if _KEY_OPENER.fullmatch(words[i])), cuts[0] if cuts else len(words) - 1)
    return CaseInfo(
        label, stem, "_".join(words[:cut]) or first, {"_".join(words[cut:]): parameters.pop(first), **parameters}
    )
