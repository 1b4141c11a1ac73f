"""The `hopper` family's steps: a repack of what TMA cannot take as it is stored, the main loop, a reduction."""

from dataclasses import replace
from typing import cast

from tuner.model.dtypes import DataType
from tuner.model.integers import ceil_div, round_up
from tuner.model.launch import Geometry, TensorMap
from tuner.model.problem import SIDES, Side
from tuner.model.specs.hopper import HopperSpec, RepackSpec, cluster_capacity
from tuner.model.specs.support import PARTIAL_ROWS
from tuner.model.tensors import Tensor, matrix
from tuner.runtime.gemm_call import GemmCall
from tuner.runtime.plan import FLAGS, Argument, Inapplicable, MapOf, Pointer, Step, nested

TMA_ALIGNMENT = 16


def _suits_tma(tensor: Tensor) -> bool:
    strides = (tensor.ld, tensor.stride if tensor.batch > 1 else 0)
    return all(stride * tensor.dtype.bits % (8 * TMA_ALIGNMENT) == 0 for stride in strides)


def _map(pointer: Pointer, tensor: Tensor, dtype: DataType, box: tuple[int, int]) -> MapOf:
    batch = tensor.batch if tensor.stride else 1
    strides = (dtype.bytes(tensor.ld), dtype.bytes(tensor.stride if batch > 1 else tensor.ld * tensor.columns))
    line = dtype.bytes(box[0])
    return MapOf(
        pointer, TensorMap(dtype, (tensor.rows, tensor.columns, batch), strides, box, line if line > 16 else 0)
    )


def needs_repack(spec: HopperSpec, side: Side, stored: Tensor) -> bool:
    operand, tile = spec.type.operand(side), spec.tile(side)
    same_type = operand.storage is tile.dtype or (operand.storage, tile.dtype) == (DataType.F32, DataType.XF32)
    return not (same_type and operand.plain and operand.k_contiguous == tile.k_major and _suits_tma(stored))


def _operands(spec: HopperSpec, call: GemmCall) -> tuple[list[Step], dict[str, Argument]]:
    """The repack step, if there is one, and the main loop's arguments for A and B."""
    size, tiles = call.problem.size, {side: spec.tile(side) for side in SIDES}
    a, b = ((t.dtype, t.k_major) if needs_repack(spec, side, call.tensors[side]) else None for side, t in tiles.items())
    kernel, blocks = RepackSpec(spec.type, a, b), 0
    copying, multiplying = nested("gemm", call.arguments), dict[str, Argument]()
    for side, tile in tiles.items():
        tensor, pointer = call.tensors[side], Pointer(side)
        if getattr(kernel, side):
            stored_along_k, batch = spec.type.operand(side).k_contiguous, size.batch if tensor.stride else 1
            rows, columns = (size.k, size.rows(side)) if tile.k_major else (size.rows(side), size.k)
            ld = round_up(rows, 128 // tile.dtype.bytes())
            tensor = matrix(tile.dtype, rows, columns, batch, ld, None if tensor.stride else 0)
            pointer = call.workspace.take(tile.dtype.bytes(ld * columns * batch))
            (run, lines), transposed = kernel.patch(side), tile.k_major != stored_along_k
            warps = (
                ceil_div(columns, 16 * run) * ceil_div(rows, 2 * lines)
                if transposed
                else ceil_div(rows, 32 * run) * ceil_div(columns, lines)
            )
            own = ceil_div(warps * batch, kernel.threads // 32)
            copying |= nested(side, {"data": pointer, "ld": ld, "stride": tensor.stride, "blocks": own})
            blocks += own
        multiplying[f"map_{side}"] = _map(pointer, tensor, tile.dtype, (tile.line, tile.box_lines))
        if tile.k_major and (last_rows := size.rows(side) % tile.box_lines):
            multiplying[f"edge_map_{side}"] = _map(pointer, tensor, tile.dtype, (tile.line, last_rows))
    return [Step(kernel, Geometry(blocks, kernel.threads), copying)] if blocks else [], multiplying


def _with_reachable_output(spec: HopperSpec, call: GemmCall) -> HopperSpec:
    """TMA moves whole 16 bytes. For any other C or D, the same main loop stores from its registers."""
    outputs = [call.tensors[name] for name in "cd" if name in call.tensors]
    whole = spec.type.dest.bytes(call.problem.size.m) % TMA_ALIGNMENT == 0
    if spec.store_stages and not spec.partial_sums and not (whole and all(map(_suits_tma, outputs))):
        return replace(spec, store_stages=0, defers_stores=False)
    return spec


def _output_maps(spec: HopperSpec, call: GemmCall) -> dict[str, Argument]:
    outputs = {name: (Pointer(name), call.tensors[name]) for name in "cd" if name in call.tensors}
    if spec.partial_sums:
        size = call.problem.size
        slices = matrix(spec.stored_type, round_up(size.m, PARTIAL_ROWS), size.n, size.batch * call.launch.splits)
        outputs = {"d": (cast(Pointer, call.arguments["partials"]), slices)}
    return {f"map_{name}": _map(*output, spec.stored_type, spec.store_box) for name, output in outputs.items()}


def _grid(spec: HopperSpec, call: GemmCall, k_tiles: int) -> tuple[int, dict[str, Argument]]:
    """How many clusters run, and how the work is dealt to them."""
    size, launch = call.problem.size, call.launch
    tiles_m, tiles_n = ceil_div(call.tiles_m, spec.cluster[0]), ceil_div(call.tiles_n, spec.cluster[1])
    items = tiles_m * tiles_n * size.batch * launch.splits
    capacity = max(1, min(cluster_capacity(call.target, spec.cluster_size), call.compute_units // spec.cluster_size))
    if call.limits.compute_units and not launch.persistent and items > capacity:
        raise Inapplicable("only a persistent grid keeps to a cap on compute units")
    capacity *= 1 if call.limits.compute_units else spec.blocks_per_unit
    shared = 0
    if spec.stream_k and items % capacity:  # one full wave joins the last, so that no unit's share is tiny
        shared = items if launch.stream_k == 1 else min(items, capacity + items % capacity)
    if shared * k_tiles >= 1 << 31:
        raise Inapplicable("too many Stream-K steps to count in 32 bits")
    sharing = min(capacity, shared * k_tiles)
    if shared:
        call.take_partials(4 * spec.tile_m * spec.tile_n * spec.cluster_size * sharing)
        call.flag_bytes = max(call.flag_bytes, 16 * spec.team_size * spec.cluster_size * sharing)
        call.arguments["flags"] = Pointer(FLAGS)
    waves = ceil_div(items, capacity)
    units = max(sharing, (items, min(items, capacity), ceil_div(items, waves))[launch.persistent])
    dealt = {"whole_items": items - shared, "shared_steps": shared * k_tiles, "sharing_units": sharing}
    dealt["run"] = waves if launch.persistent == 2 else 0
    return units, {"gemm.tiles_m": tiles_m, "gemm.tiles_n": tiles_n, **dealt}


def _spread(step: Step, call: GemmCall) -> Step:
    """A small kernel starts while the main loop before it still fills every multiprocessor's registers. Its blocks
    would all crowd onto the first few to come free, so each claims its share of the shared memory."""
    each = ceil_div(step.geometry.blocks, call.target.compute_units)
    return replace(step, geometry=replace(step.geometry, lds_bytes=call.target.lds_bytes // (each + 1) + 1024))


def steps(spec: HopperSpec, call: GemmCall) -> list[Step]:
    k_tiles, parts = ceil_div(call.problem.size.k, spec.depth), max(call.launch.splits, spec.cluster[2])
    if k_tiles < parts:
        raise Inapplicable(f"K = {call.problem.size.k} gives fewer than {parts} steps of {spec.depth}")
    spec = _with_reachable_output(spec, call)
    call.alignment = max(call.alignment, TMA_ALIGNMENT)
    reduction = call.reduction()
    repack, arguments = _operands(spec, call)
    units, dealt = _grid(spec, call, k_tiles)
    arguments |= _output_maps(spec, call) if spec.store_stages else {}
    arguments |= {name: getattr(call.launch, name) for name in ("early_prefetch", "streaming")}
    in_step = not (spec.stream_k or parts > 1)
    arguments["keeps_operands"] = in_step and k_tiles == spec.stages
    geometry = Geometry(units * spec.cluster_size, spec.threads, spec.lds_bytes, spec.cluster_size)
    main = Step(spec, geometry, nested("gemm", call.arguments) | arguments | dealt)
    return [
        step if step is main or not spec.moved_registers else _spread(step, call)
        for step in (*repack, main, *reduction)
    ]
