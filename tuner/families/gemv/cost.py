"""The `gemv` estimate: the memory's time, overlapped with that of issuing the arithmetic."""

import math

from tuner.families.common.memory import memory_us
from tuner.model.candidate import Candidate
from tuner.model.integers import ceil_div, round_up
from tuner.model.problem import Problem
from tuner.model.targets import Target

_START_US = 2.1
_MEMORY_SHARE = 0.915  # of the time that a tiled kernel takes for the same bytes
_PASS_US = 0.5  # a block waits for each pass's loads before it issues the next
_LANES = 128  # of a unit, which each issue one operation a clock


def estimate_us(candidate: Candidate, problem: Problem, target: Target) -> float:
    spec, size = candidate.spec, problem.size
    tiles = ceil_div(size.m, spec.tile_m) * ceil_div(size.n, spec.tile_n) * size.batch
    operations = spec.tile_m * spec.tile_n + spec.tile_m + spec.tile_n  # for each K: multiply-adds and conversions
    clocks = ceil_div(tiles, target.compute_units) * round_up(size.k, spec.depth) * operations / _LANES
    busy_us = math.hypot(_MEMORY_SHARE * memory_us(problem, target), clocks / target.clock_mhz)
    return _START_US + max(busy_us, _PASS_US * ceil_div(size.k, spec.depth))
