"""Makes constants of variables that a model only reads, as the public converter does, so that it can be batched."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from opzip.convert.oracle import Session


def with_constants(session: Session, ends: Iterable[tf.Tensor]) -> Any:
    """The nodes that these tensors need, or None if those do more with a variable than read its value."""
    graph, graph_def = session.graph, session.graph_def
    saved = {variable.op.name: variable for variable in graph.get_collection("variables")}
    needed = set[tf.Operation]()
    pending = [tensor.op for tensor in ends]
    reads = {}
    while pending:
        if (op := pending.pop()) in needed:
            continue
        needed.add(op)
        if op.type == "ReadVariableOp" and not op.control_inputs and op.inputs[0].op.name in saved:
            reads[op.name] = op.outputs[0]
        elif op.name in saved:
            return None
        else:
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    try:
        values = session.real.run(reads)
    except (tf.errors.OpError, ValueError):  # one that was never initialized, which the plain route explains
        return None
    names = {op.name for op in needed}
    frozen = tf.compat.v1.GraphDef(versions=graph_def.versions, library=graph_def.library)
    for node in graph_def.node:
        if node.name in reads:
            constant = frozen.node.add(name=node.name, op="Const")
            constant.attr["dtype"].CopyFrom(node.attr["dtype"])
            constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values[node.name], reads[node.name].dtype))
        elif node.name in names:
            frozen.node.append(node)
    return frozen
