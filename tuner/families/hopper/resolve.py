"""A solution as a `hopper` kernel."""

from dataclasses import replace
from functools import lru_cache
from operator import gt, itemgetter, not_
from typing import Any, NamedTuple

from tuner.families.common.rules import Rejected, enforce
from tuner.families.common.stages import One, Stages
from tuner.families.common.tiling import LAUNCH_PARAMETERS, launch_of, launch_parameters, stagger_stride
from tuner.families.hopper.forms import instruction_types, is_k_major, is_mxfp4, packed_side, usual_depth
from tuner.families.hopper.rules import (
    SHAPE_RULES,
    consumer_registers,
    form_splits_k,
    gate_not_paired,
    group_splits_k,
    k_split_twice,
    lds_overflow,
    lds_room,
    register_overflow,
    ring_not_reusable,
    ring_too_small,
)
from tuner.families.hopper.shared_tile import SharedTile
from tuner.families.hopper.spec import OTHER_REGISTERS, PROMOTION_DEPTH, SLAB, STEP_BYTES, HopperSpec
from tuner.model.candidate import Candidate, LaunchValues
from tuner.model.dtypes import DataType
from tuner.model.integers import power_of_two_dividing
from tuner.model.parameters import NON_TEMPORAL
from tuner.model.problem import SIDES, Operand, ProblemType, Side
from tuner.model.solution import Solution
from tuner.model.targets import Target

_STREAMED = ("NonTemporalA", "NonTemporalB", "NonTemporalC", "NonTemporalD")
_OWN = (
    "Stages",
    "PingPong",
    "SwapOperands",
    "ClusterShape",
    "Persistent",
    "BlocksPerUnit",
    "StoreStages",
    "DeferStores",
    "ReuseRing",
    "WidthStep",
    "UnrollActivation",
    "PrefetchEpilogue",
    "StaggerU",
    "StaggerUStride",
)
_START = ("EarlyPrefetch", "DependentLaunch")
READS = frozenset(("MatrixInstruction", "DepthU", "StreamK", *_START, *_OWN, *_STREAMED, *LAUNCH_PARAMETERS))
_LAUNCH_ONLY = frozenset(("WorkGroupMapping", "Persistent", "StaggerU", "StaggerUStride", *_START, *_STREAMED))
_KERNELS_KEPT = 4096

T = DataType
_MOST_STAGES = 32
_MOST_STORE_STAGES = 10
_SHORTEST_BOX_BYTES = 16  # of a line that TMA stores
_BESIDE_BYTES = 2048  # lets two blocks of the reduction wait on the multiprocessor, already set up
_MOST_SCALED_COLUMNS = 32
_SCALED_SUMS_DEPTH = 128
_RUNS_PER_PASS = 4
_REVISION = 1


def _shared_tile(problem_type: ProblemType, side: Side, rows: int, width: int, depth: int, sharers: int) -> SharedTile:
    operand = problem_type.operand(side)
    dtype = instruction_types(problem_type)[SIDES.index(side)]
    if operand.sparse:  # half of its values are stored
        depth //= 2
    elif side == packed_side(problem_type):  # its codes are moved as bytes
        dtype = T.I8
        depth = operand.storage.bytes(depth)
    k_major = is_k_major(problem_type, side)
    line_bytes = power_of_two_dividing(dtype.bytes(depth if k_major else width), 128)
    return SharedTile(dtype, rows, depth, k_major, line_bytes, sharers)


def _side_tile(operand: Operand, rows: int, depth: int) -> SharedTile | None:
    if operand.sparse:
        return SharedTile(T.I32, rows // 16, depth // 2, True, 2 * depth)
    return SharedTile(T.I8, rows, depth // 32, True, depth // 32) if is_mxfp4(operand) else None


def _deferring(spec: HopperSpec, asked: bool) -> HopperSpec:
    """Where a finished tile finds room beside the sums. Beside promoted ones, ptxas spills any that is not rounded."""
    deferred = replace(spec, defers_stores=True)
    deferred = replace(deferred, unrolled=None) if deferred.defers_sums else deferred
    only_rounded = spec.promotes or spec.type.experts or spec.type.gate
    has_next_tile = spec.cluster[2] == 1 and not spec.reuses_ring
    possible = asked and spec.store_stages and has_next_tile and not (deferred.defers_sums and only_rounded)
    return deferred if possible and deferred.sum_registers + OTHER_REGISTERS <= consumer_registers(deferred) else spec


def _unrolling(spec: HopperSpec, name: str) -> HopperSpec:
    named = next((activation for activation in spec.type.activations if str(activation) == name), None)
    return replace(spec, unrolled=named) if spec.store_stages and spec.rolls_epilogue else spec


def _narrowing(spec: HopperSpec, step: int) -> HopperSpec:
    """Where one instruction spans the tile. Y is then loaded a piece at a time, so that a tile may end after any."""
    y = spec.a if spec.swapped else spec.b
    if not 0 < step < spec.width or y.rows != spec.width or spec.side:
        return spec
    if spec.type.operand(spec.y_side).scale_height > 1 or y.gate_rows:  # a tile could not start anywhere
        return spec
    if y.k_major and spec.pieces % y.sharers:
        raise Rejected("pieces_not_shared", f"with WidthStep, {y.sharers} blocks cannot share {spec.pieces} pieces")
    y = replace(y, longest_box=spec.piece) if y.k_major else y
    return replace(spec, width_step=step, a=y if spec.swapped else spec.a, b=spec.b if spec.swapped else y)


def _scaling_sums(spec: HopperSpec) -> HopperSpec:
    """Where a lane has fewer sums than weights in a group, scaling the sums is less work."""
    x = spec.type.operand(spec.x_side)
    cheaper = spec.columns <= _MOST_SCALED_COLUMNS
    return replace(spec, scales_sums=cheaper and x.dequantized and x.scale_block >= _SCALED_SUMS_DEPTH)


def _pairing_runs(spec: HopperSpec) -> HopperSpec:
    """Where a consumer has one instruction across its part of the tile, and the registers for a second run."""
    paired = replace(spec, runs_per_pass=_RUNS_PER_PASS)
    possible = spec.promotes and spec.slabs == spec.slices == 1 and not (spec.width_step or spec.defers_stores)
    possible = possible and not spec.block_scaled  # there it measured slower
    return paired if possible and paired.sum_registers + OTHER_REGISTERS <= consumer_registers(paired) else spec


def _shaped(
    named: tuple[int, ...],
    swapped: bool,
    cluster: tuple[int, int, int],
    ping_pong: bool,
    depth: int,
    problem_type: ProblemType,
) -> HopperSpec:
    """The tiles, and the warpgroups that multiply them."""
    width = named[1]
    slabs, slices, along_x, along_y = named[5:] or (1, 1, 1, 1)
    depth = depth if depth > 0 else usual_depth(problem_type)
    swapped = packed_side(problem_type) == "b" if packed_side(problem_type) else swapped
    x, y = (SLAB * slabs * along_x, SLAB), (width * slices * along_y, width)
    m, n = (y, x) if swapped else (x, y)
    a = _shared_tile(problem_type, "a", *m, depth, cluster[1])
    if problem_type.gate:
        a = replace(a, gate_rows=(width * slices if swapped else SLAB * slabs) // 2)
    return HopperSpec(
        type=problem_type,
        tile_m=m[0],
        tile_n=n[0],
        depth=depth,
        a=a,
        b=_shared_tile(problem_type, "b", *n, depth, cluster[0]),
        width=width,
        slabs=slabs,
        slices=slices,
        team=(along_x, along_y),
        stages=0,
        teams=2 if ping_pong else 1,
        swapped=swapped,
        cluster=cluster,
        side=_side_tile(problem_type.b if swapped else problem_type.a, x[0], depth),
        revision=_REVISION,
    )


def _checked_shape(target: Target, *shape: Any) -> HopperSpec:
    spec = _shaped(*shape)
    enforce(SHAPE_RULES, spec, target)
    return spec


def _storing(spec: HopperSpec, split: bool, direct: bool, reuses_ring: bool) -> HopperSpec:
    """With one store buffer or none. How many more there is room for depends on the depth."""
    staged = not (direct or spec.sorters) and (spec.cluster[2] == 1 or reuses_ring)
    spec = replace(spec, store_stages=int(staged), partial_sums=split, reuses_ring=reuses_ring)
    too_narrow = staged and spec.stored_type.bytes(spec.store_box[0]) < _SHORTEST_BOX_BYTES
    return replace(spec, store_stages=0) if too_narrow else spec


def _scheduled(spec: HopperSpec, stream_k: bool, blocks_per_unit: int) -> HopperSpec:
    return replace(spec, stream_k=stream_k, blocks_per_unit=blocks_per_unit)


def _warming_c(spec: HopperSpec, asked: bool) -> HopperSpec:
    reads_c_by_tma = spec.store_stages > 0 and spec.type.use_beta and not spec.partial_sums
    return replace(spec, warms_c=asked and reads_c_by_tma)


def _fitted(stage: Stages, spec: HopperSpec, split: bool, stream_k: bool, target: Target) -> HopperSpec:
    """With all that its depth leaves alone."""
    stage.enforce(gate_not_paired, spec, target)
    spec = stage(_storing, spec, split, stage(not_, stage["StoreStages"]), stage.flag("ReuseRing"))
    spec = stage(_scheduled, spec, stream_k, stage["BlocksPerUnit"])
    spec = stage(_warming_c, spec, stage.flag("PrefetchEpilogue"))
    spec = stage(_scaling_sums, spec)
    spec = stage(_narrowing, spec, stage["WidthStep"])
    spec = stage(_unrolling, spec, stage["UnrollActivation"])
    spec = stage(_deferring, spec, stage.flag("DeferStores"))
    stage.enforce(register_overflow, spec, target)
    return stage(_pairing_runs, spec)


class _Room(NamedTuple):
    """Of shared memory, in bytes."""

    whole: int
    beside: int  # what automatic choices leave free
    fixed: int  # what a kernel takes with no stage and no store buffer
    store_buffer: int  # one for every consumer
    buffers_per_tile: int  # 0 where it stores from the registers
    reuses_ring: bool
    inboxes: int


def _room(spec: HopperSpec, target: Target) -> _Room:
    buffer = spec.consumers * spec.buffer_bytes
    fixed = spec.lds_bytes if spec.reuses_ring else spec.lds_bytes - spec.store_stages * buffer
    return _Room(
        whole=lds_room(spec, target),
        beside=_BESIDE_BYTES if spec.partial_sums else 0,
        fixed=fixed,
        store_buffer=buffer,
        buffers_per_tile=spec.buffers_per_tile if spec.store_stages else 0,
        reuses_ring=spec.reuses_ring,
        inboxes=spec.consumers * spec.inbox_bytes,
    )


class _Buffers(NamedTuple):
    stages: int
    store_stages: int
    lds_bytes: int
    reused_bytes: int = 0  # of the ring, by the output
    ring_bytes: int = 0


def _stage_count(asked: int, left: int, stage_bytes: int) -> int:
    return asked if asked > 0 else max(2, min(left // stage_bytes, _MOST_STAGES))


def _buffers_in_ring(room: _Room, stage_bytes: int, tile_bytes: int, stages: int, store_stages: int) -> _Buffers:
    stages = _stage_count(stages, room.whole - room.beside - room.fixed, stage_bytes)
    fitting = max(1, (stages * tile_bytes - room.inboxes) // room.store_buffer)
    stores = min(store_stages if store_stages > 0 else fitting, room.buffers_per_tile, _MOST_STORE_STAGES)
    return _Buffers(
        stages,
        stores,
        lds_bytes=room.fixed + stages * stage_bytes,
        reused_bytes=room.inboxes + stores * room.store_buffer,
        ring_bytes=stages * tile_bytes,
    )


def _buffers(room: _Room, stage_bytes: int, tile_bytes: int, stages: int, store_stages: int) -> _Buffers:
    """What is automatic takes the room that is left: stages first, then store buffers.

    `tile_bytes` is a stage's size without its block scales.
    """
    if room.reuses_ring:
        return _buffers_in_ring(room, stage_bytes, tile_bytes, stages, store_stages)
    per_tile = room.buffers_per_tile
    stores = per_tile and min(store_stages if store_stages > 0 else min(2, per_tile), _MOST_STORE_STAGES)
    left = room.whole - room.beside - room.fixed - stores * room.store_buffer
    stages = _stage_count(stages, left, stage_bytes)
    if store_stages < 0:
        spare = max(0, left - stages * stage_bytes) // room.store_buffer
        stores = min(stores + spare, 3 * per_tile, _MOST_STORE_STAGES)
    return _Buffers(stages, stores, room.fixed + stages * stage_bytes + stores * room.store_buffer)


def _joined(fitted: HopperSpec, deep: HopperSpec, stages: int, store_stages: int) -> HopperSpec:
    a, b = (replace(deep.tile(side), longest_box=fitted.tile(side).longest_box) for side in SIDES)
    fitted = replace(fitted, scales_sums=fitted.scales_sums and deep.depth % _SCALED_SUMS_DEPTH == 0)
    fitted = replace(fitted, runs_per_pass=0) if deep.depth % PROMOTION_DEPTH else fitted
    return replace(fitted, depth=deep.depth, a=a, b=b, side=deep.side, stages=stages, store_stages=store_stages)


def _streaming(stores_by_tma: int, *policies: int) -> int:
    """A bit for each of `_STREAMED`."""
    effective = policies if stores_by_tma else policies[:2]
    return sum(bool(bits & NON_TEMPORAL) << index for index, bits in enumerate(effective))


def _persistent(asked: int, stream_k: int, cluster_k: int, reuses_ring: bool, problem_type: ProblemType) -> int:
    if cluster_k > 1 or reuses_ring:
        return 0
    only_in_turn = stream_k or (asked == 3 and not problem_type.grouped) or (asked and problem_type.experts)
    return 1 if only_in_turn else asked


def _stagger(asked: int, queues_scales: bool, block_scaled: bool) -> int:
    """Scales that TMA does not load follow K in order."""
    return asked if asked > 1 and not (queues_scales or block_scaled) else 0


class _Kernel(NamedTuple):
    """Launch values are taken from the two parts, so that a grid need not make each spec."""

    spec: HopperSpec
    fitted: HopperSpec  # at the usual depth
    deep: HopperSpec  # only its shape and its depth


def _kernel(stage: Stages, problem_type: ProblemType, target: Target) -> _Kernel:
    stage(instruction_types, problem_type)
    split = stage(gt, stage["GlobalSplitU"], 1)
    stream_k = stage.flag("StreamK")
    cluster_k = stage(itemgetter(2), stage["ClusterShape"])
    stage.enforce(k_split_twice, split, stream_k, cluster_k)
    stage.enforce(group_splits_k, problem_type, stream_k, cluster_k)
    stage.enforce(form_splits_k, problem_type, split, stream_k)
    stage.enforce(ring_not_reusable, stage.flag("ReuseRing"), stream_k, stage.flag("PingPong"))

    # What follows from the shape is worked out at one depth, so that a grid's depths do not multiply it.
    shape = (stage["MatrixInstruction"], stage.flag("SwapOperands"), stage["ClusterShape"], stage.flag("PingPong"))
    deep = stage(_checked_shape, target, *shape, stage["DepthU"], problem_type)
    fitted = _fitted(stage, stage(_shaped, *shape, -1, problem_type), split, stream_k, target)
    room = stage(_room, fitted, target)
    buffers = stage(_buffers, room, deep.bytes_per_stage, deep.stage_bytes, stage["Stages"], stage["StoreStages"])
    stage.enforce(ring_too_small, buffers.reused_bytes, buffers.ring_bytes)
    stage.enforce(lds_overflow, buffers.lds_bytes, room.whole)
    spec = stage.record(_joined, fitted=fitted, deep=deep, stages=buffers.stages, store_stages=buffers.store_stages)
    return _Kernel(spec, fitted, deep)


def _launch(stage: Stages, kernel: _Kernel, problem_type: ProblemType) -> LaunchValues:
    _, fitted, deep = kernel
    cluster_k = stage(itemgetter(2), stage["ClusterShape"])
    stagger = stage(_stagger, stage["StaggerU"], fitted.queues_scales, fitted.block_scaled)
    stream_k = stage.flag("StreamK")
    return launch_of(
        stage,
        stagger=stagger,
        stagger_stride=stage(stagger_stride, stage["StaggerUStride"], stagger, stage(T.bytes, deep.dtype, deep.depth)),
        stream_k=stage(min, stage.integer("StreamK"), 2),
        persistent=stage(_persistent, stage["Persistent"], stream_k, cluster_k, fitted.reuses_ring, problem_type),
        early_prefetch=stage.integer("EarlyPrefetch"),
        dependent=stage.flag("DependentLaunch"),
        streaming=stage(_streaming, fitted.store_stages, *(stage[name] for name in _STREAMED)),
    )


def derive(stage: Stages, problem_type: ProblemType, target: Target) -> tuple[HopperSpec, LaunchValues]:
    kernel = _kernel(stage, problem_type, target)
    return kernel.spec, _launch(stage, kernel, problem_type)


@lru_cache(_KERNELS_KEPT)
def _shared_kernel(solution: Solution, problem_type: ProblemType, target: Target) -> _Kernel:
    """The automatic space has up to 18 launches of each kernel."""
    return _kernel(One(solution), problem_type, target)


def resolve(solution: Solution, problem_type: ProblemType, target: Target) -> Candidate:
    without_launch = Solution({name: value for name, value in solution.values.items() if name not in _LAUNCH_ONLY})
    kernel = _shared_kernel(without_launch, problem_type, target)
    spec = kernel.spec
    launch = _launch(One(solution), kernel, problem_type)
    resolved = launch_parameters(launch)
    step_bytes = spec.dtype.bytes(spec.depth)
    streamed = {name: NON_TEMPORAL * (launch.streaming >> index & 1) for index, name in enumerate(_STREAMED)}
    k = STEP_BYTES // spec.dtype.bytes() * (2 if spec.x_form == "sparse" else 1)
    resolved |= streamed | {
        "MatrixInstruction": (SLAB, spec.width, k, 1, 1, spec.slabs, spec.slices, *spec.team),
        "DepthU": spec.depth,
        "Stages": spec.stages,
        "StoreStages": spec.store_stages,
        "DeferStores": spec.defers_stores,
        "ReuseRing": spec.reuses_ring,
        "WidthStep": spec.width_step,
        "PrefetchEpilogue": spec.warms_c,
        "UnrollActivation": "" if spec.unrolled is None else str(spec.unrolled),
        "StaggerU": launch.stagger,
        "StaggerUStride": launch.stagger_stride * step_bytes or 256,
        "PingPong": spec.teams > 1,
        "SwapOperands": spec.swapped,
        "ClusterShape": spec.cluster,
        "BlocksPerUnit": spec.blocks_per_unit,
        "StreamK": launch.stream_k,
        "Persistent": launch.persistent,
        "EarlyPrefetch": launch.early_prefetch,
        "DependentLaunch": launch.dependent,
    }
    return Candidate(spec, launch, solution, Solution(resolved))
