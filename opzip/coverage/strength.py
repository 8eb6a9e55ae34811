"""Orders cases so that each adds the most to those before it, in faults caught and in what it covers.

A model shows which faults its case might catch. They are played only when that promise makes it the next in line, and
it loses the credit for those that it misses.
"""

import collections
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opzip.archive.index import operators_of
from opzip.archive.read import Archive, open_archive
from opzip.archive.selection import Selected
from opzip.coverage.arithmetic import Bench, Site, sites_of
from opzip.coverage.faults import Fault, faults_of
from opzip.coverage.harmless import why_harmless
from opzip.model.graph import Model
from opzip.profiles import traits
from opzip.profiles.traits import Trait

_TRAIT_WORTH = {
    traits.OPERATOR: 64,
    traits.WORKING_TYPE: 16,
    traits.TYPES: 8,
    traits.RARITY: 4,
    traits.PATH: 4,
    traits.OPTION: 1,
    traits.PAIR: 1,
}
_FAULT_WORTH, _SLIP_WORTH, _RANK_WORTH = 96, 2, 2  # a slip counts on each path of its kernel
_MOST_MISSES = 48  # after which a fault is taken to be one that no case catches
_MOST_PLAYED = 1 << 14  # elements in a model


class _Chance(NamedTuple):
    fault: Fault
    is_slip: bool  # some slips have the name of a fault that is played by editing the model


class _Rank(NamedTuple):
    operator: str
    dtype: str
    rank: int


_Feature = Trait | _Rank | _Chance


class Ranking:
    """Gain is divided by `sizes`, if given. Of equals, the smaller model goes first.

    A target that refuses one operator of a graph runs none of it. So unless a profile vouches for them all, gain is
    also divided by the number of operators. Nor is it likely to have the rare ones, so those with few cases count less.
    """

    def __init__(self, cases: Sequence[Selected], sizes: Sequence[int] | None = None, *, vouched: bool) -> None:
        self._cases, self._archive = cases, functools.cache(Archive)
        self._numbers: dict[_Feature, int] = collections.defaultdict(itertools.count().__next__)
        self._slips, self._bench = functools.cache(self._slips_at), functools.lru_cache(256)(self._bench_of)
        self._held: list[set[int]] = []
        elements, operators, cases_with = [], [], collections.Counter[str]()
        for case in cases:
            model = open_archive(case.archive).model_at(case.position)
            elements.append(sum(math.prod(tensor.shape) for graph in model.subgraphs for tensor in graph.tensors))
            cases_with.update(names := operators_of(model))
            operators.append(1 if vouched else len(names) or 1)
            self._held.append(self._features_of(model, with_faults=elements[-1] <= _MOST_PLAYED))
        self._features = list(self._numbers)
        self._worths = _worths(self._features)
        if not vouched:
            commonness = [cases_with[_operator_of(item)].bit_length() ** 2 for item in self._features]
            self._worths = np.multiply(self._worths, commonness).tolist()
        self._holders: list[list[int]] = [[] for _ in self._features]
        for position, held in enumerate(self._held):
            for number in held:
                self._holders[number].append(position)
        self._elements, self._sizes = np.array(elements, float), np.array(sizes or [1] * len(cases))
        self._costs = self._sizes * operators
        self._is_left = np.ones(len(cases), bool)
        self._unproven = {number for number, item in enumerate(self._features) if isinstance(item, _Chance)}
        self._misses = collections.Counter[int]()
        self._catches: set[tuple[int, int]] = set()
        self._open: set[int] = set()  # the features that no case of this round has
        self._gains = np.zeros(len(cases), int)

    def take(self, room: float = math.inf) -> int | None:
        """The position of the strongest case left that is no larger."""
        eligible = self._is_left & (self._sizes <= room)
        if not eligible.any():
            return None
        scale = eligible / self._costs
        while True:
            if not self._gains[self._is_left].any():
                self._start_round()
            scores = self._gains * scale
            best = np.flatnonzero(eligible & (scores == scores.max()))
            position = int(best[self._elements[best].argmin()])
            if self._keeps_its_promise(position):
                break
        self._is_left[position] = False
        self._unproven -= self._held[position]
        for number in self._held[position] & self._open:
            self._close(number)
        return position

    def _features_of(self, model: Model, *, with_faults: bool) -> set[int]:
        features: list[_Feature] = []
        held: set[int] = set()
        for node in traits.placed_nodes(model):
            features += [*node.traits(), *node.pairs(), _Rank(node.operator.name, node.working_type(), node.rank())]
            if with_faults:
                faults = filter(_does_harm, faults_of(node.graph, node.operator))
                features += [_Chance(fault, is_slip=False) for fault in faults]
                held.update(*map(self._slips, sites_of(node.graph, node.operator)))
        return held.union(map(self._numbers.__getitem__, features))

    def _slips_at(self, site: Site) -> list[int]:
        return [self._numbers[_Chance(fault, is_slip=True)] for fault in site.faults() if _does_harm(fault)]

    def _bench_of(self, position: int) -> tuple[Bench, bool]:
        """And whether LiteRT passes the case, as far as is known."""
        archive = self._archive(self._cases[position].archive)
        info = archive.case(self._cases[position].position)
        verdicts = {info.kernels.get(family, "agrees") for family in ("reference", "optimized")}
        return Bench(archive.load(info)), "agrees" in verdicts

    def _play(self, position: int, chance: _Chance) -> bool | None:
        """A case that LiteRT fails anyway shows no ignored option there, nor on the runtimes built on it."""
        bench, passes = self._bench(position)
        return bench.play(chance.fault) if chance.is_slip else passes and bench.play_edit(chance.fault)

    def _start_round(self) -> None:
        """Once nothing new is left, everything is worth covering again."""
        for number, holders in enumerate(self._holders):
            if holders and number not in self._open and self._misses[number] < _MOST_MISSES:
                holders[:] = itertools.compress(holders, self._is_left[holders])
                self._open.add(number)
                self._gains[holders] += self._worths[number]

    def _close(self, number: int) -> None:
        self._open.remove(number)
        self._gains[self._holders[number]] -= self._worths[number]

    def _keeps_its_promise(self, position: int) -> bool:
        """Stops at the first miss, and so begins with the faults that others have missed most."""
        promised = self._held[position] & self._open & self._unproven
        for number in sorted(promised, key=lambda number: (-self._misses[number], number)):
            chance = self._features[number]
            assert isinstance(chance, _Chance)
            if (position, number) in self._catches or self._play(position, chance):
                self._catches.add((position, number))
                continue
            self._held[position].remove(number)
            self._holders[number].remove(position)
            self._gains[position] -= self._worths[number]
            self._misses[number] += 1
            if self._misses[number] == _MOST_MISSES:
                self._close(number)
            return False
        return True


def strongest(cases: Sequence[Selected], count: int, *, vouched: bool) -> list[Selected]:
    """Strongest first."""
    positions = iter(Ranking(cases, vouched=vouched).take, None)
    return [cases[position] for position in itertools.islice(positions, min(count, len(cases)))]


@functools.cache
def _does_harm(fault: Fault) -> bool:
    """With another subgraph in place of its own, a loop might never end, so that is not played."""
    return not why_harmless(fault) and "subgraph" not in fault.subject.lower()


def _operator_of(feature: _Feature) -> str:
    return feature.fault.operator if isinstance(feature, _Chance) else feature.operator


def _worths(features: Sequence[_Feature]) -> list[int]:
    """The types that a fault comes in share its worth, or an operator with a dozen would use up a small budget."""
    edits = [item.fault for item in features if isinstance(item, _Chance) and not item.is_slip]
    types = collections.Counter(replace(fault, dtype="") for fault in edits)

    def worth(feature: _Feature) -> int:
        if isinstance(feature, _Chance):
            return _SLIP_WORTH if feature.is_slip else _FAULT_WORTH // types[replace(feature.fault, dtype="")]
        return _TRAIT_WORTH[feature.kind] if isinstance(feature, Trait) else _RANK_WORTH

    return list(map(worth, features))
