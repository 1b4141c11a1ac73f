"""The `hopper` family's steps: what prepares the operands, the main loop, and a reduction after split-K."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tuner.families.common.gemm_call import GemmCall, Member
from tuner.families.hopper.operands import TMA_ALIGNMENT, block_scales, expert_columns, needs_repack, reach, suits_tma
from tuner.families.hopper.spec import HopperSpec, cluster_capacity
from tuner.families.hopper.support_specs import MAPS, WriteMapsSpec
from tuner.families.hopper.tile_order import k_shares, tile_order
from tuner.families.hopper.warm_start import warm_start
from tuner.model.integers import ceil_div
from tuner.model.launch import Geometry
from tuner.model.plan import FLAGS, Argument, Inapplicable, Pointer, Step, nested
from tuner.model.problem import SIDES, Size

_MOST_WAVES = HopperSpec.JOBS - 4  # the rest is for the end mark, and for tiles that Stream-K cuts


def _with_unaligned_output(spec: HopperSpec) -> HopperSpec:
    """A run of D that ends inside a sector of L2 is slow to store, so store buffers along M join into one."""
    joined = min(spec.store_stages, spec.buffers_per_tile // spec.out_slabs) if spec.swapped else 1
    return replace(spec, unaligned_output=True, joined_buffers=joined, store_stages=spec.store_stages // joined)


def _with_reachable_output(spec: HopperSpec, members: list[Member]) -> HopperSpec:
    """TMA moves whole 16 bytes. For any other C or D, the same main loop's consumers do the copying."""
    outputs = [member.tensors[name] for member in members for name in "cd" if name in member.tensors]
    whole = all(suits_tma(tensor) and tensor.dtype.bytes(tensor.rows) % TMA_ALIGNMENT == 0 for tensor in outputs)
    if spec.type.experts and outputs[-1].stride % outputs[-1].ld:  # D's descriptor takes all experts as one matrix
        whole = False
    if whole or spec.partial_sums:
        return spec
    spec = replace(spec, defers_stores=False, warms_c=False)
    if spec.revision >= 1 and spec.store_stages and spec.cluster[2] == 1:
        return _with_unaligned_output(spec)
    spec = replace(spec, store_stages=0, unrolled=None)
    if spec.reuses_ring and spec.consumers * spec.inbox_bytes > spec.stages * spec.stage_bytes:
        raise Inapplicable("with an unaligned output, the other blocks' sums do not fit the ring")
    return spec


def _tile_work(spec: HopperSpec, size: Size) -> float:
    return size.m * size.n * size.k / max(1, math.prod(spec.cluster_tiles(size)))


def _most_column_tiles(spec: HopperSpec, size: Size, along: int) -> int:
    """Over all batches, or over all experts in any routing: each may end in a part of a tile."""
    if spec.type.experts != "offsets":
        return along * size.batch
    width = spec.tile_n * spec.cluster[1]
    return (size.n + min(size.batch, size.n) * (width - 1)) // width


def _count_in_clusters(spec: HopperSpec, call: GemmCall) -> int:
    """Gives every member its tiles in whole clusters, and returns the items of work."""
    items = 0
    for member in call.members:
        across, along = spec.cluster_tiles(member.problem.size)
        member.arguments.update(tiles_m=across, tiles_n=along, first_work=items)
        items += across * _most_column_tiles(spec, member.problem.size, along) * call.launch.splits
    return items


def _map_table(call: GemmCall, maps: dict[int, dict[str, Argument]]) -> tuple[list[Step], Pointer]:
    """A group's descriptors, by member, do not fit a kernel's arguments beside its own."""
    write, count, written = WriteMapsSpec(), len(call.members), []
    table = call.workspace.take(MAPS.size * count)
    for first in range(0, count, write.CAPACITY):
        some = min(write.CAPACITY, count - first)
        arguments: dict[str, Argument] = {
            "table": replace(table, offset=table.offset + first * MAPS.size),
            "count": some,
        }
        for slot in range(some):
            arguments |= nested(f"member{slot}", maps.get(first + slot, {}))
        written.append(Step(write, call.flat(write, some * MAPS.size // 8), arguments))
    return written, table


def _launches(spec: HopperSpec, call: GemmCall, k_tiles: int) -> Iterator[tuple[Geometry, dict[str, Argument]]]:
    """Each one's grid, and how the work is dealt to it. There are several where a block's list would overflow."""
    items, persistent = _count_in_clusters(spec, call), call.launch.persistent
    if items * spec.cluster_size >= 1 << 31:
        raise Inapplicable("too many tiles to count in 32 bits")
    capacity = max(1, min(cluster_capacity(call.target, spec.cluster_size), call.compute_units // spec.cluster_size))
    if call.limits.compute_units and not persistent and items > capacity:
        raise Inapplicable("only a persistent grid keeps to a cap on compute units")
    capacity *= 1 if call.limits.compute_units else spec.blocks_per_unit
    waves = ceil_div(items, capacity)
    each = capacity * ceil_div(waves, ceil_div(waves, _MOST_WAVES)) if persistent else items
    for first in range(0, items, each):
        count = min(each, items - first)
        shared, sharing = _stream_k(spec, call, count, capacity, k_tiles)
        run = ceil_div(count, capacity) if persistent == 2 else 0
        units = ceil_div(count, run) if run else min(count, capacity) if persistent else count
        dealt: dict[str, Argument] = {"first_item": first, "whole_items": count - shared, "run": run}
        dealt |= {"shared_steps": shared * k_tiles, "sharing_units": sharing, "balances": persistent == 3}
        if not spec.type.has_members:
            size = call.problem.size
            dealt |= tile_order(*spec.cluster_tiles(size), size.batch, call.launch.band, k_tiles)
            dealt |= k_shares(shared * k_tiles, sharing) if sharing else k_shares(k_tiles, call.launch.splits)
        yield Geometry(max(sharing, units) * spec.cluster_size, spec.threads, spec.lds_bytes, spec.cluster_size), dealt


def _stream_k(spec: HopperSpec, call: GemmCall, items: int, capacity: int, k_tiles: int) -> tuple[int, int]:
    """How many items are shared, and by how many clusters. One full wave joins the last, so that no share is tiny."""
    if not spec.stream_k or items % capacity == 0:
        return 0, 0
    shared = items if call.launch.stream_k == 1 else min(items, capacity + items % capacity)
    if shared * k_tiles >= 1 << 31:
        raise Inapplicable("too many Stream-K steps to count in 32 bits")
    sharing = min(capacity, shared * k_tiles)
    call.take_partials(4 * spec.tile_m * spec.tile_n * spec.cluster_size * sharing)
    call.flag_bytes = max(call.flag_bytes, 16 * spec.team_size * spec.cluster_size * sharing)
    call.arguments["flags"] = Pointer(FLAGS)
    return shared, sharing


def _spread(step: Step, call: GemmCall) -> Step:
    """A small kernel starts while the main loop before it still fills every multiprocessor's registers. Its blocks
    would all crowd onto the first few to come free, so each claims its share of the shared memory."""
    each = ceil_div(step.geometry.blocks, call.target.compute_units)
    return replace(step, geometry=replace(step.geometry, lds_bytes=call.target.lds_bytes // (each + 1) + 1024))


def _check_scales(spec: HopperSpec, call: GemmCall) -> None:
    if not (spec.queues_scales or spec.block_scaled):
        return
    if any(tensor.count >> 32 for name, tensor in call.tensors.items() if name.startswith("block_scales")):
        raise Inapplicable("too many block scales to count in 32 bits")
    if spec.type.gate == "halves" and spec.type.a.scale_height > 1:
        first_up_row, segment = call.problem.size.m // 2, spec.scale_segment("a")
        if first_up_row % segment:
            raise Inapplicable(f"the up rows start at {first_up_row}, and {segment} rows share a scale in this kernel")


def steps(spec: HopperSpec, call: GemmCall) -> list[Step]:
    if call.problem.device_arguments:
        raise Inapplicable("TMA descriptors are made on the host, which does not see arguments in device memory")
    if call.launch.persistent == 3:
        call.members.sort(key=lambda member: -_tile_work(spec, member.problem.size))
    working = {index: member for index, member in enumerate(call.members) if member.tiles}
    least_k = min(member.problem.size.k for member in working.values())
    k_tiles, parts = ceil_div(least_k, spec.depth), max(call.launch.splits, spec.cluster[2])
    if k_tiles < parts:
        raise Inapplicable(f"K = {least_k} gives fewer than {parts} steps of {spec.depth}")
    _check_scales(spec, call)
    spec = _with_reachable_output(spec, list(working.values()))
    call.alignment = max(call.alignment, TMA_ALIGNMENT)
    launches = list(_launches(spec, call, k_tiles))
    arguments: dict[str, Argument] = {}
    after = call.reduction()
    reached = {index: reach(spec, call, member) for index, member in working.items()}
    before = [step for preparing, _ in reached.values() for step in preparing]
    if spec.type.grouped:
        writing, arguments["table"] = _map_table(call, {index: maps for index, (_, maps) in reached.items()})
        before += writing
    else:
        arguments |= {f"maps.{name}" if name in MAPS.slots else name: value for name, value in reached[0][1].items()}
    if spec.type.experts == "masked":
        arguments["expert_columns"] = expert_columns(call.tensors["d"])
    arguments |= {name: getattr(call.launch, name) for name in ("early_prefetch", "streaming")}
    arguments["keeps_operands"] = k_tiles == spec.stages and not (spec.stream_k or parts > 1 or spec.type.has_members)
    bound_by_arithmetic = spec.x_form == "mxfp4" or (k_tiles >= 16 and spec.tile_m * spec.tile_n > 128 * 128)
    arguments |= {"paces_start": bound_by_arithmetic} | nested("gemm", call.arguments)
    padding, scale_arguments = block_scales(spec, call)
    before += padding
    arguments |= scale_arguments
    as_stored = {side for side in SIDES if not needs_repack(spec, side, call.tensors[side])}
    first_geometry, first_dealt = launches[0]
    first_dealt |= warm_start(spec, call, first_geometry.blocks // spec.cluster_size, as_stored)
    if not (call.launch.dependent or before):  # it always follows the plan's own steps as a dependent launch
        launches[0] = (replace(first_geometry, dependent=False), first_dealt)
    main = [Step(spec, geometry, arguments | dealt) for geometry, dealt in launches]
    if spec.moved_registers:
        before, after = ([_spread(step, call) for step in small] for small in (before, after))
    return [*before, *main, *after]
