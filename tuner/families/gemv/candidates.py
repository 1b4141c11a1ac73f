"""The `gemv` solutions of the automatic space."""

from collections.abc import Iterator
from itertools import product

from tuner.families.common.features import forms_of
from tuner.families.gemv.resolve import FORMS, gemv_operands
from tuner.model.parameters import NON_TEMPORAL
from tuner.model.problem import Problem
from tuner.model.solution import Solution
from tuner.model.targets import Target

_COLUMN_COUNTS = (1, 2, 4, 8)
# Rows and threads. With more columns, a block needs more rows to pay for reading B.
_FOR_ONE_COLUMN = ((4, 256), (2, 256), (1, 128))
_FOR_MORE_COLUMNS = ((4, 64), (4, 128), (2, 64))


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    """None for an AMD GPU, whose logic files are also for Tensile, which has no such kernel."""
    problem_type = problem.type
    has_other_forms = any(form not in FORMS for form in forms_of(problem_type))
    columns = next((count for count in _COLUMN_COUNTS if count >= problem.size.n), None)
    if target.dialect != "cuda" or columns is None or has_other_forms or gemv_operands(problem_type):
        return
    shapes = _FOR_ONE_COLUMN if columns == 1 else _FOR_MORE_COLUMNS
    for (rows, threads), dependent in product(shapes, (False, True)):
        yield Solution(
            {
                "MatrixInstruction": (rows, columns),
                "WorkGroup": (1, 1, threads),
                "NonTemporalA": NON_TEMPORAL,
                "DependentLaunch": dependent,
            }
        )
