"""LiteRT's interpreter, with its own kernels or a delegate."""

import importlib.metadata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from ai_edge_litert.interpreter import load_delegate

from opzip.archive.index import Case
from opzip.errors import UsageError
from opzip.model.graph import Subgraph
from opzip.runtimes import Runtime, RuntimeSpec, Verdict, import_object, load_registerer
from opzip.runtimes.loaded_model import Kernels, LoadedModel, Registerer, lacks_kernel
from opzip.tensors import Array


class Adapter(Runtime):
    def __init__(self, spec: RuntimeSpec) -> None:
        self._kernels = cast(Kernels, spec.target)
        self._registerers = [resolve_registerer(reference, spec.folder) for reference in spec.registerers]
        self._spec = spec
        self.version = importlib.metadata.version("ai-edge-litert")
        if spec.delegate:
            self._delegates()
            self.version = f"{Path(spec.delegate).name} on LiteRT {self.version}"

    def run(self, case: Case) -> Iterator[list[Array]]:
        main = case.model.main
        loaded = LoadedModel(
            case.content, main, self._kernels, registerers=self._registerers, delegates=self._delegates()
        )
        loaded.allocate(case.invocations[0].inputs)
        fallback = None
        if self._spec.delegate or self._kernels == "xnnpack":
            delegated = _delegated_operators(loaded.interpreter, main)
            if left := _left_to_the_cpu(case, delegated):
                fallback = Verdict("not_delegated", f"the delegate left {', '.join(left)} to LiteRT's own kernels")
                if not delegated:
                    raise fallback
        for invocation in case.invocations:
            yield loaded.invoke(invocation.inputs)
        if fallback:  # only now, since the part that was delegated can still be wrong
            raise fallback

    def explain(self, error: BaseException, log: str) -> Verdict:
        return Verdict("unsupported", str(error).strip()) if lacks_kernel(str(error)) else super().explain(error, log)

    def _delegates(self) -> list[Any]:
        """A new one for each model, since a delegate may keep state about the graph that it was given."""
        if not self._spec.delegate:
            return []
        local = Path(self._spec.folder, self._spec.delegate)
        try:
            library = str(local) if local.exists() else self._spec.delegate
            return [load_delegate(library, dict(self._spec.delegate_options))]
        except (OSError, ValueError, AttributeError) as error:
            raise UsageError(
                f"Cannot load the delegate {self._spec.delegate}: {' '.join(str(error).split())}. "
                "It must export tflite_plugin_create_delegate and accept the options given."
            ) from None


def resolve_registerer(reference: str, folder: str) -> Registerer:
    source = reference.rpartition(":")[0]
    is_library = Path(source).suffix in (".so", ".dylib") or ".so." in source
    return load_registerer(reference, folder) if is_library else import_object(reference, folder)


def _delegated_operators(interpreter: Any, main: Subgraph) -> set[int]:
    """Their positions. A delegate's nodes follow the model's, and each replaces what lies between its two ends."""
    nodes = interpreter._interpreter  # the public wrapper cannot list nodes
    producers = {index: position for position, operator in enumerate(main.operators) for index in operator.outputs}
    delegated: set[int] = set()
    for node in range(len(main.operators), nodes.NumNodes()):
        inputs, pending = set(nodes.NodeInputs(node).tolist()), nodes.NodeOutputs(node).tolist()
        while pending:
            index = pending.pop()
            if index not in inputs and index in producers and producers[index] not in delegated:
                delegated.add(producers[index])
                pending += main.operators[producers[index]].inputs
    return delegated


def _left_to_the_cpu(case: Case, delegated: set[int]) -> list[str]:
    """Nodes in other subgraphs cannot be listed, so for them the operator that calls the subgraph stands in."""
    operators = case.model.main.operators
    tested = [position for position, operator in enumerate(operators) if operator.name in case.info.under_test]
    left = [operators[position].name for position in tested or range(len(operators)) if position not in delegated]
    return list(dict.fromkeys(left)) if operators else ["a model with no operator"]
