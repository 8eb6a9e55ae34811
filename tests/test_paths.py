import collections

import numpy as np
import pytest

import opzip.cases.direct as z
from opzip.archive.read import Archive
from opzip.generate.direct import build_direct
from opzip.ops.fused import stored_limits
from opzip.ops.table import look_up


def paths(name, *shapes, **options):
    operands = [z.random_operand(f"x{number}", "float32", shape) for number, shape in enumerate(shapes)]
    node = z.single_operator(name, operands, [z.result("y", "float32")], options=z.builtin_options(**options))
    main = build_direct(node, 1).model.main
    record, op = look_up(main.operators[0], main)
    assert set(record.paths(op)) <= set(record.paths.names)
    return record.paths(op)


STRIDE_1, STRIDE_2 = ({"strideH": stride, "strideW": stride} for stride in (1, 2))


@pytest.mark.parametrize(
    ("name", "shapes", "options", "expected"),
    [
        ("CONV_2D", [[1, 4, 4, 8], [3, 1, 1, 8]], STRIDE_1, ["1x1, whole vectors"]),
        ("CONV_2D", [[1, 4, 4, 3], [3, 1, 1, 3]], STRIDE_2, ["1x1 strided, tail"]),
        ("CONV_2D", [[1, 4, 4, 6], [4, 3, 3, 3]], STRIDE_2, ["3x3 stride 2, tail", "grouped, tail"]),
        ("DEPTHWISE_CONV_2D", [[1, 4, 4, 8], [1, 3, 3, 8]], STRIDE_1, ["3x3, whole vectors"]),
        ("DEPTHWISE_CONV_2D", [[2, 4, 4, 2], [1, 3, 3, 8]], STRIDE_1, ["multiplier of fours, tail", "batched, tail"]),
        ("BATCH_MATMUL", [[8, 1], [8, 3]], {"adjX": True}, ["one row, whole vectors"]),
        ("ADD", [[1, 1], [2, 8]], {}, ["scalar first, whole vectors"]),
        ("ADD", [[2, 3, 5], [5]], {}, ["channels second, tail"]),
        ("ADD", [[3, 1], [5]], {}, ["general, tail"]),
        ("NEG", [[8]], {}, []),
    ],
)
def test_a_node_is_in_the_classes_of_its_shapes(name, shapes, options, expected):
    assert paths(name, *shapes, **options) == expected


def test_every_class_is_clamped_at_both_ends_of_every_activation_and_mostly_not(opzip, tmp_path):
    sets = ",".join(f"{name}_paths" for name in ("depthwise_conv_2d", "max_pool_2d", "fully_connected"))
    opzip("generate", tmp_path, "--zip_to_output", "a.zip", "--test_sets", sets, "--filter", "^(?!.*int(4|16))")
    archive, counts, wanted = Archive(tmp_path / "a.zip"), collections.defaultdict(lambda: np.zeros(3)), set()
    for case in map(archive.load, archive.cases()):
        record, op = look_up(case.model.main.operators[0], case.model.main)
        wanted |= {(record.name, path, activation) for path in record.paths.names for activation in range(4)}
        values, (low, high) = np.stack([call.outputs[0] for call in case.invocations]), stored_limits(op)
        for path in record.paths(op):
            ends = (values == low).sum(), (values == high).sum(), values.size
            counts[record.name, path, op.options.fusedActivationFunction] += ends
    assert {key for key, count in counts.items() if count.all()} == wanted
    at_low, at_high, total = sum(counts.values())
    assert (at_low + at_high) / total < 0.35
