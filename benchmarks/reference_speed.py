"""Times the reference interpreter beside LiteRT's reference kernels on a 224x224 MobileNetV2, in CPU time.

It fails if the interpreter is slower, if its integers are not LiteRT's to the bit, or if its floats are not close.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it as it loads

import numpy as np

from opzip.model.read import read_model
from opzip.ops.fixed_point import Rounding
from opzip.reference.interpreter import Interpreter
from opzip.runtimes.loaded_model import LoadedModel
from opzip.tensors import Array

SHAPE = (1, 224, 224, 3)
RUNS: list[tuple[str, Rounding | None]] = [("float32", None), ("int8", None), ("int8", "litert")]


def image(seed: int) -> Array:
    """Coarse blocks under noise, so that images still differ once they are pooled."""
    random = np.random.default_rng(seed)
    blocks = random.uniform(-0.7, 0.7, (1, 7, 7, 3)).repeat(32, 1).repeat(32, 2)
    return (blocks + random.uniform(-0.3, 0.3, SHAPE)).astype(np.float32)


def convert(folder: Path) -> None:
    import tensorflow as tf  # it takes seconds, and only the first run needs it

    tf.keras.utils.set_random_seed(0)
    network = tf.keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    # Untrained activations shrink to nothing, unless each normalization has seen some.
    images = [image(seed) for seed in range(1, 9)]
    for layer in network.layers:
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0
    network(np.concatenate(images), training=True)
    fixed = tf.keras.Sequential([tf.keras.Input(batch_shape=SHAPE), network])
    for dtype in ("float32", "int8"):
        converter = tf.lite.TFLiteConverter.from_keras_model(fixed)
        if dtype == "int8":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([each] for each in images)
            converter.inference_input_type = converter.inference_output_type = tf.int8
        (folder / f"mobilenet_v2_{dtype}.tflite").write_bytes(converter.convert())


def fastest(invoke: Callable[[Sequence[Array]], list[Any]], x: Array) -> tuple[float, Array]:
    seconds = []
    for _ in range(3):
        start = time.process_time()
        (y,) = invoke([x])
        seconds.append(time.process_time() - start)
    return min(seconds), y.astype(np.float64)


def measure(folder: Path, dtype: str, rounding: Rounding | None) -> bool:
    content = (folder / f"mobilenet_v2_{dtype}.tflite").read_bytes()
    model, x = read_model(content), image(0)
    if quantization := model.main.tensors[model.main.inputs[0]].quantization:
        x = quantization.quantize(x, dtype)
    theirs, expected = fastest(LoadedModel(content, model.main, "reference").invoke, x)
    ours, actual = fastest(Interpreter(model, rounding).invoke, x)
    difference, spread = np.abs(actual - expected).max(), np.ptp(expected)
    print(
        f"{dtype}, {rounding or 'real values'}: {ours:.3f} s, LiteRT {theirs:.3f} s, {theirs / ours:.1f}x as fast. "
        f"Results span {spread:.3g} and differ by up to {difference:.3g}."
    )
    # Real values round otherwise than an integer kernel, and no bound on that holds across 60 operators.
    allowed = 0 if rounding else 1e-4 * spread if dtype == "float32" else np.inf
    return bool(ours <= theirs and difference <= allowed and len(np.unique(expected)) > 50)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the two models are kept between runs")
    folder = parser.parse_args().folder
    if not all((folder / f"mobilenet_v2_{dtype}.tflite").exists() for dtype, _ in RUNS):
        folder.mkdir(parents=True, exist_ok=True)
        convert(folder)
    met = [measure(folder, *run) for run in RUNS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
