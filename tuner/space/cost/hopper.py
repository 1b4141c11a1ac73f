"""The estimate for `hopper`: waves of tiles, each bound by the tensor cores, shared memory or L2, against DRAM."""

from typing import NamedTuple

from tuner.model.candidate import LaunchValues
from tuner.model.integers import ceil_div
from tuner.model.problem import Problem
from tuner.model.specs.hopper import SLAB, HopperSpec, cluster_capacity
from tuner.model.targets import Target


class Shape(NamedTuple):
    """The part of a candidate that the estimate needs. It is cheap to make, so a space can be pruned with it."""

    width: int
    slabs: int
    slices: int
    team: tuple[int, int]
    teams: int = 1
    swapped: bool = False
    cluster: tuple[int, int, int] = (1, 1, 1)
    splits: int = 1
    stream_k: bool = False

    @property
    def tile(self) -> tuple[int, int]:
        x, y = SLAB * self.slabs * self.team[0], self.width * self.slices * self.team[1]
        return (y, x) if self.swapped else (x, y)


# Rates in bytes a clock, and delays in clocks. They were chosen against measurements on an H100.
_CLOCK_MHZ = 1700
_TENSOR_RATE = 4096  # multiply-adds times the bytes of an element
_SHARED_RATE = 128
_INGEST_RATE = 60  # into one multiprocessor
_L2_RATE = 4600  # out of the whole cache
_DRAM_SHARE = 0.9
_LAUNCH = 3000
_EXTRA_KERNEL = 3500
_TILE_START = 500
_STEP = 40


def _soft_max(*terms: float, power: int = 8) -> float:
    """Limits that are close to each other cost more than the largest alone."""
    return float(sum(term**power for term in terms) ** (1 / power))


def _clocks_per_k(shape: Shape, problem: Problem, element: int, promotes: bool, busy: int) -> float:
    (m, n), size = shape.tile, problem.size
    tensor = m * n * element / _TENSOR_RATE
    if promotes:  # a warpgroup waits and adds between runs, which only another one can hide
        tensor *= 1.1 + 24 / shape.width / 4 if shape.team[0] * shape.team[1] > 1 else 1.5 + 64 / shape.width
    shared = element * (m * n / (SLAB * shape.width) * (SLAB + shape.width) + (m + n) / 2) / _SHARED_RATE
    a, b = element * min(m, size.m), element * min(n, size.n)
    return _soft_max(
        tensor, shared, (a + b) / _INGEST_RATE, busy * (a / shape.cluster[1] + b / shape.cluster[0]) / _L2_RATE
    )


def _epilogue_clocks(shape: Shape, problem: Problem) -> float:
    (m, n), columns = shape.tile, shape.width * shape.slices
    per_lane = 1.5 + problem.type.dest.bytes() / 2 + 12 * (problem.activation.name not in ("NONE", "RELU"))
    per_lane += (columns % 16 > 0) * (3 if shape.swapped else 0.5) + 2 * (shape.swapped and problem.type.adds_bias)
    if shape.cluster[2] > 1 or shape.splits > 1 or problem.type.dest.bytes(problem.size.ldd) % 16:
        per_lane += 8
    return _TILE_START + m * n / 128 * per_lane


def shape_us(shape: Shape, problem: Problem, target: Target, element: int, promotes: bool) -> float:
    """`element` is the bytes of one multiplied element."""
    kind, size, (m, n) = problem.type, problem.size, shape.tile
    cluster_m, cluster_n, cluster_k = shape.cluster
    blocks = cluster_m * cluster_n * cluster_k
    items = ceil_div(size.m, m * cluster_m) * ceil_div(size.n, n * cluster_n) * size.batch * shape.splits
    capacity, step = cluster_capacity(target, blocks), 128 // element
    steps = ceil_div(ceil_div(size.k, step), shape.splits * cluster_k)
    shared = shape.stream_k and items % capacity > 0
    waves = items / capacity if shared else ceil_div(items, capacity)
    busy = blocks * (capacity if shared else min(items, capacity))
    main = steps * max(step * _clocks_per_k(shape, problem, element, promotes, busy), _STEP * 4)
    epilogue = _epilogue_clocks(shape, problem)
    clocks = (
        waves * _soft_max(main, epilogue) + epilogue if shape.teams > 1 else waves * main + max(waves, 1) * epilogue
    )
    outputs = size.m * size.n * size.batch
    extra = 0.0
    if shared:
        extra = 1500 + (2 + max(0.0, 1 / waves - 1)) * 4 * m * n / 40 + 0.03 * clocks
    elif cluster_k > 1:
        extra = 700
    elif shape.splits > 1:
        extra = _EXTRA_KERNEL + 8 * outputs * shape.splits / _L2_RATE
    moved = size.batch * (kind.a.storage.bytes(size.m * size.k) + kind.b.storage.bytes(size.n * size.k))
    moved += kind.dest.bytes(outputs) * (1 + kind.use_beta)
    dram = moved / (target.bandwidth_gb_s * _DRAM_SHARE * 1e3) * _CLOCK_MHZ
    return (_LAUNCH + _soft_max(clocks, dram, power=3) + extra) / _CLOCK_MHZ


def estimate_us(spec: HopperSpec, launch: LaunchValues, problem: Problem, target: Target) -> float:
    shape = Shape(
        spec.width,
        spec.slabs,
        spec.slices,
        spec.team,
        spec.teams,
        spec.swapped,
        spec.cluster,
        launch.splits,
        spec.stream_k,
    )
    queued = spec.stages * spec.a.dtype.bytes(spec.depth) / 128  # in steps of 128 bytes
    starved = 1 + 0.1 * max(0.0, 4 - queued) + 0.05 * (spec.stages < 3)
    return starved * shape_us(shape, problem, target, spec.a.dtype.bytes(), spec.promotes)
