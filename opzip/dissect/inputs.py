"""The inputs of a user's model: read from files, or drawn so that every node takes them."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from opzip.dissect.subject import Subject
from opzip.dissect.trace import Refused, Trace
from opzip.dissect.values import POSITIVE, Span, draw
from opzip.errors import UsageError, did_you_mean
from opzip.model.graph import ABSENT, Tensor
from opzip.ops.record import INDICES
from opzip.ops.table import find_record
from opzip.reference.ranges import is_quantized
from opzip.tensors import DTYPES, FLOATS, INTEGERS, Array, as_array, type_name

Key = str | int  # an input's name, or its position
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Given:
    """What the user says of the inputs."""

    arrays: dict[Key, Array] = field(default_factory=dict)
    shapes: dict[Key, Shape] = field(default_factory=dict)
    seed: int = 0

    @classmethod
    def parse(cls, files: Sequence[str], shapes: Sequence[str], seed: int) -> "Given":
        """A file is FILE.npz, FILE.npy or NAME=FILE.npy, and a shape is 1,8 or NAME=1,8."""
        arrays: dict[Key, Array] = {}
        for text in files:
            name, _, path = ("", "", text) if Path(text).exists() else text.rpartition("=")
            for key, array in _load(Path(path), name or len(arrays)).items():
                if arrays.setdefault(key, array) is not array:
                    raise UsageError(f"--inputs gives the input {key} twice. Leave one out.")
        sides: dict[Key, Shape] = {}
        for position, text in enumerate(shapes):
            name, _, shape = text.rpartition("=")
            if not re.fullmatch(r"\[?\d{1,9}([,x] ?\d{1,9})*\]?", shape):
                raise UsageError(f"--shape takes NAME=SIDES, such as image=1,224,224,3, not {text}.")
            sides[name or position] = tuple(map(int, re.findall(r"\d+", shape)))
        return cls(arrays, sides, seed)

    def check_keys(self, subjects: Sequence[Subject]) -> None:
        """Each must name an input of some model."""
        names = list(dict.fromkeys(name for subject in subjects for name in subject.input_names))
        for key in [*self.arrays, *self.shapes]:
            if all(_position(subject, key) is None for subject in subjects):
                raise UsageError(
                    f"There is no input {key} in {' or '.join(subject.path for subject in subjects)}."
                    f"{did_you_mean(str(key), names)} The inputs are: {', '.join(names) or 'none'}."
                )


def trace_of(subject: Subject, given: Given) -> Trace:
    """Inputs that are not given are drawn again, from a narrower span, while a node refuses them or gives NaN."""
    tensors = [subject.graph.tensors[index] for index in subject.graph.inputs]
    arrays = {_position(subject, key): array for key, array in given.arrays.items()}
    stated = {_position(subject, key): shape for key, shape in given.shapes.items()}
    shapes = [_shape(subject, position, arrays.get(position), stated.get(position)) for position in range(len(tensors))]
    for tensor in (tensor for graph in subject.model.subgraphs for tensor in graph.tensors):
        subject.check_size(tensor.name, tensor.shape)
    drawn = [position for position in range(len(tensors)) if position not in arrays]
    counts = {position: _index_counts(subject, subject.graph.inputs[position]) for position in drawn}
    spans: dict[int, Span] = {p: (0, 1) for p in drawn if "mask" in subject.input_names[p] and _is_whole(tensors[p])}

    def attempt(reals: Span | None) -> Trace:
        inputs = []
        for position, (tensor, shape) in enumerate(zip(tensors, shapes, strict=True)):
            span = spans.get(position, reals if tensor.dtype in FLOATS or is_quantized(tensor) else None)
            if counts.get(position):
                span = 0, counts[position][-1] - 1
            generator = np.random.default_rng([given.seed, position])
            inputs.append(arrays[position] if position in arrays else draw(generator, tensor, shape, span))
        return Trace(subject, inputs, given.seed)

    while True:
        try:
            trace = attempt(None)
            return min(trace, attempt(POSITIVE), key=lambda item: item.has_nan) if trace.has_nan and drawn else trace
        except Refused as refusal:
            feeding = _feeding(subject, refusal.node)
            wide = [left for p, left in counts.items() if len(left) > 1 and subject.graph.inputs[p] in feeding]
            if not wide:
                raise
            max(wide, key=lambda left: left[-1]).pop()


def _index_counts(subject: Subject, index: int) -> list[int]:
    """If the input picks places in other tensors: how many places there may be, in rising order."""
    graph, reached, sides = subject.graph, {index}, set()
    for operator in map(subject.operator, subject.nodes):
        record = find_record(operator.name, operator.is_custom)
        for position, operand in enumerate(operator.inputs):
            is_whole = operand in reached and _is_whole(graph.tensors[operand])
            if is_whole and record and record.role(position) is INDICES:
                others = [graph.tensors[other] for other in operator.inputs + operator.outputs if other != ABSENT]
                sides |= {1, *(side for other in others for side in other.shape if side > 0)}
            elif is_whole or (operand in reached and operator.name == "CAST"):
                reached |= {output for output in operator.outputs if _is_whole(graph.tensors[output])}
    return sorted(sides)


def _feeding(subject: Subject, node: int) -> set[int]:
    """The tensors that the node's operands are computed from."""
    tensors = set(subject.sources[node])
    for earlier in reversed(subject.nodes):
        if earlier < node and tensors.intersection(subject.operator(earlier).outputs):
            tensors.update(subject.sources[earlier])
    return tensors


def _is_whole(tensor: Tensor) -> bool:
    return tensor.dtype in INTEGERS and not is_quantized(tensor)


def _position(subject: Subject, key: Key) -> int | None:
    """A name is the signature's, or else the tensor's."""
    for names in (subject.input_names, [subject.graph.tensors[index].name for index in subject.graph.inputs]):
        if isinstance(key, str) and key in names:
            return names.index(key)
    number = re.fullmatch(r"(?:arr_)?(\d{1,9})", str(key))  # as numpy.savez names what it is given by position
    return int(number[1]) if number and int(number[1]) < len(subject.graph.inputs) else None


def _shape(subject: Subject, position: int, array: Array | None, stated: Shape | None) -> Shape:
    """That of the array, the stated one or the model's. Refuses what the input does not take."""
    tensor = subject.graph.tensors[subject.graph.inputs[position]]
    named = f"The input {subject.input_names[position]} of {subject.path}"
    if tensor.dtype not in DTYPES:
        raise UsageError(f"{named} is a {tensor.dtype}, which has no values to give. Choose another --signature.")
    if array is not None and type_name(array.dtype) != tensor.dtype:
        way = "Quantize it with the input's scale and zero point" if is_quantized(tensor) else "Convert it with astype"
        raise UsageError(f"{named} is {tensor.dtype}, and --inputs gives {type_name(array.dtype)}. {way}.")
    if array is not None and stated not in (None, array.shape):
        raise UsageError(f"{named} has the shape {list(array.shape)} in --inputs, and another in --shape. Drop one.")
    shape = array.shape if array is not None else stated or tuple(side if side >= 0 else 1 for side in tensor.shape)
    allowed = tensor.shape_signature or tensor.shape
    fits = len(shape) == len(allowed) and all(limit in (-1, side) for side, limit in zip(shape, allowed, strict=True))
    if not fits and (allowed or tensor.has_rank):
        free = ", where -1 may be any size" if -1 in allowed else ""
        raise UsageError(f"{named} takes the shape {list(allowed)}{free}, not {list(shape)}.")
    subject.check_size(tensor.name, shape)
    return shape


def _load(path: Path, key: Key) -> dict[Key, Array]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            arrays: dict[Key, Array] = {key: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile):
        arrays = {}
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise UsageError(f"{path} holds no plain arrays. Write it with numpy.save or numpy.savez.")
    return {name: _native(array) for name, array in arrays.items()}


def _native(array: Array) -> Array:
    if array.dtype.kind in "SU":
        return as_array(array, "string")
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
