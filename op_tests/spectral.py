"""Fourier transforms of real signals. LiteRT takes only lengths that are powers of two."""

from typing import Any

import numpy as np
import tensorflow as tf

import zip_test_utils as z

# An input as long as the transform, shorter and longer, along each axis by itself and both.
_PLANES = [
    *(([height, width], [height, width]) for height in (1, 2, 4, 16) for width in (2, 4, 8, 32)),
    *(([height, width], [4, 8]) for height in (1, 3, 4, 7) for width in (5, 8, 11) if (height, width) != (4, 8)),
    ([3, 8, 4], [8, 4]),
    ([3, 5, 9], [8, 8]),
    ([2, 3, 6, 3], [4, 4]),
    ([2, 1, 3, 2, 8], [2, 8]),
    ([64, 32], [64, 32]),
]


def _transforms(options: z.Options, grids: list[Any], transform: Any) -> None:
    def build(p: z.Parameters) -> z.Graph:
        x = z.random_tensor("x", tf.float32, p["shape"], dynamic=p.get("dynamic", False))
        return [x], [transform(x, p)]

    z.make_zip_of_tests(options, grids, build, expected_ops=["RFFT2D"])


@z.register_make_test_function()
def make_rfft_tests(options: z.Options) -> None:
    """Signals that are padded, cut or taken whole, in batches of every rank."""
    lengths = [([2**power], 2**power) for power in range(1, 12)]
    grids = [
        {("shape", "fft_length"): lengths},
        {"shape": [[13], [1, 16], [5, 21], [2, 3, 7], [2, 1, 3, 16]], "fft_length": [4, 16, 64]},
        {"shape": [[3, 32]], "fft_length": [None, 16, 64], "dynamic": [False, [0]]},
    ]
    _transforms(options, grids, lambda x, p: tf.signal.rfft(x, p["fft_length"] and [p["fft_length"]]))


@z.register_make_test_function()
def make_rfft2d_tests(options: z.Options) -> None:
    """Planes that are padded, cut or taken whole along each axis."""
    grids = [
        {("shape", "fft_length"): _PLANES},
        {"shape": [[3, 4, 16]], "fft_length": [None, [8, 8]], "dynamic": [False, [0]]},
    ]
    _transforms(options, grids, lambda x, p: tf.signal.rfft2d(x, p["fft_length"]))


@z.register_make_test_function()
def make_rfft2d_direct_tests(options: z.Options) -> None:
    """The kernel's own padding, for which the converter writes a PAD, and lengths that are fed."""
    sizes = [(shape, lengths) for shape, lengths in _PLANES if shape[-2:] != lengths]

    def build(p: z.Parameters) -> z.DirectModel:
        lengths = z.given_operand("fft_length", "int32", p["fft_length"], const=p["const"])
        inputs = [z.random_operand("x", "float32", p["shape"]), lengths]
        return z.single_operator("RFFT2D", inputs, [z.result("y", "complex64")])

    grids = [{("shape", "fft_length"): sizes, "const": [True]}, {("shape", "fft_length"): sizes[-4:], "const": [False]}]
    z.make_zip_of_models(options, grids, build)


@z.register_make_test_function()
def make_stft_tests(options: z.Options) -> None:
    """Frames that overlap, touch or leave gaps, with each window, and with the signal's end dropped or padded."""
    framing = "frame_length", "frame_step", "fft_length"
    framings = [(8, 8, 8), (8, 3, 8), (8, 11, 16), (12, 4, None), (5, 1, 8), (16, 6, 8), (50, 7, 64)]
    grids = [
        {"shape": [[50], [2, 53], [2, 1, 61]], framing: framings, "window": ["hann"], "pad_end": [False]},
        {"shape": [[2, 45]], framing: framings[1:4], "window": ["hann", "hamming", None], "pad_end": [True]},
        # 25 ms of speech at 16 kHz, every 10 ms.
        {"shape": [[1, 900]], framing: [(400, 160, 512)], "window": ["hann"], "pad_end": [False]},
    ]

    def stft(x: tf.Tensor, p: z.Parameters) -> tf.Tensor:
        window = p["window"] and getattr(tf.signal, f"{p['window']}_window")
        return tf.signal.stft(x, *(p[key] for key in framing), window_fn=window, pad_end=p["pad_end"])

    _transforms(options, grids, stft)


@z.register_make_test_function()
def make_irfft2d_tests(options: z.Options) -> None:
    """The custom op IRFFT2D, on spectra of real planes: what it makes of any other is the implementation's choice."""
    sizes = [([height, width], [height, width]) for height in (1, 2, 8) for width in (2, 4, 16)]
    sizes += [([3, 4, 8], [4, 8]), ([2, 3, 4, 4], [4, 4]), ([2, 1, 2, 2, 8], [2, 8]), ([32, 16], [32, 16])]
    grids = [
        {("shape", "fft_length"): sizes, "const": [True]},
        {"shape": [[2, 4, 8]], "fft_length": [[4, 8]], "const": [False, True]},
    ]

    def build(p: z.Parameters) -> z.Graph:
        spectrum = z.drawn_tensor(
            "spectrum", tf.complex64, lambda: np.fft.rfft2(z.random_values(tf.float32, p["shape"]))
        )
        lengths = z.given_tensor("fft_length", tf.int32, p["fft_length"], const=p["const"])
        return [spectrum, lengths], [tf.raw_ops.IRFFT2D(input=spectrum, fft_length=lengths)]

    z.make_zip_of_tests(
        options,
        grids,
        build,
        extra_convert_options=z.ExtraConvertOptions(allow_custom_ops=True),
        expected_ops=["IRFFT2D"],
        # The plane's values are under 4, and each of up to 9 stages rounds at that size.
        tolerance=z.Tolerance(absolute=9 * 4 * 2**-23),
    )
