"""Both operands of a `tiled` kernel, from their parameters: what they must agree on, and the feed of each."""

from dataclasses import replace
from typing import NamedTuple

from tuner.model.instructions import Instruction
from tuner.model.integers import ceil_div, floor_power_of_two, is_power_of_two
from tuner.model.problem import Operand, ProblemType
from tuner.model.specs.streams import Path, Spread, Stream, unit_of
from tuner.model.specs.tiled import Feed
from tuner.model.targets import Target
from tuner.space.families.tiled_routes import Route, Wishes
from tuner.space.families.tiled_shape import Shape, Span
from tuner.space.families.tiled_streams import bare_feed, granted_route, spread_of
from tuner.space.stages import Stages


def _own_or_shared(own: int, shared: int) -> int:
    return shared if own < 0 else own


def _read_count(route: Route, asked: int) -> int:
    """Elements in a read along K: the asked width, or 16 bytes."""
    if not route.k_fastest:
        return 1
    return max(asked if asked > 0 else ceil_div(128, route.staged.bits), unit_of(route.staged))


def _keeps_order(instruction: Instruction, *reorders: bool) -> bool:
    """Side bytes pin the instruction's own order of K. For mma.sync any other costs a move of each register."""
    return instruction.side is not None or (instruction.style == "mma" and not any(reorders))


def _unroll(natural: bool, read_count: int, each: int, most: int) -> int:
    """Enough instructions in a step for a whole read, where a lane has `each` elements of one."""
    return 1 if natural else min(floor_power_of_two(read_count // each), most)


def _loads_by_wave(stream: Stream, route: Route, asked: int) -> bool:
    if asked != 1 or stream.path != "registers":
        return False
    gangs, threads = stream.gangs, route.span.threads
    return gangs % threads == 0 and is_power_of_two(gangs) and gangs > threads > route.target.wave


def _takes_hint(path: Path, asked: bool, dialect: str) -> bool:
    return asked and (path in ("registers", "vgpr") or (path == "direct" and dialect == "hip"))


def _finished(bare: Feed, spread: Spread, by_wave: bool, non_temporal: bool) -> Feed:
    return replace(bare, values=replace(bare.values, spread=spread, by_wave=by_wave, non_temporal=non_temporal))


def _lds_bytes(bare: Feed, spread: Spread) -> int:
    return bare.values.lds_bytes_with(spread) + (bare.extra.lds_bytes if bare.extra else 0)


def _streams(shared: int, own: int) -> bool:
    return (own if shared < 0 else shared) >= 4


def non_temporal(each: Stages, tensor: str) -> bool:
    return each(_streams, each["NonTemporal"], each[f"NonTemporal{tensor}"])


class Supply(NamedTuple):
    feed: Feed
    bare: Feed  # the same in all but its spread and hints, and so far fewer in a grid
    lds_bytes: int  # of one buffer


def _supply(each: Stages, side: str, route: Route, unroll: int, natural: bool) -> Supply:
    widths = each[f"VectorWidth{side}"], each[f"GlobalReadVectorWidth{side}"]
    bare = each(bare_feed, route, unroll, natural, *widths)
    values = bare.values
    spread = each(spread_of, values, route, bare.interleave, each[f"LdsPad{side}"], each[f"LdsBlockSizePerPad{side}"])
    by_wave = each(_loads_by_wave, values, route, each[f"WaveSeparateGlobalRead{side}"])
    hinted = each(_takes_hint, values.path, non_temporal(each, side), route.target.dialect)
    feed = each.record(_finished, bare=bare, spread=spread, by_wave=by_wave, non_temporal=hinted)
    return Supply(feed, bare, each(_lds_bytes, bare, spread))


def _route_of(each: Stages, side: str, span: Span, operand: Operand, target: Target) -> Route:
    direct = each(lambda setting: setting in (1, 2 + "AB".index(side)), each["DirectToLds"])
    wishes = each(Wishes, each.flag(f"DirectToVgpr{side}"), direct, each["TransposeLDS"], each.flag("ConvertAfterDS"))
    return each(granted_route, span, wishes, operand, target)


def supplies_of(each: Stages, shape: Shape, kind: ProblemType, target: Target) -> tuple[Supply, Supply, int]:
    """A's, B's, and the instructions along K in one step."""
    a, b = _route_of(each, "A", shape.a, kind.a, target), _route_of(each, "B", shape.b, kind.b, target)
    natural = each(_keeps_order, shape.instruction, a.converts_late, a.to_vgpr, b.converts_late, b.to_vgpr)
    widths = (each(_own_or_shared, each[f"LocalReadVectorWidth{side}"], each["LocalReadVectorWidth"]) for side in "AB")
    counts = (each(_read_count, route, width) for route, width in zip((a, b), widths, strict=True))
    unroll = each(_unroll, natural, each(max, *counts), a.layout.columns.count, each(min, a.most_unroll, b.most_unroll))
    return _supply(each, "A", a, unroll, natural), _supply(each, "B", b, unroll, natural), unroll
