"""Normalization on data and scales that the converter does not choose."""

import numpy as np

import zip_test_utils as z
from op_tests._support.pointwise import zero_point_for


@z.register_make_test_function()
def make_l2_normalization_direct_tests(options: z.Options) -> None:
    """Rows whose squares overflow a narrow sum, and rows that are zero, tiny or one-hot."""
    shapes = [[9, 2], [2, 3, 2, 7], [2, 1, 2, 3, 4], [2, 600]]
    grids = [
        {"dtype": ["int8", "uint8"], "zero_point": [0, 37, -128, 127], "shape": shapes},
        {"dtype": ["int8", "uint8"], "zero_point": [5], "values": ["faint"]},
        {"dtype": ["float32"], "values": ["faint"]},
        {"dtype": ["float32"], "shape": [[2, 1, 2, 3, 4], [2, 3, 1, 2, 3, 2]]},
    ]
    faint = np.array([[0, 0, 0, 0], [0, 1, 0, 0], [-1, 0, 0, 0], [1, -1, 0, 0], [1, 1, -1, 2], [0, 0, 0, -100]])

    def build_model(p: z.Parameters) -> z.DirectModel:
        dtype = p["dtype"]
        shift = zero_point_for(dtype, p.get("zero_point", 0))
        scale, output_scale = (None, None) if dtype == "float32" else (0.037, 2**-7)
        if p.get("values"):
            # The floats' norms lie on both sides of the least divisor, 1e-6.
            x = z.given_operand("x", dtype, faint + shift if scale else faint * 5e-7, scale=scale, zero_point=shift)
        else:
            x = z.random_operand("x", dtype, p["shape"], scale=scale, zero_point=shift)
        y = z.result("y", dtype, scale=output_scale, zero_point=zero_point_for(dtype, 0))
        return z.single_operator(
            "L2_NORMALIZATION",
            [x],
            [y],
            lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True).clip(1e-6),
            z.builtin_options("L2NormOptions"),
        )

    z.make_zip_of_models(options, grids, build_model)


@z.register_make_test_function()
def make_local_response_normalization_direct_tests(options: z.Options) -> None:
    """One large channel, which must not disturb the windows that do not hold it."""

    def build_model(p: z.Parameters) -> z.DirectModel:
        radius = p["radius"]
        x = z.given_operand("x", "float32", [[[[p["first"], 1.1, -0.7, 1.3, 0.9, -1.2, 0.6, 1.4]]]])
        window = abs(np.arange(8) - np.arange(8)[:, None]) <= radius
        chosen = z.builtin_options("LocalResponseNormalizationOptions", radius=radius, bias=1.0, alpha=1.0, beta=0.5)
        return z.single_operator(
            "LOCAL_RESPONSE_NORMALIZATION",
            [x],
            [z.result("y", "float32")],
            lambda x: x / np.sqrt(1 + x**2 @ window),
            chosen,
        )

    wrong = "the optimized kernel's running sum keeps the rounding error of a square that has left the window"
    z.make_zip_of_models(
        options,
        [{"first": [2.0, 1e4], "radius": [1, 2]}],
        build_model,
        litert_wrong=lambda p: wrong if p["first"] > 2 else None,
    )
