"""A solution: one value for each parameter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from tuner.model.parameters import PARAMETERS, Value


def is_bare_tile(named: tuple[int, ...]) -> bool:
    """Whether a `MatrixInstruction` is only rows and columns, with no instruction."""
    return len(named) == 2


@dataclass(frozen=True)
class Solution:
    """Holds the values that were given. Any other parameter has the table's default."""

    values: Mapping[str, Value]

    def __hash__(self) -> int:
        return hash(frozenset(self.values.items()))

    def __getitem__(self, name: str) -> Value:
        value = self.values.get(name)
        return PARAMETERS[name].default if value is None else value

    def integer(self, name: str) -> int:
        return cast(int, self[name])

    def flag(self, name: str) -> bool:
        return bool(self[name])

    def items(self, name: str) -> tuple[int, ...]:
        return cast(tuple[int, ...], self[name])

    def updated(self, values: Mapping[str, Value]) -> "Solution":
        return Solution({**self.values, **values})
