"""Renames a graph's functions, whose names hold a counter that runs across all of a process's graphs."""

import re
from typing import Any

from google.protobuf import text_format

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def graph_text(graph_def: Any) -> str:
    """The same text for the same graph, which a table's random name and the functions' counter would spoil."""
    text = re.sub(r"_\d+(?=___redundant)", "", text_format.MessageToString(rename_functions(graph_def)))
    numbers: dict[str, int] = {}
    return _UUID.sub(lambda match: str(numbers.setdefault(match[0], len(numbers))), text)


def rename_functions(graph_def: Any, prefix: str = "") -> Any:
    """A copy whose functions are numbered from 0, in the order of their creation."""
    renamed = type(graph_def)()
    renamed.CopyFrom(graph_def)
    functions = renamed.library.function
    functions.sort(key=lambda function: int("0" + "".join(re.findall(r"\d+$", function.signature.name))))
    names = {
        function.signature.name: f"{prefix}{function.signature.name.rstrip('0123456789')}{number}"
        for number, function in enumerate(functions)
    }
    for function in functions:
        function.signature.name = names[function.signature.name]
    for node in [*renamed.node, *(node for function in functions for node in function.node_def)]:
        node.op = names.get(node.op, node.op)
        if "_gradient_op_type" in node.attr:  # numbered likewise
            del node.attr["_gradient_op_type"]
        for attribute in node.attr.values():
            for reference in [attribute.func] if attribute.HasField("func") else attribute.list.func:
                reference.name = names.get(reference.name, reference.name)
    return renamed
