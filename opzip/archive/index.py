"""The records of `index.json`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from opzip.model.graph import Model
from opzip.tensors import Array, Quantization
from opzip.tolerance.compare import Limits, Tolerance

FORMAT_VERSION = 1
INDEX, MANIFEST = "index.json", "manifest.txt"
MODEL_SUFFIX, VALUES_SUFFIX, SCRIPT_SUFFIX = ".bin", ".inputs", "_tests.txt"
LIMITS_SUFFIX = ".limits"
PARTIAL_SUFFIX = ".partial.zip"  # of a partial archive that would otherwise replace a whole one

Confirmation = Literal["confirmed", "unconfirmed", "disputed"]


@dataclass(frozen=True, slots=True)
class TensorInfo:
    name: str  # its key in the model's signature
    dtype: str
    shape: tuple[int, ...]  # of the case's values, to which an input may have to be resized
    quantization: Quantization | None = None
    tolerance: Tolerance | None = None  # outputs only, and not in upstream's archives
    has_limits: bool = False  # whether each element has limits of its own, which the tolerance lies around

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "TensorInfo":
        scales, tolerance = fields["quantization"], fields["tolerance"]
        quantization = scales and Quantization(tuple(scales["scale"]), tuple(scales["zero_point"]), scales["axis"])
        shape = tuple(fields["shape"])
        tolerance = tolerance and Tolerance(**tolerance)
        return cls(fields["name"], fields["dtype"], shape, quantization, tolerance, fields.get("has_limits", False))


@dataclass(frozen=True, slots=True)
class CaseInfo:
    """What is known of a case without opening its members. An archive with no index gives the first four fields."""

    label: str  # SET/SET_key=value,...
    stem: str  # its members' names, less their suffixes
    set_name: str
    parameters: dict[str, str]
    operators: tuple[str, ...] = ()  # the distinct ones, in the model's order
    under_test: tuple[str, ...] = ()
    inputs: tuple[TensorInfo, ...] = ()  # in the model's order, as are the outputs
    outputs: tuple[TensorInfo, ...] = ()
    invocations: int = 1
    expected_from: str = "tensorflow"  # or "definition", "numpy", "litert-reference", "litert-optimized"
    confirmation: Confirmation = "unconfirmed"
    kernels: dict[str, str] = field(default_factory=dict)  # "reference", "optimized", "numpy": "agrees", or how not
    note: str = ""
    digest: str = ""  # of the model and the inputs

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "CaseInfo":
        tensors = {side: tuple(map(TensorInfo.from_json, fields[side])) for side in ("inputs", "outputs")}
        names = {key: tuple(fields[key]) for key in ("operators", "under_test")}
        known = {name: fields[name] for name in cls.__slots__}  # a later release may have added others
        return cls(**{**known, **tensors, **names})


@dataclass(frozen=True, slots=True)
class Invocation:
    """Raw values in the model's order. A case's invocations run one after another on one loaded model."""

    inputs: list[Array]
    outputs: list[Array]
    limits: Sequence[Limits | None] = ()  # for each output, if any has them

    def limits_of(self, position: int) -> Limits | None:
        return self.limits[position] if self.limits else None


@dataclass(frozen=True, slots=True)
class Case:
    """A case with its members read. Its `info` is complete, for upstream's archives too, bar the tolerances."""

    info: CaseInfo
    content: bytes  # the .tflite file
    model: Model
    invocations: list[Invocation]


def keys_in_order(model: Model) -> tuple[list[str], list[str]]:
    """The signature's key for each of the model's inputs, and for each of its outputs."""
    return _keys_of(model.main.inputs, model.input_keys), _keys_of(model.main.outputs, model.output_keys)


def _keys_of(indices: tuple[int, ...], keys: dict[str, int]) -> list[str]:
    unused: dict[int, list[str]] = {}  # two outputs can be one tensor
    for key, index in keys.items():
        unused.setdefault(index, []).append(key)
    return [unused[index].pop(0) if len(unused[index]) > 1 else unused[index][0] for index in indices]


def describe_tensors(model: Model, invocation: Invocation) -> tuple[tuple[TensorInfo, ...], ...]:
    """The inputs and the outputs, with no tolerances."""
    main = model.main
    sides = zip(keys_in_order(model), (main.inputs, main.outputs), (invocation.inputs, invocation.outputs), strict=True)
    return tuple(
        tuple(
            TensorInfo(key, main.tensors[index].dtype, array.shape, main.tensors[index].quantization)
            for key, index, array in zip(*side, strict=True)
        )
        for side in sides
    )


def operators_of(model: Model) -> tuple[str, ...]:
    return tuple(dict.fromkeys(operator.name for operator in model.operators()))


def presumed_under_test(operators: tuple[str, ...]) -> tuple[str, ...]:
    """Where a set does not say: all but the conversions at a quantized model's ends."""
    return tuple(name for name in operators if name not in ("QUANTIZE", "DEQUANTIZE")) or operators
