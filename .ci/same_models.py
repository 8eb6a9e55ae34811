"""Checks that two folders of zips hold the same cases, with the same bytes in every model."""

import sys
from pathlib import Path

from opzip.archive.index import MODEL_SUFFIX
from opzip.archive.read import Archive, find_archives


def models(folder: str) -> dict[str, bytes]:
    archives = map(Archive, find_archives([Path(folder)]))
    return {case.label: zip.member(case.stem + MODEL_SUFFIX) for zip in archives for case in zip.cases(disputed=True)}


if __name__ == "__main__":
    first, second = map(models, sys.argv[1:])
    differing = sorted(label for label in first.keys() | second.keys() if first.get(label) != second.get(label))
    print(*differing, f"{len(differing)} of {len(first)} models differ", sep="\n")
    sys.exit(bool(differing))
