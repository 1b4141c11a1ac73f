"""Kernels that run beside a main loop in any family's plan."""

from dataclasses import dataclass

from tuner.model.arguments import Struct, gemm_arguments
from tuner.model.problem import ProblemType
from tuner.model.specs.base import KernelSpec

# Rows that one thread of the reduction sums. The columns of split-K partial sums are padded to a multiple of it.
PARTIAL_ROWS = 4


@dataclass(frozen=True)
class ReduceSpec(KernelSpec):
    """Sums split-K slices in order, then runs the epilogue."""

    tag = "reduce"
    template = "support/reduce.cpp.j2"

    type: ProblemType

    @property
    def arguments(self) -> Struct:
        return gemm_arguments(self.type.scalar)
