"""Why a fault that no case catches makes no difference, from its operator's record."""

import re

from opzip.coverage.faults import CHANNEL_SCALES, ZERO_POINT, Fault
from opzip.ops.accuracy import MOVES, ORDERS, READS_SHAPES, Accuracy
from opzip.ops.record import Unread
from opzip.ops.table import find_record

_QUANTIZATION = f"{ZERO_POINT}|{CHANNEL_SCALES}"
_BY_ACCURACY: dict[Accuracy, list[Unread]] = {
    MOVES: [Unread(_QUANTIZATION, "the operator only moves stored values")],
    ORDERS: [Unread(ZERO_POINT, "the operator only orders values, which share one zero point")],
    READS_SHAPES: [Unread(_QUANTIZATION, "the operator reads no values")],
}


def why_harmless(fault: Fault) -> str | None:
    record = find_record(fault.operator) or find_record(fault.operator, is_custom=True)
    for rule in [*_BY_ACCURACY.get(record.accuracy, ()), *record.unread] if record else ():
        if re.fullmatch(rule.subject, fault.subject) and re.fullmatch(rule.dtypes, fault.dtype):
            return rule.reason
    return None
