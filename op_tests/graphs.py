"""Operators in each other's company, where compilers fuse, change layouts and plan memory.

A model follows from its label alone, and only its inputs from the seed.
"""

import itertools

import zip_test_utils as z
from op_tests._support.layers import SAME, VALID, convolution, fed, plainly, pool, weights_and_bias

# What vision, speech and language models are made of.
_COMMON = [
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"),
    *("ADD", "SUB", "MUL", "DIV", "SQUARE", "SQUARED_DIFFERENCE", "RSQRT", "SELECT_V2"),
    *("RELU", "PRELU", "HARD_SWISH", "LOGISTIC", "TANH", "GELU", "SOFTMAX"),
    *("MEAN", "SUM", "MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
    *("PAD", "RESHAPE", "TRANSPOSE", "CONCATENATION", "SPLIT", "STRIDED_SLICE", "GATHER", "DEPTH_TO_SPACE"),
    *("QUANTIZE", "DEQUANTIZE"),
]
_WITH_CONSTANTS = [*_COMMON[:9], "SQUARED_DIFFERENCE", "PRELU", "SELECT_V2", "CONCATENATION"]
_POOLS = ["MAX_POOL_2D", "AVERAGE_POOL_2D"]


def _has_known_defect(node: z.Candidate) -> bool:
    """One that a case of its own shows: see the findings."""
    if node.operator == "SQRT":
        return node.dtypes[0] != "float32"
    return node.operator == "BATCH_MATMUL" and node.producers == ("TRANSPOSE", "TRANSPOSE")


def _can_meet(first: str, second: str, dtype: str) -> bool:
    """In a tensor of this type. The root of padding is infinite."""
    writes = {"QUANTIZE": dtype == "int8", "DEQUANTIZE": dtype == "float32"}.get(first, z.has_kernel(first, dtype))
    return writes and z.has_kernel(second, dtype) and (first, second) != ("PAD", "RSQRT")


def _padded_window(window: str, precision: str, margins: list[int], padding: int = VALID) -> z.DrawnGraph:
    """The data are all negative, so a pool that leaves the zeros out, as it does its own padding, is far off."""

    def compose(net: z.Builder) -> None:
        x = fed(net, (1, 5, 6, 3), (-4, -1))
        padded = net.add("PAD", x, net.site.integers([[0, 0], margins, margins, [0, 0]]))
        if window in _POOLS:
            pool(net, window, padded, 3, stride=2, padding=padding)
        else:
            convolution(net, padded, None if window == "DEPTHWISE_CONV_2D" else 5, 3, stride=2, padding=padding)

    return z.compose_graph(window, precision, compose)


@z.register_make_test_function()
def make_pairs_tests(options: z.Options) -> None:
    """`second` reads what `first` wrote, in a tensor of the type `precision`. A float16 one is a constant."""

    def build_model(p: z.Parameters) -> z.DrawnGraph:
        first, second, precision = p["first"], p["second"], p["precision"]
        if precision == "float16":
            return z.draw_chain([second], precision, avoid=lambda node: first not in node.producers)
        if first == "PAD" and second in _POOLS:
            return _padded_window(second, precision, [1, 1])
        source = {"QUANTIZE": "float32", "DEQUANTIZE": "int8"}.get(first, precision)
        precision = "int8" if "QUANTIZE" in first + second else precision
        return z.draw_chain([first, second], precision, source, _has_known_defect)

    points = [point for point in itertools.product(_COMMON, _COMMON, ["float32", "int8"]) if _can_meet(*point)]
    points += [("DEQUANTIZE", second, "float16") for second in _WITH_CONSTANTS]
    z.make_zip_of_models(options, [{("first", "second", "precision"): points}], build_model)


@z.register_make_test_function()
def make_padded_windows_tests(options: z.Options) -> None:
    """Compilers fold a PAD into the window that follows, which is right only for a convolution."""

    def build_model(p: z.Parameters) -> z.DrawnGraph:
        return _padded_window(p["window"], p["precision"], p["margins"], SAME if p["padding"] == "SAME" else VALID)

    grid = {
        "window": [*_POOLS, "CONV_2D", "DEPTHWISE_CONV_2D"],
        ("margins", "padding"): [([0, 1], "VALID"), ([2, 1], "VALID"), ([1, 1], "SAME")],
        "precision": ["float32", "int8"],
    }
    z.make_zip_of_models(options, [grid], build_model)


def _apply(net: z.Builder, name: str, x: z.Value) -> z.Value:
    """An operator that a runtime may run in place."""
    shape, site = x.shape, net.site
    if name == "DYNAMIC_UPDATE_SLICE":
        update = site.constant(x.dtype, (*shape[:-1], 1), x.span, x)
        return net.add(name, x, update, site.integers([0] * len(shape)))
    if name in ("ADD", "SUB", "MUL", "DIV"):
        return net.add(name, x, site.constant(x.dtype, shape, (0.5, 2)))
    return plainly(net, name, x)


def _view(net: z.Builder, name: str, x: z.Value, shape: tuple[int, ...] = (3, 2, 4)) -> z.Value:
    """The same bytes under another shape. x has a batch of 1."""
    if name == "SQUEEZE":
        return net.add(name, x, squeezeDims=(0,))
    return net.add(name, x, net.site.integers(0 if name == "EXPAND_DIMS" else list(shape)))


def _join(net: z.Builder, a: z.Value, b: z.Value) -> z.Value:
    return net.add("ADD", a, b if a.shape == b.shape else _view(net, "RESHAPE", b, a.shape))


@z.register_make_test_function()
def make_aliasing_tests(options: z.Options) -> None:
    """`writer` may work in place on a view of a tensor whose values are still needed.

    The tensor is an input, a constant, a convolution's result, or a result that itself reused a buffer.
    It is needed by a later reader, by a reader of the view or of a second view, or as an output.
    """

    def build_model(p: z.Parameters) -> z.DrawnGraph:
        def compose(net: z.Builder) -> list[z.Value]:
            kept = fed(net, (1, 2, 3, 4))
            if p["source"] != "input":
                kept = convolution(net, kept, 4)
            if p["source"] == "reused":
                kept = _apply(net, "MUL", kept)
            view = kept if p["view"] is None else _view(net, p["view"], kept)
            needed = {"view": view, "second_view": None}.get(p["needed"], kept) or _view(net, "RESHAPE", kept, (6, 4))
            written = _apply(net, p["writer"], view)
            if p["needed"] == "output":
                _apply(net, "MUL", written)
                return [kept]
            _apply(net, "MUL", _join(net, written, needed))
            return []

        return z.compose_graph("aliasing", p["precision"], compose)

    writers = ["ADD", "SUB", "MUL", "TANH", "LOGISTIC", "RELU", "SOFTMAX", "DYNAMIC_UPDATE_SLICE"]
    usual = {"source": ["reused"], "view": ["RESHAPE"], "needed": ["later"], "precision": ["float32", "int8"]}
    few = usual | {"writer": ["ADD", "MUL", "TANH"]}
    grids = [
        usual | {"writer": writers, "view": [None, "RESHAPE", "SQUEEZE", "EXPAND_DIMS"]},
        usual | {"writer": ["DIV"], "precision": ["float32"]},
        few | {"source": ["input", "convolution"], "view": [None, "RESHAPE"]},
        few | {"source": ["convolution", "reused"], "needed": ["view", "second_view", "output"]},
        few | {"view": [None], "needed": ["output"]},
    ]
    z.make_zip_of_models(options, grids, build_model)


def _twice(net: z.Builder, x: z.Value, name: str) -> None:
    """One result in two operands."""
    if name == "BATCH_MATMUL":
        net.add(name, x, x, adjY=True)
    else:
        plainly(net, name, x, x)


def _transposed_twice(net: z.Builder, x: z.Value, name: str) -> None:
    """The same, behind a TRANSPOSE that a compiler would fold into one of the two. Its matrices are square."""
    net.add(name, *[net.add("TRANSPOSE", x, net.site.integers([0, 2, 1, 3]))] * 2)


def _readers(net: z.Builder, x: z.Value, name: str) -> None:
    """A reader that could be fused into the producer, were there no others."""
    _join(net, _apply(net, name, x), convolution(net, x, 4))
    pool(net, "MAX_POOL_2D", x, 2)


def _read_output(net: z.Builder, x: z.Value, name: str) -> list[z.Value]:
    """The same, but the result is also an output."""
    convolution(net, _apply(net, name, x), 3)
    return [x]


def _shared_constant(net: z.Builder, x: z.Value, name: str) -> None:
    """Two nodes have one constant, which a compiler must not rescale or repack for just one of them."""
    if name in ("ADD", "MUL"):
        constant = net.site.constant(x.dtype, (4,), (0.5, 2))
        net.add(name, convolution(net, net.add(name, x, constant), 4), constant)
        return
    shape = {"CONV_2D": (4, 1, 1, 4), "DEPTHWISE_CONV_2D": (1, 2, 2, 4), "FULLY_CONNECTED": (4, 4)}[name]
    operands = weights_and_bias(net, x, shape, 3 if name == "DEPTHWISE_CONV_2D" else 0)
    for data in (x, net.site.constant(x.dtype, x.shape, x.span, x, is_fed=True)):
        _apply(net, "MUL", plainly(net, name, data, *operands))


def _transposes(net: z.Builder, x: z.Value, name: str) -> list[z.Value]:
    """Two that cancel around an operator, while the transposed tensor is an output too."""
    planes = net.add("TRANSPOSE", x, net.site.integers([0, 3, 1, 2]))
    _join(net, net.add("TRANSPOSE", _apply(net, name, planes), net.site.integers([0, 2, 3, 1])), x)
    return [planes]


@z.register_make_test_function()
def make_sharing_tests(options: z.Options) -> None:
    """A layer's result, or a constant, that is used more than once."""
    fusible = ["ADD", "MUL", "RELU", "RELU6", "LOGISTIC", "SOFTMAX"]
    patterns = {
        "twice": (_twice, ["ADD", "MUL", "MAXIMUM", "CONCATENATION", "PACK", "BATCH_MATMUL"]),
        "transposed_twice": (_transposed_twice, ["MUL", "BATCH_MATMUL"]),
        "readers": (_readers, fusible),
        "read_output": (_read_output, fusible),
        "constant": (_shared_constant, ["ADD", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"]),
        "transposes": (_transposes, fusible),
    }

    def build_model(p: z.Parameters) -> z.DrawnGraph:
        def compose(net: z.Builder) -> list[z.Value] | None:
            return patterns[p["pattern"]][0](net, convolution(net, fed(net, (1, 4, 3, 3)), 4), p["operator"])

        return z.compose_graph("sharing", p["precision"], compose)

    points = [(pattern, name) for pattern, (_, names) in patterns.items() for name in names]
    grid = {("pattern", "operator"): points, "precision": ["float32", "float16", "int8", "16x8"]}
    z.make_zip_of_models(options, [grid], build_model)


@z.register_make_test_function()
def make_random_graphs_tests(options: z.Options) -> None:
    """A fixed sample of what `opzip fuzz` draws."""

    def build_model(p: z.Parameters) -> z.DrawnGraph:
        return z.draw_graph(f"{p['precision']} {p['number']}", p["precision"], p["operators"], avoid=_has_known_defect)

    grids = [
        {"precision": ["float32", "int8"], "operators": [5], "number": list(range(100))},
        {"precision": ["float32", "float16", "int8", "16x8"], "operators": [10], "number": list(range(100, 200))},
    ]
    z.make_zip_of_models(options, grids, build_model)
