"""From a candidate, a problem and a target to a launch plan. A pure function."""

from collections.abc import Callable
from typing import Any

from tuner.model.candidate import Candidate
from tuner.model.problem import Problem
from tuner.model.settings import Limits
from tuner.model.targets import Target
from tuner.runtime.families import cpu, tiled
from tuner.runtime.gemm_call import GemmCall
from tuner.runtime.plan import Inapplicable, Plan, Step

_FAMILIES: dict[str, Callable[[Any, GemmCall], list[Step]]] = {"cpu": cpu.steps, "tiled": tiled.steps}


def _check_conditions(candidate: Candidate, problem: Problem, limits: Limits) -> None:
    launch = candidate.launch
    for size in problem.sizes:
        for name, extent, multiple in zip("MNK", (size.m, size.n, size.k), launch.multiples, strict=True):
            if extent % multiple:
                raise Inapplicable(f"{name} = {extent} is not a multiple of {multiple}")
        if launch.splits > 1 and size.k < limits.min_k_per_split * launch.splits:
            raise Inapplicable(f"K = {size.k} is less than MinKForGSU for each of {launch.splits} splits")


def make_plan(candidate: Candidate, problem: Problem, target: Target, limits: Limits = Limits()) -> Plan:  # noqa: B008
    """Raises Inapplicable where the candidate does not take the problem."""
    _check_conditions(candidate, problem, limits)
    call = GemmCall(candidate.spec, candidate.launch, problem, target, limits)
    if not call.tiles:
        return Plan(())
    steps = _FAMILIES[candidate.spec.tag](candidate.spec, call)
    return Plan(tuple(steps), call.workspace.bytes, call.flag_bytes, call.alignment)
