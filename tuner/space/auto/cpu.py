"""Cache blocks to try on the host."""

import itertools
from collections.abc import Iterator

from tuner.model.problem import Problem
from tuner.model.solution import Solution
from tuner.model.targets import Target


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    for rows, columns, depth in itertools.product((2, 4, 6, 8, 12), (3, 6, 12, 24), (128, 256, 512)):
        yield Solution({"WorkGroup": (16, 16, 1), "ThreadTile": (rows, columns), "DepthU": depth})
