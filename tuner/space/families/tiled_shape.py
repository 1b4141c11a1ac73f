"""The instruction, the wave grid and the depth of a `tiled` kernel: the config's, adapted to the target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from tuner.model.dtypes import DataType
from tuner.model.instructions import SCALED_BLOCK, Instruction, multiply_add, usable_instructions
from tuner.model.integers import floor_power_of_two, power_of_two_dividing, round_up
from tuner.model.problem import Operand, ProblemType, Side
from tuner.model.targets import Target
from tuner.space.rules import Rejected
from tuner.space.tiling import Tiling

MOST_THREADS = 1024
_MOST_SUMS = 192
_AUTOMATIC_LDS = 64 << 10  # what an automatic DepthU may take, so that a larger LDS holds several blocks


@dataclass(frozen=True)
class Shape:
    instruction: Instruction
    swapped: bool
    tile_m: int
    tile_n: int
    depth: int
    waves: tuple[int, int, int]  # along M, N and K
    wave: int

    @property
    def threads(self) -> int:
        return self.wave * self.waves[0] * self.waves[1] * self.waves[2]

    def is_first(self, side: Side) -> bool:
        """Whether this is the instruction's first operand."""
        return (side == "a") != self.swapped

    def fed_type(self, side: Side) -> DataType:
        return self.instruction.a_type if self.is_first(side) else self.instruction.b_type

    def rows(self, side: Side) -> int:
        return self.tile_m if side == "a" else self.tile_n

    def instruction_rows(self, side: Side) -> int:
        return self.instruction.m if self.is_first(side) else self.instruction.n

    def waves_along(self, side: Side) -> int:
        return self.waves[side == "b"]

    def wave_tiles(self, side: Side) -> int:
        return self.rows(side) // self.waves_along(side) // self.instruction_rows(side)


def _takes(instruction: Instruction, dtype: DataType, operand: Operand) -> bool:
    """Whether the operand reaches it with no value changed."""
    if instruction.style == "scaled":
        own_scales = (operand.scale_block, operand.scale_type) == (SCALED_BLOCK, DataType.UE8M0)
        return dtype is operand.multiplier and (own_scales or not operand.scale_block)
    values = operand.value_type
    return dtype is values or (16 <= dtype.bits <= 32 and not values.is_complex and dtype.holds(values))


def _orientations(instruction: Instruction, kind: ProblemType) -> Iterator[bool]:
    for swapped, first, second in ((False, kind.a, kind.b), (True, kind.b, kind.a)):
        fits = _takes(instruction, instruction.a_type, first) and _takes(instruction, instruction.b_type, second)
        if fits and (first.sparse or not instruction.sparse):
            yield swapped


@lru_cache(maxsize=64)
def fitting_instructions(kind: ProblemType, target: Target) -> list[tuple[Instruction, bool]]:
    """The target's instructions of the fastest kind that computes this type exactly, each with `swapped`."""
    rows = usable_instructions(target.instruction_set)
    found = [(row, swapped) for row in rows for swapped in _orientations(row, kind)]

    def slowness(row: Instruction) -> tuple[bool, int, bool]:
        return not row.sparse, row.a_type.bits + row.b_type.bits, row.a_type is DataType.F32

    best = min((slowness(row) for row, _ in found), default=None)
    return [(row, swapped) for row, swapped in found if slowness(row) == best]


def _matrix_instruction(
    tiling: Tiling, swap: bool, depth: int, kind: ProblemType, target: Target
) -> tuple[Instruction, bool] | None:
    """The named one, else the nearest that tiles the macro tile."""

    def merit(choice: tuple[Instruction, bool]) -> tuple[bool, ...]:
        row, swapped = choice
        same_size = row.shape(swapped) == tiling.shape[:2]
        return (
            same_size and row.k == tiling.shape[2],
            depth % row.k == 0,
            same_size,
            swapped == swap,
            row.k == tiling.shape[2],
        )

    tiling_ones = [
        (row, swapped)
        for row, swapped in fitting_instructions(kind, target)
        if tiling.tile_m % row.shape(swapped)[0] == 0 and tiling.tile_n % row.shape(swapped)[1] == 0
    ]
    return max(tiling_ones, key=merit, default=None)


def plain_instruction(kind: ProblemType, rows: int, target: Target) -> Instruction:
    """Multiply-add in every lane, with `rows` lanes along M."""
    return multiply_add(DataType.I8 if kind.accumulator.is_integer else kind.accumulator, rows, target.wave // rows)


def _multiply_add(tiling: Tiling, kind: ProblemType, target: Target) -> Instruction:
    """Lanes in the squarest grid that tiles the macro tile, else in the one that overhangs it least."""

    def waste(rows: int) -> tuple[int, int]:
        columns = target.wave // rows
        covered = round_up(tiling.tile_m, rows) * round_up(tiling.tile_n, columns)
        return covered, abs(rows.bit_length() - (8).bit_length())

    return plain_instruction(kind, min((1 << shift for shift in range(target.wave.bit_length())), key=waste), target)


def lane_registers(threads: int, target: Target, blocks: int = 1) -> int:
    return min(target.registers, target.register_file // (threads * blocks))


def _wave_grid(asked: tuple[int, int], across: tuple[int, int], words: int, target: Target) -> tuple[int, int]:
    """The config's, grown until a wave's share of the `words` of sums fits half of its registers.

    Where half is CDNA's whole accumulator file, compilers need some of that free, or they move sums about in the loop.
    """
    most = min((target.registers + 1) // 2, _MOST_SUMS)
    waves_m, waves_n = (
        power_of_two_dividing(count, floor_power_of_two(waves)) for count, waves in zip(across, asked, strict=True)
    )
    while words // (threads := waves_m * waves_n * target.wave) > most and threads < MOST_THREADS:
        splits_m, splits_n = across[0] % (2 * waves_m) == 0, across[1] % (2 * waves_n) == 0
        if splits_m and (waves_m <= waves_n or not splits_n):
            waves_m *= 2
        elif splits_n:
            waves_n *= 2
        else:
            break
    return waves_m, waves_n


def _automatic_depth(instruction: Instruction, rows: int, least: int) -> int:
    """Lines of 128 bytes, or of 16 elements for plain multiply-add, where two buffers of them fit."""
    bits = max(instruction.a_type.bits, instruction.b_type.bits)
    depth = 16 * instruction.k if instruction.style == "fma" else floor_power_of_two(1024 // bits)
    while depth > least and 2 * rows * depth * bits // 8 > _AUTOMATIC_LDS:
        depth //= 2
    return max(depth, least)


@lru_cache(maxsize=4096)
def shape_of(
    tiling: Tiling, swap: bool, asked_depth: int, local_splits: int, kind: ProblemType, target: Target
) -> Shape:
    depth = max(0, asked_depth) * kind.a.k_pack
    matrix = _matrix_instruction(tiling, swap, depth, kind, target) if tiling.shape else None
    instruction, swapped = matrix or (_multiply_add(tiling, kind, target), False)
    size_m, size_n = instruction.shape(swapped)
    tile_m, tile_n = round_up(tiling.tile_m, size_m), round_up(tiling.tile_n, size_n)
    words = tile_m * tile_n * kind.accumulator.bits // 32
    asked_waves = tiling.waves_along(size_m, size_n)
    waves_m, waves_n = _wave_grid(asked_waves, (tile_m // size_m, tile_n // size_n), words, target)

    threads = waves_m * waves_n * target.wave
    waves_k = floor_power_of_two(min(local_splits, MOST_THREADS // threads))
    while waves_k > 1 and words // threads > lane_registers(threads * waves_k, target) // 2:
        waves_k //= 2
    if not depth:
        depth = _automatic_depth(instruction, tile_m + tile_n, instruction.k * waves_k)
    elif depth % instruction.k and (size_m, size_n, instruction.k) == tiling.shape[:3]:
        reason = f"DepthU {asked_depth} is not a multiple of the instruction's K of {instruction.k}"
        raise Rejected("depth_below_instruction", reason)
    depth = round_up(depth, instruction.k)
    waves_k = power_of_two_dividing(depth // instruction.k, waves_k)
    return Shape(instruction, swapped, tile_m, tile_n, depth, (waves_m, waves_n, waves_k), target.wave)


def lighter_tilings(tiling: Tiling, shape: Shape) -> Iterator[Tiling]:
    """What to try where `shape` is short of registers: more waves, then parts of a tile meant for other hardware."""
    if not tiling.shape:
        return
    waves_m, waves_n, _ = shape.waves
    tiling = replace(tiling, waves_m=waves_m, waves_n=waves_n)
    foreign = (*shape.instruction.shape(shape.swapped), shape.instruction.k) != tiling.shape[:3]
    for _ in range(4 if foreign else 1):
        yield from (tiling, replace(tiling, waves_n=2 * tiling.waves_n), replace(tiling, waves_m=2 * tiling.waves_m))
        if tiling.tile_m > tiling.tile_n:
            tiling = replace(tiling, tile_m=round_up(tiling.tile_m // 2, 16), waves_m=max(1, tiling.waves_m // 2))
        else:
            tiling = replace(tiling, tile_n=round_up(tiling.tile_n // 2, 16), waves_n=max(1, tiling.waves_n // 2))
