"""The one list of kernel families, and the questions that are passed on to them."""

from collections.abc import Iterator
from contextlib import suppress

from tuner.families.common.family import Family
from tuner.families.common.features import check_problem_type
from tuner.families.common.rules import Rejected
from tuner.families.cpu.family import CPU
from tuner.families.gemv.family import GEMV
from tuner.families.hopper.family import HOPPER
from tuner.families.tiled.family import TILED
from tuner.model.candidate import Candidate
from tuner.model.problem import Problem, ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.base import GemmSpec
from tuner.model.targets import Target

# A solution belongs to the first family that runs on the target and takes its instruction.
FAMILIES: list[Family] = [GEMV, HOPPER, TILED, CPU]


def families_on(target: Target) -> list[Family]:
    return [family for family in FAMILIES if family.runs_on(target)]


def family_for(instruction: tuple[int, ...], target: Target) -> Family:
    return next(family for family in FAMILIES if family.runs_on(target) and family.takes_instruction(instruction))


def family_of(spec: GemmSpec) -> Family:
    return next(family for family in FAMILIES if family.spec is type(spec))


def resolve(solution: Solution, problem_type: ProblemType, target: Target) -> Candidate:
    """Raises Rejected."""
    check_problem_type(problem_type)
    return family_for(solution.items("MatrixInstruction"), target).resolve(solution, problem_type, target)


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    """The automatic space."""
    for family in families_on(target):
        yield from family.propose(problem, target)


def estimate_us(candidate: Candidate, problem: Problem, target: Target) -> float:
    """An analytic estimate. It orders a search, and never enters a results column."""
    return family_of(candidate.spec).estimate_us(candidate, problem, target)


def takes_any_size(candidate: Candidate) -> bool:
    launch = candidate.launch
    splits_k = launch.splits > 1 or launch.stream_k
    return bool(family_of(candidate.spec).fallbacks) and not splits_k and launch.multiples == (1, 1, 1)


def fallback_candidates(problem_type: ProblemType, target: Target) -> Iterator[Candidate]:
    """Candidates that take any size, in order of preference."""
    for family in families_on(target):
        for solution in family.fallbacks:
            with suppress(Rejected):
                yield resolve(solution, problem_type, target)
