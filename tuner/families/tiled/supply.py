"""Both operands of a `tiled` kernel, from their parameters: what they must agree on, and the feed of each."""

from dataclasses import replace
from typing import NamedTuple

from tuner.families.common.stages import Stages
from tuner.families.tiled.banks import spread_of
from tuner.families.tiled.routes import Route, RouteOptions
from tuner.families.tiled.shape import Shape, Span
from tuner.families.tiled.spec import Feed
from tuner.families.tiled.stream_spec import VECTOR_BITS, Path, Spread, Stream
from tuner.families.tiled.streams import bare_feed, granted_route
from tuner.model.architectures import Capability
from tuner.model.instructions import Instruction
from tuner.model.integers import ceil_div, floor_power_of_two, is_power_of_two
from tuner.model.parameters import NON_TEMPORAL
from tuner.model.problem import ProblemType
from tuner.model.targets import Target


def _own_or_shared(own: int, shared: int) -> int:
    return shared if own < 0 else own


def _read_count(route: Route, asked: int) -> int:
    """Elements in a read along K: the asked width, or 16 bytes."""
    if not route.k_fastest:
        return 1
    least = 1 if route.decoded else route.least_count
    return max(asked if asked > 0 else ceil_div(VECTOR_BITS, route.staged.bits), least)


def _keeps_order(instruction: Instruction, *reorders: bool) -> bool:
    """Side bytes pin the instruction's own order of K. For mma.sync any other costs a move of each register."""
    return instruction.side is not None or (instruction.style == "mma" and not any(reorders))


def _unroll(natural: bool, read_count: int, each: int, most: int) -> int:
    """Enough instructions in a step for a whole read, where a lane has `each` elements of one."""
    return 1 if natural else min(floor_power_of_two(read_count // each), most)


def _loads_by_wave(stream: Stream, route: Route, asked: int) -> bool:
    if asked != 1 or stream.path != "registers":
        return False
    blocks = stream.load_blocks
    threads = route.span.threads
    return blocks % threads == 0 and is_power_of_two(blocks) and blocks > threads > route.target.wave


def _takes_hint(path: Path, asked: bool, dialect: str) -> bool:
    return asked and (path in ("registers", "vgpr") or (path == "direct" and dialect == "hip"))


def _finished(bare: Feed, spread: Spread, by_wave: bool, non_temporal: bool) -> Feed:
    return replace(bare, values=replace(bare.values, spread=spread, by_wave=by_wave, non_temporal=non_temporal))


def _lds_bytes(bare: Feed, spread: Spread) -> int:
    return bare.values.lds_bytes_with(spread) + sum(stream.lds_bytes for stream in bare.streams[1:])


def _is_non_temporal(shared: int, own: int) -> bool:
    return (own if shared < 0 else shared) >= NON_TEMPORAL


def non_temporal(stage: Stages, tensor: str) -> bool:
    return stage(_is_non_temporal, stage["NonTemporal"], stage[f"NonTemporal{tensor}"])


class Supply(NamedTuple):
    feed: Feed
    bare: Feed  # the same in all but its spread and hints, and so far fewer in a grid
    lds_bytes: int  # of one buffer


def _supply(stage: Stages, side: str, route: Route, unroll: int, natural: bool) -> Supply:
    widths = stage[f"VectorWidth{side}"], stage[f"GlobalReadVectorWidth{side}"]
    bare = stage(bare_feed, route, unroll, natural, *widths)
    values = bare.values
    spread = stage(
        spread_of, values, route, bare.interleave, stage[f"LdsPad{side}"], stage[f"LdsBlockSizePerPad{side}"]
    )
    by_wave = stage(_loads_by_wave, values, route, stage[f"WaveSeparateGlobalRead{side}"])
    hinted = stage(_takes_hint, values.path, non_temporal(stage, side), route.target.dialect)
    feed = stage.record(_finished, bare=bare, spread=spread, by_wave=by_wave, non_temporal=hinted)
    return Supply(feed, bare, stage(_lds_bytes, bare, spread))


def _route_of(stage: Stages, side: str, span: Span, problem_type: ProblemType, target: Target) -> Route:
    direct = stage(lambda setting: setting in (1, 2 + "AB".index(side)), stage["DirectToLds"])
    transposing = target.has(Capability.TRANSPOSING_READS) and stage.flag("LDSTrInst")
    to_vgpr, late = stage.flag(f"DirectToVgpr{side}"), stage.flag("ConvertAfterDS")
    operand = problem_type.a if side == "A" else problem_type.b
    rows_apart = side == "A" and problem_type.gate == "halves"
    needs_zeros = side == "B" and problem_type.a.dequantized  # a code of 0 is not a value of 0
    options = stage(RouteOptions, to_vgpr, direct, stage["TransposeLDS"], late, transposing, rows_apart, needs_zeros)
    return stage(granted_route, span, options, operand, target)


def supplies_of(stage: Stages, shape: Shape, problem_type: ProblemType, target: Target) -> tuple[Supply, Supply, int]:
    """A's, B's, and the instructions along K in one step."""
    a = _route_of(stage, "A", shape.a, problem_type, target)
    b = _route_of(stage, "B", shape.b, problem_type, target)
    natural = stage(_keeps_order, shape.instruction, a.converts_late, a.to_vgpr, b.converts_late, b.to_vgpr)
    widths = (
        stage(_own_or_shared, stage[f"LocalReadVectorWidth{side}"], stage["LocalReadVectorWidth"]) for side in "AB"
    )
    counts = (stage(_read_count, route, width) for route, width in zip((a, b), widths, strict=True))
    unroll = stage(
        _unroll, natural, stage(max, *counts), a.layout.columns.count, stage(min, a.most_unroll, b.most_unroll)
    )
    return _supply(stage, "A", a, unroll, natural), _supply(stage, "B", b, unroll, natural), unroll
