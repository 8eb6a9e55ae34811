"""The option objects that a set receives and passes on. Both refuse a name that they do not know."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from opzip.errors import UsageError, did_you_mean


class _RefusesTypos:
    def __setattr__(self, name: str, value: Any) -> None:
        known = [item.name for item in fields(self)]  # type: ignore[arg-type]
        if name not in known:
            raise UsageError(f"{type(self).__name__} has no option {name}.{did_you_mean(name, known)}")
        super().__setattr__(name, value)


@dataclass
class Options(_RefusesTypos):
    """The command line's flags, and converter settings that a set may change before it makes its zip."""

    run_with_flex: bool = False
    mlir_quantizer: bool = False
    save_graphdefs: bool = False
    make_edgetpu_tests: bool = False
    make_tf_ptq_tests: bool = False
    hlo_aware_conversion: bool = False
    make_forward_compat_test: bool = False
    ignore_converter_errors: bool = False
    known_bugs_are_errors: bool = False
    skip_high_dimension_inputs: bool = False
    no_tests_limit: bool = False

    unfold_batchmatmul: bool = False
    disable_batchmatmul_unfold: bool = False  # has no effect
    enable_dynamic_update_slice: bool = False
    experimental_low_bit_qat: bool = False
    experimental_unsafe_single_batch_rank_reduction: bool = False
    expected_ops_in_converted_model: Sequence[str] = field(default_factory=list)
    known_bugs: dict[str, str] = field(default_factory=dict)  # a label pattern, and why the converter fails on it
    tflite_convert_function: Any = None

    _receive: Callable[[Any], None] | None = field(default=None, repr=False)  # takes each of the set's declarations


@dataclass
class ExtraConvertOptions(_RefusesTypos):
    allow_custom_ops: bool = False
    inference_input_type: Any = None
    inference_output_type: Any = None
    # These three have no effect.
    rnn_states: Any = None
    split_tflite_lstm_inputs: Any = None
    drop_control_dependency: Any = None
