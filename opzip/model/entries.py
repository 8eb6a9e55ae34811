"""The ways into a model: each signature, with its subgraph and its keys in that subgraph's order."""

from collections.abc import Iterable
from dataclasses import dataclass

from opzip.model.graph import SIGNATURE_KEY, Model, Subgraph


@dataclass(frozen=True, slots=True)
class Entry:
    key: str
    number: int  # of the subgraph
    graph: Subgraph
    input_keys: list[str]
    output_keys: list[str]


def entry_of(model: Model, key: str = SIGNATURE_KEY) -> Entry:
    """The default key stands for the main subgraph, whatever it is called. Raises KeyError."""
    signature = model.default_signature()
    if key != SIGNATURE_KEY:
        signature = {item.key: item for item in model.signatures or ()}[key]
    graph = model.subgraphs[signature.subgraph]
    keys = _keys_of(graph.inputs, signature.inputs), _keys_of(graph.outputs, signature.outputs)
    return Entry(key, signature.subgraph, graph, *keys)


def _keys_of(indices: tuple[int, ...], keys: Iterable[tuple[str, int]]) -> list[str]:
    unused: dict[int, list[str]] = {}  # two outputs can be one tensor
    for key, index in keys:
        unused.setdefault(index, []).append(key)
    return [unused[index].pop(0) if len(unused[index]) > 1 else unused[index][0] for index in indices]
