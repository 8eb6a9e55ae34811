"""Asks the installed LiteRT which builtin operators it has kernels for."""

from opzip.model.graph import Model, Operator, Subgraph
from opzip.model.options import BUILTIN_CODES
from opzip.model.write import write_model
from opzip.runtimes.loaded_model import LoadedModel

_HIGHEST_FIRST_VERSION = 3  # BROADCAST_TO, for one, starts at 2
_NO_SUCH_VERSION = 9999


def registered_operators() -> dict[str, list[int]]:
    """The versions of each builtin operator."""
    found = {name: _versions(name) for name in sorted(BUILTIN_CODES) if name != "CUSTOM"}
    return {name: versions for name, versions in found.items() if versions}


def _versions(name: str) -> list[int]:
    versions: list[int] = []
    for version in range(1, _NO_SUCH_VERSION):
        if _resolves(name, version):
            versions.append(version)
        elif version >= _HIGHEST_FIRST_VERSION:
            break
    return versions


def _resolves(name: str, version: int) -> bool:
    # LiteRT names the first operator that it cannot find. With one of those behind, no kernel meets this empty node.
    stopper = Operator("SUB" if name == "ADD" else "ADD", (), (), version=_NO_SUCH_VERSION)
    main = Subgraph([], (), (), [Operator(name, (), (), version=version), stopper])
    try:
        LoadedModel(write_model(Model([main])), main, "optimized")
    except (ValueError, RuntimeError) as error:
        return f"version '{_NO_SUCH_VERSION}'" in str(error)
    raise AssertionError("LiteRT loaded an operator version that does not exist")
