"""Models and their parts, drawn with the schema's own classes."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import strategies as st

from opzip.model.options import TYPE_CODES
from opzip.tensors import DTYPES, as_array, to_raw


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


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def table(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


def _bytes(data):
    return np.frombuffer(data, np.uint8)


def _maybe(strategy):
    return st.none() | strategy


_TEXT = st.text(max_size=5)
_SMALL = st.integers(0, 5)
_BYTES = st.binary(min_size=1, max_size=9).map(_bytes)
_FLOATS = st.lists(st.floats(width=32, allow_nan=False), max_size=2)
_UNIONS = {"builtinOptions": schema.BuiltinOptions, "builtinOptions2": schema.BuiltinOptions2}
OPTION_TABLES = [(field, kind) for field, union in _UNIONS.items() for kind in vars(union) if "Options" in kind]


def filled_options(kind, number):
    """An options table with every field set, from `number`, which must also do as a subgraph's index."""
    options, view = table(kind), getattr(schema, kind)
    for name, default in vars(options).items():
        if default is not None:
            setattr(options, name, type(default)(number))
        else:
            setattr(
                options, name, [min(number, 1), 0] if hasattr(view, f"{name[0].upper()}{name[1:]}Length") else "text"
            )
    return options


def with_options(operator, field, kind, number):
    vars(operator).update({field: filled_options(kind, number), f"{field}Type": getattr(_UNIONS[field], kind)})
    return operator


@st.composite
def _quantizations(draw, indices):
    quantization = table(
        "QuantizationParameters",
        **{name: draw(_maybe(_FLOATS)) for name in ("min", "max", "scale")},
        zeroPoint=draw(_maybe(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=2))),
        quantizedDimension=draw(_SMALL),
    )
    if kind := draw(st.sampled_from([None, "Custom", "Blockwise", "MultiAxis"])):
        details = table(f"{kind}Quantization")
        fields = {"custom": _BYTES, "scales": indices, "zeroPoints": indices | st.just(-1), "blockSize": _SMALL}
        vars(details).update({name: draw(fields.get(name, st.lists(_SMALL, max_size=2))) for name in vars(details)})
        quantization.details = details
        quantization.detailsType = getattr(schema.QuantizationDetails, f"{kind}Quantization")
    return quantization


@st.composite
def _tensors(draw, indices, buffers):
    dtype, shape = draw(st.sampled_from(sorted(TYPE_CODES))), draw(st.lists(_SMALL, max_size=3))
    variant = st.builds(table, st.just("VariantSubType"), shape=st.lists(_SMALL), type=_SMALL, hasRank=st.booleans())
    tensor = table(
        "Tensor",
        type=TYPE_CODES[dtype],
        name=draw(_maybe(_TEXT)),
        quantization=draw(_maybe(_quantizations(indices))),
        isVariable=draw(st.booleans()),
        shapeSignature=draw(_maybe(st.just([-1, *shape[1:]]))),
        hasRank=draw(st.booleans()),
        variantTensors=draw(_maybe(st.lists(variant, max_size=2))),
    )
    if dtype in DTYPES and draw(st.booleans()):
        stored = np.arange(np.prod(shape, dtype=int))
        if dtype != "string" and draw(st.booleans()):
            dense, tensor.sparsity, stored = draw(sparse_constants())
            shape = list(dense.shape)
        tensor.buffer = len(buffers)
        buffers.append(table("Buffer", data=_bytes(to_raw(as_array(stored % 2, dtype)))))
    tensor.shape = shape
    return tensor


@st.composite
def _subgraphs(draw, count, codes, buffers):
    size = draw(st.integers(1, 3))
    indices = st.integers(0, size - 1)
    operands = _maybe(st.lists(indices | st.just(-1), max_size=3))
    operators = []
    for _ in range(draw(st.integers(0, 3))):
        operator = table(
            "Operator",
            opcodeIndex=draw(st.integers(0, codes - 1)),
            **{name: draw(operands) for name in ("inputs", "outputs", "intermediates")},
            customOptions=draw(_maybe(_BYTES)),
            mutatingVariableInputs=draw(_maybe(st.lists(st.booleans(), max_size=3))),
            debugMetadataIndex=draw(st.integers(-1, 3)),
        )
        if options := draw(_maybe(st.sampled_from(OPTION_TABLES))):
            with_options(operator, *options, draw(st.integers(0, count - 1)))
        operators.append(operator)
    return table(
        "SubGraph",
        tensors=[draw(_tensors(indices, buffers)) for _ in range(size)],
        **{name: draw(st.lists(indices, max_size=2)) for name in ("inputs", "outputs")},
        operators=operators,
        name=draw(_maybe(_TEXT)),
        debugMetadataIndex=draw(st.integers(-1, 3)),
    )


@st.composite
def schema_models(draw):
    """A ModelT that uses any field but those of external buffers. Its indices are sound, but it need not run."""
    codes = [
        table("OperatorCode", deprecatedBuiltinCode=min(code, 127), builtinCode=code, version=draw(st.integers(1, 3)))
        for code in draw(st.lists(st.sampled_from([0, 0, 3, 32, 32, 150]), min_size=1, max_size=4))
    ]
    for code in codes:
        code.customCode = draw(_TEXT) if code.builtinCode == schema.BuiltinOperator.CUSTOM else None
    buffers = [table("Buffer"), *(table("Buffer", data=data) for data in draw(st.lists(_BYTES, max_size=2)))]
    count = draw(st.integers(1, 3))
    subgraphs = [draw(_subgraphs(count, len(codes), buffers)) for _ in range(count)]
    signatures = []
    for number in draw(st.lists(st.integers(0, count - 1), max_size=3)):
        indices = st.integers(0, len(subgraphs[number].tensors) - 1)
        keys = st.lists(st.builds(table, st.just("TensorMap"), name=_TEXT, tensorIndex=indices), max_size=2)
        key = draw(st.just("serving_default") | _TEXT)
        sides = {"inputs": draw(keys), "outputs": draw(keys)}
        signatures.append(table("SignatureDef", **sides, signatureKey=key, subgraphIndex=number))
    a_buffer = st.integers(0, len(buffers) - 1)
    return table(
        "Model",
        version=3,
        operatorCodes=codes,
        subgraphs=subgraphs,
        description=draw(_maybe(_TEXT)),
        buffers=buffers,
        metadataBuffer=draw(_maybe(st.lists(a_buffer, max_size=2))),
        metadata=draw(_maybe(st.lists(st.builds(table, st.just("Metadata"), name=_TEXT, buffer=a_buffer), max_size=2))),
        signatureDefs=signatures,
    )


def meaning(content):
    """All that the schema's classes find in a file, with buffers and operator codes in place of their numbers."""
    model = schema.ModelT.InitFromPackedBuf(content)
    for holder in [*(tensor for graph in model.subgraphs for tensor in graph.tensors or ()), *(model.metadata or ())]:
        holder.buffer = model.buffers[holder.buffer]
    for operator in [operator for graph in model.subgraphs for operator in graph.operators or ()]:
        operator.opcodeIndex = code = model.operatorCodes[operator.opcodeIndex]
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
    if model.metadataBuffer is not None:
        model.metadataBuffer = [model.buffers[index] for index in model.metadataBuffer]
    model.buffers = model.operatorCodes = None
    return _plain(model)


def _plain(value):
    """An empty list, text or table counts as none."""
    if isinstance(value, np.ndarray):
        return (value.tobytes() if value.dtype == np.uint8 else value.tolist()) or None
    if isinstance(value, list):
        return [_plain(item) for item in value] or None
    if hasattr(value, "Pack"):
        default = vars(type(value)())
        return {name: new for name, item in vars(value).items() if (new := _plain(item)) != default[name]} or None
    return None if value == b"" else value
