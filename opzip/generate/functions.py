"""Renames a graph's functions, whose names hold a counter that runs across all of a process's graphs."""

import re
from typing import Any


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
