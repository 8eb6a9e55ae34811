"""A case's label, `SET/SET_key=value,...`, and the stem of its file names."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_UNSAFE_IN_FILE_NAMES = re.compile(r'[^!-~]|["\\:*?<>|]')
_LONGEST_STEM = 255 - len(",sample=9999_tests.txt")


def describe(value: Any, exact: bool = False) -> str:
    """A value's repr, with no memory address and no hash order. `exact` tells any two values apart instead."""
    if type(value) is list:
        return f"[{','.join([describe(item, exact) for item in value])}]"
    if type(value) is tuple:
        return f"({','.join([describe(item, exact) for item in value])}{',' * (len(value) == 1)})"
    if type(value) in (int, bool, float):
        return repr(value)
    if type(value) is dict:
        return "{" + ",".join(f"{describe(key, exact)}:{describe(item, exact)}" for key, item in value.items()) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ",".join(sorted(describe(item, exact) for item in value)) + "}"
    if exact:
        return f"{value.dtype}{value.tolist()}" if isinstance(value, np.ndarray) else repr(value)
    if callable(value) and hasattr(value, "__name__") and not isinstance(value, type):
        return str(value.__name__)
    return "".join(_ADDRESS.sub("", repr(value)).split()).replace("/", "%2F")


def describe_point(point: Mapping[str, Any]) -> dict[str, str]:
    return {key: describe(point[key]) for key in sorted(point)}


def label_of(set_name: str, parameters: Mapping[str, str]) -> str:
    pairs = ",".join([f"{key}={value}" for key, value in parameters.items()]).replace(" ", "").replace("/", "%2F")
    return f"{set_name}/{set_name}_{pairs}"


class Namer:
    """Names the points of one set, in order. It must see them all, so that a name does not depend on a filter."""

    def __init__(self, set_name: str) -> None:
        self._set_name = set_name
        self._variants: dict[str, list[int]] = {}
        self._folded_stems: set[str] = set()

    def name(self, point: Mapping[str, Any]) -> tuple[str, str, bool]:
        """The label, the stem, and whether the point repeats an earlier one."""
        label = label_of(self._set_name, describe_point(point))
        variants = self._variants.setdefault(label, [])
        identity = hash(describe(dict(sorted(point.items())), exact=True))
        if identity in variants:
            return label, "", True
        variants.append(identity)
        if len(variants) > 1:  # values that print alike, such as two lambdas
            label += f",variant={len(variants)}"
        return label, self._stem(label), False

    def _stem(self, label: str) -> str:
        file_name = label.partition("/")[2]
        if (
            len(file_name) > _LONGEST_STEM
            or _UNSAFE_IN_FILE_NAMES.search(file_name)
            or label.lower() in self._folded_stems
        ):
            return f"{self._set_name}/{self._set_name}_{hashlib.sha256(label.encode()).hexdigest()[:16]}"
        self._folded_stems.add(label.lower())
        return label
