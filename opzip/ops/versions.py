"""Gives operators the versions that the converter would."""

from opzip.model.graph import Model
from opzip.model.write import write_model
from opzip.ops import table

UNSET_VERSION = 0


def write_versioned(model: Model) -> bytes:
    give_versions(model)
    return write_model(model)


def give_versions(model: Model) -> None:
    """Gives each operator of UNSET_VERSION the one that its record asks for."""
    for graph in model.subgraphs:
        for operator in graph.operators:
            if operator.version == UNSET_VERSION:
                record, op = table.look_up(operator, graph)
                operator.version = record.version(op)
    model.share_versions()
