"""Counts a grid's solutions and kernels: one by one where that is quick, and otherwise from a part of it."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from tuner.model.candidate import Candidate
from tuner.model.config import Axis, Group
from tuner.model.solution import Solution
from tuner.model.targets import Target
from tuner.space.families import resolve
from tuner.space.grid import Grid, Survey, sample, survey
from tuner.space.rules import Rejected

MOST_COUNTED = 20_000  # permutations that differ on the target
_DRAWS = 6000
_PROBES = 6000  # permutations spent on finding what each axis does


@dataclass(frozen=True)
class Census:
    solutions: int
    kernels: int
    survey: Survey  # its candidates are only some of them, unless the counts are exact
    exact: bool


@dataclass(frozen=True)
class _Line:
    """What one axis does at one point. Values that give the same thing have the same number; rejected ones, None."""

    solutions: tuple[int | None, ...]
    kernels: tuple[int | None, ...]


def _numbered(things: Iterable[Hashable | None]) -> tuple[int | None, ...]:
    numbers: dict[Hashable, int] = {}
    return tuple(None if thing is None else numbers.setdefault(thing, len(numbers)) for thing in things)


def _line(point: Solution, axis: Axis, group: Group, target: Target) -> _Line:
    found: list[Candidate | None] = []
    for choice in axis:
        try:
            found.append(resolve(point.updated(choice), group.type, target))
        except Rejected:
            found.append(None)
    return _Line(_numbered(found), _numbered(candidate and candidate.spec for candidate in found))


def _distinct_share(numbers: Sequence[int | None]) -> float:
    """Of the valid values, the share that is left when equal ones are collapsed."""
    valid = [number for number in numbers if number is not None]
    return len(set(valid)) / len(valid) if valid else 1.0


def _scaled(found: Survey, factor: float) -> Survey:
    return replace(found, rejected=Counter({rule: round(count * factor) for rule, count in found.rejected.items()}))


def _counted(found: Survey) -> tuple[int, int]:
    return len(found.candidates), len({candidate.spec for candidate in found.candidates})


def _inferred(group: Group, grid: Grid, target: Target, most_counted: int) -> Census:
    """An axis that does the same at every point probed is taken to do so everywhere, and becomes a factor."""
    drawn, draws = sample(group, target, _DRAWS, seed=0), min(grid.size, _DRAWS)
    points = [candidate.solution for candidate in drawn.candidates[: max(4, _PROBES // sum(map(len, grid.axes)))]]
    lines = [[_line(point, axis, group, target) for point in points] for axis in grid.axes]
    free = [len(set(probes)) == 1 and None not in probes[0].solutions for probes in lines]
    rest = replace(
        group, axes=tuple(axis[:1] if is_free else axis for axis, is_free in zip(grid.axes, free, strict=True))
    )
    if rest.permutations <= min(most_counted, _DRAWS):
        found = survey(rest, target)
        solutions, kernels = _counted(found)
        for first in (probes[0] for probes, is_free in zip(lines, free, strict=True) if is_free):
            solutions, kernels = solutions * len(set(first.solutions)), kernels * len(set(first.kernels))
        found = replace(_scaled(found, group.permutations // rest.permutations), no_effect=grid.no_effect)
        return Census(solutions, kernels, found, exact=False)
    found = _scaled(drawn, grid.size / draws)
    each = grid.size * (1 - drawn.rejected.total() / grid.weight / draws) / max(len(points), 1)
    crossing = list(zip(*lines, strict=True))  # for each point, its line along every axis
    solutions = round(each * sum(math.prod(_distinct_share(line.solutions) for line in star) for star in crossing))
    kernels = round(each * sum(math.prod(_distinct_share(line.kernels) for line in star) for star in crossing))
    return Census(solutions, kernels, found, exact=False)


def take_census(group: Group, target: Target, most_counted: int = MOST_COUNTED) -> Census:
    grid = Grid(group, target)
    if grid.size > most_counted:
        return _inferred(group, grid, target, most_counted)
    found = survey(group, target)
    return Census(*_counted(found), found, exact=True)
