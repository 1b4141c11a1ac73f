"""How a `tiled` kernel's sums reach the epilogue: straight from registers, or by way of LDS."""

from operator import floordiv, le, mul
from typing import NamedTuple

from tuner.model.instructions import Holding, Instruction
from tuner.model.integers import power_of_two_dividing
from tuner.model.problem import ProblemType
from tuner.model.specs.tiled import Output, remap_bytes
from tuner.space.families.tiled_shape import Shape
from tuner.space.stages import Stages

# Registers of sums in one call of the epilogue. More would spill beside a large tile's other sums.
_PATCH = 16
_MOST_COLUMNS = 8  # each has addresses and factors of its own in registers


def _patch_extent(tiles: int, interleave: int, holding: Holding, most: int) -> int:
    """The most of a lane's rows, up to `most`, that every patch can take at the same distances from its first."""
    band, total = interleave * holding.count, tiles * holding.count
    return max(n for n in range(1, most + 1) if total % n == 0 and (n % band == 0 or band % n == 0))


def _widest(vector_store: int, kind: ProblemType) -> int:
    return 1 if vector_store == 0 else min(8, max(1, 128 // kind.dest.bits))


class _Reach(NamedTuple):
    """A lane's sums along one axis."""

    tiles: int
    interleave: int


def _from_registers(
    instruction: Instruction, swapped: bool, m: _Reach, n: _Reach, asked: int, widest: int, kind: ProblemType
) -> Output:
    layout, limit = instruction.sums_layout(swapped), power_of_two_dividing(asked, widest) if asked > 0 else widest
    width = min(limit, layout.rows.run * m.interleave)
    room = _PATCH * 32 // kind.accumulator.bits
    rows = _patch_extent(*m, layout.rows, max(width, room // 4))
    return Output(width, (rows, _patch_extent(*n, layout.columns, min(max(1, room // rows), _MOST_COLUMNS))))


def _remapped_tiles(asked: int, waves_k: int, tiles_n: int, fitting: int, allowed: bool) -> int:
    """Columns of instructions in a round through LDS: as many as fit the main loop's own. 0 for no such round."""
    if waves_k == 1 and not (asked and allowed):
        return 0
    return max(n for n in range(1, tiles_n + 1) if tiles_n % n == 0 and n <= max(1, fitting))


def _through_lds(
    columns: int, tile_m: int, instruction_n: int, threads: int, asked: int, widest: int, kind: ProblemType
) -> Output | None:
    """`columns` pass in a round."""
    if not columns:
        return None
    width = power_of_two_dividing(tile_m, min(widest, asked) if asked > 0 else widest)
    each, room = tile_m // width * columns // threads, max(1, _PATCH * 32 // kind.accumulator.bits // width)
    return Output(width, (width, power_of_two_dividing(each | instruction_n, room) if each else 1))


class Stores(NamedTuple):
    width: int
    patch: tuple[int, int]
    remap_tiles: int
    lds_bytes: int


def stores_of(
    each: Stages, shape: Shape, interleaves: tuple[int, int], loop_bytes: int, lds_limit: int, kind: ProblemType
) -> Stores:
    """`loop_bytes` is the main loop's LDS."""
    widest, remap = each(_widest, each["VectorStore"], kind), each["StoreRemapVectorWidth"]
    tile_m, tiles_n, instruction_n = shape.a.rows, shape.b.wave_tiles, shape.b.instruction_rows
    m, n = each(_Reach, shape.a.wave_tiles, interleaves[0]), each(_Reach, tiles_n, interleaves[1])
    plain = each(_from_registers, shape.instruction, shape.swapped, m, n, each["StoreVectorWidth"], widest, kind)

    columns = each(mul, shape.b.waves, instruction_n)  # of one instruction in each wave
    one_tile = each(remap_bytes, kind, tile_m, columns, shape.waves_k)
    fitting, allowed = each(floordiv, loop_bytes, one_tile), each(le, one_tile, lds_limit)
    tiles = each(_remapped_tiles, remap, shape.waves_k, tiles_n, each(min, fitting, tiles_n), allowed)
    remapped = each(_through_lds, each(mul, tiles, columns), tile_m, instruction_n, shape.threads, remap, widest, kind)
    chosen = each(lambda first, second: first or second, remapped, plain)
    return Stores(chosen.width, chosen.patch, tiles, each(mul, tiles, one_tile))
