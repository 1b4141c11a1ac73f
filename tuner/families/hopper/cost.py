"""The estimate for `hopper`: waves of tiles, each bound by the tensor cores, shared memory or L2, against DRAM."""

from typing import NamedTuple, cast

from tuner.families.common.memory import SPARSE_SHARE, memory_us, reread_bytes
from tuner.families.common.routing import typical_group
from tuner.families.hopper.forms import is_mxfp4
from tuner.families.hopper.spec import SLAB, HopperSpec, cluster_capacity, is_quantized
from tuner.model.candidate import Candidate, LaunchValues
from tuner.model.integers import ceil_div, power_of_two_dividing, round_up
from tuner.model.problem import Operand, Problem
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
    narrows: bool = False  # a tile costs only its own columns
    # The rest is left at its best while shapes are compared.
    stage_steps: float = 4  # a step is 128 bytes of K
    resident: tuple[bool, bool] = (False, False)  # whether a block loads A, or B, once for all its tiles
    defers: bool = False  # the whole epilogue runs under the next main loop
    reread_bytes: int = 0  # from DRAM, because of the order of the tiles
    direct: bool = False  # stores from the registers

    @property
    def staged(self) -> bool:
        """Whether its tiles leave finished, through the store buffers."""
        return self.cluster[2] == 1 and self.splits == 1

    @property
    def x(self) -> int:
        return SLAB * self.slabs * self.team[0]

    @property
    def tile(self) -> tuple[int, int]:
        y = self.width * self.slices * self.team[1]
        return (y, self.x) if self.swapped else (self.x, y)

    def tiles(self, problem: Problem) -> int:
        m, n = self.tile
        return sum(ceil_div(size.m, m) * ceil_div(size.n, n) * size.batch for size in problem.sizes)


class Rates(NamedTuple):
    """Bytes a clock, delays in clocks, and factors.

    `python -m benchmarks.fit_cost` fits those that recorded grids exercise.
    """

    clock_mhz: float = 1600  # under load
    shared: float = 170
    ingest: float = 70  # into one multiprocessor
    l2: float = 8500  # out of the whole cache, with neighbours' loads of one line merged
    launch: float = 2800
    stage: float = 260  # the least that one takes
    promotion: float = 0.09  # added while another warpgroup covers the wait
    lone_promotion: float = 1.5
    tile_end: float = 200
    per_sum: float = 0.5  # of the epilogue, for each of a lane's sums
    per_stored_byte: float = 3
    per_activation: float = 8
    narrow_pieces: float = 30  # over a piece's columns
    swapped_factors: float = 12
    direct_stores: float = 40
    handover: float = 1500
    handover_rate: float = 31
    stream_k_misses: float = 0.02
    exchange: float = 300
    exchange_rate: float = 16
    reduction: float = 1000
    slices: float = 1700  # split-K slices, written and read again
    repack: float = 4500
    overlap: float = 3  # of DRAM's time with the rest, as the power of a norm
    shallow_queue: float = 0.03  # for each stage that the ring is short of four
    streaming: float = 0.02  # gained by evict-first loads of A or B, or by prefetching C, where memory is the bound
    shared_streaming: float = 0.05  # lost by them, where many blocks load the same lines
    warm_start: float = 800  # gained by prefetching the first stages
    dependent_launch: float = 320  # lost by it, after an ordinary kernel
    short_ring: float = 0.1  # where C is read, and the store buffers hold less than a tile


RATES = Rates()
_MEMORY_BOUND = 0.4  # the share of the time that memory takes, from which cache hints count


def _soft_max(*terms: float, power: float = 8) -> float:
    """Limits that are close to each other cost more than the largest alone."""
    return float(sum(term**power for term in terms) ** (1 / power))


def _stored_share(operand: Operand) -> float:
    """Of the bytes that the instruction's type would take."""
    if operand.sparse:
        return SPARSE_SHARE
    if is_mxfp4(operand):
        return 17 / 64
    return operand.storage.bits / 16 if is_quantized(operand) else 1


def _widening_clocks(operand: Operand) -> float:
    """For a step of one row, counted from the instructions."""
    if is_quantized(operand):
        return 1.1 if operand.encoding == "interleaved" else 2.0
    return 0.8 if is_mxfp4(operand) else 0


def _step_clocks(
    shape: Shape, problem: Problem, target: Target, promotes: bool, busy: int, waves: float, rates: Rates
) -> float:
    m, n = shape.tile
    size = problem.size
    tensor = m * n * 128 / target.peak_rates.int8
    if promotes:
        tensor *= 1 + (rates.promotion if shape.team != (1, 1) else rates.lone_promotion) * (128 / shape.width) ** 0.5
    kept = [_stored_share(operand) for operand in (problem.type.a, problem.type.b)]
    if any(operand.sparse for operand in (problem.type.a, problem.type.b)):
        tensor *= 0.7  # twice the rate, but bound by reading Y
    elif widening := max(map(_widening_clocks, (problem.type.a, problem.type.b))):
        tensor = _soft_max(tensor, widening * (n if shape.swapped else m) * (1 + 1 / shape.team[0]))
    a = 128 * kept[0] * min(m, size.m) / (waves if shape.resident[0] else 1)
    b = 128 * kept[1] * min(n, max(member.n for member in problem.sizes)) / (waves if shape.resident[1] else 1)
    shared = (128 * m * n / (SLAB * shape.width) * (SLAB * min(kept) + shape.width) + (a + b) / 2) / rates.shared
    y = problem.type.a if shape.swapped else problem.type.b
    if not y.k_contiguous and y.storage.bits == 16:  # its lines are as long as the width allows, and TMA counts lines
        longer = (64 / power_of_two_dividing(shape.width, 64)) ** 0.75
        a, b = (a * longer, b) if shape.swapped else (a, b * longer)
    from_l2 = busy * (a / shape.cluster[1] + b / shape.cluster[0]) / rates.l2
    return _soft_max(tensor, shared, (a + b) / rates.ingest, from_l2, rates.stage / shape.stage_steps)


def _epilogue_clocks(shape: Shape, problem: Problem, rates: Rates) -> float:
    m, n = shape.tile
    problem_type = problem.type
    columns = shape.width * shape.slices
    moved_bytes = problem_type.dest.bytes(2 if problem_type.use_beta else 1)  # of D, and of C
    per_sum = rates.per_sum + rates.per_stored_byte * (4 if shape.splits > 1 else moved_bytes)
    if problem.activation.name not in ("NONE", "RELU"):
        per_sum += rates.per_activation
    piece = next(size for size in ((32, 16, 8) if shape.swapped else (32, 40, 24, 16, 8)) if columns % size == 0)
    per_sum += rates.narrow_pieces / piece * (1 if problem_type.activation_set == "none" else 2)
    if shape.swapped and problem_type.adds_bias:
        per_sum += rates.swapped_factors
    if shape.direct:
        per_sum += rates.direct_stores
    return rates.tile_end + m * n / problem_type.m_multiple / shape.cluster[2] / 128 * per_sum


def _narrowed(shape: Shape, problem: Problem) -> Shape:
    """With the mean width of its tiles."""
    extents = (((s.n, s.m) if shape.swapped else (s.m, s.n), s.batch) for s in problem.sizes)
    columns = sum(ceil_div(x, shape.x) * y * batch for (x, y), batch in extents)
    return shape._replace(width=round_up(ceil_div(columns, shape.tiles(problem)), 8)) if columns else shape


def shape_us(
    shape: Shape, problem: Problem, target: Target, element: int, promotes: bool, rates: Rates = RATES
) -> float:
    """`element` is the bytes of one multiplied element."""
    m, n = shape.tile
    cluster_m, cluster_n, cluster_k = shape.cluster
    size = problem.size
    blocks = cluster_m * cluster_n * cluster_k
    items = shape.splits * sum(
        ceil_div(s.m, m * cluster_m) * ceil_div(s.n, n * cluster_n) * s.batch for s in problem.sizes
    )
    capacity = cluster_capacity(target, blocks)
    steps = ceil_div(ceil_div(size.k * element, 128), shape.splits * cluster_k)
    shared = shape.stream_k and items % capacity > 0
    waves = items / capacity if shared else ceil_div(items, capacity)
    busy = blocks * (capacity if shared else min(items, capacity))
    shape = _narrowed(shape, problem) if shape.narrows else shape
    main = steps * _step_clocks(shape, problem, target, promotes, busy, waves, rates)
    end = _epilogue_clocks(shape, problem, rates)
    overlaps = shape.teams > 1 or shape.defers
    clocks = waves * _soft_max(main, end) + end if overlaps else waves * main + max(waves, 1) * end
    extra = rates.exchange + 4 * m * n * (1 - 1 / cluster_k) / rates.exchange_rate if cluster_k > 1 else 0.0
    if shared:
        handovers = 2 + max(0.0, 1 / waves - 1)
        extra = rates.handover + handovers * 4 * m * n / rates.handover_rate + rates.stream_k_misses * clocks
    elif shape.splits > 1:
        extra = rates.reduction + 4 * size.m * size.n * size.batch * shape.splits / rates.slices
    dram = memory_us(problem, target, shape.reread_bytes) * rates.clock_mhz
    return (rates.launch + _soft_max(clocks, dram, power=rates.overlap) + extra) / rates.clock_mhz


def _ring_penalty(spec: HopperSpec, problem: Problem, rates: Rates) -> float:
    """For few stages or store buffers. Quantized weights want few: a full ring lets some blocks starve the others."""
    missing = max(0, 4 - spec.stages) if spec.x_form != "quantized" or spec.width > 32 else 0
    penalty = rates.shallow_queue * missing * (2 if spec.dtype.bytes(spec.depth) > 128 else 1)
    if spec.type.use_beta and spec.store_stages < spec.buffers_per_tile and not spec.warms_c:
        penalty += rates.short_ring * min(1.0, 1024 / max(problem.size.k, 1))
    return penalty


def _hint_penalty(spec: HopperSpec, launch: LaunchValues, problem: Problem, memory_bound: bool, rates: Rates) -> float:
    """Negative for a gain. Evict-first loads suit an operand that about one cluster reads."""
    across, along = spec.cluster_tiles(problem.size)
    readers = (along, across)  # of A, and of B
    penalty = -rates.streaming if memory_bound and spec.warms_c else 0.0
    for bit, count in enumerate(readers):
        if launch.streaming >> bit & 1:
            penalty += -rates.streaming if memory_bound and count == 1 else rates.shared_streaming
    return penalty


def _reread_bytes(spec: HopperSpec, launch: LaunchValues, problem: Problem, target: Target) -> int:
    at_once = cluster_capacity(target, spec.cluster_size) * spec.blocks_per_unit
    return reread_bytes(problem, target, spec.cluster_tiles(problem.size), launch.band, at_once)


def estimate_us(candidate: Candidate, problem: Problem, target: Target, rates: Rates = RATES) -> float:
    spec = cast(HopperSpec, candidate.spec)
    launch = candidate.launch
    problem = typical_group(problem)
    stage_steps = spec.dtype.bytes(spec.depth) / 128
    keeps = launch.persistent == 2 and ceil_div(problem.size.k, spec.depth) == spec.stages
    shape = Shape(
        width=spec.width,
        slabs=spec.slabs,
        slices=spec.slices,
        team=spec.team,
        teams=spec.teams,
        swapped=spec.swapped,
        cluster=spec.cluster,
        splits=launch.splits,
        stream_k=spec.stream_k,
        narrows=spec.width_step > 0,
        stage_steps=stage_steps,
        resident=(keeps and launch.band > 1, keeps and launch.band <= 1),
        defers=spec.defers_sums,
        direct=not spec.store_stages,
        reread_bytes=_reread_bytes(spec, launch, problem, target),
    )
    estimate = shape_us(shape, problem, target, spec.dtype.bytes(), spec.promotes, rates)
    slowed = 1 + _ring_penalty(spec, problem, rates)
    slowed += _hint_penalty(spec, launch, problem, memory_us(problem, target) > _MEMORY_BOUND * estimate, rates)
    if launch.early_prefetch and spec.warmed and not spec.stream_k:
        estimate -= rates.warm_start / rates.clock_mhz
    if launch.dependent:
        estimate += rates.dependent_launch / rates.clock_mhz
    stored = zip((problem.type.a, problem.type.b), (spec.a, spec.b), (problem.size.lda, problem.size.ldb), strict=True)
    repacks = spec.x_form == "dense" and any(
        operand.storage.bits != tile.dtype.bits or operand.k_contiguous != tile.k_major or tile.dtype.bytes(ld) % 16
        for operand, tile, ld in stored
    )
    return slowed * estimate + (rates.repack / rates.clock_mhz if repacks else 0)
