"""`ForkParameters: auto`: the space that the tuner proposes for one problem on one target."""

from collections.abc import Iterator
from contextlib import suppress

from tuner.model.candidate import Candidate
from tuner.model.config import Group
from tuner.model.problem import Problem
from tuner.model.solution import Solution
from tuner.model.targets import Target
from tuner.space.auto import cpu, hopper, tiled
from tuner.space.families import resolve
from tuner.space.grid import Grid
from tuner.space.rules import Rejected


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    if target.wgmma:
        yield from hopper.propose(problem, target)
    yield from (cpu if target.dialect == "host" else tiled).propose(problem, target)


def auto_candidates(group: Group, problem: Problem, target: Target) -> list[Candidate]:
    """The valid proposals, each under every permutation of the parameters that the group names itself."""
    found: dict[Candidate, None] = {}
    pinned = list(Grid(group, target))
    for solution in propose(problem, target):
        for pins in pinned:
            with suppress(Rejected):
                found.setdefault(resolve(solution.updated(pins.values), group.type, target))
    return list(found)
