"""The `tiled` family: vector loads, LDS stages and a matrix instruction from the table."""

from dataclasses import dataclass

from tuner.model.dtypes import DataType
from tuner.model.instructions import Instruction
from tuner.model.integers import ceil_div, round_up
from tuner.model.specs.base import GemmSpec


@dataclass(frozen=True)
class LdsTile:
    """One operand's way from memory to its LDS tile."""

    dtype: DataType  # as the instruction takes it
    rows: int
    depth: int
    load_width: int
    k_fastest: bool
    pad: int

    @property
    def pitch(self) -> int:
        return (self.depth if self.k_fastest else self.rows) + self.pad

    @property
    def bytes(self) -> int:
        return round_up(self.dtype.bytes(self.pitch * (self.rows if self.k_fastest else self.depth)), 16)

    def loads(self, threads: int) -> int:
        return ceil_div(self.rows * self.depth // self.load_width, threads)


@dataclass(frozen=True)
class TiledSpec(GemmSpec):
    tag = "tiled"
    template = "tiled/gemm.cpp.j2"

    instruction: Instruction
    wave: int
    waves_m: int
    waves_n: int
    a: LdsTile
    b: LdsTile
    buffers: int
    prefetch: int  # tiles held in registers ahead of the one being multiplied

    @property
    def threads(self) -> int:
        return self.wave * self.waves_m * self.waves_n

    @property
    def lds_bytes(self) -> int:
        return self.buffers * (self.a.bytes + self.b.bytes)

    @property
    def wave_tile(self) -> tuple[int, int]:
        return self.tile_m // self.waves_m // self.instruction.m, self.tile_n // self.waves_n // self.instruction.n

    @property
    def accumulator_registers(self) -> int:
        return self.tile_m * self.tile_n * self.type.accumulator.bits // 32 // self.threads
