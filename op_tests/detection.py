"""Non-maximum suppression."""

from typing import Any

import numpy as np

import zip_test_utils as z

# Corners are small whole numbers, so no overlap of random boxes comes within rounding of a threshold such as 0.301.
_BASELINE = {"boxes": [24], "limit": [20], "iou_threshold": [0.301], "score_threshold": [-1.0], "const": [True]}
_GIVEN = {
    "apart": [[0, 0, 2, 2], [0, 2, 2, 4], [5, 5, 6, 6], [1, 1, 3, 3]],  # the first two share only an edge
    "half": [[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6], [0, 0, 2, 3]],  # the first two overlap by exactly 0.5
    "flat": [[0, 0, 2, 2], [1, 1, 1, 4], [5, 5, 6, 6], [0, 0, 2, 3]],  # the second has no area
}
_GRIDS: list[dict[Any, Any]] = [
    {**_BASELINE, "iou_threshold": [0.101, 0.301, 0.701, 1.0], "const": [False, True]},
    {**_BASELINE, "limit": [0, 1, 5, 40], "const": [False, True]},
    {**_BASELINE, "score_threshold": [0.0, 0.5, 2.0]},  # 0 and 0.5 are among the scores, and do not pass
    {**_BASELINE, "boxes": [0, 1, 300]},
    {**_BASELINE, "corners": ["any_order"]},
    {**_BASELINE, "dynamic": [True]},
    {
        ("boxes", "iou_threshold"): [("apart", 0.101), ("half", 0.501), ("apart", 0.0), ("half", 0.5), ("flat", 0.301)],
        "limit": [4],
        "score_threshold": [0.0],
        "const": [True],
    },
]


def _boxes(count: int, any_order: bool) -> z.Array:
    """All different, so that none overlaps another by 1."""
    y, x, height, width = np.unravel_index(np.random.permutation(4900)[:count], (10, 10, 7, 7))
    corners = np.stack([y, x, y + height + 4, x + width + 4], axis=1).reshape(count, 2, 2) - 5
    if any_order:
        corners = np.where(np.random.rand(count, 1, 2) < 0.5, corners, corners[:, ::-1])
    return corners.reshape(count, 4)


def _operands(p: z.Parameters) -> list[z.Operand]:
    count, any_order, dynamic = p["boxes"], bool(p.get("corners")), [0] if p.get("dynamic") else False
    if count in _GIVEN:
        boxes = z.given_operand("boxes", "float32", _GIVEN[count])
        scores = z.given_operand("scores", "float32", [0.9, 0.8, 0.6, 0.7])
    else:
        boxes = z.drawn_operand("boxes", "float32", lambda: _boxes(count, any_order), dynamic=dynamic)
        # No two are equal, since the order of ties is the implementation's choice.
        scores = z.drawn_operand("scores", "float32", lambda: 1 - np.random.permutation(count) / 16, dynamic=dynamic)
    types = {"limit": "int32", "iou_threshold": "float32", "score_threshold": "float32", "sigma": "float32"}
    return [boxes, scores, *(z.given_operand(key, types[key], p[key], const=p["const"]) for key in types if key in p)]


def _suppress(options: z.Options, version: int, grids: list[Any], **claims: Any) -> None:
    def build(p: z.Parameters) -> z.DirectModel:
        scores = [z.result("selected_scores", "float32")] if version == 5 else []
        outputs = [z.result("selected", "int32"), *scores, z.result("count", "int32")]
        return z.single_operator(f"NON_MAX_SUPPRESSION_V{version}", _operands(p), outputs)

    z.make_zip_of_models(
        options,
        grids,
        build,
        constant_output=lambda p: (
            "zeros follow at most one box" if p["boxes"] in (0, 1) or p["score_threshold"] > 1 else None
        ),
        **claims,
    )


@z.register_make_test_function()
def make_non_max_suppression_v4_tests(options: z.Options) -> None:
    """Thresholds and limits that bite and that do not, with flipped, touching and flat boxes."""
    _suppress(options, 4, _GRIDS)


@z.register_make_test_function()
def make_non_max_suppression_v5_tests(options: z.Options) -> None:
    """As non_max_suppression_v4 with the scores, and soft suppression, which lowers and reorders them."""
    # With a sigma, TensorFlow ignores iou_threshold and LiteRT does not. At 1 it makes no difference.
    soft = {**_BASELINE, "iou_threshold": [1.0], "sigma": [0.1, 0.5, 4.0], "score_threshold": [0.01, 0.3]}
    grids = [*({**grid, "sigma": [0.0]} for grid in _GRIDS), {**soft, "const": [False, True]}]
    # A score is the product of an exponential for each box that was selected before it.
    _suppress(options, 5, grids, tolerance=lambda p: z.Tolerance(ulps=64) if p["sigma"] else z.EXACT)
