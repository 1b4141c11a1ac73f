"""Hardware as data."""

from dataclasses import dataclass
from typing import Literal

from tuner.model.errors import InputError
from tuner.model.instructions import INSTRUCTION_SETS, Instruction


@dataclass(frozen=True)
class Target:
    """The rates are one typical part's data-sheet figures, for the cost model. A device fills in its own."""

    name: str
    dialect: Literal["hip", "cuda", "host"]
    schedule_name: str  # what logic files call it
    compute_units: int
    clock_mhz: int
    bandwidth_gb_s: float
    wave: int = 1
    lds_bytes: int = 0  # per workgroup
    registers: int = 0  # 32-bit, per lane
    register_file: int = 0  # 32-bit, per compute unit
    cache_bytes: int = 0  # the last level
    fnuz: bool = False  # whether its own 8-bit floats are FNUZ
    instruction_set: str = ""
    wgmma: bool = False
    cluster_capacity: tuple[int, ...] = ()  # clusters of 1, 2, 3 ... blocks that run at once, one block a unit
    vector_bytes: int = 0  # of a host's SIMD registers

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        return INSTRUCTION_SETS.get(self.instruction_set, ())


def _nvidia(name: str, schedule: str, units: int, clock: int, bandwidth: float, lds_kib: int, l2_mib: int) -> Target:
    return Target(
        name, "cuda", schedule, units, clock, bandwidth, 32, lds_kib << 10, 255, 65536, l2_mib << 20,
        instruction_set="ampere", wgmma=name == "sm_90",
    )  # fmt: skip


TARGETS = {
    target.name: target
    for target in (
        Target("cpu", "host", "cpu", 8, 3000, 40, registers=16, cache_bytes=32 << 20, vector_bytes=32),
        _nvidia("sm_80", "ampere", 108, 1410, 2039, 163, 40),
        _nvidia("sm_86", "ampere", 84, 1740, 696, 99, 6),
        _nvidia("sm_89", "ada", 142, 2520, 864, 99, 96),
        _nvidia("sm_90", "hopper", 132, 1830, 3350, 227, 50),
        Target(
            "gfx942", "hip", "aquavanjaram", 304, 2100, 5300, 64, 64 << 10, 512, 131072, 256 << 20,
            fnuz=True, instruction_set="cdna3",
        ),
    )
}  # fmt: skip


def target_named(name: str) -> Target:
    """Feature suffixes, as in `gfx942:xnack-`, are dropped."""
    base = name.lower().split(":")[0]
    found = TARGETS.get("sm_90" if base == "sm_90a" else base)
    if found is None:
        raise InputError(f"unknown target {name!r}; the targets are auto, {', '.join(TARGETS)}")
    return found
