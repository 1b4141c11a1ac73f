"""The `tiled` family's steps: a block for each tile and split, or a fixed grid that shares them."""

from dataclasses import replace

from tuner.families.common.gemm_call import GemmCall
from tuner.families.tiled.spec import TiledSpec
from tuner.model.integers import ceil_div, round_up
from tuner.model.launch import Geometry
from tuner.model.plan import FLAGS, Argument, Inapplicable, Pointer, Step, nested
from tuner.model.specs.support import PARTIAL_ROWS, ReduceSpec

# Values of `StreamK`. At 1 every tile is shared.
_LAST_WAVES = 2
_WHOLE_TILES_FIRST = 3
_MOST_SHARED_K_TILES = (1 << 31) - 1


def _step(spec: TiledSpec, call: GemmCall, blocks: int, **schedule: Argument) -> Step:
    dynamic_lds = spec.lds_bytes if call.target.dialect == "cuda" else 0
    return Step(spec, Geometry(blocks, spec.threads, dynamic_lds), nested("gemm", call.arguments) | schedule)


def _grid(spec: TiledSpec, call: GemmCall) -> int:
    """Blocks that run at once. Under a cap it is one for each unit, as any more would spread over other units."""
    return call.compute_units * (1 if call.limits.compute_units else spec.blocks_per_unit)


def _shared_tiles(mode: int, tiles: int, grid: int) -> int:
    """All of them, or the last ragged wave with one whole wave, so that no block's share is tiny."""
    if mode < _LAST_WAVES:
        return tiles
    return min(tiles, tiles % grid + grid) if tiles % grid else 0


def _shared(spec: TiledSpec, call: GemmCall) -> Step:
    """Stream-K. Split-K in one kernel is the case in which every tile has the same number of sharers."""
    launch = call.launch
    tiles = call.tiles
    k_tiles = ceil_div(call.problem.size.k * spec.type.a.k_pack, spec.depth)
    grid = _grid(spec, call) if launch.stream_k else tiles * min(launch.splits, max(k_tiles, 1))
    grid = call.capped(grid)
    shared = _shared_tiles(launch.stream_k, tiles, grid) if k_tiles else 0
    if shared * k_tiles > _MOST_SHARED_K_TILES:
        raise Inapplicable(f"{shared} tiles of {k_tiles} K tiles are more than Stream-K counts")
    sharers = min(grid, shared * k_tiles)
    call.arguments["splits"] = 1
    if shared:
        slots = sharers if sharers % shared == 0 else 2 * sharers
        call.take_partials(spec.type.accumulator.bytes(slots * spec.sums_per_lane * spec.threads))
        call.arguments["flags"] = Pointer(FLAGS)
        call.flag_bytes = 4 * shared  # a counter for each tile
    blocks = max(sharers, min(grid, tiles - shared))
    return _step(
        spec, call, blocks, shared_tiles=shared, sharers=sharers, whole_first=int(launch.stream_k >= _WHOLE_TILES_FIRST)
    )


def _around_atomics(call: GemmCall) -> tuple[list[Step], list[Step]]:
    """Before the splits add into one slice, it is cleared. After, a reduction of that one slice runs the epilogue."""
    size = call.problem.size
    kernel = ReduceSpec(call.spec.type)
    elements = round_up(size.m, PARTIAL_ROWS) * size.n * size.batch
    room = call.spec.type.accumulator.bytes(elements)
    call.take_partials(room)
    finish = Step(kernel, call.flat(kernel, elements // PARTIAL_ROWS), call.arguments | {"splits": 1})
    return [call.clear(call.arguments["partials"], room)], [finish]


def steps(spec: TiledSpec, call: GemmCall) -> list[Step]:
    if spec.schedule == "shared":
        return [_shared(spec, call)]
    before, after = _around_atomics(call) if spec.output.atomic else ([], call.reduction())
    blocks = call.tiles * call.launch.splits
    if call.limits.compute_units or call.problem.device_arguments:
        spec = replace(spec, schedule="looped")
        blocks = call.capped(blocks)
    return [*before, _step(spec, call, blocks), *after]
