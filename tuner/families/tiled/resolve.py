"""A solution as a `tiled` kernel and its launch."""

from collections.abc import Mapping
from functools import lru_cache, partial
from operator import add, and_, eq, mul, not_
from typing import NamedTuple

from tuner.families.common.rules import Rejected
from tuner.families.common.stages import One, Stages
from tuner.families.common.tiling import TILING_PARAMETERS, Tiling, named_tiling
from tuner.families.tiled.launch_values import (
    ATOMICS,
    LAUNCH,
    SINGLE_KERNEL,
    launch_names,
    summing_of,
    tiled_launch,
)
from tuner.families.tiled.main_loop import MAIN_LOOP_PARAMETERS, main_loop_of
from tuner.families.tiled.names import kernel_values
from tuner.families.tiled.output import Stores, stores_of
from tuner.families.tiled.pipeline import paths_of, queue_of, registers_of
from tuner.families.tiled.rules import lds_overflow, register_overflow, too_many_threads
from tuner.families.tiled.shape import MOST_THREADS, lighter_tilings, shape_of
from tuner.families.tiled.spec import Output, TiledSpec, lds_extent
from tuner.families.tiled.supply import non_temporal, supplies_of
from tuner.model.architectures import Capability
from tuner.model.candidate import Candidate, LaunchValues
from tuner.model.parameters import PARAMETERS, Value
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.targets import Target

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
    *("PrefetchEpilogue", "LDSTrInst", *MAIN_LOOP_PARAMETERS),
)
_MOST_RESIDENT_BLOCKS = 16  # on one unit
_LDS_GRANULE = 1024  # bytes, no fewer than any target gives out at once
READS = frozenset((*_KERNEL, *LAUNCH))
_KERNEL_DEFAULTS = [PARAMETERS[name].default for name in _KERNEL]
_LAUNCH_DEFAULTS = [PARAMETERS[name].default for name in LAUNCH]


def reads_on(target: Target) -> frozenset[str]:
    """`READS`, without what this target has no means for."""
    has_means = {
        "StorePriorityOpt": target.dialect == "hip",
        "DirectToLds": bool(target.direct_load_bytes),
        "PrefetchEpilogue": target.dialect == "cuda",
        "LDSTrInst": target.has(Capability.TRANSPOSING_READS),
        **dict.fromkeys(MAIN_LOOP_PARAMETERS, target.has(Capability.MFMA)),
    }
    return READS - {name for name, has in has_means.items() if not has}


def _blocks_per_unit(asked: int, shared: bool, target: Target) -> int:
    return asked if shared or target.dialect == "cuda" else 1


def _lds_limit(asked: int, blocks: int, target: Target) -> int:
    return min(target.lds_bytes // blocks, asked if asked > 0 else target.lds_bytes)


def _lds_claim(most_blocks: int, threads: int, target: Target) -> int:
    """Just too much for one more block than `MaxOccupancy` allows, where that many would fit otherwise."""
    crowded = most_blocks * threads < 2 * MOST_THREADS and most_blocks < _MOST_RESIDENT_BLOCKS
    return target.lds_bytes // (most_blocks + 1) + _LDS_GRANULE if crowded else 0


class _Kernel(NamedTuple):
    spec: TiledSpec
    stagger_bytes: int  # a K tile's length in a row of A, or 0 if there is no pipelined loop to stagger


def _output(
    stage: Stages, stores: Stores, atomic: bool, pipelined: bool, problem_type: ProblemType, target: Target
) -> Output:
    stored = stage(not_, atomic)
    nvidia = target.dialect == "cuda"
    return stage.record(
        Output,
        width=stores.width,
        patch=stores.patch,
        remap_tiles=stores.remap_tiles,
        atomic=atomic,
        low_priority=not nvidia and stage.flag("StorePriorityOpt"),
        non_temporal_c=problem_type.use_beta and stage(and_, stored, non_temporal(stage, "C")),
        non_temporal_d=stage(and_, stored, non_temporal(stage, "D")),
        prefetches=nvidia and stage(and_, pipelined, stage.flag("PrefetchEpilogue")),
    )


def _kernel(stage: Stages, tiling: Tiling, problem_type: ProblemType, target: Target) -> _Kernel:
    summing = summing_of(stage, problem_type.has_members)
    shape = shape_of(stage, tiling, problem_type, target)
    shared = stage(eq, summing, SINGLE_KERNEL)
    blocks = stage(_blocks_per_unit, stage["BlocksPerUnit"], shared, target)
    lds_limit = stage(_lds_limit, stage["MaxLDS"], blocks, target)

    a, b, unroll = supplies_of(stage, shape, problem_type, target)
    feeds = (a.bare, b.bare)
    paths = paths_of(stage, *feeds)
    buffer_bytes = stage(add, a.lds_bytes, b.lds_bytes)
    pipelined = stage(lambda paths: "elements" not in paths, paths)
    queue = queue_of(stage, paths, buffer_bytes, lds_limit, target)
    loop_bytes = stage(lds_extent, stage(mul, queue.buffers, buffer_bytes))
    stores = stores_of(stage, shape, (a.bare.interleave, b.bare.interleave), loop_bytes, lds_limit, problem_type)
    lds_bytes = stage(lds_extent, loop_bytes, stores.lds_bytes)
    stage.enforce(lds_overflow, lds_bytes, lds_limit, target)
    stage.enforce(too_many_threads, shape.threads)
    registers = registers_of(stage, shape, feeds, unroll, pipelined, blocks, problem_type, target)
    stage.enforce(register_overflow, registers.sums, registers.needed, registers.room)

    main_loop = main_loop_of(stage, shape, feeds, paths, queue, registers, problem_type, target)
    stepped = stage(eq, main_loop.kind, "stepped")
    claim = stage(_lds_claim, stage["MaxOccupancy"], shape.threads, target)
    spec = stage.record(
        TiledSpec,
        type=problem_type,
        tile_m=shape.a.rows,
        tile_n=shape.b.rows,
        depth=shape.depth,
        instruction_set=target.instruction_set,
        mnemonic=shape.instruction.name,
        wave=target.wave,
        a=a.feed,
        b=b.feed,
        output=_output(stage, stores, stage(eq, summing, ATOMICS), pipelined, problem_type, target),
        buffers=queue.buffers,
        prefetch=stage(lambda stepped, tiles: tiles if stepped else 2, stepped, queue.prefetch),
        read_ahead=stage(lambda stepped, steps: steps if stepped else 1, stepped, registers.read_ahead),
        swapped=shape.swapped,
        unroll=unroll,
        waves_k=shape.waves_k,
        schedule=stage(lambda shared: "shared" if shared else "once", shared),
        blocks_per_unit=blocks,
        lds_claim=stage(lambda claim, used: claim if claim > used else 0, claim, lds_bytes),
        main_loop=main_loop,
    )
    tile_bytes = stage(problem_type.a.element.bytes, shape.depth)
    stagger_bytes = stage(lambda pipelined, length: length if pipelined else 0, pipelined, tile_bytes)
    return stage.record(_Kernel, spec=spec, stagger_bytes=stagger_bytes)


def _fitted_kernel(stage: Stages, problem_type: ProblemType, target: Target) -> _Kernel:
    """The kernel that the config names, or the nearest whose registers suffice."""
    attempt = partial(_kernel, problem_type=problem_type, target=target)
    others = partial(lighter_tilings, problem_type=problem_type, target=target)
    return stage.nearest(attempt, named_tiling(stage), register_overflow.__name__, others)


def derive(stage: Stages, problem_type: ProblemType, target: Target) -> tuple[TiledSpec, LaunchValues]:
    kernel = _fitted_kernel(stage, problem_type, target)
    return kernel.spec, tiled_launch(stage, kernel.stagger_bytes, problem_type.has_members, target)


# `resolve` is `derive` with each half cached, since a grid pairs every kernel with every launch.


@lru_cache(maxsize=1 << 16)
def _named_kernel(
    values: tuple[Value, ...], summing: str, problem_type: ProblemType, target: Target
) -> tuple[_Kernel, Mapping[str, Value]] | tuple[str, str]:
    """The kernel and the parameters that give it, or a rule and its reason."""
    given = dict(zip(_KERNEL, values, strict=True))
    given |= {"GlobalSplitU": 2, "GlobalSplitUAlgorithm": summing}  # every launch that sums so has this kernel
    try:
        kernel = _fitted_kernel(One(Solution(given)), problem_type, target)
    except Rejected as rejection:
        return rejection.rule, rejection.reason
    return kernel, kernel_values(kernel.spec, target)


@lru_cache(maxsize=1 << 12)
def _named_launch(
    values: tuple[Value, ...], stagger_bytes: int, grouped: bool, target: Target
) -> tuple[LaunchValues, Mapping[str, Value]]:
    stage = One(Solution(dict(zip(LAUNCH, values, strict=True))))
    launch = tiled_launch(stage, stagger_bytes, grouped, target)
    return launch, launch_names(launch, summing_of(stage, grouped), stagger_bytes, target)


def resolve(solution: Solution, problem_type: ProblemType, target: Target) -> Candidate:
    given = solution.values.get
    summing = summing_of(One(solution), problem_type.has_members)
    found = _named_kernel(tuple(map(given, _KERNEL, _KERNEL_DEFAULTS)), summing, problem_type, target)
    if isinstance(found[0], str):
        raise Rejected(*found)
    (spec, stagger_bytes), named = found
    launch, resolved = _named_launch(
        tuple(map(given, LAUNCH, _LAUNCH_DEFAULTS)), stagger_bytes, problem_type.has_members, target
    )
    return Candidate(spec, launch, solution, Solution({**named, **resolved}))
