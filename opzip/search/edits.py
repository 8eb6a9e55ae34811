"""Smaller and plainer versions of a case. Many are not valid models: those raise Unfit, or a runtime refuses them."""

import copy
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opzip.coverage.faults import neutral_value
from opzip.model.cut import Cutter
from opzip.model.graph import ABSENT, Model, Operator, Subgraph, Tensor
from opzip.model.options import OptionsTable
from opzip.ops.record import SHAPE
from opzip.ops.table import NoRecord, record_of
from opzip.ops.versions import UNSET_VERSION, give_versions
from opzip.reference.interpreter import INVALID_OPERANDS, Interpreter, Step
from opzip.search.expected import Expected, Unfit
from opzip.tensors import Array, to_raw

Draft = tuple[Model, list[Array]]  # with its inputs
Edit = Callable[[], Draft]
# What may stand in for a float operator whose own work plays no part in a failure, plainest first. Many runtimes
# compute the second and the third in place, and make the last a view.
_STAND_INS = {"NEG": 1, "TANH": 1, "ADD": 2, "RESHAPE": 1}


def keeping(expected: Expected, positions: Collection[int]) -> Draft:
    """Only these operators. What the others gave them is fed, and what only the others read is an output."""
    main = expected.model.main
    kept = [operator for position, operator in enumerate(main.operators) if position in positions]
    written = [index for operator in kept for index in operator.outputs]
    read = dict.fromkeys(index for operator in kept for index in operator.inputs)
    values = _values(expected)
    inputs = [index for index in read if index in values and index not in written]
    outputs = [index for index in written if index in main.outputs or index not in read]
    return _cut(expected.model, {index: values[index] for index in inputs}, outputs)


def fewer_operators(expected: Expected) -> Iterator[Edit]:
    """Each operator alone if there are few; then without ever shorter runs of them; then around each."""
    main = expected.model.main
    everything = range(len(main.operators))
    length = len(everything) // 2
    while length:
        for start in reversed(range(0, len(everything), length)):
            yield partial(keeping, expected, {*everything} - {*range(start, start + length)})
        length //= 2
    for position, operator in enumerate(main.operators if len(everything) > 1 else ()):
        if len(operator.outputs) == 1:
            result = main.tensors[operator.outputs[0]]
            for index in dict.fromkeys(operator.inputs):
                if index != ABSENT and _form(main.tensors[index]) == _form(result) and not main.tensors[index].data:
                    yield partial(_bypassing, expected, position, index)
    for index in main.outputs if len(main.outputs) > 1 else ():
        yield partial(_cut, expected.model, _fed(expected), [other for other in main.outputs if other != index])


def plainer_operators(expected: Expected) -> Iterator[Edit]:
    main, names = expected.model.main, list(_STAND_INS)
    for position, operator in enumerate(main.operators if len(main.operators) > 1 else ()):
        result = main.tensors[operator.outputs[0]]
        if len(operator.outputs) > 1 or result.dtype != "float32":
            continue
        operands = [index for index in operator.inputs if index != ABSENT and main.tensors[index].dtype == "float32"]
        operands.sort(key=lambda index: bool(main.tensors[index].data))
        for name in names[: names.index(operator.name) if operator.name in names else None]:
            if len(operands) >= _STAND_INS[name]:
                yield partial(_standing_in, expected, position, name, operands[: _STAND_INS[name]])


def smaller_shapes(expected: Expected) -> Iterator[Edit]:
    """A side shrinks in all the tensors that have it: on any axis, or on one counted from the last."""
    shapes = [expected.model.main.tensors[index].shape for index in _sized(expected.model.main)]
    places = {(side, axis - len(shape)) for shape in shapes for axis, side in enumerate(shape) if side > 1}
    for side, axis in sorted({*((side, 0) for side, _ in places), *places}, reverse=True):
        for new in sorted({1, side // 2, side - 1}):
            yield partial(_resized, expected, side, new, axis)


def plainer_options(expected: Expected) -> Iterator[Edit]:
    for position, operator in enumerate(expected.model.main.operators):
        if options := operator.options:
            for name, value in options.fields:
                if name not in options.subgraph_references() and value != (
                    plain := neutral_value(options.table, name, value)
                ):
                    yield partial(_with_options, expected, position, options.replace(**{name: plain}))


def _values(expected: Expected) -> dict[int, Any]:
    """Of each tensor of the main subgraph that is fed or written."""
    values = _fed(expected)

    def watch(step: Step) -> None:
        if step.op.graph is expected.model.main:
            values.update(zip(step.op.operator.outputs, step.stored, strict=True))

    _run(expected.model, expected.invocation.inputs, watch)
    return values


def _run(model: Model, inputs: list[Array], watch: Callable[[Step], None]) -> None:
    try:
        Interpreter(model, watch=watch).invoke(inputs)
    except (NoRecord, NotImplementedError, *INVALID_OPERANDS) as error:
        raise Unfit(str(error)) from None


def _fed(expected: Expected) -> dict[int, Any]:
    return dict(zip(expected.model.main.inputs, expected.invocation.inputs, strict=True))


def _form(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.quantization


def _cut(model: Model, fed: dict[int, Array], outputs: list[int]) -> Draft:
    """Operators keep their order, on which a memory plan depends. An input that nothing reads any more goes."""
    if not outputs:
        raise Unfit("it has no result")
    named = {f"y{number}": index for number, index in enumerate(dict.fromkeys(outputs))}
    try:
        part = Cutter(model, keeps_order=True).extract({f"x{n}": index for n, index in enumerate(fed)}, named)
    except ValueError as error:
        raise Unfit(str(error)) from None
    used = {index for operator in part.main.operators for index in operator.inputs}
    if unread := [index for index, inner in zip(fed, part.main.inputs, strict=True) if inner not in used]:
        return _cut(model, {index: array for index, array in fed.items() if index not in unread}, outputs)
    if not fed:
        raise Unfit("it has no input")
    return part, list(fed.values())


def _copied(expected: Expected) -> Model:
    model = copy.copy(expected.model)
    main = model.main
    tensors, operators = list(map(copy.copy, main.tensors)), list(map(copy.copy, main.operators))
    model.subgraphs = [replace(main, tensors=tensors, operators=operators), *model.subgraphs[1:]]
    return model


def _bypassing(expected: Expected, position: int, operand: int) -> Draft:
    model = _copied(expected)
    (result,) = model.main.operators.pop(position).outputs
    for operator in model.main.operators:
        operator.inputs = tuple(operand if index == result else index for index in operator.inputs)
    outputs = [operand if index == result else index for index in model.main.outputs]
    return _cut(model, _fed(expected), [index for index in outputs if index not in model.main.inputs])


def _standing_in(expected: Expected, position: int, name: str, operands: list[int]) -> Draft:
    model = _copied(expected)
    main = model.main
    outputs = main.operators[position].outputs
    if name == "RESHAPE":
        sides = np.array(main.tensors[outputs[0]].shape, np.int32)
        operands = [*operands, len(main.tensors)]
        main.tensors.append(Tensor("shape", "int32", sides.shape, to_raw(sides)))
    main.operators[position] = operator = Operator(name, tuple(operands), outputs)
    operator.options = OptionsTable.of("AddOptions") if name == "ADD" else None
    return _settled(model, _fed(expected))


def _with_options(expected: Expected, position: int, options: OptionsTable) -> Draft:
    model = _copied(expected)
    model.main.operators[position].options = options
    return _settled(model, _fed(expected))


def _sized(main: Subgraph) -> list[int]:
    """The inputs and constants whose shapes give all the others."""
    sizes = _holding_sizes(main)
    return [i for i, tensor in enumerate(main.tensors) if (tensor.data or i in main.inputs) and i not in sizes]


def _holding_sizes(main: Subgraph) -> set[int]:
    return {
        index
        for operator in main.operators
        for position, index in enumerate(operator.inputs)
        if index != ABSENT and record_of(operator).role(position) is SHAPE
    }


def _resized(expected: Expected, side: int, new: int, axis: int) -> Draft:
    """An `axis` of 0 stands for every one."""
    model, fed = _copied(expected), _fed(expected)
    main = model.main
    for index in _sized(main):
        tensor = main.tensors[index]
        array = fed.get(index, tensor.constant())
        if tensor.sparsity or tensor.blockwise or array is None:
            raise Unfit("its weights are not stored plainly")
        chosen = [has == side and axis in (0, at - array.ndim) for at, has in enumerate(array.shape)]
        array = np.ascontiguousarray(array[tuple(slice(new if cuts else None) for cuts in chosen)]).reshape(
            [new if cuts else has for cuts, has in zip(chosen, array.shape, strict=True)]
        )
        tensor.shape, tensor.shape_signature = array.shape, None
        if (scales := tensor.quantization) and len(scales.scale) > 1 and chosen[scales.axis if array.ndim > 1 else 0]:
            tensor.quantization = replace(scales, scale=scales.scale[:new], zero_point=scales.zero_point[:new])
        if index in fed:
            fed[index] = array
        else:
            tensor.data = to_raw(array)
    try:
        return _settled(model, fed)
    except Unfit:  # an operator may spell the side out
        for index in _holding_sizes(main):
            if (sizes := main.tensors[index].constant()) is not None:
                main.tensors[index].data = to_raw(np.where(sizes == side, new, sizes).astype(sizes.dtype))
        return _settled(model, fed)


def _settled(model: Model, fed: dict[int, Array]) -> Draft:
    """With the shapes and versions that follow from an edit."""

    def watch(step: Step) -> None:
        if step.op.graph is model.main:
            step.op.operator.version = step.op.operator.version if step.record.custom else UNSET_VERSION
            for tensor, stored in zip(step.op.outputs, step.stored, strict=True):
                if not np.size(stored) and all(tensor.shape):
                    raise Unfit("a result is empty")
                tensor.shape, tensor.shape_signature = np.shape(stored), None

    _run(model, [fed[index] for index in model.main.inputs], watch)
    give_versions(model)
    return _cut(model, fed, list(model.main.outputs))
