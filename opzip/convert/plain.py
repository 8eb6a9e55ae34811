"""The plain route: a SavedModel for each case, through the public converter. It takes any graph, slowly."""

import contextvars
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from opzip.cases.declaration import Declaration
from opzip.cases.grid import Parameters
from opzip.cases.options import ExtraConvertOptions, Options
from opzip.convert import private
from opzip.convert.graphs import CaseGraph
from opzip.convert.settings import Converted, ConverterFailure, Settings
from opzip.model.cut import Cutter
from opzip.model.entries import entry_of
from opzip.model.graph import SIGNATURE_KEY, Model
from opzip.model.read import read_model
from opzip.model.write import write_model
from opzip.tensors import Array

# A set's own converter hook stands between `convert_plain` and `convert_saved_model`, and passes on only its arguments.
_current: contextvars.ContextVar[CaseGraph] = contextvars.ContextVar("case")


def convert_plain(case: CaseGraph, declaration: Declaration, parameters: Parameters) -> Converted:
    token = _current.set(case)
    try:
        with tempfile.TemporaryDirectory() as folder:
            with case.session.graph.as_default():
                tf.compat.v1.saved_model.simple_save(case.session.real, folder, case.inputs, case.outputs)
            content, log = declaration.options.tflite_convert_function(
                declaration.options,
                folder,
                [(key, tensor.shape, tensor.dtype) for key, tensor in case.inputs.items()],
                list(case.outputs),
                extra_convert_options=declaration.extra,
                test_params=parameters,
            )
    finally:
        _current.reset(token)
        case.session.close()
    if content is None:
        raise ConverterFailure(log)
    return Converted(*_canonical(bytes(content), case))


def convert_saved_model(
    options: Options,
    saved_model_dir: str,
    input_tensors: Any,
    output_tensors: Any,
    extra_convert_options: ExtraConvertOptions | None = None,
    test_params: Any = None,
) -> tuple[bytes | None, str]:
    """The default `options.tflite_convert_function`: the model, or None and why."""
    case = _current.get()
    float_models: list[bytes] = []

    def calibration() -> Iterator[list[Array]]:
        keys = list(case.inputs)
        order = [keys.index(key) for key in entry_of(read_model(float_models[-1])).input_keys] if float_models else None
        for sample in case.calibration_samples():
            yield [sample[position] for position in order] if order else dict(zip(keys, sample, strict=True))  # type: ignore[misc]

    settings = Settings.of(options, extra_convert_options or ExtraConvertOptions(), test_params or {})
    try:
        open_model = private.from_saved_model if case.session.is_fast else tf.lite.TFLiteConverter.from_saved_model
        converter = open_model(saved_model_dir, [SIGNATURE_KEY])
        settings.configure(converter, calibration)
        private.watch_float_model(converter, float_models.append)
        return converter.convert(), ""
    except Exception as error:
        return None, _diagnosis(str(error).replace(saved_model_dir, "SAVED_MODEL"))


def _canonical(content: bytes, case: CaseGraph) -> tuple[bytes, Model]:
    """The converter's order and names vary from run to run. Its operators, versions and constants are kept."""
    converted = read_model(content)
    inputs = {key: converted.input_keys[key] for key in case.inputs}
    model = Cutter(converted).extract(inputs, {key: converted.output_keys[key] for key in case.outputs})
    table_ids: dict[int, int] = {}  # hashes of names that TensorFlow draws at random
    for operator in model.operators():
        if operator.name == "HASHTABLE" and operator.options:
            number = table_ids.setdefault(operator.option("tableId"), len(table_ids) + 1)
            operator.options = operator.options.replace(tableId=number)
    return write_model(model), model


def _diagnosis(log: str) -> str:
    """The converter's error, less its Python stacks and the numbers that it gives to functions."""
    errors = re.findall(r"error: (?:loc\(.*\): )?(.*)", log)
    return re.sub(r"(_[a-z]+)_\d+\b", r"\1", "\n".join(dict.fromkeys(errors)) or log.strip())[:2000]
