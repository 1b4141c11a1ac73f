"""The parameters that give a `tiled` kernel. Names are made of them, so two kernels never have the same."""

from tuner.families.tiled.main_loop import main_loop_values
from tuner.families.tiled.routes import AS_IN_MEMORY, K_FASTEST, ROWS_FASTEST, lds_order, stays_packed
from tuner.families.tiled.spec import Feed, TiledSpec
from tuner.families.tiled.stream_spec import Stream
from tuner.model.architectures import Capability
from tuner.model.parameters import NON_TEMPORAL, Value
from tuner.model.targets import Target

# `DirectToLds`, by whether A and B load directly.
_DIRECT_TO_LDS = {(False, False): 0, (True, True): 1, (True, False): 2, (False, True): 3}


def _cache_policy(non_temporal: bool) -> int:
    return NON_TEMPORAL if non_temporal else 0


def _tiling(spec: TiledSpec) -> dict[str, Value]:
    rows, columns = spec.shape
    instruction = spec.instruction
    found: dict[str, Value] = {"DepthU": spec.depth // spec.type.a.k_pack}
    if instruction.style == "fma":
        group = (rows * spec.a.waves, columns * spec.b.waves, spec.waves_k)
        return found | {"MatrixInstruction": (), "WorkGroup": group, "ThreadTile": spec.wave_tile}
    found["MatrixInstruction"] = (rows, columns, instruction.k, 1, 1, *spec.wave_tile, spec.a.waves, spec.b.waves)
    if spec.waves_k > 1:
        found["WorkGroup"] = (rows * spec.a.waves, spec.wave // rows * spec.b.waves, spec.waves_k)
    return found | {"SourceSwap": spec.swapped}


def _operand(feed: Feed, side: str) -> dict[str, Value]:
    stream = feed.values
    found: dict[str, Value] = {"VectorWidth": feed.interleave, "DirectToVgpr": stream.path == "vgpr"}
    if stream.path in ("registers", "direct"):
        found |= {"GlobalReadVectorWidth": stream.width, "WaveSeparateGlobalRead": int(stream.by_wave)}
    if stream.path != "vgpr":
        found["LdsPad"] = stream.spread.pad * 8 // stream.staged.bits
        found["LdsBlockSizePerPad"] = stream.spread.block or -1
    found["NonTemporal"] = _cache_policy(stream.non_temporal)
    return {name + side: value for name, value in found.items()}


def _lds_order(streams: list[Stream]) -> int:
    """The first `TransposeLDS` that gives each of these its order."""
    settings = (AS_IN_MEMORY, ROWS_FASTEST, K_FASTEST)
    return next(it for it in settings if all(lds_order(it, s.k_contiguous) == s.k_fastest for s in streams))


def _paths(spec: TiledSpec) -> dict[str, Value]:
    streams = (spec.a.values, spec.b.values)
    direct = (streams[0].path == "direct", streams[1].path == "direct")
    free = [s for s in streams if s.path in ("registers", "elements") and s.staged.bits >= 8]
    operands = zip(streams, (spec.type.a, spec.type.b), strict=True)
    found: dict[str, Value] = {
        "DirectToLds": _DIRECT_TO_LDS[direct],
        "TransposeLDS": _lds_order(free),
        "ConvertAfterDS": any(s in free and s.converts == "fragment" and not stays_packed(o) for s, o in operands),
    }
    if any(stream.fragment.by_transposing_read for stream in streams):
        found["LDSTrInst"] = True
    fixed_width = spec.instruction.side or any(stream.fragment.by_matrix for stream in streams)
    if any(stream.k_fastest for stream in streams) and not fixed_width:
        found["LocalReadVectorWidth"] = spec.a.values.fragment.count
    return found


def kernel_values(spec: TiledSpec, target: Target) -> dict[str, Value]:
    output = spec.output
    found = _tiling(spec) | _operand(spec.a, "A") | _operand(spec.b, "B") | _paths(spec)
    found |= {
        "WavefrontSize": spec.wave,
        "1LDSBuffer": int(spec.buffers == 1),
        "PrefetchGlobalRead": spec.prefetch,
        "PrefetchLocalRead": spec.read_ahead,
        "BlocksPerUnit": spec.blocks_per_unit,
        "StoreRemapVectorWidth" if output.remap_tiles else "StoreVectorWidth": output.width,
        "PrefetchEpilogue": output.prefetches,
        "StorePriorityOpt": output.low_priority,
        "NonTemporalC": _cache_policy(output.non_temporal_c),
        "NonTemporalD": _cache_policy(output.non_temporal_d),
    }
    if target.has(Capability.MFMA):
        found |= main_loop_values(spec.main_loop, spec.prefetch)
    if spec.lds_claim:
        found["MaxOccupancy"] = target.lds_bytes // spec.lds_claim
    return found
