"""How a case is to be converted. Both routes configure the converter from here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from opzip.cases.options import ExtraConvertOptions, Options
from opzip.convert import private
from opzip.model.graph import Model
from opzip.tensors import type_name

_EXPERIMENTAL = {
    "enable_dynamic_update_slice": "enable_dynamic_update_slice",
    "experimental_low_bit_qat": "low_bit_qat",
    "experimental_unsafe_single_batch_rank_reduction": "unsafe_single_batch_rank_reduction",
}


class ConverterFailure(Exception):
    """The converter refused a case."""


@dataclass(frozen=True)
class Converted:
    content: bytes
    model: Model


@dataclass(frozen=True)
class Settings:
    activations: str | None = None  # "int8" or "int16" for a fully quantized model
    dynamic_range: bool = False
    input_type: str = "float32"
    output_type: str = "float32"
    mlir_quantizer: bool = False
    allow_custom_ops: bool = False
    flex: bool = False
    unfold_batchmatmul: bool = False
    experimental: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: Options, extra: ExtraConvertOptions, parameters: Mapping[str, Any]) -> "Settings":
        quantize, wide, integer_io, dynamic_range = (
            bool(parameters.get(key))
            for key in ("fully_quantize", "quant_16x8", "integer_io", "dynamic_range_quantize")
        )
        activations = ("int16" if wide else "int8") if quantize else None
        ends = ["float32", "float32"]
        if activations:
            usual = "uint8" if options.make_edgetpu_tests else activations if integer_io else "float32"
            ends = [type_name(given or usual) for given in (extra.inference_input_type, extra.inference_output_type)]
        return cls(
            activations,
            dynamic_range and not quantize,
            ends[0],
            ends[1],
            bool(options.mlir_quantizer),
            bool(extra.allow_custom_ops),
            bool(options.run_with_flex),
            bool(options.unfold_batchmatmul),
            tuple(name for option, name in _EXPERIMENTAL.items() if getattr(options, option)),
        )

    def configure(self, converter: Any, calibration: Callable[[], Any]) -> None:
        converter.allow_custom_ops = self.allow_custom_ops
        converter.experimental_new_quantizer = self.mlir_quantizer
        converter.unfold_batchmatmul = self.unfold_batchmatmul
        for name in self.experimental:
            private.set_experimental(converter, name)
        sets = tf.lite.OpsSet
        if self.flex:
            converter.target_spec.supported_ops = {sets.TFLITE_BUILTINS, sets.SELECT_TF_OPS}
        if self.dynamic_range or self.activations:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if self.activations:
            wide = sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
            converter.target_spec.supported_ops = {wide if self.activations == "int16" else sets.TFLITE_BUILTINS_INT8}
            converter.representative_dataset = calibration
            converter.inference_input_type = tf.as_dtype(self.input_type)
            converter.inference_output_type = tf.as_dtype(self.output_type)
