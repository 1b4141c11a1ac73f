"""The `gemv` estimate: the memory's time, overlapped with that of issuing the arithmetic."""

import math

from tuner.families.common.memory import memory_us
from tuner.model.candidate import Candidate
from tuner.model.integers import ceil_div, round_up
from tuner.model.problem import Problem
from tuner.model.targets import Target

# Fitted to an H100's times, to rank solutions.
_START_US = 2.0
_MEMORY_SHARE = 0.9  # of the time that a tiled kernel takes for the same bytes
_PASS_US = 0.5  # a block waits for each pass's loads before it issues the next
_LANES = 128  # of a unit, which each issue one operation a clock
_OPERATIONS_ON_B = 2  # to load and convert an element
_OPERATIONS_ON_A_SUM = 45  # what a thread's sum costs to add across the block


def estimate_us(candidate: Candidate, problem: Problem, target: Target) -> float:
    spec, size = candidate.spec, problem.size
    tiles = ceil_div(size.m, spec.tile_m) * ceil_div(size.n, spec.tile_n) * size.batch
    sums = spec.tile_m * spec.tile_n
    for_each_k = sums + spec.tile_m + _OPERATIONS_ON_B * spec.tile_n
    operations = round_up(size.k, spec.depth) * for_each_k + spec.threads * sums * _OPERATIONS_ON_A_SUM
    clocks = ceil_div(tiles, target.compute_units) * operations / _LANES
    busy_us = math.hypot(_MEMORY_SHARE * memory_us(problem, target), clocks / target.clock_mhz)
    return _START_US + max(busy_us, _PASS_US * ceil_div(size.k, spec.depth))
