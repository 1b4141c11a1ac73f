"""Analytic estimates. They order a search, and never enter a results column."""

from tuner.model.candidate import Candidate
from tuner.model.problem import Problem
from tuner.model.specs.hopper import HopperSpec
from tuner.model.targets import Target
from tuner.space.cost import generic, hopper


def estimate_us(candidate: Candidate, problem: Problem, target: Target) -> float:
    if isinstance(candidate.spec, HopperSpec):
        return hopper.estimate_us(candidate.spec, candidate.launch, problem, target)
    return generic.estimate_us(candidate, problem, target)
