"""Which nodes are tried together, and which parts are alike."""

from collections.abc import Hashable, Iterator

from opzip.dissect.estimate import decides
from opzip.dissect.subject import Part, Subject
from opzip.dissect.trace import Trace
from opzip.model.graph import ABSENT, Tensor
from opzip.tensors import INTEGERS

_STRETCH = 16  # nodes
_LARGEST_STEERING = 64  # bytes of a constant that holds axes, paddings or a shape


def computed_nodes(trace: Trace) -> list[int]:
    """Those that the reference computes, and whose result a case can hold."""
    subject = trace.subject
    return [node for node in subject.nodes if node not in trace.skipped and subject.part([node]).outputs]


def singles(trace: Trace) -> list[Part]:
    return [trace.subject.part([node]) for node in computed_nodes(trace)]


def windows(trace: Trace) -> list[Part]:
    """Each node with each that feeds it, and with the two latest that lead to it."""
    subject, nodes = trace.subject, computed_nodes(trace)
    usable = set(nodes)

    def ending_at(node: int) -> Iterator[tuple[int, ...]]:
        feeders = usable.intersection(subject.feeders(node))
        yield from ((feeder, node) for feeder in sorted(feeders))
        if feeders and (earlier := (feeders | usable.intersection(subject.feeders(max(feeders)))) - {max(feeders)}):
            yield max(earlier), max(feeders), node

    return [subject.part(window) for node in nodes for window in ending_at(node)]


def stretches(trace: Trace, without: set[int]) -> list[Part]:
    """Overlapping runs of nodes in the model's order, for faults of memory plans and of wider fusions."""
    subject = trace.subject
    nodes = [
        node
        for node in computed_nodes(trace)
        if node not in without and not decides(subject.operator(node), subject.graph)
    ]
    starts = range(0, max(1, len(nodes) - _STRETCH // 2), _STRETCH // 2)
    return [subject.part(nodes[start : start + _STRETCH]) for start in starts if len(nodes) > 1]


def one_triple_of_each_kind(trace: Trace, parts: list[Part]) -> list[Part]:
    """Of the windows of three nodes that differ only in their sizes and scales, keeps the one with the least data."""
    triples = sorted((part for part in parts if len(part.nodes) > 2), key=trace.elements, reverse=True)
    kept = set({kind_of(trace.subject, part): part for part in triples}.values())
    return [part for part in parts if len(part.nodes) <= 2 or part in kept]


def kind_of(subject: Subject, part: Part) -> Hashable:
    """Equal for parts of the same operators, types and options."""
    tensors = subject.graph.tensors
    return tuple(
        (op.name, op.options, op.custom_options, *(index != ABSENT and tensors[index].dtype for index in op.inputs))
        for op in map(subject.operator, part.nodes)
    )


def form_of(trace: Trace, part: Part) -> Hashable:
    """Equal for parts that differ only in their weights, their names and their place."""
    subject, numbers = trace.subject, {ABSENT: ABSENT}

    def tensor_form(index: int) -> Hashable:
        if index in numbers:
            return numbers[index]
        numbers[index] = len(numbers)
        tensor = subject.graph.tensors[index]
        unpacker = subject.unpacked.get(index)
        packed = unpacker and (unpacker.name, *map(tensor_form, unpacker.inputs))
        kind = tensor.dtype, tensor.quantization, tensor.sparsity is None, index in part.outputs
        return kind, trace.shapes.get(index, tensor.shape), _steering(tensor), packed

    return tuple(
        (op.name, op.options, op.custom_options, op.version, *map(tensor_form, op.inputs + op.outputs))
        + ((id(subject),) if op.called() else ())
        for op in map(subject.operator, part.nodes)
    )


def _steering(tensor: Tensor) -> bytes | bool:
    is_steering = tensor.dtype in INTEGERS and not tensor.quantization and len(tensor.data or b"") <= _LARGEST_STEERING
    return (tensor.data or False) if is_steering else tensor.data is not None
