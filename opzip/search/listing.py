"""A small model as a few lines of text."""

from opzip.coverage.faults import neutral_value
from opzip.model.graph import ABSENT, Model, Operator, Tensor
from opzip.model.options import option_text

_MOST_SPELT_OUT = 8  # elements of a constant


def graph_lines(model: Model) -> list[str]:
    main = model.main
    names = {ABSENT: "none"} | {index: f"x{number}" for number, index in enumerate(main.inputs)}
    lines = [f"{names[index]}: {_form(main.tensors[index])}" for index in main.inputs]
    for operator in main.operators:
        operands = [names.get(index) or _constant(main.tensors[index]) for index in operator.inputs]
        names |= {index: f"t{index}" for index in operator.outputs}
        names |= {index: f"y{main.outputs.index(index)}" for index in operator.outputs if index in main.outputs}
        results = ", ".join(f"{names[index]}: {_form(main.tensors[index])}" for index in operator.outputs)
        line = f"{results} = {operator.name}({', '.join([*operands, *effective_options(operator)])})"
        lines.append(line if operator.origin == ABSENT else f"{line}  # node {operator.origin}")
    return lines


def _form(tensor: Tensor) -> str:
    text = f"{tensor.dtype}[{','.join(map(str, tensor.shape))}]"
    if (scales := tensor.quantization) and len(scales.scale) == 1:
        return f"{text}({scales.scale[0]:.3g}, {scales.zero_point[0]})"
    return text


def _constant(tensor: Tensor) -> str:
    values = tensor.constant()
    if values is not None and values.size <= _MOST_SPELT_OUT and values.dtype.kind == "i" and not tensor.quantization:
        return str(values.tolist()).replace(" ", "")
    return f"const {_form(tensor)}"


def effective_options(operator: Operator) -> list[str]:
    """Those that do something."""
    options = operator.options
    return [
        option_text(name, value)
        for name, value in (options.fields if options else ())
        if options and (name == "padding" or value != neutral_value(options.table, name, value))
    ]
