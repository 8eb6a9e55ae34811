"""Operators that work along an axis."""

from opzip.ops.draws.site import BOOL, FLOAT, FLOAT_INT8, NOT_SCALAR, Node, Site, Value, any_axis, draw


@draw(ranks=NOT_SCALAR)
def reduction(site: Site, x: Value) -> Node:
    rank = len(x.shape)
    axes = [1, 2] if rank == 4 and site.chance(0.4) else [site.pick(-1, rank - 1, any_axis(site, rank))]
    return Node([x, site.integers(axes)], {"keepDims": site.chance(0.65)})


mean = reduction.but(weight=2)
product = reduction.but(types=FLOAT, weight=0.3)
of_truths = reduction.but(types=BOOL)


@draw(FLOAT_INT8, NOT_SCALAR, weight=0.5)
def search(site: Site, x: Value) -> Node:
    int32 = 2  # in the schema's TensorType
    return Node([x, site.integers(any_axis(site, len(x.shape)))], {"outputType": int32}, ["int32"])


@draw(FLOAT_INT8, NOT_SCALAR, weight=0.3)
def top_k(site: Site, x: Value) -> Node:
    return Node([x, site.integers(site.between(1, min(3, x.shape[-1])))], results=[None, "int32"])


@draw(FLOAT, NOT_SCALAR, weight=0.5)
def cumsum(site: Site, x: Value) -> Node:
    options = {"exclusive": site.chance(0.3), "reverse": site.chance(0.3)}
    return Node([x, site.integers(any_axis(site, len(x.shape)))], options)


def _segment_ids(site: Site, x: Value) -> list[int]:
    """Every segment has a row."""
    count = site.between(1, x.shape[0])
    return [row % count for row in range(x.shape[0])]


@draw(FLOAT, NOT_SCALAR, weight=0.15)
def sorted_segments(site: Site, x: Value) -> Node:
    return Node([x, site.integers(sorted(_segment_ids(site, x)))])


@draw(FLOAT, NOT_SCALAR, weight=0.15)
def segments(site: Site, x: Value) -> Node:
    ids = site.shuffled(_segment_ids(site, x))
    return Node([x, site.integers(ids), site.integers(max(ids) + 1)])
