"""The `gemv` family's spec: a block's threads share K, and each holds a sum for the whole tile."""

from dataclasses import dataclass

from tuner.model.problem import ProblemType
from tuner.model.specs.base import GemmSpec

LOAD_BYTES = 16
TEAM = 32  # the threads that add their sums by exchanging registers


def vector_width(problem_type: ProblemType) -> int:
    """The elements of A, or of B, in one load."""
    return LOAD_BYTES // problem_type.a.storage.bytes()


@dataclass(frozen=True)
class GemvSpec(GemmSpec):
    tag = "gemv"
    template = "gemv/gemm.cpp.j2"

    block_threads: int
    streams_a: bool  # A is first to leave the cache

    @property
    def threads(self) -> int:
        return self.block_threads

    @property
    def vector(self) -> int:
        return vector_width(self.type)

    @property
    def team(self) -> int:
        return TEAM

    @property
    def lds_bytes(self) -> int:
        return self.type.accumulator.bytes(self.threads // TEAM * self.tile_m * self.tile_n)
