"""What a solution says of tiles and launches, in Tensile's terms and for any family."""

from dataclasses import dataclass

from tuner.families.common.stages import One, Stages
from tuner.model.candidate import LaunchValues
from tuner.model.parameters import Value
from tuner.model.solution import Solution, is_bare_tile

TILING_PARAMETERS = ("MatrixInstruction", "WorkGroup", "ThreadTile", "WavefrontSize", "DepthU")
_MULTIPLES = ("AssertFree0ElementMultiple", "AssertFree1ElementMultiple", "AssertSummationElementMultiple")
LAUNCH_PARAMETERS = ("GlobalSplitU", "WorkGroupMapping", *_MULTIPLES)

PLAIN_INSTRUCTION = (16, 16, 16, 1, 1, 2, 2, 2, 2)
# For every problem type, at least one of these resolves to a kernel that takes any size.
PLAIN_SOLUTIONS = (
    Solution({"MatrixInstruction": PLAIN_INSTRUCTION}),
    Solution({"MatrixInstruction": PLAIN_INSTRUCTION, "DepthU": 128, "1LDSBuffer": 1}),
    Solution({"WorkGroup": (16, 16, 1), "ThreadTile": (2, 2)}),
)


@dataclass(frozen=True, slots=True)
class Tiling:
    tile_m: int
    tile_n: int
    waves_m: int
    waves_n: int
    shape: tuple[int, ...]  # the named instruction's M, N, K and blocks; empty for plain multiply-add
    thread_grid: tuple[int, int] = (1, 1)  # along M and N, for plain multiply-add

    def waves_along(self, rows: int, columns: int) -> tuple[int, int]:
        """The wave grid, where one instruction covers rows x columns. Plain multiply-add keeps its threads."""
        if self.shape:
            return self.waves_m, self.waves_n
        return max(1, self.thread_grid[0] // rows), max(1, self.thread_grid[1] // columns)


def _plain_tiling(group: tuple[int, ...], thread_tile: tuple[int, ...], waves: int) -> Tiling:
    waves_m = max(1, min(waves, group[0] // 8))
    return Tiling(
        tile_m=group[0] * thread_tile[0],
        tile_n=group[1] * thread_tile[1],
        waves_m=waves_m,
        waves_n=max(1, waves // waves_m),
        shape=(),
        thread_grid=(group[0], group[1]),
    )


def _tiling(named: tuple[int, ...], group: tuple[int, ...], thread_tile: tuple[int, ...], asked_wave: int) -> Tiling:
    """A `MatrixInstruction` of four numbers leaves the rest to `WorkGroup` and `ThreadTile`."""
    wave = 64 if asked_wave < 0 else asked_wave
    waves = max(1, group[0] * group[1] // wave)
    if not named:
        return _plain_tiling(group, thread_tile, waves)
    if is_bare_tile(named):
        return _plain_tiling((1, 1), named, waves=1)
    m, n, _, blocks, *layout = named
    if layout:
        named_blocks_m, tiles_m, tiles_n, named_waves_m, named_waves_n = layout
        along_m = named_blocks_m * named_waves_m
        waves = named_waves_m * named_waves_n
    else:
        along_m = max(1, group[0] // m)
        tiles_m = thread_tile[0]
        tiles_n = max(1, thread_tile[1] // n)
    blocks_m = min(along_m, blocks)
    waves_m = min(along_m // blocks_m, waves)
    waves_n = waves // waves_m
    return Tiling(
        tile_m=m * blocks_m * tiles_m * waves_m,
        tile_n=n * (blocks // blocks_m) * tiles_n * waves_n,
        waves_m=waves_m,
        waves_n=waves_n,
        shape=named[:4],
    )


def named_tiling(stage: Stages) -> Tiling:
    return stage(_tiling, *(stage[name] for name in ("MatrixInstruction", "WorkGroup", "ThreadTile", "WavefrontSize")))


def tiling_of(solution: Solution) -> Tiling:
    return named_tiling(One(solution))


def launch_of(stage: Stages, **own: int) -> LaunchValues:
    """The launch values that every family has, with a family's own."""
    common = {
        "splits": stage(max, 1, stage["GlobalSplitU"]),
        "band": stage(lambda band: band or 1, stage["WorkGroupMapping"]),
        "multiples": stage(lambda *multiples: multiples, *(stage[name] for name in _MULTIPLES)),
    }
    return stage.record(LaunchValues, **(common | own))


def launch_parameters(launch: LaunchValues) -> dict[str, Value]:
    """Those that give the values which every family has."""
    return dict(zip(LAUNCH_PARAMETERS, (launch.splits, launch.band, *launch.multiples), strict=True))


def stagger_stride(asked: int, stagger: int, tile_bytes: int) -> int:
    """`StaggerUStride`'s bytes as K tiles, each `tile_bytes` long."""
    return max(1, asked // tile_bytes) if stagger else 0
