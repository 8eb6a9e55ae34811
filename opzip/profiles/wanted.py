"""What `--operator`, `--dtype` and `--profile` ask of a model."""

from collections.abc import Collection
from dataclasses import dataclass

from opzip.model.graph import Model
from opzip.profiles.profile import Profile
from opzip.profiles.traits import placed_nodes

OTHER_OPERATORS, OTHER_TYPES = "not of --operator", "not of --dtype"


def outside(key: str) -> str:
    return f"outside the profile's {key}"


@dataclass(frozen=True)
class Wanted:
    """One node under test must have one of the operators and work in one of the types. All must fit the profile."""

    operators: frozenset[str] = frozenset()
    dtypes: frozenset[str] = frozenset()
    profile: Profile | None = None

    def __bool__(self) -> bool:
        return bool(self.operators or self.dtypes or self.profile)

    def objection_to_names(self, held: Collection[str], tested: Collection[str]) -> str | None:
        """Needs only an index."""
        if self.operators and self.operators.isdisjoint(tested):
            return OTHER_OPERATORS
        if self.profile and self.profile.operators and not self.profile.operators.issuperset(held):
            return outside("operators")
        return None

    def objection_to_model(self, model: Model, tested: Collection[str]) -> str | None:
        if self.profile and (key := self.profile.first_breach(model)):
            return outside(key)
        names = self.operators.intersection(tested) or tested
        types = (node.working_type() for node in placed_nodes(model) if node.operator.name in names)
        return OTHER_TYPES if self.dtypes and self.dtypes.isdisjoint(types) else None

    @property
    def narrowing(self) -> str:
        """The sentence that results carry."""
        return f"Only the cases {self} were run."

    def __str__(self) -> str:
        """Goes on from "the cases"."""
        words = [f"of {' or '.join(sorted(self.operators))}"] * bool(self.operators)
        words += [f"in {' or '.join(sorted(self.dtypes))}"] * bool(self.dtypes)
        words += [f"that fit the profile {self.profile.name} ({self.profile.digest})"] if self.profile else []
        return " ".join(words)
