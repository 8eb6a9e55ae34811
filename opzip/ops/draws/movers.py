"""Operators that move values."""

import math

from opzip.ops.accuracy import Shape
from opzip.ops.draws.site import (
    BOOL,
    FLOAT,
    FLOAT_INT8,
    IMAGE,
    MATRICES,
    NOT_SCALAR,
    REAL,
    Node,
    Site,
    Value,
    any_axis,
    draw,
    with_side,
)

_ALL = (*REAL, *BOOL, "int32")
_UP_TO_4 = range(1, 5)


def _divisors(number: int) -> list[int]:
    return [part for part in range(2, min(number, 9) + 1) if not number % part]


@draw(_ALL, weight=7, aliases=True)
def reshape(site: Site, x: Value) -> Node:
    rank = site.pick(1, 2, 2, 3, 3, 4, 4, 4, 4, 5)
    sides, left = [1] if rank > 3 else [], math.prod(x.shape)
    if x.shape and rank > len(sides) + 1 and site.chance(0.5):
        left //= x.shape[-1]
        last = [x.shape[-1]]
    else:
        last = []
    while len(sides) + len(last) < rank - 1:
        sides.append(site.pick(*_divisors(left) or [1]))
        left //= sides[-1]
    sides += [left, *last]
    if site.chance(0.2):
        sides[site.between(0, rank - 1)] = -1
    return Node([x, site.integers(sides)])


@draw(_ALL, NOT_SCALAR, weight=2, aliases=True)
def squeeze(site: Site, x: Value) -> Node | None:
    ones = tuple([axis for axis, side in enumerate(x.shape) if side == 1])
    return Node([x], {"squeezeDims": site.pick(ones, (site.pick(*ones),))}) if ones else None


@draw(_ALL, range(5), weight=2, aliases=True)
def expand_dims(site: Site, x: Value) -> Node | None:
    if len(x.shape) == 4 and site.chance(0.6):
        return None
    return Node([x, site.integers(site.pick(0, any_axis(site, len(x.shape) + 1)))])


@draw(ranks=range(5), weight=0.7)
def broadcast_to(site: Site, x: Value) -> Node:
    sides = [side if side > 1 else site.between(1, 3) for side in x.shape]
    return Node([x, site.integers([2, *sides] if len(sides) < 4 and tuple(sides) == x.shape else sides)])


@draw((*REAL, *BOOL), MATRICES, weight=4)
def transpose(site: Site, x: Value) -> Node:
    order = site.shuffled(range(len(x.shape)))
    if len(order) == 4 and site.chance(0.6):
        order = site.pick([0, 3, 1, 2], [0, 2, 3, 1], [0, 2, 1, 3], [0, 1, 3, 2])
    return Node([x, site.integers(order[::-1] if order == sorted(order) else order)])


@draw(ranks=NOT_SCALAR, weight=0.7)
def reverse(site: Site, x: Value) -> Node:
    return Node([x, site.integers([site.between(0, len(x.shape) - 1)])])


@draw(FLOAT, MATRICES, weight=0.3)
def reverse_sequence(site: Site, x: Value) -> Node:
    batch, sequence = site.shuffled(range(len(x.shape)))[:2]
    return Node([x, site.indices((x.shape[batch],), x.shape[sequence] + 1)], {"batchDim": batch, "seqDim": sequence})


@draw(FLOAT_INT8, IMAGE, weight=2)
def depth_to_space(_: Site, x: Value) -> Node | None:
    blocks = [block for block in (2, 3) if not x.shape[3] % block**2]
    return Node([x], {"blockSize": blocks[0]}) if blocks else None


@draw(FLOAT_INT8, IMAGE, weight=2)
def space_to_depth(_: Site, x: Value) -> Node | None:
    blocks = _divisors(math.gcd(*x.shape[1:3]))
    return Node([x], {"blockSize": blocks[0]}) if blocks else None


@draw(ranks=(3, 4), weight=0.5)
def space_to_batch(site: Site, x: Value) -> Node:
    block = [2, site.between(1, 2)][: len(x.shape) - 2]
    paddings = [site.shuffled([0, -side % step]) for side, step in zip(x.shape[1:], block, strict=False)]
    return Node([x, site.integers(block), site.integers(paddings)])


@draw(ranks=(3, 4), weight=2)
def batch_to_space(site: Site, x: Value) -> Node | None:
    if x.shape[0] % 2:
        return None
    block = [2, 1 if x.shape[0] % 4 else 2][: len(x.shape) - 2]
    crops = [site.shuffled([0, site.between(0, step - 1)]) for step in block]
    return Node([x, site.integers(block), site.integers(crops)])


def _paddings(site: Site, shape: Shape, widest: list[int]) -> Value:
    """An image mostly grows in height and width alone, which is the padding that compilers fold."""
    axes = (1, 2) if len(shape) == 4 and site.chance(0.75) else site.shuffled(range(len(shape)))[:2]
    margins = [[0, 0] for _ in shape]
    for axis in axes:
        margins[axis] = [min(width, widest[axis]) for width in site.pick((1, 1), (1, 1), (0, 1), (1, 0), (2, 1))]
    return site.integers(margins)


@draw(ranks=NOT_SCALAR, weight=2)
def pad(site: Site, x: Value) -> Node:
    return Node([x, _paddings(site, x.shape, [2] * len(x.shape))])


@draw(ranks=NOT_SCALAR, weight=0.7)
def pad_v2(site: Site, x: Value) -> Node:
    return Node([x, _paddings(site, x.shape, [2] * len(x.shape)), site.constant(x.dtype, (), x.span, x)])


@draw(ranks=_UP_TO_4, weight=0.7)
def mirror_pad(site: Site, x: Value) -> Node:
    repeats_the_edge = site.between(0, 1)
    widest = [side - 1 + repeats_the_edge for side in x.shape]
    return Node([x, _paddings(site, x.shape, widest)], {"mode": repeats_the_edge})


def _twice_along_one(site: Site, x: Value) -> Value:
    return site.integers(with_side((1,) * len(x.shape), any_axis(site, len(x.shape)), 2))


@draw(FLOAT, NOT_SCALAR, weight=0.3)
def dilate(site: Site, x: Value) -> Node:
    return Node([x, _twice_along_one(site, x), site.constant(x.dtype, (), x.span)])


@draw(FLOAT_INT8, NOT_SCALAR, weight=0.7)
def tile(site: Site, x: Value) -> Node:
    return Node([x, _twice_along_one(site, x)])


@draw(ranks=NOT_SCALAR, weight=3)
def concatenation(site: Site, x: Value) -> Node:
    axis = site.pick(len(x.shape) - 1, any_axis(site, len(x.shape)))

    def fits(shape: Shape) -> bool:
        return len(shape) == len(x.shape) and with_side(shape, axis, x.shape[axis]) == x.shape

    shapes = [with_side(x.shape, axis, site.between(1, 3)) for _ in range(site.pick(1, 1, 2))]
    return Node(site.shuffled([x, *(site.operand(x.dtype, s, x.span, x, fits) for s in shapes)]), {"axis": axis})


@draw(ranks=range(5))
def pack(site: Site, x: Value) -> Node:
    layers = site.shuffled([x, site.operand(x.dtype, x.shape, x.span, x)])
    return Node(layers, {"valuesCount": 2, "axis": any_axis(site, len(x.shape) + 1)})


@draw(ranks=NOT_SCALAR)
def unpack(site: Site, x: Value) -> Node | None:
    axis = any_axis(site, len(x.shape))
    count = x.shape[axis]
    return Node([x], {"num": count, "axis": axis}, [None] * count) if count < 4 else None


@draw(ranks=NOT_SCALAR, weight=2)
def split(site: Site, x: Value) -> Node | None:
    axis = any_axis(site, len(x.shape))
    count = min(_divisors(x.shape[axis]), default=4)
    return Node([site.integers(axis), x], {"numSplits": count}, [None] * count) if count < 4 else None


@draw(ranks=NOT_SCALAR)
def split_v(site: Site, x: Value) -> Node | None:
    axis = any_axis(site, len(x.shape))
    if x.shape[axis] < 2:
        return None
    first = site.between(1, x.shape[axis] - 1)
    sizes = site.integers([first, site.pick(-1, x.shape[axis] - first)])
    return Node([x, sizes, site.integers(axis)], {"numSplits": 2}, [None, None])


def _box(site: Site, shape: Shape) -> tuple[list[int], list[int]]:
    """Where it starts, and its sides."""
    sides = [side if side < 2 or site.chance(0.5) else site.between((side + 1) // 2, side - 1) for side in shape]
    return [site.between(0, whole - part) for whole, part in zip(shape, sides, strict=True)], sides


@draw(ranks=NOT_SCALAR, weight=1.5)
def slice_(site: Site, x: Value) -> Node:
    return Node([x, *map(site.integers, _box(site, x.shape))])


@draw(ranks=NOT_SCALAR, weight=1.5)
def strided_slice(site: Site, x: Value) -> Node:
    begin, sides = _box(site, x.shape)
    end, strides = [a + b for a, b in zip(begin, sides, strict=True)], [1] * len(begin)
    axis, kind, masks = site.between(0, len(begin) - 1), site.between(0, 4), {}
    if kind == 0:
        strides[axis] = 2
    elif kind == 1:
        strides[axis], masks = -1, {"beginMask": 1 << axis, "endMask": 1 << axis}
    elif kind == 2:
        end[axis], masks = begin[axis] + 1, {"shrinkAxisMask": 1 << axis}
    return Node([x, *map(site.integers, (begin, end, strides))], masks)


@draw(ranks=NOT_SCALAR, aliases=True)
def dynamic_update_slice(site: Site, x: Value) -> Node | None:
    start, sides = _box(site, x.shape)
    if tuple(sides) == x.shape:
        return None
    return Node([x, site.operand(x.dtype, tuple(sides), x.span, x), site.integers(start)])


@draw(ranks=NOT_SCALAR)
def gather(site: Site, x: Value) -> Node:
    axis = any_axis(site, len(x.shape))
    return Node([x, site.indices(site.pick((2,), (3,), (4,), ()), x.shape[axis])], {"axis": axis})


@draw(ranks=NOT_SCALAR, weight=0.5)
def gather_nd(site: Site, x: Value) -> Node:
    sides = x.shape[: site.between(1, 2)]
    return Node([x, site.integers([[site.between(0, side - 1) for side in sides] for _ in range(3)])])


@draw(FLOAT, NOT_SCALAR, weight=0.3)
def scatter_nd(site: Site, x: Value) -> Node:
    rows = x.shape[0] + 1
    return Node([site.indices((x.shape[0], 1), rows), x, site.integers([rows, *x.shape[1:]])])


@draw(("int32",), range(4), domain=(0, 8), weight=3)
def one_hot(site: Site, x: Value) -> Node:
    on, off = (site.constant("float32", (), span) for span in ((1, 2), (-1, 0)))
    return Node([x, site.integers(int(x.span[1]) + 1), on, off], {"axis": site.pick(-1, 0)})


@draw(("int32",), (1,), domain=(0, 16), weight=10)
def embedding_lookup(site: Site, x: Value) -> Node:
    return Node([x, site.constant("float32", (int(x.span[1]) + 2, site.between(2, 5)), (-2, 2))])


@draw(FLOAT, _UP_TO_4, weight=0.3)
def matrix_diag(_: Site, x: Value) -> Node:
    return Node([x])


@draw(FLOAT_INT8, MATRICES, weight=0.3)
def matrix_set_diag(site: Site, x: Value) -> Node:
    return Node([x, site.operand(x.dtype, (*x.shape[:-2], min(x.shape[-2:])), x.span, x)])
