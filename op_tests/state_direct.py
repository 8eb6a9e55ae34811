"""Variables, tables, loops and branches over several invocations, and updates of a slice."""

import itertools
from typing import Any

import numpy as np

import zip_test_utils as z
from zip_test_utils import Array, Body, DirectModel, Node, Operand, Options, Parameters, register_make_test_function

_TYPES = ["float32", "float16", "bfloat16", "float64", "int8", "int16", "int32", "int64", "uint8", "uint32", "bool"]
_QUANTIZED = {("dtype", "zero_point"): [("int8", -7), ("uint8", 131), ("int16", 0)]}
_SHAPE = [2, 5]


def _scaled(p: Parameters) -> dict[str, Any]:
    return {"scale": 0.03, "zero_point": p["zero_point"]} if "zero_point" in p else {}


def _data(name: str, p: Parameters, shape: Any = None, **more: Any) -> Operand:
    return z.random_operand(name, p["dtype"], p.get("shape", _SHAPE) if shape is None else shape, **_scaled(p), **more)


def _like(name: str, p: Parameters) -> Operand:
    return z.result(name, p["dtype"], p.get("shape", _SHAPE), **_scaled(p))


def _in_turn(name: str, dtype: str, values: list[Any]) -> Operand:
    """Each invocation gets the next value."""
    return z.drawn_operand(name, dtype, itertools.cycle(values).__next__)


def _variable(name: str, container: str = "") -> tuple[Operand, Node]:
    handle = z.result(f"{container}{name}_handle", "resource", [])
    return handle, Node(
        "VAR_HANDLE", [], [handle], z.builtin_options("VarHandleOptions", container=container, sharedName=name)
    )


def _once(*nodes: Node) -> Node:
    return Node("CALL_ONCE", [], [], z.builtin_options("CallOnceOptions", initSubgraphIndex=Body([], [], nodes)))


def _while(inputs: list[Operand], outputs: list[Operand], p: Parameters, body: Any, counter: Any = ()) -> Node:
    """The last of the values counts down to zero. `body(values)` gives the others' next values, and its nodes."""

    def arguments() -> list[Operand]:
        return [*(_like(f"value_{i}", p) for i in range(len(inputs) - 1)), z.result("left", "int32", counter)]

    zero, one = (z.given_operand(f"constant_{value}", "int32", value, const=True) for value in (0, 1))
    tested, more = arguments(), z.result("more", "bool", counter)
    condition = Body(tested, [more], [Node("GREATER", [tested[-1], zero], [more])])
    before, fewer = arguments(), z.result("fewer", "int32", counter)
    after, nodes = body(before[:-1])
    step = Body(
        before, [*after, fewer], [*nodes, Node("SUB", [before[-1], one], [fewer], z.builtin_options("SubOptions"))]
    )
    loop = z.builtin_options("WhileOptions", condSubgraphIndex=condition, bodySubgraphIndex=step)
    return Node("WHILE", inputs, [*outputs, z.result("none_left", "int32", counter)], loop)


@register_make_test_function()
def make_variables_tests(options: Options) -> None:
    """A delay line of two variables that CALL_ONCE fills. They differ in name, or only in container."""

    def build_model(p: Parameters) -> DirectModel:
        names = [("near",), ("far",)] if p.get("differ", "name") == "name" else [("delay", "near"), ("delay", "far")]
        x, starts = _data("x", p), [_data(name, p, const=True) for name in ("first_near", "first_far")]
        filling = []
        for name, start in zip(names, starts, strict=True):
            handle, opening = _variable(*name)
            filling += [opening, Node("ASSIGN_VARIABLE", [handle, start], [])]
        (near, open_near), (far, open_far) = (_variable(*name) for name in names)
        last, earlier, now = (_like(name, p) for name in ("last", "earlier", "now"))
        nodes = [_once(*filling), open_near, open_far]
        nodes += [Node("READ_VARIABLE", [near], [last]), Node("READ_VARIABLE", [far], [earlier])]
        nodes += [Node("ASSIGN_VARIABLE", [near, x], []), Node("ASSIGN_VARIABLE", [far, last], [])]
        fed: list[Array] = []

        def definition(x: Array, first_near: Array, first_far: Array) -> Any:
            fed.append(x)
            return [first_far, first_near, *fed][-3:]

        nodes.append(Node("READ_VARIABLE", [near], [now]))
        return DirectModel([x, *starts], [earlier, last, now], nodes, definition, invocations=4)

    grids = [
        {"dtype": [*_TYPES, "complex64"]},
        _QUANTIZED,
        {"dtype": ["float32"], "shape": [[], [1], [1031], [2, 3, 1, 4]]},
        {"dtype": ["float32", "int32"], "differ": ["container"]},
    ]
    z.make_zip_of_models(options, grids, build_model)


@register_make_test_function()
def make_call_once_tests(options: Options) -> None:
    """A running sum, which shows an initializer that runs again. In a loop, the body opens the variable by its name."""

    def build_model(p: Parameters) -> DirectModel:
        def add(term: Operand) -> tuple[list[Operand], list[Node]]:
            (handle, opening), old, new = _variable("total"), _like("old", p), _like("new", p)
            adding = Node("ADD", [old, term], [new], z.builtin_options("AddOptions"))
            reading, writing = Node("READ_VARIABLE", [handle], [old]), Node("ASSIGN_VARIABLE", [handle, new], [])
            return [term], [opening, reading, adding, writing]

        def whole_numbers() -> Array:  # whose sums are exact, however many invocations there are
            return z.random_values("int32", _SHAPE)

        x, start = (z.drawn_operand(name, p["dtype"], whole_numbers, const=name == "start") for name in ("x", "start"))
        total = _like("total", p)
        count = _in_turn("count", "int32", [2, 0, 3]) if p["in_loop"] else None
        (first, open_first), (last, open_last) = _variable("total"), _variable("total")
        work = [_while([x, count], [_like("same", p)], p, lambda values: add(*values))] if count else add(x)[1]
        nodes = [_once(open_first, Node("ASSIGN_VARIABLE", [first, start], [])), *work, open_last]
        terms: list[Array] = []

        def definition(x: Array, start: Array, count: Array | None) -> Array:
            terms.append(x if count is None else x * count)
            return start + sum(terms)

        return DirectModel([x, start, count], [total], [*nodes, Node("READ_VARIABLE", [last], [total])], definition, 3)

    z.make_zip_of_models(options, [{"dtype": ["float32", "int32", "int64"], "in_loop": [False, True]}], build_model)


@register_make_test_function()
def make_hashtable_direct_tests(options: Options) -> None:
    """Two tables with different sizes and values for the same keys, filled once by CALL_ONCE or from the main graph."""

    def build_model(p: Parameters) -> DirectModel:
        key, size = p["key_dtype"], p["size"]
        value = "string" if key == "int64" else "int64"
        numbers = (np.random.permutation(2 * size + 4) - size) * (2**32 + 1)
        items = {"int64": numbers, "string": np.array([b"word %d" % number for number in numbers], object)}

        def table(number: int) -> tuple[Operand, Node]:
            handle = z.result(f"table_{number}", "resource", [1])
            fields = {"tableId": number, "keyDtype": key, "valueDtype": value}
            return handle, Node("HASHTABLE", [], [handle], z.builtin_options("HashtableOptions", **fields))

        wanted = z.drawn_operand("wanted", key, lambda: np.random.permutation(items[key]).reshape(2, -1))
        default = z.given_operand("default", value, items[value][-1:], const=p["call_once"])
        contents, filling, nodes, outputs = [], [], [], []
        for number in (1, 2):
            entries = items[key][: size + number - 1], items[value][number : size + 2 * number - 1]
            contents.append(dict(zip(*entries, strict=True)))
            (target, open_target), (handle, opening) = table(number), table(number)
            keys = z.given_operand(f"keys_{number}", key, entries[0], const=True)
            values = z.given_operand(f"values_{number}", value, entries[1], const=True)
            filling += [open_target, Node("HASHTABLE_IMPORT", [target, keys, values], [])]
            found, count = z.result(f"found_{number}", value), z.result(f"size_{number}", "int64")
            nodes += [opening, Node("HASHTABLE_FIND", [handle, wanted, default], [found])]
            nodes.append(Node("HASHTABLE_SIZE", [handle], [count]))
            outputs += [found, count]

        def definition(wanted: Array, default: Array) -> list[Any]:
            look_up = np.frompyfunc(lambda table, item: table.get(item, default[0]), 2, 1)
            return [result for table in contents for result in (look_up(table, wanted), [len(table)])]

        nodes = [*([_once(*filling)] if p["call_once"] else filling), *nodes]
        return DirectModel([wanted, default], outputs, nodes, definition, invocations=2)

    grids = [{"key_dtype": ["int64", "string"], "size": [1, 6, 150], "call_once": [False, True]}]
    z.make_zip_of_models(options, grids, build_model)


_CARRIED = [{"dtype": ["float32", "bfloat16", "uint16", "uint64"]}, _QUANTIZED, {"dtype": ["float32"], "flag": [[1]]}]


@register_make_test_function()
def make_while_direct_tests(options: Options) -> None:
    """A queue of three values that moves up by one each round, with another number of rounds at each invocation."""

    def build_model(p: Parameters) -> DirectModel:
        shape = p.get("flag", [])
        queue, outputs = [_data(name, p) for name in "abc"], [_like(name, p) for name in ("first", "second")]
        count = _in_turn("count", "int32", [np.full(shape, rounds) for rounds in (1, 0, 3)])
        loop = _while([*queue, count], [*outputs, _like("third", p)], p, lambda v: ([v[1], v[2], v[2]], []), shape)

        def definition(*values: Array) -> list[Array]:
            return [values[min(position + values[3].item(), 2)] for position in (0, 1)]

        return DirectModel([*queue, count], outputs, [loop], definition, invocations=3)

    z.make_zip_of_models(options, _CARRIED, build_model, expected_ops=["WHILE"])


@register_make_test_function()
def make_if_direct_tests(options: Options) -> None:
    """Branches that alternate between invocations, and pass on one or the other operand."""

    def build_model(p: Parameters) -> DirectModel:
        def branch(position: int) -> Body:
            arguments = [_like(name, p) for name in "ab"]
            return Body(arguments, [arguments[position]], [])

        flag = _in_turn("flag", "bool", [np.full(p.get("flag", []), value) for value in (True, False, True)])
        branches = z.builtin_options("IfOptions", thenSubgraphIndex=branch(0), elseSubgraphIndex=branch(1))
        operands = [flag, _data("x", p), _data("y", p)]
        return z.single_operator("IF", operands, [_like("chosen", p)], np.where, branches, invocations=3)

    z.make_zip_of_models(options, _CARRIED, build_model)


@register_make_test_function()
def make_dynamic_update_slice_direct_tests(options: Options) -> None:
    """Each type and rank, with starts that are clamped so that the update fits."""

    def build_model(p: Parameters) -> DirectModel:
        x = _data("x", p, dynamic=p.get("dynamic", False), const=p.get("const") == "x")
        update = _data("update", p, p["update"], const=p.get("const") == "update")
        start = z.given_operand("start", p.get("index_dtype", "int32"), p["start"], const=p.get("const") == "start")

        def definition(x: Array, update: Array, start: Array) -> Array:
            corner, updated = np.clip(start, 0, np.subtract(x.shape, update.shape)), x.copy()
            updated[tuple(map(slice, corner, corner + update.shape))] = update
            return updated

        y = z.result("y", p["dtype"], **_scaled(p), dynamic=p.get("dynamic", False))
        return z.single_operator("DYNAMIC_UPDATE_SLICE", [x, update, start], [y], definition)

    inside: dict[Any, Any] = {("shape", "update", "start"): [([3, 4, 5], [2, 2, 3], [1, 1, 1])]}
    geometry = [
        ([9], [4], [3]),
        ([4, 5], [2, 3], [-1, 9]),
        ([4, 5], [2, 3], [3, -(2**31)]),
        ([4, 5], [4, 1], [0, 2**31 - 1]),
        ([4, 5], [4, 5], [1, 2]),
        ([4, 5], [0, 3], [1, 1]),
        ([1, 7, 2, 8], [1, 1, 2, 8], [0, 5, 0, 0]),  # one token into a key-value cache
        ([2, 3, 2, 3, 4], [1, 2, 2, 2, 2], [1, 1, 0, 0, 2]),
        ([2, 3, 1, 2, 3, 3], [2, 2, 1, 1, 2, 1], [0, 1, 0, 1, 1, 2]),
    ]
    grids = [
        {"dtype": [*_TYPES, "int4"], "index_dtype": ["int32", "int64"], **inside},
        {**_QUANTIZED, **inside},
        {"dtype": ["float32", "int8", "int4"], ("shape", "update", "start"): geometry},
        {"dtype": ["float32"], "const": ["x", "update", "start"], **inside},
        {"dtype": ["float32"], "dynamic": [True], **inside},
        # Cut to 32 bits, these would be inside.
        {"dtype": ["float32"], "index_dtype": ["int64"], "shape": [[5, 6]], "update": [[2, 3]]}
        | {"start": [[2**32 + 1, 1 - 2**32]]},
    ]
    z.make_zip_of_models(options, grids, build_model)
