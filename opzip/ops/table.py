"""Finds an operator's record."""

import importlib
import pkgutil

from opzip import ops
from opzip.errors import UsageError
from opzip.model.graph import Operator, Subgraph
from opzip.ops.call import Call, Machine
from opzip.ops.record import RECORDS, Record

for _family in pkgutil.iter_modules(ops.__path__):
    importlib.import_module(f"{ops.__name__}.{_family.name}")


class NoRecord(UsageError):
    """opzip does not know the operator."""

    is_tensorflows = False


class _FlexOp(NoRecord):
    is_tensorflows = True


def record_of(operator: Operator) -> Record:
    try:
        return RECORDS[operator.name, operator.is_custom]
    except KeyError:
        kind = "custom op" if operator.is_custom else "operator"
        error = _FlexOp if operator.is_custom and operator.name.startswith("Flex") else NoRecord
        raise error(f"opzip has no record of the {kind} {operator.name}.") from None


def find_record(name: str, is_custom: bool = False) -> Record | None:
    """For work that goes on without one, since an archive may hold any custom op."""
    return RECORDS.get((name, is_custom))


def look_up(operator: Operator, graph: Subgraph, machine: Machine | None = None) -> tuple[Record, Call]:
    record = record_of(operator)
    return record, Call(operator, graph, record.options, machine)
