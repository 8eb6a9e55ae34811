"""What a result depends on besides the command: the tools' versions and the kind of CPU."""

import contextlib
import functools
import importlib.metadata
import platform

from numpy._core._multiarray_umath import __cpu_features__

from opzip import __version__

_INSTRUCTION_SETS = ("AVX", "AVX2", "FMA3", "AVX512F", "AVX512VNNI", "ASIMD", "ASIMDDP", "SVE")


@functools.cache
def tool_versions() -> dict[str, str]:
    versions = {"opzip": __version__, "python": ".".join(platform.python_version_tuple()[:2])}
    for name in ("tensorflow", "tensorflow-cpu", "ai-edge-litert", "numpy"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


@functools.cache
def cpu_kind() -> str:
    """TensorFlow's and LiteRT's last bits vary with the instruction set."""
    return " ".join([platform.machine(), *(name for name in _INSTRUCTION_SETS if __cpu_features__.get(name))])
