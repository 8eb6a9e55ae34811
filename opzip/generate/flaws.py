"""What makes a case not worth having. The catalogue is held to these checks, and other op files are under --strict."""

from collections.abc import Iterator

import numpy as np

from opzip.archive.index import Invocation
from opzip.cases.claims import Claims
from opzip.generate.confirm import AGREES, NUMPY, Expectation
from opzip.tensors import Array
from opzip.tolerance.compare import Tolerance

# A hundredth of upstream's tolerance.
_WIDEST_RELATIVE, _WIDEST_ABSOLUTE = 1e-4, 1e-6


def missing_claims(expectation: Expectation, claims: Claims) -> Iterator[str]:
    if claims.expected_ops is None:
        yield "the set does not state its expected_ops"
    if expectation.confirmation == "disputed" and not claims.disputed:
        yield f"disputed, and the set gives no reason: {expectation.note}"
    elif (opinion := expectation.opinions[NUMPY]) != AGREES and not (claims.disputed or opinion.startswith("has no")):
        yield f"the reference interpreter does not agree: {opinion}"


def flaws_of_data(expectation: Expectation, claims: Claims, beyond_spec: bool) -> Iterator[str]:
    """Those that an unlucky draw can cause. A dispute is never one: drawing again would hide a defect."""
    for what in () if beyond_spec else expectation.unspecified:
        yield f"right kernels differ on {what}; change the data, or put beyond_spec=True in the grid"
    for position, tolerance in enumerate(expectation.tolerances):
        arrays = [invocation.outputs[position] for invocation in expectation.invocations]
        if not claims.constant_output and all(map(_is_constant, arrays)):
            yield f"output {position} is {arrays[0].flat[0]} throughout; change the data, or declare constant_output"
        if _is_too_wide(tolerance, expectation.invocations[0], position):
            yield f"output {position} has a wide tolerance and no reason for it: {tolerance}"


def _is_constant(array: Array) -> bool:
    if array.size and array.dtype.kind in "fc" and np.isnan(array).all():
        return True
    return array.size > 1 and bool((array == array.flat[0]).all())


def _is_too_wide(tolerance: Tolerance, invocation: Invocation, position: int) -> bool:
    output, inputs, limits = invocation.outputs[position], invocation.inputs, invocation.limits_of(position)
    if tolerance.reason or output.dtype != np.float32 or tolerance.step or tolerance.absolute + tolerance.ulps == 0:
        return False
    if tolerance.absolute <= _WIDEST_ABSOLUTE / 2 and tolerance.ulps <= 400:
        return False
    # One element may cancel to nothing, so the measure is the size that the case's values typically have.
    sizes = (
        np.abs(array[np.isfinite(array) & (array != 0)]) for array in [output, *inputs] if array.dtype == np.float32
    )
    typical = max(
        (np.partition(size, size.size // 2)[size.size // 2] for size in sizes if size.size), default=np.float32(0)
    )
    reach = tolerance.bound(np.asarray(typical))
    if limits and (is_finite := np.isfinite(output)).any():  # the tolerance lies around the widest of them
        reach = min(reach, np.median(limits.high[is_finite] - limits.low[is_finite]) / 2)
    return bool(reach > max(_WIDEST_RELATIVE * typical, _WIDEST_ABSOLUTE))
