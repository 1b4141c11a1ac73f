"""`tiled` kernels to try on a GPU."""

import itertools
from collections.abc import Iterator

from tuner.model.problem import Problem
from tuner.model.solution import Solution
from tuner.model.targets import Target


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    for rows, columns, depth, splits in itertools.product((1, 2, 4), (1, 2, 4), (32, 64), (1, 2, 4)):
        instruction = (16, 16, 16, 1, 1, rows, columns, 2, 2)
        yield Solution({"MatrixInstruction": instruction, "DepthU": depth, "GlobalSplitU": splits})
