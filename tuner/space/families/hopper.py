"""A solution as a `hopper` kernel."""

from dataclasses import replace

from tuner.model.candidate import Candidate
from tuner.model.dtypes import DataType
from tuner.model.integers import power_of_two_dividing
from tuner.model.problem import Operand, ProblemType, Side
from tuner.model.solution import Solution
from tuner.model.specs.hopper import SLAB, STEP_BYTES, HopperSpec, SharedTile
from tuner.model.targets import Target
from tuner.space.families.hopper_forms import instruction_types, is_k_major, packed_side, usual_depth
from tuner.space.families.hopper_rules import SHAPE_RULES, consumer_registers, lds_overflow, lds_room, register_overflow
from tuner.space.rules import Rejected, enforce
from tuner.space.tiling import LAUNCH_PARAMETERS, common_launch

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
    "WidthStep",
    "StaggerU",
    "StaggerUStride",
)
READS = frozenset(("MatrixInstruction", "DepthU", "StreamK", "EarlyPrefetch", *_OWN, *_STREAMED, *LAUNCH_PARAMETERS))

T = DataType
_MOST_STAGES, _MOST_STORE_STAGES = 32, 10


def _shared_tile(kind: ProblemType, side: Side, rows: int, width: int, depth: int, sharers: int) -> SharedTile:
    operand, dtype = kind.operand(side), instruction_types(kind)[side == "b"]
    if operand.sparse or operand.scale_block:  # half of its values are stored, or two to a byte
        dtype, depth = dtype if operand.sparse else T.I8, depth // 2
    k_major = is_k_major(kind, side)
    line_bytes = power_of_two_dividing(dtype.bytes(depth if k_major else width), 128)
    return SharedTile(dtype, rows, depth, k_major, line_bytes, sharers)


def _side_tile(operand: Operand, rows: int, depth: int) -> SharedTile | None:
    if operand.sparse:
        return SharedTile(T.I32, rows // 16, depth // 2, True, 2 * depth)
    return SharedTile(T.I8, rows, depth // 32, True, depth // 32) if operand.scale_block else None


def _deferring(spec: HopperSpec) -> HopperSpec:
    """Where a finished tile finds room beside the sums."""
    deferred = replace(spec, defers_stores=True)
    possible = spec.store_stages
    return deferred if possible and deferred.sum_registers + 40 <= consumer_registers(deferred) else spec


def _narrowing(spec: HopperSpec, step: int) -> HopperSpec:
    """Where one instruction spans the tile. Y is then loaded a piece at a time, so that a tile may end after any."""
    y_side = "a" if spec.swapped else "b"
    y = spec.tile(y_side)
    if not 0 < step < spec.width or y.rows != spec.width or spec.side:
        return spec
    if y.k_major and spec.pieces % y.sharers:
        raise Rejected("pieces_not_shared", f"with WidthStep, {y.sharers} blocks cannot share {spec.pieces} pieces")
    y = replace(y, longest_box=spec.piece) if y.k_major else y
    return replace(spec, width_step=step, a=y if spec.swapped else spec.a, b=spec.b if spec.swapped else y)


def _with_buffers(spec: HopperSpec, stages: int, store_stages: int, target: Target) -> HopperSpec:
    """What is automatic takes the room that is left: stages first, then store buffers."""
    if spec.store_stages and spec.stored_type.bytes(spec.store_box[0]) < 16:
        spec = replace(spec, store_stages=0)
    buffers = min(store_stages if store_stages > 0 else min(2, spec.buffers_per_tile), _MOST_STORE_STAGES)
    spec = replace(spec, stages=0, store_stages=spec.store_stages and buffers)
    room = lds_room(spec, target) - spec.lds_bytes
    stages = stages if stages > 0 else max(2, min(room // spec.stage_bytes, _MOST_STAGES))
    if store_stages < 0 and spec.store_stages:
        spare = max(0, room - stages * spec.stage_bytes) // (spec.consumers * spec.buffer_bytes)
        spec = replace(spec, store_stages=min(buffers + spare, 3 * spec.buffers_per_tile, _MOST_STORE_STAGES))
    return replace(spec, stages=stages)


def _spec(solution: Solution, kind: ProblemType, target: Target) -> HopperSpec:
    named = solution.items("MatrixInstruction")
    width, (slabs, slices, along_x, along_y) = named[1], named[5:] or (1, 1, 1, 1)
    depth = solution.integer("DepthU") if solution.integer("DepthU") > 0 else usual_depth(kind)
    swapped, (cluster_m, cluster_n, cluster_k) = solution.flag("SwapOperands"), solution.items("ClusterShape")
    swapped = packed_side(kind) == "b" if packed_side(kind) else swapped
    x, y = (SLAB * slabs * along_x, SLAB), (width * slices * along_y, width)
    m, n = (y, x) if swapped else (x, y)
    split, stream_k = solution.integer("GlobalSplitU") > 1, solution.flag("StreamK")
    if split + stream_k + (cluster_k > 1) > 1:
        raise Rejected("k_split_twice", "GlobalSplitU, StreamK and a cluster along K exclude each other")
    if kind.grouped and (stream_k or cluster_k > 1):
        raise Rejected("group_splits_k", "a grouped GEMM splits K only by GlobalSplitU")
    direct = cluster_k > 1 or solution.integer("StoreStages") == 0
    spec = HopperSpec(
        kind,
        m[0],
        n[0],
        depth,
        a=_shared_tile(kind, "a", *m, depth, cluster_n),
        b=_shared_tile(kind, "b", *n, depth, cluster_m),
        width=width,
        slabs=slabs,
        slices=slices,
        team=(along_x, along_y),
        stages=2,
        store_stages=int(not direct),
        partial_sums=split,
        teams=2 if solution.flag("PingPong") else 1,
        swapped=swapped,
        cluster=(cluster_m, cluster_n, cluster_k),
        stream_k=stream_k,
        blocks_per_unit=solution.integer("BlocksPerUnit"),
        side=_side_tile(kind.b if swapped else kind.a, x[0], depth),
    )
    enforce(SHAPE_RULES, spec, target)
    spec = _with_buffers(spec, solution.integer("Stages"), solution.integer("StoreStages"), target)
    spec = _narrowing(spec, solution.integer("WidthStep"))
    spec = _deferring(spec) if solution.flag("DeferStores") else spec
    enforce((register_overflow, lds_overflow), spec, target)
    return spec


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    spec = _spec(solution, kind, target)
    launch, resolved = common_launch(solution)
    streamed = {name: solution.integer(name) & 4 for name in _STREAMED}
    if not spec.store_stages:
        streamed |= {"NonTemporalC": 0, "NonTemporalD": 0}
    stagger, step_bytes = solution.integer("StaggerU"), spec.dtype.bytes(spec.depth)
    persistent = solution.integer("Persistent") if kind.grouped or solution.integer("Persistent") < 3 else 1
    launch = replace(
        launch,
        stagger=stagger * (stagger > 1),
        stagger_stride=max(1, solution.integer("StaggerUStride") // step_bytes) * (stagger > 1),
        stream_k=min(solution.integer("StreamK"), 2),
        persistent=1 if spec.stream_k else persistent * (spec.cluster[2] == 1),
        early_prefetch=solution.integer("EarlyPrefetch"),
        streaming=sum(bool(bits) << index for index, bits in enumerate(streamed.values())),
    )
    k = STEP_BYTES // spec.dtype.bytes() * (1 + (spec.x_form == "sparse"))
    resolved |= streamed | {
        "MatrixInstruction": (SLAB, spec.width, k, 1, 1, spec.slabs, spec.slices, *spec.team),
        "DepthU": spec.depth,
        "Stages": spec.stages,
        "StoreStages": spec.store_stages,
        "DeferStores": spec.defers_stores,
        "WidthStep": spec.width_step,
        "StaggerU": launch.stagger,
        "StaggerUStride": launch.stagger_stride * step_bytes or 256,
        "PingPong": spec.teams > 1,
        "SwapOperands": spec.swapped,
        "ClusterShape": spec.cluster,
        "BlocksPerUnit": spec.blocks_per_unit,
        "StreamK": launch.stream_k,
        "Persistent": launch.persistent,
        "EarlyPrefetch": launch.early_prefetch,
    }
    return Candidate(spec, launch, solution, Solution(resolved))
