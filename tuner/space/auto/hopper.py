"""`hopper` kernels to try: every tile and way of sharing K is estimated, and the promising ones are varied."""

import itertools
from collections.abc import Iterator

from tuner.model.integers import ceil_div, round_up
from tuner.model.parameters import Value
from tuner.model.problem import Problem
from tuner.model.solution import Solution
from tuner.model.specs.hopper import SLAB, cluster_capacity
from tuner.model.targets import Target
from tuner.space.cost.hopper import Shape, shape_us
from tuner.space.families.hopper import instruction_types, is_k_major
from tuner.space.rules import Rejected

# Slabs, slices, the team along X and Y, and teams.
_ARRANGEMENTS = (
    *((slabs, 1, (1, 1), teams) for slabs in (1, 2) for teams in (1, 2)),
    *((1, 1, team, 1) for team in ((2, 1), (3, 1), (1, 2))),
    (2, 1, (2, 1), 1),
    (2, 1, (1, 2), 1),
    (1, 2, (2, 1), 1),
)
_MOST_SUMS = {1: 208, 2: 208, 3: 100}  # registers for a lane's sums, by the number of consumers
_KEPT = 12  # tiles for each way of working
_WITHIN = 1.35  # times the best estimate


def _tiles(problem: Problem, promotes: bool) -> Iterator[Shape]:
    types = dict(zip("ab", instruction_types(problem.type), strict=True))
    for swapped, (slabs, slices, team, teams) in itertools.product((False, True), _ARRANGEMENTS):
        x, y = (problem.size.n, problem.size.m) if swapped else (problem.size.m, problem.size.n)
        operand, dtype = (problem.type.a, types["a"]) if swapped else (problem.type.b, types["b"])
        step = 8 if is_k_major(operand, dtype) and not dtype.is_integer else 16
        if SLAB * slabs * team[0] > round_up(x, SLAB):
            continue
        for width in range(step, 257, step):
            sums = (slabs * slices + promotes) * width // 2
            if sums > _MOST_SUMS[team[0] * team[1] * teams] or (width - step) * slices * team[1] >= y:
                break
            if slices == 1 or width > (96 if promotes else 128):
                yield Shape(width, slabs, slices, team, teams, swapped)


def _ways_of_working(tile: Shape, problem: Problem, target: Target, steps: int) -> Iterator[Shape]:
    (m, n), size, units = tile.tile, problem.size, target.compute_units
    across, along = ceil_div(size.m, m), ceil_div(size.n, n)
    tiles = across * along * size.batch
    clusters = [(1, 1, 1), *[(2, 1, 1)] * (across > 1 and n % 16 == 0), *[(1, 2, 1)] * (along > 1 and m % 16 == 0)]
    if tile.teams > 1 and tiles <= units:
        return
    for cluster in clusters:
        yield tile._replace(cluster=cluster)
        if tile.teams == 1 and steps >= 16 and tiles < 8 * units and tiles % units:
            yield tile._replace(cluster=cluster, stream_k=True)
        if (splits := min(units // tiles, steps // 4)) > 2 and tile.teams == 1:
            yield tile._replace(cluster=cluster, splits=splits)
    for parts in range(2, min(8, steps) + 1):
        if tiles <= cluster_capacity(target, parts) and tile.teams == 1:
            yield tile._replace(cluster=(1, 1, parts))


def _promising(problem: Problem, target: Target, element: int, promotes: bool) -> list[Shape]:
    steps = ceil_div(problem.size.k * element, 128)
    shapes = (shape for tile in _tiles(problem, promotes) for shape in _ways_of_working(tile, problem, target, steps))
    ranked = sorted((shape_us(shape, problem, target, element, promotes), shape) for shape in shapes)
    kept: dict[object, list[Shape]] = {}
    for estimate, shape in ranked:
        way = (shape.teams, shape.cluster[:2], shape.cluster[2] > 1, shape.splits > 1, shape.stream_k)
        if estimate <= _WITHIN * ranked[0][0] and len(kept.setdefault(way, [])) < _KEPT:
            kept[way].append(shape)
    return [shape for shapes_of_way in kept.values() for shape in shapes_of_way]


def _kernel_variants(shape: Shape, problem: Problem, target: Target, element: int) -> Iterator[dict[str, Value]]:
    (m, n), size, step = shape.tile, problem.size, 128 // element
    staged = shape.cluster[2] == 1 and shape.splits == 1
    yield {}
    if staged and shape.teams == 1 and ceil_div(size.m, m) * ceil_div(size.n, n) * size.batch > target.compute_units:
        yield {"DeferStores": True}
    if m + n <= 256 and problem.size.k >= 8 * step:
        yield {"DepthU": 2 * step}
    if m * n <= 128 * 128:
        yield {"BlocksPerUnit": 2}
    if staged and m * n <= 128 * 32:
        yield {"StoreStages": 0}
    if staged and problem.size.k <= 24 * step:  # the output is a large part of the work
        yield {"StoreStages": 12}


def _launch_variants(shape: Shape, problem: Problem, target: Target) -> Iterator[dict[str, Value]]:
    (m, n), size = shape.tile, problem.size
    across, along = ceil_div(size.m, m * shape.cluster[0]), ceil_div(size.n, n * shape.cluster[1])
    several_waves = across * along * shape.cluster[0] * shape.cluster[1] > target.compute_units
    bands = (4, 8, 16, -8) if several_waves else (8,)
    for band in dict.fromkeys(min(band, along) for band in bands):
        yield {"WorkGroupMapping": band, "StaggerU": 0}


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    try:
        dtype = instruction_types(problem.type)[0]
    except Rejected:
        return
    element = dtype.bytes()
    for shape in _promising(problem, target, element, dtype.is_narrow_float and not problem.type.fast_accumulation):
        values: dict[str, Value] = {
            "MatrixInstruction": (SLAB, shape.width, 32 // element, 1, 1, shape.slabs, shape.slices, *shape.team),
            "PingPong": shape.teams > 1,
            "SwapOperands": shape.swapped,
            "ClusterShape": shape.cluster,
            "GlobalSplitU": shape.splits,
            "StreamK": 2 * shape.stream_k,
        }
        for kernel in _kernel_variants(shape, problem, target, element):
            for launch in _launch_variants(shape, problem, target):
                yield Solution(values | kernel | launch)
