"""The estimate for `hopper`: waves of tiles, each bound by the tensor cores or by its loads, against DRAM and power."""

import math
from typing import NamedTuple, cast

from tuner.families.common.memory import SPARSE_SHARE, memory_us, reread_bytes
from tuner.families.common.routing import typical_group
from tuner.families.hopper.forms import is_mxfp4
from tuner.families.hopper.rates import RATES, Rates
from tuner.families.hopper.rules import consumer_registers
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
    stage_steps: float = 0  # a step is 128 bytes of K
    stages: int = 0
    blocks_per_unit: int = 1
    resident: tuple[bool, bool] = (False, False)  # whether a block loads A, or B, once for all its tiles
    defers: bool = False  # the whole epilogue runs under the next main loop
    reread_bytes: int = 0  # from DRAM, because of the order of the tiles
    finishes_in_order: bool = False  # only the last consumer's stores end the kernel
    direct: bool = False  # stores from the registers

    @property
    def staged(self) -> bool:
        """Whether its tiles leave finished, through the store buffers."""
        return self.cluster[2] == 1 and self.splits == 1

    @property
    def multicasts(self) -> bool:
        return self.cluster[0] * self.cluster[1] > 1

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


_DEEPEST_STAGE = 4  # steps
_EPILOGUE_REGISTERS = 64  # beside the sums, for one that reads C
_FAIR_RING_BYTES = 32 << 10
_RING_SHARE = 0.95  # of shared memory, at best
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


def _widening_clocks(operand: Operand, rates: Rates) -> float:
    """For a step of one row. The ratios are those of the instruction counts."""
    if is_quantized(operand):
        return rates.widening * (1 if operand.encoding == "interleaved" else 1.8)
    return 0.8 if is_mxfp4(operand) else 0


def _tensor_clocks(shape: Shape, problem: Problem, target: Target, promotes: bool, rates: Rates) -> float:
    """For a step, with the consumers' other work."""
    m, n = shape.tile
    operands = (problem.type.a, problem.type.b)
    y = operands[0] if shape.swapped else operands[1]
    together = shape.team[0] * shape.team[1] * shape.blocks_per_unit  # consumers that cover each other's waits
    clocks = m * n * 128 / target.peak_rates.int8
    if promotes:
        clocks *= 1 + (rates.promotion if together > 1 else rates.lone_promotion) * (128 / shape.width) ** 0.5
    if promotes and y.scales and y.scale_height == 1:
        clocks *= 1 + rates.column_scales
    elif promotes and y.scales and shape.width * shape.slices % y.scale_height:
        clocks *= 1 + rates.straddling_scales
    if any(operand.sparse for operand in operands):
        return 0.7 * clocks  # twice the rate, but bound by reading Y
    if per_row := max(_widening_clocks(operand, rates) for operand in operands):
        widening = per_row * shape.x * shape.team[1] * (1 + rates.lone_widening / together)
        return clocks + widening
    return clocks


class _Traffic(NamedTuple):
    """Of one block in a step, in bytes."""

    ingested: float
    from_l2: float
    shared: float


def _traffic(shape: Shape, problem: Problem, waves: float) -> _Traffic:
    m, n = shape.tile
    kept = [_stored_share(operand) for operand in (problem.type.a, problem.type.b)]
    a = 128 * kept[0] * min(m, problem.size.m) / (waves if shape.resident[0] else 1)
    b = 128 * kept[1] * min(n, max(member.n for member in problem.sizes)) / (waves if shape.resident[1] else 1)
    shared = 128 * m * n / (SLAB * shape.width) * (SLAB * min(kept) + shape.width) + (a + b) / 2
    y = problem.type.a if shape.swapped else problem.type.b
    if not y.k_contiguous and y.storage.bits == 16:  # its lines are as long as the width allows, and TMA counts lines
        longer = (64 / power_of_two_dividing(shape.width, 64)) ** 0.75
        a, b = (a * longer, b) if shape.swapped else (a, b * longer)
    return _Traffic(ingested=a + b, from_l2=a / shape.cluster[1] + b / shape.cluster[0], shared=shared)


def _steps_in_flight(shape: Shape, traffic: _Traffic, target: Target) -> float:
    """One stage is being multiplied, and the others are on their way."""
    if shape.stages:
        return max(0.5, shape.stages - 1) * shape.stage_steps * shape.blocks_per_unit
    return max(1.0, _RING_SHARE * target.lds_bytes // traffic.ingested - 1)


def _ring_clocks(shape: Shape, traffic: _Traffic, memory_share: float, target: Target, rates: Rates) -> float:
    """For a step, where the ring waits for its loads. `memory_share` is how busy DRAM would be without that."""
    latency = rates.latency + rates.dram_latency * memory_share + (rates.multicast_latency if shape.multicasts else 0)
    return latency / _steps_in_flight(shape, traffic, target)


def _stage_clocks(shape: Shape, problem: Problem, promotes: bool, rates: Rates) -> float:
    """For a step, where a stage's fixed work is the bound."""
    fixed = rates.scaled_stage if promotes and (problem.type.a.scales or problem.type.b.scales) else rates.stage
    return fixed / (shape.stage_steps or _DEEPEST_STAGE) / shape.blocks_per_unit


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
    if problem_type.dest.bytes(problem.size.ldd) % 16:
        per_sum += rates.unaligned_stores * SLAB / (columns if shape.swapped else SLAB)
    if shape.direct:
        per_sum += rates.direct_stores
    return rates.tile_end + m * n / problem_type.m_multiple / shape.cluster[2] / 128 * per_sum


def _start_and_end_clocks(shape: Shape, problem: Problem, busy: int, rates: Rates) -> float:
    """The launch, and the stores that all blocks make together as they end."""
    m, n = shape.tile
    last_bytes = busy * problem.type.dest.bytes(m * n) / problem.type.m_multiple / shape.cluster[2]
    if shape.finishes_in_order:
        last_bytes /= shape.team[0] * shape.team[1]
    start = rates.launch + (rates.cluster_launch if shape.cluster != (1, 1, 1) else 0)
    return start + last_bytes / rates.last_stores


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
    if shape.blocks_per_unit > 1 and items <= capacity and not shared:
        shape = shape._replace(blocks_per_unit=1)
    tensor = _tensor_clocks(shape, problem, target, promotes, rates)
    traffic = _traffic(shape, problem, waves)
    dram = memory_us(problem, target, shape.reread_bytes) * rates.clock_mhz
    main = steps * _soft_max(
        tensor,
        traffic.shared / rates.shared,
        traffic.ingested / rates.ingest,
        busy * traffic.from_l2 / rates.l2,
        _ring_clocks(shape, traffic, min(1.0, dram / max(1.0, waves * steps * tensor)), target, rates),
        _stage_clocks(shape, problem, promotes, rates),
    )
    end = _epilogue_clocks(shape, problem, rates)
    overlaps = shape.teams > 1 or shape.defers
    clocks = waves * _soft_max(main, end) + end if overlaps else waves * main + max(waves, 1) * end
    extra = rates.exchange + 4 * m * n * (1 - 1 / cluster_k) / rates.exchange_rate if cluster_k > 1 else 0.0
    if shared:
        handovers = 2 + max(0.0, 1 / waves - 1)
        clocks += handovers * 4 * m * n / rates.handover_rate + rates.stream_k_misses * clocks
        extra = rates.handover
    elif shape.splits > 1:
        extra = rates.reduction + 4 * size.m * size.n * size.batch * shape.splits / rates.slices
    extra += _start_and_end_clocks(shape, problem, busy, rates)
    energy = rates.tensor_energy * tensor + traffic.shared / rates.shared_energy + traffic.from_l2 / rates.l2_energy
    power_limited = items * blocks * steps * energy / target.compute_units
    bound = _soft_max(_soft_max(clocks, dram, power=rates.overlap), power_limited, power=rates.power_overlap)
    return (bound + extra) / rates.clock_mhz


def _store_penalty(spec: HopperSpec, problem: Problem, rates: Rates) -> float:
    """For store buffers that hold less than a tile, and for registers that leave an epilogue with C no room."""
    penalty = 0.0
    if spec.store_stages < spec.buffers_per_tile and not spec.defers_stores:
        penalty += rates.short_ring if spec.type.use_beta and not spec.warms_c else rates.few_store_buffers
    if spec.type.use_beta and consumer_registers(spec) < spec.sum_registers + _EPILOGUE_REGISTERS:
        penalty += rates.crowded_epilogue
    return penalty * min(1.0, 1024 / max(problem.size.k, 1))


def _ring_penalty(spec: HopperSpec, rates: Rates) -> float:
    """With narrow weights and few columns, a long ring lets some blocks starve the others."""
    if spec.x_form != "quantized" or spec.width > 32:
        return 0
    weight_bytes = spec.stages * spec.tile(spec.x_side).bytes
    return rates.long_ring * max(0.0, math.log2(weight_bytes / _FAIR_RING_BYTES))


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
        stages=spec.stages,
        blocks_per_unit=spec.blocks_per_unit,
        resident=(keeps and launch.band > 1, keeps and launch.band <= 1),
        defers=spec.defers_sums,
        finishes_in_order=spec.finishes_in_order,
        direct=not spec.store_stages,
        reread_bytes=_reread_bytes(spec, launch, problem, target),
    )
    estimate = shape_us(shape, problem, target, spec.dtype.bytes(), spec.promotes, rates)
    slowed = 1 + _store_penalty(spec, problem, rates) + _ring_penalty(spec, rates)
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
