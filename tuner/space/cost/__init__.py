"""Analytic estimates. They order a search, and never enter a results column."""

from tuner.model.candidate import Candidate
from tuner.model.problem import Problem
from tuner.model.specs.hopper import HopperSpec
from tuner.model.targets import Target
from tuner.space.cost import generic, hopper

_TILED_LATENCY_US = 4.5


def estimate_us(candidate: Candidate, problem: Problem, target: Target) -> float:
    if isinstance(candidate.spec, HopperSpec):
        return hopper.estimate_us(candidate.spec, candidate.launch, problem, target)
    if not target.wgmma:
        return generic.estimate_us(candidate, problem, target)
    # Where both families compete, they must be on one scale: only the hopper estimate counts DRAM and latency.
    own = sum(generic.estimate_us(candidate, member, target) for member in problem.each_member().values())
    memory = hopper.memory_us(problem, target)
    if problem.type.a.scale_block or problem.type.b.scale_block:  # widening bounds both, and hides the memory's time
        return _TILED_LATENCY_US + max(own, memory)
    return _TILED_LATENCY_US + own + memory
