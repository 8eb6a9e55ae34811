"""What a result depends on besides the command: the tools' versions and the kind of CPU."""

import contextlib
import functools
import importlib.metadata
import platform

from opzip import __version__

# By Linux's name for each.
_INSTRUCTION_SETS = {"avx": "AVX", "avx2": "AVX2", "fma": "FMA3", "avx512f": "AVX512F", "avx512_vnni": "AVX512VNNI"}
_INSTRUCTION_SETS |= {"asimd": "ASIMD", "asimddp": "ASIMDDP", "sve": "SVE"}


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
    flags: list[str] = []
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "").split()
    return " ".join([platform.machine(), *(name for flag, name in _INSTRUCTION_SETS.items() if flag in flags)])
