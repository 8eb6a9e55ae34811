"""All that opzip knows of an operator."""

import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opzip.ops.accuracy import MOVES, ORDERS, Accuracy, Exact, Relative, Slack, Sum
from opzip.ops.call import Call
from opzip.ops.draws.site import Draw
from opzip.ops.paths import Paths
from opzip.ops.prepared import Fields
from opzip.ops.slack import rescaled
from opzip.ops.spread import Spread, at_corners, bilinear, rising, sampled


class Role(enum.Enum):
    """What an operand is for. That decides the form in which the reference gets it."""

    # Real values: floats and quantized integers in float64, other types as they are.
    DATA = enum.auto()
    WEIGHTS = enum.auto()
    BIAS = enum.auto()
    STATE = enum.auto()  # a variable tensor, which the reference updates in place
    PARAMETER = enum.auto()  # a number that steers the operator, such as a threshold or a seed
    # As they are stored.
    INDICES = enum.auto()  # positions in another operand, keys, or a condition
    SHAPE = enum.auto()  # sizes, axes, bounds and paddings
    STORED = enum.auto()  # data that is passed on, or read, bit for bit
    HANDLE = enum.auto()  # of a variable, a table or a list


DATA, WEIGHTS, BIAS, STATE, PARAMETER, INDICES, SHAPE, STORED, HANDLE = Role


@dataclass(frozen=True)
class Unspecified:
    """Operands on which right kernels differ, so that no case may expect one answer."""

    what: str  # a noun phrase: "the maximum of NaN and a number"
    # Takes the reference's arguments. None if operands and options do not show it, as with a kernel's inner choices.
    applies: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Unread:
    """Why ignoring an option, a zero point or the scales of channels changes no result."""

    subject: str  # a pattern: an option's field, "fusedActivationFunction=N", "zeroPoint", "channelScales" or a slip's
    reason: str
    dtypes: str = ".*"  # a pattern for the first output's type


Version = Callable[[Call], int]


def by_type(position: int = 0, /, otherwise: int = 1, **versions: int) -> Version:
    """The usual version rule, which looks at the type of one operand. `float8` stands for both such types."""
    return lambda op: versions.get((op.dtype(position) or "").partition("_")[0], otherwise)


@dataclass(frozen=True)
class Record:
    name: str  # the builtin's, or a custom op's code
    # `reference(op: Call, *operands)` gives a real value, or a list of them; `Raw` marks one that is as it is stored.
    # An absent operand is None or left off the end. It raises NotImplementedError for a form that it does not know.
    reference: Callable[..., Any]
    accuracy: Accuracy
    roles: Sequence[Role] = (DATA,)  # the last stands for any further operands
    options: str | None = None  # the schema's table
    version: Version = field(default=by_type())  # what the converter writes
    # `integers(op: Call, rounding: Rounding, *stored)` gives what that convention's kernel stores, or None where the
    # convention has no such kernel.
    integers: Callable[..., Any] | None = None
    prepare: Callable[[Call], Fields] | None = None  # its part of the `Params` that a kernel library is given
    int16_steps: int = 1  # how far a 16-bit kernel that promises no more than whole steps may be off
    # `slack(op: Call, steps, *operands)` is for a quantized result, whose real value is `steps` from its zero point.
    slack: Callable[..., Slack] | None = None
    # `webgpu(op: Call, result, *operands)` gives the further error of the WGSL functions that a GPU needs for it.
    webgpu: Callable[..., Any] | None = None
    spread: Spread | None = None  # where the usual one for its accuracy and roles is not true of it
    # `lossless(op: Call, *operands)` says whether every hybrid kernel quantizes these operands exactly.
    lossless: Callable[..., bool] | None = None
    same_quantization: bool = False  # the data and the results must share their scale and zero point
    fixed_output: Mapping[str, tuple[float, int]] = field(default_factory=dict)  # scale and zero point, by type
    unspecified: Sequence[Unspecified] = ()
    unread: Sequence[Unread] = ()  # beyond what follows from the accuracy
    micro: str | None = None  # the method of TFLite Micro's resolver that registers it
    custom: bool = False
    draw: Draw | None = None  # how the graph builder makes a node of it
    paths: Paths[Any] = field(default_factory=Paths)  # `paths(op)` gives a node's dispatch classes, of `paths.names`

    def role(self, position: int) -> Role:
        return self.roles[min(position, len(self.roles) - 1)]

    @functools.cached_property
    def data_operand(self) -> int:
        """The position of the first operand that holds data, or 0 if none does."""
        return next((position for position, role in enumerate(self.roles) if role in (DATA, STORED)), 0)

    @functools.cached_property
    def is_weighted(self) -> bool:
        """Whether it sums products of its data and weights."""
        return WEIGHTS in self.roles and isinstance(self.accuracy, Sum)

    @functools.cached_property
    def slack_of(self) -> Callable[..., Slack] | None:
        """An exact operator can only have to rescale its result."""
        return self.slack or (rescaled if isinstance(self.accuracy, Exact) else None)

    @functools.cached_property
    def spreads(self) -> Spread:
        if self.spread:
            return self.spread
        if STATE in self.roles or isinstance(self.accuracy, Relative):
            return sampled
        if self.is_weighted:
            bias = self.roles.index(BIAS) if BIAS in self.roles else None
            return bilinear(self.roles.index(DATA), self.roles.index(WEIGHTS), bias)
        if self.accuracy in (MOVES, ORDERS) or isinstance(self.accuracy, Sum):
            return rising
        return at_corners()


RECORDS: dict[tuple[str, bool], Record] = {}


def define(record: Record) -> None:
    assert (record.name, record.custom) not in RECORDS, f"{record.name} has two records"
    RECORDS[record.name, record.custom] = record
