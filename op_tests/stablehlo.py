"""The StableHLO operators that combine, index or branch."""

from typing import Any, NamedTuple

import numpy as np
from flatbuffers import flexbuffers

import zip_test_utils as z
from op_tests._support.common import RANKS
from op_tests._support.plain_operands import COPIED, FLOATS, INTEGERS, NUMBERS, scalar_body, wide_operand
from op_tests._support.state import in_turn


def _elementwise(options: z.Options, function: str, dtypes: list[str]) -> None:
    base = "float32" if "float32" in dtypes else "int32"
    grids: list[dict[Any, Any]] = [
        {"dtype": dtypes, "shape": [[5, 13]], "const": [False, True]},
        {"dtype": [base], "shape": [*RANKS, [2, 0, 3]], "const": [False]},
        {"dtype": [base], "shape": [[4, 9]], "const": [False], "dynamic": [True]},
        {
            "dtype": [dtype for dtype in dtypes if dtype in FLOATS or (function.endswith("IMUM") and dtype != "bool")],
            "values": ["special"],
        },
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        if p.get("values"):
            edges = z.special_values(p["dtype"])
            if function.endswith("IMUM"):  # the extreme of NaN and a number is the implementation's choice
                edges = edges[~np.isnan(edges)]
            pair = [
                z.given_operand(name, p["dtype"], x) for name, x in zip("ab", np.meshgrid(edges, edges), strict=True)
            ]
        else:
            a = wide_operand("a", p["dtype"], p["shape"], function, dynamic=p.get("dynamic", False))
            pair = [a, wide_operand("b", p["dtype"], p["shape"], function, const=p["const"], dynamic=a.dynamic)]
        return z.single_operator(f"STABLEHLO_{function}", pair, [z.result("y", p["dtype"])])

    z.make_zip_of_models(options, [grid for grid in grids if grid["dtype"]], build_model)


@z.register_make_test_function()
def make_stablehlo_add_tests(options: z.Options) -> None:
    """Sums of every type, with integers that fill their width."""
    _elementwise(options, "ADD", NUMBERS)


@z.register_make_test_function()
def make_stablehlo_multiply_tests(options: z.Options) -> None:
    """Products of every type, with integers that fill their width."""
    _elementwise(options, "MULTIPLY", NUMBERS)


@z.register_make_test_function()
def make_stablehlo_maximum_tests(options: z.Options) -> None:
    """The larger of two, for every type and at its limits."""
    _elementwise(options, "MAXIMUM", NUMBERS)


@z.register_make_test_function()
def make_stablehlo_minimum_tests(options: z.Options) -> None:
    """The smaller of two, for every type and at its limits."""
    _elementwise(options, "MINIMUM", NUMBERS)


@z.register_make_test_function()
def make_stablehlo_and_tests(options: z.Options) -> None:
    """Bitwise AND of integers, and logical AND of booleans."""
    _elementwise(options, "AND", [*INTEGERS, "bool"])


@z.register_make_test_function()
def make_stablehlo_shift_left_tests(options: z.Options) -> None:
    """Every count below the type's width, with bits that pass through the sign and out."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, shape = p["dtype"], p["shape"]
        counts = np.resize(np.random.permutation(np.iinfo(dtype).bits), shape)
        pair = [wide_operand("x", dtype, shape), z.given_operand("counts", dtype, counts, const=p["const"])]
        return z.single_operator("STABLEHLO_SHIFT_LEFT", pair, [z.result("y", dtype)])

    shapes = [[], [67], [2, 3, 4, 5]]
    z.make_zip_of_models(options, [{"dtype": INTEGERS[:3], "shape": shapes, "const": [False, True]}], build_model)


class _Slices(NamedTuple):
    """Where the slices of a gather's result, or of a scatter's updates, lie in the operand."""

    operand: list[int]  # its shape
    sizes: list[int]  # a slice's
    dropped: list[int]  # the operand's axes that a slice drops
    addressed: list[int]  # and those that an index vector addresses
    batch: list[int]  # of index vectors
    vector_axis: int
    within: list[int]  # the axes of the result that run within a slice

    def shape(self) -> list[int]:
        shape, kept = list(self.batch), np.delete(self.sizes, self.dropped).tolist()
        for position, size in zip(self.within, kept, strict=True):
            shape.insert(position, size)
        return shape

    def indices(self, p: z.Parameters, disjoint: bool) -> z.Operand:
        """Starts that are distinct and `disjoint`, or else any with one repeated. `outside` moves two far out."""
        sides, sizes = np.take(self.operand, self.addressed), np.take(self.sizes, self.addressed)
        steps = sizes if disjoint else np.ones_like(sizes)
        every = np.argwhere(np.ones((sides - sizes) // steps + 1)) * steps
        count, outside, ordered = int(np.prod(self.batch)), p.get("outside"), p.get("hints")

        def draw() -> z.Array:
            chosen = np.random.permutation(len(every))[:count]
            starts = every[np.sort(chosen) if ordered else chosen]
            if count > 2 and not disjoint and not ordered:
                starts[-1] = starts[0]
            if outside:
                starts[0, 0], starts[1, -1] = -30, 1000
            vectors = np.moveaxis(starts.reshape(*self.batch, len(sides)), -1, self.vector_axis)
            return vectors[..., 0] if p.get("bare") else vectors

        return z.drawn_operand("indices", p["index_dtype"], draw, const=p.get("const", False))


_LAYOUTS = {
    "blocks": _Slices([5, 7, 6], [2, 1, 3], [1], [2, 0, 1], [2, 3], 1, [1, 3]),
    "rows": _Slices([9, 5], [1, 5], [0], [0], [4], 1, [1]),
    "columns": _Slices([4, 11], [4, 1], [1], [1], [5], 1, [0]),
    "points": _Slices([5, 6], [1, 1], [0, 1], [0, 1], [12], 1, []),
    "vectors_first": _Slices([6, 7], [2, 3], [], [1, 0], [3], 0, [1, 2]),
    "one_slice": _Slices([7, 8], [3, 4], [], [0, 1], [], 0, [0, 1]),
    "runs": _Slices([23], [3], [], [0], [2, 2], 2, [2]),
    "part_of_an_axis": _Slices([8, 6, 3], [1, 4, 2], [0], [0], [5], 1, [0, 2]),
    "rank_5": _Slices([3, 2, 4, 2, 5], [1, 2, 2, 1, 3], [0, 3], [4, 0, 3, 2], [4], 1, [0, 2, 3]),
    "no_indices": _Slices([9, 5], [1, 5], [0], [0], [0], 1, [1]),
}
_INDEXING: list[dict[Any, Any]] = [
    {"layout": list(_LAYOUTS), "index_dtype": ["int32"]},
    {"layout": ["blocks", "rows", "points"], "index_dtype": ["int32", "int64"], "outside": [True]},
    {"layout": ["blocks", "rows"], "index_dtype": ["int64"], "const": [True]},
    {"layout": ["rows"], "index_dtype": ["int32"], "hints": [True]},
    {"layout": ["rows"], "index_dtype": ["int32"], "bare": [True]},  # vectors of one index need no axis of their own
]


@z.register_make_test_function()
def make_stablehlo_gather_tests(options: z.Options) -> None:
    """Slices in every layout of axes, with starts that are clamped into the operand."""
    grids = [
        {"dtype": COPIED[1:], "index_dtype": ["int32", "int64"], "layout": ["blocks"]},
        *({"dtype": ["float32"], **grid} for grid in _INDEXING),
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        slices = _LAYOUTS[p["layout"]]
        settings = z.builtin_options(
            offsetDims=slices.within,
            collapsedSliceDims=slices.dropped,
            startIndexMap=slices.addressed,
            indexVectorDim=slices.vector_axis,
            sliceSizes=slices.sizes,
            indicesAreSorted=p.get("hints", False),
        )
        inputs = [wide_operand("x", p["dtype"], slices.operand), slices.indices(p, disjoint=False)]
        return z.single_operator("STABLEHLO_GATHER", inputs, [z.result("y", p["dtype"])], options=settings)

    z.make_zip_of_models(options, grids, build_model, expected_ops=["STABLEHLO_GATHER"])


@z.register_make_test_function()
def make_stablehlo_scatter_tests(options: z.Options) -> None:
    """Each update function and type, on slices that overlap, and on slices outside the operand, which are dropped."""
    functions = ["REPLACE", "ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"]
    grids = [
        {"dtype": NUMBERS, "function": functions, "index_dtype": ["int64"], "layout": ["rows"]},
        {"dtype": NUMBERS, "function": ["MAXIMUM"], "index_dtype": ["int32"], "layout": ["blocks"]},
        *({"dtype": ["float32"], "function": ["REPLACE", "ADD"], **grid} for grid in _INDEXING),
        {"dtype": ["float32"], "function": ["KEEP"], "index_dtype": ["int32"], "layout": ["rows"]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        slices, dtype, function = _LAYOUTS[p["layout"]], p["dtype"], p["function"]
        replaces = function in ("KEEP", "REPLACE")
        settings = z.builtin_options(
            updateWindowDims=slices.within,
            insertedWindowDims=slices.dropped,
            scatterDimsToOperandDims=slices.addressed,
            indexVectorDim=slices.vector_axis,
            indicesAreSorted=p.get("hints", False),
            uniqueIndices=p.get("hints", False),
            updateComputationSubgraphIndex=scalar_body(function if replaces else f"STABLEHLO_{function}", dtype),
        )
        x = wide_operand("x", dtype, slices.operand, function, terms=3)
        updates = wide_operand("updates", dtype, slices.shape(), function, terms=3)
        # Which of two replacements wins is the implementation's choice.
        inputs = [x, slices.indices(p, disjoint=replaces), updates]
        return z.single_operator("STABLEHLO_SCATTER", inputs, [z.result("y", dtype)], options=settings)

    def tolerance(p: z.Parameters) -> z.Tolerance | None:
        # An element meets at most two updates, and a float16 product may fall among the subnormals.
        product = z.Tolerance(ulps=3, absolute=2.0**-12 if p["dtype"] == "float16" else 0)
        return {"ADD": None, "MULTIPLY": product}.get(p["function"], z.EXACT)

    z.make_zip_of_models(options, grids, build_model, tolerance=tolerance, expected_ops=["STABLEHLO_SCATTER"])


def _function(kind: str, dtype: str) -> z.Body:
    """A subgraph of two operands and one result."""
    a, b, y = (z.result(name, dtype, [3, 5]) for name in "aby")
    if kind == "operand":
        return z.Body([a, b], [b], [])
    if kind == "constant":
        return z.Body([a, b], [z.given_operand("y", dtype, z.random_values(dtype, [3, 5]), const=True)], [])
    if kind == "longer":
        node = z.Node("CONCATENATION", [b, a], [z.result("y", dtype, [6, 5])], z.builtin_options())
    elif kind == "nested":
        node = z.Node("STABLEHLO_COMPOSITE", [b, a], [y], _composite_options(_function("SUB", dtype)))
    else:
        node = z.Node(kind, [a, b], [y], None if kind == "MAXIMUM" else z.builtin_options())
    return z.Body([a, b], node.outputs, [node])


def _composite_options(body: z.Body) -> Any:
    """A name that no runtime knows, so that it must run the decomposition."""
    attributes = list(flexbuffers.Dumps({"unused": 1}))
    return z.builtin_options(name="opzip.call", decompositionSubgraphIndex=body, compositeAttributes=attributes)


@z.register_make_test_function()
def make_stablehlo_case_tests(options: z.Options) -> None:
    """Every branch, and the last for an index out of range, also when the index changes between invocations."""
    three = ["MUL", "SUB", "MAXIMUM"]
    grids = [
        {"dtype": ["float32", "int32", "int64"], "branches": [three], "indices": [[0], [1], [2], [1, 0, 2, 0]]},
        {"dtype": ["float32"], "branches": [three, ["SUB"]], "indices": [[-1], [3], [-(2**31)], [2**31 - 1]]},
        {"dtype": ["float32"], "branches": [three], "indices": [[0], [1], [7]], "const": [True]},
        {
            "dtype": ["float32"],
            "branches": [["SUB", kind] for kind in ("operand", "constant", "longer")],
            "indices": [[0], [1]],
        },
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype, indices = p["dtype"], p["indices"]
        branches = z.builtin_options(branchSubgraphIndices=[_function(kind, dtype) for kind in p["branches"]])
        index = in_turn("index", "int32", indices, const=p.get("const", False))
        inputs, y = [index, *(z.random_operand(name, dtype, [3, 5]) for name in "ab")], z.result("y", dtype)
        return z.single_operator("STABLEHLO_CASE", inputs, [y], options=branches, invocations=len(indices))

    z.make_zip_of_models(options, grids, build_model, expected_ops=["STABLEHLO_CASE"], tolerance=z.Tolerance(ulps=1))


@z.register_make_test_function()
def make_stablehlo_composite_tests(options: z.Options) -> None:
    """Decompositions that compute, nest, change the shape, or return an operand or a constant, run twice."""
    grids = [
        {"dtype": ["float32", "int32"], "body": ["SUB", "operand", "constant", "longer", "nested"]},
        {"dtype": ["int8", "int16", "int64"], "body": ["MAXIMUM", "longer"]},
        {"dtype": ["float32"], "body": ["SUB", "longer", "nested"], "dynamic": [True]},
    ]

    def build_model(p: z.Parameters) -> z.DirectModel:
        settings, y = _composite_options(_function(p["body"], p["dtype"])), z.result("y", p["dtype"])
        inputs = [z.random_operand(name, p["dtype"], [3, 5], dynamic=p.get("dynamic", False)) for name in "ab"]
        return z.single_operator("STABLEHLO_COMPOSITE", inputs, [y], options=settings, invocations=2)

    z.make_zip_of_models(
        options, grids, build_model, expected_ops=["STABLEHLO_COMPOSITE"], tolerance=z.Tolerance(ulps=1)
    )
