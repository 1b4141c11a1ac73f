"""`hopper` kernels to try: every tile and way of sharing K is estimated, and the promising ones are varied."""

import itertools
from collections import Counter
from collections.abc import Iterator

from tuner.families.common.routing import typical_group
from tuner.families.common.rules import Rejected
from tuner.families.hopper.cost import Shape, shape_us
from tuner.families.hopper.forms import (
    has_quantized_weights,
    instruction_types,
    is_k_major,
    packed_side,
    promotes,
    usual_depth,
)
from tuner.families.hopper.rules import form_splits_k
from tuner.families.hopper.spec import SLAB, cluster_capacity
from tuner.model.activations import Activation
from tuner.model.integers import ceil_div, round_up
from tuner.model.parameters import Value
from tuner.model.problem import Problem, ProblemType, Size
from tuner.model.solution import Solution
from tuner.model.targets import Target

# Slabs, slices, the team along X and Y, and teams.
_ARRANGEMENTS = (
    *((slabs, 1, (1, 1), teams) for slabs in (1, 2) for teams in (1, 2)),
    *((1, 1, team, 1) for team in ((2, 1), (3, 1), (1, 2))),
    (2, 1, (2, 1), 1),
    (2, 1, (1, 2), 1),
    (1, 2, (2, 1), 1),
)
_MOST_SUMS = {1: 208, 2: 208, 3: 100}  # registers for a lane's sums, by the number of consumers
_MOST_PROMOTED_SUMS = 128  # with three consumers, which cover each other's promotions
_KEPT = 10  # tiles for each way of sharing the work
_TWINS = 2  # arrangements of one tile
_SHORT_FLOPS = 1e11  # below this, a kernel's first microsecond shows in its time
_SHORT_K = 24  # steps
_WITHIN = 1.3  # times the best estimate
_WIDENED_REGISTERS = 32  # for a slab of quantized weights
_WIDEST_EXPERT = 1.25  # over the largest member of a typical routing
_QUANTIZED_STAGE_BYTES = range(18 << 10, 56 << 10)
_WEIGHT_BYTES_IN_FLIGHT = 64 << 10  # for each multiprocessor
# Limits on a tile's M plus N, which is a stage's size in lines of 128 bytes.
_DEEPENED_LINES = 512  # of a stage of two or four steps, so that three fit
_DEEPENED_PACKED_LINES = 768
_ONE_STAGE_LINES = 96  # all of a short K fits one stage
_TWO_BLOCKS_LINES = 144  # two blocks fit a multiprocessor, each with a useful ring
# Limits on a tile's M times N.
_LARGEST_DIRECT_SPLIT = 128 * 64  # beyond it, a cluster that splits K needs ReuseRing for its inbox and its stores
_SMALLEST_REUSING_TILE = 64 * 32  # up to it, the store buffers take no stage's room


def _registers(shape: Shape, problem_type: ProblemType) -> int:
    """That a lane holds through the main loop, roughly."""
    count = shape.slabs * shape.slices * shape.width // 2
    if promotes(problem_type):
        count += shape.width // 2
    if has_quantized_weights(problem_type):
        count += _WIDENED_REGISTERS * shape.slabs
    y_scales = (problem_type.a if shape.swapped else problem_type.b).scales
    if y_scales and y_scales.height == 1:
        count += shape.width // 4
    return count


def _largest(problem: Problem) -> Size:
    return max(problem.sizes, key=lambda size: size.m * size.n)


def _tiles(problem: Problem) -> Iterator[Shape]:
    problem_type = problem.type
    integers = instruction_types(problem_type)[0].is_integer
    m = max(size.m for size in problem.sizes)
    n = max(size.n for size in problem.sizes)
    packed = packed_side(problem_type)
    most_sums = _MOST_SUMS | {3: _MOST_PROMOTED_SUMS} if promotes(problem_type) else _MOST_SUMS
    swaps = [packed == "b"] if packed else [False, True]
    for swapped, (slabs, slices, team, teams) in itertools.product(swaps, _ARRANGEMENTS):
        x, y = (n, m) if swapped else (m, n)
        gates_y = problem_type.gate and swapped
        step = 8 if is_k_major(problem_type, "a" if swapped else "b") and not (integers or gates_y) else 16
        ragged = len({size.m if swapped else size.n for size in problem.sizes}) > 1
        narrows = ragged and slices == team[1] == 1 and not packed  # with packed X, ptxas serialises wgmma
        if SLAB * slabs * team[0] > round_up(x, SLAB * (2 if problem_type.gate and not swapped else 1)):
            continue
        if problem_type.gate and not swapped and slabs % 2:
            continue
        for width in range(step, 257, step):
            shape = Shape(width, slabs, slices, team, teams, swapped)
            if _registers(shape, problem_type) > most_sums[team[0] * team[1] * teams]:
                break
            if (width - step) * slices * team[1] >= y * (_WIDEST_EXPERT if ragged else 1):
                break
            if slices == 1 or width > (96 if promotes(problem_type) else 128):
                yield shape
            if narrows and width % 32 == 0 and width > 32:
                yield shape._replace(narrows=True)


def _multicasts(tile: Shape, problem: Problem) -> Iterator[tuple[int, int, int]]:
    m, n = tile.tile
    size = _largest(problem)
    for along_m, along_n in ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4)):
        enough = ceil_div(size.m, m) >= along_m and ceil_div(size.n, n) >= along_n
        if enough and n % (8 * along_m) == 0 and m % (8 * along_n) == 0:
            yield along_m, along_n, 1


def _ways_of_working(tile: Shape, problem: Problem, target: Target, steps: int) -> Iterator[Shape]:
    tiles = tile.tiles(problem)
    units = target.compute_units
    if tile.teams > 1:
        yield from (tile._replace(cluster=cluster) for cluster in _multicasts(tile, problem) if tiles > units)
        return
    for cluster in _multicasts(tile, problem):
        yield tile._replace(cluster=cluster)
        at_once = cluster_capacity(target, cluster[0] * cluster[1]) * cluster[0] * cluster[1]
        if steps >= 16 and tiles < 8 * units and 0 < tiles % at_once < 0.9 * at_once:
            yield tile._replace(cluster=cluster, stream_k=True)
        if (splits := min(at_once // tiles, steps // 4)) > 1:
            yield tile._replace(cluster=cluster, splits=splits)
    for parts in range(2, min(8, steps) + 1):
        if tiles <= cluster_capacity(target, parts):
            yield tile._replace(cluster=(1, 1, parts))


def _splits_as_allowed(shape: Shape, problem_type: ProblemType) -> bool:
    return form_splits_k(problem_type, shape.splits > 1, shape.stream_k) is None


def _promising(problem: Problem, problem_type: ProblemType, target: Target) -> list[Shape]:
    element = instruction_types(problem_type)[0].bytes()
    promoted = promotes(problem_type)
    steps = ceil_div(problem.size.k * element, 128)
    shapes = (shape for tile in _tiles(problem) for shape in _ways_of_working(tile, problem, target, steps))
    allowed = (shape for shape in shapes if _splits_as_allowed(shape, problem_type))
    ranked = sorted((shape_us(shape, problem, target, element, promoted), shape) for shape in allowed)
    ways = Counter[object]()
    twins = Counter[object]()
    kept = []
    for _, shape in itertools.takewhile(lambda entry: entry[0] <= _WITHIN * ranked[0][0], ranked):
        way = (shape.teams, shape.cluster[:2], shape.cluster[2] > 1, shape.splits > 1, shape.stream_k, shape.narrows)
        twin = (way, shape.tile, shape.cluster[2])  # one tile, arranged or swapped in different ways
        if ways[way] < _KEPT and twins[twin] < _TWINS:
            ways[way] += 1
            twins[twin] += 1
            kept.append(shape)
    return kept


def _quantized_variants(shape: Shape, problem: Problem) -> Iterator[dict[str, Value]]:
    """Narrow weights need a deep stage to fill their lines."""
    m, n = shape.tile
    for depth in (512, 256, 128, 64):
        stage_bytes = problem.type.a.storage.bytes(m * depth) + problem.type.b.storage.bytes(n * depth)
        few_steps = problem.size.k < depth * max(2, shape.cluster[2], shape.splits)
        if depth > 64 and (stage_bytes >= _QUANTIZED_STAGE_BYTES.stop or few_steps):
            continue
        if shape.width <= 32:  # a short ring shares the memory's bandwidth evenly, so that no block falls behind
            weight_bytes = problem.type.a.storage.bytes(m * depth)
            yield {"DepthU": depth, "Stages": max(3, _WEIGHT_BYTES_IN_FLIGHT // weight_bytes)}
            if shape.team == (1, 1) and shape.teams == 1:
                stages = max(2, _WEIGHT_BYTES_IN_FLIGHT // 2 // weight_bytes)
                yield {"DepthU": depth, "Stages": stages, "BlocksPerUnit": 2}
        else:
            yield {"DepthU": depth}
        if stage_bytes // 2 < _QUANTIZED_STAGE_BYTES.start:
            return


def _kernel_variants(shape: Shape, problem: Problem, target: Target) -> Iterator[dict[str, Value]]:
    if has_quantized_weights(problem.type):
        yield from _quantized_variants(shape, problem)
        return
    m, n = shape.tile
    step = usual_depth(problem.type)
    steps = ceil_div(problem.size.k, step)
    staged = shape.staged
    several_tiles = shape.tiles(problem) > target.compute_units
    defers = staged and several_tiles and shape.teams == 1 and steps > 8
    yield {"DeferStores": defers}
    if defers and (problem.type.dest.bits != 16 or problem.activation is not Activation.NONE):
        yield {}
    most_lines = _DEEPENED_PACKED_LINES if packed_side(problem.type) else _DEEPENED_LINES
    fewest_stages = max(2, shape.cluster[2], shape.splits)
    for factor in (2, 4):  # a stage costs a fixed time, which a small tile must spread over more K
        if factor * (m + n) <= most_lines and steps >= factor * fewest_stages:
            yield {"DepthU": factor * step}
    if 4 < steps <= 8 and staged and m + n <= _ONE_STAGE_LINES and not (several_tiles or packed_side(problem.type)):
        yield {"DepthU": steps * step}
    if m + n <= _TWO_BLOCKS_LINES and not several_tiles:
        yield {"BlocksPerUnit": 2}
    if staged and m * n <= 128 * 32:
        yield {"StoreStages": 0}
    if staged and several_tiles and steps <= _SHORT_K:  # the output is a large part of the work, and gets the room
        yield {"Stages": 3 if m + n > 256 else 4}
        if 2 <= steps <= 8 and not shape.stream_k:
            yield {"Stages": steps, "Persistent": 2}


def _with_ring_reuse(shape: Shape, problem: Problem, target: Target) -> Iterator[dict[str, Value]]:
    m, n = shape.tile
    one_wave = shape.tiles(problem) * shape.splits <= target.compute_units and not shape.stream_k
    for variant in _kernel_variants(shape, problem, target):
        if shape.cluster[2] == 1 or m * n <= _LARGEST_DIRECT_SPLIT:
            yield variant
        if one_wave and m * n > _SMALLEST_REUSING_TILE:
            yield variant | {"ReuseRing": True}


def _bound_by_c(shape: Shape, problem: Problem, target: Target) -> bool:
    """Whether C and D stream through many tiles with little K between them."""
    streams = shape.staged and shape.tiles(problem) > target.compute_units
    return problem.type.use_beta and streams and problem.size.k <= _SHORT_K * usual_depth(problem.type)


def _launch_variants(shape: Shape, problem: Problem, target: Target, in_runs: bool) -> Iterator[dict[str, Value]]:
    m, n = shape.tile
    size = _largest(problem)
    across = ceil_div(size.m, m * shape.cluster[0])
    along = ceil_div(size.n, n * shape.cluster[1])
    bands: tuple[int, ...] = (8, 2, 1) if across > 1 else (8,)  # within one wave, neighbours share A or else B
    if in_runs:  # a run of tiles shares its rows of A, or its columns of B
        bands = (min(along, 1024), -min(across, 1024))
    elif shape.tiles(problem) > target.compute_units * problem.size.batch:
        bands = (8, 4, 16, -8)
    hints: list[dict[str, Value]] = [{}]
    dependents = (False, True) if problem.flops < _SHORT_FLOPS else (True,)
    if _bound_by_c(shape, problem, target):
        hints += [{"NonTemporalC": 4, "NonTemporalD": 4}]
        if not in_runs:
            bands = (4, -8)
    elif min(across, along) <= 4 and not in_runs:  # an operand streams past about once
        hints += [{"NonTemporalA" if size.m >= size.n else "NonTemporalB": 4}, {"NonTemporalA": 4, "NonTemporalB": 4}]
    distinct_bands = dict.fromkeys(min(band, along) for band in bands)
    for band, hint, dependent in itertools.product(distinct_bands, hints, dependents):
        yield hint | {"StaggerU": 0, "WorkGroupMapping": band, "EarlyPrefetch": 1, "DependentLaunch": dependent}


def propose(problem: Problem, target: Target) -> Iterator[Solution]:
    try:
        dtype = instruction_types(problem.type)[0]
    except Rejected:
        return
    element = dtype.bytes()
    problem_type = problem.type
    problem = typical_group(problem)
    for shape in _promising(problem, problem_type, target):
        values: dict[str, Value] = {
            "MatrixInstruction": (SLAB, shape.width, 32 // element, 1, 1, shape.slabs, shape.slices, *shape.team),
            "PingPong": shape.teams > 1,
            "SwapOperands": shape.swapped,
            "ClusterShape": shape.cluster,
            "GlobalSplitU": shape.splits,
            "StreamK": 2 if shape.stream_k else 0,
            "WidthStep": (32 if shape.width > 192 else 16) if shape.narrows else 0,
            "Persistent": 3 if shape.narrows else 1,
            "UnrollActivation": str(problem.activation),
        }
        warming = (True, False) if _bound_by_c(shape, problem, target) else (False,)
        for kernel, warms in itertools.product(_with_ring_reuse(shape, problem, target), warming):
            for launch in _launch_variants(shape, problem, target, "Persistent" in kernel):
                yield Solution(values | kernel | launch | {"PrefetchEpilogue": warms})
