"""Tries the batched route against the plain one, so that a change in TensorFlow's private APIs costs only speed."""

from typing import Any

import numpy as np
import tensorflow as tf

from opzip.cases.declaration import Declaration
from opzip.cases.grid import Grids, Parameters
from opzip.cases.options import Options
from opzip.convert import batched
from opzip.convert.graphs import build_case_graph
from opzip.convert.plain import convert_plain, convert_saved_model
from opzip.convert.recipes import given_tensor
from opzip.convert.settings import Settings


def why_batching_fails() -> str | None:
    declaration = Declaration(Options(tflite_convert_function=convert_saved_model), Grids([]), _build)
    try:
        # Both use ADD, in versions that differ.
        for parameters in map(Parameters, [{"dtype": tf.int32}, {"dtype": tf.float32, "fully_quantize": True}]):
            settings = Settings.of(declaration.options, declaration.extra, parameters)
            fast, slow = (build_case_graph(declaration, parameters, 0, 1, fast) for fast in (True, False))
            neighbour = build_case_graph(declaration, Parameters({"dtype": tf.int64}), 0, 1, True)
            if not batched.can_batch(fast, settings) or not np.array_equal(
                fast.samples[0].outputs, slow.samples[0].outputs
            ):
                return "its kernels give another result than a session"
            cut = list(batched.convert_together([neighbour, fast], settings))[1]
            if cut is None:
                return "its converter refuses a GraphDef"
            public = convert_plain(slow, declaration, parameters).content
            if batched.finish(cut, fast, settings).content != public:
                return "a batched model differs from the public converter's"
        if convert_plain(fast, declaration, parameters).content != public:
            return "a model that is converted alone differs from the public converter's"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _build(parameters: Parameters) -> Any:
    x = given_tensor("x", parameters["dtype"], [[1, -2, 3]])
    y = given_tensor("y", parameters["dtype"], [[5], [7]], const=True)
    return [x], [tf.add(x, y)]
