"""Gives a quantized model integer inputs and outputs, in place of the floats at its ends."""

from dataclasses import replace

from opzip.model.graph import Operator, Subgraph, Tensor


def with_integer_ends(main: Subgraph, input_type: str, output_type: str) -> None:
    """Edits in place, and leaves the tensors that are no longer used. An end that is not quantized stays as it is."""
    for operator in list(main.operators):
        source, target = operator.inputs[0] if operator.inputs else -1, operator.outputs[0] if operator.outputs else -1
        if operator.name == "QUANTIZE" and input_type != "float32" and source in main.inputs:
            if main.tensors[source].dtype == "float32":
                main.inputs = _retype(main, operator, main.inputs, source, target, input_type)
        elif operator.name == "DEQUANTIZE" and output_type != "float32" and target in main.outputs:
            main.outputs = _retype(main, operator, main.outputs, target, source, output_type)


def _retype(
    main: Subgraph, operator: Operator, ends: tuple[int, ...], end: int, inner: int, dtype: str
) -> tuple[int, ...]:
    inside = main.tensors[inner]
    if dtype == inside.dtype:
        main.operators.remove(operator)
        return tuple(inner if index == end else index for index in ends)
    if (dtype, inside.dtype) != ("uint8", "int8"):
        raise ValueError(f"a model that works in {inside.dtype} cannot have {dtype} at its ends")
    main.tensors[end] = _as_uint8(inside)
    operator.name, operator.options = "QUANTIZE", None
    operator.version = next((other.version for other in main.operators if other.name == "QUANTIZE"), 1)
    return ends


def _as_uint8(tensor: Tensor) -> Tensor:
    assert tensor.quantization is not None
    zero_point = (tensor.quantization.zero_point[0] + 128,)
    return replace(tensor, dtype="uint8", quantization=replace(tensor.quantization, zero_point=zero_point))
