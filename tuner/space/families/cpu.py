"""A solution on the host: the macro tile and `DepthU` are the cache block."""

from tuner.model.candidate import Candidate
from tuner.model.integers import power_of_two_dividing
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.cpu import CpuSpec
from tuner.model.targets import Target
from tuner.space.rules import enforce
from tuner.space.tiling import LAUNCH_PARAMETERS, TILING_PARAMETERS, common_launch, tiling_of

READS = frozenset((*TILING_PARAMETERS, *LAUNCH_PARAMETERS))
_AUTOMATIC_DEPTH = 256
_MOST_TILE_BYTES = 2 << 20


def _micro_tile(tile_m: int, tile_n: int, lanes: int, registers: int) -> tuple[int, int]:
    """The register block that divides the tile and does most multiply-adds for each load."""
    blocks = (
        (vectors, columns)
        for vectors in range(1, 5)
        for columns in range(1, 15)
        if tile_m % (vectors * lanes) == 0 and tile_n % columns == 0 and vectors * (columns + 1) + 1 <= registers
    )
    vectors, columns = max(blocks, key=lambda block: block[0] * block[1] / (block[0] + block[1]))
    return vectors * lanes, columns


def tile_exceeds_stack(spec: CpuSpec, target: Target) -> str | None:
    size = spec.type.accumulator.bytes(spec.tile_m * spec.tile_n)
    return f"the tile's sums take {size} bytes, and {_MOST_TILE_BYTES} fit" if size > _MOST_TILE_BYTES else None


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    tiling = tiling_of(solution)
    depth = solution.integer("DepthU") if solution.integer("DepthU") > 0 else _AUTOMATIC_DEPTH
    lanes = power_of_two_dividing(tiling.tile_m, max(1, target.vector_bytes // kind.accumulator.bytes()))
    micro_m, micro_n = _micro_tile(tiling.tile_m, tiling.tile_n, lanes, target.registers)
    spec = CpuSpec(kind, tiling.tile_m, tiling.tile_n, depth, lanes, micro_m, micro_n)
    enforce([tile_exceeds_stack], spec, target)
    launch, resolved = common_launch(solution)
    resolved |= {"DepthU": depth, "ThreadTile": (micro_m, micro_n)}
    resolved["WorkGroup"] = (spec.tile_m // micro_m, spec.tile_n // micro_n, 1)
    return Candidate(spec, launch, solution, Solution(resolved))
