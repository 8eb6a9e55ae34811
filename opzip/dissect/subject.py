"""A user's model, as nodes that can be cut out alone or together."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from opzip.errors import UsageError
from opzip.files import as_text
from opzip.model.cut import Cutter
from opzip.model.graph import ABSENT, Model, Operator
from opzip.model.read import read_model
from opzip.profiles.traits import UNPACKERS
from opzip.tensors import DTYPES

LARGEST_FILE = 512 << 20
MOST_ELEMENTS = 1 << 26  # in one tensor, which the reference holds several times over in float64


@dataclass(frozen=True, slots=True)
class Part:
    """Nodes by their index in the model, with the tensors that they are fed and those that they give."""

    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Subject:
    """One signature of the model. An operator that unpacks a constant or makes a handle goes with its readers."""

    def __init__(self, path: Path, signature: str | None = None) -> None:
        self.path = as_text(str(path))
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", path.stem)[:60] or "model"
        self.content, self.model = _read(path)
        self.number, input_keys, output_keys = self._entry(signature)
        self.graph = graph = self.model.subgraphs[self.number]
        self.input_names = [input_keys.get(index, graph.tensors[index].name) for index in graph.inputs]
        self.output_names = [output_keys.get(index, graph.tensors[index].name) for index in graph.outputs]
        self._cutter = Cutter(self.model, keeps_order=True)
        self.producers = {index: node for node, op in enumerate(graph.operators) for index in op.outputs}
        self.unpacked: dict[int, Operator] = {}  # by the constant that it gives
        self.sources: dict[int, tuple[int, ...]] = {}  # by node, the tensors that it must be fed
        self._find_nodes()

    @property
    def nodes(self) -> list[int]:
        return list(self.sources)

    def operator(self, node: int) -> Operator:
        return self.graph.operators[node]

    def feeders(self, node: int) -> list[int]:
        """The nodes whose results it reads."""
        return list(dict.fromkeys(self.producers[index] for index in self.sources[node] if index in self.producers))

    def part(self, nodes: Iterable[int]) -> Part:
        """A tensor between two of the nodes is hidden, so that a runtime may fuse them or reuse its memory."""
        nodes = sorted(nodes)
        written = dict.fromkeys(i for node in nodes for i in self.operator(node).outputs if self._is_value(i))
        read = dict.fromkeys(index for node in nodes for index in self.sources[node])
        outputs = [index for index in written if index not in read or index in self.graph.outputs]
        return Part(tuple(nodes), tuple(index for index in read if index not in written), tuple(outputs))

    def extract(self, part: Part) -> Model:
        """Raises ValueError if the part shares state with the rest. Tensors are named by their index in the model."""
        inputs, outputs = ({f"tensor_{index}": index for index in side} for side in (part.inputs, part.outputs))
        return self._cutter.extract(inputs, outputs, self.number)

    def check_size(self, name: str, shape: Iterable[int]) -> None:
        if (count := math.prod(shape)) > MOST_ELEMENTS:
            raise UsageError(
                f"{self.path}: the tensor {name[:60]!r} has {count:,} elements, over the limit of {MOST_ELEMENTS:,}. "
                "Convert a smaller form of the model, or give it smaller inputs."
            )

    def _entry(self, key: str | None) -> tuple[int, dict[int, str], dict[int, str]]:
        """The subgraph, and the names of its inputs and outputs."""
        model = self.model
        signatures = [model.default_signature()] if model.signatures is None else model.signatures
        chosen = next((item for item in signatures if item.key == key), None)
        if key is not None and not chosen:
            offered = f"Choose from {', '.join(item.key for item in signatures)}" if signatures else "It has none"
            raise UsageError(f"{self.path} has no signature {key}. {offered}.")
        chosen = chosen or model.default_signature()
        return chosen.subgraph, {i: name for name, i in chosen.inputs}, {i: name for name, i in chosen.outputs}

    def _find_nodes(self) -> None:
        graph = self.graph
        read = {index for operator in graph.operators for index in operator.inputs} - set(graph.outputs)
        fed: dict[int, tuple[int, ...]] = {index: (index,) for index in graph.inputs}
        for node, operator in enumerate(graph.operators):
            sources = tuple(dict.fromkeys(source for index in operator.inputs for source in fed.get(index, ())))
            is_unpacker = operator.name in UNPACKERS and not operator.is_custom and len(operator.outputs) == 1
            if is_unpacker and not sources and operator.outputs[0] in read:
                self.unpacked[operator.outputs[0]] = operator
                continue
            self.sources[node], operator.origin = sources, node
            fed |= {i: (i,) if self._is_value(i) else sources for i in operator.outputs if i != ABSENT}

    def _is_value(self, index: int) -> bool:
        """False for a handle or a list, which no case can hold."""
        return index != ABSENT and self.graph.tensors[index].dtype in DTYPES


def _read(path: Path) -> tuple[bytes, Model]:
    try:
        if os.path.exists(path) and not path.is_file():
            raise UsageError(f"{path} is not a file. Name a .tflite model.")
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise UsageError(
                f"{path} has {size / 2**20:,.0f} MB, over the limit of {LARGEST_FILE >> 20} MB. "
                "Convert a few of its layers as a model of their own."
            )
        content = path.read_bytes()
        return content, read_model(content)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is {error}. Name a whole .tflite file.") from None
