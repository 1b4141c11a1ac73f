"""One module for each kernel family. It has `READS`, the parameters with an effect, and `resolve`."""

from collections.abc import Callable
from dataclasses import dataclass

from tuner.model.candidate import Candidate
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.hopper import SLAB
from tuner.model.targets import Target
from tuner.space.families import cpu, hopper, tiled


@dataclass(frozen=True)
class Family:
    reads: frozenset[str]
    resolve: Callable[[Solution, ProblemType, Target], Candidate]  # raises Rejected


CPU, TILED, HOPPER = (Family(module.READS, module.resolve) for module in (cpu, tiled, hopper))


def family_for(instruction: tuple[int, ...], target: Target) -> Family:
    if target.dialect == "host":
        return CPU
    return HOPPER if target.wgmma and instruction[:1] == (SLAB,) else TILED


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    return family_for(solution.items("MatrixInstruction"), target).resolve(solution, kind, target)
