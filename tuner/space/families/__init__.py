"""One module for each kernel family. It has `READS`, the parameters with an effect, `derive` and `resolve`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tuner.model.candidate import Candidate, FamilySpec, LaunchValues
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.hopper import SLAB
from tuner.model.targets import Target
from tuner.space.families import cpu, hopper, tiled
from tuner.space.features import check_problem_type
from tuner.space.stages import Stages


@dataclass(frozen=True)
class Family:
    name: str
    reads: frozenset[str]
    derive: Callable[[Stages, ProblemType, Target], tuple[FamilySpec, LaunchValues]]  # see space/stages.py
    resolve: Callable[[Solution, ProblemType, Target], Candidate]  # the same, with names; raises Rejected


CPU = Family("cpu", cpu.READS, cpu.derive, cpu.resolve)
TILED = Family("tiled", tiled.READS, tiled.derive, tiled.resolve)
HOPPER = Family("hopper", hopper.READS, hopper.derive, hopper.resolve)


def _family(instruction: tuple[int, ...], target: Target) -> Family:
    if target.dialect == "host":
        return CPU
    return HOPPER if target.wgmma and instruction[:1] == (SLAB,) else TILED


def family_for(instruction: tuple[int, ...], target: Target) -> Family:
    """With only the parameters that it reads on this target."""
    family = _family(instruction, target)
    return replace(family, reads=tiled.reads_on(target)) if family is TILED else family


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    check_problem_type(kind)
    return _family(solution.items("MatrixInstruction"), target).resolve(solution, kind, target)
