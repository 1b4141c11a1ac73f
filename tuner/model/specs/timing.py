"""Kernels that serve the timer."""

from dataclasses import dataclass

from tuner.model.arguments import Struct, fields
from tuner.model.specs.base import KernelSpec
from tuner.model.targets import Target


@dataclass(frozen=True)
class ControlSpec(KernelSpec):
    """A fixed amount of arithmetic on every unit. Its time changes only with the clock and with other users."""

    tag = "control"
    template = "support/control.cpp.j2"

    @property
    def arguments(self) -> Struct:
        return Struct("Control", (*fields("pointer", "out"), *fields("f32", "factor"), *fields("i32", "steps")))


@dataclass(frozen=True)
class FlushSpec(KernelSpec):
    """Invalidates the instruction caches. Only AMD GPUs have an instruction for that."""

    tag = "flush"
    template = "support/flush.cpp.j2"

    @property
    def arguments(self) -> Struct:
        return Struct("Unused", fields("pointer", "nothing"))

    @property
    def threads(self) -> int:
        return 64


def can_flush(target: Target) -> bool:
    return target.dialect == "hip"


def timing_specs(target: Target) -> tuple[KernelSpec, ...]:
    return (ControlSpec(), FlushSpec()) if can_flush(target) else (ControlSpec(),)
