"""The `gemv` solutions of the automatic space."""

from collections.abc import Iterator
from itertools import product

from tuner.families.common.features import forms_of
from tuner.families.gemv.resolve import FORMS, gemv_operands
from tuner.model.parameters import NON_TEMPORAL
from tuner.model.problem import Problem
from tuner.model.solution import Solution
from tuner.model.targets import Target

# By columns, the rows and threads that were fastest on an H100. More columns need more rows to pay for reading B.
_BLOCKS = {
    1: ((1, 128), (2, 256)),
    2: ((2, 64), (2, 128), (4, 128)),
    4: ((4, 64), (4, 128)),
    8: ((8, 64), (8, 128)),
}


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    """None for an AMD GPU, whose logic files are also for Tensile, which has no such kernel."""
    problem_type = problem.type
    has_other_forms = any(form not in FORMS for form in forms_of(problem_type))
    columns = next((count for count in _BLOCKS if count >= problem.size.n), None)
    if target.dialect != "cuda" or columns is None or has_other_forms or gemv_operands(problem_type):
        return
    for (rows, threads), dependent in product(_BLOCKS[columns], (False, True)):
        yield Solution(
            {
                "MatrixInstruction": (rows, columns),
                "WorkGroup": (1, 1, threads),
                "NonTemporalA": NON_TEMPORAL,
                "DependentLaunch": dependent,
            }
        )
