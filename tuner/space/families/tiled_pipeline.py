"""How far ahead a `tiled` kernel loads and reads, and the registers that this takes."""

from operator import add, contains, mul, sub
from typing import NamedTuple

from tuner.model.integers import ceil_div
from tuner.model.problem import ProblemType
from tuner.model.specs.tiled import Feed, steps_of, sums_per_lane
from tuner.model.targets import Target
from tuner.space.families.tiled_shape import Shape, lane_registers
from tuner.space.stages import Stages

_CLANG_MARGIN = 24  # registers that clang takes beyond the estimate
_ADDRESSES = 16  # registers


class Queue(NamedTuple):
    buffers: int
    prefetch: int


def _paths(feed: Feed) -> frozenset[str]:
    return frozenset(stream.path for stream in feed.streams)


def paths_of(each: Stages, a: Feed, b: Feed) -> frozenset[str]:
    return each(lambda first, second: frozenset(first | second), each(_paths, a), each(_paths, b))


def _prefetch(paths: frozenset[str], asked: int, target: Target) -> int:
    """Registers hold one tile beside the one being staged. Only NVIDIA can wait for the oldest of many direct loads."""
    if "elements" in paths:
        return 0
    direct = "direct" in paths
    return min(asked, 16 if direct and target.dialect == "cuda" else 1 if direct or "registers" not in paths else 2)


def _queue(prefetch: int, direct: bool, one_buffer: int, buffer_bytes: int, lds_limit: int) -> Queue:
    buffers = 1 if not prefetch or one_buffer == 1 or not buffer_bytes else prefetch + 1 if direct else 2
    if one_buffer < 0 and buffers * buffer_bytes > lds_limit:
        buffers = max(1, lds_limit // buffer_bytes)
    return Queue(buffers, buffers - 1 if direct else prefetch)


def queue_of(each: Stages, paths: frozenset[str], buffer_bytes: int, lds_limit: int, target: Target) -> Queue:
    prefetch = each(_prefetch, paths, each["PrefetchGlobalRead"], target)
    return each(_queue, prefetch, each(contains, paths, "direct"), each["1LDSBuffer"], buffer_bytes, lds_limit)


class _Need(NamedTuple):
    """One operand's registers in a lane."""

    step: int  # for one step's fragments
    loading: int  # for loads in flight, with their offsets


def _need(feed: Feed, tiles: int, steps: int, threads: int) -> _Need:
    fragments = loading = 0
    for stream in feed.streams:
        step = tiles * ceil_div(stream.fragment.lines * stream.fragment.count * stream.staged.bits, 32)
        fragments, loading = fragments + step, loading + stream.loading_registers(threads, step * steps)
    return _Need(fragments, loading)


def _read_ahead(asked: int, step: int, spare: int, target: Target) -> int:
    """As far as the registers go."""
    return max(0, min(asked, (spare - _CLANG_MARGIN * (target.dialect == "hip")) // step))


class Registers(NamedTuple):
    """An estimate of a lane's."""

    read_ahead: int
    sums: int
    needed: int
    room: int


def registers_of(
    each: Stages, shape: Shape, a: Feed, b: Feed, unroll: int, pipelined: bool, blocks: int, kind: ProblemType,
    target: Target,
) -> Registers:  # fmt: skip
    threads = shape.threads
    steps = each(steps_of, shape.depth, shape.instruction.k, unroll, shape.waves_k)
    of_a, of_b = (each(_need, feed, span.wave_tiles, steps, threads) for feed, span in ((a, shape.a), (b, shape.b)))
    lane_sums = each(sums_per_lane, shape.a.rows, shape.b.rows, shape.waves_k, threads)
    sums = each(lambda count: count * kind.accumulator.bits // 32, lane_sums)
    step, loading = each(add, of_a.step, of_b.step), each(add, of_a.loading, of_b.loading)
    least = each(add, each(add, step, loading), each(add, sums, _ADDRESSES))
    room = each(lane_registers, threads, target, blocks)
    asked = each(lambda asked, steps, able: min(asked, steps // 2) * able, each["PrefetchLocalRead"], steps, pipelined)
    read_ahead = each(_read_ahead, asked, step, each(sub, room, least), target)
    return Registers(read_ahead, sums, each(add, least, each(mul, step, read_ahead)), room)
