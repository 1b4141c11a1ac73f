"""One module for each kernel family. It has `READS`, the parameters with an effect, and `resolve`."""

from collections.abc import Callable
from dataclasses import dataclass

from tuner.model.candidate import Candidate
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.targets import Target
from tuner.space.families import cpu, tiled


@dataclass(frozen=True)
class Family:
    reads: frozenset[str]
    resolve: Callable[[Solution, ProblemType, Target], Candidate]  # raises Rejected


CPU, TILED = Family(cpu.READS, cpu.resolve), Family(tiled.READS, tiled.resolve)


def family_for(instruction: tuple[int, ...], target: Target) -> Family:
    return CPU if target.dialect == "host" else TILED


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    return family_for(solution.items("MatrixInstruction"), target).resolve(solution, kind, target)
