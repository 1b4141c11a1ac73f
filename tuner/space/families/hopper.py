"""A solution as a `hopper` kernel, and the rules that drop one."""

from dataclasses import replace
from functools import cache

from tuner.model.candidate import Candidate
from tuner.model.dtypes import DataType
from tuner.model.integers import power_of_two_dividing
from tuner.model.problem import SIDES, Operand, ProblemType, Side
from tuner.model.solution import Solution
from tuner.model.specs.hopper import SLAB, STEP_BYTES, HopperSpec, SharedTile
from tuner.model.targets import Target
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
    "WidenLate",
    "StaggerU",
    "StaggerUStride",
)
READS = frozenset(("MatrixInstruction", "DepthU", "StreamK", "EarlyPrefetch", *_OWN, *_STREAMED, *LAUNCH_PARAMETERS))

T = DataType
_EIGHT_BIT = (T.E4M3, T.E5M2)
_MOST_STAGES, _MOST_STORE_STAGES = 32, 10
_RESERVED_BYTES = 1024  # of a multiprocessor's shared memory, by the driver, for each block


def packed_side(kind: ProblemType) -> Side | None:
    """The operand that is sparse or block-scaled. It must be X, the only one that `wgmma` takes from registers."""
    return next((side for side in SIDES if kind.operand(side).sparse or kind.operand(side).scale_block), None)


def _packed_types(kind: ProblemType, side: Side) -> DataType | None:
    x, y = (kind.a, kind.b) if side == "a" else (kind.b, kind.a)
    if y.sparse or y.scale_block or x.swizzled or x.shuffled_scales:
        return None
    if x.sparse:
        return x.storage if x.storage is x.multiplier is y.multiplier and x.storage.bits == 16 else None
    mxfp4 = (x.storage, x.scale_block, x.scale_type, x.k_contiguous) == (T.E2M1, 32, T.UE8M0, True)
    return T.BF16 if mxfp4 and y.multiplier is T.BF16 else None


@cache
def instruction_types(kind: ProblemType) -> tuple[DataType, DataType]:
    """What `wgmma` multiplies. Other narrow floats, FNUZ among them, widen exactly to f16. Raises Rejected."""
    a, b, side = kind.a.multiplier, kind.b.multiplier, packed_side(kind)
    forms = {
        "pointer-array batches": kind.pointer_batched,
        "stochastic rounding": kind.rounds_stochastically,
        "sparsity but in 16-bit types, and no block scales but MXFP4 against bf16": side
        and not _packed_types(kind, side),
    }
    if lacks := next((name for name, used in forms.items() if used), None):
        raise Rejected("hopper_lacks_form", f"the hopper family has no {lacks}; use an instruction with M below 64")
    if side and (dtype := _packed_types(kind, side)):
        return dtype, dtype
    if (a is b and a in (T.F16, T.BF16, T.XF32, T.I8)) or (a in _EIGHT_BIT and b in _EIGHT_BIT):
        return a, b
    if all(t.is_narrow_float or t is T.F16 for t in (a, b)):
        return T.F16, T.F16
    raise Rejected("hopper_lacks_type", f"wgmma does not multiply {a} by {b}; use an instruction with M below 64")


def can_widen_late(kind: ProblemType, swapped: bool) -> bool:
    x = kind.b if swapped else kind.a
    return x.plain and x.k_contiguous and x.storage in (T.E4M3FNUZ, T.E5M2FNUZ) and instruction_types(kind)[0] is T.F16


def usual_depth(kind: ProblemType) -> int:
    """One swizzled line of 128 bytes, or what fills 16 bytes of a row's block scales, the least that TMA moves."""
    return 512 if kind.a.scale_block or kind.b.scale_block else 128 // instruction_types(kind)[0].bytes()


def is_k_major(operand: Operand, dtype: DataType) -> bool:
    """Only 16-bit types may have their rows along the lines. Any other is transposed by a repack."""
    return operand.k_contiguous or dtype.bits != 16


def _shared_tile(operand: Operand, dtype: DataType, rows: int, width: int, depth: int, sharers: int) -> SharedTile:
    if operand.sparse or operand.scale_block:  # half of its values are stored, or two to a byte
        dtype, depth = dtype if operand.sparse else T.I8, depth // 2
    k_major = is_k_major(operand, dtype)
    line_bytes = power_of_two_dividing(dtype.bytes(depth if k_major else width), 128)
    return SharedTile(dtype, rows, depth, k_major, line_bytes, sharers)


def _side_tile(operand: Operand, rows: int, depth: int) -> SharedTile | None:
    if operand.sparse:
        return SharedTile(T.I32, rows // 16, depth // 2, True, 2 * depth)
    return SharedTile(T.I8, rows, depth // 32, True, depth // 32) if operand.scale_block else None


def width_not_an_instruction(spec: HopperSpec, target: Target) -> str | None:
    step = 16 if spec.dtype.is_integer and spec.width > 32 else 8
    return (
        f"wgmma's N is a multiple of {step} up to 256, not {spec.width}"
        if spec.width % step or spec.width > 256
        else None
    )


def depth_below_instruction(spec: HopperSpec, target: Target) -> str | None:
    size = spec.dtype.bytes(spec.depth)
    if spec.side and (spec.depth % usual_depth(spec.type) or max(spec.side.rows, spec.side.depth) > 256):
        return f"with this operand format DepthU is a small multiple of {usual_depth(spec.type)}, not {spec.depth}"
    if size % STEP_BYTES or (spec.promotes and size > 128 and size % 128):
        return f"DepthU {spec.depth} is not a whole number of instructions and promotions"
    return None


def tile_not_loadable(spec: HopperSpec, target: Target) -> str | None:
    if any(tile.line_bytes < 32 for tile in (spec.a, spec.b)):
        return f"an operand stored along its rows needs a width that 16 divides, not {spec.width}"
    return None if spec.a.box_lines and spec.b.box_lines else "the cluster cannot share a tile in parts of 8 lines"


def too_many_warps(spec: HopperSpec, target: Target) -> str | None:
    return f"{spec.consumers} consumer warpgroups; at most 3 fit" if spec.consumers > 3 else None


def cluster_not_launchable(spec: HopperSpec, target: Target) -> str | None:
    if spec.cluster_size > 8:
        return f"a cluster has at most 8 blocks, not {spec.cluster_size}"
    if spec.cluster[2] > 1 and (spec.cluster_size > spec.cluster[2] or spec.teams > 1):
        return "a cluster that splits K has no multicast and no ping-pong"
    return None


def _registers(spec: HopperSpec) -> int:
    return spec.moved_registers[1] if spec.moved_registers else spec.launch_registers


def register_overflow(spec: HopperSpec, target: Target) -> str | None:
    if spec.width // 2 + 26 > spec.launch_registers:  # ptxas fits each instruction before any register has moved
        return f"one instruction takes {spec.width // 2} of a lane's {spec.launch_registers} registers"
    room = _registers(spec)
    return (
        f"a lane's sums take {spec.sum_registers} of its {room} registers" if spec.sum_registers + 32 > room else None
    )


def _deferring(spec: HopperSpec) -> HopperSpec:
    """Where 16-bit results of an unrolled epilogue find room beside the sums."""
    deferred = replace(spec, defers_stores=True)
    possible = spec.store_stages and spec.stored_type.bits == 16 and not spec.rolls_epilogue
    return deferred if possible and deferred.sum_registers + 40 <= _registers(deferred) else spec


def _lds_room(spec: HopperSpec, target: Target) -> int:
    return (target.lds_bytes + _RESERVED_BYTES) // spec.blocks_per_unit - _RESERVED_BYTES


def lds_overflow(spec: HopperSpec, target: Target) -> str | None:
    room = _lds_room(spec, target)
    return f"needs {spec.lds_bytes} bytes of shared memory, and a block has {room}" if spec.lds_bytes > room else None


_SHAPE_RULES = (
    width_not_an_instruction,
    depth_below_instruction,
    tile_not_loadable,
    too_many_warps,
    cluster_not_launchable,
)


def _with_buffers(spec: HopperSpec, stages: int, store_stages: int, target: Target) -> HopperSpec:
    """What is automatic takes the room that is left: stages first, then store buffers."""
    if spec.store_stages and spec.stored_type.bytes(spec.store_box[0]) < 16:
        spec = replace(spec, store_stages=0)
    buffers = min(store_stages if store_stages > 0 else min(2, spec.buffers_per_tile), _MOST_STORE_STAGES)
    spec = replace(spec, stages=0, store_stages=spec.store_stages and buffers)
    room = _lds_room(spec, target) - spec.lds_bytes
    stages = stages if stages > 0 else max(2, min(room // spec.stage_bytes, _MOST_STAGES))
    if store_stages < 0 and spec.store_stages:
        spare = max(0, room - stages * spec.stage_bytes) // (spec.consumers * spec.buffer_bytes)
        spec = replace(spec, store_stages=min(buffers + spare, 3 * spec.buffers_per_tile, _MOST_STORE_STAGES))
    return replace(spec, stages=stages)


def _spec(solution: Solution, kind: ProblemType, target: Target) -> HopperSpec:
    named = solution.items("MatrixInstruction")
    width, (slabs, slices, along_x, along_y) = named[1], named[5:] or (1, 1, 1, 1)
    a_type, b_type = instruction_types(kind)
    depth = solution.integer("DepthU") if solution.integer("DepthU") > 0 else usual_depth(kind)
    swapped, (cluster_m, cluster_n, cluster_k) = solution.flag("SwapOperands"), solution.items("ClusterShape")
    swapped = packed_side(kind) == "b" if packed_side(kind) else swapped
    if solution.flag("WidenLate") and can_widen_late(kind, swapped) and depth % 64 == 0:
        a_type, b_type = (a_type, kind.b.storage) if swapped else (kind.a.storage, b_type)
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
        a=_shared_tile(kind.a, a_type, *m, depth, cluster_n),
        b=_shared_tile(kind.b, b_type, *n, depth, cluster_m),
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
    enforce(_SHAPE_RULES, spec, target)
    spec = _with_buffers(spec, solution.integer("Stages"), solution.integer("StoreStages"), target)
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
    launch = replace(
        launch,
        stagger=stagger * (stagger > 1),
        stagger_stride=max(1, solution.integer("StaggerUStride") // step_bytes) * (stagger > 1),
        stream_k=min(solution.integer("StreamK"), 2),
        persistent=1 if spec.stream_k else solution.integer("Persistent") * (spec.cluster[2] == 1),
        early_prefetch=solution.integer("EarlyPrefetch"),
        streaming=sum(bool(bits) << index for index, bits in enumerate(streamed.values())),
    )
    k = STEP_BYTES // spec.dtype.bytes() * (1 + (spec.x_form == "sparse"))
    resolved |= streamed | {
        "MatrixInstruction": (SLAB, spec.width, k, 1, 1, spec.slabs, spec.slices, *spec.team),
        "DepthU": spec.depth,
        "Stages": spec.stages,
        "StoreStages": spec.store_stages,
        "WidenLate": spec.x_form == "widened",
        "DeferStores": spec.defers_stores,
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
