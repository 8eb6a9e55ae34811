"""What a set declares: its grids, how a case is built, and what must hold of each."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from opzip.cases.claims import Claims, checked_claim
from opzip.cases.grid import OMITTED, Grids, Parameters
from opzip.cases.options import ExtraConvertOptions, Options
from opzip.errors import UsageError, did_you_mean

_CLAIM_NAMES = [claim.name for claim in fields(Claims)]


@dataclass(frozen=True)
class Declaration:
    """One call of `make_zip_of_tests` or `make_zip_of_models`."""

    options: Options
    grids: Grids
    build: Callable[[Parameters], Any]
    is_direct: bool = False
    make_test_inputs: Callable[..., Any] | None = None
    extra: ExtraConvertOptions = field(default_factory=ExtraConvertOptions)
    use_frozen_graph: bool = False
    expected_tf_failures: int = 0
    definition: Callable[..., Any] | None = None
    op_registerers: Sequence[Any] = ()
    claims: dict[str, Any] = field(default_factory=dict)

    def claims_for(self, parameters: Parameters) -> Claims:
        values = {
            name: checked_claim(name, claim(parameters)) if callable(claim) else claim
            for name, claim in self.claims.items()
        }
        if extra_ops := list(self.options.expected_ops_in_converted_model or ()):
            values["expected_ops"] = [*(values.get("expected_ops") or ()), *extra_ops]
        return Claims(**{name: value for name, value in values.items() if value is not None})


def make_zip_of_tests(
    options: Options,
    test_parameters: Any,
    make_graph: Callable[[Parameters], Any],
    make_test_inputs: Callable[..., Any] | None = None,
    extra_convert_options: ExtraConvertOptions | None = None,
    use_frozen_graph: bool = False,
    expected_tf_failures: int = 0,
    *,
    extra_toco_options: ExtraConvertOptions | None = None,
    definition: Callable[..., Any] | None = None,
    op_registerers: Sequence[Any] = (),
    **claims: Any,
) -> None:
    """Makes a case of each grid point: `make_graph(parameters)` gives a TensorFlow graph's (inputs, outputs).

    `definition(parameters, inputs, custom_options)` is a NumPy opinion on the outputs, which TensorFlow's must match.
    `claims` are the fields of `Claims`.
    """
    _declare(
        options,
        test_parameters,
        make_graph,
        claims,
        make_test_inputs=make_test_inputs,
        extra=extra_convert_options or extra_toco_options or ExtraConvertOptions(),
        use_frozen_graph=use_frozen_graph,
        expected_tf_failures=expected_tf_failures,
        definition=definition,
        op_registerers=op_registerers,
    )


def make_zip_of_models(
    options: Options,
    test_parameters: Any,
    build_model: Callable[[Parameters], Any],
    *,
    op_registerers: Sequence[Any] = (),
    **claims: Any,
) -> None:
    """Makes a case of each grid point with no converter: `build_model(parameters)` gives a `DirectModel`."""
    _declare(options, test_parameters, build_model, claims, is_direct=True, op_registerers=op_registerers)


def _declare(options: Options, test_parameters: Any, build: Any, claims: dict[str, Any], **details: Any) -> None:
    if not isinstance(options, Options) or options._receive is None:
        raise UsageError("The first argument must be the `options` that the set's function was given.")
    for name in claims:
        if name not in _CLAIM_NAMES:
            nearest = did_you_mean(name, [*_CLAIM_NAMES, *details])
            raise UsageError(f"There is no argument {name}.{nearest}")
    claims = {name: claim if callable(claim) else checked_claim(name, claim) for name, claim in claims.items()}
    grids = Grids(test_parameters)
    if options.make_tf_ptq_tests or options.hlo_aware_conversion:
        grids.keep_for_tf_ptq()
    options._receive(Declaration(copy.copy(options), grids, build, claims=claims, **details))


_MODES = {
    "float": (OMITTED, OMITTED, OMITTED, OMITTED),
    "dynamic": (OMITTED, OMITTED, OMITTED, True),
    "int8": (True, OMITTED, OMITTED, OMITTED),
    "int8_io": (True, OMITTED, True, OMITTED),
    "16x8": (True, True, OMITTED, OMITTED),
    "16x8_io": (True, True, True, OMITTED),
}


def quantized(*modes: str) -> dict[Any, list[Any]]:
    """An axis over ways to convert, to unpack into a grid: `{**quantized("int8", "16x8_io"), "shape": ...}`."""
    for mode in modes:
        if mode not in _MODES:
            raise UsageError(f"There is no quantization mode {mode}. Choose from {', '.join(_MODES)}.")
    return {("fully_quantize", "quant_16x8", "integer_io", "dynamic_range_quantize"): [_MODES[mode] for mode in modes]}
