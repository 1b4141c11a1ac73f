"""The kernels that prepare a `hopper` main loop's operands."""

from dataclasses import dataclass
from typing import ClassVar

from tuner.model.arguments import MATRIX, Struct, fields, gemm_arguments
from tuner.model.dtypes import DataType
from tuner.model.problem import ProblemType, Side
from tuner.model.specs.base import KernelSpec

# One GEMM's TMA descriptors. An edge map has a box of just the rows that a matrix's last box holds.
MAPS = Struct("Maps", fields("tensor_map", "a b c d edge_a edge_b side"))


@dataclass(frozen=True)
class PositionsSpec(KernelSpec):
    """Puts a sparse operand's metadata into the order in which lanes hold it."""

    tag = "positions"
    template = "hopper/positions.cpp.j2"

    @property
    def arguments(self) -> Struct:
        counts = fields("i32", "rows words lines batch")
        return Struct("Positions", (*fields(MATRIX, "metadata"), *fields("pointer", "out"), *counts))


@dataclass(frozen=True)
class WriteMapsSpec(KernelSpec):
    """Puts the descriptors of some of a grouped GEMM's members into the table that its main loop reads."""

    tag = "write_maps"
    template = "hopper/write_maps.cpp.j2"
    CAPACITY: ClassVar = 32  # fit the 32 KiB of arguments that Hopper takes

    @property
    def arguments(self) -> Struct:
        members = fields(MAPS, " ".join(f"member{i}" for i in range(self.CAPACITY)))
        return Struct("WriteMaps", (*members, *fields("pointer", "table"), *fields("i32", "count")))


@dataclass(frozen=True)
class GatherSpec(KernelSpec):
    """Copies B's columns into the experts' order, since TMA cannot gather."""

    tag = "gather"
    template = "hopper/gather.cpp.j2"
    VECTORS_PER_THREAD: ClassVar = 4

    @property
    def arguments(self) -> Struct:
        counts = fields("i32", "source_columns columns vectors")  # a vector is 16 bytes of a column
        return Struct("Gather", (*fields("pointer", "source indices copy"), *fields("i64", "source_ld"), *counts))


@dataclass(frozen=True)
class PadScalesSpec(KernelSpec):
    """Copies f32 block scales into rows of whole 16 bytes, which is what TMA moves."""

    tag = "pad_scales"
    template = "hopper/pad_scales.cpp.j2"

    gathers: bool

    @property
    def arguments(self) -> Struct:
        counts = fields("i32", "source_rows rows blocks padded_blocks")
        return Struct("PadScales", (*fields("pointer", "source indices copy"), *counts))


@dataclass(frozen=True)
class RepackSpec(KernelSpec):
    """Copies operands that TMA or `wgmma` cannot take as they are stored. None leaves one alone."""

    tag = "repack"
    template = "hopper/repack.cpp.j2"

    type: ProblemType
    a: tuple[DataType, bool] | None  # the copy's type, and whether K is contiguous in it
    b: tuple[DataType, bool] | None

    def patch(self, side: Side) -> tuple[int, int]:
        """What one thread moves: this many adjacent elements of this many stored lines."""
        dtype, k_major = getattr(self, side)
        run = 16 // dtype.bytes()
        if k_major != self.type.operand(side).k_contiguous:
            return 4, run
        return run, ((8 if self.type.operand(side).storage.bits == 8 else 4) if self.is_plain(side) else 2)

    def is_plain(self, side: Side) -> bool:
        """Whether whole runs of its elements can be loaded, and converted with nothing else at hand."""
        operand = self.type.operand(side)
        return operand.plain and operand.storage.bits >= 8 and not self.type.scales_on_load(side)

    @property
    def arguments(self) -> Struct:
        gemm = gemm_arguments(self.type)
        copy = Struct("Copy", (*fields("pointer", "data"), *fields("i64", "ld stride"), *fields("i32", "blocks warms")))
        depth = fields("i32", "depth")  # of the copies, which have zeros beyond K
        return Struct("Repack", (*fields(gemm, "gemm"), *fields(copy, "a b"), *depth))
