"""The `cpu` family: packed panels and a register-blocked SIMD micro-kernel."""

from dataclasses import dataclass

from tuner.model.arguments import Struct, fields, gemm_arguments
from tuner.model.problem import ProblemType, Side
from tuner.model.specs.base import GemmSpec, KernelSpec


@dataclass(frozen=True)
class PackSpec(KernelSpec):
    """Widens one operand to the accumulator's type, in panels of `width` rows with the rows fastest."""

    tag = "pack"
    template = "cpu/pack.cpp.j2"

    type: ProblemType
    side: Side
    width: int

    @property
    def arguments(self) -> Struct:
        return Struct("Pack", (*fields(gemm_arguments(self.type.scalar), "gemm"), *fields("pointer", "panels")))


@dataclass(frozen=True)
class CpuSpec(GemmSpec):
    """The macro tile and the depth are the cache block."""

    tag = "cpu"
    template = "cpu/gemm.cpp.j2"

    lanes: int  # of one SIMD vector
    micro_m: int
    micro_n: int

    def pack(self, side: Side) -> PackSpec:
        return PackSpec(self.type, side, self.micro_m if side == "a" else self.micro_n)


@dataclass(frozen=True)
class ThreadPoolSpec(KernelSpec):
    """Not a kernel: the CPU device's threads, built and cached like one."""

    tag = "threads"
    template = "cpu/threads.cpp.j2"

    @property
    def arguments(self) -> Struct:
        return Struct("Unused", fields("pointer", "nothing"))
