"""The time that a problem's matrices take to cross the memory bus, whichever kernel moves them."""

from tuner.families.common.routing import typical_group
from tuner.model.integers import ceil_div
from tuner.model.problem import Problem, Side
from tuner.model.targets import Target

_ACHIEVED_SHARE = 0.87  # of the data sheet's rate
SPARSE_SHARE = 9 / 16  # half of the values, and their positions


def memory_us(problem: Problem, target: Target, reread_bytes: int = 0) -> float:
    """Every matrix moved once, and `reread_bytes` more."""
    problem_type = problem.type
    moved = float(reread_bytes)
    for size in typical_group(problem).sizes:
        for operand, rows in ((problem_type.a, size.m), (problem_type.b, size.n)):
            moved += size.batch * operand.storage.bytes(rows * size.k) * (SPARSE_SHARE if operand.sparse else 1)
        outputs = size.batch * size.m // problem_type.m_multiple * size.n
        moved += problem_type.dest.bytes(outputs) * (2 if problem_type.use_beta else 1)
    return moved / (target.bandwidth_gb_s * _ACHIEVED_SHARE * 1e3)


def reread_bytes(problem: Problem, target: Target, tiles: tuple[int, int], band: int, at_once: int) -> int:
    """What a tile order reads again: each band passes over all of one operand, unless one wave holds several bands.

    `tiles` counts along M and N, and `at_once` of them run together.
    """
    if problem.type.has_members:
        return 0
    side: Side = "a" if band > 0 else "b"
    operand_bytes = problem.type.operand(side).storage.bytes(problem.size.rows(side) * problem.size.k)
    if operand_bytes <= target.cache_bytes:
        return 0
    across, along = tiles
    bands = ceil_div(along if band > 0 else across, max(1, abs(band)))
    passes = min(bands, ceil_div(across * along, at_once))
    return max(0, passes - 1) * operand_bytes * problem.size.batch
