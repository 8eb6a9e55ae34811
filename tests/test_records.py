"""Every operator has a record, and its version rule is the converter's."""

import numpy as np
import pytest

from opzip.coverage.registered import registered_operators
from opzip.model.graph import Model, Operator, Subgraph, Tensor
from opzip.model.options import defaults
from opzip.ops import table
from opzip.reference.interpreter import Interpreter


def test_each_operator_that_litert_registers_has_a_record():
    assert {name for name, custom in table.RECORDS if not custom} == set(registered_operators())


@pytest.mark.parametrize("record", table.RECORDS.values(), ids=lambda record: record.name)
def test_a_record_names_a_table_of_the_schema(record):
    assert record.options is None or isinstance(defaults(record.options), dict)


def test_an_operator_with_no_record_is_an_error():
    tensors = [Tensor(name, "float32", (1,)) for name in "xy"]
    model = Model([Subgraph(tensors, (0,), (1,), [Operator("STABLEHLO_TANH", (0,), (1,))])])
    with pytest.raises(table.NoRecord, match="no record of the operator STABLEHLO_TANH"):
        Interpreter(model).invoke([np.ones(1, np.float32)])
