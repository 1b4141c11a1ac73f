"""The rules that drop a `hopper` kernel."""

from tuner.families.hopper.forms import usual_depth
from tuner.families.hopper.spec import PROMOTION_DEPTH, SCALE_GROUP, SLAB, STEP_BYTES, HopperSpec
from tuner.model.problem import ProblemType
from tuner.model.targets import Target

_RESERVED_BYTES = 1024  # of a multiprocessor's shared memory, by the driver, for each block


def k_split_twice(split: bool, stream_k: bool, cluster_k: int) -> str | None:
    twice = split + stream_k + (cluster_k > 1) > 1
    return "GlobalSplitU, StreamK and a cluster along K exclude each other" if twice else None


def group_splits_k(problem_type: ProblemType, stream_k: bool, cluster_k: int) -> str | None:
    return (
        "a grouped GEMM splits K only by GlobalSplitU" if problem_type.grouped and (stream_k or cluster_k > 1) else None
    )


def form_splits_k(problem_type: ProblemType, split: bool, stream_k: bool) -> str | None:
    if problem_type.experts and (split or stream_k):
        return "experts split K only within a cluster"
    return "a gated GEMM splits K only by StreamK or within a cluster" if problem_type.gate and split else None


def ring_not_reusable(reuses_ring: bool, stream_k: bool, ping_pong: bool) -> str | None:
    several_tiles = stream_k or ping_pong
    return "ReuseRing gives a block one tile: no StreamK and no PingPong" if reuses_ring and several_tiles else None


def ring_too_small(needed: int, ring_bytes: int) -> str | None:
    return (
        f"with ReuseRing, the output needs {needed} of the stages' {ring_bytes} bytes" if needed > ring_bytes else None
    )


def gate_not_paired(spec: HopperSpec, target: Target) -> str | None:
    """A consumer has gate rows and their up rows, in whole instructions' rows or whole groups of 8 columns."""
    if spec.type.gate and spec.a.gate_rows % (8 if spec.swapped else SLAB):
        return "a gate needs an even number of instructions along X or, swapped, columns that 16 divides"
    return None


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
    if (spec.block_scaled or spec.x_form == "quantized") and size % 128:
        return f"with this operand format DepthU is a multiple of {128 // spec.dtype.bytes()}, not {spec.depth}"
    if spec.block_scaled and spec.depth not in (128, 256) and spec.depth % (SCALE_GROUP * PROMOTION_DEPTH):
        return f"with f32 block scales DepthU is 128, 256 or a multiple of 512, not {spec.depth}"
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


def consumer_registers(spec: HopperSpec) -> int:
    return spec.moved_registers[1] if spec.moved_registers else spec.launch_registers


def register_overflow(spec: HopperSpec, target: Target) -> str | None:
    if spec.width // 2 + 26 > spec.launch_registers:  # ptxas fits each instruction before any register has moved
        return f"one instruction takes {spec.width // 2} of a lane's {spec.launch_registers} registers"
    room = consumer_registers(spec)
    return (
        f"a lane's sums take {spec.sum_registers} of its {room} registers" if spec.sum_registers + 32 > room else None
    )


def lds_room(spec: HopperSpec, target: Target) -> int:
    return (target.lds_bytes + _RESERVED_BYTES) // spec.blocks_per_unit - _RESERVED_BYTES


def lds_overflow(needed: int, room: int) -> str | None:
    return f"needs {needed} bytes of shared memory, and a block has {room}" if needed > room else None


SHAPE_RULES = (
    gate_not_paired,
    width_not_an_instruction,
    depth_below_instruction,
    tile_not_loadable,
    too_many_warps,
    cluster_not_launchable,
)
