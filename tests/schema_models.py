"""Models and their parts, drawn with the schema's own classes."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import strategies as st


def run_on_litert(content, inputs):
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


@st.composite
def sparse_constants(draw):
    """A dense array, a sparsity for it, and the values to store."""
    grid = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    rank = len(grid)
    blocked = draw(st.lists(st.integers(0, rank - 1), unique=True))
    sides = [*grid, *(draw(st.integers(1, 3)) for _ in blocked)]
    order = draw(st.permutations(range(rank))) + draw(st.permutations(range(rank, len(sides))))
    random = np.random.default_rng(draw(st.integers(0, 999)))
    split = random.integers(1, 99, sides) * (random.random(sides) < 0.4)
    groups = [[axis, rank + blocked.index(axis)] if axis in blocked else [axis] for axis in range(rank)]
    dense = split.transpose(np.concatenate(groups)).reshape([np.take(sides, group).prod() for group in groups])
    stored, levels = split.transpose(order)[None], []
    for axis in order:
        level = schema.DimensionMetadataT(denseSize=sides[axis])
        kept = np.ones(stored.shape[:2], bool)
        if axis < rank and draw(st.booleans()):
            kept = stored.any(axis=tuple(range(2, stored.ndim)))
            level = schema.DimensionMetadataT(format=schema.DimensionType.SPARSE_CSR)
            vectors = {"arraySegments": [0, *kept.sum(axis=1).cumsum()], "arrayIndices": kept.nonzero()[1]}
            for field, values in vectors.items():
                kind = draw(st.sampled_from(["Int32", "Uint16", "Uint8"]))
                setattr(level, field, getattr(schema, f"{kind}VectorT")(np.array(values, kind.lower())))
                setattr(level, f"{field}Type", getattr(schema.SparseIndexVector, f"{kind}Vector"))
        stored = stored[kept]
        levels.append(level)
    return dense, schema.SparsityParametersT(order, blocked, levels), stored
