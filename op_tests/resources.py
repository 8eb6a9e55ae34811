"""Variables and hash tables, which last across invocations."""

import numpy as np
import tensorflow as tf

import zip_test_utils as z
from op_tests._support.state import QUANTIZED, SHAPE, STORED_TYPES, countdown, data_operand, data_result, in_turn


def _variable(name: str, container: str = "") -> tuple[z.Operand, z.Node]:
    handle = z.result(f"{container}{name}_handle", "resource", [])
    return handle, z.Node("VAR_HANDLE", [], [handle], z.builtin_options(container=container, sharedName=name))


def _once(*nodes: z.Node) -> z.Node:
    return z.Node("CALL_ONCE", [], [], z.builtin_options(initSubgraphIndex=z.Body([], [], nodes)))


@z.register_make_test_function()
def make_variables_tests(options: z.Options) -> None:
    """A delay line of two variables that CALL_ONCE fills. They differ in name, or only in container."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        names = [("near",), ("far",)] if p.get("differ", "name") == "name" else [("delay", "near"), ("delay", "far")]
        x, starts = data_operand("x", p), [data_operand(name, p, const=True) for name in ("first_near", "first_far")]
        filling = []
        for name, start in zip(names, starts, strict=True):
            handle, opening = _variable(*name)
            filling += [opening, z.Node("ASSIGN_VARIABLE", [handle, start], [])]
        (near, open_near), (far, open_far) = (_variable(*name) for name in names)
        last, earlier, now = (data_result(name, p) for name in ("last", "earlier", "now"))
        nodes = [_once(*filling), open_near, open_far]
        nodes += [z.Node("READ_VARIABLE", [near], [last]), z.Node("READ_VARIABLE", [far], [earlier])]
        nodes += [z.Node("ASSIGN_VARIABLE", [near, x], []), z.Node("ASSIGN_VARIABLE", [far, last], [])]
        nodes.append(z.Node("READ_VARIABLE", [near], [now]))
        return z.DirectModel([x, *starts], [earlier, last, now], nodes, invocations=4)

    grids = [
        {"dtype": [*STORED_TYPES, "complex64"]},
        QUANTIZED,
        {"dtype": ["float32"], "shape": [[], [1], [1031], [2, 3, 1, 4]]},
        {"dtype": ["float32", "int32"], "differ": ["container"]},
    ]
    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_call_once_tests(options: z.Options) -> None:
    """A running sum, which shows an initializer that runs again. In a loop, the body opens the variable by its name."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        def add(term: z.Operand) -> tuple[list[z.Operand], list[z.Node]]:
            (handle, opening), old, new = _variable("total"), data_result("old", p), data_result("new", p)
            adding = z.Node("ADD", [old, term], [new], z.builtin_options())
            reading, writing = z.Node("READ_VARIABLE", [handle], [old]), z.Node("ASSIGN_VARIABLE", [handle, new], [])
            return [term], [opening, reading, adding, writing]

        def whole_numbers() -> z.Array:  # whose sums are exact, however many invocations there are
            return z.random_values("int32", SHAPE)

        x, start = (z.drawn_operand(name, p["dtype"], whole_numbers, const=name == "start") for name in ("x", "start"))
        total = data_result("total", p)
        count = in_turn("count", "int32", [2, 0, 3]) if p["in_loop"] else None
        (first, open_first), (last, open_last) = _variable("total"), _variable("total")
        work = [countdown([x, count], [data_result("same", p)], p, lambda values: add(*values))] if count else add(x)[1]
        nodes = [_once(open_first, z.Node("ASSIGN_VARIABLE", [first, start], [])), *work, open_last]
        return z.DirectModel(
            [x, start, count], [total], [*nodes, z.Node("READ_VARIABLE", [last], [total])], invocations=3
        )

    z.make_zip_of_models(options, [{"dtype": ["float32", "int32", "int64"], "in_loop": [False, True]}], build_model)


@z.register_make_test_function()
def make_hashtable_direct_tests(options: z.Options) -> None:
    """Two tables with different sizes and values for the same keys, filled once by CALL_ONCE or from the main graph."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        key, size = p["key_dtype"], p["size"]
        value = "string" if key == "int64" else "int64"
        numbers = (np.random.permutation(2 * size + 4) - size) * (2**32 + 1)
        items = {"int64": numbers, "string": np.array([b"word %d" % number for number in numbers], object)}

        def table(number: int) -> tuple[z.Operand, z.Node]:
            handle = z.result(f"table_{number}", "resource", [1])
            return handle, z.Node(
                "HASHTABLE", [], [handle], z.builtin_options(tableId=number, keyDtype=key, valueDtype=value)
            )

        wanted = z.drawn_operand("wanted", key, lambda: np.random.permutation(items[key]).reshape(2, -1))
        default = z.given_operand("default", value, items[value][-1:], const=p["call_once"])
        filling, nodes, outputs = [], [], []
        for number in (1, 2):
            entries = items[key][: size + number - 1], items[value][number : size + 2 * number - 1]
            (target, open_target), (handle, opening) = table(number), table(number)
            keys = z.given_operand(f"keys_{number}", key, entries[0], const=True)
            values = z.given_operand(f"values_{number}", value, entries[1], const=True)
            filling += [open_target, z.Node("HASHTABLE_IMPORT", [target, keys, values], [])]
            found, count = z.result(f"found_{number}", value), z.result(f"size_{number}", "int64")
            nodes += [opening, z.Node("HASHTABLE_FIND", [handle, wanted, default], [found])]
            nodes.append(z.Node("HASHTABLE_SIZE", [handle], [count]))
            outputs += [found, count]

        nodes = [*([_once(*filling)] if p["call_once"] else filling), *nodes]
        return z.DirectModel([wanted, default], outputs, nodes, invocations=2)

    grids = [{"key_dtype": ["int64", "string"], "size": [1, 6, 150], "call_once": [False, True]}]
    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_static_hashtable_tests(options: z.Options) -> None:
    """Both kinds of table, with keys that are found and missed, at several ranks."""
    # The numbers differ only past 32 bits or in sign, and the words in case, length or after a zero byte.
    entries = {
        tf.int64: np.array([1, 2**32 + 1, -1, 0, 2**63 - 1, 2**33 + 1, 7]),
        tf.string: np.array([b"a", b"A", b"a\0b", b"", "née".encode(), b"a\0c", b"ab"], object),
    }

    def build_graph(p: z.Parameters) -> z.Graph:
        key, value = p["key_dtype"], tf.string if p["key_dtype"] == tf.int64 else tf.int64
        wanted = z.given_tensor("wanted", key, np.resize(entries[key][[1, 5, 0, 6, 2, 3, 4]], p["shape"]))
        table = tf.raw_ops.HashTableV2(key_dtype=key, value_dtype=value, shared_name="table")
        filled = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=entries[key][:5], values=entries[value][4::-1])
        with tf.control_dependencies([filled]):
            found = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=wanted, default_value=entries[value][6])
        return [wanted], [found]

    grids = [
        {"key_dtype": list(entries), "shape": [[1], [7], [3, 4], [2, 1, 3, 2]]},
        {"key_dtype": [tf.int64], "shape": [[]]},
    ]
    z.make_zip_of_tests(options, grids, build_graph, expected_ops=["HASHTABLE", "HASHTABLE_IMPORT", "HASHTABLE_FIND"])
