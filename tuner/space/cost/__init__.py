"""Analytic estimates. They order a search, and never enter a results column."""

from tuner.model.candidate import Candidate
from tuner.model.problem import Problem
from tuner.model.targets import Target
from tuner.space.cost import generic


def estimate_us(candidate: Candidate, problem: Problem, target: Target) -> float:
    return generic.estimate_us(candidate, problem, target)
