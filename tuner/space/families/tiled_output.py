"""How a `tiled` kernel's sums reach the epilogue: straight from registers, or by way of LDS."""

from dataclasses import replace

from tuner.model.instructions import Holding
from tuner.model.integers import power_of_two_dividing
from tuner.model.solution import Solution
from tuner.model.specs.tiled import Output, TiledSpec

# Registers of sums in one call of the epilogue. More would spill beside a large tile's other sums.
_PATCH = 16


def _patch_extent(tiles: int, interleave: int, holding: Holding, most: int) -> int:
    """The most of a lane's rows, up to `most`, that every patch can take at the same distances from its first."""
    band, total = interleave * holding.count, tiles * holding.count
    return max(n for n in range(1, most + 1) if total % n == 0 and (n % band == 0 or band % n == 0))


def _from_registers(spec: TiledSpec, limit: int) -> Output:
    layout, (tiles_m, tiles_n) = spec.sums_layout, spec.wave_tile
    width = min(limit, layout.rows.run * spec.a.interleave)
    room = _PATCH * 32 // spec.type.accumulator.bits
    rows = _patch_extent(tiles_m, spec.a.interleave, layout.rows, max(width, room // 4))
    columns = _patch_extent(tiles_n, spec.b.interleave, layout.columns, max(1, room // rows))
    return Output(width, (rows, columns))


def _through_lds(spec: TiledSpec, limit: int) -> Output:
    """In as few rounds as fit the main loop's own LDS."""
    width, tiles_n = power_of_two_dividing(spec.tile_m, limit), spec.wave_tile[1]
    one_tile = replace(spec, output=Output(remap_tiles=1)).remap_bytes
    tiles = max(n for n in range(1, tiles_n + 1) if tiles_n % n == 0 and (n == 1 or n * one_tile <= spec.lds_bytes))
    each = spec.tile_m // width * tiles * spec.b.waves * spec.shape[1] // spec.threads
    room = max(1, _PATCH * 32 // spec.type.accumulator.bits // width)
    return Output(width, (width, power_of_two_dividing(each | spec.shape[1], room) if each else 1), tiles)


def output_of(spec: TiledSpec, solution: Solution, lds_limit: int) -> Output:
    widest = 1 if solution.integer("VectorStore") == 0 else min(8, max(1, 128 // spec.type.dest.bits))
    remap, asked = solution.integer("StoreRemapVectorWidth"), solution.integer("StoreVectorWidth")
    if remap or spec.waves_k > 1:
        output = _through_lds(spec, min(widest, remap) if remap > 0 else widest)
        if spec.waves_k > 1 or replace(spec, output=output).remap_bytes <= lds_limit:
            return output
    return _from_registers(spec, power_of_two_dividing(asked, widest) if asked > 0 else widest)
