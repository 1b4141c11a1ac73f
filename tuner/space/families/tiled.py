"""A solution as a `tiled` kernel and its launch, and the rules that drop one."""

from collections.abc import Mapping
from functools import lru_cache, partial
from operator import add, and_, eq, mul, not_
from typing import NamedTuple

from tuner.model.candidate import Candidate, LaunchValues
from tuner.model.parameters import PARAMETERS, Value
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.tiled import Output, TiledSpec, lds_extent
from tuner.model.targets import Target
from tuner.space.families.tiled_launch import ATOMICS, LAUNCH, SINGLE_KERNEL, launch_names, summing_of, tiled_launch
from tuner.space.families.tiled_names import kernel_values
from tuner.space.families.tiled_output import stores_of
from tuner.space.families.tiled_pipeline import paths_of, queue_of, registers_of
from tuner.space.families.tiled_shape import MOST_THREADS, lighter_tilings, shape_of
from tuner.space.families.tiled_supply import non_temporal, supplies_of
from tuner.space.rules import Rejected
from tuner.space.stages import One, Stages
from tuner.space.tiling import TILING_PARAMETERS, Tiling, named_tiling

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
READS = frozenset((*_KERNEL, *LAUNCH))
_KERNEL_DEFAULTS, _LAUNCH_DEFAULTS = ([PARAMETERS[name].default for name in names] for names in (_KERNEL, LAUNCH))


def reads_on(target: Target) -> frozenset[str]:
    """`READS`, without what this target has no means for."""
    lacking = {"StorePriorityOpt": target.dialect != "hip", "DirectToLds": not target.direct_load_bytes}
    lacking["PrefetchEpilogue"] = target.dialect != "cuda"
    return READS - {name for name, lacks in lacking.items() if lacks}


def lds_overflow(needed: int, limit: int, target: Target) -> str | None:
    holder = f"{target.name} has" if limit == target.lds_bytes else "a block may have"
    return f"needs {needed} bytes of LDS, and {holder} {limit}" if needed > limit else None


def too_many_threads(threads: int) -> str | None:
    return f"a block of {threads} threads, and the most is {MOST_THREADS}" if threads > MOST_THREADS else None


def register_overflow(sums: int, needed: int, room: int) -> str | None:
    """A kernel that spills a little can still win. One that would spill much is slow to compile and to run."""
    if sums > room - 24:
        return f"a lane's sums take {sums} of its {room} registers"
    return f"a lane needs about {needed} registers, and has {room}" if needed > room * 5 // 4 else None


def _blocks_per_unit(asked: int, shared: bool, target: Target) -> int:
    return asked if shared or target.dialect == "cuda" else 1


def _lds_limit(asked: int, blocks: int, target: Target) -> int:
    return min(target.lds_bytes // blocks, asked if asked > 0 else target.lds_bytes)


def _lds_claim(most_blocks: int, threads: int, target: Target) -> int:
    """Just too much for one more block than `MaxOccupancy` allows, where that many would fit otherwise."""
    crowded = most_blocks * threads < 2 * MOST_THREADS and most_blocks < 16
    return target.lds_bytes // (most_blocks + 1) + 1024 if crowded else 0


class _Kernel(NamedTuple):
    spec: TiledSpec
    stagger_bytes: int  # a K tile's length in a row of A, or 0 if there is no pipelined loop to stagger


def _kernel(each: Stages, tiling: Tiling, kind: ProblemType, target: Target) -> _Kernel:
    summing, shape = summing_of(each, kind.grouped), shape_of(each, tiling, kind, target)
    shared, atomic = each(eq, summing, SINGLE_KERNEL), each(eq, summing, ATOMICS)
    blocks = each(_blocks_per_unit, each["BlocksPerUnit"], shared, target)
    lds_limit = each(_lds_limit, each["MaxLDS"], blocks, target)

    a, b, unroll = supplies_of(each, shape, kind, target)
    paths, buffer_bytes = paths_of(each, a.bare, b.bare), each(add, a.lds_bytes, b.lds_bytes)
    pipelined = each(lambda paths: "elements" not in paths, paths)
    queue = queue_of(each, paths, buffer_bytes, lds_limit, target)
    loop_bytes = each(lds_extent, each(mul, queue.buffers, buffer_bytes))
    stores = stores_of(each, shape, (a.bare.interleave, b.bare.interleave), loop_bytes, lds_limit, kind)
    lds_bytes = each(lds_extent, loop_bytes, stores.lds_bytes)
    each.enforce(lds_overflow, lds_bytes, lds_limit, target)
    each.enforce(too_many_threads, shape.threads)
    registers = registers_of(each, shape, a.bare, b.bare, unroll, pipelined, blocks, kind, target)
    each.enforce(register_overflow, registers.sums, registers.needed, registers.room)

    stored, nvidia = each(not_, atomic), target.dialect == "cuda"
    output = each.record(
        Output, width=stores.width, patch=stores.patch, remap_tiles=stores.remap_tiles, atomic=atomic,
        low_priority=not nvidia and each.flag("StorePriorityOpt"),
        non_temporal_c=kind.use_beta and each(and_, stored, non_temporal(each, "C")),
        non_temporal_d=each(and_, stored, non_temporal(each, "D")),
        warm=nvidia and each(and_, pipelined, each.flag("PrefetchEpilogue")),
    )  # fmt: skip
    claim = each(_lds_claim, each["MaxOccupancy"], shape.threads, target)
    spec = each.record(
        TiledSpec, type=kind, tile_m=shape.a.rows, tile_n=shape.b.rows, depth=shape.depth,
        instruction_set=target.instruction_set, mnemonic=shape.instruction.name, wave=target.wave,
        a=a.feed, b=b.feed, output=output, buffers=queue.buffers, prefetch=queue.prefetch,
        read_ahead=registers.read_ahead, swapped=shape.swapped, unroll=unroll, waves_k=shape.waves_k,
        schedule=each(lambda shared: "shared" if shared else "once", shared), blocks_per_unit=blocks,
        lds_claim=each(lambda claim, used: claim if claim > used else 0, claim, lds_bytes),
    )  # fmt: skip
    stagger_bytes = each(mul, each(kind.a.element.bytes, shape.depth), pipelined)
    return each.record(_Kernel, spec=spec, stagger_bytes=stagger_bytes)


def _fitted_kernel(each: Stages, kind: ProblemType, target: Target) -> _Kernel:
    """The kernel that the config names, or the nearest whose registers suffice."""
    attempt, others = partial(_kernel, kind=kind, target=target), partial(lighter_tilings, kind=kind, target=target)
    return each.nearest(attempt, named_tiling(each), register_overflow.__name__, others)


def derive(each: Stages, kind: ProblemType, target: Target) -> tuple[TiledSpec, LaunchValues]:
    kernel = _fitted_kernel(each, kind, target)
    return kernel.spec, tiled_launch(each, kernel.stagger_bytes, kind.grouped, target)


# `resolve` is `derive` with each half remembered, since a grid pairs every kernel with every launch.


@lru_cache(maxsize=1 << 16)
def _named_kernel(
    values: tuple[Value, ...], summing: str, kind: ProblemType, target: Target
) -> tuple[_Kernel, Mapping[str, Value]] | tuple[str, str]:
    """The kernel and the parameters that give it, or a rule and its reason."""
    given = dict(zip(_KERNEL, values, strict=True))
    given |= {"GlobalSplitU": 2, "GlobalSplitUAlgorithm": summing}  # every launch that sums so has this kernel
    try:
        kernel = _fitted_kernel(One(Solution(given)), kind, target)
    except Rejected as rejection:
        return rejection.rule, rejection.reason
    return kernel, kernel_values(kernel.spec, target)


@lru_cache(maxsize=1 << 12)
def _named_launch(
    values: tuple[Value, ...], stagger_bytes: int, grouped: bool, target: Target
) -> tuple[LaunchValues, Mapping[str, Value]]:
    each = One(Solution(dict(zip(LAUNCH, values, strict=True))))
    launch = tiled_launch(each, stagger_bytes, grouped, target)
    return launch, launch_names(launch, summing_of(each, grouped), stagger_bytes, target)


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    given = solution.values.get
    summing = summing_of(One(solution), kind.grouped)
    found = _named_kernel(tuple(map(given, _KERNEL, _KERNEL_DEFAULTS)), summing, kind, target)
    if isinstance(found[0], str):
        raise Rejected(*found)
    (spec, stagger_bytes), named = found
    launch, resolved = _named_launch(tuple(map(given, LAUNCH, _LAUNCH_DEFAULTS)), stagger_bytes, kind.grouped, target)
    return Candidate(spec, launch, solution, Solution({**named, **resolved}))
