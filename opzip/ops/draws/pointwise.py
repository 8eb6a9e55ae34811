"""Operators that work element by element."""

from collections.abc import Collection
from typing import Any

from opzip.ops.accuracy import Shape
from opzip.ops.draws.site import (
    ANYWHERE,
    BOOL,
    FLOAT,
    FLOAT_INT8,
    POSITIVE,
    REAL,
    Draw,
    Node,
    Site,
    Span,
    Value,
    draw,
    fused,
)


def unary(types: Collection[str] = REAL, **more: Any) -> Draw:
    return Draw(lambda _, x: Node([x]), types, **more)


of_floats, of_8_bits, of_any, of_truths = unary(FLOAT, weight=0.5), unary(FLOAT_INT8), unary(), unary(BOOL, weight=2)
common = unary(weight=2, aliases=True)
of_positive = unary(domain=POSITIVE, weight=2)
exp = unary(domain=(-8, 5))


@draw()
def leaky_relu(site: Site, x: Value) -> Node:
    return Node([x], {"alpha": site.pick(0.125, 0.25, 0.5)})


@draw(FLOAT_INT8)
def gelu(site: Site, x: Value) -> Node:
    return Node([x], {"approximate": site.chance(0.5)})


@draw(FLOAT_INT8, range(1, 5))
def prelu(site: Site, x: Value) -> Node:
    shape = site.pick(x.shape[-1:], (*[1] * (len(x.shape) - 2), x.shape[-1]), x.shape[1:] or x.shape)
    return Node([x, site.constant(x.dtype, shape, (0.05, 0.9))])


def broadcasts(a: Shape, b: Shape) -> bool:
    return a == b or all(m == n or m == 1 or n == 1 for m, n in zip(a[::-1], b[::-1], strict=False))


def _beside(site: Site, shape: Shape) -> Shape:
    """One that broadcasts with it, in either direction."""
    kind = site.between(0, 7)
    if kind < 3:
        return shape
    if kind < 6:
        return (shape[-1:], shape[-1:], ())[kind - 3]
    return tuple([site.pick(side, 1) if side > 1 else site.pick(1, 1, 1, 2, 3) for side in shape])


def _second(site: Site, x: Value, span: Span | None = None, shares: bool = False, domain: Span = ANYWHERE) -> Value:
    like = x if shares else None
    if x.span[0] > 0 and not (span or shares) and site.chance(0.5):
        span = x.span[0] / 8, x.span[0] / 2  # so that a difference stays positive
    return site.operand(x.dtype, _beside(site, x.shape), span or x.span, like, lambda s: broadcasts(x.shape, s), domain)


def _either_way(site: Site, x: Value, y: Value) -> list[Value]:
    return [y, x] if site.chance(0.3) else [x, y]


@draw(weight=6, aliases=True)
def add(site: Site, x: Value) -> Node:
    options = fused(site) | ({"potScaleInt16": False} if x.dtype == "int16" else {})
    return Node(_either_way(site, x, _second(site, x)), options)


sub = add.but(weight=2)


@draw(weight=5, aliases=True)
def mul(site: Site, x: Value) -> Node:
    return Node(_either_way(site, x, _second(site, x, (0.25 if x.span[0] > 0 else -2, 2))), fused(site))


@draw(FLOAT)
def div(site: Site, x: Value) -> Node:
    if x.span[0] >= POSITIVE[0] and site.chance(0.5):
        return Node([_second(site, x), x], fused(site))
    return Node([x, _second(site, x, (0.5, 3), domain=POSITIVE)], fused(site))


@draw(FLOAT, range(5), weight=0.3)
def by_positive(site: Site, x: Value) -> Node:
    return Node([x, site.operand(x.dtype, site.pick(x.shape, x.shape[-1:]), (0.3, 1.5), domain=POSITIVE)])


@draw(FLOAT, range(5))
def power(site: Site, x: Value) -> Node:
    if x.span[0] >= POSITIVE[0]:
        return Node([x, _second(site, x, (-1.5, 2), domain=(-3, 3))])
    exponent = site.pick(2, 3)
    return Node([x, site.constant(x.dtype, (), (exponent, exponent))])


@draw(FLOAT, weight=0.3)
def atan2(site: Site, x: Value) -> Node:
    return Node([x, site.operand(x.dtype, x.shape, (0.3, 2), domain=POSITIVE)])


@draw(FLOAT_INT8, range(5))
def squared_difference(site: Site, x: Value) -> Node:
    return Node(_either_way(site, x, _second(site, x)))


@draw()
def extreme(site: Site, x: Value) -> Node:
    return Node(_either_way(site, x, _second(site, x, shares=True)))


@draw(FLOAT, weight=0.5)
def add_n(site: Site, x: Value) -> Node:
    return Node(site.shuffled([x, *(site.operand(x.dtype, x.shape, x.span) for _ in range(site.between(1, 3)))]))


def _compared(site: Site, x: Value, y: Value) -> Node | None:
    if x.tensor.quantization and not 2**-7 < x.tensor.quantization.scale[0] < 1:
        return None  # LiteRT rounds both sides to multiples of 1/256, and aborts on a scale of 1
    return Node(_either_way(site, x, y), results=BOOL)


@draw(FLOAT_INT8, range(5), weight=0.25)
def comparison(site: Site, x: Value) -> Node | None:
    return _compared(site, x, _second(site, x, shares=True))


@draw(FLOAT_INT8, range(1, 5), weight=0.5)
def equality(site: Site, x: Value) -> Node | None:
    """With one of x's own values, since random ones never meet."""
    own = (x.tensor.quantization.dequantize(x.stored) if x.tensor.quantization else x.stored).flat[
        site.between(0, x.stored.size - 1)
    ]
    return _compared(site, x, site.constant(x.dtype, (), (own, own), x))


@draw(BOOL, range(5), weight=2)
def logic(site: Site, x: Value) -> Node:
    return Node(_either_way(site, x, _second(site, x)))


def _condition_and_data(site: Site, x: Value) -> tuple[Value, Value]:
    if x.dtype == "bool":
        return x, site.operand(site.dtype, x.shape, (-2, 2))
    return site.operand("bool", x.shape, (0, 1)), x


@draw((*REAL, *BOOL), range(1, 5), weight=0.7)
def select(site: Site, x: Value) -> Node:
    condition, a = _condition_and_data(site, x)
    return Node([condition, *_either_way(site, a, site.operand(a.dtype, a.shape, a.span, a))])


@draw((*REAL, *BOOL), range(5))
def select_v2(site: Site, x: Value) -> Node:
    condition, a = _condition_and_data(site, x)
    return Node([condition, *_either_way(site, a, _second(site, a, shares=True))])


@draw((*FLOAT, *BOOL, "int32"), weight=0.7)
def cast(site: Site, x: Value) -> Node:
    return Node([x], results=["int32" if x.dtype == "float32" else "float32"])


@draw(weight=1.5)
def quantize(site: Site, x: Value) -> Node | None:
    return None if site.dtype == "float32" else Node([x], results=[site.dtype])


@draw(("int8", "int16"))
def dequantize(_: Site, x: Value) -> Node:
    return Node([x], results=FLOAT)


@draw(FLOAT, weight=0.3)
def fake_quant(site: Site, x: Value) -> Node:
    low, high = site.pick((-1.0, 3.0), (0.0, 6.0), (-2.5, 1.0))
    return Node([x], {"min": low, "max": high, "numBits": site.pick(4, 8)})
