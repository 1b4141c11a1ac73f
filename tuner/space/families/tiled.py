"""A solution as a `tiled` kernel and its launch, and the rules that drop one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tuner.model.candidate import Candidate, LaunchValues
from tuner.model.parameters import PARAMETERS, Value
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.tiled import TiledSpec
from tuner.model.targets import Target
from tuner.space.families.tiled_names import kernel_values
from tuner.space.families.tiled_output import output_of
from tuner.space.families.tiled_routes import Wishes
from tuner.space.families.tiled_shape import MOST_THREADS, Shape, lane_registers, lighter_tilings, shape_of
from tuner.space.families.tiled_streams import feeds_of
from tuner.space.features import check_problem_type
from tuner.space.rules import Rejected, enforce
from tuner.space.tiling import LAUNCH_PARAMETERS, TILING_PARAMETERS, Tiling, common_launch, tiling_of

# In the order of `Wishes`.
_PER_SIDE = (
    *("GlobalReadVectorWidth", "VectorWidth", "LocalReadVectorWidth", "LdsPad", "LdsBlockSizePerPad"),
    *("WaveSeparateGlobalRead", "DirectToVgpr", "NonTemporal"),
)
_KERNEL = (
    *TILING_PARAMETERS,
    *(stem + side for stem in _PER_SIDE for side in "AB"),
    *("SourceSwap", "LocalReadVectorWidth", "TransposeLDS", "ConvertAfterDS", "DirectToLds", "1LDSBuffer"),
    *("PrefetchGlobalRead", "PrefetchLocalRead", "MaxLDS", "MaxOccupancy", "BlocksPerUnit", "StorePriorityOpt"),
    *("StoreVectorWidth", "StoreRemapVectorWidth", "VectorStore", "NonTemporal", "NonTemporalC", "NonTemporalD"),
    "PrefetchEpilogue",
)
_LAUNCH = (
    *LAUNCH_PARAMETERS,
    *("GlobalSplitUAlgorithm", "StreamK", "WorkGroupMappingXCC", "WorkGroupMappingXCCGroup"),
    *("StaggerU", "StaggerUStride", "StaggerUMapping"),
)
READS = frozenset((*_KERNEL, *_LAUNCH))
_KERNEL_DEFAULTS, _LAUNCH_DEFAULTS = ([PARAMETERS[name].default for name in names] for names in (_KERNEL, _LAUNCH))
_CLANG_MARGIN = 24  # registers that clang takes beyond the estimate
_ATOMICS, _SLICES, _SINGLE_KERNEL = "SingleBuffer", "MultipleBuffer", "MultipleBufferSingleKernel"


def reads_on(target: Target) -> frozenset[str]:
    """`READS`, without what this target has no means for."""
    lacking = {"StorePriorityOpt": target.dialect != "hip", "DirectToLds": not target.direct_load_bytes}
    lacking["PrefetchEpilogue"] = target.dialect != "cuda"
    return READS - {name for name, lacks in lacking.items() if lacks}


def _wishes(solution: Solution, side: str) -> Wishes:
    own: list[Any] = [solution[stem + side] for stem in _PER_SIDE]
    direct = solution.integer("DirectToLds") in (1, 2 + "AB".index(side))
    wishes = Wishes._make([*own, direct, solution["TransposeLDS"], solution.flag("ConvertAfterDS")])
    if wishes.read_width < 0:
        wishes = wishes._replace(read_width=solution.integer("LocalReadVectorWidth"))
    return wishes._replace(non_temporal=_cache_policy(solution, side))


def _cache_policy(solution: Solution, tensor: str) -> int:
    shared = solution.integer("NonTemporal")
    return shared if shared >= 0 else solution.integer(f"NonTemporal{tensor}")


def _pipelined(spec: TiledSpec, solution: Solution, target: Target, lds_limit: int) -> TiledSpec:
    """With its buffers, and how far it loads and reads ahead."""
    paths = {stream.path for stream in spec.streams}
    if not spec.pipelined:
        return spec
    direct, one_buffer = "direct" in paths, solution.integer("1LDSBuffer")
    # Registers hold one tile beside the one being staged. Only NVIDIA can wait for the oldest of many direct loads.
    deepest = 16 if direct and target.dialect == "cuda" else 1 if direct or "registers" not in paths else 2
    prefetch = min(solution.integer("PrefetchGlobalRead"), deepest)
    buffers = 1 if not prefetch or one_buffer == 1 or not spec.buffer_bytes else prefetch + 1 if direct else 2
    if one_buffer < 0 and buffers * spec.buffer_bytes > lds_limit:
        buffers = max(1, lds_limit // spec.buffer_bytes)
    if direct:
        prefetch = buffers - 1
    read_ahead = min(solution.integer("PrefetchLocalRead"), spec.steps // 2)
    spec = replace(spec, buffers=buffers, prefetch=prefetch, read_ahead=read_ahead)
    room = lane_registers(spec.threads, target, spec.blocks_per_unit) - _CLANG_MARGIN * (target.dialect == "hip")
    while spec.read_ahead and spec.registers > room:
        spec = replace(spec, read_ahead=spec.read_ahead - 1)
    return spec


def _lds_claim(spec: TiledSpec, most_blocks: int, target: Target) -> int:
    """Just too much for one more block than `MaxOccupancy` allows, where that many would fit otherwise."""
    claim = target.lds_bytes // (most_blocks + 1) + 1024
    crowded = most_blocks * spec.threads < 2 * MOST_THREADS and most_blocks < 16
    return claim if crowded and claim > spec.lds_bytes else 0


def too_many_threads(spec: TiledSpec, target: Target) -> str | None:
    return f"a block of {spec.threads} threads, and the most is {MOST_THREADS}" if spec.threads > MOST_THREADS else None


def register_overflow(spec: TiledSpec, target: Target) -> str | None:
    """A kernel that spills a little can still win. One that would spill much is slow to compile and to run."""
    room = lane_registers(spec.threads, target, spec.blocks_per_unit)
    if spec.accumulator_registers > room - 24:
        return f"a lane's sums take {spec.accumulator_registers} of its {room} registers"
    return f"a lane needs about {spec.registers} registers, and has {room}" if spec.registers > room * 5 // 4 else None


def _shape(tiling: Tiling, solution: Solution, kind: ProblemType, target: Target) -> Shape:
    local_splits = (*solution.items("WorkGroup"), 1, 1, 1)[2]
    return shape_of(tiling, solution.flag("SourceSwap"), solution.integer("DepthU"), local_splits, kind, target)


def _kernel(shape: Shape, solution: Solution, summing: str, kind: ProblemType, target: Target) -> TiledSpec:
    shared = summing == _SINGLE_KERNEL
    a, b, unroll = feeds_of(shape, (_wishes(solution, "A"), _wishes(solution, "B")), kind, target)
    spec = TiledSpec(
        kind, shape.tile_m, shape.tile_n, shape.depth, target.instruction_set, shape.instruction.name, target.wave,
        a, b, swapped=shape.swapped, unroll=unroll, waves_k=shape.waves[2],
        schedule="shared" if shared else "once",
        blocks_per_unit=solution.integer("BlocksPerUnit") if shared or target.dialect == "cuda" else 1,
    )  # fmt: skip
    asked_limit = solution.integer("MaxLDS")
    lds_limit = min(target.lds_bytes // spec.blocks_per_unit, asked_limit if asked_limit > 0 else target.lds_bytes)
    spec = _pipelined(spec, solution, target, lds_limit)
    output = replace(
        output_of(spec, solution, lds_limit),
        low_priority=solution.flag("StorePriorityOpt") and target.dialect == "hip",
        non_temporal_c=summing != _ATOMICS and kind.use_beta and _cache_policy(solution, "C") >= 4,
        non_temporal_d=summing != _ATOMICS and _cache_policy(solution, "D") >= 4,
        warm=solution.flag("PrefetchEpilogue") and target.dialect == "cuda" and spec.pipelined,
        atomic=summing == _ATOMICS,
    )
    spec = replace(spec, output=output)
    if spec.lds_bytes > lds_limit:
        holder = f"{target.name} has" if lds_limit == target.lds_bytes else "a block may have"
        raise Rejected("lds_overflow", f"needs {spec.lds_bytes} bytes of LDS, and {holder} {lds_limit}")
    enforce([too_many_threads, register_overflow], spec, target)
    claim = _lds_claim(spec, solution.integer("MaxOccupancy"), target)
    return replace(spec, lds_claim=claim) if claim else spec


def _fitted_kernel(solution: Solution, summing: str, kind: ProblemType, target: Target) -> TiledSpec:
    """The kernel that the config names, or the nearest whose registers suffice."""
    check_problem_type(kind)
    tiling = tiling_of(solution)
    shape = _shape(tiling, solution, kind, target)
    try:
        return _kernel(shape, solution, summing, kind, target)
    except Rejected as rejection:
        for other in lighter_tilings(tiling, shape) if rejection.rule == register_overflow.__name__ else ():
            with suppress(Rejected):
                return _kernel(_shape(other, solution, kind, target), solution, summing, kind, target)
        raise


@lru_cache(maxsize=1 << 16)
def _named_kernel(
    values: tuple[Value, ...], summing: str, kind: ProblemType, target: Target
) -> tuple[TiledSpec, Mapping[str, Value]] | tuple[str, str]:
    """The spec and the parameters that give it, or a rule and its reason."""
    try:
        spec = _fitted_kernel(Solution(dict(zip(_KERNEL, values, strict=True))), summing, kind, target)
    except Rejected as rejection:
        return rejection.rule, rejection.reason
    return spec, kernel_values(spec, target)


@lru_cache(maxsize=1 << 12)
def _launch(
    values: tuple[Value, ...], tile_bytes: int, grouped: bool, chiplets: int, units: int
) -> tuple[LaunchValues, Mapping[str, Value]]:
    """`tile_bytes` is the length of one K tile in a row of A, or 0 for a kernel that takes them in order."""
    solution = Solution(dict(zip(_LAUNCH, values, strict=True)))
    launch, resolved = common_launch(solution)
    stream_k = 0 if grouped else min(solution.integer("StreamK"), 3)
    splits = 1 if stream_k else launch.splits
    asked_chiplets, span = solution.integer("WorkGroupMappingXCC"), solution.integer("WorkGroupMappingXCCGroup")
    chiplets = chiplets if asked_chiplets < 0 else asked_chiplets
    span = 0 if chiplets == 1 else units if span < 0 else span
    stagger = solution.integer("StaggerU") if tile_bytes and solution.integer("StaggerU") > 1 else 0
    stride = max(1, solution.integer("StaggerUStride") // tile_bytes) if stagger else 0
    mapping = solution.integer("StaggerUMapping") if stagger else 0
    launch = replace(
        launch, splits=splits, stream_k=stream_k, chiplets=chiplets, chiplet_span=span,
        stagger=stagger, stagger_stride=stride, stagger_mapping=mapping,
    )  # fmt: skip
    resolved |= {"GlobalSplitU": splits, "StreamK": stream_k, "WorkGroupMappingXCC": chiplets, "StaggerU": stagger}
    resolved["WorkGroupMappingXCCGroup"] = -1 if chiplets == 1 or span == units else span
    resolved["GlobalSplitUAlgorithm"] = _summing(solution, grouped) if splits > 1 else _SLICES
    if stagger:
        spelled = next(b for b in (256, *(16 << i for i in range(8))) if max(1, b // tile_bytes) == stride)
        resolved |= {"StaggerUStride": spelled, "StaggerUMapping": mapping}
    return launch, resolved


def _summing(solution: Solution, grouped: bool) -> str:
    """How parts of K are summed, as a `GlobalSplitUAlgorithm`. Stream-K sums in its kernel, and a group in slices."""
    if not grouped and solution.integer("StreamK"):
        return _SINGLE_KERNEL
    return _SLICES if grouped or solution.integer("GlobalSplitU") < 2 else str(solution["GlobalSplitUAlgorithm"])


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    given = solution.values.get
    kernel = tuple(map(given, _KERNEL, _KERNEL_DEFAULTS))
    found = _named_kernel(kernel, _summing(solution, kind.grouped), kind, target)
    if isinstance(found[0], str):
        raise Rejected(*found)
    spec, named = found
    launch_values = tuple(map(given, _LAUNCH, _LAUNCH_DEFAULTS))
    launch, resolved = _launch(launch_values, spec.stagger_bytes, kind.grouped, target.chiplets, target.compute_units)
    return Candidate(spec, launch, solution, Solution({**named, **resolved}))
